package monitor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/monitor"
)

// awaitApp polls /api/app as a page does, until its answer passes a test.
func (n *node) awaitApp(what, bearer string, holds func(v *monitor.AppView) bool) (v *monitor.AppView) {
	n.t.Helper()
	passed := false
	defer func() {
		if !passed {
			n.t.Log("the last answer:", n.text("/api/app"))
		}
	}()
	await(n.t, what, func() bool {
		v = new(monitor.AppView)
		require.NoError(n.t, json.Unmarshal(n.call(http.MethodGet, "/api/app", bearer, "").Body.Bytes(), v))
		return holds(v)
	})
	passed = true
	return v
}

func findings(v *monitor.AppView) string {
	var text strings.Builder
	for _, f := range v.Findings {
		fmt.Fprintf(&text, "%s: %s\n", f.Title, f.Detail)
	}
	return text.String()
}

// awaitMetric waits for a series that matches a pattern, and has a positive value.
func (n *node) awaitMetric(pattern string) {
	n.t.Helper()
	wanted := regexp.MustCompile(pattern)
	await(n.t, "the metric "+pattern, func() bool {
		for series, value := range n.metrics() {
			if value > 0 && wanted.MatchString(series) {
				return true
			}
		}
		return false
	})
}

// nodeNamed returns an operator's index among the nodes.
func (n *node) nodeNamed(name string) int {
	var about struct{ Nodes []struct{ Name string } }
	require.NoError(n.t, json.Unmarshal([]byte(n.text("/api/about")), &about))
	i := slices.IndexFunc(about.Nodes, func(node struct{ Name string }) bool { return node.Name == name })
	require.GreaterOrEqual(n.t, i, 0, "no operator is named %s", name)
	return i
}

func at(millis int64, partition int32, r *kgo.Record) *kgo.Record {
	r.Timestamp, r.Partition = time.UnixMilli(millis), partition
	return r
}

func TestABrokerThatIsAwayIsNamed(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "in", 1)
		topology, _ := table(t, topic)
		n := newNode(t, c, topology, nil).start()
		connected := func(v *monitor.AppView) bool {
			return v.Connected && v.Phase == "running" && !strings.Contains(findings(v), "cannot be reached")
		}
		for cause, outage := range map[string]func() (end func()){
			"it refuses connections": func() func() { n.proxy.Down(); return n.proxy.Up },
			"it does not answer": func() func() {
				remove := n.proxy.Apply(proxy.Action{Request: proxy.Hang})
				return func() { remove(); n.proxy.Cut() }
			},
		} {
			n.awaitApp("a connection", "", connected)
			began, end := time.Now(), outage()
			v := n.awaitApp(cause, "", func(v *monitor.AppView) bool { return !v.Connected && strings.Contains(findings(v), cause) })
			t.Logf("%q was shown after %s", cause, time.Since(began))
			broker := v.Brokers[0]
			assert.Contains(t, v.Findings[0].Title, "cannot be reached")
			assert.Contains(t, findings(v), "Broker "+broker.Address+" cannot be reached")
			assert.NotContains(t, findings(v), "Rebalancing")
			assert.NotContains(t, findings(v), "Nothing is held back")
			assert.LessOrEqual(t, broker.UnreachableSince, v.Time)
			assert.Positive(t, broker.UnreachableSince)
			metrics := n.metrics()
			for _, series := range []string{"connected", `broker_reachable{broker="` + broker.Address + `"}`, "stuck_seconds"} {
				require.Contains(t, metrics, series)
				assert.Zero(t, metrics[series], series)
			}
			assert.Equal(t, http.StatusOK, n.code("/healthz"))
			end()
		}
		n.awaitApp("the broker's return", "", connected)
	})
}

func TestOnlyTheBrokerThatIsAwayIsNamed(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t, kfake.NumBrokers(2))
	topology, _ := table(t, c.CreateTopic(t, "in", 20))
	n := newNode(t, c, topology, nil).start()
	n.awaitApp("both brokers", "", func(v *monitor.AppView) bool { return len(v.Brokers) == 2 && v.Phase == "running" })
	away, _, _ := strings.Cut(c.Addr(), ",")
	n.proxy.Intercept(func(r *proxy.Request) (a proxy.Action) {
		if r.Broker == away {
			a.Request = proxy.Drop
		}
		return a
	})
	n.awaitApp("one to be away", "", func(v *monitor.AppView) bool {
		return v.Connected && len(v.Brokers) == 2 && strings.Count(findings(v), "cannot be reached") == 1
	})
}

func TestAKilledInstanceIsSilentAndItsLagGrows(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]config.Map{
		"asked": {config.SessionTimeoutMs: 300_000}, "by its commits": {config.SessionTimeoutMs: 300_000, config.ApplicationServer: ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
				topic := c.CreateTopic(t, "in", 2)
				topology, _ := table(t, topic)
				one := newNode(t, c, topology, nil).start()
				awaitShares(t, 2, one)
				two := newNode(t, c, topology, settings).start()
				awaitShares(t, 1, one, two)
				v := one.awaitApp("both instances", "", func(v *monitor.AppView) bool {
					return len(v.Instances) == 2 && len(v.Instances[0].Tasks) == 1 && len(v.Instances[1].Tasks) == 1 &&
						!strings.Contains(findings(v), "silent")
				})
				isOther := func(in monitor.InstanceView) bool { return !in.Self }
				other := v.Instances[slices.IndexFunc(v.Instances, isOther)]
				assert.Contains(t, v.LastRebalance.Reason, "instance "+other.Name+" joined")

				two.kill()
				for _, lag := range []int64{10, 20} {
					var records []*kgo.Record
					for i := range int32(20) {
						records = append(records, at(time.Now().UnixMilli(), i%2, pair(topic, strconv.Itoa(int(i)), "")))
					}
					c.ProduceAt(t, records...)
					v = one.awaitApp("the lag to grow", "", func(v *monitor.AppView) bool {
						other = v.Instances[slices.IndexFunc(v.Instances, isOther)]
						return v.Lag == lag && other.Lag == lag && other.SilentSince > 0
					})
				}
				assert.Contains(t, findings(v), "Instance "+other.Name+" is silent")
				assert.NotContains(t, one.text("/api/status"), "All input so far is processed")
				await(t, "the metrics", func() bool {
					m := one.metrics()
					return m["app_lag_records"] == 20 && m[`instances{state="silent"}`] == 1
				})
			})
		})
	}
}

func TestAFatalRecordStaysOnShow(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 1)
	b := streams.NewBuilder()
	streams.From(b, texts(topic)).ForEach(func(_, v string) error {
		if v != "" {
			return errors.New("cannot use " + v)
		}
		return nil
	}, streams.Named("use"))
	topology := build(t, b)
	n := newNode(t, c, topology, nil, monitor.Token(token)).start()

	// A page is waiting when the app ends.
	last := make(chan string)
	go func() {
		for {
			if w := n.call(http.MethodGet, "/api/end", token, ""); w.Code != http.StatusNoContent {
				last <- w.Body.String()
				return
			}
		}
	}()
	await(t, "the page to wait", func() bool { return n.monitor.AwaitingEnd() == 1 })
	c.Produce(t, pair(topic, "k", ""), pair(topic, "k", "private"))
	assert.Contains(t, <-last, "partition 0, offset 1: cannot use private")

	n.stop()
	v := n.awaitApp("the failure", "", func(v *monitor.AppView) bool { return v.Phase == "failed" })
	require.NotNil(t, v.Failure.Record)
	assert.Equal(t, []any{topic, int64(1), "ForEach use"}, []any{v.Failure.Record.Topic, v.Failure.Record.Offset, v.Failure.Record.Operator})
	assert.Contains(t, v.Findings[0].Detail, "offset 1")
	assert.NotContains(t, n.text("/api/app")+n.text("/api/end"), "private")

	// A restart behind the same address is told apart.
	assert.Contains(t, n.text("/api/about"), v.Boot)
	assert.NotContains(t, newNode(t, c, topology, nil).text("/api/about"), v.Boot)
}

func TestAJoinSaysWhatItHolds(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	left, right := c.CreateTopic(t, "left", 1), c.CreateTopic(t, "right", 1)
	b := streams.NewBuilder()
	lefts, rights := streams.From(b, texts(left)), streams.From(b, texts(right))
	window := streams.JoinWindow{Before: time.Minute, After: time.Minute}
	streams.JoinStreams(lefts, rights, "inner", window, func(_, l, _ string) (string, error) { return l, nil }).Peek(func(_, _ string) {})
	streams.LeftJoinStreams(lefts, rights, "outer", window, func(_, l string, _ serde.Optional[string]) (string, error) { return l, nil }).Peek(func(_, _ string) {})
	n := newNode(t, c, build(t, b), nil).start()
	c.Produce(t, at(1000, 0, pair(left, "k", "v")))
	inner, outer := n.nodeNamed("inner"), n.nodeNamed("outer")
	v := n.awaitApp("the joins", "", func(v *monitor.AppView) bool { return v.Nodes[inner].Holding != "" && v.Nodes[outer].Holding != "" })
	const until = " until event time reaches 1970-01-01T00:01:01.001Z; it is at 1970-01-01T00:00:01Z"
	assert.Equal(t, "records that a partner can join"+until, v.Nodes[inner].Holding)
	assert.Equal(t, "records with no partner"+until, v.Nodes[outer].Holding)
	assert.Equal(t, 2, strings.Count(findings(v), until))
	assert.NotContains(t, findings(v), "passed none on")
	for _, pattern := range []string{`^operator_holding_tasks.*outer`, `^operator_watermark_seconds.*outer`, `^watermark_delay_seconds`} {
		n.awaitMetric(pattern)
	}
}

func TestAnyInstanceShowsTheWholeApp(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 2)
	b := streams.NewBuilder()
	source := streams.From(b, texts(topic), streams.Named("source"))
	streams.WindowBy(source.GroupByKey(), streams.Tumbling(time.Second, 0)).Count("counts")
	source.ForEach(func(_, v string) error {
		if v != "" {
			return errors.New("cannot use " + v)
		}
		return nil
	}, streams.Named("use"))
	topology, settings := build(t, b), config.Map{config.ErrorsProcessingPolicy: "skip"}
	nodes := []*node{newNode(t, c, topology, settings, monitor.Token(token)).start(), newNode(t, c, topology, settings, monitor.Token(token)).start()}
	awaitShares(t, 1, nodes...)

	// Half of partition 0 is one key. Partition 1 is behind, and has a late record and a bad one.
	var records []*kgo.Record
	for i := range 300 {
		records = append(records, at(9000, 0, pair(topic, []string{"private-key", strconv.Itoa(i)}[i%2], "")))
	}
	c.ProduceAt(t, append(records, at(5000, 1, pair(topic, "a", "")), at(1000, 1, pair(topic, "a", "")), at(5000, 1, pair(topic, "a", "private")))...)
	in, counts, use := nodes[0].nodeNamed("source"), nodes[0].nodeNamed("counts"), nodes[0].nodeNamed("use")
	for _, n := range nodes {
		v := n.awaitApp("all figures", token, func(v *monitor.AppView) bool {
			hot := v.Nodes[in].HotKeys
			return v.Nodes[in].Records == 303 && len(hot) == 1 && hot[0].Key != nil && len(v.Errors) == 1 && strings.Contains(v.Errors[0].Text, "cannot use private")
		})
		hot, window := v.Nodes[in].HotKeys[0], v.Nodes[counts]
		assert.Equal(t, []any{"private-key", 0.5, int32(0)}, []any{*hot.Key, hot.Share, hot.Partition})
		assert.Equal(t, []any{int64(5000), topic, int32(1)}, []any{*window.Watermark, window.HeldBy.Topic, window.HeldBy.Partition})
		for node, want := range map[int]string{counts: "late 1@1", use: "skipped 1@2"} {
			require.Len(t, v.Nodes[node].Drops, 1)
			drop := v.Nodes[node].Drops[0]
			assert.Equal(t, want, fmt.Sprintf("%s %d@%d", drop.Reason, drop.Partition, drop.Offset))
		}
		assert.InDelta(t, float64(v.Time-5000)/1000, *v.WatermarkDelay, 0.001)
		assert.Equal(t, v.Instances[0].Memory+v.Instances[1].Memory, v.Memory)
		for _, path := range []string{"/api/app", "/api/status", "/peer/v1/tasks", "/metrics"} {
			assert.NotContains(t, n.text(path), "private", path)
		}
		assert.Equal(t, http.StatusUnauthorized, n.call(http.MethodPost, "/peer/v1/report", "", "").Code)
	}
	// Each instance's metrics have its own part.
	both := nodes[0].metrics()
	maps.Copy(both, nodes[1].metrics())
	assert.Equal(t, 0.5, both[`hot_key_ratio{partition="0",topic="`+topic+`"}`])
	assert.Equal(t, 1.0, both[fmt.Sprintf(`operator_dropped_total{node="%d",operator="ForEach use",reason="skipped"}`, use)])
}

func TestAWatermarkNamesThePartitionUpstream(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 2)
	b, unstuck := streams.NewBuilder(), make(chan struct{})
	source := streams.From(b, texts(topic)).Peek(func(_, v string) {
		if v == "slow" {
			<-unstuck
		}
	})
	streams.WindowBy(source.Repartition("again").GroupByKey(), streams.Tumbling(time.Second, 0)).Count("counts")
	n := newNode(t, c, build(t, b), nil).start()
	defer close(unstuck)
	c.ProduceAt(t, at(2000, 1, pair(topic, "a", "")))
	await(t, "a commit", func() bool { return n.Totals().Repartitioned == 1 })
	c.ProduceAt(t, at(3000, 1, pair(topic, "a", "slow")))
	c.ProduceAt(t, at(9000, 0, pair(topic, "a", "")))
	counts := n.nodeNamed("counts")
	// A record can arrive before the probe that finds its writer's progress. Until then, both partitions are at 2000.
	v := n.awaitApp("the watermark to wait for the slow partition", "", func(v *monitor.AppView) bool {
		by := v.Nodes[counts].HeldBy
		return v.Nodes[counts].Taken == 2 && by != nil && by.Topic == topic && by.Partition == 1
	})
	assert.Equal(t, int64(2000), *v.Nodes[counts].Watermark)
}

func TestTheSlowOperatorIsTheBottleneck(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 1)
	fill(t, c, topic, 5000, "")
	b, quick := streams.NewBuilder(), func(_, _ string) {}
	before := streams.From(b, texts(topic)).Peek(quick)
	before.Peek(quick)
	before.Peek(func(_, _ string) { time.Sleep(30 * time.Millisecond) }, streams.Named("slow")).Peek(quick)
	n := newNode(t, c, build(t, b), nil).start()
	slow := n.nodeNamed("slow")
	v := n.awaitApp("a bottleneck", "", func(v *monitor.AppView) bool { return v.Nodes[slow].Bottleneck })
	assert.Contains(t, findings(v), "Peek slow is the bottleneck")
	assert.Positive(t, v.InRate)
	assert.Positive(t, v.Nodes[slow].Rate)
	n.awaitMetric(`^operator_bottleneck.*slow`)
	n.awaitMetric(`^operator_busy_seconds_total.*slow`)

	var history struct{ Time, Lag []int64 }
	await(t, "a point of history", func() bool {
		require.NoError(t, json.Unmarshal([]byte(n.text("/api/history")), &history))
		return len(history.Lag) > 0 && slices.Max(history.Lag) > 0
	})
	assert.Contains(t, n.text("/api/history?since=9999999999999"), `"time":[]`)
	assert.Equal(t, http.StatusBadRequest, n.code("/api/history?since=yesterday"))
}

func TestCallsThatHoldUpTheirTaskAreTheBottleneck(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 1)
	fill(t, c, topic, 5000, "")
	b := streams.NewBuilder()
	streams.MapValuesAsync(streams.From(b, texts(topic)), func(_ context.Context, _, v string) (string, error) {
		time.Sleep(30 * time.Millisecond)
		return v, nil
	}, streams.Named("call"), streams.Concurrency(1)).Peek(func(_, _ string) {})
	n := newNode(t, c, build(t, b), nil).start()
	call := n.nodeNamed("call")
	n.awaitApp("a bottleneck", "", func(v *monitor.AppView) bool { return v.Nodes[call].Bottleneck })
}

func TestARestoreSaysHowLongItWillTake(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 1)
	fill(t, c, topic, 2000, strings.Repeat("x", 2000))
	topology, _ := table(t, topic)
	first := newNode(t, c, topology, config.Map{config.BatchSize: 16384, config.CompressionType: "none"}).start()
	await(t, "a commit", func() bool { return first.Totals().Processed == 2000 })
	first.stop()
	second := newNode(t, c, topology, config.Map{"restore.consumer.max.partition.fetch.bytes": 1024})
	second.proxy.Intercept(func(r *proxy.Request) (a proxy.Action) {
		if strings.HasSuffix(r.ClientID, "-restore-consumer") {
			a.DelayReply = 300 * time.Millisecond
		}
		return a
	}, kmsg.Fetch)
	second.start().awaitApp("an estimate", "", func(v *monitor.AppView) bool {
		restores := v.Instances[0].Restores
		return len(restores) == 1 && restores[0].SecondsLeft > 0 && restores[0].Done < restores[0].Total
	})
	second.awaitMetric(`^restore_remaining_seconds.*rows`)
}

func TestTheHistoryIsBounded(t *testing.T) {
	t.Parallel()
	const hour = 3_600_000
	times := monitor.HistoryOf(func(yield func(int64) bool) {
		for now := int64(1000); now <= 3*hour && yield(now); now += 1000 {
			continue
		}
	})
	assert.Len(t, times, 721)
	assert.Equal(t, []int64{2 * hour, 3 * hour}, []int64{times[0], times[720]})
}
