//go:build unix

package operator_test

import (
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/driver"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/streams"
)

var growthRecords = flag.Int("growth", 0, "compare the CPU time of this many `records` of one key with that of ten times as many")

// growthCost is what one run took and gave, for each input record.
type growthCost struct{ micros, results, logged float64 }

// growthRun is one way to run a row.
type growthRun struct {
	growthRow
	shuffled, uncached bool
}

func eachGrowthRun(t *testing.T, f func(*testing.T, growthRun)) {
	for _, row := range growthRows() {
		for _, r := range []growthRun{{row, false, false}, {row, true, false}, {row, false, true}, {row, true, true}} {
			name := row.name + map[bool]string{false: ",ordered", true: ",shuffled"}[r.shuffled] + map[bool]string{true: ",uncached"}[r.uncached]
			if !r.uncached || row.alsoUncached {
				t.Run(name, func(t *testing.T) { f(t, r) })
			}
		}
	}
}

func cpuTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (r growthRun) input(n int) []record.Outgoing {
	records := make([]record.Outgoing, n)
	for i := range records {
		records[i] = r.record(i)
	}
	if random := rand.New(rand.NewPCG(1, 2)); r.shuffled {
		for part := range slices.Chunk(records, min(n, r.disorder)) {
			random.Shuffle(len(part), func(i, j int) { part[i], part[j] = part[j], part[i] })
		}
	}
	return records
}

// measure processes n records, with a commit after each so many, and closes all windows. It closes db.
func (r growthRun) measure(t *testing.T, db *state.DB, n, commitEvery int) (cost growthCost) {
	b := streams.NewBuilder()
	r.build(b, func() { cost.results++ })
	topology, err := b.Build()
	require.NoError(t, err)
	cfg, err := config.New(config.Map{config.ApplicationID: "app", config.BootstrapServers: "localhost:9092"})
	require.NoError(t, err)
	o := driver.Options{Settings: task.SettingsFrom(cfg), Logger: slog.New(slog.DiscardHandler), Partitions: 1, ManualCommit: true, DB: db}
	if o.MaxAhead = 0; r.uncached {
		o.CacheBytes = 0
	}
	d, err := driver.New(bridge.Graph(topology), o)
	require.NoError(t, err)
	defer func() { require.NoError(t, d.Close()) }()

	input, began := r.input(n), cpuTime(t)
	for part := range slices.Chunk(input, commitEvery) {
		require.NoError(t, d.Send(part...))
		require.NoError(t, d.Commit())
	}
	require.NoError(t, d.CloseWindows())
	cost.micros = float64((cpuTime(t) - began).Microseconds())

	for _, spec := range bridge.Graph(topology).TaskStores() {
		for _, logged := range d.Records(spec.Changelog("app")) {
			cost.logged += float64(len(logged.Key) + len(logged.Value))
		}
	}
	require.Positive(t, cost.logged)
	require.Equal(t, r.silent, cost.results == 0, "whether it has no results")
	require.True(t, r.late || d.Dropped()["late"] == 0, "late records would cost nothing")
	return growthCost{cost.micros / float64(n), cost.results / float64(n), cost.logged / float64(n)}
}

func TestAHotKeysChangelogGrowsOnlyWithItsRecords(t *testing.T) {
	t.Parallel()
	eachGrowthRun(t, func(t *testing.T, r growthRun) {
		assert.Less(t, r.measure(t, state.OpenMemory(), 400, 20).logged, 300.0, "bytes for each record")
	})
}

// TestGrowth is make growth. It has the stores on disk, and counts the CPU time of all threads.
func TestGrowth(t *testing.T) {
	if *growthRecords == 0 {
		t.Skip("takes minutes: run make growth")
	}
	const commitEvery = 1000
	n := *growthRecords
	fmt.Printf("%-52s %22s %16s\n%-52s %7d %7d %6s %7d %8d\n", "For each record of one key", "µs of CPU", "results", "", n, 10*n, "ratio", n, 10*n)
	eachGrowthRun(t, func(t *testing.T, r growthRun) {
		run := func(n int) growthCost {
			db, err := state.Open(t.TempDir(), state.Options{MemoryBytes: 64 << 20, Logger: slog.New(slog.DiscardHandler)})
			require.NoError(t, err)
			runtime.GC()
			return r.measure(t, db, n, commitEvery)
		}
		few, many := run(n), run(10*n)
		// A short run is noisy, so it counts by the median of three.
		times := []float64{few.micros, run(n).micros, run(n).micros}
		slices.Sort(times)
		few.micros = times[1]
		fmt.Printf("%-52s %7.2f %7.2f %6.2f %7.2f %8.2f\n", t.Name()[len("TestGrowth/"):], few.micros, many.micros, many.micros/few.micros, few.results, many.results)
		assert.LessOrEqual(t, many.micros, 2*few.micros, "ten times the records cost more than twice as much each")
	})
}

// growthRecord is a record of the hot key, a day after the epoch and on.
func growthRecord(topic string, value, millis int) record.Outgoing {
	return record.Outgoing{
		TopicPartition: record.TopicPartition{Topic: topic}, Key: []byte("hot"), Value: strconv.AppendInt(nil, int64(value), 10), Time: 86_400_000 + int64(millis),
	}
}
