package operator

import (
	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// Fold adds a value to a key's aggregate. If there is none yet, found is false and the aggregate is
// zero. It assigns to the aggregate only if it succeeds, but may change what that refers to anyway.
type Fold func(k, v, aggregate Ref, found bool) error

// Aggregate folds each record into its key's row, which takes the later of its own time and the
// record's. A null aggregate deletes the row.
func Aggregate(op *task.Op, rows *store.Store, fold Fold) RefSink {
	slot := rows.NewSlot()
	return func(k, v Ref, m task.Meta) {
		if DropsNull(op, m) {
			return
		}
		key, ok := rows.Keys.View(k)
		if !ok {
			return
		}
		if rows.Load(slot, key); rows.Outlived(slot.Time, m.Time) {
			rows.Clear(slot)
		}
		if foldRow(op, fold, k, v, m.Time, &slot.Row) {
			rows.Save(k, key, slot)
		}
	}
}

// foldRow folds a value into a row, which takes the later of the two times.
func foldRow(op *task.Op, fold Fold, k, v Ref, time int64, row *store.Row[Ref]) bool {
	if !op.Try(func() error { return fold(k, v, row.Value, row.Found) }) {
		return false
	}
	if !row.Found || time > row.Time {
		row.Time, row.Found = time, true
	}
	return true
}

// Unshared guards a fold whose values have the type of its aggregates, and so can become one and be
// changed in place later. It is given a copy of a first value, or with always, of every value.
func Unshared(rows *store.Store, values *codec.Type, fold Fold, always bool) Fold {
	if !values.Is(rows.Values.Type) || values.Immutable || (!always && !rows.Cached()) {
		return fold
	}
	own := values.New()
	return func(k, v, aggregate Ref, found bool) error {
		if always || !found {
			data, err := rows.Values.TryBytes(v)
			if err != nil {
				return err
			}
			rows.Values.Stored(data, own) // A failure has stopped the task.
			v = own
		}
		return fold(k, v, aggregate, found)
	}
}
