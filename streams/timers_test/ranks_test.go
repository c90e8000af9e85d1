package timers_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/sketch"
	"github.com/freshet-go/freshet/testutil"
)

// parsed reads "group item score".
func parsed(text string) (string, streams.Ranked) {
	f := strings.Fields(text)
	return f[0], streams.Ranked{Item: f[1], Score: float64(number(f[2]))}
}

func rowsOf[V any](d *testutil.Driver, table streams.Table[string, V]) map[string]V {
	rows := map[string]V{}
	for _, e := range must(testutil.Entries(d, table.Store())) {
		rows[e.Key] = e.Value
	}
	return rows
}

func TestRanksEqualBruteForce(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		var (
			top      streams.Table[string, []streams.Ranked]
			spread   streams.Table[string, sketch.Distribution]
			distinct func(*testutil.Driver, string) int64
		)
		b, ofTable, n := streams.NewBuilder(), seed < 4, 1+int(seed%4)
		ranked := func(_, v string) (string, streams.Ranked, error) { g, e := parsed(v); return g, e, nil }
		items := func(_, v string) (string, string, error) { g, e := parsed(v); return g, e.Item, nil }
		scores := func(_, v string) (string, float64, error) { g, e := parsed(v); return g, e.Score, nil }
		if ofTable {
			in := streams.FromTable(b, topic("in"))
			top = streams.TopNOfTable(streams.GroupTableBy(in, ranked), "top", n)
			spread = sketch.PercentilesOfTable(streams.GroupTableBy(in, scores), "spread")
			counts := streams.CountDistinctOfTable(streams.GroupTableBy(in, items), "distinct")
			distinct = func(d *testutil.Driver, g string) int64 { return rowsOf(d, counts)[g] }
		} else {
			in, option := streams.From(b, topic("in")), streams.Option{}
			if seed >= 6 {
				option = streams.Combine()
			}
			top = streams.TopN(streams.Map(in, ranked).GroupByKey(), "top", n, option)
			spread = sketch.Percentiles(streams.Map(in, scores).GroupByKey(), "spread", option)
			sets := sketch.Distinct(streams.Map(in, items).GroupByKey(), "distinct", option)
			distinct = func(d *testutil.Driver, g string) int64 { return rowsOf(d, sets)[g].Count() }
		}
		d := must(testutil.NewDriver(apptest.Build(t, b), testutil.Partitions(2), testutil.ManualCommit(), cache(seed)))
		random, rows := rand.New(rand.NewPCG(seed, 1)), map[string]string{}
		for i := range 240 {
			r := record{Key: fmt.Sprint(i), Value: fmt.Sprint([]string{"g", "gg"}[random.IntN(2)], " i", random.IntN(3), " ", (random.IntN(4)-2)*7), Time: time.UnixMilli(1)}
			if ofTable {
				r.Key, r.NullValue = fmt.Sprint(random.IntN(16)), random.IntN(4) == 0
			}
			if rows[r.Key] = r.Value; r.NullValue {
				r.Value = ""
				delete(rows, r.Key)
			}
			require.NoError(t, testutil.Input(d, topic("in")).SendRecord(r))
			if i%6 != 5 {
				continue
			}
			if require.NoError(t, d.Commit()); i == 119 {
				require.NoError(t, d.Restart())
			}
			for _, group := range []string{"g", "gg"} {
				var all []streams.Ranked
				different := map[string]bool{}
				for _, row := range rows {
					if g, e := parsed(row); g == group {
						all, different[e.Item] = append(all, e), true
					}
				}
				slices.SortFunc(all, func(a, b streams.Ranked) int {
					return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.Item, b.Item))
				})
				require.Equal(t, fmt.Sprint(all[:min(n, len(all))]), fmt.Sprint(rowsOf(d, top)[group]), "seed %d, record %d", seed, i)
				require.EqualValues(t, len(different), distinct(d, group))
				got := rowsOf(d, spread)[group]
				require.EqualValues(t, len(all), got.Count())
				if len(all) == 0 {
					require.True(t, math.IsNaN(got.Percentile(50)))
					continue
				}
				slices.Reverse(all)
				for _, p := range []float64{0, 25, 50, 99, 100} {
					place, estimate := p/100*float64(len(all)-1), got.Percentile(p)
					near := func(i float64) bool { return math.Abs(estimate-all[int(i)].Score) <= 0.01*math.Abs(all[int(i)].Score) }
					require.True(t, near(math.Floor(place)) || near(math.Ceil(place)), "seed %d: percentile %v of %v is not %v", seed, p, all, estimate)
				}
			}
		}
		require.NoError(t, d.Close())
	}
}

func TestALargeDistinctCountIsCloseInAnyOrder(t *testing.T) {
	t.Parallel()
	const n = 30_000
	b := streams.NewBuilder()
	values := streams.FlatMapValues(streams.From(b, topic("in")), func(_, step string, emit func(string)) error {
		for i := range int64(n) {
			emit(fmt.Sprint(i * number(step) % n))
		}
		return nil
	})
	sets := sketch.Distinct(values.GroupByKey(), "sets")
	r := rigOf(t, b)
	require.NoError(t, r.try("a=1@1 b=7@1"))
	got := rowsOf(r.Driver, sets)
	assert.InEpsilon(t, n, got["a"].Count(), 0.025)
	assert.Equal(t, got["a"].Count(), got["b"].Count())
}

func TestMergedSessionsKeepTheirTopAndSketch(t *testing.T) {
	t.Parallel()
	sessions := streams.Sessions(10*ms, 100*ms)
	r := newRig(t, func(in stream) stream {
		ranked := streams.MapValues(in, func(_, v string) (streams.Ranked, error) { return streams.Ranked{Item: v}, nil })
		top := streams.Final(streams.TopN(streams.WindowBy(ranked.GroupByKey(), sessions), "top", 2))
		sets := streams.Final(sketch.Distinct(streams.WindowBy(in.GroupByKey(), sessions), "sets"))
		return streams.Map(top, func(_ windowed, l []streams.Ranked) (string, string, error) { return "top", l[0].Item + l[1].Item, nil }).
			Merge(streams.Map(sets, func(_ windowed, s sketch.Set) (string, string, error) { return "n", fmt.Sprint(s.Count()), nil }))
	})
	r.send("k=c@0 k=a@1 k=b@20 k=c@10")
	assert.ElementsMatch(t, []string{"top=ab@20", "n=3@20"}, strings.Fields(r.after(r.CloseWindows())))
}

func TestAnotherLengthOfTopIsAMisread(t *testing.T) {
	t.Parallel()
	top := func(n int) *streams.Builder {
		b := streams.NewBuilder()
		streams.TopN(streams.MapValues(streams.From(b, topic("in")), func(_, v string) (streams.Ranked, error) { return streams.Ranked{Item: v}, nil }).GroupByKey(), "top", n)
		return b
	}
	hazards := must(apptest.Build(t, top(4)).CheckUpgrade(apptest.Build(t, top(3)).Describe()))
	require.Len(t, hazards, 1)
	assert.Equal(t, streams.Misreads, hazards[0].Risk)
	_, err := top(0).Build()
	assert.ErrorContains(t, err, "from 1 to 1000")
}

func TestOncePerItemKeepsEachItemsBestScore(t *testing.T) {
	t.Parallel()
	for _, option := range []streams.Option{{}, streams.Combine()} {
		b := streams.NewBuilder()
		ranked := streams.Map(streams.From(b, topic("in")), func(_, v string) (string, streams.Ranked, error) { g, e := parsed(v); return g, e, nil })
		top := streams.TopN(ranked.GroupByKey(), "top", 3, streams.OncePerItem(), option)
		d := must(testutil.NewDriver(apptest.Build(t, b)))
		random, best := rand.New(rand.NewPCG(1, 1)), map[string]float64{}
		for i := range 100 {
			item, score := fmt.Sprint("i", random.IntN(6)), i/8+random.IntN(4)
			best[item] = max(best[item], float64(score))
			require.NoError(t, testutil.Input(d, topic("in")).Send(item, fmt.Sprint("g ", item, " ", score)))
			var want []streams.Ranked
			for item, score := range best {
				want = append(want, streams.Ranked{Item: item, Score: score})
			}
			slices.SortFunc(want, func(a, b streams.Ranked) int {
				return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.Item, b.Item))
			})
			require.Equal(t, want[:min(3, len(want))], rowsOf(d, top)["g"])
		}
		require.NoError(t, d.Close())
	}
}
