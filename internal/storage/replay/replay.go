package replay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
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

// Replay is a running [Job] or [TopicJob]. It is safe for concurrent use.
type Replay struct {
	bounded bool
	cancel  context.CancelFunc
	wake    chan struct{} // there is news for the worker
	done    chan struct{}

	mu       sync.Mutex
	sources  []source
	queue    []*delivery // bounded by the consumer's credit
	limit    int64
	logStart int64
	err      error
}

// source is one of the partitions that a replay reads. Replay.mu guards all but its name.
type source struct {
	record.TopicPartition
	progress  Progress
	stable    int64         // how far the broker lets us read
	promised  int64         // the offset that CatchUp last reported as reached
	unapplied int           // deliveries that are queued or being applied
	moved     chan struct{} // closed when Position changes; nil while nobody waits
	empty     *delivery     // its last in the queue, if that has no records
}

// CatchUp waits until a Job's records before offset have been applied. It fails with [ErrStalled] if
// nothing arrives to apply for as long as stall, which callers take from task.timeout.ms.
// A stall of zero or less never runs out.
func (p *Replay) CatchUp(ctx context.Context, offset int64, stall time.Duration) error {
	return p.CatchUpPartition(ctx, p.sources[0].Partition, offset, stall)
}

// CatchUpPartition is CatchUp for one partition of a TopicJob. The others' progress does not count.
func (p *Replay) CatchUpPartition(ctx context.Context, partition int32, offset int64, stall time.Duration) error {
	s := &p.sources[partition-p.sources[0].Partition]
	for {
		p.mu.Lock()
		if s.moved == nil {
			s.moved = make(chan struct{})
		}
		position, moved, err := s.progress.Position, s.moved, p.err
		reached := position >= offset && !p.overshot(position)
		if reached {
			s.promised = offset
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
			if p.position(s) == position {
				return fmt.Errorf("restoring from %v: %w", s.TopicPartition, ErrStopped)
			}
		case <-stalled:
			if err := p.stallError(s, position, offset, stall); err != nil {
				return err
			}
		}
	}
}

func (p *Replay) position(s *source) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return s.progress.Position
}

// overshot reports whether position is past what a bounded replay may hold. The caller holds mu.
func (p *Replay) overshot(position int64) bool {
	return p.bounded && position > max(p.limit, p.logStart)
}

// limitFor returns the first offset that may not be applied, and whether position has overshot.
func (p *Replay) limitFor(position int64) (limit int64, overshot bool) {
	if !p.bounded {
		return math.MaxInt64, false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.limit, p.overshot(position)
}

// stallError returns nil if s has left position, or has records that the worker will get to.
func (p *Replay) stallError(s *source, position, offset int64, stall time.Duration) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.progress.Position != position || s.unapplied > 0 && (!p.bounded || position < p.limit) {
		return nil
	}
	hint := "check that its leader is up and reachable"
	if position >= s.stable && s.stable < s.progress.End {
		hint = "an open transaction holds it back, so wait for that to end or time out"
	}
	return fmt.Errorf("restoring from topic %q partition %d: %w for %v, at offset %d of %d; %s, or raise task.timeout.ms",
		s.Topic, s.Partition, ErrStalled, stall, position, offset, hint)
}

// SetLimit moves the limit of a bounded replay. A limit below what has been applied means that the
// input offsets were reset, so the replay wipes the partition and starts again.
func (p *Replay) SetLimit(offset int64) {
	p.mu.Lock()
	p.limit, p.sources[0].promised = offset, min(p.sources[0].promised, offset)
	p.mu.Unlock()
	await.Signal(p.wake)
}

// Progress returns a Job's latest figures.
func (p *Replay) Progress() Progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	progress := p.sources[0].progress
	if p.bounded {
		progress.End = p.limit
	}
	return progress
}

// Partitions returns a TopicJob's latest figures, by partition. End is how far the broker lets it read.
func (p *Replay) Partitions() []Progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := make([]Progress, len(p.sources))
	for i := range p.sources {
		all[i] = p.sources[i].progress
		all[i].End = p.sources[i].stable
	}
	return all
}

// Done is closed once the replay has ended, by a failure or by Stop.
func (p *Replay) Done() <-chan struct{} { return p.done }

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
	for i := range p.sources {
		if s := &p.sources[i]; err == nil && s.progress.Position < s.promised {
			err = fmt.Errorf("restoring from %v: %w", s.TopicPartition, ErrRewound)
		}
	}
	p.err = err
	p.mu.Unlock()
	close(p.done)
}

// report publishes the worker's figures for a source.
func (p *Replay) report(source int, at Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := &p.sources[source]
	if at.Position != s.progress.Position && s.moved != nil {
		close(s.moved)
		s.moved = nil
	}
	at.End = s.progress.End
	s.progress = at
}
