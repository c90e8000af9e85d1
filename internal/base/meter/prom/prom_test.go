package prom_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/meter"
	"github.com/freshet-go/freshet/internal/base/meter/prom"
)

func TestCollector(t *testing.T) {
	now := time.Unix(0, 0)
	s := meter.New(meter.Options{Now: func() time.Time { return now }})
	s.Record("t", 1, meter.Sample{Bytes: 50, Messages: 2, Requests: 1, Latency: 3 * time.Millisecond})
	s.Record("t", -1, meter.Sample{Bytes: 7, Errors: 4})
	s.Record("\xff", 0, meter.Sample{}) // not a valid label as it is
	now = now.Add(5 * time.Second)

	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(
		prom.NewCollector(s.Snapshot, prom.Options{Prefix: "client", Client: true, Labels: prometheus.Labels{"id": "a"}}),
		prom.NewCollector(s.Snapshot, prom.Options{Prefix: "broker"}),
	)
	w := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	require.Equal(t, http.StatusOK, w.Code, w.Body.String())
	for _, line := range []string{
		`broker_topic_bytes_in_total{topic="t"} 57`,
		`broker_acks_bytes_in_total{acks="1",topic="t"} 50`,
		`broker_acks_bytes_in_per_second{acks="1",topic="t",window="5m"} 10`,
		`client_acks_errors_total{acks="-1",id="a",topic="t"} 4`,
		`client_acks_latency_seconds_bucket{acks="1",id="a",topic="t",le="0.0025"} 0`,
		`client_acks_latency_seconds_bucket{acks="1",id="a",topic="t",le="0.005"} 1`,
	} {
		assert.Contains(t, w.Body.String(), line+"\n")
	}
	assert.NotRegexp(t, "broker_acks_(errors|latency)", w.Body.String())
}
