package operator

import (
	"fmt"

	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// addCustom updates the open windows that the assigner gives the record, earliest first.
func (w *windowWriter) addCustom(v Ref, t int64) bool {
	late := false
	w.op.Try(func() error {
		spans, err := w.assign(t)
		if err != nil {
			return err
		}
		if len(spans) == 0 {
			w.op.Drop(task.Unmatched)
			return nil
		}
		// Retention and watermarks rely on this.
		for _, s := range spans {
			if t < s.Start || t >= s.End || uint64(s.End-s.Start) > uint64(w.shape.Size) {
				return fmt.Errorf("the window from %s to %s must hold its record's time, %s, and last at most %d ms",
					task.FormatTime(s.Start), task.FormatTime(s.End), task.FormatTime(t), w.shape.Size)
			}
		}
		late = spans[len(spans)-1].End <= w.closed
		for _, s := range spans {
			if s.End <= w.closed || w.op.Err() != nil {
				continue
			}
			k, key, slot := w.in(s.Start, s.End), w.keyOf(s.Start, s.End), w.slot
			w.rows.Load(slot, key)
			if err := w.fold(k, v, slot.Value, slot.Found); err != nil {
				return err
			}
			if !slot.Found || t > slot.Time {
				slot.Time, slot.Found = t, true
			}
			w.wrote(s.End)
			w.rows.Save(k, key, slot)
		}
		return nil
	})
	return !late
}
