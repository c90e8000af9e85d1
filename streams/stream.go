package streams

import (
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/serde"
)

// Stream is a sequence of records. Using one twice sends each record both ways, with the same
// value, so a callback must not change a value that it is given in such a stream.
type Stream[K, V any] struct {
	_     of[K, V]
	plain *stream
}

// stream is a Stream with its types hidden. It never changes, and is nil for the zero Stream.
type stream struct {
	at         port
	types      *operator.Types
	key, value codec.Serde
	// rekeyed is set if equal keys may be in different tasks.
	rekeyed bool
}

// newStream returns a stream whose serdes are not known.
func newStream(at port, types *operator.Types) *stream {
	return &stream{at: at, types: types, key: types.Key.With(nil), value: types.Value.With(nil)}
}

func (s *stream) port() port {
	if s == nil {
		return port{}
	}
	return s.at
}

// call starts a call on the stream. complete says that none of its functions is nil.
func (s *stream) call(kind string, opts []Option, complete bool) *call {
	c := s.port().b.call(kind, opts)
	c.need(complete)
	return c
}

// from returns the same kind of stream out of another port.
func (s *stream) from(at port) *stream {
	moved := *s
	moved.at = at
	return &moved
}

// with returns the stream with other serdes.
func (s *stream) with(key, value codec.Serde) *stream {
	changed := *s
	changed.key, changed.value = key, value
	return &changed
}

// withValues returns what comes out of an operator that keeps the stream's keys.
func (s *stream) withValues(at port, types *operator.Types) *stream {
	return &stream{at: at, types: types, key: s.key, value: inherit(types.Value, s.value), rekeyed: s.rekeyed}
}

// withKeys returns what comes out of an operator that may change the stream's keys.
func (s *stream) withKeys(at port, types *operator.Types) *stream {
	return &stream{at: at, types: types, key: types.Key.With(nil), value: inherit(types.Value, s.value), rekeyed: true}
}

// sifting marks a stream whose node can leave records out.
func (s *stream) sifting() *stream {
	s.at.b.placement.sifts[s.at.node] = true
	return s
}

// then adds a typed operator that keeps the stream's types.
//
//go:noinline
func (s *stream) then(c *call, create maker) *stream {
	return s.from(addTyped(c, "", s.types.Records, create, s.at))
}

// mapValues adds a typed operator that keeps the stream's keys.
//
//go:noinline
func (s *stream) mapValues(c *call, types *operator.Types, create maker) *stream {
	return s.withValues(s.then(c, create).at, types)
}

// mapKeys adds a typed operator that may change the stream's keys.
//
//go:noinline
func (s *stream) mapKeys(c *call, types *operator.Types, create maker) *stream {
	return s.withKeys(s.then(c, create).at, types)
}

// Filter keeps the records for which keep returns true.
func (s Stream[K, V]) Filter(keep func(K, V) bool, opts ...Option) Stream[K, V] {
	return Stream[K, V]{plain: s.plain.then(s.plain.call("Filter", opts, keep != nil), func(op *task.Op, out graph.Outputs) any {
		return operator.Branch(op, keep, graph.Next[K, V](out), nil)
	}).sifting()}
}

// Branch splits the stream in two by a test. Branch the rest again for more ways.
func (s Stream[K, V]) Branch(test func(K, V) bool, opts ...Option) (matched, rest Stream[K, V]) {
	matched.plain, rest.plain = s.plain.branch(s.plain.call("Branch", opts, test != nil), func(op *task.Op, out graph.Outputs) any {
		return operator.Branch(op, test, graph.Port[K, V](out, 0), graph.Port[K, V](out, 1))
	})
	return matched, rest
}

func (s *stream) branch(c *call, create maker) (matched, rest *stream) {
	matched = s.then(c, create).sifting()
	return matched, s.from(port{c.b, matched.at.node, 1})
}

// Merge combines two streams. Each keeps its own order.
func (s Stream[K, V]) Merge(other Stream[K, V], opts ...Option) Stream[K, V] {
	return Stream[K, V]{plain: s.plain.merge(other.plain, opts)}
}

func (s *stream) merge(other *stream, opts []Option) *stream {
	c := s.call("Merge", opts, true)
	merged := s.from(relay(c, s.types.Records, s.at, other.port()))
	merged.rekeyed = s.rekeyed || (other != nil && other.rekeyed)
	return merged
}

// Peek shows each record to f and passes it on.
func (s Stream[K, V]) Peek(f func(K, V), opts ...Option) Stream[K, V] {
	return Stream[K, V]{plain: s.plain.then(s.plain.call("Peek", opts, f != nil), func(op *task.Op, out graph.Outputs) any {
		return operator.Peek(op, f, graph.Next[K, V](out))
	})}
}

// ForEach hands each record to f. What f does is outside any transaction: after a failure it can
// see a record again.
func (s Stream[K, V]) ForEach(f func(K, V) error, opts ...Option) {
	s.plain.then(s.plain.call("ForEach", opts, f != nil), func(op *task.Op, _ graph.Outputs) any { return operator.ForEach(op, f) })
}

// MapHeaders replaces each record's headers with what f returns. f may change the list that it is
// given, but not the bytes in it.
func (s Stream[K, V]) MapHeaders(f func(K, V, []serde.Header) []serde.Header, opts ...Option) Stream[K, V] {
	return Stream[K, V]{plain: s.plain.then(s.plain.call("MapHeaders", opts, f != nil), func(op *task.Op, out graph.Outputs) any {
		return operator.MapHeaders(op, f, graph.Next[K, V](out))
	})}
}

// Map replaces each key and value. Prefer [MapValues] if the key stays: it never repartitions.
func Map[K, V, K2, V2 any](s Stream[K, V], f func(K, V) (K2, V2, error), opts ...Option) Stream[K2, V2] {
	c := s.plain.call("Map", opts, f != nil)
	return Stream[K2, V2]{plain: s.plain.mapKeys(c, operator.TypesOf[K2, V2](), func(op *task.Op, out graph.Outputs) any {
		return operator.Map(op, f, graph.Next[K2, V2](out))
	})}
}

// SelectKey replaces each key.
func SelectKey[K, V, K2 any](s Stream[K, V], f func(K, V) K2, opts ...Option) Stream[K2, V] {
	return Stream[K2, V]{plain: selectKey(s.plain.call("SelectKey", opts, f != nil), s.plain, f)}
}

func selectKey[K, V, K2 any](c *call, s *stream, f func(K, V) K2) *stream {
	return s.mapKeys(c, operator.TypesOf[K2, V](), func(op *task.Op, out graph.Outputs) any {
		return operator.SelectKey(op, f, graph.Next[K2, V](out))
	})
}

// MapValues replaces each value.
func MapValues[K, V, V2 any](s Stream[K, V], f func(K, V) (V2, error), opts ...Option) Stream[K, V2] {
	c := s.plain.call("MapValues", opts, f != nil)
	return Stream[K, V2]{plain: s.plain.mapValues(c, operator.TypesOf[K, V2](), func(op *task.Op, out graph.Outputs) any {
		return operator.MapValues(op, f, graph.Next[K, V2](out))
	})}
}

// FlatMap replaces each record with those that f emits. emit is valid only during the call.
func FlatMap[K, V, K2, V2 any](s Stream[K, V], f func(key K, value V, emit func(K2, V2)) error, opts ...Option) Stream[K2, V2] {
	c := s.plain.call("FlatMap", opts, f != nil)
	return Stream[K2, V2]{plain: s.plain.mapKeys(c, operator.TypesOf[K2, V2](), func(op *task.Op, out graph.Outputs) any {
		return operator.FlatMap(op, f, graph.Next[K2, V2](out))
	})}
}

// FlatMapValues replaces each value with those that f emits. emit is valid only during the call.
func FlatMapValues[K, V, V2 any](s Stream[K, V], f func(key K, value V, emit func(V2)) error, opts ...Option) Stream[K, V2] {
	c := s.plain.call("FlatMapValues", opts, f != nil)
	return Stream[K, V2]{plain: s.plain.mapValues(c, operator.TypesOf[K, V2](), func(op *task.Op, out graph.Outputs) any {
		return operator.FlatMapValues(op, f, graph.Next[K, V2](out))
	}).sifting()}
}

// Annotated is a value with the facts of its record.
type Annotated[V any] struct {
	Value V
	Time  time.Time
	// Headers must not be changed; see [Stream.MapHeaders].
	Headers []serde.Header
	Position
}

// Annotate puts each record's time, headers and position beside its value.
func Annotate[K, V any](s Stream[K, V], opts ...Option) Stream[K, Annotated[V]] {
	c := s.plain.call("Annotate", opts, true)
	return Stream[K, Annotated[V]]{plain: s.plain.mapValues(c, operator.TypesOf[K, Annotated[V]](), func(op *task.Op, out graph.Outputs) any {
		nulls, next := operator.NullsOf[V](), graph.Next[K, Annotated[V]](out)
		return task.Sink[K, V](func(k K, v V, m task.Meta) {
			m.NullValue = nulls.Hidden(m)
			next(k, Annotated[V]{v, time.UnixMilli(m.Time), op.Headers, positionOf(op.SourcePosition())}, m)
		})
	})}
}
