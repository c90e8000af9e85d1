package task

import "slices"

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
