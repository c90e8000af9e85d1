package streams_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// evict tells an app that reaches the cluster through p that it is no member, and waits until it
// has begun to recover.
func (in *instance) evict(p *kafkatest.Proxy) {
	in.t.Helper()
	defer p.Apply(proxy.Action{OnReply: func(r kmsg.Response) {
		r.(*kmsg.HeartbeatResponse).ErrorCode = kerr.UnknownMemberID.Code
	}}, kmsg.Heartbeat)()
	in.awaitLog("going back to the last commit")
}

func TestAStartAtTheEndDoesNotMoveOnAfterASetback(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in := c.CreateTopic(t, "in", 1)
		c.Produce(t, records(in, "k=old")...)
		var attempts atomic.Int64
		b := streams.NewBuilder()
		streams.From(b, textTopic(in), streams.OffsetReset("latest")).ForEach(func(_, v string) error {
			if assert.Equal(t, "new", v); attempts.Add(1) == 1 {
				return serde.Outage(errors.New("the database is down"))
			}
			return nil
		})
		app := newInstance(t, c, build(t, b), config.Map{config.CommitIntervalMs: 3_600_000}).start().awaitRunning()
		c.Produce(t, records(in, "k=new")...)
		app.await("the second attempt", func() bool { return attempts.Load() == 2 })
	})
}

func TestTimeWellSpentDoesNotCountAgainstTheTaskTimeout(t *testing.T) {
	t.Parallel()
	const timeout = 5 * time.Second
	limit := config.Map{config.TaskTimeoutMs: timeout}
	t.Run("a pause", func(t *testing.T) {
		t.Parallel()
		c := kafkatest.Embedded(t)
		y, p := newTally(t, c, 1), kafkatest.NewProxy(t, c)
		y.send(10)
		app := newInstance(t, c, y.topology(), limit, through(p))
		app.Pause()
		app.start().awaitRunning()
		time.Sleep(timeout)
		app.evict(p)
		app.Resume()
		app.await("the counts", y.reached)
	})
	t.Run("a restore", func(t *testing.T) {
		t.Parallel()
		c := kafkatest.Embedded(t)
		in, p, changelog := c.CreateTopic(t, "in", 1), kafkatest.NewProxy(t, c), c.Name("app")+"-n-changelog"
		b := streams.NewBuilder()
		streams.From(b, textTopic(in)).GroupByKey().Count("n") // The only task, so nothing commits meanwhile.
		c.Produce(t, records(in, "k=v")...)
		c.CreateExactTopic(t, changelog, 1)
		commitStart(t, c, in)
		writer := c.Client(t, kgo.ProducerLinger(0))
		for i := range 100 {
			r := &kgo.Record{Topic: changelog, Key: fmt.Append(nil, "old", i), Value: make([]byte, 8)}
			require.NoError(t, writer.ProduceSync(t.Context(), r).FirstErr())
		}
		hasten := p.Apply(proxy.Action{DelayRequest: timeout / 20}, kmsg.Fetch)
		batchByBatch := config.Map{"restore.consumer.max.partition.fetch.bytes": 1}
		app := newInstance(t, c, build(t, b), limit, batchByBatch, through(p)).start()
		app.await("the restore", func() bool { return app.Phase() == streams.Restoring })
		time.Sleep(timeout)
		app.evict(p)
		hasten()
		app.await("the commit", func() bool { return app.Totals().Processed == 1 })
	})
}

func TestAProcessorThatWillNotCloseIsNamed(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in := c.CreateTopic(t, "in", 1)
	c.Produce(t, records(in, "k=v")...)
	release := make(chan struct{})
	defer close(release)
	b := streams.NewBuilder()
	streams.Process(streams.From(b, textTopic(in)), "p", func(task *streams.Task, _ func(streams.Record[string, string])) (streams.Processor[string, string], error) {
		task.OnClose(func() { <-release })
		return func(streams.Record[string, string]) error { return nil }, nil
	})
	app := newInstance(t, c, build(t, b), streams.StopTimeout(100*time.Millisecond)).start()
	app.await("the commit", func() bool { return app.Totals().Processed == 1 })
	app.cancel()
	require.ErrorContains(t, app.wait(), "OnClose")
}

func TestAStoreWithoutAChangelogOutlivesARestartButNotAMove(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
		b := streams.NewBuilder()
		streams.From(b, textTopic(in)).GroupByKey().Count("n", streams.WithoutChangelog()).To(countTopic(out))
		topology := build(t, b)
		countOn := func(disk string) int64 {
			c.Produce(t, records(in, "k=v")...)
			newInstance(t, c, topology, guarantee, config.Map{config.StateDir: disk}).toEnd()
			return topicCounts(t, c, out)["k"]
		}
		here, there := t.TempDir(), t.TempDir()
		assert.Equal(t, []int64{1, 2, 1, 1, 2}, []int64{countOn(here), countOn(here), countOn(there), countOn(here), countOn(here)})
	})
}

func TestAResetLetsAStoreWithoutAChangelogChangeItsType(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, disk := c.CreateTopic(t, "in", 1), config.Map{config.StateDir: t.TempDir()}
	c.Produce(t, records(in, "k=v")...)
	before, after := streams.NewBuilder(), streams.NewBuilder()
	streams.From(before, textTopic(in)).GroupByKey().Count("n", streams.WithoutChangelog())
	streams.From(after, textTopic(in)).ToTable("n", streams.WithoutChangelog())
	newInstance(t, c, build(t, before), disk).toEnd()
	changed := build(t, after)
	require.ErrorContains(t, newInstance(t, c, changed, disk).startToEnd().wait(), "freshet reset")

	require.NoError(t, kadm.NewClient(c.Client(t)).CommitAllOffsets(t.Context(), c.Name("app"), kadm.Offsets{in: {0: {Topic: in, LeaderEpoch: -1}}}))
	assert.Equal(t, int64(1), newInstance(t, c, changed, disk).toEnd().Processed)
}

// A broker expires a running group's offsets for topics that no member subscribes to.
func TestAPatternSubscribesToItsTopics(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		first, cluster := c.CreateTopic(t, "logs-0", 1), kadm.NewClient(c.Client(t))
		b := streams.NewBuilder()
		streams.From(b, textTopic(strings.Replace(c.Name("logs-X"), "X", `\d`, 1)), streams.MatchTopics()).Peek(func(_, _ string) {})
		app := newInstance(t, c, build(t, b), config.Map{config.MetadataMaxAgeMs: 200}).start().awaitRunning()
		subscribed := func(topics ...string) func() bool {
			return func() bool {
				groups, err := cluster.DescribeGroups(t.Context(), c.Name("app"))
				g := groups[c.Name("app")]
				return err == nil && slices.Equal(topics, g.JoinTopics())
			}
		}
		app.await("the first topic", subscribed(first))
		app.await("a new topic", subscribed(first, c.CreateTopic(t, "logs-1", 1)))
	})
}

// It is not parallel, so that every new goroutine is its own.
func TestRunLeavesNoGoroutines(t *testing.T) {
	before := goleak.IgnoreCurrent()
	for _, name := range []string{config.AtLeastOnce, config.ExactlyOnceV2} {
		t.Run(name, func(t *testing.T) {
			c := kafkatest.Embedded(t)
			y, p := newTally(t, c, 2), kafkatest.NewProxy(t, c)
			settings := config.Map{config.ProcessingGuarantee: name, config.NumStandbyReplicas: 1}
			first := newInstance(t, c, y.topology(), settings, through(p)).start().awaitRunning()
			second := newInstance(t, c, y.topology(), settings).start()
			y.awaitShare(second)
			first.evict(p)
			first.awaitRunning().stop()
			second.stop()
			newInstance(t, c, y.topology(), settings).toEnd()

			b := streams.NewBuilder()
			streams.From(b, textTopic(y.in)).Peek(func(_, _ string) { panic("a bug") })
			failing := newInstance(t, c, build(t, b), settings, config.Map{config.ApplicationID: c.Name("failing")})
			require.ErrorContains(t, failing.start().wait(), "a bug")
		})
	}
	leaks := goleak.Find(before)
	for deadline := time.Now().Add(patience / 3); leaks != nil && time.Now().Before(deadline); {
		leaks = goleak.Find(before)
	}
	require.NoError(t, leaks)
}
