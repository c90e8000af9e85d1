package group

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/codes"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// Commit stores offsets outside any transaction, retrying retriable failures until ctx ends. It works
// during a rebalance, and after Run was stopped for as long as the session lasts.
//
// After an error that calls for [codes.Rejoin] nothing was stored,
// and the caller may try again with the identity from AwaitNewer. It returns ErrLost if the group
// does not know the member, and Run's error once Run has failed.
func (m *Member) Commit(ctx context.Context, id Identity, commits map[record.TopicPartition]record.Commit) error {
	if len(commits) == 0 {
		return nil
	}
	if id.MemberID == "" || id.Generation < 0 {
		// The broker would take this for a commit from outside the group, which nothing fences.
		return m.lost(errors.New("cannot commit before the first assignment"))
	}
	req := conn.CommitRequest(m.group, commits)
	req.MemberID, req.Generation, req.InstanceID = id.MemberID, id.Generation, m.instanceID()
	var ended error
	err := requestRetries.Do(ctx, func() error {
		if ended = m.failure(); ended != nil {
			return nil
		}
		resp, err := m.coordinator.send(ctx, req, 0)
		if resp == nil {
			m.unanswered.Store(id.Generation)
		}
		return err
	})
	switch {
	case ended != nil:
		return ended
	case err == nil:
		return nil
	case codes.CallsFor(err, codes.Rejoin):
		return err
	case codes.CallsFor(err, codes.JoinAnew), errors.Is(err, kerr.FencedInstanceID):
		err = m.explain(err)
		if id.MemberID == m.Identity().MemberID {
			m.end(err)
		}
		return err
	}
	return fmt.Errorf("cannot commit offsets of group %s on brokers %s: %w", m.group, m.coordinator.brokers, err)
}

// Unanswered returns the last generation in which a commit got no answer, or 0. The network may
// still deliver that request, and the group accepts it until the generation ends.
func (m *Member) Unanswered() int32 { return m.unanswered.Load() }

func commitError(resp *kmsg.OffsetCommitResponse) (failure error) {
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if err := codes.Err(kmsg.OffsetCommit, p.ErrorCode); err != nil {
				failure = fmt.Errorf("%s/%d: %w", t.Topic, p.Partition, err)
				if !retriable(err) {
					return failure
				}
			}
		}
	}
	return failure
}

// Leave stops Run and leaves the group, so that the others need not wait for the session to time
// out. It works after Run has returned, whatever the reason, also in the middle of a join. For a
// static member it does nothing.
func (m *Member) Leave(ctx context.Context) error {
	if m.instance != "" {
		return nil
	}
	m.end(ErrStopped)
	m.awaitingAnswer <- struct{}{}
	memberID := m.currentMemberID()
	<-m.awaitingAnswer
	if memberID == "" {
		return nil
	}
	return m.remove(ctx, memberID)
}

// removePredecessors comes once this member has an ID. The broker then holds the rebalance until it has
// joined, so no other member is given their tasks meanwhile.
func (m *Member) removePredecessors(ctx context.Context) {
	if m.Predecessors == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, m.sessionTimeout/3)
	defer cancel()
	for _, id := range m.Predecessors(ctx) {
		if id != m.currentMemberID() && m.remove(ctx, id) == nil { // After a failure, its session times out.
			m.log.Info("took the place of this instance's last run, which did not leave the group", "member", id)
		}
	}
}

func (m *Member) remove(ctx context.Context, memberID string) error {
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.MemberID = m.group, memberID
	req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: memberID}}
	err := requestRetries.Do(ctx, func() error {
		_, err := m.coordinator.send(ctx, req, m.requestTimeout())
		return err
	})
	if err != nil && codes.ActionFor(err) != codes.Accept {
		return fmt.Errorf("cannot leave group %s on brokers %s: %w", m.group, m.coordinator.brokers, err)
	}
	return nil
}
