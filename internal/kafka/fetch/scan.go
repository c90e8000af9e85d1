package fetch

import (
	"cmp"
	"context"

	"github.com/freshet-go/freshet/internal/base/record"
)

// Scan passes a partition's records to yield, until that returns false. It reads from an offset up
// to end, or to the first answer's high watermark if that is later, so under read_committed it waits
// for the transactions that are open below there. The partition must have no other subscription.
func (c *Consumer) Scan(ctx context.Context, tp record.TopicPartition, from, end int64, yield func(*record.Record) bool) error {
	var unreadable error
	first, r := true, new(record.Record)
	err := c.Read(ctx, Subscription{TopicPartition: tp, Offset: from}, func(d Delivery) bool {
		if first {
			first, end = false, max(end, d.HighWatermark)
		}
		for ok := d.Chunk != nil; ok; {
			if ok, unreadable = d.Chunk.Next(r); unreadable != nil || ok && !yield(r) {
				return false
			}
		}
		return d.Next < end
	})
	return cmp.Or(unreadable, err)
}
