package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/streams"
)

// sendAt writes pairs, all with one time, as a producer that knows of that many partitions would.
func (a *testApp) sendAt(topic string, partitions int32, after time.Duration, pairs ...string) {
	records := apptest.Records(topic, pairs...)
	for _, r := range records {
		r.Partition, r.Timestamp = record.PartitionFor(r.Key, partitions), firstRecordTime.Add(after)
	}
	a.ProduceAt(a.t, records...)
}

// roundIn returns those of a round's pairs that one of two partitions gets.
func roundIn(partition int32, value int) (pairs []string) {
	for _, pair := range round(value) {
		if record.PartitionFor([]byte(pair[:1]), 2) == partition {
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

func TestRowsOfATaskThatWasAheadExpireNothingOfOneThatWasBehind(t *testing.T) {
	t.Parallel()
	t.Run("versions", func(t *testing.T) {
		t.Parallel()
		a, b := newTally(t, kafkatest.Embedded(t)), streams.NewBuilder()
		in := a.CreateTopic(t, "rows", 2)
		streams.FromTable(b, apptest.TextTopic(in), streams.Versioned(time.Minute)).To(apptest.TextTopic(a.out))
		topology := apptest.Build(t, b)
		a.sendAt(in, 2, 0, roundIn(0, 1)...)
		a.sendAt(in, 2, time.Hour, roundIn(1, 1)...)
		a.instanceOf(topology).ToEnd()
		a.restore(a.save(t.TempDir()), "--partitions", "3", "--overwrite")
		a.sendAt(in, 2, time.Second, roundIn(0, 2)...)
		assert.Empty(t, a.instanceOf(topology).ToEnd().Dropped)
		assert.ElementsMatch(t, append(round(1), roundIn(0, 2)...), apptest.Pairs(t, a.Cluster, a.out))
	})
	t.Run("a join", func(t *testing.T) {
		t.Parallel()
		a, b := newTally(t, kafkatest.Embedded(t)), streams.NewBuilder()
		left, right := a.CreateTopic(t, "left", 2), a.CreateTopic(t, "right", 2)
		streams.JoinStreams(streams.From(b, apptest.TextTopic(left)), streams.From(b, apptest.TextTopic(right)), "pairs", streams.JoinWindow{Before: time.Minute, After: time.Minute},
			func(_, _, r string) (string, error) { return r, nil }).To(apptest.TextTopic(a.out))
		topology := apptest.Build(t, b)
		a.sendAt(left, 2, 0, roundIn(0, 1)...)
		a.sendAt(left, 2, time.Hour, roundIn(1, 1)...)
		a.instanceOf(topology).ToEnd()
		place := a.save(t.TempDir())
		require.NoError(t, a.admin.DeleteTopics(t.Context(), left, right))
		a.CreateExactTopic(t, left, 3)
		a.CreateExactTopic(t, right, 3)
		a.restore(place, "--partitions", "3", "--overwrite")
		a.sendAt(right, 3, time.Second, roundIn(0, 2)...)
		a.instanceOf(topology).ToEnd()
		assert.ElementsMatch(t, roundIn(0, 2), apptest.Pairs(t, a.Cluster, a.out))
	})
}

func TestARestoreKeepsAKeysOrderIfItsInputHasGrownTwiceSince(t *testing.T) {
	t.Parallel()
	a, b := newTally(t, kafkatest.Embedded(t)), streams.NewBuilder()
	streams.From(b, apptest.TextTopic(a.in)).GroupByKey().
		Reduce("lists", func(_, list, value string) (string, error) { return list + value, nil }).To(apptest.TextTopic(a.out))
	topology := apptest.Build(t, b)
	a.sendAt(a.in, 4, 0, round(0)...)
	a.instanceOf(topology).ToEnd()
	place := a.save(t.TempDir())
	for i, count := range []int32{6, 8} {
		_, err := kadm.NewClient(a.Client(t)).UpdatePartitions(t.Context(), int(count), a.in)
		require.NoError(t, err)
		a.sendAt(a.in, count, time.Duration(i+1)*time.Second, round(i+1)...)
	}
	a.restore(place, "--partitions", "8", "--overwrite")
	a.instanceOf(topology).ToEnd()
	want, got := map[string]string{}, map[string]string{}
	for _, letter := range letters {
		want[string(letter)] = "012"
	}
	for _, pair := range apptest.Pairs(t, a.Cluster, a.out) {
		got[pair[:1]] = pair[2:]
	}
	assert.Equal(t, want, got)
}

func TestARestoreTakesRowsAsLargeAsItsTopicsDo(t *testing.T) {
	t.Parallel()
	a, b := newTally(t, kafkatest.Embedded(t)), streams.NewBuilder()
	rows := streams.From(b, apptest.TextTopic(a.in)).GroupByKey().
		Reduce("rows", func(_, row, _ string) (string, error) { return row + strings.Repeat("x", 2<<20), nil })
	streams.MapValues(rows.ToStream(), func(_, row string) (string, error) { return fmt.Sprint(len(row) >> 20), nil }).To(apptest.TextTopic(a.out))
	topology, large := apptest.Build(t, b), config.Map{config.MaxRequestSize: 5 << 20, "topic.max.message.bytes": 5 << 20, config.MemoryMaxBytes: 256 << 20}
	a.Produce(t, apptest.Records(a.in, "k=1", "k=2")...)
	a.instanceOf(topology, large).ToEnd()
	a.restore(a.save(t.TempDir()), "--overwrite")
	a.Produce(t, apptest.Records(a.in, "k=3")...)
	a.instanceOf(topology, large).ToEnd()
	assert.Contains(t, apptest.Pairs(t, a.Cluster, a.out), "k=4")
}
