package operator

import (
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// RowMap turns a table's value into another, or into none.
type RowMap[K, V, V2 any] func(K, V) (v V2, keep bool, err error)

// MapTable applies f to each change, and with sendOld to its old value too. With quiet it leaves
// out the delete of a row that was not there.
func MapTable[K, V, V2 any](op *task.Op, f RowMap[K, V, V2], sendOld, quiet bool, next task.Sink[K, store.Change[V2]]) task.Sink[K, store.Change[V]] {
	return func(k K, c store.Change[V], m task.Meta) {
		out := store.Change[V2]{Stale: c.Stale}
		if c.HasNew {
			out.New, out.HasNew = f.apply(op, k, c.New)
		}
		if c.HasOld && sendOld {
			out.Old, out.HasOld = f.apply(op, k, c.Old)
		}
		if op.Err() == nil && (out.HasNew || out.HasOld || !quiet) {
			next(k, out, m)
		}
	}
}

// MapGetter applies f to the rows that a lookup finds.
func MapGetter[K, V, V2 any](op *task.Op, f RowMap[K, V, V2], parent Getter[K, V]) Getter[K, V2] {
	return func(k K, asOf int64) (out store.Row[V2]) {
		if row := parent(k, asOf); row.Found {
			out.Value, out.Found = f.apply(op, k, row.Value)
			out.Time = row.Time
		}
		return out
	}
}

// apply gives no row where f fails, so that changes, old values and lookups all agree.
func (f RowMap[K, V, V2]) apply(op *task.Op, k K, v V) (mapped V2, keep bool) {
	if !op.Try(func() (err error) { mapped, keep, err = f(k, v); return err }) || !keep {
		var none V2
		return none, false
	}
	return mapped, true
}
