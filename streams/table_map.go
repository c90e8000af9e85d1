package streams

import (
	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// Filter keeps the rows for which keep returns true. A row that stops passing is deleted. The result has no
// store, so keep runs again for lookups and old values, and must give the same answer.
//
// Where such a function fails and the error policy goes on, there is no row for that value. The failure is
// reported again each time that the function meets it.
func (t Table[K, V]) Filter(keep func(K, V) bool, opts ...Option) Table[K, V] {
	c := t.plain.call("Filter", opts, keep != nil)
	return Table[K, V]{plain: t.plain.filter(c, func(k, v ref) bool { return keep(*k.(*K), *v.(*V)) })}
}

func (t *table) filter(c *call, keep func(k, v ref) bool) *table {
	// Old values show which deletes are needless, unless the versions of a key can come in any order.
	quiet := !t.view.versioned && !t.view.forked
	filtered := t.mapRows(c, t.types, t.value, quiet, func(k, v, result ref) (bool, error) {
		t.types.Value.Copy(result, v)
		return keep(k, v), nil
	})
	if quiet {
		filtered.view.wantOld()
	}
	return filtered
}

// MapTableValues replaces each row's value. A null Optional deletes the row. As with [Table.Filter]
// the result has no store, so f must give the same value each time. It takes [ValueSerde].
func MapTableValues[K, V, V2 any](t Table[K, V], f func(K, V) (V2, error), opts ...Option) Table[K, V2] {
	c := t.plain.call("MapTableValues", opts, f != nil)
	return Table[K, V2]{plain: t.plain.mapValues(c, operator.TypesOf[K, V2](), func(k, v, result ref) (err error) {
		*result.(*V2), err = f(*k.(*K), *v.(*V))
		return err
	})}
}

func (t *table) mapValues(c *call, types *operator.Types, f func(k, v, result ref) error) *table {
	return t.mapRows(c, types, given(c, "ValueSerde", inherit(types.Value, t.value)), false, func(k, v, result ref) (bool, error) {
		err := f(k, v, result)
		return !types.Value.IsNull(result), err
	})
}

func (t *table) mapRows(c *call, types *operator.Types, value codec.Serde, quiet bool, f operator.RowMap) *table {
	v := &view{stores: t.view.stores, upstream: t.view.wantOld, traits: t.view.traits}
	v.getter = func(op *task.Op) operator.RefGetter {
		return operator.MapGetter(op, f, t.types.Value, t.view.getter(op))
	}
	at := add(c, "", t.types.Changes, func(op *task.Op, out graph.Outputs) operator.ChangeSink {
		return operator.MapTable(op, f, types.Value, v.sendsOld, quiet, types.Changes.Next(out))
	}, t.at)
	return &table{at: at, types: types, key: t.key, value: value, view: v}
}

// Materialize keeps the table in a store of that name, which can be queried, and which spares
// lookups the work of the operators before it. It takes [KeySerde], [ValueSerde], [Versioned] and
// the options of stores.
func (t Table[K, V]) Materialize(name string, opts ...Option) Table[K, V] {
	return Table[K, V]{plain: t.plain.materialize(name, opts)}
}

func (t *table) materialize(name string, opts []Option) *table {
	c := t.call("Materialize", opts, true)
	stored := newStoredTable(c, layout.KeyValue(name), t.types, t.key, t.value)
	return fill(c, stored, t.types.Changes, func(op *task.Op, rows *store.Store, _ graph.Outputs) operator.ChangeSink {
		return operator.NewValues(operator.Materialize(op, rows))
	}, t.at)
}

// Change is a row's value before and after an update. Either is null if there was no row.
type Change[V any] struct {
	Old, New serde.Optional[V]
}

// Changes returns a table's updates with the values that they replace.
func Changes[K, V any](t Table[K, V], opts ...Option) Stream[K, Change[V]] {
	return Stream[K, Change[V]]{plain: t.plain.changes(opts, operator.TypesOf[K, Change[V]](), func(_ *task.Op, out graph.Outputs) any {
		next := graph.Next[K, Change[V]](out)
		return task.Sink[K, store.Change[V]](func(k K, change store.Change[V], m task.Meta) {
			next(k, Change[V]{serde.Optional[V]{Value: change.Old, Valid: change.HasOld}, serde.Optional[V]{Value: change.New, Valid: change.HasNew}}, m)
		})
	})}
}

func (t *table) changes(opts []Option, types *operator.Types, create maker) *stream {
	c := t.call("Changes", opts, true)
	t.needOld(c)
	return &stream{at: addTyped(c, "", t.types.Changes, create, t.at), types: types, key: t.key, value: types.Value.With(nil)}
}

// needOld is for an operator whose results are wrong unless each old value was once the new one.
func (t *table) needOld(c *call) {
	if t.view.wantOld(); t.view.forked {
		c.fail("it needs old values, which a join of two tables that come from one store cannot give: call Materialize after that join")
	}
}
