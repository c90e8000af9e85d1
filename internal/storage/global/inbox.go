package global

import (
	"sync"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
)

// inbox queues deliveries for the one goroutine that applies them. The fetcher's credit bounds
// those with records; one without gives way to the partition's next.
type inbox struct {
	filled chan struct{}

	mu    sync.Mutex
	queue []*delivery
	blank map[*feed]*delivery // a partition's last in the queue, if it has no records
}

type delivery struct {
	feed *feed
	fetch.Delivery
}

func newInbox() *inbox {
	return &inbox{filled: make(chan struct{}, 1), blank: map[*feed]*delivery{}}
}

func (in *inbox) put(f *feed, d fetch.Delivery) {
	in.mu.Lock()
	defer in.mu.Unlock()
	item := in.blank[f]
	if item == nil {
		item = &delivery{feed: f}
		in.queue = append(in.queue, item)
	}
	if item.Delivery = d; d.Chunk == nil {
		in.blank[f] = item
	} else {
		delete(in.blank, f)
	}
	await.Signal(in.filled)
}

func (in *inbox) take() []*delivery {
	in.mu.Lock()
	defer in.mu.Unlock()
	queue := in.queue
	in.queue = nil
	clear(in.blank)
	return queue
}

// clear drops the deliveries of subscriptions that have ended, and so hold no credit.
func (in *inbox) clear() { in.take() }
