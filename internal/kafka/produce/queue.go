package produce

import (
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
)

// queue has one partition's unsettled batches, oldest first. Producer.mu guards it.
//
// Batches are sent and settled in that order. Several are in flight only to one broker, and only after
// it has taken one in this epoch: a broker that does not know a producer takes any sequence number, so
// a later batch could overtake the first. After a failure nothing is sent until all are answered.
type queue struct {
	topic     *topic
	partition int32
	batches   []*queued
	listed    bool // in session.waiting

	leader, leaderEpoch int32 // negative if unknown
	sentTo              int32
	inFlight            int
	pipelines           bool
	retryAt             time.Time

	sequence int32 // for the next batch that is numbered
	end      int64 // the offset after the last acknowledged record, or -1
	added    bool  // to the open transaction, where that takes a request
	// broken is why nothing more can be written in this session.
	broken error
}

type batchState int

const (
	unsent batchState = iota // or to be sent again
	inFlight
	acknowledged
	unacknowledged // its last attempt has failed
)

// queued is a batch in a queue. While it is in flight, its bytes belong to its request.
type queued struct {
	records
	queue   *queue
	parts   []part
	created time.Time

	state batchState
	// A numbered batch takes no more records, and is the same in every attempt.
	numbered   bool
	sequence   int32
	compressed *block
	codec      kgo.CompressionCodecType

	// Of its last attempt.
	pipelined bool // an earlier batch was unsettled
	offset    int64
	logStart  int64
	err       error

	failures     int
	maybeWritten bool // in an attempt that failed
}

// part is one send's consecutive records in a batch.
type part struct {
	send   *pendingSend
	origin record.Position // of its first record, or after a split of an earlier one
	count  int32
	last   bool // it ends with the send's last record
}

// wire returns the bytes that are sent.
func (b *queued) wire() []byte {
	if b.compressed != nil {
		return b.compressed.bytes
	}
	return b.block.bytes
}

// join starts a send's part in the batch.
func (b *queued) join(ps *pendingSend, origin record.Position, count int32) {
	b.parts = append(b.parts, part{send: ps, origin: origin, count: count})
	ps.remaining++
}

// append encodes a record into the queue's last batch, or else a new one, and returns that batch.
func (s *session) append(q *queue, ps *pendingSend, r *record.Outgoing, time int64) *queued {
	if n := len(q.batches); n > 0 && !q.batches[n-1].numbered {
		b := q.batches[n-1]
		if before := b.size(); b.add(r, time, q.topic.fit) {
			if last := &b.parts[len(b.parts)-1]; last.send == ps {
				last.count++
			} else {
				b.join(ps, r.Origin, 1)
			}
			if before < s.p.batchSize && b.size() >= s.p.batchSize {
				await.Signal(s.wake)
			}
			return b
		}
	}
	var rs records
	rs.add(r, time, q.topic.fit)
	return s.push(q, ps, rs, r.Origin)
}

// push queues a send's records as a batch.
func (s *session) push(q *queue, ps *pendingSend, rs records, origin record.Position) *queued {
	b := &queued{records: rs, queue: q, created: ps.entered}
	b.join(ps, origin, rs.count)
	if q.batches = append(q.batches, b); !q.listed {
		q.listed, s.waiting = true, append(s.waiting, q)
	}
	await.Signal(s.wake)
	return b
}

// next returns the index of the batch that may be sent now, or -1. Brokers tell a repeated batch only
// among a producer's last five, so the window counts from the oldest unsettled one.
func (q *queue) next(window int) int {
	if !q.pipelines || !q.topic.limitKnown {
		window = 1
	}
	for i, b := range q.batches[:min(window, len(q.batches))] {
		switch {
		case b.state == unacknowledged, q.inFlight > 0 && q.sentTo != q.leader:
			return -1
		case b.state == unsent:
			return i
		}
	}
	return -1
}

// take puts a batch in flight to the leader.
func (q *queue) take(i int) *queued {
	b := q.batches[i]
	if !b.numbered {
		for b.size() > q.topic.fit && b.count > 1 {
			q.batches = slices.Insert(q.batches, i+1, b.split())
		}
		b.numbered, b.sequence = true, q.sequence
		q.sequence = (q.sequence + b.count) & math.MaxInt32
	}
	b.state, b.pipelined = inFlight, i > 0
	q.sentTo = q.leader
	q.inFlight++
	return b
}

// renumber has the batches numbered afresh, from sequence. None of them may have been written.
func (q *queue) renumber(sequence int32) {
	for _, b := range q.batches {
		b.compressed.free()
		b.numbered, b.compressed, b.codec = false, nil, kgo.CodecNone
	}
	q.sequence = sequence
}

// split moves the later half of the records to a new batch.
func (b *queued) split() *queued {
	whole, parts, later := b.records, b.parts, &queued{queue: b.queue, created: b.created}
	defer whole.free()
	b.records, b.parts = records{}, nil
	d := whole.decoder()
	var r record.Outgoing
	for _, p := range parts {
		var to *queued
		for range p.count {
			half := later
			if b.count < whole.count/2 {
				half = b
			}
			if half != to {
				to = half
				to.join(p.send, p.origin, 0)
			}
			d.next(&r)
			to.add(&r, r.Time, math.MaxInt32)
			to.parts[len(to.parts)-1].count++
		}
		to.parts[len(to.parts)-1].last = p.last
		p.send.remaining--
	}
	return later
}
