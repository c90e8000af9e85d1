package streams_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/runtime/status"
	"github.com/freshet-go/freshet/streams"
)

// activeTasks lists the sub-topologies of which the app runs some task, as in "0 1".
func activeTasks(app *instance) string {
	var subs []string
	for _, t := range bridge.View(app.App).Status().Tasks {
		if t.Role == status.RoleActive {
			subs = append(subs, fmt.Sprint(t.ID.Sub))
		}
	}
	return strings.Join(slices.Compact(subs), " ")
}

func heldBack(app *instance) (reasons string) {
	for _, t := range bridge.View(app.App).Status().Tasks {
		reasons += t.HeldBack
	}
	return reasons
}

// startPaused starts bounded runs, and waits until each instance has a source task.
func startPaused(apps ...*instance) {
	for _, app := range apps {
		app.Pause()
		app.startToEnd()
	}
	apps[0].await("the tasks to be shared", func() bool {
		return !slices.ContainsFunc(apps, func(app *instance) bool {
			return app.Phase() != streams.Running || !strings.HasPrefix(activeTasks(app), "0")
		})
	})
}

func startTogether(apps ...*instance) []*instance {
	startPaused(apps...)
	for _, app := range apps {
		app.Resume()
	}
	return apps
}

// backfill re-keys a backlog of four partitions, and counts it in windows of a minute.
type backfill struct {
	t        *testing.T
	c        *kafkatest.Cluster
	in, out  string
	topology *streams.Topology
	want     map[string]int
	seen     atomic.Int64
}

const alignSpan = 10 * time.Minute

func newBackfill(t *testing.T, c *kafkatest.Cluster) *backfill {
	f := &backfill{t: t, c: c, in: c.CreateTopic(t, "in", 4), out: c.CreateTopic(t, "out", 1), want: map[string]int{}}
	b := streams.NewBuilder()
	events := streams.From(b, textTopic(f.in)).Peek(func(_, _ string) { f.seen.Add(1) })
	finalCounts(streams.GroupBy(events, func(_, page string) string { return page }), "n", time.Minute, 0).To(textTopic(f.out))
	f.topology = build(t, b)
	return f
}

// send gives a partition an event each 20 seconds between two hours of yesterday.
func (f *backfill) send(partition int32, from, to time.Duration) {
	var events []*kgo.Record
	for at := from * time.Hour; at < to*time.Hour; at += 20 * time.Second {
		r := eventAt(f.in, partition, "user", at-24*time.Hour+time.Duration(partition)*time.Second)
		r.Value = fmt.Append(nil, "page", (len(events)+int(partition))%5)
		events = append(events, r)
		f.want[fmt.Sprint(string(r.Value), "@", r.Timestamp.Truncate(time.Minute).UnixMilli())]++
	}
	f.c.ProduceAt(f.t, events...)
}

func (f *backfill) sendDay() *backfill {
	for p := range int32(4) {
		f.send(p, 0, 24)
	}
	return f
}

func (f *backfill) instance(extras ...any) *instance {
	return newInstance(f.t, f.c, f.topology, append([]any{exactlyOnce, streams.CloseWindowsAtEnd()}, extras...)...)
}

// run returns the number of late records.
func (f *backfill) run(instances int, extras ...any) (late int64) {
	var apps []*instance
	for range instances {
		apps = append(apps, f.instance(extras...))
	}
	for _, app := range startTogether(apps...) {
		require.NoError(f.t, app.wait())
		assert.Positive(f.t, app.Totals().Processed)
		late += app.Totals().Dropped["late"]
	}
	return late
}

func (f *backfill) check() {
	f.t.Helper()
	var want []string
	for key, n := range f.want {
		want = append(want, fmt.Sprint(key, "=", n))
	}
	got := topicPairs(f.t, f.c, f.out)
	slices.Sort(want)
	slices.Sort(got)
	require.Len(f.t, got, len(want))
	require.Equal(f.t, want, got)
}

func TestABackfillLosesNoRecord(t *testing.T) {
	t.Parallel()
	for _, instances := range []int{1, 2} {
		t.Run(fmt.Sprint(instances, " instances"), func(t *testing.T) {
			t.Parallel()
			for name, option := range map[string]streams.Option{"no option": {}, "aligned": streams.AlignSources(alignSpan)} {
				t.Run(name, func(t *testing.T) {
					kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
						f := newBackfill(t, c).sendDay()
						assert.Zero(t, f.run(instances, option))
						f.check()
					})
				})
			}
		})
	}
}

func TestAlignmentPassesGapsAndEmptyPartitions(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		f := newBackfill(t, c)
		f.send(0, 0, 1)
		for p := range int32(2) {
			f.send(p+1, 0, 1)
			f.send(p+1, 10, 11)
		}
		f.send(2, 20, 21)
		assert.Zero(t, f.run(2, streams.AlignSources(alignSpan)))
		f.check()
	})
}

func TestAHeldTaskSaysWhyAndGoesOnWhenItsPeerLeaves(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	f := newBackfill(t, c).sendDay()
	app, paused := f.instance(streams.AlignSources(alignSpan)), f.instance(streams.AlignSources(alignSpan))
	startPaused(app, paused)
	app.Resume()
	app.await("a reason", func() bool { return strings.Contains(heldBack(app), "(not running here) has yet to report") })
	assert.Zero(t, f.seen.Load())
	paused.cancel()
	require.NoError(t, app.wait())
	assert.Empty(t, heldBack(app))
	f.check()
}

// The first instance's tasks end hours before the records that the second thinks they have left.
func TestBoundedRunsWithDifferentEndsDoNotWaitForEachOther(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	f := newBackfill(t, c)
	for p := range int32(4) {
		f.send(p, 0, 1)
	}
	first := newInstance(t, c, f.topology, streams.AlignSources(alignSpan))
	startPaused(first)
	for p := range int32(4) {
		f.send(p, 5, 6)
	}
	second := newInstance(t, c, f.topology, streams.AlignSources(alignSpan))
	startPaused(second)
	first.Resume()
	second.Resume()
	require.NoError(t, first.wait())
	require.NoError(t, second.wait())
	assert.Equal(t, int64(8*180), first.Totals().Processed+second.Totals().Processed)
}

func TestAlignmentHoldsThroughACrash(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		f, p := newBackfill(t, c).sendDay(), kafkatest.NewProxy(t, c)
		options := crashable(streams.AlignSources(alignSpan))
		doomed, survivor := f.instance(append(options, through(p))...), f.instance(options...)
		startTogether(doomed, survivor)
		doomed.await("some progress", func() bool { return doomed.Totals().Repartitioned > 500 })
		doomed.crash(p)
		survivor.await("a reason", func() bool { return strings.Contains(heldBack(survivor), "is more than 10m0s ahead of task 0_") })
		require.NoError(t, survivor.wait())
		assert.Zero(t, survivor.Totals().Dropped["late"])
		f.check()
	})
}
