package state_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

const growthKeys = 24

// growing writes topics whose counts change, as a producer would.
type growing struct {
	*kafkatest.Cluster
	t      *testing.T
	client *kgo.Client
	// counts are those that the producer goes by.
	counts map[string]int32
	place  func(key []byte, n int32) int32
	now    time.Time
}

func newGrowing(t *testing.T, c *kafkatest.Cluster, inputs ...string) *growing {
	g := &growing{Cluster: c, t: t, counts: map[string]int32{}, place: record.PartitionFor, now: shopTime.Add(-24 * time.Hour)}
	g.connect()
	for _, name := range inputs {
		g.counts[c.CreateTopic(t, name, 4)] = 4
	}
	return g
}

// connect makes a producer that knows no old counts. One that was told to forget a topic would reuse its
// sequence numbers, and the broker would drop records as duplicates.
func (g *growing) connect() {
	g.client = g.Client(g.t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(20))
}

func (g *growing) topic(name string) serde.Topic[string, string] {
	return apptest.TextTopic(g.Name(name))
}

func (g *growing) output(name string) serde.Topic[string, string] {
	return apptest.TextTopic(g.CreateTopic(g.t, name, 1))
}

func (g *growing) grow(to int32, names ...string) {
	for _, name := range names {
		grown, err := kadm.NewClient(g.client).UpdatePartitions(g.t.Context(), int(to), g.Name(name))
		require.NoError(g.t, err)
		require.NoError(g.t, grown.Error())
		require.Eventually(g.t, func() bool {
			g.connect()
			ends, err := kadm.NewClient(g.client).ListEndOffsets(g.t.Context(), g.Name(name))
			return err == nil && ends.Error() == nil && len(ends[g.Name(name)]) == int(to)
		}, apptest.Patience, 20*time.Millisecond)
		g.counts[g.Name(name)] = to
	}
}

// write gives each of the pairs a later time than the last.
func (g *growing) write(name string, pairs ...string) {
	records := apptest.Records(g.Name(name), pairs...)
	for i, r := range records {
		g.now = g.now.Add(time.Millisecond)
		if r.Timestamp, r.Partition = g.now, int32(i)%g.counts[r.Topic]; r.Key != nil {
			r.Partition = g.place(r.Key, g.counts[r.Topic])
		}
	}
	require.NoError(g.t, g.client.ProduceSync(g.t.Context(), records...).FirstErr())
}

// everyKey writes one value under each key.
func (g *growing) everyKey(name, value string) {
	var pairs []string
	for k := range growthKeys {
		pairs = append(pairs, fmt.Sprint("k", k, "=", value))
	}
	g.write(name, pairs...)
}

func (g *growing) last(name string) map[string]string {
	rows := map[string]string{}
	for _, pair := range apptest.Pairs(g.t, g.Cluster, g.Name(name)) {
		key, value, _ := strings.Cut(pair, "=")
		if rows[key] = value; value == "null" {
			delete(rows, key)
		}
	}
	return rows
}

func (g *growing) requireEveryKey(value string) {
	g.t.Helper()
	want := map[string]string{}
	for k := range growthKeys {
		want[fmt.Sprint("k", k)] = value
	}
	require.Equal(g.t, want, g.last("out"))
}

func (g *growing) run(topology *streams.Topology, extras ...any) *apptest.Instance {
	app := apptest.New(g.t, g.Cluster, topology, extras...)
	app.ToEnd()
	return app
}

// listing appends each key's values, so that one which is out of order, repeated or in another task shows.
func (g *growing) listing(store ...streams.Option) *streams.Topology {
	b := streams.NewBuilder()
	streams.From(b, g.topic("in")).GroupByKey().Reduce("lists", appendText, store...).To(g.output("out"))
	return apptest.Build(g.t, b)
}

func appendText(_, list, value string) (string, error) { return list + value, nil }

// market has sales, which look up prices that change, and offers, which join them by a foreign key. Its
// other fields are the results of a model that knows no partitions.
type market struct {
	*growing
	random               *rand.Rand
	prices, offers       map[string]string
	sums, windows        map[string]int
	wantSums, wantPriced []string
}

func (m *market) topology() *streams.Topology {
	b := streams.NewBuilder()
	sales, prices := streams.From(b, m.topic("sales")), streams.FromTable(b, m.topic("prices"))
	add := func(_, sum, amount string) (string, error) {
		x, _ := strconv.Atoi(sum)
		y, err := strconv.Atoi(amount)
		return strconv.Itoa(x + y), err
	}
	sales.GroupByKey().Reduce("sums", add, streams.WithoutCache()).To(m.output("sums"))
	windows := streams.Final(streams.WindowBy(sales.GroupByKey(), streams.Tumbling(time.Second, 0)).Count("windows"))
	streams.Map(windows, func(w streams.Windowed[string], n int64) (string, string, error) {
		return fmt.Sprint(w.Key, "@", w.Start.Unix()), fmt.Sprint(n), nil
	}).To(m.output("windows"))
	pair := func(_, left, right string) (string, error) { return left + " " + right, nil }
	streams.Join(sales, prices, "priced", pair).To(m.output("priced"))
	streams.JoinForeignKey(streams.FromTable(b, m.topic("offers")), prices, "quoted",
		func(_, product string) (string, bool) { return product, true }, pair).To(m.output("quoted"))
	return apptest.Build(m.t, b)
}

// round writes a quarter of a second's input.
func (m *market) round() {
	m.now = m.now.Truncate(250 * time.Millisecond).Add(250 * time.Millisecond)
	key := func() string { return fmt.Sprint("k", m.random.IntN(growthKeys)) }
	update := func(topic string, rows map[string]string, value func() string) {
		var pairs []string
		for range 8 {
			k, v := key(), value()
			if rows[k] = v; m.random.IntN(10) == 0 {
				v = "null"
				delete(rows, k)
			}
			pairs = append(pairs, k+"="+v)
		}
		m.write(topic, pairs...)
	}
	update("prices", m.prices, func() string { return fmt.Sprint(m.random.IntN(1e6)) })
	update("offers", m.offers, key)
	pairs := []string{"null=1"}
	for range 16 {
		k, amount := key(), 1+m.random.IntN(1e6)
		pairs = append(pairs, fmt.Sprint(k, "=", amount))
		m.sums[k] += amount
		m.windows[fmt.Sprint(k, "@", m.now.Unix())]++
		if m.wantSums = append(m.wantSums, fmt.Sprint(k, "=", m.sums[k])); m.prices[k] != "" {
			m.wantPriced = append(m.wantPriced, fmt.Sprint(k, "=", amount, " ", m.prices[k]))
		}
	}
	m.write("sales", pairs...)
}

func (m *market) play(rounds int) {
	for range rounds {
		m.round()
	}
}

func (m *market) check() {
	var windows []string
	for key, n := range m.windows {
		windows = append(windows, fmt.Sprint(key, "=", n))
	}
	for topic, want := range map[string][]string{"sums": m.wantSums, "priced": m.wantPriced, "windows": windows} {
		assert.Equal(m.t, slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(apptest.Pairs(m.t, m.Cluster, m.Name(topic)))), topic)
	}
	quoted := map[string]string{}
	for offer, product := range m.offers {
		if price := m.prices[product]; price != "" {
			quoted[offer] = product + " " + price
		}
	}
	assert.Equal(m.t, quoted, m.last("quoted"))
}

func TestStateStaysExactWhenInputsGrow(t *testing.T) {
	t.Parallel()
	all := []string{"sales", "prices", "offers"}
	for name, tc := range map[string]struct {
		counts []int32
		topics []string
		live   bool
	}{
		"to 8 under load":        {[]int32{8}, all, true},
		"to 7 under load":        {[]int32{7}, all, true},
		"to 8 while stopped":     {[]int32{8}, all, false},
		"to 7 while stopped":     {[]int32{7}, all, false},
		"the table alone":        {[]int32{7}, []string{"prices"}, false},
		"the stream twice, live": {[]int32{6, 9}, []string{"sales"}, true},
		"twice while stopped":    {[]int32{5, 8}, all, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
				m := &market{
					growing: newGrowing(t, c, all...), random: rand.New(rand.NewPCG(1, uint64(len(name)))),
					prices: map[string]string{}, offers: map[string]string{}, sums: map[string]int{}, windows: map[string]int{},
				}
				topology := m.topology()
				m.play(10)
				var apps []*apptest.Instance
				if tc.live {
					apps = []*apptest.Instance{apptest.New(t, c, topology).Start(), apptest.New(t, c, topology).Start()}
					apps[0].Await("both instances to work", func() bool { m.round(); return apps[0].Totals().Processed > 0 && apps[1].Totals().Processed > 0 })
				} else {
					m.run(topology)
				}
				m.play(10)
				for _, count := range tc.counts {
					before := maps.Clone(m.counts)
					m.grow(count, tc.topics...)
					// One producer has yet to learn of it.
					for range 6 {
						m.play(2)
						m.counts, before = before, m.counts
					}
					if tc.live {
						routed, taken := fmt.Sprint("partitions=", count, " tasks=4"), int64(0)
						apps[0].Await("the routing", func() bool { m.round(); return strings.Contains(apps[0].Log.String()+apps[1].Log.String(), routed) })
						taken = apps[0].Totals().Processed + apps[1].Totals().Processed
						apps[0].Await("routed input", func() bool { m.round(); return apps[0].Totals().Processed+apps[1].Totals().Processed > taken+200 })
					}
				}
				for _, app := range apps {
					app.Stop()
				}
				m.run(topology, streams.CloseWindowsAtEnd())
				m.check()
			})
		})
	}
}

func TestKeysAreRoutedByTheirProducersPartitioner(t *testing.T) {
	t.Parallel()
	for _, name := range record.PartitionerIDs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGrowing(t, kafkatest.Embedded(t), "in")
			g.place = record.PartitionerNamed(name).Place
			topology := g.listing()
			g.everyKey("in", "a")
			g.run(topology)
			g.grow(7, "in")
			g.everyKey("in", "b")
			assert.Contains(t, g.run(topology).Log.String(), "partitioner="+name+"\n")
			g.requireEveryKey("ab")
		})
	}
	t.Run("one of their own", func(t *testing.T) {
		t.Parallel()
		g := newGrowing(t, kafkatest.Embedded(t), "in")
		byRange := func(key string, n int32) int32 { k, _ := strconv.Atoi(key[1:]); return int32(k) * n / growthKeys }
		g.place = func(key []byte, n int32) int32 { return byRange(string(key), n) }
		topology := g.listing()
		g.everyKey("in", "a")
		g.run(topology)
		g.everyKey("in", "b")
		g.grow(8, "in")
		g.everyKey("in", "c")
		require.ErrorContains(t, apptest.New(t, g.Cluster, topology).StartToEnd().Wait(), "give its producers' partitioner to streams.PartitionBy in From")

		b := streams.NewBuilder()
		streams.From(b, g.topic("in"), streams.PartitionBy(byRange)).GroupByKey().Reduce("lists", appendText).To(g.topic("out"))
		g.run(apptest.Build(t, b))
		g.requireEveryKey("abc")
	})
	t.Run("with no key to tell it by", func(t *testing.T) {
		t.Parallel()
		g := newGrowing(t, kafkatest.Embedded(t), "in")
		g.place = record.PartitionerNamed("crc32").Place
		topology := g.listing()
		g.run(topology)
		g.grow(7, "in")
		app := apptest.New(t, g.Cluster, topology).Start().AwaitRunning()
		app.Pause()
		g.everyKey("in", "a")
		app.Resume()
		app.AwaitLog("partitioner=crc32")
		app.Stop()
		g.run(topology)
		g.requireEveryKey("a")
	})
}

func TestAStoreWithNoChangelogOutlivesGrowth(t *testing.T) {
	t.Parallel()
	g := newGrowing(t, kafkatest.Embedded(t), "in")
	topology, disk := g.listing(streams.WithoutChangelog()), config.Map{config.StateDir: t.TempDir()}
	g.everyKey("in", "a")
	g.run(topology, disk)
	g.grow(6, "in")
	for _, value := range []string{"b", "c"} {
		g.everyKey("in", value)
		g.run(topology, disk)
	}
	g.requireEveryKey("abc")
}

func TestATableThatIsItsOwnChangelogOutlivesGrowth(t *testing.T) {
	t.Parallel()
	apptest.EachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		g, b := newGrowing(t, c, "rows", "in"), streams.NewBuilder()
		rows := streams.FromTable(b, g.topic("rows"), streams.SourceAsChangelog())
		rows.To(g.output("updates"))
		streams.Join(streams.From(b, g.topic("in")), rows, "found", appendText).To(g.output("out"))
		topology, disk := apptest.Build(t, b), config.Map{config.StateDir: t.TempDir()}
		g.everyKey("rows", "old")
		g.run(topology, guarantee, disk)
		g.grow(7, "rows")
		g.write("rows", "null=dropped")
		g.everyKey("in", "1")
		g.everyKey("rows", "new")
		g.run(topology, guarantee, disk)
		g.requireEveryKey("1old")
		g.everyKey("in", "2")
		g.run(topology, guarantee)
		g.requireEveryKey("2new")
		assert.Len(t, c.ReadAll(t, g.Name("updates")), 2*growthKeys)
	})
}

func TestNewStateReadsAGrownInputFromItsStart(t *testing.T) {
	t.Parallel()
	g := newGrowing(t, kafkatest.Embedded(t), "in")
	topology, id := g.listing(), g.Name("app")
	g.everyKey("in", "a")
	g.run(topology)
	g.grow(7, "in")
	g.everyKey("in", "b")
	g.run(topology)

	// This is what a reset leaves.
	admin := kadm.NewClient(g.client)
	_, err := admin.DeleteTopics(t.Context(), id+"-lists-changelog", graph.RoutedTopic(id, g.Name("in")), manifest.Topic(id))
	require.NoError(t, err)
	_, err = admin.DeleteGroup(t.Context(), id)
	require.NoError(t, err)
	g.CreateExactTopic(t, manifest.Topic(id), manifest.Partitions, "cleanup.policy=compact")
	g.ProduceAt(t, &kgo.Record{Topic: manifest.Topic(id), Key: []byte("manifest"), Value: fmt.Appendf(nil, `{"version":1,"inputs":{%q:4}}`, g.Name("in"))})

	g.everyKey("in", "c")
	assert.Contains(t, g.run(topology).Log.String(), "partitions=7 tasks=7 routers=1")
	g.requireEveryKey("abc")
}

func TestAnAppWithNoStateKeepsAKeysOrderAndThenSpreadsOut(t *testing.T) {
	t.Parallel()
	apptest.EachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		g, b := newGrowing(t, c, "in"), streams.NewBuilder()
		streams.From(b, g.topic("in")).To(g.output("out"))
		topology, values := apptest.Build(t, b), strings.Split("abcdefghijklmnopqrstuvwxyz", "")
		g.run(topology, guarantee)
		for _, value := range values {
			if g.everyKey("in", value); value == "t" {
				g.grow(7, "in")
			}
		}
		app := apptest.New(t, c, topology, guarantee).Start()
		app.AwaitLog("0_6")
		app.Stop()
		g.run(topology, guarantee)
		lists := map[string][]string{}
		for _, r := range c.ReadAll(t, g.Name("out")) {
			lists[string(r.Key)] = append(lists[string(r.Key)], string(r.Value))
		}
		require.Len(t, lists, growthKeys)
		for key, list := range lists {
			assert.Equal(t, values, list, key)
		}
	})
}

func TestARoutedRecordLooksAsItWasWritten(t *testing.T) {
	t.Parallel()
	g, b := newGrowing(t, kafkatest.Embedded(t), "in"), streams.NewBuilder()
	var mu sync.Mutex
	var seen []string
	dated := func(_, value string) (time.Time, error) { return time.Parse(time.DateOnly, value) }
	in := streams.From(b, g.topic("in"), streams.EventTime(dated))
	in.ToTable("rows", streams.Versioned(24*time.Hour)).To(g.output("out"))
	streams.Process(in, "see", func(task *streams.Task, _ func(streams.Record[string, string])) (streams.Processor[string, string], error) {
		return func(r streams.Record[string, string]) error {
			mu.Lock()
			defer mu.Unlock()
			at := task.Position()
			seen = append(seen, fmt.Sprint(r.Key, " ", at.Topic, " ", at.Partition, " ", at.Offset, " ", len(r.Headers)))
			return nil
		}, nil
	})
	topology := apptest.Build(t, b)
	g.run(topology)
	g.everyKey("in", "2020-01-01")
	g.grow(7, "in")
	g.everyKey("in", "2020-01-02")
	g.grow(9, "in")
	g.everyKey("in", "null") // EventTime cannot date these.
	g.run(topology)
	assert.Empty(t, g.last("out"))

	var written []string
	for _, r := range g.ReadAll(t, g.Name("in")) {
		if r.Value != nil {
			written = append(written, fmt.Sprint(string(r.Key), " ", r.Topic, " ", r.Partition, " ", r.Offset, " 0"))
		}
	}
	assert.ElementsMatch(t, written, seen)
	starts, err := kadm.NewClient(g.client).ListStartOffsets(t.Context(), graph.RoutedTopic(g.Name("app"), g.Name("in")))
	require.NoError(t, err)
	require.Len(t, starts, 1)
	starts.Each(func(o kadm.ListedOffset) { assert.Positive(t, o.Offset, "partition %d is purged", o.Partition) })
}
