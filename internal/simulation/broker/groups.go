package broker

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// join names one leader. When the last one has gone, kfake tells every member that it leads, and
// only a repeat of the request gets the truth.
func (c *Conn) join(r *Request) Reply {
	resp := c.awaitJoin(r)
	if resp.ErrorCode == 0 && resp.LeaderID == resp.MemberID && len(resp.Members) > 1 && !resp.SkipAssignment {
		again := *r.Body().(*kmsg.JoinGroupRequest)
		again.MemberID = resp.MemberID
		resp = c.awaitJoin(newRequest(&again))
	}
	if resp.ErrorCode == 0 {
		c.cluster.leaders.Store(resp.Generation, resp.LeaderID)
	}
	return r.answer(resp)
}

// awaitJoin also answers where kfake never does: if the member is removed while it waits, or
// another of its requests takes this one's place.
func (c *Conn) awaitJoin(r *Request) *kmsg.JoinGroupResponse {
	req := r.Body().(*kmsg.JoinGroupRequest)
	_, err := c.pipe.Write(r.frame)
	must(err)
	for {
		must(c.pipe.SetReadDeadline(time.Now().Add(250 * time.Millisecond)))
		frame, err := ReadFrame(c.pipe)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			must(errors.Join(err, c.pipe.SetReadDeadline(time.Time{})))
			return Reply{frame, r}.Body().(*kmsg.JoinGroupResponse)
		}
		resp := req.ResponseKind().(*kmsg.JoinGroupResponse)
		switch g := c.cluster.GroupInfo(req.Group); {
		case g == nil, req.MemberID != "" && !c.cluster.InGroup(req.Group, req.MemberID):
			resp.ErrorCode = kerr.UnknownMemberID.Code
		case g.State != "PreparingRebalance":
			resp.ErrorCode = kerr.RebalanceInProgress.Code
		default:
			continue
		}
		c.Close()
		*c = *c.cluster.Connect(c.node)
		return resp
	}
}

// awaitLeader holds a follower's SyncGroup until it can be answered at once. If a member is removed
// while its SyncGroup waits in kfake, that miscounts the members in every later rebalance.
func (c *Conn) awaitLeader(r *Request) {
	req := r.Body().(*kmsg.SyncGroupRequest)
	for leader, _ := c.cluster.leaders.Load(req.Generation); leader != req.MemberID; {
		g := c.cluster.GroupInfo(req.Group)
		if g == nil || g.State != "CompletingRebalance" || g.Epoch != req.Generation {
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// InGroup reports whether a group has a member.
func (c *Cluster) InGroup(group, member string) bool {
	g := c.GroupInfo(group)
	return g != nil && slices.ContainsFunc(g.Members, func(m kfake.GroupMember) bool { return m.MemberID == member })
}

// Evict removes a member without telling it, and reports whether the group had it.
func (c *Cluster) Evict(group, member string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.MemberID = group, member
	return c.InGroup(group, member) && c.ask(group, newRequest(req)).Body().(*kmsg.LeaveGroupResponse).ErrorCode == 0
}

// ExpireGroup deletes a group and its offsets, as a long stop does. Its members must be dead. It
// reports false if there is no such group, or a transaction still has offsets for it.
func (c *Cluster) ExpireGroup(group string) bool {
	g := c.GroupInfo(group)
	if g == nil {
		return false
	}
	for _, m := range g.Members {
		c.Evict(group, m.MemberID)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.producers {
		if len(p.pending) > 0 {
			return false
		}
	}
	return c.ask(group, newRequest(&kmsg.DeleteGroupsRequest{Groups: []string{group}})).Body().(*kmsg.DeleteGroupsResponse).Groups[0].ErrorCode == 0
}
