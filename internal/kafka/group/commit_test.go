package group

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
)

func TestCommitIsFenced(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "in", 1)
		a := newPlayer(t, c, "a")
		require.ErrorIs(t, a.Commit(within(t), a.Identity(), at(topic, 1)), ErrLost, "before any assignment")
		old := a.run().expect("a of 1").Identity()
		require.NoError(t, a.Commit(within(t), old, at(topic, 2)))

		a.Rejoin()
		id, err := a.AwaitNewer(within(t), old.Generation)
		require.NoError(t, err)
		assert.ErrorIs(t, a.Commit(within(t), old, at(topic, 3)), kerr.IllegalGeneration)
		require.ErrorIs(t, a.Commit(within(t), Identity{MemberID: "stranger", Generation: id.Generation}, at(topic, 4)), ErrLost)
		assert.Equal(t, at(topic, 2), committed(t, c, at(topic, 0)))

		a.stop()
		require.NoError(t, a.ended())
		require.NoError(t, a.Commit(within(t), id, at(topic, 5)), "the last commit comes after Run")
		assert.Equal(t, at(topic, 5), committed(t, c, at(topic, 0)))
	})
}

func TestCommitPassesABlockedJoin(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "in", 1)
		a, b := pair(t, c)
		releaseReport, releaseBalance := a.hold("report"), a.hold("balance")
		b.say("later")
		awaitGroup(t, c, "PreparingRebalance", 2)
		id := b.Identity()
		require.NoError(t, b.Commit(within(t), id, at(topic, 7)))
		assert.Equal(t, at(topic, 7), committed(t, c, at(topic, 0)))

		releaseReport()
		a.awaitHeld("balance")
		id.Generation++
		assert.ErrorIs(t, b.Commit(within(t), id, at(topic, 8)), kerr.RebalanceInProgress)
		releaseBalance()
		b.expect("later of 2")
	})
}

func TestCommitRetriesOnlyWhatMayPass(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "in", 1)
		p := kafkatest.NewProxy(t, c)
		a := start(t, c, "a", via(p)).expect("a of 1")
		script := []*kerr.Error{kerr.CoordinatorLoadInProgress, kerr.NotCoordinator, kerr.RequestTimedOut, nil, kerr.OffsetMetadataTooLarge}
		var calls atomic.Int32
		p.Intercept(func(r *proxy.Request) proxy.Action {
			code := script[calls.Add(1)-1]
			resp, ok := r.Body.ResponseKind().(*kmsg.OffsetCommitResponse)
			if !ok || code == nil {
				return proxy.Action{}
			}
			resp.Topics = []kmsg.OffsetCommitResponseTopic{{Topic: topic, Partitions: []kmsg.OffsetCommitResponseTopicPartition{{ErrorCode: code.Code}}}}
			return proxy.Action{Answer: resp}
		}, kmsg.OffsetCommit)

		require.NoError(t, a.Commit(within(t), a.Identity(), at(topic, 1)))
		assert.Equal(t, at(topic, 1), committed(t, c, at(topic, 0)))
		err := a.Commit(within(t), a.Identity(), at(topic, 2))
		require.ErrorIs(t, err, kerr.OffsetMetadataTooLarge)
		require.ErrorContains(t, err, topic+"/0")
	})
}
