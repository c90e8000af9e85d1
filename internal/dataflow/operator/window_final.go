package operator

import (
	"fmt"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// windowFinal is how far a table's final results have got.
type windowFinal struct {
	// mark is Java's close time as of the last results, committed under the store's name.
	mark *int64
	// due is at most the lowest position whose result is still to come.
	due int64
	// trigger is the latest record, if results are waiting for the cache to be flushed.
	trigger task.Bookmark
}

func (w *WindowTable[K, A]) startFinal() {
	f := &w.final
	if f.mark = w.op.Clock(w.Store); *f.mark >= 0 {
		marked := window.Add(*f.mark, w.shape.CloseLag())
		// Java commits the mark but no clock, and windows that it has reported must stay closed.
		w.clock.Resume(marked)
		f.due = w.shape.Closed(marked) + 1
	}
	from := f.due
	f.due = task.NothingHeld
	for key := range w.format.ByPosition(w.rows.Part, from) {
		f.due = w.shape.Position(key)
		break
	}
	w.op.Check(w.rows.Part.Err())
	w.op.Holding = w.holding
	for _, node := range w.FinalNodes {
		w.op.Holds(node, w.clock, func() int64 { return f.due })
	}
}

// checkFinal follows each record. With a cache, results wait for its flush like any others.
func (w *WindowTable[K, A]) checkFinal() {
	if !w.rows.Cached() {
		w.emitFinal()
	} else if w.final.due <= w.shape.Closed(w.clock.Now()) {
		w.op.Mark(&w.final.trigger)
	}
}

// emitFinal passes on the windows that have closed since the last call, and reports whether it
// looked for any. Windows expire only after it, so no jump in time can lose one.
func (w *WindowTable[K, A]) emitFinal() bool {
	f, closed := &w.final, w.shape.Closed(w.clock.Now())
	if closed < 0 {
		return false
	}
	if mark := w.clock.Now() - w.shape.CloseLag(); mark > *f.mark {
		*f.mark = mark
		w.op.Touch()
	}
	if f.due > closed {
		return false
	}
	if w.rows.Cached() {
		w.rows.Flush()
		trigger := f.trigger
		f.trigger = task.Bookmark{}
		w.op.Within(trigger, func() { w.emitUpTo(closed) })
	} else {
		w.emitUpTo(closed)
	}
	return true
}

// emitUpTo gives the results no headers: those in hand are of whichever record closed the windows.
func (w *WindowTable[K, A]) emitUpTo(closed int64) {
	from, headers := w.final.due, w.op.Headers
	w.final.due, w.op.Headers = task.NothingHeld, nil
	for key := range w.format.ByPosition(w.rows.Part, from) {
		position := w.shape.Position(key)
		if position > closed || w.op.Err() != nil {
			w.final.due = position
			break
		}
		data, at, found := w.format.Get(w.rows.Part, key, layout.Latest)
		if !found {
			continue
		}
		if w.shape.Kind == window.Session {
			at = position
		}
		v, valueOK := w.rows.Values.Stored(data)
		if k, keyOK := w.rows.Keys.Stored(key); keyOK && valueOK {
			w.op.Released(key, data, at, func() { w.Final(k, v, task.Meta{Time: at}) })
		}
	}
	w.op.Headers = headers
	w.op.Check(w.rows.Part.Err())
}

func (w *WindowTable[K, A]) holding() string {
	if w.final.due == task.NothingHeld {
		return ""
	}
	return heldUntil("final results", window.Add(w.final.due, -w.shape.Closed(0)), w.clock.Now())
}

func heldUntil(what string, due, now int64) string {
	return fmt.Sprintf("%s until event time reaches %s; it is at %s", what, task.FormatTime(due), task.FormatTime(max(0, now)))
}
