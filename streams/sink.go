package streams

import (
	"reflect"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/serde"
)

// To writes the stream to a topic, which must exist. It takes [RouteBy], [WallTimestamps], and
// [PartitionBy] or [PartitionByRecord].
func (s Stream[K, V]) To(topic serde.Topic[K, V], opts ...Option) {
	s.plain.to(topic.Name, topic.Key, topic.Value, opts)
}

// WallTimestamps makes To give each record the time of writing as its timestamp, rather than its event
// time. Brokers count retention from timestamps, and so would soon delete the results of old input.
func WallTimestamps() Option { return Option{"WallTimestamps", true} }

// RouteBy makes To ask f for each record's topic. Only the serdes of To's own topic are used.
// A record for a topic that does not exist is left to errors.produce.policy.
func RouteBy[K, V any](f func(K, V) string) Option {
	return Option{"RouteBy", callback{f, func(k, v ref) string { return f(*k.(*K), *v.(*V)) }}}
}

// PartitionBy makes To, or a call that repartitions, ask f for each record's partition, from 0 to
// partitions-1. It goes by the key alone, so that a tombstone follows the values that it deletes.
// Give a join the partitioner of the topic that its re-keyed side must meet. On [From] or
// [FromTable] it says where producers put keys, which is used only if the topic gains partitions.
func PartitionBy[K any](f func(key K, partitions int32) int32) Option {
	return Option{"PartitionBy", callback{f, operator.Partitioner(func(k ref, n int32) int32 { return f(*k.(*K), n) })}}
}

// partitioner returns the call's PartitionBy for such keys, or nil.
func partitioner(c *call, key *codec.Type) operator.Partitioner {
	number := reflect.TypeFor[int32]()
	f, _ := callbackOf[operator.Partitioner](c, "PartitionBy", []reflect.Type{key.Reflect, number}, number)
	return f
}

// to takes a topic's name and serdes, which may be nil.
func (s *stream) to(topic string, key, value any, opts []Option) {
	c := s.call("To", opts, true)
	to := operator.Destination{Topic: topic, Key: keySerde(c, prefer(key, s.key)), Value: valueSerde(c, prefer(value, s.value))}
	to.Partition, to.WallTime = partitioner(c, s.types.Key), flag(c, "WallTimestamps")
	if to.ByRecord = recordCallbackOf[operator.RecordPartitioner](c, "PartitionByRecord", s.types); to.ByRecord != nil && to.Partition != nil {
		c.fail("it was given both PartitionBy and PartitionByRecord: keep one")
	}
	to.Route, _ = callbackOf[func(k, v ref) string](c, "RouteBy", []reflect.Type{s.types.Key.Reflect, s.types.Value.Reflect}, reflect.TypeFor[string]())
	if to.Route != nil {
		to.Topic = ""
	} else if to.Topic == "" {
		c.fail("the topic has no name")
	}
	p := add(c, "", s.types.Records, func(op *task.Op, _ graph.Outputs) operator.RefSink { return operator.Sink(op, to) }, s.at)
	p.node.Sink = &graph.Sink{Topic: to.Topic}
}
