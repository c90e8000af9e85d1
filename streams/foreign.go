package streams

import (
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// JoinForeignKey joins each row of the left table to the row of the right table that it refers to.
// foreignKey returns false for a row that refers to none. The result has the left table's keys, follows
// the changes of both tables, and is kept in a store of that name. The tables need not be partitioned
// alike, and the left one's serde must always give a value the same bytes.
//
// Its two topics and its other store have Java's names for a join of that name; see [Rename]. It takes
// [ValueSerde] and the options of stores for the result, and [PartitionBy] for a right table whose
// rows are not where the default partitioner would put them.
func JoinForeignKey[K, L, FK, R, O any](left Table[K, L], right Table[FK, R], name string, foreignKey func(K, L) (FK, bool), f func(K, L, R) (O, error), opts ...Option) Table[K, O] {
	c := left.at.b.call("JoinForeignKey", opts)
	c.need(f != nil && foreignKey != nil)
	return joinForeignKey(c, left, right, name, false, foreignKey, func(k K, l L, r serde.Optional[R]) (O, error) { return f(k, l, r.Value) })
}

// LeftJoinForeignKey is [JoinForeignKey] with a row for each row of the left table.
func LeftJoinForeignKey[K, L, FK, R, O any](left Table[K, L], right Table[FK, R], name string, foreignKey func(K, L) (FK, bool), f func(K, L, serde.Optional[R]) (O, error), opts ...Option) Table[K, O] {
	c := left.at.b.call("LeftJoinForeignKey", opts)
	c.need(f != nil && foreignKey != nil)
	return joinForeignKey(c, left, right, name, true, foreignKey, f)
}

func joinForeignKey[K, L, FK, R, O any](c *call, left Table[K, L], right Table[FK, R], name string, leftAlone bool, foreignKey func(K, L) (FK, bool), f func(K, L, serde.Optional[R]) (O, error)) Table[K, O] {
	result := newStoredTable(c, layout.KeyValue(name), left.key, inherit[O](left.value))
	if !c.owns(right.at) {
		return Table[K, O]{left.at, result.key, result.value, result.view}
	}
	left.needOld(c)
	right.view.wantOld()
	subscriptions := &graph.Internal{Suffix: renamed(c, name+"-subscription-registration-topic")}
	responses := &graph.Internal{Suffix: renamed(c, name+"-subscription-response-topic")}
	join := operator.ForeignJoin[K, L, FK, R]{
		Key: result.key, Left: resolve(c, "ValueSerde", left.value), ForeignKey: resolve(c, "KeySerde", right.key), Right: resolve(c, "ValueSerde", right.value),
		Extract: foreignKey, LeftAlone: leftAlone,
	}
	join.Partition, _ = option[func(FK, int32) int32](c, "PartitionBy")
	in := func(op *task.Op) operator.ForeignJoin[K, L, FK, R] {
		j := join
		j.Subscriptions, j.Responses = subscriptions.Name(op.ApplicationID), responses.Name(op.ApplicationID)
		j.Settle = settle[FK](c.b.placement, op, subscriptions)
		return j
	}

	subscribe := add(c, name+" (subscribe)", func(op *task.Op, out graph.Outputs) task.Sink[K, store.Change[L]] {
		return in(op).Subscribe(op, out.Node.Reaches(func(n *graph.Node) bool { return n.LookedUp }))
	}, left.at)
	subscribe.node.Sink = &graph.Sink{Internal: subscriptions}

	subscribed := layout.Subscriptions(renamed(c, name+"-subscription-store"))
	subscribed.KeyType, subscribed.ValueType, subscribed.InMemory = "[]uint8", "[]uint8", result.spec.InMemory
	responder := func(op *task.Op) *operator.Responder[K, FK, R] {
		return in(op).Responder(op, op.Stores[subscribed.Name], right.view.getter(op))
	}
	subscribers := read(c, name+" (subscriptions)", &graph.Source{Internal: subscriptions}, join.ForeignKey, serde.Bytes(), nil)
	placeBy(subscribers, join.ForeignKey, join.Partition)
	answer := add(c, name+" (answer)", func(op *task.Op, _ graph.Outputs) task.Sink[FK, []byte] { return responder(op).Subscription }, subscribers)
	notify := add(c, name+" (notify)", func(op *task.Op, _ graph.Outputs) task.Sink[FK, store.Change[R]] { return responder(op).Change }, right.at)
	answer.node.Sink, notify.node.Sink = &graph.Sink{Internal: responses}, &graph.Sink{Internal: responses}
	owns(answer, subscribed)
	uses(answer, right.view.stores...)
	uses(notify, subscribed)
	c.b.graph.Copartition(answer.node, notify.node)

	// With no changelog the store may lack rows that were passed on, by Java or by the task's last
	// owner. Their deletes must follow them, which a cache would leave out.
	result.spec.NoCache = result.spec.NoCache || result.spec.NoChangelog
	table := fill(c, result, func(op *task.Op, rows *store.Rows[K, O], _ graph.Outputs) task.Sink[K, []byte] {
		results := operator.StoreGetter(rows)
		if result.spec.NoChangelog {
			results = func(K, int64) store.Row[O] { return store.Row[O]{Found: true} }
		}
		return operator.Resolve(op, in(op), left.view.getter(op), results, f, operator.Materialize(op, rows))
	}, read(c, name+" (responses)", &graph.Source{Internal: responses}, join.Key, serde.Bytes(), nil))
	uses(table.at, left.view.stores...)
	c.b.graph.Copartition(table.at.node, left.at.node)
	c.b.placement.follows[responses.Reader] = left.at.node
	return table
}
