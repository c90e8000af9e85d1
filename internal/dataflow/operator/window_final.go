package operator

import (
	"bytes"
	"fmt"
	"iter"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// windowFinal is how far a table's final results have got.
type windowFinal struct {
	// mark is Java's close time as of the last results, committed under the store's name.
	mark *int64
	// closedBefore is the highest position that earlier runs have closed, whatever their grace period.
	closedBefore int64
	// due is at most the lowest position whose result is still to come.
	due int64
	// trigger is the latest record, if results are waiting for the cache to be flushed.
	trigger task.Bookmark
	release *task.Release
	// Variables for a result.
	key, value Ref
	// next is the key before which the release has paused, or nil. A commit has no room for a key, so
	// cursor is its hash; mark gives its position.
	next   []byte
	cursor *int64
}

func (w *WindowTable) startFinal() {
	f := &w.final
	f.key, f.value = w.rows.Keys.New(), w.rows.Values.New()
	closed := w.op.ClosedBy(w.clock)
	if f.mark = w.op.Clock(w.Store); *f.mark >= 0 {
		// Under a longer grace period than the mark's, this is a time that events have yet to reach.
		marked := window.Add(*f.mark, w.shape.CloseLag())
		w.clock.Recover(marked) // Java commits the mark but no clock.
		f.due = w.shape.Closed(marked) + 1
		*closed = max(*closed, f.due-1)
	}
	f.closedBefore = *closed
	f.release, f.cursor = w.op.NewRelease(func() { w.emitFinal() }), w.op.Clock(w.Store+"#")
	if w.findFinal(); f.next != nil {
		f.release.Pause()
		w.seekCursor()
	}
	w.op.Holding = w.holding
	for _, node := range w.FinalNodes {
		w.op.Holds(node, w.clock, func() int64 {
			if f.due == task.NothingHeld {
				return f.due
			}
			return f.due - w.shape.Lead()
		})
	}
}

// finalClosed is the highest position whose results are final.
func (w *WindowTable) finalClosed() int64 {
	return max(w.shape.Closed(w.clock.Now()), w.final.closedBefore)
}

// restOfFinal yields the keys whose results are still to come.
func (w *WindowTable) restOfFinal() iter.Seq[[]byte] {
	f := &w.final
	from, next := f.due, f.next
	if f.due, f.next = task.NothingHeld, nil; next != nil {
		return w.format.FromKey(w.rows.Part, next)
	}
	return w.format.ByPosition(w.rows.Part, from)
}

// stopFinal notes the first of those keys.
func (w *WindowTable) stopFinal(key []byte) {
	f := &w.final
	if f.due = w.shape.Position(key); f.due <= w.finalClosed() {
		f.next = bytes.Clone(key)
	}
}

func (w *WindowTable) findFinal() {
	for key := range w.restOfFinal() {
		w.stopFinal(key)
		break
	}
	w.op.Check(w.rows.Part.Err())
}

// seekCursor passes over the results that were committed. If the changelog is ahead of the commit, the
// cursor's key may be gone, and that position's results come again.
func (w *WindowTable) seekCursor() {
	f := &w.final
	for key := range w.format.FromKey(w.rows.Part, f.next) {
		if *f.cursor < 0 || w.shape.Position(key) != f.due {
			break
		}
		if FinalCursor(key) == *f.cursor {
			f.next = bytes.Clone(key)
			break
		}
	}
	w.op.Check(w.rows.Part.Err())
}

// FinalCursor is what a commit has of the key before which a release of final results has paused.
func FinalCursor(key []byte) int64 { return int64(xxhash.Sum64(key) >> 1) }

// checkFinal follows each record. With a cache, results wait for its flush like any others.
func (w *WindowTable) checkFinal() {
	if !w.rows.Cached() {
		w.emitFinal()
	} else if w.final.due <= w.finalClosed() {
		w.op.Mark(&w.final.trigger)
	}
}

// emitFinal starts to pass on the windows that have closed since the last call, and reports whether it
// looked for any. Windows expire only once that has ended, so no jump in time can lose one.
func (w *WindowTable) emitFinal() bool {
	f, closed := &w.final, w.finalClosed()
	if closed < 0 || f.release.Paused() {
		return false
	}
	due := f.due <= closed
	if due && w.rows.Cached() {
		w.rows.Flush()
		trigger := f.trigger
		f.trigger = task.Bookmark{}
		w.op.Within(trigger, func() { w.emitUpTo(closed) })
	} else if due {
		w.emitUpTo(closed)
	}
	w.markFinal()
	return due
}

// flushFinal follows a flush of the cache, and reports whether it looked for results.
func (w *WindowTable) flushFinal() bool {
	if !w.final.release.Paused() {
		return w.emitFinal()
	}
	w.final.trigger = task.Bookmark{}
	w.findFinal() // The next session may have been absorbed.
	w.markFinal()
	return false
}

// markFinal has the next commit say how far the results have got.
func (w *WindowTable) markFinal() {
	f := &w.final
	out, cursor := w.finalClosed(), int64(-1)
	if f.next != nil {
		out, cursor = f.due-1, FinalCursor(f.next)
	}
	mark := out - w.shape.Closed(0) - w.shape.CloseLag()
	if mark > *f.mark || cursor != *f.cursor {
		*f.mark, *f.cursor = max(*f.mark, mark), cursor
		w.op.Touch()
	}
}

func (w *WindowTable) emitUpTo(closed int64) {
	for key := range w.restOfFinal() {
		if w.shape.Position(key) > closed || !w.final.release.Next() {
			w.stopFinal(key)
			break
		}
		w.emitWindow(key)
	}
	w.op.Check(w.rows.Part.Err())
}

// emitWindow gives the result no headers: those in hand are of whichever record closed the window.
func (w *WindowTable) emitWindow(key []byte) {
	data, at, found := w.rows.Written(key)
	if !found {
		return
	}
	if w.shape.Kind == window.Session {
		at = w.shape.Position(key)
	}
	headers := w.op.Headers
	w.op.Headers = nil
	if k, v := w.final.key, w.final.value; w.rows.Values.Stored(data, v) && w.rows.Keys.Stored(key, k) {
		w.op.Released(key, data, at, func() { w.Final(k, v, task.Meta{Time: at}) })
	}
	w.op.Headers = headers
}

// emitAbsorbed passes on the closed sessions of the key in hand that a paused release has yet to reach,
// as they are about to be deleted. The cache must have been flushed.
func (w *WindowTable) emitAbsorbed(sessions []windowSpan) {
	f, closed := &w.final, w.finalClosed()
	for _, span := range sessions {
		if span.position < f.due || span.position > closed {
			continue
		}
		key := w.shape.Append(bytes.Clone(w.key[:w.inner]), span.extra, span.position)
		if f.next == nil || !w.format.Before(key, f.next) {
			w.emitWindow(key)
		}
	}
}

func (w *WindowTable) holding() string {
	if w.final.due == task.NothingHeld {
		return ""
	}
	return heldUntil("final results", window.Add(w.final.due, -w.shape.Closed(0)), w.clock.Now())
}

func heldUntil(what string, due, now int64) string {
	return fmt.Sprintf("%s until event time reaches %s; it is at %s", what, task.FormatTime(due), task.FormatTime(max(0, now)))
}
