package streams

import (
	"reflect"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/serde"
)

// EventTimeOfRecord is [EventTime] for a function that sees the whole record, tombstones included: its
// headers, its Kafka timestamp and where it is. It takes the place of EventTime if both are given.
func EventTimeOfRecord[K, V any](f func(Record[K, V], Position) (time.Time, error)) Option {
	return Option{"EventTimeOfRecord", recordCallback{reflect.TypeFor[K](), reflect.TypeFor[V](), f != nil,
		operator.RecordTime(func(k, v ref, m task.Meta, headers []serde.Header, at record.Position) (time.Time, error) {
			return f(recordOf[K, V](k, v, m, headers), positionOf(at))
		})}}
}

// PartitionByRecord is [PartitionBy] for a function that sees the whole record. It is only for To, since a
// repartition topic must bring equal keys together. If the topic is compacted, f must send a tombstone
// where it sent the key's values.
func PartitionByRecord[K, V any](f func(r Record[K, V], partitions int32) int32) Option {
	return Option{"PartitionByRecord", recordCallback{reflect.TypeFor[K](), reflect.TypeFor[V](), f != nil,
		operator.RecordPartitioner(func(k, v ref, m task.Meta, headers []serde.Header, n int32) int32 {
			return f(recordOf[K, V](k, v, m, headers), n)
		})}}
}

func recordOf[K, V any](k, v ref, m task.Meta, headers []serde.Header) Record[K, V] {
	return Record[K, V]{*k.(*K), *v.(*V), time.UnixMilli(m.Time), slices.Clone(headers), m.NullKey, m.NullValue}
}

// recordCallback is the value of an option whose function takes a Record.
type recordCallback struct {
	key, value reflect.Type
	present    bool
	refs       any
}

// recordCallbackOf returns the refs form of such an option's function, or nil.
func recordCallbackOf[F any](c *call, name string, types *operator.Types) (f F) {
	given, ok := option[recordCallback](c, name)
	if !ok {
		return f
	}
	if c.need(given.present); given.key != types.Key.Reflect || given.value != types.Value.Reflect {
		c.fail("the option %s was given a function of Record[%s, %s], but needs one of Record[%s, %s] here", name, given.key, given.value, types.Key, types.Value)
	}
	return given.refs.(F)
}
