package timers_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

type windowed = streams.Windowed[string]

func zone(name string) *time.Location { return must(time.LoadLocation(name)) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func countIn(w streams.Windows, in stream) streams.Table[windowed, int64] {
	return streams.WindowBy(in.GroupByKey(), w).Count("counts")
}

// spelled gives keys such as "k/0/10".
func spelled(s streams.Stream[windowed, int64]) stream {
	return streams.Map(s, func(w windowed, n int64) (string, string, error) {
		return fmt.Sprintf("%s/%d/%d", w.Key, w.Start.UnixMilli(), w.End.UnixMilli()), fmt.Sprint(n), nil
	})
}

func finalIn(w streams.Windows) func(stream) stream {
	return func(in stream) stream { return spelled(streams.Final(countIn(w, in))) }
}

func cache(seed uint64) testutil.Option {
	return testutil.Settings(config.Map{config.StatestoreCacheMaxBytes: seed % 2 << 20})
}

// The model walks the clock a minute at a time, and starts a window when it shows a later label than ever.
func TestCalendarWindowsFollowTheClocks(t *testing.T) {
	t.Parallel()
	for name, from := range map[string]string{
		"Europe/Berlin": "2025-10-20", "America/Sao_Paulo": "2017-10-09", "America/Havana": "2024-10-28", "America/St_Johns": "2006-10-23",
		"Pacific/Apia": "2011-12-24", "Australia/Lord_Howe": "2025-03-30", "America/New_York": "2040-12-25",
	} {
		z, start := zone(name), must(time.Parse(time.DateOnly, from))
		for i, c := range []struct {
			windows streams.Windows
			label   func(time.Time) int
		}{
			{streams.Daily(z, 0), func(at time.Time) int { return at.Year()*400 + at.YearDay() }},
			{streams.Weekly(z, time.Monday, 0), func(at time.Time) int { year, week := at.ISOWeek(); return year*60 + week }},
			{streams.Monthly(z, 0), func(at time.Time) int { return at.Year()*12 + int(at.Month()) }},
		} {
			r := newRig(t, finalIn(c.windows), cache(uint64(i)))
			in, want := testutil.Input(r.Driver, topic("in")), map[string]string{}
			var begun time.Time
			label, count := 0, 0
			for at := start.AddDate(0, 0, -35); at.Before(start.AddDate(0, 0, 50)); at = at.Add(time.Minute) {
				if l := c.label(at.In(z)); l > label {
					if count > 0 {
						want[fmt.Sprintf("k/%d/%d", begun.UnixMilli(), at.UnixMilli())] = fmt.Sprint(count)
					}
					label, begun, count = l, at, 0
				}
				// At a window's first instant, within what a change of the clocks repeats, and at its last.
				since, ends := at.Sub(begun), c.label(at.Add(time.Minute).In(z)) > label
				if at.After(start) && at.Before(start.AddDate(0, 0, 14)) && (at.Sub(start) == time.Hour || since == 0 || since == 30*time.Minute || ends) {
					sent := at
					if count++; ends {
						sent = at.Add(time.Minute - ms)
					}
					require.NoError(t, in.SendAt("k", "", sent))
				}
			}
			require.NoError(t, r.Restart())
			require.NoError(t, r.CloseWindows())
			require.NotEmpty(t, want)
			assert.Equal(t, want, must(testutil.Latest(r.Driver, topic("out"))), "%s, case %d", name, i)
		}
	}
}

// nested are windows of 10 and of 40 ms, with none from 100 to 119.
func nested(grace time.Duration) streams.Windows {
	return streams.CustomWindows("nested", 40*ms, grace, func(at time.Time, add func(start, end time.Time)) {
		for _, size := range []int64{40, 10, 10} {
			if n := at.UnixMilli(); n < 100 || n >= 120 {
				add(time.UnixMilli(n-n%size), time.UnixMilli(n-n%size+size))
			}
		}
	})
}

func TestCustomWindowsEqualBruteForce(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		const grace = 7
		r := newRig(t, func(in stream) stream {
			g := streams.WindowBy(in.GroupByKey(), nested(grace*ms))
			counts := g.Count("counts")
			streams.Late(g).To(topic("late"))
			if seed < 4 {
				return spelled(streams.Final(counts))
			}
			return spelled(counts.SuppressUntilClosed("held").ToStream())
		}, cache(seed))
		random, want := rand.New(rand.NewPCG(seed, 0)), map[string]int64{}
		var now, late, unmatched int64
		ends, got := map[string]int64{}, map[string]int64{}
		for i := range int64(150) {
			key, at := fmt.Sprint(random.IntN(3)), max(0, 2*i-random.Int64N(random.Int64N(60)+1))
			now = max(now, at)
			open := false
			for _, size := range []int64{10, 40} {
				if start := at - at%size; (at < 100 || at >= 120) && start+size+grace > now {
					id := fmt.Sprintf("%s/%d/%d", key, start, start+size)
					want[id]++
					ends[id], open = start+size, true
				}
			}
			if at >= 100 && at < 120 {
				unmatched++
			} else if !open {
				late++
			}
			require.NoError(t, r.try(fmt.Sprintf("%s=@%d", key, at)))
			for _, o := range must(r.out.Read()) {
				require.NotContains(t, got, o.Key)
				require.LessOrEqual(t, ends[o.Key]+grace, now)
				got[o.Key] = number(o.Value)
			}
			for id, end := range ends {
				if seed < 4 && end+grace <= now {
					require.Contains(t, got, id, "seed %d", seed)
				}
			}
			if i%40 == 39 {
				require.NoError(t, r.Restart())
			}
		}
		require.NoError(t, r.CloseWindows())
		for _, o := range must(r.out.Read()) {
			require.NotContains(t, got, o.Key)
			got[o.Key] = number(o.Value)
		}
		assert.Equal(t, want, got, "seed %d", seed)
		assert.Len(t, must(testutil.Output(r.Driver, topic("late")).Read()), int(late))
		assert.Equal(t, unmatched, r.Dropped()["unmatched"])
	}
}

func TestCalendarWindowsAreScannedByStartAndWrittenWhole(t *testing.T) {
	t.Parallel()
	days := streams.Daily(time.UTC, 0)
	keyed := serde.Topic[windowed, int64]{Name: "keyed", Key: streams.WindowedSerde(serde.String(), days), Value: serde.Int64()}
	day := func(n int64) time.Time { return time.Unix(n*86400, 0).UTC() }
	r := newRig(t, func(in stream) stream {
		counts := streams.WindowBy(in.Filter(is("")).GroupByKey(), days).Count("counts", streams.Retention(240*time.Hour))
		counts.To(keyed)
		return streams.Process(in.Filter(is("scan")), "scan", func(task *streams.Task, forward func(record)) (processor, error) {
			state, err := counts.Store().Open(task)
			return func(record) error {
				for e, err := range state.Range(windowed{Key: "k", Start: day(1)}, windowed{Key: "k", Start: day(2)}) {
					if err != nil {
						return err
					}
					forward(record{Key: e.Key.Start.Format("02"), Value: e.Key.End.Format("02"), Time: day(0)})
				}
				return nil
			}, err
		}, streams.UseStore(counts.Store()))
	})
	assert.Equal(t, "02=03@0 03=04@0", r.send("k=@5 k=@86400005 k=@172800005 k=@259200005 k=scan@259200006"))
	assert.EqualValues(t, 2, must(testutil.Latest(r.Driver, keyed))[windowed{Key: "k", Start: day(3), End: day(4)}])
}

func TestAnotherZoneOrShapeIsAMisread(t *testing.T) {
	t.Parallel()
	all := []streams.Windows{
		streams.Daily(time.UTC, 0), streams.Daily(zone("Europe/Berlin"), 0), streams.Tumbling(24*time.Hour, 0), streams.Monthly(time.UTC, 0),
		streams.Daily(time.FixedZone("x", 3600), 0), streams.Daily(time.FixedZone("x", 7200), 0), nested(0),
		streams.Weekly(time.UTC, time.Monday, 0), streams.Weekly(time.UTC, time.Sunday, 0),
	}
	for i, before := range all {
		saved := apptest.Build(t, builder(finalIn(before))).Describe()
		for j, after := range all {
			hazards := must(apptest.Build(t, builder(finalIn(after))).CheckUpgrade(saved))
			if i == j {
				assert.Empty(t, hazards)
			} else if assert.NotEmpty(t, hazards, "%d to %d", i, j) {
				assert.Equal(t, streams.Misreads, hazards[0].Risk)
			}
		}
	}
}

func TestBadWindowsAreReported(t *testing.T) {
	t.Parallel()
	for want, w := range map[string]streams.Windows{
		"the same on every machine": streams.Daily(time.Local, 0), "need a zone": streams.Monthly(nil, 0), "first day": streams.Weekly(time.UTC, 9, 0),
		"a function is nil": streams.CustomWindows("x", ms, 0, nil), "name is": streams.CustomWindows("a, b", ms, 0, nil),
	} {
		_, err := builder(finalIn(w)).Build()
		assert.ErrorContains(t, err, want)
	}
	long := streams.CustomWindows("long", ms, 0, func(at time.Time, add func(start, end time.Time)) { add(at, at.Add(time.Hour)) })
	assert.ErrorContains(t, newRig(t, finalIn(long)).try("k=@1"), "last at most 1 ms")
}
