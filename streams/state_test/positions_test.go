package state_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/monitor"
)

// shop is an app over time: its topics, and the runs of its releases.
type shop struct {
	*kafkatest.Cluster
	t       *testing.T
	admin   *kadm.Client
	id      string
	in, out string
	// settings are for every run.
	settings []any
}

func newShop(t *testing.T, c *kafkatest.Cluster, settings ...any) *shop {
	return &shop{c, t, kadm.NewClient(c.Client(t)), c.Name("app"), c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1), settings}
}

// instance is on an empty disk, unless extras give it one.
func (s *shop) instance(topology *streams.Topology, extras ...any) *apptest.Instance {
	return apptest.New(s.t, s.Cluster, topology, slices.Concat(s.settings, extras)...)
}

func (s *shop) refusal(topology *streams.Topology, extras ...any) string {
	s.t.Helper()
	err := s.instance(topology, extras...).StartToEnd().Wait()
	require.Error(s.t, err)
	return err.Error()
}

var shopTime = time.Now().Truncate(time.Hour)

// send writes n records k=w, all of one time.
func (s *shop) send(n int) {
	records := apptest.Records(s.in, slices.Repeat([]string{"k=w"}, n)...)
	for _, r := range records {
		r.Timestamp = shopTime
	}
	s.Produce(s.t, records...)
}

func (s *shop) build(f func(b *streams.Builder, in streams.Stream[string, string])) *streams.Topology {
	b := streams.NewBuilder()
	f(b, streams.From(b, apptest.TextTopic(s.in)))
	return apptest.Build(s.t, b)
}

// counting counts the values, through a repartition topic.
func (s *shop) counting(store string, opts ...streams.Option) *streams.Topology {
	return s.build(func(_ *streams.Builder, in streams.Stream[string, string]) {
		streams.GroupBy(in, func(_, v string) string { return v }).Count(store, opts...).To(apptest.CountTopic(s.out))
	})
}

func (s *shop) copying() *streams.Topology {
	return s.build(func(_ *streams.Builder, in streams.Stream[string, string]) { in.To(apptest.TextTopic(s.out)) })
}

func (s *shop) awaitCount(key string, want int64) {
	s.t.Helper()
	apptest.AwaitCounts(s.t, s.Cluster, s.out, map[string]int64{key: want})
}

// expire has the group's offsets expire. Kafka does so by itself, once a request of an old version
// has given them a short retention.
func (s *shop) expire() {
	s.t.Helper()
	fetch := func() kadm.OffsetResponses {
		offsets, err := s.admin.FetchOffsets(kadm.RequireStable(s.t.Context()), s.id)
		if err != nil {
			require.ErrorIs(s.t, err, kerr.GroupIDNotFound)
		}
		return offsets
	}
	offsets := fetch()
	require.NotEmpty(s.t, offsets)
	if s.Fake != nil {
		_, err := s.admin.DeleteGroup(s.t.Context(), s.id)
		require.NoError(s.t, err)
		require.Empty(s.t, fetch())
		return
	}
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.RetentionTimeMillis = s.id, 1
	offsets.Each(func(o kadm.OffsetResponse) {
		req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: o.Topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: o.Partition, Offset: o.At}}})
	})
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(req.Key(), 4)
	_, err := req.RequestWith(s.t.Context(), s.Client(s.t, kgo.MaxVersions(versions)))
	require.NoError(s.t, err)
	for deadline := time.Now().Add(apptest.Patience); len(fetch()) > 0; time.Sleep(50 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "the offsets do not expire")
	}
}

func (s *shop) deleteTopic(name string) {
	s.t.Helper()
	_, err := s.admin.DeleteTopic(s.t.Context(), name)
	require.NoError(s.t, err)
	require.Eventually(s.t, func() bool {
		topics, err := kadm.NewClient(s.Client(s.t)).ListTopics(s.t.Context())
		return err == nil && !topics.Has(name)
	}, apptest.Patience, 20*time.Millisecond)
}

// commitAsJava moves the group's offset in partition 0, with an event time and nothing else.
func (s *shop) commitAsJava(topic string, offset int64) {
	s.t.Helper()
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: topic, At: offset, LeaderEpoch: -1, Metadata: "AgAAAAAAAAPo"})
	require.NoError(s.t, s.admin.CommitAllOffsets(s.t.Context(), s.id, offsets))
}

func TestAPlainCommitThatLandsLateMovesNothingBack(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		s := newShop(t, c, config.Map{config.ProcessingGuarantee: config.AtLeastOnce})
		s.send(100)
		s.instance(s.counting("n")).ToEnd()
		late, err := s.admin.FetchOffsets(t.Context(), s.id)
		require.NoError(t, err)
		s.send(5)
		s.instance(s.counting("n")).ToEnd()
		require.NoError(t, s.admin.CommitAllOffsets(t.Context(), s.id, late.Offsets()))
		s.send(1)
		s.instance(s.counting("n")).ToEnd()
		s.awaitCount("w", 106)

		// A tool's step back is meant.
		var rewound kadm.Offsets
		rewound.AddOffset(s.in, 0, 104, -1)
		require.NoError(t, s.admin.CommitAllOffsets(t.Context(), s.id, rewound))
		s.instance(s.counting("n")).ToEnd()
		s.awaitCount("w", 108)
	})
}

func TestASmallFetchSizeDoesNotSlowTheReadingOfPositions(t *testing.T) {
	t.Parallel()
	const commits = 200
	c := kafkatest.Embedded(t)
	s, p := newShop(t, c, config.Map{config.MaxPartitionFetchBytes: 1}), kafkatest.NewProxy(t, c)
	s.send(1)
	s.instance(s.counting("n")).ToEnd()
	for range commits {
		c.ProduceAt(t, &kgo.Record{Topic: manifest.Topic(s.id), Partition: manifest.Positions(s.id).Partition, Key: []byte("gone/0")})
	}
	s.expire()
	s.instance(s.counting("n"), viaProxy(p)).ToEnd()
	assert.Less(t, p.Count(kmsg.Fetch), commits)
}

func TestExpiredOffsetsCountNothingTwice(t *testing.T) {
	t.Parallel()
	for _, guarantee := range []string{config.AtLeastOnce, config.ExactlyOnceV2} {
		s, disk := newShop(t, kafkatest.Embedded(t), config.Map{config.ProcessingGuarantee: guarantee}), config.Map{config.StateDir: t.TempDir()}
		s.send(100)
		s.instance(s.counting("counts"), disk).ToEnd()
		for i, where := range []config.Map{disk, {}} {
			s.expire()
			s.send(1)
			app := s.instance(s.counting("counts"), where)
			assert.EqualValues(t, 1, app.ToEnd().Processed)
			s.awaitCount("w", 101+int64(i))
			assert.NotContains(t, app.Log.String(), "level=WARN")
		}
	}
}

func TestEveryKindOfStoreOutlivesItsOffsets(t *testing.T) {
	t.Parallel()
	type stream = streams.Stream[string, string]
	windowed := func(w streams.Windows) func(*shop, *streams.Builder, stream) {
		return func(s *shop, _ *streams.Builder, in stream) {
			counts := streams.WindowBy(in.GroupByKey(), w).Count("counts").ToStream()
			streams.Map(counts, func(k streams.Windowed[string], n int64) (string, string, error) { return k.Key, fmt.Sprint(n), nil }).To(apptest.TextTopic(s.out))
		}
	}
	pair := func(_, l, r string) (string, error) { return l + r, nil }
	lookup := func(opts ...streams.Option) func(*shop, *streams.Builder, stream) {
		return func(s *shop, b *streams.Builder, in stream) {
			streams.Join(in, streams.FromTable(b, apptest.TextTopic(s.Name("right")), opts...), "j", pair).To(apptest.TextTopic(s.out))
		}
	}
	// Without a cache, each record has one result.
	for name, c := range map[string]struct {
		define func(*shop, *streams.Builder, stream)
		want   string
	}{
		"no store": {func(s *shop, _ *streams.Builder, in stream) { in.To(apptest.TextTopic(s.out)) }, "w w w"},
		"window":   {windowed(streams.Tumbling(time.Hour, 0)), "1 2 3"},
		"session":  {windowed(streams.Sessions(time.Hour, 0)), "1 2 3"},
		"join": {func(s *shop, b *streams.Builder, in stream) {
			right := streams.From(b, apptest.TextTopic(s.Name("right")))
			streams.JoinStreams(in, right, "j", streams.JoinWindow{Before: time.Hour, After: time.Hour}, pair).To(apptest.TextTopic(s.out))
		}, "wr wr wr"},
		"versioned":           {lookup(streams.Versioned(time.Hour)), "wr wr wr"},
		"source as changelog": {lookup(streams.SourceAsChangelog()), "wr wr wr"},
		"no changelog":        {lookup(streams.WithoutChangelog()), "wr wr wr"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, kafkatest.Embedded(t), config.Map{config.StateDir: t.TempDir(), config.StatestoreCacheMaxBytes: 0})
			s.Produce(t, &kgo.Record{Topic: s.CreateTopic(t, "right", 1), Key: []byte("k"), Value: []byte("r"), Timestamp: shopTime})
			topology := s.build(func(b *streams.Builder, in stream) { c.define(s, b, in) })
			s.send(2)
			s.instance(topology).ToEnd()
			s.expire()
			s.send(1)
			assert.EqualValues(t, 1, s.instance(topology).ToEnd().Processed)
			got := slices.DeleteFunc(apptest.Pairs(t, s.Cluster, s.out), func(pair string) bool { return pair == "k=null" })
			assert.Equal(t, c.want, strings.ReplaceAll(strings.Join(got, " "), "k=", ""))
		})
	}
}

func TestPositionsOutliveCompactionAndExpiryOnKafka(t *testing.T) {
	t.Parallel()
	s := newShop(t, kafkatest.Kafka(t), config.Map{"topic.segment.ms": 100, "topic.min.cleanable.dirty.ratio": 0.01})
	app, sent := s.instance(s.counting("counts")).Start(), int64(0)
	app.Await("the first position to be compacted away", func() bool {
		s.send(1)
		sent++
		records := s.ReadAll(t, manifest.Topic(s.id))
		i := slices.IndexFunc(records, func(r *kgo.Record) bool { return r.Partition == 1 })
		return i >= 0 && records[i].Offset > 0
	})
	s.awaitCount("w", sent)
	app.Stop()
	s.expire()
	s.send(1)
	s.instance(s.counting("counts")).ToEnd()
	s.awaitCount("w", sent+1)
}

func TestAStandbyTakesOverAfterTheOffsetsHaveExpired(t *testing.T) {
	t.Parallel()
	s, disk := newShop(t, kafkatest.Embedded(t), config.Map{config.NumStandbyReplicas: 1}), config.Map{config.StateDir: t.TempDir()}
	s.send(100)
	owner := s.instance(s.counting("counts")).Start()
	s.awaitCount("w", 100)
	standby := s.instance(s.counting("counts"), disk).Start()
	standby.AwaitLog("standby=[1_0]")
	standby.Stop()
	owner.Stop()
	s.expire()
	s.send(1)
	app := s.instance(s.counting("counts"), disk)
	app.ToEnd()
	s.awaitCount("w", 101)
	assert.NotContains(t, app.Log.String(), "level=WARN")
}

// The tool deletes each topic that has the app's prefix and an internal topic's suffix, and moves the offsets.
func TestNoPositionOutlivesJavasResetTool(t *testing.T) {
	t.Parallel()
	s := newShop(t, kafkatest.Embedded(t))
	s.send(3)
	s.instance(s.counting("counts")).ToEnd()
	topics, err := s.admin.ListTopics(t.Context())
	require.NoError(t, err)
	for name := range topics {
		if strings.HasPrefix(name, s.id+"-") && (strings.HasSuffix(name, "-changelog") || strings.HasSuffix(name, "-repartition")) {
			s.deleteTopic(name)
		}
	}
	var offsets kadm.Offsets
	offsets.AddOffset(s.in, 0, 0, -1)
	require.NoError(t, s.admin.CommitAllOffsets(t.Context(), s.id, offsets))
	s.expire()
	assert.EqualValues(t, 3, s.instance(s.windows(streams.Tumbling(time.Hour, 0))).ToEnd().Processed)
}

// An app that Java or the first release ran has commits, and no record.
func TestAnIdleAppGainsItsRecordAtItsFirstStart(t *testing.T) {
	t.Parallel()
	s := newShop(t, kafkatest.Embedded(t))
	topology := s.build(func(_ *streams.Builder, in streams.Stream[string, string]) {
		in.GroupByKey().Count("counts").To(apptest.CountTopic(s.out))
	})
	s.send(100)
	s.instance(topology).ToEnd()
	s.deleteTopic(manifest.Topic(s.id))
	s.commitAsJava(s.in, 100)

	assert.Zero(t, s.instance(topology).ToEnd().Processed)
	s.expire()
	s.send(1)
	s.instance(topology).ToEnd()
	s.awaitCount("k", 101)
}

func TestStateWithoutTrustworthyOffsetsStopsTheApp(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		meanwhile func(*shop)
		want      string
	}{
		"no record": {func(s *shop) { s.deleteTopic(manifest.Topic(s.id)) }, "but no offsets for its input"},
		"Java has run since": {func(s *shop) {
			s.send(1)
			s.Produce(s.t, &kgo.Record{Topic: s.id + "-counts-changelog", Key: []byte("w"), Value: []byte{0, 0, 0, 0, 0, 0, 0, 101}})
			s.commitAsJava(s.in, 101)
		}, "older than its state"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kafkatest.Each(t, func(t *testing.T, cluster *kafkatest.Cluster) {
				s := newShop(t, cluster)
				s.send(100)
				s.instance(s.counting("counts")).ToEnd()
				c.meanwhile(s)
				s.expire()
				for range 2 { // A refusal changes nothing.
					refusal := s.refusal(s.counting("counts"))
					assert.Contains(t, refusal, c.want)
					assert.Contains(t, refusal, "freshet reset --keep-state --input-topics "+s.id+"-counts-repartition,"+s.in)
				}
				s.awaitCount("w", 100)
			})
		})
	}
}

func TestAnInputMadeAgainBetweenACommitAndItsCopy(t *testing.T) {
	t.Parallel()
	s := newShop(t, kafkatest.Embedded(t), config.Map{config.ProcessingGuarantee: config.AtLeastOnce})
	topology := s.build(func(_ *streams.Builder, in streams.Stream[string, string]) {
		in.GroupByKey().Count("counts").To(apptest.CountTopic(s.out))
	})
	s.send(100)
	s.instance(topology).ToEnd()
	s.Produce(t, &kgo.Record{Topic: s.id + "-counts-changelog", Key: []byte("k"), Value: []byte{0, 0, 0, 0, 0, 0, 0, 101}})
	remakeTopic(t, s.Cluster, s.in)
	s.send(5)
	s.instance(topology).ToEnd()
	s.awaitCount("k", 106)
}

func TestPositionsFromAnotherClusterAreNotUsed(t *testing.T) {
	t.Parallel()
	from := newShop(t, kafkatest.Embedded(t))
	from.send(5)
	from.instance(from.counting("counts")).ToEnd()

	// The mirror has a record more in front, so each offset is one higher.
	to := *from
	to.Cluster = kafkatest.Embedded(t, kfake.ClusterID("mirror"))
	to.admin, to.settings = kadm.NewClient(to.Client(t)), []any{config.Map{config.ApplicationID: from.id}}
	for topic, partitions := range map[string]int{from.in: 1, from.out: 1, from.id + "-counts-changelog": 1, manifest.Topic(from.id): 2} {
		to.CreateExactTopic(t, topic, partitions)
		if topic == from.in {
			to.send(1)
		}
		for _, r := range from.ReadAll(t, topic) {
			to.ProduceAt(t, &kgo.Record{Topic: topic, Partition: r.Partition, Key: r.Key, Value: r.Value, Timestamp: r.Timestamp})
		}
	}
	assert.Contains(t, to.refusal(to.counting("counts")), "but no offsets for its input")
	to.commitAsJava(to.in, 6)
	to.send(1)
	to.instance(to.counting("counts")).ToEnd()
	to.awaitCount("w", 6)
}

func TestWhatAppearsLaterIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	latest := config.Map{config.AutoOffsetReset: "latest", config.MetadataMaxAgeMs: 100}
	for name, running := range map[string]bool{"while it runs": true, "while it is stopped": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := kafkatest.Embedded(t)
			s := newShop(t, c, latest)
			topology := func(more ...string) *streams.Topology {
				return s.build(func(b *streams.Builder, in streams.Stream[string, string]) {
					in.To(apptest.TextTopic(s.out))
					streams.From(b, apptest.TextTopic(c.Name("[ab]")), streams.MatchTopics()).To(apptest.TextTopic(s.out))
					for _, topic := range more {
						streams.From(b, apptest.TextTopic(topic)).To(apptest.TextTopic(s.out))
					}
				})
			}
			named := c.CreateTopic(t, "named", 1)
			for _, topic := range []string{s.in, c.CreateTopic(t, "a", 1), named} {
				c.Produce(t, apptest.Records(topic, "k=history")...)
			}
			app := s.instance(topology()).Start().AwaitRunning()
			if app.Pause(); !running {
				app.Stop()
			}

			_, err := s.admin.CreatePartitions(t.Context(), 1, s.in)
			require.NoError(t, err)
			require.Eventually(t, func() bool {
				r := &kgo.Record{Topic: s.in, Partition: 1, Key: []byte("k"), Value: []byte("partition")}
				return c.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(t.Context(), r).FirstErr() == nil
			}, apptest.Patience, 20*time.Millisecond)
			c.Produce(t, apptest.Records(c.CreateTopic(t, "b", 1), "k=topic")...)
			if app.Resume(); running {
				app.Await("both records", func() bool { return app.Totals().Processed >= 2 })
				app.Stop()
			}
			// A topic that a new release names is up to the policy.
			s.instance(topology(named)).ToEnd()
			assert.ElementsMatch(t, []string{"k=partition", "k=topic"}, apptest.Pairs(t, c, s.out))
		})
	}
}

func TestAnAppThatMayNotKeepARecord(t *testing.T) {
	t.Parallel()
	for _, key := range []kmsg.Key{kmsg.Metadata, kmsg.CreateTopics, kmsg.Fetch, kmsg.Produce} {
		t.Run(key.Name(), func(t *testing.T) {
			t.Parallel()
			s := newShop(t, kafkatest.Embedded(t))
			s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Topic: manifest.Topic(s.id), Err: kerr.TopicAuthorizationFailed, Count: -1})
			s.send(2)
			app := s.instance(s.copying())
			assert.EqualValues(t, 2, app.ToEnd().Processed)
			assert.Contains(t, app.Log.String(), "running without the app's record")
			assert.Contains(t, s.refusal(s.counting("added"), streams.AllowEmptyState("added")), manifest.Topic(s.id))
		})
	}
}

func TestTheRecordIsNoInputAndNoOutput(t *testing.T) {
	t.Parallel()
	s := newShop(t, kafkatest.Embedded(t))
	b := streams.NewBuilder()
	streams.From(b, apptest.TextTopic("(in|app)-.*"), streams.MatchTopics()).To(apptest.TextTopic(s.out))
	for range 2 {
		s.send(1)
		app := s.instance(apptest.Build(t, b))
		totals := app.ToEnd()
		assert.Equal(t, [2]int64{1, 1}, [2]int64{totals.Processed, totals.Produced})
		assert.NotContains(t, app.Log.String(), "manifest")
		m, err := monitor.New(app.App)
		require.NoError(t, err)
		response := httptest.NewRecorder()
		m.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		m.Close()
		assert.Contains(t, response.Body.String(), s.out)
		assert.NotContains(t, response.Body.String(), "manifest")
	}
	assert.NotEmpty(t, s.ReadAll(t, manifest.Topic(s.id)))
}
