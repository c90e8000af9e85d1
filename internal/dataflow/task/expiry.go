package task

// Expirer deletes a store's rows as stream time passes them.
type Expirer interface {
	// Expire deletes the rows that are due at [Task.ExpiryTime], and asks next before each.
	Expire(next func() bool)
	// Crowded reports whether more rows are due at a time than one step should delete.
	Crowded(eventTime int64) bool
}

type expirer struct {
	Expirer
	node    int
	release *Release
}

// AddExpirer returns a release of e's deletes, which Step runs to its end before each record. So no
// record meets an expired row.
func (t *Task) AddExpirer(node int, e Expirer) *Release {
	r := t.NewRelease(nil)
	next := r.Next
	r.run = func() { e.Expire(next) }
	t.expirers = append(t.expirers, expirer{e, node, r})
	return r
}

// ExpiryTime is the time by which a node's rows expire. It counts the record that is next.
func (t *Task) ExpiryTime(node int) int64 { return t.timeAt(node, max(t.streamTime, t.nextTime)) }

// expire deletes up to limit of the rows that are due before in's record, and reports whether there
// were any. in may be nil.
func (t *Task) expire(in *Input, limit int) bool {
	if t.nextTime = -1; in != nil {
		t.nextTime = in.headTime
	}
	t.origin, t.Headers = origin{}, nil
	t.allow(limit, true)
	before := t.releases.count
	for _, e := range t.expirers {
		if e.release.Run(); t.releases.count > before || t.Releasing() {
			t.ran(0)
			return true
		}
	}
	return false
}

// expiryWaits reports whether the next record must wait for calls in flight. It would otherwise leave
// ExpireBehind many rows to delete at once.
func (t *Task) expiryWaits() bool {
	for _, e := range t.expirers {
		if t.timeAt(e.node, t.nextTime) < t.nextTime && e.Crowded(t.nextTime) {
			return true
		}
	}
	return false
}

// ExpireBehind does the expiry that is due downstream of a, which is about to forward a record.
// That cannot pause, except where rows go by a watermark, and so may outlast their time anyway.
func (t *Task) ExpireBehind(a Async) {
	for _, e := range t.expirers {
		if !a.Feeds(e.node) {
			continue
		}
		t.Within(Bookmark{}, func() {
			if t.flow.node(e.node).lags {
				e.release.Run()
			} else {
				e.Expire(func() bool { return t.err == nil })
			}
		})
	}
}
