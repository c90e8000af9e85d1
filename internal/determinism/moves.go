package main

import "github.com/freshet-go/freshet/internal/determinism/model"

// moves each add an operator with whatever it needs, and return the last node. One that is listed
// twice comes twice as often.
var moves = []func(*generator) int{
	(*generator).stateless, (*generator).stateless, (*generator).repartition, (*generator).merge,
	(*generator).deduplicate, (*generator).timer, (*generator).toTable, (*generator).aggregate,
	(*generator).window, (*generator).window, (*generator).window, (*generator).joinWindows, (*generator).late,
	(*generator).joinStreams, (*generator).joinStreams, (*generator).joinGlobal,
	(*generator).lookup, (*generator).lookup, (*generator).lookupVersions, (*generator).lookupInOrder,
	(*generator).mapTable, (*generator).joinTables, (*generator).joinForeign, (*generator).regroup,
	(*generator).keyTimer, (*generator).sortByTime, (*generator).detect, (*generator).top,
}

func in(ids ...int) []int { return ids }

func (g *generator) rekey(id int) int {
	op := oneOf(g, model.SelectKey, model.RotateKey, model.RotateKey, model.Map, model.FlatMap)
	return g.add(model.Node{Op: op, In: in(id), Keys: g.keys})
}

func (g *generator) stateless() int {
	op := oneOf(g, model.Filter, model.Branch, model.Peek, model.MapValues, model.MapAsync, model.FlatMapValues, model.MapHeaders)
	id := g.add(model.Node{Op: op, In: in(g.pick(model.Stream))})
	if op == model.Branch {
		return g.add(model.Node{Op: model.Rest, In: in(id)})
	}
	return id
}

func (g *generator) repartition() int {
	if g.chance(2) {
		return g.add(model.Node{Op: model.Through, In: in(g.stream())})
	}
	return g.add(model.Node{Op: model.Repartition, In: in(g.stream()), Partitions: oneOf(g, 0, 0, 0, 1, 6)})
}

func (g *generator) merge() int {
	return g.add(model.Node{Op: model.Merge, In: in(g.stream(), g.otherStream())})
}

func (g *generator) deduplicate() int {
	id := g.stream()
	if g.chance(2) { // Records of one key and time become copies.
		id = g.add(model.Node{Op: model.MapValues, In: in(id), Values: oneOf[int64](g, 1, 1, 5)})
	}
	return g.add(model.Node{Op: model.Deduplicate, In: in(id), ByValue: g.chance(2), Span: g.needs(id) + oneOf(g, 1, g.tick, g.span(1, 10))})
}

// partitioned returns a stream with equal keys in one task.
func (g *generator) partitioned() int {
	id := g.stream()
	if id != none && g.m.Results[id].Scattered {
		id = g.add(model.Node{Op: model.Repartition, In: in(id)})
	}
	return id
}

func (g *generator) timer() int {
	id := g.partitioned()
	return g.add(model.Node{Op: model.Timer, In: in(id), Span: g.span(1, 10), Grace: g.grace(id)})
}

func (g *generator) timeToLive() int64 { return oneOf(g, g.span(1, 12), g.span(1, g.ticks)) }

func (g *generator) tableOptions(n *model.Node, disorder int64) {
	switch g.IntN(6) {
	case 0:
		n.Versioned, n.History = true, oneOf(g, disorder, g.disorder)
	case 1:
		n.TTL = g.timeToLive()
	case 2:
		n.WithoutCache = true
	}
}

func (g *generator) toTable() int { return g.tableOf(g.stream()) }

func (g *generator) tableOf(stream int) int {
	n := model.Node{Op: model.ToTable, In: in(stream)}
	g.tableOptions(&n, g.needs(stream))
	return g.add(n)
}

// grouping returns an aggregate of a stream, or a cogroup of it and others.
func (g *generator) grouping(stream int) model.Node {
	n := model.Node{Op: model.Aggregate, In: in(stream), Fold: oneOf(g, model.Count, model.Reduce, model.Sum), WithoutCache: g.chance(6)}
	if g.chance(4) {
		n.Op, n.Fold = model.Cogroup, model.Sum
		for range g.between(1, 2) {
			n.In = append(n.In, g.otherStream())
		}
	}
	n.Merges = n.Op == model.Aggregate && n.Fold == model.Sum && g.chance(2)
	return n
}

func (g *generator) aggregate() int { return g.aggregateOf(g.stream()) }

func (g *generator) aggregateOf(stream int) int {
	n := g.grouping(stream)
	if n.Fold != model.Sum || n.Merges {
		n.Combine = g.chance(2)
	} else if n.Op == model.Aggregate && g.chance(2) {
		n.Fold = model.Chain
	}
	if g.chance(4) {
		n.TTL = g.timeToLive()
	}
	return g.add(n)
}

func (g *generator) windows(streams ...int) model.Windows {
	w := model.Windows{Shape: oneOf(g, model.Tumbling, model.Hopping, model.Sliding, model.Sessions, model.Custom), Size: g.span(1, 12), Grace: g.grace(streams...)}
	if g.tick == model.Hour && g.chance(2) {
		w.Shape, w.Size = model.Daily, 25*model.Hour
	}
	if w.Shape == model.Hopping || w.Shape == model.Custom {
		w.Advance = g.span(1+w.Size/g.tick/5, w.Size/g.tick)
	}
	return w
}

func (g *generator) window() int {
	n := g.grouping(g.stream())
	n.Windows = g.windows(n.In...)
	n.Combine = (n.Fold != model.Sum || n.Merges) && hasPanes(n.Windows) && g.chance(2)
	id := g.add(n)
	if g.chance(3) {
		return g.results(model.UntilClosed, g.maybeMapped(id))
	}
	return g.results(model.Final, id)
}

func hasPanes(w model.Windows) bool { return w.Shape != model.Sliding && w.Shape != model.Sessions }

func (g *generator) top() int {
	n := model.Node{Op: model.Aggregate, In: in(g.stream()), Fold: oneOf(g, model.Top, model.Top, model.Distinct, model.Median), N: int(g.between(1, 4)), WithoutCache: g.chance(6)}
	if g.chance(2) {
		n.Combine = g.chance(2)
		return g.add(n)
	}
	n.Windows = g.windows(n.In...)
	n.Combine = hasPanes(n.Windows) && g.chance(2)
	return g.results(model.UntilClosed, g.add(n))
}

func (g *generator) maybeMapped(table int) int {
	if g.chance(4) {
		return g.add(model.Node{Op: oneOf(g, model.FilterTable, model.MapTable), In: in(table)})
	}
	return table
}

// results takes a windowed table's final results back to the usual keys.
func (g *generator) results(op model.Op, table int) int {
	id := g.add(model.Node{Op: op, In: in(table)})
	return g.add(model.Node{Op: oneOf(g, model.RotateKey, model.RotateKey, model.SelectKey), In: in(id), Keys: g.keys})
}

func (g *generator) anyJoin() model.Join { return oneOf(g, model.Inner, model.Left, model.Outer) }

func (g *generator) innerOrLeft() model.Join { return oneOf(g, model.Inner, model.Left) }

func (g *generator) joinWindows() int {
	left, right := g.grouping(g.stream()), g.grouping(g.otherStream())
	left.Windows = g.windows(append(left.In, right.In...)...)
	right.Windows = left.Windows
	sides := in(g.maybeMapped(g.add(left)), g.maybeMapped(g.add(right)))
	return g.results(model.UntilClosed, g.add(model.Node{Op: model.JoinTables, In: sides, Join: g.anyJoin()}))
}

// late gives a single partition too little grace, or any stream enough.
func (g *generator) late() int {
	n := model.Node{Op: model.Aggregate, Fold: oneOf(g, model.Count, model.Sum)}
	if g.chance(2) {
		n.In = in(g.stream())
		n.Windows = g.windows(n.In...)
		id := g.add(n)
		g.add(model.Node{Op: model.Late, In: in(id)})
		return id
	}
	disorder := g.span(3, 8)
	n.In = in(g.add(model.Node{Op: model.From, Partitions: 1, Disorder: disorder, Records: g.records(disorder, 0, g.ticks, false)}))
	n.Windows = g.windows()
	id := g.add(n)
	g.results(model.Final, id)
	return g.add(model.Node{Op: model.Late, In: in(id)})
}

func (g *generator) joinStreams() int {
	n := model.Node{Op: model.JoinStreams, In: in(g.stream(), g.otherStream()), Join: g.anyJoin(), Before: g.span(0, 5), After: g.span(0, 5)}
	switch n.Grace = g.grace(n.In...); g.IntN(6) {
	case 0:
		n.Before = -g.span(0, n.After/g.tick)
	case 1:
		n.After = -g.span(0, n.Before/g.tick)
	}
	return g.add(n)
}

func (g *generator) joinGlobal() int {
	return g.add(model.Node{Op: model.JoinGlobal, In: in(g.stream(), g.input(model.FromGlobal)), Join: g.innerOrLeft(), Keys: g.keys})
}

// lookup has the newest stream look up a new table, or a new stream the newest table.
func (g *generator) lookup() int {
	if g.chance(2) {
		return g.join(g.newStream(), g.table())
	}
	stream := g.stream()
	switch g.IntN(3) {
	case 0:
		return g.join(stream, g.input(model.FromTable))
	case 1:
		return g.join(stream, g.tableOf(g.newStream()))
	}
	return g.join(stream, g.aggregateOf(g.newStream()))
}

func (g *generator) lookupVersions() int {
	stream, updates := g.stream(), g.newStream()
	if g.chance(3) {
		stream, updates = updates, stream
	}
	table := g.add(model.Node{Op: model.ToTable, In: in(updates), Versioned: true, History: g.grace(stream, updates)})
	return g.join(stream, g.maybeMapped(table))
}

// lookupInOrder reads both sides straight from topics in order, where a plain table is exact too.
func (g *generator) lookupInOrder() int {
	input := func(deletes bool) int {
		return g.add(model.Node{Op: model.From, Records: g.records(0, 0, g.ticks, deletes)})
	}
	table := g.maybeMapped(oneOf(g, g.tableOf, g.aggregateOf)(input(true)))
	if g.chance(3) {
		table = g.add(model.Node{Op: model.Materialize, In: in(table)})
	}
	return g.join(input(false), table)
}

// join adds a lookup. Where the table could be ahead, it lets through only the records whose rows
// have settled.
func (g *generator) join(stream, table int) int {
	if stream == none || table == none {
		return none
	}
	n, rows := model.Node{Op: model.Lookup, In: in(stream, table), Join: g.innerOrLeft()}, g.m.Results[table]
	if rows.Versioned && (rows.Disorder > 0 || g.chance(3)) {
		n.JoinGrace, n.Grace = true, oneOf(g, g.needs(stream, table), rows.History)
	}
	if id := g.add(n); id != none || (rows.Versioned && !rows.Held) {
		return id
	}
	cutoffs := map[string]int64{}
	for _, r := range g.m.Results[stream].Records {
		cutoffs[r.Key] = rows.Settled(r.Key)
	}
	n.In = in(g.add(model.Node{Op: model.Gate, In: in(stream), Cutoffs: cutoffs}), table)
	return g.add(n)
}

func (g *generator) mapTable() int {
	n := model.Node{Op: oneOf(g, model.FilterTable, model.MapTable, model.Materialize, model.Suppress, model.TableThrough), In: in(g.table())}
	if n.Op == model.Suppress {
		n.Span, n.Buffer = g.span(0, 10), oneOf(g, 0, 0, 2)
	}
	return g.add(n)
}

func (g *generator) joinTables() int {
	id := g.add(model.Node{Op: model.JoinTables, In: in(g.table(), g.table()), Join: g.anyJoin()})
	if g.chance(2) {
		return g.add(model.Node{Op: model.Materialize, In: in(id)})
	}
	return id
}

func (g *generator) joinForeign() int {
	return g.add(model.Node{Op: model.JoinForeign, In: in(g.table(), g.table()), Join: g.innerOrLeft(), Keys: g.keys, WithoutCache: g.chance(6)})
}

func (g *generator) regroup() int {
	fold := oneOf(g, model.Count, model.Reduce, model.Sum, model.Top, model.Distinct, model.Median)
	return g.add(model.Node{Op: model.Regroup, In: in(g.table()), Fold: fold, N: int(g.between(1, 4)), Keys: g.between(1, g.keys)})
}
