package active

import (
	"time"

	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/sched"
	"github.com/freshet-go/freshet/internal/runtime/status"
)

// A seal waits for the asynchronous calls in flight, and none starts meanwhile. So a task that has
// had to wait then works for drainShare times as long, and for maxDrainGap at most.
const drainShare, maxDrainGap = 4, 5 * time.Second

// Sealed is a task's answer to a commit.
type Sealed struct {
	From *Task
	// Batch is nil if the task only retires.
	Batch *commit.Batch
	Work  status.Work
	// Retired is set if this is the task's last answer.
	Retired bool
}

// Seal implements sched.Task.
func (t *Task) Seal(urgency sched.Urgency) (s *Sealed, result sched.SealResult) {
	s, result = &Sealed{From: t}, sched.Declined
	t.use(func() (err error) {
		if t.task != nil {
			if result, err = t.drain(urgency); err != nil || result != sched.Sealed {
				return err
			}
			result = sched.Declined // unless all goes well
			if err := t.seal(s); err != nil {
				return err
			}
		}
		if result = sched.Sealed; urgency == sched.Last {
			s.Retired = true
		} else if s.Batch == nil {
			result = sched.Unchanged
		}
		return nil
	})
	return s, result
}

// drain forwards the asynchronous calls that have finished, and returns Sealed once none is left.
// It holds no worker while it waits.
func (t *Task) drain(urgency sched.Urgency) (sched.SealResult, error) {
	if err := t.task.Collect(); err != nil {
		return sched.Declined, err
	}
	now, busy := time.Now(), t.task.Busy()
	t.calling.Store(busy)
	switch draining := t.draining; {
	case busy && !draining && urgency == sched.Routine && now.Before(t.drainAfter):
		return sched.Declined, nil
	case busy && !draining:
		t.drainBegan = now
	case !busy && draining:
		t.drainAfter = now.Add(min(drainShare*now.Sub(t.drainBegan), maxDrainGap))
	}
	if t.draining = busy; !busy {
		return sched.Sealed, nil
	}
	// No worker is in the calls, so the watchdog does not time them.
	left := t.env.MaxStep - now.Sub(t.drainBegan)
	if left <= 0 {
		return sched.Declined, t.Stuck(false)
	}
	t.alarmAt = now.Add(left).UnixMilli()
	t.alarm.Reset(left)
	t.publish()
	return sched.Draining, nil
}

func (t *Task) seal(s *Sealed) (err error) {
	if s.Batch, err = commit.Seal(t.task, t.restored.Stores); s.Batch == nil {
		return err
	}
	for i, tp := range t.inputs {
		c := s.Batch.Offsets[tp]
		c.Epoch = t.epochs[i].commit(c.Offset)
		s.Batch.Offsets[tp] = c
	}
	s.Batch.Origin = &t.restored.Start.Origin
	s.Batch.Previous, t.committed = t.committed, s.Batch.Offsets
	s.Batch.Bytes += t.output.Bytes()
	s.Batch.Output, t.sealedOutput, t.output = t.output, t.output, nil
	now := t.publish()
	s.Work = status.Work{Now: t.totals(now), Before: t.counted, StreamTime: now.StreamTime}
	t.counted = s.Work.Now
	return t.awaitChangelogs(s.Batch)
}
