package outage_test

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apache"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/streams"
)

// createPlaced creates a topic with the given replicas for each partition. The first of each leads it.
func (r *rig) createPlaced(base string, replicas ...[]int32) string {
	topic := kmsg.CreateTopicsRequestTopic{Topic: r.Name(base), NumPartitions: -1, ReplicationFactor: -1}
	topic.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "min.insync.replicas", Value: new(strconv.Itoa(min(len(replicas[0]), 2)))}}
	for partition, nodes := range replicas {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(partition), Replicas: nodes})
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = append(req.Topics, topic)
	resp, err := req.RequestWith(r.t.Context(), r.Client(r.t))
	require.NoError(r.t, err)
	require.NoError(r.t, kerr.ErrorForCode(resp.Topics[0].ErrorCode))
	return topic.Topic
}

// Node 1 leads the input, and node 3 is in the app's rack. Node 3 also has a replica that one
// partition of the output needs, and is killed while a transaction has written there.
func TestThreeRealBrokers(t *testing.T) {
	kafkatest.RequireOwnBrokers(t)
	t.Run("no leader", func(t *testing.T) { onThreeBrokers(t, apache.Current, []int32{3}, []int32{1}) })
	t.Run("no leader on the previous release", func(t *testing.T) { onThreeBrokers(t, apache.Previous, []int32{3}, []int32{1}) })
	t.Run("too few replicas", func(t *testing.T) { onThreeBrokers(t, apache.Current, []int32{1, 3}, []int32{1, 2}) })
}

func onThreeBrokers(t *testing.T, version string, outReplicas ...[]int32) {
	brokers := kafkatest.Apache(t, apache.Options{Nodes: 3, Version: version, Racks: true, Properties: map[string]string{
		"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
	}})
	r := newRig(t, kafkatest.At(t, brokers.Addr()), config.ExactlyOnceV2)
	in, out := r.createPlaced("in", []int32{1, 2, 3}, []int32{1, 2, 3}), r.createPlaced("out", outReplicas...)

	var fromLeader, fromRack atomic.Int32 // answers with records of the input
	r.proxy.Intercept(func(req *proxy.Request) proxy.Action {
		if !strings.HasSuffix(req.ClientID, "-consumer") || strings.HasSuffix(req.ClientID, "-restore-consumer") {
			return proxy.Action{}
		}
		return proxy.Action{OnReply: func(resp kmsg.Response) {
			for _, topic := range resp.(*kmsg.FetchResponse).Topics {
				for _, p := range topic.Partitions {
					if len(p.RecordBatches) > 0 && req.Broker == brokers.NodeAddr(3) {
						fromRack.Add(1)
					} else if len(p.RecordBatches) > 0 {
						fromLeader.Add(1)
					}
				}
			}
		}}
	}, kmsg.Fetch)

	b := streams.NewBuilder()
	streams.From(b, apptest.TextTopic(in)).GroupByKey().Count("counts").ToStream().To(apptest.CountTopic(out), byNumber)
	app := r.start(b, config.Map{config.ClientRack: "rack-3", config.TransactionTimeoutMs: 10_000}).AwaitRunning()
	const rounds = 10
	for offset := range int64(rounds) {
		r.put(in, 0, "v")
		r.put(in, 1, "v")
		r.awaitCommit(app, in, 1, offset+1)
	}
	r.awaitCount(app, out, 0, rounds)
	t.Logf("answers with records: %d from the app's rack, %d from the leader", fromRack.Load(), fromLeader.Load())
	require.Greater(t, fromRack.Load(), 4*fromLeader.Load())

	// The kill comes between a transaction's records and its end, which then waits for the lost partition.
	topics, err := kadm.NewClient(r.Client(t)).ListTopics(t.Context(), out)
	require.NoError(t, err)
	outID := [16]byte(topics[out].ID)
	killed := make(chan struct{})
	kill := sync.OnceFunc(func() {
		brokers.Kill(3)
		close(killed)
	})
	var written atomic.Bool
	r.proxy.Intercept(func(req *proxy.Request) proxy.Action {
		if req.Key == kmsg.EndTxn && written.Load() {
			kill()
		} else if sent, ok := req.Body.(*kmsg.ProduceRequest); ok {
			for _, topic := range sent.Topics {
				written.CompareAndSwap(false, (topic.Topic == out || topic.TopicID == outID) && topic.Partitions[0].Partition == 0)
			}
		}
		return proxy.Action{}
	}, kmsg.Produce, kmsg.EndTxn)
	r.put(in, 0, "v")
	<-killed
	r.put(in, 0, "v")
	before, began := fromLeader.Load(), time.Now()
	for range 2 {
		r.put(in, 1, "v")
	}
	r.awaitCount(app, out, 1, rounds+2)
	t.Logf("the healthy task's output came after %s", time.Since(began))
	assert.Greater(t, fromLeader.Load(), before, "fetches go back to the leader")
	app.AwaitLog("a task waits until its output can be written")
	if version == apache.Previous { // 4.4.0 ends the transaction without its marker for that partition.
		assert.Contains(t, app.Log.String(), "takes a new transactional id")
	}

	require.NoError(t, brokers.Restart(t.Context(), 3))
	apptest.AwaitCounts(t, r.Cluster, out, map[string]int64{"0": rounds + 2, "1": rounds + 2})
	before = fromRack.Load()
	app.Await("fetches to return to the app's rack", func() bool {
		r.put(in, 1, "v")
		return fromRack.Load() > before+2
	})
}
