package graph

import (
	"cmp"
	"slices"

	"github.com/freshet-go/freshet/internal/storage/layout"
)

// traceChannels works out whose progress each topic's reader goes by, and who waits for whom.
func (f *Flow) traceChannels() {
	if !f.graph.NoWatermarks {
		f.findRoutes()
		f.findLookups()
	}
	f.findAdvised()
	f.findPeers()
	f.findGroups()
	depth := map[*Channel]int{}
	for _, c := range f.Channels {
		// A channel has more upstream of it than any that feeds it.
		depth[c] = len(reachable([]*Channel{c}, (*Channel).writers))
		c.Delayed = f.heldBefore(c.Node)
	}
	slices.SortStableFunc(f.Channels, func(a, b *Channel) int { return cmp.Compare(depth[a], depth[b]) })
}

// heldBefore reports whether any of the nodes, or any that feeds them, holds results back.
func (f *Flow) heldBefore(nodes ...*Node) bool {
	return slices.ContainsFunc(f.upstream(nodes...), func(n *Node) bool { return n.Holds })
}

func (c *Channel) writers() (from []*Channel) {
	for _, r := range c.From {
		from = append(from, r.Channel)
	}
	return from
}

// channelsOf returns the channels that those of the nodes which are sources read.
func (f *Flow) channelsOf(nodes []*Node) []*Channel {
	return slices.DeleteFunc(slices.Clone(f.Channels), func(c *Channel) bool { return !slices.Contains(nodes, c.Node) })
}

// findRoutes fills in From. It leaves out the inputs that the channel feeds in turn.
func (f *Flow) findRoutes() {
	for _, c := range f.Channels {
		// These are of the way from each node to the channel.
		grace, holds := map[*Node]int64{}, map[*Node]bool{}
		for _, n := range slices.Backward(f.graph.Nodes) {
			after, feeds := grace[n]
			if !feeds && !n.writes(c) {
				continue
			}
			grace[n] = after
			for _, p := range n.Parents {
				grace[p], holds[p] = max(grace[p], after+n.Grace), holds[p] || holds[n] || n.Holds
			}
		}
		for _, from := range f.Channels {
			if g, feeds := grace[from.Node]; feeds && !slices.Contains(f.upstream(from.Node), c.Node) {
				c.From = append(c.From, Route{from, g, holds[from.Node]})
			}
		}
	}
	for _, c := range f.Channels {
		c.inOrder = c.Input.From != "" && !f.byTopic[c.Input.From].Marked()
	}
}

// findLookups says which inputs each stream waits for, but for waits that could never end.
func (f *Flow) findLookups() {
	for _, n := range f.graph.Nodes {
		if n.Table == nil {
			continue
		}
		for _, stream := range f.channelsOf(n.sources()) {
			stream.heldTable = stream.heldTable || f.heldBefore(n.Table)
			for _, table := range f.channelsOf(n.Table.sources()) {
				if table != stream && !slices.Contains(stream.tables, table) {
					stream.tables = append(stream.tables, table)
				}
			}
		}
	}
	kept := map[*Channel][]*Channel{}
	for _, stream := range f.Channels {
		kept[stream] = slices.DeleteFunc(slices.Clone(stream.tables), func(table *Channel) bool {
			return table.raced() && slices.Contains(awaitedBy(table), stream)
		})
	}
	for _, c := range f.Channels {
		c.tables = kept[c]
	}
	f.findYields()
	for _, c := range awaitedBy(racedTables(f.Channels)...) {
		c.feedsLookup = true
	}
	for _, c := range f.Channels {
		// The slowest task may be waiting for a table to pass more than that task's own time: for the
		// sake of a record that is further ahead, or until held results are out.
		for _, table := range awaitedBy(c.tables...) {
			f.Subs[table.Sub].RunsAhead = f.Subs[table.Sub].RunsAhead || c.feedsLookup || (c.heldTable && len(racedTables([]*Channel{c})) > 0)
		}
	}
}

// findYields keeps each outside table behind the outside streams that look it up, unless such a
// stream also waits for that table through a repartition. Each record would then cost a commit.
func (f *Flow) findYields() {
	for _, stream := range f.Channels {
		for _, table := range stream.tables {
			if !stream.raced() && !table.raced() && !slices.Contains(awaitedBy(racedTables(awaitedBy(stream))...), table) {
				table.yields = append(table.yields, stream)
			}
		}
	}
}

// awaitedBy returns the channels given, and all that they may wait for.
func awaitedBy(channels ...*Channel) []*Channel {
	return reachable(channels, func(c *Channel) []*Channel { return slices.Concat(c.writers(), c.tables, c.yields) })
}

func racedTables(streams []*Channel) (tables []*Channel) {
	for _, c := range streams {
		tables = append(tables, slices.DeleteFunc(slices.Clone(c.tables), func(table *Channel) bool { return !table.raced() })...)
	}
	return tables
}

// findAdvised finds the sub-topologies that go by others' progress, and forgets the routes that none
// of them depends on.
func (f *Flow) findAdvised() {
	var watched []*Channel
	for _, sub := range f.graph.Subs {
		s := &f.Subs[sub.ID]
		timed := slices.ContainsFunc(sub.Nodes, func(n *Node) bool { return n.timed() || n.Processor })
		for _, c := range s.Channels {
			if c.Marked() && (timed || c.feedsLookup || c.inOrder && len(s.Channels) > 1) {
				watched = append(watched, c)
			}
		}
		awaited := slices.ContainsFunc(sub.Nodes, func(n *Node) bool { return n.Holds && f.awaited[n.ID] })
		s.Advised = awaited || (timed && f.graph.IdleTimeout > 0)
	}
	watched = reachable(watched, (*Channel).writers)
	for _, c := range f.Channels {
		if !slices.Contains(watched, c) {
			c.From = nil
		}
		f.Subs[c.Sub].Advised = f.Subs[c.Sub].Advised || c.Marked()
	}
}

// findPeers finds the inputs that only the task's choice of records keeps in order. It takes a probe
// to know that one of them has nothing earlier.
func (f *Flow) findPeers() {
	for _, sub := range f.graph.Subs {
		s := &f.Subs[sub.ID]
		timed := slices.ContainsFunc(sub.Nodes, func(n *Node) bool { return n.timed() || n.Processor }) &&
			!slices.ContainsFunc(s.Channels, (*Channel).raced)
		for _, c := range s.Channels {
			for _, other := range s.Channels {
				if other != c && !other.raced() && (timed || slices.Contains(c.tables, other) || slices.Contains(c.yields, other) || f.shareExpiringRows(c, other)) {
					c.peers, s.Advised = append(c.peers, other), true
				}
			}
		}
	}
}

// shareExpiringRows reports whether both channels write a store with a time to live, and neither races.
// A record then starts a row afresh by its own time, which no watermark guards.
func (f *Flow) shareExpiringRows(a, b *Channel) bool {
	return !a.raced() && !b.raced() && slices.ContainsFunc(f.graph.Subs[a.Sub].Stores, func(spec *layout.Spec) bool {
		writers := f.graph.Nodes[spec.Node].sources()
		return spec.TTL > 0 && slices.Contains(writers, a.Node) && slices.Contains(writers, b.Node)
	})
}

func (f *Flow) findGroups() {
	groups := newSets(len(f.Subs))
	for _, n := range f.graph.Nodes {
		if !n.timed() && !n.Processor {
			continue
		}
		before := f.upstream(f.before[n.ID]...)
		chained := f.heldBefore(f.before[n.ID]...)
		for _, c := range f.channelsOf(before) {
			groups.join(c.Sub, f.subOf[n.ID])
			c.Chained, c.timed = c.Chained || chained, c.timed || (n.timed() && f.hops[n.ID] > 0)
		}
	}
	for sub := range f.Subs {
		f.Subs[sub].Group = groups.find(sub)
	}
}
