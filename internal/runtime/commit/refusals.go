package commit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/produce"
)

const (
	// searchTime is how long, at least, a topic's records go singly after a refusal.
	searchTime  = 3 * time.Second
	maxRefusals = 10_000
)

var (
	errRefused        = errors.New("refused the record")
	errTooManyRefused = fmt.Errorf("over %d records were refused since the last commit", maxRefusals)
)

// Refusals remembers, from one session to the next, the records that brokers refuse, so that the
// error policy can deal with them.
//
// A broker refuses a whole batch, and too late for the task to take the record back. So the session
// ends, and the next sends that topic's records one at a time. When one is refused by itself, that
// session ends too, and in the next the task treats the record as failed instead of sending it.
type Refusals struct {
	now       func() time.Time
	searching atomic.Bool

	mu      sync.Mutex
	topics  map[string]bool // whose records go singly
	since   time.Time
	records map[task.Rejection]error
}

// NewRefusals returns an empty memory that goes by the given clock.
func NewRefusals(now func() time.Time) *Refusals {
	return &Refusals{now: now, topics: map[string]bool{}, records: map[task.Rejection]error{}}
}

// Search is one session's part in finding refused records. A nil one finds none.
type Search struct {
	// Known has the records that earlier sessions found. It is never changed.
	Known map[task.Rejection]error

	refusals *Refusals
	sendSync func(context.Context, []record.Outgoing) produce.Result
	alone    *semaphore.Weighted // held while a suspect record is in flight
	refused  error               // guarded by alone
	// passed is set once the error policy has dealt with a known record, and found once a new one counts.
	passed, found atomic.Bool
}

// Search begins a session's search, which sends single records with sendSync.
func (r *Refusals) Search(sendSync func(context.Context, []record.Outgoing) produce.Result) *Search {
	r.mu.Lock()
	defer r.mu.Unlock()
	return &Search{Known: maps.Clone(r.records), refusals: r, sendSync: sendSync, alone: semaphore.NewWeighted(1)}
}

// Active reports whether any topic's records go singly, which is slow.
func (s *Search) Active() bool { return s != nil && s.refusals.searching.Load() }

// Found reports whether the session has got further than the one before.
func (s *Search) Found() bool { return s != nil && s.found.Load() }

// Prolong starts the search's time afresh. Joining the group and restoring must not use it up.
func (s *Search) Prolong() {
	r := s.refusals
	r.mu.Lock()
	defer r.mu.Unlock()
	r.since = r.now()
}

// Skipped hears of each record that the error policy lets a task pass.
func (s *Search) Skipped(e *task.RecordError) {
	if errors.Is(e, errRefused) {
		s.passed.Store(true)
	}
}

func (s *Search) suspect(topic string) {
	if s == nil {
		return
	}
	r := s.refusals
	r.mu.Lock()
	defer r.mu.Unlock()
	r.topics[topic], r.since = true, r.now()
	r.searching.Store(true)
}

func (s *Search) suspects(topic string) bool {
	s.refusals.mu.Lock()
	defer s.refusals.mu.Unlock()
	return s.refusals.topics[topic]
}

// try sends one record alone, also among other goroutines: two in one batch would share its fate.
func (s *Search) try(ctx context.Context, one []record.Outgoing) error {
	if s.alone.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer s.alone.Release(1)
	// After a refusal the producer may fail the next records too, through no fault of theirs.
	if s.refused != nil {
		return s.refused
	}
	err := s.sendSync(ctx, one).Err
	e, ok := errors.AsType[*produce.RecordError](err)
	if !ok || !e.Rejected || e.Topic != one[0].Topic || ctx.Err() != nil { // Another topic's failure may have stopped the producer.
		return err
	}
	// Output that differs in each attempt is refused again and again, which gains nothing.
	s.found.Store(len(s.Known) == 0 || s.passed.Load())
	r := s.refusals
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.records[task.RejectionOf(&one[0])] = fmt.Errorf("topic %s %w: %w", e.Topic, errRefused, e.Err); len(r.records) > maxRefusals {
		err = fmt.Errorf("%w: %w", errTooManyRefused, err)
	}
	s.refused = err
	return err
}

// committed forgets the records that will not come again, and ends a search that has gone quiet.
func (s *Search) committed(offsets Offsets) {
	if s == nil {
		return
	}
	r := s.refusals
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.records, func(c task.Rejection, _ error) bool {
		return c.Origin.Offset < offsets[c.Origin.TopicPartition].Offset
	})
	if r.now().Sub(r.since) > searchTime {
		clear(r.topics)
		r.searching.Store(false)
	}
}
