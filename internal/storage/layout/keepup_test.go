package layout_test

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

type write func(f layout.Format, p *state.Partition, key, value []byte, time int64)

func put(f layout.Format, p *state.Partition, key, value []byte, time int64) {
	f.Put(p, key, value, time)
}

func putWindow(shape window.Shape) write {
	return func(f layout.Format, p *state.Partition, key, value []byte, time int64) {
		f.Put(p, shape.Append(key, time, time), value, time)
	}
}

func putJoin(f layout.Format, p *state.Partition, key, value []byte, time int64) {
	j := f.(*layout.JoinRecords)
	j.Add(p, key, value, time, nil, false)
	j.Save(p)
}

func putHeld(f layout.Format, p *state.Partition, key, value []byte, time int64) {
	s, entry := f.(*layout.SuppressBuffer), (&layout.Held{Time: time, Since: time, New: value}).Append(nil)
	s.Replace(p, key, append([]byte(nil), s.Entry(p, key)...), entry)
	s.Log(p, key, entry)
}

// fedStore is a store that is written to, and a copy that follows its changelog as a restore, a
// standby or a global store does.
type fedStore struct {
	spec               *layout.Spec
	write              write
	active, copy       *state.Partition
	format, copyFormat layout.Format
}

func everyKindOfStore(t *testing.T, db *state.DB) []*fedStore {
	const retention = 1 << 30
	sessions, expiring := window.Shape{Kind: window.Session, Size: 1}, layout.KeyValue("ttl")
	expiring.SetTTL(retention)
	stores := []*fedStore{
		{spec: layout.KeyValue("key-value"), write: put},
		{spec: expiring, write: put},
		{spec: layout.Versioned("versioned", retention), write: put},
		{spec: layout.Window("window", secondWindows, retention), write: putWindow(secondWindows)},
		{spec: layout.Window("session", sessions, retention), write: putWindow(sessions)},
		{spec: layout.JoinWindow("join", retention, 0), write: putJoin},
		{spec: layout.Suppress("suppress"), write: putHeld},
	}
	for _, s := range stores {
		var err error
		s.active, err = db.Partition(state.ID{Store: s.spec.Name}, false)
		require.NoError(t, err)
		s.copy, err = db.Partition(state.ID{Store: s.spec.Name, Partition: 1}, false)
		require.NoError(t, err)
		s.format, s.copyFormat = s.spec.NewFormat(), s.spec.NewFormat()
		s.active.SetLogged(true)
		if j, ok := s.format.(*layout.JoinRecords); ok {
			j.Attach(s.active)
		}
	}
	return stores
}

// digest counts and sums up what a scan of a store shows.
func digest(t *testing.T, spec *layout.Spec, p *state.Partition) (entries int, sum uint32) {
	for e := range spec.NewFormat().Scan(p, layout.All()) {
		entries, sum = entries+1, crc32.Update(crc32.Update(sum, crc32.IEEETable, e.Key), crc32.IEEETable, e.Value)
	}
	require.NoError(t, p.Err())
	return entries, sum
}

// Commits wait while reads would be slow, so to finish them shows that reads stay cheap too.
func TestEveryKindOfStoreKeepsUp(t *testing.T) {
	const commits, writes = 64, 20
	orders := map[string]func(i int, random *rand.Rand) int{
		"rising":   func(i int, random *rand.Rand) int { return i + random.IntN(2*writes) },
		"falling":  func(i int, random *rand.Rand) int { return 1e6 - i - random.IntN(2*writes) },
		"shuffled": func(_ int, random *rand.Rand) int { return random.IntN(1e6) },
		"hot":      func(_ int, random *rand.Rand) int { return random.IntN(3) },
	}
	// Enough bytes for a commit to be ingested as tables, under a key that never reaches the disk.
	padding, padKey := make([]byte, 512<<10), []byte("\xff\xff\xff")
	for order, next := range orders {
		for path, valueBytes := range map[string]int{"ingested": 8, "batched": 600} {
			t.Run(order+" "+path, func(t *testing.T) {
				t.Parallel()
				// A hung commit can block Close, so the test could not fail in the usual way.
				defer time.AfterFunc(3*time.Minute, func() { panic(t.Name() + " hangs") }).Stop()
				db, err := state.Open(t.TempDir(), state.Options{MemoryBytes: 16 << 20})
				require.NoError(t, err)
				seal := func(p *state.Partition) *state.Sealed {
					if path == "ingested" {
						p.Put(padKey, padding)
						p.DeleteRange(padKey, layout.Successor(padKey))
					}
					return p.Seal()
				}
				stores, random := everyKindOfStore(t, db), rand.New(rand.NewPCG(1, 2))
				for commit := range commits {
					var sealed []*state.Sealed
					for _, s := range stores {
						for i := commit * writes; i < (commit+1)*writes; i++ {
							s.write(s.format, s.active, fmt.Appendf(nil, "order-%012d", next(i, random)), fmt.Appendf(nil, "%*d", valueBytes, i), int64(i)*1000)
						}
						active := seal(s.active)
						for r := range active.Log.All() {
							require.NoError(t, s.copyFormat.Apply(s.copy, &r))
						}
						sealed = append(sealed, active, seal(s.copy))
					}
					require.NoError(t, db.Commit(sealed...))
				}
				for _, s := range stores {
					entries, sum := digest(t, s.spec, s.active)
					copied, copySum := digest(t, s.spec, s.copy)
					require.Positive(t, entries, s.spec.Name)
					require.Equal(t, entries, copied, s.spec.Name)
					require.Equal(t, sum, copySum, s.spec.Name)
				}
				require.NoError(t, db.Close())
			})
		}
	}
}
