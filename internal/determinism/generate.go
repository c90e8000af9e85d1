package main

import (
	"math/rand/v2"
	"slices"

	"github.com/freshet-go/freshet/internal/determinism/model"
)

const (
	// none is the number of a node that could not be added. Adding one that reads it gives none too.
	none = -1
	// maxRecords keeps chains of joins and sliding windows from growing without bound.
	maxRecords = 400
)

// generator grows a topology at random. It proposes nodes, and the model refuses those that have
// no one right result.
type generator struct {
	*rand.Rand
	m *model.Model
	// The input covers that many ticks from start.
	start, tick, ticks int64
	// disorder is that of the topics which are not in order.
	disorder int64
	keys     int64
}

// generate returns the topology with that number, with its input and results.
func generate(seed uint64, number int) *model.Model {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, uint64(number)))}
	g.start, g.tick, g.ticks = oneOf[int64](g, 0, 1_700_000_040_000), oneOf[int64](g, 1, 10, 1000, 60_000), g.between(20, 150)
	if g.chance(5) { // Hours, across a change of the clocks.
		g.start, g.tick = model.Autumn-g.between(0, g.ticks)*model.Hour, model.Hour
	}
	g.disorder, g.keys = g.between(0, 6)*g.tick, g.between(2, 9)
	g.m = &model.Model{End: g.start + g.ticks*g.tick}
	g.input(model.From)
	for size := int(g.between(8, 36)); len(g.m.Nodes) < size; {
		// Insisting on a move gives those that are often refused their share.
		move := oneOf(g, moves...)
		for try := 0; try < 6 && !g.attempt(move); try++ {
			continue
		}
	}
	return g.m
}

// attempt keeps all the nodes of a move or none. It seldom keeps one that gives nothing.
func (g *generator) attempt(move func(*generator) int) bool {
	before := len(g.m.Nodes)
	if id := move(g); id != none && (len(g.m.Results[id].Records) > 0 || g.chance(30)) {
		return true
	}
	g.m.Truncate(before)
	return false
}

func (g *generator) add(n model.Node) int {
	id := len(g.m.Nodes)
	if n.Salt = g.Int64(); id == model.MaxNodes || slices.Contains(n.In, none) || g.m.Add(n) != nil {
		return none
	}
	if len(g.m.Results[id].Records) > maxRecords {
		g.m.Truncate(id)
		return none
	}
	return id
}

// pick returns a node of a sort. It favours those behind the most topics, and then the newest.
func (g *generator) pick(sort model.Sort) int {
	var ids []int
	for id, r := range slices.Backward(g.m.Results) {
		if r.Sort == sort {
			ids = append(ids, id)
		}
	}
	if !g.chance(3) {
		slices.SortStableFunc(ids, func(a, b int) int { return g.m.Results[b].Depth - g.m.Results[a].Depth })
	}
	for i, id := range ids {
		if i == len(ids)-1 || !g.chance(3) {
			return id
		}
	}
	return none
}

// stream returns a stream, often with a new key.
func (g *generator) stream() int {
	id := g.pick(model.Stream)
	if !g.m.Results[id].Scattered && g.chance(2) {
		return g.rekey(id)
	}
	return id
}

// otherStream is for an operator's second input.
func (g *generator) otherStream() int {
	if g.chance(2) {
		return g.stream()
	}
	return g.newStream()
}

func (g *generator) newStream() int {
	id := g.input(model.From)
	if g.chance(3) {
		return g.rekey(id)
	}
	return id
}

func (g *generator) table() int {
	if id := g.pick(model.Table); id != none && !g.chance(4) {
		return id
	}
	return g.input(model.FromTable)
}

// needs returns the least grace for an operator that reads those nodes.
func (g *generator) needs(in ...int) (grace int64) {
	for _, id := range in {
		if id != none {
			grace = max(grace, g.m.Results[id].Disorder)
		}
	}
	return grace
}

// grace is mostly the least that will do.
func (g *generator) grace(in ...int) int64 { return g.needs(in...) + oneOf(g, 0, 0, 0, g.span(1, 4)) }

func (g *generator) span(least, most int64) int64 { return g.between(least, most) * g.tick }

func (g *generator) between(least, most int64) int64 { return least + g.Int64N(most-least+1) }

// chance is true one time in n.
func (g *generator) chance(n int) bool { return g.IntN(n) == 0 }

func oneOf[T any](r interface{ IntN(int) int }, choices ...T) T { return choices[r.IntN(len(choices))] }
