package broker

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type partition struct {
	topic  string
	number int32
}

// producer is what the replies so far say of a transactional id.
type producer struct {
	claimed int16 // the epoch at which its present owner began
	epoch   int16
	pending map[partition]bool // the offsets of its open transaction
	ending  bool               // its commit was acknowledged, and the markers are yet to be written
}

// stamp returns the transactional id and epoch of a request, if it has them. A first InitProducerID
// has the epoch -1.
func stamp(r *Request) (id *string, epoch int16) {
	switch r.Key {
	case kmsg.Produce, kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn:
	default:
		return nil, 0
	}
	switch req := r.Body().(type) {
	case *kmsg.ProduceRequest:
		for _, t := range req.Topics {
			for _, p := range t.Partitions {
				var batch kmsg.RecordBatch
				must(batch.ReadFrom(p.Records))
				return req.TransactionID, batch.ProducerEpoch
			}
		}
	case *kmsg.InitProducerIDRequest:
		return req.TransactionalID, req.ProducerEpoch
	case *kmsg.AddPartitionsToTxnRequest:
		return &req.TransactionalID, req.ProducerEpoch
	case *kmsg.AddOffsetsToTxnRequest:
		return &req.TransactionalID, req.ProducerEpoch
	case *kmsg.TxnOffsetCommitRequest:
		return &req.TransactionalID, req.ProducerEpoch
	case *kmsg.EndTxnRequest:
		return &req.TransactionalID, req.ProducerEpoch
	}
	return nil, 0
}

// objection returns the error with which Kafka would refuse a request that kfake acts on. That lets
// a fenced producer take its successor's epoch, by InitProducerID or an abort, and lets a stale
// write open a transaction in the current epoch.
func (c *Cluster) objection(r *Request) *kerr.Error {
	id, epoch := stamp(r)
	if id == nil || c.producers[*id] == nil {
		return nil
	}
	switch p := c.producers[*id]; {
	case r.Key == kmsg.Produce && epoch < p.epoch:
		return kerr.InvalidProducerEpoch
	case epoch >= 0 && epoch < p.claimed:
		return kerr.ProducerFenced
	case p.ending:
		return kerr.ConcurrentTransactions
	}
	return nil
}

// follow notes what a reply says of a producer.
func (c *Cluster) follow(r *Request, reply Reply) {
	id, epoch := stamp(r)
	if id == nil || r.Key == kmsg.Produce {
		return
	}
	if c.producers[*id] == nil {
		c.producers[*id] = &producer{pending: map[partition]bool{}}
	}
	p := c.producers[*id]
	switch resp := reply.Body().(type) {
	case *kmsg.InitProducerIDResponse:
		if resp.ErrorCode == 0 {
			clear(p.pending)
			if p.epoch = resp.ProducerEpoch; epoch < 0 {
				p.claimed = p.epoch
			}
		}
	case *kmsg.EndTxnResponse:
		if resp.ErrorCode == 0 {
			clear(p.pending)
			p.epoch = max(p.epoch, resp.ProducerEpoch)
		}
	case *kmsg.TxnOffsetCommitResponse:
		for _, t := range resp.Topics {
			t.Topic = c.nameOf(t.Topic, t.TopicID)
			for _, answer := range t.Partitions {
				if answer.ErrorCode == 0 || answer.ErrorCode == kerr.RequestTimedOut.Code {
					p.pending[partition{t.Topic, answer.Partition}] = true
				}
			}
		}
	}
}

// narrowUnstable answers UNSTABLE_OFFSET_COMMIT only for the partitions in open transactions. kfake
// does so for the whole group, which would have a new owner wait where Kafka lets it go on.
func (c *Conn) narrowUnstable(r *Request, reply Reply) Reply {
	req := *r.Body().(*kmsg.OffsetFetchRequest)
	if !req.RequireStable {
		return reply
	}
	req.RequireStable = false
	strict := reply.Body().(*kmsg.OffsetFetchResponse)
	committed := map[partition]kmsg.OffsetFetchResponseGroupTopicPartition{}
	c.eachOffset(c.roundTrip(newRequest(&req)).Body().(*kmsg.OffsetFetchResponse), func(at partition, o *kmsg.OffsetFetchResponseGroupTopicPartition) {
		committed[at] = *o
	})
	for _, p := range c.cluster.producers {
		for at := range p.pending {
			delete(committed, at)
		}
	}
	c.eachOffset(strict, func(at partition, o *kmsg.OffsetFetchResponseGroupTopicPartition) {
		if stable, ok := committed[at]; ok && o.ErrorCode == kerr.UnstableOffsetCommit.Code {
			*o = stable
		}
	})
	return r.answer(strict)
}

func (c *Conn) eachOffset(resp *kmsg.OffsetFetchResponse, f func(partition, *kmsg.OffsetFetchResponseGroupTopicPartition)) {
	for _, g := range resp.Groups {
		for _, t := range g.Topics {
			t.Topic = c.cluster.nameOf(t.Topic, t.TopicID)
			for i := range t.Partitions {
				f(partition{t.Topic, t.Partitions[i].Partition}, &t.Partitions[i])
			}
		}
	}
}

// CommitSlowly acknowledges an EndTxn at once, and writes its markers after a delay, as Kafka does
// and kfake does not. Until then its records and offsets are unseen, and its producer is told
// CONCURRENT_TRANSACTIONS. It reports false, and does nothing, unless the commit is sure to succeed.
func (c *Conn) CommitSlowly(r *Request, delay time.Duration) (reply Reply, ok bool) {
	cluster, req := c.cluster, r.Body().(*kmsg.EndTxnRequest)
	cluster.mu.Lock()
	defer cluster.mu.Unlock()
	describe := kmsg.NewPtrDescribeTransactionsRequest()
	describe.TransactionalIDs = []string{req.TransactionalID}
	txn := c.roundTrip(newRequest(describe)).Body().(*kmsg.DescribeTransactionsResponse).TransactionStates[0]
	expires := time.UnixMilli(txn.StartTimestamp + int64(txn.TimeoutMillis))
	if !req.Commit || txn.State != "Ongoing" || txn.ProducerEpoch != req.ProducerEpoch || time.Until(expires) <= delay || cluster.objection(r) != nil {
		return Reply{}, false
	}
	p := cluster.producers[req.TransactionalID]
	p.ending = true
	time.AfterFunc(delay, func() {
		cluster.mu.Lock()
		defer cluster.mu.Unlock()
		reply := cluster.ask(req.TransactionalID, r)
		must(kerr.ErrorForCode(reply.Body().(*kmsg.EndTxnResponse).ErrorCode))
		cluster.follow(r, reply)
		p.ending = false
	})
	resp := req.ResponseKind().(*kmsg.EndTxnResponse)
	resp.ProducerID, resp.ProducerEpoch = req.ProducerID, req.ProducerEpoch+1 // sent only under KIP-890
	return r.answer(resp), true
}

// MoveCoordinators gives a group another coordinator, and most transactional ids too.
func (c *Cluster) MoveCoordinators(group string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for old := c.CoordinatorFor(group); c.CoordinatorFor(group) == old; {
		c.RehashCoordinators()
	}
}
