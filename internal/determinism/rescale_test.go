package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

// These are the stores that no generated topology has.

var numbersIn, numbersOut = numberTopic("in"), numberTopic("out")

func numberTopic(name string) serde.Topic[string, int64] {
	return serde.Topic[string, int64]{Name: name, Key: serde.String(), Value: serde.Int64()}
}

func shuffled(t *testing.T, b *streams.Builder, seed uint64) *testutil.Driver {
	topology, err := b.Build()
	require.NoError(t, err)
	d, err := testutil.NewDriver(topology, testutil.Shuffle(seed))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.Close()) })
	return d
}

func TestATableThatIsTruncatedSurvivesOtherTaskCounts(t *testing.T) {
	const truncate = -1
	for seed := range uint64(20) {
		b := streams.NewBuilder()
		edits := streams.MapValues(streams.From(b, numbersIn), func(_ string, n int64) (streams.Edit[int64], error) {
			return streams.Edit[int64]{Value: n, Truncate: n == truncate}, nil
		})
		streams.ApplyEdits(edits, "rows", streams.ValueSerde(serde.Int64())).To(numbersOut)
		d, r, want, now := shuffled(t, b, seed), rand.New(rand.NewPCG(seed, 0)), map[string]int64{}, int64(0)
		for _, tasks := range []int{5, 2, 7} {
			for range 60 {
				key := fmt.Sprint("k", r.IntN(40))
				now++
				value := now
				if want[key] = value; r.IntN(40) == 0 {
					value = truncate
					clear(want)
				}
				require.NoError(t, testutil.Input(d, numbersIn).SendAt(key, value, time.UnixMilli(now)))
			}
			notes, err := d.Rescale(tasks)
			require.NoError(t, err)
			require.Empty(t, notes)
			got, err := testutil.Latest(d, numbersOut)
			require.NoError(t, err)
			require.Equal(t, want, got, "seed %d, %d tasks", seed, tasks)
		}
	}
}

func TestAProcessorsWindowsSessionsAndWallTimersSurviveOtherTaskCounts(t *testing.T) {
	windows := streams.NewWindowStore("windows", serde.String(), serde.Int64(), time.Minute, time.Hour)
	sessions := streams.NewSessionStore("sessions", serde.String(), serde.Int64(), time.Hour)
	timers := streams.NewWallTimers("timers", serde.String())
	first := func(key string) streams.Windowed[string] {
		return streams.Windowed[string]{Key: key, Start: time.UnixMilli(0), End: time.UnixMilli(0).Add(time.Minute)}
	}
	// It counts each key in both stores, and a timer passes on the sum.
	start := func(task *streams.Task, forward func(record)) (processor, error) {
		byWindow, err1 := windows.Open(task)
		bySession, err2 := sessions.Open(task)
		schedule, err3 := timers.Open(task, func(key string, _ time.Time) error {
			a, _, err1 := byWindow.Get(first(key))
			b, _, err2 := bySession.Get(first(key))
			forward(record{Key: key, Value: a + b})
			return errors.Join(err1, err2)
		})
		return func(r record) (err error) {
			for _, counts := range []*streams.State[streams.Windowed[string], int64]{byWindow, bySession} {
				n, _, reading := counts.Get(first(r.Key))
				err = errors.Join(err, reading, counts.Put(first(r.Key), n+1))
			}
			return errors.Join(err, schedule.Set(r.Key, task.WallTime().Add(24*time.Hour)))
		}, errors.Join(err1, err2, err3)
	}
	for seed := range uint64(5) {
		b := streams.NewBuilder()
		streams.Process(streams.From(b, numbersIn), "counter", start, streams.UseStore(windows), streams.UseStore(sessions), streams.UseTimers(timers)).To(numbersOut)
		d, want := shuffled(t, b, seed), map[string]int64{}
		for round, tasks := range []int{5, 2, 7} {
			for i := range 40 {
				key := fmt.Sprint("k", 10*round+i)
				want[key] += 2
				require.NoError(t, testutil.Input(d, numbersIn).SendAt(key, 1, time.UnixMilli(1)))
			}
			notes, err := d.Rescale(tasks, "windows", "sessions", "timers")
			require.NoError(t, err)
			require.Empty(t, notes)
		}
		require.NoError(t, d.Advance(48*time.Hour))
		require.NoError(t, d.Commit())
		got, err := testutil.Latest(d, numbersOut)
		require.NoError(t, err)
		require.Equal(t, want, got, "seed %d", seed)
	}
}

// sendSkewed leaves one task an hour ahead of the others, which have yet to be sent that hour.
func sendSkewed(t *testing.T, b *streams.Builder) *testutil.Driver {
	d := shuffled(t, b, 1)
	require.NoError(t, testutil.Input(d, numbersIn).SendAt("fast", 1, time.UnixMilli(0).Add(time.Hour)))
	require.NoError(t, d.Commit())
	notes, err := d.Rescale(1)
	require.NoError(t, err)
	require.Empty(t, notes)
	return d
}

func TestOneTasksHeadStartMakesNoOtherKeyLate(t *testing.T) {
	b := streams.NewBuilder()
	in := streams.From(b, numbersIn)
	in.ToTable("versions", streams.Versioned(time.Minute)).To(numbersOut)
	counts := streams.WindowBy(in.GroupByKey(), streams.Tumbling(time.Minute, 0)).Count("counts").ToStream()
	streams.SelectKey(counts, func(w streams.Windowed[string], _ int64) string { return w.Key }).To(numberTopic("counts"))
	d := sendSkewed(t, b)
	require.NoError(t, testutil.Input(d, numbersIn).SendAt("slow", 1, time.UnixMilli(0)))
	require.NoError(t, d.Commit())
	for _, topic := range []string{"out", "counts"} {
		got, err := testutil.Latest(d, numberTopic(topic))
		require.NoError(t, err)
		assert.Equal(t, map[string]int64{"fast": 1, "slow": 1}, got, topic)
	}
}

func TestAnIdleTaskReleasesTheWindowsThatItWasGiven(t *testing.T) {
	b := streams.NewBuilder(streams.IdleTimeout(time.Second))
	counts := streams.Final(streams.WindowBy(streams.From(b, numbersIn).GroupByKey(), streams.Tumbling(time.Minute, 0)).Count("counts"))
	streams.SelectKey(counts, func(w streams.Windowed[string], _ int64) string { return w.Key }).To(numbersOut)
	d := sendSkewed(t, b)
	require.NoError(t, d.Advance(2*time.Minute))
	require.NoError(t, d.Commit())
	got, err := testutil.Latest(d, numbersOut)
	require.NoError(t, err)
	assert.Equal(t, map[string]int64{"fast": 1}, got)
}

// These need a rare cut: in a loop's backlog, between two routers, before a sliding window, and with an idle task.
func TestRescalesThatAShortCampaignMisses(t *testing.T) {
	for _, topology := range []int{217, 24, 281, 167} {
		for _, number := range []int{1, 3} {
			assert.Empty(t, run(generate(20, topology), newSchedule(20, topology, number), true), "topology %d", topology)
		}
	}
}

// Records that raced through the first repartition would close windows early if one task took them to be in order.
func TestRecordsThatRacedAreNotTakenToBeInOrder(t *testing.T) {
	for seed := range uint64(40) {
		b, counted := streams.NewBuilder(), int64(0)
		all := streams.SelectKey(streams.From(b, numbersIn).Repartition("spread"), func(string, int64) string { return "all" })
		counts := streams.WindowBy(all.GroupByKey(), streams.Tumbling(time.Second, 0)).Count("counts")
		streams.Final(counts).ForEach(func(_ streams.Windowed[string], n int64) error {
			counted += n
			return nil
		})
		topology, err := b.Build()
		require.NoError(t, err)
		d, err := testutil.NewDriver(topology, testutil.Shuffle(seed), testutil.Partitions(1))
		require.NoError(t, err)
		_, err = d.Rescale(3)
		require.NoError(t, err)
		for second := range int64(30) {
			require.NoError(t, testutil.Input(d, numbersIn).SendAt(fmt.Sprint("k", second), 1, time.Unix(second, 0)))
		}
		_, err = d.Rescale(1)
		require.NoError(t, err)
		require.NoError(t, d.CloseWindows())
		require.NoError(t, d.Close())
		require.EqualValues(t, 30, counted, "seed %d", seed)
	}
}

func TestTopologiesThatAreRarelyGenerated(t *testing.T) {
	for name, found := range map[string]struct {
		seed     uint64
		topology int
	}{
		"a cogroup with a time to live, routed, beside a repartition": {213011769, 109},
		"a lookup with a grace period, whose table is behind":         {414798481, 321},
		"a router for partitions that have no commit":                 {928045747, 261},
		"a cogroup with a time to live, one of whose inputs waits":    {971569802, 121},
		"a foreign-key join that asks again for a suppressed row":     {395887605, 77},
	} {
		for number := range 10 {
			assert.Empty(t, run(generate(found.seed, found.topology), newSchedule(found.seed, found.topology, number), true), "%s, schedule %d", name, number)
		}
	}
}
