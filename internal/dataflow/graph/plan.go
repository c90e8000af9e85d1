package graph

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/freshet-go/freshet/internal/base/record"
)

// Plan is a graph fitted to a cluster's topics.
type Plan struct {
	// Partitions has the count of every topic that a task reads, internal ones included.
	Partitions map[string]int32
	// Subs are the graph's, and then a router for each routed input. Tasks and Inputs are indexed likewise.
	Subs   []*Sub
	Tasks  []int32
	Inputs [][]Input
	Flow   *Flow
	// Routings are those that it was made with.
	Routings Routings

	graph  *Graph // with the routers
	shared sync.Map
}

// Input is a topic that a sub-topology reads.
type Input struct {
	Topic string
	Node  *Node
	// From, for a routed topic, is the outside topic that the node reads through it.
	From string
}

// Internal reports whether the app owns the topic.
func (in Input) Internal() bool { return in.From != "" || in.Node.Source.Internal != nil }

// HasPattern reports whether any source picks its topics by pattern.
func (g *Graph) HasPattern() bool {
	return slices.ContainsFunc(g.Nodes, func(n *Node) bool { return n.Source != nil && n.Source.Pattern != nil })
}

// InputTopics lists the topics that sources name, internal ones included.
func (g *Graph) InputTopics(applicationID string) []string {
	var topics []string
	for _, n := range g.Nodes {
		if n.Source != nil && n.Source.Internal != nil {
			topics = append(topics, n.Source.Internal.Name(applicationID))
		} else if n.Source != nil {
			topics = append(topics, n.Source.Topics...)
		}
	}
	return topics
}

// Plan works out the tasks from the partition counts of the topics that exist. Planning again from
// a plan's own Partitions gives the same plan.
//
// An internal topic takes the count of the topics that it is joined with; failing that its fixed
// count, the count it already has, that of its reader's changelogs, or that of the tasks that write it.
func (g *Graph) Plan(applicationID string, existing map[string]int32) (*Plan, error) {
	return g.PlanRouted(applicationID, existing, nil)
}

// PlanRouted is Plan for inputs whose counts have changed.
func (g *Graph) PlanRouted(applicationID string, existing map[string]int32, routings Routings) (*Plan, error) {
	p := &Plan{Partitions: map[string]int32{}, Tasks: make([]int32, len(g.Subs)), Inputs: make([][]Input, len(g.Subs)), Routings: routings, graph: g}
	topics, read := g.resolve(applicationID, existing), maps.Clone(existing)
	var errs []error
	for _, sub := range g.Subs {
		for _, n := range sub.Nodes {
			for _, topic := range topics[n] {
				in := Input{Topic: topic, Node: n}
				if r := routings[topic]; r.Routers > 0 {
					in = Input{RoutedTopic(applicationID, topic), n, topic}
					p.Partitions[in.Topic], read[topic] = r.Tasks, r.Tasks
				}
				if p.Inputs[sub.ID] = append(p.Inputs[sub.ID], in); n.Source.Internal != nil {
					continue
				}
				if p.Partitions[topic] = existing[topic]; existing[topic] == 0 {
					errs = append(errs, fmt.Errorf("input topic %s does not exist: create it, or correct its name at %s", topic, n.Site))
				}
			}
		}
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	var free [][]*Node
	for _, group := range g.groups() {
		count, err := settle(group, topics, read)
		if errs = append(errs, err); count == 0 {
			count = p.loggedTasks(applicationID, group, existing)
		}
		if p.setInternal(group, topics, count); count == 0 {
			free = append(free, group)
		}
	}
	// Each round settles at least one more hop of a chain of internal topics.
	for range len(free) + 1 {
		p.countTasks()
		for _, group := range free {
			p.setInternal(group, topics, max(1, g.writers(group, p)))
		}
	}
	p.countTasks()
	errs = append(errs, p.route()...)
	p.Flow = p.graph.flow(p)
	return p, errors.Join(errs...)
}

// loggedTasks returns the count of the changelogs of a sub-topology that reads the group alone, or 0.
func (p *Plan) loggedTasks(applicationID string, group []*Node, existing map[string]int32) int32 {
	for sub, inputs := range p.Inputs {
		if len(inputs) > 0 && !slices.ContainsFunc(inputs, func(in Input) bool { return !slices.Contains(group, in.Node) }) {
			return p.graph.Subs[sub].loggedTasks(applicationID, existing)
		}
	}
	return 0
}

// resolve lists each source's topics. A pattern never takes a topic that another source has, one
// of Kafka's own, or one of this app's internal topics.
func (g *Graph) resolve(applicationID string, existing map[string]int32) map[*Node][]string {
	taken := map[string]bool{}
	for _, topic := range g.InputTopics(applicationID) {
		taken[topic] = true
	}
	for _, sub := range g.Subs {
		for _, spec := range sub.Stores {
			taken[spec.Changelog(applicationID)] = true
		}
	}
	topics := map[*Node][]string{}
	for _, n := range g.Nodes {
		switch s := n.Source; {
		case s == nil:
		case s.Internal != nil:
			topics[n] = []string{s.Internal.Name(applicationID)}
		case s.Pattern == nil:
			topics[n] = s.Topics
		default:
			for _, topic := range slices.Sorted(maps.Keys(existing)) {
				if !taken[topic] && !strings.HasPrefix(topic, "__") && !IsRouted(topic) && s.Pattern.MatchString(topic) {
					topics[n], taken[topic] = append(topics[n], topic), true
				}
			}
		}
	}
	return topics
}

// groups returns the sets of sources that must agree on a count, and each other internal source alone.
func (g *Graph) groups() [][]*Node {
	sets, joined := newSets(len(g.Nodes)), map[*Node]bool{}
	for _, nodes := range g.copartitioned {
		var sources []*Node
		for _, n := range nodes {
			sources = append(sources, n.sources()...)
		}
		for _, s := range sources {
			sets.join(s.ID, sources[0].ID)
			joined[s] = true
		}
	}
	groups := make([][]*Node, len(g.Nodes))
	for _, n := range g.Nodes {
		if joined[n] || (n.Source != nil && n.Source.Internal != nil) {
			groups[sets.find(n.ID)] = append(groups[sets.find(n.ID)], n)
		}
	}
	return slices.DeleteFunc(groups, func(group []*Node) bool { return group == nil })
}

// settle returns the one count that a group's topics have or must have, or 0 if it is still open.
func settle(group []*Node, topics map[*Node][]string, existing map[string]int32) (int32, error) {
	var counts []int32
	var facts []string
	internal := false
	for _, n := range group {
		for _, topic := range topics[n] {
			if in := n.Source.Internal; in != nil && in.Partitions > 0 {
				counts, facts = append(counts, in.Partitions), append(facts, fmt.Sprintf("%s is set to %d at %s", topic, in.Partitions, n.Site))
			}
			if count := existing[topic]; count > 0 {
				counts, facts = append(counts, count), append(facts, fmt.Sprintf("%s has %d", topic, count))
				internal = internal || n.Source.Internal != nil
			}
		}
	}
	if len(counts) == 0 {
		return 0, nil
	}
	if slices.Min(counts) == slices.Max(counts) {
		return counts[0], nil
	}
	fix := "give them equal counts, or put Repartition before the join, aggregate, table or processor in which their keys meet"
	if internal {
		fix = "an internal topic cannot change its count, so use a new application.id or run `freshet reset`"
	}
	return counts[0], fmt.Errorf("partition counts must match, but %s: %s", strings.Join(facts, ", "), fix)
}

// writers returns the most tasks of any sub-topology that writes to the group.
func (g *Graph) writers(group []*Node, p *Plan) int32 {
	var most int32
	for _, sub := range g.Subs {
		for _, n := range sub.Nodes {
			if n.Sink != nil && n.Sink.Internal != nil && slices.Contains(group, n.Sink.Internal.Reader) {
				most = max(most, p.Tasks[sub.ID])
			}
		}
	}
	return most
}

func (p *Plan) setInternal(group []*Node, topics map[*Node][]string, count int32) {
	for _, n := range group {
		if n.Source.Internal != nil {
			p.Partitions[topics[n][0]] = count
		}
	}
}

func (p *Plan) countTasks() {
	for sub, inputs := range p.Inputs {
		for _, in := range inputs {
			p.Tasks[sub] = max(p.Tasks[sub], p.Partitions[in.Topic])
		}
	}
}

// TaskInputs returns the input of each of TaskPartitions.
func (p *Plan) TaskInputs(sub int, partition int32) (inputs []Input) {
	for _, tp := range p.TaskPartitions(sub, partition) {
		inputs = append(inputs, p.Flow.Channel(tp.Topic).Input)
	}
	return inputs
}

// TaskPartitions returns the partitions that a task reads: those with its number, modulo the number of tasks.
func (p *Plan) TaskPartitions(sub int, partition int32) (tps []record.TopicPartition) {
	for _, in := range p.Inputs[sub] {
		for n := partition; n < p.Partitions[in.Topic]; n += p.Tasks[sub] {
			tps = append(tps, record.TopicPartition{Topic: in.Topic, Partition: n})
		}
	}
	return tps
}
