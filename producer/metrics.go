package producer

import (
	"io"
	"time"

	"github.com/freshet-go/freshet/internal/base/meter"
)

// Metrics is what a producer has sent to one topic, at its acks level or in total.
type Metrics struct {
	Topic string
	// Acks is "-1", "0" or "1", or empty for the topic's total.
	Acks string
	// Bytes counts acknowledged batches as the broker does: compressed, with their headers.
	Bytes Meter
	// Messages counts acknowledged records. With acks=0, written to the connection is acknowledged.
	Messages Meter
	// Requests counts acknowledged batches, as the broker's ProduceRequestsPerSec does.
	Requests Meter
	// Errors counts records that failed.
	Errors Meter
	// Latency runs from the call of Send to the acknowledgement.
	Latency Latency
}

// Meter is a count, and its rates per second averaged over 1, 5 and 15 minutes. The rates move
// every five seconds.
type Meter struct {
	Count                int64
	Rate1, Rate5, Rate15 float64
}

// Latency sums up a series' whole life. The percentiles are estimated from a histogram.
type Latency struct {
	Mean, P50, P99, Max time.Duration
}

// Metrics returns each topic's total, followed by its acks series. That series is absent if
// metrics.acks.enabled is false, or after metrics.acks.idle.ms without a record. Counts may trail
// a callback by a moment.
//
// Once 1,000 topics have meters, errors for a topic that has none count under the empty name.
func (p *Producer) Metrics() []Metrics {
	read := func(r meter.Reading) Meter {
		return Meter{Count: r.Count, Rate1: r.Rate1, Rate5: r.Rate5, Rate15: r.Rate15}
	}
	series := p.meters.Snapshot()
	all := make([]Metrics, len(series))
	for i := range series {
		s := &series[i]
		all[i] = Metrics{
			Topic: s.Topic, Acks: s.Acks,
			Bytes: read(s.Bytes), Messages: read(s.Messages), Requests: read(s.Requests), Errors: read(s.Errors),
			Latency: Latency{Mean: s.Latency.Mean(), P50: s.Latency.Quantile(0.5), P99: s.Latency.Quantile(0.99), Max: s.Latency.Max},
		}
	}
	return all
}

// WriteMetrics writes the counts and rates as text, a line for each meter, in the form of the
// embedded broker's /metrics/kafka.
func (p *Producer) WriteMetrics(w io.Writer) error {
	return meter.WriteText(w, "kafka.producer:type=ProducerTopicMetrics", p.meters.Snapshot())
}
