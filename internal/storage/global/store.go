package global

import (
	"context"
	"fmt"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// store is a Store at work. It belongs to the running Load or Follow, except for readers.
type store struct {
	Store
	db            *state.DB
	readCommitted bool
	maxPending    int64
	readers       *readers

	topicID [16]byte
	feeds   []*feed // by partition
	saved   []byte  // the encoded positions of the last commit; nil if unknown
	dirty   bool
	record  record.Record
}

// feed is one partition of a store's topic.
type feed struct {
	Progress
	store *store
}

func (f *feed) name() record.TopicPartition {
	return record.TopicPartition{Topic: f.Topic, Partition: f.Partition}
}

func (s *store) addFeed(from, end int64) *feed {
	f := &feed{Progress{Store: s.Name, Topic: s.Topic, Partition: int32(len(s.feeds)), Start: from, Position: from, End: end}, s}
	s.feeds = append(s.feeds, f)
	return f
}

// apply writes a delivery to the store, or as much of it as ctx leaves time for.
func (s *store) apply(ctx context.Context, d *delivery) error {
	f := d.feed
	if d.Chunk != nil {
		defer d.Chunk.Release()
		for {
			if ctx.Err() != nil {
				return nil //nolint:nilerr // The caller sees ctx too, and commits what was applied.
			}
			ok, err := d.Chunk.Next(&s.record)
			if err != nil {
				return fmt.Errorf("global store %s: %w", s.Name, err)
			}
			if !ok {
				break
			}
			offset := s.record.Offset
			if err := s.applyRecord(); err != nil {
				if err := s.failed(ctx, f, err); err != nil {
					s.rollback()
					return err
				}
			}
			f.Position, s.dirty = offset+1, true
			f.Records++
			if s.Part.PendingBytes() >= s.maxPending {
				if err := s.commit(); err != nil {
					return err
				}
			}
		}
		s.record = record.Record{} // or it would keep the chunk alive
	}
	if d.Next > f.Position {
		f.Position, s.dirty = d.Next, true
	}
	return nil
}

// failed decides what becomes of the record in hand, which Layout failed on.
func (s *store) failed(ctx context.Context, f *feed, err error) error {
	if s.Policy == nil {
		return fmt.Errorf("global store %s: topic %s, partition %d, offset %d: %w", s.Name, s.Topic, f.Partition, s.record.Offset, err)
	}
	return s.Policy(ctx, record.Position{TopicPartition: f.name(), Offset: s.record.Offset}, err, s.applyRecord)
}

func (s *store) applyRecord() (err error) {
	defer codec.Recover(&err)
	return s.Layout.Apply(s.Part, &s.record)
}

// rollback goes back to the last commit, since a record that failed may have been half written.
func (s *store) rollback() {
	s.Part.Rollback()
	s.dirty = false
	saved, _ := decodePositions(s.saved)
	for p, f := range s.feeds {
		f.Position = f.Start
		if p < len(saved.offsets) {
			f.Position = saved.offsets[p]
		}
	}
}

func (s *store) commit() error {
	if !s.dirty {
		return nil
	}
	s.dirty = false
	now := positions{topic: s.Topic, topicID: s.topicID, readCommitted: s.readCommitted}
	for _, f := range s.feeds {
		now.offsets = append(now.offsets, f.Position)
	}
	encoded := now.encode()
	err := s.announce(encoded)
	if err == nil {
		sealed := s.Part.Seal()
		sealed.Checkpoint = now.checkpoint(encoded)
		err = s.readers.during(func() error { return s.db.Commit(sealed) })
	}
	if err != nil {
		s.rollback()
		return fmt.Errorf("commit global store %s: %w", s.Name, err)
	}
	s.saved = encoded
	return nil
}
