package produce

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/codes"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// byTopicID is the first version of Produce that names topics by their IDs.
const byTopicID = 13

var errLeftOut = fmt.Errorf("the broker's answer leaves the partition out: %w", kerr.NetworkException)

// request is one Produce request, with a batch for each of some partitions.
type request struct {
	kmsg.ProduceRequest
	session  *session
	to       *broker
	identity identity
	batches  []*queued
	size     int
	// started is set once the broker's next request may follow. Until then none of this one was written.
	started atomic.Bool
}

// MaxVersion implements [kmsg.Request].
func (r *request) MaxVersion() int16 {
	if slices.ContainsFunc(r.Topics, func(t kmsg.ProduceRequestTopic) bool { return t.TopicID == [16]byte{} }) {
		return byTopicID - 1
	}
	return r.ProduceRequest.MaxVersion()
}

// AppendTo implements [kmsg.Request]. The client calls it when the request's turn on the connection has
// come. That is the only sign of its place in line, since the call that sends it blocks until the answer.
func (r *request) AppendTo(dst []byte) []byte {
	r.start()
	return r.ProduceRequest.AppendTo(slices.Grow(dst, r.size))
}

// start reports whether it was called before.
func (r *request) start() (before bool) {
	if before = r.started.Swap(true); !before {
		r.to.writing.Store(false)
		await.Signal(r.session.wake)
	}
	return before
}

// send makes one attempt, and acts on the answer.
func (r *request) send() {
	s := r.session
	r.build()
	var req kmsg.Request = r
	if r.Acks == 0 {
		req = &r.ProduceRequest // Only for this type does the client expect no answer. It returns once it has written.
	}
	resp, err := s.client.Broker(int(r.to.id)).Request(s.ctx, req)
	started := r.start()

	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	if err == nil && r.Acks != 0 {
		r.readAnswer(resp.(*kmsg.ProduceResponse))
		err = errLeftOut
	}
	for _, b := range r.batches {
		if b.state == inFlight {
			b.answer(-1, err, started)
		}
		b.queue.inFlight--
		s.advance(b.queue)
	}
	r.to.inFlight--
	await.Signal(s.wake)
}

// build compresses the batches and fills in their headers.
func (r *request) build() {
	p := r.session.p
	r.Acks, r.TimeoutMillis = p.acks, int32(min(p.requestTimeout.Milliseconds(), math.MaxInt32))
	var attributes int16
	if p.txnID != "" {
		r.TransactionID, attributes = &p.txnID, transactionalBit
	}
	slices.SortStableFunc(r.batches, func(a, b *queued) int { return strings.Compare(a.queue.topic.name, b.queue.topic.name) })
	for i, b := range r.batches {
		if p.compressor != nil && b.compressed == nil {
			b.compressed, b.codec = b.compress(p.compressor)
		}
		sequence := b.sequence
		if r.identity.id < 0 {
			sequence = -1
		}
		b.fillHeader(b.wire(), attributes|int16(b.codec), r.identity, sequence)
		if t := b.queue.topic; i == 0 || t != r.batches[i-1].queue.topic {
			r.Topics = append(r.Topics, kmsg.ProduceRequestTopic{Topic: t.name, TopicID: t.id})
		}
		t := &r.Topics[len(r.Topics)-1]
		t.Partitions = append(t.Partitions, kmsg.ProduceRequestTopicPartition{Partition: b.queue.partition, Records: b.wire()})
	}
}

// readAnswer gives each batch its part of the answer. The caller holds p.mu.
func (r *request) readAnswer(resp *kmsg.ProduceResponse) {
	names, sent := map[[16]byte]string{}, make(map[record.TopicPartition]*queued, len(r.batches))
	for _, b := range r.batches {
		names[b.queue.topic.id], sent[b.queue.name()] = b.queue.topic.name, b
	}
	for _, t := range resp.Topics {
		if resp.Version >= byTopicID {
			t.Topic = names[t.TopicID]
		}
		for i := range t.Partitions {
			a := &t.Partitions[i]
			b := sent[record.TopicPartition{Topic: t.Topic, Partition: a.Partition}]
			if b == nil || b.state != inFlight {
				continue
			}
			err := codes.Err(kmsg.Produce, a.ErrorCode)
			if codes.CallsFor(err, codes.Accept) {
				err, a.BaseOffset = nil, -1
			}
			b.answer(a.BaseOffset, err, true)
			b.logStart = a.LogStartOffset
			if q, l := b.queue, a.CurrentLeader; codes.CallsFor(err, codes.Refresh) && l.LeaderID >= 0 && l.LeaderEpoch > q.leaderEpoch {
				q.leader, q.leaderEpoch = l.LeaderID, l.LeaderEpoch
			}
		}
	}
}

// addPartitions makes one attempt to add partitions to the transaction, as brokers need before KIP-890.
func (s *session) addPartitions(queues []*queue, as identity) {
	req := kmsg.NewPtrAddPartitionsToTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = s.p.txnID, as.id, as.epoch
	tps := make([]record.TopicPartition, len(queues))
	for i, q := range queues {
		tps[i] = q.name()
	}
	topics, partitions := conn.ByTopic(tps)
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: topic, Partitions: partitions[topic]})
	}
	resp, failure := req.RequestWith(s.ctx, s.client)
	answers := map[record.TopicPartition]error{}
	if failure == nil {
		failure = errLeftOut
		for _, t := range resp.Topics {
			for _, a := range t.Partitions {
				answers[record.TopicPartition{Topic: t.Topic, Partition: a.Partition}] = codes.Err(kmsg.AddPartitionsToTxn, a.ErrorCode)
			}
		}
	}

	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	for _, q := range queues {
		err, answered := answers[q.name()]
		if !answered {
			err = failure
		}
		switch {
		case err == nil:
			q.added = true
		case conn.IsAny(err, kerr.OperationNotAttempted): // Another partition was at fault.
			q.retryAt = time.Now().Add(minBackoff)
		case len(q.batches) > 0:
			q.sentTo = q.leader
			q.batches[0].answer(-1, err, false)
			s.advance(q)
		}
	}
	s.adding = false
	await.Signal(s.wake)
}

func (q *queue) name() record.TopicPartition {
	return record.TopicPartition{Topic: q.topic.name, Partition: q.partition}
}
