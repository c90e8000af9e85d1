package global

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/internal/kafka/fetch"
)

const (
	// loadCommitInterval bounds the work that a crash during a load loses.
	loadCommitInterval = 5 * time.Second
	// maxLoads bounds how often a load starts over because a topic changed beneath it.
	maxLoads = 3
)

// Load reads every partition up to the end that it has now, resuming from stored positions.
// After a failure it may be called again; after success it does nothing.
//
// A lookup that runs out of retries gives a *TimeoutError.
func (m *Manager) Load(ctx context.Context) error {
	return m.exclusively(ctx, func(ctx context.Context) error {
		for loads := 1; !m.ready.Load(); loads++ {
			err := m.load(ctx)
			if err == nil {
				m.ready.Store(true)
				break
			}
			m.unsubscribe()
			if m.life.Err() != nil {
				return ErrClosed
			}
			if _, stale := errors.AsType[*staleError](err); !stale || loads == maxLoads {
				return err
			}
			m.log.Warn("a global topic changed during its load; starting over", "error", err)
		}
		return nil
	})
}

func (m *Manager) load(ctx context.Context) error {
	began := time.Now()
	for _, s := range m.stores {
		if err := m.plan(ctx, s); err != nil {
			return err
		}
	}
	m.publish()
	m.subscribeAll()
	if err := errors.Join(m.catchUp(ctx), m.commit()); err != nil {
		return err
	}
	for _, s := range m.stores {
		var records int64
		for _, f := range s.feeds {
			records += f.Records
		}
		m.log.Info("global store loaded", "store", s.Name, "topic", s.Topic, "partitions", len(s.feeds), "records", records, "took", time.Since(began))
	}
	return nil
}

// plan finds where each of a store's partitions starts and ends, and wipes data that cannot be resumed.
func (m *Manager) plan(ctx context.Context, s *store) error {
	info, err := retry(ctx, m.retrier, opPartitions, s.Topic, func() (topicInfo, error) { return m.lookup.partitions(ctx, s.Topic) })
	if err != nil {
		return err
	}
	offsets := func(operation string, which bound) ([]int64, error) {
		return retry(ctx, m.retrier, operation, s.Topic, func() ([]int64, error) { return m.lookup.offsets(ctx, s.Topic, info.partitions, which) })
	}
	ends, err := offsets(opEnds, logEnd)
	if err != nil {
		return err
	}
	from, err := offsets(opStarts, logStart)
	if err != nil {
		return err
	}

	saved, known, err := s.recall()
	if err != nil {
		return fmt.Errorf("global store %s: %w", s.Name, err)
	}
	reason := "its offsets are unknown"
	if known {
		reason = saved.mismatch(positions{topic: s.Topic, topicID: info.id, readCommitted: s.readCommitted}, from, ends)
	}
	if reason == "" {
		copy(from, saved.offsets)
	} else {
		if _, used := s.Part.Checkpoint(); used {
			m.log.Warn("reloading a global store from the start", "store", s.Name, "topic", s.Topic, "reason", reason)
		}
		s.saved = nil
		if err := s.readers.during(s.Part.Wipe); err != nil {
			return err
		}
	}
	s.topicID, s.feeds = info.id, nil
	for p := range from {
		s.addFeed(from[p], max(from[p], ends[p]))
	}
	return nil
}

func (m *Manager) subscribe(f *feed) {
	m.consumer.Add(fetch.Subscription{
		TopicPartition: f.name(), TopicID: f.store.topicID, Offset: f.Position,
		Deliver: func(d fetch.Delivery) { m.inbox.put(f, d) },
	})
}

func (m *Manager) subscribeAll() {
	for _, s := range m.stores {
		for _, f := range s.feeds {
			m.subscribe(f)
		}
	}
	m.subscribed = true
}

func (m *Manager) unsubscribe() {
	for _, s := range m.stores {
		for _, f := range s.feeds {
			m.consumer.Remove(f.name())
		}
	}
	m.inbox.clear()
	m.subscribed = false
}

// lag sums what is left to load. Updates to partitions that are done do not change it, and so
// cannot hide that another is stuck.
func (m *Manager) lag() (sum int64, first *feed) {
	for _, s := range m.stores {
		for _, f := range s.feeds {
			if f.Position < f.End && first == nil {
				first = f
			}
			sum += max(f.End-f.Position, 0)
		}
	}
	return sum, first
}

func (m *Manager) catchUp(ctx context.Context) error {
	progressed, committed := time.Now(), time.Now()
	stalled := time.NewTimer(m.stall)
	defer stalled.Stop()
	for left, _ := m.lag(); left > 0; {
		select {
		case <-ctx.Done():
		case <-m.inbox.filled:
		case <-stalled.C:
		}
		if err := m.drain(ctx); err != nil {
			return err
		}
		if ctx.Err() != nil {
			return fmt.Errorf("load global state: %w", ctx.Err())
		}
		if time.Since(committed) >= loadCommitInterval {
			if err := m.commit(); err != nil {
				return err
			}
			committed = time.Now()
		}
		if now, waiting := m.lag(); now < left {
			left, progressed = now, time.Now()
			stalled.Reset(m.stall)
		} else if time.Since(progressed) >= m.stall {
			return fmt.Errorf("loading global store %s made no progress for %v (%s): topic %s, partition %d is at offset %d of %d; check its leader, or raise the setting",
				waiting.Store, m.stall, m.stallCause, waiting.Topic, waiting.Partition, waiting.Position, waiting.End)
		}
	}
	return nil
}

// drain applies what has been delivered. If it fails or ctx ends, deliveries are lost, and the
// caller must unsubscribe.
func (m *Manager) drain(ctx context.Context) error {
	loading := !m.ready.Load()
	shown := time.Now()
	for _, d := range m.inbox.take() {
		s := d.feed.store
		if d.Err != nil {
			return s.fetchFailed(d.Err)
		}
		if err := s.apply(ctx, d); err != nil || ctx.Err() != nil {
			return err
		}
		if !loading {
			d.feed.End = d.End
		} else if time.Since(shown) > 100*time.Millisecond {
			m.publish()
			shown = time.Now()
		}
	}
	if loading {
		m.publish()
	}
	return nil
}

func (m *Manager) commit() error {
	defer m.publish()
	for _, s := range m.stores {
		if err := s.commit(); err != nil {
			return err
		}
	}
	return nil
}

// staleError says that a store's data no longer matches its topic.
type staleError struct {
	store string
	err   error
}

func (e *staleError) Error() string {
	return fmt.Sprintf("global store %s no longer matches its topic, and the next start will reload it: %v", e.store, e.err)
}

func (e *staleError) Unwrap() error { return e.err }

func (s *store) fetchFailed(err error) error {
	if errors.Is(err, kerr.OffsetOutOfRange) || errors.Is(err, fetch.ErrRecreated) || errors.Is(err, fetch.ErrTruncated) {
		return errors.Join(&staleError{s.Name, err}, s.disown())
	}
	return fmt.Errorf("global store %s: %w", s.Name, err)
}
