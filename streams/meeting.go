package streams

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// meeting is a set of sources whose equal keys must be in one task, through any chain of operators.
type meeting struct {
	operator.Meeting
	// sites are the calls of Copartition that bring different topics together.
	sites  [][]*graph.Node
	inputs []*input
	// reference has the rule by which keys are checked or compared.
	reference *input
}

// arrange decides how each meeting's internal topics are placed, and what its tasks check. It
// returns the mistakes that are certain whatever the topics hold.
func (p *placement) arrange(g *graph.Graph) (errs []error) {
	for _, m := range p.meetings(g) {
		errs = append(errs, p.anchorWindows(m)...)
		m.chooseReference()
		for _, n := range slices.Concat(m.sites...) {
			p.check(m, n, map[*graph.Node]bool{})
		}
	}
	return errs
}

// meetings joins the calls of Copartition that share a source.
func (p *placement) meetings(g *graph.Graph) []*meeting {
	var all []*meeting
	for _, nodes := range g.Meetings() {
		m := &meeting{sites: [][]*graph.Node{nodes}, inputs: p.above(nodes...)}
		if p.byPartition[nodes[0]] || !severalTopics(m.inputs) {
			continue
		}
		all = slices.DeleteFunc(all, func(earlier *meeting) bool {
			shared := slices.ContainsFunc(earlier.inputs, func(in *input) bool { return slices.Contains(m.inputs, in) })
			if shared {
				m.sites = slices.Concat(earlier.sites, m.sites)
				m.inputs = p.above(slices.Concat(m.sites...)...)
			}
			return shared
		})
		all = append(all, m)
	}
	return all
}

func severalTopics(inputs []*input) bool {
	return len(inputs) > 1 || len(inputs) == 1 && (len(inputs[0].node.Source.Topics) > 1 || inputs[0].node.Source.Pattern != nil)
}

// parents returns the nodes that decide which task a node's records are in.
func (p *placement) parents(n *graph.Node) []*graph.Node {
	if leader := p.follows[n]; leader != nil {
		return []*graph.Node{leader}
	}
	return n.Parents
}

// above returns the sources that decide which task the nodes' records are in.
func (p *placement) above(nodes ...*graph.Node) (inputs []*input) {
	for _, n := range reach(nodes, p.parents) {
		if in := p.inputs[n]; in != nil && p.follows[n] == nil {
			inputs = append(inputs, in)
		}
	}
	return inputs
}

// reach returns the nodes and all that next leads to from them, in the order in which they were added.
func reach(from []*graph.Node, next func(*graph.Node) []*graph.Node) (found []*graph.Node) {
	seen := map[*graph.Node]bool{}
	for queue := slices.Clone(from); len(queue) > 0; queue = queue[1:] {
		if n := queue[0]; !seen[n] {
			seen[n], found, queue = true, append(found, n), append(queue, next(n)...)
		}
	}
	slices.SortFunc(found, func(a, b *graph.Node) int { return a.ID - b.ID })
	return found
}

func children(n *graph.Node) (nodes []*graph.Node) {
	for _, e := range n.Children {
		nodes = append(nodes, e.To)
	}
	return nodes
}

// byAuthority returns the inputs with the innermost keys first, and among those the internal topics.
func (m *meeting) byAuthority() []*input {
	outside := func(in *input) int { return map[bool]int{false: 1}[in.internal()] }
	return slices.SortedStableFunc(slices.Values(m.inputs), func(a, b *input) int {
		return cmp.Or(len(a.rules)-len(b.rules), outside(a)-outside(b))
	})
}

// anchorWindows has an internal topic of windowed keys placed by their inner keys, if it meets a
// windowed aggregate, which sits where those do. All others stay placed by the whole key, since state
// that Java or an earlier release wrote is.
func (p *placement) anchorWindows(m *meeting) (errs []error) {
	candidates := m.byAuthority()
	for _, in := range m.inputs {
		in.meeting = m
		i := slices.IndexFunc(candidates, in.wraps)
		if i < 0 || !in.internal() || in.custom {
			continue
		}
		in.anchor = candidates[i]
		if n := p.bystander(m, in); n != nil {
			errs = append(errs, fmt.Errorf("%s: %s: the topic %s must be placed by the key without its window, to meet a windowed aggregate in %s, but the state of %s is placed by the whole key: "+
				"use the stream from before that topic for one of the two, so that each has its own", in.node.Site, in.node.Kind, in.node.Topics(), m.sites[0][0].Label(), n.Label()))
		}
	}
	return errs
}

// bystander returns a node that keeps state from the input which owes nothing to the meeting.
func (p *placement) bystander(m *meeting, in *input) *graph.Node {
	before := reach(slices.Concat(m.sites...), p.parents)
	var results []*graph.Node
	for _, site := range m.sites {
		results = append(results, children(site[0])...)
	}
	after := reach(results, children)
	for _, n := range reach([]*graph.Node{in.node}, children) {
		owner := slices.ContainsFunc(n.Stores, func(spec *layout.Spec) bool { return spec.Node == n.ID })
		// A table's rows are checked when its task starts, but nothing is known of a processor's.
		if owner && !slices.Contains(after, n) && (!slices.Contains(before, n) || n.Processor) {
			return n
		}
	}
	return nil
}

func (m *meeting) chooseReference() {
	inputs := m.byAuthority()
	m.Operator, m.Windowed, m.reference = m.sites[0][0], map[*graph.Node]layout.WindowedKeys{}, inputs[0]
	for _, in := range inputs {
		m.Sources = append(m.Sources, in.node)
		m.Windowed[in.node], _ = in.key.Serde.(layout.WindowedKeys)
	}
	if i := slices.IndexFunc(inputs, (*input).internal); i >= 0 {
		m.reference, m.Lead, m.Custom = inputs[i], inputs[i].node, inputs[i].placedAs().custom
		return
	}
	if !slices.ContainsFunc(inputs, func(in *input) bool { return !in.surelyAlike(m.reference) }) {
		return
	}
	// A serde may register its schema for the topic that it is told, so that must be one with such keys.
	for _, n := range reach(m.Sources, children) {
		for _, spec := range n.Stores {
			if m.Recode == nil && slices.ContainsFunc(inputs, func(in *input) bool { return in.key.Type.String() == spec.KeyType }) {
				m.Recode = spec
			}
		}
	}
}

// check sets up the checks of what reaches n. Each is as far upstream as all records still go on to
// the meeting: early enough to come before any effect, and late enough to raise no false alarm.
func (p *placement) check(m *meeting, n *graph.Node, seen map[*graph.Node]bool) {
	if seen[n] {
		return
	}
	seen[n] = true
	// A topic with the default rule needs no check against itself. Any other may hold records from
	// before its rule was given.
	doubtful := func(in *input) bool {
		return !in.internal() || in.custom || in.anchor != nil || !in.surelyAlike(m.reference)
	}
	if slices.ContainsFunc(m.inputs, doubtful) {
		p.scanned[n] = m
	}
	for _, parent := range p.parents(n) {
		in := p.inputs[parent]
		if p.follows[parent] != nil || (in == nil && !p.sifts[parent]) {
			p.check(m, parent, seen)
			continue
		}
		if slices.ContainsFunc(p.above(parent), doubtful) {
			p.guarded[n] = m
		}
		switch {
		case in == nil:
		case in.internal():
			in.rivals = slices.DeleteFunc(slices.Clone(m.inputs), func(other *input) bool { return !other.internal() || in.surelyAlike(other) })
		default:
			parent.Source.Probe = in.probe(m)
		}
	}
}
