package engine

import (
	"fmt"

	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/query"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Queries returns the instance's one router.
func (e *Engine) Queries() *query.Router {
	b := &e.board
	b.routerOnce.Do(func() { b.router = query.NewRouter(e.settings.ApplicationID, shelf{e}) })
	return b.router
}

// SerdeTopic returns the topic that a store's serdes are told.
func (e *Engine) SerdeTopic(spec *layout.Spec) string {
	for _, g := range e.Graph.Globals {
		if g.Spec == spec {
			return g.Topic
		}
	}
	return spec.Changelog(e.settings.ApplicationID)
}

// shelf is the engine as a query.Instance. It reads only the board.
type shelf struct{ *Engine }

// find returns a store with its sub-topology, which is -1 for a global one, once it can be read.
func (s shelf) find(name string) (*layout.Spec, int, view, error) {
	spec, sub := s.Graph.Store(name)
	v := s.board.current()
	switch phase := s.Phase(); {
	case spec == nil:
		return nil, 0, v, fmt.Errorf("the topology has no store %q", name)
	case phase >= Stopped:
		return nil, 0, v, query.ErrStopped
	case phase == Created:
		return nil, 0, v, query.Unavailable("the app has not started: call Run")
	case sub == nil && (v.globals == nil || !v.globals.Ready()), sub != nil && v.plan == nil:
		return nil, 0, v, query.Unavailable("the instance is %s", phase)
	case sub == nil:
		return spec, -1, v, nil
	}
	return spec, sub.ID, v, nil
}

func (s shelf) Layout(name string) ([]query.Placement, error) {
	_, sub, v, err := s.find(name)
	if err != nil {
		return nil, err
	} else if sub < 0 {
		return []query.Placement{{Owner: &query.Holder{Self: true}}}, nil
	}
	layout := make([]query.Placement, v.plan.Tasks[sub])
	for _, host := range v.hosts {
		holder := query.Holder{Self: host.Process == v.process, Endpoint: host.Endpoint}
		for _, id := range host.Active {
			if id.Sub == sub && int(id.Partition) < len(layout) {
				layout[id.Partition].Owner = &holder
			}
		}
		for _, id := range host.Standby {
			if id.Sub == sub && int(id.Partition) < len(layout) {
				layout[id.Partition].Standbys = append(layout[id.Partition].Standbys, holder)
			}
		}
	}
	return layout, nil
}

// Snapshot looks at the partition's holder before and after it opens it. State is dropped or wiped
// only once its holder is off the board, so an unchanged holder means a whole snapshot.
func (s shelf) Snapshot(name string, partition int32, stale bool) (state.Snapshot, layout.Format, error) {
	before, err := s.holding(name, partition, stale)
	if err != nil {
		return nil, nil, err
	}
	snapshot := before.part.Committed()
	if after, err := s.holding(name, partition, stale); err != nil || after != before {
		snapshot.Close()
		return nil, nil, query.Unavailable("its task is moving")
	}
	return snapshot, before.spec.NewFormat(), nil
}

// holding is a readable partition and whichever task holds it.
type holding struct {
	spec    *layout.Spec
	part    *state.Partition
	runner  *runner
	replica *replica
}

func (s shelf) holding(name string, partition int32, stale bool) (h holding, err error) {
	spec, sub, v, err := s.find(name)
	if h.spec = spec; err != nil {
		return h, err
	}
	if sub < 0 {
		if h.part, err = v.db.Partition(state.ID{Store: name}, spec.InMemory); err != nil {
			err = query.Unavailable("%w", err)
		}
		return h, err
	}
	id := assign.TaskID{Sub: sub, Partition: partition}
	if h.runner = v.runners[id]; h.runner != nil {
		h.part = h.runner.stores[name]
		return h, nil
	}
	if h.replica = v.replicas[id]; h.replica == nil || (!stale && !v.promoted[id]) {
		return h, query.Unavailable("task %s is not active there", id)
	}
	for _, c := range *h.replica.copies.Load() {
		if c.spec.Name != name {
			continue
		}
		// The checkpoint, unlike the replay's position, is what a snapshot shows.
		p := c.replay.Progress()
		checkpoint, _ := c.part.Checkpoint()
		if !stale || p.End-max(checkpoint.Offset, p.Start) > s.settings.assign.AcceptableLag {
			return h, query.Unavailable("task %s is restoring, at offset %d of %d", id, p.Position, p.End)
		}
		h.part = c.part
		return h, nil
	}
	return h, query.Unavailable("task %s is starting", id)
}
