package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/simulation/broker"
	"github.com/freshet-go/freshet/internal/simulation/check"
	"github.com/freshet-go/freshet/serde"
)

const (
	ms             = time.Millisecond
	errorCode      = "error code"
	leaderless     = "a partition has no leader"
	matchedDeleted = "a matched topic is deleted"
)

// faults are all that can go wrong. Each runs on a goroutine of its own, and counts only if it calls
// struck. It must have undone itself when it returns. The weights say how often each is tried.
var faults = []fault{
	// Requests and replies
	{errorCode, 330, onRequest((*strike).refuseAnyhow)},
	{"error code that persists", 20, persistingError},
	{"error after a commit", 10, onKey(kmsg.EndTxn, func(s *strike, x *exchange) {
		x.send()
		x.reply = x.reply.Failed(pick(s.random, kerr.CoordinatorNotAvailable, kerr.NotCoordinator))
		s.struck(x)
	})},
	{"late markers", 30, onKey(kmsg.EndTxn, func(s *strike, x *exchange) {
		delay := s.between(5*ms, 2*time.Second)
		if reply, ok := x.upstream.CommitSlowly(x.Request, delay); ok {
			s.struck(x, delay)
			x.answered(reply)
		}
	})},
	{"lost request", 70, onRequest(func(s *strike, x *exchange) { s.struck(x); x.hangUp() })},
	{"lost reply", 90, onRequest(func(s *strike, x *exchange) { x.send(); s.struck(x); x.hangUp() })},
	{"no reply, and no reset", 6, onRequest(func(s *strike, x *exchange) { x.send(); s.linger(x, 2*time.Second, 35*time.Second); x.hangUp() })},
	{"late request", 60, onRequest(func(s *strike, x *exchange) { s.linger(x, 20*ms, 2*time.Second) })},
	{"late reply", 70, onRequest(func(s *strike, x *exchange) { x.send(); s.linger(x, 20*ms, 2*time.Second) })},
	{"request overtaken by its retry", 90, onRequest(func(s *strike, x *exchange) { x.hangUp(); s.linger(x, 50*ms, 8*time.Second); x.send() })},
	{"repeated request", 40, onRequest(func(s *strike, x *exchange) { x.send(); s.struck(x); x.send() })},
	{"repeated reply", 30, onRequest(func(s *strike, x *exchange) {
		if x.send(); !x.broken {
			s.struck(x)
			x.deliver()
		}
	})},

	// Stale and empty answers
	{"fetches get the true end and no records", 10, emptyAnswers},
	{"stale offsets are listed", 15, staleOffsets},
	{"stale metadata", 15, staleMetadata},

	// Logs
	{"compaction", 30, compact},
	{"log diverges", 8, divergingLog},
	{"input is made again", 8, remakeInput},
	{"committed input expires", 15, expireCommitted},
	{"input gains partitions", 6, growInput},
	{"group's offsets expire", 1, expireOffsets},

	// The cluster
	{"leader moves", 70, moveLeader},
	{"coordinators move", 20, func(s *strike) { s.cluster.MoveCoordinators(applicationID); s.struck() }},
	{"broker down", 3, brokerDown},
	{leaderless, 6, noLeader},
	{matchedDeleted, 6, deleteMatched},
	{"clients must bootstrap again", 8, rebootstrap},
	{"aborted transaction of another producer", 15, abortedTransaction},

	// Instances
	{"link cut", 5, onProcess(func(s *strike, p *process) {
		s.obstruct(&obstacle{process: p, node: s.random.Int32N(4) - 1, effect: pick(s.random, swallows, resets)}, s.between(300*ms, 12*time.Second))
	})},
	{"connections are closed", 8, onProcess(closeConnections)},
	{"one kind of request stalls", 25, onProcess(func(s *strike, p *process) {
		only := []kmsg.Key{pick(s.random, kmsg.Fetch, s.anyKey())}
		s.obstruct(&obstacle{process: p, node: s.random.Int32N(4) - 1, only: only, effect: freezes}, s.between(200*ms, 6*time.Second))
	})},
	{"pause", 4, onProcess(func(s *strike, p *process) {
		s.obstruct(&obstacle{process: p, node: everyNode, effect: freezes}, s.between(500*ms, 15*time.Second))
	})},
	// As for a suspended virtual machine: its session has expired, but its own clock does not say so.
	{"zombie", 8, onProcess(func(s *strike, p *process) { s.evict(p, nil) })},
	{"eviction, with heartbeats held up", 8, onProcess(func(s *strike, p *process) { s.evict(p, []kmsg.Key{kmsg.Heartbeat}) })},
	{"kill", 3, onProcess(func(s *strike, p *process) { s.crash(p, func() *disk { return p.disk.after(100, s.random) }) })},
	{"power cut", 4, onProcess(func(s *strike, p *process) {
		s.crash(p, func() *disk { return p.disk.after(pick(s.random, 0, 50), s.random) })
	})},
	{"crash that loses the disk", 2, onProcess(func(s *strike, p *process) { s.crash(p, newDisk) })},
	{"full disk", 2, onProcess(func(s *strike, p *process) {
		p.disk.full.Store(new(func() { s.struck(p.name) }))
		s.later(s.between(200*ms, 5*time.Second), func() { p.disk.full.Store(nil) })
	})},
	{"instance restarts", 3, onProcess(func(s *strike, p *process) {
		p.downtime.Store(int64(s.between(100*ms, 10*time.Second)))
		s.struck(p.name)
		p.stop()
	})},
	{"instance comes and goes", 3, visit},
	{"old disk", 3, oldDisk},
	{"upgrade", 8, upgrade},
	{"upgrade that must be refused", 3, badUpgrade},

	// The database
	{"database down", 10, databaseDown},
	{"database commits, and does not answer", 40, onWrite(unansweredWrite)},
	{"late write to the database", 40, onWrite(lateWrite)},

	// Callbacks
	{"slow callback", 15, onCallback(func(s *strike, p *process) error { s.linger(p.name, 10*ms, 3*time.Second); return nil })},
	{"very slow callback", 1, onCallback(func(s *strike, p *process) error { s.linger(p.name, 8*time.Second, 25*time.Second); return nil })},
	{"failing callback", 3, onCallback(func(s *strike, p *process) error {
		s.struck(p.name)
		return serde.Outage(errors.New("a simulated service is down"))
	})},
}

func (s *strike) refuseAnyhow(x *exchange) { s.refuse(x, pick(s.random, broker.Retriable[x.Key]...)) }

func codeName(key kmsg.Key, code broker.Code) string { return key.Name() + " " + code.Err.Message }

// refuse answers a request with an error code, at times for only one of its partitions.
func (s *strike) refuse(x *exchange, code broker.Code) {
	if x.unfenced() {
		return
	}
	// Only one node lags: if all denied a topic, an app would be right to believe them.
	if x.Key == kmsg.Metadata && code.Err == kerr.UnknownTopicOrPartition && x.node != s.laggard {
		return
	}
	var partitions []int32
	byPartition := []kmsg.Key{kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets, kmsg.Metadata, kmsg.DeleteRecords}
	if slices.Contains(byPartition, x.Key) && s.random.IntN(2) == 0 {
		partitions = []int32{s.random.Int32N(s.partitions)}
	}
	reply, refused := x.upstream.Refuse(x.Request, code, partitions)
	if refused {
		s.struck(x, code.Err.Message, partitions)
		s.count(func(r *check.Result) { r.Codes[codeName(x.Key, code)]++ })
	}
	x.answered(reply)
}

// evict has the group drop a member while another is ready to take over, and freezes what would
// tell the member so.
func (s *strike) evict(p *process, frozen []kmsg.Key) {
	group := s.cluster.GroupInfo(applicationID)
	if group == nil || group.State != "Stable" || len(group.Members) < 2 || !s.cluster.Evict(applicationID, p.member.Load().(string)) {
		return
	}
	d := s.between(2*time.Second, sessionTimeout)
	s.struck(p.name, d)
	s.obstruct(&obstacle{process: p, node: everyNode, only: frozen, effect: freezes}, d)
}

func persistingError(s *strike) {
	key := s.anyKey()
	code := pick(s.random, broker.Retriable[key]...)
	for range 2 + s.random.IntN(12) {
		if !s.intercept(key, func(x *exchange) { s.refuse(x, code) }) {
			return
		}
	}
}

func (s *strike) anyPartition(topics []string) (topic string, partition int32) {
	topic = pick(s.random, topics...)
	return topic, s.random.Int32N(max(int32(len(s.cluster.PartitionInfos(topic))), 1)) // It may just have been deleted.
}

func moveLeader(s *strike) {
	topic, partition := s.anyPartition(s.cluster.Topics())
	to := (s.cluster.LeaderFor(topic, partition) + 1 + s.random.Int32N(2)) % 3
	if s.cluster.MoveTopicPartition(topic, partition, to) == nil {
		s.struck(topic, partition, "to node", to)
	}
}

// brokerDown takes a node away. Its partitions get new leaders a little later.
func brokerDown(s *strike) {
	node, down := s.random.Int32N(3), s.between(time.Second, 10*time.Second)
	s.obstruct(&obstacle{node: node, effect: resets}, down)
	s.sleep(down / 4)
	for _, topic := range s.cluster.Topics() {
		for _, p := range s.cluster.PartitionInfos(topic) {
			if p.Leader == node {
				_ = s.cluster.MoveTopicPartition(topic, p.Partition, (node+1)%3) // It may just have been deleted.
			}
		}
	}
	if s.cluster.CoordinatorFor(applicationID) == node {
		s.cluster.MoveCoordinators(applicationID)
	}
}

// abortedTransaction holds a partition's committed records up behind one that must never count.
func abortedTransaction(s *strike) {
	outputs := s.workload.Outputs()
	topic, partition := s.anyPartition(slices.DeleteFunc(s.cluster.Topics(), func(t string) bool { return slices.Contains(outputs, t) }))
	release, ok := s.reserve(topic)
	if !ok {
		return
	}
	defer release()
	if s.cluster.TopicInfo(topic) != nil {
		open := s.between(10*ms, 3*time.Second)
		s.struck(topic, partition, open)
		s.abort(topic, partition, 1, open)
	}
}

// abort writes records in a transaction, and aborts it after a while. The topic must be reserved.
func (s *strike) abort(topic string, partition int32, records int, open time.Duration) {
	like := s.workload.Live[0]
	for _, r := range slices.Concat(s.workload.Preloaded, s.workload.Live) {
		if r.Topic == topic && (like.Topic != topic || r.Key == "c0") {
			like = r
		}
	}
	c := s.newClient(kgo.TransactionalID(fmt.Sprint("other-", s.random.Uint64())), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer c.Close()
	ctx := context.Background()
	must(c.BeginTransaction())
	for range records {
		must(c.ProduceSync(ctx, &kgo.Record{Topic: topic, Partition: partition, Key: []byte(like.Key), Value: []byte("aborted 1 aborted")}).FirstErr())
	}
	s.sleep(open)
	must(c.EndTransaction(ctx, kgo.TryAbort))
}

// visit adds a machine with an empty disk for a while.
func visit(s *strike) {
	if len(s.processes()) > s.machines {
		return
	}
	m := s.addMachine()
	s.struck(m.name)
	if s.sleep(s.between(2*time.Second, 20*time.Second)); !s.isCalm() {
		m.retired.Store(true)
		if p := m.process.Load(); p != nil {
			p.stop()
		}
	}
}
