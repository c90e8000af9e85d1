package produce_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/codes"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
)

// hideConfigs returns an address of c at which no topic's settings may be read.
func hideConfigs(t *testing.T, c *kafkatest.Cluster) string {
	px := kafkatest.NewProxy(t, c)
	px.Apply(proxy.Action{OnReply: func(resp kmsg.Response) {
		resp.(*kmsg.DescribeConfigsResponse).Resources[0].ErrorCode = kerr.TopicAuthorizationFailed.Code
	}}, kmsg.DescribeConfigs)
	return px.Addr()
}

// requireSequence waits until a topic has the keys of batch from 0 to n, once each and in order.
func requireSequence(t *testing.T, c *kafkatest.Cluster, topic string, n int) {
	t.Helper()
	require.Eventually(t, func() bool { return len(c.ReadAll(t, topic)) >= n }, time.Minute, 20*time.Millisecond)
	all := c.ReadAll(t, topic)
	require.Len(t, all, n)
	for i, r := range all {
		require.Equal(t, fmt.Sprintf("%08d", i), string(r.Key))
	}
}

func TestBatchesSplitToFitALimitThatCannotBeRead(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		for _, idempotent := range []bool{false, true} {
			const sends, size = 4, 250
			topic := c.CreateTopic(t, fmt.Sprint("out-", idempotent), 2, "max.message.bytes=8000")
			p := open(t, hideConfigs(t, c), config.Map{"enable.idempotence": idempotent, "linger.ms": 0, "compression.type": "none"}, produce.Options{})
			for i := range 2 * sends {
				require.NoError(t, p.Send(t.Context(), batch(topic, int32(i/sends), i*size, size), nil))
			}
			require.NoError(t, p.Flush(t.Context()))

			// Only a record that is too large by itself fails.
			three, failures := batch(topic, 1, 2*sends*size, 2), make(chan error, 3)
			three = slices.Insert(three, 1, record.Outgoing{TopicPartition: three[0].TopicPartition, Value: make([]byte, 9000), Time: -1})
			for i := range three {
				require.NoError(t, p.Send(t.Context(), three[i:i+1], func(r produce.Result) { failures <- r.Err }))
			}
			require.ErrorIs(t, errors.Join(<-failures, <-failures, <-failures), kerr.MessageTooLarge)
			requireSequence(t, c, topic, 2*sends*size+2)
		}
	})
}

// The limit may have been lowered since it was read. Batches are in flight behind the refused one.
func TestBatchesSplitUnderALimitThatIsLowerThanWasRead(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		const size = 1000
		ctx, topic, px := t.Context(), c.CreateTopic(t, "out", 1, "max.message.bytes=8000"), kafkatest.NewProxy(t, c)
		px.Apply(proxy.Action{OnReply: func(resp kmsg.Response) {
			configs := resp.(*kmsg.DescribeConfigsResponse).Resources[0].Configs
			for i := range configs {
				configs[i].Value = new("30000")
			}
		}}, kmsg.DescribeConfigs)
		px.Apply(proxy.Action{DelayReply: 5 * time.Millisecond}, kmsg.Produce)
		p := open(t, px.Addr(), config.Map{"compression.type": "none"}, produce.Options{})
		require.NoError(t, p.SendSync(ctx, batch(topic, 0, 0, 1)).Err)
		result := p.SendSync(ctx, batch(topic, 0, 1, size))
		require.NoError(t, result.Err)
		assert.EqualValues(t, size, result.LastOffset)
		requireSequence(t, c, topic, 1+size)
	})
}

// A topic with a compression.type of its own applies its limit afterwards, and random bytes grow.
func TestBatchesSplitWhenTheBrokersCompressionEnlargesThem(t *testing.T) {
	c := kafkatest.Kafka(t)
	topic := c.CreateTopic(t, "out", 1, "compression.type=snappy")
	p, recs, random := open(t, c.Addr(), nil, produce.Options{}), batch(topic, 0, 0, 400), rand.NewChaCha8([32]byte{})
	for i := range recs {
		recs[i].Value = make([]byte, 10465) // A hundred all but fill a batch.
		_, _ = random.Read(recs[i].Value)
	}
	require.NoError(t, p.SendSync(t.Context(), recs).Err)
	requireSequence(t, c, topic, len(recs))
}

func TestATransactionSurvivesASplit(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		const size = 500
		ctx, topic := t.Context(), c.CreateTopic(t, "out", 1, "max.message.bytes=8000")
		p := open(t, hideConfigs(t, c), config.Map{"compression.type": "none"}, produce.Options{TransactionalID: c.Name("txn")})
		require.NoError(t, p.Init(ctx))
		require.NoError(t, p.Begin())
		require.NoError(t, p.Send(ctx, batch(topic, 0, 0, size), func(r produce.Result) { assert.EqualValues(t, size-1, r.LastOffset) }))
		require.NoError(t, p.Commit(ctx))
		requireSequence(t, c, topic, size)
	})
}

func TestLostRecordsAreNotPassedOverInSilence(t *testing.T) {
	c := kafkatest.Embedded(t)
	ctx, topic := t.Context(), c.CreateTopic(t, "out", 1)
	p := open(t, c.Addr(), config.Map{"enable.idempotence": true}, produce.Options{})
	require.NoError(t, p.SendSync(ctx, batch(topic, 0, 0, 1)).Err)
	c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.OutOfOrderSequenceNumber, Count: 1})
	err := p.SendSync(ctx, batch(topic, 0, 1, 1)).Err
	require.ErrorContains(t, err, "has lost records that it had acknowledged")
	assert.True(t, codes.CallsFor(err, codes.RollBack))
	require.NoError(t, p.SendSync(ctx, batch(topic, 0, 1, 1)).Err, "the producer goes on")
	requireSequence(t, c, topic, 2)
}
