package task

import "math"

// NoInput is the frontier of a task with nothing left to process.
const NoInput = math.MaxInt64

// leadSteps is how finely a task remembers when it passed which time.
const leadSteps = 16

// milestone is the event time that the aligned inputs had reached after a number of records.
type milestone struct{ records, time int64 }

// HoldAbove keeps the task from a record of its aligned inputs whose time is above ceiling, once it
// has taken slack records from above there. Sparse input thus runs on, as its state is small.
func (t *Task) HoldAbove(ceiling, slack int64) {
	if slack > 0 && t.timeBefore(slack) <= ceiling {
		ceiling = math.MaxInt64
	}
	for _, in := range t.inputs {
		if in.Aligned {
			in.ceiling = ceiling
		}
	}
}

// timeBefore returns about the time that the aligned inputs had reached that many records ago, or -1.
func (t *Task) timeBefore(records int64) int64 {
	now := milestone{time: -1}
	for _, in := range t.inputs {
		if in.Aligned {
			now = milestone{now.records + in.records, max(now.time, in.time)}
		}
	}
	if n := len(t.milestones); n == 0 || now.records-t.milestones[n-1].records > records/leadSteps {
		t.milestones = append(t.milestones, now)
	}
	for len(t.milestones) > 1 && now.records-t.milestones[1].records >= records {
		t.milestones = t.milestones[1:]
	}
	if now.records-t.milestones[0].records < records {
		return -1
	}
	return t.milestones[0].time
}

// Held returns the time of the next record, and whether HoldAbove keeps the task from it.
func (t *Task) Held() (time int64, held bool) {
	in := t.earliest(anyInput)
	if in == nil {
		return -1, false
	}
	return in.headTime, in.headTime > in.ceiling
}

// ShareFrontier returns the lowest time that the aligned inputs with records left have reached, or
// NoInput, and has the next commit tell other instances. That counts each one's next record: else
// before a gap in time every task would wait for the others.
func (t *Task) ShareFrontier() int64 {
	frontier := int64(NoInput)
	for _, in := range t.inputs {
		if in.Aligned && (in.loaded || in.Lag() != 0) {
			frontier = min(frontier, in.frontier())
		}
	}
	if frontier != NoInput {
		t.raise(frontierEntry, frontier)
	}
	return frontier
}

// ShareBound has the next commit tell other instances not to wait for the task in this generation
// of the group, if it has had all the input that a bounded run gives it.
func (t *Task) ShareBound(generation int32) {
	awaited := false
	for _, in := range t.inputs {
		if in.limit != math.MaxInt64 && in.next < in.limit {
			return
		}
		awaited = awaited || (in.limit != math.MaxInt64 && (in.Aligned || t.flow.relays))
	}
	if awaited {
		t.raise(boundEntry, int64(generation))
	}
}

func (t *Task) raise(clock string, to int64) {
	if c := t.Clock(clock); to > *c {
		*c, t.changed = to, true
	}
}
