package operator

import (
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// Fold adds a value to a key's aggregate. If there is none yet, found is false and current is zero.
// It may change current in place.
type Fold[K, V, A any] func(k K, v V, current A, found bool) (A, error)

// Aggregate folds each record into its key's row. A null aggregate deletes the row.
func Aggregate[K, V, A any](op *task.Op, rows *store.Rows[K, A], fold Fold[K, V, A]) task.Sink[K, V] {
	return func(k K, v V, m task.Meta) {
		if DropsNull(op, m) {
			return
		}
		if key, ok := rows.Keys.Bytes(k); ok {
			Update(op, rows, k, key, v, m.Time, fold)
		}
	}
}

// Update folds one value into the row with that encoded key. The row takes the later of its own
// time and the value's.
func Update[K, V, A any](op *task.Op, rows *store.Rows[K, A], k K, key []byte, v V, time int64, fold Fold[K, V, A]) {
	slot := rows.Load(key)
	if rows.Outlived(slot.Time, time) {
		slot.Row = store.Row[A]{}
	}
	if !op.Try(func() (err error) { slot.Value, err = fold(k, v, slot.Value, slot.Found); return err }) {
		return
	}
	if slot.Found {
		time = max(time, slot.Time)
	}
	slot.Time, slot.Found = time, true
	rows.Save(k, key, slot)
}
