package operator

import (
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// Joiner makes a join's result. Which sides can be absent depends on the join.
type Joiner[K, L, R, O any] func(K, serde.Optional[L], serde.Optional[R]) (O, error)

// Flip returns the joiner with its sides exchanged.
func (f Joiner[K, L, R, O]) Flip() Joiner[K, R, L, O] {
	return func(k K, r serde.Optional[R], l serde.Optional[L]) (O, error) { return f(k, l, r) }
}

// TableJoin is a join of two tables, as one of them sees it.
type TableJoin[K, A, B, O any] struct {
	Join Joiner[K, A, B, O]
	// OwnAlone and OtherAlone say whether a side's row gives a result with no partner.
	OwnAlone, OtherAlone bool
}

// Flip returns the join as the other table sees it.
func (j TableJoin[K, A, B, O]) Flip() TableJoin[K, B, A, O] {
	return TableJoin[K, B, A, O]{j.Join.Flip(), j.OtherAlone, j.OwnAlone}
}

// result joins two rows, either of which may be absent. There is no result where the joiner fails.
func (j TableJoin[K, A, B, O]) result(op *task.Op, nulls Nulls[O], k K, own serde.Optional[A], other serde.Optional[B]) (out O, has bool) {
	has = own.Valid && (other.Valid || j.OwnAlone) || other.Valid && j.OtherAlone
	if has && op.Try(func() (err error) { out, err = j.Join(k, own, other); return err }) {
		return out, !nulls.Is(out)
	}
	var none O
	return none, false
}

// Side joins one table's changes to the other's rows. It reads those as of their last change that
// was passed on, so that each old value that it gives was once a new one, whatever the caches hold.
//
// If forked is set, both rows can go at once. Neither side then finds the partner that it had, so
// every delete is passed on.
func (j TableJoin[K, A, B, O]) Side(op *task.Op, other Getter[K, B], sendOld, forked bool, next task.Sink[K, store.Change[O]]) task.Sink[K, store.Change[A]] {
	nulls := NullsOf[O]()
	return func(k K, c store.Change[A], m task.Meta) {
		if c.Stale {
			op.Drop(task.Late)
			return
		}
		row := other(k, layout.Forwarded)
		if row.Found {
			m.Time = max(m.Time, row.Time)
		} else if alone := j.OwnAlone && (c.HasNew || c.HasOld); !alone && (c.HasNew || !forked) {
			return
		}
		var out store.Change[O]
		out.New, out.HasNew = j.result(op, nulls, k, serde.Optional[A]{Value: c.New, Valid: c.HasNew}, optionalRow(row))
		if sendOld {
			out.Old, out.HasOld = j.result(op, nulls, k, serde.Optional[A]{Value: c.Old, Valid: c.HasOld}, optionalRow(row))
		}
		if op.Err() == nil {
			next(k, out, m)
		}
	}
}

// Getter joins the latest rows of both tables.
func (j TableJoin[K, A, B, O]) Getter(op *task.Op, own Getter[K, A], other Getter[K, B]) Getter[K, O] {
	nulls := NullsOf[O]()
	return func(k K, asOf int64) (out store.Row[O]) {
		if asOf != layout.Forwarded {
			asOf = layout.Latest
		}
		a, b := own(k, asOf), other(k, asOf)
		out.Value, out.Found = j.result(op, nulls, k, optionalRow(a), optionalRow(b))
		if a.Found {
			out.Time = a.Time
		}
		if b.Found {
			out.Time = max(out.Time, b.Time)
		}
		return out
	}
}

func optionalRow[V any](row store.Row[V]) serde.Optional[V] {
	return serde.Optional[V]{Value: row.Value, Valid: row.Found}
}
