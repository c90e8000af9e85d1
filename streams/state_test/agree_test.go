package state_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/globalstate"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

type (
	itemKey struct{ ID string }
	item    struct{ N int }
)

// untidyRows leave a=1 and b=3, with one bad record and two null keys. An empty string is Kafka's null.
var untidyRows = [][2]string{
	{`{"ID":"a"}`, `{"N":1}`}, {`{"ID":"a"}`, `garbage`},
	{`{"ID":"b"}`, `{"N":2}`}, {`{ "id": "b" }`, `{"N":3}`},
	{`{"ID":"c"}`, `{"N":4}`}, {`{"ID":"c"}`, `null`},
	{`{"ID":"d"}`, `{"N":5}`}, {`{"ID": "d"}`, ``},
	{`{"ID":"e"}`, " null\n"}, {`null`, `{"N":6}`}, {``, `{"N":7}`},
}

func untidyRecords(topic string) (all []*kgo.Record) {
	for _, row := range untidyRows {
		all = append(all, &kgo.Record{Topic: topic, Key: append([]byte(nil), row[0]...), Value: append([]byte(nil), row[1]...)})
	}
	return all
}

func itemTopic(name string) serde.Topic[itemKey, item] {
	return serde.NewTopic(name, serde.JSON[itemKey](), serde.JSON[item]())
}

// itemLookups answer each id in asks with its row, or "none".
var itemLookups = map[string]func(b *streams.Builder, rows serde.Topic[itemKey, item], asks streams.Stream[itemKey, string]) streams.Stream[itemKey, string]{
	"changelog": func(b *streams.Builder, rows serde.Topic[itemKey, item], asks streams.Stream[itemKey, string]) streams.Stream[itemKey, string] {
		return streams.LeftJoin(asks, streams.FromTable(b, rows, streams.StoreName("rows")), "ask", describeItem)
	},
	"source": func(b *streams.Builder, rows serde.Topic[itemKey, item], asks streams.Stream[itemKey, string]) streams.Stream[itemKey, string] {
		return streams.LeftJoin(asks, streams.FromTable(b, rows, streams.StoreName("rows"), streams.SourceAsChangelog()), "ask", describeItem)
	},
	"global": func(b *streams.Builder, rows serde.Topic[itemKey, item], asks streams.Stream[itemKey, string]) streams.Stream[itemKey, string] {
		return streams.LeftJoinGlobal(asks, streams.FromGlobal(b, rows), func(k itemKey, _ string) (itemKey, bool) { return k, true }, describeItem)
	},
}

func describeItem(k itemKey, _ string, row serde.Optional[item]) (string, error) {
	return fmt.Sprint(k.ID, row), nil
}

func TestLiveRestoredAndGlobalTablesAgree(t *testing.T) {
	t.Parallel()
	for name, lookup := range itemLookups {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
				rows, asks, out := c.CreateTopic(t, "rows", 1), c.CreateTopic(t, "asks", 1), c.CreateTopic(t, "out", 1)
				keyed := func(name string) serde.Topic[itemKey, string] {
					return serde.NewTopic(name, serde.JSON[itemKey](), serde.String())
				}
				b := streams.NewBuilder()
				lookup(b, itemTopic(rows), streams.From(b, keyed(asks))).To(keyed(out))
				topology := apptest.Build(t, b)
				c.Produce(t, untidyRecords(rows)...)

				var want []string
				for _, run := range []string{"live", "on an empty disk"} {
					for _, answer := range []string{"a{1}", "b{3}", "cnull", "dnull", "enull"} {
						pair := fmt.Sprintf(`{"ID":%q}=%s`, answer[:1], answer)
						c.Produce(t, apptest.Records(asks, pair)...)
						want = append(want, pair)
					}
					dropped := apptest.New(t, c, topology, config.Map{config.ErrorsDecodePolicy: "skip"}).ToEnd().Dropped
					require.EventuallyWithT(t, func(collect *assert.CollectT) {
						assert.Equal(collect, want, apptest.Pairs(t, c, out), run)
					}, apptest.Patience, 20*time.Millisecond)
					if run == "live" || name != "changelog" {
						assert.Equal(t, []int64{1, 2}, []int64{dropped["skipped"], dropped["null_key"]}, run)
					}
				}
				if name != "changelog" {
					err := apptest.New(t, c, topology).Start().Wait()
					require.ErrorContains(t, err, "partition 0, offset 1: decoding the value", "under the policy fail, nothing is passed over")
				}
			})
		})
	}
}

// flakyKeys is JSON whose first decodings meet an outage.
type flakyKeys struct {
	serde.Serde[itemKey]
	calls *atomic.Int32
}

func (s flakyKeys) Decode(c *serde.Context, data []byte) (itemKey, error) {
	if s.calls.Add(1) <= 2 {
		return itemKey{}, serde.ErrOutage
	}
	return s.Serde.Decode(c, data)
}

func TestPackageGlobalstateHasTheSameKeysAndNulls(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic, ctx := itemTopic(c.CreateTopic(t, "rows", 1)), context.Background()
		topic.Key = flakyKeys{topic.Key, new(atomic.Int32)}
		c.Produce(t, untidyRecords(topic.Name)[2:]...)
		cfg, err := config.NewReader(config.Map{config.BootstrapServers: c.Addr()})
		require.NoError(t, err)
		m, err := globalstate.New(cfg)
		require.NoError(t, err)
		defer func() { assert.NoError(t, m.Close()) }()
		table, err := globalstate.NewTable(m, topic)
		require.NoError(t, err)
		require.NoError(t, m.Load(ctx))

		got, all := map[string]int{}, map[string]int{}
		for _, id := range []string{"b", "c", "d", "e", ""} {
			row, found, err := table.Get(ctx, itemKey{id})
			if require.NoError(t, err); found {
				got[id] = row.N
			}
		}
		for e, err := range table.All(ctx) {
			require.NoError(t, err)
			all[e.Key.ID] += e.Value.N
		}
		assert.Equal(t, map[string]int{"b": 3}, got)
		assert.Equal(t, got, all)
	})
}

func agreeDriver(t *testing.T, b *streams.Builder, settings config.Map) *testutil.Driver {
	d, err := testutil.NewDriver(apptest.Build(t, b), testutil.Settings(settings))
	require.NoError(t, err)
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func TestARestoreFromTheSourceSkipsRecordsFromTheFuture(t *testing.T) {
	t.Parallel()
	b, rows := streams.NewBuilder(), apptest.TextTopic("rows")
	table := streams.FromTable(b, rows, streams.SourceAsChangelog())
	table.ToStream().Deduplicate("seen", time.Minute)
	d := agreeDriver(t, b, config.Map{config.ErrorsDecodePolicy: "skip", config.EventTimeAfterMaxMs: 3_600_000})
	in := testutil.Input(d, rows)
	value := func() string {
		require.NoError(t, d.Restart())
		entries, err := testutil.Entries(d, table.Store())
		require.NoError(t, err)
		require.Len(t, entries, 1)
		return entries[0].Value
	}
	// Each round's time passes the dates that the last one skipped.
	for round := range 16 {
		require.NoError(t, in.SendAt("a", "early", d.Now().Add(3*time.Hour)))
		require.NoError(t, in.SendAt("a", fmt.Sprint(round), d.Now()))
		require.NoError(t, in.SendAt("a", "early", d.Now().Add(2*time.Hour)))
		require.NoError(t, d.Advance(4*time.Hour))
		require.Equal(t, fmt.Sprint(round), value())
		require.NoError(t, in.SendAt("a", "on time", d.Now()))
	}
	assert.Equal(t, "on time", value())
	assert.EqualValues(t, 32, d.Dropped()["skipped"])
	require.ErrorContains(t, in.SendAt("a", "early", d.Now().Add(2*time.Hour)), "at most 16 runs of records from the future")
}

func TestJSONNullIsNullInAStream(t *testing.T) {
	t.Parallel()
	b := streams.NewBuilder()
	streams.From(b, serde.NewTopic("in", serde.String(), serde.JSON[item]())).To(serde.NewTopic("out", serde.String(), serde.JSON[item]()))
	d := agreeDriver(t, b, nil)
	require.NoError(t, testutil.Input(d, apptest.TextTopic("in")).Send("a", "null"))
	out, err := testutil.Output(d, apptest.TextTopic("out")).Read()
	require.NoError(t, err)
	require.Len(t, out, 1)
	assert.True(t, out[0].NullValue, out[0].Value)
}

type price struct {
	Amount   int
	Currency string
}

// priceSerde has the amount in its bytes, and the currency in a header.
type priceSerde struct {
	// readOnly leaves it to the producer to write the header.
	readOnly bool
	// whole has the currency in the bytes too, and never reads the header.
	whole bool
}

func (s priceSerde) Append(c *serde.Context, dst []byte, p price) ([]byte, error) {
	if !s.readOnly {
		c.Headers = append(c.Headers, serde.Header{Key: "currency", Value: []byte(p.Currency)})
	}
	if !s.whole {
		p.Currency = ""
	}
	text, err := json.Marshal(p)
	return append(dst, text...), err
}

func (s priceSerde) Decode(c *serde.Context, data []byte) (p price, err error) {
	err = json.Unmarshal(data, &p)
	for _, h := range c.Headers {
		if h.Key == "currency" && !s.whole {
			p.Currency = string(h.Value)
		}
	}
	return p, err
}

// overridden prefers a header to its bytes, and so shows any that is not the value's own.
type overridden struct{ serde.Serde[price] }

func (s overridden) Decode(c *serde.Context, data []byte) (price, error) {
	return priceSerde{}.Decode(c, data)
}

func TestAStoredValueNeverTakesAnotherRecordsHeaders(t *testing.T) {
	t.Parallel()
	type (
		prices = streams.Stream[string, price]
		topic  = serde.Topic[string, price]
	)
	second := func(_ string, _, stored price) (price, error) { return stored, nil }
	first := func(_ string, stored, _ price) (price, error) { return stored, nil }
	same := func(k string, _ price) (string, bool) { return k, true }
	lookup := func(opts ...streams.Option) func(*streams.Builder, topic, topic) prices {
		return func(b *streams.Builder, stored, later topic) prices {
			return streams.Join(streams.From(b, later), streams.FromTable(b, stored, opts...), "join", second)
		}
	}
	windowed := func(w streams.Windows) func(*streams.Builder, topic, topic) prices {
		return func(b *streams.Builder, stored, later topic) prices {
			grouped := streams.WindowBy(streams.From(b, stored, streams.AlsoFrom(later.Name)).GroupByKey(), w)
			firsts := grouped.Reduce("first", func(_ streams.Windowed[string], stored, _ price) (price, error) { return stored, nil })
			return streams.Map(firsts.ToStream(), func(k streams.Windowed[string], p price) (string, price, error) { return k.Key, p, nil })
		}
	}
	// Each stores a record of one topic, and gives it back for one of the other.
	kinds := map[string]func(b *streams.Builder, stored, later topic) prices{
		"table": lookup(), "source": lookup(streams.SourceAsChangelog()), "versioned": lookup(streams.Versioned(time.Hour)),
		"global": func(b *streams.Builder, stored, later topic) prices {
			return streams.JoinGlobal(streams.From(b, later), streams.FromGlobal(b, stored), same, second)
		},
		"built global": func(b *streams.Builder, stored, later topic) prices {
			table := streams.BuildGlobal(b, stored, "built", func(r streams.Record[string, price], w *streams.GlobalWriter[string, price]) error {
				return w.Put(r.Key, r.Value)
			})
			return streams.JoinGlobal(streams.From(b, later), table, same, second)
		},
		"stream join": func(b *streams.Builder, stored, later topic) prices {
			return streams.JoinStreams(streams.From(b, later), streams.From(b, stored), "join", streams.JoinWindow{Before: time.Hour, After: time.Hour}, second)
		},
		"window": windowed(streams.Tumbling(time.Hour, 0)), "sliding": windowed(streams.Sliding(time.Hour, 0)), "session": windowed(streams.Sessions(time.Hour, 0)),
		"foreign key": func(b *streams.Builder, stored, later topic) prices {
			return streams.JoinForeignKey(streams.FromTable(b, later), streams.FromTable(b, stored), "join", same, second).ToStream()
		},
		"foreign key, left": func(b *streams.Builder, stored, later topic) prices {
			return streams.JoinForeignKey(streams.FromTable(b, stored), streams.FromTable(b, later), "join", same, first).ToStream()
		},
		"reduce": func(b *streams.Builder, stored, later topic) prices {
			return streams.From(b, stored, streams.AlsoFrom(later.Name)).GroupByKey().Reduce("first", first).ToStream()
		},
	}
	serdes := map[string]serde.Serde[price]{
		"stops": priceSerde{}, "stops if it only reads": priceSerde{readOnly: true},
		"adds a needless header": priceSerde{whole: true}, "prefers a header": overridden{serde.JSON[price]()},
	}
	for kind, build := range kinds {
		for name, s := range serdes {
			for _, cache := range []int{0, 1 << 20} {
				t.Run(fmt.Sprint(kind, "/", name, "/", cache), func(t *testing.T) {
					b, out := streams.NewBuilder(), serde.NewTopic("out", serde.String(), serde.JSON[price]())
					stored, later := serde.NewTopic("stored", serde.String(), s), serde.NewTopic("later", serde.String(), s)
					build(b, stored, later).To(out)
					d := agreeDriver(t, b, config.Map{
						config.StatestoreCacheMaxBytes: cache, config.ErrorsDecodePolicy: "skip", config.ErrorsProcessingPolicy: "skip", config.ErrorsProducePolicy: "skip",
					})
					send := func(to topic, p price) error {
						return testutil.Input(d, to).SendRecord(streams.Record[string, price]{
							Key: "k", Value: p, Time: d.Now(), Headers: []serde.Header{{Key: "currency", Value: []byte(p.Currency)}},
						})
					}
					err := send(stored, price{500, "EUR"})
					if strings.HasPrefix(name, "stops") {
						require.ErrorContains(t, err, "the serde keeps part of it in headers")
						return
					}
					require.NoError(t, err)
					for range 2 {
						require.NoError(t, send(later, price{7, "JPY"}))
						latest, err := testutil.Latest(d, out)
						require.NoError(t, err)
						assert.Equal(t, map[string]price{"k": {500, "EUR"}}, latest)
						require.NoError(t, d.Restart())
					}
				})
			}
		}
	}
}

func TestASerdeThatNeedsHeadersWorksWhereTheyAreItsOwn(t *testing.T) {
	t.Parallel()
	b, out := streams.NewBuilder(), serde.NewTopic("out", serde.String(), serde.JSON[[2]price]())
	rows, orders := serde.NewTopic[string, price]("rows", serde.String(), priceSerde{}), serde.NewTopic[string, price]("orders", serde.String(), priceSerde{})
	table := streams.From(b, rows).ToTable("table", streams.ValueSerde(serde.JSON[price]()), streams.Versioned(time.Hour))
	both := func(_ string, order, row price) ([2]price, error) { return [2]price{order, row}, nil }
	streams.Join(streams.From(b, orders), table, "join", both, streams.JoinGrace(time.Second)).To(out)
	d := agreeDriver(t, b, nil)
	require.NoError(t, testutil.Input(d, rows).Send("k", price{500, "EUR"}))
	require.NoError(t, testutil.Input(d, orders).Send("k", price{7, "JPY"}))
	require.NoError(t, d.Restart())
	require.NoError(t, testutil.Input(d, orders).SendAt("other", price{1, "USD"}, d.Now().Add(time.Minute)))
	require.NoError(t, d.CloseWindows())
	latest, err := testutil.Latest(d, out)
	require.NoError(t, err)
	assert.Equal(t, map[string][2]price{"k": {{7, "JPY"}, {500, "EUR"}}}, latest)
}

func TestARegroupedChangeDoesNotShareHeadersBetweenItsValues(t *testing.T) {
	t.Parallel()
	b, rows := streams.NewBuilder(), serde.NewTopic("rows", serde.String(), serde.JSON[price]())
	all := func(_ string, p price) (string, price, error) { return "all", p, nil }
	streams.GroupTableBy(streams.FromTable(b, rows), all, streams.ValueSerde[price](priceSerde{})).Count("count")
	err := testutil.Input(agreeDriver(t, b, nil), rows).Send("k", price{500, "EUR"})
	require.ErrorContains(t, err, "the serde keeps part of it in headers")
}
