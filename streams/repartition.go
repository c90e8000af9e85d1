package streams

import (
	"math"
	"strings"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// Repartition sends the stream through the topic <application.id>-<name>-repartition, so that
// equal keys meet in one task. Aggregates and joins do that by themselves after a change of key;
// call it before [Process], to share one topic between several of them, or to change the number of
// tasks. It takes [Partitions], [PartitionBy], [KeySerde] and [ValueSerde].
//
// Records with a null key are dropped, unless a left or outer join follows.
func (s Stream[K, V]) Repartition(name string, opts ...Option) Stream[K, V] {
	c := s.at.b.call("Repartition", opts)
	s.key, s.value = keySerde(c, s.key), valueSerde(c, s.value)
	return s.repartition(c, name)
}

// Partitions fixes the partition count of the repartition topic that a call adds.
func Partitions(n int) Option { return Option{"Partitions", n} }

// RepartitionName replaces the call's own name in that of the repartition topic that it adds, for
// taking over a Java app's topics.
func RepartitionName(name string) Option { return Option{"RepartitionName", name} }

// keyed returns the stream with equal keys in one task, repartitioning it if its key has changed.
func (s Stream[K, V]) keyed(c *call, name string) Stream[K, V] {
	if !s.rekeyed {
		return s
	}
	return s.repartition(c, name)
}

func (s Stream[K, V]) repartition(c *call, name string) Stream[K, V] {
	s.key, s.value = resolve(c, "KeySerde", s.key), resolve(c, "ValueSerde", s.value)
	topic := repartitionTopic(c, name)
	to := operator.Destination[K, V]{Internal: true}
	to.Key, to.Value = s.key, s.value
	to.Partition, _ = option[func(K, int32) int32](c, "PartitionBy")
	write(c, name, topic, to, true, s.at)
	at := read(c, name, &graph.Source{Internal: topic}, s.key, s.value, nil)
	placeBy(at, s.key, to.Partition)
	return Stream[K, V]{at: at, key: s.key, value: s.value}
}

func repartitionTopic(c *call, name string) *graph.Internal {
	if other, ok := option[string](c, "RepartitionName"); ok {
		name = other
	}
	if name == "" {
		c.fail("the name is empty")
	}
	n, fixed := option[int](c, "Partitions")
	if fixed && (n < 1 || n > math.MaxInt32) {
		c.fail("Partitions is %d, but must be at least 1", n)
	}
	return &graph.Internal{Suffix: strings.TrimSuffix(name, "-repartition") + "-repartition", Partitions: int32(n)}
}

// write adds a node that writes an internal topic.
func write[K, V any](c *call, name string, topic *graph.Internal, to operator.Destination[K, V], filterNullKeys bool, parents ...port) {
	p := add(c, name, func(op *task.Op, out graph.Outputs) task.Sink[K, V] {
		to := to
		to.Name, to.Internal = topic.Name(op.ApplicationID), true
		to.Settle = settle[K](c.b.placement, op, topic)
		to.DropNullKeys = filterNullKeys && !out.Node.Reaches(func(n *graph.Node) bool { return n.WantsNullKeys })
		return operator.Sink(op, to)
	}, parents...)
	p.node.Sink = &graph.Sink{Internal: topic}
}
