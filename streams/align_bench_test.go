package streams_test

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/streams"
)

// BenchmarkAlignSources re-keys and counts a backlog of 100 records a second. The grace period
// covers all of it, so that the work is the same with alignment and without.
func BenchmarkAlignSources(b *testing.B) {
	const backlog = 400_000
	c := kafkatest.Embedded(b)
	in := c.CreateTopic(b, "in", 4)
	events := make([]*kgo.Record, backlog)
	for i := range events {
		events[i] = eventAt(in, int32(i%4), fmt.Sprint("k", i%101), time.Duration(i)*10*time.Millisecond-time.Hour)
	}
	c.ProduceAt(b, events...)
	builder := streams.NewBuilder()
	streams.WindowBy(streams.From(builder, textTopic(in)).Repartition("by-key").GroupByKey(), streams.Tumbling(time.Minute, 2*time.Hour)).Count("n")
	topology, runs := build(b, builder), 0
	for _, span := range []time.Duration{0, time.Minute, time.Second} {
		b.Run(fmt.Sprint("span=", span), func(b *testing.B) {
			opts := []streams.Option{streams.Logger(slog.New(slog.DiscardHandler))}
			if span > 0 {
				opts = append(opts, streams.AlignSources(span))
			}
			for b.Loop() {
				runs++
				cfg := must(config.New(config.Map{config.ApplicationID: fmt.Sprint("app", runs), config.BootstrapServers: c.Addr(), config.StateDir: b.TempDir()}))
				totals, err := must(streams.New(topology, cfg, opts...)).RunToEnd(b.Context())
				require.NoError(b, err)
				require.Equal(b, int64(backlog), totals.Repartitioned)
			}
			b.ReportMetric(float64(backlog*b.N)/b.Elapsed().Seconds(), "records/s")
		})
	}
}
