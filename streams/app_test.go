package streams_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// countRestored adds up the records that an app restores.
func countRestored(n *atomic.Int64) streams.Option {
	return streams.OnRestore(func(r streams.Restore) {
		if r.Done {
			n.Add(r.Records)
		}
	})
}

func TestCountsSurviveRestartsAndLostState(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		y, dir := newTally(t, c, 3), t.TempDir()
		run := func(n int) (restored int64) {
			var count atomic.Int64
			y.send(n)
			totals := newInstance(t, c, y.topology(), guarantee, config.Map{config.StateDir: dir}, countRestored(&count)).toEnd()
			assert.Equal(t, []int64{int64(n), int64(n)}, []int64{totals.Processed, totals.Repartitioned})
			require.Equal(t, y.want, topicCounts(t, c, y.out), "a bounded run returns only once its output can be read")
			return count.Load()
		}
		run(2000)
		assert.Zero(t, run(500), "local state is reused")
		require.NoError(t, os.RemoveAll(dir))
		assert.Positive(t, run(500))
		run(0)
	})
}

func TestDamagedStateIsRebuilt(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	y, dir := newTally(t, c, 2), t.TempDir()
	y.send(500)
	newInstance(t, c, y.topology(), config.Map{config.StateDir: dir}).toEnd()
	damaged := 0
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ os.DirEntry, err error) error {
		if ok, _ := filepath.Match("MANIFEST*", filepath.Base(path)); ok {
			damaged++
			return os.WriteFile(path, []byte("not what was here before, and long enough to be read"), 0o600)
		}
		return err
	}))
	require.Positive(t, damaged)
	y.send(100)
	app := newInstance(t, c, y.topology(), config.Map{config.StateDir: dir})
	app.toEnd()
	y.check()
	assert.Contains(t, app.log.String(), "local state is damaged")
}

func TestCombiningGivesTheSameCountsWithLessTraffic(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		y := newTally(t, c, 3)
		y.send(5000)
		totals := newInstance(t, c, y.topology(streams.Combine()), guarantee, config.Map{config.CommitIntervalMs: 5000}).toEnd()
		y.check()
		assert.Less(t, totals.Repartitioned, int64(2500))
	})
}

func TestBoundedRunEnds(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		y := newTally(t, c, 4)
		assert.Zero(t, newInstance(t, c, y.topology(), guarantee).toEnd().Processed, "on empty partitions")

		writer := c.Client(t, kgo.TransactionalID(c.Name("writer")))
		for _, commit := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
			require.NoError(t, writer.BeginTransaction())
			require.NoError(t, writer.ProduceSync(t.Context(), records(y.in, "a=x", "b=x", "c=y", "null=y", "d=null")...).FirstErr())
			require.NoError(t, writer.EndTransaction(t.Context(), commit))
		}
		committed := config.Map{config.IsolationLevel: "read_committed"}
		totals := newInstance(t, c, y.topology(), guarantee, committed).toEnd()
		assert.Equal(t, int64(5), totals.Processed, "after markers and aborted records")
		assert.Equal(t, map[string]int64{"null_value": 1}, totals.Dropped)

		y.want = map[string]int64{"x": 2, "y": 2}
		y.send(3000)
		first, second := newInstance(t, c, y.topology(), guarantee, committed), newInstance(t, c, y.topology(), guarantee, committed)
		first.startToEnd()
		assert.Equal(t, int64(3000), second.toEnd().Processed+func() int64 { require.NoError(t, first.wait()); return first.Totals().Processed }())
		y.check()
	})
}

func TestBoundedRunLeavesLaterInputAndReportsAnInterruption(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	y := newTally(t, c, 2)
	y.send(10)
	app := newInstance(t, c, y.topology())
	app.Pause()
	app.startToEnd().awaitRunning()
	y.send(10)
	assert.Zero(t, app.Totals().Processed, "a paused app processes nothing")
	app.Resume()
	require.NoError(t, app.wait())
	assert.Equal(t, int64(10), app.Totals().Processed)

	app = newInstance(t, c, y.topology())
	app.Pause()
	app.startToEnd().awaitRunning().cancel()
	require.ErrorIs(t, app.wait(), context.Canceled)
	require.ErrorContains(t, app.Run(t.Context()), "runs once")
}

func TestPhasesAreReportedInOrder(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	var mu sync.Mutex
	phases := []streams.Phase{streams.Created}
	app := newInstance(t, c, newTally(t, c, 1).topology(), streams.OnPhase(func(from, to streams.Phase) {
		mu.Lock()
		defer mu.Unlock()
		assert.Equal(t, phases[len(phases)-1], from)
		phases = append(phases, to)
	}))
	app.start().awaitRunning().stop()
	assert.Equal(t, []streams.Phase{streams.Created, streams.Rebalancing, streams.Restoring, streams.Running, streams.Stopping, streams.Stopped}, phases)
}

func TestInternalTopicsAreConfiguredAndPurged(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		y := newTally(t, c, 3)
		y.send(200)
		app := newInstance(t, c, y.topology(streams.ChangelogConfig(map[string]string{"segment.ms": "700000"})),
			config.Map{config.RepartitionPurgeIntervalMs: 100, "topic.segment.ms": 600000}).start()
		repartition, changelog := c.Name("app")+"-counts-repartition", c.Name("app")+"-counts-changelog"
		app.await("the counts", y.reached)
		admin := kadm.NewClient(c.Client(t))
		app.await("a purge", func() bool {
			starts, err := admin.ListStartOffsets(t.Context(), repartition)
			var purged int64
			starts.Each(func(o kadm.ListedOffset) { purged += o.Offset })
			return err == nil && purged >= 200 // Transactions' markers take offsets too.
		})
		described, err := admin.DescribeTopicConfigs(t.Context(), repartition, changelog)
		require.NoError(t, err)
		got := map[string]string{}
		for _, topic := range described {
			for _, setting := range topic.Configs {
				got[topic.Name+" "+setting.Key] = setting.MaybeValue()
			}
		}
		assert.Subset(t, got, map[string]string{
			repartition + " cleanup.policy": "delete", repartition + " retention.ms": "-1", repartition + " segment.ms": "600000",
			changelog + " cleanup.policy": "compact", changelog + " segment.ms": "700000",
		})
	})
}

func TestEventTimesFarAheadReachInternalTopics(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in := c.CreateTopic(t, "in", 1)
		c.Produce(t, records(in, "k=v")...)
		b := streams.NewBuilder()
		tomorrow := streams.EventTime(func(_, _ string) (time.Time, error) { return time.Now().Add(24 * time.Hour), nil })
		streams.From(b, textTopic(in), tomorrow).Repartition("r").ToTable("t")
		newInstance(t, c, build(t, b)).toEnd()
		assert.Equal(t, []string{"k=v"}, topicPairs(t, c, c.Name("app")+"-t-changelog"))
	})
}

func TestRecordsAreTakenInTimestampOrderAcrossTopics(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		prices, orders, out := c.CreateTopic(t, "prices", 1), c.CreateTopic(t, "orders", 1), c.CreateTopic(t, "out", 1)
		var want []string
		for batch := range 20 {
			var rs []*kgo.Record
			for i := batch * 50; i < (batch+1)*50; i++ {
				rs = append(rs,
					&kgo.Record{Topic: prices, Key: []byte("k"), Value: fmt.Append(nil, i), Timestamp: time.Now().Truncate(time.Hour).Add(time.Duration(2*i-9000) * time.Millisecond)})
				rs = append(rs, &kgo.Record{Topic: orders, Key: []byte("k"), Value: fmt.Append(nil, i), Timestamp: rs[len(rs)-1].Timestamp.Add(time.Millisecond)})
				want = append(want, fmt.Sprintf("k=%d@%d", i, i))
			}
			c.Produce(t, rs...)
		}
		b := streams.NewBuilder()
		streams.Join(streams.From(b, textTopic(orders)), streams.FromTable(b, textTopic(prices), streams.StoreName("prices")), "priced",
			func(_, order, price string) (string, error) { return order + "@" + price, nil }).To(textTopic(out))
		// Small fetches make each side run dry in turn.
		newInstance(t, c, build(t, b), config.Map{config.MaxPartitionFetchBytes: 1024}).toEnd()
		assert.Equal(t, want, topicPairs(t, c, out))
	})
}

func TestTableRestoresFromItsSourceTopic(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		prices, orders, out := c.CreateTopic(t, "prices", 2), c.CreateTopic(t, "orders", 2), c.CreateTopic(t, "out", 1)
		b := streams.NewBuilder()
		table := streams.FromTable(b, textTopic(prices), streams.StoreName("prices"), streams.SourceAsChangelog())
		streams.Join(streams.From(b, textTopic(orders)), table, "priced", func(_, _, price string) (string, error) { return price, nil }).To(textTopic(out))
		topology := build(t, b)
		c.Produce(t, records(prices, "a=1", "b=2")...)
		newInstance(t, c, topology, guarantee).toEnd()

		order, price := records(orders, "a=o"), records(prices, "a=3")
		order[0].Timestamp, price[0].Timestamp = time.Now(), time.Now().Add(time.Second)
		c.Produce(t, order[0], price[0])
		newInstance(t, c, topology, guarantee).toEnd()
		assert.Equal(t, []string{"a=1"}, topicPairs(t, c, out), "the restore stops at the committed offset")
		topics, err := kadm.NewClient(c.Client(t)).ListTopics(t.Context())
		require.NoError(t, err)
		assert.False(t, topics.Has(c.Name("app")+"-prices-changelog"))
	})
}

func TestChangelogFollowsTheTaskNotTheKey(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in, out := c.CreateTopic(t, "in", 3), c.CreateTopic(t, "out", 1)
		probe := records(in, "k=null")
		c.Produce(t, probe...)
		b := streams.NewBuilder()
		streams.From(b, textTopic(in)).GroupByKey().Count("n").To(countTopic(out))
		topology := build(t, b)
		for _, n := range []int{3, 1} {
			for range n {
				c.ProduceAt(t, &kgo.Record{Topic: in, Key: []byte("k"), Value: []byte("v"), Partition: (probe[0].Partition + 1) % 3})
			}
			newInstance(t, c, topology).toEnd()
		}
		assert.Equal(t, map[string]int64{"k": 4}, topicCounts(t, c, out))
	})
}

func TestWallClockTimersRunWithoutInput(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
		ticks := streams.NewStore("ticks", serde.String(), serde.Int64())
		b := streams.NewBuilder()
		streams.Process(streams.From(b, textTopic(in)), "tick", func(task *streams.Task, forward func(streams.Record[string, int64])) (streams.Processor[string, string], error) {
			state, err := ticks.Open(task)
			task.EveryWallTime(10*time.Millisecond, func(time.Time) error {
				n, _, _ := state.Get("n")
				forward(streams.Record[string, int64]{Key: "n", Value: n + 1})
				return state.Put("n", n+1)
			})
			return func(streams.Record[string, string]) error { return nil }, err
		}, streams.UseStore(ticks)).To(countTopic(out))
		topology := build(t, b)
		for _, goal := range []int{10, 30} {
			app := newInstance(t, c, topology, guarantee).start()
			app.await("ticks", func() bool { return len(c.ReadAll(t, out)) >= goal })
			app.stop()
		}
		require.EventuallyWithT(t, func(ct *assert.CollectT) {
			assert.Len(ct, c.ReadAll(t, out), int(topicCounts(t, c, out)["n"]), "no tick is repeated")
		}, patience, 20*time.Millisecond)
	})
}

func TestOffsetResetPolicies(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
		copying := func(policy string) *streams.Topology {
			b := streams.NewBuilder()
			streams.From(b, textTopic(in), streams.OffsetReset(policy)).To(textTopic(out))
			return build(t, b)
		}
		c.Produce(t, records(in, "a=old")...)
		require.ErrorContains(t, newInstance(t, c, copying("none")).start().wait(), in+"/0 has no committed offset")
		newInstance(t, c, copying("latest")).toEnd()
		c.Produce(t, records(in, "a=new", "null=null", "b=")...)
		newInstance(t, c, copying("latest")).toEnd()
		assert.Equal(t, []string{"a=new", "null=null", "b="}, topicPairs(t, c, out), "the start was committed, and nulls stay null")

		c.Produce(t, records(in, "c=deleted", "c=kept")...)
		_, err := kadm.NewClient(c.Client(t)).DeleteRecords(t.Context(), kadm.Offsets{in: {0: {Topic: in, At: 5}}})
		require.NoError(t, err)
		app := newInstance(t, c, copying("earliest"))
		assert.Equal(t, int64(1), app.toEnd().Processed)
		assert.Contains(t, app.log.String(), "from offset 4 to 4 were deleted before they were processed")
	})
}

func TestOffsetResetByDuration(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in, out := c.CreateTopic(t, "in", 2), c.CreateTopic(t, "out", 1)
		aged := func(partition int32, value string, age time.Duration) *kgo.Record {
			return &kgo.Record{Topic: in, Partition: partition, Key: []byte("k"), Value: []byte(value), Timestamp: time.Now().Add(-age)}
		}
		c.ProduceAt(t, aged(0, "old", 3*time.Hour), aged(0, "recent", time.Hour), aged(0, "late", 4*time.Hour), aged(1, "old", 3*time.Hour))
		b := streams.NewBuilder()
		streams.From(b, textTopic(in)).To(textTopic(out))
		topology, settings := build(t, b), config.Map{config.AutoOffsetReset: "by_duration:PT2H"}
		newInstance(t, c, topology, settings).toEnd()
		c.ProduceAt(t, aged(1, "next", 5*time.Hour))
		newInstance(t, c, topology, settings).toEnd()
		assert.Equal(t, []string{"k=recent", "k=late", "k=next"}, topicPairs(t, c, out), "the start was committed")
	})
}

func TestTinyMemoryBudgetOnlySlowsAnApp(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		in, out := c.CreateTopic(t, "in", 2), c.CreateTopic(t, "out", 2)
		want := map[string]int64{}
		for range 2 {
			var pairs []string
			for i := range 15_000 {
				pairs = append(pairs, fmt.Sprintf("key-%d=v", i))
				want[fmt.Sprint("key-", i)]++
			}
			c.Produce(t, records(in, pairs...)...)
		}
		b := streams.NewBuilder()
		streams.From(b, textTopic(in)).GroupByKey().Count("n").To(countTopic(out))
		newInstance(t, c, build(t, b), guarantee, config.Map{config.MemoryMaxBytes: 2 << 20, config.CommitIntervalMs: 9000}).toEnd()
		assert.Equal(t, want, topicCounts(t, c, out))
	})
}
