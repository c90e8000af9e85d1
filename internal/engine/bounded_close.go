package engine

import (
	"context"
	"fmt"
	"math"

	"github.com/freshet-go/freshet/internal/graph"
	"github.com/freshet-go/freshet/internal/record"
	"github.com/freshet-go/freshet/internal/task"
)

// A bounded run closes its windows in stages: first those that only outside input reaches, then
// those behind one of the app's own topics, and so on. Each task's commits say how many stages it
// has done. The next begins when all have done the last, and what that wrote has been committed.

const closedFix = "use a new application.id, or run `freshet reset`"

// closing orders a session's tasks to close a number of stages.
type closing struct {
	stages int
	hops   []int
}

// unfinished returns some partitions that keep a bounded run from ending, or nil.
func (b *bounds) unfinished(ctx context.Context, s *session, plan *graph.Plan) ([]record.TopicPartition, error) {
	if !s.CloseAtEnd {
		return b.behind(ctx, s.cluster, plan, b.ends)
	}
	all := inputPartitions(plan)
	commits, err := s.cluster.committed(ctx, true, all)
	if err != nil || len(all) == 0 {
		return nil, err
	}
	done, outside := math.MaxInt, b.ends
	for _, tp := range all {
		stages := task.ClosedStagesOf(commits[tp].Metadata)
		if done = min(done, stages); stages > 0 {
			outside = nil // Closing has begun, perhaps at the earlier ends of another instance or run.
		}
	}
	if behind, err := b.behind(ctx, s.cluster, plan, outside); err != nil || behind != nil {
		return behind, err
	}
	if flow := s.Graph.Flow(plan); done < flow.Stages() {
		s.closing.Store(&closing{done + 1, flow.Hops})
		for _, r := range s.board.current().runners {
			if r.closed.Load() <= int64(done) {
				s.pool.wake(r)
			}
		}
		return all, nil
	}
	left, err := s.cluster.uncommitted(ctx, b.ends)
	if err == nil && left != nil {
		err = fmt.Errorf("%v has records that were left unprocessed: %w; %s", left, task.ErrClosedForGood, closedFix)
	}
	return nil, err
}

// checkNotClosed keeps new input from a task that has closed its windows.
func (r *runner) checkNotClosed() error {
	stages := r.task.ClosedStages()
	if r.closed.Store(int64(stages)); stages == 0 {
		return nil
	}
	if !r.s.CloseAtEnd {
		return fmt.Errorf("task %s has been through a run with CloseWindowsAtEnd: %w; %s", r.id, task.ErrClosedForGood, closedFix)
	}
	for _, in := range r.task.Inputs() {
		if !r.s.bounds.loops[in.Topic] {
			in.StopAt(in.Position())
		}
	}
	return nil
}

// closeWindows does the stages that are due, once the task has had all its input.
func (r *runner) closeWindows() error {
	order := r.s.closing.Load()
	if order == nil || order.stages <= r.task.ClosedStages() || !r.task.CaughtUp() {
		return nil
	}
	r.task.CloseStages(order.stages, order.hops)
	r.task.RequestCommit()
	r.closed.Store(int64(order.stages))
	return r.task.Err()
}
