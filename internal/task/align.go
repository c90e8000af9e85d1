package task

import "math"

// NoInput is the frontier of a task with nothing left to process.
const NoInput = math.MaxInt64

const (
	frontierClock = "~next" // the highest frontier so far
	boundClock    = "~end"  // the group's generation in which the task was at a bounded run's end
)

// HoldAbove keeps the task from a record of this input whose time is above ceiling.
func (in *Input) HoldAbove(ceiling int64) { in.ceiling = ceiling }

// Frontier is the event time that the input has reached: that of its next record, if that is known
// and later. It is -1 before the first.
func (in *Input) Frontier() int64 {
	switch {
	case in.loaded:
		return max(in.time, in.headTime)
	case in.Lag() == 0:
		return NoInput
	}
	return in.time
}

// Held returns the time of the next record, and whether HoldAbove keeps the task from it.
func (t *Task) Held() (time int64, held bool) {
	var best *Input
	for _, in := range t.inputs {
		if in.loaded && (best == nil || in.headTime < best.headTime) {
			best = in
		}
	}
	if best == nil {
		return -1, false
	}
	return best.headTime, best.headTime > best.ceiling
}

// ShareFrontier has the next commit tell other instances the task's frontier. A partition's own
// time would not do: before a gap in time, every task would wait for the others.
func (t *Task) ShareFrontier(frontier int64) { t.raise(frontierClock, frontier) }

// ShareBound has the next commit tell other instances not to wait for the task, in this generation
// of the group, since a bounded run leaves the rest of its input alone.
func (t *Task) ShareBound(generation int32) { t.raise(boundClock, int64(generation)) }

func (t *Task) raise(clock string, to int64) {
	if c := t.Clock(clock); to > *c {
		*c, t.changed = to, true
	}
}

// FrontierOf returns the frontier, as of a commit, of a partition that has input left.
func FrontierOf(metadata string, generation int32) int64 {
	time, clocks := DecodeMetadata(metadata)
	if bound, ok := clocks[boundClock]; ok && bound == int64(generation) {
		return NoInput
	}
	if next, ok := clocks[frontierClock]; ok {
		return max(time, next)
	}
	return time
}
