package streams_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

// ttlRecords is records with the times from, from+1 and so on.
func ttlRecords(topic string, from int64, pairs ...string) []*kgo.Record {
	all := records(topic, pairs...)
	for i, r := range all {
		r.Timestamp = ms(from + int64(i))
	}
	return all
}

// ttlCrashable starts an app for crash. Its successor takes the same settings.
func ttlCrashable(t *testing.T, c *kafkatest.Cluster, p *kafkatest.Proxy, topology *streams.Topology, settings ...any) *instance {
	return newInstance(t, c, topology, append(settings, config.Map{config.BootstrapServers: p.Addr()}, streams.StopTimeout(50*time.Millisecond))...).start()
}

// ttlSuccessor lets the next instance take over at once. On a new disk it cannot fence the last
// one's transaction, and so waits for that to time out.
var ttlSuccessor = config.Map{config.GroupInstanceID: "one"}

// The store, the table downstream, an aggregate of it and the changelog must all follow a model.
func TestTTLFollowsAModel(t *testing.T) {
	const ttl = 10
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		require.NoError(t, flag.Set("rapid.seed", "1"))
	}
	rapid.Check(t, func(r *rapid.T) {
		opts := []streams.Option{streams.TimeToLive(ttl * time.Millisecond)}
		if rapid.Bool().Draw(r, "uncached") {
			opts = append(opts, streams.WithoutCache())
		}
		b := streams.NewBuilder()
		counts := streams.From(b, textTopic("in")).GroupByKey().Count("counts", opts...)
		counts.To(countTopic("out"))
		streams.GroupTableBy(counts, func(string, int64) (string, int64, error) { return "rows", 0, nil }).Count("rows").To(countTopic("size"))
		d, err := testutil.NewDriver(build(t, b), testutil.Partitions(1), testutil.ManualCommit())
		require.NoError(r, err)
		defer d.Close()

		want, times, now := map[string]int64{}, map[string]int64{}, int64(100)
		expire := func() { maps.DeleteFunc(want, func(k string, _ int64) bool { return times[k]+ttl <= now }) }
		for i := range rapid.IntRange(1, 60).Draw(r, "records") {
			key, at := rapid.SampledFrom([]string{"", "a", "a\x00", "b", "c"}).Draw(r, "key"), now+rapid.Int64Range(-12, 7).Draw(r, "step")
			if i == 0 {
				at = now
			}
			require.NoError(r, testutil.Input(d, textTopic("in")).SendAt(key, "x", ms(at)))
			now = max(now, at)
			if expire(); want[key] == 0 {
				times[key] = at
			}
			want[key], times[key] = want[key]+1, max(times[key], at)
			expire()
			switch rapid.IntRange(0, 9).Draw(r, "then") {
			case 0:
				require.NoError(r, d.Restart())
			case 1, 2:
			default:
				continue
			}
			entries, err := testutil.Entries(d, counts.Store())
			require.NoError(r, err)
			got := map[string]int64{}
			for _, e := range entries {
				got[e.Key] = e.Value
			}
			require.Equal(r, want, got)
			for _, topic := range []string{"out", "test-counts-changelog"} {
				require.Equal(r, want, must(testutil.Latest(d, countTopic(topic))), topic)
			}
			require.EqualValues(r, len(want), must(testutil.Latest(d, countTopic("size")))["rows"])
		}
	})
}

func TestTTLHidesARowFromTheRecordThatExpiresIt(t *testing.T) {
	b := streams.NewBuilder()
	table := streams.FromTable(b, textTopic("table"), streams.TimeToLive(time.Second))
	table.To(textTopic("changes"))
	streams.Join(streams.From(b, textTopic("in")), table, "join", func(_, v, row string) (string, error) { return v + row, nil }).To(textTopic("out"))
	d := drive(t, b, testutil.Partitions(1))
	require.NoError(t, testutil.Input(d, textTopic("table")).SendAt("k", "row", ms(500)))
	require.NoError(t, testutil.Input(d, textTopic("in")).SendAt("k", "1", ms(1499)))
	require.NoError(t, d.Advance(time.Hour))
	require.NoError(t, testutil.Input(d, textTopic("in")).SendAt("k", "2", ms(1499)))
	require.NoError(t, testutil.Input(d, textTopic("in")).SendAt("k", "3", ms(1500)))
	assert.Equal(t, []string{"k=1row", "k=2row"}, pairs(t, testutil.Output(d, textTopic("out"))))
	changes := must(testutil.Output(d, textTopic("changes")).Read())
	require.Len(t, changes, 2)
	assert.Equal(t, streams.Record[string, string]{Key: "k", NullValue: true, Time: ms(1500)}, changes[1].Record)
}

func TestTTLInAProcessorsStore(t *testing.T) {
	seen := streams.NewStore("seen", serde.String(), serde.String(), streams.TimeToLive(10*time.Millisecond))
	b := streams.NewBuilder()
	streams.Process(streams.From(b, textTopic("in")), "list", func(task *streams.Task, forward func(streams.Record[string, string])) (streams.Processor[string, string], error) {
		return func(r streams.Record[string, string]) error {
			state := must(seen.Open(task)) // Opened late, it must have expired all the same.
			r.Value = ""
			for e, err := range state.Range("a", "c", streams.Reverse()) {
				check(err)
				r.Value += e.Key
			}
			forward(r)
			return state.Put(r.Key, "")
		}, nil
	}, streams.UseStore(seen)).To(textTopic("out"))
	d := drive(t, b, testutil.Partitions(1))
	for i, key := range []string{"a", "b", "d", "c", "a", "e"} {
		require.NoError(t, testutil.Input(d, textTopic("in")).SendAt(key, "", ms(int64(i)*3)))
		require.NoError(t, d.Restart())
	}
	assert.Equal(t, []string{"a=", "b=a", "d=ba", "c=ba", "a=cb", "e=ca"}, pairs(t, testutil.Output(d, textTopic("out"))))
}

func TestTTLFollowsAnIdleTimeout(t *testing.T) {
	b := streams.NewBuilder(streams.IdleTimeout(time.Second))
	table := streams.FromTable(b, textTopic("in"), streams.TimeToLive(time.Minute))
	d := drive(t, b, testutil.Partitions(1))
	for i := range 1100 { // More than expire in one batch.
		require.NoError(t, testutil.Input(d, textTopic("in")).Send(fmt.Sprint(i), "v"))
	}
	require.NoError(t, d.Advance(59*time.Second))
	assert.Len(t, must(testutil.Entries(d, table.Store())), 1100)
	require.NoError(t, d.Advance(time.Second))
	assert.Empty(t, must(testutil.Entries(d, table.Store())))
}

func TestTTLThroughACrashAndARestore(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
		b := streams.NewBuilder()
		table := streams.FromTable(b, textTopic(in), streams.StoreName("rows"), streams.TimeToLive(time.Hour))
		table.To(textTopic(out))
		topology, hour := build(t, b), time.Hour.Milliseconds()
		keysOf := func(app *instance) (keys []string) {
			for e, err := range table.Store().Query(app.App).All(t.Context()) {
				require.NoError(t, err)
				keys = append(keys, e.Key)
			}
			return keys
		}
		var old []string
		for i := range 3000 {
			old = append(old, fmt.Sprint("old", i, "=v"))
		}
		c.Produce(t, slices.Concat(ttlRecords(in, 1, old...), ttlRecords(in, hour, "middle=v", "kept=v"), ttlRecords(in, hour+5000, "kept=again"))...)
		p, disk := kafkatest.NewProxy(t, c), config.Map{config.StateDir: t.TempDir()}
		first := ttlCrashable(t, c, p, topology, guarantee, disk, ttlSuccessor)
		first.await("a commit", func() bool { return first.Totals().Processed == 3003 })
		assert.Equal(t, []string{"kept", "middle"}, keysOf(first))
		c.Produce(t, ttlRecords(in, hour+6000, "racing=v")...)
		first.crash(p)
		newInstance(t, c, topology, guarantee, disk, ttlSuccessor).toEnd()

		restored := newInstance(t, c, topology, guarantee, ttlSuccessor).start().awaitRunning()
		assert.Equal(t, []string{"kept", "middle", "racing"}, keysOf(restored))
		c.Produce(t, ttlRecords(in, 2*hour+100, "new=v")...)
		restored.await("a commit", func() bool { return restored.Totals().Processed == 1 })
		assert.Equal(t, []string{"kept", "new", "racing"}, keysOf(restored))
		restored.stop()
		for _, topic := range []string{out, c.Name("app") + "-rows-changelog"} {
			assert.EventuallyWithT(t, func(collect *assert.CollectT) {
				rows := map[string]string{}
				for _, r := range c.ReadAll(t, topic) {
					if rows[string(r.Key)] = string(r.Value); r.Value == nil {
						delete(rows, string(r.Key))
					}
				}
				assert.Equal(collect, map[string]string{"kept": "again", "new": "v", "racing": "v"}, rows)
			}, patience, 20*time.Millisecond)
		}
	})
}

func TestTTLRefusesWhatItCannotKeep(t *testing.T) {
	hour := streams.TimeToLive(time.Hour)
	for want, add := range map[string]func(*streams.Builder){
		"TimeToLive is 0s": func(b *streams.Builder) { streams.FromTable(b, textTopic("in"), streams.TimeToLive(0)) },
		"bring back":       func(b *streams.Builder) { streams.FromTable(b, textTopic("in"), hour, streams.SourceAsChangelog()) },
		"FromTable: the option TimeToLive has no meaning": func(b *streams.Builder) {
			streams.FromTable(b, textTopic("in"), hour, streams.Versioned(time.Hour))
		},
		"Count: the option TimeToLive has no meaning": func(b *streams.Builder) {
			streams.WindowBy(streams.From(b, textTopic("in")).GroupByKey(), streams.Tumbling(time.Hour, 0)).Count("n", hour)
		},
		"subtracted": func(b *streams.Builder) {
			streams.GroupTableBy(streams.FromTable(b, textTopic("in")), func(k, v string) (string, string, error) { return v, k, nil }).Count("n", hour)
		},
	} {
		b := streams.NewBuilder()
		add(b)
		_, err := b.Build()
		assert.ErrorContains(t, err, want)
	}
}
