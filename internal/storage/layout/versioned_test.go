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

func TestVersionsSurviveCompaction(t *testing.T) {
	const history = 2000
	spec, keys := layout.Versioned("s", history), []string{"a", "b", "c", "d"}
	versionsAt := func(p *state.Partition, clock int64) (all []string) {
		for _, key := range keys {
			for at := clock - history; at <= clock; at += 500 {
				if value, time, ok := spec.NewFormat().Get(p, []byte(key), at); ok {
					all = append(all, fmt.Sprintf("%s at %d: %s@%d", key, at, value, time))
				}
			}
		}
		return all
	}
	var stale, refused int
	for seed := range uint64(50) {
		s, random := newLoggedStore(t, spec, 0), rand.New(rand.NewPCG(seed, 2))
		clock := int64(10_000)
		for i := range 40 {
			time, value := clock+1000-random.Int64N(8)*500, fmt.Append(nil, i)
			if random.IntN(4) == 0 {
				value = nil
			}
			if clock = max(clock, time); !s.format.Put(s.part, []byte(keys[random.IntN(len(keys))]), value, time) {
				refused++
			} else if s.format.(*layout.Versions).Stale {
				stale++
			}
			if random.IntN(3) > 0 {
				continue
			}
			if s.commit(); random.IntN(4) == 0 {
				s.log = compactBefore(s.log, random.IntN(len(s.log)+1))
				s.move()
			}
		}
		s.commit()
		want, log := versionsAt(s.part, clock), s.log
		for end := range len(log) + 1 {
			s.log = compactBefore(log, end)
			s.move()
			require.Equal(t, want, versionsAt(s.part, clock), "seed %d, compacted before %d", seed, end)
		}
	}
	require.Greater(t, min(stale, refused), 100)
}

func TestHistoryRecordsGoWithTheirVersions(t *testing.T) {
	s := newLoggedStore(t, layout.Versioned("s", 10_000), 0)
	large := make([]byte, 3000)
	for i := range int64(600) {
		if s.format.Put(s.part, []byte("k"), large, i*1000); i%5 == 0 {
			s.commit()
		}
		if i%70 == 0 {
			s.log = compactBefore(s.log, len(s.log))
			s.move()
		}
	}
	s.commit()
	kept := 0
	for _, r := range compactBefore(s.log, len(s.log)) {
		require.Less(t, len(r.Value), 9000)
		kept += len(r.Value) / len(large)
	}
	require.InDelta(t, 12, kept, 1, "versions in the changelog, with a history of 10")
}

func TestAShorterHistoryKeepsEachKeysLatestVersion(t *testing.T) {
	s := newLoggedStore(t, layout.Versioned("s", 100_000), 0)
	s.format.Put(s.part, []byte("a"), []byte("1"), 10_000)
	s.format.Put(s.part, []byte("b"), []byte("1"), 90_000)
	s.format.Put(s.part, []byte("a"), []byte("2"), 20_000)
	s.format.Put(s.part, []byte("c"), []byte("1"), 30_000)
	s.commit()
	want := s.rows()
	// Java has logged an update that it refused.
	s.log = append(s.log, record.Record{Key: []byte("d"), Value: []byte("1"), Time: 1})
	s.spec = layout.Versioned("s", 1000)
	s.move()
	require.Equal(t, want, s.rows())
}
