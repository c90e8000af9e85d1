package engine

import (
	"context"
	"sync"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/produce"
)

// outlet takes the tasks' output to the producer. While a transaction is being committed, it holds
// the output that belongs to the next one, so that the tasks can go on.
type outlet struct {
	s       *session
	settled func(produce.Result)

	mu       sync.Mutex
	reopened sync.Cond
	holding  bool
	draining bool
	held     []record.Outgoing
	arena    []byte
	bytes    int64
}

// heldOverhead is the size of a record.Outgoing.
const heldOverhead = 136

func newOutlet(s *session) *outlet {
	o := &outlet{s: s}
	o.reopened.L = &o.mu
	o.settled = func(r produce.Result) {
		if r.Err != nil {
			s.fail(s.produceError(r.Err))
		}
	}
	context.AfterFunc(s.ctx, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.reopened.Broadcast()
	})
	return o
}

// send copies the records. It blocks while too much is held or buffered.
func (o *outlet) send(records []record.Outgoing) error {
	o.mu.Lock()
	for o.holding && (o.draining || o.bytes >= o.s.settings.memory.Held) && o.s.ctx.Err() == nil {
		o.reopened.Wait()
	}
	if err := context.Cause(o.s.ctx); err != nil || !o.holding {
		o.mu.Unlock()
		if err != nil {
			return err
		}
		return o.deliver(records)
	}
	defer o.mu.Unlock()
	for _, r := range records {
		r.Key, r.Value = o.keep(r.Key), o.keep(r.Value)
		o.held = append(o.held, r)
		o.bytes += int64(len(r.Key)+len(r.Value)) + heldOverhead
	}
	return nil
}

func (o *outlet) keep(b []byte) []byte {
	if len(b) == 0 {
		return b[:0:0]
	}
	o.arena = append(o.arena, b...)
	return o.arena[len(o.arena)-len(b):]
}

// hold starts holding output. No task may be running.
func (o *outlet) hold() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.holding = true
}

// release sends what was held, ahead of anything newer.
func (o *outlet) release() error {
	o.mu.Lock()
	o.draining = true
	o.mu.Unlock()
	if err := o.deliverHeld(); err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	clear(o.held)
	o.held, o.arena, o.bytes, o.holding, o.draining = o.held[:0], o.arena[:0], 0, false, false
	o.reopened.Broadcast()
	return nil
}

func (o *outlet) deliver(records []record.Outgoing) error {
	if o.s.rejects.searching() {
		return o.s.deliverSingly(records, o.settled)
	}
	return o.s.produceError(o.s.producer.Send(o.s.ctx, records, o.settled))
}

// roomInBatch keeps each send small, so that it never needs much of the producer's buffer at once.
func roomInBatch(records, bytes int) bool { return records < 512 && bytes < 128<<10 }

func (o *outlet) deliverHeld() error {
	for records := o.held; len(records) > 0; {
		n := 0
		for size := 0; n < len(records) && roomInBatch(n, size); n++ {
			size += len(records[n].Key) + len(records[n].Value)
		}
		if err := o.deliver(records[:n]); err != nil {
			return err
		}
		records = records[n:]
	}
	return nil
}
