package operator_test

import (
	"context"
	"encoding/binary"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/racetest"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

const hotKeys, hotRecords = 500, 5000

// hotInput is an endless partition of numbers under hotKeys keys, offered a chunk at a time.
type hotInput struct {
	next, end int64
	key       [8]byte
}

func (in *hotInput) Next(r *record.Record) (bool, error) {
	if in.next == in.end {
		return false, nil
	}
	binary.BigEndian.PutUint64(in.key[:], uint64(in.next%hotKeys))
	*r = record.Record{Key: in.key[:], Value: in.key[:], Offset: in.next}
	in.next++
	return true, nil
}
func (in *hotInput) End() int64 { return in.end }
func (in *hotInput) Release()   {}

// TestHotPathAllocations follows records from the source through operators and the cache's flush
// to the sink and the changelog. Only a serde that makes a string may allocate for each.
func TestHotPathAllocations(t *testing.T) {
	racetest.SkipAllocations(t)
	type numbers = streams.Stream[int64, int64]
	out := serde.NewTopic("out", serde.Int64(), serde.Int64())
	for name, c := range map[string]struct {
		build          func(*streams.Builder, numbers)
		sent, expected int
	}{
		"copy": {func(_ *streams.Builder, s numbers) { s.To(out) }, hotRecords, 0},
		"stateless operators": {func(_ *streams.Builder, s numbers) {
			s = streams.MapValues(s.Filter(func(_, v int64) bool { return v%2 == 0 }), func(_, v int64) (int64, error) { return v + 1, nil })
			s = streams.FlatMapValues(s, func(_, v int64, emit func(int64)) error { emit(v); emit(-v); return nil })
			streams.SelectKey(s, func(_, v int64) int64 { return v }).To(out)
		}, hotRecords, 0},
		"count":    {func(_ *streams.Builder, s numbers) { s.GroupByKey().Count("n").To(out) }, hotKeys, 0},
		"table":    {func(_ *streams.Builder, s numbers) { s.ToTable("n").To(out) }, hotKeys, 0},
		"uncached": {func(_ *streams.Builder, s numbers) { s.GroupByKey().Count("n", streams.WithoutCache()).To(out) }, hotRecords, 0},
		"repartition": {func(_ *streams.Builder, s numbers) {
			streams.GroupBy(s, func(_, v int64) int64 { return v }).Count("n")
		}, hotRecords, 0},
		"combine": {func(_ *streams.Builder, s numbers) {
			streams.GroupBy(s, func(_, v int64) int64 { return v }).Count("n", streams.Combine())
		}, hotKeys, 0},
		"string keys": {func(b *streams.Builder, _ numbers) {
			streams.From(b, serde.NewTopic("in", serde.String(), serde.Int64())).GroupByKey().Count("n").To(serde.NewTopic("out", serde.String(), serde.Int64()))
		}, hotKeys, hotRecords + hotKeys},
	} {
		t.Run(name, func(t *testing.T) {
			b := streams.NewBuilder()
			var source numbers
			if c.expected == 0 {
				source = streams.From(b, serde.NewTopic("in", serde.Int64(), serde.Int64()))
			}
			c.build(b, source)
			sent, input := 0, new(hotInput)
			running := startHotTask(t, b, &sent)
			allocations := testing.AllocsPerRun(20, func() {
				sent, input.end = 0, input.end+hotRecords
				running.Inputs()[0].Offer(input, input.end, input.end)
				_, _ = running.Step(0, hotRecords+1) // Flush returns any failure.
				require.NoError(t, running.Flush())
			})
			assert.Equal(t, c.sent, sent)
			// The uncommitted writes grow by a block now and then.
			assert.LessOrEqual(t, allocations, float64(c.expected+20))
		})
	}
}

// startHotTask runs the sub-topology that reads the topic in.
func startHotTask(t *testing.T, b *streams.Builder, sent *int) *task.Task {
	topology, err := b.Build()
	require.NoError(t, err)
	g, db := bridge.Graph(topology), state.OpenMemory()
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	env := task.Env{
		Context: context.Background(), Logger: slog.New(slog.DiscardHandler), Stores: map[string]*state.Partition{},
		Send:       func(records []record.Outgoing) error { *sent += len(records); return nil },
		Partitions: func(string) (int32, error) { return 4, nil },
	}
	env.ApplicationID, env.CacheBytes, env.MaxRecordBytes = "app", 32<<20, 1<<20
	env.Policies = [...]task.Policy{task.PolicyFail, task.PolicyFail, task.PolicyFail}
	for _, spec := range g.Subs[0].Stores {
		env.Stores[spec.Name], err = db.Partition(state.ID{Store: spec.Name}, false)
		require.NoError(t, err)
		env.Stores[spec.Name].SetLogged(true)
	}
	plan, err := g.Plan("app", map[string]int32{"in": 1})
	require.NoError(t, err)
	running, err := plan.NewTask(g.Subs[0], env, nil, 0)
	require.NoError(t, err)
	return running
}
