// Package meter measures produced data for each topic and acks level. The
// embedded broker and the producer share it. It starts no goroutine, and only
// its sub-package prom links Prometheus.
package meter

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// DefaultIdle is how long an unused acks series lives unless Options.Idle is set.
const DefaultIdle = time.Hour

// maxFailingTopics keeps names that are not topics at all from adding meters for ever. With this
// many topics, errors for one that has no meters yet count under the empty name.
const maxFailingTopics = 1000

// Options configures a Set. The zero value works.
type Options struct {
	// TotalsOnly turns the acks series off. Per-topic totals are always kept.
	TotalsOnly bool
	// Idle is how long an acks series outlives its last sample. Totals never expire.
	Idle time.Duration
	// Now replaces time.Now.
	Now func() time.Time
}

// Sample is one measurement, usually of one batch. Fields may be zero.
type Sample struct {
	Bytes    int64
	Messages int64
	// Requests counts batches, as Kafka does: a request for four partitions is four.
	Requests int64
	// Errors counts records that failed.
	Errors int64
	// Latency, when positive, is one observation for the latency histogram.
	Latency time.Duration
}

// Series is a snapshot of one topic's meters, at one acks level or in total.
type Series struct {
	Topic string
	// Acks is "-1", "0" or "1", or empty for the topic's total.
	Acks                              string
	Bytes, Messages, Requests, Errors Reading
	Latency                           Histogram
}

// Set holds the meters of any number of topics. It is safe for concurrent use.
// A nil *Set records nothing.
type Set struct {
	opts Options

	mu     sync.Mutex
	topics map[string]*topicMeters
}

// acksLabels is indexed by acks+1.
var acksLabels = [...]string{"-1", "0", "1"}

type topicMeters struct {
	total  *meters
	byAcks [len(acksLabels)]*meters
}

// New returns an empty Set.
func New(o Options) *Set {
	if o.Idle <= 0 {
		o.Idle = DefaultIdle
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	return &Set{opts: o, topics: make(map[string]*topicMeters)}
}

// Record adds a sample to the topic's total and to its series for acks, creating
// them if needed. An acks other than -1, 0 or 1 reaches only the total. Record
// takes a lock and reads the clock, so call it for a batch rather than a record.
func (s *Set) Record(topic string, acks int16, sample Sample) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.opts.Now()
	t := s.topics[topic]
	if t == nil && sample.Errors > 0 && sample.Messages == 0 && len(s.topics) >= maxFailingTopics {
		topic, t = "", s.topics[""]
	}
	if t == nil {
		t = &topicMeters{total: newMeters(now)}
		s.topics[topic] = t
	}
	t.total.add(now, sample)
	if s.opts.TotalsOnly || acks < -1 || acks > 1 {
		return
	}
	s.expire(t, now)
	if t.byAcks[acks+1] == nil {
		t.byAcks[acks+1] = newMeters(now)
	}
	t.byAcks[acks+1].add(now, sample)
}

// Snapshot returns every live series as of one instant, ordered by topic, with
// each topic's total before its acks levels.
func (s *Set) Snapshot() []Series {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.opts.Now()
	var all []Series
	for _, topic := range slices.Sorted(maps.Keys(s.topics)) {
		t := s.topics[topic]
		s.expire(t, now)
		all = append(all, t.total.read(now, topic, ""))
		for i, m := range t.byAcks {
			if m != nil {
				all = append(all, m.read(now, topic, acksLabels[i]))
			}
		}
	}
	return all
}

func (s *Set) expire(t *topicMeters, now time.Time) {
	for i, m := range t.byAcks {
		if m != nil && now.Sub(m.used) >= s.opts.Idle {
			t.byAcks[i] = nil
		}
	}
}

// meters is the live form of a Series.
type meters struct {
	created, used, ticked             time.Time
	bytes, messages, requests, errors rate
	latency                           Histogram
}

func newMeters(now time.Time) *meters {
	return &meters{created: now, used: now, ticked: now}
}

func (m *meters) add(now time.Time, s Sample) {
	m.advance(now)
	m.used = now
	m.bytes.mark(s.Bytes)
	m.messages.mark(s.Messages)
	m.requests.mark(s.Requests)
	m.errors.mark(s.Errors)
	if s.Latency > 0 {
		m.latency.observe(s.Latency)
	}
}

func (m *meters) read(now time.Time, topic, acks string) Series {
	m.advance(now)
	age := now.Sub(m.created)
	return Series{
		Topic:    topic,
		Acks:     acks,
		Bytes:    m.bytes.read(age),
		Messages: m.messages.read(age),
		Requests: m.requests.read(age),
		Errors:   m.errors.read(age),
		Latency:  m.latency,
	}
}

// advance applies the ticks that have fallen due, which is what spares a timer.
func (m *meters) advance(now time.Time) {
	n := now.Sub(m.ticked) / tick
	if n <= 0 {
		return
	}
	m.ticked = m.ticked.Add(n * tick)
	for _, r := range [...]*rate{&m.bytes, &m.messages, &m.requests, &m.errors} {
		r.advance(int64(n))
	}
}
