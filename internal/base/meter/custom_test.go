package meter_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/meter"
)

func TestBadDefinitionsAreRefused(t *testing.T) {
	var c meter.Custom
	define := func(kind meter.Kind, name, help string, bounds ...float64) error {
		_, err := c.Cell(meter.Definition{Kind: kind, Name: name, Help: help, Bounds: bounds}, "op", 0)
		return err
	}
	require.NoError(t, define(meter.Gauge, "taken", "h"))
	for want, err := range map[string]error{
		"must start with a-z":    define(meter.Gauge, "a\"b", "h"),
		"call it orders_total":   define(meter.Counter, "orders", "h"),
		"must not end in _count": define(meter.Gauge, "a_count", "h"),
		"needs a help text":      define(meter.Gauge, "a", ""),
		"has 0 bounds":           define(meter.Distribution, "a", "h"),
		"finite and rising":      define(meter.Distribution, "a", "h", 2, 1),
		"already defined":        define(meter.Distribution, "taken", "h", 1),
	} {
		assert.ErrorContains(t, err, want)
	}
	for i := range 199 {
		require.NoError(t, define(meter.Gauge, fmt.Sprint("g", i), "h"))
	}
	assert.ErrorContains(t, define(meter.Gauge, "another", "h"), "an app may define 200")
}

func TestTasksAddUpExceptInAGauge(t *testing.T) {
	var c meter.Custom
	histogram := meter.Definition{Kind: meter.Distribution, Name: "a", Help: "h", Bounds: []float64{1, 10}}
	gauge := meter.Definition{Kind: meter.Gauge, Name: "b", Help: "h"}
	cell := func(d meter.Definition, partition int32) *meter.Cell {
		cell, err := c.Cell(d, "op", partition)
		require.NoError(t, err)
		return cell
	}
	for i, v := range []float64{1, 5, 50, math.NaN(), math.Inf(1)} {
		cell(histogram, int32(i%2)).Add(v)
	}
	cell(gauge, 0).Set(7)
	cell(gauge, 1).Set(8)
	cell(gauge, 0).Unset()
	assert.Equal(t, []meter.Value{
		{Definition: histogram, Operator: "op", Sum: 56, Count: 3, AtMost: []uint64{1, 2}},
		{Definition: gauge, Operator: "op", Partition: 1, Sum: 8, Count: 1, AtMost: []uint64{}},
	}, c.Snapshot())
}
