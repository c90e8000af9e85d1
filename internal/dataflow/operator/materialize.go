package operator

import (
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// RefGetter reads a table's row as of a time, or layout.Latest, into a variable. Unless the row is
// found, the variable may hold anything. The time is -1 if it is not known: a record must never take
// that, as the producer would give it the wall clock's.
type RefGetter func(k Ref, asOf int64, into Ref) (time int64, found bool)

// StoreGetter reads a table from its store.
func StoreGetter(rows *store.Store) RefGetter {
	return func(k Ref, asOf int64, into Ref) (int64, bool) {
		key, ok := rows.Keys.Bytes(k)
		if !ok || key == nil {
			return 0, false
		}
		return rows.Get(key, asOf, into)
	}
}

// Materialize keeps each key's latest value in a store. A null value deletes the row.
func Materialize(op *task.Op, rows *store.Store) RefSink {
	rows.KeepForReplay()
	return func(k, v Ref, m task.Meta) {
		if m.NullKey {
			op.Drop(task.NullKey)
		} else if key, ok := rows.Keys.Bytes(k); ok {
			rows.Put(k, key, store.Row[Ref]{Value: v, Time: m.Time, Found: !m.NullValue})
		}
	}
}

// NewValues turns a table's changes into a stream of values and tombstones.
func NewValues(next RefSink) ChangeSink {
	return func(k Ref, c RefChange, m task.Meta) {
		m.NullValue = !c.HasNew
		next(k, c.New, m)
	}
}
