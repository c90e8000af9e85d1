package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/freshet-go/freshet/bench/internal/app"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

const (
	// timersName is that of the step, its row and its topology.
	timersName = "timers"
	// timerDelay is longer than the input at full scale, and a timer is up to as much later again.
	timerDelay = 20 * time.Minute
)

// timers adds a row to those of scaling. Each record sets a timer, and all wait until the run's end.
func (h *harness) timers(ctx context.Context) error {
	h.results.Scaling = slices.DeleteFunc(h.results.Scaling, func(g growth) bool { return g.Name == timersName })
	sizes := [2]int64{h.scaled(1e6), h.scaled(10e6)}
	var both [2]figures
	for i, n := range sizes {
		t := streamOf(timersName, distinct(n))
		t.whole = true
		r, err := h.measure(ctx, fmt.Sprint(timersName, "-", n), freshet, t)
		if err != nil {
			return err
		}
		both[i] = r.figures
	}
	change := fmt.Sprintf("%s to %s timers that all wait, and then fire", short(sizes[0]), short(sizes[1]))
	h.results.Scaling = append(h.results.Scaling, growth{timersName, change, both[0], both[1]})
	return nil
}

// runTimers is Freshet's side of that. It is not in package app, which the last release must build too.
func runTimers(job app.Job) error {
	type record = streams.Record[string, []byte]
	topic := func(name string) serde.Topic[string, []byte] {
		return serde.NewTopic(name, serde.String(), serde.Bytes())
	}
	return app.RunOwn(job, func(begin func()) (*streams.Topology, error) {
		b, timers := streams.NewBuilder(), streams.NewTimers(timersName, serde.String())
		streams.Process(streams.From(b, topic(job.Inputs[0])), "wait", func(t *streams.Task, forward func(record)) (streams.Processor[string, []byte], error) {
			s, err := timers.Open(t, func(key string, _ time.Time) error {
				forward(record{Key: key})
				return nil
			})
			return func(r record) error {
				begin()
				scattered := time.Duration(app.Serial(r.Value)*7919%timerDelay.Milliseconds()) * time.Millisecond
				return s.Set(r.Key, r.Time.Add(timerDelay+scattered))
			}, err
		}, streams.UseTimers(timers)).To(topic(job.Output))
		return b.Build()
	}, streams.CloseWindowsAtEnd())
}
