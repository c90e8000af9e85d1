package streams

import (
	"reflect"
	"regexp"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/properties"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// From reads a topic as a stream. It takes [AlsoFrom], [MatchTopics], [EventTime], [EventTimeOfRecord],
// [OffsetReset] and [Unpartitioned]. If the topic gains partitions, and its producers have a partitioner
// of their own, give that to [PartitionBy].
func From[K, V any](b *Builder, topic serde.Topic[K, V], opts ...Option) Stream[K, V] {
	return Stream[K, V]{plain: fromStream(b.call("From", opts), operator.TypesOf[K, V](), topic.Name, topic.Key, topic.Value)}
}

func fromStream(c *call, types *operator.Types, topic string, key, value any) *stream {
	s := from(c, types, topic, key, value)
	if flag(c, "Unpartitioned") {
		return s.withKeys(s.at, types)
	}
	return s
}

// Unpartitioned tells [From] that the topic's keys are not where its key serde would place them. They are
// then treated as changed: what needs equal keys in one task repartitions, with the builder's serde.
func Unpartitioned() Option { return Option{"Unpartitioned", true} }

// AlsoFrom makes a source read more topics, with the same serdes.
func AlsoFrom(topics ...string) Option { return Option{"AlsoFrom", topics} }

// MatchTopics makes a source treat its topic's name as a regular expression, and read every topic
// whose whole name matches. New topics are noticed within metadata.max.age.ms.
func MatchTopics() Option { return Option{"MatchTopics", true} }

// EventTime makes a source take each record's time from its contents rather than from its Kafka
// timestamp. A record with a time before 1970 is dropped. A tombstone that f cannot be shown takes
// its partition's latest time.
func EventTime[K, V any](f func(K, V) (time.Time, error)) Option {
	return Option{"EventTime", callback{f, operator.EventTime(func(k, v ref) (time.Time, error) { return f(*k.(*K), *v.(*V)) })}}
}

// OffsetReset overrides auto.offset.reset for a source: "earliest", "latest", "none", or a way back from
// now such as "by_duration:PT6H".
func OffsetReset(policy string) Option { return Option{"OffsetReset", policy} }

// from takes a topic's name and serdes, which may be nil.
func from(c *call, types *operator.Types, topic string, key, value any) *stream {
	source := new(graph.Source)
	if flag(c, "MatchTopics") {
		if _, err := regexp.Compile(topic); err != nil {
			c.fail("%w", err)
		} else {
			source.Pattern = regexp.MustCompile(`^(?:` + topic + `)$`)
		}
	} else {
		source.Topics = slices.Concat(append([][]string{{topic}}, all[[]string](c, "AlsoFrom")...)...)
	}
	if policy, set := option[string](c, "OffsetReset"); set {
		if _, timed := properties.ResetDuration(policy); !timed && !slices.Contains([]string{"earliest", "latest", "none"}, policy) {
			c.fail("OffsetReset is %q, but must be earliest, latest, none or such as by_duration:PT6H", policy)
		}
		source.Reset = policy
	}
	eventTime, _ := callbackOf[operator.EventTime](c, "EventTime", []reflect.Type{types.Key.Reflect, types.Value.Reflect}, reflect.TypeFor[time.Time](), reflect.TypeFor[error]())
	s := &stream{types: types, key: keySerde(c, types.Key.With(key)), value: valueSerde(c, types.Value.With(value))}
	source.Windowed, _ = s.key.Serde.(layout.WindowedKeys)
	if choose := partitioner(c, types.Key); choose != nil {
		source.NewPlacer = operator.SourcePlacer(s.key, choose)
	}
	source.EventTime = eventTime != nil
	s.at = read(c, "", source, types.Records, s.key, s.value, eventTime)
	if f := recordCallbackOf[operator.RecordTime](c, "EventTimeOfRecord", types); f != nil {
		key, value := s.key, s.value
		source.EventTime = true
		s.at.node.Make = func(op *task.Op, out graph.Outputs) any {
			return graph.NewSource(func(topic string) task.Source {
				return operator.SourceByRecord(op, topic, key, value, f, types.Records.Next(out))
			})
		}
	}
	return s
}

// read adds a source node.
func read(c *call, name string, source *graph.Source, link *operator.Link[ref], key, value codec.Serde, eventTime operator.EventTime) port {
	p := c.node(name, func(op *task.Op, out graph.Outputs) any {
		return graph.NewSource(func(topic string) task.Source {
			return operator.Source(op, topic, key, value, eventTime, link.Next(out))
		})
	})
	if p.node.Source = source; source.Internal != nil {
		source.Internal.Reader = p.node
	}
	placeBy(p, key, nil)
	return p
}
