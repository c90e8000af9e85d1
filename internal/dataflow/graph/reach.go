package graph

import "slices"

// Hop is a topic that records pass through on their way to a store.
type Hop struct {
	Topic string
	// Sub reads it. It is -1 for the topic of a global store.
	Sub int
	// Next has the topics that its records lead to, as far as those lead to the store.
	Next []string
	// Last is set if its records reach the store within their task.
	Last bool
}

// Hops traces a topic's records to a store. A hop comes after all that lead to it, but for the way
// round a loop, which is left out. There are none if the records cannot reach the store.
func (f *Flow) Hops(topic, store string) (hops []Hop) {
	var global string
	for _, g := range f.graph.Globals {
		if g.Spec.Name == store {
			global = g.Topic
		}
	}
	leads := map[string]bool{} // false while a topic is being traced
	var trace func(topic string) bool
	trace = func(topic string) bool {
		if found, seen := leads[topic]; seen {
			return found
		}
		leads[topic] = false
		h := Hop{Topic: topic, Sub: -1, Last: topic == global}
		if c := f.byTopic[topic]; c != nil && !h.Last {
			h.Sub = c.Sub
			for _, n := range reachable([]*Node{c.Node}, (*Node).children) {
				h.Last = h.Last || global == "" && slices.Contains(n.StoreNames(), store)
				if next := f.written(n); next != "" && !slices.Contains(h.Next, next) && trace(next) {
					h.Next = append(h.Next, next)
				}
			}
		}
		if leads[topic] = h.Last || len(h.Next) > 0; leads[topic] {
			hops = append(hops, h)
		}
		return leads[topic]
	}
	trace(topic)
	slices.Reverse(hops)
	return hops
}

// written returns the topic that a node writes, if it is a sink that has just one.
func (f *Flow) written(n *Node) string {
	if i := slices.IndexFunc(f.Channels, n.writes); i >= 0 {
		return f.Channels[i].Topic
	} else if n.Sink != nil {
		return n.Sink.Topic
	}
	return ""
}

func (n *Node) children() (nodes []*Node) {
	for _, e := range n.Children {
		nodes = append(nodes, e.To)
	}
	return nodes
}
