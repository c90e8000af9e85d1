package state

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"
)

const keysPerCommit = 40

// keyOrders choose the key of the i-th write.
var keyOrders = map[string]func(i int, random *rand.Rand) int{
	"rising":   func(i int, random *rand.Rand) int { return i + random.IntN(keysPerCommit) },
	"falling":  func(i int, random *rand.Rand) int { return 1e6 - i - random.IntN(keysPerCommit) },
	"shuffled": func(_ int, random *rand.Rand) int { return random.IntN(2000) },
	"hot":      func(_ int, random *rand.Rand) int { return random.IntN(keysPerCommit) },
}

// panicOnHang ends the process with every goroutine's stack. A hung commit can block a test's cleanup.
func panicOnHang(t *testing.T) {
	timer := time.AfterFunc(patience, func() { panic(t.Name() + " hangs") })
	t.Cleanup(func() { timer.Stop() })
}

func sublevels(db *DB) int { return int(db.disk.(*disk).db.Metrics().Levels[0].Sublevels) }

// series writes to a partition, and remembers what that must hold.
type series struct {
	p      *Partition
	order  func(int, *rand.Rand) int
	random *rand.Rand
	writes int
	want   map[int][]byte
}

func newSeries(p *Partition, order string) *series {
	return &series{p: p, order: keyOrders[order], random: rand.New(rand.NewPCG(uint64(p.number), 1)), want: map[int][]byte{}}
}

// seal makes one commit's writes. If large, an overwritten value makes them count as enough to ingest.
func (s *series) seal(large bool, valueBytes int) *Sealed {
	for i := range keysPerCommit {
		key, value := s.order(s.writes, s.random), append(number(s.writes), make([]byte, valueBytes)...)
		if large && i == 0 {
			s.p.Put(number(key), make([]byte, ingestBytes))
		}
		s.p.Put(number(key), value)
		s.want[key] = value
		s.writes++
	}
	return s.p.Seal()
}

func (s *series) check(t *testing.T) {
	keys := slices.Sorted(maps.Keys(s.want))
	for key, value := range s.p.Scan(nil, nil, false) {
		require.NotEmpty(t, keys)
		require.Equal(t, number(keys[0]), key)
		require.True(t, bytes.Equal(s.want[keys[0]], value), "the value of key %d", keys[0])
		keys = keys[1:]
	}
	require.NoError(t, s.p.Err())
	require.Empty(t, keys)
}

// staircase ingests rising keys, behind the back of all that tends level 0, until commits must wait.
func staircase(t *testing.T, db *DB) *series {
	s := newSeries(partition(t, db, "s"), "rising")
	for commits := uint64(1); sublevels(db) <= maxSublevels+1; commits++ {
		require.Less(t, commits, uint64(2*maxSublevels), "Pebble now compacts a staircase by itself")
		sealed := s.seal(false, 0)
		require.NoError(t, db.disk.(*disk).ingest([]change{{header{s.p.id, s.p.number, commits, sealed.Checkpoint}, stack{sealed.layer()}}}))
		sealed.publish(true)
	}
	return s
}

func TestCommitsKeepUpWithAnyOrderOfKeys(t *testing.T) {
	paths := map[string]func(commit int) (large bool, valueBytes int){
		"ingested": func(int) (bool, int) { return true, 0 },
		"batched":  func(int) (bool, int) { return false, 3000 }, // a flush for each commit or two
		"mixed":    func(commit int) (bool, int) { return commit%7 != 0, 100 },
	}
	for order := range keyOrders {
		for path, size := range paths {
			t.Run(order+" "+path, func(t *testing.T) {
				panicOnHang(t)
				db := openFS(t, vfs.NewMem())
				s := newSeries(partition(t, db, "s"), order)
				for commit := range 3 * maxSublevels {
					require.NoError(t, db.Commit(s.seal(size(commit))))
					// Past the wait come one ingestion and the flushes of memtables that were full.
					require.LessOrEqual(t, sublevels(db), maxSublevels+4)
				}
				s.check(t)
			})
		}
	}
}

func TestConcurrentCommitsKeepUp(t *testing.T) {
	panicOnHang(t)
	db := openFS(t, vfs.NewMem())
	var all []*series
	for i, order := range []string{"rising", "rising", "falling", "shuffled", "hot"} {
		all = append(all, newSeries(partition(t, db, fmt.Sprint(i)), order))
	}
	errs := make([]error, len(all))
	var writers sync.WaitGroup
	for i, s := range all {
		writers.Go(func() {
			for commit := 0; commit < 2*maxSublevels && errs[i] == nil; commit++ {
				errs[i] = db.Commit(s.seal(true, 0))
			}
		})
	}
	writers.Wait()
	require.NoError(t, errors.Join(errs...))
	require.LessOrEqual(t, sublevels(db), maxSublevels+2*len(all))
	for _, s := range all {
		s.check(t)
	}
}

func TestTallDirectoryOpensAndGoesOn(t *testing.T) {
	panicOnHang(t)
	fs := vfs.NewMem()
	db := openFS(t, fs)
	s := staircase(t, db)
	require.NoError(t, db.Close())

	db = openFS(t, fs)
	s.p = partition(t, db, "s")
	for range 3 {
		require.NoError(t, db.Commit(s.seal(true, 0)))
		require.LessOrEqual(t, sublevels(db), maxSublevels+1)
	}
	s.check(t)
}

func TestWaitForCompactionEnds(t *testing.T) {
	// Each case starts with a commit that waits for a compaction, which waits for its result from disk.
	cases := map[string]func(t *testing.T, db *DB, disk chan<- error, commit <-chan error){
		"on Close": func(t *testing.T, db *DB, disk chan<- error, commit <-chan error) {
			closed := make(chan error)
			go func() { closed <- db.Close() }()
			require.ErrorIs(t, <-commit, ErrClosed)
			close(disk)
			require.NoError(t, <-closed)
		},
		"on a full disk": func(t *testing.T, db *DB, disk chan<- error, commit <-chan error) {
			disk <- syscall.ENOSPC
			close(disk)
			require.ErrorIs(t, <-commit, syscall.ENOSPC)
			require.ErrorIs(t, db.Close(), syscall.ENOSPC)
		},
	}
	for name, end := range cases {
		t.Run(name, func(t *testing.T) {
			panicOnHang(t)
			fs := vfs.NewMem()
			db := openFS(t, fs)
			s := staircase(t, db)
			require.NoError(t, db.Close())

			disk, commit := make(chan error), make(chan error)
			var slow atomic.Bool
			compacting := make(chan struct{}, 1)
			db = openFS(t, errorfs.Wrap(fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
				if !slow.Load() || op.Kind != errorfs.OpCreate || !strings.HasSuffix(op.Path, ".sst") {
					return nil
				}
				select {
				case compacting <- struct{}{}:
				default:
				}
				return <-disk
			})))
			slow.Store(true)
			s.p = partition(t, db, "s")
			s.p.Put(number(0), []byte("never stored"))
			go func() { commit <- commitAt(s.p, 1) }()
			<-compacting
			end(t, db, disk, commit)

			s.p = partition(t, openFS(t, fs), "s")
			s.check(t)
		})
	}
}

// After a failure no compaction starts, not even one that has been asked for.
func TestCloseCallsOffACompactionWithoutATurn(t *testing.T) {
	panicOnHang(t)
	db := openFS(t, vfs.NewMem())
	s := staircase(t, db)
	db.disk.(*disk).options.Experimental.CompactionScheduler.Unregister()
	commit := make(chan error)
	go func() { commit <- db.Commit(s.seal(true, 0)) }()
	require.Eventually(t, db.disk.(*disk).flattening.Load, patience, time.Millisecond)
	_ = db.disk.(*disk).fs.failRead(syscall.EMFILE)
	require.ErrorIs(t, <-commit, syscall.EMFILE)
	require.ErrorIs(t, db.Close(), syscall.EMFILE)
}
