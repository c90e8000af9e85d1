package produce

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/internal/base/await"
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
	var last error
	warned := time.Now()
	for {
		err := try()
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			if !conn.Retriable(err) && !errors.Is(err, kerr.ConcurrentTransactions) {
				return fmt.Errorf("%s: %w", what, conn.Explain(err))
			}
			last = err
			if time.Since(warned) >= warnEvery {
				warned = time.Now()
				p.log.Warn("the producer is still trying to "+what, "error", err)
			}
			if await.Sleep(ctx, p.pause(err)) {
				continue
			}
		}
		if last == nil {
			return fmt.Errorf("%s: %w", what, context.Cause(ctx))
		}
		return fmt.Errorf("%s: %w; last error: %w", what, context.Cause(ctx), conn.Explain(last))
	}
}

// pause is the wait before retrying after err.
func (p *Producer) pause(err error) time.Duration {
	if errors.Is(err, kerr.ConcurrentTransactions) {
		return minBackoff // the previous transaction's markers are being written
	}
	return p.backoff
}

// explain replaces an error that only says that ctx ended with the reason why it did.
func explain(ctx context.Context, err error) error {
	if ctx.Err() != nil && err == ctx.Err() { //nolint:errorlint // a wrapped one says more already
		return context.Cause(ctx)
	}
	return err
}
