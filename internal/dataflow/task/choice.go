package task

import (
	"math"
	"slices"
)

// pick returns the input whose head is to be processed next, or nil if the task must wait. That is
// the head with the lowest time, a table's before a stream's that looks it up.
func (t *Task) pick() *Input {
	var best *Input
	wait := false
	for _, in := range t.inputs {
		loaded := in.loaded || in.load()
		if in.next >= in.markAt {
			in.passMarks()
		}
		if !loaded {
			wait = in.holdsUp() || wait
		} else if best == nil || in.before(best) {
			best = in
		}
	}
	if best != nil && (t.flow.byWriteOrder != nil || best.siblings != nil && best.undated()) {
		t.placeTables()
		best = t.earliest(anyInput)
	}
	switch {
	case wait || t.err != nil || best == nil:
		return nil
	case best.free():
		return best
	case t.flow.raced:
		return t.pickAround()
	}
	return nil
}

// pickAround chooses among the later heads while the first must wait. Watermarks keep clocks from
// minding that, but none may pass a peer, nor a table a record that is to look it up: unless a lookup
// waits for it elsewhere, as the two could then wait for ever.
func (t *Task) pickAround() *Input {
	passes := func(in *Input, among func(other *Input) bool) bool {
		return slices.ContainsFunc(t.inputs, func(other *Input) bool { return other.loaded && other.before(in) && among(other) })
	}
	if in := t.earliest(func(in *Input) bool {
		return in.free() && !passes(in, func(other *Input) bool {
			return slices.Contains(other.tables, in) || slices.Contains(in.Peers, other.Topic)
		})
	}); in != nil {
		return in
	}
	return t.earliest(func(in *Input) bool {
		return in.FeedsLookup && in.free() && !passes(in, func(other *Input) bool {
			return slices.Contains(in.Yields, other.Topic) || slices.Contains(in.Peers, other.Topic) && other.awaitedTable() == nil && other.doubtedPeer() != nil
		})
	})
}

func (in *Input) before(other *Input) bool {
	if in.headTime != other.headTime {
		return in.headTime < other.headTime
	}
	if in.ByWriteOrder && other.ByWriteOrder {
		return in.head.Time < other.head.Time
	}
	return in.Rank < other.Rank || (in.siblings != nil && in.Topic == other.Topic && in.head.Time < other.head.Time)
}

func anyInput(*Input) bool { return true }

// earliest returns the input with the first head among those that pass a test, or nil.
func (t *Task) earliest(test func(*Input) bool) (best *Input) {
	for _, in := range t.inputs {
		if in.loaded && (best == nil || in.before(best)) && (in.siblings == nil || !in.yieldsToSibling()) && test(in) {
			best = in
		}
	}
	return best
}

// free reports whether neither alignment nor another input keeps the task from this input's head.
func (in *Input) free() bool {
	return in.headTime <= in.ceiling && (in.tables == nil || in.awaitedTable() == nil) && (in.peers == nil || in.doubtedPeer() == nil) &&
		(in.siblings == nil || in.doubtedSibling() == nil)
}

// doubtedPeer returns an empty input that may have a record to go before this one's head, or nil.
// Its lag does not settle that: its last fetch may have been answered before the head was written.
func (in *Input) doubtedPeer() *Input {
	for _, peer := range in.peers {
		if !peer.loaded && peer.next < peer.limit && (peer.time <= in.headTime || !peer.sharesClock(in)) && !peer.covers(in) {
			return peer
		}
	}
	return nil
}

// awaitedTable returns an input that has yet to bring a table up to the head's time, or nil. One
// that has had all that was written before the head is as far as it can be.
func (in *Input) awaitedTable() *Input {
	if in.task.MaxIdle < 0 {
		return nil
	}
	for _, table := range in.tables {
		if !table.hasReached(in) {
			return table
		}
	}
	return nil
}

func (in *Input) hasReached(stream *Input) bool {
	switch m := &in.mark; {
	case !in.raced():
		return !in.loaded || !in.before(stream)
	case stream.HeldTable:
		// The input may have passed the head's time with the results that this makes due still to come.
		return m.Drained != nil && stream.head.Offset < m.Drained.QuietEnds[stream.TopicPartition]
	default:
		return in.covers(stream)
	}
}

// covers reports whether the input, by its mark, has had all that must go before another's head.
func (in *Input) covers(other *Input) bool {
	if m := &in.mark; in.covered.other != other || in.covered.moment != m.Drained {
		if in.covered = (coverage{other: other, moment: m.Drained}); m.Drained != nil {
			in.covered.end = m.Drained.Before[other.TopicPartition]
		}
	}
	return (in.mark.Reached > other.headTime && in.sharesClock(other)) || other.head.Offset < in.covered.end
}

// coverage remembers where another input ended before a moment, to save a lookup for each record.
type coverage struct {
	other  *Input
	moment *Moment
	end    int64
}

// clearWay passes on what the input's head must not overtake.
func (t *Task) clearWay(in *Input) {
	for _, n := range in.flushFirst {
		t.flushNode(n.ID)
	}
	if in.HeldTable && t.flow.tablesMoved {
		t.flushAll()
	}
}

// holdsUp reports whether the task should wait for this empty input, by max.task.idle.ms.
func (in *Input) holdsUp() bool {
	t := in.task
	if t.MaxIdle < 0 || in.next >= in.limit {
		return false
	}
	if in.Lag() != 0 {
		return true
	}
	if in.idleSince < 0 {
		in.idleSince = t.now
	}
	return t.now-in.idleSince < t.MaxIdle
}

// WakeAt is the wall-clock time at which the task needs a Step even without new input, or
// math.MaxInt64.
func (t *Task) WakeAt() int64 {
	at, buffered := t.timers.wall.due, t.earliest(anyInput) != nil
	for _, in := range t.inputs {
		if buffered && !in.loaded && in.idleSince >= 0 && t.now-in.idleSince < t.MaxIdle {
			at = min(at, in.idleSince+min(t.MaxIdle, math.MaxInt64-in.idleSince))
		}
	}
	return at
}
