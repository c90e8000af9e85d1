package produce_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
)

func TestWithoutAcksRecordsFollowTheLeader(t *testing.T) {
	c := kafkatest.Embedded(t, kfake.NumBrokers(2))
	ctx, topic, px := t.Context(), c.CreateTopic(t, "out", 1), kafkatest.NewProxy(t, c)
	p := open(t, px.Addr(), config.Map{"acks": "0"}, produce.Options{})
	require.NoError(t, p.SendSync(ctx, batch(topic, 0, 0, 1)).Err)
	requireSequence(t, c, topic, 1)

	// Kafka refuses such a request by closing the connection. The embedded broker does not.
	former := c.Fake.LeaderFor(topic, 0)
	formerAddr := c.Fake.ListenAddrs()[former]
	require.NoError(t, c.Fake.MoveTopicPartition(topic, 0, 1-former))
	px.Intercept(func(req *proxy.Request) proxy.Action {
		if req.Broker == formerAddr {
			return proxy.Action{Request: proxy.Drop}
		}
		return proxy.Action{}
	}, kmsg.Produce)
	require.Eventually(t, func() bool {
		return p.SendSync(ctx, batch(topic, 0, 1, 1)).Err == nil && len(c.ReadAll(t, topic)) > 1
	}, 30*time.Second, 100*time.Millisecond)
}
