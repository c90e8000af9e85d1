package operator

import "github.com/freshet-go/freshet/internal/base/window"

// hopWindows are the windows of the last record, which the next is likely to share.
type hopWindows struct {
	from, until int64 // the times, both included, that have just these windows
	first       int64 // the start of the first
	bounds      []window.Bounds
}

func (h *hopWindows) moveTo(shape window.Shape, t int64) {
	if len(h.bounds) > 0 && t >= h.from && t <= h.until {
		return
	}
	h.first, h.bounds = shape.First(t), h.bounds[:0]
	last := t - t%shape.Advance
	for n := range (last-h.first)/shape.Advance + 1 {
		start := h.first + n*shape.Advance
		h.bounds = append(h.bounds, window.BoundsOf(start, window.Add(start, shape.Size)))
	}
	h.from = max(last, h.first-shape.Advance+shape.Size)
	h.until = min(window.Add(last, shape.Advance-1), window.Add(h.first, shape.Size-1))
}

// addHopping updates the record's open windows, earliest first.
func (w *windowWriter) addHopping(v Ref, t int64) bool {
	h := &w.hops
	h.moveTo(w.shape, t)
	skip, last := 0, h.first+int64(len(h.bounds)-1)*w.shape.Advance
	if last <= w.closed {
		return false
	}
	if h.first <= w.closed {
		skip = int((w.closed-h.first)/w.shape.Advance) + 1
	}
	w.op.Try(func() error {
		slot := w.slot
		// A cache makes its keys from their bytes, so then only the fold could want them.
		needsKey := !w.blind || !w.rows.Cached()
		for i := skip; i < len(h.bounds) && w.op.Err() == nil; i++ {
			start := h.first + int64(i)*w.shape.Advance
			key := w.keyOf(start, 0)
			if i == skip {
				w.rows.Load(slot, key)
			} else {
				w.rows.LoadAfter(slot, key)
			}
			if needsKey {
				w.setWindow(h.bounds[i])
			}
			if err := w.fold(w.typed, v, slot.Value, slot.Found); err != nil {
				return err
			}
			if !slot.Found || t > slot.Time {
				slot.Time, slot.Found = t, true
			}
			w.wrote(start)
			w.rows.Save(w.typed, key, slot)
		}
		return nil
	})
	return true
}
