package release_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/streams"
)

func TestAnAppStopsInAReleaseAndABoundedRunFinishesIt(t *testing.T) {
	const stopAt = held / 2
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
		// A broker soon deletes old windows from their changelog.
		start := time.Now().Add(-time.Hour).Truncate(time.Second).UnixMilli()
		var records []*kgo.Record
		for _, r := range append(heldInput(), input("x", "left", far)) {
			records = append(records, &kgo.Record{Topic: in, Key: r.Key, Value: r.Value, Timestamp: time.UnixMilli(start + r.Time)})
		}
		c.Produce(t, records...)
		// Each app has an empty disk.
		newApp := func(onResult func()) *streams.App {
			cfg, err := config.New(config.Map{
				config.ApplicationID: c.Name("app"), config.BootstrapServers: c.Addr(), config.StateDir: t.TempDir(),
				config.ProcessingGuarantee: config.ExactlyOnceV2,
			})
			require.NoError(t, err)
			app, err := streams.New(build(t, func(b *streams.Builder) {
				results := unwindowed(streams.Final(joined(streams.From(b, topic(in)), streams.Tumbling(time.Second, 0))))
				results.Peek(func(_, _ string) { onResult() }).To(topic(out))
			}), cfg, streams.Logger(slog.New(slog.DiscardHandler)))
			require.NoError(t, err)
			return app
		}

		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		calls := 0
		require.NoError(t, newApp(func() {
			// The rest would take over three minutes.
			if calls++; calls >= stopAt {
				stop()
				time.Sleep(100 * time.Millisecond)
			}
		}).Run(ctx))
		require.Less(t, calls, held)
		require.Equal(t, calls, len(c.ReadAll(t, out)), "a stop commits what has been released")
		require.Equal(t, held+1, len(c.ReadAll(t, c.Name("app")+"-w-changelog")))

		_, err := newApp(func() { calls++ }).RunToEnd(t.Context())
		require.NoError(t, err)
		assert.Equal(t, held, calls)
		results := c.ReadAll(t, out)
		require.Equal(t, held, len(results))
		for i, r := range results {
			require.Equal(t, key(i), string(r.Key))
		}
	})
}
