package release_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/streams"
)

// mostAtOnce is what one step and the flush after it may release.
const mostAtOnce = stepSize + 2*task.ReleaseBatch

func eachKind(t *testing.T, f func(t *testing.T, k kind, cacheBytes int64)) {
	for name, k := range kinds {
		for _, cacheBytes := range []int64{0, 10 << 20} {
			t.Run(fmt.Sprint(name, "/cache=", cacheBytes), func(t *testing.T) {
				t.Parallel()
				f(t, k, cacheBytes)
			})
		}
	}
}

// holding returns a rig that has committed the input to be held.
func holding(t *testing.T, define func(*streams.Builder), cacheBytes int64, batch int) *rig {
	r := newRig(t, define, cacheBytes, batch)
	r.send(heldInput()...)
	r.finish(false)
	r.commits = nil
	return r
}

func requireSame(t *testing.T, want, got []result) {
	t.Helper()
	for i := range min(len(want), len(got)) {
		require.Equal(t, want[i], got[i], "result %d", i)
	}
	require.Equal(t, len(want), len(got))
}

func requireInSteps(t *testing.T, r *rig) {
	t.Helper()
	commits := 0
	for i, c := range r.commits {
		require.LessOrEqual(t, len(c.results), mostAtOnce)
		commits += min(1, len(c.results))
		if i < len(r.commits)-1 && len(c.results) > 0 && len(r.commits[i+1].results) > 10 {
			require.True(t, c.report.Releasing(), "commit %d says that nothing is left", i)
		}
	}
	require.Greater(t, commits, 2)
	require.False(t, r.commits[len(r.commits)-1].report.Releasing())
}

func TestAReleaseComesOutOnceAndInOrderThroughCrashes(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind, cacheBytes int64) {
		run := func(batch int, crashes bool) (*rig, int) {
			r := holding(t, k.define, cacheBytes, batch)
			r.send(input("x", "left", far))
			struck := r.finish(crashes)
			if crashes {
				requireInSteps(t, r)
			}
			r.send(input("y", "left", 2*far))
			r.finish(false)
			return r, struck
		}
		whole, _ := run(task.WholeReleases, false)
		keys := map[string]bool{}
		for _, result := range whole.results() {
			keys[result.key] = true
		}
		require.Greater(t, len(keys), held-1)

		r, struck := run(task.ReleaseBatch, true)
		assert.Positive(t, struck)
		requireSame(t, whole.results(), r.results())
		for i, c := range r.commits {
			for _, later := range r.commits[i+1:] {
				if c.report.Releasing() && len(later.results) > 0 {
					require.LessOrEqual(t, c.report.Held(r.topic), later.results[0].time, "the watermark of commit %d", i)
				}
			}
		}
	})
}

func TestRecordsOnTheirWayDoNotChangeARelease(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind, cacheBytes int64) {
		run := func(batch int, crashes bool) []result {
			r := holding(t, k.define, cacheBytes, batch)
			r.send(input("x", "left/x@1000000 "+k.after, far))
			r.finish(crashes)
			r.CloseStages(1)
			r.commit()
			r.finish(false)
			results := r.results()
			if k.byKey {
				slices.SortStableFunc(results, func(a, b result) int { return cmp.Compare(a.key, b.key) })
			}
			return results
		}
		if k.after != "" {
			requireSame(t, run(task.WholeReleases, false), run(task.ReleaseBatch, true))
		}
	})
}

func TestClosingGoesOnAfterACrash(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind, cacheBytes int64) {
		if k.expires {
			return
		}
		run := func(batch int, crashes bool) *rig {
			r := holding(t, k.define, cacheBytes, batch)
			r.CloseStages(1)
			r.commit()
			r.finish(crashes)
			return r
		}
		want, r := run(task.WholeReleases, false).results(), run(task.ReleaseBatch, true)
		require.Len(t, want, held)
		requireSame(t, want, r.results())
		requireInSteps(t, r)
	})
}

func TestDeduplicationForgetsInSteps(t *testing.T) {
	r := holding(t, func(b *streams.Builder) {
		streams.From(b, topic("in")).Deduplicate("d", time.Second).To(topic("out"))
	}, 10<<20, task.ReleaseBatch)
	r.send(input(last, "again", far))
	assert.Positive(t, r.finish(true))
	writes := 0
	for _, c := range r.commits {
		assert.LessOrEqual(t, c.writes, mostAtOnce)
		writes += c.writes
	}
	assert.InDelta(t, held, writes, 1)
	assert.Len(t, r.results(), 1)
}

func TestAJumpInTimeWaitsForCallsInFlight(t *testing.T) {
	const rows = 10_000
	r := newRig(t, func(b *streams.Builder) {
		same := streams.MapValuesAsync(streams.From(b, topic("in")), func(_ context.Context, _, v string) (string, error) { return v, nil })
		same.ToTable("t", streams.TimeToLive(time.Second)).ToStream().To(topic("out"))
	}, 0, task.ReleaseBatch)
	for i := range rows {
		r.send(input(key(i), "v", 100))
	}
	for !r.CaughtUp() {
		r.step()
	}
	r.commit()
	r.commits = nil
	r.send(input("in flight", "v", 100), input("x", "v", far))
	r.finish(false)
	assert.Len(t, r.results(), rows+3)
	requireInSteps(t, r)
}

func TestManyDueTimersFireInStepsBeforeTheNextRecord(t *testing.T) {
	r := newRig(t, func(b *streams.Builder) {
		streams.Process(streams.From(b, topic("in")), "p", func(t *streams.Task, forward func(entry)) (streams.Processor[string, string], error) {
			for i := range held {
				t.EveryStreamTime(time.Hour, func(time.Time) error { forward(entry{Key: key(i)}); return nil })
			}
			return func(r entry) error { forward(r); return nil }, nil
		}).To(topic("out"))
	}, 0, task.ReleaseBatch)
	r.send(input("first", "v", 1), input("second", "v", 2))
	r.finish(false)
	results := r.results()
	require.Len(t, results, held+2)
	assert.Equal(t, []string{"first", key(0), last, "second"}, []string{results[0].key, results[1].key, results[held].key, results[held+1].key})
	requireInSteps(t, r)
}

func TestAnInterruptStopsAtOnce(t *testing.T) {
	var r *rig
	calls := 0
	slow := func() { calls++; r.interrupt.Store(true) }
	// Each step must make one call, as each call ends with the interrupt set.
	oneCallEach := func(t *testing.T, steps int) {
		for range steps {
			r.interrupt.Store(false)
			before := calls
			r.step()
			r.step()
			require.Equal(t, before+1, calls)
		}
	}
	t.Run("records", func(t *testing.T) {
		r = newRig(t, func(b *streams.Builder) {
			streams.From(b, topic("in")).ForEach(func(_, _ string) error { slow(); return nil })
		}, 0, task.ReleaseBatch)
		r.send(heldInput()...)
		oneCallEach(t, 5)
	})
	t.Run("records that are dropped as they are read", func(t *testing.T) {
		r = newRig(t, func(b *streams.Builder) {
			streams.From(b, topic("in"), streams.EventTime(func(_, _ string) (time.Time, error) { slow(); return time.UnixMilli(-1), nil }))
		}, 0, task.ReleaseBatch)
		r.send(heldInput()...)
		oneCallEach(t, 5)
	})
	t.Run("a release", func(t *testing.T) {
		r = holding(t, func(b *streams.Builder) {
			streams.From(b, topic("in")).ToTable("t").Suppress("s", time.Second).ToStream().ForEach(func(_, _ string) error { slow(); return nil })
		}, 0, task.ReleaseBatch)
		r.send(input("x", "v", far))
		r.step()
		oneCallEach(t, 5)
		before := calls
		r.commit()
		assert.Equal(t, before, calls, "a commit continues no release")
	})
	t.Run("wall-clock timers and records take turns", func(t *testing.T) {
		var order string
		r = newRig(t, func(b *streams.Builder) {
			streams.Process(streams.From(b, topic("in")), "p", func(t *streams.Task, _ func(entry)) (streams.Processor[string, string], error) {
				for _, name := range []string{"a", "b"} {
					t.EveryWallTime(time.Millisecond, func(time.Time) error { order += name; slow(); return nil })
				}
				return func(entry) error { order += "r"; slow(); return nil }, nil
			})
		}, 0, task.ReleaseBatch)
		r.send(heldInput()...)
		for now := range int64(6) {
			r.interrupt.Store(false)
			_, err := r.Step(10*now+10, stepSize)
			require.NoError(t, err)
		}
		assert.Equal(t, "rarbra", order)
	})
}

// The sides wait for different times, so a paused scan has open records of one behind it.
func TestAnOuterJoinLosesNoRecordWhereverItPauses(t *testing.T) {
	const ms = time.Millisecond
	for _, w := range []streams.JoinWindow{{Before: 10 * ms, After: 15 * ms}, {Before: 15 * ms, After: 10 * ms}} {
		define := func(b *streams.Builder) {
			in := streams.From(b, topic("in"))
			streams.OuterJoinStreams(side(in, "left"), side(in, "right"), "j", w, pair).To(topic("out"))
		}
		for seed := range uint64(40) {
			run := func(batch int) []result {
				r, random := newRig(t, define, 0, batch), rand.New(rand.NewPCG(seed, 0))
				// Some of one side alone, then both, and then a time that leaves only the later ones of one side open.
				first := random.IntN(2)
				for i, at := range []int64{100, 100, 100, 101, 101, 101, 102, 103, 103, 104, 104, 105, 105, 106, 106, 107, 118} {
					side := first
					if i > 4 {
						side = random.IntN(2)
					}
					r.send(input(key(i), []string{"left", "right"}[side], at))
				}
				r.finish(false)
				r.CloseStages(1)
				r.finish(false)
				return r.results()
			}
			want := run(task.WholeReleases)
			require.Len(t, want, 17)
			for batch := 1; batch <= 4; batch++ {
				requireSame(t, want, run(batch))
			}
		}
	}
}
