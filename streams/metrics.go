package streams

import (
	"fmt"

	"github.com/freshet-go/freshet/internal/base/meter"
)

// Counter is a metric that only grows. Like the other metrics it is safe for concurrent use, and is
// no part of a commit: a record that is processed again counts again.
type Counter struct{ cell *meter.Cell }

// Counter defines a metric, which the monitor serves as freshet_user_NAME with the sum of the
// processor's tasks. Call it in the start function. The name has a-z, 0-9 and _, and ends in _total.
// A mistake in a metric's definition stops the task.
func (t *Task) Counter(name, help string) Counter {
	return Counter{t.metric(meter.Definition{Kind: meter.Counter, Name: name, Help: help})}
}

// Add adds n, if that is positive and finite.
func (c Counter) Add(n float64) {
	if n > 0 {
		c.cell.Add(n)
	}
}

// Gauge is a metric that has one value for each task.
type Gauge struct{ cell *meter.Cell }

// Gauge defines a metric as [Task.Counter] does. It is served with the label "partition", from when
// it is set until its task closes.
func (t *Task) Gauge(name, help string) Gauge {
	cell := t.metric(meter.Definition{Kind: meter.Gauge, Name: name, Help: help})
	t.op.OnClose(cell.Unset)
	return Gauge{cell}
}

// Set sets the task's value.
func (g Gauge) Set(v float64) { g.cell.Set(v) }

// Histogram is a metric that counts values in buckets.
type Histogram struct{ cell *meter.Cell }

// Histogram defines a metric as [Task.Counter] does. The bounds are the rising upper limits of its
// buckets, of which it has up to 50.
func (t *Task) Histogram(name, help string, bounds ...float64) Histogram {
	return Histogram{t.metric(meter.Definition{Kind: meter.Distribution, Name: name, Help: help, Bounds: bounds})}
}

// Observe counts v, if that is finite.
func (h Histogram) Observe(v float64) { h.cell.Add(v) }

func (t *Task) metric(d meter.Definition) *meter.Cell {
	cell, err := t.op.Metrics.Cell(d, t.node.Name, t.op.Partition)
	if err != nil {
		t.op.Fail(fmt.Errorf("%s: %w", t.op.Name, err))
	}
	return cell
}
