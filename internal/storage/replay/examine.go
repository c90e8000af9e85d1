package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/storage/lineage"
)

// lossInterval is how often a standby whose changelog is not whole looks again.
const lossInterval = 10 * time.Second

// examine finds where the replay may go on, given what has ended its last run, if anything. A loss
// is an error only once a commit is required: a standby waits, since the task's owner may be well.
func (c *changelog) examine(trouble error) error {
	p := c.replay
	for warned := false; ; warned = true {
		p.mu.Lock()
		required := p.required
		p.recheck, p.sound = false, false
		p.mu.Unlock()
		v, err := c.judge(required, trouble, warned)
		switch {
		case c.ctx.Err() != nil:
			return nil
		case err != nil:
			return err
		case v.Action != lineage.Stop:
			if err := c.obey(v, trouble); err != nil {
				return err
			}
			p.mu.Lock()
			defer p.mu.Unlock()
			p.sound, p.lost = !p.recheck, p.lost || (required != nil && v.Loss != "")
			p.sources[0].notify()
			return nil
		case required != nil:
			return fmt.Errorf("the changelog %s, so the store would silently lack data: to compute it again, run `freshet reset`; "+
				"to go on with what the changelog has, pass streams.AllowEmptyState(%q)", v.Loss, c.job.Part.ID().Store)
		case !warned:
			c.options.Logger.Warn("cannot keep a copy of a store, since its changelog "+v.Loss, "store", c.job.Part.ID().Store, "topic", c.job.From.Topic, "partition", c.job.From.Partition)
		}
		if err := c.pause(); err != nil {
			return err
		}
	}
}

// pause holds no memory while it waits for a Require, a Stop, or the time to look again.
func (c *changelog) pause() error {
	if c.dirty {
		if err := c.commit(); err != nil {
			return err
		}
	}
	for again := time.After(lossInterval); !c.replay.interrupted(); {
		select {
		case <-c.replay.wake:
		case <-again:
			return nil
		case <-c.ctx.Done():
			return nil
		}
	}
	return nil
}

// judge also looks at a required commit's last record, once the log is known to reach that far.
func (c *changelog) judge(required *requirement, trouble error, doubtful bool) (lineage.Verdict, error) {
	f, err := c.findFacts(required, trouble, doubtful)
	if err == nil && required != nil && !required.compared && lineage.Judge(f).Loss == "" {
		f.Log.Overwritten, err = c.overwritten(required.commit)
		required.compared = true
	}
	return lineage.Judge(f), err
}

// overwritten reports whether the log has another record, a marker or an aborted record in the place
// of a commit's last. One that has been purged or compacted away shows nothing.
func (c *changelog) overwritten(commit *lineage.Commit) (other bool, err error) {
	if commit == nil || commit.Foreign || commit.Last == 0 {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, c.options.Timeout)
	defer cancel()
	var unreadable error
	at := commit.Offset - 1
	err = c.consumer.Read(ctx, fetch.Subscription{TopicPartition: c.job.From, TopicID: c.job.TopicID, Offset: at}, func(d fetch.Delivery) bool {
		var r record.Record
		var found bool
		if d.Chunk != nil {
			found, unreadable = d.Chunk.Next(&r)
		}
		if other = d.Removed != at; found && r.Offset == at {
			other = lineage.Digest(r.Key, r.Value) != commit.Last
		}
		return d.Next <= at
	})
	if errors.Is(err, kerr.OffsetOutOfRange) {
		return false, nil
	}
	return other, cmp.Or(unreadable, err)
}

// findFacts goes by listed offsets if they show nothing wrong, and otherwise by what fetches prove.
func (c *changelog) findFacts(required *requirement, trouble error, doubtful bool) (lineage.Facts, error) {
	job := &c.job
	f := lineage.Facts{
		Log:     lineage.Log{TopicID: job.TopicID, End: c.replay.Progress().End, StartMayMove: job.StartMayMove, Transactional: job.Transactional},
		Expires: job.Expires, MayStartEmpty: job.MayStartEmpty,
	}
	if f.Log.Start, _ = c.replay.Origin(); required != nil {
		f.Commit, f.Log.End = required.commit, max(f.Log.End, required.end)
	}
	if f.Copy = c.describeCopy(trouble); trouble == nil && !doubtful {
		v := lineage.Judge(f)
		if v.Loss == "" && (f.Copy == nil && v.Offset == 0 || f.Copy != nil && v.Action == lineage.Resume && v.Offset == f.Copy.Offset) {
			return f, nil
		}
	}
	ctx, cancel := context.WithTimeout(c.ctx, c.options.Timeout)
	defer cancel()
	// The start comes before the commit, whose floor then covers any purge that the start shows.
	err := c.findStart(ctx, &f.Log)
	if err == nil && required == nil {
		f.Commit, err = job.Commit(ctx)
	}
	if f.Copy = c.describeCopy(trouble); err == nil && f.Copy != nil && c.copied == job.TopicID {
		err = c.reach(ctx, &f.Log, f.Copy.Shared)
	}
	if err == nil && f.Commit != nil && !f.Commit.Foreign {
		err = c.reach(ctx, &f.Log, f.Commit.Offset)
	}
	if err == nil && f.Log.Start > 0 && !f.Log.StartMayMove {
		var configs lineage.Configs
		configs, err = c.topicConfigs()
		f.Log.StartMayMove = configs.CompactOnly()
	}
	return f, err
}

func (c *changelog) describeCopy(trouble error) *lineage.Copy {
	if !c.hasCopy {
		return nil
	}
	offset := c.reached[0].Position
	held := &lineage.Copy{TopicID: c.copied, Offset: offset, Shared: offset, MayMissDeletes: errors.Is(trouble, ErrCompacted)}
	if diverged, ok := errors.AsType[*fetch.DivergedError](trouble); ok {
		held.Shared = min(offset, diverged.Offset)
	}
	_, held.Ahead = c.replay.limitFor(offset)
	return held
}

// findStart sets the log's start, and an end that it reaches at least. It also proves the topic's ID.
func (c *changelog) findStart(ctx context.Context, log *lineage.Log) error {
	for attempt := 1; ; attempt++ {
		starts, err := c.options.Brokers.Offsets(ctx, admin.Start, []record.TopicPartition{c.job.From})
		if err != nil {
			return err
		}
		d, err := c.probe(ctx, starts[c.job.From])
		if errors.Is(err, kerr.OffsetOutOfRange) && attempt < maxRestarts {
			continue
		} else if err != nil {
			return err
		}
		if log.Start, log.End = d.Start, d.HighWatermark; d.Start < 0 {
			log.Start = starts[c.job.From]
		}
		c.replay.mu.Lock()
		defer c.replay.mu.Unlock()
		c.replay.logStart = log.Start
		return nil
	}
}

// reach raises the log's end to offset, unless the broker says that it has no such offset. A new
// leader's high watermark can lag behind what it has.
func (c *changelog) reach(ctx context.Context, log *lineage.Log, offset int64) error {
	if offset <= log.End {
		return nil
	}
	_, err := c.probe(ctx, offset)
	if err == nil {
		log.End = offset
	} else if errors.Is(err, kerr.OffsetOutOfRange) {
		return nil
	}
	return err
}

func (c *changelog) probe(ctx context.Context, offset int64) (fetch.Delivery, error) {
	answers, err := c.consumer.Probe(ctx, fetch.Subscription{TopicPartition: c.job.From, TopicID: c.job.TopicID, Offset: offset})
	if err != nil {
		return fetch.Delivery{}, err
	}
	return answers[0], answers[0].Err
}
