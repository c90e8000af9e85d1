package global

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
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
	"github.com/freshet-go/freshet/internal/kafkatest/apache"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
)

// fakeConsumer knows one empty partition, and times out as often as it is told to.
type fakeConsumer struct{ timeouts, calls map[string]int }

func (f *fakeConsumer) call(operation string) error {
	if f.calls[operation]++; f.calls[operation] <= f.timeouts[operation] {
		return &timedOut{last: errNoAnswer}
	}
	return nil
}

func (f *fakeConsumer) partitions(context.Context, string) (topicInfo, error) {
	return topicInfo{partitions: 1}, f.call(opPartitions)
}

func (f *fakeConsumer) offsets(_ context.Context, _ string, _ int32, which bound) ([]int64, error) {
	return []int64{0}, f.call(map[bound]string{logEnd: opEnds, logStart: opStarts}[which])
}

// fakeTimer notes each wait and ends it at once.
type fakeTimer struct{ waits []time.Duration }

func (f *fakeTimer) Start(d time.Duration) { f.waits = append(f.waits, d) }
func (f *fakeTimer) Stop()                 {}
func (f *fakeTimer) C() <-chan time.Time {
	c := make(chan time.Time)
	close(c)
	return c
}

func TestAttemptsAndWaits(t *testing.T) {
	c := kafkatest.Embedded(t)
	c.CreateExactTopic(t, "t", 1)
	faked := func(t *testing.T, retries int, timeouts map[string]int) (*rig, *fakeConsumer, *fakeTimer, *bytes.Buffer) {
		t.Helper()
		r := setup{addr: c.Addr(), topic: "t", settings: config.Map{
			"retries": retries, "retry.backoff.ms": 250,
			"global.consumer.retries": 9, "consumer.retry.backoff.ms": 7, // the manager must ignore these
		}}.start(t)
		consumer, timer, log := &fakeConsumer{timeouts, map[string]int{}}, &fakeTimer{}, &bytes.Buffer{}
		r.lookup, r.retrier.policy.Timer, r.retrier.log = consumer, timer, slog.New(slog.NewTextHandler(log, nil))
		return r, consumer, timer, log
	}
	for _, operation := range []string{opPartitions, opEnds, opStarts} {
		for _, retries := range []int{0, 1, 3} {
			for n := range 6 {
				t.Run(fmt.Sprintf("%s/retries=%d/timeouts=%d", operation, retries, n), func(t *testing.T) {
					r, consumer, timer, log := faked(t, retries, map[string]int{operation: n})
					err := r.tryLoad(t)

					retried := min(n, retries)
					assert.Equal(t, retried+1, consumer.calls[operation])
					assert.ElementsMatch(t, slices.Repeat([]time.Duration{250 * time.Millisecond}, retried), timer.waits)
					assert.EqualValues(t, retried, r.Retries())
					assert.Equal(t, retried, strings.Count(log.String(), "retrying"))
					assert.Equal(t, n <= retries, r.Ready())
					if n <= retries {
						require.NoError(t, err)
						return
					}
					assert.Equal(t, &TimeoutError{Operation: operation, Topic: "t", Attempts: retries + 1, Retries: retries, Timeout: time.Minute, Err: errNoAnswer}, err)
				})
			}
		}
	}
	t.Run("each call has its own retries", func(t *testing.T) {
		r, _, _, _ := faked(t, 2, map[string]int{opPartitions: 2, opEnds: 2})
		require.NoError(t, r.tryLoad(t))
		assert.EqualValues(t, 4, r.Retries())
	})
}

func TestTimeoutErrorText(t *testing.T) {
	err := &TimeoutError{Operation: opEnds, Topic: "t", Partitions: []int32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, Attempts: 3, Retries: 2, Timeout: time.Second, Err: errNoAnswer}
	assert.EqualError(t, err, "could not fetch end offsets of global topic t (partitions 0, 1, 2, 3, 4, 5, 6, 7 and 2 more): "+
		"timed out after 3 attempts (retries=2, default.api.timeout.ms=1000): the broker did not answer; check the brokers, or raise one of the two settings")
}

func requireTimeout(t *testing.T, err error, operation string, attempts int) *TimeoutError {
	t.Helper()
	var timeout *TimeoutError
	require.ErrorAs(t, err, &timeout)
	require.Equal(t, operation, timeout.Operation)
	require.Equal(t, attempts, timeout.Attempts)
	return timeout
}

// downThenUp loads a topic that holds a=1 from a cluster that is down, and calls up after some retries.
func downThenUp(t *testing.T, addr, topic string, limit time.Duration, retries int64, up func()) {
	t.Helper()
	s := setup{addr: addr, topic: topic, settings: config.Map{"default.api.timeout.ms": limit}}
	began := time.Now()
	impatient := s.start(t)
	assert.Equal(t, limit, requireTimeout(t, impatient.tryLoad(t), opPartitions, 1).Timeout)
	assert.GreaterOrEqual(t, time.Since(began), limit, "an attempt keeps trying until its limit")
	assert.Zero(t, impatient.Retries())

	s.settings["retries"] = 1000
	patient := s.start(t)
	loaded := background(t.Context(), t, patient.Load)
	require.Eventually(t, func() bool { return patient.Retries() >= retries }, testTimeout, 5*time.Millisecond)
	assert.False(t, patient.Ready())
	up()
	require.NoError(t, loaded())
	assert.Equal(t, map[string]string{"a": "1"}, patient.contents())
}

func TestBrokerDownThenUp(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "late", 2)
		c.Produce(t, pair(topic, "a", "1"))
		p := kafkatest.NewProxy(t, c)
		p.Down()
		downThenUp(t, p.Addr(), topic, 400*time.Millisecond, 2, p.Up)
	})
}

func TestKafkaKilledThenRestarted(t *testing.T) {
	kafkatest.RequireKafka(t)
	cluster, err := apache.Start(t.Context(), apache.Options{})
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	c := kafkatest.At(t, cluster.Addr())
	topic := c.CreateTopic(t, "late", 2)
	c.Produce(t, pair(topic, "a", "1"))
	running := setup{addr: c.Addr(), topic: topic}.load(t)
	background(t.Context(), t, running.Follow)

	cluster.Kill(1)
	downThenUp(t, c.Addr(), topic, time.Second, 5, func() {
		running.await(t, "a", "1")
		require.NoError(t, cluster.Restart(t.Context(), 1))
	})
	c.Produce(t, pair(topic, "a", "2"))
	running.await(t, "a", "2")
}

func TestHungBrokerSeesOneRequestPerAttempt(t *testing.T) {
	for operation, key := range map[string]kmsg.Key{opPartitions: kmsg.Metadata, opEnds: kmsg.ListOffsets} {
		t.Run(operation, func(t *testing.T) {
			t.Parallel()
			c := kafkatest.Embedded(t)
			topic := c.CreateTopic(t, "hung", 1)
			p := kafkatest.NewProxy(t, c)
			var seen atomic.Int64
			p.Intercept(func(*proxy.Request) proxy.Action {
				seen.Add(1)
				return proxy.Action{Reply: proxy.Hang}
			}, key)
			r := setup{addr: p.Addr(), topic: topic, settings: config.Map{"retries": 2, "global.consumer.default.api.timeout.ms": 1000}}.start(t)
			err := r.tryLoad(t)
			timeout := requireTimeout(t, err, operation, 3)
			assert.EqualValues(t, 3, seen.Load())
			assert.False(t, r.Ready())
			require.ErrorContains(t, err, topic)
			require.ErrorContains(t, err, "default.api.timeout.ms=1000")
			if operation == opEnds {
				assert.Equal(t, []int32{0}, timeout.Partitions)
				require.ErrorContains(t, err, "partition 0")
			}
		})
	}
}

func TestSlowEndOffsetsWithinTheLimit(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "slow", 1)
		c.Produce(t, pair(topic, "a", "1"))
		p := kafkatest.NewProxy(t, c)
		p.Apply(proxy.Action{DelayReply: 300 * time.Millisecond}, kmsg.ListOffsets)
		r := setup{addr: p.Addr(), topic: topic, settings: config.Map{"default.api.timeout.ms": 30_000}}.load(t)
		assert.Equal(t, map[string]string{"a": "1"}, r.contents())
		assert.Zero(t, r.Retries())
	})
}

func TestNoLeaderTimesOut(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "leaderless", 3)
	p := kafkatest.NewProxy(t, c)
	p.Apply(proxy.Action{OnReply: func(resp kmsg.Response) {
		metadata, _ := resp.(*kmsg.MetadataResponse)
		for _, topic := range metadata.Topics {
			for i := range topic.Partitions {
				if part := &topic.Partitions[i]; part.Partition == 1 {
					part.Leader, part.ErrorCode = -1, kerr.LeaderNotAvailable.Code
				}
			}
		}
	}}, kmsg.Metadata)
	err := setup{addr: p.Addr(), topic: topic, settings: config.Map{"retries": 1, "default.api.timeout.ms": 1500}}.start(t).tryLoad(t)
	assert.Equal(t, []int32{1}, requireTimeout(t, err, opEnds, 2).Partitions)
	require.ErrorIs(t, err, kerr.LeaderNotAvailable)
}

// An attempt would last ten minutes here, far beyond the test's timeout.
func TestSomeFailuresAreNotRetried(t *testing.T) {
	settings := config.Map{"retries": 5, "default.api.timeout.ms": 600_000}
	requireAtOnce := func(t *testing.T, addr, topic string, want error) {
		t.Helper()
		r := setup{addr: addr, topic: topic, settings: settings}.start(t)
		err := r.tryLoad(t)
		require.ErrorIs(t, err, want)
		require.ErrorContains(t, err, topic)
		_, timeout := errors.AsType[*TimeoutError](err)
		assert.False(t, timeout)
		assert.Zero(t, r.Retries())
	}
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		requireAtOnce(t, c.Addr(), c.Name("missing"), errNoTopic)
	})
	for _, key := range []kmsg.Key{kmsg.Metadata, kmsg.ListOffsets, kmsg.Fetch} {
		t.Run("denied "+key.Name(), func(t *testing.T) {
			c := kafkatest.Embedded(t)
			topic := c.CreateTopic(t, "secret", 1)
			c.Produce(t, pair(topic, "a", "1"))
			c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Topic: topic, Err: kerr.TopicAuthorizationFailed, Count: -1})
			requireAtOnce(t, c.Addr(), topic, kerr.TopicAuthorizationFailed)
		})
	}
}

func TestCancellingEndsTheWait(t *testing.T) {
	c := kafkatest.Embedded(t)
	p := kafkatest.NewProxy(t, c)
	p.Apply(proxy.Action{Request: proxy.Hang})
	for name, limit := range map[string]int{"an attempt": 600_000, "the backoff": 1} {
		t.Run(name, func(t *testing.T) {
			before := p.Count(kmsg.ApiVersions)
			r := setup{addr: p.Addr(), topic: "t", settings: config.Map{
				"retries": 5, "retry.backoff.ms": 600_000, "request.timeout.ms": 600_000, "default.api.timeout.ms": limit,
			}}.start(t)
			ctx, cancel := context.WithCancel(t.Context())
			loaded := background(ctx, t, r.Load)
			require.Eventually(t, func() bool { return r.Retries() > 0 || limit > 1 && p.Count(kmsg.ApiVersions) > before }, testTimeout, time.Millisecond)
			cancel()
			require.ErrorIs(t, loaded(), context.Canceled)
		})
	}
}
