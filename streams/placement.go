package streams

import (
	"reflect"
	"slices"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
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

// sifting marks a node that can leave records out.
func sifting(p port) port {
	p.b.placement.sifts[p.node] = true
	return p
}

// input is a source, with its key type hidden.
type input struct {
	node    *graph.Node
	keyType string
	serde   any
	custom  bool
	// rules has an operator.Rule for the key type, and then one for each key within a Windowed one.
	// For an outside topic they are only what the default would be.
	rules []any
	probe func(*meeting) graph.Probe

	meeting *meeting
	// anchor, if set, has the inner keys of this topic's windowed ones, which are placed by its rule.
	anchor *input
	// rivals are the internal topics whose rules this one's writer compares with its own.
	rivals []*input
}

// placeBy records how a source's keys are placed. choose is nil for the default.
func placeBy[K any](p port, key serde.Serde[K], choose func(K, int32) int32) {
	p.b.placement.inputs[p.node] = &input{
		node: p.node, keyType: reflect.TypeFor[K]().String(), serde: key, custom: choose != nil, rules: withInnerRules(operator.NewRule(key, choose)),
		probe: func(m *meeting) graph.Probe {
			if rule := ruleOf[K](m.reference); rule != nil {
				return operator.Probe(&m.Meeting, rule, key)
			}
			return nil
		},
	}
}

func (in *input) internal() bool { return in.node.Source.Internal != nil }

// wraps reports whether the input's keys are the other's, with windows.
func (in *input) wraps(other *input) bool {
	return slices.ContainsFunc(in.rules[1:], func(rule any) bool { return reflect.TypeOf(rule) == reflect.TypeOf(other.rules[0]) })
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
	return a == b || !a.custom && !b.custom && reflect.ValueOf(a.serde).Comparable() && a.serde == b.serde
}

// windowedKey is a Windowed type W, whose methods know its inner type.
type windowedKey[W any] interface {
	innerRules(operator.Rule[W]) []any
	ruleByInner(*input) operator.Rule[W]
}

//nolint:unused // It implements windowedKey.
func (Windowed[K]) innerRules(rule operator.Rule[Windowed[K]]) []any {
	return withInnerRules(operator.Through(rule, func(k K) Windowed[K] { return Windowed[K]{Key: k} }))
}

//nolint:unused // It implements windowedKey.
func (Windowed[K]) ruleByInner(in *input) operator.Rule[Windowed[K]] {
	if rule := ruleOf[K](in); rule != nil {
		return operator.Through(rule, func(w Windowed[K]) K { return w.Key })
	}
	return nil
}

func withInnerRules[K any](rule operator.Rule[K]) []any {
	if w, ok := any(*new(K)).(windowedKey[K]); ok {
		return append([]any{rule}, w.innerRules(rule)...)
	}
	return []any{rule}
}

// ruleOf returns an input's rule for keys of type K, or nil if its keys have nothing to do with those.
func ruleOf[K any](in *input) operator.Rule[K] {
	for _, rule := range in.placedAs().rules {
		if typed, ok := rule.(operator.Rule[K]); ok {
			return typed
		}
	}
	if w, ok := any(*new(K)).(windowedKey[K]); ok {
		return w.ruleByInner(in)
	}
	return nil
}

// guard returns the check of a node's input, or nil.
func guard[K any](p *placement, op *task.Op, n *graph.Node) func(K) bool {
	if m := p.guarded[n]; m != nil {
		if rule := ruleOf[K](m.reference); rule != nil {
			return operator.Guard(op, &m.Meeting, rule)
		}
	}
	return nil
}

// guardStore checks the rows that a node's table starts with.
func guardStore[K any](p *placement, op *task.Op, n *graph.Node, spec *layout.Spec, key serde.Serde[K]) {
	if m := p.scanned[n]; m != nil {
		if rule := ruleOf[K](m.reference); rule != nil {
			operator.GuardStore(op, &m.Meeting, rule, spec, key)
		}
	}
}

// settle returns the last word on the partitions of an internal topic's keys, or nil.
func settle[K any](p *placement, op *task.Op, topic *graph.Internal) func(K, int32, int32) (int32, bool) {
	in := p.inputs[topic.Reader]
	var own operator.Rule[K]
	if in.anchor != nil {
		own = ruleOf[K](in)
	}
	var rivals []operator.Rival[K]
	for _, rival := range in.rivals {
		if rule := ruleOf[K](rival); rule != nil {
			rivals = append(rivals, operator.Rival[K]{Reader: rival.node, Rule: rule})
		}
	}
	if own == nil && rivals == nil {
		return nil
	}
	return operator.Settle(op, &in.meeting.Meeting, in.node, own, rivals)
}
