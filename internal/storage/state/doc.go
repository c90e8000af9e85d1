// Package state keeps the bytes of every store, in one Pebble database or in memory.
//
// A [Partition] is transactional. Its writes gather in memory until [Partition.Seal] closes the
// set, and [DB.Commit] then stores that set together with its changelog position. The disk thus
// never holds uncommitted data, and after a crash each partition is exactly as some commit left it.
//
// One goroutine at a time, its owner, uses a Partition. Commit may run on another meanwhile.
//
// A failed write or a damaged file fails the whole DB for good: nothing more reaches the disk, and
// every later Commit returns the cause. docs/formats.md describes the directory.
//
// # Deferred commits
//
// Each write of scattered keys overlaps all that the disk has, and compactions cost in proportion to the number
// of writes. So a busy partition keeps a few commits in memory, and then stores them as one. It does so only with
// commits that are in its changelog, which restores them after a crash.
//
// # Reads
//
// A read that misses the cache tries a Bloom filter of the partition's keys, its uncommitted writes, a compact
// cache of encoded rows, its deferred commits, and only then Pebble. The row cache lies outside Go's heap, and a
// partition starts to use it once its reads keep reaching the disk.
//
// A read seeks in every sublevel of Pebble's level 0, so a commit waits while there are more than 48. Pebble
// compacts once 20 tables cover one key. Keys that arrive nearly in order never get there, since each table
// overlaps only the one before, yet each adds a sublevel. So above 24 sublevels, if Pebble is idle, this
// package asks it for a compaction. The wait also ends when the disk fails or the store closes.
package state

import (
	"errors"
	"fmt"
	"iter"

	"github.com/freshet-go/freshet/internal/base/record"
)

// ErrDamaged marks local state that cannot be trusted. The cure is to close the DB, [Destroy] its
// directory and restore from the changelogs.
var ErrDamaged = errors.New("local state is damaged")

// ErrClosed is the result of using a DB after Close.
var ErrClosed = errors.New("local state is closed")

// ID names one partition of a store. Store may be any text.
type ID struct {
	Store     string
	Partition int32
}

func (id ID) String() string { return fmt.Sprintf("store %q partition %d", id.Store, id.Partition) }

// Checkpoint says how much of which changelog a partition's committed data reflects.
type Checkpoint struct {
	Offset  int64 // of the next changelog record
	TopicID [16]byte
	// Epoch is that of the record before Offset.
	Epoch record.Epoch
	// Current is when the data last had all of the changelog, in epoch milliseconds, or 0 if unknown.
	// Until it first has, it is when the replay began.
	Current int64
}

// Reader reads one partition. Callers must not change the slices that it hands out.
type Reader interface {
	// Get returns a key's value, which is valid until the next call on this reader.
	Get(key []byte) (value []byte, ok bool)
	// Scan visits the keys in [from, to), where a nil bound is open. The slices are valid for one
	// step. A scan shows the partition as it was when the loop began, whatever is written meanwhile.
	Scan(from, to []byte, reverse bool) iter.Seq2[[]byte, []byte]
	// Err returns the first error of any read. Such a read looks like a missing key or a short
	// scan, so check Err before acting on the results.
	Err() error
}

// Snapshot is a fixed view of a partition's committed data. One goroutine uses it at a time.
// It keeps memory and files from being freed until Close.
type Snapshot interface {
	Reader
	Close()
}
