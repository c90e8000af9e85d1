package global

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/storage/replay"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// store is a Store at work. It belongs to the running Load or Follow, which lends it to a replay.
// Only readers and what mu guards are for other goroutines.
type store struct {
	Store
	db            *state.DB
	restorer      *replay.Restorer
	readCommitted bool
	readers       *readers

	topicID [16]byte
	saved   []byte // the encoded positions of the last commit; nil if unknown

	mu        sync.Mutex
	committed []replay.Cursor // by partition; End is the one to load up to
	replay    *replay.Replay  // the latest since the offsets were listed, or nil
}

// setPartitions says where the next replay starts. None may be running.
func (s *store) setPartitions(partitions []replay.Cursor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.committed, s.replay = partitions, nil
}

// start replays the topic from the last commit. ctx is for the Policy.
func (s *store) start(ctx context.Context, commitInterval time.Duration) *replay.Replay {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Begin != nil {
		s.Begin(ctx)
	}
	s.replay = s.restorer.StartTopic(replay.TopicJob{
		Part: s.Part, Topic: s.Topic, TopicID: s.topicID, From: s.committed,
		Apply:  func(partition int32, r *record.Record) error { return s.apply(ctx, partition, r) },
		Commit: s.commit, CommitInterval: commitInterval,
	})
	return s.replay
}

// stop ends a replay, which commits what it has applied, and returns its failure.
func (s *store) stop(r *replay.Replay) error {
	switch err := r.Stop(); {
	case err == nil:
		return nil
	case errors.Is(err, kerr.OffsetOutOfRange), errors.Is(err, fetch.ErrRecreated), errors.Is(err, fetch.ErrTruncated), errors.Is(err, replay.ErrCompacted):
		return errors.Join(&staleError{s.Name, err}, s.forgetPositions())
	default:
		return fmt.Errorf("global store %s: %w", s.Name, err)
	}
}

// apply leaves a record that Layout fails on to the Policy.
func (s *store) apply(ctx context.Context, partition int32, r *record.Record) error {
	offset := r.Offset
	switch err := s.applyLayout(r); {
	case err == nil:
		return nil
	case s.Policy == nil:
		return fmt.Errorf("topic %s, partition %d, offset %d: %w", s.Topic, partition, offset, err)
	default:
		at := record.Position{TopicPartition: record.TopicPartition{Topic: s.Topic, Partition: partition}, Offset: offset}
		return s.Policy(ctx, at, err, func() error { return s.applyLayout(r) })
	}
}

func (s *store) applyLayout(r *record.Record) (err error) {
	defer codec.Recover(&err)
	return s.Layout.Apply(s.Part, r)
}

func (s *store) commit(reached []replay.Cursor) error {
	now := positions{topic: s.Topic, topicID: s.topicID, readCommitted: s.readCommitted}
	for _, p := range reached {
		now.partitions = append(now.partitions, position{p.Position, p.Epoch, p.Current})
	}
	encoded := now.encode()
	err := s.savePositions(encoded)
	if err == nil {
		sealed := s.Part.Seal()
		sealed.Checkpoint = now.checkpoint(encoded)
		err = s.readers.during(func() error { return s.db.Commit(sealed) })
	}
	if err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	s.saved = encoded
	s.mu.Lock()
	defer s.mu.Unlock()
	s.committed = slices.Clone(reached)
	return nil
}

// progress shows what is applied while the store loads. Once it is ready, it shows what can be
// read, and the latest ends.
func (s *store) progress(ready bool) []Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	var latest []replay.Progress
	if s.replay != nil {
		latest = s.replay.Partitions()
	}
	all := make([]Progress, len(s.committed))
	for i, committed := range s.committed {
		p, end := committed.Progress, committed.End
		if latest != nil && ready {
			end = latest[i].End
		} else if latest != nil {
			p = latest[i]
		}
		all[i] = Progress{
			Store: s.Name, Topic: s.Topic, Partition: int32(i),
			Start: p.Start, Position: p.Position, End: max(end, p.Position), Records: p.Records,
		}
	}
	return all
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
