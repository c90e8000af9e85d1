package operator

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Delay holds each record until event time is a grace period past it, and passes them on in the
// order of their times. A record that is older than that, or has a null, goes on at once.
func Delay(op *task.Op, rows *store.Store, name string, grace int64, next RefSink) RefSink {
	rows.Keys.KeepHeaders()
	rows.Values.KeepHeaders()
	k, v := rows.Keys.New(), rows.Values.New()
	d := newDelay(op, rows.Part, rows.Format, name, grace, func(key, value []byte, m task.Meta) {
		if rows.Keys.Stored(key, k) && rows.Values.Stored(value, v) {
			next(k, v, m)
		}
	})
	return func(k, v Ref, m task.Meta) {
		if d.passes(m) && !d.release.Paused() {
			next(k, v, m)
		} else if key, value, ok := encodeRecord(rows.Keys, rows.Values, k, v, m); ok {
			d.add(key, value, m)
		}
	}
}

type delay struct {
	op       *task.Op
	part     *state.Partition
	format   layout.Format
	grace    int64
	next     func(key, value []byte, m task.Meta)
	clock    *task.EventClock
	release  *task.Release
	deferred *deferrals
	sequence *int64
	// No record in the buffer is before the place first, whose time is oldest. Scans start there,
	// past all that was released.
	oldest int64
	first  []byte

	place, entry []byte
}

func newDelay(op *task.Op, part *state.Partition, format layout.Format, name string, grace int64, next func(key, value []byte, m task.Meta)) *delay {
	d := &delay{
		op: op, part: part, format: format, grace: grace, next: next, sequence: op.Clock(name + "#"),
		deferred: newDeferrals(op, part, format, layout.GraceDeferrals()),
	}
	*d.sequence = max(*d.sequence, 0)
	d.release = op.NewRelease(d.run)
	d.clock = op.EventClock(name+"@", d.release.Run)
	if d.releaseUpTo(-1); d.oldest <= d.clock.Now()-grace || !d.deferred.empty() {
		d.release.Pause()
	}
	op.Holding = d.holding
	op.Holds(op.Node, d.clock, func() int64 { return d.oldest })
	return d
}

func (d *delay) passes(m task.Meta) bool {
	return m.NullKey || m.NullValue || m.Time < d.clock.Now()-d.grace
}

func (d *delay) add(key, value []byte, m task.Meta) {
	if !d.release.Paused() || !d.deferred.push(0, key, value, m.Time) {
		d.take(key, value, m)
		d.release.Stored()
		d.release.Run()
	}
}

// take stores a record, unless it goes on at once.
func (d *delay) take(key, value []byte, m task.Meta) {
	if d.passes(m) {
		d.next(key, value, m)
		return
	}
	held := layout.Held{Time: m.Time, Origin: d.op.Position(), Headers: d.op.Headers, New: value}
	if d.entry = held.Append(d.entry[:0]); !fitsChangelog(d.op, d.part.Logged(), len(key)+len(d.entry), nil) {
		return
	}
	// A place is taken if the sequence has gone back, after a crash or a takeover.
	for taken := true; taken; _, taken = d.part.Get(d.place) {
		*d.sequence++
		d.place = append(binary.BigEndian.AppendUint64(append(d.place[:0], 0), uint64(m.Time)), key...)
		d.place = binary.BigEndian.AppendUint32(d.place, uint32(*d.sequence&math.MaxInt32))
	}
	d.format.Put(d.part, d.place, d.entry, -1)
	if m.Time < d.oldest || (m.Time == d.oldest && bytes.Compare(d.place, d.first) < 0) {
		d.oldest, d.first = m.Time, append(d.first[:0], d.place...)
	}
	d.clock.Observe(m.Time)
}

// run passes on what is due, and takes each deferred record once nothing is.
func (d *delay) run() {
	for d.op.Check(d.part.Err()) {
		if until := d.clock.Now() - d.grace; d.oldest <= until {
			d.releaseUpTo(until)
		}
		if d.deferred.empty() || d.release.Paused() {
			return
		}
		r, ok := d.deferred.peek()
		if !ok || !d.release.Next() {
			return
		}
		d.deferred.pop(r, func(r layout.Deferred) { d.take(r.Key, r.Value, deferredMeta(r)) })
	}
}

// releaseUpTo passes on the records up to a time, with their own headers, and finds the next.
func (d *delay) releaseUpTo(until int64) {
	headers := d.op.Headers
	d.oldest = task.NothingHeld
	for place, stored := range d.part.Scan(d.first, nil, false) {
		time := int64(binary.BigEndian.Uint64(place[1:]))
		if time > until || time == task.NothingHeld || !d.release.Next() {
			d.oldest, d.first = time, append(d.first[:0], place...)
			break
		}
		held, _ := layout.ReadHeld(bytes.Clone(stored[8:])) // Output keeps the headers' bytes.
		d.op.Headers = held.Headers
		key := place[9 : len(place)-4]
		d.op.Released(key, held.New, time, func() { d.next(key, held.New, task.Meta{Time: time}) })
		d.format.Put(d.part, place, nil, -1)
	}
	d.op.Headers = headers
	d.op.Check(d.part.Err())
}

func (d *delay) holding() string {
	if d.oldest == task.NothingHeld {
		return ""
	}
	return heldUntil("records that wait for the table", window.Add(d.oldest, d.grace), d.clock.Now())
}
