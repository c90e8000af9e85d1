package streams_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/streams"
)

func waiting(app *instance) (reasons string) {
	for _, t := range bridge.View(app.App).Status().Tasks {
		reasons += t.Waiting
	}
	return reasons
}

func valueAt(topic string, partition int32, value string, after time.Duration) *kgo.Record {
	r := eventAt(topic, partition, "key", after)
	r.Value = []byte(value)
	return r
}

// sharedPair starts two instances, of which the second is paused, once each has a task of each kind.
func sharedPair(t *testing.T, c *kafkatest.Cluster, topology *streams.Topology, extras ...any) (running, paused *instance) {
	running, paused = newInstance(t, c, topology, extras...), newInstance(t, c, topology, extras...)
	paused.Pause()
	running.start()
	paused.start()
	for _, app := range []*instance{running, paused} {
		app.await("a task of each kind", func() bool { return activeTasks(app) == "0 1" })
	}
	return running, paused
}

func TestEmptyAndQuietPartitionsHoldNoWindowOpen(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		in, out := c.CreateTopic(t, "in", 3), c.CreateTopic(t, "out", 1)
		b := streams.NewBuilder()
		finalCounts(byValue(streams.From(b, textTopic(in))).GroupByKey(), "n", time.Second, 0).To(textTopic(out))
		c.ProduceAt(t, valueAt(in, 0, "a", 0), valueAt(in, 1, "a", 0))
		app := newInstance(t, c, build(t, b), guarantee).start()
		var want []string
		for i, n := range []int{2, 1, 1} {
			c.ProduceAt(t, valueAt(in, 0, "a", time.Duration(i+1)*time.Second))
			want = append(want, finalAt("a", time.Duration(i)*time.Second, n))
			require.Equal(t, want, awaitPairs(app, c, out, len(want)))
		}
		app.await("nothing to wait for", func() bool { return waiting(app) == "" })
	})
}

func TestAWindowWaitsForAnotherInstancesBacklogAndSaysSo(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in, out := c.CreateTopic(t, "in", 2), c.CreateTopic(t, "out", 1)
		b := streams.NewBuilder()
		finalCounts(byValue(streams.From(b, textTopic(in))).GroupByKey(), "n", time.Second, 0).To(textTopic(out))
		running, paused := sharedPair(t, c, build(t, b))
		var input []*kgo.Record
		var want []string
		for _, at := range []time.Duration{0, time.Minute} {
			for _, key := range strings.Fields("a b c d e f") {
				if input = append(input, valueAt(in, 0, key, at), valueAt(in, 1, key, at)); at == 0 {
					want = append(want, finalAt(key, 0, 2))
				}
			}
		}
		c.ProduceAt(t, input...)
		unread := bridge.View(paused.App).Status().Tasks[0].ID.Partition
		running.await("the reason", func() bool { return strings.Contains(waiting(running), fmt.Sprintf("waits for %s/%d", in, unread)) })
		assert.Empty(t, topicPairs(t, c, out))
		paused.Resume()
		assert.ElementsMatch(t, want, awaitPairs(running, c, out, len(want)))
	})
}

func TestALookupWaitsForItsTableThroughARepartitionAndSaysSo(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		rows, in, out := c.CreateTopic(t, "rows", 2), c.CreateTopic(t, "in", 2), c.CreateTopic(t, "out", 1)
		b := streams.NewBuilder()
		table := byValue(streams.From(b, textTopic(rows))).ToTable("table")
		streams.LeftJoin(streams.From(b, textTopic(in)), table, "lookup", orNone).To(textTopic(out))
		running, paused := sharedPair(t, c, build(t, b), guarantee)
		var updates, lookups []*kgo.Record
		var want []string
		for i := range int32(2000) {
			key, at := fmt.Sprint("k", i), time.Duration(i)*time.Second
			updates, lookups, want = append(updates, valueAt(rows, i%2, key, at-time.Hour)), append(lookups, eventAt(in, 0, key, at)), append(want, key+"=+"+key)
		}
		c.ProduceAt(t, updates...)
		c.Produce(t, lookups...)
		unread := bridge.View(paused.App).Status().Tasks[0].ID.Partition
		running.await("the reason", func() bool {
			return strings.Contains(waiting(running), fmt.Sprintf("waits for %s/%d to pass", rows, unread))
		})
		paused.Resume()
		assert.ElementsMatch(t, want, awaitPairs(running, c, out, len(want)))
	})
}

// The table's times never reach the stream's, and its input never pauses.
func TestALookupDoesNotWaitForWhatIsWrittenAfterIt(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	rows, in, out := c.CreateTopic(t, "rows", 1), c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
	b := streams.NewBuilder()
	streams.LeftJoin(streams.From(b, textTopic(in)), byValue(streams.From(b, textTopic(rows))).ToTable("table"), "lookup", orNone).To(textTopic(out))
	app, client := newInstance(t, c, build(t, b)).start(), c.Client(t, kgo.ProducerLinger(0))
	c.ProduceAt(t, valueAt(rows, 0, "k", 0))
	go func() {
		for ; t.Context().Err() == nil; time.Sleep(2 * time.Millisecond) {
			client.Produce(t.Context(), valueAt(rows, 0, "noise", 0), nil)
		}
	}()
	app.await("the noise", func() bool { return app.Totals().Processed > 50 })
	c.Produce(t, eventAt(in, 0, "k", time.Minute))
	assert.Equal(t, []string{"k=+k"}, awaitPairs(app, c, out, 1))
}

func TestAnAppThatFeedsItselfDoesNotWaitForItself(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in, loop, out := c.CreateTopic(t, "in", 2), c.CreateTopic(t, "loop", 2), c.CreateTopic(t, "out", 1)
		b := streams.NewBuilder()
		all := streams.From(b, textTopic(in), streams.AlsoFrom(loop))
		seen := regrouped(all, "all").Reduce("last", func(_, _, next string) (string, error) { return next, nil })
		again := streams.LeftJoin(streams.SelectKey(all, func(_, _ string) string { return "all" }), seen, "lookup", orNone)
		again.Filter(func(_, value string) bool { return strings.Count(value, "+") == 1 }).To(textTopic(loop))
		finalCounts(regrouped(all, "all"), "n", time.Minute, time.Hour).To(textTopic(out))
		c.ProduceAt(t, valueAt(in, 0, "a", 0))
		app := newInstance(t, c, build(t, b)).start()
		app.await("the round", func() bool { return app.Totals().Processed == 2 && app.Totals().Repartitioned == 6 })
		c.ProduceAt(t, valueAt(in, 1, "b", 61*time.Minute))
		assert.Equal(t, []string{finalAt("all", 0, 2)}, awaitPairs(app, c, out, 1))
	})
}

func TestAnAppStopsAtARecordFromTheFutureWithNoOption(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
		b := streams.NewBuilder()
		finalCounts(streams.From(b, textTopic(in), datedByValue).GroupByKey(), "n", time.Second, 0).To(textTopic(out))
		dated := func(at time.Time) string { return fmt.Sprint("k=", at.UnixMilli()) }
		c.Produce(t, records(in, dated(anHourAgo.AddDate(20, 0, 0)), dated(anHourAgo), dated(anHourAgo), dated(anHourAgo.Add(time.Second)))...)
		require.ErrorContains(t, newInstance(t, c, build(t, b)).startToEnd().wait(), "event.time.after.max.ms")

		totals := newInstance(t, c, build(t, b), config.Map{config.ErrorsDecodePolicy: "skip"}).toEnd()
		assert.Equal(t, map[string]int64{"skipped": 1}, totals.Dropped)
		assert.Equal(t, []string{finalAt("k", 0, 2)}, topicPairs(t, c, out))
	})
}

func TestATableDoesNotOvertakeARecordThatWaitsForACall(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	prices, in, out := c.CreateTopic(t, "prices", 1), c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
	b := streams.NewBuilder()
	slow := streams.MapValuesAsync(streams.From(b, textTopic(in)), func(_ context.Context, _, value string) (string, error) {
		time.Sleep(20 * time.Millisecond)
		return value, nil
	})
	streams.LeftJoin(slow, streams.FromTable(b, textTopic(prices)), "lookup", orNone).To(textTopic(out))
	c.ProduceAt(t, valueAt(prices, 0, "old", 0), valueAt(in, 0, "a", time.Second), valueAt(prices, 0, "new", 2*time.Second), valueAt(in, 0, "b", 2*time.Second))
	newInstance(t, c, build(t, b)).toEnd()
	assert.Equal(t, []string{"key=a+old", "key=b+new"}, topicPairs(t, c, out))
}
