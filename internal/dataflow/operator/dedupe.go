package operator

import (
	"encoding/binary"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// Identify appends what tells a record from the others of its key. It reports false for a record
// that it has dealt with itself.
type Identify func(dst []byte, k, v Ref, m task.Meta) ([]byte, bool)

// Deduplicate drops a record if one with its key and id has passed, less than span from it in event
// time. A row of its store holds that record's time, and has the stream time of its passing as its own,
// so that late records are remembered for as long as any others.
//
// Under at-least-once a replay may find its own records there. That loses nothing, as a store's
// changelog is written only after the output and the stores downstream.
func Deduplicate(op *task.Op, rows *store.Store, keys *task.RefCoder, identify Identify, span int64, next RefSink) RefSink {
	var buffer []byte
	seen := &passes{rows: rows}
	earlier := earlierPasses{seen: seen, span: span}
	return func(k, v Ref, m task.Meta) {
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
		latest := seen.get(id)
		older := latest.Found && m.Time < latest.Value
		if within(latest, m.Time, span) || (older && earlier.near(id, m.Time)) {
			op.Drop(task.Duplicate)
			return
		}
		passed := store.Row[int64]{Value: m.Time, Time: max(m.Time, op.StreamTimeAt(op.Node)), Found: true}
		if older {
			earlier.put(id, passed)
		} else if seen.put(id, passed); latest.Found {
			earlier.put(id, latest)
		}
		next(k, v, m)
	}
}

func within(passed store.Row[int64], time, span int64) bool {
	return passed.Found && max(time-passed.Value, passed.Value-time) < span
}

// passes is a store of times, which passes no changes on.
type passes struct {
	rows *store.Store
	time int64
}

func (p *passes) get(id []byte) (row store.Row[int64]) {
	row.Time, row.Found = p.rows.Get(id, layout.Latest, &p.time)
	row.Value = p.time
	return row
}

func (p *passes) put(id []byte, row store.Row[int64]) {
	p.time = row.Value
	p.rows.Put(nil, id, store.Row[Ref]{Value: &p.time, Time: row.Time, Found: true})
}

// earlierPasses remembers the records that passed before an id's latest, while their duplicates can
// still come. They are at least span apart, so each stretch of that length has one row at most.
type earlierPasses struct {
	seen *passes
	span int64
	key  []byte
}

// keyOf starts with a length that no key has.
func (e *earlierPasses) keyOf(id []byte, stretch int64) []byte {
	e.key = append(binary.BigEndian.AppendUint64(append(e.key[:0], 0xff, 0xff, 0xff, 0xff), uint64(stretch)), id...)
	return e.key
}

func (e *earlierPasses) put(id []byte, passed store.Row[int64]) {
	e.seen.put(e.keyOf(id, passed.Value/e.span), passed)
}

func (e *earlierPasses) near(id []byte, time int64) bool {
	for stretch := max(0, time/e.span-1); stretch <= time/e.span+1; stretch++ {
		if within(e.seen.get(e.keyOf(id, stretch)), time, e.span) {
			return true
		}
	}
	return false
}

// ByKey takes all of a key's records for the same, but passes tombstones on.
func ByKey(next RefSink) Identify {
	return func(dst []byte, k, v Ref, m task.Meta) ([]byte, bool) {
		if m.NullValue {
			next(k, v, m)
		}
		return dst, !m.NullValue
	}
}

// ByID tells records apart by the id that f assigns. It passes on those whose id is null or cannot
// be asked for.
func ByID(op *task.Op, values *codec.Type, ids *task.RefCoder, f func(k, v, id Ref), next RefSink) Identify {
	id := ids.New()
	return func(dst []byte, k, v Ref, m task.Meta) ([]byte, bool) {
		var data []byte
		if !hidden(values, m) {
			ok := op.Try(func() error { f(k, v, id); return nil })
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
