package produce

import (
	"sync"
	"time"

	"github.com/freshet-go/freshet/internal/base/meter"
)

// sendCost is what buffer.memory is charged for a Send beyond its encoded records: about what its bookkeeping takes.
const sendCost = 400

// pendingSend is one Send until its callback has returned. It is reused.
type pendingSend struct {
	session *session
	topics  []*topic
	done    func(Result)
	cost    int64
	sent    time.Time // when Send was called

	// Producer.mu guards the rest.
	entered    time.Time // when it stopped waiting
	seq        uint64
	prev, next *pendingSend // in Producer.unsettled
	remaining  int          // its parts in unsettled batches
	result     Result
}

var pendingSends = sync.Pool{New: func() any { return new(pendingSend) }}

func newPendingSend(done func(Result)) *pendingSend {
	ps := pendingSends.Get().(*pendingSend)
	ps.done, ps.sent, ps.result.LastOffset = done, time.Now(), -1
	return ps
}

func (ps *pendingSend) recycle() {
	clear(ps.topics)
	*ps = pendingSend{topics: ps.topics[:0]}
	pendingSends.Put(ps)
}

// settled has a send's callback run, after those that were settled before. The caller holds p.mu.
func (p *Producer) settled(ps *pendingSend) {
	if p.callbacks = append(p.callbacks, ps); !p.calling {
		p.calling = true
		go p.runCallbacks()
	}
}

// runCallbacks reports results until none is left. A send leaves Producer.unsettled last, so Flush waits for its callback.
func (p *Producer) runCallbacks() {
	var sends []*pendingSend
	for {
		p.mu.Lock()
		for _, ps := range sends {
			p.unsettled.remove(ps)
			ps.recycle()
		}
		clear(sends)
		sends, p.callbacks = p.callbacks, sends[:0]
		p.calling = len(sends) > 0
		p.mu.Unlock()
		if len(sends) == 0 {
			return
		}
		now := time.Now()
		for _, ps := range sends {
			p.report(ps, now)
		}
	}
}

func (p *Producer) report(ps *pendingSend, now time.Time) {
	if ps.result.Err != nil {
		ps.result.LastOffset = -1
	} else {
		for _, t := range ps.topics {
			p.meters.Record(t.name, p.acks, meter.Sample{Latency: max(now.Sub(ps.sent), 1)})
		}
	}
	p.memory.Release(ps.cost)
	if ps.done != nil {
		ps.done(ps.result)
	}
}
