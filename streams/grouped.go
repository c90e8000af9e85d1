package streams

import (
	"reflect"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// Grouped is a stream that is ready to be aggregated by key. Records with a null key are dropped.
type Grouped[K, V any] struct {
	_     of[K, V]
	plain *grouped
}

// grouped is a Grouped with its types hidden. It is nil for the zero Grouped.
type grouped struct {
	stream *stream
	// windows is set by WindowBy. The stream then has only its builder, its types and its value serde.
	windows *windowing
}

// call starts a call on the stream. complete says that none of its functions is nil.
func (g *grouped) call(kind string, opts []Option, complete bool) *call {
	var s *stream
	if g != nil {
		s = g.stream
	}
	return s.call(kind, opts, complete)
}

// aggregation is how a grouped stream becomes a table.
type aggregation struct {
	name string
	// types and result are the table's.
	types  *operator.Types
	result codec.Serde
	fold   operator.Fold
	// merge folds one aggregate into another, for sessions and for Combine.
	merge operator.Fold
	// blind says that fold looks at neither key nor value.
	blind bool
	// ordered says that fold may depend on the order of the records, though it has a merge.
	ordered bool
	// partial says that the stream's values are partial results.
	partial bool
}

// merging returns the aggregation that takes a's partial results.
func (a aggregation) merging() aggregation {
	a.fold, a.partial = a.merge, true
	return a
}

// foldIn returns a task's fold.
func (a aggregation) foldIn(op *task.Op) operator.Fold {
	if a.partial {
		return operator.MergePartials(op, a.fold)
	}
	return a.fold
}

// GroupByKey groups a stream by the key that it has. It takes [KeySerde] and [ValueSerde].
func (s Stream[K, V]) GroupByKey(opts ...Option) Grouped[K, V] {
	return Grouped[K, V]{plain: s.plain.group(s.plain.call("GroupByKey", opts, true))}
}

// GroupBy groups a stream by a new key, which needs a repartition topic. It takes [KeySerde] and
// [ValueSerde].
func GroupBy[K, V, K2 any](s Stream[K, V], key func(K, V) K2, opts ...Option) Grouped[K2, V] {
	c := s.plain.call("GroupBy", opts, key != nil)
	return Grouped[K2, V]{plain: selectKey(c, s.plain, key).group(c)}
}

func (s *stream) group(c *call) *grouped {
	return &grouped{stream: s.with(keySerde(c, s.key), given(c, "ValueSerde", s.value))}
}

// Count counts each key's records, in a store of that name. It takes [Combine] or [Retention], and
// the options of stores and of [Stream.Repartition].
func (g Grouped[K, V]) Count(name string, opts ...Option) Table[K, int64] {
	return Table[K, int64]{plain: g.plain.count(name, operator.TypesOf[K, int64](), opts)}
}

func (g *grouped) count(name string, types *operator.Types, opts []Option) *table {
	sum := func(_, part, n ref, _ bool) error {
		*n.(*int64) += *part.(*int64)
		return nil
	}
	return g.combinable(g.call("Count", opts, true), aggregation{
		name: name, types: types, result: types.Value.With(serde.Int64()), fold: countBy(1), merge: sum, blind: true,
	})
}

func countBy(step int64) operator.Fold {
	return func(_, _, n ref, _ bool) error {
		*n.(*int64) += step
		return nil
	}
}

// Reduce keeps one value for each key, in a store of that name: first the key's first value, then
// what f makes of it and each next one. f may change current in place, and also merges sessions.
// It takes the options of Count.
func (g Grouped[K, V]) Reduce(name string, f func(key K, current, next V) (V, error), opts ...Option) Table[K, V] {
	return Table[K, V]{plain: g.plain.reduce(g.plain.call("Reduce", opts, f != nil), name, reducer(f))}
}

func (g *grouped) reduce(c *call, name string, f operator.Fold) *table {
	s := g.stream.with(g.stream.key, valueSerde(c, g.stream.value))
	return (&grouped{s, g.windows}).combinable(c, aggregation{name: name, types: s.types, result: s.value, fold: f, merge: f, ordered: true})
}

//go:noinline
func reducer[K, V any](f func(K, V, V) (V, error)) operator.Fold {
	return func(k, v, aggregate ref, found bool) (err error) {
		current, next := aggregate.(*V), *v.(*V)
		if found {
			next, err = f(*k.(*K), *current, next)
		}
		if err == nil {
			*current = next
		}
		return err
	}
}

// Aggregate folds each key's records into a value of another type, in a store of that name. It
// starts from the zero value, or from what [Initial] gives. f may change the aggregate in place,
// and must not keep it. A null result deletes the row. Sessions need [MergeSessions] or
// [MergeAggregates], and [Combine] needs the latter.
func Aggregate[K, V, A any](g Grouped[K, V], name string, f func(key K, value V, aggregate A) (A, error), opts ...Option) Table[K, A] {
	c := g.plain.call("Aggregate", opts, true)
	return Table[K, A]{plain: g.plain.aggregate(c, name, operator.TypesOf[K, A](), foldOf(c, f))}
}

func (g *grouped) aggregate(c *call, name string, types *operator.Types, fold operator.Fold) *table {
	a := aggregation{name: name, types: types, result: inherit(types.Value, g.stream.value), fold: fold}
	if f, ok := callbackOf[operator.Fold](c, "MergeAggregates", []reflect.Type{types.Value.Reflect, types.Value.Reflect}, types.Value.Reflect, reflect.TypeFor[error]()); ok {
		c.need(f != nil)
		a.merge, a.result = f, valueSerde(c, a.result)
		return g.combinable(c, a)
	}
	if g.windows != nil {
		a.merge = sessionMerger(c, g.windows.Windows, types)
		return g.windows.aggregate(c, g.windows.keyed(c, name, g.stream.value), a)
	}
	return g.stream.aggregate(c, a)
}

// Initial sets the value that an aggregate starts from. f is called for each new key or window.
func Initial[A any](f func() A) Option { return Option{"Initial", f} }

// MergeAggregates tells [Aggregate] how to make one aggregate of two, so that it can take [Combine], and
// sessions. f may change either in place. With hopping windows, a record is then folded only once, into
// its pane, as for Combine.
func MergeAggregates[A any](f func(a, b A) (A, error)) Option {
	return Option{"MergeAggregates", callback{f, merger(f)}}
}

//go:noinline
func merger[A any](f func(a, b A) (A, error)) operator.Fold {
	return func(_, part, aggregate ref, found bool) (err error) {
		current, next := aggregate.(*A), *part.(*A)
		if found {
			next, err = f(*current, next)
		}
		if err == nil {
			*current = next
		}
		return err
	}
}

// Combine makes Count, Reduce, TopN or an Aggregate with [MergeAggregates] merge each key's updates before the
// repartition topic, and send them at each commit.
// That saves most of the topic's traffic, and spreads the work of a hot key.
// The final table is the same if the reducer is associative; the topic's contents and the updates
// in between are not.
//
// With windows, it merges each pane: the stretch of time in which records have the same windows. The fold's
// key has the pane's start and end. It is not for sessions, sliding windows or [Late].
//
// Combine adds no topic unless the key has changed. Its topic is <name>-combined-repartition, so if it is
// turned on or off, the app refuses to start while records wait in the old topic.
func Combine() Option { return Option{"Combine", true} }

//go:noinline
func foldOf[K, V, A any](c *call, f func(K, V, A) (A, error)) operator.Fold {
	c.need(f != nil)
	initial, _ := c.value("Initial", reflect.TypeFor[func() A]()).(func() A)
	return func(k, v, aggregate ref, found bool) error {
		to := aggregate.(*A)
		current := *to
		if !found && initial != nil {
			current = initial()
		}
		next, err := f(*k.(*K), *v.(*V), current)
		if err == nil {
			*to = next
		}
		return err
	}
}

// combinable adds an aggregate that takes Combine.
func (g *grouped) combinable(c *call, a aggregation) *table {
	combine := flag(c, "Combine")
	switch a.ordered = a.ordered && !combine; {
	case g.windows != nil && combine:
		return g.windows.combined(c, g.stream.value, a)
	case g.windows != nil:
		return g.windows.aggregate(c, g.windows.keyed(c, a.name, g.stream.value), a)
	case combine && g.stream.rekeyed:
		return g.stream.combined(c, a)
	}
	return g.stream.aggregate(c, a)
}

func (s *stream) aggregate(c *call, a aggregation) *table {
	s = s.with(keySerde(c, s.key), s.value).keyed(c, a.name)
	t := newStoredTable(c, layout.KeyValue(a.name), a.types, s.key, a.result)
	return fill(c, t, s.types.Records, func(op *task.Op, rows *store.Store, _ graph.Outputs) operator.RefSink {
		return operator.Aggregate(op, rows, operator.Unshared(rows, s.types.Value, a.foldIn(op), false))
	}, s.at)
}
