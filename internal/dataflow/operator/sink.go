package operator

import (
	"fmt"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// Destination says where a sink writes.
type Destination[K, V any] struct {
	serde.Topic[K, V]
	// Route, if set, names each record's topic.
	Route func(K, V) string
	// Partition, if set, picks each record's partition among n.
	Partition func(k K, n int32) int32
	// Settle, if set, has the last word on an internal topic's partition for each key that is not null.
	Settle func(k K, partition, n int32) (int32, bool)
	// Internal topics are otherwise partitioned by the murmur2 hash of the whole key, whatever the
	// producer's partitioner, so that they line up with the topics they are joined with.
	Internal bool
	// DropNullKeys is for a topic whose readers would drop such records anyway.
	DropNullKeys bool
}

// Sink writes records to a topic.
func Sink[K, V any](op *task.Op, to Destination[K, V]) task.Sink[K, V] {
	s := &sink[K, V]{
		op: op, to: to, nulls: NullsOf[V](),
		keys: task.NewCoder(op, to.Key, to.Name, true), values: task.NewCoder(op, to.Value, to.Name, false),
	}
	if !to.Internal {
		s.windowed, _ = to.Key.(layout.WindowedKeys)
	}
	return s.write
}

type sink[K, V any] struct {
	op       *task.Op
	to       Destination[K, V]
	keys     *task.Coder[K]
	values   *task.Coder[V]
	nulls    Nulls[V]
	windowed layout.WindowedKeys
	// The partition count of an internal topic, which never changes.
	partitions int32
}

func (s *sink[K, V]) write(k K, v V, m task.Meta) {
	if m.NullKey && s.to.DropNullKeys {
		s.op.Drop(task.NullKey)
		return
	}
	if s.to.Route != nil && !s.route(k, v, m) {
		return
	}
	var key, value []byte
	ok, headers := true, s.op.Headers
	if !m.NullKey {
		key, ok = s.keys.Bytes(k)
		s.op.Headers = s.keys.Headers()
	}
	if ok && !m.NullValue {
		value, ok = s.values.Bytes(v)
		s.op.Headers = s.values.Headers()
	}
	s.op.Headers, headers = headers, s.op.Headers
	if !ok {
		return
	}
	partition, ok := s.partition(k, key)
	if ok && key != nil && s.to.Settle != nil {
		partition, ok = s.to.Settle(k, partition, s.partitions)
	}
	if ok {
		s.op.Produce(record.TopicPartition{Topic: s.to.Name, Partition: partition}, key, value, headers, m.Time)
	}
}

func (s *sink[K, V]) route(k K, v V, m task.Meta) bool {
	return !s.nulls.Drops(s.op, m) && s.op.Try(func() error {
		topic := s.to.Route(k, v)
		if topic == s.to.Name && topic != "" {
			return nil
		}
		if err := graph.CheckName(topic); err != nil {
			return fmt.Errorf("topic %w", err)
		}
		s.to.Name = topic
		s.keys.SetTopic(topic)
		s.values.SetTopic(topic)
		return nil
	})
}

func (s *sink[K, V]) partition(k K, key []byte) (partition int32, ok bool) {
	custom := s.to.Partition != nil
	if !custom && (key == nil || (!s.to.Internal && s.windowed == nil)) {
		return record.AnyPartition, true
	}
	n := s.partitions
	if n == 0 {
		var err error
		if n, err = s.op.Partitions(s.to.Name); !s.op.Check(err) {
			return 0, false
		}
		if s.to.Internal {
			s.partitions = n
		}
	}
	if !custom {
		if s.windowed != nil {
			key, _, _ = s.windowed.SplitKey(key)
		}
		return record.PartitionFor(key, n), true
	}
	ok = s.op.Try(func() (err error) {
		partition, err = askPartitioner(s.to.Partition, k, n, s.to.Name)
		return err
	})
	return partition, ok
}
