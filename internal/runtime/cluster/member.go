package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/group"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Grant is the group's word to one member, with the plan that it rests on.
type Grant struct {
	assign.Share
	Plan *graph.Plan
	// Layout changes when partitions change tasks.
	Layout string
	// Hosts says which instance holds which tasks. In a large group the others' are known a moment after it is first called.
	Hosts func() []assign.Host
	// Reason says why the group has rebalanced. It is empty in a member's first grant.
	Reason string
}

// Member is one membership of the app's group. Its own goroutine answers the group and never waits
// for the caller's, so a rebalance can finish while a commit waits for it.
type Member struct {
	*group.Member
	claims *claims
}

// Candidate is what a member says of its instance.
type Candidate struct {
	ClientID string
	Threads  int
	DB       *state.DB
}

// NewMember returns a member that has not joined yet. It is the first to fail if no broker answers.
func (c *Cluster) NewMember(ctx context.Context, self Candidate) (*Member, error) {
	counts, err := c.partitionCounts(ctx)
	if err != nil {
		return nil, err
	}
	m := &Member{claims: &claims{
		cluster: c, self: self, changed: make(chan struct{}, 1), rebalancing: true, hosts: directory{wanted: make(chan struct{}, 1)},
		owned: map[assign.TaskID]bool{}, caughtUp: map[assign.TaskID]bool{},
	}}
	m.claims.subscribe(counts)
	if m.Member, err = group.New(c.Config.MainConsumer(), c.Env, self.ClientID, c.ApplicationID, m.claims); err != nil {
		return nil, err
	}
	m.Predecessors = func(ctx context.Context) []string { return c.predecessors(ctx, self.DB.ProcessID().String()) }
	return m, nil
}

// Run joins the group and stays in it, until ctx ends.
func (m *Member) Run(ctx context.Context) error {
	if len(m.claims.cluster.Graph.Subs) == 0 { // Global stores alone need no group.
		alone := assign.Grant{Hosts: []assign.Host{{Process: m.claims.self.DB.ProcessID().String()}}}
		m.claims.Assigned(group.Identity{}, group.Assignment{UserData: alone.Marshal()})
		return nil
	}
	serving, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	background.Go(func() { m.claims.hosts.serve(serving, m.claims.cluster) })
	return failure.IfRetriable(m.Member.Run(ctx))
}

// BesideFirstRelease reports whether the group, as of the last grant, has an instance of the first release.
func (m *Member) BesideFirstRelease() bool { return m.claims.members.Load() == 0 }

// Changed is signalled when a rebalance begins or ends.
func (m *Member) Changed() <-chan struct{} { return m.claims.changed }

// Take returns the latest grant, if one has come since the last call.
func (m *Member) Take() (grant *Grant, rebalancing bool, err error) {
	c := m.claims
	c.mu.Lock()
	defer c.mu.Unlock()
	grant, c.grant = c.grant, nil
	return grant, c.rebalancing, c.err
}

// KeepOnly gives up every other task, so that the leader may hand it on. Tasks in a grant that is
// yet to be taken are kept too.
func (m *Member) KeepOnly(held []assign.TaskID) {
	c := m.claims
	c.mu.Lock()
	keep := map[assign.TaskID]bool{}
	if c.grant != nil {
		held = slices.Concat(held, c.grant.Active)
	}
	for _, id := range held {
		keep[id] = true
	}
	before := len(c.owned)
	maps.DeleteFunc(c.owned, func(id assign.TaskID, _ bool) bool { return !keep[id] })
	fewer := len(c.owned) < before
	if c.mu.Unlock(); fewer {
		m.Rejoin()
	}
}

// SetCaughtUp says whether the copy of a task here is near enough to take over.
func (m *Member) SetCaughtUp(id assign.TaskID, caughtUp bool) {
	m.claims.mu.Lock()
	defer m.claims.mu.Unlock()
	m.claims.caughtUp[id] = caughtUp
}

// WatchTopics asks for a rebalance when input topics come, go or gain partitions, until ctx ends.
func (m *Member) WatchTopics(ctx context.Context) {
	c := m.claims.cluster
	for await.Sleep(ctx, max(c.Config.MainConsumer().Duration(config.MetadataMaxAgeMs), 100*time.Millisecond)) {
		current := m.claims.plan.Load()
		bounded, cancel := context.WithTimeout(ctx, c.Timeout)
		counts, err := c.partitionCounts(bounded)
		if cancel(); err != nil || current == nil {
			continue
		}
		plan, err := c.Graph.PlanRouted(c.ApplicationID, counts, current.Routings)
		if m.claims.subscribe(counts) || err != nil || !maps.Equal(plan.Partitions, current.Partitions) {
			c.Env.Logger.Info("the input topics have changed")
			m.Rejoin()
		}
	}
}
