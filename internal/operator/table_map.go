package operator

import (
	"github.com/freshet-go/freshet/internal/store"
	"github.com/freshet-go/freshet/internal/task"
)

// RowMap turns a table's value into another, or into none.
type RowMap[K, V, V2 any] func(K, V) (v V2, keep bool, err error)

// MapTable applies f to each change, and with sendOld to its old value too. With quiet it leaves
// out the delete of a row that was not there.
func MapTable[K, V, V2 any](op *task.Op, f RowMap[K, V, V2], sendOld, quiet bool, next task.Sink[K, store.Change[V2]]) task.Sink[K, store.Change[V]] {
	return func(k K, c store.Change[V], m task.Meta) {
		out := store.Change[V2]{Stale: c.Stale}
		if c.HasNew && !f.apply(op, k, c.New, &out.New, &out.HasNew) {
			return
		}
		if c.HasOld && sendOld && !f.apply(op, k, c.Old, &out.Old, &out.HasOld) {
			out.HasOld = false
		}
		if out.HasNew || out.HasOld || !quiet {
			next(k, out, m)
		}
	}
}

// MapGetter applies f to the rows that a lookup finds.
func MapGetter[K, V, V2 any](op *task.Op, f RowMap[K, V, V2], parent Getter[K, V]) Getter[K, V2] {
	return func(k K, asOf int64) (out store.Row[V2]) {
		if row := parent(k, asOf); row.Found && f.apply(op, k, row.Value, &out.Value, &out.Found) && out.Found {
			out.Time = row.Time
		}
		return out
	}
}

func (f RowMap[K, V, V2]) apply(op *task.Op, k K, v V, out *V2, has *bool) bool {
	return op.Try(func() error {
		mapped, keep, err := f(k, v)
		if keep && err == nil {
			*out, *has = mapped, true
		}
		return err
	})
}
