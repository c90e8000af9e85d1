package operator

import (
	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// A key's set of records changes only where one enters a window or leaves it. So each record has
// an entry window, which ends at it, and an exit window, which starts just after it and exists
// once it holds something. A new window copies its aggregate from a neighbour with the same records.
//
// Windows start at 0 at the earliest, so all records before Size share one entry window.

// slidingStep is one record's pass over its key's windows.
type slidingStep struct {
	*windowWriter
	known *keySpans
	v     Ref
	t     int64
	used  bool // the record is in some window
	ok    bool // nothing has failed
}

// addSliding updates and makes windows in the order that Java does.
func (w *windowWriter) addSliding(v Ref, t int64) bool {
	if t <= w.closed {
		return false
	}
	size := w.shape.Size
	// The two highest expired windows still count: one can hold a record that belongs in this one's
	// entry window, and the other the previous record, whose exit window is still open.
	entryStart, from := max(0, t-size), max(0, t-2*size, window.Add(w.format.Visible(), -2))
	s := slidingStep{windowWriter: w, v: v, t: t, ok: true}
	if s.known = w.spans.of(w.key[:w.inner], min(from, max(entryStart, w.closed+1)), window.Add(t, 1)); s.known == nil {
		return true
	}
	before, hasBefore := s.latest(from, entryStart-1)
	entry, hasEntry := s.latest(max(from, entryStart), entryStart)
	exit := s.exitRow(from, entryStart)

	if t < size {
		for span, ok := s.known.list.from(max(from, 1)); ok && span.position <= t; span, ok = s.known.list.from(span.position + 1) {
			s.update(span.position)
		}
		s.create(t+1, exit)
		if hasEntry && entry.extra < t {
			s.openAfter(entry.extra)
		}
		s.update(0)
		return s.used
	}
	for span, more := s.latest(max(from, entryStart), t); more; span, more = s.latest(max(from, entryStart), span.position-1) {
		s.update(span.position)
	}
	switch {
	case hasEntry && entry.extra >= t:
		return s.used // Another record has this time, and has made all that this one would.
	case hasBefore:
		s.openAfter(before.extra)
	case hasEntry:
		s.openAfter(entry.extra)
	}
	if !hasEntry && entryStart > w.closed {
		var seed store.Row[Ref]
		if hasBefore && before.extra >= entryStart {
			seed = s.copyOf(before.position, s.draft)
		}
		s.start(entryStart, seed)
	}
	s.create(window.Add(t, 1), exit)
	return s.used
}

// latest returns the last window that starts from low to high.
func (s *slidingStep) latest(low, high int64) (windowSpan, bool) {
	if span, ok := s.known.list.before(window.Add(high, 1)); ok && span.position >= low {
		return span, true
	}
	return windowSpan{}, false
}

// exitRow returns what the record's exit window must start with, if later records came first and
// the window is missing. They are the contents of the last window that the record is in.
func (s *slidingStep) exitRow(from, entryStart int64) store.Row[Ref] {
	if s.t >= s.shape.Size {
		entryStart++
	}
	last, ok := s.latest(max(from, entryStart), window.Add(s.t, 1))
	if !ok || last.position > s.t || last.extra <= s.t {
		return store.Row[Ref]{}
	}
	return s.copyOf(last.position, s.exit)
}

// openAfter makes the exit window of the record before this one, if this is its first content.
func (s *slidingStep) openAfter(previous int64) {
	if _, exists := s.latest(previous+1, previous+1); !exists && previous+1 >= s.t-s.shape.Size {
		s.start(previous+1, store.Row[Ref]{})
	}
}

func (s *slidingStep) copyOf(start int64, into Ref) store.Row[Ref] {
	time, found := s.rows.Get(s.keyOf(start, 0), layout.Latest, into)
	return store.Row[Ref]{Value: into, Time: time, Found: found}
}

// update adds the record to a window as it stands.
func (s *slidingStep) update(start int64) {
	if s.ok && start > s.closed {
		s.rows.Load(s.slot, s.keyOf(start, 0))
		s.addTo(start)
	}
}

// start adds the record to a window that starts out as seed.
func (s *slidingStep) start(start int64, seed store.Row[Ref]) {
	if s.ok && start > s.closed {
		s.fillSlot(start, seed)
		s.addTo(start)
	}
}

// create makes a window that the record is not in, unless it would be empty.
func (s *slidingStep) create(start int64, row store.Row[Ref]) {
	if s.ok && row.Found {
		s.fillSlot(start, row)
		s.save(s.in(start, window.Add(start, s.shape.Size)), start)
	}
}

func (s *slidingStep) fillSlot(start int64, row store.Row[Ref]) {
	if s.rows.Locate(s.slot, s.keyOf(start, 0)); row.Found {
		s.slot.Replace(row)
	} else {
		s.rows.Clear(s.slot)
	}
}

func (s *slidingStep) addTo(start int64) {
	k := s.in(start, window.Add(start, s.shape.Size))
	s.used = true
	if s.ok = foldRow(s.op, s.fold, k, s.v, s.t, &s.slot.Row); s.ok {
		s.save(k, start)
	}
}

func (s *slidingStep) save(k Ref, start int64) {
	if !s.rows.Values.IsNull(s.slot.Value) {
		s.spans.set(&s.known.list, windowSpan{start, s.slot.Time})
	} else if span, ok := s.latest(start, start); ok {
		s.spans.remove(&s.known.list, span)
	}
	s.wrote(start)
	s.rows.Save(k, s.keyOf(start, 0), s.slot)
}
