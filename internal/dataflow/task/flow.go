package task

import "slices"

// flow is a task's wiring at work.
type flow struct {
	Wiring
	nodes  []*node // upstream first
	byID   map[int]*node
	stores map[string]*storeWatermark
	// lagging has those of stores that go by a watermark, in a fixed order.
	lagging []*storeWatermark
	// byWriteOrder has the inputs that are ByWriteOrder.
	byWriteOrder []*Input
	// marked is set if any input is. Stream time then says nothing of the other inputs either.
	marked bool
	// raced is set if one of those is not merely an outside input that has been routed.
	raced bool
	// relays is set if other tasks go by this one's progress, and lags if anything here goes by a
	// watermark. With neither, watermarks cost nothing.
	relays, lags bool
	// unflushed is set while a cache may hold output.
	unflushed bool
	// tablesMoved is set if a table's input or watermark has moved since the last flush.
	tablesMoved bool
	// moves counts the changes of clocks that no record caused.
	moves int64
}

// delay is what may hold up the records on a path, in order. It matters where that path meets another.
type delay int

const (
	notDelayed delay = iota
	// byRouting makes the node where paths meet lag. It is no race, as the task still merges its inputs by time.
	byRouting
	// byBuffers is by a node that buffers, or a repartition topic. Another path can overtake this one.
	byBuffers
)

func (r *Role) delay() delay {
	switch {
	case r.raced():
		return byBuffers
	case r.Marked:
		return byRouting
	}
	return notDelayed
}

// node is one operator's event time.
type node struct {
	Node
	parents []*node
	inputs  []*Input
	clocks  []*EventClock
	tables  []*Input // those that its records wait for, if it holds them before a lookup
	timers  schedule // by stream time, if it lags

	// A node that buffers keeps output until a flush. If it is also inOrder, its own output is as it
	// would be without that.
	buffers, inOrder bool
	// lags is set if records may reach it later than newer ones, for no fault of the input's.
	// races is set if its own paths are the cause of that, rather than the task's other inputs.
	lags, races bool
	delay       delay
	// delaysInput is set if what it holds has yet to use its stores.
	delaysInput bool

	clock  *EventClock  // if it holds results
	oldest func() int64 // the lowest time that one of those can have

	// in and out are its watermarks. held is what out would be if the inputs held nothing back.
	in, out, held int64
	// settled is the lesser of those two as of before any unfinished release.
	settled int64
}

func (f *flow) node(id int) *node {
	if f.byID[id] == nil {
		f.byID[id] = &node{Node: Node{ID: id}, in: -1, out: -1, timers: noTimers()}
	}
	return f.byID[id]
}

// Buffers says that a node keeps its output until the caches are flushed.
func (t *Task) Buffers(node int) { t.flow.node(node).buffers = true }

// Holds says that a node keeps results until a clock has passed. oldest returns the lowest time
// that one of them can have, or NothingHeld.
func (t *Task) Holds(node int, c *EventClock, oldest func() int64) {
	n := t.flow.node(node)
	n.clock, n.oldest = c, oldest
}

// DelaysInput says that the operator, which Holds, uses its stores only when it releases. Nothing in
// them may expire before that.
func (op *Op) DelaysInput() { op.flow.node(op.Node).delaysInput = true }

// Races reports whether records may reach a node in another order than that of the app's input.
func (t *Task) Races(node int) bool { return t.flow.node(node).races }

// serial reports whether a node's records all come from one partition of outside input, in its
// order. That order then says which are late, however the task's other inputs fare.
func (f *flow) serial(n *node) bool {
	inputs := 0
	for _, before := range f.upstream(n) {
		inputs += len(before.inputs)
	}
	return inputs == 1 && !n.races
}

// upstream returns the nodes given and all that feed them in the task, upstream first.
func (f *flow) upstream(of ...*node) []*node {
	found := map[*node]bool{}
	for _, n := range of {
		found[n] = true
	}
	for _, n := range slices.Backward(f.nodes) {
		for _, p := range n.parents {
			found[p] = found[p] || found[n]
		}
	}
	return slices.DeleteFunc(slices.Clone(f.nodes), func(n *node) bool { return !found[n] })
}
