package streams_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

var errDatabaseDown = serde.Outage(errors.New("the database is down"))

// wallTimers ignores its input. At each interval it calls that timer, and forwards a record if it succeeds.
func wallTimers(b *streams.Builder, in string, timers map[time.Duration]func() error) streams.Stream[string, string] {
	return streams.Process(streams.From(b, textTopic(in)), "tick", func(task *streams.Task, forward func(streams.Record[string, string])) (streams.Processor[string, string], error) {
		for interval, f := range timers {
			task.EveryWallTime(interval, func(time.Time) error {
				err := f()
				if err == nil {
					forward(streams.Record[string, string]{Key: "k", Value: "tick"})
				}
				return err
			})
		}
		return func(streams.Record[string, string]) error { return nil }, nil
	})
}

func succeed() error { return nil }

func TestATimerIsRetriedOnlyWithinTheTaskTimeout(t *testing.T) {
	t.Parallel()
	run := func(t *testing.T, timer func() error) *instance {
		c, b := kafkatest.Embedded(t), streams.NewBuilder()
		timers := map[time.Duration]func() error{10 * time.Millisecond: succeed, 300 * time.Millisecond: timer}
		wallTimers(b, c.CreateTopic(t, "in", 1), timers).To(textTopic(c.CreateTopic(t, "out", 1)))
		return newInstance(t, c, build(t, b), config.Map{config.TaskTimeoutMs: 1000}).start()
	}
	t.Run("another timer's commits are no progress", func(t *testing.T) {
		t.Parallel()
		err := run(t, func() error { return errDatabaseDown }).wait()
		require.ErrorContains(t, err, "task.timeout.ms=1000")
		require.ErrorContains(t, err, "at a timer")
	})
	t.Run("its own are", func(t *testing.T) {
		t.Parallel()
		var failures, produced, commits atomic.Int64
		var app atomic.Pointer[instance]
		app.Store(run(t, func() error {
			// The third new total follows a commit that began after this timer's first call.
			if in := app.Load(); in != nil && produced.Swap(in.Totals().Produced) != produced.Load() {
				commits.Add(1)
			}
			if !commits.CompareAndSwap(3, 0) {
				return nil
			}
			failures.Add(1)
			return errDatabaseDown
		}))
		app.Load().await("several outages", func() bool { return failures.Load() >= 3 })
	})
}

func TestCatchingUpIsNoProgressIfTheCommitFails(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in := c.CreateTopic(t, "in", 1)
	c.Produce(t, records(in, "k=v")...)
	c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Err: kerr.UnknownServerError, Count: -1})
	app := newInstance(t, c, fussy(t, in, c.CreateTopic(t, "out", 1)), config.Map{config.CommitIntervalMs: 1500, config.TaskTimeoutMs: 1000})
	require.ErrorContains(t, app.start().wait(), "task.timeout.ms=1000")
}

func TestIdlingIsNoProgressForATimerWhoseWritesAllFail(t *testing.T) {
	t.Parallel()
	// Each session idles first, and the output fails before the commit or in it.
	for request, commitInterval := range map[kmsg.Key]int{kmsg.Produce: 700, kmsg.EndTxn: 100} {
		t.Run(request.Name(), func(t *testing.T) {
			t.Parallel()
			c, b := kafkatest.Embedded(t), streams.NewBuilder()
			wallTimers(b, c.CreateTopic(t, "in", 1), map[time.Duration]func() error{1500 * time.Millisecond: succeed}).To(textTopic(c.CreateTopic(t, "out", 1)))
			c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{request}, Err: kerr.InvalidTxnState, Count: -1})
			settings := config.Map{config.ProcessingGuarantee: config.ExactlyOnceV2, config.CommitIntervalMs: commitInterval, config.TaskTimeoutMs: 1000}
			require.ErrorContains(t, newInstance(t, c, build(t, b), settings).start().wait(), "task.timeout.ms=1000")
		})
	}
}

func TestEvictionIsRoutineEvenWithNoTaskTimeout(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	y, p := newTally(t, c, 1), kafkatest.NewProxy(t, c)
	app := newInstance(t, c, y.topology(), through(p), config.Map{config.TaskTimeoutMs: 0}).start().awaitRunning()
	once(p, kmsg.Heartbeat, func(*proxy.Request) proxy.Action {
		return proxy.Action{OnReply: func(r kmsg.Response) { r.(*kmsg.HeartbeatResponse).ErrorCode = kerr.UnknownMemberID.Code }}
	})
	app.awaitLog("going back to the last commit")
	y.send(10)
	app.await("the counts", y.reached)
}

func TestFindingRefusedRecordsIsProgress(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1, "max.message.bytes=10000")
	c.Produce(t, records(in, "a=large", "b=large", "c=large", "d=large", "e=good")...)
	settings := config.Map{config.ErrorsProducePolicy: config.PolicySkip, config.TaskTimeoutMs: 0, config.CommitIntervalMs: 3_600_000}
	assert.Equal(t, map[string]int64{"skipped": 4}, newInstance(t, c, fussy(t, in, out), settings).toEnd().Dropped)
}

func TestAStopDuringASetbackIsClean(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, p, b := c.CreateTopic(t, "in", 1), kafkatest.NewProxy(t, c), streams.NewBuilder()
	streams.From(b, textTopic(in)).ForEach(func(_, _ string) error { return errDatabaseDown })
	app := newInstance(t, c, build(t, b), through(p)).start().awaitRunning()
	once(p, kmsg.LeaveGroup, func(*proxy.Request) proxy.Action {
		app.cancel()
		return proxy.Action{}
	})
	c.Produce(t, records(in, "k=v")...)
	require.NoError(t, app.wait())
	assert.Contains(t, app.log.String(), "the database is down")
}

func TestAStopWhoseCommitFailsSaysSo(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
	c.Produce(t, records(in, "k=v")...)
	c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Err: kerr.UnknownServerError, Count: -1})
	var processed atomic.Bool
	app := newInstance(t, c, calling(t, in, out, func(string) { processed.Store(true) }), config.Map{config.CommitIntervalMs: 3_600_000}).start()
	app.await("the record", processed.Load)
	app.cancel()
	require.ErrorContains(t, app.wait(), "the next run repeats")
}

func TestABoundedRunEndsThoughATimerKeepsWriting(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, b := c.CreateTopic(t, "in", 1), streams.NewBuilder()
	c.Produce(t, records(in, "k=v")...)
	overrun := func() error { time.Sleep(5 * time.Millisecond); return t.Context().Err() }
	wallTimers(b, in, map[time.Duration]func() error{time.Millisecond: overrun}).To(textTopic(c.CreateTopic(t, "out", 1)))
	assert.Equal(t, int64(1), newInstance(t, c, build(t, b)).toEnd().Processed)
}

func TestWhatATimerCombinesIsSentWithoutInput(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	out, b := c.CreateTopic(t, "out", 1), streams.NewBuilder()
	ticks := wallTimers(b, c.CreateTopic(t, "in", 1), map[time.Duration]func() error{400 * time.Millisecond: succeed})
	streams.GroupBy(ticks, func(_, v string) string { return v }).Count("n", streams.Combine()).To(countTopic(out))
	app := newInstance(t, c, build(t, b)).start()
	app.await("the counts", func() bool { return topicCounts(t, c, out)["tick"] >= 3 })
}

func TestACombinedResultIsNeverSkipped(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]config.Map{"by the broker": {"topic.max.message.bytes": 10_000}, "by the producer": {"max.request.size": 10_000}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
				in, dead, b := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "dead", 1), streams.NewBuilder()
				for i := range 5 {
					c.Produce(t, records(in, fmt.Sprint(i, "=", strings.Repeat("x", 4000)))...)
				}
				streams.GroupBy(streams.From(b, textTopic(in)), func(_, _ string) string { return "all" }).
					Reduce("joined", func(_, a, b string) (string, error) { return a + b, nil }, streams.Combine())
				app := newInstance(t, c, build(t, b), limit, config.Map{config.ErrorsDeadLetterQueueTopicName: dead, config.CommitIntervalMs: 3_600_000})
				require.ErrorContains(t, app.startToEnd().wait(), "combines several records, and so cannot be skipped")
				assert.Zero(t, committedOffset(t, c, in))
			})
		})
	}
}
