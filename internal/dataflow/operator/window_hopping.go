package operator

import "github.com/freshet-go/freshet/internal/base/window"

// hopWindows are the windows of the last record, which the next is likely to share.
type hopWindows struct {
	from, until int64 // the times, both included, that have just these windows
	first       int64 // the start of the first
	bounds      []window.Bounds
	pane        window.Bounds // from and until, as users see a window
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
	if h.from = last; h.first > 0 { // No window starts before 0.
		h.from = max(last, h.first-shape.Advance+shape.Size)
	}
	h.until = min(window.Add(last, shape.Advance-1), window.Add(h.first, shape.Size-1))
	h.pane = window.BoundsOf(h.from, window.Add(h.until, 1))
}

// openHops moves to the windows of t, and returns the starts of the first and last that are open.
func (w *windowWriter) openHops(t int64) (first, last int64, open bool) {
	h := &w.hops
	h.moveTo(w.shape, t)
	first, last = h.first, h.first+int64(len(h.bounds)-1)*w.shape.Advance
	if open = last > w.closed; open && first <= w.closed {
		first += ((w.closed-first)/w.shape.Advance + 1) * w.shape.Advance
	}
	return first, last, open
}

func (w *windowWriter) addHopping(v Ref, t int64) bool {
	first, _, open := w.openHops(t)
	if open {
		w.foldHops(w.fold, v, t, first)
	}
	return open
}

// foldHops updates the windows in hand, from the one that starts at first.
func (w *windowWriter) foldHops(fold Fold, v Ref, t, first int64) {
	h, skip := &w.hops, 0
	if first > h.first {
		skip = int((first - h.first) / w.shape.Advance)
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
			if err := w.foldSlot(fold, key, v, t, start); err != nil {
				return err
			}
		}
		return nil
	})
}

// foldSlot folds a value into the window that is loaded, and saves it.
func (w *windowWriter) foldSlot(fold Fold, key []byte, v Ref, t, position int64) error {
	slot := w.slot
	if err := fold(w.typed, v, slot.Value, slot.Found); err != nil {
		return err
	}
	if !slot.Found || t > slot.Time {
		slot.Time, slot.Found = t, true
	}
	w.wrote(position)
	w.rows.Save(w.typed, key, slot)
	return nil
}
