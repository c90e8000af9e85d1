package produce

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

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
	known bool // id and epoch are set
	id    int64
	epoch int16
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

// noteFatal ends the producer's use if err calls for it. Left alone, the client would try to
// recover from some fencing errors, and could fence its own successor.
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
		if err := p.session.Load().client.BeginTransaction(); err != nil {
			t.phase = needsInit
			return err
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
		if err := p.committable(ctx, s); err != nil {
			if Fenced(err) {
				return err
			}
			return fmt.Errorf("%w: %w", ErrMustAbort, err)
		}
		if err := p.endTxn(ctx, s, produced, true); err != nil {
			return commitFailure(explain(ctx, err), t.unanswered.Load())
		}
		p.ended(ctx, s, t.v2 && produced)
		return nil
	})
}

// committable says why the transaction would not be whole. The client would commit it regardless.
func (p *Producer) committable(ctx context.Context, s *session) error {
	if err := p.Flush(ctx); err != nil {
		return err
	}
	for _, err := range p.txn.groups {
		if err != nil {
			return err
		}
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	// On some errors the client takes a new epoch, which aborts what it had written, and carries on.
	id, epoch, err := s.client.ProducerID(ctx)
	if err == nil && (id != p.txn.id || epoch != p.txn.epoch) {
		p.txn.id, p.txn.epoch = id, epoch
		return errors.New("the broker forgot the producer midway, and aborted its earlier records")
	}
	return explain(ctx, err)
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
			healthy = p.committable(grace, s) == nil
			cancel()
		}
		if healthy && p.endTxn(ctx, s, produced, false) == nil {
			p.ended(ctx, s, t.v2 && produced)
			return nil
		}
		if conn.IsAny(p.Err(), ErrBatchTooLarge, ErrRejected) {
			// After a refusal the client takes a new epoch, which must not pass for a successor's.
			if id, epoch, err := s.client.ProducerID(ctx); err == nil {
				t.id, t.epoch = id, epoch
			}
		}
		// The client may not know all that the broker holds, and may be stuck.
		s.close(errAborted)
		if err := p.Drain(ctx); err != nil {
			return err
		}
		p.clearProduced()
		return p.newEpoch(ctx)
	})
}

// endTxn commits or aborts a transaction in which nothing failed.
func (p *Producer) endTxn(ctx context.Context, s *session, produced, commit bool) error {
	if produced {
		return s.client.EndTransaction(ctx, kgo.TransactionEndTry(commit))
	}
	// The client has not heard of the offsets, and would leave them pending.
	if len(p.txn.groups) > 0 {
		if err := p.endDirectly(ctx, commit); err != nil {
			return err
		}
	}
	if s.client.EndTransaction(ctx, kgo.TryAbort) != nil {
		s.close(errAborted) // the transaction has ended all the same; ended will replace the session
	}
	return nil
}

// ended readies the producer for its next transaction. If it cannot, Begin asks for Init.
func (p *Producer) ended(ctx context.Context, s *session, epochChanged bool) {
	t := &p.txn
	p.clearProduced()
	t.phase = needsInit
	local, cancel := context.WithTimeout(p.life, closeGrace) // the client has the answer at hand, even if ctx has ended
	defer cancel()
	id, epoch, err := s.client.ProducerID(local)
	if err == nil {
		t.id, t.epoch = id, epoch
	}
	// A request that was given up and repeated may yet arrive. In the same epoch, it would end or
	// alter the next transaction.
	if lost := t.unanswered.Swap(false); err == nil && s.ctx.Err() == nil && (epochChanged || !lost) {
		t.phase = idle
	} else if err := p.newEpoch(ctx); err != nil {
		p.log.Warn("the transaction ended, but the producer could not take a new epoch", "error", p.noteFatal(err))
	}
}

func (p *Producer) clearProduced() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.produced = false
}
