package broker

import (
	"log/slog"
	"time"

	"github.com/freshet-go/freshet/internal/base/meter"
)

// Option configures a broker.
type Option struct{ apply func(*settings) }

type settings struct {
	listen     string
	dataDir    string
	autoCreate bool
	partitions int
	totalsOnly bool
	idle       time.Duration
	logger     *slog.Logger
}

func defaults() settings {
	return settings{
		listen:     "127.0.0.1:0",
		partitions: 1,
		idle:       meter.DefaultIdle,
		logger:     slog.New(slog.DiscardHandler),
	}
}

// Listen sets the address to serve, which must be on loopback. The default is a
// free port of 127.0.0.1.
func Listen(addr string) Option {
	return Option{func(s *settings) { s.listen = addr }}
}

// DataDir keeps topics and group offsets in dir, which is created if missing and
// locked while the broker runs. By default, or with "", they live in memory.
func DataDir(dir string) Option {
	return Option{func(s *settings) { s.dataDir = dir }}
}

// AutoCreateTopics creates a missing topic when a client that allows this first
// asks for it, like Kafka's auto.create.topics.enable. It is off by default, so
// that a test notices a missing topic.
func AutoCreateTopics() Option {
	return Option{func(s *settings) { s.autoCreate = true }}
}

// DefaultPartitions sets the partition count of topics created without one, like
// Kafka's num.partitions. The default is 1.
func DefaultPartitions(n int) Option {
	return Option{func(s *settings) { s.partitions = n }}
}

// AcksMetrics turns the produce metrics for each acks level on (the default) or
// off. Per-topic totals are kept either way.
func AcksMetrics(enabled bool) Option {
	return Option{func(s *settings) { s.totalsOnly = !enabled }}
}

// AcksMetricsIdle sets how long the metrics of a topic and acks level outlive
// their last batch. The default is an hour.
func AcksMetricsIdle(d time.Duration) Option {
	return Option{func(s *settings) { s.idle = d }}
}

// Logger receives the broker's warnings and errors. By default they are dropped.
func Logger(l *slog.Logger) Option {
	return Option{func(s *settings) {
		if l != nil {
			s.logger = l
		}
	}}
}
