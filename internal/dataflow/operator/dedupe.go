package operator

import (
	"encoding/binary"

	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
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
	earlier := earlierPasses{seen: seen, span: span}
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
		latest := seen.Get(id, layout.Latest)
		older := latest.Found && m.Time < latest.Value
		if within(latest, m.Time, span) || (older && earlier.near(id, m.Time)) {
			op.Drop(task.Duplicate)
			return
		}
		passed := store.Row[int64]{Value: m.Time, Time: max(m.Time, op.StreamTimeAt(op.Node)), Found: true}
		if older {
			earlier.put(id, passed)
		} else if seen.Put(id, id, passed); latest.Found {
			earlier.put(id, latest)
		}
		next(k, v, m)
	}
}

func within(passed store.Row[int64], time, span int64) bool {
	return passed.Found && max(time-passed.Value, passed.Value-time) < span
}

// earlierPasses remembers the records that passed before an id's latest, while their duplicates can
// still come. They are at least span apart, so each stretch of that length has one row at most.
type earlierPasses struct {
	seen *store.Rows[[]byte, int64]
	span int64
	key  []byte
}

// keyOf starts with a length that no key has.
func (e *earlierPasses) keyOf(id []byte, stretch int64) []byte {
	e.key = append(binary.BigEndian.AppendUint64(append(e.key[:0], 0xff, 0xff, 0xff, 0xff), uint64(stretch)), id...)
	return e.key
}

func (e *earlierPasses) put(id []byte, passed store.Row[int64]) {
	key := e.keyOf(id, passed.Value/e.span)
	e.seen.Put(key, key, passed)
}

func (e *earlierPasses) near(id []byte, time int64) bool {
	for stretch := max(0, time/e.span-1); stretch <= time/e.span+1; stretch++ {
		if within(e.seen.Get(e.keyOf(id, stretch), layout.Latest), time, e.span) {
			return true
		}
	}
	return false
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
