package streams

import (
	"regexp"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/serde"
)

// From reads a topic as a stream. It takes [AlsoFrom], [MatchTopics], [EventTime] and [OffsetReset].
func From[K, V any](b *Builder, topic serde.Topic[K, V], opts ...Option) Stream[K, V] {
	return from(b.call("From", opts), topic)
}

// AlsoFrom makes a source read more topics, with the same serdes.
func AlsoFrom(topics ...string) Option { return Option{"AlsoFrom", topics} }

// MatchTopics makes a source treat its topic's name as a regular expression, and read every topic
// whose whole name matches. New topics are noticed within metadata.max.age.ms.
func MatchTopics() Option { return Option{"MatchTopics", true} }

// EventTime makes a source take each record's time from its contents rather than from its Kafka
// timestamp. A record with a time before 1970 is dropped. A tombstone that f cannot be shown takes
// its partition's latest time.
func EventTime[K, V any](f func(K, V) (time.Time, error)) Option { return Option{"EventTime", f} }

// OffsetReset overrides auto.offset.reset for a source: "earliest", "latest" or "none".
func OffsetReset(policy string) Option { return Option{"OffsetReset", policy} }

func from[K, V any](c *call, topic serde.Topic[K, V]) Stream[K, V] {
	source := new(graph.Source)
	if flag(c, "MatchTopics") {
		if _, err := regexp.Compile(topic.Name); err != nil {
			c.fail("%w", err)
		} else {
			source.Pattern = regexp.MustCompile(`^(?:` + topic.Name + `)$`)
		}
	} else {
		source.Topics = slices.Concat(append([][]string{{topic.Name}}, all[[]string](c, "AlsoFrom")...)...)
	}
	var set bool
	if source.Reset, set = option[string](c, "OffsetReset"); set && !slices.Contains([]string{"earliest", "latest", "none"}, source.Reset) {
		c.fail("OffsetReset is %q, but must be earliest, latest or none", source.Reset)
	}
	eventTime, _ := option[func(K, V) (time.Time, error)](c, "EventTime")
	topic = topicSerdes(c, topic)
	return Stream[K, V]{at: read(c, "", source, topic.Key, topic.Value, eventTime), key: topic.Key, value: topic.Value}
}

// read adds a source node.
func read[K, V any](c *call, name string, source *graph.Source, key serde.Serde[K], value serde.Serde[V], eventTime operator.EventTime[K, V]) port {
	p := c.node(name, func(op *task.Op, out graph.Outputs) any {
		return graph.NewSource(func(topic string) task.Source {
			return operator.Source(op, serde.NewTopic(topic, key, value), eventTime, graph.Next[K, V](out))
		})
	})
	if p.node.Source = source; source.Internal != nil {
		source.Internal.Reader = p.node
	}
	placeBy(p, key, nil)
	return p
}
