package replay

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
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
	// Start and End are the log's start and high watermark. They must have been listed after
	// Part's last commit, as a checkpoint outside them causes a wipe.
	Start, End int64
	// Bounded says never to apply offsets from the limit on, which starts as End. It is for a
	// source topic that serves as a changelog, whose limit is the committed input offset.
	Bounded bool
}

// changelog is the worker of a Job. Its position is the partition's checkpoint, and where that
// does not fit the log, it wipes the partition and starts again.
type changelog struct {
	*worker
	job      Job
	restarts int // since it last caught up
}

// Start replays a topic from the partition's checkpoint, and then follows it until Stop. It first
// drops uncommitted writes, and wipes the partition if its checkpoint does not fit the topic.
// The replay owns job.Part until Stop returns. A topic's partition can have one replay at a time.
func (r *Restorer) Start(job Job) *Replay {
	c := &changelog{job: job}
	c.worker = r.newWorker(TopicJob{
		Part: job.Part, Topic: job.From.Topic, TopicID: job.TopicID, Apply: c.applyRecord, Commit: c.commitAt,
		From: []Progress{{Start: job.Start, Position: job.Start, End: job.End}},
	}, job.From.Partition)
	p := c.replay
	p.bounded, p.limit, p.logStart = job.Bounded, job.End, job.Start
	if _, taken := r.running.LoadOrStore(job.From, nil); taken {
		p.finish(fmt.Errorf("restoring %v: %v is already being replayed; each store needs a changelog of its own", job.Part.ID(), job.From))
		return p
	}
	prepared := c.prepare()
	go func() {
		err := prepared
		if err == nil {
			err = c.runWithRestarts()
		}
		if err = c.close(err); err != nil {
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

func (c *changelog) commitAt(reached []Progress) error {
	sealed := c.job.Part.Seal()
	sealed.Checkpoint = state.Checkpoint{Offset: reached[0].Position, TopicID: c.job.TopicID}
	return c.db.Commit(sealed)
}

// prepare picks the offset to start from.
func (c *changelog) prepare() (err error) {
	job := &c.job
	job.Part.Rollback()
	start := job.Start
	switch at, ok := job.Part.Checkpoint(); {
	case !ok:
	case at.TopicID != job.TopicID:
		err = c.wipe("the topic was deleted and created again")
	case at.Offset < job.Start || at.Offset > max(job.End, job.Start):
		err = c.wipe(fmt.Sprintf("its checkpoint, offset %d, is outside the topic's range of %d to %d", at.Offset, job.Start, job.End))
	default:
		start = at.Offset
	}
	c.begin(start)
	return err
}

// begin goes on from offset. A partition without a checkpoint there gets one, even if no record follows.
func (c *changelog) begin(offset int64) {
	c.reached[0] = Progress{Start: offset, Position: offset, End: c.reached[0].End}
	c.committed[0] = c.reached[0]
	at, ok := c.job.Part.Checkpoint()
	c.dirty = !ok || at != state.Checkpoint{Offset: offset, TopicID: c.job.TopicID}
	c.replay.report(0, c.reached[0])
}

func (c *changelog) runWithRestarts() error {
	for c.ctx.Err() == nil {
		err := c.run()
		if !errors.Is(err, kerr.OffsetOutOfRange) && !errors.Is(err, fetch.ErrTruncated) && !errors.Is(err, errOvershot) {
			return err
		}
		if err := c.restart(err); err != nil {
			return err
		}
	}
	return nil
}

// restart wipes the partition, and moves to the log's start.
func (c *changelog) restart(cause error) error {
	// Nobody may take the old position for caught up any more.
	c.begin(0)
	if err := c.wipe(cause.Error()); err != nil {
		return err
	}
	if c.hasCaughtUp {
		c.restarts, c.hasCaughtUp = 0, false
	}
	if c.restarts++; c.restarts > maxRestarts {
		return fmt.Errorf("gave up after starting again %d times; raise the topic's retention: %w", maxRestarts, cause)
	}
	start, err := c.options.LogStart(c.ctx, c.job.From)
	if c.ctx.Err() != nil {
		return nil //nolint:nilerr // It was stopped, which is no failure.
	}
	if err != nil {
		return fmt.Errorf("finding the log's start: %w", err)
	}
	c.replay.mu.Lock()
	c.replay.logStart = start
	c.replay.mu.Unlock()
	c.begin(start)
	return nil
}

func (c *changelog) wipe(reason string) error {
	c.options.Logger.Warn("local state does not match its changelog; rebuilding it",
		"store", c.job.Part.ID().Store, "topic", c.job.From.Topic, "partition", c.job.From.Partition, "reason", reason)
	err := c.job.Part.Wipe()
	c.torn = err != nil
	c.releaseMemory()
	return err
}
