package operator

import (
	"fmt"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// Destination says where a sink writes.
type Destination struct {
	Topic      string
	Key, Value codec.Serde
	// Route, if set, names each record's topic.
	Route func(k, v Ref) string
	// Partition, if set, picks each record's partition among n.
	Partition Partitioner
	// ByRecord, if set, does so in its place.
	ByRecord RecordPartitioner
	// Settle, if set, has the last word on an internal topic's partition for each key that is not null.
	Settle Settler
	// Internal topics are otherwise partitioned by the murmur2 hash of the whole key, whatever the
	// producer's partitioner, so that they line up with the topics they are joined with.
	Internal bool
	// DropNullKeys is for a topic whose readers would drop such records anyway.
	DropNullKeys bool
	// WallTime dates records by the wall clock.
	WallTime bool
	// Broadcast, if set, picks the values that go to every partition, with a null key.
	Broadcast func(v Ref) bool
}

// RecordPartitioner picks a partition among n by the whole record.
type RecordPartitioner func(k, v Ref, m task.Meta, headers []serde.Header, n int32) int32

// Sink writes records to a topic.
func Sink(op *task.Op, to Destination) RefSink {
	s := &sink{op: op, to: to, keys: task.NewRecordCoder(op, to.Key, to.Topic, true), values: task.NewRecordCoder(op, to.Value, to.Topic, false)}
	if !to.Internal {
		s.windowed, _ = to.Key.Serde.(layout.WindowedKeys)
	}
	if to.ByRecord == nil {
		return s.write
	}
	var value Ref
	var meta task.Meta
	s.to.Partition = func(k Ref, n int32) int32 { return to.ByRecord(k, value, meta, op.Headers, n) }
	return func(k, v Ref, m task.Meta) {
		value, meta = v, m
		s.write(k, v, m)
	}
}

type sink struct {
	op           *task.Op
	to           Destination
	keys, values *task.RefCoder
	windowed     layout.WindowedKeys
	// The partition count of an internal topic, which never changes.
	partitions int32
	// routes has the topics that Route has named, and that exist.
	routes map[string]bool
}

func (s *sink) write(k, v Ref, m task.Meta) {
	if s.to.Broadcast != nil && !m.NullValue && s.to.Broadcast(v) {
		s.broadcast(v, m)
		return
	}
	if m.NullKey && s.to.DropNullKeys {
		s.op.Drop(task.NullKey)
		return
	}
	if s.to.Route != nil && !s.route(k, v, m) {
		return
	}
	var key, value []byte
	ok, headers := true, s.op.Headers
	if len(headers) > 0 {
		s.op.Headers = s.values.DropStaleID(s.keys.DropStaleID(headers, k, m.NullKey), v, m.NullValue)
	}
	if !m.NullKey {
		key, ok = s.keys.View(k)
		s.op.Headers = s.keys.Headers()
	}
	if ok && !m.NullValue {
		value, ok = s.values.View(v)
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
	if s.to.WallTime {
		m.Time = s.op.Now()
	}
	if ok {
		s.op.Produce(record.TopicPartition{Topic: s.to.Topic, Partition: partition}, key, value, headers, m.Time)
	}
}

func (s *sink) broadcast(v Ref, m task.Meta) {
	n, err := s.op.Partitions(s.to.Topic)
	if value, ok := s.values.Bytes(v); s.op.Check(err) && ok {
		for partition := range n {
			s.op.Produce(record.TopicPartition{Topic: s.to.Topic, Partition: partition}, nil, value, s.values.Headers(), m.Time)
		}
	}
}

func (s *sink) route(k, v Ref, m task.Meta) bool {
	var topic string
	if dropsHidden(s.op, s.values.Type, m) || !s.op.Try(func() error { topic = s.to.Route(k, v); return nil }) {
		return false
	}
	if topic == s.to.Topic && len(s.routes) > 0 {
		return true
	}
	if !s.routes[topic] && !s.addRoute(topic) {
		return false
	}
	s.to.Topic = topic
	s.keys.SetTopic(topic)
	s.values.SetTopic(topic)
	return true
}

// addRoute leaves the record in hand to the error policy, unless there is such a topic.
func (s *sink) addRoute(topic string) bool {
	if err := graph.CheckName(topic); err != nil {
		s.op.Reject(task.Processing, fmt.Errorf("topic %w", err))
		return false
	}
	if s.op.TopicExists != nil {
		if exists, err := s.op.TopicExists(topic); !s.op.Check(err) {
			return false
		} else if !exists {
			s.op.Reject(task.Producing, fmt.Errorf("RouteBy chose the topic %s, which does not exist: create it, or route the record elsewhere", topic))
			return false
		}
	}
	if s.routes == nil {
		s.routes = map[string]bool{}
	}
	s.routes[topic] = true
	return true
}

func (s *sink) partition(k Ref, key []byte) (partition int32, ok bool) {
	custom := s.to.Partition != nil
	if !custom && (key == nil || (!s.to.Internal && s.windowed == nil)) {
		return record.AnyPartition, true
	}
	n := s.partitions
	if n == 0 {
		var err error
		if n, err = s.op.Partitions(s.to.Topic); !s.op.Check(err) {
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
		partition, err = askPartitioner(s.to.Partition, k, n, s.to.Topic)
		return err
	})
	return partition, ok
}
