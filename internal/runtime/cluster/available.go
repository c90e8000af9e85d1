package cluster

import (
	"context"

	"github.com/freshet-go/freshet/internal/base/record"
)

// AvailableEnds is Ends without the partitions that have no leader, for which it does not wait.
func (c *Cluster) AvailableEnds(ctx context.Context, tps []record.TopicPartition) (map[record.TopicPartition]int64, error) {
	return c.Admin.WhereLed(ctx, tps, c.Ends)
}

// availableExtent is Extent likewise.
func (c *Cluster) availableExtent(ctx context.Context, tps []record.TopicPartition) (starts, ends map[record.TopicPartition]int64, err error) {
	ends, err = c.Admin.WhereLed(ctx, tps, func(ctx context.Context, led []record.TopicPartition) (ends map[record.TopicPartition]int64, err error) {
		starts, ends, err = c.Extent(ctx, led)
		return ends, err
	})
	return starts, ends, err
}
