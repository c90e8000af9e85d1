package graph

import (
	"errors"
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// Finish checks the graph and splits it into sub-topologies, numbered by their first node.
// It returns every fault that it finds.
func (g *Graph) Finish() []error {
	sets := newSets(len(g.Nodes))
	for _, n := range g.Nodes {
		for _, p := range n.Parents {
			sets.join(n.ID, p.ID)
		}
		for _, spec := range n.Stores {
			sets.join(n.ID, spec.Node)
		}
	}
	g.Subs = nil
	subs := map[int]*Sub{}
	for _, n := range g.Nodes {
		sub := subs[sets.find(n.ID)]
		if sub == nil {
			sub = &Sub{ID: len(g.Subs)}
			subs[sets.find(n.ID)], g.Subs = sub, append(g.Subs, sub)
		}
		sub.Nodes = append(sub.Nodes, n)
		for _, spec := range n.Stores {
			if !slices.Contains(sub.Stores, spec) {
				sub.Stores = append(sub.Stores, spec)
			}
		}
	}
	return g.check()
}

func (g *Graph) check() []error {
	var errs []error
	if len(g.Subs) == 0 && len(g.Globals) == 0 {
		errs = append(errs, errors.New("the topology is empty: start it with From, FromTable or FromGlobal"))
	}
	owners := map[string]string{}
	claim := func(what, name, site, fix string) {
		if err := CheckName(name); err != nil {
			errs = append(errs, fmt.Errorf("%s: %s %w", site, what, err))
		} else if first, taken := owners[what+name]; taken {
			errs = append(errs, fmt.Errorf("%s: %s %q is already used at %s: %s", site, what, name, first, fix))
		}
		owners[what+name] = site
	}
	const rename = "give one of them another name"
	claimStore := func(spec *layout.Spec, site string) { claim("store", spec.Name, site, rename) }
	for _, sub := range g.Subs {
		for _, spec := range sub.Stores {
			claimStore(spec, g.Nodes[spec.Node].Site)
		}
	}
	for _, global := range g.Globals {
		claimStore(global.Spec, global.Site)
		if err := CheckName(global.Topic); err != nil {
			errs = append(errs, fmt.Errorf("%s: topic %w", global.Site, err))
		}
	}
	for _, n := range g.Nodes {
		switch {
		case n.Source != nil && n.Source.Internal != nil:
			claim("internal topic", n.Source.Internal.Suffix, n.Site, rename)
		case n.Source != nil:
			for _, topic := range n.Source.Topics {
				claim("input topic", topic, n.Site, "read it once, and use that stream or table twice")
			}
		case n.Sink != nil && n.Sink.Topic != "":
			if err := CheckName(n.Sink.Topic); err != nil {
				errs = append(errs, fmt.Errorf("%s: topic %w", n.Site, err))
			}
		}
	}
	return errs
}

// CheckName reports whether Kafka allows name as a topic's.
func CheckName(name string) error {
	if !record.LegalTopic(name) {
		return fmt.Errorf("name %q is not allowed: use 1 to 249 ASCII letters, digits, '.', '_' and '-'", name)
	}
	return nil
}

// sets is a union-find over small numbers.
type sets []int

func newSets(n int) sets {
	s := make(sets, n)
	for i := range s {
		s[i] = i
	}
	return s
}

func (s sets) find(i int) int {
	for s[i] != i {
		i = s[i]
	}
	return i
}

func (s sets) join(a, b int) {
	a, b = s.find(a), s.find(b)
	s[max(a, b)] = min(a, b)
}
