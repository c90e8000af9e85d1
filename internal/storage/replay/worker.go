package replay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/storage/state"
)

const (
	// The least time between commits that memory does not force.
	followInterval = 100 * time.Millisecond // once caught up
	loadInterval   = 10 * time.Second       // while behind, so that a slow restore keeps its progress

	checkEvery = 64 // records between looks at the memory
)

// worker is the goroutine of one replay.
type worker struct {
	*Restorer
	replay *Replay
	job    Job

	start, position, records int64
	stable                   int64 // the end of what could be read, at the last delivery
	restarts                 int   // since it last caught up

	current fetch.Delivery // being applied, if active
	active  bool
	record  record.Record // read from current and not yet applied, if held
	held    bool

	accounted   int64
	committedAt time.Time
	torn        bool // the open writes do not match position
}

func newWorker(r *Restorer, p *Replay, job Job) *worker {
	return &worker{Restorer: r, replay: p, job: job, stable: job.End, committedAt: time.Now()}
}

// prepare picks the offset to start from.
func (w *worker) prepare() (err error) {
	job := &w.job
	job.Part.Rollback()
	start := job.Start
	switch c, ok := job.Part.Checkpoint(); {
	case !ok:
	case c.TopicID != job.TopicID:
		err = w.wipe("the topic was deleted and created again")
	case c.Offset < job.Start || c.Offset > max(job.End, job.Start):
		err = w.wipe(fmt.Sprintf("its checkpoint, offset %d, is outside the topic's range of %d to %d", c.Offset, job.Start, job.End))
	default:
		start = c.Offset
	}
	w.begin(start)
	return err
}

func (w *worker) begin(offset int64) {
	w.start, w.position, w.records = offset, offset, 0
	w.replay.report(offset, offset, 0)
}

func (w *worker) limit() int64 {
	if !w.job.Bounded {
		return math.MaxInt64
	}
	return w.replay.Progress().End
}

func (w *worker) overshot() bool {
	w.replay.mu.Lock()
	defer w.replay.mu.Unlock()
	return w.replay.overshot(w.position)
}

func (w *worker) subscribe(offset int64) {
	w.consumer.Add(fetch.Subscription{TopicPartition: w.job.From, Offset: offset, TopicID: w.job.TopicID, Deliver: w.replay.deliver})
}

// unsubscribe drops all that was fetched. The consumer takes back its credit.
func (w *worker) unsubscribe() {
	w.consumer.Remove(w.job.From)
	for ok := true; ok; {
		_, ok = w.replay.take()
	}
	w.current, w.record, w.active, w.held = fetch.Delivery{}, record.Record{}, false, false
}

func (w *worker) run(ctx context.Context) error {
	w.subscribe(w.position)
	timer := time.NewTimer(math.MaxInt64)
	defer timer.Stop()
	for ctx.Err() == nil {
		worked, err := w.step(ctx)
		if err != nil {
			return err
		}
		timer.Stop()
		if w.dirty() {
			if wait := time.Until(w.commitDue()); wait > 0 {
				timer.Reset(wait)
			} else if err := w.commit(); err != nil {
				return err
			}
		}
		if worked {
			continue
		}
		select {
		case <-ctx.Done():
		case <-w.replay.wake:
		case <-timer.C:
		}
	}
	return nil
}

// step handles at most one delivery, and reports whether there may be more to do.
func (w *worker) step(ctx context.Context) (bool, error) {
	limit := w.limit()
	if w.overshot() {
		return true, w.restart(ctx, fmt.Errorf("it reflects offsets up to %d, but the input is committed only up to %d", w.position, limit))
	}
	if w.position >= limit {
		return false, nil
	}
	if !w.active {
		if w.current, w.active = w.replay.take(); !w.active {
			return false, nil
		}
	}
	if err := w.current.Err; err != nil {
		if errors.Is(err, kerr.OffsetOutOfRange) || errors.Is(err, fetch.ErrTruncated) {
			err = w.restart(ctx, err)
		}
		return true, err
	}
	select {
	case w.turns <- struct{}{}:
		defer func() { <-w.turns }()
	case <-ctx.Done():
		return false, nil
	}
	if err := w.apply(limit); err != nil {
		return false, err
	}
	w.replay.report(w.start, w.position, w.records)
	if w.caughtUp() {
		w.restarts = 0
	}
	return true, nil
}

// apply works through the current delivery, as far as limit.
func (w *worker) apply(limit int64) error {
	d, r := &w.current, &w.record
	w.stable = d.End
	for d.Chunk != nil {
		if !w.held {
			ok, err := d.Chunk.Next(r)
			if err != nil {
				return err
			}
			if !ok {
				d.Chunk.Release()
				d.Chunk, *r = nil, record.Record{}
				break
			}
		}
		if w.held = r.Offset >= limit; w.held {
			break
		}
		if err := w.job.Layout.Apply(w.job.Part, r); err != nil {
			w.torn = true
			return fmt.Errorf("the record at offset %d does not fit the store: %w", r.Offset, err)
		}
		w.position = r.Offset + 1
		if w.records++; w.records%checkEvery == 0 || len(r.Value) > 4<<10 {
			if err := w.commitIfFull(); err != nil {
				return err
			}
		}
	}
	w.position = max(w.position, min(d.Next, limit))
	w.active = w.held || d.Next > limit
	if err := w.job.Part.Err(); err != nil {
		return err
	}
	return w.commitIfFull()
}

func (w *worker) caughtUp() bool { return w.position >= min(w.stable, w.limit()) }

func (w *worker) checkpoint() state.Checkpoint {
	return state.Checkpoint{Offset: w.position, TopicID: w.job.TopicID}
}

func (w *worker) dirty() bool {
	c, ok := w.job.Part.Checkpoint()
	return !ok || c != w.checkpoint()
}

func (w *worker) commitDue() time.Time {
	if w.caughtUp() {
		return w.committedAt.Add(followInterval)
	}
	return w.committedAt.Add(loadInterval)
}

func (w *worker) commitIfFull() error {
	before := w.accounted
	w.accounted = w.job.Part.PendingBytes()
	if w.account(before, w.accounted) && w.accounted > 0 {
		return w.commit()
	}
	return nil
}

func (w *worker) commit() error {
	sealed := w.job.Part.Seal()
	sealed.Checkpoint = w.checkpoint()
	err := w.db.Commit(sealed)
	w.torn = err != nil
	w.committedAt = time.Now()
	w.settle()
	return err
}

// settle gives back the replay's share of the memory.
func (w *worker) settle() {
	w.account(w.accounted, 0)
	w.accounted = 0
}

// close keeps what was applied, even after a failure, and leaves the partition with no open writes.
func (w *worker) close(err error) error {
	w.unsubscribe()
	if !w.torn && w.dirty() {
		if commitErr := w.commit(); err == nil {
			err = commitErr
		}
	}
	w.job.Part.Rollback()
	w.settle()
	c, _ := w.job.Part.Checkpoint()
	w.replay.report(w.start, min(w.position, c.Offset), w.records)
	return err
}
