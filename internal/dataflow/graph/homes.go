package graph

import (
	"cmp"
	"slices"
)

// Home is a set of outside topics whose records go to the same tasks by key, with what shows how
// many tasks those are.
type Home struct {
	Sub    *Sub
	Inputs []Input
	// Keyed is set if equal keys must be in one task.
	Keyed bool
	// Tasks is the count by which their state is placed, or 0 if there is none yet.
	Tasks int32
	// Fixed is the count that the topology gives a repartition topic which they meet, or 0.
	Fixed int32
	// Witnessed is set if the changelogs' count is sure to be Tasks, which otherwise must be recorded.
	Witnessed bool
}

// Homes divides the outside topics. existing has the counts of the changelogs too.
func (g *Graph) Homes(applicationID string, existing map[string]int32, known Routings) (homes []Home) {
	topics, groups := g.resolve(applicationID, existing), g.groups()
	for _, sub := range g.Subs {
		own, largest := []Home{}, int32(0)
		for _, n := range sub.Nodes {
			i := slices.IndexFunc(groups, func(group []*Node) bool { return slices.Contains(group, n) })
			for _, topic := range topics[n] {
				if largest = max(largest, existing[topic]); i < 0 {
					own = append(own, Home{Sub: sub, Inputs: []Input{{Topic: topic, Node: n}}})
				}
			}
			if i >= 0 && groups[i][0] == n {
				own = append(own, homeOf(sub, groups[i], topics, existing))
			}
		}
		logged := sub.loggedTasks(applicationID, existing)
		for _, h := range own {
			recorded, least := int32(0), logged
			for _, in := range h.Inputs {
				recorded, least = max(recorded, known[in.Topic].Tasks), min(least, existing[in.Topic])
			}
			switch {
			case len(h.Inputs) == 0:
				continue
			case len(sub.Stores) == 0:
				h.Tasks = 0
			case len(own) == 1:
				h.Tasks, h.Witnessed = cmp.Or(logged, h.Tasks, recorded), sub.logs()
			case largest >= logged: // An input may have fewer partitions than the sub-topology has tasks.
				h.Tasks = cmp.Or(h.Tasks, recorded, least)
			default:
				h.Tasks = cmp.Or(h.Tasks, recorded, logged)
			}
			homes = append(homes, h)
		}
	}
	return homes
}

// homeOf gives Tasks the count of the group's repartition topics.
func homeOf(sub *Sub, group []*Node, topics map[*Node][]string, existing map[string]int32) Home {
	h := Home{Sub: sub, Keyed: true}
	for _, n := range group {
		for _, topic := range topics[n] {
			if in := n.Source.Internal; in != nil {
				h.Tasks, h.Fixed = max(h.Tasks, existing[topic]), max(h.Fixed, in.Partitions)
			} else {
				h.Inputs = append(h.Inputs, Input{Topic: topic, Node: n})
			}
		}
	}
	return h
}

func (sub *Sub) logs() bool {
	for _, spec := range sub.Stores {
		if spec.Logged() {
			return true
		}
	}
	return false
}

// loggedTasks returns the count of the sub-topology's changelogs, or 0 if none exists.
func (sub *Sub) loggedTasks(applicationID string, existing map[string]int32) (tasks int32) {
	for _, spec := range sub.Stores {
		if spec.Logged() {
			tasks = cmp.Or(tasks, existing[spec.Changelog(applicationID)])
		}
	}
	return tasks
}
