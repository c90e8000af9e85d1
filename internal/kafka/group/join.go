package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/kafka/codes"
)

const (
	// maxStaleAnswers is how many joins in a row may be answered by something other than our leader.
	maxStaleAnswers = 5
	// answerGrace is how long a stopping member still waits for an answer that should come before it leaves.
	answerGrace = time.Second
	// slowJoin is how long a join may take before the log says why. Brokers delay a new group's by 3 seconds.
	slowJoin = 5 * time.Second
)

var (
	errStaleAnswer     = errors.New("the assignment answers an earlier join")
	errForeignAssignor = errors.New("its assignments do not come from a Freshet leader")
	errBalance         = errors.New("cannot assign tasks")
)

// participate takes part in one rebalance after another, and returns why it no longer can.
func (m *Member) participate(ctx context.Context) error {
	for stale := 0; ; {
		err := m.rebalance(ctx)
		owns := m.Identity().Generation >= 0
		switch {
		case ctx.Err() != nil:
			return ErrStopped
		case err == nil:
			stale = 0
			select {
			case <-m.rejoin:
			case <-ctx.Done():
				return ErrStopped
			}
		case errors.Is(err, ErrLost), errors.Is(err, errBalance):
			return err
		case errors.Is(err, errStaleAnswer):
			if stale++; stale == maxStaleAnswers {
				return m.explain(errForeignAssignor)
			}
		case codes.CallsFor(err, codes.Rejoin):
			// A new coordinator has not heard of the generation that we joined, or the group is past
			// it. Only a static member can be passed over and keep its ID; its next join must show that.
			if m.instance != "" && errors.Is(err, kerr.IllegalGeneration) {
				m.mu.Lock()
				m.joined = m.identity.Generation
				m.mu.Unlock()
			}
		case codes.CallsFor(err, codes.JoinAnew) && !owns:
			m.setMemberID("")
			await.Sleep(ctx, 50*time.Millisecond)
		default:
			return m.explain(err)
		}
	}
}

// rebalance joins and syncs once, and delivers the assignment.
func (m *Member) rebalance(ctx context.Context) error {
	// Requests to rejoin made so far are met by the Report below. Later ones stay for the next round.
	m.mu.Lock()
	m.stable = false
	m.joins++
	last := m.identity
	select {
	case <-m.rejoin:
	default:
	}
	m.mu.Unlock()

	asked := newToken()
	report := m.handler.Report()
	joined, err := m.join(ctx, offer(report, m.namesTopics, last.Generation, asked))
	if err != nil {
		return err
	}
	req := kmsg.NewPtrSyncGroupRequest()
	req.Group, req.Generation, req.MemberID, req.InstanceID = m.group, joined.Generation, joined.MemberID, m.instanceID()
	req.ProtocolType, req.Protocol = kmsg.StringPtr(protocolType), joined.Protocol
	if joined.LeaderID == joined.MemberID && !joined.SkipAssignment {
		if !m.namesTopics && len(report.Topics) > 0 && !leaderNamesTopics(joined) {
			m.namesTopics = true
			return kerr.RebalanceInProgress // which joining again starts
		}
		if req.GroupAssignment, err = m.lead(ctx, joined); err != nil {
			return fmt.Errorf("group %s: %w: %w", m.group, errBalance, err)
		}
	}
	var data []byte
	err = requestRetries.Do(ctx, func() error {
		resp, err := m.sendSync(ctx, req)
		if synced, ok := resp.(*kmsg.SyncGroupResponse); ok {
			data = synced.MemberAssignment
		}
		return err
	})
	if err != nil {
		return explainSize(err, joined, req.GroupAssignment)
	}
	assignment, ok := decodeAssignment(data, asked)
	switch {
	case ok:
		return m.announce(Identity{MemberID: joined.MemberID, InstanceID: m.instance, Generation: joined.Generation}, assignment)
	case last.Generation >= 0 && joined.Generation != last.Generation:
		return m.lost(fmt.Errorf("generation %d was assigned without this member's report", joined.Generation))
	}
	return errStaleAnswer
}

// join returns once the group has a generation with this member in it.
func (m *Member) join(ctx context.Context, offered []kmsg.JoinGroupRequestProtocol) (*kmsg.JoinGroupResponse, error) {
	var joined *kmsg.JoinGroupResponse
	var unanswered int32
	defer time.AfterFunc(m.slowJoin, func() {
		m.log.Info("waiting to join the group; an instance that has crashed holds it up until its session ends", "session.timeout.ms", m.sessionTimeout.Milliseconds())
	}).Stop()
	err := requestRetries.Do(ctx, func() (err error) {
		if joined, err = m.sendJoin(ctx, offered); errors.Is(err, kerr.MemberIDRequired) {
			m.removePredecessors(ctx)
			joined, err = m.sendJoin(ctx, offered)
		}
		if err != nil {
			unanswered++
		}
		return err
	})
	if err != nil {
		return nil, err
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	// A join whose answer was lost may have made a generation. The broker evicts a dynamic member
	// that misses one, so it was in that generation with this very report. A static one is not evicted.
	expected := m.joined + 1
	if m.instance == "" {
		expected += unanswered
	}
	switch owns := m.identity.Generation >= 0; {
	case owns && joined.MemberID != m.identity.MemberID:
		return nil, m.lost(fmt.Errorf("its member ID changed from %s to %s", m.identity.MemberID, joined.MemberID))
	case owns && (joined.Generation > expected || joined.Generation < m.identity.Generation):
		return nil, m.lost(fmt.Errorf("the group went from generation %d to %d without this member", m.joined, joined.Generation))
	}
	m.joined = joined.Generation
	return joined, nil
}

// sendJoin makes one attempt, and notes the member ID that the broker gives.
func (m *Member) sendJoin(ctx context.Context, offered []kmsg.JoinGroupRequestProtocol) (*kmsg.JoinGroupResponse, error) {
	req := kmsg.NewPtrJoinGroupRequest()
	req.Group, req.MemberID, req.InstanceID = m.group, m.currentMemberID(), m.instanceID()
	req.SessionTimeoutMillis, req.RebalanceTimeoutMillis = millis(m.sessionTimeout), millis(m.rebalanceTimeout)
	req.ProtocolType, req.Protocols = protocolType, offered

	if req.MemberID == "" && m.instance == "" {
		// The broker answers at once with an ID, and holds up rebalances for a session timeout until
		// that ID joins or leaves. So hear the answer even when told to stop, for the sake of Leave.
		if _, err := m.coordinator.connection(ctx); err != nil {
			return nil, err
		}
		var done func()
		ctx, done = m.beforeLeave(ctx)
		defer done()
		if m.life.Err() != nil {
			return nil, ErrStopped
		}
	}
	resp, err := m.coordinator.send(ctx, req, 0)
	joined, _ := resp.(*kmsg.JoinGroupResponse)
	if err == nil || errors.Is(err, kerr.MemberIDRequired) {
		m.setMemberID(joined.MemberID)
	}
	return joined, err
}

// sendSync makes one attempt. The embedded broker miscounts its members if one leaves while this waits.
func (m *Member) sendSync(ctx context.Context, req *kmsg.SyncGroupRequest) (kmsg.Response, error) {
	if m.instance == "" {
		var done func()
		ctx, done = m.beforeLeave(ctx)
		defer done()
		if m.life.Err() != nil {
			return nil, ErrStopped
		}
	}
	return m.coordinator.send(ctx, req, 0)
}

// beforeLeave holds Leave back until done is called, and returns a context that outlasts ctx by answerGrace.
func (m *Member) beforeLeave(ctx context.Context) (_ context.Context, done func()) {
	m.awaitingAnswer <- struct{}{}
	graceful, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { await.Sleep(graceful, answerGrace); cancel() })
	return graceful, func() {
		stop()
		cancel()
		<-m.awaitingAnswer
	}
}

// lead asks the handler for everyone's assignment.
func (m *Member) lead(ctx context.Context, joined *kmsg.JoinGroupResponse) ([]kmsg.SyncGroupRequestGroupAssignment, error) {
	peers := make([]Peer, 0, len(joined.Members))
	tokens := make(map[string]token, len(joined.Members))
	for _, member := range joined.Members {
		peer, t, err := decodePeer(member)
		if err != nil {
			return nil, err
		}
		peer.Compact = isCompact(joined)
		peers, tokens[peer.MemberID] = append(peers, peer), t
	}
	slices.SortFunc(peers, func(a, b Peer) int { return cmp.Compare(a.MemberID, b.MemberID) })
	assignments, err := m.handler.Balance(ctx, joined.Generation, peers)
	if err != nil {
		return nil, err
	}
	return encodeAssignments(joined, assignments, tokens), nil
}

func (m *Member) announce(id Identity, a Assignment) error {
	if m.life.Err() != nil {
		return ErrStopped
	}
	m.mu.Lock()
	m.identity, m.stable = id, true
	m.mu.Unlock()

	m.handler.Assigned(id, a)

	m.mu.Lock()
	defer m.mu.Unlock()
	m.announced = id
	close(m.changed)
	m.changed = make(chan struct{})
	return nil
}

func (m *Member) currentMemberID() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.memberID
}

func (m *Member) setMemberID(id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.memberID = id
}

func millis(d time.Duration) int32 { return int32(min(d.Milliseconds(), math.MaxInt32)) }
