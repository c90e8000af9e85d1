package task

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/freshet-go/freshet/internal/base/meter"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Globals reads the instance's global stores.
type Globals interface {
	Get(store string, key, dst []byte) (value []byte, time int64, ok bool, err error)
}

// Env is everything that a task needs from outside.
type Env struct {
	Settings
	Context   context.Context
	Logger    *slog.Logger
	Partition int32
	// Send takes output, and copies what it keeps.
	Send func([]record.Outgoing) error
	// Partitions gives a topic's partition count.
	Partitions func(topic string) (int32, error)
	// TopicExists, if set, says whether a topic that a record is routed to can take it.
	TopicExists func(topic string) (bool, error)
	// TopicID gives an input topic's ID, which is zero if the brokers have none.
	TopicID func(topic string) [16]byte
	// Stores holds this task's partition of each store, restored.
	Stores  map[string]*state.Partition
	Globals Globals
	// Interrupt, while set, ends a Step before its next record, timer or result of a paused release.
	// It may be nil.
	Interrupt *atomic.Bool
	// Ticks has the nanoseconds that a profiler has seen pass, and no operator is yet charged with. It may be nil.
	Ticks *atomic.Int64
	// Metrics holds those that processors define.
	Metrics *meter.Custom
	// WriteLimit, if positive, bounds the bytes that one record or timer may write to stores.
	WriteLimit int64
	// ExactLag promises that each input is offered a record as soon as it is written.
	ExactLag bool
	// Rejected holds output that the broker refused in an earlier attempt, and why.
	Rejected map[Rejection]error
	// OnSkip, if set, hears of each record that the error policy skips or dead-letters.
	OnSkip func(*RecordError)
	// BesideFirstRelease, if set, reports whether the task may move to an instance of the first release.
	BesideFirstRelease func() bool
	// Wake, from any goroutine, asks for a Step soon. If it is nil, operators start no goroutines.
	Wake func()
}
