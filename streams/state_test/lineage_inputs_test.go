package state_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/streams"
)

// inputCounter counts one key, and so shows any record that is skipped or processed twice.
type inputCounter struct {
	t       *testing.T
	c       *kafkatest.Cluster
	admin   *kadm.Client
	in, out string
}

func newInputCounter(t *testing.T, c *kafkatest.Cluster, configs ...string) *inputCounter {
	return &inputCounter{t, c, kadm.NewClient(c.Client(t)), c.CreateTopic(t, "in", 1, configs...), c.CreateTopic(t, "out", 1)}
}

func (n *inputCounter) instance(extras ...any) *apptest.Instance {
	b := streams.NewBuilder()
	streams.From(b, apptest.TextTopic(n.in)).GroupByKey().Count("counts").To(apptest.CountTopic(n.out))
	return apptest.New(n.t, n.c, apptest.Build(n.t, b), extras...)
}

func (n *inputCounter) send(records int) {
	pairs := make([]string, records)
	for i := range pairs {
		pairs[i] = fmt.Sprint("k=", i)
	}
	n.c.Produce(n.t, apptest.Records(n.in, pairs...)...)
}

func (n *inputCounter) count() int64 { return apptest.Counts(n.t, n.c, n.out)["k"] }

func (n *inputCounter) awaitCount(in *apptest.Instance, want int64) {
	n.t.Helper()
	in.Await(fmt.Sprint("a count of ", want), func() bool { return n.count() >= want })
	require.Equal(n.t, want, n.count())
}

func (n *inputCounter) lastCommit() kadm.Offset {
	commits, err := n.admin.FetchOffsets(kadm.RequireStable(n.t.Context()), n.c.Name("app"))
	require.NoError(n.t, err)
	return commits[n.in][0].Offset
}

func (n *inputCounter) setCommit(o kadm.Offset) {
	o.TopicID = kadm.TopicID{}
	require.NoError(n.t, kadm.NewClient(n.c.Client(n.t)).CommitAllOffsets(n.t.Context(), n.c.Name("app"), kadm.Offsets{n.in: {0: o}}))
}

func TestEmptyAnswersSkipNoInput(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	n, p := newInputCounter(t, c), kafkatest.NewProxy(t, c)
	n.send(100)
	heal := editFetches(t, c, p, n.in, func(_ kmsg.FetchRequestTopicPartition, a *kmsg.FetchResponseTopicPartition) { a.RecordBatches = nil })
	app := n.instance(viaProxy(p)).StartToEnd()
	app.AwaitLog("answers with no records")
	assert.Zero(t, n.lastCommit().At)
	heal()
	require.NoError(t, app.Wait())
	assert.EqualValues(t, 100, n.count())
}

func TestStaleEndsEndNoBoundedRunAndCloseNoWindow(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in, out, p, b := c.CreateTopic(t, "in", 2), c.CreateTopic(t, "out", 1), kafkatest.NewProxy(t, c), streams.NewBuilder()
		want, began := map[string]int64{}, time.Now().Add(-time.Hour).Truncate(time.Minute)
		var records []*kgo.Record
		for i := range 2 * 30 {
			at := began.Add(time.Duration(i/2) * time.Minute)
			records, want[fmt.Sprint(at.Unix())] = append(records, &kgo.Record{Topic: in, Partition: int32(i % 2), Value: []byte("w"), Timestamp: at}), 2
		}
		c.ProduceAt(t, records...)
		words := streams.GroupBy(streams.From(b, apptest.TextTopic(in)), func(_, v string) string { return v })
		counts := streams.WindowBy(words, streams.Tumbling(time.Minute, 0)).Count("counts").ToStream()
		streams.Map(counts, func(k streams.Windowed[string], n int64) (string, int64, error) {
			return fmt.Sprint(k.Start.Unix()), n, nil
		}).To(apptest.CountTopic(out))

		// Records come slowly and a batch at a time, so that probes are well ahead of them.
		staleEnds(p)
		p.Intercept(func(r *proxy.Request) (a proxy.Action) {
			if strings.HasSuffix(r.ClientID, "-consumer") {
				a.DelayReply = 100 * time.Millisecond
			}
			return a
		}, kmsg.Fetch)
		totals := apptest.New(t, c, apptest.Build(t, b), viaProxy(p), config.Map{config.MaxPartitionFetchBytes: 1}).ToEnd()
		assert.EqualValues(t, len(records), totals.Repartitioned)
		assert.Zero(t, totals.Dropped["late"])
		apptest.AwaitCounts(t, c, out, want)
	})
}

func TestARemadeInputIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		n := newInputCounter(t, c)
		n.send(5)
		n.instance().ToEnd()
		survivor := n.lastCommit()
		remakeTopic(t, c, n.in)
		n.send(10)
		n.setCommit(survivor)
		app := n.instance(config.Map{config.AutoOffsetReset: "latest"})
		app.ToEnd()
		assert.EqualValues(t, 15, n.count())
		assert.Contains(t, app.Log.String(), "was deleted and created again")

		n.send(1)
		n.instance().ToEnd()
		assert.EqualValues(t, 16, n.count(), "the new topic is read once")
	})
}

func TestAnInputRemadeUnderARunningAppIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	n, p := newInputCounter(t, c), kafkatest.NewProxy(t, c)
	n.send(5)
	app := n.instance(viaProxy(p)).Start()
	n.awaitCount(app, 5)
	p.Down()
	remakeTopic(t, c, n.in)
	n.send(10)
	p.Up()
	n.awaitCount(app, 15)
}

// The new topic ends where the old one did, so only its id shows that the task has not read it.
func TestALookupFindsTheRowsOfATableRemadeUnderARunningApp(t *testing.T) {
	t.Parallel()
	c, b := kafkatest.Embedded(t), streams.NewBuilder()
	rows, in, out, p := c.CreateTopic(t, "rows", 1), c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1), kafkatest.NewProxy(t, c)
	streams.Join(streams.From(b, apptest.TextTopic(in)), streams.FromTable(b, apptest.TextTopic(rows)), "found", appendText).To(apptest.TextTopic(out))
	editFetches(t, c, p, rows, func(asked kmsg.FetchRequestTopicPartition, a *kmsg.FetchResponseTopicPartition) {
		if a.ErrorCode != 0 { // The news of the deletion is slow to come.
			a.ErrorCode, a.HighWatermark, a.LastStableOffset = 0, asked.FetchOffset, asked.FetchOffset
		}
	})
	app := apptest.New(t, c, apptest.Build(t, b), viaProxy(p)).Start()
	lookUp := func(row, key string, results int) {
		c.Produce(t, apptest.Records(rows, row)...)
		c.Produce(t, apptest.Records(in, key)...)
		app.Await("a result", func() bool { return len(apptest.Pairs(t, c, out)) >= results })
	}
	lookUp("k=old", "k=1", 1)
	remakeTopic(t, c, rows)
	lookUp("k=new", "k=2", 2)
	assert.Equal(t, []string{"k=1old", "k=2new"}, apptest.Pairs(t, c, out))
}

func TestADivergedInputIsReadFromWhereItDiverged(t *testing.T) {
	t.Parallel()
	for _, running := range []bool{false, true} {
		t.Run(fmt.Sprint("running=", running), func(t *testing.T) {
			c := kafkatest.Embedded(t)
			n, p := newInputCounter(t, c), kafkatest.NewProxy(t, c)
			n.send(90)
			n.send(10)
			app := n.instance(viaProxy(p)).Start()
			if n.awaitCount(app, 100); !running {
				app.Stop()
			}
			assert.Zero(t, n.lastCommit().LeaderEpoch, "it would be -1 if unknown")

			// From 90 on, the log is that of a new leader.
			var elected atomic.Bool
			editFetches(t, c, p, n.in, func(asked kmsg.FetchRequestTopicPartition, a *kmsg.FetchResponseTopicPartition) {
				if elected.Load() && asked.LastFetchedEpoch == 0 && asked.FetchOffset > 90 {
					a.RecordBatches, a.DivergingEpoch.Epoch, a.DivergingEpoch.EndOffset = nil, 0, 90
				} else if len(a.RecordBatches) > 0 && asked.FetchOffset >= 90 {
					a.RecordBatches[15] = 1 // the batch's leader epoch, which its checksum leaves out
				}
			})
			require.NoError(t, c.Fake.MoveTopicPartition(n.in, 0, 0))
			if elected.Store(true); !running {
				app = n.instance(viaProxy(p)).Start()
			}
			n.awaitCount(app, 110)
			assert.Contains(t, app.Log.String(), "was truncated to offset 90")
			app.Stop()
			assert.EqualValues(t, 1, n.lastCommit().LeaderEpoch)
			assert.Zero(t, n.instance(viaProxy(p)).ToEnd().Processed)
		})
	}
}

// A commit that is past the end of its epoch is what an unclean election leaves.
func TestKafkaSaysWhereAnInputDiverged(t *testing.T) {
	t.Parallel()
	n := newInputCounter(t, kafkatest.Kafka(t))
	n.send(5)
	n.instance().ToEnd()
	ahead := n.lastCommit()
	time, entries := task.DecodeMetadata(ahead.Metadata)
	ahead.At, entries["~:o"] = 9, 9
	ahead.Metadata = task.EncodeMetadata(time, entries)
	n.setCommit(ahead)
	app := n.instance().Start()
	app.AwaitLog("was truncated to offset 5")
	n.send(2)
	n.awaitCount(app, 7)
}

func TestAStaleEndHidesNoLossOfOffsets(t *testing.T) {
	t.Parallel()
	s := newShop(t, kafkatest.Embedded(t))
	n, p := &inputCounter{t, s.Cluster, s.admin, s.in, s.out}, kafkatest.NewProxy(t, s.Cluster)
	n.send(5)
	n.instance().ToEnd()
	s.deleteTopic(manifest.Topic(s.id))
	s.expire()
	staleEnds(p)
	require.ErrorContains(t, n.instance(viaProxy(p)).StartToEnd().Wait(), "but no offsets for its input")
}

func TestACommitPastTheEndStopsTheApp(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		n := newInputCounter(t, c)
		n.send(5)
		n.instance().ToEnd()
		n.setCommit(kadm.Offset{Topic: n.in, At: 9, LeaderEpoch: -1})
		err := n.instance(config.Map{config.AutoOffsetReset: "earliest"}).StartToEnd().Wait()
		require.ErrorContains(t, err, "offset 9 of "+n.in+"/0 is past the end of its log, which runs from 0 to 5")
		require.ErrorContains(t, err, "freshet reset --keep-state")
		assert.EqualValues(t, 5, n.count())
	})
}

func TestAStaleListingDoesNotPutACommitPastTheEnd(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		n, p := newInputCounter(t, c), kafkatest.NewProxy(t, c)
		n.send(5)
		n.instance().ToEnd()
		n.send(3)
		deleteUpTo(t, n.admin, n.in, 8)
		heal := p.Apply(proxy.Action{OnReply: func(resp kmsg.Response) {
			for _, topic := range resp.(*kmsg.ListOffsetsResponse).Topics {
				if topic.Topic == n.in {
					topic.Partitions[0].Offset = 0
				}
			}
		}}, kmsg.ListOffsets)
		app := n.instance(viaProxy(p)).Start()
		app.AwaitLog("OFFSET_OUT_OF_RANGE")
		heal()
		require.ErrorContains(t, app.Wait(), "from offset 5 to 7 were deleted before they were processed")
	})
}

func TestInputThatWasDeletedUnprocessedStopsTheApp(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		n := newInputCounter(t, c)
		n.send(5)
		n.instance().ToEnd()
		deleteUpTo(t, n.admin, n.in, 5)
		n.send(1)
		assert.EqualValues(t, 1, n.instance().ToEnd().Processed, "what was processed may go")

		n.send(4)
		deleteUpTo(t, n.admin, n.in, 8)
		require.ErrorContains(t, n.instance().StartToEnd().Wait(), "from offset 6 to 7 were deleted before they were processed")
		n.instance(config.Map{config.AutoOffsetReset: "earliest"}).ToEnd()
		assert.EqualValues(t, 8, n.count())
	})
}

// An instance reads a commit and is paused, while its successor goes on and purges what it has processed.
func TestACommitThatHasMovedOnSinceItWasReadRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	n, p := newInputCounter(t, c), kafkatest.NewProxy(t, c)
	n.send(5)
	n.instance().ToEnd()
	deleteUpTo(t, n.admin, n.in, 5)
	n.send(1)
	var fetched atomic.Bool
	editFetches(t, c, p, n.in, func(asked kmsg.FetchRequestTopicPartition, _ *kmsg.FetchResponseTopicPartition) {
		fetched.CompareAndSwap(false, asked.FetchOffset == 2)
	})
	p.Apply(proxy.Action{OnReply: func(resp kmsg.Response) {
		for _, group := range resp.(*kmsg.OffsetFetchResponse).Groups {
			for _, topic := range group.Topics {
				if !fetched.Load() {
					topic.Partitions[0].Offset = 2
				}
			}
		}
	}}, kmsg.OffsetFetch)
	n.instance(viaProxy(p)).ToEnd()
	assert.True(t, fetched.Load())
	assert.EqualValues(t, 6, n.count())
}

func TestCompactionOfAnInputIsNoLoss(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	n := newInputCounter(t, c, "cleanup.policy=compact")
	n.send(1)
	n.instance().ToEnd()
	for range 3 {
		n.send(1)
	}
	c.Fake.Compact() // It also raises the log's start.
	assert.EqualValues(t, 2, n.instance().ToEnd().Processed)
}
