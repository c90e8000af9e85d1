package engine

import (
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// strays times the partitions of local state that no task here uses.
type strays struct {
	graph *graph.Graph
	// delay is state.cleanup.delay.ms.
	delay time.Duration
	since map[state.ID]time.Time
}

// due returns the partitions that have been without a task for long enough to be deleted.
func (s *strays) due(held map[state.ID]state.Checkpoint, inUse func(assign.TaskID) bool, now time.Time) (ids []state.ID) {
	before := s.since
	s.since = map[state.ID]time.Time{}
	for id := range held {
		spec, sub := s.graph.Store(id.Store)
		if sub != nil && inUse(assign.TaskID{Sub: sub.ID, Partition: id.Partition}) ||
			slices.ContainsFunc(s.graph.Globals, func(g *graph.Global) bool { return g.Spec.Name == id.Store }) {
			continue
		}
		switch since, seen := before[id]; {
		case !seen:
			s.since[id] = now
		case now.Sub(since) < s.delay && (spec == nil || !spec.InMemory):
			s.since[id] = since
		default:
			ids = append(ids, id)
		}
	}
	return ids
}
