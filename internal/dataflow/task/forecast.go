package task

// Deferrer is a Cache whose flush makes writes, in its own store or downstream.
type Deferrer interface {
	// Deferred returns the size of the entries that the next flush will pass on, and of those among
	// them that are new to the cache.
	Deferred() (all, fresh int64)
}

// forecast learns how many bytes of writes a flush makes for each byte that is deferred. That depends
// on all that is downstream: one for a count, and four if its results are suppressed.
type forecast struct {
	deferrers []Deferrer
	// Sums over the flushes so far, each of which counts half as much as the next.
	written, deferred int64
}

// firstForecast errs on the high side, which only brings the first commit forward.
var firstForecast = forecast{written: 8 << 10, deferred: 1 << 10}

func (f *forecast) pending() (all, fresh int64) {
	for _, d := range f.deferrers {
		a, b := d.Deferred()
		all, fresh = all+a, fresh+b
	}
	return all, fresh
}

func (f *forecast) learn(deferred, written int64) {
	f.deferred, f.written = f.deferred/2+deferred, f.written/2+max(written, deferred)
}

// FlushBytes estimates what a flush would add to PendingBytes. Entries that were cached already count
// half. They fill no cache, so only a seal flushes them, and the last commit's writes are gone by then.
func (t *Task) FlushBytes() int64 {
	f := &t.caches.forecast
	all, fresh := f.pending()
	return int64(float64(all+fresh) / 2 * float64(f.written) / float64(f.deferred))
}
