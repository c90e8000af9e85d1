package main

import (
	"sync/atomic"

	"github.com/freshet-go/freshet/examples/internal/cli"
	"github.com/freshet-go/freshet/producer"
)

// watched is the producer of the level that is being measured, for --http.
type watched struct {
	atomic.Pointer[producer.Producer]
}

func (w *watched) ready() bool { return w.Load() != nil }

func (w *watched) samples() (all []cli.Sample) {
	if !w.ready() {
		return nil
	}
	for _, m := range w.Load().Metrics() {
		for name, meter := range map[string]producer.Meter{"bytes_in": m.Bytes, "messages_in": m.Messages, "produce_requests": m.Requests, "errors": m.Errors} {
			if m.Acks != "" {
				labels := map[string]string{"topic": m.Topic, "acks": m.Acks}
				all = append(all, cli.Sample{Name: "freshet_producer_acks_" + name + "_total", Labels: labels, Value: float64(meter.Count)})
			}
		}
	}
	return all
}
