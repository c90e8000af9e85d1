// Package replay replays topics into local state: a changelog's partition, to rebuild a store or
// keep a standby, or all the partitions of a global store's topic.
//
// Each replay has a goroutine. While it is behind, it gathers as much as its share of the memory
// allows and commits that as one sorted table. Once it has caught up it commits promptly, and
// sleeps until there is more.
package replay

import (
	"cmp"
	"context"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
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
	// Brokers is asked only when a replay meets something unusual, and each time for at most Timeout.
	Brokers Brokers
	Timeout time.Duration
	// Serial makes the replays take turns, so that their layouts never run at the same time.
	Serial bool
}

// Brokers is what replays need of an [admin.Client].
type Brokers interface {
	Offsets(ctx context.Context, which admin.Which, tps []record.TopicPartition) (map[record.TopicPartition]int64, error)
	TopicConfigs(ctx context.Context, names ...string) (map[string]map[string]string, error)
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
	running sync.Map     // the record.TopicPartition of each Job
}

// New returns a Restorer. It needs no closing, once its replays have been stopped.
func New(c *fetch.Consumer, db *state.DB, o Options) *Restorer {
	o.MemoryBytes = cmp.Or(o.MemoryBytes, defaultMemory)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	turns := runtime.GOMAXPROCS(0) + 1
	if o.Serial {
		turns = 1
	}
	return &Restorer{consumer: c, db: db, options: o, turns: make(chan struct{}, turns)}
}

// TopicJob replays several partitions of a topic into one partition of a store. No checkpoint can
// hold their positions, so its owner keeps them.
type TopicJob struct {
	Part    *state.Partition
	Topic   string
	TopicID [16]byte
	// From has the figures to go on from, by partition.
	From []Cursor
	// Apply writes a record to Part. An error ends the replay, and drops the uncommitted writes.
	Apply func(partition int32, r *record.Record) error
	// Commit stores Part's open writes together with the positions that they reach, by partition.
	Commit func(reached []Cursor) error
	// CommitInterval is the least time between commits that memory does not force.
	CommitInterval time.Duration
}

// StartTopic replays a topic from the given positions, and then follows it until Stop. A position
// that the log no longer has ends it, with the consumer's error or [ErrCompacted]. The replay owns
// job.Part until Stop returns, and calls the job's functions from one goroutine.
func (r *Restorer) StartTopic(job TopicJob) *Replay {
	w := r.newWorker(job, 0)
	w.replay.sound, w.replay.stableOnly = true, true
	go func() { w.replay.finish(w.close(w.run())) }()
	return w.replay
}

// account moves a replay's uncommitted bytes from one figure to another, and reports whether it
// should commit them now.
func (r *Restorer) account(from, to int64) (full bool) {
	total, busy := r.pending.Add(to-from), r.busy.Add(min(to, 1)-min(from, 1))
	share := min(r.options.MemoryBytes/max(busy, 1), maxLoadBytes)
	// Others may be waiting for records while they hold more than is now their share.
	return to >= share || total >= r.options.MemoryBytes && to >= share/8
}
