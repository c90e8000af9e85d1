package replay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/storage/lineage"
)

const (
	// The least time between commits that memory does not force, for a job that names none.
	followInterval = 100 * time.Millisecond // once caught up
	loadInterval   = 10 * time.Second       // while behind, so that a slow restore keeps its progress

	noLimit = math.MaxInt64

	accountEvery = 8 << 10 // bytes written between looks at the memory that all replays share
)

var (
	errOvershot = errors.New("the input's offsets were reset")
	errRecheck  = errors.New("a commit is required")
)

// worker is the goroutine of one replay. Its slices, like the replay's, are by source.
type worker struct {
	*Restorer
	ctx    context.Context // ends at Stop
	replay *Replay
	target TopicJob

	reached, committed []Cursor // with the open writes, and without
	dirty              bool     // there is something to commit
	torn               bool     // the open writes do not match reached
	caughtUp           bool     // as of the last delivery
	hasCaughtUp        bool     // as of any

	current *delivery     // being applied
	record  record.Record // read from current and not yet applied, if held
	held    bool
	lanes   []lane // in their place, if there are several sources

	configs    lineage.Configs // the topic's, once hasConfigs
	hasConfigs bool

	accounted   int64
	committedAt time.Time
}

// newWorker makes a replay whose sources are consecutive partitions, from first on.
func (r *Restorer) newWorker(job TopicJob, first int32) *worker {
	ctx, cancel := context.WithCancel(context.Background())
	p := &Replay{cancel: cancel, wake: make(chan struct{}, 1), done: make(chan struct{})}
	for i, from := range job.From {
		tp := record.TopicPartition{Topic: job.Topic, Partition: first + int32(i)}
		p.sources = append(p.sources, source{TopicPartition: tp, progress: from.Progress, stable: from.End})
	}
	return &worker{
		Restorer: r, ctx: ctx, replay: p, target: job,
		reached: slices.Clone(job.From), committed: slices.Clone(job.From), committedAt: time.Now(),
	}
}

// run applies and commits what is fetched from the positions reached, until Stop or a failure.
func (w *worker) run() error {
	w.subscribe()
	defer w.unsubscribe()
	timer := time.NewTimer(math.MaxInt64)
	defer timer.Stop()
	for w.ctx.Err() == nil {
		worked, err := w.step()
		if err != nil {
			return err
		}
		timer.Stop()
		if w.dirty {
			if wait := w.commitInterval() - time.Since(w.committedAt); wait > 0 {
				timer.Reset(wait)
			} else if err := w.commit(); err != nil {
				return err
			}
		}
		if worked {
			continue
		}
		select {
		case <-w.ctx.Done():
		case <-w.replay.wake:
		case <-timer.C:
		}
	}
	return nil
}

func (w *worker) subscribe() {
	w.caughtUp = w.reached[0].Position >= w.reached[0].End
	for i := range w.replay.sources {
		if len(w.reached) > 1 {
			w.lanes = append(w.lanes, lane{end: w.reached[i].End})
		}
		w.consumer.Add(fetch.Subscription{
			TopicPartition: w.replay.sources[i].TopicPartition, Offset: w.reached[i].Position, Epoch: w.reached[i].Epoch, TopicID: w.target.TopicID,
			Deliver: func(d fetch.Delivery) { w.replay.deliver(i, d) },
		})
	}
}

// unsubscribe drops all that was fetched. The consumer takes back its credit.
func (w *worker) unsubscribe() {
	for i := range w.replay.sources {
		w.consumer.Remove(w.replay.sources[i].TopicPartition)
	}
	w.replay.dropDeliveries()
	w.current, w.record, w.held, w.lanes = nil, record.Record{}, false, nil
}

// step handles at most one delivery, and reports whether there may be more to do.
func (w *worker) step() (bool, error) {
	if w.replay.interrupted() {
		return false, errRecheck
	}
	if w.lanes != nil {
		return w.stepMerged()
	}
	position := w.reached[0].Position
	limit, overshot := w.replay.limitFor(position)
	if overshot {
		return false, fmt.Errorf("%w: it reflects offsets up to %d, but they are committed only up to %d", errOvershot, position, limit)
	}
	if position >= limit {
		w.caughtUp = true
		return false, nil
	}
	if w.current == nil {
		if w.current = w.replay.take(func(int) bool { return true }); w.current == nil {
			return false, nil
		}
	}
	d := w.current
	if d.Err != nil {
		return false, d.Err
	}
	if err := w.checkTombstones(d, limit); err != nil || w.ctx.Err() != nil {
		return false, err
	}
	select {
	case w.turns <- struct{}{}:
		defer func() { <-w.turns }()
	case <-w.ctx.Done():
		return false, nil
	}
	if err := w.apply(d, limit); err != nil {
		return false, err
	}
	w.replay.report(d.source, w.reached[d.source].Progress)
	if w.current == nil {
		w.replay.applied(d.source)
	}
	w.caughtUp = w.reached[d.source].Position >= min(d.End, limit)
	w.hasCaughtUp = w.hasCaughtUp || w.caughtUp
	return true, nil
}

// checkTombstones fails if compaction has removed records that are next, and one of them can have
// been a tombstone. The broker keeps each for a while after it has removed what that deletes, so a
// replay that was at the log's end within that time has missed none.
func (w *worker) checkTombstones(d *delivery, limit int64) error {
	at := w.reached[d.source]
	if at.Fresh || d.Removed < at.Position || d.Removed >= limit {
		return nil
	}
	configs, err := w.topicConfigs()
	switch {
	case w.ctx.Err() != nil:
		return nil
	case err == nil && time.Now().UnixMilli()-at.Current >= configs.TombstoneLife():
		return fmt.Errorf("%v at offset %d: %w", w.replay.sources[d.source].TopicPartition, d.Removed, ErrCompacted)
	}
	return err
}

func (w *worker) topicConfigs() (lineage.Configs, error) {
	if !w.hasConfigs {
		ctx, cancel := context.WithTimeout(w.ctx, w.options.Timeout)
		defer cancel()
		all, err := w.options.Brokers.TopicConfigs(ctx, w.target.Topic)
		if err != nil {
			return nil, err
		}
		w.configs, w.hasConfigs = all[w.target.Topic], true
	}
	return w.configs, nil
}

// apply works through the current delivery, as far as limit or Stop allow.
func (w *worker) apply(d *delivery, limit int64) error {
	r := &w.record
	for d.Chunk != nil {
		if w.ctx.Err() != nil {
			return w.target.Part.Err()
		}
		if !w.held {
			ok, err := d.Chunk.Next(r)
			if err != nil {
				return err
			}
			if !ok {
				d.Chunk.Release()
				d.Chunk, *r = nil, record.Record{} // or it would keep the chunk alive
				break
			}
		}
		if w.held = r.Offset >= limit; w.held {
			break
		}
		if err := w.applyRecord(d, r); err != nil {
			return err
		}
	}
	whole := !w.held && d.Next <= limit
	if w.pass(d, limit, whole); whole {
		w.current = nil
	}
	if err := w.target.Part.Err(); err != nil {
		return err
	}
	return w.commitIfFull()
}

func (w *worker) applyRecord(d *delivery, r *record.Record) error {
	at, offset := &w.reached[d.source], r.Offset
	if err := w.target.Apply(w.replay.sources[d.source].Partition, r); err != nil {
		w.torn = true
		return err
	}
	at.Position, at.Epoch, w.dirty = offset+1, d.Epoch, true
	if at.Records++; w.target.Part.PendingBytes()-w.accounted >= accountEvery {
		return w.commitIfFull()
	}
	return nil
}

// pass moves past what follows the records of a delivery that have been applied. whole says that those are all.
func (w *worker) pass(d *delivery, limit int64, whole bool) {
	at := &w.reached[d.source]
	if next := min(d.Next, limit); next > at.Position {
		at.Position, at.Epoch, w.dirty = next, d.Epoch, true
	}
	if whole && d.Next >= d.End {
		at.Current, at.Fresh, w.dirty = max(at.Current, d.Asked), false, true
	}
}

func (w *worker) commitInterval() time.Duration {
	switch {
	case w.target.CommitInterval > 0:
		return w.target.CommitInterval
	case w.caughtUp:
		return followInterval
	}
	return loadInterval
}

func (w *worker) commitIfFull() error {
	before := w.accounted
	w.accounted = w.target.Part.PendingBytes()
	if w.account(before, w.accounted) && w.accounted > 0 {
		return w.commit()
	}
	return nil
}

func (w *worker) commit() error {
	err := w.target.Commit(w.reached)
	if w.torn = err != nil; !w.torn {
		copy(w.committed, w.reached)
	}
	w.dirty, w.committedAt = false, time.Now()
	w.releaseMemory()
	return err
}

// releaseMemory gives back the replay's share.
func (w *worker) releaseMemory() {
	w.account(w.accounted, 0)
	w.accounted = 0
}

// close keeps what was applied, even after a failure, and leaves the partition with no open writes.
func (w *worker) close(err error) error {
	if !w.torn && w.dirty {
		if commitErr := w.commit(); err == nil {
			err = commitErr
		}
	}
	w.target.Part.Rollback()
	w.releaseMemory()
	for i, at := range w.committed {
		w.replay.report(i, at.Progress)
	}
	return err
}
