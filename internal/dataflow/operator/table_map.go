package operator

import (
	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// RowMap turns a table's value into another, which it assigns to result, or into none.
type RowMap func(k, v, result Ref) (keep bool, err error)

// MapTable applies f to each change, and with sendOld to its old value too. With quiet it leaves
// out the delete of a row that was not there.
func MapTable(op *task.Op, f RowMap, results *codec.Type, sendOld, quiet bool, next ChangeSink) ChangeSink {
	latest, old := results.New(), results.New()
	return func(k Ref, c RefChange, m task.Meta) {
		out := RefChange{New: results.Zero, Old: results.Zero, Stale: c.Stale}
		if c.HasNew && f.apply(op, k, c.New, latest) {
			out.New, out.HasNew = latest, true
		}
		if c.HasOld && sendOld && f.apply(op, k, c.Old, old) {
			out.Old, out.HasOld = old, true
		}
		if op.Err() == nil && (out.HasNew || out.HasOld || !quiet) {
			next(k, out, m)
		}
	}
}

// MapGetter applies f to the rows that a lookup finds in a table with such values.
func MapGetter(op *task.Op, f RowMap, values *codec.Type, parent RefGetter) RefGetter {
	v := values.New()
	return func(k Ref, asOf int64, into Ref) (int64, bool) {
		time, found := parent(k, asOf, v)
		if !found {
			return 0, false
		}
		return time, f.apply(op, k, v, into)
	}
}

// apply gives no row where f fails, so that changes, old values and lookups all agree.
func (f RowMap) apply(op *task.Op, k, v, result Ref) (keep bool) {
	return op.Try(func() (err error) { keep, err = f(k, v, result); return err }) && keep
}
