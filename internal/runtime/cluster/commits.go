package cluster

import (
	"context"

	"github.com/freshet-go/freshet/internal/base/record"
)

// LastCommits returns where the app last committed each of tps, waiting out any transaction that holds some.
func (c *Cluster) LastCommits(ctx context.Context, tps []record.TopicPartition) (map[record.TopicPartition]record.Commit, error) {
	return c.Committed(ctx, true, tps)
}

// MayStartEmpty reports whether the user lets a store go on without state that it should have.
func (c *Cluster) MayStartEmpty(string) bool { return c.AllowEmptyState }
