package main

import (
	"context"
	"encoding/binary"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// counter is a real app that counts its input's values, through a repartition topic.
type counter struct {
	*testApp
	name, in, out string
	store         []streams.Option
}

func newCounter(t *testing.T, c *kafkatest.Cluster, store ...streams.Option) *counter {
	return &counter{newTestApp(t, c, c.Name("shop")), "counts", c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1), store}
}

// instance makes one that keeps its state in dir, and counts each record weight times.
func (a *counter) instance(dir string, weight int, settings config.Map) *streams.App {
	a.t.Helper()
	b := streams.NewBuilder()
	words := streams.FlatMapValues(streams.From(b, serde.NewTopic(a.in, serde.String(), serde.String())),
		func(_, word string, emit func(string)) error {
			for range weight {
				emit(word)
			}
			return nil
		})
	streams.GroupBy(words, func(_, word string) string { return word }).Count(a.name, a.store...).To(serde.NewTopic(a.out, serde.String(), serde.Int64()))
	topology, err := b.Build()
	require.NoError(a.t, err)
	cfg, err := config.New(config.Map{
		config.ApplicationID: a.id, config.BootstrapServers: a.Addr(), config.StateDir: dir, config.ClientID: "pod",
		config.ApplicationServer: "pod:8080", config.NumStreamThreads: 2, config.CommitIntervalMs: 50,
	}, settings)
	require.NoError(a.t, err)
	app, err := streams.New(topology, cfg, streams.Logger(slog.New(slog.NewTextHandler(a.t.Output(), nil))))
	require.NoError(a.t, err)
	return app
}

func (a *counter) send(n int) {
	for range n {
		a.Produce(a.t, &kgo.Record{Topic: a.in, Key: []byte("k"), Value: []byte("word")})
	}
}

// count runs an instance to the end of the input, and returns the last count.
func (a *counter) count(dir string, weight int) uint64 {
	a.t.Helper()
	ctx, cancel := context.WithTimeout(a.t.Context(), 90*time.Second)
	defer cancel()
	_, err := a.instance(dir, weight, nil).RunToEnd(ctx)
	require.NoError(a.t, err)
	counts := a.ReadAll(a.t, a.out)
	require.NotEmpty(a.t, counts)
	return binary.BigEndian.Uint64(counts[len(counts)-1].Value)
}

func TestStatusAndResetOfARunningApp(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a := newCounter(t, c)
		a.send(3)
		app := a.instance(t.TempDir(), 1, config.Map{config.ProcessingGuarantee: config.AtLeastOnce}) // markers would make the offsets vary
		ctx, stop := context.WithCancel(t.Context())
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			assert.NoError(t, app.Run(ctx))
		}()
		defer func() { stop(); <-ended }()
		require.Eventually(t, func() bool { return app.Totals().Repartitioned == 3 }, 90*time.Second, 10*time.Millisecond)

		out, err := a.tool("status")
		require.NoError(t, err)
		assert.True(t, strings.HasPrefix(out, a.id+": running\n"))
		assert.Contains(t, out, " pod:8080 2 0_0,1_0 - -\n")
		assert.Contains(t, out, a.in+" 0 1 3 3 0\n")
		assert.Contains(t, out, a.id+"-counts-repartition 0 1 3 3 0\n")
		_, err = a.tool("reset", "--execute")
		require.ErrorContains(t, err, "is running")

		stop()
		<-ended
		a.send(2)
		out, err = a.tool("status")
		require.NoError(t, err)
		assert.True(t, strings.HasPrefix(out, a.id+": stopped\n"))
		assert.Contains(t, out, "Total lag: 2")
	})
}

func TestStateFromBeforeAResetIsNeverReused(t *testing.T) {
	t.Parallel()
	for name, store := range map[string][]streams.Option{"changelog": nil, "none": {streams.WithoutChangelog()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
				a, here, there := newCounter(t, c, store...), t.TempDir(), t.TempDir()
				a.send(3)
				require.EqualValues(t, 3, a.count(here, 1))
				a.reset("--execute")
				require.Equal(t, []string{recordName}, a.remaining())
				require.EqualValues(t, 6, a.count(here, 2))

				// The old disk returns only when the offsets are past where it left them.
				a.reset("--execute")
				require.EqualValues(t, 30, a.count(there, 10))
				a.send(1)
				want := 40
				if store != nil {
					want = 10 // The rest stayed on the other disk.
				}
				assert.EqualValues(t, want, a.count(here, 10))
			})
		})
	}
}
