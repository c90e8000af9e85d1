package operator

import (
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// Getter reads a table's row as of a time, or layout.Latest.
type Getter[K, V any] func(k K, asOf int64) store.Row[V]

// StoreGetter reads a table from its store.
func StoreGetter[K, V any](rows *store.Rows[K, V]) Getter[K, V] {
	return func(k K, asOf int64) store.Row[V] {
		key, ok := rows.Keys.Bytes(k)
		if !ok || key == nil {
			return store.Row[V]{}
		}
		return rows.Get(key, asOf)
	}
}

// Materialize keeps each key's latest value in a store. A null value deletes the row.
func Materialize[K, V any](op *task.Op, rows *store.Rows[K, V]) task.Sink[K, V] {
	return func(k K, v V, m task.Meta) {
		if m.NullKey {
			op.Drop(task.NullKey)
		} else if key, ok := rows.Keys.Bytes(k); ok {
			rows.Put(k, key, store.Row[V]{Value: v, Time: m.Time, Found: !m.NullValue})
		}
	}
}

// NewValues turns a table's changes into a stream of values and tombstones.
func NewValues[K, V any](next task.Sink[K, V]) task.Sink[K, store.Change[V]] {
	return func(k K, c store.Change[V], m task.Meta) {
		m.NullValue = !c.HasNew
		next(k, c.New, m)
	}
}
