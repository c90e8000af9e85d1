package engine

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/cluster"
	"github.com/freshet-go/freshet/internal/runtime/status"
)

var (
	oneSub    = &graph.Graph{Subs: []*graph.Sub{{}}}
	firstPlan = planOf("a")
)

// planOf has four tasks, which read the given topics.
func planOf(topics ...string) *graph.Plan {
	p := &graph.Plan{Tasks: []int32{4}, Partitions: map[string]int32{}, Inputs: make([][]graph.Input, 1)}
	for _, topic := range topics {
		p.Partitions[topic], p.Inputs[0] = 4, append(p.Inputs[0], graph.Input{Topic: topic})
	}
	return p
}

func tasks(partitions ...int32) (ids []assign.TaskID) {
	for _, p := range partitions {
		ids = append(ids, assign.TaskID{Partition: p})
	}
	return ids
}

func granted(plan *graph.Plan, share assign.Share) event {
	return groupChanged{grant: &cluster.Grant{Share: share, Plan: plan}}
}

func TestTheControllerFollowsTheGroup(t *testing.T) {
	type step struct {
		event event
		want  string
		phase status.Phase
	}
	running := []step{
		{granted(firstPlan, assign.Share{Active: tasks(0, 1), Standby: tasks(2)}), "start 0 1 2, promote 0 1, follow 2, claim 0 1", status.Restoring},
		{restored{tasks(0)[0]}, "activate 0", status.Restoring},
		{restored{tasks(1)[0]}, "activate 1", status.Running},
	}
	for name, steps := range map[string][]step{
		"a slow task is claimed until it has closed, and holds up no other": {
			{granted(firstPlan, assign.Share{Active: tasks(2)}), "retire 0 1, promote 2, claim 2 0 1", status.Restoring},
			{closed{tasks(1)}, "drop 1, claim 2 0", status.Restoring},
			{restored{tasks(2)[0]}, "activate 2", status.Rebalancing},
			{closed{tasks(0)}, "drop 0, claim 2", status.Running},
		},
		"a task that is given back while it closes starts again, with its state": {
			{granted(firstPlan, assign.Share{Active: tasks(0)}), "retire 1, stop 2, claim 0 1", status.Rebalancing},
			{granted(firstPlan, assign.Share{Active: tasks(0, 1)}), "claim 0 1", status.Restoring},
			{closed{tasks(1)}, "start 1, promote 1, claim 0 1", status.Restoring},
		},
		"a new input topic opens the tasks again": {
			{granted(planOf("a", "b"), assign.Share{Active: tasks(0, 1), Warmup: tasks(2)}), "retire 0 1, warm 2, claim 0 1", status.Restoring},
			{closed{tasks(0, 1)}, "start 0 1, promote 0 1, warm 2, claim 0 1", status.Restoring},
		},
		"a stop gives nothing up before the end": {
			{stopping{}, "retire 0 1, stop 2", status.Stopping},
			{granted(firstPlan, assign.Share{Active: tasks(3)}), "", status.Stopping},
			{closed{tasks(0, 2)}, "", status.Stopping},
			{closed{tasks(1)}, "finish", status.Stopping},
		},
	} {
		c := newController(oneSub)
		for i, s := range slices.Concat(running, steps) {
			var got []string
			for _, a := range c.handle(s.event) {
				text := string(a.verb)
				for _, id := range a.ids {
					text += fmt.Sprint(" ", id.Partition)
				}
				got = append(got, text)
			}
			assert.Equal(t, s.want, strings.Join(got, ", "), "%s, step %d", name, i)
			assert.Equal(t, s.phase, c.phase(), "%s, step %d", name, i)
		}
	}
}

// Grants come at any moment, and restores and closings end in any order.
func TestTheControllerClaimsWhateverMayCommitAndReachesTheLastGrant(t *testing.T) {
	allowedAfter := map[verb][]verb{
		startReplicas: {""}, promoteReplicas: {startReplicas}, warmReplicas: {startReplicas}, followReplicas: {startReplicas},
		activateTasks: {promoteReplicas}, retireTasks: {activateTasks}, stopReplicas: {startReplicas, promoteReplicas}, dropUnlogged: {""},
	}
	plans := []*graph.Plan{firstPlan, firstPlan, planOf("a", "b")}
	for seed := range uint64(300) {
		rng, c := rand.New(rand.NewPCG(seed, 0)), newController(oneSub)
		last, mayCommit := map[assign.TaskID]verb{}, map[assign.TaskID]bool{}
		var underWay []event
		var share assign.Share
		handle := func(e event) {
			for _, a := range c.handle(e) {
				if a.verb == claimOnly {
					require.Subset(t, a.ids, slices.Collect(maps.Keys(mayCommit)), "seed %d", seed)
					require.Subset(t, slices.AppendSeq(slices.Clone(share.Active), maps.Keys(mayCommit)), a.ids, "seed %d", seed)
					continue
				}
				for _, id := range a.ids {
					require.Contains(t, allowedAfter[a.verb], last[id], "seed %d: %s %s", seed, a.verb, id)
					switch a.verb {
					case promoteReplicas:
						underWay, mayCommit[id] = append(underWay, restored{id}), true
					case stopReplicas, retireTasks:
						underWay = append(underWay, closed{[]assign.TaskID{id}})
					case warmReplicas, followReplicas, dropUnlogged:
						continue
					default:
					}
					last[id] = a.verb
				}
			}
		}
		for grants := 20; grants > 0 || len(underWay) > 0; {
			if grants > 0 && (len(underWay) == 0 || rng.IntN(3) == 0) {
				share, grants = assign.Share{}, grants-1
				for _, id := range tasks(0, 1, 2, 3) {
					role := []*[]assign.TaskID{&share.Active, &share.Active, &share.Standby, &share.Warmup, new([]assign.TaskID)}[rng.IntN(5)]
					*role = append(*role, id)
				}
				handle(granted(plans[rng.IntN(len(plans))], share))
				continue
			}
			i := rng.IntN(len(underWay))
			e := underWay[i]
			underWay = slices.Delete(underWay, i, i+1)
			if gone, ok := e.(closed); ok {
				id := gone.ids[0]
				underWay = slices.DeleteFunc(underWay, func(e event) bool { r, ok := e.(restored); return ok && r.id == id })
				delete(last, id)
				delete(mayCommit, id)
			}
			handle(e)
		}
		want := map[assign.TaskID]verb{}
		for _, id := range slices.Concat(share.Standby, share.Warmup) {
			want[id] = startReplicas
		}
		for _, id := range share.Active {
			want[id] = activateTasks
		}
		require.Equal(t, want, last, "seed %d", seed)
		require.Equal(t, status.Running, c.phase(), "seed %d", seed)
	}
}
