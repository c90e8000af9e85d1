package engine

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/produce"
)

const (
	// searchTime is how long, at least, a topic's records go singly after a refusal.
	searchTime = 3 * time.Second
	maxRejects = 10_000
)

var errRefused = errors.New("refused the record")

// rejects finds the records that a broker refuses, so that the error policy can deal with them.
//
// A broker refuses a whole batch, and too late for the task to take the record back. So the session
// ends, and the next sends that topic's records one at a time. When one is refused by itself, that
// session ends too, and in the next the task treats the record as failed instead of sending it.
type rejects struct {
	active atomic.Bool
	alone  sync.Mutex // held while a suspect record is in flight

	mu       sync.Mutex
	suspects map[string]bool
	since    time.Time
	culprits map[task.Rejection]error
}

func (r *rejects) searching() bool { return r.active.Load() }

func (r *rejects) known() map[task.Rejection]error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.culprits)
}

// prolong starts the search's time afresh. Joining the group and restoring must not use it up.
func (r *rejects) prolong() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.since = time.Now()
}

func (r *rejects) suspect(topic string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.suspects == nil {
		r.suspects, r.culprits = map[string]bool{}, map[task.Rejection]error{}
	}
	r.suspects[topic], r.since = true, time.Now()
	r.active.Store(true)
}

func (r *rejects) isSuspect(topic string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.suspects[topic]
}

// convict remembers a record, and reports whether there was room.
func (r *rejects) convict(culprit *record.Outgoing, err error) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.culprits[task.RejectionOf(culprit)] = err
	return len(r.culprits) <= maxRejects
}

// committed forgets the records that will not come again, and ends a search that has gone quiet.
func (r *rejects) committed(commits map[record.TopicPartition]record.Commit) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.culprits, func(c task.Rejection, _ error) bool {
		return c.Origin.Offset < commits[c.Origin.TopicPartition].Offset
	})
	if time.Since(r.since) > searchTime {
		clear(r.suspects)
		r.active.Store(false)
	}
}

// produceError decides what a failed write means for the session.
func (s *session) produceError(err error) error {
	if err == nil {
		return nil
	}
	s.writeFailed.Store(true)
	e, ok := errors.AsType[*produce.RecordError](err)
	switch {
	case errors.Is(err, kerr.OffsetMetadataTooLarge):
		return fmt.Errorf("each windowed store, buffer and join of a sub-topology commits a clock, and these have too many: raise the broker's offset.metadata.max.bytes: %w", err)
	case !ok || !e.Rejected:
		return unlessLasting(err)
	case e.Topic == s.settings.DeadLetterTopic:
		return fmt.Errorf("the dead letter for %s at offset %d was refused, so that offset is not committed: %w", e.Origin.TopicPartition, e.Origin.Offset, err)
	case s.IsInternal(e.Topic) && strings.HasSuffix(e.Topic, "-changelog"):
		return fmt.Errorf("a changelog record was refused, and cannot be skipped: %w", err)
	case e.Culprit && s.settings.Policies[task.Producing] == task.PolicyFail:
		return &task.RecordError{Position: e.Origin, Operator: "the sink to " + e.Topic, Stage: task.Producing, Err: e.Err}
	}
	s.rejects.suspect(e.Topic)
	return setback{err}
}

func (s *session) deliverSingly(records []record.Outgoing, settled func(produce.Result)) error {
	for i := range records {
		one := records[i : i+1]
		if !s.rejects.isSuspect(one[0].Topic) {
			if err := s.producer.Send(s.ctx, one, settled); err != nil {
				return s.produceError(err)
			}
			continue
		}
		// Alone, also among the workers: two records in one batch would share its fate.
		s.rejects.alone.Lock()
		err := s.producer.SendSync(s.ctx, one).Err
		if e, ok := errors.AsType[*produce.RecordError](err); ok && e.Rejected && s.ctx.Err() == nil {
			if !s.rejects.convict(&one[0], fmt.Errorf("topic %s %w: %w", e.Topic, errRefused, e.Err)) {
				s.fail(fmt.Errorf("over %d records were refused since the last commit: %w", maxRejects, err))
			}
			// Output that differs in each attempt is convicted again and again, which gains nothing.
			if len(s.rejected) == 0 || s.passedRejected.Load() {
				s.worked.Store(true)
			}
		}
		if err = s.produceError(err); err != nil {
			s.fail(err)
		}
		if s.rejects.alone.Unlock(); err != nil {
			return err
		}
	}
	return nil
}

// skipped hears of each record that the error policy lets a task pass.
func (s *session) skipped(e *task.RecordError) {
	if s.board.note(e); errors.Is(e, errRefused) {
		s.passedRejected.Store(true)
	}
}
