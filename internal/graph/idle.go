package graph

import "slices"

// Flow says how records reach each node, by way of the app's own topics too.
type Flow struct {
	// Delay has, by node, the most event time for which the nodes before it hold a record back.
	Delay []int64
	// Hops has, by node, the most of the app's own topics that a record crosses to reach it.
	// A loop counts once.
	Hops []int
	// Feeders has, by sub-topology, those whose output can reach it. In a loop it is among them.
	Feeders [][]int
	// Own has the input topics that the app itself writes.
	Own map[string]bool
}

// Stages is the number of distinct values that Hops can have.
func (f *Flow) Stages() int { return slices.Max(append([]int{0}, f.Hops...)) + 1 }

// Flow traces the graph under a plan, which knows the topics of patterns.
func (g *Graph) Flow(p *Plan) *Flow {
	f := &Flow{Delay: make([]int64, len(g.Nodes)), Hops: make([]int, len(g.Nodes)), Feeders: make([][]int, len(g.Subs)), Own: map[string]bool{}}
	before, subOf := map[*Node][]*Node{}, map[*Node]int{}
	for _, sub := range g.Subs {
		for _, n := range sub.Nodes {
			before[n], subOf[n] = slices.Clone(n.Parents), sub.ID
		}
	}
	writers := make([][]int, len(g.Subs))
	for sub, inputs := range p.Inputs {
		for _, in := range inputs {
			for _, n := range g.Nodes {
				if n.Sink != nil && (n.Sink.Topic == in.Topic || (n.Sink.Internal != nil && n.Sink.Internal.Reader == in.Node)) {
					before[in.Node], writers[sub], f.Own[in.Topic] = append(before[in.Node], n), append(writers[sub], subOf[n]), true
				}
			}
		}
	}
	seen := map[*Node]bool{}
	var trace func(*Node)
	trace = func(n *Node) {
		if seen[n] {
			return
		}
		seen[n] = true
		for _, from := range before[n] {
			trace(from)
			hops := f.Hops[from.ID]
			if n.Source != nil {
				hops++
			}
			f.Hops[n.ID], f.Delay[n.ID] = max(f.Hops[n.ID], hops), max(f.Delay[n.ID], f.Delay[from.ID]+from.Delay)
		}
	}
	for _, n := range g.Nodes {
		trace(n)
	}
	for sub := range g.Subs {
		for queue := slices.Clone(writers[sub]); len(queue) > 0; queue = queue[1:] {
			if !slices.Contains(f.Feeders[sub], queue[0]) {
				f.Feeders[sub], queue = append(f.Feeders[sub], queue[0]), append(queue, writers[queue[0]]...)
			}
		}
	}
	return f
}
