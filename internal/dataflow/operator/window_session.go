package operator

import (
	"slices"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// addSession joins a record and the sessions within a gap of it into one session.
func (w *windowWriter[K, V, A]) addSession(k K, v V, t int64) bool {
	// The highest position that is hidden can still be open.
	from, reach := max(t-w.shape.Size, window.Add(w.format.Visible(), -1)), window.Add(t, w.shape.Size)
	s := w.spans.of(w.key[:w.inner], min(from, max(t, w.closed+1)))
	if s == nil {
		return true
	}
	var room [4]windowSpan
	near, start, end := room[:0], t, t
	for _, span := range s.list[s.search(from):] {
		if span.extra > reach {
			break // These sessions do not overlap, so the rest start later still.
		}
		near, start, end = append(near, span), min(start, span.extra), max(end, span.position)
	}
	if end <= w.closed {
		return false
	}
	if len(near) == 0 {
		// An expired session is not merged, unless the new one would overwrite it.
		if _, listed := slices.BinarySearchFunc(s.list, windowSpan{t, t}, compareSpans); listed {
			near = append(near, windowSpan{t, t})
		}
	}
	// A long retention lets a closed session be absorbed, but its result comes first.
	absorbs := w.Final != nil && len(near) > 0 && near[0].position <= w.closed
	if absorbs {
		if w.emitFinal(); w.final.release.Paused() {
			w.rows.Flush()
		}
	}
	merged := w.in(k, start, end)
	row, last, ok := w.mergeSessions(merged, near)
	if !ok || !w.add(merged, v, t, &row) {
		return true
	}
	if w.op.MaySkip() && len(near) > 0 {
		// The old sessions may go only if the new one can be stored.
		if _, ok := w.rows.Values.Bytes(row.Value); !ok {
			return true
		}
	}
	if absorbs {
		w.emitAbsorbed(near)
	}
	for _, span := range near {
		w.unlist(s, span)
	}
	if span := (windowSpan{end, start}); !w.nulls.Is(row.Value) {
		if i, listed := slices.BinarySearchFunc(s.list, span, compareSpans); !listed {
			w.spans.replace(s, i, i, span)
		}
	}
	w.wrote(end)
	w.replaceSessions(merged, start, end, row, near, last)
	return true
}

// mergeSessions folds the sessions' aggregates into one, and also returns the last one's slot.
func (w *windowWriter[K, V, A]) mergeSessions(k K, near []windowSpan) (row store.Row[A], last store.Slot[A], ok bool) {
	for _, span := range near {
		if last = w.rows.Load(w.keyOf(span.extra, span.position)); !last.Found {
			continue
		}
		if !w.op.Try(func() (err error) { row.Value, err = w.Merge(k, last.Value, row.Value, row.Found); return err }) {
			return row, last, false
		}
		row.Found = true
	}
	return row, last, true
}

func (w *WindowTable[K, A]) unlist(s *keySpans, span windowSpan) {
	if i, listed := slices.BinarySearchFunc(s.list, span, compareSpans); listed {
		w.spans.replace(s, i, i+1)
	}
}

// replaceSessions deletes the old sessions and writes the new one. Java does so even if the bounds
// stay, unless they are a single instant; a cache would hide that, so with one it is left out.
func (w *WindowTable[K, A]) replaceSessions(k K, start, end int64, row store.Row[A], old []windowSpan, last store.Slot[A]) {
	w.other = w.shape.Append(append(w.other[:0], w.key[:w.inner]...), start, end)
	if w.rows.Cached() && len(old) == 1 && (old[0] == windowSpan{end, start} || w.rows.Rename(last, w.key, w.other)) {
		last.Row = row
		w.rows.Save(k, w.other, last)
		return
	}
	for _, span := range old {
		if start != end {
			w.rows.Put(w.in(k, span.extra, span.position), w.keyOf(span.extra, span.position), store.Row[A]{Time: row.Time})
		}
	}
	var slot store.Slot[A]
	if w.rows.Cached() {
		slot = w.rows.Load(w.other)
	}
	slot.Row = row
	w.rows.Save(k, w.other, slot)
}

// forwardSession stamps a change with its session's end. Rows keep the record's time, which the
// changelog needs. As in Java, only changes that come out of a cache have headers.
func (w *WindowTable[K, A]) forwardSession(k K, c store.Change[A], m task.Meta) {
	headers := w.op.Headers
	if !w.rows.Cached() {
		w.op.Headers = nil
	}
	m.Time = w.End(k)
	w.Next(k, c, m)
	w.op.Headers = headers
}
