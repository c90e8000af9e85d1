package produce

import (
	"context"
	"sync"

	"github.com/freshet-go/freshet/internal/base/record"
)

// unbatched gives a session batch.size=0. The client batches whatever it holds for a partition, so it
// is handed a partition's next record only when the previous one is settled.
type unbatched struct {
	mu      sync.Mutex
	queue   []*pendingSend // bounded by buffer.memory
	running bool
	busy    map[record.TopicPartition]bool // owned by the running goroutine
}

func (t *unbatched) add(ps *pendingSend) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.queue = append(t.queue, ps)
	if t.busy == nil {
		t.busy = map[record.TopicPartition]bool{}
	}
	if !t.running {
		t.running = true
		go t.run(ps.session)
	}
}

func (t *unbatched) take() []*pendingSend {
	t.mu.Lock()
	defer t.mu.Unlock()
	queue := t.queue
	t.queue, t.running = nil, len(queue) > 0
	return queue
}

func (t *unbatched) run(s *session) {
	for queue := t.take(); len(queue) > 0; queue = t.take() {
		for _, ps := range queue {
			records, promise := ps.records, ps.promise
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
