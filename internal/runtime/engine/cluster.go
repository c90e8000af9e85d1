package engine

import (
	"context"
	"log/slog"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/assign"
)

// cluster knows the topology's topics, and the group's offsets in them. It holds no state of a run,
// so any goroutine may use it.
type cluster struct {
	admin    *admin.Client
	graph    *graph.Graph
	config   *config.Config
	settings *settings
	log      *slog.Logger
	// note shows an error that does not end the run.
	note func(error)
	// allowEmptyState is as in Options.
	allowEmptyState bool
}

// changelogs lists the partitions that a task's stores are restored from.
func (c *cluster) changelogs(id assign.TaskID) []record.TopicPartition {
	var tps []record.TopicPartition
	for _, spec := range c.graph.Subs[id.Sub].Stores {
		if !spec.NoChangelog {
			tps = append(tps, record.TopicPartition{Topic: spec.Changelog(c.settings.ApplicationID), Partition: id.Partition})
		}
	}
	return tps
}

// extent lists the partitions' first offsets and high watermarks.
func (c *cluster) extent(ctx context.Context, tps []record.TopicPartition) (starts, ends map[record.TopicPartition]int64, err error) {
	if starts, err = c.admin.Offsets(ctx, admin.Start, tps); err == nil {
		ends, err = c.admin.Offsets(ctx, admin.End, tps)
	}
	return starts, ends, ifPassing(err)
}

// readableEnds lists how far the main consumer can read.
func (c *cluster) readableEnds(ctx context.Context, tps []record.TopicPartition) (map[record.TopicPartition]int64, error) {
	if c.config.MainConsumer().String(config.IsolationLevel) == "read_committed" {
		return c.admin.Offsets(ctx, admin.StableEnd, tps)
	}
	return c.admin.Offsets(ctx, admin.End, tps)
}

// committed reads the group's commits. If stable, it waits out any transaction that holds some.
func (c *cluster) committed(ctx context.Context, stable bool, tps []record.TopicPartition) (map[record.TopicPartition]record.Commit, error) {
	return c.admin.Committed(ctx, c.settings.ApplicationID, stable, tps)
}
