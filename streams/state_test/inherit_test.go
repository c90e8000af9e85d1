package state_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/streams"
)

func TestHeldResultsAreAwaitedWhileAnInputIsHandedOver(t *testing.T) {
	t.Parallel()
	g, b := newGrowing(t, kafkatest.Embedded(t), "in"), streams.NewBuilder()
	var slow atomic.Bool
	in := streams.From(b, g.topic("in"))
	// This stands for a long restore, during which others go by the task's first commit in the routed topic.
	streams.Process(in, "start", func(*streams.Task, func(streams.Record[string, string])) (streams.Processor[string, string], error) {
		if slow.Load() {
			time.Sleep(1500 * time.Millisecond)
		}
		return func(streams.Record[string, string]) error { return nil }, nil
	})
	hourly := streams.Final(streams.WindowBy(in.GroupByKey(), streams.Tumbling(time.Hour, 0)).Count("hourly"))
	both := streams.Map(hourly, func(streams.Windowed[string], int64) (string, string, error) { return "all", "result", nil }).
		Merge(streams.Map(in, func(_, _ string) (string, string, error) { return "all", "record", nil }))
	streams.Map(streams.Final(streams.WindowBy(both.GroupByKey(), streams.Tumbling(time.Minute, 0)).Count("minutes")),
		func(w streams.Windowed[string], n int64) (string, string, error) {
			return fmt.Sprint(w.Start.Minute()), fmt.Sprint(n), nil
		}).To(g.output("out"))
	topology := apptest.Build(t, b)

	g.now = g.now.Truncate(time.Hour)
	g.write("in", "early=1")
	g.now = g.now.Add(10 * time.Minute)
	g.everyKey("in", "1")
	g.run(topology)
	g.grow(8, "in")
	slow.Store(true)
	g.run(topology, config.Map{config.NumStreamThreads: 8})
	slow.Store(false)
	g.run(topology, streams.CloseWindowsAtEnd())
	var counts []string
	for _, pair := range apptest.Pairs(t, g.Cluster, g.Name("out")) {
		_, n, _ := strings.Cut(pair, "=")
		counts = append(counts, n)
	}
	assert.Equal(t, []string{"2", strconv.Itoa(2 * growthKeys)}, counts)
}

// remake deletes an input, and creates it again with another count.
func (g *growing) remake(name string, partitions int32) {
	_, err := kadm.NewClient(g.client).DeleteTopic(g.t.Context(), g.Name(name))
	require.NoError(g.t, err)
	g.CreateExactTopic(g.t, g.Name(name), int(partitions))
	g.counts[g.Name(name)] = partitions
	g.connect()
}

func TestTasksKeepTheirClocksWhenAnInputIsMadeAgainSmaller(t *testing.T) {
	t.Parallel()
	g, b := newGrowing(t, kafkatest.Embedded(t), "in"), streams.NewBuilder()
	counts := streams.WindowBy(streams.From(b, g.topic("in")).GroupByKey(), streams.Tumbling(time.Minute, 0)).Count("minutes")
	streams.Map(streams.Final(counts), func(w streams.Windowed[string], n int64) (string, string, error) {
		return w.Key, fmt.Sprint(n), nil
	}).To(g.output("out"))
	topology := apptest.Build(t, b)
	g.now = g.now.Truncate(time.Hour)
	g.everyKey("in", "1")
	// Task 0 runs ahead of the others.
	ahead := apptest.Records(g.Name("in"), "ahead=1")[0]
	for i := 0; g.place(ahead.Key, 4) != 0; i++ {
		ahead.Key = fmt.Append(nil, "ahead", i)
	}
	ahead.Timestamp = g.now.Add(time.Hour)
	g.ProduceAt(t, ahead)
	g.run(topology)

	g.remake("in", 2)
	want, pairs := []string{string(ahead.Key) + "=1"}, []string{}
	for k := range growthKeys {
		if key := fmt.Sprint("k", k); g.place([]byte(key), 4) == 0 {
			want = append(want, key+"=1")
		} else {
			want, pairs = append(want, key+"=2"), append(pairs, key+"=1")
		}
	}
	g.write("in", pairs...)
	g.run(topology, streams.CloseWindowsAtEnd())
	assert.ElementsMatch(t, want, apptest.Pairs(t, g.Cluster, g.Name("out")))
}

func TestATableThatIsItsOwnChangelogFollowsAnInputThatIsMadeAgain(t *testing.T) {
	t.Parallel()
	g, b := newGrowing(t, kafkatest.Embedded(t), "rows", "in"), streams.NewBuilder()
	rows := streams.FromTable(b, g.topic("rows"), streams.SourceAsChangelog())
	streams.Join(streams.From(b, g.topic("in")), rows, "found", appendText).To(g.output("out"))
	topology := apptest.Build(t, b)
	g.everyKey("rows", "old")
	g.everyKey("rows", "old")
	g.run(topology)
	g.remake("rows", 6)
	g.everyKey("rows", "new")
	g.everyKey("in", "1")
	g.run(topology)
	g.requireEveryKey("1new")
}

func TestAChangelogThatHasLostRecordsStopsATaskWhoseInputHasJustGrown(t *testing.T) {
	kinds := []recallKind{recallWindow, recallSession, recallJoin}
	eachRecall(t, kinds, kinds[:1], func(t *testing.T, c *kafkatest.Cluster, kind recallKind) {
		r := newRecall(t, c, kind)
		r.tell("a=1", "b=1")
		r.instance().ToEnd()
		deleteUpTo(t, r.admin, r.changelog(), logEnd(t, r.admin, r.changelog()))
		newGrowing(t, c).grow(2, "told", "asked")
		for range 2 {
			r.requireLoss("are still needed")
		}
	})
}

func TestOffsetsThatExpireAsAnInputGrowsRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	g, b := newGrowing(t, kafkatest.Embedded(t), "in", "in-spare"), streams.NewBuilder()
	streams.From(b, apptest.TextTopic("in-.*"), streams.MatchTopics()).GroupByKey().Reduce("lists", appendText).To(g.output("out"))
	topology, admin := apptest.Build(t, b), kadm.NewClient(g.client)
	g.everyKey("in-spare", "a")
	g.run(topology)
	// While this input is gone, the record's copy of its commit falls behind the state.
	_, err := admin.DeleteTopic(t.Context(), g.Name("in-spare"))
	require.NoError(t, err)
	g.everyKey("in", "b")
	g.run(topology)
	g.CreateExactTopic(t, g.Name("in-spare"), 4)
	g.grow(8, "in")
	_, err = admin.DeleteGroup(t.Context(), g.Name("app"))
	require.NoError(t, err)
	g.everyKey("in", "c")
	g.run(topology)
	g.requireEveryKey("abc")
}
