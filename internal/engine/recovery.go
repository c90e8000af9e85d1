package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/await"
	"github.com/freshet-go/freshet/internal/fetch"
	"github.com/freshet-go/freshet/internal/group"
	"github.com/freshet-go/freshet/internal/kafka"
	"github.com/freshet-go/freshet/internal/produce"
	"github.com/freshet-go/freshet/internal/record"
	"github.com/freshet-go/freshet/internal/restore"
	"github.com/freshet-go/freshet/internal/task"
	"github.com/freshet-go/freshet/serde"
)

// setback is a failure that a new session may well not meet. Any other error ends the run.
type setback struct{ error }

func (s setback) Unwrap() error { return s.error }

// ifPassing marks err as a setback if it is of a kind that passes by itself.
func ifPassing(err error) error {
	for _, passing := range []error{
		context.DeadlineExceeded, group.ErrLost, produce.ErrTimeout, fetch.ErrRecreated, fetch.ErrTruncated,
		kerr.OffsetOutOfRange, restore.ErrRewound,
	} {
		if errors.Is(err, passing) && !kafka.Denied(err) {
			return setback{err}
		}
	}
	// A broker that hangs up on a new connection may be restarting.
	_, hungUp := errors.AsType[*kgo.ErrFirstReadEOF](err)
	if hungUp || kafka.Retriable(err) || (err != nil && produce.Fenced(err)) {
		return setback{err}
	}
	return err
}

// unlessLasting marks a failed write or commit as a setback unless it is known to last. Brokers
// have many ways to say that a transaction went wrong.
func unlessLasting(err error) error {
	if err == nil || kafka.Denied(err) {
		return err
	}
	for _, lasting := range []error{produce.ErrRejected, kerr.FencedInstanceID, kerr.OffsetMetadataTooLarge, kerr.InvalidTopicException} {
		if errors.Is(err, lasting) {
			return err
		}
	}
	return setback{err}
}

// recoverable reports whether a new session should follow err. If a record met an outage, it also
// gives that record's position.
func recoverable(err error) (at record.Position, ok bool) {
	if e, isRecord := errors.AsType[*task.RecordError](err); isRecord {
		at = e.Position
	}
	_, ok = errors.AsType[setback](err)
	return at, ok || errors.Is(err, serde.ErrOutage)
}

// runSessions runs one session after another, for as long as they end in setbacks and have made
// progress within task.timeout.ms.
func (e *Engine) runSessions(r run) error {
	wait := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(50*time.Millisecond), backoff.WithMaxInterval(3*time.Second), backoff.WithMaxElapsedTime(0))
	stuckAt := map[record.TopicPartition]int64{}
	for since := time.Now(); ; {
		s := newSession(e, r)
		err := s.run()
		at, ok := recoverable(err)
		if !ok || r.stop.Err() != nil || r.hard.Err() != nil {
			return err
		}
		// A disk's error can look like a network's, but no new session mends it.
		if err := e.db.Err(); err != nil {
			return err
		}
		// Other records' commits are no progress for one that fails again, even in turn with others.
		if offset, seen := stuckAt[at.TopicPartition]; s.healthy.Load() && (at.Topic == "" || !seen || offset != at.Offset) {
			since = time.Now()
			wait.Reset()
		}
		if stuckAt[at.TopicPartition] = at.Offset; time.Since(since) >= e.settings.taskTimeout {
			return fmt.Errorf("no progress within task.timeout.ms=%d: %w", e.settings.taskTimeout.Milliseconds(), err)
		}
		e.log.Warn("going back to the last commit", "error", err)
		e.board.recovering(err)
		if !await.Sleep(r.stop, wait.NextBackOff()) {
			return nil
		}
	}
}
