package engine

import (
	"maps"
	"slices"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/active"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/cluster"
	"github.com/freshet-go/freshet/internal/runtime/status"
)

// event is something that has happened to a session's tasks.
type event interface{ isEvent() }

type (
	// groupChanged says that a rebalance has begun or ended. Grant is nil if there is no new one.
	groupChanged struct {
		grant       *cluster.Grant
		rebalancing bool
	}
	// restored says that a promoted replica has caught up.
	restored struct{ id assign.TaskID }
	// closed says that tasks or replicas no longer use their stores, and will commit nothing more.
	closed struct{ ids []assign.TaskID }
	// stopping says that the run is to end.
	stopping struct{}
)

func (groupChanged) isEvent() {}
func (restored) isEvent()     {}
func (closed) isEvent()       {}
func (stopping) isEvent()     {}

// action is what the controller asks of the session. None needs waiting for.
type action struct {
	verb verb
	ids  []assign.TaskID
}

type verb string

const (
	startReplicas verb = "start"
	// Warming replicas ask for a rebalance once they have caught up, and following ones do not.
	warmReplicas   verb = "warm"
	followReplicas verb = "follow"
	// promoteReplicas leads to restored events, which activateTasks answers.
	promoteReplicas verb = "promote"
	activateTasks   verb = "activate"
	// stopReplicas and retireTasks lead to closed events. A task commits first.
	stopReplicas verb = "stop"
	retireTasks  verb = "retire"
	// dropUnlogged deletes the stores that have no changelog, as there is no telling what a later owner adds.
	dropUnlogged verb = "drop"
	// claimOnly gives up every other task.
	claimOnly verb = "claim"
	// finish ends the session, all of whose tasks have closed.
	finish verb = "finish"
)

// taskPhase is where a task is in its stay on this instance. It only moves forward.
type taskPhase int

const (
	phaseStandby taskPhase = iota
	phaseRestoring
	phaseActive
	phaseClosing
)

type placedTask struct {
	phase taskPhase
	// plan is the one that it was promoted under, or nil.
	plan *graph.Plan
	ran  bool
	// layout is that of the grant that brought it here.
	layout string
}

// controller owns the plan and each task's phase. It has no clock, network or goroutine: after each
// event it compares the tasks with the latest grant, and says what brings them nearer.
//
// A task is claimed from its grant until it has closed. The leader gives a claimed task to no other
// member, so a slow one may take its time, and holds up nothing else.
type controller struct {
	graph                 *graph.Graph
	grant                 cluster.Grant
	rebalancing, stopping bool
	tasks                 map[assign.TaskID]*placedTask
}

func newController(g *graph.Graph) *controller {
	return &controller{graph: g, rebalancing: true, tasks: map[assign.TaskID]*placedTask{}}
}

// handle returns the actions that an event calls for, in the order in which to take them.
func (c *controller) handle(e event) []action {
	var todo actions
	switch e := e.(type) {
	case groupChanged:
		if c.rebalancing = e.rebalancing; e.grant == nil || c.stopping {
			return nil
		}
		c.grant = *e.grant
	case restored:
		if t := c.tasks[e.id]; t.phase == phaseRestoring {
			t.phase, t.ran = phaseActive, true
			todo.add(activateTasks, e.id)
		}
		return todo
	case closed:
		for _, id := range e.ids {
			if c.tasks[id].ran && !slices.Contains(c.grant.Active, id) {
				todo.add(dropUnlogged, id)
			}
			delete(c.tasks, id)
		}
	case stopping:
		c.stopping = true
	}
	c.reconcile(&todo)
	return todo
}

func (c *controller) reconcile(todo *actions) {
	wanted := c.wanted()
	claimed := slices.Clone(c.grant.Active)
	for _, id := range slices.SortedFunc(maps.Keys(c.tasks), assign.TaskID.Compare) {
		t, role := c.tasks[id], wanted[id]
		leaves := role == "" || t.layout != c.grant.Layout || (t.plan != nil && (role != promoteReplicas || active.Outdated(c.graph, id, t.plan, c.grant.Plan)))
		if leaves && t.phase == phaseActive {
			todo.add(retireTasks, id)
		} else if leaves && t.phase != phaseClosing {
			todo.add(stopReplicas, id)
		}
		if leaves {
			t.phase = phaseClosing
		}
		if t.plan != nil && role != promoteReplicas {
			claimed = append(claimed, id)
		}
	}
	if c.stopping {
		if len(c.tasks) == 0 {
			*todo = append(*todo, action{verb: finish})
		}
		return
	}
	ids := slices.SortedFunc(maps.Keys(wanted), assign.TaskID.Compare)
	for _, id := range ids {
		if c.tasks[id] == nil {
			c.tasks[id] = &placedTask{layout: c.grant.Layout}
			todo.add(startReplicas, id)
		}
	}
	for _, id := range ids {
		if t := c.tasks[id]; t.phase == phaseStandby {
			if todo.add(wanted[id], id); wanted[id] == promoteReplicas {
				t.phase, t.plan = phaseRestoring, c.grant.Plan
			}
		}
	}
	*todo = append(*todo, action{claimOnly, claimed})
}

// wanted says, for each task that should be here, what to do with a standby copy of it.
func (c *controller) wanted() map[assign.TaskID]verb {
	roles := map[assign.TaskID]verb{}
	if c.stopping {
		return roles
	}
	for _, role := range []action{{followReplicas, c.grant.Standby}, {warmReplicas, c.grant.Warmup}, {promoteReplicas, c.grant.Active}} {
		for _, id := range role.ids {
			roles[id] = role.verb
		}
	}
	return roles
}

// holds reports whether a task or a replica may be using that task's stores.
func (c *controller) holds(id assign.TaskID) bool { return c.tasks[id] != nil }

// phase sums the tasks' phases up.
func (c *controller) phase() status.Phase {
	if c.stopping {
		return status.Stopping
	}
	for _, id := range c.grant.Active {
		if c.tasks[id].phase != phaseActive {
			return status.Restoring
		}
	}
	for _, t := range c.tasks {
		if t.phase == phaseClosing && t.plan != nil {
			return status.Rebalancing
		}
	}
	if c.rebalancing || c.grant.Plan == nil {
		return status.Rebalancing
	}
	return status.Running
}

type actions []action

// add puts a task into the action with that verb, which comes last if it is new.
func (a *actions) add(v verb, id assign.TaskID) {
	i := slices.IndexFunc(*a, func(other action) bool { return other.verb == v })
	if i < 0 {
		i, *a = len(*a), append(*a, action{verb: v})
	}
	(*a)[i].ids = append((*a)[i].ids, id)
}
