package main

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/simulation/broker"
	"github.com/freshet-go/freshet/internal/simulation/check"
)

// exchange is one request on its way to a broker, and the reply on its way back.
type exchange struct {
	*broker.Request
	process  *process
	member   string // the process's member id when it sent the request
	node     int32
	client   net.Conn
	upstream *broker.Conn

	reply  broker.Reply // has no frame until the broker has answered
	broken bool
}

// trap acts on the next request of a kind, before the broker has it. The exchange then goes on from
// wherever the trap has left it.
type trap struct {
	key kmsg.Key
	act func(*exchange)
}

func (x *exchange) String() string {
	return fmt.Sprintf("%s of %s to node %d", x.Key.Name(), x.process.name, x.node)
}

func (x *exchange) relay() {
	w := x.process.w
	time.Sleep(latency())
	if !x.travel() {
		return
	}
	if t := take(w, &w.traps, func(t *trap) bool { return t.key == x.Key }); t != nil {
		t.act(x)
	}
	if !x.broken && x.reply.Frame == nil && x.travel() {
		x.send()
	}
	if !x.broken {
		w.applyDistortions(x)
	}
	time.Sleep(latency())
	if !x.broken && x.travel() {
		x.deliver()
	}
}

func (x *exchange) travel() bool {
	if !x.process.w.pass(context.Background(), x.process, x.node, x.Key) {
		x.hangUp()
	}
	return !x.broken
}

// send has the broker act on the request.
func (x *exchange) send() {
	if x.unfenced() {
		x.hangUp()
		return
	}
	if p, m := x.process, x.process.machine; x.Key == kmsg.JoinGroup && p.disk.identity() != m.process.Load().disk.identity() {
		p.w.harm(check.SameInstance, m.name)
	}
	x.answered(x.upstream.Do(x.Request))
}

// unfenced reports whether this is an at-least-once changelog write by a member that the group has
// lost. Nothing fences those, and the guarantee says so.
func (x *exchange) unfenced() bool {
	w := x.process.w
	return !w.exactlyOnce && x.Key == kmsg.Produce && !w.cluster.InGroup(applicationID, x.member) &&
		slices.ContainsFunc(w.cluster.TopicsOf(x.Request), isChangelog)
}

func (x *exchange) deliver() { _, _ = x.client.Write(x.reply.Frame) }

// hangUp resets the connection, and so loses whatever else the client has sent on it.
func (x *exchange) hangUp() {
	x.broken = true
	_ = x.client.Close()
}

// answered takes the broker's reply. The steps of commits and rebalances go into the history, marked
// with a dot as details.
func (x *exchange) answered(reply broker.Reply) {
	x.reply = reply
	w := x.process.w
	var detail string
	committed := false
	switch x.Key {
	case kmsg.JoinGroup:
		resp := reply.Body().(*kmsg.JoinGroupResponse)
		if resp.ErrorCode == 0 && !x.broken {
			x.process.member.Store(resp.MemberID)
		}
		detail = fmt.Sprintf("generation=%d leads=%t code=%d", resp.Generation, resp.MemberID == resp.LeaderID, resp.ErrorCode)
	case kmsg.SyncGroup:
		detail = fmt.Sprintf("generation=%d code=%d", x.Body().(*kmsg.SyncGroupRequest).Generation, reply.Body().(*kmsg.SyncGroupResponse).ErrorCode)
	case kmsg.LeaveGroup:
	case kmsg.InitProducerID:
		resp := reply.Body().(*kmsg.InitProducerIDResponse)
		detail = fmt.Sprintf("epoch=%d code=%d", resp.ProducerEpoch, resp.ErrorCode)
	case kmsg.OffsetCommit:
		req, code := x.Body().(*kmsg.OffsetCommitRequest), reply.Body().(*kmsg.OffsetCommitResponse).Topics[0].Partitions[0].ErrorCode
		detail, committed = fmt.Sprintf("generation=%d code=%d", req.Generation, code), code == 0
		for _, t := range req.Topics {
			for _, p := range t.Partitions {
				detail += fmt.Sprintf(" %s/%d=%d", t.Topic, p.Partition, p.Offset)
			}
		}
	case kmsg.TxnOffsetCommit:
		req, code := x.Body().(*kmsg.TxnOffsetCommitRequest), reply.Body().(*kmsg.TxnOffsetCommitResponse).Topics[0].Partitions[0].ErrorCode
		detail = fmt.Sprintf("generation=%d epoch=%d code=%d", req.Generation, req.ProducerEpoch, code)
		for _, t := range req.Topics {
			for _, p := range t.Partitions {
				detail += fmt.Sprintf(" %s/%d=%d", t.Topic, p.Partition, p.Offset)
			}
		}
	case kmsg.EndTxn:
		req, code := x.Body().(*kmsg.EndTxnRequest), reply.Body().(*kmsg.EndTxnResponse).ErrorCode
		detail, committed = fmt.Sprintf("commit=%t epoch=%d code=%d", req.Commit, req.ProducerEpoch, code), req.Commit && code == 0
	default:
		return
	}
	w.note(". %v: %s", x, detail)
	if committed && x.process.release == misfit {
		w.count(func(r *check.Result) {
			r.Note(&r.Wrong, "%s has committed, though it misreads the state", x.process.name)
		})
	} else if committed && !w.isCalm() {
		w.count(func(r *check.Result) { r.Commits++ })
	}
}
