package streams

import (
	"reflect"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// Deduplicate drops a record if one with the same key has passed, less than span from it in event
// time. The key is remembered, in a store of that name, until event time has moved on by span;
// duplicates do not prolong that. To deduplicate by an id across all partitions, make the id the key
// with [SelectKey]: the stream is then repartitioned.
//
// Tombstones always pass, and records with a null key are dropped. It takes [KeySerde],
// [ValueSerde], and the options of stores and of [Stream.Repartition].
func (s Stream[K, V]) Deduplicate(name string, span time.Duration, opts ...Option) Stream[K, V] {
	return deduplicate(s.at.b.call("Deduplicate", opts), s, name, span, "",
		func(_ *task.Op, _ string, next task.Sink[K, V]) operator.Identify[K, V] { return operator.ByKey(next) })
}

// DeduplicateBy is [Stream.Deduplicate] for records with the same key and the same id. Equal ids
// under different keys are not duplicates. The stream keeps its key, and is repartitioned only if
// that has changed. A record whose id is a null Optional always passes. It also takes [IDSerde].
func DeduplicateBy[K, V, ID any](s Stream[K, V], name string, span time.Duration, id func(K, V) ID, opts ...Option) Stream[K, V] {
	c := s.at.b.call("DeduplicateBy", opts)
	c.need(id != nil)
	ids := resolve(c, "IDSerde", given[ID](c, "IDSerde", nil))
	return deduplicate(c, s, name, span, " with id "+reflect.TypeFor[ID]().String(),
		func(op *task.Op, topic string, next task.Sink[K, V]) operator.Identify[K, V] {
			return operator.ByID(op, task.NewCoder(op, ids, topic, false), id, next)
		})
}

// IDSerde sets the serde for the ids of [DeduplicateBy]. Ids are equal if their bytes are.
func IDSerde[ID any](s serde.Serde[ID]) Option { return Option{"IDSerde", s} }

func deduplicate[K, V any](c *call, s Stream[K, V], name string, span time.Duration, idType string,
	identify func(op *task.Op, topic string, next task.Sink[K, V]) operator.Identify[K, V],
) Stream[K, V] {
	s.key, s.value = keySerde(c, s.key), given(c, "ValueSerde", s.value)
	s = s.keyed(c, name)
	spec := layout.KeyValue(name)
	spec.SetTTL(positiveMillis(c, "the span", span))
	configureStore[K, int64](c, spec)
	// Most ids come once, so a cache would only cost.
	spec.Kind, spec.KeyType, spec.NoCache = "deduplicate", spec.KeyType+idType, true
	key := s.key
	s.at = add(c, name, func(op *task.Op, out graph.Outputs) task.Sink[K, V] {
		topic, next := spec.Changelog(op.ApplicationID), graph.Next[K, V](out)
		seen := store.Open(op, spec, serde.Bytes(), serde.Int64())
		return operator.Deduplicate(op, seen, task.NewCoder(op, key, topic, true), identify(op, topic, next), spec.TTL, next)
	}, s.at)
	owns(s.at, spec)
	c.b.graph.Copartition(s.at.node)
	return s
}
