// Package group keeps one instance in a Kafka consumer group, by the classic protocol.
//
// It sends JoinGroup, SyncGroup and Heartbeat itself, because the engine needs what a general client
// hides: one member ID for as long as it owns anything, an error whenever ownership may have lapsed,
// and retries while the coordinator moves. Its bytes are the consumer protocol's, so that Kafka's
// tools can describe the group.
package group

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// The assignors' names, as Kafka's tools show them. The broker picks the compact one if every member
// offers it, and keeps only what the members said under that name.
const (
	Protocol        = "freshet"
	CompactProtocol = "freshet-compact"
)

// IsOurs reports whether a group with that assignor is one of Freshet instances.
func IsOurs(protocol string) bool { return protocol == Protocol || protocol == CompactProtocol }

// ErrLost means that others may own this member's partitions by now. The caller must drop whatever
// it has not committed, and start again with a new Member.
var ErrLost = errors.New("lost membership of the group")

// ErrStopped is AwaitNewer's error once the member was told to stop.
var ErrStopped = errors.New("the group member has stopped")

// Identity is what fences a commit.
type Identity struct {
	MemberID, InstanceID string
	Generation           int32
}

// Report is what a member says when it joins.
type Report struct {
	Topics   []string
	Owned    []record.TopicPartition
	UserData []byte
	// CompactData, if not nil, offers CompactProtocol, and is the user data under that.
	CompactData []byte
}

// Peer is a member as the leader sees it.
type Peer struct {
	MemberID, InstanceID string
	Report
	// Generation is that of its last assignment, or -1. It can trail the others' while what the peer
	// owns is still its own: a rebalance may begin before every member has heard the last one's result.
	Generation int32
	// Compact says that the group uses CompactProtocol. The peer's CompactData is then in UserData, Owned
	// is empty, and so may Topics be.
	Compact bool
}

// Assignment is the leader's answer to one member.
type Assignment struct {
	Partitions []record.TopicPartition
	UserData   []byte
}

// Handler is called from Run's goroutine, one method at a time. Heartbeats go on meanwhile.
type Handler interface {
	// Report is called before each join. It must name everything that the last Assigned gave, and
	// anything older that is not yet given up.
	Report() Report
	// Balance is called on the leader, with the peers sorted by member ID, which is also the result's
	// key. A peer that it leaves out is assigned nothing. An error ends Run.
	Balance(ctx context.Context, generation int32, peers []Peer) (map[string]Assignment, error)
	// Assigned delivers the answer to the last Report. It must not block.
	Assigned(Identity, Assignment)
}

// Member is one membership of a group. Its methods are safe for use by many goroutines.
type Member struct {
	// Predecessors, if set before Run, names members whose processes are known to be dead. A dynamic member
	// removes them as it joins, so that the rebalance need not wait for their sessions to time out.
	Predecessors func(context.Context) []string

	group, instance string
	handler         Handler
	log             *slog.Logger
	coordinator     *coordinator

	sessionTimeout, rebalanceTimeout, heartbeatInterval, slowJoin time.Duration

	life   context.Context // its cause is why the member ended
	end    context.CancelCauseFunc
	rejoin chan struct{} // holds a request to join again

	// namesTopics is set once this member must name its topics, however many. It belongs to Run.
	namesTopics bool

	unanswered     atomic.Int32
	awaitingAnswer chan struct{} // holds a token while Leave must wait for an answer

	mu        sync.Mutex
	ran       bool
	memberID  string
	joined    int32 // generation of the last answered join
	stable    bool  // between a sync and the next join
	joins     int   // counts the ends of stable periods, to spot an outdated heartbeat
	identity  Identity
	announced Identity      // as identity, once Assigned has returned
	changed   chan struct{} // closed and replaced when announced changes
}

// New returns a member that has not joined yet. The view is a consumer's.
func New(view config.View, env conn.Env, clientID, groupID string, h Handler) (*Member, error) {
	m := &Member{
		group:             groupID,
		instance:          view.String(config.GroupInstanceID),
		handler:           h,
		log:               env.Logger,
		sessionTimeout:    view.Duration(config.SessionTimeoutMs),
		rebalanceTimeout:  view.Duration(config.MaxPollIntervalMs),
		slowJoin:          slowJoin,
		heartbeatInterval: view.Duration(config.HeartbeatIntervalMs),
		rejoin:            make(chan struct{}, 1),
		awaitingAnswer:    make(chan struct{}, 1),
		joined:            -1,
		changed:           make(chan struct{}),
	}
	if m.log == nil {
		m.log = slog.New(slog.DiscardHandler)
	}
	m.log = m.log.With("group", groupID)
	m.identity = Identity{InstanceID: m.instance, Generation: -1}
	m.announced = m.identity
	var err error
	if m.coordinator, err = newCoordinator(view, env, clientID, groupID); err != nil {
		return nil, err
	}
	m.life, m.end = context.WithCancelCause(context.Background())
	return m, nil
}

// Run joins the group and stays in it. It may be called once.
//
// It returns nil when ctx ends or after Leave or Close. It returns ErrLost if the member was
// evicted, missed a generation, or reached no coordinator for a session timeout. Any other error
// will not pass by itself: a fenced instance ID, a missing right, other clients in the group, or the
// error of Balance.
//
// A restarted static member never acts on its predecessor's assignment: it forces a rebalance first.
func (m *Member) Run(ctx context.Context) error {
	m.mu.Lock()
	ran := m.ran
	m.ran = true
	m.mu.Unlock()
	if ran {
		return errors.New("a group member runs only once")
	}

	// The handler's context carries the caller's values, and ends only after the cause is settled.
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(m.life, cancel)()
	defer context.AfterFunc(ctx, func() { m.end(ErrStopped) })()
	if ctx.Err() == nil && m.life.Err() == nil {
		var heartbeats sync.WaitGroup
		heartbeats.Go(func() { m.end(m.heartbeatLoop(running)) })
		m.end(m.participate(running))
		heartbeats.Wait()
	}
	m.end(ErrStopped)
	return m.failure()
}

// failure returns why the member ended, unless it still lives or was told to stop.
func (m *Member) failure() error {
	if err := context.Cause(m.life); !errors.Is(err, ErrStopped) {
		return err
	}
	return nil
}

// Rejoin starts a rebalance, or another after the one under way: Report will be called afresh.
func (m *Member) Rejoin() { await.Signal(m.rejoin) }

// Identity returns the identity of the last Assigned. Before the first, its generation is -1.
func (m *Member) Identity() Identity {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.identity
}

// AwaitNewer waits until Assigned has been called with a generation after the given one. Once Run
// has failed it returns that error; if Run was stopped without such a call, ErrStopped.
func (m *Member) AwaitNewer(ctx context.Context, generation int32) (Identity, error) {
	for {
		ended := m.life.Err() != nil
		m.mu.Lock()
		id, changed := m.announced, m.changed
		m.mu.Unlock()
		switch err := m.failure(); {
		case err != nil:
			return Identity{}, err
		case id.Generation > generation:
			return id, nil
		case ended:
			return Identity{}, ErrStopped
		}
		select {
		case <-changed:
		case <-m.life.Done():
		case <-ctx.Done():
			return Identity{}, fmt.Errorf("waiting for group %s to finish rebalancing: %w", m.group, ctx.Err())
		}
	}
}

// Close stops Run and releases the connections. It does not leave the group.
func (m *Member) Close() {
	m.end(ErrStopped)
	m.coordinator.close()
}

func (m *Member) instanceID() *string {
	if m.instance == "" {
		return nil
	}
	return &m.instance
}
