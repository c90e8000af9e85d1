package fetch

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafkatest"
)

// answerFetches lets f answer requests for one partition in the broker's place, when it returns true.
func answerFetches(c *kafkatest.Cluster, f func(*kmsg.FetchRequest, *kmsg.FetchResponseTopicPartition) bool) {
	c.Fake.ControlKey(int16(kmsg.Fetch), func(r kmsg.Request) (kmsg.Response, error, bool) {
		c.Fake.KeepControl()
		req, _ := r.(*kmsg.FetchRequest)
		answer := kmsg.NewFetchResponseTopicPartition()
		if !f(req, &answer) {
			return nil, nil, false
		}
		resp := kmsg.NewPtrFetchResponse()
		resp.Version = req.Version
		resp.Topics = []kmsg.FetchResponseTopic{{Topic: req.Topics[0].Topic, TopicID: req.Topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{answer}}}
		return resp, nil, true
	})
}

func TestSettingsReachTheWire(t *testing.T) {
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "wire", 1)
	var polled atomic.Pointer[kmsg.FetchRequest]
	var polls atomic.Int64
	answerFetches(c, func(req *kmsg.FetchRequest, _ *kmsg.FetchResponseTopicPartition) bool {
		polled.Store(req)
		polls.Add(1)
		return false
	})
	subscribe(newConsumer(t, c.Addr(), 64<<20, config.Map{
		"fetch.min.bytes": 7, "fetch.max.bytes": 800_000, "max.partition.fetch.bytes": 90_000, "fetch.max.wait.ms": 11, "isolation.level": "read_committed",
	}), topic, 0, 0, false)
	require.Eventually(t, func() bool { return polls.Load() > 2*quietPolls }, testTimeout, time.Millisecond)
	req := polled.Load()
	assert.Equal(t, []int32{7, 800_000, 90_000, 11, 1},
		[]int32{req.MinBytes, req.MaxBytes, req.Topics[0].Partitions[0].PartitionMaxBytes, req.MaxWaitMillis, int32(req.IsolationLevel)})
}

func TestIdlePartitionsShareOneSlowPoll(t *testing.T) {
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "idle", 3)
	var slow, afterwards atomic.Int64
	answerFetches(c, func(req *kmsg.FetchRequest, _ *kmsg.FetchResponseTopicPartition) bool {
		if len(req.Topics[0].Partitions) == 3 && int64(req.MaxWaitMillis) == quietWait.Milliseconds() {
			slow.Add(1)
		} else if slow.Load() > 0 {
			afterwards.Add(1)
		}
		return false
	})
	consumer := newConsumer(t, c.Addr(), 1<<20, nil)
	var sinks []*sink
	for p := range int32(3) {
		sinks = append(sinks, subscribe(consumer, topic, p, 0, false))
		sinks[p].reach(t, 0)
	}
	require.Eventually(t, func() bool { return slow.Load() >= 2 }, testTimeout, 10*time.Millisecond)
	assert.Zero(t, afterwards.Load())
	for _, s := range sinks {
		_, _, calls := s.state()
		assert.Equal(t, 1, calls)
	}
}

func TestFollowsLeaders(t *testing.T) {
	byName := kversion.Stable()
	byName.SetMaxKeyVersion(int16(kmsg.Fetch), 11)
	for name, versions := range map[string]*kversion.Versions{"topic IDs": kversion.Stable(), "topic names": byName} {
		t.Run(name, func(t *testing.T) {
			c := kafkatest.Embedded(t, kfake.NumBrokers(3), kfake.MaxVersions(versions))
			topic := c.CreateTopic(t, "moving", 1)
			s := subscribe(newConsumer(t, c.Addr(), 1<<20, nil), topic, 0, 0, false)
			for round := range 6 {
				require.NoError(t, c.Fake.MoveTopicPartition(topic, 0, int32(round%3)))
				fill(t, c, topic, 0, 20)
				s.reach(t, int64(20*round+1))
			}
			require.NoError(t, c.Fake.RemoveNode(2))
			fill(t, c, topic, 0, 20)
			requireRun(t, s.reach(t, 140), 140)
		})
	}
}

func TestRetriesAfterTheBackoff(t *testing.T) {
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "flaky", 1)
	fill(t, c, topic, 0, 5)
	codes := []*kerr.Error{kerr.NotLeaderForPartition, kerr.UnknownServerError, kerr.OffsetNotAvailable, kerr.UnknownTopicID, kerr.KafkaStorageError}
	var mu sync.Mutex
	var times []time.Time
	for range 2 * maxRefusals {
		c.Fake.ControlKey(int16(kmsg.Fetch), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, errors.New("hang up"), true })
	}
	answerFetches(c, func(_ *kmsg.FetchRequest, answer *kmsg.FetchResponseTopicPartition) bool {
		mu.Lock()
		defer mu.Unlock()
		if len(times) == len(codes) {
			return false
		}
		answer.ErrorCode = codes[len(times)].Code
		times = append(times, time.Now())
		return true
	})
	s := subscribe(newConsumer(t, c.Addr(), 1<<20, config.Map{"retry.backoff.ms": 40, "retries": 0}), topic, 0, 0, false)
	requireRun(t, s.reach(t, 5), 5)
	mu.Lock()
	defer mu.Unlock()
	require.Len(t, times, len(codes))
	for i := 1; i < len(times); i++ {
		assert.GreaterOrEqual(t, times[i].Sub(times[i-1]), 40*time.Millisecond)
	}
}

func TestFinalErrors(t *testing.T) {
	damaged := plain(5, 1, 0)
	damaged[70]++
	for name, test := range map[string]struct {
		answer func(*kmsg.FetchResponseTopicPartition)
		want   error
	}{
		"denied":    {func(a *kmsg.FetchResponseTopicPartition) { a.ErrorCode = kerr.TopicAuthorizationFailed.Code }, kerr.TopicAuthorizationFailed},
		"truncated": {func(a *kmsg.FetchResponseTopicPartition) { a.DivergingEpoch.Epoch, a.DivergingEpoch.EndOffset = 0, 3 }, ErrTruncated},
		"damaged":   {func(a *kmsg.FetchResponseTopicPartition) { a.RecordBatches = damaged }, ErrCorrupt},
		"never whole": {func(a *kmsg.FetchResponseTopicPartition) {
			a.RecordBatches, a.HighWatermark = damaged[:65], 6
		}, ErrCorrupt},
	} {
		t.Run(name, func(t *testing.T) {
			c := kafkatest.Embedded(t)
			topic := c.CreateTopic(t, "final", 1)
			fill(t, c, topic, 0, 5)
			answerFetches(c, func(req *kmsg.FetchRequest, answer *kmsg.FetchResponseTopicPartition) bool {
				test.answer(answer)
				return req.Topics[0].Partitions[0].FetchOffset == 5
			})
			s := subscribe(newConsumer(t, c.Addr(), 1<<20, config.Map{"fetch.max.wait.ms": 10}), topic, 0, 0, false)
			err := s.failure(t)
			require.ErrorIs(t, err, test.want)
			require.ErrorContains(t, err, topic+"/0 at offset 5")
		})
	}
}

func TestOutOfRangeAndRecreated(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "gone", 2)
		fill(t, c, topic, 0, 5)
		consumer := newConsumer(t, c.Addr(), 1<<20, nil)
		require.ErrorIs(t, subscribe(consumer, topic, 1, 9, false).failure(t), kerr.OffsetOutOfRange)

		s := subscribe(consumer, topic, 0, 0, false)
		s.reach(t, 5)
		_, err := kadm.NewClient(c.Client(t)).DeleteTopic(t.Context(), topic)
		require.NoError(t, err)
		c.CreateTopic(t, "gone", 2)
		fill(t, c, topic, 0, 9)
		require.ErrorIs(t, s.failure(t), ErrRecreated)
		_, records, _ := s.state()
		assert.Len(t, records, 5)
	})
}

func TestGapAtTheEnd(t *testing.T) {
	for name, remote := range map[string]bool{"local": false, "in remote storage": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := kafkatest.Embedded(t)
			topic := c.CreateTopic(t, "gap", 1)
			fill(t, c, topic, 0, 91)
			var blank atomic.Bool
			blank.Store(true)
			answerFetches(c, func(req *kmsg.FetchRequest, answer *kmsg.FetchResponseTopicPartition) bool {
				answer.HighWatermark, answer.LastStableOffset = 92, 92
				return req.Topics[0].Partitions[0].FetchOffset == 91 && blank.Load()
			})
			var probes atomic.Int64
			c.Fake.ControlKey(int16(kmsg.ListOffsets), func(r kmsg.Request) (kmsg.Response, error, bool) {
				c.Fake.KeepControl()
				probes.Add(1)
				return &kmsg.ListOffsetsResponse{Version: r.GetVersion(), Topics: []kmsg.ListOffsetsResponseTopic{
					{Topic: topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: 92}}},
				}}, nil, remote
			})
			s := subscribe(newConsumer(t, c.Addr(), 1<<20, config.Map{"fetch.max.wait.ms": 20}), topic, 0, 0, false)
			if remote {
				require.Eventually(t, func() bool { return probes.Load() >= 3 }, testTimeout, 10*time.Millisecond)
			} else {
				requireRun(t, s.reach(t, 92), 91)
			}

			fill(t, c, topic, 0, 1)
			blank.Store(false)
			if remote {
				requireRun(t, s.reach(t, 92), 92)
			} else {
				require.ErrorContains(t, s.failure(t), "passed over")
			}
		})
	}
}

func TestEmptyAnswersAreNoGapIfTheLogGoesOn(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "blank", 1)
	fill(t, c, topic, 0, 50)
	fill(t, c, topic, 0, 50)
	var searches atomic.Int64
	answerFetches(c, func(req *kmsg.FetchRequest, answer *kmsg.FetchResponseTopicPartition) bool {
		if answer.HighWatermark, answer.LastStableOffset = 100, 100; req.Topics[0].Partitions[0].FetchOffset < 50 {
			searches.Add(1)
			return false
		}
		return searches.Load() < 3
	})
	records := subscribe(newConsumer(t, c.Addr(), 1<<20, config.Map{"fetch.max.wait.ms": 20}), topic, 0, 50, false).reach(t, 100)
	assert.Len(t, records, 50)
}

func TestAnEpochThatCompactionHasLeftNoTraceOfIsNoTruncation(t *testing.T) {
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "forgotten", 1)
	fill(t, c, topic, 0, 9)
	answerFetches(c, func(req *kmsg.FetchRequest, answer *kmsg.FetchResponseTopicPartition) bool {
		answer.DivergingEpoch.EndOffset = 5
		return req.Topics[0].Partitions[0].LastFetchedEpoch == 0
	})
	consumer := newConsumer(t, c.Addr(), 1<<20, nil)
	for offset, want := range map[int64]error{5: nil, 6: ErrTruncated} {
		answers, err := consumer.Probe(t.Context(), Subscription{TopicPartition: record.TopicPartition{Topic: topic}, Offset: offset, Epoch: record.EpochOf(0)})
		require.NoError(t, err)
		assert.ErrorIs(t, answers[0].Err, want)
	}
}

// A position past the end of the last epoch read is what a reader has after an unclean election.
func TestKafkaReportsTruncation(t *testing.T) {
	c := kafkatest.Kafka(t)
	topic := c.CreateTopic(t, "short", 1)
	fill(t, c, topic, 0, 5)
	consumer := newConsumer(t, c.Addr(), 1<<20, nil)
	s := subscribe(consumer, topic, 0, 0, false)
	s.reach(t, 5)
	consumer.mu.Lock()
	for _, p := range consumer.parts {
		p.Offset, p.next = 9, 9
	}
	consumer.mu.Unlock()
	err := s.failure(t)
	require.ErrorIs(t, err, ErrTruncated)
	require.ErrorContains(t, err, "differs from offset 5")
}
