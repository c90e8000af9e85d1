package timers_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

var (
	eventTimers = streams.NewTimers("t", serde.String())
	wallTimers  = streams.NewWallTimers("t", serde.String())
	atZero      = testutil.StartAt(time.UnixMilli(0))
)

func every10(s *schedule, key string, at time.Time) error { return s.Set(key, at.Add(10*ms)) }

func TestTimersFireOnceInOrderAndBeforeLaterRecords(t *testing.T) {
	r := newRig(t, commands(eventTimers, nil))
	assert.Equal(t, "b=40@5 d=none@5", r.send("a=50@1 b=20@1 c=30@2 d=10@2 =30@2 b=40@3 d=cancel@4 e=cancel@4 b=get@5 d=get@5"))
	require.NoError(t, r.Restart())
	assert.Equal(t, "x=y@29", r.send("x=y@29"))
	assert.Equal(t, "=fired@30 c=fired@30 b=fired@40 b=none@40", r.send("b=get@40"))
	assert.Equal(t, "x=late@7 z=fired@35", r.send("x=late@7 z=35@40"))
	require.NoError(t, r.Restart())
	assert.Equal(t, "a=fired@50", r.after(r.CloseWindows()))
	keys, _ := r.logged("t")
	assert.Zero(t, keys)
	_, bytes := r.logged("p-buffer")
	assert.Zero(t, bytes, "a record whose turn has come is not stored")
}

func TestManyTimersEqualASortedMap(t *testing.T) {
	t.Parallel()
	r, random := newRig(t, commands(eventTimers, nil), testutil.ManualCommit(), testutil.StateDir(t.TempDir())), rand.New(rand.NewPCG(1, 2))
	set, fired := map[string]int{}, 0
	for now := 100; now <= 3000; now += 100 {
		var input, want []string
		for _, key := range slices.SortedFunc(maps.Keys(set), func(a, b string) int { return cmp.Or(set[a]-set[b], cmp.Compare(a, b)) }) {
			if set[key] <= now {
				want = append(want, fmt.Sprintf("%s=fired@%d", key, set[key]))
				delete(set, key)
			}
		}
		for range 1 + random.IntN(600) {
			key, value := fmt.Sprint("k", random.IntN(4000)), "cancel"
			if delete(set, key); random.IntN(5) > 0 {
				set[key] = now + 1 + random.IntN(1+random.IntN(2000))
				value = fmt.Sprint(set[key])
			}
			input = append(input, fmt.Sprintf("%s=%s@%d", key, value, now))
		}
		require.Equal(t, strings.Join(want, " "), r.send(strings.Join(input, " ")), "at %d", now)
		if fired += len(want); now%1000 == 0 {
			require.NoError(t, r.Restart())
		} else if random.IntN(2) == 0 {
			require.NoError(t, r.Commit())
		}
	}
	assert.Greater(t, fired, 3000)
}

func TestGraceAndTieBreakOrderAProcessorsRecords(t *testing.T) {
	r := newRig(t, commands(eventTimers, nil, streams.Grace(10*ms), streams.TieBreak(func(_, v string) int { return len(v) })))
	assert.Empty(t, r.send("a=cancel@15 a=20@15 b=18@12 x=x@19"))
	assert.Equal(t, "b=fired@18 x=x@19", r.send("y=y@20 z=z@30"))
	assert.Equal(t, "late=late@3", r.send("late=late@3"))
	assert.Equal(t, "y=y@20 z=z@30", r.after(r.CloseWindows()))
}

func TestTimersOfOneProcessorFireInOneOrder(t *testing.T) {
	other := streams.NewTimers("other", serde.String())
	r := newRig(t, func(in stream) stream {
		return streams.Process(in, "p", func(task *streams.Task, forward func(record)) (processor, error) {
			var first, second *schedule
			first, err1 := eventTimers.Open(task, func(key string, at time.Time) error {
				forward(record{Key: key, Value: "first"})
				return second.Set(key, at.Add(5*ms))
			})
			second, err2 := other.Open(task, func(key string, _ time.Time) error {
				forward(record{Key: key, Value: "second"})
				return nil
			})
			return func(r record) error { return first.Set(r.Key, r.Time.Add(10*ms)) }, errors.Join(err1, err2)
		}, streams.UseTimers(eventTimers), streams.UseTimers(other))
	})
	assert.Equal(t, "a=first@10 b=first@13 a=second@15 c=first@17 b=second@18", r.send("a=@0 b=@3 c=@7 d=@20"))
}

func TestARepeatingTimerLetsABoundedRunEnd(t *testing.T) {
	r := newRig(t, commands(eventTimers, every10, streams.Grace(15*ms)))
	assert.Equal(t, "a=fired@10 a=fired@20", r.send("a=10@1 x=x@35"))
	assert.Equal(t, "a=fired@30 x=x@35", r.after(r.CloseWindows()))

	r = newRig(t, commands(wallTimers, every10), atZero)
	r.send("a=10@1")
	assert.Equal(t, "a=fired@10 a=fired@20", r.after(r.Advance(25*ms)))
	assert.Equal(t, "a=fired@30", r.after(r.CloseWindows()))
}

func TestTheEndOfARunDatesNoResultTooFarAheadForABroker(t *testing.T) {
	r := newRig(t, commands(eventTimers, nil), atZero, testutil.Settings(config.Map{config.EventTimeAfterMaxMs: 1000}))
	r.send("a=400@1 b=9000@1")
	assert.Equal(t, "a=fired@400 b=fired@500", r.after(r.CloseWindows()))
}

func TestWallTimersGoByTheClockAlone(t *testing.T) {
	r := newRig(t, commands(wallTimers, nil), atZero)
	assert.Empty(t, r.send("a=300@5000 b=100@5000 c=200@5000 d=50@5000 d=cancel@5000 b=250@9000"))
	assert.Empty(t, r.after(r.Advance(199*ms)))
	require.NoError(t, r.Restart())
	assert.Equal(t, "c=fired@200 b=fired@250", r.after(r.Advance(60*ms)))
	assert.Equal(t, "e=fired@7", r.send("e=7@9000"))
	require.NoError(t, r.Restart())
	assert.Equal(t, "a=fired@300", r.after(r.Advance(time.Hour)))
}

func TestQuietInputFiresTimersWithAnIdleTimeout(t *testing.T) {
	r := rigOf(t, builder(commands(eventTimers, nil), streams.IdleTimeout(time.Second)))
	r.send("a=5000@1000")
	assert.Empty(t, r.after(r.Advance(3*time.Second)))
	assert.Equal(t, "a=fired@5000", r.after(r.Advance(2*time.Second)))
}

func TestARowDoesNotExpireBeforeAnEarlierTimerHasReadIt(t *testing.T) {
	store := streams.NewStore("s", serde.String(), serde.String(), streams.TimeToLive(20*ms))
	r := newRig(t, func(in stream) stream {
		return streams.Process(in, "p", func(task *streams.Task, forward func(record)) (processor, error) {
			rows, err1 := store.Open(task)
			timers, err2 := eventTimers.Open(task, func(key string, _ time.Time) error {
				value, _, err := rows.Get(key)
				forward(record{Key: key, Value: value})
				return err
			})
			return func(r record) error {
				return errors.Join(rows.Put(r.Key, r.Value), timers.Set(r.Key, r.Time.Add(10*ms)))
			}, errors.Join(err1, err2)
		}, streams.UseStore(store), streams.UseTimers(eventTimers))
	})
	assert.Equal(t, "a=kept@11", r.send("a=kept@1 b=new@1000"))
	keys, _ := r.logged("s")
	assert.Equal(t, 1, keys)
}

func TestAFailedTimerIsNoRecordsFault(t *testing.T) {
	same := func(s *schedule, key string, at time.Time) error { return s.Set(key, at) }
	err := newRig(t, commands(eventTimers, same)).try("a=10@1 x=x@20")
	assert.ErrorContains(t, err, "at a timer: a timer that sets itself again must give a later time")

	r := newRig(t, commands(eventTimers, same), testutil.Settings(config.Map{config.ErrorsProcessingPolicy: "skip"}))
	assert.Equal(t, "a=fired@10 b=fired@11 x=x@20 y=y@30", r.send("a=10@1 b=11@1 x=x@20 y=y@30"))
	assert.Equal(t, map[string]int64{"skipped": 2}, r.Dropped())
}

func TestMistakesWithTimers(t *testing.T) {
	assert.ErrorContains(t, newRig(t, commands(eventTimers, nil)).try("a=-5@1"), "must be in the years 1970 to 9999")

	process := func(start func(*streams.Task) error, opts ...streams.Option) func(stream) stream {
		return func(in stream) stream {
			return streams.Process(in, "p", func(task *streams.Task, _ func(record)) (processor, error) {
				return func(record) error { return nil }, start(task)
			}, opts...)
		}
	}
	open := func(task *streams.Task) error {
		_, err := eventTimers.Open(task, func(string, time.Time) error { return nil })
		return err
	}
	use := streams.UseTimers(eventTimers)
	for want, define := range map[string]func(stream) stream{
		"pass streams.UseTimers to Process": process(open),
		"call their Open":                   process(func(*streams.Task) error { return nil }, use),
		"are open already":                  process(func(task *streams.Task) error { return errors.Join(open(task), open(task)) }, use),
	} {
		_, err := testutil.NewDriver(apptest.Build(t, builder(define)))
		assert.ErrorContains(t, err, want)
	}
	for want, define := range map[string]func(stream) stream{
		"empty Timers":                         process(open, streams.UseTimers(streams.Timers[string]{})),
		"NewTimers: the serde is nil":          process(open, streams.UseTimers(streams.NewTimers[string]("t", nil))),
		"the option Grace has no meaning here": process(open, streams.UseTimers(wallTimers), streams.Grace(ms)),
		"the grace period is -1ms":             process(open, use, streams.Grace(-ms)),
		`store "t" is already used`:            func(in stream) stream { return process(open, use)(process(open, use, streams.KeyUnchanged())(in)) },
		"call Repartition first": func(in stream) stream {
			return process(open, use)(streams.SelectKey(in, func(_, v string) string { return v }))
		},
	} {
		_, err := builder(define).Build()
		assert.ErrorContains(t, err, want)
	}
}

func TestChangedTimersAreRefused(t *testing.T) {
	r := newRig(t, commands(eventTimers, nil))
	assert.ErrorContains(t, r.Upgrade(apptest.Build(t, builder(commands(wallTimers, nil)))), "was timers(event time), and is now timers(wall clock)")
	inJSON := streams.NewTimers("t", serde.JSON[string]())
	assert.ErrorContains(t, r.Upgrade(apptest.Build(t, builder(commands(inJSON, nil)))), "the keys of the store t would get other bytes")
}
