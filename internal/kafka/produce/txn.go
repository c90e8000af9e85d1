package produce

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/freshet-go/freshet/internal/kafka/codes"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// abortGrace is how long Abort lets records settle before it drops the connection instead.
const abortGrace = time.Second

type phase int

const (
	needsInit phase = iota
	idle
	active
	abortOnly // only Abort may follow
)

// transaction is the state of the transactional methods, which take turns. Each ends within
// max.block.ms.
type transaction struct {
	turn       chan struct{} // holds a token while a method runs
	unanswered unanswered

	phase phase
	v2    bool // KIP-890: no explicit adding, and an epoch for each transaction
	known bool // the identity is set
	identity
	// groups holds each group whose offsets were offered, with the failure if they were not taken.
	groups map[string]error
}

// exclusively runs a transactional method, and remembers if it finds the producer fenced.
func (p *Producer) exclusively(ctx context.Context, what string, method func(context.Context) error) error {
	if p.txnID == "" {
		return fmt.Errorf("%s: %w", what, errNotTransactional)
	}
	if p.life.Err() != nil {
		return fmt.Errorf("%s: %w", what, ErrClosed)
	}
	ctx, cancel := p.bound(ctx, time.Now().Add(p.maxBlock))
	defer cancel()
	t := &p.txn
	select {
	case t.turn <- struct{}{}:
	default:
		select {
		case t.turn <- struct{}{}:
		case <-ctx.Done():
			return fmt.Errorf("%s: another transactional call is running: %w", what, context.Cause(ctx))
		}
	}
	defer func() { <-t.turn }()

	p.mu.Lock()
	err := p.fatal
	p.mu.Unlock()
	if err == nil {
		if err = method(ctx); err == nil {
			return nil
		}
		err = p.noteFatal(p.explainRefusal(err))
	}
	return fmt.Errorf("%s (transactional.id %q): %w", what, p.txnID, err)
}

// noteFatal ends the producer's use if err calls for it. If it went on, it could fence its own successor.
func (p *Producer) noteFatal(err error) error {
	if Fenced(err) && !errors.Is(err, ErrFenced) {
		err = fmt.Errorf("%w: %w", ErrFenced, err)
	}
	if conn.IsAny(err, ErrFenced, ErrOutcomeUnknown) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.fatal = err
	}
	return err
}

// stopSends makes Send refuse records, and reports whether the transaction has any.
func (p *Producer) stopSends() (produced bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open = false
	return p.produced
}

// Init fences earlier producers with this transactional id and settles their transaction. It must
// precede Begin, and does nothing if the producer is ready. A cluster that refuses transactions
// gives ErrNoTransactions: at once, or after startGrace if it has too few brokers.
func (p *Producer) Init(ctx context.Context) error {
	return p.exclusively(ctx, "initialise transactions", func(ctx context.Context) error {
		if p.txn.phase != needsInit {
			return nil
		}
		return p.newEpoch(ctx)
	})
}

// Begin opens a transaction and clears Err. It does not use the network.
func (p *Producer) Begin() error {
	return p.exclusively(context.Background(), "begin transaction", func(context.Context) error {
		t := &p.txn
		switch t.phase {
		case needsInit:
			return errors.New("the producer has no epoch: call Init first")
		case active, abortOnly:
			return errors.New("a transaction is already open: commit or abort it first")
		case idle:
		}
		t.phase, t.groups = active, nil
		p.mu.Lock()
		defer p.mu.Unlock()
		p.open, p.produced, p.failure = true, false, nil
		return nil
	})
}

// Produced reports whether Send has accepted a record since the last Begin or New, and that
// transaction has not ended.
func (p *Producer) Produced() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.produced
}

// Commit flushes, then commits the transaction's records and offsets, unless any of them failed.
// After an error that matches ErrMustAbort, Abort lets the producer go on. After one that is
// [Fenced] or matches ErrOutcomeUnknown, only a new producer can. Readers may see the commit a
// moment after it returns.
func (p *Producer) Commit(ctx context.Context) error {
	return p.exclusively(ctx, "commit transaction", func(ctx context.Context) error {
		t, s := &p.txn, p.session.Load()
		switch t.phase {
		case needsInit, idle:
			return errNoTransaction
		case abortOnly:
			return ErrMustAbort
		case active:
		}
		t.phase = abortOnly
		produced := p.stopSends()
		if err := p.committable(ctx); err != nil {
			if Fenced(err) {
				return err
			}
			return fmt.Errorf("%w: %w", ErrMustAbort, err)
		}
		if err := p.endTxn(ctx, s, produced, true); err != nil {
			return commitFailure(err, t.unanswered.Load())
		}
		return nil
	})
}

// committable says why the transaction would not be whole.
func (p *Producer) committable(ctx context.Context) error {
	if err := p.Flush(ctx); err != nil {
		return err
	}
	for _, err := range p.txn.groups {
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// commitFailure tells a commit that surely did not happen from one that may have.
func commitFailure(err error, unanswered bool) error {
	switch {
	case unanswered:
	case Fenced(err):
		return err
	case codes.CallsFor(err, codes.Abort):
		return fmt.Errorf("%w: %w", ErrMustAbort, err)
	}
	return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
}

// Abort discards the transaction, and fails its unsent records. It may be repeated if it fails,
// and does nothing if no transaction is open.
func (p *Producer) Abort(ctx context.Context) error {
	return p.exclusively(ctx, "abort transaction", func(ctx context.Context) error {
		t, s := &p.txn, p.session.Load()
		if t.phase == needsInit || t.phase == idle {
			return nil
		}
		healthy := t.phase == active
		t.phase = abortOnly
		produced := p.stopSends()
		if healthy {
			grace, cancel := context.WithTimeout(ctx, abortGrace)
			healthy = p.committable(grace) == nil
			cancel()
		}
		if healthy && p.endTxn(ctx, s, produced, false) == nil {
			return nil
		}
		// A batch may still be on its way, and only a new epoch keeps it out of the next transaction.
		s.close(errAborted)
		if err := p.Drain(ctx); err != nil {
			return err
		}
		p.clearProduced()
		return p.newEpoch(ctx)
	})
}

// endTxn commits or aborts a transaction in which nothing failed, and readies the producer for the next.
// If it cannot do that, Begin asks for Init.
func (p *Producer) endTxn(ctx context.Context, s *session, produced, commit bool) error {
	t := &p.txn
	before := t.identity
	if produced || len(t.groups) > 0 { // Or else no broker has heard of it.
		if err := p.sendEnd(ctx, s.client, commit); err != nil {
			return err
		}
	}
	p.clearProduced()
	s.setIdentity(t.identity)
	t.phase = needsInit
	// A request that was given up and repeated may yet arrive. In the same epoch, it would end or
	// alter the next transaction.
	if lost := t.unanswered.Swap(false); !s.outdated.Load() && (t.identity != before || !lost) {
		t.phase = idle
	} else if err := p.newEpoch(ctx); err != nil {
		p.log.Warn("the transaction ended, but the producer could not take a new epoch", "error", p.noteFatal(err))
	}
	return nil
}

func (p *Producer) clearProduced() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.produced = false
}
