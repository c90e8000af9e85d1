package streams_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// summing adds up each key's numbers.
func summing(t *testing.T, in, out string) *streams.Topology {
	b := streams.NewBuilder()
	streams.From(b, textTopic(in)).GroupByKey().Reduce("sums", func(_, sum, next string) (string, error) {
		x, _ := strconv.Atoi(sum)
		y, err := strconv.Atoi(next)
		return strconv.Itoa(x + y), err
	}).To(textTopic(out))
	return build(t, b)
}

// calling copies its input, and calls f with each value first.
func calling(t *testing.T, in, out string, f func(value string)) *streams.Topology {
	b := streams.NewBuilder()
	streams.MapValues(streams.From(b, textTopic(in)), func(_, v string) (string, error) {
		f(v)
		return v, nil
	}).To(textTopic(out))
	return build(t, b)
}

func TestARefusedCommitCountsNothingTwice(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
	c.Produce(t, records(in, "k=100")...)
	newInstance(t, c, summing(t, in, out)).toEnd()
	c.Produce(t, records(in, "k=5")...)
	// At-least-once commits the old offset again before the new one, which is the one to refuse.
	refusing := kafkatest.NewProxy(t, c)
	refusing.Intercept(func(r *proxy.Request) proxy.Action {
		if plain, ok := r.Body.(*kmsg.OffsetCommitRequest); ok && plain.Topics[0].Partitions[0].Offset < 2 {
			return proxy.Action{}
		}
		c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{r.Key}, Err: kerr.GroupAuthorizationFailed, Count: 1})
		return proxy.Action{}
	}, kmsg.OffsetCommit, kmsg.TxnOffsetCommit)
	require.ErrorIs(t, newInstance(t, c, summing(t, in, out), through(refusing)).start().wait(), kerr.GroupAuthorizationFailed)
	newInstance(t, c, summing(t, in, out)).toEnd()
	assert.Equal(t, []string{"k=100", "k=105"}, topicPairs(t, c, out))
}

func TestAbortedInputIsNotCounted(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
		c.Produce(t, records(in, "k=100")...)
		writer := c.Client(t, kgo.TransactionalID(c.Name("writer")))
		require.NoError(t, writer.BeginTransaction())
		require.NoError(t, writer.ProduceSync(t.Context(), records(in, "k=5")...).FirstErr())
		require.NoError(t, writer.EndTransaction(t.Context(), kgo.TryAbort))
		newInstance(t, c, summing(t, in, out)).toEnd()
		assert.Equal(t, []string{"k=100"}, topicPairs(t, c, out))
	})
}

func TestAtLeastOnceKeepsAnUpdateWhoseChangelogWriteFails(t *testing.T) {
	t.Parallel()
	type step = func(streams.Stream[string, string]) streams.Stream[string, string]
	seen, totals := streams.NewStore("seen", serde.String(), serde.Int64()), streams.NewStore("totals", serde.String(), serde.Int64())
	// using runs f on each record's key, with the stores in the order given, and forwards if it says so.
	using := func(name string, f func(key string, state map[string]*streams.State[string, int64]) bool, stores ...streams.Store[string, int64]) step {
		var opts []streams.Option
		for _, store := range stores {
			opts = append(opts, streams.UseStore(store))
		}
		return func(s streams.Stream[string, string]) streams.Stream[string, string] {
			return streams.Process(s, name, func(task *streams.Task, forward func(streams.Record[string, string])) (_ streams.Processor[string, string], err error) {
				state := map[string]*streams.State[string, int64]{}
				for i := 0; i < len(stores) && err == nil; i++ {
					state[stores[i].Name()], err = stores[i].Open(task)
				}
				return func(r streams.Record[string, string]) error {
					if f(r.Key, state) {
						forward(r)
					}
					return nil
				}, err
			}, append(opts, streams.KeyUnchanged())...)
		}
	}
	type states = map[string]*streams.State[string, int64]
	peek := func(store string) func(string, states) bool {
		return func(key string, s states) bool { _, _, err := s[store].Get(key); return err == nil }
	}
	guard := func(key string, s states) bool {
		_, found, _ := s["seen"].Get(key)
		return !found && s["seen"].Put(key, 1) == nil
	}
	add := func(key string, s states) bool {
		n, _, _ := s["totals"].Get(key)
		return s["totals"].Put(key, n+1) == nil
	}
	dedupe := func(s streams.Stream[string, string]) streams.Stream[string, string] {
		return s.Deduplicate("seen", time.Hour)
	}
	for name, steps := range map[string][]step{
		"read before Deduplicate, and written after": {using("peek", peek("totals"), totals), dedupe, using("add", add, totals)},
		"read before a processor's own check":        {using("peek", peek("totals"), totals), using("guard", guard, seen), using("add", add, totals)},
		"the check's store is read again later":      {using("guard", guard, seen), using("add", add, totals), using("peek", peek("seen"), seen)},
		"both in one processor":                      {using("both", func(k string, s states) bool { return guard(k, s) && add(k, s) }, totals, seen)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, b := kafkatest.Embedded(t), streams.NewBuilder()
			in, changelog := c.CreateTopic(t, "in", 1), c.Name("app")+"-totals-changelog"
			s := streams.From(b, textTopic(in))
			for _, step := range steps {
				s = step(s)
			}
			c.Produce(t, records(in, "k=v")...)
			c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: changelog, Err: kerr.UnknownServerError, Count: 1})
			app := newInstance(t, c, build(t, b), config.Map{config.ProcessingGuarantee: config.AtLeastOnce})
			app.toEnd()
			require.Contains(t, app.log.String(), "going back to the last commit")
			assert.Len(t, c.ReadAll(t, changelog), 1)
		})
	}
}

func TestNoDelayedCommitTakesOffsetsBack(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in, out, p, b := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1), kafkatest.NewProxy(t, c), streams.NewBuilder()
		streams.From(b, textTopic(in)).Filter(func(_, v string) bool { return v == "keep" }).To(textTopic(out))
		topology := build(t, b)
		var mu sync.Mutex
		var delayed []kmsg.Request
		p.Intercept(func(r *proxy.Request) proxy.Action {
			mu.Lock()
			defer mu.Unlock()
			delayed = append(delayed, r.Body)
			return proxy.Action{}
		}, kmsg.OffsetCommit, kmsg.TxnOffsetCommit)
		app := newInstance(t, c, topology, through(p), config.Map{config.AutoOffsetReset: "latest"}).start().awaitRunning()
		c.Produce(t, records(in, slices.Repeat([]string{"k=drop"}, 5)...)...)
		app.await("a commit with no output", func() bool { return app.Totals().Processed == 5 })
		mu.Lock()
		early := slices.Clone(delayed)
		mu.Unlock()
		c.Produce(t, records(in, slices.Repeat([]string{"k=keep"}, 10)...)...)
		app.await("the rest", func() bool { return app.Totals().Processed == 15 })

		for _, request := range early {
			versions := kversion.Stable()
			versions.SetMaxKeyVersion(request.Key(), request.GetVersion())
			_, _ = c.Client(t, kgo.MaxVersions(versions)).Request(t.Context(), request) // Whether it is refused is the broker's affair.
		}
		app.stop()
		newInstance(t, c, topology).toEnd()
		assert.Len(t, c.ReadAll(t, out), 10)
	})
}

// gate holds up the callbacks for the value "slow" until it is opened.
type gate struct {
	entered atomic.Int32
	opened  chan struct{}
	open    func()
}

func newGate(t *testing.T) *gate {
	g := &gate{opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	context.AfterFunc(t.Context(), g.open)
	return g
}

func (g *gate) pass(value string) {
	if value == "slow" {
		g.entered.Add(1)
		<-g.opened
	}
}

func onPartition(topic string, partition int32, values ...string) (all []*kgo.Record) {
	for _, v := range values {
		all = append(all, &kgo.Record{Topic: topic, Partition: partition, Value: []byte(v)})
	}
	return all
}

func TestASlowCallbackHoldsUpOnlyItsOwnTask(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		for name, topology := range map[string]func(in, out string, g *gate) *streams.Topology{
			"plain": func(in, out string, g *gate) *streams.Topology { return calling(t, in, out, g.pass) },
			"asynchronous": func(in, out string, g *gate) *streams.Topology {
				call := func(_ context.Context, _, v string) (string, error) { g.pass(v); return v, nil }
				return build(t, asyncBuilder(in, out, call, asyncPatient))
			},
		} {
			in, out, g := c.CreateTopic(t, name+"-in", 2), c.CreateTopic(t, name+"-out", 1), newGate(t)
			c.ProduceAt(t, onPartition(in, 0, "before", "slow", "after")...)
			const transactionTimeout = 3 * time.Second
			settings := config.Map{config.ApplicationID: c.Name(name), config.TransactionTimeoutMs: transactionTimeout}
			app := newInstance(t, c, topology(in, out, g), guarantee, settings).start()
			app.await("the slow call", func() bool { return g.entered.Load() > 0 })
			fast := 0
			for began := time.Now(); time.Since(began) < transactionTimeout*3/2; fast++ {
				c.ProduceAt(t, onPartition(in, 1, "fast")...)
				app.await("the fast partition's commit", func() bool { return app.Totals().Processed > int64(fast) })
			}
			g.open()
			app.await("all output", func() bool { return len(c.ReadAll(t, out)) >= fast+3 })
			app.stop()
			assert.Len(t, c.ReadAll(t, out), fast+3, name)
			assert.EqualValues(t, 1, g.entered.Load(), name)
		}
	})
}

func TestAStopDuringASlowCallbackStartsNoOtherRecord(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, out, g := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1), newGate(t)
	c.Produce(t, records(in, "k=slow", "k=slow", "k=slow")...)
	app := newInstance(t, c, calling(t, in, out, g.pass), config.Map{config.CommitIntervalMs: 30_000}).start()
	app.await("the slow call", func() bool { return g.entered.Load() > 0 })
	time.Sleep(200 * time.Millisecond) // It is slow.
	app.cancel()
	app.await("the stop to begin", func() bool { return app.Phase() == streams.Stopping })
	g.open()
	require.NoError(t, app.wait())
	assert.EqualValues(t, 1, g.entered.Load())
	assert.EqualValues(t, 1, app.Totals().Processed)
}

func TestASlowCallbackHoldsUpNoRebalance(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, out, g := c.CreateTopic(t, "in", 4), c.CreateTopic(t, "out", 1), newGate(t)
	c.ProduceAt(t, onPartition(in, 3, "slow")...)
	first := newInstance(t, c, calling(t, in, out, g.pass)).start()
	first.await("the slow call", func() bool { return g.entered.Load() > 0 })
	second := newInstance(t, c, calling(t, in, out, g.pass)).start()
	sent := 1
	second.await("a task to move", func() bool {
		c.ProduceAt(t, onPartition(in, int32(sent%3), "fast")...)
		sent++
		return second.Totals().Processed > 0
	})
	g.open()
	second.await("all output", func() bool { return len(c.ReadAll(t, out)) >= sent })
	first.stop()
	second.stop()
	assert.Len(t, c.ReadAll(t, out), sent)
	assert.EqualValues(t, 1, g.entered.Load())
}

func TestStatelessInstancesMayShareAStateDirectoryOrHaveNone(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, out, dir := c.CreateTopic(t, "in", 3), c.CreateTopic(t, "out", 1), t.TempDir()
	notADirectory := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(notADirectory, nil, 0o600))
	var apps []*instance
	for _, dir := range []string{dir, dir, notADirectory} {
		apps = append(apps, newInstance(t, c, calling(t, in, out, func(string) {}), config.Map{config.StateDir: dir}).start().awaitRunning())
	}
	sent := 0
	for _, app := range apps {
		app.await("its share", func() bool {
			c.ProduceAt(t, onPartition(in, int32(sent%3), "v")...)
			sent++
			return app.Totals().Processed > 0
		})
	}
	apps[0].await("all output", func() bool { return len(c.ReadAll(t, out)) >= sent })
	for _, app := range apps {
		app.stop()
		assert.NotContains(t, app.log.String(), "going back")
	}
	assert.Len(t, c.ReadAll(t, out), sent)
}

func TestOneRecordMaySendMoreThanFitsInMemory(t *testing.T) {
	t.Parallel()
	c, b := kafkatest.Embedded(t), streams.NewBuilder()
	in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
	const copies = 20_000
	streams.Process(streams.From(b, textTopic(in)), "fan-out", func(_ *streams.Task, forward func(streams.Record[string, string])) (streams.Processor[string, string], error) {
		return func(r streams.Record[string, string]) error {
			for i := range copies {
				r.Value = fmt.Sprintf("%0200d", i)
				forward(r)
			}
			return nil
		}, nil
	}).To(textTopic(out))
	c.Produce(t, records(in, "k=v")...)
	newInstance(t, c, build(t, b), config.Map{config.MemoryMaxBytes: 4 << 20}).toEnd()
	got := c.ReadAll(t, out)
	require.Len(t, got, copies)
	assert.True(t, slices.IsSortedFunc(got, func(a, b *kgo.Record) int { return bytes.Compare(a.Value, b.Value) }))
}

func TestALargeCommitThatOutlivesItsTransactionGetsALongerOne(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, out, p := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1), kafkatest.NewProxy(t, c)
	c.Produce(t, records(in, "k="+strings.Repeat("v", 500_000))...)
	var timeout atomic.Int32
	p.Intercept(func(r *proxy.Request) proxy.Action {
		if init, ok := r.Body.(*kmsg.InitProducerIDRequest); ok && init.TransactionalID != nil {
			timeout.Store(init.TransactionTimeoutMillis)
		}
		// The link is too slow for this output within the default of 10 seconds.
		if sent, ok := r.Body.(*kmsg.ProduceRequest); ok && len(sent.Topics[0].Partitions[0].Records) > 500_000 && timeout.Load() <= 10_000 {
			return proxy.Action{Request: proxy.Hang}
		}
		return proxy.Action{}
	}, kmsg.InitProducerID, kmsg.Produce)
	newInstance(t, c, calling(t, in, out, func(string) {}), through(p)).toEnd()
	assert.Len(t, c.ReadAll(t, out), 1)
	assert.EqualValues(t, 40_000, timeout.Load())
}

func TestAnAsynchronousCallThatNeverReturnsIsNamed(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, out, g := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1), newGate(t)
	c.Produce(t, records(in, "k=slow")...)
	call := func(_ context.Context, _, v string) (string, error) { g.pass(v); return v, nil }
	topology := build(t, asyncBuilder(in, out, call, streams.CallTimeout(100*time.Millisecond)))
	require.ErrorContains(t, newInstance(t, c, topology, config.Map{config.MaxPollIntervalMs: 2000}).start().wait(), "a callback is stuck")
}

func TestAStopWhoseLastRecordMeetsAnOutageSaysSo(t *testing.T) {
	t.Parallel()
	c, b := kafkatest.Embedded(t), streams.NewBuilder()
	in := c.CreateTopic(t, "in", 1)
	c.Produce(t, records(in, "k=v")...)
	var processed atomic.Bool
	input := streams.From(b, textTopic(in))
	input.ForEach(func(_, _ string) error { processed.Store(true); return nil })
	// The cache passes the count on only at the last commit.
	input.GroupByKey().Count("counts").ToStream().ForEach(func(string, int64) error { return errDatabaseDown })
	app := newInstance(t, c, build(t, b), config.Map{config.CommitIntervalMs: 3_600_000}).start()
	app.await("the record", processed.Load)
	app.cancel()
	require.ErrorContains(t, app.wait(), "the next run repeats")
}
