package streams

import (
	"slices"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// JoinTables has a row for each key that both tables have, which follows the changes of either.
// The tables' topics must be partitioned alike. As with [Table.Filter] the result has no store, so f
// must give the same value each time. It takes [ValueSerde].
func JoinTables[K, L, R, O any](left Table[K, L], right Table[K, R], f func(K, L, R) (O, error), opts ...Option) Table[K, O] {
	c := left.plain.call("JoinTables", opts, f != nil)
	return Table[K, O]{plain: joinTables(c, left.plain, right.plain, operator.TypesOf[K, O](), operator.TableJoin{Join: innerJoiner(f)})}
}

// LeftJoinTables is [JoinTables] with a row for each key of the left table.
func LeftJoinTables[K, L, R, O any](left Table[K, L], right Table[K, R], f func(K, L, serde.Optional[R]) (O, error), opts ...Option) Table[K, O] {
	c := left.plain.call("LeftJoinTables", opts, f != nil)
	return Table[K, O]{plain: joinTables(c, left.plain, right.plain, operator.TypesOf[K, O](), operator.TableJoin{Join: leftJoiner(f), OwnAlone: true})}
}

// OuterJoinTables is [JoinTables] with a row for each key of either table.
func OuterJoinTables[K, L, R, O any](left Table[K, L], right Table[K, R], f func(K, serde.Optional[L], serde.Optional[R]) (O, error), opts ...Option) Table[K, O] {
	c := left.plain.call("OuterJoinTables", opts, f != nil)
	return Table[K, O]{plain: joinTables(c, left.plain, right.plain, operator.TypesOf[K, O](), operator.TableJoin{Join: outerJoiner(f), OwnAlone: true, OtherAlone: true})}
}

func joinTables(c *call, left, right *table, types *operator.Types, j operator.TableJoin) *table {
	v := new(view)
	t := &table{at: left.at, types: types, key: left.key, value: given(c, "ValueSerde", inherit(types.Value, left.value)), view: v}
	if !c.owns(right.port()) {
		return t
	}
	j.Own, j.Other, j.Result = left.types.Value, right.types.Value, types.Value
	v.stores = slices.Concat(left.view.stores, right.view.stores)
	keepWindowsAlike(v.stores)
	v.forked = left.view.forked || right.view.forked || shareStore(left.at.node, right.at.node)
	v.upstream = func() { left.view.wantOld(); right.view.wantOld() }
	v.getter = func(op *task.Op) operator.RefGetter { return j.Getter(op, left.view.getter(op), right.view.getter(op)) }
	t.at = relay(c, types.Changes, tableJoinSide(c, left, right, j, t), tableJoinSide(c, right, left, j.Flip(), t))
	c.b.graph.Copartition(t.at.node)
	return t
}

// keepWindowsAlike has each windowed store of a join keep a window for as long as it is open in any.
func keepWindowsAlike(stores []*layout.Spec) {
	var windowed []*layout.Spec
	var longest int64
	for _, spec := range stores {
		if w, ok := spec.NewFormat().(*layout.Windows); ok {
			windowed, longest = append(windowed, spec), max(longest, w.Shape.Retention())
		}
	}
	for _, spec := range windowed {
		spec.Retention = max(spec.Retention, longest)
	}
}

func tableJoinSide(c *call, own, other *table, j operator.TableJoin, result *table) port {
	if j.OwnAlone {
		own.view.wantOld()
	}
	at := add(c, "", own.types.Changes, func(op *task.Op, out graph.Outputs) operator.ChangeSink {
		return j.Side(op, other.view.getter(op), result.view.sendsOld, result.view.forked, result.types.Changes.Next(out))
	}, own.at)
	uses(at, other.view.stores...)
	return at
}

// shareStore reports whether one store's change can reach both nodes within a task.
func shareStore(a, b *graph.Node) bool {
	above := ancestors(a, map[*graph.Node]bool{})
	for n := range ancestors(b, map[*graph.Node]bool{}) {
		if above[n] && slices.ContainsFunc(n.Stores, func(spec *layout.Spec) bool { return spec.Node == n.ID }) {
			return true
		}
	}
	return false
}

func ancestors(n *graph.Node, found map[*graph.Node]bool) map[*graph.Node]bool {
	if !found[n] {
		found[n] = true
		for _, parent := range n.Parents {
			ancestors(parent, found)
		}
	}
	return found
}
