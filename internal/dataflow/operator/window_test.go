package operator_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/racetest"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

type (
	windowedID     = streams.Windowed[int64]
	windowedCounts = streams.Table[windowedID, int64]
)

var (
	windowInput = record.TopicPartition{Topic: "in"}
	windowKinds = map[string]streams.Windows{
		"hopping":  streams.Hopping(10*time.Second, 2*time.Second, 0),
		"sliding":  streams.Sliding(500*time.Millisecond, 0),
		"sessions": streams.Sessions(10*time.Second, 0),
	}
)

// windowRig runs one task that counts in windows. It is also the task's input.
type windowRig struct {
	*task.Task
	tb    testing.TB
	graph *graph.Graph
	db    *state.DB
	log   []record.Record // the changelog of the counts, if kept
	keep  bool

	next, end int64
	at        func(offset int64) (key, time int64)
	key       []byte
}

// busyKeys is 10,000 records a second over 1,000 live keys, of which one is replaced every 100 ms.
func busyKeys(offset int64) (key, time int64) { return offset/1000 + offset*7919%1000, offset / 10 }

func newWindowRig(tb testing.TB, db *state.DB, w streams.Windows, then func(windowedCounts)) *windowRig {
	b := streams.NewBuilder()
	then(streams.WindowBy(streams.From(b, serde.NewTopic("in", serde.Int64(), serde.Int64())).GroupByKey(), w).Count("n"))
	topology, err := b.Build()
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, db.Close()) })
	r := &windowRig{tb: tb, graph: bridge.Graph(topology), db: db, at: busyKeys, key: make([]byte, 8)}
	r.start(record.Commit{})
	return r
}

func (r *windowRig) start(from record.Commit) {
	env := task.Env{Context: context.Background(), Logger: slog.New(slog.DiscardHandler), Stores: map[string]*state.Partition{}}
	env.CacheBytes, env.MaxRecordBytes = 32<<20, 1<<20
	env.Policies = [...]task.Policy{task.PolicyFail, task.PolicyFail, task.PolicyFail}
	for _, spec := range r.graph.Subs[0].Stores {
		part, err := r.db.Partition(state.ID{Store: spec.Name}, false)
		require.NoError(r.tb, err)
		part.SetLogged(true)
		env.Stores[spec.Name] = part
	}
	plan, err := r.graph.Plan("app", map[string]int32{"in": 1})
	require.NoError(r.tb, err)
	r.Task, err = plan.NewTask(r.graph.Subs[0], env, map[record.TopicPartition]record.Commit{windowInput: from}, 0)
	require.NoError(r.tb, err)
	r.next, r.end = from.Offset, from.Offset
}

func (r *windowRig) Next(to *record.Record) (bool, error) {
	if r.next == r.end {
		return false, nil
	}
	key, at := r.at(r.next)
	r.key, _ = serde.Int64().Append(nil, r.key[:0], key)
	*to = record.Record{Key: r.key, Value: r.key, Time: at, Offset: r.next}
	r.next++
	return true, nil
}
func (r *windowRig) End() int64 { return r.end }
func (r *windowRig) Release()   {}

func (r *windowRig) process(n int) {
	r.end += int64(n)
	r.Inputs()[0].Offer(r, r.end, r.end)
	for !r.CaughtUp() {
		_, err := r.Step(0, n+1)
		require.NoError(r.tb, err)
	}
}

func (r *windowRig) commit() record.Commit {
	require.NoError(r.tb, r.Flush())
	for name, part := range r.Stores {
		sealed := part.Seal()
		for l := range sealed.Log.All() {
			if r.keep && name == "n" {
				r.log = append(r.log, record.Record{Key: []byte(string(l.Key)), Value: append([]byte(nil), l.Value...), Time: l.Time})
			}
		}
		require.NoError(r.tb, r.db.Commit(sealed))
	}
	return r.Seal()[windowInput]
}

func collectWindows(into *[]string) func(windowedID, int64) error {
	return func(k windowedID, n int64) error {
		*into = append(*into, fmt.Sprintf("%d=%d", k.Start.UnixMilli(), n))
		return nil
	}
}

func discardWindows(t windowedCounts) {
	t.ToStream().ForEach(func(windowedID, int64) error { return nil })
}

func TestWindowAllocations(t *testing.T) {
	racetest.SkipAllocations(t)
	const records = 2000
	// Only a new window costs any.
	for kind, most := range map[string]float64{"hopping": 10, "sessions": 10} {
		r := newWindowRig(t, state.OpenMemory(), windowKinds[kind], discardWindows)
		r.at = func(offset int64) (int64, int64) { return offset % 1000, 100_000 + offset/100 }
		r.process(20 * records)
		assert.LessOrEqual(t, testing.AllocsPerRun(20, func() { r.process(records) }), most, kind)
	}
}

func TestExpiredWindowsFreeStoreAndCache(t *testing.T) {
	for kind, w := range windowKinds {
		r := newWindowRig(t, state.OpenMemory(), w, discardWindows)
		r.at = func(offset int64) (int64, int64) { return offset / 3, offset * 100 }
		sizes := func(commits int) (keys, cache int64) {
			for range commits {
				r.process(300)
				r.commit()
			}
			for range r.Stores["n"].Scan(nil, nil, false) {
				keys++
			}
			return keys, r.Status().CacheBytes
		}
		keys, cache := sizes(2)
		laterKeys, laterCache := sizes(10)
		assert.Positive(t, keys, kind)
		assert.Less(t, laterKeys, 2*keys, kind)
		assert.Less(t, laterCache, 2*cache, kind)
	}
}

func TestAdvanceClosesWindowsForGood(t *testing.T) {
	var final, held, delayed []string
	r := newWindowRig(t, state.OpenMemory(), streams.Tumbling(time.Second, 0), func(counts windowedCounts) {
		streams.Final(counts).ForEach(collectWindows(&final))
		closed := counts.SuppressUntilClosed("closed")
		closed.ToStream().ForEach(collectWindows(&held))
		closed.Suppress("delay", time.Minute).ToStream().ForEach(collectWindows(&delayed))
	})
	holding := func() (all string) {
		for _, op := range r.Status().Operators {
			all += op.Holding
		}
		return all
	}
	r.at = func(offset int64) (int64, int64) { return 1, []int64{1, 2, 3, 1500}[offset] }
	r.process(2)
	r.Advance(999)
	assert.Empty(t, final)
	assert.Contains(t, holding(), "final results until event time reaches 1970-01-01T00:00:01Z")
	r.Advance(1000)
	assert.Equal(t, [][]string{{"0=2"}, {"0=2"}, nil}, [][]string{final, held, delayed})

	commit := r.commit()
	_, clocks := task.DecodeMetadata(commit.Metadata)
	assert.Equal(t, int64(1000), clocks["n"], "Java's entry for the store")
	r.start(commit)
	r.process(2)
	r.Advance(task.EndOfTime)
	want := []string{"0=2", "1000=1"}
	assert.Equal(t, [][]string{want, want, want}, [][]string{final, held, delayed})
	assert.Empty(t, holding())
}

func TestFinalResumesFromJavasMetadata(t *testing.T) {
	var final []string
	r := newWindowRig(t, state.OpenMemory(), streams.Tumbling(time.Second, 0), func(counts windowedCounts) {
		streams.Final(counts).ForEach(collectWindows(&final))
	})
	r.at = func(offset int64) (int64, int64) { return 1, []int64{1, 1000, 2, 2000}[offset] }
	r.process(2)
	r.commit()
	r.start(record.Commit{Offset: 2, Metadata: "AgAAAAAAAAPoAAAAAQAAAAFuAAAAAAAAA+g="}) // store n, closed up to 1000
	r.process(2)
	r.commit()
	assert.Equal(t, []string{"0=1", "1000=1"}, final)
}

// Under at-least-once a crash can leave the changelog a commit ahead of the offsets.
func TestReplayOverLaterStateLosesNoCount(t *testing.T) {
	var final []string
	r := newWindowRig(t, state.OpenMemory(), streams.Tumbling(time.Second, 0), func(counts windowedCounts) {
		streams.Final(counts).ForEach(collectWindows(&final))
	})
	r.keep, r.at = true, func(offset int64) (int64, int64) { return 1, []int64{1, 2, 3, 4, 900_000}[offset] }
	r.process(3)
	committed := r.commit()
	r.process(2)
	r.commit()

	part, format := r.Stores["n"], r.graph.Subs[0].Stores[0].NewFormat()
	require.NoError(t, part.Wipe())
	for _, l := range r.log {
		require.NoError(t, format.Apply(part, &l))
	}
	r.start(committed)
	r.process(2)
	r.commit()
	assert.Equal(t, []string{"0=4", "0=5"}, final)
}

// BenchmarkWindows includes the source, and a commit to disk every so many records.
func BenchmarkWindows(b *testing.B) {
	for _, kind := range []string{"hopping", "sessions", "sliding"} {
		for _, every := range []int{50_000, 500_000} {
			b.Run(kind+"/commit="+strconv.Itoa(every), func(b *testing.B) {
				db, err := state.Open(b.TempDir(), state.Options{MemoryBytes: 64 << 20, Logger: slog.New(slog.DiscardHandler)})
				require.NoError(b, err)
				r := newWindowRig(b, db, windowKinds[kind], discardWindows)
				b.ReportAllocs()
				b.ResetTimer()
				for left := b.N; left > 0; left -= every {
					r.process(min(left, every))
					r.commit()
				}
			})
		}
	}
}

func TestAClockThatJavaCarriedAlongReopensNoWindow(t *testing.T) {
	var updates []string
	r := newWindowRig(t, state.OpenMemory(), streams.Tumbling(time.Second, 0), func(counts windowedCounts) {
		counts.ToStream().ForEach(collectWindows(&updates))
	})
	r.at = func(offset int64) (int64, int64) { return 1, []int64{1, 1500, 2, 1600}[offset] }
	r.process(1)
	_, carried := task.DecodeMetadata(r.commit().Metadata)
	r.process(1)
	r.commit()
	r.start(record.Commit{Offset: 2, Metadata: task.EncodeMetadata(1500, carried)})
	r.process(2)
	r.commit()
	assert.Equal(t, []string{"0=1", "1000=1", "1000=2"}, updates)
}
