package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/kafka/group"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/storage/replay"
	"github.com/freshet-go/freshet/serde"
)

// setback is a failure that a new session may well not meet. Any other error ends the run.
type setback struct{ error }

func (s setback) Unwrap() error { return s.error }

// ifPassing marks err as a setback if it is of a kind that passes by itself.
func ifPassing(err error) error {
	for _, passing := range []error{
		context.DeadlineExceeded, group.ErrLost, produce.ErrTimeout, fetch.ErrRecreated, fetch.ErrTruncated,
		kerr.OffsetOutOfRange, replay.ErrRewound,
	} {
		if errors.Is(err, passing) && !conn.Denied(err) {
			return setback{err}
		}
	}
	// A broker that hangs up on a new connection may be restarting.
	_, hungUp := errors.AsType[*kgo.ErrFirstReadEOF](err)
	if hungUp || conn.Retriable(err) || (err != nil && produce.Fenced(err)) {
		return setback{err}
	}
	return err
}

// unlessLasting marks a failed write or commit as a setback unless it is known to last. Brokers
// have many ways to say that a transaction went wrong.
func unlessLasting(err error) error {
	if err == nil || conn.Denied(err) {
		return err
	}
	for _, lasting := range []error{produce.ErrRejected, kerr.FencedInstanceID, kerr.OffsetMetadataTooLarge, kerr.InvalidTopicException} {
		if errors.Is(err, lasting) {
			return err
		}
	}
	return setback{err}
}

// recoverable reports whether a new session should follow err.
func recoverable(err error) bool {
	_, ok := errors.AsType[setback](err)
	return ok || errors.Is(err, serde.ErrOutage)
}

// lasting reports whether a question to the cluster has failed in a way that asking again will not mend.
func lasting(err error) bool { return err != nil && !recoverable(ifPassing(err)) }

// runSessions runs one session after another, for as long as they end in setbacks and have made
// progress within task.timeout.ms.
func (e *Engine) runSessions(r run) error {
	wait := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(50*time.Millisecond), backoff.WithMaxInterval(3*time.Second), backoff.WithMaxElapsedTime(0))
	stalls := newStalls(e.settings.taskTimeout)
	for {
		s := newSession(e, r)
		err := s.run()
		if !recoverable(err) || r.hard.Err() != nil {
			return err
		}
		// A disk's error can look like a network's, but no new session mends it.
		if err := e.db.Err(); err != nil {
			return err
		}
		if r.stop.Err() != nil {
			if s.windingUp {
				return fmt.Errorf("the last commit failed, so the next run repeats what followed the one before: %w", err)
			}
			e.log.Warn("stopping at the last commit", "error", err)
			return nil
		}
		progress := stalls.progressed(achieved{worked: s.worked.Load(), idled: s.idled, writeFailed: s.writeFailed.Load()})
		if stalled, again := stalls.note(err, progress, time.Now()); !again {
			wait.Reset()
		} else if stalled >= e.settings.taskTimeout {
			return fmt.Errorf("no progress within task.timeout.ms=%d: %w", e.settings.taskTimeout.Milliseconds(), err)
		}
		e.log.Warn("going back to the last commit", "error", err)
		e.board.recovering(err)
		if !await.Sleep(r.stop, wait.NextBackOff()) {
			return nil
		}
	}
}
