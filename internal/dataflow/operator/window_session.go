package operator

import (
	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// addSession joins a record and the sessions within a gap of it into one session.
func (w *windowWriter) addSession(v Ref, t int64) bool {
	// The highest position that is hidden can still be open.
	from, reach := max(t-w.shape.Size, window.Add(w.format.Visible(), -1)), window.Add(t, w.shape.Size)
	s := w.spans.of(w.key[:w.inner], min(from, max(t, w.closed+1)), max(from, reach))
	if s == nil {
		return true
	}
	var room [4]windowSpan
	near, start, end := room[:0], t, t
	// These sessions do not overlap, so those after one that starts too late do so too.
	for span, ok := s.list.from(from); ok && span.extra <= reach; span, ok = s.list.after(span) {
		near, start, end = append(near, span), min(start, span.extra), max(end, span.position)
	}
	if end <= w.closed {
		return false
	}
	if len(near) == 0 {
		// An expired session is not merged, unless the new one would overwrite it.
		if s.list.has(windowSpan{t, t}) {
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
	merged := w.in(start, end)
	row, ok := w.mergeSessions(merged, near)
	if !ok || !foldRow(w.op, w.fold, merged, v, t, &row) {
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
		w.spans.remove(&s.list, span)
	}
	if !w.rows.Values.IsNull(row.Value) {
		w.spans.add(&s.list, windowSpan{end, start})
	}
	w.wrote(end)
	w.replaceSessions(start, end, row, near)
	return true
}

// mergeSessions folds the sessions' aggregates into one, and leaves the last of them in the slot.
func (w *windowWriter) mergeSessions(k Ref, near []windowSpan) (row store.Row[Ref], ok bool) {
	row.Value = w.draft
	w.rows.Values.Clear(row.Value)
	for _, span := range near {
		if w.rows.Load(w.slot, w.keyOf(span.extra, span.position)); !w.slot.Found {
			continue
		}
		if !w.op.Try(func() error { return w.Merge(k, w.slot.Value, row.Value, row.Found) }) {
			return row, false
		}
		row.Found = true
	}
	return row, true
}

// replaceSessions deletes the old sessions and writes the new one. Java does so even if the bounds
// stay, unless they are a single instant; a cache would hide that, so with one it is left out.
func (w *windowWriter) replaceSessions(start, end int64, row store.Row[Ref], old []windowSpan) {
	w.other = w.shape.Append(append(w.other[:0], w.key[:w.inner]...), start, end)
	if inPlace := w.rows.Cached() && len(old) == 1 && (old[0] == windowSpan{end, start} || w.rows.Rename(w.slot, w.key, w.other)); !inPlace {
		for _, span := range old {
			if start != end {
				w.rows.Delete(w.in(span.extra, span.position), w.keyOf(span.extra, span.position), row.Time)
			}
		}
		w.in(start, end)
		w.rows.Locate(w.slot, w.other)
	}
	w.slot.Replace(row)
	w.rows.Save(w.typed, w.other, w.slot)
}

// forwardSession stamps a change with its session's end. Rows keep the record's time, which the
// changelog needs. As in Java, only changes that come out of a cache have headers.
func (w *WindowTable) forwardSession(k Ref, c RefChange, m task.Meta) {
	headers := w.op.Headers
	if !w.rows.Cached() {
		w.op.Headers = nil
	}
	_, end := w.Window(k)
	m.Time = end.UnixMilli()
	w.Next(k, c, m)
	w.op.Headers = headers
}
