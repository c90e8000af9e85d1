package monitor_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/monitor"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

const (
	patience = 90 * time.Second
	token    = "a-test-token"
)

// node is an instance with its monitor on a port of its own. It reaches Kafka through a proxy.
type node struct {
	*streams.App
	t       *testing.T
	monitor *monitor.Monitor
	server  *httptest.Server
	handler atomic.Pointer[http.Handler]
	proxy   *kafkatest.Proxy
	stop    func()

	mu  sync.Mutex
	log bytes.Buffer
}

func (n *node) Write(p []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(p)
}

func newNode(t *testing.T, c *kafkatest.Cluster, topology *streams.Topology, settings config.Map, opts ...monitor.Option) *node {
	t.Helper()
	n := &node{t: t, proxy: kafkatest.NewProxy(t, c), stop: func() {}}
	n.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*n.handler.Load()).ServeHTTP(w, r) }))
	n.server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	cfg, err := config.New(config.Map{
		config.ApplicationID: c.Name("app"), config.BootstrapServers: n.proxy.Addr(), config.StateDir: t.TempDir(),
		config.ApplicationServer: n.server.Listener.Addr().String(), config.MemoryMaxBytes: 64 << 20, config.NumStreamThreads: 2,
		config.CommitIntervalMs: 50, config.HeartbeatIntervalMs: 100, config.LingerMs: 5,
	}, maps.Clone(settings))
	require.NoError(t, err)
	n.App, err = streams.New(topology, cfg, streams.Logger(slog.New(slog.NewTextHandler(n, nil))), streams.StopTimeout(time.Second))
	require.NoError(t, err)
	n.monitor, err = monitor.New(n.App, opts...)
	require.NoError(t, err)
	n.serve(n.monitor)
	t.Cleanup(func() {
		n.stop()
		n.monitor.Close()
		n.server.Close()
		require.NotContains(t, n.log.String(), token)
		if t.Failed() {
			t.Logf("%s logged:\n%s", n.server.URL, n.log.String())
		}
	})
	return n
}

func (n *node) serve(h http.Handler) { n.handler.Store(&h) }

func (n *node) start() *node {
	if n.server.URL == "" {
		n.server.Start()
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := n.Run(ctx); err != nil {
			_, _ = io.WriteString(n, "Run: "+err.Error())
		}
	})
	n.stop = func() {
		cancel()
		running.Wait()
	}
	return n
}

// kill cuts the node off from Kafka and from its peers, so that it neither commits nor says goodbye.
func (n *node) kill() {
	n.proxy.Down()
	n.server.CloseClientConnections()
	n.server.Close()
}

// call sends a request straight to the monitor.
func (n *node) call(method, path, bearer, body string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	if bearer != "" {
		r.Header.Set("Authorization", "Bearer "+bearer)
	}
	n.monitor.ServeHTTP(w, r)
	return w
}

func (n *node) text(path string) string { return n.call(http.MethodGet, path, "", "").Body.String() }
func (n *node) code(path string) int    { return n.call(http.MethodGet, path, "", "").Code }

// metrics returns each series, named without "freshet_" and its app label.
func (n *node) metrics() map[string]float64 {
	all := map[string]float64{}
	for line := range strings.Lines(n.text("/metrics")) {
		if line, ours := strings.CutPrefix(strings.TrimSpace(line), "freshet_"); ours {
			split := strings.LastIndex(line, " ")
			before, rest, _ := strings.Cut(line[:split], `app="`)
			_, rest, _ = strings.Cut(rest, `"`)
			all[strings.TrimSuffix(before+strings.TrimPrefix(rest, ","), "{}")], _ = strconv.ParseFloat(line[split+1:], 64)
		}
	}
	return all
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

func (n *node) awaitStatus(text string) {
	n.t.Helper()
	await(n.t, "the status to say "+text, func() bool { return strings.Contains(n.text("/api/status"), text) })
}

// awaitShares waits until each node runs that many tasks, and nothing is being restored.
func awaitShares(t *testing.T, active float64, nodes ...*node) {
	t.Helper()
	await(t, "the tasks to be shared", func() bool {
		for _, n := range nodes {
			if n.metrics()[`tasks{role="active"}`] != active || n.Phase() != streams.Running {
				return false
			}
		}
		return true
	})
}

func texts(name string) serde.Topic[string, string] {
	return serde.NewTopic(name, serde.String(), serde.String())
}

func build(t *testing.T, b *streams.Builder) *streams.Topology {
	t.Helper()
	topology, err := b.Build()
	require.NoError(t, err)
	return topology
}

// table is a topology that keeps a topic in the store "rows".
func table(t *testing.T, topic string) (*streams.Topology, streams.Store[string, string]) {
	b := streams.NewBuilder()
	rows := streams.FromTable(b, texts(topic), streams.StoreName("rows")).Store()
	return build(t, b), rows
}

func pair(topic, key, value string) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)}
}

func readAll[K comparable, V any](ctx context.Context, q *streams.Query[K, V]) (map[K]V, error) {
	all := map[K]V{}
	for e, err := range q.All(ctx) {
		if err != nil {
			return all, err
		}
		all[e.Key] = e.Value
	}
	return all, nil
}
