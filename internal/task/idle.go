package task

import "errors"

// The task's own clocks. No store can have such a name.
const (
	idleClock   = "~idle"   // the event time that the wall clock has led to
	closedClock = "~closed" // the number of stages that CloseStages has done
)

// ErrClosedForGood is the error for input to an app that has closed all its windows.
var ErrClosedForGood = errors.New("all windows have been closed for good, so any more records would be late")

// Quiet is evidence that a task has had no input. Times are milliseconds of the caller's clock.
type Quiet struct {
	// Until is a time before which all that was written to the app's inputs has been through the task.
	Until, Now int64
	// Spell changes whenever the time since the last evidence must not count, as after an outage.
	Spell int64
}

// quietSpell is a stretch of time with no record.
type quietSpell struct {
	begun                       bool
	spell, records, since, from int64
}

// Idle moves the operators' clocks on by the length of the quiet spell, once that is at least
// timeout. Each node stays behind by its delay, so that nothing held back upstream is late for it.
// Call it between steps; a failure shows in Err.
func (t *Task) Idle(q Quiet, timeout int64, delay []int64) {
	if t.streamTime < 0 || len(t.advancers) == 0 {
		return
	}
	var records int64
	for _, in := range t.inputs {
		records += in.records
	}
	s, reached := &t.quiet, t.Clock(idleClock)
	if !s.begun || s.spell != q.Spell || s.records != records || !t.CaughtUp() {
		*s = quietSpell{begun: t.CaughtUp(), spell: q.Spell, records: records, since: q.Now, from: max(t.streamTime, *reached)}
		return
	}
	if length := q.Until - s.since; length >= timeout && s.from < EndOfTime && s.from+length > *reached {
		*reached = s.from + length
		t.advanceEach(func(node int) int64 { return *reached - delay[node] })
	}
}

// CloseStages closes the windows of the nodes that are fewer than stages hops from the app's
// inputs, and has the next commit say so. Call it between steps; a failure shows in Err.
func (t *Task) CloseStages(stages int, hops []int) {
	*t.Clock(closedClock), t.changed = int64(stages), true
	t.advanceEach(func(node int) int64 {
		if hops[node] < stages {
			return EndOfTime
		}
		return -1
	})
}

// ClosedStages returns the last number given to CloseStages, in this run or an earlier one, or 0.
func (t *Task) ClosedStages() int { return int(max(0, *t.Clock(closedClock))) }

// ClosedStagesOf is ClosedStages as of a commit.
func ClosedStagesOf(metadata string) int {
	_, clocks := DecodeMetadata(metadata)
	return int(max(0, clocks[closedClock]))
}
