package active

import (
	"math"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/status"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// publishInterval is how old a task's snapshot may be, unless a callback holds the task up.
const publishInterval = 50 * time.Millisecond

func (t *Task) publish() *task.Status {
	s := new(t.task.Status())
	t.snapshot.Store(s)
	t.published = time.Now()
	return s
}

// publishBy publishes a snapshot if one is due, or else returns when it will be, in Unix milliseconds.
func (t *Task) publishBy(now time.Time) int64 {
	if due := t.published.Add(publishInterval); now.Before(due) {
		return due.UnixMilli() + 1
	}
	t.publish()
	return math.MaxInt64
}

// Status implements status.Holder.
func (t *Task) Status() status.Task {
	return status.Task{ID: t.ID(), Role: status.RoleActive, Status: *t.snapshot.Load(), Busy: t.watchdog.busy(), HeldBack: t.env.Poller.WhyHeld(t.ID())}
}

// Profile implements status.Profiled.
func (t *Task) Profile(passed time.Duration) {
	if t.watchdog.since.Load() != 0 || t.blocked.Load() {
		t.ticks.Add(int64(passed))
	}
}

// Readable implements status.Holder.
func (t *Task) Readable(store string, _ bool) (*state.Partition, error) {
	i := slices.IndexFunc(t.restored.Stores, func(s commit.Store) bool { return s.Spec.Name == store })
	return t.restored.Stores[i].Part, nil
}

// SetApplied takes the offsets of a commit whose writes have reached the stores.
func (t *Task) SetApplied(offsets commit.Offsets) { t.applied.Store(&offsets) }

// Applied implements status.Holder.
func (t *Task) Applied() commit.Offsets { return *t.applied.Load() }

// Waiting implements progress.Runner.
func (t *Task) Waiting() string { return t.snapshot.Load().Waiting }

// InCallback implements sched.Task.
func (t *Task) InCallback() bool { return t.watchdog.busy() > 0 || t.calling.Load() }

func (t *Task) totals(s *task.Status) status.Totals {
	totals := status.Totals{Produced: s.Produced, Dropped: map[string]int64{}}
	s.AddDropped(totals.Dropped)
	for _, in := range s.Inputs {
		if t.env.Internal[in.Topic] || graph.IsRouted(in.Topic) {
			totals.Repartitioned += in.Records
		} else {
			totals.Processed += in.Records
		}
	}
	return totals
}
