package replay

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
)

var (
	// ErrStalled matches a CatchUp that saw no progress for too long. The replay goes on.
	ErrStalled = errors.New("no progress")
	// ErrStopped matches a CatchUp whose replay was stopped short of the offset.
	ErrStopped = errors.New("the replay was stopped")
	// ErrRewound matches a Stop whose replay had to start again after CatchUp returned. The
	// partition is sound but incomplete, so a new replay must finish the work.
	ErrRewound = errors.New("the replay had to start again after it had caught up")
)

// Progress says how far a replay has come.
type Progress struct {
	Start    int64 // the offset where it began, or began again after a wipe
	Position int64 // of the next record to apply
	End      int64 // the high watermark as last seen, or the limit of a bounded replay
	Records  int64 // applied since Start
}

// Replay is a running [Job]. It is safe for concurrent use.
type Replay struct {
	from    record.TopicPartition
	bounded bool
	cancel  context.CancelFunc
	wake    chan struct{} // there is news for the worker
	done    chan struct{}

	mu       sync.Mutex
	inbox    []fetch.Delivery // bounded by the consumer's credit
	limit    int64
	logStart int64
	stable   int64 // how far the broker lets us read
	promised int64 // the offset that CatchUp last reported as reached
	progress Progress
	moved    chan struct{} // closed when Position changes; nil while nobody waits
	err      error
}

// CatchUp waits until the records before offset have been applied. It fails with [ErrStalled] if
// the replay makes no progress for as long as stall, which callers take from task.timeout.ms.
// A stall of zero or less never runs out.
func (p *Replay) CatchUp(ctx context.Context, offset int64, stall time.Duration) error {
	for {
		p.mu.Lock()
		if p.moved == nil {
			p.moved = make(chan struct{})
		}
		position, moved, err := p.progress.Position, p.moved, p.err
		reached := position >= offset && !p.overshot(position)
		if reached {
			p.promised = offset
		}
		p.mu.Unlock()
		if err != nil || reached {
			return err
		}
		var stalled <-chan time.Time
		if stall > 0 {
			stalled = time.After(stall)
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		case <-p.done:
			if err := p.Err(); err != nil {
				return err
			}
			if p.Progress().Position == position {
				return fmt.Errorf("restoring from %v: %w", p.from, ErrStopped)
			}
		case <-stalled:
			if p.Progress().Position == position {
				return p.stallError(offset, stall)
			}
		}
	}
}

// overshot reports whether position is past what a bounded replay may hold. The caller holds mu.
func (p *Replay) overshot(position int64) bool {
	return p.bounded && position > max(p.limit, p.logStart)
}

func (p *Replay) stallError(offset int64, stall time.Duration) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	position := p.progress.Position
	hint := "check that its leader is up and reachable"
	if position >= p.stable && p.stable < p.progress.End {
		hint = "an open transaction holds it back, so wait for that to end or time out"
	}
	return fmt.Errorf("restoring from topic %q partition %d: %w for %v, at offset %d of %d; %s, or raise task.timeout.ms",
		p.from.Topic, p.from.Partition, ErrStalled, stall, position, offset, hint)
}

// SetLimit moves the limit of a bounded replay. A limit below what has been applied means that the
// input offsets were reset, so the replay wipes the partition and starts again.
func (p *Replay) SetLimit(offset int64) {
	p.mu.Lock()
	p.limit, p.promised = offset, min(p.promised, offset)
	p.mu.Unlock()
	p.notify()
}

// Progress returns the latest figures.
func (p *Replay) Progress() Progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	progress := p.progress
	if p.bounded {
		progress.End = p.limit
	}
	return progress
}

// Err returns the failure that has ended the replay, if any.
func (p *Replay) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

// Stop ends the replay, commits what it has applied, and returns Err. It may be called again.
// If it returns nil, the partition holds all that CatchUp last reported.
func (p *Replay) Stop() error {
	p.cancel()
	<-p.done
	return p.Err()
}

func (p *Replay) finish(err error) {
	p.mu.Lock()
	if err == nil && p.progress.Position < p.promised {
		err = fmt.Errorf("restoring from %v: %w", p.from, ErrRewound)
	}
	p.err = err
	p.mu.Unlock()
	close(p.done)
}

func (p *Replay) notify() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (p *Replay) deliver(d fetch.Delivery) {
	p.mu.Lock()
	if last := len(p.inbox) - 1; last >= 0 && p.inbox[last].Chunk == nil {
		p.inbox = p.inbox[:last] // d supersedes it, and deliveries without records take no credit
	}
	p.inbox = append(p.inbox, d)
	if d.Err == nil {
		p.progress.End, p.stable = d.HighWatermark, d.End
	}
	p.mu.Unlock()
	p.notify()
}

func (p *Replay) take() (d fetch.Delivery, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.inbox) == 0 {
		return d, false
	}
	d, p.inbox[0] = p.inbox[0], d
	p.inbox = p.inbox[1:]
	return d, true
}

// report publishes the worker's figures.
func (p *Replay) report(start, position, records int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if position != p.progress.Position && p.moved != nil {
		close(p.moved)
		p.moved = nil
	}
	p.progress.Start, p.progress.Position, p.progress.Records = start, position, records
}
