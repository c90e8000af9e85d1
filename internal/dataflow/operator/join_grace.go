package operator

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// Delay holds each record until event time is a grace period past it, and passes them on in the
// order of their times. A record that is older than that, or has a null, goes on at once.
func Delay[K, V any](op *task.Op, rows *store.Rows[K, V], name string, grace int64, next task.Sink[K, V]) task.Sink[K, V] {
	d := &delay[K, V]{op: op, rows: rows, grace: grace, next: next, sequence: op.Clock(name + "#")}
	*d.sequence = max(*d.sequence, 0)
	d.release(-1)
	op.Holding = d.holding
	d.clock = op.EventClock(name+"@", d.releaseDue)
	op.Holds(op.Node, d.clock, func() int64 { return d.oldest })
	return d.process
}

type delay[K, V any] struct {
	op       *task.Op
	rows     *store.Rows[K, V]
	grace    int64
	next     task.Sink[K, V]
	clock    *task.EventClock
	sequence *int64
	oldest   int64 // at most the time of any record in the buffer

	place, entry []byte
}

func (d *delay[K, V]) process(k K, v V, m task.Meta) {
	if m.NullKey || m.NullValue || m.Time < d.clock.Now()-d.grace {
		d.next(k, v, m)
		return
	}
	key, ok := d.rows.Keys.Bytes(k)
	if !ok {
		return
	}
	held := layout.Held{Time: m.Time, Origin: d.op.Position(), Headers: d.op.Headers}
	if held.New, ok = d.rows.Values.Bytes(v); !ok {
		return
	}
	if d.entry = held.Append(d.entry[:0]); !fitsChangelog(d.op, d.rows.Part.Logged(), len(key)+len(d.entry), nil) {
		return
	}
	// A place is taken if the sequence has gone back, after a crash or a takeover.
	for taken := true; taken; _, taken = d.rows.Part.Get(d.place) {
		*d.sequence++
		d.place = binary.BigEndian.AppendUint32(append(d.placeAt(m.Time), key...), uint32(*d.sequence&math.MaxInt32))
	}
	d.rows.Format.Put(d.rows.Part, d.place, d.entry, -1)
	d.oldest = min(d.oldest, m.Time)
	d.clock.Observe(m.Time)
	d.releaseDue()
}

func (d *delay[K, V]) releaseDue() {
	if until := d.clock.Now() - d.grace; d.op.Check(d.rows.Part.Err()) && d.oldest <= until {
		d.release(until)
	}
}

func (d *delay[K, V]) placeAt(time int64) []byte {
	d.place = binary.BigEndian.AppendUint64(append(d.place[:0], 0), uint64(time))
	return d.place
}

// release passes on the records up to a time, with their own headers, and finds the next.
func (d *delay[K, V]) release(until int64) {
	from, headers := d.placeAt(d.oldest), d.op.Headers
	d.oldest = task.NothingHeld
	for place, stored := range d.rows.Part.Scan(from, nil, false) {
		time := int64(binary.BigEndian.Uint64(place[1:]))
		if time > until || d.op.Err() != nil {
			d.oldest = time
			break
		}
		held, _ := layout.ReadHeld(bytes.Clone(stored[8:])) // Output keeps the headers' bytes.
		d.op.Headers = held.Headers
		key := place[9 : len(place)-4]
		k, keyOK := d.rows.Keys.Stored(key)
		if v, ok := d.rows.Values.Stored(held.New); ok && keyOK {
			d.op.Released(key, held.New, time, func() { d.next(k, v, task.Meta{Time: time}) })
		}
		d.rows.Format.Put(d.rows.Part, place, nil, -1)
	}
	d.op.Headers = headers
	d.op.Check(d.rows.Part.Err())
}

func (d *delay[K, V]) holding() string {
	if d.oldest == task.NothingHeld {
		return ""
	}
	return heldUntil("records that wait for the table", window.Add(d.oldest, d.grace), d.clock.Now())
}
