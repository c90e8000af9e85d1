package main

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strconv"
)

const maxInputs = 40

// keys has one that is a prefix of another, an empty one and one that is not ASCII.
var keys = []string{"a", "b", "c", "ab", "d", "", "é"}

// generator draws one case. Its habits are drawn first, so that cases differ in kind: some are
// in order and some are chaotic, some have one hot key and some have many nulls.
type generator struct {
	*rand.Rand
	params
	// unit stretches the case, so that it also crosses the segments of both sides' stores.
	unit int64
	keys int
	// Chances, in percent.
	hot, nullKey, nullValue, disorder, edge int

	times []int64
	now   int64
}

// generate returns a topology's case of that number. It depends on nothing else but the seed.
func generate(t topology, seed string, number int) testCase {
	g := &generator{Rand: rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Appendf(nil, "%s/%s/%d", seed, t.name, number))))}
	g.unit = pick[int64](g, 1, 1, 1, 1, 500, 20_000)
	size := pick[int64](g, 1, 2, 3, 5, 10, 10, 12)
	g.params = params{
		Size: size * g.unit, Advance: (1 + (size-1)/4 + g.Int64N(size-(size-1)/4)) * g.unit,
		After: pick[int64](g, 0, 1, 4, 10, 20) * g.unit, Grace: pick[int64](g, 0, 0, 1, 3, 10, 30) * g.unit, Limit: 1 + g.IntN(4),
	}
	g.keys, g.hot = 1+g.IntN(len(keys)), pick(g, 0, 0, 70)
	g.nullKey, g.nullValue = pick(g, 0, 5, 15), pick(g, 0, 10, 30)
	g.disorder, g.edge = pick(g, 0, 15, 40), pick(g, 10, 30, 60)
	g.now = pick(g, 0, 0, 100*g.unit, 1_700_000_000_000)
	g.times = []int64{g.now}

	c := testCase{Topology: t.name, Params: g.params}
	for n := 1 + max(g.IntN(maxInputs), g.IntN(maxInputs)); len(c.Inputs) < n; {
		i := len(c.Inputs)
		in := input{Topic: string(pick(g, []rune(t.reads)...)), Key: g.key(), Value: g.value(i, c.Inputs), Time: g.time(), Headers: g.headers(i)}
		if g.chance(20) {
			in.Pause = pick(g, 1, g.Size-1, g.Size, 3*g.Size+1)
		}
		if c.Inputs = append(c.Inputs, in); t.omit != nil && t.omit(c, i) {
			c.Inputs = c.Inputs[:i]
		}
	}
	return c
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func (g *generator) key() *string {
	switch {
	case g.chance(g.nullKey):
		return nil
	case g.chance(g.hot):
		return new(keys[0])
	}
	return new(keys[g.IntN(g.keys)])
}

// value is mostly a letter, which is its foreign key (see ref), and its input's number.
func (g *generator) value(number int, earlier []input) *string {
	switch {
	case g.chance(g.nullValue):
		return nil
	case g.chance(2):
		return new("")
	case len(earlier) > 0 && g.chance(10):
		return pick(g, earlier...).Value
	}
	return new(pick(g, "a", "a", "a", "b", "b", "c", "-") + strconv.Itoa(number))
}

func (g *generator) time() int64 {
	var t int64
	switch {
	case g.chance(g.edge):
		t = g.onEdge()
	case g.chance(g.disorder):
		t = g.now - g.Int64N(2*g.Size+g.Grace+2)
	case g.chance(20):
		t = g.times[len(g.times)-1]
	case g.chance(4):
		t = g.now + (2+g.Int64N(10))*(g.Size+g.Grace)
	default:
		t = g.now + g.Int64N(g.Size/2+2)
	}
	t = max(0, t)
	g.times, g.now = append(g.times, t), max(g.now, t)
	return t
}

// onEdge returns a time on, or one off, a bound that a recent record has set: the start or end of
// its window, the end of its reach in a join, or where a grace period or retention runs out.
func (g *generator) onEdge() int64 {
	t := pick(g, g.now, g.times[max(0, len(g.times)-1-g.IntN(5))])
	t -= t % pick(g, 1, 1, g.Size, g.Advance)
	span := pick(g, 0, g.Size, g.Size, g.Size, g.After, 2*g.Size, g.Size+g.After) + pick(g, 0, g.Grace)
	if g.disorder > 0 && g.chance(55) {
		span = -span
	}
	return t + span + pick[int64](g, -1, 0, 0, 1)
}

func (g *generator) headers(number int) []header {
	switch g.IntN(8) {
	case 0, 1:
		return []header{{"n", new(strconv.Itoa(number))}}
	case 2:
		return []header{{"n", new("")}, {"n", nil}}
	}
	return nil
}
