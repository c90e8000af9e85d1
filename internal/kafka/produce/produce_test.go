package produce_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/codes"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/internal/racetest"
	"github.com/freshet-go/freshet/serde"
)

// Each setting and the transactional protocol are tested through package producer. These tests
// cover what only the engine uses.

func TestMain(m *testing.M) { kafkatest.Main(m) }

// open returns an app's producer.
func open(t testing.TB, addr string, settings config.Map, o produce.Options) *produce.Producer {
	t.Helper()
	cfg, err := config.New(config.Map{"application.id": "app", "bootstrap.servers": addr}, settings)
	require.NoError(t, err)
	o.Meters = produce.NewMeters(cfg.Producer())
	p, err := produce.New(cfg.Producer(), conn.Env{}, o)
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p
}

// batch returns records of 100 bytes whose keys and origins count from first.
func batch(topic string, partition int32, first, n int) []record.Outgoing {
	recs := make([]record.Outgoing, n)
	for i := range recs {
		recs[i] = record.Outgoing{
			TopicPartition: record.TopicPartition{Topic: topic, Partition: partition},
			Key:            fmt.Appendf(nil, "%08d", first+i), Value: make([]byte, 92), Time: time.Now().UnixMilli(),
			Origin: record.Position{Offset: int64(first + i)},
		}
	}
	return recs
}

func TestWorkersShareTransactions(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		const workers, rounds, sends, size = 4, 4, 5, 200
		ctx, topic := t.Context(), c.CreateTopic(t, "out", workers)
		p := open(t, c.Addr(), config.Map{"buffer.memory": 200000, "max.request.size": 100000}, produce.Options{TransactionalID: c.Name("txn")})
		require.NoError(t, p.Init(ctx))
		var last [workers]int64
		for round := range rounds {
			require.NoError(t, p.Begin())
			require.False(t, p.Produced())
			var group sync.WaitGroup
			for w := range int32(workers) {
				group.Go(func() {
					for i := range sends {
						recs := batch(topic, w, (round*sends+i)*size, size)
						assert.NoError(t, p.Send(ctx, recs, func(r produce.Result) { last[w] = r.LastOffset }))
						for _, r := range recs {
							clear(r.Key)
						}
					}
				})
			}
			group.Wait()
			require.True(t, p.Produced())
			require.NoError(t, p.Commit(ctx))
		}
		const each = rounds * sends * size
		require.Eventually(t, func() bool { return len(c.ReadAll(t, topic)) == workers*each }, 30*time.Second, 10*time.Millisecond)
		for i, r := range c.ReadAll(t, topic) {
			require.Equal(t, fmt.Sprintf("%08d", i%each), string(r.Key))
			if i%each == each-1 {
				assert.Equal(t, r.Offset, last[r.Partition])
			}
		}
	})
}

func TestOneSendSpansTopicsAndMayExceedTheBuffer(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a, b := c.CreateTopic(t, "a", 1), c.CreateTopic(t, "b", 3)
		p := open(t, c.Addr(), config.Map{"buffer.memory": 2000, "max.request.size": 2000}, produce.Options{})
		recs := batch(a, 0, 0, 100)
		for i := 0; i < len(recs); i += 2 {
			recs[i].TopicPartition = record.TopicPartition{Topic: b, Partition: record.AnyPartition}
		}
		calls := 0
		require.NoError(t, p.Send(t.Context(), recs, func(r produce.Result) {
			calls++
			assert.EqualValues(t, 49, r.LastOffset)
		}))
		require.NoError(t, p.Flush(t.Context()))
		assert.Equal(t, 1, calls)
		assert.Len(t, c.ReadAll(t, a), 50)
		hashed := c.ReadAll(t, b)
		assert.Len(t, hashed, 50)
		for _, r := range hashed {
			assert.Equal(t, record.PartitionFor(r.Key, 3), r.Partition)
		}
	})
}

func TestAnOversizeRecordIsNamedAndNothingIsSent(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "out", 1)
		p := open(t, c.Addr(), nil, produce.Options{})
		recs := batch(topic, 0, 0, 3)
		recs[1].Headers = []serde.Header{{Key: "h", Value: make([]byte, 1000)}}
		limit := p.MaxRecordBytes(t.Context(), topic)
		recs[1].Value = make([]byte, limit/2)
		recs[1].Value = make([]byte, limit/2+limit-record.Size(recs[1].Key, recs[1].Value, recs[1].Headers)+1)
		err := p.Send(t.Context(), recs, func(produce.Result) { t.Error("called") })
		var failure *produce.RecordError
		require.ErrorAs(t, err, &failure)
		assert.True(t, failure.Rejected && failure.Culprit)
		assert.EqualValues(t, 1, failure.Origin.Offset)
		require.ErrorIs(t, p.Flush(t.Context()), err)
		assert.Empty(t, c.ReadAll(t, topic))

		recs[1].Value = recs[1].Value[1:]
		require.NoError(t, p.SendSync(t.Context(), recs).Err, "MaxRecordBytes itself fits")
		require.ErrorIs(t, p.Err(), err, "the first failure stays")
	})
}

func TestARefusedBatchIsNotBlamedOnItsFirstRecord(t *testing.T) {
	c := kafkatest.Embedded(t)
	topic, px := c.CreateTopic(t, "out", 2), kafkatest.NewProxy(t, c)
	px.Apply(proxy.Action{OnReply: func(resp kmsg.Response) {
		produced, _ := resp.(*kmsg.ProduceResponse)
		for i, partition := range produced.Topics[0].Partitions {
			if partition.Partition == 1 {
				produced.Topics[0].Partitions[i].ErrorCode = kerr.InvalidTimestamp.Code
			}
		}
	}}, kmsg.Produce)
	p := open(t, px.Addr(), nil, produce.Options{})
	result := p.SendSync(t.Context(), append(batch(topic, 1, 7, 2), batch(topic, 0, 9, 2)...))
	var failure *produce.RecordError
	require.ErrorAs(t, result.Err, &failure)
	assert.Equal(t, produce.RecordError{
		TopicPartition: record.TopicPartition{Topic: topic, Partition: 1},
		Origin:         record.Position{Offset: 7}, Rejected: true, Err: codes.From(kmsg.Produce, kerr.InvalidTimestamp),
	}, *failure)
	assert.EqualValues(t, -1, result.LastOffset)
}

func TestABatchDamagedOnItsWayIsNoFaultOfItsRecords(t *testing.T) {
	c := kafkatest.Embedded(t)
	topic, px := c.CreateTopic(t, "out", 1), kafkatest.NewProxy(t, c)
	px.Apply(proxy.Action{OnReply: func(resp kmsg.Response) {
		resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode = kerr.CorruptMessage.Code
	}}, kmsg.Produce)
	err := open(t, px.Addr(), nil, produce.Options{}).SendSync(t.Context(), batch(topic, 0, 0, 1)).Err
	require.ErrorIs(t, err, kerr.CorruptMessage)
	assert.NotErrorIs(t, err, produce.ErrRejected)
}

func TestAProducerThatIsForgottenMidwayCannotCommit(t *testing.T) {
	c := kafkatest.Embedded(t)
	ctx, topic, px := t.Context(), c.CreateTopic(t, "out", 1), kafkatest.NewProxy(t, c)
	p := open(t, px.Addr(), nil, produce.Options{TransactionalID: "txn"})
	require.NoError(t, p.Init(ctx))
	require.NoError(t, p.Begin())
	require.NoError(t, p.SendSync(ctx, batch(topic, 0, 0, 1)).Err)
	var once sync.Once
	px.Apply(proxy.Action{OnReply: func(resp kmsg.Response) {
		once.Do(func() {
			produced, _ := resp.(*kmsg.ProduceResponse)
			partition := &produced.Topics[0].Partitions[0]
			partition.ErrorCode, partition.LogStartOffset = kerr.UnknownProducerID.Code, 100
		})
	}}, kmsg.Produce)
	require.ErrorIs(t, p.SendSync(ctx, batch(topic, 0, 1, 1)).Err, kerr.UnknownProducerID)
	require.ErrorIs(t, p.Commit(ctx), produce.ErrMustAbort)
	require.NoError(t, p.Abort(ctx))
	assert.Empty(t, c.ReadAll(t, topic))
}

func TestFlushDoesNotWaitForLaterSends(t *testing.T) {
	c := kafkatest.Embedded(t)
	ctx, topic := t.Context(), c.CreateTopic(t, "out", 1)
	p := open(t, c.Addr(), nil, produce.Options{})
	var again func(produce.Result) // so that something is always in flight
	again = func(produce.Result) { _ = p.Send(ctx, batch(topic, 0, 0, 1), again) }
	again(produce.Result{})
	require.NoError(t, p.Flush(ctx))
}

func TestFenced(t *testing.T) {
	assert.True(t, produce.Fenced(&produce.RecordError{Err: kerr.InvalidProducerEpoch}))
	assert.True(t, produce.Fenced(fmt.Errorf("commit: %w", kerr.ProducerFenced)))
	for _, err := range []error{nil, kerr.IllegalGeneration, kerr.FencedInstanceID, produce.ErrTimeout} {
		assert.False(t, produce.Fenced(err), err)
	}
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Run("use", func(t *testing.T) {
		c := kafkatest.Embedded(t)
		p := open(t, c.Addr(), nil, produce.Options{TransactionalID: "txn"})
		require.NoError(t, p.Init(t.Context()))
		require.NoError(t, p.Begin())
		require.NoError(t, p.Send(t.Context(), batch(c.CreateTopic(t, "out", 1), 0, 0, 1), nil))
	})
	require.Eventually(t, func() bool {
		return goleak.Find(before, goleak.IgnoreAnyFunction("github.com/stretchr/testify/assert.Eventually")) == nil
	}, 30*time.Second, time.Millisecond)
}

// sink returns a producer with the benchmark's settings, and a broker that discards what it gets.
func sink(t testing.TB) (*produce.Producer, string) {
	t.Helper()
	c := kafkatest.Embedded(t, kfake.BlackholeProduce())
	return open(t, c.Addr(), config.Map{"batch.size": 256 << 10}, produce.Options{}), c.CreateTopic(t, "out", 4)
}

func TestSendAllocatesNothingPerRecord(t *testing.T) {
	racetest.SkipAllocations(t)
	const size, sends = 500, 20
	p, topic := sink(t)
	for _, partition := range []int32{1, record.AnyPartition} {
		recs := batch(topic, partition, 0, size)
		for i := range recs {
			recs[i].Headers = []serde.Header{{Key: "h", Value: []byte("v")}}
		}
		// The count is the whole process's, so it has the client's and the broker's cost per request.
		allocs := testing.AllocsPerRun(5, func() {
			for range sends {
				require.NoError(t, p.Send(t.Context(), recs, nil))
			}
			require.NoError(t, p.Flush(t.Context()))
		})
		assert.Less(t, allocs/(size*sends), 0.1)
	}
}

func BenchmarkSend(b *testing.B) {
	const size = 500
	p, topic := sink(b)
	var batches [4][]record.Outgoing
	for i := range batches {
		batches[i] = batch(topic, int32(i), 0, size)
	}
	b.ReportAllocs()
	b.ResetTimer()
	for i := 0; i*size < b.N; i++ { // an operation is a record
		require.NoError(b, p.Send(b.Context(), batches[i%len(batches)], nil))
	}
	require.NoError(b, p.Flush(b.Context()))
}

func BenchmarkBatchAdd(b *testing.B) {
	for _, valueBytes := range []int{6, 92} {
		b.Run(fmt.Sprint(valueBytes), func(b *testing.B) {
			recs := batch("out", 0, 0, 512)
			for i := range recs {
				recs[i].Value, recs[i].Time, recs[i].Origin.Topic = recs[i].Value[:valueBytes], int64(i), "in"
			}
			b.ReportAllocs()
			open := produce.NewBatch(recs[0].TopicPartition, 0)
			for i := 0; i < b.N; i++ {
				if !open.Add(&recs[i%512]) {
					open.Release()
					open = produce.NewBatch(recs[0].TopicPartition, produce.FullBatch)
				}
			}
		})
	}
}
