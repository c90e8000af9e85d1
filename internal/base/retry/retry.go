// Package retry repeats a call that fails for a passing reason.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// Policy says which failures are tried again, how soon and how often.
type Policy struct {
	// Retriable reports whether another attempt may succeed. It is required.
	Retriable func(error) bool
	// Wait is the time between attempts. If MaxWait is longer, it grows towards that, with jitter.
	Wait, MaxWait time.Duration
	// WaitAfter, if set, may name another wait for a failure. It returns 0 for the usual one.
	WaitAfter func(error) time.Duration
	// Attempts bounds the calls, unless it is 0.
	Attempts int64
	// OnRetry, if set, is told of each failure that will be tried again. Attempts count from 1.
	OnRetry func(err error, attempt int64)
	// Timer, if set, stands for the clock.
	Timer backoff.Timer
}

// Interrupted is Do's error once its context has ended.
type Interrupted struct {
	// Err is the context's error.
	Err error
	// Last is the last failure before the context ended, or nil if there was none.
	Last error
}

func (e *Interrupted) Error() string {
	if e.Last == nil {
		return e.Err.Error() + " before any answer came"
	}
	return e.Err.Error() + "; last failure: " + e.Last.Error()
}

// Unwrap returns the context's error and the last failure.
func (e *Interrupted) Unwrap() []error {
	if e.Last == nil {
		return []error{e.Err}
	}
	return []error{e.Err, e.Last}
}

// Do calls try, at least once, until it succeeds. It returns a failure as it is if that is not
// retriable or was the last attempt's, and an *Interrupted if ctx ends first.
func (p Policy) Do(ctx context.Context, try func() error) error {
	s := &schedule{Policy: p, BackOff: p.Waits()}
	interrupted := true
	err := backoff.RetryNotifyWithTimer(func() error {
		s.attempt++
		err := try()
		if err == nil || ctx.Err() != nil {
			return err // a failure now most likely says only that ctx has ended
		}
		if s.last = err; !p.Retriable(err) || s.attempt == p.Attempts {
			interrupted = false
			return backoff.Permanent(err)
		}
		return err
	}, backoff.WithContext(s, ctx), func(err error, _ time.Duration) {
		if p.OnRetry != nil {
			p.OnRetry(err, s.attempt)
		}
	}, p.Timer)
	if err != nil && interrupted && ctx.Err() != nil {
		return &Interrupted{Err: ctx.Err(), Last: s.last}
	}
	return err
}

// Waits are the times between attempts.
type Waits = backoff.BackOff

// Waits is for a caller whose attempts Do cannot express.
func (p Policy) Waits() Waits {
	if p.MaxWait <= p.Wait {
		return backoff.NewConstantBackOff(p.Wait)
	}
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(p.Wait), backoff.WithMaxInterval(p.MaxWait), backoff.WithMaxElapsedTime(0))
}

// schedule is the state of one call of Do.
type schedule struct {
	Policy
	backoff.BackOff
	attempt int64
	last    error
}

func (s *schedule) NextBackOff() time.Duration {
	if s.WaitAfter != nil {
		if wait := s.WaitAfter(s.last); wait > 0 {
			return wait
		}
	}
	return s.BackOff.NextBackOff()
}
