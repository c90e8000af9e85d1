// Package apptest runs whole apps in tests, against a kafkatest.Cluster.
package apptest

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/streams"
)

// Patience is how long a test waits for something that should take a moment.
const Patience = 90 * time.Second

// EachGuarantee runs f on each broker under each guarantee.
func EachGuarantee(t *testing.T, f func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map)) {
	for _, name := range []string{config.AtLeastOnce, config.ExactlyOnceV2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) { f(t, c, config.Map{config.ProcessingGuarantee: name}) })
		})
	}
}

// Instance is an app under test.
type Instance struct {
	*streams.App
	t *testing.T
	// Log is all that the app has logged.
	Log Log

	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// Log is text that can be read while it is written.
type Log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// New makes an app with the id c.Name("app"), quick timings, and a state directory of its
// own. Each of extras is a config.Source or a streams.Option.
func New(t *testing.T, c *kafkatest.Cluster, topology *streams.Topology, extras ...any) *Instance {
	t.Helper()
	in := &Instance{t: t}
	sources := []config.Source{config.Map{
		config.ApplicationID: c.Name("app"), config.BootstrapServers: c.Addr(), config.StateDir: t.TempDir(),
		config.CommitIntervalMs: 50, config.HeartbeatIntervalMs: 100, config.LingerMs: 5, config.NumStreamThreads: 2,
		config.MemoryMaxBytes: 64 << 20,
	}}
	opts := []streams.Option{streams.Logger(slog.New(slog.NewTextHandler(&in.Log, nil)))}
	for _, extra := range extras {
		if opt, ok := extra.(streams.Option); ok {
			opts = append(opts, opt)
		} else {
			sources = append(sources, extra.(config.Source))
		}
	}
	cfg, err := config.New(sources...)
	require.NoError(t, err)
	in.App, err = streams.New(topology, cfg, opts...)
	require.NoError(t, err)
	t.Cleanup(func() {
		if in.cancel != nil {
			in.cancel()
			<-in.done
		}
		if t.Failed() {
			t.Logf("the app ended with %v, and logged:\n%s", in.err, in.Log.String())
		}
	})
	return in
}

// Start runs the app in the background, until Stop or the end of the test.
func (in *Instance) Start() *Instance { return in.background(in.Run) }

func (in *Instance) background(run func(context.Context) error) *Instance {
	var ctx context.Context
	ctx, in.cancel = context.WithCancel(context.Background())
	in.done = make(chan struct{})
	go func() {
		defer close(in.done)
		in.err = run(ctx)
	}()
	return in
}

// Wait returns the error with which the app ends by itself.
func (in *Instance) Wait() error {
	in.t.Helper()
	select {
	case <-in.done:
	case <-time.After(Patience):
		require.FailNow(in.t, "the app did not end")
	}
	return in.err
}

// Cancel asks the app to end, and does not wait.
func (in *Instance) Cancel() { in.cancel() }

// Stop ends the app, which must end cleanly.
func (in *Instance) Stop() {
	in.t.Helper()
	in.cancel()
	require.NoError(in.t, in.Wait())
}

// Crash ends an app that reaches the cluster through p, with no last commit. It needs a short
// streams.StopTimeout, and a short session.timeout.ms so that its successor need not wait.
func (in *Instance) Crash(p *kafkatest.Proxy) {
	in.t.Helper()
	p.Down()
	in.cancel()
	_ = in.Wait() // It fails if it had anything to commit.
}

// ToEnd runs the app over the input that exists.
func (in *Instance) ToEnd() streams.Totals {
	in.t.Helper()
	require.NoError(in.t, in.StartToEnd().Wait())
	return in.Totals()
}

// StartToEnd is Start for a run over the input that exists.
func (in *Instance) StartToEnd() *Instance {
	return in.background(func(ctx context.Context) error {
		_, err := in.RunToEnd(ctx)
		return err
	})
}

// Await waits for a condition, and fails at once if the app ends instead.
func (in *Instance) Await(what string, holds func() bool) {
	in.t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); {
		select {
		case <-in.done:
			require.True(in.t, holds(), "the app ended while the test waited for %s", what)
		case <-time.After(10 * time.Millisecond):
			require.True(in.t, time.Now().Before(deadline), "gave up waiting for %s", what)
		}
	}
}

// AwaitRunning waits for the phase Running.
func (in *Instance) AwaitRunning() *Instance {
	in.t.Helper()
	in.Await("the app to run", func() bool { return in.Phase() == streams.Running })
	return in
}

// AwaitLog waits for the log to contain text.
func (in *Instance) AwaitLog(text string) {
	in.t.Helper()
	in.Await("the log to say "+text, func() bool { return strings.Contains(in.Log.String(), text) })
}
