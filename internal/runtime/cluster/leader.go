package cluster

import (
	"context"
	"errors"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/group"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/failure"
)

// balance is the group leader's work: it prepares the topics and grants each member its tasks.
// A lasting fault is sent to the members, so that each of them reports it.
func (c *Cluster) balance(ctx context.Context, peers []group.Peer) (map[string]group.Assignment, error) {
	shape := c.shape()
	r := newRebalance(peers, shape, c.namedTopics())
	if r.ruling != (assign.Claim{Shape: shape}).ShapeDigest() {
		return r.tellAll(""), nil // This leader is among the refused; the next one will plan.
	}
	running := slices.ContainsFunc(r.admitted, func(m applicant) bool { return len(m.Active) > 0 })
	plan, err := c.prepareTopics(ctx, running, r.compact)
	var tasks []assign.Task
	var ends map[assign.TaskID]int64
	if err == nil {
		tasks, ends, err = c.measureTasks(ctx, plan, len(r.admitted) > 1)
	}
	if failure.Recoverable(err) || ctx.Err() != nil {
		return nil, failure.Transient(errors.Join(err, ctx.Err()))
	} else if err != nil {
		return r.tellAll(err.Error()), nil
	}
	c.planned.Store(plan)
	if r.mustRelease(layoutOf(plan.Routings)) {
		return r.release(), nil
	}
	return r.grant(plan, assign.Assign(tasks, r.members(tasks, ends), c.Assign)), nil
}

// unmeasured stands for the end of a changelog that has no leader. It is so far off that no copy counts
// as caught up by its position: the task stays with its owner, or else goes to the furthest copy.
const unmeasured = 1 << 50

// measureTasks lists the tasks. If there is a choice of members, it also measures their changelogs,
// and returns the sum of each task's end offsets.
func (c *Cluster) measureTasks(ctx context.Context, plan *graph.Plan, choice bool) ([]assign.Task, map[assign.TaskID]int64, error) {
	var tasks []assign.Task
	var all []record.TopicPartition
	for _, sub := range plan.Subs {
		for p := range plan.Tasks[sub.ID] {
			id := assign.TaskID{Sub: sub.ID, Partition: p}
			tasks = append(tasks, assign.Task{ID: id, Stateful: len(c.Changelogs(plan, id)) > 0})
			all = append(all, c.Changelogs(plan, id)...)
		}
	}
	if !choice || len(all) == 0 {
		return tasks, nil, nil
	}
	starts, ends, err := c.availableExtent(ctx, all)
	sums := map[assign.TaskID]int64{}
	for i, t := range tasks {
		for _, tp := range c.Changelogs(plan, t.ID) {
			if _, listed := ends[tp]; !listed {
				tasks[i].ChangelogEnd, sums[t.ID] = unmeasured, unmeasured
				break
			}
			tasks[i].ChangelogEnd += ends[tp] - starts[tp]
			sums[t.ID] += ends[tp]
		}
	}
	return tasks, sums, err
}

// namedTopics lists the inputs that every member with this shape knows by name.
func (c *Cluster) namedTopics() []string {
	return slices.Compact(slices.Sorted(slices.Values(c.Graph.InputTopics(c.ApplicationID))))
}

func (c *Cluster) shape() []string {
	return slices.Sorted(slices.Values(append(c.Graph.Shape(), c.opened().forms...)))
}
