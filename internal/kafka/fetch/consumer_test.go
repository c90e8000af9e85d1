package fetch

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafkatest"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

const testTimeout = 60 * time.Second

func newConsumer(t testing.TB, addr string, maxBytes int64, settings config.Map) *Consumer {
	t.Helper()
	all := config.Map{"bootstrap.servers": addr, "application.id": "fetch-test", "retry.backoff.ms": 10}
	maps.Copy(all, settings)
	cfg, err := config.New(all)
	require.NoError(t, err)
	c, err := New(cfg.MainConsumer(), conn.Env{}, "fetch-test", maxBytes)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

// sink keeps what one subscription delivers. It releases chunks at once, unless it holds.
type sink struct {
	mu      sync.Mutex
	hold    bool
	held    []record.Chunk
	records []record.Record
	last    Delivery
	calls   int
}

func subscribe(c *Consumer, topic string, partition int32, offset int64, hold bool) *sink {
	s := &sink{hold: hold}
	c.Add(Subscription{TopicPartition: record.TopicPartition{Topic: topic, Partition: partition}, Offset: offset, Deliver: s.deliver})
	return s
}

func (s *sink) deliver(d Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = d
	s.calls++
	if d.Chunk == nil {
		return
	}
	for {
		var r record.Record
		ok, err := d.Chunk.Next(&r)
		if !ok {
			s.last.Err = err
			break
		}
		s.records = append(s.records, r)
	}
	if s.hold {
		s.held = append(s.held, d.Chunk)
		return
	}
	d.Chunk.Release()
	d.Chunk.Release()
}

func (s *sink) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ch := range s.held {
		ch.Release()
	}
	s.hold, s.held = false, nil
}

func (s *sink) state() (Delivery, []record.Record, int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last, s.records, s.calls
}

func (s *sink) await(t *testing.T, ok func(Delivery) bool) (Delivery, []record.Record) {
	t.Helper()
	require.Eventually(t, func() bool {
		d, _, calls := s.state()
		return calls > 0 && (d.Err != nil || ok(d))
	}, testTimeout, 2*time.Millisecond)
	d, records, _ := s.state()
	return d, records
}

func (s *sink) reach(t *testing.T, offset int64) []record.Record {
	t.Helper()
	d, records := s.await(t, func(d Delivery) bool { return d.Next >= offset })
	require.NoError(t, d.Err)
	return records
}

func (s *sink) failure(t *testing.T) error {
	t.Helper()
	d, _ := s.await(t, func(Delivery) bool { return false })
	return d.Err
}

// fill writes n records of 1,000 bytes, in batches of about ten.
func fill(t *testing.T, c *kafkatest.Cluster, topic string, partition int32, n int) {
	t.Helper()
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Partition: partition, Value: make([]byte, 1000)}
	}
	c.With(kgo.ProducerBatchMaxBytes(10<<10)).ProduceAt(t, records...)
}

func requireRun(t *testing.T, records []record.Record, n int) {
	t.Helper()
	require.Len(t, records, n)
	for i, r := range records {
		require.Equal(t, int64(i), r.Offset)
	}
}

func TestAgreesWithKgosConsumer(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "mixed", 2)
		ends := writeMixture(t, c, topic)
		for level, isolation := range map[string]kgo.IsolationLevel{"read_committed": kgo.ReadCommitted(), "read_uncommitted": kgo.ReadUncommitted()} {
			const start = 1 // within the first batch
			at := kgo.NewOffset().At(start)
			theirs := c.Client(t, kgo.FetchIsolationLevel(isolation), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: at, 1: at}}))
			ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
			defer cancel()
			var want [2][]*kgo.Record
			for done := 0; done < 2; {
				fetches := theirs.PollFetches(ctx)
				require.NoError(t, fetches.Err())
				for _, r := range fetches.Records() {
					want[r.Partition] = append(want[r.Partition], r)
					if r.Offset == ends[r.Partition]-1 {
						done++
					}
				}
			}
			// Small answers end within batches and within transactions.
			ours := newConsumer(t, c.Addr(), 1<<20, config.Map{"isolation.level": level, "max.partition.fetch.bytes": 700})
			sinks := []*sink{subscribe(ours, topic, 0, start, false), subscribe(ours, topic, 1, start, false)}
			for p, s := range sinks {
				assert.Equal(t, fromKgo(want[p]), s.reach(t, ends[p]), "%s, partition %d", level, p)
			}
		}
	})
}

// writeMixture interleaves five transactional producers, one for each codec, and returns the ends.
func writeMixture(t *testing.T, c *kafkatest.Cluster, topic string) (ends [2]int64) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	some := func(n int) (records []*kgo.Record) {
		for i := range n {
			r := &kgo.Record{Topic: topic, Partition: int32(i % 2), Timestamp: time.Now().Add(-time.Duration(random.IntN(1e6)) * time.Millisecond)}
			r.Key = [][]byte{nil, {}, []byte("key")}[random.IntN(3)]
			r.Value = [][]byte{nil, {}, fmt.Appendf(nil, "%0300d", random.Int())}[random.IntN(3)]
			r.Headers = [][]kgo.RecordHeader{nil, {{Key: "a"}, {Key: "a", Value: []byte("b")}}}[random.IntN(2)]
			records = append(records, r)
		}
		return records
	}
	c.ProduceAt(t, some(8)...)
	var producers []*kgo.Client
	for i, codec := range allCodecs {
		producers = append(producers, c.Client(t, kgo.TransactionalID(c.Name(fmt.Sprint("txn", i))), kgo.ProducerBatchCompression(codec), kgo.RecordPartitioner(kgo.ManualPartitioner())))
	}
	for round := range 4 {
		for _, p := range producers {
			require.NoError(t, p.BeginTransaction())
			require.NoError(t, p.ProduceSync(t.Context(), some(12)...).FirstErr())
		}
		for i, p := range producers {
			require.NoError(t, p.ProduceSync(t.Context(), some(2)...).FirstErr())
			require.NoError(t, p.EndTransaction(t.Context(), (round+i)%3 != 0))
		}
	}
	last := some(2)
	c.ProduceAt(t, last...)
	return [2]int64{last[0].Offset + 1, last[1].Offset + 1}
}

func TestPositionFollowsTransactions(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "txn", 1)
		producer := c.Client(t, kgo.TransactionalID(c.Name("txn")))
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic}).FirstErr())

		s := subscribe(newConsumer(t, c.Addr(), 1<<20, config.Map{"isolation.level": "read_committed"}), topic, 0, 0, false)
		d, _ := s.await(t, func(Delivery) bool { return true })
		assert.Equal(t, []int64{0, 0, 1}, []int64{d.Next, d.End, d.HighWatermark})

		require.NoError(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
		assert.Empty(t, s.reach(t, 2))
		d, _, _ = s.state()
		assert.Equal(t, Delivery{Next: 2, Epoch: record.EpochOf(0), Removed: -1, Asked: d.Asked, End: 2, HighWatermark: 2}, d)
	})
}

func TestBrokersTimeOnKafka(t *testing.T) {
	c := kafkatest.Kafka(t)
	topic := c.CreateTopic(t, "stamped", 1, "message.timestamp.type=LogAppendTime", "compression.type=snappy") // Java's snappy framing
	before := time.Now().UnixMilli()
	c.Produce(t, &kgo.Record{Topic: topic, Value: []byte("v"), Timestamp: time.UnixMilli(5)})
	records := subscribe(newConsumer(t, c.Addr(), 1<<20, nil), topic, 0, 0, false).reach(t, 1)
	assert.GreaterOrEqual(t, records[0].Time, before)
	assert.Equal(t, "v", string(records[0].Value))
}

// With a wait of ten minutes, any fetch that queued behind the idle partition's poll would fail the test.
func TestLongPollsHoldNothingUp(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		const budget, n = 256 << 10, 1000
		topic := c.CreateTopic(t, "credit", 4)
		fill(t, c, topic, 1, n)
		fill(t, c, topic, 2, n)
		consumer := newConsumer(t, c.Addr(), budget, config.Map{"fetch.max.wait.ms": 600_000, "request.timeout.ms": 700_000})
		idle := subscribe(consumer, topic, 0, 0, false)
		idle.reach(t, 0)

		stalled := subscribe(consumer, topic, 1, 0, true)
		stalled.reach(t, 1)
		requireRun(t, subscribe(consumer, topic, 2, 0, false).reach(t, n), n)
		_, held, _ := stalled.state()
		assert.LessOrEqual(t, len(held)*1000, budget/2, "a stalled partition keeps to its share")
		stalled.release()
		requireRun(t, stalled.reach(t, n), n)

		late := subscribe(consumer, topic, 3, 0, false)
		late.reach(t, 0)
		fill(t, c, topic, 3, 1)
		late.reach(t, 1)
		fill(t, c, topic, 0, 1)
		idle.reach(t, 1)
	})
}

func TestNoPartitionStarves(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "tiny", 3)
		consumer := newConsumer(t, c.Addr(), 1, config.Map{"fetch.max.bytes": 1, "max.partition.fetch.bytes": 1})
		var sinks []*sink
		for p := range int32(3) {
			fill(t, c, topic, p, 50)
			sinks = append(sinks, subscribe(consumer, topic, p, 0, p == 0))
		}
		requireRun(t, sinks[1].reach(t, 50), 50)
		requireRun(t, sinks[2].reach(t, 50), 50)
		sinks[0].reach(t, 1)
		sinks[0].mu.Lock()
		assert.Len(t, sinks[0].held, 1)
		sinks[0].mu.Unlock()
	})
}

func TestRemoveAndAddAgain(t *testing.T) {
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "seek", 1)
	fill(t, c, topic, 0, 300)
	tp := record.TopicPartition{Topic: topic}
	consumer := newConsumer(t, c.Addr(), 64<<10, nil)
	calls := map[*sink]int{}
	for i := range int64(30) {
		s := subscribe(consumer, topic, 0, i, i%2 == 0)
		if i%3 != 0 {
			assert.Equal(t, i, s.reach(t, i+1)[0].Offset)
		}
		consumer.Remove(tp)
		_, _, calls[s] = s.state()
	}
	requireRun(t, subscribe(consumer, topic, 0, 0, false).reach(t, 300), 300)
	for s, want := range calls {
		s.release()
		_, _, got := s.state()
		assert.Equal(t, want, got, "delivered after Remove")
	}
	consumer.Remove(tp)
	consumer.mu.Lock()
	defer consumer.mu.Unlock()
	assert.Zero(t, consumer.held, "credit leaked")
}
