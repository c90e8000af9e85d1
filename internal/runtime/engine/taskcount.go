package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
)

// Keys meet their state only while a sub-topology keeps its number of tasks. Two things can witness
// the old number, and neither is always there. The leader checks a changelog's partition count,
// which also holds for state that Java wrote. A sub-topology with no changelog of its own commits
// the number instead.

// tasksClock is the commit entry in which a task records how many tasks its sub-topology has.
const tasksClock = "~tasks"

// unwitnessed reports whether a sub-topology has state, but no changelog of its own whose partition
// count would show that its input's has changed.
func unwitnessed(sub *graph.Sub) bool {
	return len(sub.Stores) > 0 && !slices.ContainsFunc(sub.Stores, logged)
}

// checkTaskCount refuses to open such state under another count than it was committed with.
func (r *runner) checkTaskCount() error {
	if !unwitnessed(r.s.Graph.Subs[r.id.Sub]) {
		return nil
	}
	before, now := r.task.Clock(tasksClock), int64(r.plan.Tasks[r.id.Sub])
	if *before > 0 && *before != now {
		return grownInput(fmt.Sprintf("the store %s was filled from", r.s.Graph.Subs[r.id.Sub].Stores[0].Name), *before, r.plan, r.id.Sub)
	}
	*before = now
	return nil
}

// grownInput is the error for a witness that has another count than the plan.
func grownInput(witness string, count int64, plan *graph.Plan, sub int) error {
	var names []string
	for _, in := range plan.Inputs[sub] {
		names = append(names, in.Topic)
	}
	return fmt.Errorf("%s %d partitions, but its input (%s) now has %d, so keys would no longer meet their state: use a new application.id, or run `freshet reset`",
		witness, count, strings.Join(names, ", "), plan.Tasks[sub])
}
