package engine

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/progress"
)

const closedFix = "use a new application.id, or run `freshet reset`"

// bounds is where a bounded run ends. Its methods do nothing on nil.
//
// Each instance decides for itself, from the group's commits, so none needs another's word.
type bounds struct {
	// ends has the high watermark, at the start, of each input that comes from outside the app.
	ends map[record.TopicPartition]int64
	// closeWindows is Options.CloseAtEnd.
	closeWindows bool
	reached      atomic.Bool
	said         time.Time
}

func (b *bounds) fix(ctx context.Context, c *cluster) error {
	if b == nil {
		return nil
	}
	plan, _, err := c.plan(ctx)
	if err != nil {
		return err
	}
	outside := slices.DeleteFunc(inputPartitions(plan), func(tp record.TopicPartition) bool { return plan.Flow.Channel(tp.Topic).Own })
	b.ends, err = c.admin.Offsets(ctx, admin.End, outside)
	b.said = time.Now()
	return ifPassing(err)
}

func (b *bounds) ended() bool { return b != nil && b.reached.Load() }

// check finds out from the last probe whether the run is over.
func (b *bounds) check(tracker *progress.Tracker, commits map[record.TopicPartition]record.Commit, log *slog.Logger) error {
	unfinished := tracker.Unfinished
	if b.closeWindows {
		unfinished = tracker.Close
	}
	if tps := unfinished(b.ends); tps != nil {
		if time.Since(b.said) > explainAfter {
			b.said = time.Now()
			log.Info("the bounded run waits for commits", "partitions", tps)
		}
		return nil
	}
	var left []record.TopicPartition
	for tp, end := range b.ends {
		if commits[tp].Offset < end {
			left = append(left, tp)
		}
	}
	if left != nil && b.closeWindows {
		return fmt.Errorf("%v has records that were left unprocessed: %w; %s", left, task.ErrClosedForGood, closedFix)
	}
	b.reached.Store(true)
	return nil
}

// limitInput keeps a task from the records that came after the start of a bounded run, and from all
// new ones once it has closed its windows.
func (r *runner) limitInput() error {
	b, closed := r.s.bounds, r.task.ClosedStages() > 0
	if closed && (b == nil || !b.closeWindows) {
		return fmt.Errorf("task %s has been through a run with CloseWindowsAtEnd: %w; %s", r.id, task.ErrClosedForGood, closedFix)
	}
	for _, in := range r.task.Inputs() {
		switch {
		case b == nil || r.plan.Flow.Channel(in.Topic).Own:
		case closed:
			in.StopAt(in.Position())
		default:
			in.StopAt(b.ends[in.TopicPartition])
		}
	}
	return nil
}

// settled reports whether the tasks here have nothing to process, and then has them commit at once,
// as waiting for the interval would gain nothing.
func (s *session) settled() bool {
	if s.board.currentPhase() != Running || !s.pool.caughtUp() {
		return false
	}
	if s.pool.changed() {
		await.Signal(s.commitWanted)
	}
	return true
}

// finish ends a bounded run that has reached its end.
func (s *session) finish() {
	s.awaitVisible()
	s.janitor.purge(s.ctx)
	await.Signal(s.finished)
}

// awaitVisible waits until read_committed readers can see the last transactions' output, which is
// a moment after their commit. It gives up soon, as another producer's may be what is open.
func (s *session) awaitVisible() {
	if !s.settings.exactlyOnce {
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, farewellTimeout)
	defer cancel()
	topics, _ := s.cluster.admin.Topics(ctx, s.cluster.outputTopics()...)
	var tps []record.TopicPartition
	for name, t := range topics {
		tps = append(tps, partitionsOf(name, t.Partitions)...)
	}
	ends, _ := s.cluster.admin.Offsets(ctx, admin.End, tps)
	for {
		stable, err := s.cluster.admin.Offsets(ctx, admin.StableEnd, tps)
		open := slices.ContainsFunc(tps, func(tp record.TopicPartition) bool { return stable[tp] < ends[tp] })
		if err != nil || !open || !await.Sleep(ctx, 10*time.Millisecond) {
			return
		}
	}
}
