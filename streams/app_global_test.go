package streams_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/globalstate"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apache"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/streams"
)

// sales counts orders by the name of their product, and so uses every client that an app has.
type sales struct{ products, orders, out string }

func newSales(t *testing.T, c *kafkatest.Cluster) sales {
	s := sales{c.CreateTopic(t, "products", 2), c.CreateTopic(t, "orders", 2), c.CreateTopic(t, "out", 1)}
	c.Produce(t, records(s.products, "1=tea", "2=jam")...)
	c.Produce(t, records(s.orders, "a=1", "b=2", "c=1")...)
	return s
}

var salesCounts = map[string]int64{"tea": 2, "jam": 1}

func (s sales) topology(t *testing.T) *streams.Topology {
	b := streams.NewBuilder()
	names := streams.JoinGlobal(streams.From(b, textTopic(s.orders)), streams.FromGlobal(b, textTopic(s.products)),
		func(_, product string) (string, bool) { return product, true },
		func(_, _, name string) (string, error) { return name, nil })
	streams.GroupBy(names, func(_, name string) string { return name }).Count("sold").To(countTopic(s.out))
	return build(t, b)
}

func TestRetriesDecideWhetherAnAppOutlastsABrokerThatIsDownAtItsStart(t *testing.T) {
	t.Parallel()
	scenario := func(t *testing.T, c *kafkatest.Cluster, brokers config.Map, down, up func()) {
		s := newSales(t, c)
		down()
		patient := newInstance(t, c, s.topology(t), brokers, config.Map{config.DefaultAPITimeoutMs: 1000, config.Retries: 120}).startToEnd()
		began := time.Now()
		var timeout *globalstate.TimeoutError
		require.ErrorAs(t, newInstance(t, c, s.topology(t), brokers, config.Map{config.DefaultAPITimeoutMs: 1000}).start().wait(), &timeout)
		assert.Equal(t, []any{"list partitions", s.products, 1, 0}, []any{timeout.Operation, timeout.Topic, timeout.Attempts, timeout.Retries})
		time.Sleep(5*time.Second - time.Since(began))
		assert.Equal(t, streams.Restoring, patient.Phase())
		up()
		require.NoError(t, patient.wait())
		assert.Equal(t, salesCounts, topicCounts(t, c, s.out))
	}
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		c := kafkatest.Embedded(t)
		p := kafkatest.NewProxy(t, c)
		scenario(t, c, through(p), p.Down, p.Up)
	})
	t.Run("kafka", func(t *testing.T) {
		t.Parallel()
		cluster := kafkatest.Apache(t, apache.Options{})
		scenario(t, kafkatest.At(t, cluster.Addr()), nil, func() { cluster.Kill(1) }, func() { require.NoError(t, cluster.Restart(t.Context(), 1)) })
	})
}

func TestNothingIsJoinedToAHalfLoadedGlobalTable(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	s, p := newSales(t, c), kafkatest.NewProxy(t, c)
	p.Intercept(func(r *proxy.Request) proxy.Action {
		if strings.HasSuffix(r.ClientID, "global-consumer") {
			return proxy.Action{Reply: proxy.Hang}
		}
		return proxy.Action{}
	}, kmsg.Fetch)
	reported := make(chan streams.Restore, 100)
	app := newInstance(t, c, s.topology(t), through(p), streams.OnRestore(func(r streams.Restore) { reported <- r })).startToEnd()
	app.await("progress", func() bool { return len(reported) > 0 })
	assert.False(t, (<-reported).Done)
	assert.Equal(t, streams.Restoring, app.Phase())
	app.cancel()
	require.ErrorIs(t, app.wait(), context.Canceled)
	assert.Zero(t, p.Count(kmsg.JoinGroup))
}

func TestEachClientsRequestsCarryItsMostSpecificSetting(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		s := newSales(t, c)
		newInstance(t, c, s.topology(t)).toEnd()
		sizes := func(settings config.Map) map[string]int32 {
			var mu sync.Mutex
			seen, p := map[string]int32{}, kafkatest.NewProxy(t, c)
			p.Intercept(func(r *proxy.Request) proxy.Action {
				mu.Lock()
				defer mu.Unlock()
				for _, topic := range r.Body.(*kmsg.FetchRequest).Topics {
					seen[r.ClientID] = max(seen[r.ClientID], topic.Partitions[0].PartitionMaxBytes)
				}
				return proxy.Action{}
			}, kmsg.Fetch)
			app := newInstance(t, c, s.topology(t), through(p), config.Map{config.ClientID: "c", "poll.ms": 5}, settings)
			app.toEnd()
			assert.Contains(t, app.log.String(), "poll.ms", "a setting with no effect is reported")
			mu.Lock()
			defer mu.Unlock()
			assert.Greater(t, seen["c-record"], int32(100_000), "the app's record is read in large fetches, whatever is set")
			delete(seen, "c-record")
			return seen
		}
		const key = config.MaxPartitionFetchBytes
		assert.Equal(t, map[string]int32{"c-consumer": 2002, "c-restore-consumer": 2003, "c-admin": 1, "c-global-consumer": 2004},
			sizes(config.Map{key: 2001, "consumer." + key: 2002, "restore.consumer." + key: 2003, "global.consumer." + key: 2004}))
		assert.Equal(t, map[string]int32{"c-consumer": 2005, "c-restore-consumer": 2001, "c-admin": 1, "c-global-consumer": 2001},
			sizes(config.Map{key: 2001, "main.consumer." + key: 2005}))
	})
}

func TestAGlobalStoresFunctionThatNeverReturnsEndsTheRun(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"loading", "following", "stopping"} {
		t.Run(when, func(t *testing.T) {
			t.Parallel()
			c := kafkatest.Embedded(t)
			in, entered, release := c.CreateTopic(t, "in", 1), make(chan struct{}), make(chan struct{})
			defer close(release)
			b := streams.NewBuilder()
			streams.BuildGlobal(b, textTopic(in), "stuck", func(streams.Record[string, string], *streams.GlobalWriter[string, string]) error {
				close(entered)
				<-release
				return errors.New("released")
			})
			limit := config.Map{config.MaxPollIntervalMs: 300}
			if when == "stopping" {
				limit = nil
			}
			app := newInstance(t, c, build(t, b), limit, streams.StopTimeout(100*time.Millisecond))
			if when == "following" {
				app.start().awaitRunning()
			}
			if c.Produce(t, records(in, "k=v")...); when != "following" {
				app.start()
			}
			if <-entered; when == "stopping" {
				app.cancel()
			}
			err := app.wait()
			require.ErrorContains(t, err, "a callback is stuck")
			require.ErrorContains(t, err, "global store")
		})
	}
}
