package produce

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/base/meter"
	"github.com/freshet-go/freshet/internal/kafka/codes"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// batchHeader is the size of a record batch without records.
const batchHeader = 61

// session is one franz-go client, and what is known only for as long as it lives.
type session struct {
	p         *Producer
	client    *kgo.Client
	ctx       context.Context // ends at close, with the cause that its records fail with
	cancel    context.CancelCauseFunc
	closing   atomic.Bool
	closed    chan struct{}
	unbatched unbatched
	// handingOver is shared by the splitters that are giving the client a round.
	handingOver sync.RWMutex
	// outdated says that the client is closed, has lost its sequence, or refuses a topic for good
	// because it was deleted.
	outdated atomic.Bool

	mu      sync.RWMutex
	topics  map[string]*topic
	loading map[string]*load
}

func (p *Producer) newSession(v2 bool) (*session, error) {
	s := &session{p: p, closed: make(chan struct{}), topics: map[string]*topic{}, loading: map[string]*load{}}
	opts := append(p.clientOptions(v2),
		kgo.RecordPartitioner(s), kgo.ProducerBatchMaxBytesFn(s.batchLimit), kgo.WithHooks(s, &p.txn.unanswered),
		kgo.StopProducerOnDataLossDetected()) // or it would start its sequence afresh, and tell no caller
	var err error
	if s.client, err = conn.NewClient(p.view, p.env, p.clientID, opts...); err != nil {
		return nil, fmt.Errorf("create producer: %w", err)
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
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

func (s *session) close(cause error) {
	s.outdated.Store(true)
	s.cancel(cause)
	if !s.closing.Swap(true) {
		s.client.Close()
		close(s.closed)
	}
	<-s.closed
}

// explain turns the client's error for a record into one that names its cause.
func (s *session) explain(err error) error {
	switch {
	case s.ctx.Err() != nil && conn.IsAny(err, kgo.ErrClientClosed, context.Canceled):
		return context.Cause(s.ctx)
	case errors.Is(err, kgo.ErrRecordRetries):
		return fmt.Errorf("no answer from the broker within retries=%d: %w", s.p.retries, err)
	case s.p.txnID != "" && Fenced(err):
		return fmt.Errorf("%w: %w", ErrFenced, err)
	case lostSequence(err):
		return fmt.Errorf("a broker has lost records that it had acknowledged to this producer, as after an unclean leader election: %w", err)
	}
	return s.p.explainRefusal(conn.Explain(err))
}

// lostSequence reports whether a broker's last record from this producer is not the last that it acknowledged.
func lostSequence(err error) bool {
	return conn.IsAny(err, kerr.OutOfOrderSequenceNumber, kerr.UnknownProducerID) || codes.CallsFor(err, codes.NewProducer)
}

// expired is a context that has already ended.
var expired = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// flushAsync sends what lingers, without waiting.
func (s *session) flushAsync() { _ = s.client.Flush(expired) }

// OnProduceBatchWritten is the client's hook for each batch that succeeded.
func (s *session) OnProduceBatchWritten(_ kgo.BrokerMetadata, name string, partition int32, m kgo.ProduceBatchMetrics) {
	p := s.p
	p.meters.Record(name, p.acks, meter.Sample{
		Bytes: int64(m.CompressedBytes + batchHeader), Messages: int64(m.NumRecords), Requests: 1,
	})
	if t := s.known(name); t != nil && p.linger > 0 {
		p.mu.Lock()
		missed := t.acknowledge(partition, m.NumRecords)
		p.mu.Unlock()
		if missed {
			s.flushAsync()
		}
	}
}
