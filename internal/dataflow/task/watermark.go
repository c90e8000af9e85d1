package task

import (
	"maps"
	"math"
	"slices"
)

// A node's watermark says that event time has come that far on every path to it: what is still to
// arrive is no older, but for the disorder within the app's input partitions. It is the least of
// its parents', each less what that parent holds back.

// propagate carries the inputs' watermarks through the operators, and moves the clocks that go by
// them. Only with flush do they pass a cache that may hold output, and they never pass a paused release.
func (t *Task) propagate(flush bool) {
	f := &t.flow
	if (!f.lags && !f.relays) || t.Releasing() {
		return
	}
	horizon, moves := t.horizon(), f.moves
	for _, n := range f.nodes {
		n.in, n.held = horizon, NothingHeld
		for _, in := range n.inputs {
			if f.marked {
				n.in = min(n.in, in.watermark())
			}
		}
		for _, p := range n.parents {
			n.in, n.held = min(n.in, p.out), min(n.held, p.held)
		}
		if n.lags && t.err == nil {
			t.followWatermark(n)
		}
		if n.buffers && f.unflushed && flush {
			t.flushNode(n.ID)
		}
		if t.Releasing() {
			return
		}
		own := n.holds()
		if n.buffers && f.unflushed && !flush {
			own = min(own, n.out)
		}
		n.out, n.held = min(n.in-n.Grace, own), min(n.held-n.Grace, own)
		if len(n.timers.list) > 0 && n.in < t.streamTime {
			n.held = min(n.held, n.in) // Its timers have yet to fire for the time between.
		}
	}
	if t.moveStoreWatermarks(); !t.Releasing() {
		for _, n := range f.nodes {
			n.settled = min(n.out, n.held)
		}
	}
	if f.moves != moves {
		t.ran(0)
	}
}

// horizon is the latest event time that the task knows of. No watermark is taken past it, so that
// one which held while input was quiet says nothing about the records that come afterwards.
func (t *Task) horizon() int64 {
	latest := max(t.streamTime, *t.idleTime)
	for _, c := range t.eventClocks {
		if *c.seen < EndOfTime {
			latest = max(latest, *c.seen)
		}
	}
	return latest
}

func (t *Task) followWatermark(n *node) {
	for _, c := range n.clocks {
		if to := min(*c.seen, n.in, t.tablesReached(n, c)); to > *c.now {
			t.moveClock(c, to)
		}
	}
	if now := min(t.streamTime, n.in); now >= n.timers.due {
		t.beginUnprompted()
		t.fire(&n.timers, now)
	}
}

// tablesReached bounds a clock whose results may look up tables. A time that the task has seen itself needs
// no bound, as that record waited for them. But after a change of task count, another may have seen it.
func (t *Task) tablesReached(n *node, c *EventClock) int64 {
	reached := int64(math.MaxInt64)
	if len(n.tables) > 0 && *c.seen <= *t.Clock(AheadEntry) {
		for _, table := range n.tables {
			reached = min(reached, table.watermark())
		}
	}
	return reached
}

// holds returns the lowest time of a result that the node may yet release, if it has any and
// something waits for them. Its clock counts too, as it still takes records that far back.
func (n *node) holds() int64 {
	if n.oldest == nil || !n.Awaited {
		return NothingHeld
	}
	oldest := n.oldest()
	if oldest == NothingHeld {
		return oldest
	}
	return min(oldest, n.clock.Now()-n.Grace)
}

// behind reports whether a later watermark would close, expire or fire anything.
func (t *Task) behind() bool {
	if !t.flow.lags {
		return false
	}
	for _, s := range t.flow.lagging {
		if s.moved != nil && s.time < t.streamTime {
			return true
		}
	}
	return slices.ContainsFunc(t.eventClocks, func(c *EventClock) bool { return *c.seen > *c.now }) ||
		slices.ContainsFunc(t.flow.nodes, func(n *node) bool { return len(n.timers.list) > 0 && n.in < t.streamTime })
}

// Moves counts the changes of clocks that no record caused.
func (t *Task) Moves() int64 { return t.flow.moves }

// storeWatermark is the least watermark of the nodes that use a store.
type storeWatermark struct {
	time      int64
	committed *int64
	users     []*node
	moved     func()
	// latest is the time of the newest row that the store had when the task began.
	latest int64
}

// StoreWatermark returns the event time past which nothing in a store may expire. It is
// math.MaxInt64 if the store's own time will do. If moved is not nil it is called at each rise.
func (t *Task) StoreWatermark(store string, moved func()) *int64 {
	s := t.storeWatermark(store)
	if moved != nil {
		s.moved = moved
	}
	return &s.time
}

// StoreReaches says, while the operators are made, that a store has rows up to that time. If that is
// past the commit, as it can be under at-least-once, the store expires by its watermark.
func (t *Task) StoreReaches(store string, latest int64) { t.storeWatermark(store).latest = latest }

func (t *Task) storeWatermark(store string) *storeWatermark {
	s := t.flow.stores[store]
	if s == nil {
		s = &storeWatermark{time: math.MaxInt64, latest: -1, committed: t.Clock(storeEntry(store))}
		if t.flow.stores[store] = s; *s.committed >= 0 {
			s.time = *s.committed
		}
	}
	return s
}

// stateIsAhead reads AheadEntry, and drops it once it is out of date. What a commit with that entry
// reports may be true only of other tasks, so this one commits even if it gets no record.
func (t *Task) stateIsAhead() bool {
	ahead := t.Clock(AheadEntry)
	if t.changed = t.changed || *ahead >= 0; *ahead <= max(0, t.streamTime) {
		*ahead = -1
	}
	return *ahead >= 0
}

func (t *Task) wireStores() {
	f, ahead := &t.flow, t.stateIsAhead()
	for _, name := range slices.Sorted(maps.Keys(f.Stores)) {
		s := t.storeWatermark(name)
		lags := (ahead || s.latest > t.streamTime) && s.moved == nil
		for _, id := range f.Stores[name] {
			n := f.node(id)
			s.users = append(s.users, n)
			// A time to live follows asynchronous calls by itself, record by record.
			lags = lags || n.lags || n.delaysInput || (n.delay != notDelayed && len(f.Stores[name]) > 1 && s.moved == nil && !f.NoWatermarks)
		}
		if lags {
			*s.committed = max(0, *s.committed)
			s.time, f.lags, f.lagging = *s.committed, true, append(f.lagging, s)
		} else {
			s.time, *s.committed = math.MaxInt64, -1
		}
	}
}

func (t *Task) moveStoreWatermarks() {
	for _, s := range t.flow.lagging {
		before := s.time
		s.time = math.MaxInt64
		for _, n := range s.users {
			if s.time = min(s.time, max(0, n.in)); n.delaysInput {
				s.time = min(s.time, max(0, min(n.in-n.Grace, n.oldest())))
			}
		}
		if *s.committed = s.time; s.time > before && s.moved != nil && t.err == nil {
			t.beginUnprompted()
			s.moved()
		}
	}
}
