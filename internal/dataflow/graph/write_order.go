package graph

import "slices"

// dated reports whether the channel's event times come from records' contents, there or upstream.
func (f *Flow) dated(c *Channel) bool {
	return slices.ContainsFunc(f.upstream(c.Node), func(n *Node) bool { return n.Source != nil && n.Source.EventTime })
}

// outside reports whether the channel has outside records with the Kafka timestamps that they came with.
func (c *Channel) outside() bool { return !c.Own || c.inOrder && c.Input.From != "" }

// byWriteOrder reports whether the channel is a table that has only Kafka timestamps, which matter to
// nothing but lookups, and a dated stream looks it up.
func (f *Flow) byWriteOrder(table *Channel) bool {
	source := table.Node
	if !table.outside() || f.dated(table) || f.timed[source.ID] || f.awaited[source.ID] || len(table.tables) > 0 {
		return false
	}
	merged := slices.ContainsFunc(f.graph.Subs[table.Sub].Nodes, func(n *Node) bool {
		sources := n.sources()
		return slices.Contains(sources, source) && slices.ContainsFunc(sources, func(other *Node) bool { return other != source })
	})
	relayed := slices.ContainsFunc(f.Channels, func(c *Channel) bool { return slices.Contains(c.writers(), table) })
	return !merged && !relayed && slices.ContainsFunc(f.Channels, func(c *Channel) bool { return slices.Contains(c.tables, table) && f.dated(c) })
}
