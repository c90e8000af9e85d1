package produce

import (
	"context"
	"fmt"
	"time"
)

// stuckAfter is how long past delivery.timeout.ms a wait for callbacks goes on.
const stuckAfter = 30 * time.Second

// ledger lists the unsettled parcels, oldest first. Flushes and delivery.timeout.ms go by it.
// Producer.mu guards it.
type ledger struct {
	head, tail *parcel
	entered    uint64
	kicks      uint64
	advanced   chan struct{} // closed when head moves; nil unless someone waits
	watchdog   *time.Timer
	armed      bool
}

// enter lists a parcel, and starts its delivery.timeout.ms. The caller holds p.mu.
func (p *Producer) enter(pc *parcel) {
	l := &p.ledger
	l.entered++
	pc.seq, pc.prev, pc.entered = l.entered, l.tail, time.Now()
	if l.tail == nil {
		l.head = pc
	} else {
		l.tail.next = pc
	}
	l.tail = pc
	if !l.armed {
		l.armed, l.watchdog = true, time.AfterFunc(p.deliveryTimeout, p.expire)
	}
}

func (l *ledger) remove(pc *parcel) {
	if pc.next == nil {
		l.tail = pc.prev
	} else {
		pc.next.prev = pc.prev
	}
	if pc.prev != nil {
		pc.prev.next = pc.next
		return
	}
	l.head = pc.next
	if l.advanced != nil {
		close(l.advanced)
		l.advanced = nil
	}
}

func (l *ledger) disarm() {
	if l.armed {
		l.watchdog.Stop()
	}
}

// expire enforces delivery.timeout.ms. The client's own timeout counts from a record's timestamp,
// and never gives up a batch in flight. So the whole session ends, and all its records fail.
func (p *Producer) expire() {
	p.mu.Lock()
	l := &p.ledger
	if l.head == nil || p.closed {
		l.armed = false
		p.mu.Unlock()
		return
	}
	s, left := l.head.session, p.deliveryTimeout-time.Since(l.head.entered)
	l.watchdog.Reset(max(left, minTimeout))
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

// hurry keeps records from lingering until the function it returns is called.
func (p *Producer) hurry() (stop func()) {
	if p.linger == 0 {
		return func() {}
	}
	p.hurried.Add(1)
	s := p.session.Load()
	ctx, cancel := context.WithCancel(s.ctx)
	go func() { _ = s.client.Flush(ctx) }()
	return func() {
		p.hurried.Add(-1)
		cancel()
	}
}

// untilStuck ends once everything sent so far must have been settled, unless a callback blocks.
func (p *Producer) untilStuck(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, p.deliveryTimeout+stuckAfter, errStuck)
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
	l := &p.ledger
	mark, idle := l.entered, l.head == nil
	l.kicks++
	p.mu.Unlock()
	if idle {
		return nil
	}
	defer p.hurry()()
	ctx, cancel := p.untilStuck(ctx)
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
