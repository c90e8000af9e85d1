package replay

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/lineage"
)

var (
	// ErrStalled matches a CatchUp that saw no progress for too long. The replay goes on.
	ErrStalled = errors.New("no progress")
	// ErrStopped matches a CatchUp whose replay was stopped short of the offset.
	ErrStopped = errors.New("the replay was stopped")
	// ErrRewound matches a Stop whose replay had to start again after CatchUp returned. The
	// partition is sound but incomplete, so a new replay must finish the work.
	ErrRewound = errors.New("the replay had to start again after it had caught up")
	// ErrCompacted matches a replay that may have missed a tombstone.
	ErrCompacted = errors.New("it has been behind for longer than delete.retention.ms, and compaction may have dropped deletes that it has not seen")
)

// Progress says how far a replay has come.
type Progress struct {
	Start    int64 // the offset where it began, or began again after a wipe
	Position int64 // of the next record to apply
	End      int64 // the high watermark as last seen, or the limit of a bounded replay
	Records  int64 // applied since Start
}

// Cursor is a replay's place in one partition, with what it takes to check that place later.
type Cursor struct {
	Progress
	// Epoch and Current are as in a [state.Checkpoint].
	Epoch   record.Epoch
	Current int64
	// Fresh says that starting again could show it no more, as when it has just begun with nothing.
	// It lasts until the replay reaches the log's end.
	Fresh bool
}

// NewCursor returns the place of a replay that begins now, with nothing.
func NewCursor(start, end int64) Cursor {
	return Cursor{Progress: Progress{Start: start, Position: start, End: end}, Current: time.Now().UnixMilli(), Fresh: true}
}

// Replay is a running [Job] or [TopicJob]. It is safe for concurrent use.
type Replay struct {
	bounded bool
	// stableOnly says that CatchUp does not wait for open transactions.
	stableOnly bool
	cancel     context.CancelFunc
	wake       chan struct{} // there is news for the worker
	done       chan struct{}

	mu       sync.Mutex
	sources  []source
	queue    []*delivery // bounded by the consumer's credit
	limit    int64
	logStart int64
	err      error
	// sound is set while the data is known to belong to its log, and unset while that is in doubt.
	sound bool
	// A Job that has been told to Require a commit has it here. recheck is set until it has seen that.
	required *requirement
	recheck  bool
	lost     bool // the user's leave has made up for a loss of what is required
}

type requirement struct {
	commit *lineage.Commit
	end    int64
	// compared says that the commit's last record has been looked at. It belongs to the worker.
	compared bool
}

// source is one of the partitions that a replay reads. Replay.mu guards all but its name.
type source struct {
	record.TopicPartition
	progress  Progress
	stable    int64         // how far the broker lets us read
	answered  bool          // its subscription has had an answer,
	firstEnd  int64         // which said that the log ends here
	promised  int64         // the offset that CatchUp last reported as reached
	unapplied int           // deliveries that are queued or being applied
	moved     chan struct{} // closed when CatchUp should look again; nil while nobody waits
	empty     *delivery     // its last in the queue, if that has no records
}

// CatchUp waits until a Job's records before offset have been applied. A listed offset may be stale,
// so unless the replay is bounded, it also waits for those that its first fetch told of. It fails with
// [ErrStalled] if nothing arrives to apply for as long as stall, which callers take from task.timeout.ms.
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
		target := offset
		if !p.bounded && s.answered {
			target = max(offset, s.firstEnd)
		}
		reached := p.sound && (p.bounded || s.answered) && position >= target && !p.overshot(position)
		if reached {
			s.promised = target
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
			if err := p.stallError(s, position, target, stall); err != nil {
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
		return noLimit, false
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

// Require has a Job's data and log judged against the task's last commit, which must be stable, and
// is nil if it says nothing of them. end is the log's, as listed since. From now on a loss ends the
// replay; until now it has only made it wait.
func (p *Replay) Require(commit *lineage.Commit, end int64) {
	p.mu.Lock()
	p.required, p.recheck, p.sound = &requirement{commit: commit, end: end}, true, false
	p.mu.Unlock()
	await.Signal(p.wake)
}

// Sound reports whether the data is known to be a true copy of the log up to its position.
func (p *Replay) Sound() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sound
}

// Origin returns a Job's log's start as last seen, and whether the log has lost part of what Require named.
func (p *Replay) Origin() (start int64, lost bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.logStart, p.lost
}

// interrupted reports whether the worker has yet to see a Require.
func (p *Replay) interrupted() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.recheck
}

// notify has CatchUp look again. The caller holds Replay.mu.
func (s *source) notify() {
	if s.moved != nil {
		close(s.moved)
		s.moved = nil
	}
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
	if at.Position != s.progress.Position {
		s.notify()
	}
	at.End = s.progress.End
	s.progress = at
}
