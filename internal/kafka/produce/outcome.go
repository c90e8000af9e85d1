package produce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/meter"
	"github.com/freshet-go/freshet/internal/kafka/codes"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// Producer.mu is held throughout this file.

// answer notes how an attempt ended. Unless it was sent, it cannot have been written.
func (b *queued) answer(offset int64, err error, sent bool) {
	if b.state, b.offset, b.err = acknowledged, offset, err; err != nil {
		b.state, b.maybeWritten = unacknowledged, b.maybeWritten || sent && !refusedUnwritten(err)
	}
}

// refusedUnwritten reports whether err is one that brokers give only before they append a batch.
func refusedUnwritten(err error) bool {
	return codes.CallsFor(err, codes.BadRecord, codes.Denied) || conn.IsAny(err, kerr.NotEnoughReplicas, kerr.ConcurrentTransactions,
		kerr.OutOfOrderSequenceNumber, kerr.UnknownProducerID, kerr.UnknownTopicID, kerr.CorruptMessage)
}

// advance settles a queue's acknowledged batches. Once none is in flight, it deals with a failure.
func (s *session) advance(q *queue) {
	for len(q.batches) > 0 && q.batches[0].state == acknowledged {
		q.pipelines = true
		s.settleFirst(q, nil)
	}
	switch {
	case len(q.batches) == 0, q.inFlight > 0:
	case s.ctx.Err() != nil:
		s.failAll(q, context.Cause(s.ctx))
	case q.broken != nil:
		s.failAll(q, q.broken)
	case q.batches[0].state == unacknowledged:
		s.retryOrFail(q)
	}
}

// retryOrFail goes by the oldest batch's failure. Those of later ones mostly follow from it.
func (s *session) retryOrFail(q *queue) {
	p, b := s.p, q.batches[0]
	err, wait := b.err, time.Duration(0)
	q.pipelines = false
	// Where the limit is unknown, no other batch is numbered. One that is known may have been lowered, or
	// apply after the topic's own compression.
	switch overLimit := conn.IsAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge); {
	case overLimit && b.count > 1 && (!q.topic.limitKnown || !q.inDoubt()):
		q.topic.fit = min(q.topic.fit, b.size()/2)
		q.renumber(b.sequence)
		b.created = b.created.Add(-p.linger)
	case overLimit && !q.topic.limitKnown && !b.maybeWritten:
		q.renumber(b.sequence)
		s.settleFirst(q, s.explain(err))
	case errors.Is(err, kerr.ConcurrentTransactions): // The last transaction's markers are being written.
		wait = minBackoff
	case errors.Is(err, kerr.OutOfOrderSequenceNumber) && b.pipelined: // It may have overtaken the one before.
	case errors.Is(err, kerr.UnknownProducerID) && p.txnID == "" && q.end >= 0 && b.logStart >= q.end && !q.inDoubt():
		// The broker forgot the producer along with its last record, so nothing was lost.
		q.renumber(0)
		q.end = -1
	case !conn.Retriable(err):
		s.giveUp(q, err)
	case b.failures >= p.retries && (!p.idempotent || !b.maybeWritten):
		if codes.ActionFor(err) == codes.None {
			err = fmt.Errorf("no answer from the broker within retries=%d: %w", p.retries, err)
		}
		await.Signal(s.stale)
		s.giveUp(q, err)
	default:
		if b.failures++; q.leader == q.sentTo {
			wait = p.backoff
		}
		if codes.ActionFor(err) != codes.Retry {
			await.Signal(s.stale)
		}
	}
	q.retryAt = time.Now().Add(wait)
	for _, b := range q.batches {
		if b.state == unacknowledged {
			b.state = unsent
		}
	}
}

// inDoubt reports whether a broker may have one of the unsettled batches, or may yet get it.
func (q *queue) inDoubt() bool {
	return slices.ContainsFunc(q.batches, func(b *queued) bool { return b.maybeWritten || b.state == acknowledged })
}

// giveUp fails the oldest batch and all behind it. Their sequence numbers are used again only if surely
// unwritten, since a broker would take other records for a repeat, and drop them.
func (s *session) giveUp(q *queue, err error) {
	if first := q.batches[0]; s.p.idempotent && (lostSequence(err) || q.inDoubt()) {
		q.broken = err
		s.outdated.Store(true)
	} else if first.numbered {
		q.sequence = first.sequence
	}
	s.failAll(q, err)
}

func (s *session) failAll(q *queue, err error) {
	for err = s.explain(err); len(q.batches) > 0; {
		if q.batches[0].state == acknowledged {
			s.settleFirst(q, nil)
		} else {
			s.settleFirst(q, err)
		}
	}
}

// settleFirst drops a queue's oldest batch, and gives its sends the outcome.
func (s *session) settleFirst(q *queue, err error) {
	p, b := s.p, q.batches[0]
	q.batches[0], q.batches = nil, q.batches[1:]
	sample, end := meter.Sample{Errors: int64(b.count)}, b.offset
	if err == nil {
		sample, q.topic.missingSince = meter.Sample{Bytes: int64(len(b.wire())), Messages: int64(b.count), Requests: 1}, time.Time{}
	}
	p.meters.Record(q.topic.name, p.acks, sample)
	for _, part := range b.parts {
		ps := part.send
		switch end += int64(part.count); {
		case err != nil && ps.result.Err == nil:
			ps.result.Err = cmp.Or[error](p.halted(), &RecordError{TopicPartition: q.name(), Origin: part.origin, Rejected: rejected(err), Err: err})
			p.failure = cmp.Or(p.failure, ps.result.Err)
		case err == nil && b.offset >= 0:
			if q.end = end; part.last {
				ps.result.LastOffset = end - 1
			}
		}
		if ps.remaining--; ps.remaining == 0 {
			p.settled(ps)
		}
	}
	b.compressed.free()
	b.free()
}

// halted returns the failure after which [Options.NoGaps] lets nothing be sent, or nil.
func (p *Producer) halted() error {
	if p.noGaps {
		return p.failure
	}
	return nil
}

// explain gives a record's error its cause.
func (s *session) explain(err error) error {
	switch {
	case s.p.txnID != "" && Fenced(err):
		return fmt.Errorf("%w: %w", ErrFenced, err)
	case lostSequence(err):
		return fmt.Errorf("a broker has lost records that it had acknowledged to this producer, as after an unclean leader election: %w", err)
	}
	return s.p.explainRefusal(conn.Explain(err))
}

// lostSequence reports whether a broker's last record from this producer is not the last that it acknowledged.
func lostSequence(err error) bool {
	return conn.IsAny(err, kerr.OutOfOrderSequenceNumber, kerr.UnknownProducerID) || codes.CallsFor(err, codes.NewProducer)
}
