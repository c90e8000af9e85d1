package active

import (
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/runtime/failure"
)

// watchdog times a task's own code. The group's heartbeats go on while that hangs, and would keep
// its partitions here for ever.
type watchdog struct {
	limit   time.Duration
	timer   *time.Timer
	since   atomic.Int64 // in Unix nanoseconds, or 0 while the task is not running
	closing atomic.Bool
}

func newWatchdog(limit time.Duration, stuck func(closing bool)) *watchdog {
	w := &watchdog{limit: limit}
	w.timer = time.AfterFunc(math.MaxInt64, func() { stuck(w.closing.Load()) })
	w.timer.Stop()
	return w
}

func (w *watchdog) start() {
	w.since.Store(time.Now().UnixNano())
	w.timer.Reset(w.limit)
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.since.Store(0)
}

func (w *watchdog) busy() time.Duration {
	if since := w.since.Load(); since != 0 {
		return time.Since(time.Unix(0, since))
	}
	return 0
}

// Stuck is the error for a task whose code does not return, from a step or from closing.
func (t *Task) Stuck(closing bool) error {
	if closing {
		return fmt.Errorf("%w: task %s, which reads %v, did not close within max.poll.interval.ms or the stop timeout; give slow calls in OnClose a timeout",
			failure.ErrStuck, t.ID(), t.inputs)
	}
	return fmt.Errorf("%w: task %s, which reads %v, has not returned for over max.poll.interval.ms=%d; give slow calls a timeout, or raise that setting",
		failure.ErrStuck, t.ID(), t.inputs, t.env.MaxStep.Milliseconds())
}
