package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/kafka/security"
)

// Errors to test for with [errors.Is]. An error that comes from a broker also matches its code in
// franz-go's package kerr.
var (
	// ErrClosed means that the producer was closed first.
	ErrClosed = produce.ErrClosed
	// ErrTimeout means that max.block.ms or delivery.timeout.ms ran out. After the latter, the
	// record may still have been written.
	ErrTimeout = produce.ErrTimeout
	// ErrRejected means that sending again will not help: the record, or another in its batch, is
	// too large, is invalid or has a timestamp that the topic refuses.
	ErrRejected = produce.ErrRejected
	// ErrMustAbort means that the transaction was not committed. After [Producer.Abort], the
	// producer can begin another.
	ErrMustAbort = produce.ErrMustAbort
	// ErrFenced means that a newer producer has this transactional.id, or that a transaction
	// outlived transaction.timeout.ms. The producer can only be closed.
	ErrFenced = produce.ErrFenced
	// ErrOutcomeUnknown means that a commit got no answer, and may have taken effect. The producer
	// can only be closed. A new one with the same transactional.id settles the transaction.
	ErrOutcomeUnknown = produce.ErrOutcomeUnknown
)

// Producer sends records to one cluster. It is safe for concurrent use, and must be closed.
type Producer struct {
	inner         *produce.Producer
	meters        *produce.Meters
	transactional bool
	closed        atomic.Bool
	// failure is the first asynchronous one that Flush has not reported.
	failure atomic.Pointer[error]
	note    func(produce.Result) // noteFailure, bound once
}

// New returns a producer with cfg's producer settings, usually from [config.NewProducer], and logs
// their warnings. It connects on first use.
func New(cfg *config.Config, opts ...Option) (*Producer, error) {
	if cfg == nil {
		return nil, errors.New("create producer: the configuration is nil; make one with config.NewProducer")
	}
	var o options
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&o)
		}
	}
	o.env.Logger, o.env.Tokens = cmp.Or(o.env.Logger, slog.Default()), new(security.SharedTokens)
	for _, warning := range cfg.Warnings() {
		o.env.Logger.Warn(warning)
	}
	view := cfg.Producer()
	p := &Producer{meters: produce.NewMeters(view), transactional: view.String(config.TransactionalID) != ""}
	p.note = p.noteFailure
	var err error
	if p.inner, err = produce.New(view, o.env, produce.Options{Partitioner: o.partitioner, Meters: p.meters}); err != nil {
		return nil, err
	}
	return p, nil
}

// Partitions returns a topic's partition count, at most metadata.max.age.ms old. It waits up to
// max.block.ms for a topic that is missing.
func (p *Producer) Partitions(ctx context.Context, topic string) (int32, error) {
	if p.closed.Load() {
		return 0, ErrClosed
	}
	return p.inner.Partitions(ctx, topic)
}

// Flush sends what lingers, and waits until every record that Send has accepted is settled and its
// callback has returned. It returns the first failure among those since the previous Flush, so
// records sent without a callback cannot be lost silently. A transactional producer returns the
// first failure since Begin.
func (p *Producer) Flush(ctx context.Context) error {
	if p.transactional {
		return p.inner.Flush(ctx)
	}
	if err := p.inner.Drain(ctx); err != nil {
		return err
	}
	return p.takeFailure()
}

// Close flushes, or aborts the open transaction, and disconnects. When ctx ends it disconnects at
// once, and the remaining records fail with [ErrClosed]. It returns an error if records were lost
// that no Flush has reported, aborted ones included. Further calls do nothing.
func (p *Producer) Close(ctx context.Context) error {
	if p.closed.Swap(true) {
		return nil
	}
	if p.transactional {
		defer p.inner.Close()
		return p.abandon(ctx)
	}
	err := p.inner.Drain(ctx)
	p.inner.Close()
	return errors.Join(err, p.takeFailure())
}

// abandon aborts the open transaction, so that readers need not wait for its timeout.
func (p *Producer) abandon(ctx context.Context) error {
	hadRecords := p.inner.Produced()
	err := p.inner.Abort(ctx)
	switch {
	case errors.Is(err, ErrFenced), errors.Is(err, ErrOutcomeUnknown):
		if !hadRecords {
			return nil
		}
	case err == nil && hadRecords:
		return errors.New("close: a transaction was still open, and its records were aborted")
	}
	if err != nil {
		return fmt.Errorf("close: %w", err)
	}
	return nil
}

func (p *Producer) noteFailure(r produce.Result) {
	if r.Err != nil {
		err := r.Err
		p.failure.CompareAndSwap(nil, &err)
	}
}

func (p *Producer) takeFailure() error {
	if err := p.failure.Swap(nil); err != nil {
		return *err
	}
	return nil
}
