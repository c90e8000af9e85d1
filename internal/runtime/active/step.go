package active

import (
	"math"
	"time"

	"github.com/freshet-go/freshet/internal/runtime/sched"
)

// A step's length in records adapts, so that it takes about stepTime: long enough to make its
// overhead small, and short enough that tasks take turns and output leaves soon.
const (
	stepTime                       = 2 * time.Millisecond
	firstStepSize, largestStepSize = 16, 8192
	// searchStepSize keeps commits short while records are sent singly.
	searchStepSize = 64
)

// Step implements sched.Task.
func (t *Task) Step(cacheBytes int64) (o sched.Outcome) {
	t.use(func() error {
		began := time.Now()
		if t.task == nil {
			if err := t.open(began); err != nil {
				return err
			}
		}
		if t.env.Search.Active() {
			t.stepSize = min(t.stepSize, searchStepSize)
		}
		changed := t.task.Changed()
		t.task.SetCacheLimit(cacheBytes)
		t.takeArrivals()
		t.env.Poller.BeforeStep(t.ID(), t.task)
		n, err := t.task.Step(began.UnixMilli(), t.stepSize)
		if err != nil {
			return err
		}
		t.env.Poller.AfterStep(t.ID(), t.task)
		t.calling.Store(t.task.Busy())
		o = sched.Outcome{
			More: n >= t.stepSize || t.task.StepFull(), KeepsTurn: t.task.InLargeBatch(),
			Worked: n > 0 || (t.task.Changed() && !changed), Changed: t.task.Changed(), WantsCommit: t.task.WantsCommit(),
			CaughtUp: t.task.CaughtUp(), PendingBytes: t.task.PendingBytes() + t.output.Bytes(), FlushBytes: t.task.FlushBytes(),
		}
		now := time.Now()
		if took := now.Sub(began); took > 4*stepTime {
			t.stepSize = max(1, t.stepSize/2)
		} else if took < stepTime && n >= t.stepSize {
			t.stepSize = min(2*t.stepSize, largestStepSize)
		}
		// An alarm that rang a moment early by the wall clock must be set again.
		if at := min(t.task.WakeAt(), t.publishBy(now)); at != t.alarmAt || (at != math.MaxInt64 && !o.More) {
			t.alarmAt = at
			t.alarm.Reset(time.Duration(min(at-now.UnixMilli(), math.MaxInt32)) * time.Millisecond)
		}
		return nil
	})
	return o
}

// Refresh implements sched.Task. A paused task still shows its lag.
func (t *Task) Refresh() {
	t.use(func() error {
		if t.task != nil {
			t.takeArrivals()
			t.publish()
		}
		return nil
	})
}
