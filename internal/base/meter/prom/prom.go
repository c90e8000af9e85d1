// Package prom exports a meter.Set to Prometheus. It is apart from meter so that
// a program that only produces does not link Prometheus.
package prom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/freshet-go/freshet/internal/base/meter"
)

// Options configures a collector.
type Options struct {
	// Prefix starts every name, such as "freshet_broker".
	Prefix string
	// Labels are added to every series.
	Labels prometheus.Labels
	// Client adds errors and latency, which only a producer measures.
	Client bool
}

// NewCollector returns a collector of the series that snapshot returns, usually
// a meter.Set's Snapshot method.
//
// Totals are PREFIX_topic_bytes_in_total{topic} and acks series are
// PREFIX_acks_bytes_in_total{topic,acks}: two families, so that summing one never
// counts a byte twice. Likewise messages_in, produce_requests and errors. Each has
// a _per_second gauge whose window label is 1m, 5m or 15m.
func NewCollector(snapshot func() []meter.Series, o Options) prometheus.Collector {
	return &collector{
		snapshot: snapshot,
		totals:   newFamily(o, "topic", "", "topic"),
		byAcks:   newFamily(o, "acks", ", by acks level", "topic", "acks"),
	}
}

type collector struct {
	snapshot       func() []meter.Series
	totals, byAcks family
}

type family struct {
	meters  []meterDesc
	latency *prometheus.Desc // nil on a broker
}

type meterDesc struct {
	count, rate *prometheus.Desc
	read        func(*meter.Series) meter.Reading
}

func newFamily(o Options, scope, helpSuffix string, labels ...string) family {
	var f family
	prefix := o.Prefix + "_" + scope + "_"
	add := func(name, help string, read func(*meter.Series) meter.Reading) {
		f.meters = append(f.meters, meterDesc{
			count: prometheus.NewDesc(prefix+name+"_total", help+helpSuffix+".", labels, o.Labels),
			rate: prometheus.NewDesc(prefix+name+"_per_second", help+helpSuffix+", as a moving average.",
				append([]string{"window"}, labels...), o.Labels),
			read: read,
		})
	}
	add("bytes_in", "Bytes of accepted batches", func(s *meter.Series) meter.Reading { return s.Bytes })
	add("messages_in", "Accepted records", func(s *meter.Series) meter.Reading { return s.Messages })
	add("produce_requests", "Accepted batches", func(s *meter.Series) meter.Reading { return s.Requests })
	if o.Client {
		add("errors", "Failed records", func(s *meter.Series) meter.Reading { return s.Errors })
		f.latency = prometheus.NewDesc(prefix+"latency_seconds", "Produce latency"+helpSuffix+".", labels, o.Labels)
	}
	return f
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, f := range []family{c.totals, c.byAcks} {
		for _, m := range f.meters {
			out <- m.count
			out <- m.rate
		}
		if f.latency != nil {
			out <- f.latency
		}
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	for _, s := range c.snapshot() {
		if topic := meter.TopicLabel(s.Topic); s.Acks == "" {
			c.totals.collect(out, &s, topic)
		} else {
			c.byAcks.collect(out, &s, topic, s.Acks)
		}
	}
}

func (f family) collect(out chan<- prometheus.Metric, s *meter.Series, labels ...string) {
	for _, m := range f.meters {
		r := m.read(s)
		out <- prometheus.MustNewConstMetric(m.count, prometheus.CounterValue, float64(r.Count), labels...)
		for window, rate := range map[string]float64{"1m": r.Rate1, "5m": r.Rate5, "15m": r.Rate15} {
			out <- prometheus.MustNewConstMetric(m.rate, prometheus.GaugeValue, rate, append([]string{window}, labels...)...)
		}
	}
	if f.latency == nil {
		return
	}
	buckets := make(map[float64]uint64)
	for bound, n := range s.Latency.Buckets() {
		buckets[bound.Seconds()] = uint64(n)
	}
	out <- prometheus.MustNewConstHistogram(f.latency, uint64(s.Latency.Count), s.Latency.Seconds, buckets, labels...)
}
