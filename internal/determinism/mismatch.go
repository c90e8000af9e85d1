package main

import (
	"fmt"
	"io"
	"slices"

	"github.com/freshet-go/freshet/internal/determinism/model"
)

// mismatch is a run whose results are not the model's.
type mismatch struct {
	topology    int
	m           *model.Model
	schedule    schedule
	differences []string
}

// shrink removes nodes and records while some schedule like the first still gives a difference.
func (f *mismatch) shrink(watermarks bool) {
	const tries = 4
	budget := 1500 // runs
	keep := func(nodes []model.Node) bool {
		m, err := model.Of(nodes, f.m.End)
		if err != nil || !slices.ContainsFunc(nodes, func(n model.Node) bool { return n.Op == model.From || n.Op == model.FromTable }) {
			return false
		}
		s := f.schedule
		for try := 0; try < tries && budget > 0 && f.differences[0] != hung; try++ {
			budget--
			if differences := run(m, s, watermarks); len(differences) > 0 {
				f.m, f.schedule, f.differences = m, s, differences
				return true
			}
			s.Shuffle++
		}
		return false
	}
	// The first node that differs needs only those upstream of it.
	var first int
	if _, err := fmt.Sscanf(f.differences[0], "n%d", &first); err == nil {
		keep(only(f.m.Nodes, first))
	}
	for range 2 {
		for id := range slices.Backward(f.m.Nodes) {
			if f.m.Nodes[id].Op != "" && !keep(without(f.m.Nodes, id)) && f.canBypass(id) {
				keep(bypassing(f.m.Nodes, id))
			}
		}
		for id := range f.m.Nodes {
			for size := len(f.m.Nodes[id].Records); size > 0; size /= 2 {
				for end := len(f.m.Nodes[id].Records); end > 0; end -= size {
					nodes := slices.Clone(f.m.Nodes)
					nodes[id].Records = slices.Delete(slices.Clone(nodes[id].Records), max(0, end-size), end)
					keep(nodes)
				}
			}
		}
	}
}

// only removes all but a node and those that feed it.
func only(nodes []model.Node, id int) []model.Node {
	kept := make([]model.Node, len(nodes))
	kept[id] = nodes[id]
	for i := id; i >= 0; i-- {
		for _, in := range kept[i].In {
			kept[in] = nodes[in]
		}
	}
	return kept
}

// without removes a node and all that follow from it.
func without(nodes []model.Node, id int) []model.Node {
	nodes = slices.Clone(nodes)
	for i, n := range nodes {
		if i == id || slices.ContainsFunc(n.In, func(in int) bool { return nodes[in].Op == "" }) {
			nodes[i] = model.Node{}
		}
	}
	return nodes
}

// canBypass reports whether a node's readers could read its first input instead.
func (f *mismatch) canBypass(id int) bool {
	n := f.m.Nodes[id]
	return len(n.In) > 0 && n.Op != model.Branch && n.Op != model.Detect && f.m.Results[id].Sort == f.m.Results[n.In[0]].Sort
}

func bypassing(nodes []model.Node, id int) []model.Node {
	nodes = slices.Clone(nodes)
	for i := range nodes {
		nodes[i].In = slices.Clone(nodes[i].In)
		for j, in := range nodes[i].In {
			if in == id {
				nodes[i].In[j] = nodes[id].In[0]
			}
		}
	}
	nodes[id] = model.Node{}
	return nodes
}

func (f *mismatch) print(w io.Writer) {
	fmt.Fprintf(w, "\nMISMATCH in topology %d, shrunk, under %+v\n", f.topology, f.schedule)
	for id, n := range f.m.Nodes {
		if n.Op != "" {
			fmt.Fprintf(w, "  n%d = %s\n", id, n)
		}
	}
	for i, instalment := range f.schedule.split(f.m) {
		if len(instalment) > 0 {
			fmt.Fprintf(w, "Input, instalment %d:\n", i)
		}
		for _, m := range instalment {
			fmt.Fprintf(w, "  n%d: %s\n", m.node, m.Record)
		}
	}
	fmt.Fprintln(w, "Differences:")
	for _, line := range f.differences {
		fmt.Fprintln(w, " ", line)
	}
}
