package progress

import (
	"fmt"
	"math"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
)

// Alignment keeps the tasks that read outside input near one another in event time. Results do not
// depend on it. It saves state, since nothing closes until the slowest has passed.
//
// The slowest task is never held, so some task can always go on.
type Alignment struct {
	// Span is how many milliseconds a task may be ahead of the slowest, and Slack how many records it
	// may take beyond that.
	Span, Slack int64
	// All aligns every such task with every other. Otherwise only those are aligned whose records meet
	// in an operator that depends on time, behind a repartition.
	All bool
}

// DefaultAlignment holds only a task that is far ahead both in time and in records. Between
// instances each turn costs a commit, which that many records make small.
var DefaultAlignment = Alignment{Span: time.Minute.Milliseconds(), Slack: 1_000_000}

// source is how far one aligned task has come.
type source struct {
	id       assign.TaskID
	group    int
	inputs   []record.TopicPartition
	frontier int64
	// local is set while the task itself says so. Otherwise its commits do.
	local bool
}

func (t *Tracker) findSources() {
	for sub, s := range t.flow.Subs {
		for p := range t.plan.Tasks[sub] {
			src := &source{id: assign.TaskID{Sub: sub, Partition: p}, frontier: -1}
			if !t.Alignment.All {
				src.group = s.Group
			}
			for _, tp := range t.plan.TaskPartitions(sub, p) {
				if t.flow.Channel(tp.Topic).Aligned(t.Alignment.All) {
					src.inputs = append(src.inputs, tp)
				}
			}
			if src.inputs != nil {
				t.sources, t.sourceOf[src.id] = append(t.sources, src), src
			}
		}
	}
}

// followSources takes the frontiers of the tasks that do not run here from their commits. Live
// input is always a little ahead of those, so a partition counts only if it has a backlog.
func (t *Tracker) followSources() {
	for _, src := range t.sources {
		if src.local {
			continue
		}
		r := t.reports[src.id]
		src.frontier = task.NoInput
		for _, tp := range src.inputs {
			if t.latest(func(s *sample) bool { return r.passed(s, tp) }) == nil {
				src.frontier = min(src.frontier, max(r.inputs[tp].Time, r.Frontier()))
			}
		}
	}
}

// Aligns reports whether a task takes part in alignment.
func (t *Tracker) Aligns(id assign.TaskID) bool { return t.sourceOf[id] != nil }

// Moved takes the frontier of a task that runs here.
func (t *Tracker) Moved(id assign.TaskID, frontier int64) {
	if src := t.sourceOf[id]; src != nil {
		src.frontier, src.local = frontier, true
	}
}

// Left says that a task no longer runs here. Its frontier stands until the next probe.
func (t *Tracker) Left(id assign.TaskID) {
	if src := t.sourceOf[id]; src != nil {
		src.local = false
	}
}

// slowest returns the task that sets another's ceiling, or nil.
func (t *Tracker) slowest(id assign.TaskID) (slowest *source) {
	own := t.sourceOf[id]
	if own == nil || t.flow.Subs[id.Sub].RunsAhead {
		return nil
	}
	for _, src := range t.sources {
		if src != own && src.group == own.group && src.frontier != task.NoInput && (slowest == nil || src.frontier < slowest.frontier) {
			slowest = src
		}
	}
	return slowest
}

// Ceiling returns the latest event time that a task may process, and whether a task that does not
// run here sets it.
func (t *Tracker) Ceiling(id assign.TaskID) (ceiling int64, remote bool) {
	switch slowest := t.slowest(id); {
	case slowest == nil || slowest.frontier > math.MaxInt64-t.Alignment.Span:
		return math.MaxInt64, false
	case slowest.frontier < 0:
		return -1, !slowest.local
	default:
		return slowest.frontier + t.Alignment.Span, !slowest.local
	}
}

// WhyHeld says what keeps a task from a record with that time, or returns "".
func (t *Tracker) WhyHeld(id assign.TaskID, next int64) string {
	if ceiling, _ := t.Ceiling(id); next <= ceiling {
		return ""
	}
	slowest := t.slowest(id)
	name := fmt.Sprintf("task %s on %v", slowest.id, slowest.inputs)
	if !slowest.local {
		name += " (not running here)"
	}
	if slowest.frontier < 0 {
		return name + " has yet to report its event time"
	}
	return fmt.Sprintf("its next record, at %s, is more than %s ahead of %s, which is at %s",
		task.FormatTime(next), time.Duration(t.Alignment.Span)*time.Millisecond, name, task.FormatTime(slowest.frontier))
}
