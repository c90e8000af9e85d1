package progress

import (
	"context"
	"log/slog"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
)

// Brokers answers a probe's two questions.
type Brokers interface {
	Committed(ctx context.Context, stable bool, tps []record.TopicPartition) (map[record.TopicPartition]record.Commit, error)
	// AvailableEnds leaves out the partitions that have no leader.
	AvailableEnds(ctx context.Context, tps []record.TopicPartition) (map[record.TopicPartition]int64, error)
}

// Instance is what a poller needs to know of the tasks that run here, taken together.
type Instance interface {
	// Generation is the group's.
	Generation() int32
	Paused() bool
	// Settled reports whether all are running, and have nothing to process.
	Settled() bool
	// RequestCommit has them commit what they have, without waiting for the interval.
	RequestCommit()
}

// Polling is how a poller goes about its work.
type Polling struct {
	Brokers  Brokers
	Instance Instance
	Logger   *slog.Logger
	Bounds   *Bounds
	// Timeout bounds a probe.
	Timeout, CommitInterval, IdleTimeout time.Duration
	// AlignSpan, if positive, is how far in event time any source task may be ahead of the slowest.
	AlignSpan time.Duration
	// Migrating, if set, reports whether a task here may yet have to migrate a store. A bounded run waits for that.
	Migrating func() bool
}

// tracking fits the tracker's times to the commit interval.
func (o *Polling) tracking() Options {
	commit := min(o.CommitInterval, time.Hour)
	t := Options{
		Quiet: min(commit, 500*time.Millisecond).Milliseconds(), Spacing: min(max(commit/4, 25*time.Millisecond), 250*time.Millisecond).Milliseconds(),
		Transit: (2*commit + o.interval() + o.grace()).Milliseconds(), Bounded: o.Bounds != nil, Alignment: DefaultAlignment,
	}
	if o.AlignSpan > 0 {
		t.Alignment = Alignment{Span: o.AlignSpan.Milliseconds(), All: true}
	}
	return t
}

// interval is the longest time between probes.
func (o *Polling) interval() time.Duration {
	switch {
	case o.Bounds != nil:
		return 100 * time.Millisecond
	case o.IdleTimeout > 0:
		return min(max(o.IdleTimeout/4, 25*time.Millisecond), slowProbe)
	}
	return slowProbe
}

// grace is how late a probe may be before the time since the last stops counting as quiet.
func (o *Polling) grace() time.Duration { return max(2*o.interval(), 500*time.Millisecond) }
