package produce

import (
	"context"
	"sync"

	"github.com/freshet-go/freshet/internal/base/record"
)

// trickle gives a session batch.size=0. The client batches whatever it holds for a partition, so it
// is handed a partition's next record only when the previous one is settled.
type trickle struct {
	mu      sync.Mutex
	queue   []*parcel // bounded by buffer.memory
	running bool
	busy    map[record.TopicPartition]bool // owned by the running goroutine
}

func (t *trickle) add(pc *parcel) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.queue = append(t.queue, pc)
	if t.busy == nil {
		t.busy = map[record.TopicPartition]bool{}
	}
	if !t.running {
		t.running = true
		go t.run(pc.session)
	}
}

func (t *trickle) take() []*parcel {
	t.mu.Lock()
	defer t.mu.Unlock()
	queue := t.queue
	t.queue, t.running = nil, len(queue) > 0
	return queue
}

func (t *trickle) run(s *session) {
	for queue := t.take(); len(queue) > 0; queue = t.take() {
		for _, pc := range queue {
			records, promise := pc.records, pc.promise
			for i := range records {
				tp := record.TopicPartition{Topic: records[i].Topic, Partition: records[i].Partition}
				if t.busy[tp] {
					_ = s.client.Flush(s.ctx) // if the session has ended, the records fail at once
					clear(t.busy)
				}
				t.busy[tp] = true
				s.client.Produce(context.Background(), &records[i], promise)
			}
		}
	}
}
