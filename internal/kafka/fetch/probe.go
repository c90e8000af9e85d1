package fetch

import (
	"context"
	"fmt"
)

// Probe fetches once at each subscription's offset, and returns the answers in order, without their
// records. Unlike a listing of offsets, an answer proves that the topic has that ID, and whether its
// log has that offset and epoch. The partitions must be distinct, and must not be subscribed to.
func (c *Consumer) Probe(ctx context.Context, at ...Subscription) ([]Delivery, error) {
	answers, answered := make([]Delivery, len(at)), make([]chan struct{}, len(at))
	for i, s := range at {
		answered[i] = make(chan struct{})
		s.once, s.Deliver = true, func(d Delivery) {
			answers[i] = d
			close(answered[i])
		}
		c.Add(s)
		defer c.Remove(s.TopicPartition)
	}
	for i, s := range at {
		select {
		case <-answered[i]:
		case <-ctx.Done():
			return nil, fmt.Errorf("no answer to a fetch of %s at offset %d: %w", s.TopicPartition, s.Offset, ctx.Err())
		}
	}
	return answers, nil
}
