package engine

import (
	"context"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/assign"
	"github.com/freshet-go/freshet/internal/record"
	"github.com/freshet-go/freshet/internal/task"
)

// While the tasks here wait for others, the commits are read again after quickPoll, and ever less
// often if nothing moves.
const quickPoll = 2 * time.Millisecond

// watch follows the source tasks that do not run here, by the group's commits.
func (a *aligner) watch() {
	s := a.s
	var ends map[record.TopicPartition]int64
	var listed time.Time
	generation, wait := int32(-1), pollInterval
	moved, slowest := time.Now(), int64(-1)
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-a.stuck:
			wait = quickPoll
		case <-time.After(wait):
			wait = min(wait+wait/2, pollInterval)
		}
		if now := s.member.Identity().Generation; now != generation && s.bounds != nil {
			for _, r := range s.board.current().runners {
				s.pool.wake(r) // Those at the run's end must say so again.
			}
		}
		generation = s.member.Identity().Generation

		elsewhere, tps := a.elsewhere()
		ctx, cancel := context.WithTimeout(s.ctx, s.settings.patience)
		var err error
		if time.Since(listed) > pollInterval || slices.ContainsFunc(tps, func(tp record.TopicPartition) bool { _, ok := ends[tp]; return !ok }) {
			ends, err = a.ends(ctx, tps)
			listed = time.Now()
		}
		var commits map[record.TopicPartition]record.Commit
		if err == nil {
			commits, err = s.cluster.committed(ctx, false, tps)
		}
		cancel()
		if lasting(err) {
			s.fail(err)
			return
		}
		frontiers := map[assign.TaskID]int64{}
		for id, inputs := range elsewhere {
			if err != nil {
				break // What was last known stands.
			}
			frontiers[id] = task.NoInput
			for _, tp := range inputs {
				if commits[tp].Offset < ends[tp] {
					frontiers[id] = min(frontiers[id], task.FrontierOf(commits[tp].Metadata, generation))
				}
			}
		}
		if at, why := a.update(frontiers); at != slowest || why == "" {
			moved, slowest = time.Now(), at
		} else if time.Since(moved) > 10*time.Second {
			moved = time.Now()
			s.log.Info("alignment holds a task back", "why", why, "error", err)
		}
	}
}

// elsewhere returns the outside inputs of the source tasks that do not run here.
func (a *aligner) elsewhere() (byTask map[assign.TaskID][]record.TopicPartition, all []record.TopicPartition) {
	a.mu.Lock()
	defer a.mu.Unlock()
	byTask = map[assign.TaskID][]record.TopicPartition{}
	for id, t := range a.tasks {
		if t.runner == nil {
			byTask[id] = slices.DeleteFunc(a.plan.TaskPartitions(id.Sub, id.Partition), func(tp record.TopicPartition) bool { return a.flow.Own[tp.Topic] })
			all = append(all, byTask[id]...)
		}
	}
	return byTask, all
}

// ends returns how far the partitions can be read in this run.
func (a *aligner) ends(ctx context.Context, tps []record.TopicPartition) (map[record.TopicPartition]int64, error) {
	ends, err := a.s.cluster.readableEnds(ctx, tps)
	if a.s.bounds != nil {
		for tp, end := range ends {
			ends[tp] = min(end, a.s.bounds.ends[tp])
		}
	}
	return ends, err
}

// update takes other instances' frontiers. It returns the lowest of all, and why some task is held.
func (a *aligner) update(frontiers map[assign.TaskID]int64) (lowest int64, why string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for id, frontier := range frontiers {
		if t := a.tasks[id]; t != nil && t.runner == nil {
			t.frontier = frontier
		}
	}
	a.release()
	for _, t := range a.tasks {
		if why = a.why(t); why != "" {
			return a.first.frontier, "task " + t.id.String() + ": " + why
		}
	}
	return -1, ""
}
