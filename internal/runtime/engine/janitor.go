package engine

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// janitor does a session's housekeeping.
type janitor struct {
	s *session
	// strays says since when each partition of local state has had no task here.
	strays map[state.ID]time.Time

	mu        sync.Mutex
	purgeable map[record.TopicPartition]int64
}

func newJanitor(s *session) *janitor {
	return &janitor{s: s, purgeable: map[record.TopicPartition]int64{}}
}

func (j *janitor) committed(offsets map[record.TopicPartition]record.Commit) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for tp, c := range offsets {
		if j.s.IsInternal(tp.Topic) {
			j.purgeable[tp] = c.Offset
		}
	}
}

// purgeLoop deletes the records of repartition topics that have been committed.
func (j *janitor) purgeLoop() {
	interval := j.s.Config.Streams().Duration(config.RepartitionPurgeIntervalMs)
	for await.Sleep(j.s.ctx, max(interval, 100*time.Millisecond)) {
		j.purge(j.s.ctx)
	}
}

func (j *janitor) purge(ctx context.Context) {
	j.mu.Lock()
	below := j.purgeable
	j.purgeable = map[record.TopicPartition]int64{}
	j.mu.Unlock()
	if len(below) == 0 {
		return
	}
	bounded, cancel := context.WithTimeout(ctx, j.s.settings.patience)
	defer cancel()
	if err := j.s.cluster.admin.Purge(bounded, below); err != nil && ctx.Err() == nil {
		j.s.log.Warn("could not purge repartition topics, which grow until a purge succeeds", "error", err)
	}
}

// watchTopics asks for a rebalance when input topics come, go or gain partitions.
func (j *janitor) watchTopics(interval time.Duration) {
	s := j.s
	for await.Sleep(s.ctx, max(interval, 100*time.Millisecond)) {
		current := s.board.current().plan
		ctx, cancel := context.WithTimeout(s.ctx, s.settings.patience)
		counts, err := s.cluster.partitionCounts(ctx)
		if cancel(); err != nil || current == nil {
			continue
		}
		plan, err := s.Graph.Plan(s.settings.ApplicationID, counts)
		if s.membership.subscribe(counts) || err != nil || !maps.Equal(plan.Partitions, current.Partitions) {
			s.log.Info("the input topics have changed")
			s.member.Rejoin()
		}
	}
}

// dropStrayState deletes the state of tasks that have been elsewhere for state.cleanup.delay.ms.
// It runs on the session's goroutine, so no task can arrive meanwhile.
func (j *janitor) dropStrayState() error {
	s := j.s
	if s.phase() != Running {
		return nil
	}
	held, err := s.db.List()
	if err != nil {
		return err
	}
	before := j.strays
	j.strays = map[state.ID]time.Time{}
	for id := range held {
		task, known := taskOf(s.Graph, id)
		if known && (s.runners[task] != nil || s.replicas[task] != nil) ||
			slices.ContainsFunc(s.Graph.Globals, func(g *graph.Global) bool { return g.Spec.Name == id.Store }) {
			continue
		}
		since, seen := before[id]
		spec, _ := s.Graph.Store(id.Store)
		switch {
		case !seen:
			j.strays[id] = time.Now()
		case time.Since(since) < s.Config.Streams().Duration(config.StateCleanupDelayMs) && (spec == nil || !spec.InMemory):
			j.strays[id] = since
		default:
			s.log.Info("deleting local state that no task here uses", "store", id.Store, "partition", id.Partition)
			if err := s.db.Drop(id); err != nil {
				return err
			}
		}
	}
	return nil
}
