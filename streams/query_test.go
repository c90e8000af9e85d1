package streams_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

func queried[K, V any](t *testing.T, scan iter.Seq2[streams.Entry[K, V], error]) (all []string) {
	t.Helper()
	for e, err := range scan {
		require.NoError(t, err)
		all = append(all, fmt.Sprint(e.Key, "=", e.Value))
	}
	return all
}

func queryFailure[K, V any](scan iter.Seq2[streams.Entry[K, V], error]) error {
	for _, err := range scan {
		if err != nil {
			return err
		}
	}
	return nil
}

func (in *instance) awaitCommitted(n int) *instance {
	in.t.Helper()
	in.await("the input to be committed", func() bool { return in.Totals().Processed >= int64(n) })
	return in
}

func queryTable(t *testing.T, topic string, opts ...streams.Option) (*streams.Topology, streams.Store[string, string]) {
	b := streams.NewBuilder()
	rows := streams.FromTable(b, textTopic(topic), append(opts, streams.StoreName("rows"))...).Store()
	return build(t, b), rows
}

func TestQueryMergesPagesOfEveryPartition(t *testing.T) {
	for name, opt := range map[string]streams.Option{"disk": {}, "memory": streams.InMemory()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, ctx := kafkatest.Embedded(t), t.Context()
			topic := c.CreateTopic(t, "in", 3)
			want := []string{"=no key", "empty="}
			for i := range 2500 {
				want = append(want, fmt.Sprintf("k%04d=%d", i, i))
			}
			c.Produce(t, records(topic, append([]string{"gone=1", "gone=null"}, want...)...)...)
			topology, rows := queryTable(t, topic, opt)
			q := rows.Query(newInstance(t, c, topology).start().awaitCommitted(len(want) + 2).App)

			assert.Equal(t, want, queried(t, q.All(ctx)))
			assert.Equal(t, want[12:2003], queried(t, q.Range(ctx, "k0010", "k2000")))
			assert.Equal(t, want[1002:2002], queried(t, q.Prefix(ctx, "k1")))
			assert.Empty(t, queried(t, q.Range(ctx, "z", "a")))
			for key, value := range map[string]string{"": "no key", "empty": "", "k0007": "7"} {
				got, found, err := q.Get(ctx, key)
				require.NoError(t, err)
				assert.True(t, found, key)
				assert.Equal(t, value, got)
			}
			_, found, err := q.Get(ctx, "gone")
			require.NoError(t, err)
			assert.False(t, found)
			slices.Reverse(want)
			assert.Equal(t, want, queried(t, q.All(ctx, streams.Reverse())))
			assert.Equal(t, want[500:1500], queried(t, q.Prefix(ctx, "k1", streams.Reverse())))
		})
	}
}

func TestQueryFindsKeysAwayFromTheirDefaultPartition(t *testing.T) {
	t.Parallel()
	c, ctx := kafkatest.Embedded(t), t.Context()
	topic := c.CreateTopic(t, "in", 3)
	at := func(key string, shift int32, value string) *kgo.Record {
		return &kgo.Record{Topic: topic, Partition: (record.PartitionFor([]byte(key), 3) + shift) % 3, Key: []byte(key), Value: []byte(value)}
	}
	c.ProduceAt(t, at("stray", 1, "away"), at("thrice", 1, "away"), at("thrice", 0, "home"), at("thrice", 2, "away"))
	topology, rows := queryTable(t, topic)
	app := newInstance(t, c, topology).start().awaitCommitted(4).App
	for key, want := range map[string]string{"stray": "away", "thrice": "home"} {
		got, _, err := rows.Query(app).Get(ctx, key)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, found, err := rows.Query(app, streams.DefaultPartitioning()).Get(ctx, "stray")
	require.NoError(t, err)
	assert.False(t, found)
	assert.ElementsMatch(t, []string{"stray=away", "thrice=home", "thrice=away", "thrice=away"}, queried(t, rows.Query(app).All(ctx)))
}

func TestQueryShowsOnlyWhatIsCommitted(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic, seen := c.CreateTopic(t, "in", 1), make(chan string, 1)
	c.Produce(t, records(topic, "k=v")...)
	b := streams.NewBuilder()
	table := streams.FromTable(b, textTopic(topic), streams.WithoutCache())
	table.ToStream().Peek(func(k, _ string) { seen <- k })
	rows := table.Store()
	in := newInstance(t, c, build(t, b), config.Map{config.CommitIntervalMs: time.Hour}).start()
	in.await("the write", func() bool { return len(seen) > 0 })
	assert.Empty(t, queried(t, rows.Query(in.App).All(t.Context())))
}

func TestQueryOfWindowsVersionsAndGlobalStores(t *testing.T) {
	t.Parallel()
	c, ctx := kafkatest.Embedded(t), t.Context()
	clicks, prices, names := c.CreateTopic(t, "clicks", 3), c.CreateTopic(t, "prices", 2), c.CreateTopic(t, "names", 2)
	base := time.Now().Truncate(time.Minute).UTC()
	timed := func(topic, key, value string, second int) *kgo.Record {
		return &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value), Timestamp: base.Add(time.Duration(second) * time.Second)}
	}
	c.Produce(t, timed(clicks, "a", "", 0), timed(clicks, "a", "", 10), timed(clicks, "a", "", 11), timed(clicks, "b", "", 12), timed(clicks, "a", "", 20),
		timed(prices, "tea", "3", 0), timed(prices, "tea", "4", 10), timed(names, "x", "1", 0), timed(names, "y", "2", 0))
	b := streams.NewBuilder()
	counts := streams.WindowBy(streams.From(b, textTopic(clicks)).GroupByKey(), streams.Tumbling(10*time.Second, time.Hour)).Count("counts").Store()
	versions := streams.FromTable(b, textTopic(prices), streams.Versioned(time.Hour)).Store()
	global := streams.FromGlobal(b, textTopic(names)).Store()
	app := newInstance(t, c, build(t, b)).start().awaitCommitted(7).App

	window := func(key string, second int) streams.Windowed[string] {
		start := base.Add(time.Duration(second) * time.Second)
		return streams.Windowed[string]{Key: key, Start: start, End: start.Add(10 * time.Second)}
	}
	for _, q := range []*streams.Query[streams.Windowed[string], int64]{counts.Query(app), counts.Query(app, streams.DefaultPartitioning())} {
		n, _, err := q.Get(ctx, window("a", 10))
		require.NoError(t, err)
		assert.EqualValues(t, 2, n)
		assert.Equal(t, []string{window("a", 20).String() + "=1", window("a", 10).String() + "=2"},
			queried(t, q.Range(ctx, window("a", 10), window("a", 20), streams.Reverse())))
		assert.Equal(t, []string{window("a", 10).String() + "=2", window("b", 10).String() + "=1"}, queried(t, q.Range(ctx, window("a", 10), window("z", 10))))
		anyTime := streams.Windowed[string]{Key: "a"}
		allOfA := queried(t, q.Prefix(ctx, anyTime))
		require.Len(t, allOfA, 3)
		assert.Equal(t, allOfA, queried(t, q.Range(ctx, anyTime, anyTime)))
		assert.Equal(t, allOfA[1:], queried(t, q.Range(ctx, window("a", 10), anyTime)))
	}

	version, found, err := versions.Query(app).GetAsOf(ctx, "tea", base.Add(9*time.Second))
	require.NoError(t, err)
	require.True(t, found)
	assert.Equal(t, "3", version.Value)
	assert.True(t, version.Time.Equal(base))
	assert.Equal(t, []string{"tea=4"}, queried(t, versions.Query(app).All(ctx)))
	assert.Equal(t, []string{"x=1", "y=2"}, queried(t, global.Query(app).All(ctx)))

	_, _, err = global.Query(app).GetAsOf(ctx, "x", base)
	require.ErrorContains(t, err, "keeps no past versions")
	require.ErrorContains(t, queryFailure(streams.NewStore("counts", serde.String(), serde.Int64()).Query(app).All(ctx)), "WindowedSerde")
}

func TestQueryErrorsSayWhetherToRetry(t *testing.T) {
	t.Parallel()
	c, ctx := kafkatest.Embedded(t), t.Context()
	topic := c.CreateTopic(t, "in", 1)
	c.Produce(t, records(topic, "a=short", "b=8 bytes.")...)
	topology, rows := queryTable(t, topic)
	in := newInstance(t, c, topology)

	_, _, err := rows.Query(in.App, streams.QueryTimeout(200*time.Millisecond)).Get(ctx, "a")
	require.ErrorIs(t, err, streams.ErrUnavailable)
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	require.ErrorIs(t, queryFailure(rows.Query(in.App).All(cancelled)), context.Canceled)

	early := make(chan error)
	go func() { early <- queryFailure(rows.Query(in.App, streams.QueryTimeout(patience)).All(ctx)) }()
	in.start().awaitCommitted(2)
	require.NoError(t, <-early, "a query waits for the app to start")

	var decoded []bool
	for _, err := range streams.NewStore("rows", serde.String(), serde.Int64()).Query(in.App).All(ctx) {
		decoded = append(decoded, err == nil)
	}
	assert.Equal(t, []bool{false, true}, decoded, "a scan goes on past a value that it cannot decode")

	in.stop()
	for want, err := range map[string]error{
		"the app has stopped":    queryFailure(rows.Query(in.App).All(ctx)),
		`has no store "other"`:   queryFailure(streams.NewStore("other", serde.String(), serde.String()).Query(in.App).All(ctx)),
		"needs an app":           queryFailure(rows.Query(nil).All(ctx)),
		"both serdes":            queryFailure(streams.Store[string, string]{}.Query(in.App).All(ctx)),
		"must be positive":       queryFailure(rows.Query(in.App, streams.QueryTimeout(0)).All(ctx)),
		"Reverse has no meaning": queryFailure(rows.Query(in.App, streams.Reverse()).All(ctx)),
		"LocalOnly has no":       queryFailure(rows.Query(in.App).All(ctx, streams.LocalOnly())),
	} {
		require.ErrorContains(t, err, want)
		require.NotErrorIs(t, err, streams.ErrUnavailable)
	}
}

func TestQueryWithoutHTTPReadsItsOwnPartitions(t *testing.T) {
	t.Parallel()
	c, ctx := kafkatest.Embedded(t), t.Context()
	topic := c.CreateTopic(t, "in", 2)
	c.ProduceAt(t, &kgo.Record{Topic: topic, Key: []byte("a"), Value: []byte("0")}, &kgo.Record{Topic: topic, Partition: 1, Key: []byte("b"), Value: []byte("1")})
	topology, rows := queryTable(t, topic)
	one, two := newInstance(t, c, topology).start(), newInstance(t, c, topology).start()
	local := func(in *instance) (all []string) {
		for e := range rows.Query(in.App, streams.LocalOnly()).All(ctx) {
			all = append(all, e.Key+e.Value)
		}
		return all
	}
	one.await("each to have a partition", func() bool {
		return slices.Contains([]string{"[a0] [b1]", "[b1] [a0]"}, fmt.Sprint(local(one), local(two)))
	})
	err := queryFailure(rows.Query(one.App).All(ctx))
	require.ErrorContains(t, err, "has no application.server")
	require.NotErrorIs(t, err, streams.ErrUnavailable)
}
