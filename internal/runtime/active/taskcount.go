package active

import (
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/cluster"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// Keys meet their state only while a sub-topology keeps its number of tasks. Two things can witness
// the old number, and neither is always there. The leader goes by a changelog's partition count, or
// else by the app's record. In case that is lost, a sub-topology with no changelog of its own also
// commits the number.

// tasksClock is the commit entry in which a task records how many tasks its sub-topology has.
const tasksClock = "~tasks"

// commitsTaskCount reports whether a sub-topology has state, but no changelog of its own.
func commitsTaskCount(stores []*layout.Spec) bool {
	return len(stores) > 0 && !slices.ContainsFunc(stores, (*layout.Spec).Logged)
}

// checkTaskCount refuses to open such state under another count than it was committed with.
func (t *Task) checkTaskCount() error {
	sub, plan := t.restored.Plan.Subs[t.ID().Sub], t.restored.Plan
	if !commitsTaskCount(sub.Stores) {
		return nil
	}
	before, now := t.task.Clock(tasksClock), int64(plan.Tasks[sub.ID])
	if *before > 0 && *before != now {
		return cluster.GrownInput(fmt.Sprintf("the store %s was filled from", sub.Stores[0].Name), *before, plan, sub.ID)
	}
	*before = now
	return nil
}

// Outdated reports whether a task that was opened under one plan must be opened again for another,
// as when a pattern has matched a new topic.
func Outdated(g *graph.Graph, id assign.TaskID, before, now *graph.Plan) bool {
	return (commitsTaskCount(g.StoresOf(id.Sub)) && before.Tasks[id.Sub] != now.Tasks[id.Sub]) ||
		!slices.Equal(before.TaskPartitions(id.Sub, id.Partition), now.TaskPartitions(id.Sub, id.Partition))
}
