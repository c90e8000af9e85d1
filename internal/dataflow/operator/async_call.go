package operator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/freshet-go/freshet/internal/base/codec"
)

// Each wait between attempts is twice the last, up to callMaxGrowth times the first, give or take
// callJitter of itself.
const (
	callMaxGrowth = 16
	callJitter    = 0.25
)

// CallPolicy is how long each attempt at a call may take, and how it is retried.
type CallPolicy struct {
	Timeout   time.Duration
	Retries   int
	FirstWait time.Duration
}

// Longest is the most that one record's attempts and waits can take.
func (p CallPolicy) Longest() time.Duration {
	total, wait := p.Timeout, p.FirstWait
	for range p.Retries {
		total += p.Timeout + wait + time.Duration(float64(wait)*callJitter)
		wait = min(2*wait, callMaxGrowth*p.FirstWait)
	}
	return total
}

func (p CallPolicy) backoff(wait bool) backoff.BackOff {
	if !wait || p.Retries == 0 {
		return backoff.WithMaxRetries(&backoff.ZeroBackOff{}, uint64(p.Retries))
	}
	return backoff.WithMaxRetries(backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(p.FirstWait), backoff.WithMultiplier(2), backoff.WithRandomizationFactor(callJitter),
		backoff.WithMaxInterval(callMaxGrowth*p.FirstWait), backoff.WithMaxElapsedTime(0),
	), uint64(p.Retries))
}

// Permanent is an error that another attempt would not mend.
type Permanent struct{ Err error }

func (p Permanent) Error() string { return p.Err.Error() }
func (p Permanent) Unwrap() error { return p.Err }

// callWith calls f until it succeeds or the policy gives up. A panic is not retried.
func callWith[K, V, R any](ctx context.Context, p CallPolicy, wait bool, f func(context.Context, K, V) (R, error), k K, v V) (R, error) {
	attempts := 0
	result, err := backoff.RetryWithData(func() (result R, err error) {
		if ctx.Err() != nil {
			return result, backoff.Permanent(context.Cause(ctx))
		}
		attempts++
		limited, cancel := context.WithTimeout(ctx, p.Timeout)
		defer cancel()
		if err = func() (err error) {
			defer codec.Recover(&err)
			result, err = f(limited, k, v)
			return err
		}(); err == nil {
			return result, nil
		}
		if limited.Err() != nil && ctx.Err() == nil {
			err = fmt.Errorf("no result within the CallTimeout of %s: %w", p.Timeout, err)
		}
		_, panicked := errors.AsType[*codec.Panic](err)
		if _, permanent := errors.AsType[Permanent](err); permanent || panicked {
			err = backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithContext(p.backoff(wait), ctx))
	if err != nil && attempts > 1 {
		err = fmt.Errorf("after %d attempts: %w", attempts, err)
	}
	return result, err
}
