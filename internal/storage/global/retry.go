package global

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/base/retry"
)

// The operations that a TimeoutError names.
const (
	opPartitions = "list partitions"
	opEnds       = "fetch end offsets"
	opStarts     = "fetch start offsets"
)

// TimeoutError says that every attempt to look up a global topic timed out.
type TimeoutError struct {
	// Operation is "list partitions", "fetch end offsets" or "fetch start offsets".
	Operation string
	Topic     string
	// Partitions are those whose offsets the last attempt lacked.
	Partitions []int32
	// Attempts is how many were made: Retries + 1.
	Attempts int
	// Retries is the setting retries.
	Retries int
	// Timeout is how long each attempt lasted: default.api.timeout.ms.
	Timeout time.Duration
	// Err is the last failure within the last attempt.
	Err error
}

func (e *TimeoutError) Error() string {
	where, attempts := "", "attempts"
	if len(e.Partitions) > 0 {
		where = " (" + namePartitions(e.Partitions) + ")"
	}
	if e.Attempts == 1 {
		attempts = "attempt"
	}
	return fmt.Sprintf("could not %s of global topic %s%s: timed out after %d %s (retries=%d, default.api.timeout.ms=%d): %v; check the brokers, or raise one of the two settings",
		e.Operation, e.Topic, where, e.Attempts, attempts, e.Retries, e.Timeout.Milliseconds(), e.Err)
}

// Unwrap returns the last failure.
func (e *TimeoutError) Unwrap() error { return e.Err }

func namePartitions(partitions []int32) string {
	const shown = 8
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(partitions[:min(len(partitions), shown)]), "[]"), " ", ", ")
	switch n := len(partitions); {
	case n == 1:
		return "partition " + list
	case n > shown:
		return fmt.Sprintf("partitions %s and %d more", list, n-shown)
	}
	return "partitions " + list
}

// timedOut is an attempt that ran out of time. No other failure is retried.
type timedOut struct {
	partitions []int32
	last       error
}

func (e *timedOut) Error() string { return "timed out: " + e.last.Error() }

func isTimeout(err error) bool {
	_, ok := errors.AsType[*timedOut](err)
	return ok
}

// retrier is the bounded retry of KIP-224.
type retrier struct {
	policy  retry.Policy
	timeout time.Duration // of an attempt; only reported
	log     *slog.Logger
	count   atomic.Int64
}

// withRetries makes up to retries + 1 attempts.
func withRetries[T any](ctx context.Context, r *retrier, operation, topic string, attempt func() (T, error)) (result T, err error) {
	policy, retries := r.policy, int(r.policy.Attempts-1)
	policy.OnRetry = func(err error, attempt int64) {
		r.count.Add(1)
		r.log.Warn("global state lookup timed out; retrying",
			"operation", operation, "topic", topic, "attempt", attempt, "retries", retries, "backoff", policy.Wait, "error", err)
	}
	err = policy.Do(ctx, func() (err error) {
		result, err = attempt()
		return err
	})
	if interrupted, ok := errors.AsType[*retry.Interrupted](err); ok {
		err = interrupted.Err
	}
	if last, ok := errors.AsType[*timedOut](err); ok {
		return result, &TimeoutError{
			Operation: operation, Topic: topic, Partitions: last.partitions,
			Attempts: retries + 1, Retries: retries, Timeout: r.timeout, Err: last.last,
		}
	}
	if err != nil {
		return result, fmt.Errorf("%s of global topic %s: %w", operation, topic, err)
	}
	return result, nil
}
