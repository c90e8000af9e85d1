package main

import (
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/determinism/model"
)

// input adds a node that reads a new topic, and returns its number.
func (g *generator) input(op model.Op) int {
	n := model.Node{Op: op, Disorder: oneOf(g, 0, g.disorder)}
	if op != model.FromGlobal && g.chance(6) {
		n.Partitions = oneOf(g, 1, 1, 2, 7)
	}
	from, until := int64(0), g.ticks
	switch {
	case op == model.FromTable && g.chance(2), g.chance(8):
		until = g.between(1, g.ticks/2)
	case g.chance(8):
		from = g.between(0, g.ticks-1)
	}
	n.Records = g.records(n.Disorder, from, until, op != model.From)
	if op == model.FromTable {
		g.tableOptions(&n, n.Disorder)
	}
	return g.add(n)
}

// records makes a topic's records, in the order sent. Their times are whole ticks, so that many are
// equal or at a window's edge. Any partition's share of them is within the disorder too.
func (g *generator) records(disorder, from, until int64, deletes bool) (records []model.Record) {
	sent := make([]int64, g.between(15, 70))
	if g.chance(40) {
		sent = sent[:g.between(0, 2)]
	}
	for i := range sent {
		sent[i] = g.start + g.between(from, until)*g.tick
	}
	slices.Sort(sent)
	nulls, copies := g.chance(3), g.chance(3)
	// Some keys stop early, so that their partitions fall silent while others go on.
	quietKeys, quietFrom := g.between(0, g.keys-1)*g.between(0, 1), g.between(0, int64(len(sent)))
	for i, at := range sent {
		firstKey := int64(0)
		if int64(i) >= quietFrom {
			firstKey = quietKeys
		}
		behind := oneOf(g, 0, disorder, g.between(0, disorder/g.tick)*g.tick)
		r := model.Record{Key: model.KeyName(g.between(firstKey, g.keys-1)), Value: g.between(0, 999), Time: max(0, at-behind), Sent: at}
		if !g.chance(4) {
			r.Header = fmt.Sprint("h", i)
		}
		if nulls && g.chance(10) {
			r.Key = ""
		}
		if (nulls || deletes) && g.chance(8) {
			r.Value, r.Null = 0, true
		}
		if records = append(records, r); copies && g.chance(4) {
			again := records[g.between(max(0, int64(len(records))-4), int64(len(records))-1)]
			if again.Sent = at; at-again.Time <= disorder {
				records = append(records, again)
			}
		}
	}
	return records
}
