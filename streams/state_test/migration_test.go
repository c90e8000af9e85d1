package state_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

// money is a stored type. The first release keeps whole units, and the second cents, so a value that
// is converted twice or not at all gives a wrong sum.
type money[T any] interface {
	cents() int64
	plus(cents int64) T
}

func (m withTotal) cents() int64           { return 100 * m.Total }
func (m withTotal) plus(n int64) withTotal { return withTotal{m.Total + n/100} }
func (m withNote) cents() int64            { return 100 * m.Total }
func (m withNote) plus(n int64) withNote   { return withNote{"added", m.Total + n/100} }
func (m withCents) cents() int64           { return m.Cents }
func (m withCents) plus(n int64) withCents { return withCents{m.Cents + n} }

func toCents(old withTotal) (withCents, error) { return withCents{100 * old.Total}, nil }

var inCents = streams.Migrate("cents", serde.JSON[withTotal](), toCents)

func parseMoney[T money[T]](_, text string) (m T, err error) {
	n, err := strconv.ParseInt(text, 10, 64)
	return m.plus(n), err
}

func addMoney[K any, T money[T]](_ K, a, b T) (T, error) { return a.plus(b.cents()), nil } //nolint:unparam // It is a reducer.

func showMoney[K any, T money[T]](s streams.Stream[K, T], out string) {
	streams.Map(s, func(k K, v T) (string, string, error) { return fmt.Sprint(k), fmt.Sprint(v.cents()), nil }).To(apptest.TextTopic(out))
}

// everyStore reads amounts from the topics a and b, and keeps them in each kind of store. Each has an
// output of its name.
func everyStore[T money[T]](t *testing.T, name func(string) string, opts ...streams.Option) *streams.Topology {
	builder := streams.NewBuilder(streams.DefaultSerde(serde.JSON[T]()))
	a := streams.MapValues(streams.From(builder, apptest.TextTopic(name("a"))), parseMoney[T])
	b := streams.MapValues(streams.From(builder, apptest.TextTopic(name("b"))), parseMoney[T])
	with := func(more ...streams.Option) []streams.Option { return append(more, opts...) }
	pair := func(_ string, l, r serde.Optional[T]) (string, error) {
		return fmt.Sprint(l.Value.cents(), "+", r.Value.cents()), nil
	}

	sums := a.GroupByKey().Reduce("sums", addMoney[string, T], with(streams.WithoutCache(), streams.InMemory())...)
	showMoney(sums.ToStream(), name("sums"))
	showMoney(sums.Suppress("held", time.Minute, opts...).ToStream(), name("held"))
	showMoney(a.GroupByKey().Reduce("brief", addMoney[string, T], with(streams.WithoutCache(), streams.TimeToLive(time.Hour))...).ToStream(), name("brief"))
	showMoney(streams.WindowBy(a.GroupByKey(), streams.Tumbling(time.Minute, 0)).Reduce("windows", addMoney[streams.Windowed[string], T], with(streams.WithoutCache())...).ToStream(), name("windows"))
	showMoney(streams.WindowBy(a.GroupByKey(), streams.Sessions(time.Minute, 0)).Reduce("sessions", addMoney[streams.Windowed[string], T], with(streams.WithoutCache())...).ToStream(), name("sessions"))
	streams.OuterJoinStreams(a, b, "met", streams.JoinWindow{Before: time.Minute, After: time.Minute}, pair, opts...).To(apptest.TextTopic(name("met")))
	streams.Join(b, a.ToTable("versions", with(streams.Versioned(time.Hour))...), "late", func(k string, l, r T) (string, error) {
		return pair(k, serde.Some(l), serde.Some(r))
	}, with(streams.JoinGrace(time.Minute))...).To(apptest.TextTopic(name("late")))
	return apptest.Build(t, builder)
}

type payment struct {
	topic, key string
	second     int
	cents      int
}

var (
	moneyOutputs = []string{"sums", "held", "brief", "windows", "sessions", "met", "late"}
	// These leave something in every store: equal records in a join, records with no partner on either
	// side, replaced versions, and keys that need escaping.
	paidBefore = []payment{
		{"a", "k", 1, 100}, {"a", "k", 1, 100}, {"a", "k", 1, 300}, {"b", "k", 2, 700}, {"a", "k", 5, 200}, {"a", "k", 3, 400},
		{"a", "le\x00ft", 6, 900}, {"b", "right", 7, 800},
	}
	paidAfter = []payment{{"b", "k", 4, 1100}, {"a", "k", 10, 500}, {"a", "le\x00ft", 11, 100}, {"a", "end", 600, 100}, {"b", "end", 600, 100}}
	paidFrom  = time.Now().Add(-2 * time.Hour).Truncate(time.Hour)
)

func (p payment) at() time.Time { return paidFrom.Add(time.Duration(p.second) * time.Second) }

func plainName(name string) string { return name }

// driveUpgrade pays, runs change, pays more, and returns every output.
func driveUpgrade(t *testing.T, first *streams.Topology, change func(*testutil.Driver)) map[string][]string {
	d, err := testutil.NewDriver(first, testutil.Partitions(1))
	require.NoError(t, err)
	defer d.Close()
	for i, p := range slices.Concat(paidBefore, paidAfter) {
		if i == len(paidBefore) {
			change(d)
		}
		require.NoError(t, testutil.Input(d, apptest.TextTopic(p.topic)).SendAt(p.key, fmt.Sprint(p.cents), p.at()))
	}
	outputs := map[string][]string{}
	for _, name := range moneyOutputs {
		results, err := testutil.Output(d, apptest.TextTopic(name)).Read()
		require.NoError(t, err)
		require.NotEmpty(t, results, name)
		for _, r := range results {
			outputs[name] = append(outputs[name], r.Key+"="+r.Value)
		}
	}
	return outputs
}

func TestAChangeOfTypeLeavesEveryStoresResultsAsTheyWere(t *testing.T) {
	t.Parallel()
	old, migrating, migrated := everyStore[withTotal](t, plainName), everyStore[withCents](t, plainName, inCents), everyStore[withCents](t, plainName)
	want := driveUpgrade(t, migrated, func(*testutil.Driver) {})
	assert.Contains(t, want["late"], "k=1100+400", "a replaced version is read")
	assert.Contains(t, want["met"], "right=0+800", "a record has waited for a partner")

	back := streams.Migrate("units", serde.JSON[withCents](), func(old withCents) (withNote, error) { return withNote{Total: old.Cents / 100}, nil })
	for name, steps := range map[string][]*streams.Topology{
		"a field added":      {everyStore[withNote](t, plainName)},
		"migrated":           {migrating},
		"and restored":       {migrating, migrating},
		"the option removed": {migrating, migrated},
		"and given again":    {migrating, migrated, migrating},
		"migrated again":     {migrating, everyStore[withNote](t, plainName, back), everyStore[withNote](t, plainName)},
	} {
		assert.Equal(t, want, driveUpgrade(t, old, func(d *testutil.Driver) {
			assert.ErrorContains(t, d.Upgrade(migrated), "the field Total is gone, and Cents is new", name)
			for _, next := range steps {
				require.NoError(t, d.Upgrade(next, sameName[withTotal, withNote]()), name)
			}
		}), name)
	}
}

func TestMistakesInAMigration(t *testing.T) {
	t.Parallel()
	build := func(opts ...streams.Option) (*streams.Topology, error) {
		b := streams.NewBuilder()
		streams.FromTable(b, serde.NewTopic("in", serde.String(), serde.JSON[withCents]()), opts...)
		return b.Build()
	}
	for want, opts := range map[string][]streams.Option{
		"makes a string, but the store in has": {streams.Migrate("m", serde.Int(), func(int) (string, error) { return "", nil })},
		"needs the old serde and a function":   {streams.Migrate[withTotal, withCents]("m", serde.JSON[withTotal](), nil)},
		`name "" is not allowed`:               {streams.Migrate("", serde.JSON[withTotal](), toCents)},
		"needs a changelog":                    {inCents, streams.WithoutChangelog()},
		"cannot rewrite an input topic":        {inCents, streams.SourceAsChangelog()},
		"has two migrations":                   {inCents, inCents},
	} {
		_, err := build(opts...)
		assert.ErrorContains(t, err, want)
	}
	misread := streams.Migrate("m", serde.JSON[withCents](), func(old withCents) (withCents, error) { return old, nil })
	hazards, err := everyStore[withCents](t, plainName, misread).CheckUpgrade(everyStore[withTotal](t, plainName).Describe())
	require.NoError(t, err)
	assert.Contains(t, hazards[0].String(), `misreads: the migration "m" would misread the values of the store sums`)
}

// eachBrokerIf runs f on the embedded broker, and if asked, on each of the others.
func eachBrokerIf(t *testing.T, all bool, f func(*testing.T, *kafkatest.Cluster)) {
	if all {
		kafkatest.Each(t, f)
	} else {
		f(t, kafkatest.Embedded(t))
	}
}

func TestEveryStoreIsMigratedOnAnyDisk(t *testing.T) {
	t.Parallel()
	want := driveUpgrade(t, everyStore[withCents](t, plainName), func(*testutil.Driver) {})
	// The disks are those of the run that migrates, and of the one after it.
	for _, disks := range [][2]string{{"old", "old"}, {"old", "empty"}, {"empty", "old"}, {"only copy", "old"}} {
		t.Run(disks[0]+" then "+disks[1], func(t *testing.T) {
			t.Parallel()
			eachBrokerIf(t, disks[1] == "empty", func(t *testing.T, c *kafkatest.Cluster) {
				for _, name := range append([]string{"a", "b"}, moneyOutputs...) {
					c.CreateTopic(t, name, 1)
				}
				dirs := map[string]config.Map{"old": {config.StateDir: t.TempDir()}, "empty": {config.StateDir: t.TempDir()}}
				pay := func(payments []payment) {
					for _, p := range payments {
						c.Produce(t, &kgo.Record{Topic: c.Name(p.topic), Key: []byte(p.key), Value: fmt.Append(nil, p.cents), Timestamp: p.at()})
					}
				}
				pay(paidBefore)
				apptest.New(t, c, everyStore[withTotal](t, c.Name), dirs["old"]).ToEnd()
				if dirs["only copy"] = dirs["old"]; disks[0] == "only copy" {
					admin := kadm.NewClient(c.Client(t))
					for _, side := range []string{"this", "other"} {
						changelog := c.Name("app") + "-met-outer-" + side + "-join-store-changelog"
						deleteUpTo(t, admin, changelog, logEnd(t, admin, changelog))
					}
				}
				migrating := apptest.New(t, c, everyStore[withCents](t, c.Name, inCents), dirs[disks[0]])
				migrating.ToEnd()
				assert.Contains(t, migrating.Log.String(), "the migration has finished")
				pay(paidAfter)
				apptest.New(t, c, everyStore[withCents](t, c.Name), dirs[disks[1]]).ToEnd()
				for _, name := range moneyOutputs {
					assert.EventuallyWithT(t, func(collect *assert.CollectT) {
						assert.ElementsMatch(collect, want[name], apptest.Pairs(t, c, c.Name(name)), name)
					}, 10*time.Second, 20*time.Millisecond)
				}
				// What compaction would keep is plain JSON of the new type, under the keys that were there.
				for _, store := range []string{"sums", "windows", "sessions", "met-outer-this-join-store", "versions"} {
					last := map[string]string{}
					for _, r := range c.ReadAll(t, c.Name("app")+"-"+store+"-changelog") {
						last[string(r.Key)] = string(r.Value)
					}
					for key, value := range last {
						if !strings.Contains(key, "freshet.history") {
							assert.Regexp(t, `^(\{"Cents":\d+\})?$`, value, store)
						}
					}
				}
			})
		})
	}
}

func summing[T money[T]](t *testing.T, c *kafkatest.Cluster, opts ...streams.Option) *streams.Topology {
	b := streams.NewBuilder(streams.DefaultSerde(serde.JSON[T]()))
	in := streams.MapValues(streams.From(b, apptest.TextTopic(c.Name("in"))), parseMoney[T])
	showMoney(in.GroupByKey().Reduce("sums", addMoney[string, T], opts...).ToStream(), c.Name("out"))
	return apptest.Build(t, b)
}

// payAll pays an amount to each of n keys. They are long, so that a migration takes several commits.
func payAll(t *testing.T, c *kafkatest.Cluster, n int, cents string) {
	var records []*kgo.Record
	for i := range n {
		records = append(records, &kgo.Record{Topic: c.Name("in"), Key: fmt.Appendf(nil, "%04d%s", i, strings.Repeat(".", 8000)), Value: []byte(cents)})
	}
	c.Produce(t, records...)
}

func awaitAllSums(t *testing.T, c *kafkatest.Cluster, n int, cents string) {
	t.Helper()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		sums, keys := map[string]string{}, map[string]int{}
		for _, r := range c.ReadAll(t, c.Name("out")) {
			sums[string(r.Key[:4])] = string(r.Value)
		}
		for _, sum := range sums {
			keys[sum]++
		}
		assert.Equal(collect, map[string]int{cents: n}, keys)
	}, apptest.Patience, 50*time.Millisecond)
}

func TestAMigrationGoesOnFromWhereItStopped(t *testing.T) {
	t.Parallel()
	for _, name := range []string{config.AtLeastOnce, config.ExactlyOnceV2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachBrokerIf(t, name == config.ExactlyOnceV2, func(t *testing.T, c *kafkatest.Cluster) {
				interruptMigration(t, c, config.Map{config.ProcessingGuarantee: name})
			})
		})
	}
}

func interruptMigration(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
	const keys = 400
	c.CreateTopic(t, "in", 1)
	c.CreateTopic(t, "out", 1)
	disk := config.Map{config.StateDir: t.TempDir(), config.GroupInstanceID: "one"}
	payAll(t, c, keys, "10000")
	apptest.New(t, c, summing[withTotal](t, c), guarantee, disk).ToEnd()
	payAll(t, c, keys, "500")

	renamed := apptest.New(t, c, summing[withCents](t, c), guarantee, sameName[withTotal, withCents]())
	assert.ErrorContains(t, renamed.Start().Wait(), "the field Total is gone, and Cents is new): convert the values with streams.Migrate")

	var calls atomic.Int64
	after := func(n int64, do func() error) *streams.Topology {
		calls.Store(0)
		return summing[withCents](t, c, streams.Migrate("cents", serde.JSON[withTotal](), func(old withTotal) (withCents, error) {
			if calls.Add(1) == n {
				return withCents{100 * old.Total}, do()
			}
			return toCents(old)
		}))
	}
	failing := apptest.New(t, c, after(keys/2, func() error { return errors.New("no such amount") }), guarantee, disk)
	assert.Regexp(t, `the migration "cents" failed for a value of the store sums.*no such amount`, failing.Start().Wait())

	for _, tooEarly := range []*streams.Topology{summing[withCents](t, c), summing[withTotal](t, c)} {
		assert.ErrorContains(t, apptest.New(t, c, tooEarly, guarantee).Start().Wait(), `has not finished the migration "cents"`)
	}

	// On an empty disk, it loses its brokers after one more commit.
	proxy, cut := kafkatest.NewProxy(t, c), make(chan struct{})
	crashing := apptest.New(t, c, after(keys/2, func() error { proxy.Down(); close(cut); return nil }), guarantee,
		config.Map{config.BootstrapServers: proxy.Addr(), config.GroupInstanceID: "one"}, streams.StopTimeout(100*time.Millisecond)).Start()
	crashing.Await("the migration to go on", func() bool { return calls.Load() >= keys/2 })
	<-cut
	crashing.Crash(proxy)

	apptest.New(t, c, after(-1, nil), guarantee, disk).ToEnd()
	assert.Less(t, calls.Load(), int64(keys/2), "what was committed is not converted again")
	assert.Positive(t, calls.Load())
	awaitAllSums(t, c, keys, "10500")
}

func TestAMigrationAmongSeveralInstances(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	const keys = 12
	c.CreateTopic(t, "in", 4)
	c.CreateTopic(t, "out", 1)
	disks := [2]config.Map{}
	for i := range disks {
		disks[i] = config.Map{config.StateDir: t.TempDir(), config.NumStandbyReplicas: 1}
	}
	start := func(topology *streams.Topology, disk int) *apptest.Instance {
		return apptest.New(t, c, topology, disks[disk]).Start()
	}
	old, migrating, migrated := summing[withTotal](t, c), summing[withCents](t, c, inCents), summing[withCents](t, c)
	first, second := start(old, 0), start(old, 1)
	payAll(t, c, keys, "10000")
	awaitAllSums(t, c, keys, "10000")
	second.AwaitRunning().Stop()
	assert.Regexp(t, "only here: store sums has the migration cents.*stop them all", start(migrating, 1).Wait())
	first.Stop()

	first, second = start(migrating, 0), start(migrating, 1)
	payAll(t, c, keys, "500")
	awaitAllSums(t, c, keys, "10500")
	first.Await("the end of the migration", func() bool {
		return strings.Contains(first.Log.String()+second.Log.String(), "the migration has finished")
	})

	// The option goes in a rolling deploy, and each instance's standbys take over.
	second.AwaitRunning().Stop()
	second = start(migrated, 1).AwaitRunning()
	payAll(t, c, keys, "500")
	awaitAllSums(t, c, keys, "11000")
	first.Stop()
	payAll(t, c, keys, "500")
	awaitAllSums(t, c, keys, "11500")
	second.Stop()
	assert.ErrorContains(t, start(old, 0).Wait(), "the field Cents is gone")
}

func TestAQueryNeverSeesAnOldValue(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	c.CreateTopic(t, "out", 1)
	c.Produce(t, apptest.Records(c.CreateTopic(t, "in", 1), "k=10000")...)
	apptest.New(t, c, summing[withTotal](t, c)).ToEnd()

	var began atomic.Bool
	proceed := make(chan struct{})
	app := apptest.New(t, c, summing[withCents](t, c, streams.Migrate("cents", serde.JSON[withTotal](), func(old withTotal) (withCents, error) {
		began.Store(true)
		<-proceed
		return toCents(old)
	}))).Start()
	app.Await("the migration", began.Load)
	sums := streams.NewStore("sums", serde.String(), serde.JSON[withCents]())
	_, _, err := sums.Query(app.App, streams.AllowStale(), streams.QueryTimeout(100*time.Millisecond)).Get(t.Context(), "k")
	assert.ErrorContains(t, err, "being migrated")
	close(proceed)
	sum, _, err := sums.Query(app.App, streams.QueryTimeout(apptest.Patience)).Get(t.Context(), "k")
	require.NoError(t, err)
	assert.Equal(t, withCents{10000}, sum)
}

// Java writes no version into the changelog, and drops the entries of commits.
func TestAMigrationIsNotRepeatedAfterAnotherRuntime(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
	c.Produce(t, apptest.Records(in, "k=10000")...)
	apptest.New(t, c, summing[withTotal](t, c)).ToEnd()
	apptest.New(t, c, summing[withCents](t, c, inCents)).ToEnd()

	c.Produce(t, apptest.Records(in, "k=500", "k=1")...)
	c.Produce(t, apptest.Records(c.Name("app")+"-sums-changelog", `k={"Cents":10500}`)...)
	var offsets kadm.Offsets
	offsets.AddOffset(in, 0, 2, -1)
	require.NoError(t, kadm.NewClient(c.Client(t)).CommitAllOffsets(t.Context(), c.Name("app"), offsets))

	apptest.New(t, c, summing[withCents](t, c, inCents)).ToEnd()
	assert.EventuallyWithT(t, func(collect *assert.CollectT) {
		assert.Equal(collect, []string{"k=10000", "k=10501"}, apptest.Pairs(t, c, out))
	}, apptest.Patience, 20*time.Millisecond)
}

func TestRecordsOfAnOldTypeThatWaitInARepartitionTopic(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
	c.Produce(t, apptest.Records(in, "k=100")...)
	apptest.New(t, c, moving[withTotal](t, c)).ToEnd()
	c.Produce(t, apptest.Records(c.Name("app")+"-moved-repartition", `k={"Total":2}`)...)
	assert.Regexp(t, "records wait in the topic .*-moved-repartition.*the field Total is gone", apptest.New(t, c, moving[withCents](t, c)).Start().Wait())

	old := apptest.New(t, c, moving[withTotal](t, c)).Start()
	old.Await("the record", func() bool { return old.Totals().Repartitioned == 1 })
	assert.ErrorContains(t, apptest.New(t, c, moving[withCents](t, c)).Start().Wait(), "stop them all")
	old.Stop()
	c.Produce(t, apptest.Records(in, "k=300")...)
	apptest.New(t, c, moving[withCents](t, c)).ToEnd()
	assert.EventuallyWithT(t, func(collect *assert.CollectT) {
		assert.Equal(collect, []string{"k=100", "k=200", "k=300"}, apptest.Pairs(t, c, out))
	}, apptest.Patience, 20*time.Millisecond)
}

func moving[T money[T]](t *testing.T, c *kafkatest.Cluster) *streams.Topology {
	b := streams.NewBuilder(streams.DefaultSerde(serde.JSON[T]()))
	showMoney(streams.MapValues(streams.From(b, apptest.TextTopic(c.Name("in"))), parseMoney[T]).Repartition("moved"), c.Name("out"))
	return apptest.Build(t, b)
}
