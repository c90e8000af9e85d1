package state_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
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
		staleEnds(p)
		start := func(extras ...any) *apptest.Instance { return r.instance(append(extras, viaProxy(p))...).Start() }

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

// quickCompaction are the settings of a topic that soon loses its tombstones.
var quickCompaction = []string{"cleanup.policy=compact", "delete.retention.ms=1", "segment.ms=100", "min.cleanable.dirty.ratio=0.01"}

// compactAway writes other keys until compaction has removed every record of the key "gone" from a topic. The app may be nil.
func (r *recall) compactAway(app *apptest.Instance, topic string) {
	for i := 0; slices.ContainsFunc(r.c.ReadAll(r.t, topic), func(record *kgo.Record) bool { return string(record.Key) == "gone" }); i++ {
		require.Less(r.t, i, 900, "the log was not compacted")
		// Kafka rolls a segment by its records' times.
		r.now = r.now.Add(time.Second)
		if r.tell(fmt.Sprint("filler", i, "=1")); app != nil && r.name != recallGlobal.name {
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
		settings := config.Map{}
		for _, setting := range quickCompaction[1:] {
			key, value, _ := strings.Cut(setting, "=")
			settings["topic."+key] = value
		}
		r, old := newRecall(t, c, kind, quickCompaction...), ownDisk(t)
		r.now = r.now.Add(-time.Hour)
		r.tell("gone=1", "kept=1")
		r.instance(settings, old).ToEnd()

		r.now = r.now.Add(time.Second)
		r.tell("gone=null")
		other := r.instance(settings).Start()
		r.compactAway(other, r.changelog())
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
	r.compactAway(owner, r.changelog())

	standby := r.instance(settings, old).Start()
	standby.AwaitLog("longer than delete.retention.ms")
	assert.Contains(t, standby.Log.String(), "standby=[0_0]")
	owner.Stop()
	r.ask("gone", "kept")
	r.awaitCommitted(standby, r.asked)
	assert.Equal(t, []string{"kept"}, r.answers())
}

func TestATableThatWasStoppedMissesNoDelete(t *testing.T) {
	forwarding := recallKind{"downstream", "keys", true, false, func(b *streams.Builder, told, _ string) streams.Stream[string, string] {
		return streams.FromTable(b, apptest.TextTopic(told), streams.StoreName("keys")).ToStream()
	}}
	kinds := []recallKind{recallTable, recallSource, recallVersioned, forwarding}
	eachRecall(t, kinds, kinds[:1], func(t *testing.T, c *kafkatest.Cluster, kind recallKind) {
		r, disk := newRecall(t, c, kind, quickCompaction...), ownDisk(t)
		r.now = r.now.Add(-time.Hour)
		r.tell("kept=1", "gone=1", "changed=1")
		r.instance(disk).ToEnd()
		r.tell("gone=null", "changed=2")
		r.compactAway(nil, r.told)

		r.ask("gone", "kept", "changed")
		back := r.instance(disk)
		back.ToEnd()
		assert.Contains(t, back.Log.String(), "rows=1")
		if kind.name == forwarding.name {
			deletes := slices.DeleteFunc(apptest.Pairs(t, c, r.out), func(pair string) bool { return !strings.HasSuffix(pair, "=null") })
			assert.Equal(t, []string{"gone=null"}, deletes)
			return
		}
		r.ask("gone")
		r.instance().ToEnd()
		assert.Equal(t, []string{"changed", "kept"}, r.answers())
	})
}

func TestARowThatTheInputLacksForAnotherReasonStays(t *testing.T) {
	type text = streams.Record[string, string]
	written := recallKind{"a processor wrote it", "keys", true, false, func(b *streams.Builder, told, asked string) streams.Stream[string, string] {
		rows := streams.FromTable(b, apptest.TextTopic(told), streams.StoreName("keys")).Store()
		return streams.Process(streams.From(b, apptest.TextTopic(asked)), "asked twice", func(t *streams.Task, forward func(text)) (streams.Processor[string, string], error) {
			state, err := rows.Open(t)
			return func(r text) error {
				_, found, err := state.Get(r.Key)
				if found {
					forward(r)
				}
				return errors.Join(err, state.Put(r.Key, "1"))
			}, err
		}, streams.UseStore(rows))
	}}
	purged := recallTable
	purged.name = "retention took it"
	eachRecall(t, []recallKind{written, purged}, nil, func(t *testing.T, c *kafkatest.Cluster, kind recallKind) {
		r := newRecall(t, c, kind, "cleanup.policy=compact,delete", "delete.retention.ms=1")
		r.now = r.now.Add(-time.Hour)
		if kind.name == purged.name {
			r.tell("row=1")
		} else {
			r.ask("row")
		}
		r.tell("kept=1")
		if r.instance().ToEnd(); kind.name == purged.name {
			deleteUpTo(t, r.admin, r.told, 1)
		}
		r.tell("gone=null")
		r.compactAway(nil, r.told)
		r.ask("row")
		r.instance().ToEnd()
		assert.Equal(t, []string{"row"}, r.answers())
	})
}

func TestARowFromAnEarlierTopicOfThatNameStays(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	r := newRecall(t, c, recallTable, quickCompaction...)
	r.now = r.now.Add(-time.Hour)
	r.tell("row=1")
	r.instance().ToEnd()
	remakeTopic(t, c, r.told, quickCompaction...)
	r.tell("kept=1")
	r.instance().ToEnd()
	r.tell("gone=null")
	r.compactAway(nil, r.told)
	r.ask("row")
	r.instance().ToEnd()
	assert.Equal(t, []string{"row"}, r.answers())
}

func TestAnOldDiskRevivesNoMergedSession(t *testing.T) {
	t.Parallel()
	a, old, settings := newTimedApp(t, kafkatest.Embedded(t)), ownDisk(t), config.Map{"topic.delete.retention.ms": 1}
	run := func(second int, extras ...any) (log string) {
		a.send(a.left, "k", second)
		app := apptest.New(t, a.c, a.everyExpiringStore(time.Hour), append(extras, settings)...)
		app.ToEnd()
		return app.Log.String()
	}
	a.send(a.left, "first", 70) // The embedded broker would move the logs' starts past what it compacts.
	run(70, old)
	run(71)
	run(72)
	require.Eventually(t, func() bool {
		a.c.Fake.Compact()
		return !slices.ContainsFunc(a.c.ReadAll(t, a.changelog("session")), func(r *kgo.Record) bool { return r.Value == nil && r.Offset < 5 })
	}, apptest.Patience, 10*time.Millisecond)
	assert.Regexp(t, "store=session .*longer than delete.retention.ms", run(73, old))
	assert.Equal(t, "4", a.results()["session k 70-73"])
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
	staleEnds(p, r.changelog())
	r.requireLoss("it ends at offset 0, and had reached 2", disk, viaProxy(p))
	r.requireLoss("it ends at offset 0, and had reached 2", viaProxy(p))

	heal()
	r.restored.Store(0)
	r.ask("a")
	r.instance(disk, viaProxy(p)).ToEnd()
	assert.Equal(t, []string{"a"}, r.answers())
	assert.Zero(t, r.restored.Load(), "the disk was kept")
}

// loseLastCommit leaves what a truncation does: a commit that speaks of two more offsets than its changelog has.
func (r *recall) loseLastCommit() {
	found, err := r.admin.FetchOffsets(kadm.RequireStable(r.t.Context()), r.c.Name("app"))
	require.NoError(r.t, err)
	var commits kadm.Offsets
	found.Each(func(o kadm.OffsetResponse) {
		time, entries := task.DecodeMetadata(o.Metadata)
		for name, offset := range entries {
			if strings.HasPrefix(name, "~:l") && offset > 0 {
				entries[name] = logEnd(r.t, r.admin, r.changelog()) + 2
			}
		}
		o.Metadata, o.TopicID = task.EncodeMetadata(time, entries), kadm.TopicID{}
		commits.Add(o.Offset)
	})
	require.NoError(r.t, r.admin.CommitAllOffsets(r.t.Context(), r.c.Name("app"), commits))
}

func TestATruncatedChangelogThatHasGrownAgainStopsTheApp(t *testing.T) {
	kinds := slices.DeleteFunc(slices.Clone(recallKinds), func(k recallKind) bool { return !k.logged })
	eachRecall(t, kinds, []recallKind{recallTable, recallWindow}, func(t *testing.T, c *kafkatest.Cluster, kind recallKind) {
		r, disk := newRecall(t, c, kind), ownDisk(t)
		r.tell("a=1")
		r.instance(disk).ToEnd()
		r.awaitStable(r.changelog())
		r.loseLastCommit()

		// The task has gone on writing: for good under at-least-once, and else in a transaction that it then aborted.
		logged := c.ReadAll(t, r.changelog())[0]
		writer := c.Client(t, kgo.TransactionalID(c.Name("writer")))
		require.NoError(t, writer.BeginTransaction())
		for range 3 {
			other := &kgo.Record{Topic: logged.Topic, Key: append([]byte("z"), logged.Key...), Value: logged.Value, Timestamp: logged.Timestamp}
			require.NoError(t, writer.ProduceSync(t.Context(), other).FirstErr())
		}
		require.NoError(t, writer.EndTransaction(t.Context(), kgo.TransactionEndTry(!kind.expires)))

		r.requireLoss("it was truncated, and has other records", disk)
		if kind.name == recallTable.name {
			r.requireLoss("it was truncated, and has other records")
			r.instance(disk, streams.AllowEmptyState(r.store)).ToEnd()
			r.ask("a")
			r.instance().ToEnd()
			assert.Equal(t, []string{"a"}, r.answers(), "the option is needed once")
		}
	})
}

// awaitStable waits for the marker of a topic's last transaction.
func (r *recall) awaitStable(topic string) {
	require.Eventually(r.t, func() bool {
		stable, err := r.admin.ListCommittedOffsets(r.t.Context(), topic)
		return err == nil && stable[topic][0].Offset == logEnd(r.t, r.admin, topic)
	}, apptest.Patience, 10*time.Millisecond)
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
