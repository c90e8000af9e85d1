package layout

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
	"slices"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Scan implements Format. Entries are ordered by key, then by position.
func (w *Windows) Scan(r state.Reader, q Range) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		w.load(r)
		low, high := max(q.Since, w.Visible()), w.stored
		if w.Shape.Kind != window.Session {
			high = min(high, window.Add(q.Until, w.Shape.Lead()))
		}
		// Rows are sorted within each segment, so this merges the segments.
		type head struct {
			Entry
			next func() (Entry, bool)
		}
		var heads []head
		for segment := range w.segments(r, low, high) {
			next, stop := iter.Pull(w.scanSegment(r, segment, q, low, high))
			defer stop()
			if e, ok := next(); ok {
				heads = append(heads, head{e, next})
			}
		}
		for len(heads) > 0 {
			first := 0
			for i := 1; i < len(heads); i++ {
				if bytes.Compare(heads[i].Cursor, heads[first].Cursor) < 0 != q.Reverse {
					first = i
				}
			}
			h := &heads[first]
			if !yield(h.Entry) {
				return
			}
			var ok bool
			if h.Entry, ok = h.next(); !ok {
				heads = slices.Delete(heads, first, first+1)
			}
		}
	}
}

// OfKey yields one key's entries with positions from low to high, hidden ones included, in order.
// The loop must not write.
func (w *Windows) OfKey(r state.Reader, key []byte, low, high int64) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		q := Range{From: key, To: Successor(key), Until: math.MaxInt64}
		for segment := range w.segments(r, low, min(high, w.stored)) {
			for e := range w.scanSegment(r, segment, q, low, high) {
				if !yield(e) {
					return
				}
			}
		}
	}
}

// ByPosition yields the keys with positions from low on, hidden ones included, ordered by window
// and then by key. Each is valid for one step.
func (w *Windows) ByPosition(r state.Reader, low int64) iter.Seq[[]byte] {
	return w.scanIndex(r, appendOrdered([]byte{windowIndex}, low))
}

// FromKey is ByPosition from a key on, which need not be stored.
func (w *Windows) FromKey(r state.Reader, key []byte) iter.Seq[[]byte] {
	return w.scanIndex(r, bytes.Clone(w.indexKey(key)))
}

// Before reports whether ByPosition puts the key a before b.
func (w *Windows) Before(a, b []byte) bool {
	first := bytes.Clone(w.indexKey(a))
	return bytes.Compare(first, w.indexKey(b)) < 0
}

func (w *Windows) scanIndex(r state.Reader, from []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var key []byte
		n := 1 + w.Shape.KeyBytes()
		for local := range r.Scan(from, []byte{windowIndex + 1}, false) {
			if key = appendFlipped(append(key[:0], local[n:]...), local[1:n]); !yield(key) {
				return
			}
		}
	}
}

// segments yields the segments that may hold positions from low to high.
func (w *Windows) segments(r state.Reader, low, high int64) iter.Seq[int64] {
	const few = 4 // More than these are left by a shorter retention, and are worth seeking.
	return func(yield func(int64) bool) {
		for at := w.segment(low); low <= high && at <= high; at += w.width {
			if uint64(high-at)/uint64(w.width) > few {
				found := false
				for local := range r.Scan(appendOrdered([]byte{windowRows}, at), []byte{windowIndex}, false) {
					at, found = int64(binary.BigEndian.Uint64(local[1:])^1<<63), true
					break
				}
				if !found {
					return
				}
			}
			if !yield(at) || at > math.MaxInt64-w.width {
				return
			}
		}
	}
}

func (w *Windows) scanSegment(r state.Reader, segment int64, q Range, low, high int64) iter.Seq[Entry] {
	prefix := slices.Clip(appendOrdered([]byte{windowRows}, segment))
	from, to := appendWindowEscaped(prefix, q.From), PrefixEnd(prefix)
	if q.To != nil && bytes.Equal(q.To, Successor(q.From)) {
		one := slices.Clip(append(from, 0, 0))
		from, to = appendOrdered(one, low), PrefixEnd(appendOrdered(one, high))
	} else if q.To != nil {
		to = appendWindowEscaped(prefix, q.To)
	}
	if q.After != nil {
		q.After = append(prefix, q.After...)
		from, to = q.Resume(from, to)
	}
	return func(yield func(Entry) bool) {
		var key []byte
		for local, stored := range r.Scan(from, to, q.Reverse) {
			n := len(local) - w.Shape.KeyBytes()
			key = appendFlipped(appendUnescaped(key[:0], local[segmentPrefix:n-2]), local[n:])
			_, start, _ := w.Shape.Split(key)
			if position := w.Shape.Position(key); position < low || position > high || start > q.Until ||
				(w.Shape.Kind == window.Custom && start < q.Since) {
				continue
			}
			value, time := state.SplitValue(stored)
			if !yield(Entry{Key: key, Value: value, Time: time, Cursor: local[segmentPrefix:]}) {
				return
			}
		}
	}
}
