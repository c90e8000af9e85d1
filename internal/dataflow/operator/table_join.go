package operator

import (
	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// RefJoiner assigns a join's result. A side that is absent is nil; which can be depends on the join.
type RefJoiner func(k, left, right, result Ref) error

// Flip returns the joiner with its sides exchanged.
func (f RefJoiner) Flip() RefJoiner {
	return func(k, right, left, result Ref) error { return f(k, left, right, result) }
}

// side returns a joiner's argument.
func side(v Ref, present bool) Ref {
	if !present {
		return nil
	}
	return v
}

// TableJoin is a join of two tables, as one of them sees it.
type TableJoin struct {
	Join               RefJoiner
	Own, Other, Result *codec.Type
	// OwnAlone and OtherAlone say whether a side's row gives a result with no partner.
	OwnAlone, OtherAlone bool
}

// Flip returns the join as the other table sees it.
func (j TableJoin) Flip() TableJoin {
	return TableJoin{j.Join.Flip(), j.Other, j.Own, j.Result, j.OtherAlone, j.OwnAlone}
}

// join joins two rows, either of which may be nil. There is no result where the joiner fails.
func (j TableJoin) join(op *task.Op, k, own, other, result Ref) bool {
	has := own != nil && (other != nil || j.OwnAlone) || other != nil && j.OtherAlone
	return has && op.Try(func() error { return j.Join(k, own, other, result) }) && !j.Result.IsNull(result)
}

// Side joins one table's changes to the other's rows. It reads those as of their last change that
// was passed on, so that each old value that it gives was once a new one, whatever the caches hold.
//
// If forked is set, both rows can go at once. Neither side then finds the partner that it had, so
// every delete is passed on.
func (j TableJoin) Side(op *task.Op, other RefGetter, sendOld, forked bool, next ChangeSink) ChangeSink {
	partner, latest, old := j.Other.New(), j.Result.New(), j.Result.New()
	return func(k Ref, c RefChange, m task.Meta) {
		if c.Stale {
			op.Drop(task.Late)
			return
		}
		time, found := other(k, layout.Forwarded, partner)
		if found {
			m.Time = max(m.Time, time)
		} else if alone := j.OwnAlone && (c.HasNew || c.HasOld); !alone && (c.HasNew || !forked) {
			return
		}
		out := RefChange{New: j.Result.Zero, Old: j.Result.Zero}
		if j.join(op, k, side(c.New, c.HasNew), side(partner, found), latest) {
			out.New, out.HasNew = latest, true
		}
		if sendOld && j.join(op, k, side(c.Old, c.HasOld), side(partner, found), old) {
			out.Old, out.HasOld = old, true
		}
		if op.Err() == nil {
			next(k, out, m)
		}
	}
}

// Getter joins the latest rows of both tables.
func (j TableJoin) Getter(op *task.Op, own, other RefGetter) RefGetter {
	a, b := j.Own.New(), j.Other.New()
	return func(k Ref, asOf int64, into Ref) (time int64, found bool) {
		if asOf != layout.Forwarded {
			asOf = layout.Latest
		}
		timeA, hasA := own(k, asOf, a)
		timeB, hasB := other(k, asOf, b)
		if hasA {
			time = timeA
		}
		if hasB {
			time = max(time, timeB)
		}
		return time, j.join(op, k, side(a, hasA), side(b, hasB), into)
	}
}
