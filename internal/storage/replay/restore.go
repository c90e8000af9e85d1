// Package replay replays changelogs into local state, to rebuild a store or keep a standby.
//
// Each partition has a goroutine. While it is behind, it gathers as much as its share of the memory
// allows and commits that as one sorted table. Once it has caught up it commits promptly, and
// sleeps until there is more.
package replay

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/storage/state"
)

const (
	defaultMemory = 64 << 20
	maxLoadBytes  = 64 << 20 // a larger load gains little, and would delay Stop
)

// Options tunes a [Restorer].
type Options struct {
	// MemoryBytes bounds the uncommitted writes of all replays together: 64 MiB if zero.
	// The consumer's buffers are not part of it.
	MemoryBytes int64
	Logger      *slog.Logger // nil is silent
	// LogStart asks the broker for a partition's first offset, when a replay must start again.
	// It is required.
	LogStart func(ctx context.Context, tp record.TopicPartition) (int64, error)
}

// Restorer runs replays over one consumer. It is safe for concurrent use.
type Restorer struct {
	consumer *fetch.Consumer
	db       *state.DB
	options  Options
	// turns keeps many replays from crowding running tasks off the CPU. One more than there are
	// cores covers waits for the disk.
	turns   chan struct{}
	pending atomic.Int64 // uncommitted bytes of all replays
	busy    atomic.Int64 // replays that have any
	running sync.Map     // the record.TopicPartition of each replay
}

// New returns a Restorer. It needs no closing, once its replays have been stopped.
func New(c *fetch.Consumer, db *state.DB, o Options) *Restorer {
	o.MemoryBytes = cmp.Or(o.MemoryBytes, defaultMemory)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return &Restorer{consumer: c, db: db, options: o, turns: make(chan struct{}, runtime.GOMAXPROCS(0)+1)}
}

// Job says what to replay, and into what.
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

// Start replays a topic from the partition's checkpoint, and then follows it until Stop. It first
// drops uncommitted writes, and wipes the partition if its checkpoint does not fit the topic.
// The replay owns job.Part until Stop returns. A topic's partition can have one replay at a time.
func (r *Restorer) Start(job Job) *Replay {
	ctx, cancel := context.WithCancel(context.Background())
	p := &Replay{from: job.From, bounded: job.Bounded, cancel: cancel, wake: make(chan struct{}, 1), done: make(chan struct{})}
	p.limit, p.stable, p.logStart = job.End, job.End, job.Start
	p.progress = Progress{Start: job.Start, Position: job.Start, End: job.End}
	if _, taken := r.running.LoadOrStore(job.From, nil); taken {
		p.finish(fmt.Errorf("restoring %v: %v is already being replayed; each store needs a changelog of its own", job.Part.ID(), job.From))
		return p
	}
	w := newWorker(r, p, job)
	prepared := w.prepare()
	go func() {
		err := prepared
		if err == nil {
			err = w.run(ctx)
		}
		if err = w.close(err); err != nil {
			err = fmt.Errorf("restoring %v from %v: %w", job.Part.ID(), job.From, err)
		}
		r.running.Delete(job.From)
		p.finish(err)
	}()
	return p
}

// account moves a replay's uncommitted bytes from one figure to another, and reports whether it
// should commit them now.
func (r *Restorer) account(from, to int64) (full bool) {
	total, busy := r.pending.Add(to-from), r.busy.Add(min(to, 1)-min(from, 1))
	share := min(r.options.MemoryBytes/max(busy, 1), maxLoadBytes)
	// Others may be waiting for records while they hold more than is now their share.
	return to >= share || total >= r.options.MemoryBytes && to >= share/8
}
