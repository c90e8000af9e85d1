package fetch

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
)

// followed is a partition whose leader sends those who name a rack to its follower.
type followed struct {
	*kafkatest.Cluster
	topic, addr string
	// lie, if set, changes the follower's answers.
	lie atomic.Pointer[func(*kmsg.FetchResponseTopicPartition)]
	// These count the answers that had records, and the redirections.
	byLeader, byFollower, redirected atomic.Int32
}

func newFollowed(t *testing.T) *followed {
	f := &followed{Cluster: kafkatest.Embedded(t, kfake.NumBrokers(2))}
	f.topic = f.CreateTopic(t, "in", 1)
	follower := 1 - f.Fake.LeaderFor(f.topic, 0)
	f.Fake.SetFollowers(f.topic, 0, []int32{follower})
	px := kafkatest.NewProxy(t, f.Cluster)
	px.Intercept(func(req *proxy.Request) proxy.Action {
		return proxy.Action{OnReply: func(resp kmsg.Response) {
			for _, topic := range resp.(*kmsg.FetchResponse).Topics {
				answer, served := &topic.Partitions[0], &f.byLeader
				if req.Broker == f.Fake.ListenAddrs()[follower] {
					if served = &f.byFollower; f.lie.Load() != nil {
						(*f.lie.Load())(answer)
					}
				} else if req.Body.(*kmsg.FetchRequest).Rack == "near" {
					answer.PreferredReadReplica, answer.RecordBatches = follower, nil
					f.redirected.Add(1)
				}
				if len(answer.RecordBatches) > 0 {
					served.Add(1)
				}
			}
		}}
	}, kmsg.Fetch)
	f.addr = px.Addr()
	return f
}

func (f *followed) put(t *testing.T) { f.Produce(t, &kgo.Record{Topic: f.topic, Value: []byte("v")}) }

// follow returns a subscription that has read one record from the leader, and one from the follower.
func (f *followed) follow(t *testing.T, settings config.Map) *sink {
	f.put(t)
	settings["client.rack"] = "near"
	s := subscribe(newConsumer(t, f.addr, 1<<20, settings), f.topic, 0, 0, false)
	s.reach(t, 1)
	f.put(t)
	s.reach(t, 2)
	require.EqualValues(t, 1, f.byLeader.Load(), "the first answer is the leader's")
	require.EqualValues(t, 1, f.byFollower.Load())
	return s
}

func TestAFollowerProvesNothing(t *testing.T) {
	for name, lie := range map[string]func(*kmsg.FetchResponseTopicPartition){
		"out of range": func(a *kmsg.FetchResponseTopicPartition) {
			a.ErrorCode, a.RecordBatches = kerr.OffsetOutOfRange.Code, nil
		},
		"diverged": func(a *kmsg.FetchResponseTopicPartition) { a.DivergingEpoch.EndOffset, a.RecordBatches = 1, nil },
		"a gap":    func(a *kmsg.FetchResponseTopicPartition) { a.RecordBatches = nil },
		"a stale end": func(a *kmsg.FetchResponseTopicPartition) {
			a.HighWatermark, a.LastStableOffset, a.RecordBatches = 1, 1, nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFollowed(t)
			s := f.follow(t, config.Map{"metadata.max.age.ms": 1000})
			f.lie.Store(&lie)
			f.put(t)
			written := time.Now().UnixMilli()
			d, records := s.await(t, func(d Delivery) bool {
				assert.GreaterOrEqual(t, d.End, int64(2))
				assert.True(t, d.End == 3 || d.Asked <= written, "a stale end passes for a current one")
				return d.Next >= 3
			})
			require.NoError(t, d.Err)
			assert.Len(t, records, 3)
			assert.EqualValues(t, 2, f.byLeader.Load())
		})
	}
}

func TestALeadersChoiceExpires(t *testing.T) {
	t.Parallel()
	f := newFollowed(t)
	s := f.follow(t, config.Map{"metadata.max.age.ms": 1000})
	before := f.redirected.Load()
	require.Eventually(t, func() bool { return f.redirected.Load() > before }, testTimeout, 10*time.Millisecond)
	f.put(t)
	s.reach(t, 3)
	assert.EqualValues(t, 2, f.byFollower.Load())
}
