package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/group"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/failure"
)

// balance is the group leader's work: it prepares the topics and grants each member its tasks.
// A lasting fault is sent to the members, so that each of them reports it.
func (c *Cluster) balance(ctx context.Context, peers []group.Peer) (map[string]group.Assignment, error) {
	claims, refusals := admit(peers)
	result := map[string]group.Assignment{}
	for id, reason := range refusals {
		result[id] = group.Assignment{UserData: assign.Grant{Error: reason}.Marshal()}
	}
	tellAll := func(grant assign.Grant) (map[string]group.Assignment, error) {
		for id := range claims {
			result[id] = group.Assignment{UserData: grant.Marshal()}
		}
		return result, nil
	}
	running := false
	for _, claim := range claims {
		if !slices.Equal(claim.Shape, c.shape()) {
			return tellAll(assign.Grant{}) // This leader is among the refused; the next one will plan.
		}
		running = running || len(claim.Active) > 0
	}
	plan, err := c.prepareTopics(ctx, running)
	var tasks []assign.Task
	var ends map[assign.TaskID]int64
	if err == nil {
		tasks, ends, err = c.measureTasks(ctx, plan, len(claims) > 1)
	}
	if failure.Recoverable(err) || ctx.Err() != nil {
		return nil, failure.Transient(errors.Join(err, ctx.Err()))
	} else if err != nil {
		return tellAll(assign.Grant{Error: err.Error()})
	}

	var members []assign.Member
	for id, claim := range claims {
		members = append(members, memberOf(id, claim, tasks, ends))
	}
	shares := assign.Assign(tasks, members, c.Assign)
	var hosts []assign.Host
	for _, peer := range peers {
		if claim, ok := claims[peer.MemberID]; ok {
			share := shares[peer.MemberID]
			hosts = append(hosts, assign.Host{Process: claim.Process, Endpoint: claim.Endpoint, Active: share.Active, Standby: slices.Concat(share.Standby, share.Warmup)})
		}
	}
	for id, share := range shares {
		a := group.Assignment{UserData: assign.Grant{Share: share, Partitions: plan.Partitions, Hosts: hosts}.Marshal()}
		for _, t := range share.Active {
			a.Partitions = append(a.Partitions, plan.TaskPartitions(t.Sub, t.Partition)...)
		}
		result[id] = a
	}
	return result, nil
}

// admit keeps the members whose topology has the shape that runs the most tasks, and says why each
// of the others cannot join them.
func admit(peers []group.Peer) (claims map[string]assign.Claim, refusals map[string]string) {
	claims, refusals = map[string]assign.Claim{}, map[string]string{}
	var ruling []string
	weights, most := map[string]int{}, 0
	for _, peer := range peers {
		claim, err := assign.ParseClaim(peer.UserData)
		if err != nil {
			refusals[peer.MemberID] = err.Error()
			continue
		}
		claims[peer.MemberID] = claim
		key := strings.Join(claim.Shape, "\n")
		if weights[key] += 1 + len(claim.Active)*len(peers); weights[key] > most {
			ruling, most = claim.Shape, weights[key]
		}
	}
	for id, claim := range claims {
		if !slices.Equal(claim.Shape, ruling) {
			delete(claims, id)
			refusals[id] = fmt.Sprintf("this instance's topology conflicts with that of the running ones (only here: %s; only there: %s): stop them all before starting it, or use a new application.id",
				without(claim.Shape, ruling), without(ruling, claim.Shape))
		}
	}
	return claims, refusals
}

func without(lines, others []string) string {
	lines = slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
	if len(lines) == 0 {
		return "nothing"
	}
	return strings.Join(lines, ", ")
}

// measureTasks lists the tasks. If there is a choice of members, it also measures their changelogs,
// and returns the sum of each task's end offsets.
func (c *Cluster) measureTasks(ctx context.Context, plan *graph.Plan, choice bool) ([]assign.Task, map[assign.TaskID]int64, error) {
	var tasks []assign.Task
	var all []record.TopicPartition
	for _, sub := range c.Graph.Subs {
		for p := range plan.Tasks[sub.ID] {
			id := assign.TaskID{Sub: sub.ID, Partition: p}
			tasks = append(tasks, assign.Task{ID: id, Stateful: len(c.Changelogs(id)) > 0})
			all = append(all, c.Changelogs(id)...)
		}
	}
	if !choice || len(all) == 0 {
		return tasks, nil, nil
	}
	starts, ends, err := c.Extent(ctx, all)
	sums := map[assign.TaskID]int64{}
	for i, t := range tasks {
		for _, tp := range c.Changelogs(t.ID) {
			tasks[i].ChangelogEnd += ends[tp] - starts[tp]
			sums[t.ID] += ends[tp]
		}
	}
	return tasks, sums, err
}

func memberOf(id string, claim assign.Claim, tasks []assign.Task, ends map[assign.TaskID]int64) assign.Member {
	m := assign.Member{ID: id, Rack: claim.Rack, Threads: claim.Threads, Active: claim.Active, Standby: claim.Standby, Lag: map[assign.TaskID]int64{}}
	for _, t := range tasks {
		// A position past the end belongs to a changelog that is gone.
		if position, ok := claim.Positions[t.ID]; ok && position <= ends[t.ID] {
			m.Lag[t.ID] = min(ends[t.ID]-position, t.ChangelogEnd)
		}
	}
	for _, t := range slices.Concat(claim.Active, claim.CaughtUp) {
		m.Lag[t] = 0
	}
	return m
}

func (c *Cluster) shape() []string {
	return slices.Sorted(slices.Values(append(c.Graph.Shape(), c.opened().forms...)))
}
