package kafkatest_test

import (
	"context"
	"fmt"
	"net"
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

	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
)

func once(p *kafkatest.Proxy, key kmsg.Key, a proxy.Action) {
	var used atomic.Bool
	p.Intercept(func(*proxy.Request) proxy.Action {
		if used.Swap(true) {
			return proxy.Action{}
		}
		return a
	}, key)
}

func TestClientsNeverGoAroundTheProxy(t *testing.T) {
	check := func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "t", 6)
		p := kafkatest.NewProxy(t, c)
		var dialed, brokers sync.Map
		p.Intercept(func(r *proxy.Request) proxy.Action {
			brokers.Store(r.Broker, true)
			return proxy.Action{}
		})
		client := kafkatest.At(t, p.Addr()).Client(t,
			kgo.ConsumerGroup(c.Name("g")), kgo.ConsumeTopics(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
			kgo.Dialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
				dialed.Store(addr, true)
				return new(net.Dialer).DialContext(ctx, network, addr)
			}))
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		for i := range int32(6) {
			if c.Fake != nil { // the client learns of the move from a produce or fetch response
				require.NoError(t, c.Fake.MoveTopicPartition(topic, i, i%3))
			}
			require.NoError(t, client.ProduceSync(ctx, record(topic, i, "v")).FirstErr())
		}
		for read := 0; read < 6; {
			read += client.PollFetches(ctx).NumRecords()
			require.NoError(t, ctx.Err())
		}

		direct := strings.Split(c.Addr(), ",")
		if c.Fake != nil {
			direct = c.Fake.ListenAddrs()
		}
		for _, addr := range direct {
			_, around := dialed.Load(addr)
			_, through := brokers.Load(addr)
			assert.False(t, around, addr)
			assert.True(t, through, addr)
		}
		assert.Positive(t, p.Count(kmsg.JoinGroup))
	}
	t.Run("three embedded nodes", func(t *testing.T) { check(t, kafkatest.Embedded(t, kfake.NumBrokers(3))) })
	t.Run("kafka", func(t *testing.T) { check(t, kafkatest.Kafka(t)) })
}

// Without idempotence, a retry repeats a record exactly when its first try arrived.
func TestProxyLosesRequestsOrReplies(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		for name, tc := range map[string]struct {
			action proxy.Action
			copies int
		}{
			"drop request": {proxy.Action{Request: proxy.Drop}, 1},
			"drop reply":   {proxy.Action{Reply: proxy.Drop}, 2},
		} {
			topic := c.CreateTopic(t, strings.ReplaceAll(name, " ", "-"), 1)
			p := kafkatest.NewProxy(t, c)
			client := kafkatest.At(t, p.Addr()).Client(t, kgo.DisableIdempotentWrite())
			require.NoError(t, client.ProduceSync(t.Context(), record(topic, 0, "first")).FirstErr())
			once(p, kmsg.Produce, tc.action)
			require.NoError(t, client.ProduceSync(t.Context(), record(topic, 0, "v")).FirstErr())
			assert.Len(t, c.ReadAll(t, topic), 1+tc.copies, name)
			assert.Equal(t, 3, p.Count(kmsg.Produce), name)
		}
	})
}

func TestProxyWithholdsACommitsReply(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "t", 1)
		p := kafkatest.NewProxy(t, c)
		p.Apply(proxy.Action{Reply: proxy.Hang}, kmsg.EndTxn)
		client := kafkatest.At(t, p.Addr()).Client(t, kgo.TransactionalID(c.Name("txn")))
		require.NoError(t, client.BeginTransaction())
		require.NoError(t, client.ProduceSync(t.Context(), record(topic, 0, "v")).FirstErr())

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ended := make(chan error, 1)
		go func() { ended <- client.EndTransaction(ctx, kgo.TryCommit) }()
		require.Eventually(t, func() bool { return len(c.ReadAll(t, topic)) == 1 }, time.Minute, 50*time.Millisecond)
		cancel()
		assert.Error(t, <-ended)
	})
}

func TestProxyAnswersEditsAndHangs(t *testing.T) {
	c := kafkatest.Embedded(t)
	p := kafkatest.NewProxy(t, c)
	node := kafkatest.At(t, p.Addr()).Client(t).SeedBrokers()[0]
	list := func(ctx context.Context) error {
		resp, err := kmsg.NewPtrListGroupsRequest().RequestWith(ctx, node)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	}
	refuse := func(r kmsg.Response) { r.(*kmsg.ListGroupsResponse).ErrorCode = kerr.NotCoordinator.Code }
	var atBroker atomic.Int32
	c.Fake.ControlKey(int16(kmsg.ListGroups), func(kmsg.Request) (kmsg.Response, error, bool) {
		atBroker.Add(1)
		return nil, nil, false
	})

	remove := p.Intercept(func(r *proxy.Request) proxy.Action {
		answer := r.Body.ResponseKind()
		refuse(answer)
		return proxy.Action{Answer: answer}
	}, kmsg.ListGroups)
	assert.ErrorIs(t, list(t.Context()), kerr.NotCoordinator)
	remove()
	once(p, kmsg.ListGroups, proxy.Action{OnReply: refuse})
	assert.ErrorIs(t, list(t.Context()), kerr.NotCoordinator)
	assert.NoError(t, list(t.Context()))

	p.Apply(proxy.Action{Request: proxy.Hang})
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, list(ctx), context.DeadlineExceeded)
	assert.EqualValues(t, 2, atBroker.Load())
}

func TestProxySlowsTraffic(t *testing.T) {
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "t", 1)
	const wait = 200 * time.Millisecond
	for i, slow := range []func(*kafkatest.Proxy){
		func(p *kafkatest.Proxy) { p.Apply(proxy.Action{DelayRequest: wait}, kmsg.Produce) },
		func(p *kafkatest.Proxy) { p.Apply(proxy.Action{DelayReply: wait}, kmsg.Produce) },
		func(p *kafkatest.Proxy) { p.Throttle(100_000) },
	} {
		p := kafkatest.NewProxy(t, c)
		slow(p)
		start := time.Now()
		kafkatest.At(t, p.Addr()).Produce(t, record(topic, 0, fmt.Sprintf("%20000d", i)))
		assert.GreaterOrEqual(t, time.Since(start), wait, "case %d", i)
	}
}

func TestProxyGoesDownAndUp(t *testing.T) {
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "t", 1)
	p := kafkatest.NewProxy(t, c)
	client := kafkatest.At(t, p.Addr()).Client(t)
	require.NoError(t, client.ProduceSync(t.Context(), record(topic, 0, "before")).FirstErr())

	p.Down()
	_, err := net.Dial("tcp", p.Addr())
	require.Error(t, err)
	p.Up()
	require.NoError(t, client.ProduceSync(t.Context(), record(topic, 0, "after")).FirstErr())
	assert.Equal(t, []string{"before", "after"}, values(t, c, topic))

	// Requests that get no reply must not shift the pairing of those that do.
	silent := kafkatest.At(t, p.Addr()).Client(t, kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.NoAck()))
	for range 300 {
		require.NoError(t, silent.ProduceSync(t.Context(), record(topic, 0, "v")).FirstErr())
	}
	require.Eventually(t, func() bool { return len(c.ReadAll(t, topic)) == 302 }, time.Minute, 20*time.Millisecond)
}
