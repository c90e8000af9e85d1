package replay

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/storage/lineage"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// maxRestarts ends a replay that keeps losing the race with the topic's retention.
const maxRestarts = 5

// Job says which partition of a changelog to replay, and into what.
type Job struct {
	Part    *state.Partition
	Layout  state.Layout
	From    record.TopicPartition
	TopicID [16]byte
	// Start and End are the log's start and high watermark as listed, which may be stale.
	Start, End int64
	// Bounded says never to apply offsets from the limit on, which starts as End. It is for a
	// source topic that serves as a changelog, whose limit is the committed input offset.
	Bounded bool
	// Commit reads what the task's last stable commit says of the changelog, or nil.
	Commit func(context.Context) (*lineage.Commit, error)
	// These are as in [lineage.Facts] and [lineage.Log]. The replay finds out whether the topic is only compacted.
	Expires, MayStartEmpty, StartMayMove, Transactional bool
}

// changelog is the worker of a Job. Its position is the partition's checkpoint. At its start, and
// whenever the log turns out not to fit that, it has package lineage judge what to do.
type changelog struct {
	*worker
	job Job
	// hasCopy says that the partition has data up to reached, of the topic with the ID copied.
	hasCopy  bool
	copied   [16]byte
	restarts int // since it last caught up
}

// Start replays a topic from the partition's checkpoint, and then follows it until Stop. It first
// drops uncommitted writes. The replay owns job.Part until Stop returns. A topic's partition can have
// one replay at a time.
func (r *Restorer) Start(job Job) *Replay {
	c, from := &changelog{job: job}, Cursor{Progress: Progress{Start: job.Start, Position: job.Start, End: job.End}}
	if at, ok := job.Part.Checkpoint(); ok {
		c.hasCopy, c.copied = true, at.TopicID
		from.Start, from.Position, from.Epoch, from.Current = at.Offset, at.Offset, at.Epoch, at.Current
	}
	c.worker = r.newWorker(TopicJob{
		Part: job.Part, Topic: job.From.Topic, TopicID: job.TopicID, Apply: c.applyRecord, Commit: c.commitAt, From: []Cursor{from},
	}, job.From.Partition)
	p := c.replay
	p.bounded, p.limit, p.logStart = job.Bounded, job.End, job.Start
	if _, taken := r.running.LoadOrStore(job.From, nil); taken {
		p.finish(fmt.Errorf("restoring %v: %v is already being replayed; each store needs a changelog of its own", job.Part.ID(), job.From))
		return p
	}
	job.Part.Rollback()
	go func() {
		err := c.close(c.runWithRestarts())
		if err != nil {
			err = fmt.Errorf("restoring %v from %v: %w", job.Part.ID(), job.From, err)
		}
		r.running.Delete(job.From)
		p.finish(err)
	}()
	return p
}

func (c *changelog) applyRecord(_ int32, r *record.Record) error {
	if err := c.job.Layout.Apply(c.job.Part, r); err != nil {
		return fmt.Errorf("the record at offset %d does not fit the store: %w", r.Offset, err)
	}
	return nil
}

func (c *changelog) commitAt(reached []Cursor) error {
	at, sealed := reached[0], c.job.Part.Seal()
	sealed.Checkpoint = state.Checkpoint{Offset: at.Position, TopicID: c.job.TopicID, Epoch: at.Epoch, Current: at.Current}
	return c.db.Commit(sealed)
}

func (c *changelog) runWithRestarts() error {
	var trouble error
	for {
		if err := c.examine(trouble); err != nil || c.ctx.Err() != nil {
			return err
		}
		switch trouble = c.run(); {
		case errors.Is(trouble, errRecheck):
			trouble = nil
			continue
		case !errors.Is(trouble, kerr.OffsetOutOfRange) && !errors.Is(trouble, fetch.ErrTruncated) &&
			!errors.Is(trouble, errOvershot) && !errors.Is(trouble, ErrCompacted):
			return trouble
		}
		if c.hasCaughtUp {
			c.restarts, c.hasCaughtUp = 0, false
		}
		if c.restarts++; c.restarts > maxRestarts {
			return fmt.Errorf("gave up after starting again %d times; raise the topic's retention: %w", maxRestarts, trouble)
		}
	}
}

// obey moves to where a verdict says, and wipes the partition if it says so.
func (c *changelog) obey(v lineage.Verdict, trouble error) error {
	at := &c.reached[0]
	log := c.options.Logger.With("store", c.job.Part.ID().Store, "topic", c.job.From.Topic, "partition", c.job.From.Partition)
	if v.Loss != "" {
		log.Warn("going on with what is left, as AllowEmptyState names the store: its changelog " + v.Loss)
	}
	switch {
	case v.Action == lineage.Rebuild:
		*at = NewCursor(v.Offset, at.End)
		c.committed[0] = *at
		if c.hasCopy {
			log.Warn("local state does not match its changelog; rebuilding it", "reason", v.Unfit)
			err := c.job.Part.Wipe()
			c.torn = err != nil
			if c.releaseMemory(); err != nil {
				return err
			}
		}
		// It gets a checkpoint even if no record follows.
		c.hasCopy, c.copied, c.dirty = true, c.job.TopicID, true
	case v.Offset != at.Position:
		if v.Offset < at.Position && c.job.Expires {
			c.job.Part.Delete(state.OffsetIndexKey) // Its last offsets will be those of other records.
		}
		at.Start, at.Position, at.Epoch, c.dirty = min(at.Start, v.Offset), v.Offset, 0, true
	}
	at.Fresh = at.Fresh || errors.Is(trouble, ErrCompacted) // If it was kept, it has all that is committed.
	c.replay.report(0, at.Progress)
	return nil
}
