package state_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
	"github.com/freshet-go/freshet/testutil/broker"
)

// longAgo is when the events of these tests begin.
var longAgo = time.Now().Add(-72 * time.Hour).Truncate(time.Hour)

// purgeAtOnce leaves a changelog nothing that its store has let go.
var purgeAtOnce = config.Map{config.WindowstoreChangelogAdditionalRetentionMs: 0, config.RepartitionPurgeIntervalMs: 100}

// timedApp has two inputs and an output, of one partition each.
type timedApp struct {
	t                *testing.T
	c                *kafkatest.Cluster
	left, right, out string
}

func newTimedApp(t *testing.T, c *kafkatest.Cluster) timedApp {
	create := func(name string) string { return c.CreateTopic(t, name, 1, "retention.ms=-1") }
	return timedApp{t, c, create("left"), create("right"), create("out")}
}

// send writes a record for each of the seconds after longAgo, with that as its value.
func (a timedApp) send(topic, key string, seconds ...int) {
	var records []*kgo.Record
	for _, s := range seconds {
		records = append(records, &kgo.Record{Topic: topic, Key: []byte(key), Value: fmt.Append(nil, s), Timestamp: longAgo.Add(time.Duration(s) * time.Second)})
	}
	a.c.Produce(a.t, records...)
}

func (a timedApp) changelog(store string) string { return a.c.Name("app") + "-" + store + "-changelog" }

// first returns the offset of the first record that a topic still has.
func (a timedApp) first(topic string) int64 { return a.c.ReadAll(a.t, topic)[0].Offset }

// results returns each key's last value.
func (a timedApp) results() map[string]string {
	last := map[string]string{}
	for _, r := range a.c.ReadAll(a.t, a.out) {
		if last[string(r.Key)] = string(r.Value); r.Value == nil {
			delete(last, string(r.Key))
		}
	}
	return last
}

func (a timedApp) awaitResults(want map[string]string) {
	a.t.Helper()
	require.EventuallyWithT(a.t, func(t *assert.CollectT) { assert.Subset(t, a.results(), want) }, apptest.Patience, 20*time.Millisecond)
}

var expiringStores = []string{"tumbling", "sliding", "session", "final", "pairs-this-join-store", "pairs-other-join-store"}

// everyExpiringStore counts the left input in windows of a minute, and joins the right one to it.
func (a timedApp) everyExpiringStore(grace time.Duration) *streams.Topology {
	b, out := streams.NewBuilder(), apptest.TextTopic(a.out)
	left := streams.From(b, apptest.TextTopic(a.left))
	for i, windows := range []streams.Windows{
		streams.Tumbling(time.Minute, grace), streams.Sliding(time.Minute, grace), streams.Sessions(time.Minute, grace), streams.Tumbling(time.Minute, grace),
	} {
		name := expiringStores[i]
		table := streams.WindowBy(left.GroupByKey(), windows).Count(name)
		var counts streams.Stream[streams.Windowed[string], int64]
		if name == "final" {
			counts = streams.Final(table)
		} else {
			counts = table.ToStream()
		}
		streams.Map(counts, func(k streams.Windowed[string], n int64) (string, string, error) {
			return fmt.Sprintf("%s %s %.0f-%.0f", name, k.Key, k.Start.Sub(longAgo).Seconds(), k.End.Sub(longAgo).Seconds()), fmt.Sprint(n), nil
		}).To(out)
	}
	near := streams.JoinWindow{Before: time.Minute, After: time.Minute, Grace: grace}
	pairs := streams.JoinStreams(left, streams.From(b, apptest.TextTopic(a.right)), "pairs", near, func(_, l, r string) (string, error) { return l + "+" + r, nil })
	streams.Map(pairs, func(k, pair string) (string, string, error) { return "pair " + k + " " + pair, "1", nil }).To(out)
	return apptest.Build(a.t, b)
}

// awaitBrokersRetention returns once the broker has emptied a topic that has the first release's
// settings for a window's changelog, and a record from longAgo.
func (a timedApp) awaitBrokersRetention() {
	witness := a.c.CreateTopic(a.t, "witness", 1, "cleanup.policy=compact,delete", "retention.ms=86460000")
	a.send(witness, "k", 0)
	require.Eventually(a.t, func() bool {
		if a.c.Fake != nil {
			a.c.Fake.ApplyRetention()
		}
		return len(a.c.ReadAll(a.t, witness)) == 0
	}, apptest.Patience, 50*time.Millisecond)
}

// Transaction markers have the broker's time, and would keep the records beside them for a day.
func TestOldEventsOutliveTheBrokersRetention(t *testing.T) {
	t.Parallel()
	for _, changelogs := range []string{"new", "of the first release"} {
		t.Run(changelogs, func(t *testing.T) {
			t.Parallel()
			kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
				a, guarantee := newTimedApp(t, c), config.Map{config.ProcessingGuarantee: config.AtLeastOnce}
				for _, store := range expiringStores {
					policy := "cleanup.policy=compact,delete"
					if strings.HasPrefix(store, "pairs") {
						policy = "cleanup.policy=delete"
					}
					if changelogs != "new" {
						c.CreateExactTopic(t, a.changelog(store), 1, policy, "retention.ms=86520000")
					}
				}
				a.send(a.left, "k", slices.Repeat([]int{70}, 100)...)
				apptest.New(t, c, a.everyExpiringStore(0), guarantee).ToEnd()
				a.awaitBrokersRetention()

				a.send(a.left, "k", 71, 600)
				a.send(a.right, "k", 72)
				apptest.New(t, c, a.everyExpiringStore(0), guarantee).ToEnd()
				a.awaitResults(map[string]string{
					"tumbling k 60-120": "101", "final k 60-120": "101", "sliding k 11-71": "101", "session k 70-71": "101", "pair k 70+72": "1",
				})
			})
		})
	}
}

// sendTwoMinutes writes the input of a round. Its session has a last record that is earlier than its end,
// and goes on in the next round.
func (a timedApp) sendTwoMinutes(round int) {
	at := 120 * (round + 1)
	a.send(a.left, "k", at, at+50, at+100, at+75)
	a.send(a.left, fmt.Sprint("once", round), at+101)
	a.send(a.right, "k", at+20, at+110)
}

// Each run is shorter than the stores' retention and the time between purges, and has an empty disk.
func TestChangelogsArePurgedByEventTime(t *testing.T) {
	t.Parallel()
	const rounds, grace = 4, 30 * time.Second
	unpurged := newTimedApp(t, kafkatest.Embedded(t))
	for round := range rounds {
		unpurged.sendTwoMinutes(round)
	}
	apptest.New(t, unpurged.c, unpurged.everyExpiringStore(grace)).ToEnd()
	want := unpurged.results()
	// Which of its earlier forms a session shows depends on the commits.
	maps.DeleteFunc(want, func(key, _ string) bool { return strings.HasPrefix(key, "session k") })
	want["session k 120-580"] = "16"
	for _, store := range expiringStores {
		require.Zero(t, unpurged.first(unpurged.changelog(store)), "by default %s is kept for a day more", store)
	}

	run := func(t *testing.T, a timedApp, guarantee config.Map, between func()) {
		for round := range rounds {
			a.sendTwoMinutes(round)
			app := apptest.New(t, a.c, a.everyExpiringStore(grace), guarantee, config.Map{config.WindowstoreChangelogAdditionalRetentionMs: 0})
			app.ToEnd()
			assert.NotContains(t, app.Log.String(), "could not purge")
			between()
		}
		a.awaitResults(want)
		for _, store := range expiringStores {
			oldest := a.c.ReadAll(t, a.changelog(store))[0].Timestamp
			assert.GreaterOrEqual(t, oldest.Sub(longAgo), 240*time.Second, "the first round is gone from %s", store)
		}
	}
	apptest.EachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		run(t, newTimedApp(t, c), guarantee, func() {})
	})
	t.Run("a broker for users, which restarts", func(t *testing.T) {
		t.Parallel()
		dir := broker.DataDir(t.TempDir())
		b, err := broker.Start(dir)
		require.NoError(t, err)
		t.Cleanup(func() { b.Close() })
		addr := b.Addr()
		run(t, newTimedApp(t, kafkatest.At(t, addr)), config.Map{}, func() {
			b.Close()
			b, err = broker.Start(dir, broker.Listen(addr))
			require.NoError(t, err)
		})
	})
}

func TestAPurgeFollowsAChangeOfGrace(t *testing.T) {
	t.Parallel()
	a, disk := newTimedApp(t, kafkatest.Embedded(t)), config.Map{config.StateDir: t.TempDir()}
	run := func(grace time.Duration, second int, extras ...any) {
		a.send(a.left, "k", second)
		a.send(a.right, "k", second)
		apptest.New(t, a.c, a.everyExpiringStore(grace), append(extras, purgeAtOnce)...).ToEnd()
	}
	run(0, 70, disk)
	run(time.Hour, 1000, disk)
	run(time.Hour, 2000, disk)
	run(time.Hour, 71)
	a.awaitResults(map[string]string{"tumbling k 60-120": "2", "sliding k 11-71": "2", "session k 70-71": "2", "pair k 70+71": "1", "pair k 71+70": "1"})
	run(0, 5000, disk)
	for _, store := range expiringStores {
		assert.Len(t, a.c.ReadAll(t, a.changelog(store)), 1, store)
	}
}

func TestALongerGraceOpensNoClosedWindow(t *testing.T) {
	t.Parallel()
	for _, disk := range []config.Map{{config.StateDir: t.TempDir()}, {}} {
		a := newTimedApp(t, kafkatest.Embedded(t))
		for _, seconds := range [][]int{{70, 70}, {1000}} {
			a.send(a.left, "k", seconds...)
			apptest.New(t, a.c, a.everyExpiringStore(0), purgeAtOnce, disk).ToEnd()
		}
		a.send(a.left, "k", 70, 2000, 1001)
		apptest.New(t, a.c, a.everyExpiringStore(time.Hour), purgeAtOnce, disk).ToEnd()
		assert.Subset(t, a.results(), map[string]string{
			"tumbling k 60-120": "2", "sliding k 10-70": "2", "session k 70-70": "2", "final k 60-120": "2",
			"tumbling k 960-1020": "2", "sliding k 941-1001": "2", "session k 1000-1001": "2",
		})
	}
}

func TestAGraceThatIsLengthenedAndShortenedAgainDropsNothing(t *testing.T) {
	t.Parallel()
	in, out := apptest.TextTopic("in"), apptest.CountTopic("out")
	for name, windows := range map[string]func(size, grace time.Duration) streams.Windows{"tumbling": streams.Tumbling, "sessions": streams.Sessions} {
		withGrace := func(grace time.Duration) *streams.Topology {
			b := streams.NewBuilder()
			final := streams.Final(streams.WindowBy(streams.From(b, in).GroupByKey(), windows(time.Minute, grace)).Count("counts"))
			streams.Map(final, func(k streams.Windowed[string], n int64) (string, int64, error) {
				return fmt.Sprint(k.Start.Unix()), n, nil
			}).To(out)
			return apptest.Build(t, b)
		}
		d, err := testutil.NewDriver(withGrace(0), testutil.Partitions(1))
		require.NoError(t, err)
		for i, seconds := range [][]int64{{60, 600}, {601, 60}, {602, 1200, 1800}} {
			require.NoError(t, d.Upgrade(withGrace(time.Duration(i%2)*time.Hour)))
			for _, s := range seconds {
				require.NoError(t, testutil.Input(d, in).SendAt("k", "v", time.Unix(s, 0)))
			}
			require.NoError(t, d.Commit())
		}
		results, err := testutil.Output(d, out).Read()
		require.NoError(t, err)
		var got []string
		for _, r := range results {
			got = append(got, fmt.Sprint(r.Key, "=", r.Value))
		}
		assert.Equal(t, []string{"60=1", "600=3", "1200=1"}, got, name)
		assert.EqualValues(t, 1, d.Dropped()["late"], "the window that had closed stays so")
		require.NoError(t, d.Close())
	}
}

func TestAStandbyFollowsAPurgedChangelog(t *testing.T) {
	t.Parallel()
	a := newTimedApp(t, kafkatest.Embedded(t))
	start := func() *apptest.Instance {
		return apptest.New(t, a.c, a.everyExpiringStore(0), purgeAtOnce, config.Map{config.NumStandbyReplicas: 1, config.MaxTaskIdleMs: -1}).Start().AwaitRunning()
	}
	advance := func(owner *apptest.Instance, second int) {
		before := a.first(a.changelog("tumbling"))
		a.send(a.left, "k", second)
		owner.Await("a purge", func() bool { return a.first(a.changelog("tumbling")) > before })
	}
	owner := start()
	a.send(a.left, "k", 70)
	a.awaitResults(map[string]string{"tumbling k 60-120": "1"})
	standby := start()
	advance(owner, 600)
	advance(owner, 1200)
	owner.Stop()
	a.send(a.left, "k", 1201)
	a.awaitResults(map[string]string{"tumbling k 1200-1260": "2", "session k 1200-1201": "2"})
	advance(standby, 1800)
	assert.NotContains(t, standby.Log.String(), "rebuilding")
}

func TestVersionsOutliveCompaction(t *testing.T) {
	t.Parallel()
	apptest.EachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		a, b := newTimedApp(t, c), streams.NewBuilder()
		// No lag stands for any pause that is longer than the lag.
		prices := streams.FromTable(b, apptest.TextTopic(a.right), streams.StoreName("prices"), streams.Versioned(time.Hour),
			streams.ChangelogConfig(map[string]string{"min.compaction.lag.ms": "0", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}))
		priced := streams.LeftJoin(streams.From(b, apptest.TextTopic(a.left)), prices, "priced", func(_, at string, price serde.Optional[string]) (string, error) {
			return at + "=" + price.Value, nil
		})
		streams.Map(priced, func(_, v string) (string, string, error) {
			at, price, _ := strings.Cut(v, "=")
			return at, "from " + price, nil
		}).To(apptest.TextTopic(a.out))
		topology := apptest.Build(t, b)

		a.send(a.right, "k", 10, 30, 20, 50)
		c.Produce(t, &kgo.Record{Topic: a.right, Key: []byte("k"), Timestamp: longAgo.Add(40 * time.Second)})
		// The last segment is never compacted, so a later run must start another.
		apptest.New(t, c, topology, guarantee).ToEnd()
		a.send(a.right, "other", 60)
		apptest.New(t, c, topology, guarantee).ToEnd()
		require.Eventually(t, func() bool {
			if c.Fake != nil {
				c.Fake.Compact()
			}
			return len(slices.DeleteFunc(c.ReadAll(t, a.changelog("prices")), func(r *kgo.Record) bool { return string(r.Key) != "k" })) == 1
		}, apptest.Patience, 50*time.Millisecond)

		a.send(a.left, "k", 5, 15, 25, 35, 45, 55)
		apptest.New(t, c, topology, guarantee).ToEnd()
		a.awaitResults(map[string]string{"5": "from ", "15": "from 10", "25": "from 20", "35": "from 30", "45": "from ", "55": "from 50"})
	})
}

// readsItsChangelog counts in windows, and copies that store's changelog to the output.
func (a timedApp) readsItsChangelog(gate func()) *streams.Topology {
	b := streams.NewBuilder()
	streams.WindowBy(streams.From(b, apptest.TextTopic(a.left)).GroupByKey(), streams.Tumbling(time.Minute, 0)).Count("tumbling")
	logged := streams.From(b, serde.NewTopic(a.changelog("tumbling"), serde.Bytes(), serde.Int64()))
	streams.Map(logged, func(key []byte, n int64) (string, string, error) {
		gate()
		return string(key[:1]), fmt.Sprint(n), nil
	}).To(apptest.TextTopic(a.out))
	return apptest.Build(a.t, b)
}

func TestReadingAChangelogNeverPurgesIt(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a := newTimedApp(t, c)
		c.CreateExactTopic(t, a.changelog("tumbling"), 1, "cleanup.policy=compact,delete")
		a.send(a.left, "k", 1, 2)
		for range 2 { // The second run reads what the first has logged.
			apptest.New(t, c, a.readsItsChangelog(func() {}), purgeAtOnce).ToEnd()
		}
		a.awaitResults(map[string]string{"k": "2"})
		a.send(a.left, "k", 3)
		for range 2 {
			apptest.New(t, c, a.readsItsChangelog(func() {}), purgeAtOnce).ToEnd()
		}
		a.awaitResults(map[string]string{"k": "3"})
		assert.Zero(t, a.first(a.changelog("tumbling")))
	})
}

func TestAPurgeSparesWhatTheAppHasYetToRead(t *testing.T) {
	t.Parallel()
	a, open := newTimedApp(t, kafkatest.Embedded(t)), make(chan struct{})
	changelog := a.changelog("tumbling")
	a.c.CreateExactTopic(t, changelog, 1, "cleanup.policy=compact,delete")
	b := apptest.New(t, a.c, a.readsItsChangelog(func() {
		select {
		case <-open:
		case <-t.Context().Done():
		}
	}), purgeAtOnce).Start()
	for i, key := range []string{"a", "b", "c"} {
		a.send(a.left, key, 600*i)
		b.Await("the changelog", func() bool { return len(a.c.ReadAll(t, changelog)) == i+1 })
	}
	// Each purge asks how far the changelog has been read.
	asked := a.c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Observe: true, Count: -1})
	b.Await("some purges", func() bool { return asked.Hits() >= 6 })
	require.Zero(t, a.first(changelog))
	close(open)
	a.awaitResults(map[string]string{"a": "1", "b": "1", "c": "1"})
	b.Await("the purge", func() bool { return len(a.c.ReadAll(t, changelog)) == 1 })
}

func TestAFailedPurgeIsTriedAgain(t *testing.T) {
	t.Parallel()
	a, b := newTimedApp(t, kafkatest.Embedded(t)), streams.NewBuilder()
	moved := streams.From(b, apptest.TextTopic(a.left)).Repartition("moved")
	streams.WindowBy(moved.GroupByKey(), streams.Tumbling(time.Minute, 0)).Count("tumbling")
	denied := a.c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DeleteRecords}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	app := apptest.New(t, a.c, apptest.Build(t, b), purgeAtOnce).Start().AwaitRunning()
	for i := range 2 {
		a.send(a.left, "k", 600*i)
		app.Await("the changelog", func() bool { return len(a.c.ReadAll(t, a.changelog("tumbling"))) == i+1 })
	}
	app.AwaitLog("could not purge")
	before := denied.Hits()
	app.Await("another attempt", func() bool { return denied.Hits() > before+2 })
	denied.Remove()
	app.Await("the purge", func() bool {
		return len(a.c.ReadAll(t, a.c.Name("app")+"-moved-repartition")) == 0 && len(a.c.ReadAll(t, a.changelog("tumbling"))) == 1
	})
	assert.Len(t, a.c.ReadAll(t, a.left), 2)
	assert.Equal(t, 1, strings.Count(app.Log.String(), "could not purge"))
}

// Where the app may neither mend nor purge, the broker goes on deleting what has expired.
func TestOthersMayDeleteWhatHasExpiredButNoMore(t *testing.T) {
	t.Parallel()
	a := newTimedApp(t, kafkatest.Embedded(t))
	changelog := a.changelog("tumbling")
	deleteBefore := func(i int) {
		at := a.c.ReadAll(t, changelog)[i].Offset
		deleted, err := kadm.NewClient(a.c.Client(t)).DeleteRecords(t.Context(), kadm.Offsets{changelog: {0: {Topic: changelog, At: at}}})
		require.NoError(t, errors.Join(err, deleted.Error()))
	}
	run := func(second int, extras ...any) error {
		a.send(a.left, "k", second)
		return apptest.New(t, a.c, a.everyExpiringStore(0), extras...).StartToEnd().Wait()
	}
	require.NoError(t, errors.Join(run(70), run(600)))
	deleteBefore(1)
	require.NoError(t, run(601))
	a.awaitResults(map[string]string{"tumbling k 600-660": "2"})
	deleteBefore(1)
	require.ErrorContains(t, run(602), "has lost committed records")
	require.NoError(t, run(603, config.Map{"topic.retention.bytes": 1000}), "the user has chosen that")
}
