package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/group"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// sealedTask is one task's part in a commit.
type sealedTask struct {
	*runner
	offsets map[record.TopicPartition]record.Commit
	stores  []sealedStore // upstream first
	status  task.Status
}

type sealedStore struct {
	*state.Sealed
	spec *layout.Spec
}

func everyTask(assign.TaskID) bool { return true }

// commit makes all that the tasks have done so far durable. They stop only while it is sealed, and
// those that end, which may be nil for none, stay stopped. Any error ends the session.
//
// The disk comes last, so that it never holds what Kafka has not committed.
func (s *session) commit(ends func(assign.TaskID) bool) error {
	if ends == nil && !s.pool.changed() {
		return nil
	}
	began := time.Now()
	sealed, err := s.seal(ends)
	if err != nil || len(sealed) == 0 {
		return err
	}
	offsets := map[record.TopicPartition]record.Commit{}
	var stores []*state.Sealed
	for _, t := range sealed {
		maps.Copy(offsets, t.offsets)
		for _, st := range t.stores {
			stores = append(stores, st.Sealed)
		}
	}
	ctx, cancel := context.WithTimeoutCause(s.ctx, s.settings.commitTimeout, setback{fmt.Errorf("a commit took over %s", s.settings.commitTimeout)})
	defer cancel()
	if s.settings.exactlyOnce {
		err = s.commitTransaction(ctx, sealed, offsets)
	} else {
		err = s.commitInOrder(ctx, sealed, offsets)
	}
	if err != nil {
		return fmt.Errorf("committing: %w", s.produceError(err))
	}
	if s.settings.exactlyOnce {
		// This failure is the next transaction's. The one just committed is still stored and counted.
		if err := s.outlet.release(); err != nil {
			s.fail(err)
		}
	}
	if err := s.db.Commit(stores...); err != nil {
		return err
	}
	s.worked.Store(true)
	if s.phase() == Loading {
		s.rejects.prolong()
	}
	s.rejects.committed(offsets)
	s.janitor.committed(offsets)
	s.board.committed(time.Since(began), func(c *Counters) {
		for _, t := range sealed {
			totals := s.totalsOf(t.status)
			c.add(totals, t.counted)
			t.committed, t.counted = t.offsets, totals
		}
	})
	s.progress.committed(offsets)
	return nil
}

// seal stops the tasks, flushes their caches, and takes their offsets and writes.
func (s *session) seal(ends func(assign.TaskID) bool) ([]*sealedTask, error) {
	runners, err := s.pool.bar()
	if err != nil {
		return nil, err
	}
	sealed := make([]*sealedTask, len(runners))
	err = s.pool.each(runners, func(i int, r *runner) (err error) {
		sealed[i], err = r.seal()
		return err
	})
	if err != nil {
		return nil, err
	}
	sealed = slices.DeleteFunc(sealed, func(t *sealedTask) bool { return t == nil })
	if s.settings.exactlyOnce && len(sealed) > 0 {
		s.outlet.hold()
	}
	s.pool.resume(func(r *runner) bool { return ends != nil && ends(r.id) })
	return sealed, nil
}

// seal returns nil if the task has nothing to commit.
func (r *runner) seal() (*sealedTask, error) {
	if r.task == nil {
		return nil, nil
	}
	if err := r.task.Flush(); err != nil {
		return nil, err
	}
	t := &sealedTask{runner: r, offsets: r.task.Seal()}
	if t.offsets == nil {
		return nil, nil
	}
	t.status = r.task.Status()
	r.snapshot.Store(&t.status)
	for _, spec := range r.s.Graph.Subs[r.id.Sub].Stores {
		part := r.stores[spec.Name]
		if err := part.Err(); err != nil {
			return nil, err
		}
		st := sealedStore{part.Seal(), spec}
		if spec.NoChangelog {
			st.Checkpoint.Offset = sumOffsets(t.offsets)
		} else if spec.SourceTopic != "" {
			st.Checkpoint.Offset = t.offsets[record.TopicPartition{Topic: spec.SourceTopic, Partition: r.id.Partition}].Offset
		}
		st.Checkpoint.TopicID = r.topicIDs[spec.Name]
		t.stores = append(t.stores, st)
	}
	return t, nil
}

// commitTransaction commits outputs, changelogs and offsets as one, and opens the next transaction.
func (s *session) commitTransaction(ctx context.Context, sealed []*sealedTask, offsets map[record.TopicPartition]record.Commit) error {
	for _, t := range sealed {
		for _, st := range t.stores {
			if err := s.sendChangelog(ctx, st, t.id.Partition); err != nil {
				return err
			}
		}
	}
	// A transaction of offsets alone is more work for the brokers, and no safer.
	if !s.producer.Produced() {
		return s.commitOffsets(ctx, offsets)
	}
	if err := s.producer.Flush(ctx); err != nil {
		return err
	}
	err := s.asMember(ctx, func(id group.Identity) error {
		return s.producer.SendOffsets(ctx, produce.Group{ID: s.settings.ApplicationID, MemberID: id.MemberID, InstanceID: id.InstanceID, Generation: id.Generation}, offsets)
	})
	if err == nil {
		err = s.producer.Commit(ctx)
	}
	if err == nil {
		err = s.producer.Begin()
	}
	return err
}

// commitInOrder is at-least-once: outputs, then changelogs from downstream to upstream, then
// offsets. If a store's update landed before its effects, a replay could take the record for a
// duplicate, and the effects would be lost.
func (s *session) commitInOrder(ctx context.Context, sealed []*sealedTask, offsets map[record.TopicPartition]record.Commit) error {
	if err := s.producer.Flush(ctx); err != nil {
		return err
	}
	var levels [][]func() error
	previous := map[record.TopicPartition]record.Commit{}
	for _, t := range sealed {
		level := 0
		for _, st := range slices.Backward(t.stores) {
			if st.Log.Len() == 0 {
				continue
			}
			if level == len(levels) {
				levels = append(levels, nil)
			}
			levels[level] = append(levels[level], func() error { return s.sendChangelog(ctx, st, t.id.Partition) })
			level++
			maps.Copy(previous, t.committed)
		}
	}
	// Nothing fences a changelog write here. Committing the old offsets again at least stops an
	// instance that was evicted during a pause from writing stale values over its successor's.
	if len(levels) > 0 {
		if err := s.commitOffsets(ctx, previous); err != nil {
			return err
		}
	}
	for _, level := range levels {
		for _, send := range level {
			if err := send(); err != nil {
				return err
			}
		}
		if err := s.producer.Flush(ctx); err != nil {
			return err
		}
	}
	return s.commitOffsets(ctx, offsets)
}

// sendChangelog queues a store's changes. Its checkpoint is right once the producer is flushed.
func (s *session) sendChangelog(ctx context.Context, st sealedStore, partition int32) error {
	to := record.TopicPartition{Topic: st.spec.Changelog(s.settings.ApplicationID), Partition: partition}
	settled := func(r produce.Result) { st.Checkpoint.Offset = max(st.Checkpoint.Offset, r.LastOffset+1) }
	batch, size, left := s.scratch[:0], 0, st.Log.Len()
	for r := range st.Log.All() {
		batch = append(batch, record.Outgoing{TopicPartition: to, Key: r.Key, Value: r.Value, Headers: r.Headers, Time: r.Time})
		size += len(r.Key) + len(r.Value)
		if left--; left > 0 && roomInBatch(len(batch), size) {
			continue
		}
		err := s.producer.Send(ctx, batch, settled)
		if clear(batch); err != nil {
			return err
		}
		batch, size = batch[:0], 0
	}
	s.scratch = batch
	return nil
}

func (s *session) commitOffsets(ctx context.Context, offsets map[record.TopicPartition]record.Commit) error {
	return s.asMember(ctx, func(id group.Identity) error { return s.member.Commit(ctx, id, offsets) })
}

// asMember commits under the current generation. One that a rebalance has just ended is no reason
// to abort: the tasks stay ours until we give them up, so the commit is made under the next.
func (s *session) asMember(ctx context.Context, commit func(group.Identity) error) error {
	for id := s.member.Identity(); ; {
		err := commit(id)
		if !errors.Is(err, kerr.IllegalGeneration) && !errors.Is(err, kerr.RebalanceInProgress) {
			return err
		}
		if id, err = s.member.AwaitNewer(ctx, id.Generation); err != nil {
			return err
		}
	}
}
