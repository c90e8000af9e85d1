package global

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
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

// retrier is the bounded retry of KIP-224.
type retrier struct {
	retries int
	wait    time.Duration
	timeout time.Duration // of an attempt; only reported
	timer   backoff.Timer // nil for the real one
	log     *slog.Logger
	count   atomic.Int64
}

// retry makes up to retries + 1 attempts.
func retry[T any](ctx context.Context, r *retrier, operation, topic string, attempt func() (T, error)) (T, error) {
	attempts := 0
	policy := backoff.WithContext(backoff.WithMaxRetries(backoff.NewConstantBackOff(r.wait), uint64(r.retries)), ctx)
	result, err := backoff.RetryNotifyWithTimerAndData(func() (T, error) {
		attempts++
		result, err := attempt()
		if _, again := errors.AsType[*timedOut](err); err != nil && !again {
			err = backoff.Permanent(err)
		}
		return result, err
	}, policy, func(err error, wait time.Duration) {
		r.count.Add(1)
		r.log.Warn("global state lookup timed out; retrying",
			"operation", operation, "topic", topic, "attempt", attempts, "retries", r.retries, "backoff", wait, "error", err)
	}, r.timer)

	if last, ok := errors.AsType[*timedOut](err); ok {
		return result, &TimeoutError{
			Operation: operation, Topic: topic, Partitions: last.partitions,
			Attempts: attempts, Retries: r.retries, Timeout: r.timeout, Err: last.last,
		}
	}
	if err != nil {
		return result, fmt.Errorf("%s of global topic %s: %w", operation, topic, err)
	}
	return result, nil
}
