package operator

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// deferrals queues the records that reach an operator while its release is paused, so that their
// results follow the release's. They lie in the operator's store, since a commit can come between.
type deferrals struct {
	op     *task.Op
	part   *state.Partition
	format layout.Format
	area   layout.DeferredArea
	// The records are numbered from first to before next.
	first, next uint64
}

func newDeferrals(op *task.Op, part *state.Partition, format layout.Format, area layout.DeferredArea) *deferrals {
	q := &deferrals{op: op, part: part, format: format, area: area}
	for key := range part.Scan(area.Prefix, layout.PrefixEnd(area.Prefix), false) {
		number := q.number(key)
		if q.empty() {
			q.first = number
		}
		q.next = number + 1
	}
	op.Check(part.Err())
	return q
}

func (q *deferrals) empty() bool { return q.first == q.next }

func (q *deferrals) key(number uint64) []byte {
	return binary.BigEndian.AppendUint64(slices.Clip(q.area.Prefix), number)
}

func (q *deferrals) number(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-8:]) }

// push queues the record in hand. It reports false if that is too large for the changelog.
func (q *deferrals) push(side byte, key, value []byte, time int64) bool {
	place := q.key(q.next)
	entry := q.area.Entry(layout.Deferred{Side: side, Key: key, Value: value, Time: time, Headers: q.op.Headers})
	if q.part.Logged() && len(place)+len(entry) > q.op.MaxRecordBytes {
		return false
	}
	q.format.Put(q.part, place, entry, -1)
	q.next++
	return true
}

// peek returns the first record, if there is any.
func (q *deferrals) peek() (r layout.Deferred, ok bool) {
	for ; !q.empty(); q.first++ {
		entry, _, found := q.format.Get(q.part, q.key(q.first), layout.Latest)
		if !q.op.Check(q.part.Err()) {
			break
		}
		if found {
			return q.area.Read(bytes.Clone(entry)), true // Output keeps the headers' bytes.
		}
	}
	return r, false
}

// pop removes r, which peek returned, and runs f with it in hand.
func (q *deferrals) pop(r layout.Deferred, f func(layout.Deferred)) {
	q.format.Put(q.part, q.key(q.first), nil, -1)
	q.first++
	headers := q.op.Headers
	q.op.Headers = r.Headers
	q.op.Released(r.Key, r.Value, r.Time, func() { f(r) })
	q.op.Headers = headers
}

func deferredMeta(r layout.Deferred) task.Meta {
	return task.Meta{Time: r.Time, NullKey: r.Key == nil, NullValue: r.Value == nil}
}

// encodeRecord returns a record's bytes, with nil for a null. A failure goes to the error policy.
func encodeRecord(keys, values *task.RefCoder, k, v Ref, m task.Meta) (key, value []byte, ok bool) {
	if ok = true; !m.NullKey {
		key, ok = keys.Bytes(k)
	}
	if ok && !m.NullValue {
		value, ok = values.Bytes(v)
	}
	return key, value, ok
}
