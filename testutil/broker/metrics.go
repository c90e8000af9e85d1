package broker

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/freshet-go/freshet/internal/base/meter"
	"github.com/freshet-go/freshet/internal/base/meter/prom"
)

// MetricsHandler serves the bytes, records and batches that the broker has
// accepted, for each topic and each acks level: as Prometheus text at /metrics,
// and under Kafka's meter names at /metrics/kafka.
func (b *Broker) MetricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prom.NewCollector(b.meters.Snapshot, prom.Options{Prefix: "freshet_broker"}))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /metrics/kafka", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_ = meter.WriteText(w, meter.BrokerTopicMetrics, b.meters.Snapshot()) // fails only if the client left
	})
	return mux
}
