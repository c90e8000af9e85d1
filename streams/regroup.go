package streams

import (
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// GroupedTable is a table whose rows are ready to be aggregated by another key. When a row changes,
// its old value is subtracted from its old group and its new value is added to its new one.
type GroupedTable[K, V any] struct {
	_     of[K, V]
	plain *groupedTable
}

// groupedTable is a GroupedTable with its types hidden. It is nil for the zero GroupedTable.
type groupedTable struct {
	parent     *table
	types      *operator.Types
	key, value codec.Serde
	pick       func(k, v, group, value ref) error
	// The groups' changes cross their topic as records, with this link and what serde makes of a value serde.
	link  *operator.Link[ref]
	serde func(value any) codec.Serde
}

// call starts a call on the table. complete says that none of its functions is nil.
func (g *groupedTable) call(kind string, opts []Option, complete bool) *call {
	var t *table
	if g != nil {
		t = g.parent
	}
	return t.call(kind, opts, complete)
}

// GroupTableBy gives each row of a table a group, and a value to count there. A null Optional for
// either leaves the row out. f runs again on old values, and must give the same answer. It takes
// [KeySerde] and [ValueSerde].
func GroupTableBy[K, V, K2, V2 any](t Table[K, V], f func(K, V) (K2, V2, error), opts ...Option) GroupedTable[K2, V2] {
	return GroupedTable[K2, V2]{plain: t.plain.group(t.plain.call("GroupTableBy", opts, f != nil), &groupedTable{
		types: operator.TypesOf[K2, V2](), link: operator.RecordLink[K2, store.Change[V2]](),
		pick: func(k, v, group, value ref) (err error) {
			*group.(*K2), *value.(*V2), err = f(*k.(*K), *v.(*V))
			return err
		},
		serde: func(value any) codec.Serde {
			inner, _ := value.(serde.Serde[V2])
			return codec.TypeOf[store.Change[V2]]().With(&operator.ChangeSerde[V2]{Inner: inner})
		},
	})}
}

func (t *table) group(c *call, g *groupedTable) *groupedTable {
	t.needOld(c)
	g.parent, g.key, g.value = t, keySerde(c, g.types.Key.With(nil)), valueSerde(c, inherit(g.types.Value, t.value))
	return g
}

// Count counts each group's rows, in a store of that name. A group that empties stays, with 0. It
// takes [Versioned] and the options of stores and of [Stream.Repartition].
func (g GroupedTable[K, V]) Count(name string, opts ...Option) Table[K, int64] {
	return Table[K, int64]{plain: g.plain.count(name, operator.TypesOf[K, int64](), opts)}
}

func (g *groupedTable) count(name string, types *operator.Types, opts []Option) *table {
	return g.aggregate(g.call("Count", opts, true), name, types, serde.Int64(), countBy(1), countBy(-1))
}

// Reduce keeps one value for each group, in a store of that name: first that of its first row, then
// what add and subtract make of it. They may change current in place. It takes the options of Count.
func (g GroupedTable[K, V]) Reduce(name string, add, subtract func(key K, current, value V) (V, error), opts ...Option) Table[K, V] {
	c := g.plain.call("Reduce", opts, add != nil && subtract != nil)
	return Table[K, V]{plain: g.plain.aggregate(c, name, g.plain.types, nil, reducer(add), reducer(subtract))}
}

// AggregateTable is [Aggregate] for a grouped table, where subtract undoes add. It takes [Initial],
// [ValueSerde] and the options of [GroupedTable.Count].
func AggregateTable[K, V, A any](g GroupedTable[K, V], name string, add, subtract func(key K, value V, aggregate A) (A, error), opts ...Option) Table[K, A] {
	c := g.plain.call("AggregateTable", opts, true)
	return Table[K, A]{plain: g.plain.aggregate(c, name, operator.TypesOf[K, A](), nil, foldOf(c, add), foldOf(c, subtract))}
}

// aggregate makes a table of those types. If result is nil, its serde is inherited.
func (g *groupedTable) aggregate(c *call, name string, types *operator.Types, result any, adder, subtractor operator.Fold) *table {
	return g.aggregateWith(c, name, types, result, func(op *task.Op, rows *store.Store) operator.ChangeSink {
		return operator.AggregateChanges(op, rows, operator.Unshared(rows, g.types.Value, adder, false), subtractor)
	})
}

// aggregateWith is aggregate for any operator that keeps the table's rows.
func (g *groupedTable) aggregateWith(c *call, name string, types *operator.Types, result any, create func(*task.Op, *store.Store) operator.ChangeSink) *table {
	if _, ok := option[time.Duration](c, "TimeToLive"); ok {
		c.fail("TimeToLive would expire an aggregate that rows are later subtracted from: give it to the table that is grouped")
	}
	topic := repartitionTopic(c, name)
	to := operator.Destination{Key: g.key, Value: g.serde(g.value.Serde), Partition: partitioner(c, g.key.Type)}
	regrouped := add(c, "", g.parent.types.Changes, func(op *task.Op, out graph.Outputs) operator.ChangeSink {
		keys := task.NewRefCoder(op, g.key, topic.Name(op.ApplicationID), true)
		return operator.Regroup(op, g.pick, keys, g.types.Value, g.types.Changes.Next(out))
	}, g.parent.at)
	changes := through(c, name, topic, g.link, to, regrouped)
	t := newStoredTable(c, layout.KeyValue(name), types, g.key, prefer(result, inherit(types.Value, g.value)))
	return fill(c, t, g.types.Changes, func(op *task.Op, rows *store.Store, _ graph.Outputs) operator.ChangeSink {
		return create(op, rows)
	}, changes)
}
