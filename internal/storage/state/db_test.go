package state

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/racetest"
	"github.com/freshet-go/freshet/serde"
)

const patience = 60 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func openDir(t testing.TB, dir string) *DB {
	db, err := Open(dir, Options{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func partition(t testing.TB, db *DB, store string) *Partition {
	p, err := db.Partition(ID{Store: store}, false)
	require.NoError(t, err)
	return p
}

func commitAt(p *Partition, offset int64) error {
	s := p.Seal()
	s.Checkpoint.Offset = offset
	return p.db.Commit(s)
}

func number(n int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

func eachKind(t *testing.T, test func(t *testing.T, p *Partition)) {
	t.Run("memory", func(t *testing.T) { test(t, partition(t, OpenMemory(), "s")) })
	t.Run("disk", func(t *testing.T) { test(t, partition(t, openFS(t, vfs.NewMem()), "s")) })
}

func TestReopen(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "dir")
	db := openDir(t, dir)
	if info, err := os.Stat(dir); assert.NoError(t, err) && runtime.GOOS != "windows" {
		assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())
	}
	want := map[ID]Checkpoint{}
	names := []string{"", "a", "a\x00", "../../ü\n", "dropped", "moved to memory"}
	for i, name := range names {
		p := partition(t, db, name)
		p.Put([]byte("k"), []byte(name))
		require.NoError(t, commitAt(p, int64(i)))
		p.Put([]byte("k"), []byte("uncommitted"))
		want[p.ID()] = Checkpoint{Offset: int64(i)}
	}
	require.NoError(t, db.SetMeta("m", []byte("v")))
	process := db.ProcessID()
	require.NoError(t, db.Close())

	db = openDir(t, dir)
	assert.Equal(t, process, db.ProcessID())
	meta, err := db.Meta("m")
	require.NoError(t, err)
	assert.Equal(t, "v", string(meta))
	list, err := db.List()
	require.NoError(t, err)
	assert.Equal(t, want, list)
	for _, name := range names[:4] {
		assert.Equal(t, []string{"k=" + name}, collect(partition(t, db, name), nil, nil, false))
	}
	assert.Same(t, partition(t, db, "a"), partition(t, db, "a"))
	_, err = db.Partition(ID{Store: "a"}, true)
	require.ErrorContains(t, err, "both in memory and on disk")

	require.NoError(t, db.Drop(ID{Store: "dropped"}))
	moved, err := db.Partition(ID{Store: "moved to memory"}, true)
	require.NoError(t, err)
	assert.Empty(t, collect(moved, nil, nil, false))
	require.NoError(t, db.Close())

	db = openDir(t, dir)
	list, err = db.List()
	require.NoError(t, err)
	assert.Len(t, list, 4)
	assert.Empty(t, collect(partition(t, db, "takes a freed number"), nil, nil, false))
}

func TestLockAndDestroy(t *testing.T) {
	dir := t.TempDir()
	db := openDir(t, dir)
	require.NoError(t, commitAt(partition(t, db, "s"), 1))
	_, err := Open(dir, Options{})
	require.ErrorContains(t, err, "its own state.dir")
	require.ErrorContains(t, Destroy(dir), "locked")
	require.NoError(t, db.Close())

	other := filepath.Join(dir, "not ours")
	require.NoError(t, os.WriteFile(other, nil, 0o600))
	require.NoError(t, Destroy(dir))
	require.NoError(t, Destroy(filepath.Join(dir, "missing")))
	assert.FileExists(t, other)
	list, err := openDir(t, dir).List()
	require.NoError(t, err)
	assert.Empty(t, list)

	_, err = Open(filepath.Join(other, "below a file"), Options{})
	require.ErrorContains(t, err, "set state.dir to a directory that this user can write")
	assert.NotErrorIs(t, err, ErrDamaged)
}

func TestOpenWaitsForALockThatIsAboutToGo(t *testing.T) {
	dir := t.TempDir()
	unlock, err := lock(dir)
	require.NoError(t, err)
	time.AfterFunc(50*time.Millisecond, func() { assert.NoError(t, unlock()) })
	assert.NoError(t, commitAt(partition(t, openDir(t, dir), "s"), 1))
}

func TestNewerFormatIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, formatName), fmt.Appendf(nil, "freshet state format %d\nanything else", formatVersion+1), 0o600))
	_, err := Open(dir, Options{})
	require.ErrorContains(t, err, fmt.Sprint("newer release (format ", formatVersion+1))
	require.NotErrorIs(t, err, ErrDamaged)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestUseAfterClose(t *testing.T) {
	db := openFS(t, vfs.NewMem())
	p := partition(t, db, "s")
	p.Put(number(1), nil)
	p.Put(number(2), nil)
	require.NoError(t, commitAt(p, 1))
	snapshot, steps := p.Committed(), 0
	for range snapshot.Scan(nil, nil, false) {
		require.NoError(t, db.Close())
		steps++
	}
	assert.Equal(t, 1, steps)
	assert.ErrorIs(t, snapshot.Err(), ErrClosed)
	snapshot.Close()
	assert.ErrorIs(t, p.Committed().Err(), ErrClosed)
	p.Get(number(1))
	assert.ErrorIs(t, p.Err(), ErrClosed)
	assert.ErrorIs(t, commitAt(p, 2), ErrClosed)
	assert.Zero(t, db.Stats().DiskBytes)
}

func TestMisuseCannotLoseWrites(t *testing.T) {
	eachKind(t, func(t *testing.T, p *Partition) {
		p.Seal() // an empty one may be abandoned
		p.Put(number(1), nil)
		sealed := p.Seal()
		p.Rollback()
		require.ErrorIs(t, p.db.Commit(sealed), errStale)

		p.Put(number(1), nil)
		p.Seal()
		require.ErrorIs(t, commitAt(p, 1), errUnsettled)
	})
}

func TestLogCopies(t *testing.T) {
	p := partition(t, OpenMemory(), "s")
	p.Log([]byte("ignored"), nil, 0, nil)
	assert.Zero(t, p.PendingBytes())
	p.SetLogged(true)
	for range 3 { // later rounds reuse buffers
		b := []byte("kvh")
		p.Log(b[:1], b[1:2], 7, []serde.Header{{Key: "a", Value: b[2:]}, {Key: "b"}})
		p.Log([]byte{}, nil, 8, nil)
		p.Log(nil, []byte{}, 9, nil)
		clear(b)
		assert.Positive(t, p.PendingBytes())
		sealed := p.Seal()
		require.NoError(t, p.db.Commit(sealed))
		p.Log([]byte("next"), []byte("round"), 1, nil)
		assert.Equal(t, []record.Record{
			{Key: []byte("k"), Value: []byte("v"), Time: 7, Headers: []serde.Header{{Key: "a", Value: []byte("h")}, {Key: "b"}}},
			{Key: []byte{}, Time: 8},
			{Value: []byte{}, Time: 9},
		}, slices.Collect(sealed.Log.All()))
		p.Rollback()
	}
}

// Each round adds one to every key, while the last round's commit runs and others take snapshots.
func TestOwnerCommitterAndReadersAtOnce(t *testing.T) {
	const keys, rounds = 100, 60
	eachKind(t, func(t *testing.T, p *Partition) {
		var committer, readers sync.WaitGroup
		stop := make(chan struct{})
		readers.Go(func() {
			for {
				s, seen := p.Committed(), map[string]int{}
				for _, value := range s.Scan(nil, nil, false) {
					seen[string(value)]++
				}
				if value, ok := s.Get(number(0)); ok {
					assert.Equal(t, map[string]int{string(value): keys}, seen)
				}
				assert.NoError(t, s.Err())
				s.Close()
				p.db.Stats()
				select {
				case <-stop:
					return
				case <-time.After(time.Millisecond):
				}
			}
		})
		for round := range rounds {
			for i := range keys {
				if round > 0 {
					value, _ := p.Get(number(i))
					require.Equal(t, number(round-1), value)
					require.Len(t, collect(p, number(i), number(i+1), i%2 == 0), 1)
				}
				p.Put(number(i), number(round))
			}
			if round%4 > 0 {
				makeDeferrable(p)
			}
			committer.Wait()
			sealed := p.Seal()
			committer.Go(func() { assert.NoError(t, p.db.Commit(sealed)) })
		}
		committer.Wait()
		close(stop)
		readers.Wait()
	})
}

func TestExpiryFreesDiskAndMemory(t *testing.T) {
	const rounds, perRound, valueBytes = 40, 1500, 1000
	db := openFS(t, vfs.NewMem())
	p := partition(t, db, "windows")
	for round := range rounds {
		for i := range perRound {
			p.Put(number(round*perRound+i), make([]byte, valueBytes))
		}
		p.DeleteRange(nil, number(max(round-2, 0)*perRound))
		require.NoError(t, commitAt(p, int64(round)))
	}
	const live = 3 * perRound * valueBytes
	assert.Len(t, collect(p, nil, nil, false), 3*perRound)
	assert.Less(t, p.filter.bytes(), int64(rounds*perRound/2), "all keys would take over a byte each")
	require.NoError(t, commitAt(p, rounds)) // lets go of the scan's iterator
	require.Eventually(t, func() bool { return db.Stats().DiskBytes < 3*live }, patience, 10*time.Millisecond)
	assert.InDelta(t, 2*live, db.Stats().Partitions[p.ID()], live)

	require.NoError(t, db.Drop(p.ID()))
	require.NoError(t, db.disk.(*disk).db.Flush()) // as Pebble would within seconds
	require.Eventually(t, func() bool { return db.Stats().DiskBytes < live/4 }, patience, 10*time.Millisecond)
	assert.Zero(t, db.filters.used.Load())
}

func TestFilterSparesReadsOfNewKeys(t *testing.T) {
	const keys = 30_000
	fs := vfs.NewMem()
	db := openFS(t, fs)
	p := partition(t, db, "s")
	for i := range keys {
		p.Put(number(2*i), nil)
	}
	require.NoError(t, commitAt(p, 1))
	check := func(most int) {
		passed := 0
		for i := range 2 * keys {
			if _, ok := p.Get(number(i)); ok != (i%2 == 0) {
				t.Fatalf("key %d: found is %v", i, ok)
			}
			if i%2 == 1 && p.filter.mayHold(number(i), hashKey(number(i))) {
				passed++
			}
		}
		assert.Less(t, passed, most)
	}
	check(keys / 200)
	require.NoError(t, db.Close())
	p = partition(t, openFS(t, fs), "s")
	check(keys / 12) // it has to learn the keys first
}

func TestRowCacheOutlivesExpiry(t *testing.T) {
	const keys = 4 * cacheAfterReads
	p := partition(t, openFS(t, vfs.NewMem()), "s")
	write := func(value string) {
		for i := range keys {
			p.Put(number(i), []byte(value))
		}
	}
	cached := func(i int) string {
		value, _ := p.rows.get(number(i), hashKey(number(i)))
		return string(value)
	}
	write("old")
	require.NoError(t, commitAt(p, 1))
	for i := range keys {
		p.Get(number(i))
	}
	write("new")
	require.NoError(t, commitAt(p, 2))
	p.DeleteRange(nil, number(keys/2))
	require.NoError(t, commitAt(p, 3))
	for i := range keys {
		if _, found := p.Get(number(i)); i < keys/2 {
			require.False(t, found, i)
		} else {
			require.Equal(t, "new", cached(i), i)
		}
	}

	// A deleted range that fills again is cached again.
	write("again")
	require.NoError(t, commitAt(p, 4))
	for i := range keys {
		value, _ := p.Get(number(i))
		require.Equal(t, "again", string(value), i)
	}
	assert.Equal(t, "again", cached(keys/2-1))
}

func TestFilterStaysWithinItsBudget(t *testing.T) {
	f := filter{budget: &budget{limit: 32 << 10}}
	for i := range 100_000 {
		f.add(number(i), hashKey(number(i)))
	}
	assert.LessOrEqual(t, f.bytes(), f.budget.limit)
	assert.Equal(t, f.bytes(), f.budget.used.Load())
	for i := range 100_000 {
		if !f.mayHold(number(i), hashKey(number(i))) {
			t.Fatalf("lost key %d", i)
		}
	}
}

func TestHotPathDoesNotAllocate(t *testing.T) {
	racetest.SkipAllocations(t)
	p := partition(t, openFS(t, vfs.NewMem()), "s")
	p.SetLogged(true)
	key, to, value := make([]byte, 8), make([]byte, 8), make([]byte, 20)
	for i := range 1000 {
		p.Put(number(2*i), value)
	}
	require.NoError(t, commitAt(p, 1))
	n := 0
	// The result is rounded down, which forgives the rare growth of a buffer.
	assert.Zero(t, testing.AllocsPerRun(2000, func() {
		n++
		binary.BigEndian.PutUint64(key, uint64(n))
		binary.BigEndian.PutUint64(to, uint64(n+3))
		GetValue(p, key)
		PutValue(p, key, value, 1)
		p.Log(key, value, 1, nil)
		for range p.Scan(key, to, false) {
			value[0]++
		}
	}))
}

func ExamplePartition() {
	db := OpenMemory()
	p, _ := db.Partition(ID{Store: "counts"}, true)
	p.Put([]byte("a"), []byte("1"))
	_ = db.Commit(p.Seal())
	p.Put([]byte("a"), []byte("2"))
	p.Rollback()
	value, _ := p.Get([]byte("a"))
	fmt.Printf("%s\n", value)
	// Output: 1
}
