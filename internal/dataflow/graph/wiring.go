package graph

import (
	"slices"

	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// wiring tells a task of the sub-topology how event time flows through it.
func (f *Flow) wiring(sub *Sub) task.Wiring {
	w := task.Wiring{Stores: map[string][]int{}, IdleTimeout: f.graph.IdleTimeout, NoWatermarks: f.graph.NoWatermarks}
	for _, n := range sub.Nodes {
		node := task.Node{
			ID: n.opID(), Holds: n.Holds, Grace: n.Grace, Delay: f.delay[n.ID], Hops: f.hops[n.ID], Timed: f.timed[n.ID], Awaited: f.awaited[n.ID],
		}
		node.Writes, node.Loops = f.relayed(n)
		for _, p := range n.Parents {
			node.Parents = append(node.Parents, p.ID)
		}
		for _, spec := range n.Stores {
			if n.Table != nil {
				node.Table = append(node.Table, spec.Node)
			}
			if n.guards(spec) {
				w.Stores[spec.Name] = append(w.Stores[spec.Name], n.ID)
			}
		}
		w.Nodes = append(w.Nodes, node)
	}
	return w
}

// guards reports whether nothing in a store may expire before the node's watermark has passed it.
// A join of tables follows the deletes of expired rows, but is not told when a window goes.
func (n *Node) guards(spec *layout.Spec) bool {
	rows := spec.TTL > 0 || spec.Kind == layout.VersionedKind
	return spec.Retention > 0 || (rows && (spec.Node == n.ID || n.Table != nil || n.Processor))
}

// relayed returns the topic that a sink writes, if its readers go by that sink's progress, and
// whether that topic feeds the sink in turn.
func (f *Flow) relayed(n *Node) (topic string, loops bool) {
	for _, c := range f.Channels {
		if n.writes(c) && slices.ContainsFunc(c.From, func(r Route) bool { return slices.Contains(n.sources(), r.Node) }) {
			return c.Topic, slices.Contains(f.upstream(n), c.Node)
		}
	}
	return "", false
}

func (f *Flow) role(topic string, alignAll bool) task.Role {
	c := f.byTopic[topic]
	role := task.Role{Node: c.Node.opID(), From: c.Input.From, Marked: c.Marked(), InOrder: c.inOrder, HeldTable: c.heldTable, FeedsLookup: c.feedsLookup, Aligned: c.Aligned(alignAll)}
	role.Restores = f.graph.restores(c.Input)
	role.ByWriteOrder, role.Restamped = f.byWriteOrder(c), !c.outside() && f.dated(c)
	role.Rank = len(reachable(c.tables, func(c *Channel) []*Channel { return c.tables }))
	for _, table := range c.tables {
		role.Tables = append(role.Tables, table.Topic)
	}
	for _, peer := range c.peers {
		role.Peers = append(role.Peers, peer.Topic)
	}
	for _, stream := range c.yields {
		role.Yields = append(role.Yields, stream.Topic)
	}
	return role
}
