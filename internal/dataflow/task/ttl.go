package task

import "math"

// Expirer deletes a store's rows as stream time passes them.
type Expirer interface {
	// Expire deals with some of the rows that are due at a time, up to limit, and returns their
	// number. It returns 0 only if none is due.
	Expire(eventTime int64, limit int) int
}

type expirer struct {
	Expirer
	node int
}

// AddExpirer has Step run e to the end before each record, so that no record meets an expired row.
// Steps and commits go on meanwhile, so that any number of rows can expire in bounded memory.
func (t *Task) AddExpirer(node int, e Expirer) { t.expirers = append(t.expirers, expirer{e, node}) }

// expire does up to limit units of the expiry that is due before in's record. in may be nil.
func (t *Task) expire(in *Input, limit int) int {
	eventTime := t.streamTime
	if in != nil {
		eventTime = max(eventTime, in.headTime)
	}
	t.origin, t.Headers = origin{}, nil
	for _, e := range t.expirers {
		if n := e.Expire(t.timeAt(e.node, eventTime), limit); n > 0 {
			t.flow.unflushed = true
			return n
		}
	}
	return 0
}

// ExpireLater says that rows are due which the steps to come must expire.
func (t *Task) ExpireLater() {
	if t.expiring = true; t.Wake != nil {
		t.Wake()
	}
}

// Expiring reports whether rows may be due that no step has got to.
func (t *Task) Expiring() bool { return t.expiring }

// ExpireBehind does all the expiry that is due downstream of a, which is about to forward a record.
func (t *Task) ExpireBehind(a Async) {
	for _, e := range t.expirers {
		if a.Feeds(e.node) {
			t.Within(Bookmark{}, func() {
				for more := true; more; {
					more = e.Expire(t.StreamTimeAt(e.node), math.MaxInt) > 0
				}
			})
		}
	}
}
