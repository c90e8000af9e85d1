package main

import "github.com/freshet-go/freshet/internal/determinism/model"

// These moves add the operators that take their records in order of time.

func (g *generator) sorting(op model.Op, stream int) model.Node {
	return model.Node{Op: op, In: in(stream), Grace: g.grace(stream), ByValue: g.chance(2)}
}

func (g *generator) keyTimer() int {
	n := g.sorting(model.KeyTimer, g.partitioned())
	n.Span = g.span(1, 12)
	return g.add(n)
}

// sortByTime is followed by a fold that depends on the order.
func (g *generator) sortByTime() int {
	return g.add(model.Node{Op: model.Aggregate, In: in(g.add(g.sorting(model.SortByTime, g.stream()))), Fold: model.Chain})
}

func (g *generator) detect() int { return g.detectIn(g.stream()) }

func (g *generator) detectIn(stream int) int {
	n := g.sorting(model.Detect, stream)
	n.Span, n.Pattern = g.span(1, g.ticks/2), g.pattern()
	id := g.add(n)
	g.add(model.Node{Op: model.Timeouts, In: in(id)})
	return id
}

func (g *generator) pattern() (p model.Pattern) {
	for i := range g.between(1, 4) {
		step := model.Step{Min: 1, Max: 1, Odds: g.between(2, 5), Where: g.chance(5)}
		if i > 0 {
			step.Link = oneOf(g, model.Next, model.FollowedBy, model.FollowedBy, model.NotFollowedBy)
		}
		if step.Link == model.NotFollowedBy {
			step.Min, step.Max, step.Odds = 0, 0, g.between(1, 2)
		} else if g.chance(2) {
			step.Min, step.Consecutive = int(g.between(max(0, 1-i), 2)), g.chance(3)
			step.Max = oneOf(g, max(1, step.Min), step.Min+2, model.Many)
		}
		if p.Steps = append(p.Steps, step); step.Min > 0 && g.chance(5) {
			p.SkipTo = len(p.Steps)
		}
	}
	p.SkipPastLast = p.SkipTo == 0 && g.chance(3)
	return p
}
