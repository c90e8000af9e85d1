package main

import (
	"iter"
	"slices"
)

// shrink returns a case that still fails, and that no single step of smaller makes simpler.
func shrink(c testCase, fails func(testCase) bool) testCase {
	for shrunk := true; shrunk; {
		shrunk = false
		for candidate := range smaller(c) {
			if shrunk = fails(candidate); shrunk {
				c = candidate
				break
			}
		}
	}
	return c
}

// smaller yields variants of a case, the boldest first. Each has less of something and more of nothing.
func smaller(c testCase) iter.Seq[testCase] {
	return func(yield func(testCase) bool) {
		with := func(edit func(*testCase)) bool {
			variant := c
			variant.Inputs = slices.Clone(c.Inputs)
			edit(&variant)
			return variant.String() == c.String() || yield(variant)
		}
		for n := len(c.Inputs) / 2; n > 0; n /= 2 {
			for from := len(c.Inputs) - n; from >= 0; from -= n {
				if !with(func(v *testCase) { v.Inputs = slices.Delete(v.Inputs, from, from+n) }) {
					return
				}
			}
		}
		for _, edit := range []func(*testCase){startEarlier, func(v *testCase) { v.Params.Grace = 0 }} {
			if !with(edit) {
				return
			}
		}
		for i := range c.Inputs {
			if !with(func(v *testCase) { v.Inputs[i].Headers = nil }) || !with(func(v *testCase) { v.Inputs[i].Pause = 0 }) {
				return
			}
		}
	}
}

// startEarlier moves all times toward zero, by a span that keeps them aligned with their windows.
func startEarlier(c *testCase) {
	first := c.Inputs[0].Time
	for _, in := range c.Inputs {
		first = min(first, in.Time)
	}
	period := c.Params.Size
	for period%c.Params.Advance != 0 {
		period += c.Params.Size
	}
	// Windows near zero are special, so some room is left.
	by := max(0, first/period-3) * period
	for i := range c.Inputs {
		c.Inputs[i].Time -= by
	}
}
