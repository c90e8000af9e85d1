package operator

import "github.com/freshet-go/freshet/internal/storage/layout"

// recoverClock sets the table's event time after a commit by Java, which keeps no such clock.
// Without it, a late first record would reopen a closed window. The latest record is in one of the
// last windows, as its timestamp.
func (w *WindowTable) recoverClock(highest int64) {
	if !w.clock.MayBeStale() || highest < 0 {
		return
	}
	latest := highest - w.shape.Lead()
	for key := range w.format.ByPosition(w.rows.Part, highest) {
		if _, at, found := w.format.Get(w.rows.Part, key, layout.Latest); found {
			latest = max(latest, at)
		}
	}
	if w.op.Check(w.rows.Part.Err()) {
		w.clock.Recover(latest)
	}
}
