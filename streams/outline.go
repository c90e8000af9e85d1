package streams

import (
	"slices"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/schema"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// outline tells the graph which bytes of a key decide its task, for each source and store, so that a
// tool can move state without the topology's code. Windows must have been anchored.
func (p *placement) outline(g *graph.Graph) {
	g.SourceKeys, g.StoreKeys = map[*graph.Node]graph.KeyPlacement{}, map[string]graph.KeyPlacement{}
	for _, n := range g.Nodes {
		if in := p.inputs[n]; in != nil {
			keys := p.placedLike(n, keyWindows(in.key), schema.Of(in.key.Serde), "the topic "+n.Topics())
			keys.Role, keys.Responses = in.role, in.responses
			g.SourceKeys[n] = keys
		}
	}
	for _, spec := range g.TaskStores() {
		n := g.Nodes[spec.Node]
		keys := p.placedLike(n, spec.KeyWindows, spec.Schemas.Key, "the store "+spec.Name)
		if spec.Kind == layout.MembersKind || spec.Kind == layout.SubscriptionsKind {
			keys = g.SourceKeys[keys.Source] // Their keys start with that topic's.
		}
		if slices.ContainsFunc(g.Nodes, func(user *graph.Node) bool { return p.byPartition[user] && slices.Contains(user.Stores, spec) }) {
			keys.Unknown = "the store " + spec.Name + " has StateByPartition"
		}
		g.StoreKeys[spec.Name] = keys
	}
}

// placedLike relates keys that are in a node's task to those of the source that decides which that is.
func (p *placement) placedLike(n *graph.Node, windows []int, encoding, holder string) graph.KeyPlacement {
	lead := slices.MinFunc(p.above(n), func(a, b *input) int { return len(a.placedAs().rules) - len(b.placedAs().rules) })
	keys, rule := graph.KeyPlacement{Source: lead.node}, lead.placedAs()
	extra := len(windows) - (len(rule.rules) - 1)
	switch {
	case rule.custom:
		keys.Unknown = "the topic " + rule.node.Topics() + " has a PartitionBy"
	case extra < 0 || slices.Contains(windows[:extra], 0) || encoding != schema.Of(rule.key.Serde):
		keys.Unknown = "the keys of " + holder + " are not spelled as those of " + rule.node.Topics()
	default:
		for _, size := range windows[:extra] {
			keys.Suffix += size
		}
	}
	return keys
}

// keyWindows returns the size of each window in a key, from the last. It is 0 where the serde is the user's own.
func keyWindows(key codec.Serde) (sizes []int) {
	serde := key.Serde
	for t := innerType(key.Type); t != nil; t = innerType(t) {
		size := 0
		if w, ok := serde.(interface{ window() (int, any) }); ok {
			size, serde = w.window()
		}
		sizes = append(sizes, size)
	}
	return sizes
}
