package fetch

import (
	"context"
	"fmt"
	"sync"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
)

// Scan passes a partition's records to yield, until that returns false. It reads from an offset up
// to end, or to the first answer's high watermark if that is later, so under read_committed it waits
// for the transactions that are open below there. The partition must have no other subscription.
func (c *Consumer) Scan(ctx context.Context, tp record.TopicPartition, from, end int64, yield func(*record.Record) bool) error {
	var mu sync.Mutex
	var queue []Delivery
	arrived := make(chan struct{}, 1)
	c.Add(Subscription{TopicPartition: tp, Offset: from, Deliver: func(d Delivery) {
		mu.Lock()
		defer mu.Unlock()
		queue = append(queue, d)
		await.Signal(arrived)
	}})
	defer c.Remove(tp)
	for first, r := true, new(record.Record); ; {
		select {
		case <-arrived:
		case <-ctx.Done():
			return fmt.Errorf("reading %s up to offset %d, for which a transaction may have to end: %w", tp, end, context.Cause(ctx))
		}
		mu.Lock()
		deliveries := queue
		queue = nil
		mu.Unlock()
		for _, d := range deliveries {
			if first {
				first, end = false, max(end, d.HighWatermark)
			}
			if d.Chunk != nil {
				ok, err := d.Chunk.Next(r)
				for ok && yield(r) {
					ok, err = d.Chunk.Next(r)
				}
				if d.Chunk.Release(); ok || err != nil {
					return err
				}
			}
			if d.Err != nil || d.Next >= end {
				return d.Err
			}
		}
	}
}
