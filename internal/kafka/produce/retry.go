package produce

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/internal/base/retry"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// warnEvery is how often a call that keeps retrying says why.
const warnEvery = 5 * time.Second

// bound returns a context that also ends at the deadline, which stands for max.block.ms, and at
// Close. Its cause says which.
func (p *Producer) bound(ctx context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	unhook := context.AfterFunc(p.life, func() { cancel(ErrClosed) })
	ctx, stop := context.WithDeadlineCause(ctx, deadline,
		fmt.Errorf("%w after max.block.ms=%d", ErrTimeout, p.maxBlock.Milliseconds()))
	return ctx, func() {
		stop()
		unhook()
		cancel(nil)
	}
}

// retry calls try until it succeeds, fails for good, or ctx ends. Then the error holds both the
// reason for the end and the last failure.
func (p *Producer) retry(ctx context.Context, what string, try func() error) error {
	warned := time.Now()
	err := retry.Policy{
		Retriable: conn.Retriable,
		Wait:      p.backoff,
		WaitAfter: func(err error) time.Duration {
			if errors.Is(err, kerr.ConcurrentTransactions) {
				return minBackoff // the previous transaction's markers are being written
			}
			return 0
		},
		OnRetry: func(err error, _ int64) {
			if time.Since(warned) >= warnEvery {
				warned = time.Now()
				p.log.Warn("the producer is still trying to "+what, "error", err)
			}
		},
	}.Do(ctx, try)
	switch interrupted, ok := errors.AsType[*retry.Interrupted](err); {
	case err == nil:
		return nil
	case !ok:
		return fmt.Errorf("%s: %w", what, conn.Explain(err))
	case interrupted.Last == nil:
		return fmt.Errorf("%s: %w", what, context.Cause(ctx))
	default:
		return fmt.Errorf("%s: %w; last error: %w", what, context.Cause(ctx), conn.Explain(interrupted.Last))
	}
}
