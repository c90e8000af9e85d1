package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/retry"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/status"
)

// longestTransaction is below the brokers' default transaction.max.timeout.ms.
const longestTransaction = 10 * time.Minute

// runSessions runs one session after another, for as long as they end in transient failures and have
// made progress within task.timeout.ms.
func (e *Engine) runSessions(r run, with shared) error {
	wait := retry.Policy{Wait: 50 * time.Millisecond, MaxWait: 3 * time.Second}.Waits()
	stalls := newStalls(e.settings.taskTimeout)
	transactionTimeout := e.options.Config.Producer().Duration(config.TransactionTimeoutMs)
	for {
		o := e.runSession(r, with, transactionTimeout)
		if errors.Is(o.err, kerr.FencedInstanceID) && !with.cluster.HasRival(r.live, with.db.ProcessID().String()) {
			o.err = failure.Transient(errors.New("the instance has lost its place in the group to a delayed request of its own"))
		}
		if e.finished = o.finished; !failure.Recoverable(o.err) {
			return o.err
		} else if r.live.Err() != nil {
			return fmt.Errorf("%w; before that: %v", context.Cause(r.live), o.err) //nolint:errorlint // It is not the cause.
		}
		// A disk's error can look like a network's, but no new session mends it.
		if err := with.db.Err(); err != nil {
			return err
		}
		if r.stop.Err() != nil {
			if o.lastCommitFailed && !inputChanged(o.err) {
				return fmt.Errorf("the last commit failed, so the next run repeats what followed the one before: %w", o.err)
			}
			e.log.Warn("stopping at the last commit", "error", o.err)
			return nil
		}
		if stalled, again := stalls.note(o.err, stalls.progressed(o.achieved), time.Now()); !again {
			wait.Reset()
		} else if stalled >= e.settings.taskTimeout {
			return fmt.Errorf("no progress within task.timeout.ms=%d: %w", e.settings.taskTimeout.Milliseconds(), o.err)
		}
		e.log.Warn("going back to the last commit", "error", o.err)
		if o.needsLongerTransactions && e.settings.exactlyOnce && !e.options.Config.Producer().IsSet(config.TransactionTimeoutMs) {
			transactionTimeout = min(4*transactionTimeout, longestTransaction)
			e.log.Warn("a large commit outlived its transaction, so the next ones get longer", config.TransactionTimeoutMs, transactionTimeout.Milliseconds())
		}
		e.recorder.Recovering(o.err)
		if !await.Sleep(r.stop, wait.NextBackOff()) {
			return nil
		}
	}
}

func (e *Engine) runSession(r run, with shared, transactionTimeout time.Duration) outcome {
	e.recorder.SetPhase(status.Rebalancing)
	s := newSession(with, r)
	err := s.connect(transactionTimeout, func(ctx context.Context, p *produce.Producer) error { return e.preflight(ctx, with, p) })
	if err == nil {
		s.assemble(transactionTimeout)
		e.setPool(s.pool)
		defer e.setPool(nil)
		err = s.serve()
	} else if r.stop.Err() != nil {
		err = nil
	}
	return s.close(err)
}

// preflight makes the checks of a run's start, and fixes a bounded run's end, until that has worked once.
func (e *Engine) preflight(ctx context.Context, with shared, producer *produce.Producer) (err error) {
	if e.checked {
		return nil
	}
	if with.bounds != nil {
		with.bounds.Ends, err = with.cluster.OutsideEnds(ctx, e.settings.clientID(with.db, "record"))
	}
	err = errors.Join(err, with.cluster.Preflight(ctx, producer, e.settings.clientID(with.db, "sample-consumer"), e.settings.memory.Fetch))
	e.checked = err == nil
	return err
}
