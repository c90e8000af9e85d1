package state_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/streams"
)

func TestEmptyAnswersEndNoRestore(t *testing.T) {
	eachRecall(t, []recallKind{recallTable, recallGlobal}, nil, func(t *testing.T, c *kafkatest.Cluster, kind recallKind) {
		r, p := newRecall(t, c, kind), kafkatest.NewProxy(t, c)
		r.tell("a=1")
		r.instance().ToEnd()
		r.ask("a")
		heal := editFetches(t, c, p, r.changelog(), func(_ kmsg.FetchRequestTopicPartition, a *kmsg.FetchResponseTopicPartition) { a.RecordBatches = nil })
		app := r.instance(viaProxy(p)).StartToEnd()
		app.AwaitLog("answers with no records")
		assert.Equal(t, streams.Restoring, app.Phase())
		heal()
		require.NoError(t, app.Wait())
		assert.Equal(t, []string{"a"}, r.answers())
	})
}

func TestStaleEndsMoveNothing(t *testing.T) {
	eachRecall(t, recallKinds, nil, func(t *testing.T, c *kafkatest.Cluster, kind recallKind) {
		r, p, disk := newRecall(t, c, kind), kafkatest.NewProxy(t, c), ownDisk(t)
		r.tell("a=1", "b=1", "c=1")
		r.ask("a")
		r.instance(disk).ToEnd()
		// The ends are stale until its tasks run. A record then waits for a true one.
		start := func(extras ...any) *apptest.Instance {
			defer p.Apply(proxy.Action{OnReply: func(resp kmsg.Response) {
				for _, topic := range resp.(*kmsg.ListOffsetsResponse).Topics {
					for i := range topic.Partitions {
						topic.Partitions[i].Offset = 0
					}
				}
			}}, kmsg.ListOffsets)()
			return r.instance(append(extras, viaProxy(p))...).Start().AwaitRunning()
		}

		r.restored.Store(0)
		r.ask("b")
		same := start(disk)
		r.awaitAnswers(same, "a", "b")
		same.Stop()
		assert.Zero(t, r.restored.Load())

		r.ask("c")
		other := start()
		r.awaitAnswers(other, "a", "b", "c")
		other.Stop()
		assert.EqualValues(t, 1, other.Totals().Processed)
		assertNotRebuilt(t, same, other)
	})
}

// compactAway has the app write other keys until compaction has removed every record of key.
func (r *recall) compactAway(app *apptest.Instance, key string) {
	for i := 0; slices.ContainsFunc(r.c.ReadAll(r.t, r.changelog()), func(record *kgo.Record) bool { return string(record.Key) == key }); i++ {
		require.Less(r.t, i, 900, "the log was not compacted")
		// Kafka rolls a segment by its records' times.
		r.now = r.now.Add(time.Second)
		if r.tell(fmt.Sprint("filler", i, "=1")); r.name != recallGlobal.name {
			r.awaitCommitted(app, r.told)
		}
		if r.c.Fake != nil {
			r.c.Fake.Compact()
		} else {
			time.Sleep(100 * time.Millisecond)
		}
	}
}

func TestAnOldDiskRevivesNoDeletedKey(t *testing.T) {
	kinds := []recallKind{recallTable, recallSource, recallGlobal}
	eachRecall(t, append(kinds, recallVersioned), kinds[:1], func(t *testing.T, c *kafkatest.Cluster, kind recallKind) {
		quick, settings := []string{"cleanup.policy=compact"}, config.Map{}
		for key, value := range map[string]string{"delete.retention.ms": "1", "segment.ms": "100", "min.cleanable.dirty.ratio": "0.01"} {
			quick, settings["topic."+key] = append(quick, key+"="+value), value
		}
		r, old := newRecall(t, c, kind, quick...), ownDisk(t)
		r.now = r.now.Add(-time.Hour)
		r.tell("gone=1", "kept=1")
		r.instance(settings, old).ToEnd()

		r.now = r.now.Add(time.Second)
		r.tell("gone=null")
		other := r.instance(settings).Start()
		r.compactAway(other, "gone")
		other.Stop()

		r.ask("gone", "kept")
		back := r.instance(settings, old)
		back.ToEnd()
		assert.Equal(t, []string{"kept"}, r.answers())
		assert.Contains(t, back.Log.String(), "longer than delete.retention.ms")
	})
}

func TestAStandbyOnAnOldDiskRevivesNoDeletedKey(t *testing.T) {
	t.Parallel()
	r, old := newRecall(t, kafkatest.Embedded(t), recallTable), ownDisk(t)
	settings := config.Map{"topic.delete.retention.ms": 1, config.NumStandbyReplicas: 1}
	r.now = r.now.Add(-time.Hour)
	r.tell("gone=1", "kept=1")
	r.instance(settings, old).ToEnd()
	r.tell("gone=null")
	owner := r.instance(settings).Start()
	r.compactAway(owner, "gone")

	standby := r.instance(settings, old).Start()
	standby.AwaitLog("longer than delete.retention.ms")
	assert.Contains(t, standby.Log.String(), "standby=[0_0]")
	owner.Stop()
	r.ask("gone", "kept")
	r.awaitCommitted(standby, r.asked)
	assert.Equal(t, []string{"kept"}, r.answers())
}

func TestCompactionAloneRebuildsNothing(t *testing.T) {
	eachRecall(t, []recallKind{recallTable, recallSource, recallGlobal}, nil, func(t *testing.T, c *kafkatest.Cluster, kind recallKind) {
		r, old := newRecall(t, c, kind, "cleanup.policy=compact"), ownDisk(t)
		r.tell("gone=1", "kept=1")
		r.instance(old).ToEnd()
		for _, pair := range []string{"gone=2", "gone=null", "other=1"} {
			r.tell(pair)
			r.instance().ToEnd()
		}
		c.Fake.Compact()
		require.NotContains(t, apptest.Pairs(t, c, r.changelog()), "gone=2")

		r.ask("gone", "kept")
		back := r.instance(old)
		back.ToEnd()
		assert.Equal(t, []string{"kept"}, r.answers())
		assertNotRebuilt(t, back)
	})
}

// requireLoss checks that an instance stops for what its changelog has lost.
func (r *recall) requireLoss(cause string, extras ...any) {
	r.t.Helper()
	in := r.instance(extras...)
	err := in.StartToEnd().Wait()
	require.ErrorContains(r.t, err, r.changelog())
	require.ErrorContains(r.t, err, cause)
	require.ErrorContains(r.t, err, fmt.Sprintf("streams.AllowEmptyState(%q)", r.store))
	assert.NotContains(r.t, in.Log.String(), "rebuilding")
}

func TestTheOnlyGoodCopyOutlivesItsChangelog(t *testing.T) {
	kinds := []recallKind{recallWindow, recallSession, recallJoin, recallSource}
	eachRecall(t, kinds, kinds[:1], func(t *testing.T, c *kafkatest.Cluster, kind recallKind) {
		r, disk := newRecall(t, c, kind), ownDisk(t)
		r.tell("a=1", "b=1")
		r.instance(disk).ToEnd()
		deleteUpTo(t, r.admin, r.changelog(), logEnd(t, r.admin, r.changelog()))

		r.ask("a")
		r.requireLoss("are still needed")
		same := r.instance(disk)
		same.ToEnd()
		assert.Equal(t, []string{"a"}, r.answers())
		assertNotRebuilt(t, same)

		r.requireLoss("are still needed")
		r.instance(streams.AllowEmptyState(r.store)).ToEnd()
		r.tell("c=1")
		r.ask("b", "c")
		r.instance().ToEnd()
		assert.Equal(t, []string{"a", "c"}, r.answers(), "the option is needed once")
	})
}

func TestAStandbyThatCannotBeBuiltStopsNothing(t *testing.T) {
	t.Parallel()
	r, settings := newRecall(t, kafkatest.Embedded(t), recallWindow), config.Map{config.NumStandbyReplicas: 1}
	r.tell("a=1")
	owner := r.instance(settings).Start()
	r.awaitCommitted(owner, r.told)
	deleteUpTo(t, r.admin, r.changelog(), logEnd(t, r.admin, r.changelog()))
	standby := r.instance(settings).Start()
	standby.AwaitLog("cannot keep a copy")
	r.ask("a")
	r.awaitAnswers(standby, "a")

	owner.Stop()
	require.ErrorContains(t, standby.Wait(), "has lost committed records")
}

func TestARemadeChangelogStopsTheAppAndSparesTheDisk(t *testing.T) {
	kinds := slices.DeleteFunc(slices.Clone(recallKinds), func(k recallKind) bool { return !k.logged })
	eachRecall(t, kinds, nil, func(t *testing.T, c *kafkatest.Cluster, kind recallKind) {
		r, disk := newRecall(t, c, kind), ownDisk(t)
		r.tell("a=1")
		r.instance(disk).ToEnd()
		remakeTopic(t, c, r.changelog(), "cleanup.policy=compact")
		r.requireLoss("was deleted and created again", disk)
		r.requireLoss("was deleted and created again")

		r.instance(streams.AllowEmptyState(r.store)).ToEnd()
		r.tell("b=1")
		r.ask("a", "b")
		r.instance(disk).ToEnd()
		assert.Equal(t, []string{"b"}, r.answers(), "the old disk brings nothing back")
	})
}

func TestATruncatedChangelogStopsTheApp(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	r, p, disk := newRecall(t, c, recallTable), kafkatest.NewProxy(t, c), ownDisk(t)
	r.tell("a=1", "b=1")
	r.instance(disk).ToEnd()
	heal := editFetches(t, c, p, r.changelog(), func(asked kmsg.FetchRequestTopicPartition, a *kmsg.FetchResponseTopicPartition) {
		if a.RecordBatches, a.HighWatermark, a.LastStableOffset = nil, 0, 0; asked.FetchOffset > 0 {
			a.ErrorCode = 1 // OFFSET_OUT_OF_RANGE
		}
	})
	p.Apply(proxy.Action{OnReply: func(resp kmsg.Response) {
		for _, topic := range resp.(*kmsg.ListOffsetsResponse).Topics {
			if topic.Topic == r.changelog() {
				topic.Partitions[0].Offset = 0
			}
		}
	}}, kmsg.ListOffsets)
	r.requireLoss("it ends at offset 0, and had reached 2", disk, viaProxy(p))
	r.requireLoss("it ends at offset 0, and had reached 2", viaProxy(p))

	heal()
	r.restored.Store(0)
	r.ask("a")
	r.instance(disk, viaProxy(p)).ToEnd()
	assert.Equal(t, []string{"a"}, r.answers())
	assert.Zero(t, r.restored.Load(), "the disk was kept")
}

func TestRestartsAndHandoversRebuildNothing(t *testing.T) {
	eachRecall(t, recallKinds, nil, func(t *testing.T, c *kafkatest.Cluster, kind recallKind) {
		const keys = 1000
		r, disk, standbys := newRecall(t, c, kind), ownDisk(t), config.Map{config.NumStandbyReplicas: 1}
		pairs := make([]string, keys)
		for i := range pairs {
			pairs[i] = fmt.Sprint(i, "=1")
		}
		r.tell(pairs...)
		r.instance(disk).ToEnd()

		r.restored.Store(0)
		first := r.instance(disk, standbys).Start()
		r.ask("1")
		r.awaitAnswers(first, "1")
		assert.Zero(t, r.restored.Load())

		second := r.instance(standbys).Start().AwaitRunning()
		first.Stop()
		r.ask("2")
		r.awaitAnswers(second, "1", "2")
		second.Stop()

		r.restored.Store(0)
		r.ask("3")
		third := r.instance(disk)
		third.ToEnd()
		assert.Equal(t, []string{"1", "2", "3"}, r.answers())
		assert.Less(t, r.restored.Load(), int64(keys/100))
		assertNotRebuilt(t, first, second, third)
	})
}

func TestAnAppMovesToAClusterWithMirroredTopics(t *testing.T) {
	eachRecall(t, []recallKind{recallTable, recallSource}, nil, func(t *testing.T, c *kafkatest.Cluster, kind recallKind) {
		r, disk := newRecall(t, c, kind), ownDisk(t)
		for _, pair := range []string{"a=1", "c=1"} {
			r.tell(pair)
			r.instance(disk).ToEnd()
		}
		r.ask("a")
		r.instance(disk).ToEnd()

		mirror := kafkatest.Embedded(t, kfake.ClusterID("mirror"))
		for _, topic := range []string{r.told, r.asked, r.out} {
			mirrorTopic(t, c, mirror, topic)
		}
		commits, err := r.admin.FetchOffsets(t.Context(), c.Name("app"))
		require.NoError(t, err)
		require.NoError(t, kadm.NewClient(mirror.Client(t)).CommitAllOffsets(t.Context(), c.Name("app"), commits.Offsets()))
		there := config.Map{config.BootstrapServers: mirror.Addr(), config.ApplicationID: c.Name("app")}
		if changelog := r.changelog(); r.logged {
			mirror.CreateExactTopic(t, changelog, 1, "cleanup.policy=compact")
			r.requireLoss("is empty", disk, there)
			_, err = kadm.NewClient(mirror.Client(t)).DeleteTopic(t.Context(), changelog)
			require.NoError(t, err)
			mirrorTopic(t, c, mirror, changelog, "cleanup.policy=compact")
		}

		r.c = mirror
		r.ask("c")
		moved := r.instance(disk, there)
		assert.EqualValues(t, 1, moved.ToEnd().Processed)
		assert.Equal(t, []string{"a", "c"}, r.answers())
		assert.NotContains(t, moved.Log.String(), "level=ERROR")
	})
}
