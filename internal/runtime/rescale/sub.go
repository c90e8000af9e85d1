package rescale

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
)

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
