package engine

import (
	"errors"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// stalls times how long failures have kept an instance from progress. Each record and timer that
// meets an outage is also timed by itself, since other work's commits are no progress for it.
type stalls struct {
	timeout     time.Duration
	since       time.Time // of the first failure after the last progress
	idleRetries int       // failed writes that followed idling, since the last work
	outages     map[outageSite]stall
}

// achieved is what a session got done.
type achieved struct{ worked, idled, writeFailed bool }

// maxIdleRetries bounds the retries of a rare timer whose writes all fail, between which the app idles.
const maxIdleRetries = 3

// outageSite is an input partition, or the timers of one period in a task.
type outageSite struct {
	record.TopicPartition
	period int64
}

type stall struct {
	offset      int64
	since, last time.Time
}

// rejoinTime is generous for the way from a failure to the same tasks running again.
const rejoinTime = time.Minute

func newStalls(timeout time.Duration) *stalls {
	return &stalls{timeout: timeout, outages: map[outageSite]stall{}}
}

// progressed takes what each session achieved, in turn, and reports whether it counts as progress.
func (s *stalls) progressed(a achieved) bool {
	if a.worked {
		s.idleRetries = 0
	} else if a.idled && a.writeFailed {
		s.idleRetries++
		return s.idleRetries <= maxIdleRetries
	}
	return a.worked || a.idled
}

// note takes the error that ended a session, and whether that session had made progress. It reports
// whether the failure continues an earlier one, and then for how long that has gone on.
func (s *stalls) note(err error, progress bool, now time.Time) (stalled time.Duration, again bool) {
	if again = !progress && !s.since.IsZero(); !again {
		s.since = now
	}
	stalled = now.Sub(s.since)
	o, ok := errors.AsType[*task.Outage](err)
	if !ok {
		return stalled, again
	}
	key := outageSite{o.At.TopicPartition, o.Period}
	before, same := s.outages[key]
	if same = same && before.offset == o.At.Offset; o.At.Topic == "" {
		// A timer has no offset to show that it has since worked in another session or elsewhere.
		// If it had kept failing, it would have done so sooner.
		late := now.Sub(before.last) - time.Duration(max(o.Period, 0))*time.Millisecond - rejoinTime
		same = same && !o.Worked && late < s.timeout
	}
	if !same {
		before.since = now
	}
	s.outages[key] = stall{o.At.Offset, before.since, now}
	return max(stalled, now.Sub(before.since)), again || same
}
