package engine

import (
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/graph"
)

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
		return fmt.Errorf("the store %s was filled from %d partitions, but its input (%s) now has %d, so keys would no longer meet their state: use a new application.id, or run `freshet reset`",
			r.s.Graph.Subs[r.id.Sub].Stores[0].Name, *before, inputNames(r.plan, r.id.Sub), now)
	}
	*before = now
	return nil
}
