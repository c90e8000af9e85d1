package streams

import (
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// Filter keeps the rows for which keep returns true. A row that stops passing is deleted. The
// result has no store, so keep runs again for lookups and old values, and must give the same answer.
func (t Table[K, V]) Filter(keep func(K, V) bool, opts ...Option) Table[K, V] {
	c := t.at.b.call("Filter", opts)
	c.need(keep != nil)
	// Old values show which deletes are needless, unless the versions of a key can come in any order.
	quiet := !t.view.versioned && !t.view.forked
	filtered := mapTable(c, t, t.value, quiet, func(k K, v V) (V, bool, error) { return v, keep(k, v), nil })
	if quiet {
		filtered.view.wantOld()
	}
	return filtered
}

// MapTableValues replaces each row's value. A null Optional deletes the row. As with [Table.Filter]
// the result has no store, so f must give the same value each time. It takes [ValueSerde].
func MapTableValues[K, V, V2 any](t Table[K, V], f func(K, V) (V2, error), opts ...Option) Table[K, V2] {
	c := t.at.b.call("MapTableValues", opts)
	c.need(f != nil)
	nulls := operator.NullsOf[V2]()
	return mapTable(c, t, given(c, "ValueSerde", inherit[V2](t.value)), false, func(k K, v V) (V2, bool, error) {
		mapped, err := f(k, v)
		return mapped, !nulls.Is(mapped), err
	})
}

func mapTable[K, V, V2 any](c *call, t Table[K, V], value serde.Serde[V2], quiet bool, f operator.RowMap[K, V, V2]) Table[K, V2] {
	v := &view[K, V2]{stores: t.view.stores, upstream: t.view.wantOld, traits: t.view.traits}
	v.getter = func(op *task.Op) operator.Getter[K, V2] { return operator.MapGetter(op, f, t.view.getter(op)) }
	at := step(c, t.at, func(op *task.Op, next task.Sink[K, store.Change[V2]]) task.Sink[K, store.Change[V]] {
		return operator.MapTable(op, f, v.sendsOld, quiet, next)
	})
	return Table[K, V2]{at: at, key: t.key, value: value, view: v}
}

// Materialize keeps the table in a store of that name, which can be queried, and which spares
// lookups the work of the operators before it. It takes [KeySerde], [ValueSerde], [Versioned] and
// the options of stores.
func (t Table[K, V]) Materialize(name string, opts ...Option) Table[K, V] {
	c := t.at.b.call("Materialize", opts)
	return fill(c, newStoredTable(c, layout.KeyValue(name), t.key, t.value), func(op *task.Op, rows *store.Rows[K, V], _ graph.Outputs) task.Sink[K, store.Change[V]] {
		return operator.NewValues(operator.Materialize(op, rows))
	}, t.at)
}

// Change is a row's value before and after an update. Either is null if there was no row.
type Change[V any] struct {
	Old, New serde.Optional[V]
}

// Changes returns a table's updates with the values that they replace.
func Changes[K, V any](t Table[K, V], opts ...Option) Stream[K, Change[V]] {
	c := t.at.b.call("Changes", opts)
	t.needOld(c)
	at := step(c, t.at, func(_ *task.Op, next task.Sink[K, Change[V]]) task.Sink[K, store.Change[V]] {
		return func(k K, change store.Change[V], m task.Meta) {
			next(k, Change[V]{serde.Optional[V]{Value: change.Old, Valid: change.HasOld}, serde.Optional[V]{Value: change.New, Valid: change.HasNew}}, m)
		}
	})
	return Stream[K, Change[V]]{at: at, key: t.key}
}

// needOld is for an operator whose results are wrong unless each old value was once the new one.
func (t Table[K, V]) needOld(c *call) {
	if t.view.wantOld(); t.view.forked {
		c.fail("it needs old values, which a join of two tables that come from one store cannot give: call Materialize after that join")
	}
}
