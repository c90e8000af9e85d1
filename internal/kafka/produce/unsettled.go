package produce

import (
	"context"
	"fmt"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
)

// callbackGrace is how long past delivery.timeout.ms a wait for callbacks goes on.
const callbackGrace = 30 * time.Second

// unsettled lists the pending sends, oldest first. Flushes and delivery.timeout.ms go by it.
// Producer.mu guards it.
type unsettled struct {
	head, tail    *pendingSend
	entered       uint64
	advanced      chan struct{} // closed when head moves; nil unless someone waits
	deliveryTimer *time.Timer
	armed         bool
}

// track lists a send, and starts its delivery.timeout.ms. The caller holds p.mu.
func (p *Producer) track(ps *pendingSend) {
	l := &p.unsettled
	l.entered++
	ps.seq, ps.prev, ps.entered = l.entered, l.tail, time.Now()
	if l.tail == nil {
		l.head = ps
	} else {
		l.tail.next = ps
	}
	l.tail = ps
	if !l.armed {
		l.armed, l.deliveryTimer = true, time.AfterFunc(p.deliveryTimeout, p.expire)
	}
}

func (l *unsettled) remove(ps *pendingSend) {
	if ps.next == nil {
		l.tail = ps.prev
	} else {
		ps.next.prev = ps.prev
	}
	if ps.prev != nil {
		ps.prev.next = ps.next
		return
	}
	l.head = ps.next
	if l.advanced != nil {
		close(l.advanced)
		l.advanced = nil
	}
}

func (l *unsettled) disarm() {
	if l.armed {
		l.deliveryTimer.Stop()
	}
}

// expire enforces delivery.timeout.ms. A batch in flight cannot be recalled, and leaves its partition's
// sequence in doubt. So the whole session ends, and all its records fail.
func (p *Producer) expire() {
	p.mu.Lock()
	l := &p.unsettled
	if l.head == nil || p.closed {
		l.armed = false
		p.mu.Unlock()
		return
	}
	s, left := l.head.session, p.deliveryTimeout-time.Since(l.head.entered)
	l.deliveryTimer.Reset(max(left, minTimeout))
	p.mu.Unlock()
	if left > 0 || s.ctx.Err() != nil {
		return
	}
	cause := fmt.Errorf("%w: the broker had not acknowledged this record or an earlier one within delivery.timeout.ms=%d; it may still be written",
		ErrTimeout, p.deliveryTimeout.Milliseconds())
	if p.txnID != "" {
		s.close(cause) // Abort starts the next session
	} else if err := p.renew(s, true, cause); err != nil && p.life.Err() == nil {
		p.log.Error("the producer could not reconnect after delivery.timeout.ms", "error", err)
	}
}

// suspendLinger keeps records from lingering until the function it returns is called.
func (p *Producer) suspendLinger() (stop func()) {
	if p.linger == 0 {
		return func() {}
	}
	p.lingerSuspended.Add(1)
	await.Signal(p.session.Load().wake)
	return func() { p.lingerSuspended.Add(-1) }
}

// withCallbackDeadline ends once everything sent so far must have been settled, unless a callback blocks.
func (p *Producer) withCallbackDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, p.deliveryTimeout+callbackGrace, errStuck)
}

// Flush is Drain, and then returns Err.
func (p *Producer) Flush(ctx context.Context) error {
	if err := p.Drain(ctx); err != nil {
		return err
	}
	return p.Err()
}

// Drain sends what lingers, and waits until every earlier Send is settled and its callback has
// returned. That takes at most delivery.timeout.ms. It does not fail for a failed record.
func (p *Producer) Drain(ctx context.Context) error {
	p.mu.Lock()
	l := &p.unsettled
	mark, idle := l.entered, l.head == nil
	p.mu.Unlock()
	if idle {
		return nil
	}
	defer p.suspendLinger()()
	ctx, cancel := p.withCallbackDeadline(ctx)
	defer cancel()
	for {
		p.mu.Lock()
		if l.head == nil || l.head.seq > mark {
			p.mu.Unlock()
			return nil
		}
		if l.advanced == nil {
			l.advanced = make(chan struct{})
		}
		advanced, topic := l.advanced, l.head.topics[0].name
		p.mu.Unlock()
		select {
		case <-advanced:
		case <-ctx.Done():
			return fmt.Errorf("flush: records for topic %q are not yet acknowledged: %w", topic, context.Cause(ctx))
		}
	}
}
