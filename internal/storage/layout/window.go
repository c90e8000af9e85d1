package layout

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// A window store's partition has three areas, told apart by the first byte of the local key.
// Times in keys have their sign bit flipped, so that they sort as numbers.
const (
	_           = iota // state.AccountKey -> highest position stored, segment width; and state.OffsetIndexKey
	windowRows         // + segment + escaped key + 00 00 + window -> time + value
	windowIndex        // + window + key -> nothing
)

const (
	minSegmentWidth = 1000
	segmentPrefix   = 9
	// A replay keeps what expired within about this many bytes of changelog. Under at-least-once
	// the changelog can be one commit ahead of the offsets, and the input that is then processed
	// again must still find its windows.
	replayLag      = 64 << 20
	replayOverhead = 100 // for each record
	noPosition     = math.MinInt64
)

// Window returns the spec of a window or session store.
func Window(name string, shape window.Shape, retention int64) *Spec {
	spec := &Spec{Name: name, Kind: shape.String(), Retention: retention, Timed: true, TopicDefaults: map[string]string{"cleanup.policy": "compact,delete"}}
	// A join can raise the retention.
	spec.NewFormat = func() Format {
		return &Windows{Shape: shape, retention: spec.Retention, seen: noPosition, deleted: noPosition, expired: noPosition, replayed: noPosition}
	}
	return spec
}

// Windows is the format of window and session stores. A window expires once it is a whole
// retention behind the highest position written, and behind any watermark. It is then hidden, and its segment is soon
// deleted as a range.
type Windows struct {
	expiry
	Shape     window.Shape
	retention int64

	stored, width int64 // as in the partition
	owned         bool  // so they need not be read again
	deleted       int64 // positions below this are gone from the partition

	// Only for an operator; see Attach.
	clock   Clock
	seen    int64
	expired int64 // the operator has let go of the positions below this

	// Only for a replay.
	replayed, replayedBytes int64

	local, logged []byte
}

// Clock is the event time of the operator that owns a store.
type Clock interface{ Now() int64 }

// Attach gives an operator, whose clock that is, the control of expiry. Get and Put then
// ignore it, so that a cache can be flushed however far time has moved; the operator minds
// Visible, and calls Expire after each flush. It returns the highest position stored.
func (w *Windows) Attach(p *state.Partition, clock Clock) int64 {
	w.load(p)
	w.owned, w.clock = true, clock
	return w.stored
}

// Observe counts a write that may still be in a cache.
func (w *Windows) Observe(position int64) { w.seen = max(w.seen, position) }

// Visible returns the lowest position that has not expired.
func (w *Windows) Visible() int64 {
	clock := w.expiresBy(max(w.stored, w.seen))
	if w.clock != nil {
		clock = min(clock, w.clock.Now())
	}
	return window.Add(clock, 1-w.retention)
}

// Expire deletes the segments that have expired. It spares the two highest hidden positions, since
// a session there is still open, and a sliding window can still be built on.
func (w *Windows) Expire(p *state.Partition) {
	w.expired = window.Add(w.Visible(), -2)
	w.deleteBelow(p, w.expired)
}

// positions implements positioned. An operator may still have to pass on windows that are hidden.
func (w *Windows) positions(r state.Reader) (lowest, highest int64) {
	if w.load(r); w.clock != nil {
		return w.expired, w.stored
	}
	return w.Visible(), w.stored
}

func (w *Windows) deleteBelow(p *state.Partition, position int64) {
	if position = w.segment(position); position <= w.deleted {
		return
	}
	for _, area := range []byte{windowRows, windowIndex} {
		p.DeleteRange(appendOrdered([]byte{area}, w.deleted), appendOrdered([]byte{area}, position))
	}
	w.deleted = position
}

// segment returns the lowest position of the segment that holds a position.
func (w *Windows) segment(position int64) int64 {
	return window.Add(position, -(position%w.width+w.width)%w.width)
}

// load reads the partition's own account of itself. The width is part of it, so that a store's
// retention can be changed.
func (w *Windows) load(r state.Reader) {
	if w.owned {
		return
	}
	w.stored, w.width = noPosition, max(w.retention/2, minSegmentWidth)
	if meta, ok := r.Get(state.AccountKey); ok && len(meta) == 16 {
		w.stored, w.width = int64(binary.BigEndian.Uint64(meta)), int64(binary.BigEndian.Uint64(meta[8:]))
	}
}

func (w *Windows) save(p *state.Partition) {
	w.local = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(w.local[:0], uint64(w.stored)), uint64(w.width))
	p.Put(state.AccountKey, w.local)
}

// Get implements Format.
func (w *Windows) Get(r state.Reader, key []byte, _ int64) ([]byte, int64, bool) {
	if len(key) < w.Shape.KeyBytes() {
		return nil, 0, false
	}
	w.load(r)
	if position := w.Shape.Position(key); position > w.stored || (w.clock == nil && position < w.Visible()) {
		return nil, 0, false
	}
	return state.GetValue(r, w.rowKey(key))
}

// Put implements Format. As in Java, a write that is too old is still logged.
func (w *Windows) Put(p *state.Partition, key, value []byte, time int64) bool {
	w.load(p)
	w.owned = true
	w.logged = append(w.logged[:0], key...)
	if w.Shape.Kind != window.Session {
		w.logged = append(w.logged, 0, 0, 0, 0) // the sequence number, which only joins use
	}
	p.Log(w.logged, value, time, nil)
	position := w.Shape.Position(key)
	if w.clock == nil && position < w.Visible() {
		return false
	}
	w.write(p, key, value, time)
	if position > w.stored {
		w.stored = position
		if w.save(p); w.clock == nil {
			w.Expire(p)
		}
	}
	return true
}

// Apply implements state.Layout.
func (w *Windows) Apply(p *state.Partition, r *record.Record) error {
	if r.Key == nil {
		return nil
	}
	n := len(r.Key)
	if w.Shape.Kind != window.Session {
		n -= 4
	}
	if n < w.Shape.KeyBytes() {
		return fmt.Errorf("a key of %d bytes is too short for a %s store: if the store's kind has changed, give it a new name", len(r.Key), w.Shape)
	}
	// The partition may have been wiped, so nothing is taken from memory. Writing the account
	// each time keeps the next read off the disk.
	if w.load(p); w.stored < w.replayed {
		w.deleted, w.replayed = noPosition, noPosition
	}
	before := w.stored
	w.stored = max(w.stored, w.Shape.Position(r.Key[:n]))
	indexOffset(p, r.Offset, before, w.stored, w.retention)
	w.save(p)
	if w.write(p, r.Key[:n], r.Value, r.Time); hasHeader(r, FinalHeader) {
		p.Delete(w.indexKey(r.Key[:n]))
	}
	if w.replayedBytes += int64(n + len(r.Value) + replayOverhead); w.replayedBytes >= replayLag {
		w.deleteBelow(p, window.Add(w.expiresBy(w.replayed), -w.retention-1))
		w.replayed, w.replayedBytes = w.stored, 0
	}
	return nil
}

func (w *Windows) write(p *state.Partition, key, value []byte, time int64) {
	if value == nil {
		p.Delete(w.rowKey(key))
		p.Delete(w.indexKey(key))
	} else {
		state.PutValue(p, w.rowKey(key), value, time)
		p.PutIndex(w.indexKey(key))
	}
}

// rowKey and indexKey return memory that the next call of either reuses.
func (w *Windows) rowKey(key []byte) []byte {
	n := len(key) - w.Shape.KeyBytes()
	local := appendOrdered(append(w.local[:0], windowRows), w.segment(w.Shape.Position(key)))
	w.local = appendFlipped(append(appendWindowEscaped(local, key[:n]), 0, 0), key[n:])
	return w.local
}

func (w *Windows) indexKey(key []byte) []byte {
	n := len(key) - w.Shape.KeyBytes()
	w.local = append(appendFlipped(append(w.local[:0], windowIndex), key[n:]), key[:n]...)
	return w.local
}

func appendOrdered(dst []byte, t int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(t)^1<<63)
}

// appendFlipped copies int64s with their sign bits flipped.
func appendFlipped(dst, times []byte) []byte {
	for ; len(times) > 0; times = times[8:] {
		dst = appendOrdered(dst, int64(binary.BigEndian.Uint64(times)))
	}
	return dst
}

// appendWindowEscaped writes each 00 as 00 ff, so that keys keep their order whatever follows them.
func appendWindowEscaped(dst, key []byte) []byte {
	for _, b := range key {
		if dst = append(dst, b); b == 0 {
			dst = append(dst, 0xff)
		}
	}
	return dst
}

// appendUnescaped undoes appendWindowEscaped.
func appendUnescaped(dst, escaped []byte) []byte {
	for i := 0; i < len(escaped); i++ {
		if dst = append(dst, escaped[i]); escaped[i] == 0 {
			i++
		}
	}
	return dst
}
