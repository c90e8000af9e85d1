package cluster

import (
	"context"
	"maps"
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
		last := commits[from]
		if task.NewerMetadata(last.Metadata) {
			return newerCommit(from)
		}
		at.Last[tp] = c.inherited(plan, id, last, in.Topic, at.Origin.TopicIDs[in.Topic], starts[tp])
		at.Inherited[tp], at.Reset = last, true
	}
	return nil
}

// inherited turns a task's last commit in an input into its first in the routed topic, at offset.
func (c *Cluster) inherited(plan *graph.Plan, id assign.TaskID, last record.Commit, routed string, routedID [16]byte, offset int64) record.Commit {
	first, stamp := task.Inherited(last, routed, offset), commit.StampOf(last)
	if stamp.Cluster == 0 {
		return first
	}
	marks := map[string]lineage.Mark{}
	for _, log := range c.Changelogs(plan, id) {
		if mark, ok := stamp.Changelog(log.Topic); ok {
			marks[log.Topic] = mark
		}
	}
	return commit.WithStamp(first, lineage.NewStamp(stamp.Cluster, routed, routedID, marks))
}

// CommitReader is a way to read the app's commits, such as [Cluster.LastCommits].
type CommitReader func(context.Context, []record.TopicPartition) (commit.Offsets, error)

// TaskCommits reads a task's commits, with those that it has yet to inherit. Without these, a copy of
// its stores would not know what their changelogs must have.
func (c *Cluster) TaskCommits(ctx context.Context, plan *graph.Plan, id assign.TaskID, read CommitReader) (commit.Offsets, error) {
	tps, inputs := plan.TaskPartitions(id.Sub, id.Partition), plan.TaskInputs(id.Sub, id.Partition)
	routed := map[record.TopicPartition]record.TopicPartition{}
	for i, in := range inputs {
		if in.From != "" {
			routed[record.TopicPartition{Topic: in.From, Partition: id.Partition}] = tps[i]
		}
	}
	// One read has both, since routers commit in the input as soon as the task has inherited.
	commits, err := read(ctx, slices.AppendSeq(tps, maps.Keys(routed)))
	for from, to := range routed {
		last, found := commits[from]
		if _, committed := commits[to]; found && !committed {
			commits[to] = c.inherited(plan, id, last, to.Topic, [16]byte{}, 0)
		}
		delete(commits, from)
	}
	return commits, err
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
