package group

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apache"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
)

func TestJoinDescribeAndLeave(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a := start(t, c, "a").expect("a of 1")
		first := a.Identity()
		b := start(t, c, "b").expect("b of 2")
		second, err := a.AwaitNewer(within(t), first.Generation)
		require.NoError(t, err)
		assert.Equal(t, Identity{MemberID: first.MemberID, Generation: b.Identity().Generation}, second)
		a.mu.Lock()
		assert.Equal(t, []Peer{
			{MemberID: first.MemberID, Generation: first.Generation, Report: Report{
				Topics: []string{"in"}, Owned: []record.TopicPartition{{Topic: "in"}}, UserData: []byte("a"),
			}},
			{MemberID: b.Identity().MemberID, Generation: -1, Report: Report{Topics: []string{"in"}, UserData: []byte("b")}},
		}, a.peers)
		a.mu.Unlock()

		g := awaitGroup(t, c, admin.StateStable, 2)
		assert.Equal(t, Protocol, g.Protocol)
		assert.Equal(t, "b", string(g.Members[1].Subscription))
		assert.Equal(t, "b of 2", string(g.Members[1].Assignment))
		assert.Equal(t, []record.TopicPartition{{Topic: "in", Partition: 1}}, g.Members[1].Partitions)

		a.stop()
		require.NoError(t, a.ended())
		_, err = a.AwaitNewer(within(t), second.Generation)
		require.ErrorIs(t, err, ErrStopped)
		require.NoError(t, a.Leave(within(t)))
		require.NoError(t, a.Leave(within(t)), "leaving twice")
		b.expect("b of 1")
		require.ErrorContains(t, a.Run(within(t)), "only once")
	})
}

func TestKafkasToolDescribesTheGroup(t *testing.T) {
	c := kafkatest.Kafka(t)
	pair(t, c)
	out, err := apache.Java(t.Context(), "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
		"--bootstrap-server", c.Addr(), "--describe", "--group", c.Name("group"), "--members", "--verbose").CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), "in:0")
	assert.Contains(t, string(out), "in:1")
}

func TestFollowerRejoinWithTheSameReportRebalances(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a, b := pair(t, c)
		for range 3 {
			generation := b.Identity().Generation
			b.Rejoin()
			for _, p := range []*player{a, b} {
				_, err := p.AwaitNewer(within(t), generation)
				require.NoError(t, err)
			}
		}
	})
}

func TestRejoinDuringARebalanceIsNotLost(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a, b := pair(t, c)
		release := a.hold("balance")
		b.say("early")
		a.awaitHeld("balance")
		b.say("late")
		release()
		b.expect("late of 2")
	})
}

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestASlowJoinSaysWhy(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a := start(t, c, "a").expect("a of 1")
		release := a.hold("report")
		log := make(logLines, 100)
		b := newPlayer(t, c, "b")
		b.log, b.slowJoin = slog.New(slog.NewTextHandler(log, nil)), 50*time.Millisecond
		b.run()
		eventually(t, "the log", func() bool { return len(log) > 0 && strings.Contains(<-log, "waiting to join the group") })
		release()
		b.expect("b of 2")
	})
}

func TestInterruptedRebalanceLosesNothing(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a, b := pair(t, c)
		before := b.Identity()
		release := a.hold("balance")
		b.Rejoin()
		a.awaitHeld("balance")
		start(t, c, "c")
		awaitGroup(t, c, "PreparingRebalance", 3)
		release()
		a.expect("a of 3")
		b.expect("b of 3")
		assert.Equal(t, Identity{MemberID: before.MemberID, Generation: before.Generation + 2}, b.Identity())
	})
}

func TestHeartbeatsGoOnWhileTheHandlerWorks(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		p := kafkatest.NewProxy(t, c)
		a := start(t, c, "a", via(p)).expect("a of 1")
		release := a.hold("balance")
		a.say("slow")
		a.awaitHeld("balance")
		before := p.Count(kmsg.Heartbeat)
		eventually(t, "heartbeats", func() bool { return p.Count(kmsg.Heartbeat) > before+3 })
		release()
		a.expect("slow of 1")
	})
}

func TestEvictionIsReported(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.CreateTopic(t, "in", 1)
		_, b := pair(t, c)
		evict(t, c, b)
		require.ErrorIs(t, b.ended(), ErrLost)
		require.ErrorIs(t, b.Commit(within(t), b.Identity(), at(topic, 1)), ErrLost)
		_, err := b.AwaitNewer(within(t), -1)
		require.ErrorIs(t, err, ErrLost)
		require.NoError(t, b.Leave(within(t)))
	})
}

func TestEvictionJustBeforeAJoinIsReported(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a, b := pair(t, c)
		release := b.hold("report")
		b.Rejoin()
		b.awaitHeld("report")
		evict(t, c, b)
		a.expect("a of 1")
		release()
		require.ErrorIs(t, b.ended(), ErrLost)
		assert.Equal(t, []string{"b of 2"}, b.history())
	})
}

// Kafka keeps a static member that misses a rebalance, and assigns by its old report.
func TestMissedGenerationIsReported(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		quick := config.Map{"max.poll.interval.ms": 2000}
		a := start(t, c, "a", quick).expect("a of 1")
		b := start(t, c, "b", quick, config.Map{"group.instance.id": "b"}).expect("b of 2")
		a.expect("a of 2")
		release := b.hold("report")
		generation := a.Identity().Generation
		a.Rejoin()
		_, err := a.AwaitNewer(within(t), generation)
		require.NoError(t, err)
		release()
		require.ErrorIs(t, b.ended(), ErrLost)
	})
}

func TestRestartedStaticMemberForcesARebalance(t *testing.T) {
	for _, role := range []string{"leader", "follower"} {
		t.Run(role, func(t *testing.T) {
			each(t, func(t *testing.T, c *kafkatest.Cluster) {
				players := map[string]*player{}
				players["leader"] = start(t, c, "leader", config.Map{"group.instance.id": "leader"}).expect("leader of 1")
				players["follower"] = start(t, c, "follower", config.Map{"group.instance.id": "follower"}).expect("follower of 2")
				players["leader"].expect("leader of 2")

				old := players[role]
				old.stop()
				require.NoError(t, old.ended())
				require.NoError(t, old.Leave(within(t)))
				awaitGroup(t, c, admin.StateStable, 2)

				again := start(t, c, "again", config.Map{"group.instance.id": role}).expect("again of 2")
				assert.Equal(t, []string{"again of 2"}, again.history())
				assert.Greater(t, again.Identity().Generation, old.Identity().Generation)
				assert.Equal(t, role, again.Identity().InstanceID)
			})
		})
	}
}

func TestSecondProcessWithTheSameInstanceIDIsFatalToTheFirst(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		static := config.Map{"group.instance.id": "pod-0"}
		first := start(t, c, "first", static).expect("first of 1")
		start(t, c, "second", static).expect("second of 1")
		err := first.ended()
		require.ErrorIs(t, err, kerr.FencedInstanceID)
		require.NotErrorIs(t, err, ErrLost)
		require.ErrorContains(t, err, `group.instance.id "pod-0"`)
	})
}

func TestOtherClientsInTheGroupAreFatal(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		c.Client(t, kgo.ConsumerGroup(c.Name("group")), kgo.ConsumeTopics(c.CreateTopic(t, "in", 1)))
		awaitGroup(t, c, admin.StateStable, 1)
		err := start(t, c, "a").ended()
		require.ErrorContains(t, err, "not Freshet")
		require.NotErrorIs(t, err, ErrLost)
	})
}

// Kafka lets a classic member into a group of the newer protocol, and assigns to it itself.
func TestNewProtocolConsumersInTheGroupAreFatal(t *testing.T) {
	c := kafkatest.Kafka(t)
	c.Client(t, kgo.ConsumerGroup(c.Name("group")), kgo.ConsumeTopics(c.CreateTopic(t, "in", 1)), kgo.ServerSideBalancer())
	awaitGroup(t, c, admin.StateStable, 0)
	a := start(t, c, "a")
	require.ErrorContains(t, a.ended(), "not Freshet")
	assert.Empty(t, a.history())
}

func TestBalanceErrorEndsRun(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a := newPlayer(t, c, "a")
		a.balanced = errors.Join(assert.AnError, kerr.RebalanceInProgress)
		require.ErrorIs(t, a.run().ended(), assert.AnError)
	})
}

func TestLeaveInTheMiddleOfTheFirstJoin(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a := start(t, c, "a").expect("a of 1")
		release := a.hold("report")
		b := start(t, c, "b")
		awaitGroup(t, c, "PreparingRebalance", 2)
		b.stop()
		require.NoError(t, b.ended())
		require.NoError(t, b.Leave(within(t)))
		awaitGroup(t, c, "PreparingRebalance", 1)
		a.say("alone")
		release()
		a.expect("alone of 1")
	})
}

func TestLeaveWhileTheAssignmentIsOnItsWay(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a := start(t, c, "a").expect("a of 1")
		release, p := a.hold("balance"), kafkatest.NewProxy(t, c)
		b := start(t, c, "b", via(p))
		require.Eventually(t, func() bool { return p.Count(kmsg.SyncGroup) > 0 }, time.Minute, 5*time.Millisecond)
		b.stop()
		time.AfterFunc(50*time.Millisecond, release)
		require.NoError(t, b.Leave(within(t)))
		a.say("alone")
		a.expect("alone of 1")
	})
}

// An ID that was handed out and never used would hold up the next rebalance for a session timeout.
func TestLeaveWhileTheMemberIDIsOnItsWay(t *testing.T) {
	each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a := start(t, c, "a").expect("a of 1")
		p := kafkatest.NewProxy(t, c)
		b := newPlayer(t, c, "b", via(p))
		p.Apply(proxy.Action{OnReply: func(kmsg.Response) { b.end(ErrStopped) }}, kmsg.JoinGroup)
		require.NoError(t, b.run().ended())
		require.NoError(t, b.Leave(within(t)))
		assert.Equal(t, 1, p.Count(kmsg.LeaveGroup))
		a.say("alone")
		a.expect("alone of 1")
	})
}

func FuzzWire(f *testing.F) {
	f.Add(encodeReport(Report{Topics: []string{"t"}, Owned: []record.TopicPartition{{Topic: "t"}}, UserData: []byte("u")}, 3, token{1}))
	f.Add(encodeAssignment(Assignment{Partitions: []record.TopicPartition{{Topic: "t"}}, UserData: []byte("u")}, token{1}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if peer, asked, err := decodePeer(kmsg.JoinGroupResponseMember{ProtocolMetadata: data}); err == nil {
			again, echoed, err := decodePeer(kmsg.JoinGroupResponseMember{ProtocolMetadata: encodeReport(peer.Report, peer.Generation, asked)})
			require.NoError(t, err)
			require.Equal(t, asked, echoed)
			require.ElementsMatch(t, peer.Owned, again.Owned)
		}
		if a, ok := decodeAssignment(data, token{1}); ok {
			_, ok = decodeAssignment(encodeAssignment(a, token{2}), token{1})
			require.False(t, ok)
		}
	})
}
