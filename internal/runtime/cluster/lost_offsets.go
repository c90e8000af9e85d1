package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/failure"
)

// checkPositions refuses to go on from offsets that the state may be ahead of, since all the input
// between would be counted twice. No task may be running.
func (c *Cluster) checkPositions(ctx context.Context, plan *graph.Plan, counts map[string]int32, s standing) error {
	inputs := inputPartitions(plan)
	unplaced := slices.DeleteFunc(slices.Clone(inputs), func(tp record.TopicPartition) bool { return counts[tp.Topic] == 0 || s.has(tp) })
	// While the group has commits, an input that lacks one is new, unless another cluster had one.
	lost := slices.DeleteFunc(slices.Clone(unplaced), func(tp record.TopicPartition) bool {
		return len(s.commits) > 0 && (s.foreign[tp].Offset == 0 || plan.Flow.Channel(tp.Topic).Own)
	})
	ends, err := c.AvailableEnds(ctx, lost)
	if err != nil {
		return failure.IfRetriable(err)
	}
	wayOut := func(tps []record.TopicPartition) string {
		return fmt.Sprintf("say where it had got to with `freshet reset --keep-state --input-topics %s --to WHERE`, or start over with `freshet reset`", topicList(tps))
	}
	if slices.ContainsFunc(lost, func(tp record.TopicPartition) bool { end, listed := ends[tp]; return end > 0 || !listed }) {
		if at, found, err := c.anyRecord(ctx, fromStart(c.existingChangelogs(counts))); err != nil {
			return err
		} else if found {
			return fmt.Errorf("the app has state in %s, but no offsets for its input, as when its group has expired, so records would be counted twice or skipped: %s",
				at.Topic, wayOut(unplaced))
		}
	}
	if len(s.revived) == 0 {
		return nil
	}
	remade, err := c.remadeInputs(ctx, s)
	if err != nil {
		return err
	}
	if at, found, err := c.anyRecord(ctx, c.revivedMarks(plan, counts, s, remade)); err != nil {
		return err
	} else if found {
		return fmt.Errorf("the group's offsets are gone, and the app's own copy of them is older than its state (%s has a later record at offset %d), "+
			"as when Java or an earlier release has run since, so records would be counted twice: %s",
			at.TopicPartition, at.Offset, wayOut(slices.DeleteFunc(inputs, func(tp record.TopicPartition) bool { return !s.revived[tp] })))
	}
	c.Env.Logger.Info("the group has lost offsets, so the app goes on from those in its record", "partitions", len(s.revived))
	return nil
}

func (c *Cluster) existingChangelogs(counts map[string]int32) (tps []record.TopicPartition) {
	for _, t := range internalTopics(c.Graph, c.ApplicationID) {
		if t.store != nil {
			tps = append(tps, partitionsOf(t.name, counts[t.name])...)
		}
	}
	return tps
}

// remadeInputs lists the partitions whose commits went with their topic, under at-least-once. Such a
// deletion can come between a commit and its copy, and nothing that the copy lacks is read again.
func (c *Cluster) remadeInputs(ctx context.Context, s standing) (map[record.TopicPartition]bool, error) {
	if !c.commitsPlainly() {
		return nil, nil
	}
	names, _ := conn.ByTopic(slices.Collect(maps.Keys(s.revived)))
	topics, err := c.Admin.Topics(ctx, names...)
	remade := map[record.TopicPartition]bool{}
	for tp := range s.revived {
		t, exists := topics[tp.Topic]
		remade[tp] = exists && commit.StampOf(s.commits[tp]).Remade(tp.Topic, t.ID)
	}
	return remade, failure.IfRetriable(err)
}

// revivedMarks says how far each changelog had come at its task's last commit, for the tasks of
// which the group has no commit left, and no input was made again.
func (c *Cluster) revivedMarks(plan *graph.Plan, counts map[string]int32, s standing, remade map[record.TopicPartition]bool) map[record.TopicPartition]int64 {
	marks := map[record.TopicPartition]int64{}
	for _, t := range internalTopics(c.Graph, c.ApplicationID) {
		for _, log := range partitionsOf(t.name, counts[t.name]) {
			tps := committedIn(plan, assign.TaskID{Sub: t.sub, Partition: log.Partition}, s.has)
			if t.store == nil || slices.ContainsFunc(tps, func(tp record.TopicPartition) bool { return s.has(tp) && !s.revived[tp] || remade[tp] }) {
				continue
			}
			for _, tp := range tps {
				if mark, ok := commit.StampOf(s.commits[tp]).Changelog(t.name); ok {
					marks[log] = max(marks[log], mark.Offset)
				}
			}
		}
	}
	return marks
}

func topicList(tps []record.TopicPartition) string {
	topics := map[string]bool{}
	for _, tp := range tps {
		topics[tp.Topic] = true
	}
	return strings.Join(slices.Sorted(maps.Keys(topics)), ",")
}

// committedIn lists the partitions that have a task's commits: its own, but the input's in place of a
// routed one for which committed is false.
func committedIn(plan *graph.Plan, id assign.TaskID, committed func(record.TopicPartition) bool) []record.TopicPartition {
	tps := plan.TaskPartitions(id.Sub, id.Partition)
	for i, in := range plan.TaskInputs(id.Sub, id.Partition) {
		if in.From != "" && !committed(tps[i]) {
			tps[i].Topic = in.From
		}
	}
	return tps
}
