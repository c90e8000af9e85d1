package cluster

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
)

// Cluster knows the topology's topics, and the group's offsets in them. Any goroutine may use it.
type Cluster struct {
	Admin                          *admin.Client
	Graph                          *graph.Graph
	Config                         *config.Config
	Env                            conn.Env
	ApplicationID, DeadLetterTopic string
	Assign                         assign.Settings
	// Timeout bounds one call to the brokers.
	Timeout    time.Duration
	EmptyState EmptyState
	// Note shows an error that does not end the run.
	Note func(error)

	record atomic.Pointer[appRecord]
	// planned is the last plan that this instance has made as the leader.
	planned atomic.Pointer[graph.Plan]
	// toldFinished has the stores of whose migration's end the log has been told.
	toldFinished         sync.Map
	askedForPredecessors atomic.Bool
}

// Changelogs lists the partitions that a task's stores are restored from.
func (c *Cluster) Changelogs(plan *graph.Plan, id assign.TaskID) []record.TopicPartition {
	var tps []record.TopicPartition
	for _, spec := range c.Graph.StoresOf(id.Sub) {
		if !spec.NoChangelog {
			tps = append(tps, record.TopicPartition{Topic: plan.Changelog(c.ApplicationID, spec), Partition: id.Partition})
		}
	}
	return tps
}

// Extent lists the partitions' first offsets and high watermarks, which may be stale.
func (c *Cluster) Extent(ctx context.Context, tps []record.TopicPartition) (starts, ends map[record.TopicPartition]int64, err error) {
	if starts, err = c.Admin.Offsets(ctx, admin.Start, tps); err == nil {
		ends, err = c.Admin.Offsets(ctx, admin.End, tps)
	}
	return starts, ends, failure.IfRetriable(err)
}

// readableEnds lists how far the main consumer can read.
func (c *Cluster) readableEnds(ctx context.Context, tps []record.TopicPartition) (map[record.TopicPartition]int64, error) {
	if c.Config.MainConsumer().String(config.IsolationLevel) == "read_committed" {
		return c.Admin.ConfirmedOffsets(ctx, admin.StableEnd, tps)
	}
	return c.Ends(ctx, tps)
}

// Committed reads the group's commits. If stable, it waits out any transaction that holds some.
func (c *Cluster) Committed(ctx context.Context, stable bool, tps []record.TopicPartition) (map[record.TopicPartition]record.Commit, error) {
	return c.Admin.Committed(ctx, c.ApplicationID, stable, tps)
}

// Ends returns the partitions' high watermarks, which a fetch has confirmed.
func (c *Cluster) Ends(ctx context.Context, tps []record.TopicPartition) (map[record.TopicPartition]int64, error) {
	return c.Admin.ConfirmedOffsets(ctx, admin.End, tps)
}

// OutsideEnds lists the high watermark of each input that comes from outside the app.
func (c *Cluster) OutsideEnds(ctx context.Context, clientID string) (map[record.TopicPartition]int64, error) {
	plan, _, err := c.plan(ctx, func(counts map[string]int32) *manifest.Manifest { return c.peekManifest(ctx, counts, clientID) })
	if err != nil {
		return nil, err
	}
	ends, err := c.Ends(ctx, slices.DeleteFunc(inputPartitions(plan), func(tp record.TopicPartition) bool { return plan.Flow.Channel(tp.Topic).Own }))
	return ends, failure.IfRetriable(err)
}

// AwaitVisible waits until readers can see the last transactions' output and offsets, which is a
// moment after their commit. The context should be brief, as another producer's may be what is open.
func (c *Cluster) AwaitVisible(ctx context.Context) {
	topics, _ := c.Admin.Topics(ctx, c.OutputTopics()...)
	var tps []record.TopicPartition
	for name, t := range topics {
		tps = append(tps, partitionsOf(name, t.Partitions)...)
	}
	for ends, _ := c.Admin.Offsets(ctx, admin.End, tps); ; {
		stable, err := c.Admin.Offsets(ctx, admin.StableEnd, tps)
		open := slices.ContainsFunc(tps, func(tp record.TopicPartition) bool { return stable[tp] < ends[tp] })
		if err != nil || !open || !await.Sleep(ctx, 10*time.Millisecond) {
			break
		}
	}
	_, _ = c.Admin.AllCommitted(ctx, c.ApplicationID, true) // It is asked only for its wait.
}
