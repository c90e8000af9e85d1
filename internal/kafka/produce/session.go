package produce

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// identity is a producer id and its epoch. Both are -1 without idempotence.
type identity struct {
	id    int64
	epoch int16
}

// session is one franz-go client, the batches that go through it, and what is known only for as long as it lives.
type session struct {
	p       *Producer
	client  *kgo.Client
	ctx     context.Context // ends at close, with the cause that its records fail with
	cancel  context.CancelCauseFunc
	closing atomic.Bool
	closed  chan struct{}
	// addsPartitions says that its transactions are those before KIP-890.
	addsPartitions bool
	// outdated says that it is closed, or that some partition can take no more from it.
	outdated atomic.Bool
	// wake is signalled when a batch may have become due, and stale when leaders may have moved.
	wake, stale chan struct{}

	// Producer.mu guards these.
	waiting                  []*queue // all that have batches
	brokers                  map[int32]*broker
	identity                 identity
	hasIdentity, identifying bool
	adding                   bool // partitions to the transaction

	mu         sync.RWMutex // is taken after Producer.mu
	topics     map[string]*topic
	loading    map[string]*load
	prefetched sync.Map // has the topics that Place has asked for
}

func (p *Producer) newSession(v2 bool) (*session, error) {
	s := &session{
		p: p, closed: make(chan struct{}), addsPartitions: !v2, wake: make(chan struct{}, 1), stale: make(chan struct{}, 1),
		brokers: map[int32]*broker{}, identity: identity{-1, -1}, hasIdentity: !p.idempotent,
		topics: map[string]*topic{}, loading: map[string]*load{},
	}
	var err error
	if s.client, err = conn.NewClient(p.view, p.env, p.clientID, append(p.clientOptions(v2), kgo.WithHooks(&p.txn.unanswered, s))...); err != nil {
		return nil, fmt.Errorf("create producer: %w", err)
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	go s.sendBatches()
	go s.followLeaders()
	return s, nil
}

// renew replaces a session, unless that is done already, and fails its records with cause.
func (p *Producer) renew(previous *session, v2 bool, cause error) error {
	defer previous.close(cause)
	next, err := p.newSession(v2)
	if err != nil {
		return err
	}
	p.mu.Lock()
	closed := p.closed
	swapped := !closed && p.session.CompareAndSwap(previous, next)
	p.mu.Unlock()
	if !swapped {
		next.close(ErrClosed)
	}
	if closed {
		return ErrClosed
	}
	return nil
}

// usable returns the session for new records. Outside transactions it replaces an outdated
// one, once its records are settled.
func (p *Producer) usable(ctx context.Context, since time.Time) (*session, error) {
	s := p.session.Load()
	if !s.outdated.Load() || p.txnID != "" {
		return s, nil
	}
	ctx, cancel := p.bound(ctx, since.Add(p.maxBlock))
	defer cancel()
	if err := p.Drain(ctx); err != nil {
		return nil, err
	}
	err := p.renew(s, true, errReconnected)
	return p.session.Load(), err
}

// close drops the connections, and fails the unsettled records with cause.
func (s *session) close(cause error) {
	s.outdated.Store(true)
	s.cancel(cause)
	if !s.closing.Swap(true) {
		s.client.Close()
		s.p.mu.Lock()
		s.advanceAll()
		s.p.mu.Unlock()
		close(s.closed)
	}
	<-s.closed
}

// advanceAll fails a closed session's batches. Those in flight fail as their requests return. The caller holds p.mu.
func (s *session) advanceAll() {
	for _, q := range s.waiting {
		s.advance(q)
	}
}
