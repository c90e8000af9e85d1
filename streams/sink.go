package streams

import (
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/serde"
)

// To writes the stream to a topic, which must exist. It takes [RouteBy] and [PartitionBy].
func (s Stream[K, V]) To(topic serde.Topic[K, V], opts ...Option) {
	s.to(s.at.b.call("To", opts), topic)
}

// RouteBy makes To ask f for each record's topic. Only the serdes of To's own topic are used.
func RouteBy[K, V any](f func(K, V) string) Option { return Option{"RouteBy", f} }

// PartitionBy makes To, or a call that repartitions, ask f for each record's partition, from 0 to
// partitions-1. It goes by the key alone, so that a tombstone follows the values that it deletes.
// Give a join the partitioner of the topic that its re-keyed side must meet.
func PartitionBy[K any](f func(key K, partitions int32) int32) Option {
	return Option{"PartitionBy", f}
}

func (s Stream[K, V]) to(c *call, topic serde.Topic[K, V]) {
	if topic.Key == nil {
		topic.Key = s.key
	}
	if topic.Value == nil {
		topic.Value = s.value
	}
	to := operator.Destination[K, V]{Topic: topicSerdes(c, topic)}
	to.Partition, _ = option[func(K, int32) int32](c, "PartitionBy")
	if to.Route, _ = option[func(K, V) string](c, "RouteBy"); to.Route != nil {
		to.Name = ""
	} else if to.Name == "" {
		c.fail("the topic has no name")
	}
	p := add(c, "", func(op *task.Op, _ graph.Outputs) task.Sink[K, V] { return operator.Sink(op, to) }, s.at)
	p.node.Sink = &graph.Sink{Topic: to.Name}
}
