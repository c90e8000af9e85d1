// Package rescale makes an app's topics and commits from those of one consistent cut, under another ID
// or with another number of tasks. It goes by the app's outline and needs none of its code. It has no
// network, so the test driver runs the same code as a restore.
package rescale

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/bits"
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

// sub plans one sub-topology.
type sub struct {
	*Plan
	graph.SubOutline
	id         int
	changelogs []*Topic
}

// read returns the topic from which the cut's tasks took an input's records.
func (s *sub) read(in graph.InputOutline) string {
	if s.cut.Routings[in.Topic].Routers > 0 {
		return graph.RoutedTopic(s.cut.ApplicationID, in.Topic)
	}
	return in.Topic
}

// homeCount returns among how many of the cut's tasks an input's keys were spread.
func (s *sub) homeCount(topic string) int32 {
	count := s.cut.Partitions[topic]
	for _, t := range s.changelogs {
		count = min(count, s.cut.Partitions[t.From]) // The input may have grown while the app was stopped.
	}
	return cmp.Or(s.cut.Routings[topic].Tasks, count)
}

func (s *sub) plan() error {
	for _, store := range s.Stores {
		if store.Changelog != "" {
			s.changelogs = append(s.changelogs, &Topic{Name: s.Rename(store.Changelog), From: store.Changelog, Partitions: s.cut.Partitions[store.Changelog], Store: &store})
		}
	}
	s.Topics = append(s.Topics, s.changelogs...)
	tasks, wanted, needed := s.change()
	if !wanted && needed == nil {
		s.keep()
		return nil
	}
	home, err := s.place(tasks)
	obstacle, fixed := errors.AsType[fixedError](err)
	switch {
	case fixed && needed != nil:
		return fmt.Errorf("%w, and its state cannot be moved, since %w", needed, obstacle)
	case fixed:
		s.Notes = append(s.Notes, fmt.Sprintf("sub-topology %d keeps its task count, since %s", s.id, obstacle))
		s.keep()
	case err != nil:
		return err
	default:
		s.move(home)
	}
	return nil
}

// change returns the task count to aim for. wanted says that the user has asked for another. needed says
// why tasks cannot go on one for one, if so.
func (s *sub) change() (tasks int32, wanted bool, needed error) {
	var counts []int32
	for _, t := range s.changelogs {
		counts = append(counts, t.Partitions)
	}
	for _, in := range s.Inputs {
		now, count := s.target.Inputs[in.Topic], s.homeCount(in.Topic)
		if in.Internal() || len(s.Stores) > 0 {
			counts = append(counts, count)
		}
		if now.Remade && now.Partitions != count && len(s.Stores) > 0 && s.read(in) == in.Topic {
			needed = fmt.Errorf("the input %s was made again with %d partitions, and had %d", in.Topic, now.Partitions, count)
		}
	}
	if len(counts) == 0 {
		return 0, false, nil
	}
	tasks = cmp.Or(s.target.Tasks, slices.Max(counts))
	return tasks, s.target.Tasks > 0 && slices.ContainsFunc(counts, func(n int32) bool { return n != tasks }), needed
}

// keep has each task go on as it was.
func (s *sub) keep() {
	for _, in := range s.Inputs {
		from := s.read(in)
		if r, ok := s.cut.Routings[in.Topic]; ok {
			if now := s.target.Inputs[in.Topic]; now.Remade && r.Routers > 0 {
				r.Partitions, r.Routers = now.Partitions, graph.GCD(r.Routers, now.Partitions)
			} else if now.Remade {
				r = graph.Routing{Tasks: r.Tasks}
			}
			s.Routings[in.Topic] = r
		}
		if !in.Internal() {
			s.carryOutside(in.Topic)
		}
		if !in.Internal() && from == in.Topic {
			s.reads(in.Topic)
			continue
		}
		t := s.addInput(in, from, s.cut.Partitions[from])
		for p := range t.Partitions {
			if c, ok := s.cut.Commits[at(from, p)]; ok {
				s.Commits[at(t.Name, p)] = s.finish(readProgress(c), in.Topic, s.cut.Processed(at(from, p)))
			}
		}
	}
}

// move gives the sub-topology other tasks, each of which starts from what all the earlier ones agree on.
func (s *sub) move(home *placement) {
	entries := s.mergedEntries()
	for _, t := range s.changelogs {
		t.Partitions, s.homes[t.From] = home.tasks, home
	}
	for _, in := range s.Inputs {
		from, now := s.read(in), s.target.Inputs[in.Topic]
		merged := s.mergedProgress(s.homeCount(in.Topic), func(p int32) record.Commit { return s.lastCommit(in, p) })
		merged.entries, s.homes[from], s.homes[in.Topic] = entries, home, home
		name, routed := in.Topic, !in.Internal() && len(s.Stores) > 0 && now.Partitions > 0 && s.route(in, home)
		switch {
		case in.Internal() || from != in.Topic:
			name = s.addInput(in, from, home.tasks).Name
		case routed:
			name = s.addInput(in, "", home.tasks).Name
		default:
			s.reads(name)
			for p := range now.Partitions {
				s.commitOutside(at(name, p), merged)
			}
			continue
		}
		for p := range home.tasks {
			s.Commits[at(name, p)] = s.finish(merged, in.Topic, 0)
		}
		if routed {
			s.carryOutside(in.Topic)
			s.onlyTimes(in.Topic)
		}
	}
}

// route records how an outside topic's records are to reach the new tasks, and reports whether they need routers.
func (s *sub) route(in graph.InputOutline, home *placement) bool {
	before, now := s.cut.Routings[in.Topic], s.target.Inputs[in.Topic]
	r := graph.Routing{Tasks: home.tasks}
	// Unread records of a topic that has grown lie where its earlier count put them.
	aligned := now.Partitions == home.tasks && (now.Remade || s.homeCount(in.Topic) == home.tasks)
	if before.Routers > 0 || !aligned || !home.sure && !home.open {
		r.Partitions, r.Routers, r.Partitioner = now.Partitions, 1, record.PartitionerIDs[bits.TrailingZeros8(uint8(home.partitioner))]
		if home.sure {
			r.Routers = graph.GCD(home.tasks, now.Partitions, s.cut.Partitions[in.Topic], cmp.Or(before.Routers, s.homeCount(in.Topic)))
		}
		// It may have had other counts since the app last looked. One that differs has the leader sample its keys.
		if !now.Remade {
			r.Partitions = cmp.Or(before.Partitions, s.homeCount(in.Topic))
		}
	}
	s.Routings[in.Topic] = r
	return r.Routers > 0
}

// addInput adds the internal topic through which the tasks get an input.
func (s *sub) addInput(in graph.InputOutline, from string, partitions int32) *Topic {
	t := &Topic{Name: s.Rename(from), From: from, Partitions: partitions, Input: &in}
	if !in.Internal() {
		t.Name = graph.RoutedTopic(s.target.ApplicationID, in.Topic)
	}
	s.Topics = append(s.Topics, t)
	s.reads(t.Name)
	return t
}

func (s *sub) reads(topic string) {
	for _, t := range s.changelogs {
		s.Changelogs[topic] = append(s.Changelogs[topic], t.Name)
	}
}

// internalTopics lists the names of all that the cut's tasks write for each other.
func (p *Plan) internalTopics() (names []string) {
	for _, s := range p.cut.Outline.Subs {
		for _, in := range s.Inputs {
			if in.Internal() {
				names = append(names, in.Topic)
			}
		}
	}
	for _, input := range slices.Sorted(maps.Keys(p.cut.Routings)) {
		names = append(names, graph.RoutedTopic(p.cut.ApplicationID, input))
	}
	return names
}

func at(topic string, partition int32) record.TopicPartition {
	return record.TopicPartition{Topic: topic, Partition: partition}
}
