package graph

import (
	"slices"

	"github.com/freshet-go/freshet/internal/storage/layout"
)

// Flow says how records and event time reach each node, by way of the app's own topics too.
type Flow struct {
	// Channels are the topics that tasks read, upstream first.
	Channels []*Channel
	// Subs is indexed by sub-topology.
	Subs []SubFlow

	graph   *Graph
	byTopic map[string]*Channel
	// These are indexed by node. before has its parents, or for a source the sinks that write to it.
	before  [][]*Node
	subOf   []int
	delay   []int64
	hops    []int
	timed   []bool // it or anything downstream depends on event time
	awaited []bool // something downstream does, or may
}

// Channel is a topic that a sub-topology reads.
type Channel struct {
	Input
	Sub int
	// Own is set if the app itself writes it.
	Own bool
	// From has the inputs whose progress decides this one's. It is empty for outside input, and if
	// nothing goes by that progress. The way round a loop is left out, as it would wait for itself.
	From []Route
	// Delayed is set if an operator upstream holds records back.
	Delayed bool
	// Chained is set if it feeds an operator that waits for the results of another.
	Chained bool

	// tables are the channels that its records wait for before they are looked up.
	tables []*Channel
	// peers are the unmarked channels of its task whose records must meet its own in order of time.
	peers []*Channel
	// yields are the streams that look it up, and whose records it never passes.
	yields      []*Channel
	feedsLookup bool
	heldTable   bool // results that were held back go into a table that it looks up
	inOrder     bool // each partition has one writer, which keeps the order of outside input
	timed       bool // it feeds something that depends on time, and that a repartition also feeds
}

// Route is the way from a task's input to a topic that it writes.
type Route struct {
	*Channel
	// Grace is the most by which the operators on the way let their output trail their watermark.
	Grace int64
	// Holds is set if one of them holds results back.
	Holds bool
}

// SubFlow is a sub-topology's part in event time.
type SubFlow struct {
	Channels []*Channel
	// Advised is set if its tasks need to know how far the rest of the app has come.
	Advised bool
	// Group is equal for sub-topologies whose event times meet in some operator.
	Group int
	// RunsAhead is set if alignment must never hold it, since the slowest task may be waiting for it.
	RunsAhead bool
}

// Marked reports whether the channel's progress is that of the tasks that write it.
func (c *Channel) Marked() bool { return len(c.From) > 0 }

// raced reports whether tasks race to write the channel, so that its own order says nothing of time.
func (c *Channel) raced() bool { return c.Marked() && !c.inOrder }

// Aligned reports whether alignment applies to the channel. Unless all is set, that is only where
// its skew costs state.
func (c *Channel) Aligned(all bool) bool { return !c.Own && (all || c.timed) }

// Channel returns the channel of a topic that tasks read, or nil.
func (f *Flow) Channel(topic string) *Channel { return f.byTopic[topic] }

// Stages is the number of steps in which all windows can be closed: one more than the most of the
// app's own topics that a record crosses. A loop counts once.
func (f *Flow) Stages() int { return slices.Max(append([]int{0}, f.hops...)) + 1 }

// timed reports whether the node closes, expires or holds anything by event time.
func (n *Node) timed() bool {
	return slices.ContainsFunc(n.Stores, func(spec *layout.Spec) bool { return spec.Timed })
}

// flow traces the graph under a plan, which knows the topics of patterns.
func (g *Graph) flow(p *Plan) *Flow {
	size := len(g.Nodes)
	f := &Flow{
		graph: g, Subs: make([]SubFlow, len(g.Subs)), byTopic: map[string]*Channel{}, before: make([][]*Node, size), subOf: make([]int, size),
		delay: make([]int64, size), hops: make([]int, size), timed: make([]bool, size), awaited: make([]bool, size),
	}
	for _, sub := range g.Subs {
		for _, n := range sub.Nodes {
			f.before[n.ID], f.subOf[n.ID] = slices.Clone(n.Parents), sub.ID
		}
		for _, in := range p.Inputs[sub.ID] {
			c := &Channel{Input: in, Sub: sub.ID}
			f.Channels, f.byTopic[in.Topic], f.Subs[sub.ID].Channels = append(f.Channels, c), c, append(f.Subs[sub.ID].Channels, c)
		}
	}
	for _, c := range f.Channels {
		for _, n := range g.Nodes {
			if n.writes(c) {
				f.before[c.Node.ID], c.Own = append(f.before[c.Node.ID], n), true
			}
		}
	}
	f.traceNodes()
	f.traceChannels()
	for _, c := range f.Channels {
		c.inOrder = c.inOrder || c.Node.Source.Internal != nil && f.keepsOrder(p, c)
		f.Subs[c.Sub].Advised = f.Subs[c.Sub].Advised || p.Partitions[c.Topic] > p.Tasks[c.Sub]
	}
	return f
}

// keepsOrder reports whether records reach a channel by one way alone, with nothing on it that
// could delay some of them.
func (f *Flow) keepsOrder(p *Plan, c *Channel) bool {
	before := f.upstream(f.before[c.Node.ID]...)
	from := f.channelsOf(before)
	outside := slices.DeleteFunc(slices.Clone(from), func(c *Channel) bool { return c.Node.Source.Internal != nil })
	return len(outside) == 1 && !outside[0].Own && len(f.before[c.Node.ID]) == 1 &&
		!slices.ContainsFunc(from, func(c *Channel) bool { return p.Partitions[c.Topic] > 1 }) &&
		!slices.ContainsFunc(before, func(n *Node) bool { return len(f.before[n.ID]) > 1 || n.mayReorder() })
}

func (n *Node) mayReorder() bool { return n.Reorders || n.Processor || len(n.Stores) > 0 }

func (n *Node) writes(c *Channel) bool {
	return n.Sink != nil && (n.Sink.Topic == c.Topic || (n.Sink.Internal != nil && n.Sink.Internal.Reader == c.Node))
}

func (f *Flow) traceNodes() {
	seen := map[*Node]bool{}
	var trace func(*Node)
	trace = func(n *Node) {
		if seen[n] {
			return
		}
		seen[n] = true
		for _, from := range f.before[n.ID] {
			trace(from)
			hops := f.hops[from.ID]
			if n.Source != nil {
				hops++
			}
			f.hops[n.ID], f.delay[n.ID] = max(f.hops[n.ID], hops), max(f.delay[n.ID], f.delay[from.ID]+from.Delay)
		}
	}
	for _, n := range f.graph.Nodes {
		trace(n)
		if timed := n.timed(); timed || n.Processor {
			f.timed[n.ID] = f.timed[n.ID] || timed
			for _, from := range f.upstream(f.before[n.ID]...) {
				f.timed[from.ID], f.awaited[from.ID] = f.timed[from.ID] || timed, true
			}
		}
	}
}

// upstream returns the nodes given and all that feed them, in any task.
func (f *Flow) upstream(of ...*Node) []*Node {
	return reachable(of, func(n *Node) []*Node { return f.before[n.ID] })
}

// reachable returns from, and all that next leads to.
func reachable[T comparable](from []T, next func(T) []T) []T {
	var found []T
	seen := map[T]bool{}
	for queue := slices.Clone(from); len(queue) > 0; queue = queue[1:] {
		if !seen[queue[0]] {
			seen[queue[0]], found = true, append(found, queue[0])
			queue = append(queue, next(queue[0])...)
		}
	}
	return found
}

// Timed reports whether anything behind an input topic depends on event time.
func (f *Flow) Timed(topic string) bool { return f.timed[f.Channel(topic).Node.ID] }
