package monitor_test

import (
	"context"
	"log/slog"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/monitor"
)

// Each instance has the default settings, but for its address, its directory and a standby.
func TestEightyInstancesShareFourHundredTasks(t *testing.T) {
	if !kafkatest.LargeGroups() {
		t.Skip("takes a minute: run make large-group")
	}
	const instances, tasks = 80, 400
	c := kafkatest.Kafka(t)
	topic := c.CreateTopic(t, "in", tasks)
	topology, rows := table(t, topic)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	var nodes []*node
	for range instances {
		n := &node{t: t, server: httptest.NewUnstartedServer(nil)}
		cfg, err := config.New(config.Map{
			config.ApplicationID: c.Name("app"), config.BootstrapServers: c.Addr(), config.StateDir: t.TempDir(),
			config.ApplicationServer: n.server.Listener.Addr().String(), config.NumStandbyReplicas: 1,
		})
		require.NoError(t, err)
		n.App, err = streams.New(topology, cfg, streams.Logger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))))
		require.NoError(t, err)
		n.monitor, err = monitor.New(n.App, monitor.Token(token))
		require.NoError(t, err)
		n.server.Config.Handler = n.monitor
		n.server.Start()
		t.Cleanup(n.server.Close)
		t.Cleanup(n.monitor.Close)
		running.Go(func() {
			if err := n.Run(ctx); err != nil {
				t.Error(err)
			}
		})
		nodes = append(nodes, n)
	}
	require.Eventually(t, func() bool {
		return t.Failed() || !slices.ContainsFunc(nodes, func(n *node) bool {
			m := n.metrics()
			return n.Phase() != streams.Running || m[`tasks{role="active"}`] != tasks/instances || m[`tasks{role="standby"}`] != tasks/instances
		})
	}, 5*time.Minute, time.Second, "the tasks are not shared evenly")
	require.False(t, t.Failed())

	want := fill(t, c, topic, 4000, "")
	for _, n := range []*node{nodes[0], nodes[instances-1]} {
		awaitRows(t, rows.Query(n.App), want)
	}
}
