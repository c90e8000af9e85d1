package engine

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/group"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// membership speaks for a session in the group. It runs on the group's goroutine and never waits
// for the session's, so a rebalance can finish while a commit waits for it.
type membership struct {
	engine *Engine
	// changed is signalled when a rebalance begins or ends.
	changed chan struct{}

	mu          sync.Mutex
	rebalancing bool
	grant       *assign.Grant // the latest, until the session takes it
	err         error
	// owned has the tasks that were granted and not yet given up. The leader gives none of them to
	// another member, so a commit for one is safe in any generation.
	owned      map[assign.TaskID]bool
	topics     []string
	partitions []record.TopicPartition
	following  []assign.TaskID
	caughtUp   map[assign.TaskID]bool
}

func newMembership(e *Engine) *membership {
	return &membership{engine: e, changed: make(chan struct{}, 1), rebalancing: true, owned: map[assign.TaskID]bool{}, caughtUp: map[assign.TaskID]bool{}}
}

// Report implements group.Handler.
func (m *membership) Report() group.Report {
	e := m.engine
	claim := assign.Claim{
		Process: e.db.ProcessID().String(), Threads: e.settings.threads, Shape: e.cluster.shape(), Positions: e.positions(),
		Endpoint: e.Config.Streams().String(config.ApplicationServer), Rack: e.Config.Streams().String(config.ClientRack),
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rebalancing = true
	await.Signal(m.changed)
	claim.Active, claim.Standby = slices.SortedFunc(maps.Keys(m.owned), assign.TaskID.Compare), m.following
	for _, id := range m.following {
		if m.caughtUp[id] {
			claim.CaughtUp = append(claim.CaughtUp, id)
		}
	}
	return group.Report{Topics: m.topics, Owned: m.partitions, UserData: claim.Marshal()}
}

// subscribe sets the topics to report from those that exist, and says whether they have changed.
// A broker expires the offsets of a topic that no member names, so a pattern's matches are named too.
func (m *membership) subscribe(counts map[string]int32) (changed bool) {
	e := m.engine
	topics := e.Graph.InputTopics(e.settings.ApplicationID)
	if plan, _ := e.Graph.Plan(e.settings.ApplicationID, counts); plan != nil { // The leader reports its error.
		topics = slices.AppendSeq(topics, maps.Keys(plan.Partitions))
	}
	slices.Sort(topics)
	topics = slices.Compact(topics)
	m.mu.Lock()
	defer m.mu.Unlock()
	changed, m.topics = !slices.Equal(topics, m.topics), topics
	return changed
}

// Balance implements group.Handler.
func (m *membership) Balance(ctx context.Context, _ int32, peers []group.Peer) (map[string]group.Assignment, error) {
	ctx, cancel := context.WithTimeout(ctx, m.engine.settings.patience)
	defer cancel()
	return m.engine.cluster.balance(ctx, peers)
}

// Assigned implements group.Handler.
func (m *membership) Assigned(_ group.Identity, a group.Assignment) {
	grant, err := assign.ParseGrant(a.UserData)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rebalancing = false
	await.Signal(m.changed)
	if err != nil {
		m.err = err
		return
	}
	if len(grant.Hosts) == 0 && grant.Error == "" {
		return // The leader could not plan, and is on its way out.
	}
	m.grant, m.partitions, m.following = &grant, a.Partitions, slices.Concat(grant.Standby, grant.Warmup)
	for _, id := range grant.Active {
		m.owned[id] = true
	}
}

// take returns the grant that has come since the last call, if any.
func (m *membership) take() (grant *assign.Grant, rebalancing bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	grant, m.grant = m.grant, nil
	return grant, m.rebalancing, m.err
}

// keepOnly gives up every other task, and reports whether there was any. Tasks in a grant that the
// session has yet to take are kept too.
func (m *membership) keepOnly(active []assign.TaskID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := len(m.owned)
	maps.DeleteFunc(m.owned, func(id assign.TaskID, _ bool) bool {
		return !slices.Contains(active, id) && (m.grant == nil || !slices.Contains(m.grant.Active, id))
	})
	return len(m.owned) < before
}

func (m *membership) setCaughtUp(id assign.TaskID, caughtUp bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.caughtUp[id] = caughtUp
}

// positions sums, for each task with local state, how far its changelogs have been applied.
func (e *Engine) positions() map[assign.TaskID]int64 {
	checkpoints, _ := e.db.List() // A failed database is noticed by the session.
	positions := map[assign.TaskID]int64{}
	for id, checkpoint := range checkpoints {
		if task, ok := taskOf(e.Graph, id); ok {
			if spec, _ := e.Graph.Store(id.Store); !spec.NoChangelog {
				positions[task] += checkpoint.Offset
			}
		}
	}
	return positions
}

// taskOf returns the task that a store's partition belongs to, unless it is global or unknown.
func taskOf(g *graph.Graph, id state.ID) (assign.TaskID, bool) {
	_, sub := g.Store(id.Store)
	if sub == nil {
		return assign.TaskID{}, false
	}
	return assign.TaskID{Sub: sub.ID, Partition: id.Partition}, true
}
