package replay

import (
	"slices"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
)

// delivery is what the consumer has fetched for one of a replay's sources.
type delivery struct {
	source int
	fetch.Delivery
}

// deliver queues d for the worker. A delivery without records takes none of the consumer's credit,
// so it gives way to its source's next.
func (p *Replay) deliver(source int, d fetch.Delivery) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := &p.sources[source]
	item := s.empty
	if item == nil {
		item = &delivery{source: source}
		p.queue = append(p.queue, item)
		s.unapplied++
	} else if item.Removed >= 0 {
		d.Removed = item.Removed
	}
	item.Delivery, s.empty = d, nil
	if d.Chunk == nil {
		s.empty = item
	}
	if d.Err == nil {
		s.progress.End, s.stable = d.HighWatermark, d.End
		if !s.answered {
			if s.answered, s.firstEnd = true, d.HighWatermark; p.stableOnly {
				s.firstEnd = d.End
			}
			s.notify()
		}
	}
	await.Signal(p.wake)
}

// take returns the oldest delivery of a source that is wanted, or nil.
func (p *Replay) take(wanted func(source int) bool) *delivery {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.queue, func(d *delivery) bool { return wanted(d.source) })
	if i < 0 {
		return nil
	}
	d := p.queue[i]
	p.queue = slices.Delete(p.queue, i, i+1)
	if s := &p.sources[d.source]; s.empty == d {
		s.empty = nil
	}
	return d
}

// applied notes that the worker is done with a delivery that it took.
func (p *Replay) applied(source int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sources[source].unapplied--
}

// dropDeliveries forgets those of subscriptions that have ended.
func (p *Replay) dropDeliveries() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue = nil
	for i := range p.sources {
		s := &p.sources[i]
		s.empty, s.unapplied, s.answered = nil, 0, false
	}
}
