package global

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshet-go/freshet/internal/storage/replay"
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
			if m.life.Err() != nil {
				return ErrClosed
			}
			if _, stale := errors.AsType[*staleError](err); !stale || loads == maxLoads {
				return err
			}
			m.log.Warn("a global store does not match its topic; starting over", "error", err)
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
	return m.eachStore(ctx, func(ctx context.Context, s *store) error {
		if err := m.catchUp(ctx, s); err != nil {
			return err
		}
		var records int64
		for _, p := range s.committed {
			records += p.Records
		}
		m.log.Info("global store loaded", "store", s.Name, "topic", s.Topic, "partitions", len(s.committed), "records", records, "took", time.Since(began))
		return nil
	})
}

// catchUp replays a store's topic up to the planned ends, and commits.
func (m *Manager) catchUp(ctx context.Context, s *store) error {
	planned := s.committed
	policyCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := s.start(policyCtx, loadCommitInterval)
	// Partitions wait for one another, so any of them may be the one that has stalled.
	waits, waiting := errgroup.WithContext(ctx)
	for i, p := range planned {
		waits.Go(func() error {
			err := r.CatchUpPartition(waiting, int32(i), p.End, m.stall)
			if errors.Is(err, replay.ErrStalled) {
				return fmt.Errorf("loading global store %s made %w for %v (%s): topic %s, partition %d is at offset %d of %d; check its leader, or raise the setting",
					s.Name, replay.ErrStalled, m.stall, m.stallCause, s.Topic, i, r.Partitions()[i].Position, p.End)
			}
			return err
		})
	}
	err := waits.Wait()
	if err == nil {
		return s.stop(r)
	}
	cancel()
	switch failure := s.stop(r); {
	case errors.Is(err, replay.ErrStalled):
		return err
	case failure != nil:
		return failure
	}
	return fmt.Errorf("load global state: %w", err)
}

// plan finds where each of a store's partitions starts and ends, and wipes data that cannot be resumed.
func (m *Manager) plan(ctx context.Context, s *store) error {
	info, err := withRetries(ctx, m.retrier, opPartitions, s.Topic, func() (topicInfo, error) { return m.lookup.partitions(ctx, s.Topic) })
	if err != nil {
		return err
	}
	offsets := func(operation string, which bound) ([]int64, error) {
		return withRetries(ctx, m.retrier, operation, s.Topic, func() ([]int64, error) { return m.lookup.offsets(ctx, s.Topic, info.partitions, which) })
	}
	ends, err := offsets(opEnds, logEnd)
	if err != nil {
		return err
	}
	from, err := offsets(opStarts, logStart)
	if err != nil {
		return err
	}

	saved, known, err := s.loadPositions()
	if err != nil {
		return fmt.Errorf("global store %s: %w", s.Name, err)
	}
	reason := "its offsets are unknown"
	// A store from before read_committed was the default may hold aborted records, so it is loaded
	// again. But nobody asked for that, and it must not cost rows that the log no longer has.
	purged := slices.ContainsFunc(from, func(start int64) bool { return start > 0 })
	if known && m.committedByDefault && !saved.readCommitted && purged {
		saved.readCommitted = true
		m.log.Warn("keeping a global store that was read uncommitted, since its topic has lost its oldest records; "+
			"if the topic has had aborted transactions, delete the state directory", "store", s.Name, "topic", s.Topic)
	}
	if known {
		reason = saved.mismatch(positions{topic: s.Topic, topicID: info.id, readCommitted: s.readCommitted}, from)
	}
	if reason != "" {
		if _, used := s.Part.Checkpoint(); used {
			m.log.Warn("reloading a global store from the start", "store", s.Name, "topic", s.Topic, "reason", reason)
		}
		s.saved, saved.partitions = nil, nil
		if err := s.readers.during(s.Part.Wipe); err != nil {
			return err
		}
	}
	partitions := make([]replay.Cursor, max(len(from), len(saved.partitions)))
	for p, start := range from {
		partitions[p] = replay.NewCursor(start, max(start, ends[p]))
	}
	for p, at := range saved.partitions {
		progress := replay.Progress{Start: at.offset, Position: at.offset, End: max(at.offset, partitions[p].End)}
		partitions[p] = replay.Cursor{Progress: progress, Epoch: at.epoch, Current: at.current}
	}
	s.topicID = info.id
	s.setPartitions(partitions)
	return nil
}
