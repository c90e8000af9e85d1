package streams

import (
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// Grouped is a stream that is ready to be aggregated by key. Records with a null key are dropped.
type Grouped[K, V any] struct {
	stream Stream[K, V]
	// windows is set by WindowBy. The stream then has only its builder and its value serde.
	windows *windowing[K, V]
}

// GroupByKey groups a stream by the key that it has. It takes [KeySerde] and [ValueSerde].
func (s Stream[K, V]) GroupByKey(opts ...Option) Grouped[K, V] {
	return s.group(s.at.b.call("GroupByKey", opts))
}

// GroupBy groups a stream by a new key, which needs a repartition topic. It takes [KeySerde] and
// [ValueSerde].
func GroupBy[K, V, K2 any](s Stream[K, V], key func(K, V) K2, opts ...Option) Grouped[K2, V] {
	c := s.at.b.call("GroupBy", opts)
	return selectKey(c, s, key).group(c)
}

func (s Stream[K, V]) group(c *call) Grouped[K, V] {
	s.key, s.value = keySerde(c, s.key), given(c, "ValueSerde", s.value)
	return Grouped[K, V]{stream: s}
}

// Count counts each key's records, in a store of that name. It takes [Combine] or [Retention], and
// the options of stores and of [Stream.Repartition].
func (g Grouped[K, V]) Count(name string, opts ...Option) Table[K, int64] {
	c := g.stream.at.b.call("Count", opts)
	count := func(_ K, _ V, n int64, _ bool) (int64, error) { return n + 1, nil }
	sum := func(_ K, part, n int64, _ bool) (int64, error) { return n + part, nil }
	switch {
	case g.windows != nil:
		return g.windows.count(c, g, name, serde.Int64(), operator.WindowInput[K, V, int64]{Fold: count, Blind: true}, sum)
	case flag(c, "Combine"):
		return combined(c, g, name, serde.Int64(), count, sum)
	}
	return aggregate(c, g, name, serde.Int64(), count)
}

// Reduce keeps one value for each key, in a store of that name: first the key's first value, then
// what f makes of it and each next one. f may change current in place, and also merges sessions.
// It takes the options of Count.
func (g Grouped[K, V]) Reduce(name string, f func(key K, current, next V) (V, error), opts ...Option) Table[K, V] {
	c := g.stream.at.b.call("Reduce", opts)
	c.need(f != nil)
	g.stream.value = valueSerde(c, g.stream.value)
	reduce := func(k K, v, current V, found bool) (V, error) {
		if !found {
			return v, nil
		}
		return f(k, current, v)
	}
	switch {
	case g.windows != nil:
		return g.windows.reduce(c, g, name, g.stream.value, operator.WindowInput[K, V, V]{Fold: reduce}, reduce)
	case flag(c, "Combine"):
		return combined(c, g, name, g.stream.value, reduce, reduce)
	}
	return aggregate(c, g, name, g.stream.value, reduce)
}

// Aggregate folds each key's records into a value of another type, in a store of that name. It
// starts from the zero value, or from what [Initial] gives. f may change the aggregate in place,
// and must not keep it. A null result deletes the row. Sessions need [MergeSessions].
func Aggregate[K, V, A any](g Grouped[K, V], name string, f func(key K, value V, aggregate A) (A, error), opts ...Option) Table[K, A] {
	c := g.stream.at.b.call("Aggregate", opts)
	if g.windows != nil {
		input := operator.WindowInput[K, V, A]{Fold: foldOf(c, f)}
		return aggregateWindows(c, g, name, inherit[A](g.stream.value), input, sessionMerger[K, A](c, g.windows.Windows))
	}
	return aggregate(c, g, name, inherit[A](g.stream.value), foldOf(c, f))
}

// Initial sets the value that an aggregate starts from. f is called for each new key or window.
func Initial[A any](f func() A) Option { return Option{"Initial", f} }

// Combine makes Count or Reduce merge each key's updates before the repartition topic, and send
// them at each commit. That saves most of the topic's traffic, and spreads the work of a hot key.
// The final table is the same if the reducer is associative; the topic's contents and the updates
// in between are not. It is not for windows.
func Combine() Option { return Option{"Combine", true} }

func foldOf[K, V, A any](c *call, f func(K, V, A) (A, error)) operator.Fold[K, V, A] {
	c.need(f != nil)
	initial, _ := option[func() A](c, "Initial")
	return func(k K, v V, current A, found bool) (A, error) {
		if !found && initial != nil {
			current = initial()
		}
		return f(k, v, current)
	}
}

func aggregate[K, V, A any](c *call, g Grouped[K, V], name string, result serde.Serde[A], fold operator.Fold[K, V, A]) Table[K, A] {
	g.stream.key = keySerde(c, g.stream.key)
	s := g.stream.keyed(c, name)
	t := newStoredTable(c, layout.KeyValue(name), s.key, result)
	return fill(c, t, func(op *task.Op, rows *store.Rows[K, A], _ graph.Outputs) task.Sink[K, V] {
		return operator.Aggregate(op, rows, operator.Unshared(rows, fold, false))
	}, s.at)
}

// combined folds records into partial results, repartitions those, and merges them.
func combined[K, V, A any](c *call, g Grouped[K, V], name string, result serde.Serde[A], fold operator.Fold[K, V, A], merge operator.Fold[K, A, A]) Table[K, A] {
	s := g.stream
	if !s.rekeyed {
		return aggregate(c, g, name, result, fold)
	}
	key := keySerde(c, s.key)
	at := add(c, name+" (combine)", func(op *task.Op, out graph.Outputs) task.Sink[K, V] {
		topic := out.Node.Children[0].To.Sink.Internal.Name(op.ApplicationID)
		return operator.Combine(op, task.NewCoder(op, key, topic, true), task.NewCoder(op, result, topic, false), fold, graph.Next[K, A](out))
	}, s.at)
	// Partial results must never be read as plain records, nor the reverse, so the topic differs.
	partials := Stream[K, A]{at: at, key: key, value: result}.repartition(c, name+"-combined")
	return aggregate(c, Grouped[K, A]{stream: partials}, name, result, merge)
}
