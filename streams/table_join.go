package streams

import (
	"slices"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// JoinTables has a row for each key that both tables have, which follows the changes of either.
// The tables' topics must be partitioned alike. As with [Table.Filter] the result has no store, so f
// must give the same value each time. It takes [ValueSerde].
func JoinTables[K, L, R, O any](left Table[K, L], right Table[K, R], f func(K, L, R) (O, error), opts ...Option) Table[K, O] {
	c := left.at.b.call("JoinTables", opts)
	return joinTables(c, left, right, operator.TableJoin[K, L, R, O]{Join: innerJoiner(c, f)})
}

// LeftJoinTables is [JoinTables] with a row for each key of the left table.
func LeftJoinTables[K, L, R, O any](left Table[K, L], right Table[K, R], f func(K, L, serde.Optional[R]) (O, error), opts ...Option) Table[K, O] {
	c := left.at.b.call("LeftJoinTables", opts)
	return joinTables(c, left, right, operator.TableJoin[K, L, R, O]{Join: leftJoiner(c, f), OwnAlone: true})
}

// OuterJoinTables is [JoinTables] with a row for each key of either table.
func OuterJoinTables[K, L, R, O any](left Table[K, L], right Table[K, R], f func(K, serde.Optional[L], serde.Optional[R]) (O, error), opts ...Option) Table[K, O] {
	c := left.at.b.call("OuterJoinTables", opts)
	c.need(f != nil)
	return joinTables(c, left, right, operator.TableJoin[K, L, R, O]{Join: f, OwnAlone: true, OtherAlone: true})
}

func innerJoiner[K, L, R, O any](c *call, f func(K, L, R) (O, error)) operator.Joiner[K, L, R, O] {
	c.need(f != nil)
	return func(k K, l serde.Optional[L], r serde.Optional[R]) (O, error) { return f(k, l.Value, r.Value) }
}

func leftJoiner[K, L, R, O any](c *call, f func(K, L, serde.Optional[R]) (O, error)) operator.Joiner[K, L, R, O] {
	c.need(f != nil)
	return func(k K, l serde.Optional[L], r serde.Optional[R]) (O, error) { return f(k, l.Value, r) }
}

func joinTables[K, L, R, O any](c *call, left Table[K, L], right Table[K, R], j operator.TableJoin[K, L, R, O]) Table[K, O] {
	t := Table[K, O]{at: left.at, key: left.key, value: given(c, "ValueSerde", inherit[O](left.value)), view: new(view[K, O])}
	if !c.owns(right.at) {
		return t
	}
	v := t.view
	v.stores = slices.Concat(left.view.stores, right.view.stores)
	keepWindowsAlike(v.stores)
	v.forked = left.view.forked || right.view.forked || shareStore(left.at.node, right.at.node)
	v.upstream = func() { left.view.wantOld(); right.view.wantOld() }
	v.getter = func(op *task.Op) operator.Getter[K, O] {
		return j.Getter(op, left.view.getter(op), right.view.getter(op))
	}
	sides := []port{tableJoinSide(c, left, right, j, v), tableJoinSide(c, right, left, j.Flip(), v)}
	t.at = merge[K, store.Change[O]](c, "", sides...)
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

func tableJoinSide[K, A, B, O any](c *call, own Table[K, A], other Table[K, B], j operator.TableJoin[K, A, B, O], result *view[K, O]) port {
	if j.OwnAlone {
		own.view.wantOld()
	}
	at := add(c, "", func(op *task.Op, out graph.Outputs) task.Sink[K, store.Change[A]] {
		return j.Side(op, other.view.getter(op), result.sendsOld, result.forked, graph.Next[K, store.Change[O]](out))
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
