package fetch

import (
	"context"
	"fmt"
	"sync"

	"github.com/freshet-go/freshet/internal/base/await"
)

// Read passes a subscription's deliveries to yield, on the caller's goroutine, until that returns
// false or the subscription fails. It releases their chunks. The partition must have no other subscription.
func (c *Consumer) Read(ctx context.Context, s Subscription, yield func(Delivery) bool) error {
	var mu sync.Mutex
	var queue []Delivery
	arrived := make(chan struct{}, 1)
	s.Deliver = func(d Delivery) {
		mu.Lock()
		defer mu.Unlock()
		queue = append(queue, d)
		await.Signal(arrived)
	}
	c.Add(s)
	defer c.Remove(s.TopicPartition)
	for {
		select {
		case <-arrived:
		case <-ctx.Done():
			return fmt.Errorf("reading %s, for which a transaction may have to end: %w", s.TopicPartition, context.Cause(ctx))
		}
		mu.Lock()
		deliveries := queue
		queue = nil
		mu.Unlock()
		for _, d := range deliveries {
			more := d.Err == nil && yield(d)
			if d.Chunk != nil {
				d.Chunk.Release()
			}
			if !more {
				return d.Err
			}
		}
	}
}
