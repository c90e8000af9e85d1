package outage_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/streams"
)

// takeLeader makes partition 0 look as it does while all its replicas are down, until restore is called.
func (r *rig) takeLeader(topic string) (restore func()) {
	id, notLeader := r.Fake.TopicInfo(topic).TopicID, kerr.NotLeaderForPartition
	fault := r.Fake.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets}, Topic: topic, Partitions: []int32{0}, Err: notLeader, Count: -1,
	})
	remove := r.proxy.Apply(proxy.Action{OnReply: func(resp kmsg.Response) {
		switch resp := resp.(type) {
		case *kmsg.MetadataResponse:
			for _, t := range resp.Topics {
				for i := range t.Partitions {
					if p := &t.Partitions[i]; t.TopicID == id && p.Partition == 0 {
						p.Leader, p.ErrorCode = -1, kerr.LeaderNotAvailable.Code
					}
				}
			}
		case *kmsg.ProduceResponse:
			for _, t := range resp.Topics {
				for i := range t.Partitions {
					t.Partitions[i].CurrentLeader.Default()
				}
			}
		}
	}}, kmsg.Metadata, kmsg.Produce)
	return func() {
		fault.Remove()
		remove()
	}
}

// byNumber puts a record in the partition that its key names.
var byNumber = streams.PartitionBy(func(key string, _ int32) int32 { return int32(key[0] - '0') })

// The task of partition 0 needs the partition that is down, and that of partition 1 does not.
func TestAPartitionWithNoLeaderStallsOnlyTheTasksThatNeedIt(t *testing.T) {
	t.Parallel()
	for _, down := range []string{"in", "out", "shuffle-repartition", "counts-changelog"} {
		t.Run(down, func(t *testing.T) {
			eachGuarantee(t, func(t *testing.T, r *rig) {
				in, out, b := r.CreateTopic(t, "in", 2), r.CreateTopic(t, "out", 2), streams.NewBuilder()
				streams.From(b, apptest.TextTopic(in)).Repartition("shuffle", byNumber).GroupByKey().Count("counts").ToStream().To(apptest.CountTopic(out), byNumber)
				app := r.start(b, config.Map{config.NumStreamThreads: 1})
				r.put(in, 0, "before")
				r.put(in, 1, "before")
				shuffle, topic := r.Name("app")+"-shuffle-repartition", r.Name(down)
				r.awaitCommit(app, shuffle, 0, 1)
				r.awaitCommit(app, shuffle, 1, 1)

				if strings.Contains(down, "-") {
					topic = r.Name("app") + "-" + down
				}
				restore := r.takeLeader(topic)
				if down != "in" {
					r.put(in, 0, "during")
					app.AwaitLog(topic + "/0 has no leader")
				}
				r.put(in, 1, "during")
				r.awaitCount(app, out, 1, 2)

				restore()
				if down == "in" {
					r.put(in, 0, "afterwards")
				}
				r.awaitCount(app, out, 0, 2)
				if r.guarantee == config.ExactlyOnceV2 {
					app.Stop()
					apptest.AwaitCounts(t, r.Cluster, out, map[string]int64{"0": 2, "1": 2})
				}
			})
		})
	}
}

func TestAPartitionWithTooFewReplicasStallsOnlyItsWriters(t *testing.T) {
	eachGuarantee(t, func(t *testing.T, r *rig) {
		in, out := r.CreateTopic(t, "in", 2), r.CreateTopic(t, "out", 1)
		app := r.start(counting(in, out), config.Map{"topic.min.insync.replicas": 2}).AwaitRunning()
		changelog := r.Name("app") + "-counts-changelog"
		fault := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: changelog, Partitions: []int32{0}, Err: kerr.NotEnoughReplicas, Count: -1})
		remove := r.proxy.Apply(proxy.Action{OnReply: func(resp kmsg.Response) {
			for _, topic := range resp.(*kmsg.MetadataResponse).Topics {
				for i := range topic.Partitions {
					if p := &topic.Partitions[i]; *topic.Topic == changelog && p.Partition == 0 {
						p.Replicas = append(p.Replicas, 7, 8)
					}
				}
			}
		}}, kmsg.Metadata)
		r.put(in, 0, "during")
		app.AwaitLog(`task=0_0 cause="` + changelog + "/0 has too few replicas in sync: 1, where min.insync.replicas=2")
		r.put(in, 1, "during")
		r.awaitCommit(app, in, 1, 1)

		fault.Remove()
		remove()
		r.awaitCommit(app, in, 0, 1)
		apptest.AwaitCounts(t, r.Cluster, out, map[string]int64{"0": 1, "1": 1})
	})
}

// awaitCount waits until a partition of a topic shows that count at least. Other partitions may be down.
func (r *rig) awaitCount(app *apptest.Instance, topic string, partition int32, count uint64) {
	r.t.Helper()
	client := r.Client(r.t, kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().At(0)}}))
	defer client.PauseFetchTopics(topic)
	app.Await(fmt.Sprintf("a count of %d in %s/%d", count, topic, partition), func() bool {
		return slices.ContainsFunc(client.PollFetches(nil).Records(), func(r *kgo.Record) bool { //nolint:staticcheck // A nil context does not wait.
			return binary.BigEndian.Uint64(r.Value) >= count
		})
	})
}

func TestAnInstanceJoinsWhileAChangelogHasNoLeader(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Embedded(t), config.ExactlyOnceV2)
	in, out := r.CreateTopic(t, "in", 2), r.CreateTopic(t, "out", 1)
	first := r.start(counting(in, out))
	r.put(in, 0, "before")
	r.awaitCommit(first, in, 0, 1)

	restore := r.takeLeader(r.Name("app") + "-counts-changelog")
	second := r.start(counting(in, out))
	second.AwaitLog("tasks assigned")
	r.put(in, 1, "during")
	r.awaitCommit(first, in, 1, 1)
	assert.NotContains(t, second.Log.String(), "active=[0_0]", "a task stays with its state")

	restore()
	r.put(in, 0, "afterwards")
	apptest.AwaitCounts(t, r.Cluster, out, map[string]int64{"0": 2, "1": 1})
	assert.NotContains(t, first.Log.String()+second.Log.String(), "going back to the last commit")
}

// Each stream's windows close by probes. Those of one must not wait for the other's input, and the
// other's must: it has a record that is yet to be counted.
func TestAnInputWithNoLeaderHoldsOnlyItsOwnWatermark(t *testing.T) {
	t.Parallel()
	r, b := newRig(t, kafkatest.Embedded(t), config.ExactlyOnceV2), streams.NewBuilder()
	for _, name := range []string{"well", "ill"} {
		in, out := r.CreateTopic(t, name, 2), r.CreateTopic(t, name+"-out", 1)
		grouped := streams.From(b, apptest.TextTopic(in)).Repartition(name).GroupByKey()
		counts := streams.Final(streams.WindowBy(grouped, streams.Tumbling(time.Second, 0)).Count(name))
		streams.Map(counts, func(k streams.Windowed[string], n int64) (string, int64, error) { return k.Key, n, nil }).To(apptest.CountTopic(out))
		for partition := range int32(2) {
			for _, at := range []int64{100, 5000} {
				r.ProduceAt(t, &kgo.Record{Topic: in, Partition: partition, Key: []byte("k"), Value: []byte("v"), Timestamp: time.UnixMilli(at)})
			}
		}
	}
	restore := r.takeLeader(r.Name("ill"))
	app := r.start(b)
	apptest.AwaitCounts(t, r.Cluster, r.Name("well-out"), map[string]int64{"k": 2})
	r.awaitCommit(app, r.Name("ill"), 1, 2)
	assert.Empty(t, r.ReadAll(t, r.Name("ill-out")))
	restore()
	apptest.AwaitCounts(t, r.Cluster, r.Name("ill-out"), map[string]int64{"k": 2})
}

func TestATransactionThatCannotEndDoesNotKeepTheAppFromStarting(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Embedded(t), config.ExactlyOnceV2)
	in, out := r.CreateTopic(t, "in", 1), r.CreateTopic(t, "out", 1)
	r.takeLeader(r.CreateTopic(t, "written-earlier", 1))
	var held atomic.Pointer[string]
	r.proxy.Intercept(func(req *proxy.Request) proxy.Action {
		id := req.Body.(*kmsg.InitProducerIDRequest).TransactionalID
		if held.CompareAndSwap(nil, id); *id != *held.Load() {
			return proxy.Action{}
		}
		answer := req.Body.ResponseKind().(*kmsg.InitProducerIDResponse)
		answer.ErrorCode = kerr.ConcurrentTransactions.Code
		return proxy.Action{Answer: answer}
	}, kmsg.InitProducerID)
	r.put(in, 0, "v")
	r.awaitCommit(r.start(counting(in, out)), in, 0, 1)
}
