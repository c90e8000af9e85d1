package meter

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Kind is the type of a user's metric.
type Kind string

// The kinds, which are Prometheus's.
const (
	Counter      Kind = "counter"
	Gauge        Kind = "gauge"
	Distribution Kind = "histogram"
)

// The most metrics that an app may define, and the most bounds of a histogram.
const maxCustom, maxBounds = 200, 50

var (
	customName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,99}$`)
	// Prometheus gives these endings to the series of counters and histograms.
	reservedEnding = regexp.MustCompile(`_(total|count|sum|bucket|created)$`)
)

// Definition describes a user's metric.
type Definition struct {
	Kind       Kind
	Name, Help string
	// Bounds are the upper limits of a histogram's buckets.
	Bounds []float64
}

func (d Definition) check() error {
	switch {
	case !customName.MatchString(d.Name):
		return fmt.Errorf("the metric's name %q must start with a-z, and have at most 100 of a-z, 0-9 and _", d.Name)
	case d.Kind == Counter && !strings.HasSuffix(d.Name, "_total"):
		return fmt.Errorf("a counter's name must end in _total: call it %s_total", d.Name)
	case d.Kind != Counter && reservedEnding.MatchString(d.Name):
		return fmt.Errorf("the name of the %s %s must not end in %s, which Prometheus keeps for other series", d.Kind, d.Name, reservedEnding.FindString(d.Name))
	case d.Help == "":
		return fmt.Errorf("the metric %s needs a help text", d.Name)
	case d.Kind == Distribution && (len(d.Bounds) == 0 || len(d.Bounds) > maxBounds):
		return fmt.Errorf("the histogram %s has %d bounds, but needs from 1 to %d", d.Name, len(d.Bounds), maxBounds)
	}
	for i, bound := range d.Bounds {
		if !finite(bound) || (i > 0 && bound <= d.Bounds[i-1]) {
			return fmt.Errorf("the bounds of the histogram %s must be finite and rising, but are %v", d.Name, d.Bounds)
		}
	}
	return nil
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

// Custom holds the metrics that an instance's processors define. The zero value works, and is safe
// for concurrent use.
type Custom struct {
	mu      sync.Mutex
	defined map[string]Definition
	cells   map[cellID]*Cell
}

type cellID struct {
	name, operator string
	partition      int32
}

// Cell returns one task's part of a metric, which is the same each time that the task starts.
func (c *Custom) Cell(d Definition, operator string, partition int32) (*Cell, error) {
	if err := d.check(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.defined == nil {
		c.defined, c.cells = map[string]Definition{}, map[cellID]*Cell{}
	}
	switch before, known := c.defined[d.Name]; {
	case known && (before.Kind != d.Kind || before.Help != d.Help || !slices.Equal(before.Bounds, d.Bounds)):
		return nil, fmt.Errorf("the metric %s is already defined with another type, help text or bounds", d.Name)
	case !known && len(c.defined) == maxCustom:
		return nil, fmt.Errorf("the metric %s is one too many: an app may define %d, so their names must not come from records", d.Name, maxCustom)
	case !known:
		d.Bounds = slices.Clone(d.Bounds)
		c.defined[d.Name] = d
	}
	id := cellID{d.Name, operator, partition}
	if c.cells[id] == nil {
		c.cells[id] = &Cell{bounds: c.defined[d.Name].Bounds, buckets: make([]uint64, len(d.Bounds))}
	}
	return c.cells[id], nil
}

// Cell is one task's part of a metric. It is safe for concurrent use, and a nil one records nothing.
type Cell struct {
	bounds []float64

	mu      sync.Mutex
	value   float64
	count   uint64 // of the values since the last Unset
	buckets []uint64
}

// Add adds to a counter or histogram. A value that is not finite would spoil the sum for good, and is left out.
func (c *Cell) Add(v float64) {
	if c == nil || !finite(v) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.value += v
	c.count++
	if i, _ := slices.BinarySearch(c.bounds, v); i < len(c.bounds) {
		c.buckets[i]++
	}
}

// Set sets a gauge.
func (c *Cell) Set(v float64) { c.store(v, 1) }

// Unset leaves a gauge out of snapshots until it is set again.
func (c *Cell) Unset() { c.store(0, 0) }

func (c *Cell) store(v float64, count uint64) {
	if c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.value, c.count = v, count
	}
}

// Value is a snapshot of one operator's metric: of all its tasks together, or for a gauge of one Partition.
type Value struct {
	Definition
	Operator  string
	Partition int32
	// Sum is a counter's or gauge's value, or the sum of a histogram's Count observations.
	Sum   float64
	Count uint64
	// AtMost counts the observations at or below each bound.
	AtMost []uint64
}

// Snapshot returns the values, ordered by name, operator and partition.
func (c *Custom) Snapshot() (all []Value) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// The order is fixed so that rounding cannot make a sum fall.
	for _, id := range slices.SortedFunc(maps.Keys(c.cells), func(a, b cellID) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.operator, b.operator), cmp.Compare(a.partition, b.partition))
	}) {
		d := c.defined[id.name]
		if n := len(all); n == 0 || d.Kind == Gauge || all[n-1].Name != id.name || all[n-1].Operator != id.operator {
			all = append(all, Value{Definition: d, Operator: id.operator, Partition: id.partition, AtMost: make([]uint64, len(d.Bounds))})
		}
		c.cells[id].addTo(&all[len(all)-1])
	}
	return slices.DeleteFunc(all, func(v Value) bool { return v.Kind == Gauge && v.Count == 0 })
}

func (c *Cell) addTo(v *Value) {
	c.mu.Lock()
	defer c.mu.Unlock()
	v.Sum += c.value
	v.Count += c.count
	var below uint64
	for i, n := range c.buckets {
		below += n
		v.AtMost[i] += below
	}
}
