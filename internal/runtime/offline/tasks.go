package offline

import (
	"cmp"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/commit"
)

// tasks is what an app's outline says of the tasks that have a store. It is zero for a global store, and
// for one that the topology no longer has.
type tasks struct {
	outline graph.StoreOutline
	// reads has the topics that they commit offsets in.
	reads []string
	// internal is set if the app writes the outline's input. routing is that input's.
	internal bool
	routing  graph.Routing
}

// locate finds the store's tasks in an outline, which may be nil.
func (s *Store) locate(a *App, o *graph.Outline, routings graph.Routings) {
	for _, sub := range cmp.Or(o, new(graph.Outline)).Subs {
		i := slices.IndexFunc(sub.Stores, func(store graph.StoreOutline) bool { return store.Name == s.Name })
		if i < 0 {
			continue
		}
		s.tasks = tasks{outline: sub.Stores[i], routing: routings[sub.Stores[i].Input]}
		for _, in := range sub.Inputs {
			routed, r := graph.RoutedTopic(a.ID, in.Topic), routings[in.Topic]
			s.internal = s.internal || in.Internal() && in.Topic == s.outline.Input
			// An input's offsets pass to its routers once every task has committed in the routed topic.
			switch {
			case r.Routers == 0:
				s.reads = append(s.reads, in.Topic)
			case !hasAll(a.Commits, routed, r.Tasks):
				s.reads = append(s.reads, in.Topic, routed)
			default:
				if s.reads = append(s.reads, routed); s.Topic == in.Topic {
					s.Topic = routed
				}
			}
		}
	}
}

func hasAll(commits commit.Offsets, topic string, partitions int32) bool {
	for p := range partitions {
		if _, ok := commits[record.TopicPartition{Topic: topic, Partition: p}]; !ok {
			return false
		}
	}
	return true
}

// byTask picks out the commits of a store's tasks, by partition. Where the outline lacks the store, their
// stamps show them.
func (s *Store) byTask(all commit.Offsets) map[int32]commit.Offsets {
	found := map[int32]commit.Offsets{}
	for tp, c := range all {
		if _, marked := commit.StampOf(c).Changelog(s.Topic); marked && s.reads == nil || slices.Contains(s.reads, tp.Topic) {
			if found[tp.Partition] == nil {
				found[tp.Partition] = commit.Offsets{}
			}
			found[tp.Partition][tp] = c
		}
	}
	return found
}
