package fetch

import (
	"bytes"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/await"
)

// match pairs a response with its asks and checks the batches. It takes no lock.
func (c *Consumer) match(asks []ask, resp *kmsg.FetchResponse) {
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
	answers := make(map[key]*kmsg.FetchResponseTopicPartition, len(asks))
	total := 0
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			answers[keyOf(t.Topic, t.TopicID, t.Partitions[i].Partition)] = &t.Partitions[i]
			total += len(t.Partitions[i].RecordBatches)
		}
	}
	for i := range asks {
		a := &asks[i]
		a.answer = answers[keyOf(a.part.Topic, a.topicID, a.Partition)]
		a.owed = i == 0 || total == 0
		if a.err = kerr.ErrorForCode(resp.ErrorCode); a.err == nil && a.answer != nil {
			a.span, a.err = c.check(a)
		}
		// A chunk keeps the whole response alive, so a small part of one is copied out.
		if len(a.span.data) < total/8 {
			a.span.data = bytes.Clone(a.span.data)
		}
	}
}

func (c *Consumer) check(a *ask) (span, error) {
	if err := kerr.ErrorForCode(a.answer.ErrorCode); err != nil {
		return span{}, err
	}
	if d := a.answer.DivergingEpoch; a.LastFetchedEpoch >= 0 && d.EndOffset >= 0 {
		return span{}, fmt.Errorf("%w: the new leader's log differs from offset %d on, as after an unclean leader election", ErrTruncated, d.EndOffset)
	}
	var aborted []abortedTxn
	if c.committed {
		aborted = a.answer.AbortedTransactions
	}
	return scan(a.answer.RecordBatches, a.FetchOffset, aborted, c.codecs)
}

// settle applies the outcome of a request to its partitions, and returns what to deliver.
// A request that got no answer has an err.
func (c *Consumer) settle(asks []ask, err error) []parcel {
	var parcels []parcel
	var failed, blank []*partition
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turn++
	for i := range asks {
		a, p := &asks[i], asks[i].part
		c.charge(p, -p.reserved)
		cause := a.err
		if err != nil {
			cause = err
		}
		switch {
		case p.stopped:
		case err != nil && p.refused(err), a.err != nil && !retriableCode(a.err):
			parcels = append(parcels, c.fail(p, cause))
		case cause != nil:
			c.logRetry(p, cause)
			p.setLeader(nil)
			p.behind = true
			failed = append(failed, p)
		case a.answer == nil: // the answer was full, or the broker is throttling
			if a.owed {
				blank = append(blank, p)
			} else {
				p.behind = true
			}
		default:
			if d, ok := c.advance(a); ok {
				parcels = append(parcels, d)
			}
			if p.blanks > 0 && a.owed {
				blank = append(blank, p)
			}
		}
	}
	if len(failed) > 0 {
		c.rest(failed, c.backoff)
	}
	if len(blank) > 0 {
		c.rest(blank, max(c.wait, mindingWait)) // such answers come at once, and asking again would spin
	}
	return parcels
}

// advance moves a partition past a good answer, and reports whether there is news to deliver.
func (c *Consumer) advance(a *ask) (parcel, bool) {
	p, s := a.part, a.span
	if p.failures > 1 {
		c.log.Info("fetching again", "topic", p.Topic, "partition", p.Partition, "failures", p.failures)
	}
	p.failures, p.refusals = 0, 0
	end := a.answer.HighWatermark
	if c.committed && a.answer.LastStableOffset >= 0 {
		end = a.answer.LastStableOffset
	}

	next := max(p.next, s.next)
	switch {
	case s.data != nil && p.next > p.Offset && batch(s.data).firstOffset() < p.next:
		return c.fail(p, fmt.Errorf("the broker now has records before offset %d, where it had shown none; they were passed over", p.next)), true
	case s.next > p.Offset:
		p.Offset, p.lastEpoch, p.batchBytes, p.turn, p.blanks = s.next, s.epoch, s.largest, c.turn, 0
	case a.owed && s.cut && p.blanks >= gapAnswers:
		return c.fail(p, fmt.Errorf("%w: the broker keeps answering without a whole batch", ErrCorrupt)), true
	case a.owed && p.Offset < end:
		next = c.noteBlank(p, end)
	}
	end = max(end, next) // a broker notes its end before it reads
	p.behind = next < end && (p.blanks == 0 || !a.owed)
	if next == p.next && end == p.end {
		return parcel{}, false
	}

	d := Delivery{Next: next, End: end, HighWatermark: max(a.answer.HighWatermark, end)}
	if s.data != nil {
		ch := &chunk{consumer: c, part: p, end: next, cost: int64(len(s.data)) + chunkOverhead}
		ch.reader = reader{rest: s.data, from: a.FetchOffset, codecs: c.codecs}
		c.charge(p, ch.cost)
		d.Chunk = ch
	}
	p.next, p.end = next, end
	return parcel{p, d}, true
}

// rest keeps partitions out of requests for a while. The caller holds mu.
func (c *Consumer) rest(parts []*partition, d time.Duration) {
	for _, p := range parts {
		p.resting = true
	}
	time.AfterFunc(d, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, p := range parts {
			p.resting = false
			if p.leader != nil {
				p.leader.wake()
			} else if !p.stopped {
				await.Signal(c.lost)
			}
		}
	})
}
