package state

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A ledger is a fixed series of commits to two partitions, small and large in turn, so that the
// checkpoint alone says what a partition must hold.
var ledgerStores = []string{"left", "right"}

const ledgerKeep = 10 // commits whose keys have not expired

func ledgerValue(store, commit int) []byte {
	return bytes.Repeat([]byte{byte(store), byte(commit)}, 3000)
}

// writeLedger continues the ledger up to commit last, and returns the last commit that succeeded.
func writeLedger(db *DB, last int, after func(commit int)) (int, error) {
	for commit := 1; commit <= last; commit++ {
		var sealed []*Sealed
		for store, name := range ledgerStores {
			p, err := db.Partition(ID{Store: name}, false)
			if err != nil {
				return commit - 1, err
			}
			if c, _ := p.Checkpoint(); c.Offset >= int64(commit) {
				continue
			}
			if (commit+2*store)%5 == 0 {
				p.Put(number(commit), make([]byte, ingestBytes))
			}
			p.Put(number(commit), ledgerValue(store, commit))
			p.DeleteRange(nil, number(max(commit-ledgerKeep+1, 0)))
			s := p.Seal()
			s.Checkpoint.Offset = int64(commit)
			sealed = append(sealed, s)
		}
		if err := db.Commit(sealed...); err != nil {
			return commit - 1, err
		}
		if after != nil {
			after(commit)
		}
	}
	return last, nil
}

// readLedger checks that data and checkpoints agree, and returns the lower checkpoint.
func readLedger(t *testing.T, db *DB) (int, error) {
	lowest := 1 << 30
	for store, name := range ledgerStores {
		p, err := db.Partition(ID{Store: name}, false)
		if err != nil {
			return 0, err
		}
		c, _ := p.Checkpoint()
		next := max(int(c.Offset)-ledgerKeep+1, 1)
		for key, value := range p.Scan(nil, nil, false) {
			require.Equal(t, number(next), key)
			require.True(t, bytes.Equal(ledgerValue(store, next), value), "value of commit %d", next)
			next++
		}
		if err := p.Err(); err != nil {
			require.ErrorIs(t, commitAt(p, 0), ErrDamaged, "nothing is committed after a failed read")
			return 0, err
		}
		require.Equal(t, int(c.Offset)+1, next)
		lowest = min(lowest, int(c.Offset))
	}
	return lowest, nil
}

func TestCrashKeepsDataWithItsCheckpoint(t *testing.T) {
	fs := vfs.NewCrashableMem()
	random := rand.New(rand.NewPCG(1, 2))
	type crash struct {
		fs      *vfs.MemFS
		atLeast int
	}
	// Crashes fall between any two writes to the disk, not only between commits.
	crashes := make(chan crash, 40)
	var done, writes atomic.Int64
	busy := make(chan struct{}, 1)
	db := openFS(t, errorfs.Wrap(fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() != errorfs.OpIsWrite || writes.Add(1)%13 != 0 {
			return nil
		}
		busy <- struct{}{}
		defer func() { <-busy }()
		if len(crashes) < cap(crashes) {
			// A killed process loses nothing that it wrote; a power cut loses some or all of what was not synced.
			percent, atLeast := []int{100, 50, 0}[len(crashes)%3], 0
			if percent == 100 {
				atLeast = int(done.Load())
			}
			crashes <- crash{fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: random}), atLeast}
		}
		return nil
	})))
	_, err := writeLedger(db, 25, func(commit int) { done.Store(int64(commit)) })
	require.NoError(t, err)
	require.NoError(t, db.Close())
	close(crashes)

	check := func(c crash) {
		db := openFS(t, c.fs)
		reached, err := readLedger(t, db)
		require.NoError(t, err)
		require.GreaterOrEqual(t, reached, c.atLeast)
		require.NoError(t, db.Close())
	}
	require.Greater(t, len(crashes), 15)
	for c := range crashes {
		check(c)
	}
	check(crash{fs.CrashClone(vfs.CrashCloneCfg{}), 25}) // a clean Close is durable
}

func TestFullDiskIsAnError(t *testing.T) {
	const commits = 16
	failures := 0
	for budget := int64(0); ; budget += 1 + budget/12 {
		fs := vfs.NewMem()
		var writes atomic.Int64
		full := errorfs.Wrap(fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpRemove && writes.Add(1) > budget {
				return syscall.ENOSPC
			}
			return nil
		}))
		done := 0
		db, err := openOn(full, "/db", Options{MemoryBytes: minMemory})
		if err == nil {
			done, err = writeLedger(db, commits, nil)
			err = errors.Join(err, db.Close())
		}
		if err == nil {
			break
		}
		failures++
		require.ErrorIs(t, err, syscall.ENOSPC, "after %d writes", budget)
		require.NotErrorIs(t, err, ErrDamaged)
		require.ErrorContains(t, err, "space")

		db = openFS(t, fs) // there is room again
		reached, err := readLedger(t, db)
		require.NoError(t, err)
		require.GreaterOrEqual(t, reached, done)
		_, err = writeLedger(db, reached+1, nil)
		require.NoError(t, err)
		require.NoError(t, db.Close())
	}
	assert.Greater(t, failures, 30)
}

// Whatever happens to a file, the result is ErrDamaged or an earlier commit, never wrong data.
func TestDamageIsDetected(t *testing.T) {
	master := t.TempDir()
	db, err := Open(master, Options{MemoryBytes: minMemory})
	require.NoError(t, err)
	_, err = writeLedger(db, 7, nil)
	require.NoError(t, errors.Join(err, db.Close()))
	files, err := filepath.Glob(filepath.Join(master, dataName, "*"))
	require.NoError(t, err)

	edit := func(change func([]byte) []byte) func(string) error {
		return func(path string) error {
			b, err := os.ReadFile(path)
			if err != nil || len(b) == 0 {
				return err
			}
			return os.WriteFile(path, change(b), 0o600)
		}
	}
	damages := map[string]func(string) error{
		"deleted":        os.Remove,
		"halved":         edit(func(b []byte) []byte { return b[:len(b)/2] }),
		"end flipped":    edit(func(b []byte) []byte { b[max(len(b)-3, 0)] ^= 0xff; return b }),
		"middle flipped": edit(func(b []byte) []byte { b[len(b)/2] ^= 0xff; return b }),
	}
	detected := 0
	for _, file := range append(files, filepath.Join(master, formatName)) {
		name := strings.TrimPrefix(file, master)
		for kind, damage := range damages {
			t.Run(fmt.Sprint(filepath.Base(name), " ", kind), func(t *testing.T) {
				dir := t.TempDir()
				require.NoError(t, os.CopyFS(dir, os.DirFS(master)))
				require.NoError(t, damage(dir+name))
				db, err := Open(dir, Options{})
				if err == nil {
					_, err = readLedger(t, db)
					err = errors.Join(err, db.Close())
				}
				if err == nil {
					return
				}
				detected++
				require.ErrorIs(t, err, ErrDamaged)
				_, err = Open(dir, Options{})
				require.ErrorIs(t, err, ErrDamaged, "the next run knows at once")
				require.NoError(t, Destroy(dir))
				openDir(t, dir)
			})
		}
	}
	assert.Greater(t, detected, len(files))
}

func TestLostCommitIsDetected(t *testing.T) {
	fs := vfs.NewMem()
	db := openFS(t, fs)
	p := partition(t, db, "s")
	require.NoError(t, commitAt(p, 1))
	require.NoError(t, db.disk.commit([]change{{header: header{id: p.id, number: p.number, commits: 3}}}))
	require.NoError(t, db.Close())
	_, err := openOn(fs, "/db", Options{})
	require.ErrorIs(t, err, ErrDamaged)
	assert.ErrorContains(t, err, "has 2 commits where it should have 3")
}
