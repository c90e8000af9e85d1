package produce_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
)

// whole returns records of one partition as a Batch.
func whole(t *testing.T, recs []record.Outgoing) *produce.Batch {
	b := produce.NewBatch(recs[0].TopicPartition, 0)
	for i := range recs {
		require.True(t, b.Add(&recs[i]))
	}
	return b
}

// refusal answers a Produce request in the broker's place.
func refusal(req *proxy.Request, code *kerr.Error, logStart int64) proxy.Action {
	body := req.Body.(*kmsg.ProduceRequest)
	resp := body.ResponseKind().(*kmsg.ProduceResponse)
	for _, topic := range body.Topics {
		answer := kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
		for _, p := range topic.Partitions {
			a := kmsg.NewProduceResponseTopicPartition()
			a.Partition, a.ErrorCode, a.LogStartOffset = p.Partition, code.Code, logStart
			answer.Partitions = append(answer.Partitions, a)
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return proxy.Action{Answer: resp}
}

// sendThroughFaults sends small sends and whole batches to three partitions, while requests are lost,
// refused or left unanswered. Each record must be stored once, in order, at the offset that was reported.
func sendThroughFaults(t *testing.T, c *kafkatest.Cluster, seed uint64, settings config.Map, transactional bool) {
	const partitions, rounds, sends = 3, 3, 30
	name := fmt.Sprint("faults-", seed)
	ctx, topic, px := t.Context(), c.CreateTopic(t, name, partitions), kafkatest.NewProxy(t, c)
	var mu sync.Mutex
	faults := rand.New(rand.NewPCG(seed, 1))
	px.Intercept(func(req *proxy.Request) proxy.Action {
		mu.Lock()
		defer mu.Unlock()
		switch faults.IntN(16) {
		case 0:
			return proxy.Action{Request: proxy.Drop}
		case 1:
			return proxy.Action{Reply: proxy.Drop}
		case 2:
			return refusal(req, kerr.NotLeaderForPartition, -1)
		case 3:
			return proxy.Action{OnReply: func(resp kmsg.Response) {
				resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode = kerr.RequestTimedOut.Code
			}}
		}
		return proxy.Action{DelayReply: time.Millisecond}
	}, kmsg.Produce)

	var o produce.Options
	if settings["retry.backoff.ms"], settings["max.request.size"] = 10, 50_000; transactional {
		o.TransactionalID, o.TransactionTimeout = c.Name(name), time.Minute
	}
	p, rng := open(t, px.Addr(), settings, o), rand.New(rand.NewPCG(seed, 2))
	if transactional {
		require.NoError(t, p.Init(ctx))
	}
	var counts [partitions]int
	var reported [partitions]map[int]int64 // offsets, by key
	for i := range reported {
		reported[i] = map[int]int64{}
	}
	for range rounds {
		if transactional {
			require.NoError(t, p.Begin())
		}
		for range sends {
			to, n := rng.Int32N(partitions), []int{1, 30, 350}[rng.IntN(3)]
			recs, last := batch(topic, to, counts[to], n), counts[to]+n-1
			done := func(r produce.Result) { reported[to][last] = r.LastOffset }
			if counts[to] += n; rng.IntN(2) == 0 {
				require.NoError(t, p.Send(ctx, recs, done))
			} else {
				require.NoError(t, p.SendBatch(ctx, whole(t, recs), done))
			}
			if c.Fake != nil && rng.IntN(10) == 0 {
				c.Fake.ShufflePartitionLeaders()
			}
		}
		if transactional {
			require.NoError(t, p.Commit(ctx))
		}
	}
	require.NoError(t, p.Flush(ctx))

	total := counts[0] + counts[1] + counts[2]
	require.Eventually(t, func() bool { return len(c.ReadAll(t, topic)) >= total }, time.Minute, 20*time.Millisecond)
	var stored [partitions]int
	for _, r := range c.ReadAll(t, topic) {
		require.Equal(t, fmt.Sprintf("%08d", stored[r.Partition]), string(r.Key))
		if offset, ok := reported[r.Partition][stored[r.Partition]]; ok {
			require.Equal(t, r.Offset, offset)
		}
		stored[r.Partition]++
	}
	assert.Equal(t, counts, stored)
}

func TestRecordsAreWrittenOnceAndInOrderThroughFaults(t *testing.T) {
	t.Parallel()
	run := func(t *testing.T, c *kafkatest.Cluster) {
		for seed, compression := range []string{"none", "snappy", "none", "zstd"} {
			sendThroughFaults(t, c, uint64(seed), config.Map{"compression.type": compression, "linger.ms": seed}, seed >= 2)
		}
	}
	kafkatest.Each(t, run)
	t.Run("three brokers", func(t *testing.T) { run(t, kafkatest.Embedded(t, kfake.NumBrokers(3))) })
}

// If the next record took the failed one's sequence number, the broker would drop it as a repeat.
func TestASequenceNumberInDoubtIsNotUsedAgain(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		ctx, topic, px := t.Context(), c.CreateTopic(t, "out", 1), kafkatest.NewProxy(t, c)
		var requests atomic.Int32
		px.Intercept(func(req *proxy.Request) proxy.Action {
			switch requests.Add(1) {
			case 1:
				return proxy.Action{Reply: proxy.Drop}
			case 2:
				return refusal(req, kerr.CorruptMessage, -1)
			}
			return proxy.Action{}
		}, kmsg.Produce)
		p := open(t, px.Addr(), nil, produce.Options{})
		require.ErrorIs(t, p.SendSync(ctx, batch(topic, 0, 0, 1)).Err, kerr.CorruptMessage)
		require.NoError(t, p.SendSync(ctx, batch(topic, 0, 1, 1)).Err)
		requireSequence(t, c, topic, 2)
	})
}

func TestWithNoGapsNoRecordOvertakesOneThatFailed(t *testing.T) {
	c := kafkatest.Embedded(t)
	ctx, topic, px := t.Context(), c.CreateTopic(t, "out", 1), kafkatest.NewProxy(t, c)
	p := open(t, px.Addr(), nil, produce.Options{NoGaps: true})
	require.NoError(t, p.SendSync(ctx, batch(topic, 0, 0, 1)).Err)
	mend := px.Intercept(func(req *proxy.Request) proxy.Action { return refusal(req, kerr.CorruptMessage, -1) }, kmsg.Produce)
	first := p.SendSync(ctx, batch(topic, 0, 1, 1)).Err
	require.ErrorIs(t, first, kerr.CorruptMessage)
	mend()
	assert.Same(t, first, p.SendSync(ctx, batch(topic, 0, 2, 1)).Err)
	requireSequence(t, c, topic, 1)
}

func TestAProducerThatWasForgottenInAPurgeStartsItsSequenceAfresh(t *testing.T) {
	c := kafkatest.Embedded(t)
	ctx, topic, px := t.Context(), c.CreateTopic(t, "out", 1), kafkatest.NewProxy(t, c)
	sequences := make(chan int32, 3)
	px.Intercept(func(req *proxy.Request) proxy.Action {
		var b kmsg.RecordBatch
		assert.NoError(t, b.ReadFrom(req.Body.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records))
		if sequences <- b.FirstSequence; b.FirstSequence > 0 {
			return refusal(req, kerr.UnknownProducerID, 2)
		}
		return refusal(req, &kerr.Error{}, 0) // a success at offset 0, since this broker would not forget
	}, kmsg.Produce)
	p := open(t, px.Addr(), nil, produce.Options{})
	require.NoError(t, p.SendSync(ctx, batch(topic, 0, 0, 2)).Err)
	require.NoError(t, p.SendSync(ctx, batch(topic, 0, 2, 1)).Err)
	assert.Equal(t, []int32{0, 2, 0}, []int32{<-sequences, <-sequences, <-sequences})
}

func TestAWholeBatchGetsTheChecksOfASend(t *testing.T) {
	c := kafkatest.Embedded(t)
	ctx, topic := t.Context(), c.CreateTopic(t, "out", 1, "max.message.bytes=60000")
	p := open(t, c.Addr(), nil, produce.Options{})
	require.NoError(t, p.SendSync(ctx, batch(topic, 0, 0, 1)).Err)
	require.NoError(t, p.SendBatch(ctx, whole(t, batch(topic, 0, 1, 1000)), nil), "it is over the topic's limit, and its records are not")
	require.NoError(t, p.Flush(ctx))
	requireSequence(t, c, topic, 1001)

	for code, spoil := range map[*kerr.Error]func(*record.Outgoing){
		kerr.MessageTooLarge:  func(r *record.Outgoing) { r.Value = make([]byte, 60000) },
		kerr.InvalidTimestamp: func(r *record.Outgoing) { r.Time = time.Now().UnixMicro() },
	} {
		recs := batch(topic, 0, 0, 400)
		spoil(&recs[123])
		var failure *produce.RecordError
		require.ErrorAs(t, p.SendBatch(ctx, whole(t, recs), nil), &failure)
		require.ErrorIs(t, failure, code)
		assert.True(t, failure.Culprit)
		assert.EqualValues(t, 123, failure.Origin.Offset)
	}
}
