package fetch

import (
	"bytes"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/codes"
)

// match pairs a response with its fetches and checks the batches. It takes no lock.
func (c *Consumer) match(fetches []partitionFetch, resp *kmsg.FetchResponse) {
	type key struct {
		topic     string
		id        [16]byte
		partition int32
	}
	keyOf := func(topic string, id [16]byte, partition int32) key {
		if resp.Version >= 13 { // topics go by ID
			return key{id: id, partition: partition}
		}
		return key{topic: topic, partition: partition}
	}
	answers := make(map[key]*kmsg.FetchResponseTopicPartition, len(fetches))
	total := 0
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			answers[keyOf(t.Topic, t.TopicID, t.Partitions[i].Partition)] = &t.Partitions[i]
			total += len(t.Partitions[i].RecordBatches)
		}
	}
	for i := range fetches {
		a := &fetches[i]
		a.answer = answers[keyOf(a.part.Topic, a.topicID, a.Partition)]
		a.mustHaveBatch = i == 0 || total == 0
		if a.err = codes.Err(kmsg.Fetch, resp.ErrorCode); a.err == nil && a.answer != nil {
			a.span, a.err = c.check(a)
		}
		// A chunk keeps the whole response alive, so a small part of one is copied out.
		if len(a.span.data) < total/8 {
			a.span.data = bytes.Clone(a.span.data)
		}
	}
}

func (c *Consumer) check(a *partitionFetch) (span, error) {
	if err := codes.Err(kmsg.Fetch, a.answer.ErrorCode); err != nil {
		return span{}, err
	}
	if d := a.answer.DivergingEpoch; a.LastFetchedEpoch >= 0 && d.EndOffset >= 0 {
		if d.EndOffset < a.FetchOffset {
			return span{}, &DivergedError{d.EndOffset}
		}
		// A replica that copied a compacted log does not know the epochs that left no record.
		a.unknownEpoch = true
		return span{}, nil
	}
	var aborted []abortedTxn
	if c.committed {
		aborted = a.answer.AbortedTransactions
	}
	return scan(a.answer.RecordBatches, a.FetchOffset, aborted, c.spool)
}

// settle applies the outcome of a request to its partitions, and returns what to deliver.
// A request that got no answer has an err.
func (c *Consumer) settle(fetches []partitionFetch, err error) []pendingDelivery {
	var deliveries []pendingDelivery
	var failed, empty []*partition
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turn++
	for i := range fetches {
		a, p := &fetches[i], fetches[i].part
		c.charge(p, -p.reserved)
		cause := a.err
		if err != nil {
			cause = err
		}
		switch {
		case p.stopped, c.redirect(a, cause):
		case err != nil && p.refused(err), a.err != nil && !retriableCode(a.err):
			deliveries = append(deliveries, c.fail(p, cause))
		case cause != nil:
			c.logRetry(p, cause)
			p.setLeader(nil)
			p.behind = true
			failed = append(failed, p)
		case a.unknownEpoch:
			p.Epoch, p.behind = 0, true
		case a.answer == nil: // the answer was full, or the broker is throttling
			if a.mustHaveBatch {
				empty = append(empty, p)
			} else {
				p.behind = true
			}
		default:
			if d, ok := c.advance(a); ok {
				deliveries = append(deliveries, d)
			}
			if p.empties > 0 && a.mustHaveBatch {
				empty = append(empty, p)
			}
		}
	}
	if len(failed) > 0 {
		c.backOff(failed, c.backoff)
	}
	if len(empty) > 0 {
		c.backOff(empty, max(c.wait, coverWait)) // such answers come at once, and asking again would spin
	}
	return deliveries
}

// advance moves a partition past a good answer, and reports whether there is news to deliver.
func (c *Consumer) advance(a *partitionFetch) (pendingDelivery, bool) {
	p, s := a.part, a.span
	if p.failures > 1 {
		c.log.Info("fetching again", "topic", p.Topic, "partition", p.Partition, "failures", p.failures)
	}
	p.failures, p.refusals = 0, 0
	end := c.endIn(a.answer)

	next := max(p.next, s.next)
	switch {
	case s.data != nil && p.next > p.Offset && batch(s.data).firstOffset() < p.next:
		return c.fail(p, fmt.Errorf("the broker now has records before offset %d, where it had shown none; they were passed over", p.next)), true
	case s.next > p.Offset:
		p.Offset, p.Epoch, p.batchBytes, p.turn, p.empties = s.next, record.EpochOf(s.epoch), s.largest, c.turn, 0
	case a.mustHaveBatch && s.cut && p.empties >= gapAnswers:
		return c.fail(p, fmt.Errorf("%w: the broker keeps answering without a whole batch", ErrCorrupt)), true
	case a.mustHaveBatch && p.Offset < end:
		next = c.noteEmpty(p, end)
	}
	end = max(end, next) // a broker notes its end before it reads
	p.behind = next < end && (p.empties == 0 || !a.mustHaveBatch)
	if a.fromFollower {
		end = max(end, p.end, p.leaderEnd)
	}
	if next == p.next && end == p.end && a.asked.Sub(p.reported) < reportInterval {
		return pendingDelivery{}, false
	}

	d := Delivery{
		Next: next, Epoch: p.Epoch, Removed: s.removed, Asked: a.asked.UnixMilli(),
		Start: a.answer.LogStartOffset, End: end, HighWatermark: max(a.answer.HighWatermark, end),
	}
	if a.fromFollower {
		p.vouch(&d)
	}
	if next > p.Offset {
		if d.Epoch = 0; next > p.next {
			d.Removed = p.Offset
		}
	}
	if p.once {
		c.stop(p)
	} else if s.data != nil {
		d.Chunk = c.newChunk(p, s.data, a.FetchOffset, next)
	}
	p.next, p.end, p.reported = next, end, a.asked
	return pendingDelivery{p, d}, true
}

// backOff keeps partitions out of requests for a while. The caller holds mu.
func (c *Consumer) backOff(parts []*partition, d time.Duration) {
	for _, p := range parts {
		p.backingOff = true
	}
	time.AfterFunc(d, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, p := range parts {
			p.backingOff = false
			if p.leader != nil {
				p.leader.wake()
			} else if !p.stopped {
				await.Signal(c.needLeader)
			}
		}
	})
}
