package operator

import (
	"math"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// What a key and each of its windows cost in windowSpans, with room to grow.
const (
	spanKeyBytes = 160
	spanBytes    = 32
)

// keySpans lists all of a key's windows with a position of at least from, and those in the stretches
// below that which records have needed.
type keySpans struct {
	list spanList
	from int64
	// stretches, if not nil, has a span from each one's first position, as extra, to its last. They do not touch.
	stretches *spanList
}

// stretchFrom returns the first of the positions from there on that are listed without a break, and the last.
func (s *keySpans) stretchFrom(position int64) (first, last int64) {
	if s.stretches != nil {
		if stretch, ok := s.stretches.from(position); ok {
			return stretch.extra, stretch.position
		}
	}
	return s.from, math.MaxInt64
}

// windowSpans remembers which sliding or session windows each key has, so that a record needs no
// scan. It forgets only right after a flush, so the partition has whatever it lacks.
type windowSpans struct {
	op     *task.Op
	part   *state.Partition
	format *layout.Windows
	keys   map[string]*keySpans
	from   int64 // a key that is not listed has no window from this position on
	// highest is the last position that has been listed.
	highest, bytes int64
}

func newWindowSpans(op *task.Op, part *state.Partition, format *layout.Windows, highest int64) windowSpans {
	return windowSpans{op: op, part: part, format: format, keys: map[string]*keySpans{}, from: window.Add(highest, 1), highest: highest}
}

// of returns a key's windows, complete from the position low to the first window past high. Only there
// may the caller change them. It returns nil if the task has failed.
func (w *windowSpans) of(key []byte, low, high int64) *keySpans {
	s := w.keys[string(key)]
	if s == nil {
		s = &keySpans{from: w.from}
		w.keys[string(key)] = s
		w.charge(spanKeyBytes + int64(len(key)))
	}
	for low < s.from {
		first, last := s.stretchFrom(low)
		if first > low {
			if !w.load(s, key, low, first-1, high) {
				return nil
			}
			_, last = s.stretchFrom(low)
		}
		if beyond, ok := s.list.from(window.Add(high, 1)); last == math.MaxInt64 || (ok && beyond.position <= last) {
			break
		}
		low = last + 1
	}
	return s
}

// load lists the windows from first to last, but none after those at the first position past high.
func (w *windowSpans) load(s *keySpans, key []byte, first, last, high int64) bool {
	shape := w.format.Shape
	for e := range w.format.OfKey(w.part, key, first, last) {
		span := windowSpan{shape.Position(e.Key), e.Time}
		if span.position > last {
			break
		}
		if shape.Kind == window.Session {
			_, span.extra, _ = shape.Split(e.Key)
		}
		if w.add(&s.list, span); span.position > high {
			last = span.position
		}
	}
	w.addStretch(s, first, last)
	return w.op.Check(w.part.Err())
}

// addStretch notes that the positions from first to last are listed now, and joins them to their neighbours.
func (w *windowSpans) addStretch(s *keySpans, first, last int64) {
	if s.stretches != nil {
		if below, ok := s.stretches.before(first); ok && below.position == first-1 {
			first = below.extra
			w.remove(s.stretches, below)
		}
		if above, ok := s.stretches.from(last); ok && above.extra == last+1 {
			last = above.position
			w.remove(s.stretches, above)
		}
	}
	if last+1 == s.from {
		s.from = first
		return
	}
	if s.stretches == nil {
		s.stretches = new(spanList)
	}
	w.add(s.stretches, windowSpan{last, first})
}

func (w *windowSpans) add(l *spanList, span windowSpan) {
	if w.highest = max(w.highest, span.position); l.add(span) {
		w.charge(spanBytes)
	}
}

func (w *windowSpans) set(l *spanList, span windowSpan) {
	if w.highest = max(w.highest, span.position); l.set(span) {
		w.charge(spanBytes)
	}
}

func (w *windowSpans) remove(l *spanList, span windowSpan) {
	if l.remove(span) {
		w.charge(-spanBytes)
	}
}

// trim forgets the windows below a position, and the keys that are left with none.
func (w *windowSpans) trim(position int64) {
	w.from = max(w.from, position)
	for key, s := range w.keys {
		removed := s.list.trim(position)
		empty := len(s.list.last) == 0
		if s.from = max(s.from, position); s.stretches != nil && empty {
			removed += s.stretches.trim(math.MaxInt64)
		} else if s.stretches != nil {
			removed += s.stretches.trim(position)
			if stretch, ok := s.stretches.from(position); ok {
				s.stretches.set(windowSpan{stretch.position, max(stretch.extra, position)})
			}
		}
		if w.charge(-int64(removed) * spanBytes); empty {
			delete(w.keys, key)
			w.charge(-spanKeyBytes - int64(len(key)))
		}
	}
}

// forget drops everything.
func (w *windowSpans) forget() {
	if len(w.keys) > 0 {
		w.keys, w.from = map[string]*keySpans{}, max(w.from, window.Add(w.highest, 1))
		w.charge(-w.bytes)
	}
}

func (w *windowSpans) charge(n int64) {
	w.bytes += n
	w.op.Charge(n)
}
