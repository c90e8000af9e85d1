package operator

import (
	"fmt"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// assigned returns the custom windows of the record in hand. If there are none, it has been dropped or rejected.
func assigned(op *task.Op, shape window.Shape, assign window.Assigner, t int64) (spans []window.Span) {
	ok := op.Try(func() (err error) {
		spans, err = assign(t)
		// Retention and watermarks rely on this.
		for _, s := range spans {
			if t < s.Start || t >= s.End || uint64(s.End-s.Start) > uint64(shape.Size) {
				return fmt.Errorf("the window from %s to %s must hold its record's time, %s, and last at most %d ms",
					task.FormatTime(s.Start), task.FormatTime(s.End), task.FormatTime(t), shape.Size)
			}
		}
		return err
	})
	if !ok {
		return nil
	}
	if len(spans) == 0 {
		op.Drop(task.Unmatched)
	}
	return spans
}

// addCustom updates the open windows that the assigner gives the record, earliest first.
func (w *windowWriter) addCustom(v Ref, t int64) bool {
	spans := assigned(w.op, w.shape, w.assign, t)
	w.op.Try(func() error {
		for _, s := range spans {
			if s.End <= w.closed || w.op.Err() != nil {
				continue
			}
			key := w.keyOf(s.Start, s.End)
			w.in(s.Start, s.End)
			w.rows.Load(w.slot, key)
			if err := w.foldSlot(w.fold, key, v, t, s.End); err != nil {
				return err
			}
		}
		return nil
	})
	return len(spans) == 0 || spans[len(spans)-1].End > w.closed
}
