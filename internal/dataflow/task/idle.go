package task

import (
	"errors"
	"math"
)

// ErrClosedForGood is the error for input to an app that has closed all its windows.
var ErrClosedForGood = errors.New("all windows have been closed for good, so any more records would be late")

// stragglerTime is how long, in milliseconds, an operator with no new records may keep others
// waiting for the results that it holds.
const stragglerTime = 10_000

// stillness times how long a number has not changed, within one quiet spell.
type stillness struct {
	begun               bool
	spell, value, since int64
}

// until notes the number, and returns for how long up to a moment it has been so, or -1 if it is new.
func (s *stillness) until(moment, value int64, a *Advice) int64 {
	if !s.begun || s.spell != a.Spell || s.value != value {
		*s = stillness{true, a.Spell, value, a.Now}
		return -1
	}
	return max(0, moment-s.since)
}

// followQuiet moves event time on where records have stopped doing so.
func (t *Task) followQuiet(a *Advice) {
	latest := max(t.streamTime, *t.Clock(AheadEntry))
	if latest < 0 || len(t.advancers) == 0 {
		return
	}
	// All that was written to the app's inputs before drained has been through the task.
	drained, records, caughtUp := int64(math.MaxInt64), int64(0), t.CaughtUp()
	for _, in := range t.inputs {
		if in.mark.Drained == nil {
			t.quiet.begun = false
			return
		}
		drained, records = min(drained, in.mark.Drained.At), records+in.records
		caughtUp = caughtUp && len(in.marks) == 0
	}
	quiet := t.quiet.until(drained, records, a)
	if !caughtUp {
		t.quiet.begun, quiet = false, -1
	}
	if quiet < 0 {
		t.quietFrom = max(latest, *t.idleTime)
	} else if timeout := t.flow.IdleTimeout; timeout > 0 && quiet >= timeout && t.quietFrom < EndOfTime {
		t.idle(t.quietFrom + quiet)
	}
	t.releaseStragglers(a, drained, quiet >= stragglerTime)
}

// idle moves event time to where the wall clock has led. Each node stays behind by its delay, so
// that a record which is in time for the first is in time for all.
func (t *Task) idle(reached int64) {
	if reached <= *t.idleTime {
		return
	}
	*t.idleTime = reached
	for _, in := range t.inputs {
		in.mark.Watermark = max(in.mark.Watermark, min(reached, in.mark.Held))
	}
	t.advanceEach(func(node int) int64 { return reached - t.flow.node(node).Delay }, false)
}

// releaseStragglers brings an operator whose records have stopped up to the time of the rest of the
// app, if another waits for what it holds. A quiet partition would otherwise stop that one for good.
func (t *Task) releaseStragglers(a *Advice, drained int64, quiet bool) {
	for _, n := range t.flow.nodes {
		if t.Releasing() || n.holds() == NothingHeld || n.clock.still.until(drained, n.clock.Seen(), a) < stragglerTime {
			continue
		}
		// Where no watermark guards the clocks, a task that has records goes by those.
		to := t.streamTime
		if quiet || t.flow.marked {
			to = max(to, a.Peers)
		}
		if quiet {
			to = max(to, *t.Clock(AheadEntry))
		}
		if to <= n.clock.Seen() {
			continue
		}
		feeds := map[int]bool{}
		for _, before := range t.flow.upstream(n) {
			feeds[before.ID] = true
		}
		t.advanceEach(func(node int) int64 {
			if feeds[node] {
				return to
			}
			return -1
		}, false)
	}
}

// CloseStages closes the windows of the nodes that are fewer than stages hops from the app's
// inputs, and has the next commit say so. Call it between steps; a failure shows in Err.
func (t *Task) CloseStages(stages int) {
	*t.Clock(closedEntry), t.changed = int64(stages), true
	t.advanceEach(t.closing(stages), true)
}

// closing gives the time that each node has seen once that many stages are closed.
func (t *Task) closing(stages int) func(node int) int64 {
	return func(node int) int64 {
		if t.flow.node(node).Hops < stages {
			return EndOfTime
		}
		return -1
	}
}

// ClosedStages returns the last number given to CloseStages, in this run or an earlier one, or 0.
func (t *Task) ClosedStages() int { return int(max(0, *t.Clock(closedEntry))) }
