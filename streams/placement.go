package streams

import (
	"reflect"
	"slices"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// StateByPartition tells [Process] that its stores hold state for each partition, not for each key,
// so that equal keys need not be in one task. It may then follow a change of key, or a merge of topics
// that are partitioned differently. A key can then have an entry in several partitions of a store.
func StateByPartition() Option { return Option{"StateByPartition", true} }

// keepState makes sure that a processor with stores gets all of a key's records in one task.
func keepState(c *call, p port, rekeyed bool) {
	switch {
	case len(p.node.Stores) == 0:
	case flag(c, "StateByPartition"):
		c.b.placement.byPartition[p.node] = true
	case rekeyed:
		c.fail("the key may have changed since the stream was last partitioned, so one key's records would reach store %q in several tasks: "+
			"call Repartition first, or pass KeyUnchanged to an earlier Process that keeps its keys; if the state is meant to be by partition, pass StateByPartition",
			p.node.Stores[0].Name)
	default:
		nodes := []*graph.Node{p.node}
		for _, spec := range p.node.Stores {
			if first := c.b.graph.Nodes[spec.Node]; !c.b.placement.byPartition[first] {
				nodes = append(nodes, first)
			}
		}
		c.b.graph.Copartition(nodes...)
	}
}

// placement is what a builder knows of where keys are. Build works out from it what tasks must check.
type placement struct {
	inputs map[*graph.Node]*input
	// sifts has the nodes that can leave records out, whose input may thus have keys that need not meet.
	sifts       map[*graph.Node]bool
	byPartition map[*graph.Node]bool
	// follows maps a source whose records are sent to the task of another node's key to that node.
	follows map[*graph.Node]*graph.Node

	// guarded has the nodes whose input is checked, and scanned those whose stores are.
	guarded, scanned map[*graph.Node]*meeting
}

func newPlacement() *placement {
	return &placement{
		inputs: map[*graph.Node]*input{}, sifts: map[*graph.Node]bool{}, byPartition: map[*graph.Node]bool{},
		follows: map[*graph.Node]*graph.Node{}, guarded: map[*graph.Node]*meeting{}, scanned: map[*graph.Node]*meeting{},
	}
}

// input is a source, with how its keys are placed.
type input struct {
	node   *graph.Node
	key    codec.Serde
	custom bool
	// rules has the rule for the key type, and then one for each key within a Windowed one.
	// For an outside topic they are only what the default would be.
	rules []rule
	// role and responses are for graph.KeyPlacement.
	role      string
	responses *graph.Internal

	meeting *meeting
	// anchor, if set, has the inner keys of this topic's windowed ones, which are placed by its rule.
	anchor *input
	// rivals are the internal topics whose rules this one's writer compares with its own.
	rivals []*input
}

// rule places keys of one type.
type rule struct {
	key   *codec.Type
	place operator.Rule
}

// placeBy records how a source's keys are placed. choose is nil for the default.
func placeBy(p port, key codec.Serde, choose operator.Partitioner) {
	p.b.placement.inputs[p.node] = &input{node: p.node, key: key, custom: choose != nil, rules: withInnerRules(key.Type, operator.NewRule(key, choose))}
}

// probe returns the check of a sample of the input, or nil.
func (in *input) probe(m *meeting) graph.Probe {
	if rule := m.reference.ruleFor(in.key.Type); rule != nil {
		return operator.Probe(&m.Meeting, rule, in.key)
	}
	return nil
}

func (in *input) internal() bool { return in.node.Source.Internal != nil }

// wraps reports whether the input's keys are the other's, with windows.
func (in *input) wraps(other *input) bool {
	return slices.ContainsFunc(in.rules[1:], func(r rule) bool { return r.key.Is(other.key.Type) })
}

// placedAs returns the input whose rules place this one's keys.
func (in *input) placedAs() *input {
	if in.anchor != nil {
		return in.anchor
	}
	return in
}

// surelyAlike reports whether two inputs are known to have one rule. Functions cannot be compared.
func (in *input) surelyAlike(other *input) bool {
	a, b := in.placedAs(), other.placedAs()
	return a == b || !a.custom && !b.custom && reflect.ValueOf(a.key.Serde).Comparable() && a.key.Serde == b.key.Serde
}

func withInnerRules(key *codec.Type, place operator.Rule) []rule {
	inner := innerType(key)
	if inner == nil {
		return []rule{{key, place}}
	}
	return append([]rule{{key, place}}, withInnerRules(inner, place.Through(func() func(ref) ref {
		windowed := key.New()
		return func(k ref) ref {
			inner.Copy(innerKey(windowed), k)
			return windowed
		}
	}))...)
}

// ruleFor returns the input's rule for keys of that type, or nil if its keys have nothing to do with those.
func (in *input) ruleFor(key *codec.Type) operator.Rule {
	for _, r := range in.placedAs().rules {
		if r.key.Is(key) {
			return r.place
		}
	}
	if inner := innerType(key); inner != nil {
		if place := in.ruleFor(inner); place != nil {
			return place.Through(func() func(ref) ref { return innerKey })
		}
	}
	return nil
}

// placer returns the input whose rule is known to place a store's keys, or nil. That of an outside
// topic is only a guess, unless the user has given it.
func (p *placement) placer(g *graph.Graph, spec *layout.Spec) *input {
	if _, sub := g.Store(spec.Name); sub == nil || p.byPartition[g.Nodes[spec.Node]] {
		return nil
	}
	inputs := p.above(g.Nodes[spec.Node])
	if i := slices.IndexFunc(inputs, func(in *input) bool { return in.internal() || in.custom }); i >= 0 {
		return inputs[i]
	}
	return nil
}

// guard returns the check of a node's input, or nil.
func (p *placement) guard(op *task.Op, n *graph.Node, key *codec.Type) func(ref) bool {
	if m := p.guarded[n]; m != nil {
		if rule := m.reference.ruleFor(key); rule != nil {
			return operator.Guard(op, &m.Meeting, rule)
		}
	}
	return nil
}

// guardStore checks the rows that a node's table starts with.
func (p *placement) guardStore(op *task.Op, n *graph.Node, spec *layout.Spec, key codec.Serde) {
	if m := p.scanned[n]; m != nil {
		if rule := m.reference.ruleFor(key.Type); rule != nil {
			operator.GuardStore(op, &m.Meeting, rule, spec, key)
		}
	}
}

// settle returns the last word on the partitions of an internal topic's keys, or nil.
func (p *placement) settle(op *task.Op, topic *graph.Internal) operator.Settler {
	in := p.inputs[topic.Reader]
	var own operator.Rule
	if in.anchor != nil {
		own = in.ruleFor(in.key.Type)
	}
	var rivals []operator.Rival
	for _, rival := range in.rivals {
		if rule := rival.ruleFor(in.key.Type); rule != nil {
			rivals = append(rivals, operator.Rival{Reader: rival.node, Rule: rule})
		}
	}
	if own == nil && rivals == nil {
		return nil
	}
	return operator.Settle(op, &in.meeting.Meeting, in.node, own, rivals)
}
