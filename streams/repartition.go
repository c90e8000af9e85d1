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
	return Stream[K, V]{plain: s.plain.repartitionCall(name, opts)}
}

func (s *stream) repartitionCall(name string, opts []Option) *stream {
	c := s.call("Repartition", opts, true)
	return s.with(keySerde(c, s.key), valueSerde(c, s.value)).repartition(c, name)
}

// Partitions fixes the partition count of the repartition topic that a call adds.
func Partitions(n int) Option { return Option{"Partitions", n} }

// RepartitionName replaces the call's own name in that of the repartition topic that it adds, for
// taking over a Java app's topics.
func RepartitionName(name string) Option { return Option{"RepartitionName", name} }

// keyed returns the stream with equal keys in one task, repartitioning it if its key has changed.
func (s *stream) keyed(c *call, name string) *stream {
	if !s.rekeyed {
		return s
	}
	return s.repartition(c, name)
}

func (s *stream) repartition(c *call, name string) *stream {
	key, value := resolve(c, "KeySerde", s.key), resolve(c, "ValueSerde", s.value)
	topic := repartitionTopic(c, name)
	to := operator.Destination{Key: key, Value: value, Partition: partitioner(c, key.Type), DropNullKeys: true}
	return &stream{at: through(c, name, topic, s.types.Records, to, s.at), types: s.types, key: key, value: value}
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

// through adds a node that writes an internal topic, and one that reads it. Null keys are dropped
// only if the destination says so and no reader wants them.
func through(c *call, name string, topic *graph.Internal, link *operator.Link[ref], to operator.Destination, parent port) port {
	writer := add(c, name, link, func(op *task.Op, out graph.Outputs) operator.RefSink {
		to := to
		to.Topic, to.Internal = topic.Name(op.ApplicationID), true
		to.Settle = c.b.placement.settle(op, topic)
		to.DropNullKeys = to.DropNullKeys && !out.Node.Reaches(func(n *graph.Node) bool { return n.WantsNullKeys })
		return operator.Sink(op, to)
	}, parent)
	topic.Schemas = schemasOf(to.Key, to.Value)
	writer.node.Sink = &graph.Sink{Internal: topic}
	reader := read(c, name, &graph.Source{Internal: topic}, link, to.Key, to.Value, nil)
	placeBy(reader, to.Key, to.Partition)
	return reader
}
