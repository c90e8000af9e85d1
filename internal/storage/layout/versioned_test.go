package layout_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// compactBefore cleans the records before an offset as Kafka does: each key keeps its last, unless
// that is a tombstone.
func compactBefore(log []record.Record, end int) (kept []record.Record) {
	for i, r := range log[:end] {
		if r.Value != nil && !slices.ContainsFunc(log[i+1:end], func(later record.Record) bool { return slices.Equal(later.Key, r.Key) }) {
			kept = append(kept, r)
		}
	}
	return append(kept, log[end:]...)
}

func TestLatestVersionsSurviveCompaction(t *testing.T) {
	const history = 2000
	spec, keys := layout.Versioned("s", history), []string{"a", "b", "c", "d"}
	versionsAt := func(p *state.Partition, times ...int64) (all []string) {
		for _, key := range keys {
			for _, at := range times {
				if value, time, ok := spec.NewFormat().Get(p, []byte(key), at); ok {
					all = append(all, fmt.Sprintf("%s at %d: %s@%d", key, at, value, time))
				}
			}
		}
		return all
	}
	restored := func(log []record.Record) *state.Partition {
		p, format := joinPartition(t), spec.NewFormat()
		for i := range log {
			require.NoError(t, format.Apply(p, &log[i]))
		}
		return p
	}
	var stale, refused int
	for seed := range uint64(100) {
		p, v, random := joinPartition(t), spec.NewFormat().(*layout.Versions), rand.New(rand.NewPCG(seed, 2))
		p.SetLogged(true)
		clock := int64(10_000)
		for i := range 30 {
			time, value := clock+1000-random.Int64N(8)*500, fmt.Append(nil, i)
			if random.IntN(4) == 0 {
				value = nil
			}
			if clock = max(clock, time); !v.Put(p, []byte(keys[random.IntN(len(keys))]), value, time) {
				refused++
			} else if v.Stale {
				stale++
			}
		}
		log := slices.Collect(p.Seal().Log.All())
		times := []int64{clock - history, clock - 1500, clock - 1000, clock - 500, layout.Latest}
		require.Equal(t, versionsAt(p, times...), versionsAt(restored(log), times...), "seed %d, not compacted", seed)
		require.Equal(t, versionsAt(p, layout.Latest), versionsAt(restored(compactBefore(log, len(log))), layout.Latest), "seed %d, compacted", seed)
		for end := range len(log) {
			require.Equal(t, versionsAt(p, layout.Latest), versionsAt(restored(compactBefore(log, end)), layout.Latest), "seed %d, compacted before %d", seed, end)
		}
	}
	require.Greater(t, min(stale, refused), 100)
}
