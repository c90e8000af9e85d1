package browser

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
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

const (
	token  = "a-test-token"
	prefix = "/ops/app"
)

// instance is an address and a state directory, at which one run of an app follows another. It reaches
// Kafka through a proxy. As when a process exits, its address gives no answer once Run has returned.
type instance struct {
	*streams.App
	t       *testing.T
	base    config.Map
	proxy   *kafkatest.Proxy
	server  *httptest.Server
	monitor atomic.Pointer[monitor.Monitor]
	// asked counts the requests that wait for the app's end.
	asked atomic.Int64
	stop  func()
}

func start(t *testing.T, c *kafkatest.Cluster, b *streams.Builder, settings config.Map) *instance {
	in := &instance{t: t, proxy: kafkatest.NewProxy(t, c)}
	in.server = httptest.NewServer(in)
	t.Cleanup(in.server.Close)
	in.base = config.Map{
		config.ApplicationID: c.Name("app"), config.BootstrapServers: in.proxy.Addr(), config.StateDir: t.TempDir(),
		config.ApplicationServer: in.address(), config.MemoryMaxBytes: 64 << 20, config.HeartbeatIntervalMs: 500, config.SessionTimeoutMs: 300_000,
	}
	in.run(b, settings)
	return in
}

func (in *instance) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m := in.monitor.Load()
	if m == nil {
		panic(http.ErrAbortHandler)
	}
	if r.URL.Path == prefix+"/api/end" {
		in.asked.Add(1)
	}
	m.ServeHTTP(w, r)
}

func (in *instance) run(b *streams.Builder, settings config.Map) {
	t := in.t
	topology, err := b.Build()
	require.NoError(t, err)
	cfg, err := config.New(in.base, settings)
	require.NoError(t, err)
	app, err := streams.New(topology, cfg, streams.Logger(slog.New(slog.NewTextHandler(t.Output(), nil))), streams.StopTimeout(time.Second))
	require.NoError(t, err)
	m, err := monitor.New(app, monitor.Token(token), monitor.Prefix(prefix))
	require.NoError(t, err)
	in.monitor.Store(m)

	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		t.Log("Run returned", app.Run(ctx))
		in.disappear()
		m.Close()
	}()
	in.App, in.stop = app, func() {
		cancel()
		<-ended
	}
	t.Cleanup(in.stop)
}

func (in *instance) disappear() {
	in.monitor.Store(nil)
	in.server.CloseClientConnections()
}

// kill cuts the instance off, so that it neither commits nor says goodbye.
func (in *instance) kill() {
	in.proxy.Down()
	in.disappear()
}

func (in *instance) address() string { return in.server.Listener.Addr().String() }

// open returns the instance's page, unlocked.
func (in *instance) open() tab { return openTab(in.t, in.server.URL+prefix+"/#token="+token) }

func (in *instance) awaitProcessed(n int64) {
	await(in.t, "a commit", func() bool { return in.Totals().Processed == n })
}

func texts(topic string) serde.Topic[string, string] {
	return serde.NewTopic(topic, serde.String(), serde.String())
}

// table is a topology that keeps a topic in the store "rows".
func table(topic string) *streams.Builder {
	b := streams.NewBuilder()
	streams.FromTable(b, texts(topic), streams.StoreName("rows"))
	return b
}

// checking is a topology that fails on any value but the empty one.
func checking(topic string) *streams.Builder {
	b := streams.NewBuilder()
	streams.From(b, texts(topic)).ForEach(func(_, v string) error {
		if v != "" {
			return errors.New("cannot use " + v)
		}
		return nil
	})
	return b
}

func pair(topic, key, value string) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)}
}

func at(millis int64, partition int32, r *kgo.Record) *kgo.Record {
	r.Timestamp, r.Partition = time.UnixMilli(millis), partition
	return r
}
