package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/codes"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// States of a group that callers tell apart. The others mean that it is rebalancing.
const (
	StateStable = "Stable"
	StateEmpty  = "Empty"
	StateDead   = "Dead" // it does not exist
)

// Group describes a group.
type Group struct {
	State    string
	Protocol string   // the assignor's name; may be empty unless the group is stable
	Members  []Member // by ID; listed only for groups of the classic protocol
}

// Member describes one member of a group. What it sent and got may be empty during a rebalance.
type Member struct {
	MemberID, InstanceID string
	ClientID, Host       string
	Partitions           []record.TopicPartition // assigned to it
	Subscription         []byte                  // the user data that it joined with
	Assignment           []byte                  // the user data that the leader gave it
}

// DescribeGroup describes a group. One that does not exist has the state StateDead.
func (c *Client) DescribeGroup(ctx context.Context, group string) (Group, error) {
	var described Group
	err := c.retry(ctx, "describe group "+group, func() error {
		req := kmsg.NewPtrDescribeGroupsRequest()
		req.Groups = []string{group}
		resp, err := req.RequestWith(ctx, c.kafka)
		if err != nil {
			return err
		}
		if len(resp.Groups) != 1 {
			return fmt.Errorf("the answer describes %d groups", len(resp.Groups))
		}
		g := resp.Groups[0]
		refusal := codes.Err(kmsg.DescribeGroups, g.ErrorCode)
		if codes.ActionFor(refusal) == codes.Accept || refusal == nil && g.State == StateDead {
			// Kafka says the same of a live group that uses one of its newer protocols.
			states, err := c.listGroups(ctx)
			described = Group{State: cmp.Or(states[group], StateDead)}
			return err
		}
		described = Group{State: g.State, Protocol: g.Protocol}
		for _, m := range g.Members {
			described.Members = append(described.Members, describeMember(m))
		}
		slices.SortFunc(described.Members, func(a, b Member) int { return cmp.Compare(a.MemberID, b.MemberID) })
		return refusal
	})
	return described, err
}

func describeMember(m kmsg.DescribeGroupsResponseGroupMember) Member {
	member := Member{MemberID: m.MemberID, ClientID: m.ClientID, Host: m.ClientHost}
	if m.InstanceID != nil {
		member.InstanceID = *m.InstanceID
	}
	var subscription kmsg.ConsumerMemberMetadata
	if subscription.ReadFrom(m.ProtocolMetadata) == nil {
		member.Subscription = subscription.UserData
	}
	var assignment kmsg.ConsumerMemberAssignment
	if assignment.ReadFrom(m.MemberAssignment) == nil {
		member.Assignment = assignment.UserData
		for _, t := range assignment.Topics {
			for _, p := range t.Partitions {
				member.Partitions = append(member.Partitions, record.TopicPartition{Topic: t.Topic, Partition: p})
			}
		}
	}
	return member
}

// Groups returns the state of every group that this client may see, by its ID.
func (c *Client) Groups(ctx context.Context) (states map[string]string, err error) {
	err = c.retry(ctx, "list groups", func() error {
		states, err = c.listGroups(ctx)
		return err
	})
	return states, err
}

func (c *Client) listGroups(ctx context.Context) (map[string]string, error) {
	resp, err := kmsg.NewPtrListGroupsRequest().RequestWith(ctx, c.kafka)
	if err != nil {
		return nil, err
	}
	states := make(map[string]string, len(resp.Groups))
	for _, g := range resp.Groups {
		states[g.Group] = g.GroupState
	}
	return states, codes.Err(kmsg.ListGroups, resp.ErrorCode)
}

// Committed returns what a group has committed for tps; a partition without a commit is absent. If
// stable is set, it waits until no transaction holds a pending commit for any of them.
func (c *Client) Committed(ctx context.Context, group string, stable bool, tps []record.TopicPartition) (map[record.TopicPartition]record.Commit, error) {
	if len(tps) == 0 {
		return map[record.TopicPartition]record.Commit{}, nil
	}
	topics, partitions := conn.ByTopic(tps)
	var wanted []kmsg.OffsetFetchRequestGroupTopic
	for _, topic := range topics {
		wanted = append(wanted, kmsg.OffsetFetchRequestGroupTopic{Topic: topic, Partitions: partitions[topic]})
	}
	return c.committed(ctx, fmt.Sprintf("read the offsets of group %s in %s", group, list(topics)), group, stable, wanted)
}

// AllCommitted is Committed for every partition that the group has a commit for.
func (c *Client) AllCommitted(ctx context.Context, group string, stable bool) (map[record.TopicPartition]record.Commit, error) {
	return c.committed(ctx, "read the offsets of group "+group, group, stable, nil)
}

func (c *Client) committed(ctx context.Context, what, group string, stable bool, topics []kmsg.OffsetFetchRequestGroupTopic) (map[record.TopicPartition]record.Commit, error) {
	wanted := kmsg.NewOffsetFetchRequestGroup()
	wanted.Group, wanted.Topics = group, topics
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Groups, req.RequireStable = []kmsg.OffsetFetchRequestGroup{wanted}, stable

	commits := make(map[record.TopicPartition]record.Commit)
	err := c.retry(ctx, what, func() error {
		clear(commits)
		resp, err := req.RequestWith(ctx, c.kafka)
		if err != nil {
			return err
		}
		if len(resp.Groups) != 1 {
			return cmp.Or(codes.Err(kmsg.OffsetFetch, resp.ErrorCode), fmt.Errorf("the answer describes %d groups", len(resp.Groups)))
		}
		if err := codes.Err(kmsg.OffsetFetch, resp.Groups[0].ErrorCode); err != nil && codes.ActionFor(err) != codes.Accept {
			return err
		}
		failed := failures{request: kmsg.OffsetFetch}
		for _, t := range resp.Groups[0].Topics {
			for _, p := range t.Partitions {
				tp := record.TopicPartition{Topic: t.Topic, Partition: p.Partition}
				if failed.ok(tp.String(), p.ErrorCode, nil) && p.Offset >= 0 {
					commits[tp] = record.Commit{Offset: p.Offset, Metadata: *cmp.Or(p.Metadata, new(string)), Epoch: record.EpochOf(p.LeaderEpoch)}
				}
			}
		}
		return failed.err
	})
	if err != nil {
		return nil, err
	}
	return commits, nil
}

// SetCommitted commits for a group from outside it. If the group has members, the broker refuses
// with kerr.UnknownMemberID.
func (c *Client) SetCommitted(ctx context.Context, group string, commits map[record.TopicPartition]record.Commit) error {
	if len(commits) == 0 {
		return nil
	}
	topics, _ := conn.ByTopic(slices.Collect(maps.Keys(commits)))
	req := conn.CommitRequest(group, commits)
	return c.retry(ctx, fmt.Sprintf("set the offsets of group %s in %s", group, list(topics)), func() error {
		resp, err := req.RequestWith(ctx, c.kafka)
		if err != nil {
			return err
		}
		failed := failures{request: kmsg.OffsetCommit}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				failed.ok(record.TopicPartition{Topic: t.Topic, Partition: p.Partition}.String(), p.ErrorCode, nil)
			}
		}
		return failed.err
	})
}
