package task

import (
	"math"
	"slices"
	"sort"
)

// EndOfTime makes [Task.Advance] close everything. Sizes and grace periods can be added to
// it without overflow.
const EndOfTime = math.MaxInt64 / 2

// NothingHeld is the oldest time of an operator that holds no result.
const NothingHeld = math.MaxInt64

// EventClock is the event time by which an operator closes and releases: the lesser of its
// watermark and the latest time that it has seen. It survives a restart.
//
// Where records reach the operator in the order of the task's input, the two are the same, and the
// clock moves with each record. Otherwise it moves between records, as the watermark does.
type EventClock struct {
	name      string
	node      int
	now, seen *int64
	// Recover takes a time above floor, and at most limit, which is -1 if the commit is to be trusted.
	floor, limit int64
	advanced     func()
	still        stillness
}

// EventClock returns a clock that is committed under that name. advanced, which may be nil, is
// called when it has moved with no record in hand, and must start to release what is then due.
func (op *Op) EventClock(name string, advanced func()) *EventClock {
	c := &EventClock{name: name, node: op.Node, now: op.Clock(name), advanced: advanced}
	c.seen, c.limit = c.now, -1
	if seen := max(*c.now, *op.Clock(seenEntry(name))); (seen < 0 || op.unstamped) && op.streamTime > seen {
		c.floor, c.limit = seen, op.streamTime
	}
	op.eventClocks = append(op.eventClocks, c)
	op.addAdvancer(func(eventTime int64, force bool) {
		if *c.seen = max(*c.seen, eventTime); force || c.seen == c.now {
			op.moveClock(c, eventTime)
		}
	})
	return c
}

// Observe notes the time of the record in hand.
func (c *EventClock) Observe(time int64) { *c.seen = max(*c.seen, time) }

// Now is the clock's time, or -1.
func (c *EventClock) Now() int64 { return *c.now }

// Seen is the latest time observed, or -1.
func (c *EventClock) Seen() int64 { return max(*c.seen, *c.now) }

// MayBeStale reports, while its operator is made, whether the task may have run on without the clock.
// Java carries the entries of a commit along, and keeps none up to date.
func (c *EventClock) MayBeStale() bool { return c.limit >= 0 }

// Recover raises a stale clock to the latest time in its operator's state. The task's stream time
// bounds that, since under at-least-once the state can be ahead of the commit.
func (c *EventClock) Recover(latest int64) {
	if c.MayBeStale() && latest > c.floor {
		c.Resume(min(latest, c.limit))
	}
}

// Resume raises the clock, while its operator is made, to a time that its state shows it had reached.
func (c *EventClock) Resume(time int64) { *c.now = max(*c.now, time) }

func (t *Task) moveClock(c *EventClock, to int64) {
	*c.now = max(*c.now, to)
	if t.beginUnprompted(); c.advanced != nil {
		c.advanced()
	}
}

// beginUnprompted comes before work that no record causes.
func (t *Task) beginUnprompted() {
	t.origin, t.Headers, t.changed, t.flow.unflushed = origin{}, nil, true, true
	t.flow.moves++
}

// advancer is what follows time that no record brought. A task lists them upstream first.
type advancer struct {
	node    int
	advance func(eventTime int64, force bool)
}

// OnAdvance has f told of the event time that quiet input, or the end of a bounded run, has led to.
func (op *Op) OnAdvance(f func(eventTime int64)) {
	op.addAdvancer(func(eventTime int64, _ bool) { f(eventTime) })
}

func (op *Op) addAdvancer(f func(eventTime int64, force bool)) {
	i := sort.Search(len(op.advancers), func(i int) bool { return op.advancers[i].node > op.Node })
	op.advancers = slices.Insert(op.advancers, i, advancer{op.Node, f})
}

// Advance moves the operators' clocks forward with no record and whatever their watermarks, which
// closes windows and releases what is held back. Stream time stays as it is. Call it between steps;
// it sends the output, may leave the task Releasing, and a failure shows in Err.
func (t *Task) Advance(eventTime int64) {
	t.advanceEach(func(int) int64 { return eventTime }, true)
}

// advanceEach has each node's clocks see a time, unless that is negative. Each operator first gets
// all that those upstream had to give.
func (t *Task) advanceEach(timeOf func(node int) int64, force bool) {
	t.queueAdvances(timeOf, force)
	t.allow(t.releases.batch, t.releases.interruptible)
	t.runAdvances()
	t.ran(0)
	_ = t.settle()
}

func (t *Task) queueAdvances(timeOf func(node int) int64, force bool) {
	s := &t.releases
	for _, a := range t.advancers {
		if eventTime := timeOf(a.node); eventTime >= 0 {
			s.advances = append(s.advances, func() { a.advance(min(eventTime, EndOfTime), force) })
		}
	}
	s.flushDue = true
}

// runAdvances runs those that are queued, and then flushes, unless a release pauses first.
func (t *Task) runAdvances() {
	s := &t.releases
	for len(s.paused) == 0 && t.err == nil {
		if len(s.advances) == 0 {
			t.flushAll()
			return
		}
		if t.flushCaches(); len(s.paused) == 0 && t.err == nil {
			advance := s.advances[0]
			s.advances = s.advances[1:]
			t.beginUnprompted()
			advance()
		}
	}
}
