package monitor_test

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/internal/runtime/engine"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/streams/monitor"
)

func TestHealthFailsForAStuckDiskAndNotForTheBrokers(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "in", 1)
		topology, _ := table(t, topic)
		n := &node{t: t, proxy: kafkatest.NewProxy(t, c)}
		cfg, err := config.New(config.Map{
			config.ApplicationID: c.Name("app"), config.BootstrapServers: n.proxy.Addr(), config.StateDir: t.TempDir(),
			config.MemoryMaxBytes: 64 << 20, config.MaxPollIntervalMs: 3000,
		})
		require.NoError(t, err)
		var hanging atomic.Bool
		mended := make(chan struct{})
		disk := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(errorfs.Op) error {
			if hanging.Load() {
				<-mended
			}
			return nil
		}))
		e, err := engine.New(engine.Options{
			Graph: bridge.Graph(topology), Config: cfg, Env: conn.Env{Logger: slog.New(slog.DiscardHandler)},
			OpenState: func(dir string, o state.Options) (*state.DB, error) { return state.OpenOn(disk, dir, uuid.New(), o) },
		})
		require.NoError(t, err)
		n.monitor, err = monitor.NewOfEngine(e)
		require.NoError(t, err)
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		mend := sync.OnceFunc(func() { close(mended) })
		defer mend()
		running.Go(func() { _, _ = e.Run(ctx, false) })
		await(t, "readiness", func() bool { return n.code("/readyz") == http.StatusOK })

		// A commit waits for the broker for longer than the limit, and is not the instance's fault.
		answer := n.proxy.Apply(proxy.Action{Request: proxy.Hang}, kmsg.Produce)
		sent := n.proxy.Count(kmsg.Produce)
		fill(t, c, topic, 1, "")
		await(t, "a commit to begin", func() bool { return n.proxy.Count(kmsg.Produce) > sent })
		began := n.awaitApp("the time", "", func(*monitor.AppView) bool { return true }).Time
		n.awaitApp("the limit to pass", "", func(v *monitor.AppView) bool {
			require.Equal(t, http.StatusOK, n.code("/healthz"))
			return v.Time > began+3500
		})
		answer()
		n.proxy.Cut()
		await(t, "the commit", func() bool { return e.View().Counters().Processed == 1 })

		hanging.Store(true)
		fill(t, c, topic, 40, string(make([]byte, 500_000)))
		await(t, "the probe to fail", func() bool { return n.code("/healthz") == http.StatusServiceUnavailable })
		assert.Contains(t, n.text("/healthz"), "stuck: a write to the state directory is overdue")
		assert.Contains(t, n.text("/api/app"), "The instance is stuck")
		mend()
		await(t, "the probe to pass", func() bool { return n.code("/healthz") == http.StatusOK })
	})
}
