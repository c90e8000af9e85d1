package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestThePageIsJudgedByAnInterval(t *testing.T) {
	around := func(mean, noise float64) []float64 { return slices.Repeat([]float64{mean - noise, mean + noise}, 4) }
	r := results{checks: checks{Page: []pageCost{
		{"cheap", around(0, 0.1), around(0.005, 0.01)}, {"noisy", around(0, 0.1), around(0, 0.1)},
		{"costly", around(0, 0.1), around(0.04, 0.01)}, {"waiting", around(0.2, 0.1), around(0, 0.01)},
	}}}
	for _, row := range []string{`cheap.* 8 .*0.5% ± 0.9.* met`, `noisy.*too noisy`, `costly.*missed\*\*: CPU \|`, `waiting.*missed\*\*: rate \|`} {
		assert.Regexp(t, row, r.pageTable())
	}
}
