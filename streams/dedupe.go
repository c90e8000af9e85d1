package streams

import (
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/schema"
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
//
// A copy that comes after the key is forgotten passes, even with the original's timestamp. Behind a
// repartition, a key is also remembered until the watermark has passed.
func (s Stream[K, V]) Deduplicate(name string, span time.Duration, opts ...Option) Stream[K, V] {
	return Stream[K, V]{plain: s.plain.deduplicate(s.plain.call("Deduplicate", opts, true), name, span, nil, nil)}
}

// DeduplicateBy is [Stream.Deduplicate] for records with the same key and the same id. Equal ids
// under different keys are not duplicates. The stream keeps its key, and is repartitioned only if
// that has changed. A record whose id is a null Optional always passes. It also takes [IDSerde].
func DeduplicateBy[K, V, ID any](s Stream[K, V], name string, span time.Duration, id func(K, V) ID, opts ...Option) Stream[K, V] {
	c := s.plain.call("DeduplicateBy", opts, id != nil)
	return Stream[K, V]{plain: s.plain.deduplicate(c, name, span, codec.TypeOf[ID](), func(k, v, into ref) { *into.(*ID) = id(*k.(*K), *v.(*V)) })}
}

// IDSerde sets the serde for the ids of [DeduplicateBy]. Ids are equal if their bytes are.
func IDSerde[ID any](s serde.Serde[ID]) Option { return Option{"IDSerde", s} }

// deduplicate goes by the key alone if idType is nil.
func (s *stream) deduplicate(c *call, name string, span time.Duration, idType *codec.Type, id func(k, v, id ref)) *stream {
	var ids codec.Serde
	if idType != nil {
		ids = resolve(c, "IDSerde", given(c, "IDSerde", idType.With(nil)))
	}
	s = s.with(keySerde(c, s.key), given(c, "ValueSerde", s.value)).keyed(c, name)
	spec, times := layout.KeyValue(name), store.Types{Key: codec.SerdeOf(serde.Bytes()), Value: codec.SerdeOf(serde.Int64())}
	spec.SetTTL(positiveMillis(c, "the span", span))
	configureStore(c, spec, s.key, times.Value)
	// Most ids come once, so a cache would only cost.
	if spec.Kind, spec.NoCache = layout.DeduplicateKind, true; idType != nil {
		spec.KeyType += " with id " + idType.String()
		spec.Schemas.ID = schema.Of(ids.Serde)
	}
	at := add(c, name, s.types.Records, func(op *task.Op, out graph.Outputs) operator.RefSink {
		topic, next := spec.Changelog(op.ApplicationID), s.types.Records.Next(out)
		identify := operator.ByKey(next)
		if idType != nil {
			identify = operator.ByID(op, s.types.Value, task.NewRefCoder(op, ids, topic, false), id, next)
		}
		return operator.Deduplicate(op, store.Open(op, spec, times), task.NewRefCoder(op, s.key, topic, true), identify, spec.TTL, next)
	}, s.at)
	owns(at, spec)
	c.b.graph.Copartition(at.node)
	return s.from(at)
}
