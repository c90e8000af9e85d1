package streams_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

// The model's windows, in units large enough for a run to span many segments of a store.
const (
	modelUnit  = 100
	modelSize  = 10 * modelUnit
	modelHop   = 4 * modelUnit
	modelGrace = 6 * modelUnit
	modelEnd   = 1e9 // the time of the records that close every window
)

type modelRecord struct {
	key string
	id  int64
	at  int64
}

// modelKind is a kind of window, and the windows that one key's sorted times give by its definition.
type modelKind struct {
	windows streams.Windows
	of      func(times []int64) [][2]int64
	slack   int64 // 1 if the end is not part of the window
}

var modelKinds = map[string]modelKind{
	"hopping": {streams.Hopping(modelSize*milli, modelHop*milli, modelGrace*milli), func(times []int64) (all [][2]int64) {
		for start := int64(0); start <= times[len(times)-1]; start += modelHop {
			all = append(all, [2]int64{start, start + modelSize})
		}
		return all
	}, 1},
	"sliding": {streams.Sliding(modelSize*milli, modelGrace*milli), func(times []int64) (all [][2]int64) {
		for _, t := range times {
			all = append(all, [2]int64{max(0, t-modelSize), max(t, modelSize)}, [2]int64{t + 1, t + 1 + modelSize})
		}
		return all
	}, 0},
	"sessions": {streams.Sessions(modelSize*milli, modelGrace*milli), func(times []int64) (all [][2]int64) {
		for i, t := range times {
			if i == 0 || t-times[i-1] > modelSize {
				all = append(all, [2]int64{t, t})
			}
			all[len(all)-1][1] = t
		}
		return all
	}, 0},
}

// expect works out which records each window holds.
func (k modelKind) expect(records []modelRecord) map[string][]int64 {
	times := map[string][]int64{}
	for _, r := range records {
		times[r.key] = append(times[r.key], r.at)
	}
	want := map[string][]int64{}
	for key, of := range times {
		slices.Sort(of)
		for _, w := range k.of(of) {
			var ids []int64
			for _, r := range records {
				if r.key == key && r.at >= w[0] && r.at <= w[1]-k.slack {
					ids = append(ids, r.id)
				}
			}
			if ids != nil {
				want[fmt.Sprintf("%s[%d,%d]", key, w[0], w[1])] = ids
			}
		}
	}
	return want
}

// modelRecords are at most disorder behind the latest, and mostly on or next to windows' edges.
func modelRecords(random *rand.Rand, disorder int64) (records []modelRecord) {
	now := int64(0)
	for id := range int64(70) {
		if now += random.Int64N(3) * modelUnit; random.IntN(20) == 0 {
			now += 50 * modelUnit
		}
		at := now - random.Int64N(disorder/modelUnit+1)*modelUnit + random.Int64N(2)
		records = append(records, modelRecord{[]string{"a", "a", "a\x00", "b", "c"}[random.IntN(5)], id, max(0, min(at, now))})
	}
	return records
}

type modelSetup struct {
	cache, partitions int
	disk, upset       bool // upset adds commits and restarts at random
}

// modelTables are a run's results: its updates as a table, and its final results both ways.
type modelTables struct{ updates, final, held map[string][]int64 }

func runWindowModel(t *testing.T, kind string, cogroup bool, setup modelSetup, records []modelRecord, random *rand.Rand, opts ...streams.Option) modelTables {
	w, ids := modelKinds[kind].windows, serde.JSON[[]int64]()
	add := func(_ windowKey, id int64, all []int64) ([]int64, error) {
		all = append(all, id)
		slices.Sort(all) // in place, which shows any memory that windows share
		return all, nil
	}
	if kind == "sessions" {
		opts = append(opts, streams.MergeSessions(func(_ windowKey, a, b []int64) ([]int64, error) { return append(b, a...), nil }))
	}
	b := streams.NewBuilder(streams.DefaultSerde(ids))
	input := func(topic string) streams.Grouped[windowKey, int64] {
		return streams.WindowBy(streams.From(b, countTopic(topic)).GroupByKey(), w)
	}
	var table streams.Table[windowKey, []int64]
	topics := []string{"in"}
	if cogroup {
		topics = append(topics, "other")
		table = streams.Cogroup(input("in"), add).With(streams.Cogroup(input("other"), add)).Aggregate("ids", opts...)
	} else {
		table = streams.Aggregate(input("in"), "ids", add, opts...)
	}
	table.To(windowTopic("updates", w, ids))
	streams.Final(table).To(windowTopic("final", w, ids))
	table.SuppressUntilClosed("buffer").To(windowTopic("held", w, ids))

	options := []testutil.Option{
		testutil.ManualCommit(), testutil.Partitions(setup.partitions), testutil.Settings(config.Map{"statestore.cache.max.bytes": setup.cache}),
	}
	if setup.disk {
		options = append(options, testutil.StateDir(t.TempDir()))
	}
	d, restartAt := drive(t, b, options...), random.IntN(len(records))
	for i, r := range records {
		require.NoError(t, testutil.Input(d, countTopic(topics[i%len(topics)])).SendAt(r.key, -r.id, ms(r.at)))
		if setup.upset && i == restartAt {
			require.NoError(t, d.Restart())
		} else if setup.upset && random.IntN(10) == 0 {
			require.NoError(t, d.Commit())
		}
	}
	for p := range int32(setup.partitions) {
		require.NoError(t, testutil.Input(d, countTopic("in")).Partition(p).SendAt("end", 0, ms(modelEnd)))
	}
	require.NoError(t, d.Commit())
	read := func(topic string, once bool) map[string][]int64 {
		rows := map[string][]int64{}
		for _, r := range must(testutil.Output(d, windowTopic(topic, w, ids)).Read()) {
			key := windowText(r.Key)
			require.False(t, once && (r.NullValue || rows[key] != nil), "%s has %s twice, or deletes it", topic, key)
			if delete(rows, key); r.Key.Key != "end" {
				for _, id := range slices.Backward(r.Value) {
					rows[key] = append(rows[key], -id)
				}
			}
		}
		return rows
	}
	return modelTables{read("updates", false), read("final", true), read("held", true)}
}

func TestWindowsDoNotDependOnHowTheyRun(t *testing.T) {
	for kind, model := range modelKinds {
		t.Run(kind, func(t *testing.T) {
			for seed := range uint64(12) {
				random, cogroup := rand.New(rand.NewPCG(seed, 1)), seed%3 == 2
				setups := []modelSetup{{0, 1, false, true}, {1 << 20, 1, false, false}, {1 << 20, 1, seed < 3, true}, {3000, 1, false, true}}

				onTime := modelRecords(random, modelGrace)
				want := model.expect(onTime)
				for _, setup := range append(setups, modelSetup{0, 3, seed == 3, false}, modelSetup{1 << 20, 3, false, true}) {
					var retention streams.Option
					if kind == "sessions" {
						retention = streams.Retention(3 * time.Second) // The least can keep two sessions apart.
					}
					got := runWindowModel(t, kind, cogroup, setup, onTime, random, retention)
					require.Equal(t, modelTables{want, want, want}, got, "seed %d, %+v", seed, setup)
				}

				late := modelRecords(random, 5*modelGrace)
				plain := runWindowModel(t, kind, cogroup, modelSetup{partitions: 1}, late, random)
				require.NotEqual(t, model.expect(late), plain.final, "seed %d has no late record", seed)
				require.Equal(t, plain.updates, plain.final, "seed %d", seed)
				for _, setup := range setups {
					require.Equal(t, plain, runWindowModel(t, kind, cogroup, setup, late, random), "seed %d, late records, %+v", seed, setup)
				}
			}
		})
	}
}
