package produce

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/kafka/codes"
)

// partitionOverhead is at most what a request adds for a batch, besides its topic's name.
const partitionOverhead = 32

// broker is a session's requests to one broker. Producer.mu guards it.
type broker struct {
	id       int32
	inFlight int
	// writing is set until the client has put the last request in line for the connection. No other may start before.
	writing atomic.Bool

	// These are of one pass over the queues.
	ready []readyBatch
	due   bool
}

type readyBatch struct {
	*queued
	index int
}

// sendBatches starts requests as batches become due, until the session ends.
func (s *session) sendBatches() {
	timer := time.NewTimer(math.MaxInt64)
	defer timer.Stop()
	for {
		select {
		case <-s.wake:
		case <-timer.C:
		case <-s.ctx.Done():
			return
		}
		s.p.mu.Lock()
		wait := s.sendDue(time.Now())
		s.p.mu.Unlock()
		timer.Reset(wait)
	}
}

// sendDue starts a request to each broker that has room, and a batch that is due. Its other partitions'
// batches go along. It returns how long until time alone makes another due. The caller holds p.mu.
func (s *session) sendDue(now time.Time) (wait time.Duration) {
	p, wait := s.p, time.Duration(math.MaxInt64)
	s.waiting = slices.DeleteFunc(s.waiting, func(q *queue) bool {
		if q.broken = cmp.Or(q.broken, p.halted()); q.broken != nil {
			s.advance(q)
		}
		q.listed = len(q.batches) > 0
		return !q.listed
	})
	if len(s.waiting) == 0 || !s.identified() {
		return wait
	}
	window := p.inFlight
	if p.idempotent && s.identity.id < 0 {
		window = 1
	}
	for _, q := range s.waiting {
		i := q.next(window)
		switch {
		case i < 0, q.broken != nil:
			continue
		case now.Before(q.retryAt):
			wait = min(wait, q.retryAt.Sub(now))
			continue
		case q.leader < 0:
			await.Signal(s.stale)
			continue
		}
		to, b := s.broker(q.leader), q.batches[i]
		if to.inFlight >= p.inFlight || to.writing.Load() {
			continue
		}
		to.ready = append(to.ready, readyBatch{b, i})
		if left := p.linger - now.Sub(b.created); left <= 0 || b.numbered || i < len(q.batches)-1 || b.size() >= p.batchSize || p.lingerSuspended.Load() > 0 {
			to.due = true
		} else {
			wait = min(wait, left)
		}
	}
	var unadded []*queue
	for _, to := range s.brokers {
		if to.due {
			unadded = append(unadded, s.startRequest(to)...)
		}
		clear(to.ready)
		to.ready, to.due = to.ready[:0], false
	}
	if len(unadded) > 0 && !s.adding {
		s.adding = true
		go s.addPartitions(unadded, s.identity)
	}
	return wait
}

func (s *session) broker(id int32) *broker {
	b := s.brokers[id]
	if b == nil {
		b = &broker{id: id}
		s.brokers[id] = b
	}
	return b
}

// startRequest sends a broker's ready batches, the oldest first if not all fit max.request.size. It
// returns the partitions that must be added to the transaction before.
func (s *session) startRequest(to *broker) (unadded []*queue) {
	slices.SortStableFunc(to.ready, func(a, b readyBatch) int { return a.created.Compare(b.created) })
	r := &request{session: s, to: to, identity: s.identity}
	for _, b := range to.ready {
		q := b.queue
		size := b.size() + partitionOverhead + len(q.topic.name)
		if s.addsPartitions && !q.added {
			unadded = append(unadded, q)
		} else if len(r.batches) == 0 || r.size+size <= s.p.maxRequest {
			r.batches, r.size = append(r.batches, q.take(b.index)), r.size+size
		}
	}
	if len(r.batches) > 0 {
		to.inFlight++
		to.writing.Store(true)
		go r.send()
	}
	return unadded
}

// identified reports whether the session has its identity, and asks for it if not. A transactional one
// has it before it gets a record. The caller holds p.mu.
func (s *session) identified() bool {
	if s.hasIdentity || s.identifying {
		return s.hasIdentity
	}
	s.identifying = true
	go func() {
		var got identity // Its id is negative if the brokers have no idempotence.
		err := s.p.retry(s.ctx, "get a producer id", func() (err error) {
			got.id, got.epoch, err = s.client.ProducerID(s.ctx)
			return codes.From(kmsg.InitProducerID, err)
		})
		if err != nil {
			s.close(err)
		} else {
			s.setIdentity(got)
		}
	}()
	return false
}

// setIdentity comes before a session's first batch, and between its transactions.
func (s *session) setIdentity(to identity) {
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	for _, t := range s.knownTopics() {
		for _, q := range t.queues {
			if q.added = false; to != s.identity {
				q.sequence, q.pipelines = 0, false
			}
		}
	}
	s.identity, s.hasIdentity = to, true
	await.Signal(s.wake)
}
