package task

import "slices"

// Wiring is how records, and so event time, flow through a task.
type Wiring struct {
	// Nodes are upstream first.
	Nodes []Node
	// Stores has, for each store that expires by event time, the nodes that must not find it expired.
	Stores map[string][]int
	// IdleTimeout, if positive, is the milliseconds without input after which event time moves on.
	IdleTimeout int64
	// NoWatermarks lets every clock follow its own records, for a check that must then fail.
	NoWatermarks bool
}

// Node is one operator's place in a task.
type Node struct {
	ID      int
	Parents []int
	// Holds is set if it keeps results until event time has passed. Grace is the disorder that it
	// takes, by which its output trails its watermark.
	Holds bool
	Grace int64
	// Delay is the most event time for which all the nodes before it, in any task, hold a record.
	Delay int64
	// Hops is the most of the app's own topics that a record crosses to reach it.
	Hops int
	// Timed is set if it or anything downstream, in any task, depends on event time, and Awaited if
	// something downstream does or may.
	Timed, Awaited bool
	// Writes, for a sink, is its topic if that topic's readers go by this task's progress. If the
	// topic Loops back to it, they cannot wait for results that are held on the way.
	Writes string
	Loops  bool
	// Table, for a lookup, has the nodes of the stores that it reads.
	Table []int
}

// Role is one input's place in a task.
type Role struct {
	// Node is the source that reads it.
	Node int
	// From, if set, is the outside topic whose records routers copy into it.
	From string
	// Marked is set if tasks of the app write it, so that only marks tell how far it has come.
	Marked bool
	// InOrder is set if one task writes it, in the order of its own input.
	InOrder bool
	// Tables are the task's other inputs that must reach a record's time before it is looked up.
	Tables []string
	// Peers are the unmarked inputs whose earlier records it must not overtake just because they are slow to fetch.
	Peers []string
	// Rank orders heads with equal times: a table's is lower than that of a stream that looks it up.
	Rank int
	// Yields are the streams whose records it must never pass.
	Yields []string
	// ByWriteOrder is set for a table whose Kafka timestamps say nothing of the event time of a stream that
	// looks it up. Restamped is set if the app has put such times in place of this input's Kafka timestamps.
	ByWriteOrder, Restamped bool
	// HeldTable is set if results that an operator held back go into one of those tables, or into
	// another that it looks up.
	HeldTable bool
	// FeedsLookup is set if some lookup waits for it, so that it must not wait for one in turn.
	FeedsLookup bool
	// Aligned is set if alignment may hold it back.
	Aligned bool
	// Restores is set if a store is restored from it.
	Restores bool
}

// raced reports whether only marks tell that the input has nothing earlier than its head.
func (r *Role) raced() bool { return r.Marked && (r.From == "" || !r.InOrder) }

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

// Wire finds out what must go by a watermark. It follows the making of the operators.
func (t *Task) Wire(w Wiring) {
	for _, in := range t.inputs {
		if in.Restores {
			in.forgetSkipped()
		}
	}
	f := &t.flow
	f.Wiring = w
	for _, in := range t.inputs {
		f.marked, f.raced = f.marked || in.Marked, f.raced || in.raced()
	}
	for _, given := range w.Nodes {
		n := f.node(given.ID)
		n.Node, f.nodes = given, append(f.nodes, n)
		n.lags = f.marked && (len(t.inputs) > 1 || !t.inputs[0].InOrder)
		for _, in := range t.inputs {
			if in.source == n {
				n.races, n.delay = n.races || (in.Marked && !in.InOrder), max(n.delay, in.delay())
			}
		}
		for _, id := range n.Parents {
			n.follow(f.node(id))
		}
		meets := len(n.parents) > 1
		n.races = n.races || (meets && n.delay == byBuffers)
		n.lags = (n.lags || (meets && n.delay != notDelayed)) && !w.NoWatermarks
		f.relays = f.relays || n.Writes != ""
	}
	t.wireInputs()
	t.wireClocks()
	t.wireStores()
	t.wireTimers()
	t.wireReleases()
}

// follow adds a parent, and takes on what it does to the order of records.
func (n *node) follow(p *node) {
	reorders := p.Holds || (p.buffers && !p.inOrder)
	n.parents = append(n.parents, p)
	n.lags, n.races, n.delay = n.lags || p.lags || reorders, n.races || p.races || reorders, max(n.delay, p.delay)
	if p.buffers {
		n.delay = byBuffers
	}
}

func (t *Task) wireInputs() {
	f := &t.flow
	for _, in := range t.inputs {
		if in.source.inputs = append(in.source.inputs, in); in.ByWriteOrder {
			f.byWriteOrder = append(f.byWriteOrder, in)
		}
		for _, other := range t.inputs {
			if other != in && other.Topic == in.Topic {
				in.siblings = append(in.siblings, other)
			}
			if slices.Contains(in.Tables, other.Topic) {
				in.tables = append(in.tables, other)
			}
			if slices.Contains(in.Peers, other.Topic) && t.MaxIdle >= 0 && !t.ExactLag {
				in.peers = append(in.peers, other)
			}
		}
	}
	for _, n := range f.nodes {
		if len(n.Table) > 0 && !f.NoWatermarks {
			f.wireLookup(n)
		}
	}
}

// wireLookup keeps a stream and its table in step through the buffers on their ways: a record must
// find the updates before it, and while a call delays it, none of those after it.
func (f *flow) wireLookup(lookup *node) {
	var stores, beforeStores []*node
	for _, id := range lookup.Table {
		stores, beforeStores = append(stores, f.node(id)), append(beforeStores, f.node(id).parents...)
	}
	stream := f.upstream(lookup)
	updates := slices.DeleteFunc(f.upstream(beforeStores...), func(n *node) bool { return !n.buffers })
	calls := slices.DeleteFunc(slices.Clone(stream), func(n *node) bool { return !n.inOrder })
	for _, n := range stream {
		for _, in := range n.inputs {
			in.flushFirst = append(in.flushFirst, updates...)
		}
		if n.Holds {
			n.tables = f.awaitedTables(n)
		}
	}
	for _, n := range f.upstream(stores...) {
		for _, in := range n.inputs {
			if in.feedsTable = true; !slices.Contains(stream, n) {
				in.flushFirst = append(in.flushFirst, calls...)
			}
		}
	}
}

// awaitedTables returns the inputs that a node's records wait for, unless those may wait for held results in turn.
func (f *flow) awaitedTables(n *node) (tables []*Input) {
	for _, before := range f.upstream(n) {
		for _, in := range before.inputs {
			if !in.HeldTable {
				tables = append(tables, in.tables...)
			}
		}
	}
	return tables
}

func (t *Task) wireClocks() {
	for _, c := range t.eventClocks {
		n, seen := t.flow.node(c.node), t.Clock(seenEntry(c.name))
		if n.clocks = append(n.clocks, c); n.lags && !t.flow.serial(n) {
			*seen = max(*seen, *c.now)
			c.seen, t.flow.lags = seen, true
		} else if *seen >= 0 { // It lagged in an earlier run, with other cache settings.
			*c.now, *seen = max(*c.now, *seen), -1
		}
	}
}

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
