package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
)

// recordName is the record's topic, as remaining lists it.
const recordName = "freshet.manifest-changelog"

// expire removes the group, as the broker does after offsets.retention.minutes.
func (a *testApp) expire() {
	a.t.Helper()
	_, err := kadm.NewClient(a.Client(a.t)).DeleteGroup(a.t.Context(), a.id)
	require.NoError(a.t, err)
}

func TestResetDeletesOnlyWhatIsRecorded(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		shop := newCounter(t, c)
		shop.name = "eu-totals"
		shop.send(3)
		shop.count(t.TempDir(), 1)
		shop.expire()
		eu := &counter{testApp: newTestApp(t, c, shop.id+"-eu"), name: "counts", in: shop.in, out: c.CreateTopic(t, "eu-out", 1)}
		theirs := []string{"totals-changelog", "totals-repartition"}

		// Only the other app has a record.
		eu.commit(eu.in, 3)
		eu.create("counts-changelog")
		_, err := eu.tool("reset", "--execute", "--delete-topics", eu.id+"-totals-changelog")
		require.ErrorContains(t, err, "belongs to app "+shop.id+": its record lists it")
		eu.reset("--execute", "--delete-topics", eu.id+"-counts-changelog")
		require.Equal(t, theirs, eu.remaining())

		// Only this one has.
		require.NoError(t, shop.admin.DeleteTopics(t.Context(), manifest.Topic(shop.id)))
		eu.count(t.TempDir(), 1)
		assert.Contains(t, eu.reset("--execute"), eu.id+"-totals-changelog keep the app's record does not list it")
		require.Equal(t, append([]string{recordName}, theirs...), eu.remaining())
		eu.reset("--execute", "--delete-topics", manifest.Topic(eu.id))
		assert.Equal(t, theirs, eu.remaining())
	})
}

func TestNoPositionOutlivesAReset(t *testing.T) {
	t.Parallel()
	a := newCounter(t, kafkatest.Embedded(t))
	a.send(3)
	a.count(t.TempDir(), 1)
	a.expire()
	assert.Contains(t, a.reset("--execute"), a.in+" 0 3 0\n", "the record shows the inputs")
	a.expire()
	assert.EqualValues(t, 30, a.count(t.TempDir(), 10))

	a.reset("--execute", "--keep-state", "--to", "2")
	a.expire()
	assert.Contains(t, a.reset("--execute", "--keep-state", "--input-topics", a.in, "--to", "1"), a.in+" 0 2 1\n")
	assert.EqualValues(t, 32, a.count(t.TempDir(), 1))
}

func TestTheOffsetsOfAResetThatKeepsStateOutliveTheGroup(t *testing.T) {
	t.Parallel()
	a := newCounter(t, kafkatest.Embedded(t))
	a.send(3)
	a.count(t.TempDir(), 1)
	a.send(2)
	a.reset("--execute", "--keep-state", "--to", "latest")
	a.expire()
	a.send(1)
	require.EqualValues(t, 4, a.count(t.TempDir(), 1))

	// Java runs next, and leaves the record as it is.
	a.send(1)
	a.reset("--execute", "--keep-state", "--to", "latest")
	a.Produce(t, &kgo.Record{Topic: a.id + "-counts-changelog", Key: []byte("word"), Value: []byte{7: 5}})
	a.expire()
	_, err := a.instance(t.TempDir(), 1, nil).RunToEnd(t.Context())
	require.ErrorContains(t, err, "older than its state")
}

func TestResetCanKeepState(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a, disk := newCounter(t, c), t.TempDir()
		a.send(3)
		a.count(disk, 1)
		topics, before := a.remaining(), a.commits(a.in)
		assert.Contains(t, a.reset("--execute", "--keep-state"), a.in+" 0 3 unchanged")
		require.Equal(t, before, a.commits(a.in))

		// Two records are deleted before they are processed.
		a.send(3)
		require.NoError(t, a.admin.Purge(t.Context(), map[record.TopicPartition]int64{{Topic: a.in}: 5}))
		assert.Contains(t, a.reset("--execute", "--keep-state"), a.in+" 0 3 5")
		was, _ := task.DecodeMetadata(before[0].Metadata)
		now, _ := task.DecodeMetadata(a.commits(a.in)[0].Metadata)
		assert.Positive(t, now)
		assert.Equal(t, was, now, "event time")
		require.EqualValues(t, 4, a.count(disk, 1))

		a.send(2)
		a.reset("--execute", "--keep-state", "--to", "latest")
		a.send(1)
		require.EqualValues(t, 5, a.count(t.TempDir(), 1))

		// With neither offsets nor a record, it has to be told.
		a.expire()
		require.NoError(t, a.admin.DeleteTopics(t.Context(), manifest.Topic(a.id)))
		_, err := a.tool("reset", "--execute", "--keep-state")
		require.ErrorContains(t, err, "--input-topics and --to")
		a.reset("--execute", "--keep-state", "--input-topics", a.id+"-counts-repartition,"+a.in, "--to", "latest")
		a.send(1)
		assert.EqualValues(t, 6, a.count(disk, 1))
		assert.Equal(t, topics, a.remaining())
	})
}
