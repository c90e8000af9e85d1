// Package rescale makes an app's topics and commits from those of one consistent cut, under another ID
// or with another number of tasks. It goes by the app's outline and needs none of its code. It has no
// network, so the test driver runs the same code as a restore.
package rescale

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/commit"
)

// Cut is an app as of one moment.
type Cut struct {
	ApplicationID string
	Outline       *graph.Outline
	Routings      graph.Routings
	Commits       commit.Offsets
	// Partitions has the count of each changelog, and of each topic that a task reads.
	Partitions map[string]int32
	// Read yields all of a changelog partition's records, or those that wait in another of the app's
	// own. Their bytes must never be reused.
	Read func(tp record.TopicPartition, yield func(*record.Record) error) error
	// Processed counts those that Read yields from before the commit, where a table has them for its changelog.
	Processed func(record.TopicPartition) int64
}

// Target is the app to be made.
type Target struct {
	ApplicationID string
	// Tasks is the count for each sub-topology that has state or reads an internal topic, or 0 to keep theirs.
	Tasks int32
	// Keyed names processors' stores whose keys the user knows to be those of their records.
	Keyed []string
	// Inputs has the outside topics. One that a pattern matched may be gone.
	Inputs map[string]Input
}

// Input is an outside topic as it is now.
type Input struct {
	Partitions int32
	// Offsets, if not nil, replace the cut's.
	Offsets []int64
	// Remade is set if it is another topic than the cut's. It then has Offsets.
	Remade bool
}

// Plan is what to write. The new topics must be empty.
type Plan struct {
	Topics []*Topic
	// Commits have no stamps yet. Changelogs lists, for each topic that a stateful task reads, that task's.
	Commits    commit.Offsets
	Changelogs map[string][]string
	Routings   graph.Routings
	Outline    *graph.Outline
	// Notes say which sub-topologies keep their count, and why.
	Notes []string

	cut    Cut
	target Target
	// homes has the new placement of each topic whose sub-topology changes.
	homes map[string]*placement
}

// Topic is an internal one.
type Topic struct {
	// From is its name in the cut, or empty if it is new.
	Name, From string
	Partitions int32
	// Either is set.
	Store *graph.StoreOutline
	Input *graph.InputOutline

	// finals has, for a window store, how far each earlier task's final results had got.
	finals []final
}

// placement is where a sub-topology's keys go.
type placement struct {
	tasks       int32
	partitioner record.Partitioners
	// sure is set if the keys show that their producers use it, and open if there are no keys.
	sure, open bool
}

func (p *placement) of(key []byte, suffix int) int32 {
	return p.partitioner.Place(key[:max(0, len(key)-suffix)], p.tasks)
}

// NewPlan reads the changelogs of the sub-topologies that are to change, to prove that their keys can be moved.
func NewPlan(cut Cut, target Target) (*Plan, error) {
	p := &Plan{
		Commits: commit.Offsets{}, Changelogs: map[string][]string{}, Routings: graph.Routings{}, Outline: new(graph.Outline),
		cut: cut, target: target, homes: map[string]*placement{},
	}
	for _, name := range target.Keyed {
		if !slices.ContainsFunc(cut.Outline.Subs, func(s graph.SubOutline) bool {
			return slices.ContainsFunc(s.Stores, func(store graph.StoreOutline) bool { return store.Name == name })
		}) {
			return nil, fmt.Errorf("the app has no store %q", name)
		}
	}
	if err := p.checkRemade(); err != nil {
		return nil, err
	}
	for id, outline := range cut.Outline.Subs {
		s := &sub{Plan: p, SubOutline: outline, id: id}
		if err := s.plan(); err != nil {
			return nil, err
		}
		p.Outline.Subs = append(p.Outline.Subs, p.renamed(outline))
	}
	if target.Tasks > 0 && len(p.homes) == 0 && !slices.ContainsFunc(p.Topics, func(t *Topic) bool { return t.Partitions == target.Tasks }) {
		return nil, UnmovedError(p.Notes)
	}
	return p, nil
}

// UnmovedError has the notes of a plan under which nothing would have the task count that was asked for.
type UnmovedError []string

func (e UnmovedError) Error() string {
	return "no part of the app can have that many tasks: " + cmp.Or(strings.Join(e, "; "), "it has no internal topics, so its tasks follow its input")
}

// Rename returns the name of one of the cut's internal topics in the new app.
func (p *Plan) Rename(topic string) string {
	if graph.IsRouted(topic) {
		for input := range p.cut.Routings {
			if graph.RoutedTopic(p.cut.ApplicationID, input) == topic {
				return graph.RoutedTopic(p.target.ApplicationID, input)
			}
		}
	}
	if topic == "" {
		return ""
	}
	return p.target.ApplicationID + strings.TrimPrefix(topic, p.cut.ApplicationID)
}

func (p *Plan) renamed(s graph.SubOutline) graph.SubOutline {
	s.Inputs, s.Stores = slices.Clone(s.Inputs), slices.Clone(s.Stores)
	names := map[string]string{}
	for i, in := range s.Inputs {
		if in.Internal() {
			names[in.Topic] = p.Rename(in.Topic)
			s.Inputs[i].Topic, s.Inputs[i].Responses = names[in.Topic], p.Rename(in.Responses)
		}
	}
	for i, store := range s.Stores {
		s.Stores[i].Changelog, s.Stores[i].Input = p.Rename(store.Changelog), cmp.Or(names[store.Input], store.Input)
	}
	return s
}

// internalTopics lists the names of all that the cut's tasks write for each other.
func (p *Plan) internalTopics() []string {
	names := p.inputs(graph.InputOutline.Internal)
	for _, input := range slices.Sorted(maps.Keys(p.cut.Routings)) {
		names = append(names, graph.RoutedTopic(p.cut.ApplicationID, input))
	}
	return names
}

func at(topic string, partition int32) record.TopicPartition {
	return record.TopicPartition{Topic: topic, Partition: partition}
}
