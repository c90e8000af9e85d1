package state_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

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
