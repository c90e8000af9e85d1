package streams_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/streams"
)

// crashable gives the extras for an instance that a test crashes, and for its successor.
func crashable(more ...any) []any {
	return append([]any{exactlyOnce, config.Map{config.SessionTimeoutMs: 6000, config.TransactionTimeoutMs: 6000}, streams.StopTimeout(100 * time.Millisecond)}, more...)
}

// anHourAgo is the start of an hour, late enough that no broker deletes records of that time.
var anHourAgo = time.Now().Add(-time.Hour).Truncate(time.Hour)

func eventAt(topic string, partition int32, key string, after time.Duration) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: partition, Key: []byte(key), Value: []byte{}, Timestamp: anHourAgo.Add(after)}
}

func finalAt(key string, start time.Duration, n int) string {
	return fmt.Sprint(key, "@", anHourAgo.Add(start).UnixMilli(), "=", n)
}

// secondCounts counts by key in windows of a second, with a short idle timeout.
func secondCounts(t *testing.T, in, out string, group func(streams.Stream[string, string]) streams.Grouped[string, string]) *streams.Topology {
	b := streams.NewBuilder(streams.IdleTimeout(200 * time.Millisecond))
	finalCounts(group(streams.From(b, textTopic(in))), "n", time.Second, 0).To(textTopic(out))
	return build(t, b)
}

func byOwnKey(s streams.Stream[string, string]) streams.Grouped[string, string] {
	return s.GroupByKey()
}

func awaitPairs(app *instance, c *kafkatest.Cluster, topic string, n int) []string {
	app.t.Helper()
	app.await(fmt.Sprint(n, " results"), func() bool { return len(c.ReadAll(app.t, topic)) >= n })
	return topicPairs(app.t, c, topic)
}

func TestIdleWindowsCloseOnceThroughACrash(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in, out, p := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1), kafkatest.NewProxy(t, c)
		topology := secondCounts(t, in, out, byOwnKey)
		c.ProduceAt(t, eventAt(in, 0, "a", 0), eventAt(in, 0, "a", 500*time.Millisecond))
		app := newInstance(t, c, topology, crashable(through(p))...).start()
		assert.Equal(t, []string{finalAt("a", 0, 2)}, awaitPairs(app, c, out, 1))

		// The next result is written, and the crash comes before its commit.
		var hung atomic.Bool
		c.ProduceAt(t, eventAt(in, 0, "b", time.Minute))
		p.Intercept(func(r *proxy.Request) proxy.Action {
			ends, _ := kadm.NewClient(c.Client(t)).ListEndOffsets(t.Context(), out)
			if end, _ := ends.Lookup(out, 0); end.Offset > 2 {
				hung.Store(true)
				return proxy.Action{Request: proxy.Hang}
			}
			return proxy.Action{}
		}, kmsg.TxnOffsetCommit)
		app.await("the commit", hung.Load)
		app.crash(p)

		c.ProduceAt(t, eventAt(in, 0, "a", 600*time.Millisecond))
		app = newInstance(t, c, topology, crashable()...).start()
		assert.Equal(t, []string{finalAt("a", 0, 2), finalAt("b", time.Minute, 1)}, awaitPairs(app, c, out, 2))
		assert.Equal(t, map[string]int64{"late": 1}, app.Totals().Dropped)
	})
}

// idleTime returns how far the idle timeout has moved event time, by the app's commit.
func idleTime(t *testing.T, c *kafkatest.Cluster, admin *kadm.Client, topic string) time.Duration {
	offsets, _ := admin.FetchOffsets(t.Context(), c.Name("app"))
	o, _ := offsets.Lookup(topic, 0)
	at, clocks := task.DecodeMetadata(o.Metadata)
	return time.Duration(max(0, clocks["~idle"]-at)) * time.Millisecond
}

func TestOnlyTimeSpentCaughtUpIsIdle(t *testing.T) {
	t.Parallel()
	const disturbance = 3 * time.Second
	for name, disturb := range map[string]func(*instance, *kafkatest.Proxy, func()){
		"pause": func(app *instance, _ *kafkatest.Proxy, _ func()) {
			app.Pause()
			time.Sleep(disturbance)
			app.Resume()
		},
		"outage": func(_ *instance, p *kafkatest.Proxy, _ func()) {
			p.Down()
			time.Sleep(disturbance)
			p.Up()
		},
		"silent fetches": func(_ *instance, p *kafkatest.Proxy, send func()) {
			end := time.Now().Add(disturbance)
			p.Intercept(func(*proxy.Request) proxy.Action { return proxy.Action{DelayReply: max(0, time.Until(end))} }, kmsg.Fetch)
			time.Sleep(disturbance / 6) // for the fetch in flight
			send()
			time.Sleep(time.Until(end))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := kafkatest.Embedded(t)
			in, out, p := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1), kafkatest.NewProxy(t, c)
			admin := kadm.NewClient(c.Client(t))
			app := newInstance(t, c, secondCounts(t, in, out, byOwnKey), through(p)).start().awaitRunning()
			began := time.Now()
			c.ProduceAt(t, eventAt(in, 0, "a", 0))
			app.await("idle time", func() bool { return idleTime(t, c, admin, in) > 0 })
			disturb(app, p, func() { c.ProduceAt(t, eventAt(in, 0, "a", 0)) })
			before := idleTime(t, c, admin, in)
			app.await("more idle time", func() bool { return idleTime(t, c, admin, in) > before+300*time.Millisecond })
			idle := idleTime(t, c, admin, in)
			assert.Less(t, idle, time.Since(began)-disturbance/2)
		})
	}
}

func TestATaskIsNotIdleWhileItsFeedersLag(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in, out := c.CreateTopic(t, "in", 2), c.CreateTopic(t, "out", 1)
		b := streams.NewBuilder(streams.IdleTimeout(200 * time.Millisecond))
		keyed := streams.From(b, textTopic(in)).Repartition("by-key", streams.Partitions(2))
		finalCounts(keyed.GroupByKey(), "n", time.Second, 0).To(textTopic(out))
		running, paused := sharedPair(t, c, build(t, b), exactlyOnce)

		// Both source tasks feed both counting tasks, and one of each is paused.
		var input []*kgo.Record
		var want []string
		for _, key := range strings.Fields("a b c d e f") {
			input, want = append(input, eventAt(in, 0, key, 900*time.Millisecond), eventAt(in, 1, key, 900*time.Millisecond)), append(want, finalAt(key, 0, 2))
		}
		c.ProduceAt(t, input...)
		running.await("some to be counted", func() bool { return running.Totals().Repartitioned > 0 })
		time.Sleep(2 * time.Second)
		assert.Empty(t, topicPairs(t, c, out))
		paused.Resume()
		assert.ElementsMatch(t, want, awaitPairs(running, c, out, len(want)))
	})
}

func TestAQuietTaskIsIdleThoughItsFeederIsBusy(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
		topology := secondCounts(t, in, out, func(s streams.Stream[string, string]) streams.Grouped[string, string] {
			return regrouped(s.Filter(func(key, _ string) bool { return key != "noise" }), "k")
		})
		c.ProduceAt(t, eventAt(in, 0, "a", 900*time.Millisecond))
		app, client := newInstance(t, c, topology, exactlyOnce).start(), c.Client(t, kgo.ProducerLinger(0))
		noise := time.NewTicker(5 * time.Millisecond)
		defer noise.Stop()
		go func() {
			for t.Context().Err() == nil {
				select {
				case <-noise.C:
					client.Produce(t.Context(), eventAt(in, 0, "noise", 0), nil)
				case <-t.Context().Done():
				}
			}
		}()
		assert.Equal(t, []string{finalAt("k", 0, 1)}, awaitPairs(app, c, out, 1))
	})
}

// twoLevels counts each key's records by the minute, and then those results by the hour.
func twoLevels(t *testing.T, c *kafkatest.Cluster) (topology *streams.Topology, in, out string, want []string) {
	in, out = c.CreateTopic(t, "in", 4), c.CreateTopic(t, "out", 1)
	b := streams.NewBuilder()
	minutes := finalCounts(streams.From(b, textTopic(in)).Repartition("by-key").GroupByKey(), "minutes", time.Minute, time.Hour)
	minutes.Merge(finalCounts(regrouped(minutes, "all"), "hours", time.Hour, 0)).To(textTopic(out))
	var input []*kgo.Record
	for _, key := range strings.Fields("a b c d e f") {
		for minute := range time.Duration(3) {
			for p := range int32(4) {
				input = append(input, eventAt(in, p, key, minute*time.Minute))
			}
			want = append(want, finalAt(key, minute*time.Minute, 4))
		}
	}
	c.ProduceAt(t, input...)
	return build(t, b), in, out, append(want, finalAt("all", 0, len(want)))
}

func TestABoundedRunOnTwoInstancesClosesAllWindows(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		topology, in, out, want := twoLevels(t, c)
		closer := func() *instance { return newInstance(t, c, topology, guarantee, streams.CloseWindowsAtEnd()) }
		for _, app := range startTogether(closer(), closer()) {
			require.NoError(t, app.wait())
			assert.Positive(t, app.Totals().Processed)
			assert.Empty(t, app.Totals().Dropped)
		}
		assert.ElementsMatch(t, want, topicPairs(t, c, out))

		assert.Zero(t, closer().toEnd().Produced)
		c.ProduceAt(t, eventAt(in, 0, "a", time.Hour))
		require.ErrorContains(t, closer().startToEnd().wait(), "left unprocessed")
		require.ErrorContains(t, newInstance(t, c, topology, guarantee).start().wait(), "freshet reset")
		assert.Len(t, topicPairs(t, c, out), len(want))
	})
}

func TestClosingGoesOnAfterACrash(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topology, _, out, want := twoLevels(t, c)
		p, options := kafkatest.NewProxy(t, c), crashable(streams.CloseWindowsAtEnd())
		var hung atomic.Bool
		p.Intercept(func(r *proxy.Request) proxy.Action {
			// The last stage has released the hour, which is not to be committed.
			for _, topic := range r.Body.(*kmsg.TxnOffsetCommitRequest).Topics {
				for _, part := range topic.Partitions {
					if task.ReadReport(record.Commit{Metadata: *part.Metadata}).ClosedStages() == 3 {
						hung.Store(true)
						return proxy.Action{Request: proxy.Hang}
					}
				}
			}
			return proxy.Action{}
		}, kmsg.TxnOffsetCommit)
		app := newInstance(t, c, topology, append(options, through(p))...).startToEnd()
		app.await("the last stage", hung.Load)
		app.crash(p)
		assert.Equal(t, int64(1), newInstance(t, c, topology, options...).toEnd().Produced)
		assert.ElementsMatch(t, want, topicPairs(t, c, out))
	})
}
