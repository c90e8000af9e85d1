package query

import (
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/status"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Local is an [Instance] that goes by what a running app's status says it holds.
type Local struct {
	Graph  *graph.Graph
	Status status.Reader
}

// globalSub stands for the sub-topology of a global store.
const globalSub = -1

// find returns a store with its sub-topology, once it can be read.
func (l Local) find(name string) (spec *layout.Spec, sub int, h status.Holdings, err error) {
	spec, in := l.Graph.Store(name)
	h = l.Status.Holdings()
	switch phase := l.Status.Phase(); {
	case spec == nil:
		return nil, 0, h, fmt.Errorf("the topology has no store %q", name)
	case phase >= status.Stopped:
		return nil, 0, h, ErrStopped
	case phase == status.Created:
		return nil, 0, h, Unavailable("the app has not started: call Run")
	case in == nil && (h.Globals == nil || !h.Globals.Ready()), in != nil && h.Plan == nil:
		return nil, 0, h, Unavailable("the instance is %s", phase)
	case in == nil:
		return spec, globalSub, h, nil
	}
	return spec, in.ID, h, nil
}

// Layout implements Instance.
func (l Local) Layout(name string) ([]Placement, error) {
	_, sub, h, err := l.find(name)
	if err != nil {
		return nil, err
	} else if sub == globalSub {
		return []Placement{{Owner: &Holder{Self: true}}}, nil
	}
	places := make([]Placement, h.Plan.Tasks[sub])
	for _, host := range h.Hosts.List() {
		holder := Holder{Self: host.Process == h.Process, Endpoint: host.Endpoint}
		for _, id := range host.Active {
			if id.Sub == sub && int(id.Partition) < len(places) {
				places[id.Partition].Owner = &holder
			}
		}
		for _, id := range host.Standby {
			if id.Sub == sub && int(id.Partition) < len(places) {
				places[id.Partition].Standbys = append(places[id.Partition].Standbys, holder)
			}
		}
	}
	return places, nil
}

// Hops implements Instance.
func (l Local) Hops(topic, name string) ([]graph.Hop, int32, error) {
	_, sub, h, err := l.find(name)
	switch {
	case err != nil:
		return nil, 0, err
	case sub == globalSub && slices.ContainsFunc(l.Graph.Globals, func(g *graph.Global) bool { return g.Spec.Name == name && g.Topic == topic }):
		return []graph.Hop{{Topic: topic, Sub: globalSub, Last: true}}, 0, nil
	case len(l.Graph.Subs) == 0:
		return nil, 0, nil
	case h.Plan == nil:
		return nil, 0, Unavailable("the instance is %s", l.Status.Phase())
	}
	return h.Plan.Flow.Hops(topic, name), h.Plan.Partitions[topic], nil
}

// Missed implements Instance.
func (l Local) Missed(name string, partition int32, goals []Goal) (string, error) {
	_, sub, h, err := l.find(name)
	if err != nil {
		return "", err
	}
	if sub == globalSub {
		applied := map[record.TopicPartition]record.Commit{}
		for _, p := range h.Globals.Progress() {
			if p.Store == name {
				applied[record.TopicPartition{Topic: p.Topic, Partition: p.Partition}] = record.Commit{Offset: p.Position}
			}
		}
		return missed(goals, applied), nil
	}
	id := assign.TaskID{Sub: sub, Partition: partition}
	own := slices.DeleteFunc(slices.Clone(goals), func(g Goal) bool { return g.Partition != partition })
	if len(own) == 0 {
		return "", nil
	} else if holder := h.Tasks[id]; holder != nil && holder.Applied() != nil {
		return missed(own, holder.Applied()), nil
	}
	return "", Unavailable("task %s is not running there", id)
}

// Snapshot implements Instance. It looks at the partition's holder before and after it opens it.
// State is dropped or wiped only once its holder is gone, so an unchanged one means a whole snapshot.
func (l Local) Snapshot(name string, partition int32, stale bool) (state.Snapshot, layout.Format, error) {
	before, err := l.readable(name, partition, stale)
	if err != nil {
		return nil, nil, err
	}
	snapshot := before.part.Committed()
	if after, err := l.readable(name, partition, stale); err != nil || after != before {
		snapshot.Close()
		return nil, nil, Unavailable("its task is moving")
	}
	return snapshot, before.spec.NewFormat(), nil
}

// heldPartition is a readable partition and whichever task holds it.
type heldPartition struct {
	spec   *layout.Spec
	part   *state.Partition
	holder status.Holder
}

func (l Local) readable(name string, partition int32, stale bool) (p heldPartition, err error) {
	spec, sub, h, err := l.find(name)
	if err != nil {
		return p, err
	}
	id := assign.TaskID{Sub: sub, Partition: partition}
	switch p.spec, p.holder = spec, h.Tasks[id]; {
	case sub == globalSub:
		p.part, err = h.DB.Partition(state.ID{Store: name}, spec.InMemory)
	case p.holder == nil:
		err = fmt.Errorf("task %s is not active there", id)
	default:
		p.part, err = p.holder.Readable(name, stale)
	}
	if err != nil {
		return p, Unavailable("%w", err)
	}
	return p, nil
}
