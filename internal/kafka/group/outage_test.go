package group

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apache"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
)

func TestShortOutageIsRiddenOut(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "in", 1)
		p := kafkatest.NewProxy(t, c)
		_, b := pair(t, c, via(p))
		id := b.Identity()
		p.Down()
		b.say("back")
		done := make(chan error, 1)
		go func() { done <- b.Commit(within(t), id, at(topic, 1)) }()
		time.Sleep(300 * time.Millisecond)
		p.Up()
		b.expect("back of 2")
		require.NotErrorIs(t, <-done, ErrLost)
		assert.Equal(t, id.MemberID, b.Identity().MemberID)
	})
}

func TestLostRepliesAreRiddenOut(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		p := kafkatest.NewProxy(t, c)
		_, b := pair(t, c, via(p))
		id := b.Identity()
		for _, key := range []kmsg.Key{kmsg.JoinGroup, kmsg.SyncGroup} {
			var calls atomic.Int32
			remove := p.Intercept(func(*proxy.Request) proxy.Action {
				if calls.Add(1) == 1 {
					return proxy.Action{Reply: proxy.Drop}
				}
				return proxy.Action{}
			}, key)
			b.say(key.Name())
			b.expect(key.Name() + " of 2")
			remove()
			assert.Greater(t, calls.Load(), int32(1))
		}
		assert.Equal(t, id.MemberID, b.Identity().MemberID)
	})
}

func TestNoCoordinatorForASessionIsLoss(t *testing.T) {
	for name, cut := range map[string]func(*kafkatest.Proxy){
		"refused": (*kafkatest.Proxy).Down,
		"silent":  func(p *kafkatest.Proxy) { p.Apply(proxy.Action{Request: proxy.Hang}) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := kafkatest.Embedded(t)
			p := kafkatest.NewProxy(t, c)
			a := start(t, c, "a", via(p), config.Map{"session.timeout.ms": 3000}).expect("a of 1")
			cut(p)
			a.Rejoin()
			err := a.ended()
			require.ErrorIs(t, err, ErrLost)
			require.ErrorContains(t, err, p.Addr())
			require.ErrorContains(t, err, "session.timeout.ms=3000")
		})
	}
}

// The join alone would wait for max.poll.interval.ms.
func TestSilentConnectionsAreReplacedInMidJoin(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		p := kafkatest.NewProxy(t, c)
		a := start(t, c, "a", via(p), config.Map{"session.timeout.ms": 9000}).expect("a of 1")
		var joinHangs, beatHangs atomic.Bool
		p.Intercept(func(r *proxy.Request) proxy.Action {
			if r.Key == kmsg.JoinGroup && !joinHangs.Swap(true) || r.Key == kmsg.Heartbeat && joinHangs.Load() && !beatHangs.Swap(true) {
				return proxy.Action{Request: proxy.Hang}
			}
			return proxy.Action{}
		})
		a.say("again")
		a.expect("again of 1")
	})
}

func TestCoordinatorMoves(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t, kfake.NumBrokers(3))
	topic := c.CreateTopic(t, "in", 1)
	a, b := pair(t, c)
	for i := range int64(3) {
		for from := c.Fake.CoordinatorFor(c.Name("group")); c.Fake.CoordinatorFor(c.Name("group")) == from; {
			c.Fake.RehashCoordinators()
		}
		require.NoError(t, a.Commit(within(t), a.Identity(), at(topic, i)))
		generation := a.Identity().Generation
		b.say(fmt.Sprint(i))
		b.expect(fmt.Sprint(i, " of 2"))
		_, err := a.AwaitNewer(within(t), generation)
		require.NoError(t, err)
	}
}

// The coordinator is also the only bootstrap server.
func TestCoordinatorIsKilled(t *testing.T) {
	cluster := kafkatest.Apache(t, apache.Options{Nodes: 3})
	c := kafkatest.At(t, cluster.Addr())
	topic := c.CreateTopic(t, "in", 1)
	a := start(t, c, "a").expect("a of 1")
	l, err := a.coordinator.connection(within(t))
	require.NoError(t, err)
	b := start(t, c, "b", config.Map{"bootstrap.servers": l.addr}).expect("b of 2")
	a.expect("a of 2")
	id := b.Identity()
	observer := adminOf(t, c)
	_, err = observer.AllCommitted(within(t), c.Name("group"), true)
	require.NoError(t, err)

	for node := 1; node <= 3; node++ {
		if cluster.NodeAddr(node) == l.addr {
			cluster.Kill(node)
		}
	}
	require.NoError(t, b.Commit(t.Context(), id, at(topic, 9)))
	got, err := observer.AllCommitted(within(t), c.Name("group"), true)
	require.NoError(t, err)
	assert.Equal(t, at(topic, 9), got)
	b.say("after")
	b.expect("after of 2")
	assert.Equal(t, Identity{MemberID: id.MemberID, Generation: id.Generation + 1}, b.Identity())
}
