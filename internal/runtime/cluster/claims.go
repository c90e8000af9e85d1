package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/group"
	"github.com/freshet-go/freshet/internal/runtime/assign"
)

// claims is a member's side of each rebalance: what it holds, and what it was last granted.
type claims struct {
	cluster *Cluster
	self    Candidate
	changed chan struct{}
	plan    atomic.Pointer[graph.Plan] // of the last grant
	hosts   directory
	reasons rebalanceReasons
	// members is the size of the group at the last grant, or 0 if that was not compact, or there was none.
	members atomic.Int64

	mu          sync.Mutex
	rebalancing bool
	grant       *Grant // the latest, until it is taken
	err         error
	// owned has the tasks that were granted and not yet given up. The leader gives none of them to
	// another member, so a commit for one is safe in any generation.
	owned      map[assign.TaskID]bool
	topics     []string
	partitions []record.TopicPartition
	following  []assign.TaskID
	caughtUp   map[assign.TaskID]bool
}

// Report implements group.Handler.
func (c *claims) Report() group.Report {
	claim := c.identity()
	claim.Shape, claim.Positions = c.cluster.shape(), c.positions()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rebalancing = true
	await.Signal(c.changed)
	if plan := c.plan.Load(); plan != nil {
		claim.Layout = layoutOf(plan.Routings)
	}
	claim.Active, claim.Standby = slices.SortedFunc(maps.Keys(c.owned), assign.TaskID.Compare), c.following
	for _, id := range c.following {
		if c.caughtUp[id] {
			claim.CaughtUp = append(claim.CaughtUp, id)
		}
	}
	return group.Report{Topics: c.topics, Owned: c.partitions, UserData: claim.Marshal(), CompactData: claim.MarshalCompact(int(c.members.Load()))}
}

// identity returns the part of a claim that never changes.
func (c *claims) identity() assign.Claim {
	settings := c.cluster.Config.Streams()
	return assign.Claim{
		Process: c.self.DB.ProcessID().String(), Threads: c.self.Threads,
		Endpoint: settings.String(config.ApplicationServer), Rack: settings.String(config.ClientRack),
	}
}

// Balance implements group.Handler.
func (c *claims) Balance(ctx context.Context, _ int32, peers []group.Peer) (map[string]group.Assignment, error) {
	ctx, cancel := context.WithTimeout(ctx, c.cluster.Timeout)
	defer cancel()
	return c.cluster.balance(ctx, peers)
}

// Assigned implements group.Handler.
func (c *claims) Assigned(_ group.Identity, a group.Assignment) {
	grant, err := c.readGrant(a.UserData)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rebalancing, c.err = false, cmp.Or(c.err, err)
	await.Signal(c.changed)
	if grant == nil {
		return
	}
	c.grant, c.partitions, c.following = grant, a.Partitions, slices.Concat(grant.Standby, grant.Warmup)
	c.plan.Store(grant.Plan)
	for _, id := range grant.Active {
		c.owned[id] = true
	}
}

// readGrant returns nil with no error if the leader could not plan, and is on its way out.
func (c *claims) readGrant(data []byte) (*Grant, error) {
	grant, err := assign.ParseGrant(data)
	switch {
	case err != nil:
		return nil, err
	case grant.Shape != nil:
		return nil, errors.New(conflictOf(c.cluster.shape(), grant.Shape))
	case grant.Error != "":
		return nil, errors.New(grant.Error)
	case len(grant.Hosts) == 0 && grant.Members == 0, grant.Release && c.plan.Load() == nil:
		return nil, nil
	}
	plan := c.plan.Load() // Tasks that are to be released close under their own.
	if !grant.Release {
		if plan, err = c.cluster.Graph.PlanRouted(c.cluster.ApplicationID, grant.AllPartitions(c.cluster.namedTopics()), grant.Routings); err != nil {
			return nil, err
		}
	}
	for _, id := range slices.Concat(grant.Active, grant.Standby, grant.Warmup) {
		if id.Sub >= len(plan.Tasks) || id.Partition >= plan.Tasks[id.Sub] {
			return nil, fmt.Errorf("the group's leader assigned task %s, which this topology does not have", id)
		}
	}
	c.members.Store(int64(grant.Members))
	c.hosts.granted(hostOf(c.identity(), grant.Share), grant.Hosts)
	grant.Partitions = plan.Partitions
	return &Grant{Share: grant.Share, Plan: plan, Layout: layoutOf(plan.Routings), Hosts: c.hosts.list, Reason: c.reasons.of(grant)}, nil
}

// subscribe sets the topics to report from those that exist, and says whether they have changed.
// A broker expires the offsets of a topic that no member names, so a pattern's matches are named too.
func (c *claims) subscribe(counts map[string]int32) (changed bool) {
	g, app := c.cluster.Graph, c.cluster.ApplicationID
	topics := g.InputTopics(app)
	known := c.cluster.opened().known.Clone()
	if granted := c.plan.Load(); granted != nil {
		maps.Copy(known.Routings, granted.Routings)
	}
	if plan, _ := c.cluster.fit(counts, known); plan != nil { // The leader reports its error.
		topics = slices.AppendSeq(topics, maps.Keys(plan.Partitions))
	}
	slices.Sort(topics)
	topics = slices.Compact(topics)
	c.mu.Lock()
	defer c.mu.Unlock()
	changed, c.topics = !slices.Equal(topics, c.topics), topics
	return changed
}

// positions sums, for each task with local state, how far its changelogs have been applied.
func (c *claims) positions() map[assign.TaskID]int64 {
	checkpoints, _ := c.self.DB.List() // A failed database is noticed by the session.
	positions := map[assign.TaskID]int64{}
	for id, checkpoint := range checkpoints {
		if spec, sub := c.cluster.Graph.Store(id.Store); sub != nil && !spec.NoChangelog {
			positions[assign.TaskID{Sub: sub.ID, Partition: id.Partition}] += checkpoint.Offset
		}
	}
	return positions
}
