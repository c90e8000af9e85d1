package streams

import (
	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/schema"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// JoinForeignKey joins each row of the left table to the row of the right table that it refers to. foreignKey
// returns false for a row that refers to none. The result has the left table's keys, follows the changes of
// both tables, and is kept in a store of that name. The tables need not be partitioned alike, and the left
// one's serde must always give a value the same bytes. A left row subscribes through one internal topic, and
// is answered through another. An answer to a value that has since changed is dropped, so quick updates give
// only the last result.
//
// Its two topics and its other store have Java's names for a join of that name; see [Rename]. It takes
// [ValueSerde] and the options of stores for the result, and [PartitionBy] for a right table whose
// rows are not where the default partitioner would put them.
func JoinForeignKey[K, L, FK, R, O any](left Table[K, L], right Table[FK, R], name string, foreignKey func(K, L) (FK, bool), f func(K, L, R) (O, error), opts ...Option) Table[K, O] {
	c := left.plain.call("JoinForeignKey", opts, f != nil && foreignKey != nil)
	return Table[K, O]{plain: joinForeignKey(c, left.plain, right.plain, name, false, foreignTypesOf[K, FK, O](), picker(foreignKey), innerJoiner(f))}
}

// LeftJoinForeignKey is [JoinForeignKey] with a row for each row of the left table.
func LeftJoinForeignKey[K, L, FK, R, O any](left Table[K, L], right Table[FK, R], name string, foreignKey func(K, L) (FK, bool), f func(K, L, serde.Optional[R]) (O, error), opts ...Option) Table[K, O] {
	c := left.plain.call("LeftJoinForeignKey", opts, f != nil && foreignKey != nil)
	return Table[K, O]{plain: joinForeignKey(c, left.plain, right.plain, name, true, foreignTypesOf[K, FK, O](), picker(foreignKey), leftJoiner(f))}
}

// foreignTypes are those of a foreign-key join's result, and the links for the bytes in its topics.
type foreignTypes struct {
	result                   *operator.Types
	subscriptions, responses *operator.Link[ref]
}

func foreignTypesOf[K, FK, O any]() foreignTypes {
	return foreignTypes{operator.TypesOf[K, O](), operator.RecordLink[FK, []byte](), operator.RecordLink[K, []byte]()}
}

func joinForeignKey(c *call, left, right *table, name string, leftAlone bool, types foreignTypes, foreignKey func(k, v, key ref) bool, f operator.RefJoiner) *table {
	result := newStoredTable(c, layout.KeyValue(name), types.result, left.key, inherit(types.result.Value, left.value))
	if !c.owns(right.port()) {
		result.at = left.at
		return &result.table
	}
	left.needOld(c)
	right.view.wantOld()
	subscriptions := &graph.Internal{Suffix: renamed(c, name+"-subscription-registration-topic")}
	responses := &graph.Internal{Suffix: renamed(c, name+"-subscription-response-topic")}
	join := operator.ForeignJoin{
		Key: result.key, Left: resolve(c, "ValueSerde", left.value), ForeignKey: resolve(c, "KeySerde", right.key), Right: resolve(c, "ValueSerde", right.value),
		Extract: foreignKey, LeftAlone: leftAlone,
	}
	join.Partition = partitioner(c, right.types.Key)
	subscriptions.Schemas = layout.Schemas{Key: schema.Of(join.ForeignKey.Serde), ID: schema.Of(join.Key.Serde)}
	responses.Schemas = schemasOf(join.Key, join.Right)
	raw := codec.SerdeOf(serde.Bytes())
	in := func(op *task.Op) operator.ForeignJoin {
		j := join
		j.Subscriptions, j.Responses = subscriptions.Name(op.ApplicationID), responses.Name(op.ApplicationID)
		j.Settle = c.b.placement.settle(op, subscriptions)
		return j
	}

	subscribe := add(c, name+" (subscribe)", left.types.Changes, func(op *task.Op, out graph.Outputs) operator.ChangeSink {
		return in(op).Subscribe(op, out.Node.Reaches(func(n *graph.Node) bool { return n.LookedUp }))
	}, left.at)
	subscribe.node.Sink = &graph.Sink{Internal: subscriptions}

	subscribed := layout.Subscriptions(renamed(c, name+"-subscription-store"))
	subscribed.KeyType, subscribed.ValueType, subscribed.InMemory = "[]uint8", "[]uint8", result.spec.InMemory
	responder := func(op *task.Op) *operator.Responder {
		return in(op).Responder(op, op.Stores[subscribed.Name], right.view.getter(op))
	}
	subscribers := read(c, name+" (subscriptions)", &graph.Source{Internal: subscriptions}, types.subscriptions, join.ForeignKey, raw, nil)
	placeBy(subscribers, join.ForeignKey, join.Partition)
	source := c.b.placement.inputs[subscribers.node]
	source.role, source.responses = graph.Subscriptions, responses
	answer := add(c, name+" (answer)", types.subscriptions, func(op *task.Op, _ graph.Outputs) operator.RefSink { return responder(op).Subscription }, subscribers)
	notify := add(c, name+" (notify)", right.types.Changes, func(op *task.Op, _ graph.Outputs) operator.ChangeSink { return responder(op).Change }, right.at)
	answer.node.Sink, notify.node.Sink = &graph.Sink{Internal: responses}, &graph.Sink{Internal: responses}
	owns(answer, subscribed)
	uses(answer, right.view.stores...)
	uses(notify, subscribed)
	c.b.graph.Copartition(answer.node, notify.node)

	// With no changelog the store may lack rows that were passed on, by Java or by the task's last
	// owner. Their deletes must follow them, which a cache would leave out.
	result.spec.NoCache = result.spec.NoCache || result.spec.NoChangelog
	joined := fill(c, result, types.responses, func(op *task.Op, rows *store.Store, _ graph.Outputs) operator.RefSink {
		results := operator.StoreGetter(rows)
		if result.spec.NoChangelog {
			results = func(ref, int64, ref) (int64, bool) { return 0, true }
		}
		return in(op).Resolve(op, left.view.getter(op), results, f, types.result.Value, operator.Materialize(op, rows))
	}, read(c, name+" (responses)", &graph.Source{Internal: responses}, types.responses, join.Key, raw, nil))
	uses(joined.at, left.view.stores...)
	c.b.graph.Copartition(joined.at.node, left.at.node)
	c.b.placement.follows[responses.Reader] = left.at.node
	return joined
}
