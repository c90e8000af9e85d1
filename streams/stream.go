package streams

import (
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/serde"
)

// Stream is a sequence of records. Using one twice sends each record both ways, with the same
// value, so a callback must not change a value that it is given in such a stream.
type Stream[K, V any] struct {
	at port
	// The serdes are nil where they are not known.
	key   serde.Serde[K]
	value serde.Serde[V]
	// rekeyed is set if equal keys may be in different tasks.
	rekeyed bool
}

// then adds a stateless operator that keeps the stream's types.
func (s Stream[K, V]) then(c *call, create func(*task.Op, task.Sink[K, V]) task.Sink[K, V]) Stream[K, V] {
	s.at = step(c, s.at, create)
	return s
}

// step adds an operator with one parent and one output.
func step[K, V, K2, V2 any](c *call, parent port, create func(*task.Op, task.Sink[K2, V2]) task.Sink[K, V]) port {
	return add(c, "", func(op *task.Op, out graph.Outputs) task.Sink[K, V] { return create(op, graph.Next[K2, V2](out)) }, parent)
}

// Filter keeps the records for which keep returns true.
func (s Stream[K, V]) Filter(keep func(K, V) bool, opts ...Option) Stream[K, V] {
	c := s.at.b.call("Filter", opts)
	c.need(keep != nil)
	s = s.then(c, func(op *task.Op, next task.Sink[K, V]) task.Sink[K, V] { return operator.Branch(op, keep, next, nil) })
	sifting(s.at)
	return s
}

// Branch splits the stream in two by a test. Branch the rest again for more ways.
func (s Stream[K, V]) Branch(test func(K, V) bool, opts ...Option) (matched, rest Stream[K, V]) {
	c := s.at.b.call("Branch", opts)
	c.need(test != nil)
	s.at = add(c, "", func(op *task.Op, out graph.Outputs) task.Sink[K, V] {
		return operator.Branch(op, test, graph.Port[K, V](out, 0), graph.Port[K, V](out, 1))
	}, s.at)
	sifting(s.at)
	rest = s
	rest.at.index = 1
	return s, rest
}

// Merge combines two streams. Each keeps its own order.
func (s Stream[K, V]) Merge(other Stream[K, V], opts ...Option) Stream[K, V] {
	s.at = merge[K, V](s.at.b.call("Merge", opts), "", s.at, other.at)
	s.rekeyed = s.rekeyed || other.rekeyed
	return s
}

func merge[K, V any](c *call, name string, parents ...port) port {
	return add(c, name, func(_ *task.Op, out graph.Outputs) task.Sink[K, V] { return graph.Next[K, V](out) }, parents...)
}

// Peek shows each record to f and passes it on.
func (s Stream[K, V]) Peek(f func(K, V), opts ...Option) Stream[K, V] {
	c := s.at.b.call("Peek", opts)
	c.need(f != nil)
	return s.then(c, func(op *task.Op, next task.Sink[K, V]) task.Sink[K, V] { return operator.Peek(op, f, next) })
}

// ForEach hands each record to f. What f does is outside any transaction: after a failure it can
// see a record again.
func (s Stream[K, V]) ForEach(f func(K, V) error, opts ...Option) {
	c := s.at.b.call("ForEach", opts)
	c.need(f != nil)
	add(c, "", func(op *task.Op, _ graph.Outputs) task.Sink[K, V] { return operator.ForEach(op, f) }, s.at)
}

// MapHeaders replaces each record's headers with what f returns. f may change the list that it is
// given, but not the bytes in it.
func (s Stream[K, V]) MapHeaders(f func(K, V, []serde.Header) []serde.Header, opts ...Option) Stream[K, V] {
	c := s.at.b.call("MapHeaders", opts)
	c.need(f != nil)
	return s.then(c, func(op *task.Op, next task.Sink[K, V]) task.Sink[K, V] { return operator.MapHeaders(op, f, next) })
}

// Map replaces each key and value. Prefer [MapValues] if the key stays: it never repartitions.
func Map[K, V, K2, V2 any](s Stream[K, V], f func(K, V) (K2, V2, error), opts ...Option) Stream[K2, V2] {
	c := s.at.b.call("Map", opts)
	c.need(f != nil)
	at := step(c, s.at, func(op *task.Op, next task.Sink[K2, V2]) task.Sink[K, V] { return operator.Map(op, f, next) })
	return Stream[K2, V2]{at: at, value: inherit[V2](s.value), rekeyed: true}
}

// SelectKey replaces each key.
func SelectKey[K, V, K2 any](s Stream[K, V], f func(K, V) K2, opts ...Option) Stream[K2, V] {
	return selectKey(s.at.b.call("SelectKey", opts), s, f)
}

func selectKey[K, V, K2 any](c *call, s Stream[K, V], f func(K, V) K2) Stream[K2, V] {
	c.need(f != nil)
	at := step(c, s.at, func(op *task.Op, next task.Sink[K2, V]) task.Sink[K, V] { return operator.SelectKey(op, f, next) })
	return Stream[K2, V]{at: at, value: s.value, rekeyed: true}
}

// MapValues replaces each value.
func MapValues[K, V, V2 any](s Stream[K, V], f func(K, V) (V2, error), opts ...Option) Stream[K, V2] {
	c := s.at.b.call("MapValues", opts)
	c.need(f != nil)
	at := step(c, s.at, func(op *task.Op, next task.Sink[K, V2]) task.Sink[K, V] { return operator.MapValues(op, f, next) })
	return Stream[K, V2]{at: at, key: s.key, value: inherit[V2](s.value), rekeyed: s.rekeyed}
}

// FlatMap replaces each record with those that f emits. emit is valid only during the call.
func FlatMap[K, V, K2, V2 any](s Stream[K, V], f func(key K, value V, emit func(K2, V2)) error, opts ...Option) Stream[K2, V2] {
	c := s.at.b.call("FlatMap", opts)
	c.need(f != nil)
	at := step(c, s.at, func(op *task.Op, next task.Sink[K2, V2]) task.Sink[K, V] { return operator.FlatMap(op, f, next) })
	return Stream[K2, V2]{at: at, value: inherit[V2](s.value), rekeyed: true}
}

// FlatMapValues replaces each value with those that f emits. emit is valid only during the call.
func FlatMapValues[K, V, V2 any](s Stream[K, V], f func(key K, value V, emit func(V2)) error, opts ...Option) Stream[K, V2] {
	c := s.at.b.call("FlatMapValues", opts)
	c.need(f != nil)
	at := step(c, s.at, func(op *task.Op, next task.Sink[K, V2]) task.Sink[K, V] { return operator.FlatMapValues(op, f, next) })
	return Stream[K, V2]{at: sifting(at), key: s.key, value: inherit[V2](s.value), rekeyed: s.rekeyed}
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
	nulls := operator.NullsOf[V]()
	at := step(s.at.b.call("Annotate", opts), s.at, func(op *task.Op, next task.Sink[K, Annotated[V]]) task.Sink[K, V] {
		return func(k K, v V, m task.Meta) {
			m.NullValue = nulls.Hidden(m)
			next(k, Annotated[V]{v, time.UnixMilli(m.Time), op.Headers, positionOf(op.Position())}, m)
		}
	})
	return Stream[K, Annotated[V]]{at: at, key: s.key, rekeyed: s.rekeyed}
}
