package cluster

import (
	"context"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/storage/lineage"
)

// When an input begins to be routed, its offsets pass to its routers. The commits that have them also
// have the clocks and the lineage of the tasks that read it until then. So each of those tasks first
// commits these in the routed topic, and no router starts before all have.

// inherit gives a task its last commit in each input that has been routed since, as one in the routed topic.
func (c *Cluster) inherit(ctx context.Context, at *Start, plan *graph.Plan, id assign.TaskID, starts map[record.TopicPartition]int64) error {
	at.Inherited = commit.Offsets{}
	for _, in := range plan.Inputs[id.Sub] {
		tp := record.TopicPartition{Topic: in.Topic, Partition: id.Partition}
		if _, committed := at.Last[tp]; in.From == "" || committed || id.Partition >= plan.Partitions[in.Topic] {
			continue
		}
		// An input that was made again may lack the partition, but the app's record still has its commit.
		from := record.TopicPartition{Topic: in.From, Partition: id.Partition}
		commits, err := c.LastCommits(ctx, []record.TopicPartition{from})
		if err != nil {
			return err
		}
		last, first := commits[from], task.Inherited(commits[from], in.Topic, starts[tp])
		if task.NewerMetadata(last.Metadata) {
			return newerCommit(from)
		}
		if stamp := commit.StampOf(last); stamp.Cluster != 0 {
			marks := map[string]lineage.Mark{}
			for _, log := range c.Changelogs(plan, id) {
				if mark, ok := stamp.Changelog(log.Topic); ok {
					marks[log.Topic] = mark
				}
			}
			first = commit.WithStamp(first, lineage.NewStamp(stamp.Cluster, in.Topic, at.Origin.TopicIDs[in.Topic], marks))
		}
		at.Last[tp], at.Inherited[tp], at.Reset = first, last, true
	}
	return nil
}

// MissingHeirs lists, for a router, the partitions whose tasks have yet to inherit.
func (c *Cluster) MissingHeirs(ctx context.Context, plan *graph.Plan, id assign.TaskID) ([]record.TopicPartition, error) {
	router := plan.Subs[id.Sub].Nodes[0]
	if router.Routes == nil {
		return nil, nil
	}
	tps := partitionsOf(router.Sink.Topic, plan.Partitions[router.Sink.Topic])
	s, err := c.standingIn(ctx, tps)
	return slices.DeleteFunc(tps, s.has), err
}
