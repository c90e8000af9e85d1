package streams

import (
	"time"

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
	b     *Builder
	key   serde.Serde[K]
	value serde.Serde[V]
	// regroup adds the node that turns the table's changes into the groups', on their way to a topic.
	regroup func(c *call, topic *graph.Internal) port
}

// GroupTableBy gives each row of a table a group, and a value to count there. A null Optional for
// either leaves the row out. f runs again on old values, and must give the same answer. It takes
// [KeySerde] and [ValueSerde].
func GroupTableBy[K, V, K2, V2 any](t Table[K, V], f func(K, V) (K2, V2, error), opts ...Option) GroupedTable[K2, V2] {
	c := t.at.b.call("GroupTableBy", opts)
	c.need(f != nil)
	t.needOld(c)
	key, value := keySerde[K2](c, nil), valueSerde(c, inherit[V2](t.value))
	return GroupedTable[K2, V2]{c.b, key, value, func(c *call, topic *graph.Internal) port {
		return step(c, t.at, func(op *task.Op, next task.Sink[K2, store.Change[V2]]) task.Sink[K, store.Change[V]] {
			return operator.Regroup(op, f, task.NewCoder(op, key, topic.Name(op.ApplicationID), true), next)
		})
	}}
}

// Count counts each group's rows, in a store of that name. A group that empties stays, with 0. It
// takes [Versioned] and the options of stores and of [Stream.Repartition].
func (g GroupedTable[K, V]) Count(name string, opts ...Option) Table[K, int64] {
	by := func(step int64) operator.Fold[K, V, int64] {
		return func(_ K, _ V, n int64, _ bool) (int64, error) { return n + step, nil }
	}
	return aggregateTable(g.b.call("Count", opts), g, name, serde.Int64(), by(1), by(-1))
}

// Reduce keeps one value for each group, in a store of that name: first that of its first row, then
// what add and subtract make of it. They may change current in place. It takes the options of Count.
func (g GroupedTable[K, V]) Reduce(name string, add, subtract func(key K, current, value V) (V, error), opts ...Option) Table[K, V] {
	c := g.b.call("Reduce", opts)
	c.need(add != nil && subtract != nil)
	fold := func(f func(K, V, V) (V, error)) operator.Fold[K, V, V] {
		return func(k K, v, current V, found bool) (V, error) {
			if !found {
				return v, nil
			}
			return f(k, current, v)
		}
	}
	return aggregateTable(c, g, name, g.value, fold(add), fold(subtract))
}

// AggregateTable is [Aggregate] for a grouped table, where subtract undoes add. It takes [Initial],
// [ValueSerde] and the options of [GroupedTable.Count].
func AggregateTable[K, V, A any](g GroupedTable[K, V], name string, add, subtract func(key K, value V, aggregate A) (A, error), opts ...Option) Table[K, A] {
	c := g.b.call("AggregateTable", opts)
	return aggregateTable(c, g, name, inherit[A](g.value), foldOf(c, add), foldOf(c, subtract))
}

func aggregateTable[K, V, A any](c *call, g GroupedTable[K, V], name string, result serde.Serde[A], add, subtract operator.Fold[K, V, A]) Table[K, A] {
	if _, ok := option[time.Duration](c, "TimeToLive"); ok {
		c.fail("TimeToLive would expire an aggregate that rows are later subtracted from: give it to the table that is grouped")
	}
	topic := repartitionTopic(c, name)
	var to operator.Destination[K, store.Change[V]]
	to.Key, to.Value = g.key, operator.ChangeSerde[V]{Inner: g.value}
	to.Partition, _ = option[func(K, int32) int32](c, "PartitionBy")
	write(c, name, topic, to, false, g.regroup(c, topic))
	changes := read(c, name, &graph.Source{Internal: topic}, to.Key, to.Value, nil)
	placeBy(changes, to.Key, to.Partition)
	return fill(c, newStoredTable(c, layout.KeyValue(name), g.key, result), func(op *task.Op, rows *store.Rows[K, A], _ graph.Outputs) task.Sink[K, store.Change[V]] {
		return operator.AggregateChanges(op, rows, operator.Unshared(rows, add, false), subtract)
	}, changes)
}
