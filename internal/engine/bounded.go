package engine

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/admin"
	"github.com/freshet-go/freshet/internal/await"
	"github.com/freshet-go/freshet/internal/graph"
	"github.com/freshet-go/freshet/internal/record"
	"github.com/freshet-go/freshet/internal/task"
)

// bounds is where a bounded run ends. Its methods do nothing on nil.
//
// Each instance decides for itself, from the group's commits, so none needs another's word.
type bounds struct {
	// ends has the high watermark, at the start, of each input that comes from outside the app.
	ends map[record.TopicPartition]int64
	// loops has the input topics that the app itself writes.
	loops   map[string]bool
	reached atomic.Bool
}

// pollInterval is how often an instance with nothing to do asks whether the others are done.
const pollInterval = 100 * time.Millisecond

func (b *bounds) fix(ctx context.Context, c *cluster) error {
	if b == nil {
		return nil
	}
	plan, _, err := c.plan(ctx)
	if err != nil {
		return err
	}
	b.loops = map[string]bool{}
	for topic := range plan.Partitions {
		b.loops[topic] = c.settings.internal[topic] || slices.Contains(c.outputTopics(), topic)
	}
	b.ends, err = c.admin.Offsets(ctx, admin.End, slices.DeleteFunc(inputPartitions(plan), b.isLoop))
	return ifPassing(err)
}

func (b *bounds) isLoop(tp record.TopicPartition) bool { return b.loops[tp.Topic] }

// limit keeps a task from the records that came after the start.
func (b *bounds) limit(t *task.Task) {
	if b == nil {
		return
	}
	for _, in := range t.Inputs() {
		if !b.loops[in.Topic] {
			in.StopAt(b.ends[in.TopicPartition])
		}
	}
}

// await tells the session when the run is over.
func (b *bounds) await(s *session) {
	said, asked := time.Now(), time.Now()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.quiet:
		case <-time.After(pollInterval):
		}
		plan := s.board.current().plan
		if plan == nil || s.board.currentPhase() != Running || !s.pool.caughtUp() {
			continue
		}
		if s.pool.changed() {
			await.Signal(s.commitWanted) // Waiting for the interval would gain nothing.
			// The answer is likely to be no, but with a busy timer there is always something to commit.
			if time.Since(asked) < time.Second {
				continue
			}
		}
		asked = time.Now()
		ctx, cancel := context.WithTimeout(s.ctx, s.settings.patience)
		behind, err := b.unfinished(ctx, s, plan)
		cancel()
		if lasting(err) {
			s.fail(err)
		} else if err == nil && behind == nil {
			s.awaitVisible()
			s.janitor.purge(s.ctx)
			b.reached.Store(true)
			await.Signal(s.finished)
			return
		} else if time.Since(said) > 10*time.Second {
			said = time.Now()
			s.log.Info("the bounded run waits for commits", "partitions", behind)
		}
	}
}

// behind returns some partitions that are not done, or nil at the end of the run.
//
// Output is acknowledged before its input is committed. So if the outside inputs are committed, and
// the app's own topics are committed up to ends that then have not moved, nothing more can come.
func (b *bounds) behind(ctx context.Context, c *cluster, plan *graph.Plan, outside map[record.TopicPartition]int64) ([]record.TopicPartition, error) {
	if behind, err := c.uncommitted(ctx, outside); err != nil || behind != nil {
		return behind, err
	}
	own := slices.DeleteFunc(inputPartitions(plan), func(tp record.TopicPartition) bool { return !b.isLoop(tp) })
	if len(own) == 0 {
		return nil, nil
	}
	before, err := c.admin.Offsets(ctx, admin.End, own)
	if err != nil {
		return nil, err
	}
	if behind, err := c.uncommitted(ctx, before); err != nil || behind != nil {
		return behind, err
	}
	after, err := c.admin.Offsets(ctx, admin.End, own)
	if err != nil || maps.Equal(before, after) {
		return nil, err
	}
	return own, nil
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
