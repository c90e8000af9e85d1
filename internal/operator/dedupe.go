package operator

import (
	"encoding/binary"

	"github.com/freshet-go/freshet/internal/store"
	"github.com/freshet-go/freshet/internal/task"
)

// Identify appends what tells a record from the others of its key. It reports false for a record
// that it has dealt with itself.
type Identify[K, V any] func(dst []byte, k K, v V, m task.Meta) ([]byte, bool)

// Deduplicate drops a record if one with its key and id has passed, less than span from it in event
// time. A row of seen holds that record's time, and has the stream time of its passing as its own,
// so that late records are remembered for as long as any others.
//
// Under at-least-once a replay may find its own records in seen. That loses nothing, as a store's
// changelog is written only after the output and the stores downstream.
func Deduplicate[K, V any](op *task.Op, seen *store.Rows[[]byte, int64], keys *task.Coder[K], identify Identify[K, V], span int64, next task.Sink[K, V]) task.Sink[K, V] {
	var buffer []byte
	return func(k K, v V, m task.Meta) {
		if m.NullKey {
			op.Drop(task.NullKey)
			return
		}
		key, ok := keys.Bytes(k)
		if !ok {
			return
		}
		buffer = append(binary.BigEndian.AppendUint32(buffer[:0], uint32(len(key))), key...)
		id, ok := identify(buffer, k, v, m)
		if !ok {
			return
		}
		buffer = id
		first := seen.Get(id, store.Latest)
		if first.Found && max(m.Time-first.Value, first.Value-m.Time) < span {
			op.Drop(task.Duplicate)
			return
		}
		if !first.Found || m.Time > first.Value {
			seen.Put(id, id, store.Row[int64]{Value: m.Time, Time: max(m.Time, op.StreamTimeAt(op.Node)), Found: true})
		}
		next(k, v, m)
	}
}

// ByKey takes all of a key's records for the same, but passes tombstones on.
func ByKey[K, V any](next task.Sink[K, V]) Identify[K, V] {
	return func(dst []byte, k K, v V, m task.Meta) ([]byte, bool) {
		if m.NullValue {
			next(k, v, m)
		}
		return dst, !m.NullValue
	}
}

// ByID tells records apart by an id. It passes on those whose id is null or cannot be asked for.
func ByID[K, V, ID any](op *task.Op, ids *task.Coder[ID], f func(K, V) ID, next task.Sink[K, V]) Identify[K, V] {
	nulls := NullsOf[V]()
	return func(dst []byte, k K, v V, m task.Meta) ([]byte, bool) {
		var data []byte
		if !nulls.Hidden(m) {
			var id ID
			ok := op.Try(func() error { id = f(k, v); return nil })
			if ok {
				data, ok = ids.Bytes(id)
			}
			if !ok {
				return nil, false
			}
		}
		if data == nil {
			next(k, v, m)
		}
		return append(dst, data...), data != nil
	}
}
