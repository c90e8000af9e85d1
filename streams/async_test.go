package streams_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

type asyncFunc = func(context.Context, string, string) (string, error)

func asyncBuilder(in, out string, f asyncFunc, opts ...streams.Option) *streams.Builder {
	b := streams.NewBuilder()
	streams.MapValuesAsync(streams.From(b, textTopic(in)), f, opts...).To(textTopic(out))
	return b
}

// asyncPatient lets calls wait on a test without timing out.
var asyncPatient = streams.CallTimeout(patience)

// asyncPairs makes n records with the values 0 to n-1, over some keys.
func asyncPairs(n, keys int) []string {
	random := rand.New(rand.NewPCG(1, 2))
	all := make([]string, n)
	for i := range all {
		all[i] = fmt.Sprint("k", random.IntN(keys), "=", i)
	}
	return all
}

func TestAsyncKeepsOrderWithinItsBounds(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		const concurrency = 16
		in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
		input := asyncPairs(1500, 40)
		input[7], input[8], input[9] = "null=7", "k1=null", "null=9"
		c.Produce(t, records(in, input...)...)

		var mu sync.Mutex
		running, last, most := map[string]bool{}, map[string]int{}, 0
		b := asyncBuilder(in, out, func(_ context.Context, k, v string) (string, error) {
			if k == "" {
				return v, nil
			}
			n, _ := strconv.Atoi(v)
			mu.Lock()
			assert.False(t, running[k], "two calls at once for %s", k)
			assert.GreaterOrEqual(t, n, last[k])
			running[k], last[k] = true, n
			most = max(most, len(running))
			mu.Unlock()
			time.Sleep(time.Duration(n*7%5) * time.Millisecond)
			mu.Lock()
			defer mu.Unlock()
			delete(running, k)
			return v, nil
		}, streams.Concurrency(concurrency), asyncPatient)
		totals := newInstance(t, c, build(t, b), guarantee).toEnd()

		assert.Equal(t, input, topicPairs(t, c, out))
		assert.EqualValues(t, len(input), totals.Produced)
		assert.LessOrEqual(t, most, concurrency)
		assert.Greater(t, most, 1)
	})
}

// Each call returns only once all are in flight, which one worker must manage for four tasks.
func TestAsyncTasksDoNotHoldWorkers(t *testing.T) {
	t.Parallel()
	const partitions, concurrency = 4, 25
	c := kafkatest.Embedded(t)
	in, out := c.CreateTopic(t, "in", partitions), c.CreateTopic(t, "out", 1)
	var input []*kgo.Record
	for i := range 2 * partitions * concurrency {
		input = append(input, &kgo.Record{Topic: in, Partition: int32(i % partitions), Key: fmt.Append(nil, i), Value: []byte("v")})
	}
	c.ProduceAt(t, input...)
	var started atomic.Int32
	together := make(chan struct{})
	b := asyncBuilder(in, out, func(ctx context.Context, _, v string) (string, error) {
		if started.Add(1) == partitions*concurrency {
			close(together)
		}
		select {
		case <-together:
			return v, nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}, streams.Concurrency(concurrency), asyncPatient)
	app := newInstance(t, c, build(t, b), config.Map{config.NumStreamThreads: 1, config.CommitIntervalMs: time.Hour})
	assert.EqualValues(t, len(input), app.toEnd().Produced)
}

func TestAsyncCrashLosesNoCallInFlight(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
		input := asyncPairs(300, 300)
		var inFlight, overtook atomic.Int32
		topology := func(hangAt string) *streams.Topology {
			return build(t, asyncBuilder(in, out, func(ctx context.Context, _, v string) (string, error) {
				inFlight.Add(1)
				defer inFlight.Add(-1)
				if v == hangAt {
					<-ctx.Done()
					return "", ctx.Err()
				}
				if n, _ := strconv.Atoi(v); n > 150 {
					overtook.Add(1)
				}
				return v, nil
			}, asyncPatient))
		}
		shared := []any{guarantee, config.Map{config.StateDir: t.TempDir(), config.SessionTimeoutMs: 6000, config.GroupInstanceID: "one"}}
		p := kafkatest.NewProxy(t, c)
		first := newInstance(t, c, topology("150"), append(shared, config.Map{config.BootstrapServers: p.Addr()}, streams.StopTimeout(50*time.Millisecond))...).start()
		c.Produce(t, records(in, input[:100]...)...)
		first.await("a commit", func() bool { return first.Totals().Processed == 100 })
		c.Produce(t, records(in, input[100:]...)...)
		first.await("later calls to finish", func() bool { return overtook.Load() > 0 })
		time.Sleep(200 * time.Millisecond) // Several commit intervals.
		assert.LessOrEqual(t, first.Totals().Processed, int64(150))
		first.crash(p)
		assert.Zero(t, inFlight.Load(), "a call outlived its task")

		newInstance(t, c, topology(""), shared...).toEnd()
		if got := topicPairs(t, c, out); guarantee[config.ProcessingGuarantee] == config.ExactlyOnceV2 {
			assert.Equal(t, input, got)
		} else {
			assert.Subset(t, got, input)
		}
	})
}

// asyncMoody fails in the way that its value names.
func asyncMoody(attempts *sync.Map) asyncFunc {
	return func(ctx context.Context, _, v string) (string, error) {
		count, _ := attempts.LoadOrStore(v, new(atomic.Int32))
		switch n := count.(*atomic.Int32).Add(1); {
		case v == "flaky" && n < 3, v == "broken":
			return "", errors.New("no luck")
		case v == "permanent":
			return "", fmt.Errorf("looking up: %w", streams.Permanent(errors.New("no such thing")))
		case v == "panic":
			panic("oh no")
		case v == "slow":
			<-ctx.Done()
			return "", ctx.Err()
		}
		return strings.ToUpper(v), nil
	}
}

var (
	asyncMoods    = []string{"a=flaky", "a=broken", "b=permanent", "c=slow", "d=panic", "a=fine"}
	asyncRetrying = []streams.Option{streams.CallRetries(2, time.Millisecond), streams.CallTimeout(20 * time.Millisecond)}
)

func asyncCheckAttempts(t *testing.T, attempts *sync.Map) {
	got := map[string]int32{}
	for v, n := range attempts.Range {
		got[v.(string)] = n.(*atomic.Int32).Load()
	}
	assert.Equal(t, map[string]int32{"flaky": 3, "broken": 3, "permanent": 1, "slow": 3, "panic": 1, "fine": 1}, got)
}

func TestAsyncFailuresFollowThePolicy(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, out, dead := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1), c.CreateTopic(t, "dead", 1)
	c.Produce(t, records(in, asyncMoods...)...)

	var failure *streams.RecordError
	require.ErrorAs(t, newInstance(t, c, build(t, asyncBuilder(in, out, asyncMoody(new(sync.Map)), asyncRetrying...))).start().wait(), &failure)
	assert.Equal(t, streams.Position{Topic: in, Offset: 1}, failure.Position)
	assert.ErrorContains(t, failure, "after 3 attempts: no luck")

	var attempts sync.Map
	out = c.CreateTopic(t, "out2", 1)
	newInstance(t, c, build(t, asyncBuilder(in, out, asyncMoody(&attempts), asyncRetrying...)),
		config.Map{config.ApplicationID: c.Name("lenient"), "errors.dead.letter.queue.topic.name": dead}).toEnd()
	asyncCheckAttempts(t, &attempts)
	assert.Equal(t, []string{"a=FLAKY", "a=FINE"}, topicPairs(t, c, out))
	assert.Equal(t, asyncMoods[1:5], topicPairs(t, c, dead))
	for i, r := range c.ReadAll(t, dead) {
		assert.Contains(t, r.Headers, kgo.RecordHeader{Key: "__streams.errors.offset", Value: fmt.Append(nil, i+1)})
		assert.Contains(t, string(r.Headers[1].Value), []string{"no luck", "no such thing", "CallTimeout of 20ms", "oh no"}[i])
	}
}

func TestAsyncOutageIsNeverSkipped(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
	input := asyncPairs(20, 5)
	c.Produce(t, records(in, input...)...)
	var wasDown atomic.Bool
	b := asyncBuilder(in, out, func(_ context.Context, _, v string) (string, error) {
		if v == "10" && !wasDown.Swap(true) {
			return "", serde.Outage(errors.New("the service is down"))
		}
		return v, nil
	})
	newInstance(t, c, build(t, b), exactlyOnce, config.Map{"errors.processing.policy": "skip"}).toEnd()
	assert.Equal(t, input, topicPairs(t, c, out))
}

// A record that fans out past the bound, a second operator, and a cache's flush all make it wait.
func TestAsyncInAChain(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, out := c.CreateTopic(t, "in", 2), c.CreateTopic(t, "out", 1)
	c.Produce(t, records(in, "a=30", "b=50", "c=20", "a=10")...)
	b := streams.NewBuilder()
	many := streams.FlatMapValues(streams.From(b, textTopic(in)), func(_, v string, emit func(string)) error {
		n, err := strconv.Atoi(v)
		for range n {
			emit("x")
		}
		return err
	})
	same := func(_ context.Context, _, v string) (string, error) { return v, nil }
	counts := streams.MapValuesAsync(streams.MapValuesAsync(many, same, streams.Concurrency(3)), same, streams.Concurrency(1)).GroupByKey().Count("counts")
	streams.MapValuesAsync(counts.ToStream(), func(_ context.Context, _ string, n int64) (int64, error) { return -n, nil }).To(countTopic(out))
	newInstance(t, c, build(t, b)).toEnd()
	assert.Equal(t, map[string]int64{"a": -40, "b": -50, "c": -20}, topicCounts(t, c, out))
}

func TestAsyncInTheDriver(t *testing.T) {
	var attempts sync.Map
	b := asyncBuilder("in", "out", asyncMoody(&attempts), streams.CallRetries(2, 20*time.Second), streams.CallTimeout(time.Millisecond))
	d := drive(t, b, testutil.ManualCommit(), testutil.Settings(config.Map{"errors.processing.policy": "skip"}))
	for _, pair := range asyncMoods {
		k, v, _ := strings.Cut(pair, "=")
		require.NoError(t, testutil.Input(d, textTopic("in")).Send(k, v))
	}
	assert.Equal(t, []string{"a=FLAKY", "a=FINE"}, pairs(t, testutil.Output(d, textTopic("out"))))
	assert.Equal(t, map[string]int64{"skipped": 4}, d.Dropped())
	asyncCheckAttempts(t, &attempts)
}

func TestAsyncCallsMustFitOnlyInThePollInterval(t *testing.T) {
	try := func(settings config.Map, opts ...streams.Option) error {
		cfg, err := config.New(config.Map{config.ApplicationID: "app", config.BootstrapServers: "localhost:1"}, settings)
		require.NoError(t, err)
		_, err = streams.New(build(t, asyncBuilder("in", "out", asyncMoody(nil), opts...)), cfg)
		return err
	}
	assert.NoError(t, try(exactlyOnce, streams.CallTimeout(time.Minute), streams.CallRetries(1, time.Second)))
	assert.NoError(t, try(config.Map{}, streams.CallTimeout(time.Minute)))
	assert.ErrorContains(t, try(config.Map{}, streams.CallTimeout(time.Hour)), "max.poll.interval.ms=300000")
}

func TestAsyncRefusesBadOptions(t *testing.T) {
	for want, opt := range map[string]streams.Option{
		"Concurrency is 0": streams.Concurrency(0), "CallTimeout is 0s": streams.CallTimeout(0), "CallRetries is -1": streams.CallRetries(-1, 0),
	} {
		_, err := asyncBuilder("in", "out", asyncMoody(nil), opt).Build()
		assert.ErrorContains(t, err, want)
	}
}
