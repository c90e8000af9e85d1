package state

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"

	"github.com/freshet-go/freshet/internal/base/meter"
)

const (
	defaultMemory = 224 << 20
	minMemory     = 16 << 20
)

// Options tunes [Open].
type Options struct {
	// MemoryBytes bounds the resident memory of Pebble, the key filters, the row cache and deferred commits:
	// 224 MiB if zero, and at least 16 MiB. Uncommitted writes and in-memory partitions are not part of it.
	MemoryBytes int64
	Logger      *slog.Logger // nil is silent
}

// DB holds the partitions of all stores of one instance. It is safe for concurrent use.
type DB struct {
	process uuid.UUID
	disk    storage // nil if all is in memory
	unlock  func() error
	filters budget
	rows    rowCache
	// deferred is the memory of the commits that have yet to reach the disk.
	deferred budget
	// Writing has the commits that wait for the disk.
	Writing meter.InFlight

	mu     sync.Mutex
	parts  map[ID]*Partition
	stored map[ID]header // on disk, and not yet in parts
	last   uint32        // the highest partition number in use
	meta   map[string][]byte
	closed bool
	// committing counts the calls of Commit that found the DB open.
	committing sync.WaitGroup
}

// storage is the disk as a DB uses it. It is an interface so that no type of Pebble's can be reached
// from a DB: Go compiles the generic types that can be again in each package that names one.
type storage interface {
	failure() error
	setMeta(name string, value []byte) error
	lastKey(number uint32) ([]byte, error)
	cursor(number uint32) cursor
	awaitCompaction() error
	commit(changes []change) error
	wipe(number uint32) error
	measure(stats *Stats, numbers map[ID]uint32)
	stopCompacting()
	close() error
}

// Open locks a state directory and opens it, creating it if need be. If its content cannot be
// trusted, the error wraps [ErrDamaged].
func Open(dir string, o Options) (*DB, error) {
	process, unlock, err := claim(dir)
	if err != nil {
		return nil, err
	}
	db, err := openOn(vfs.Default, filepath.Join(dir, dataName), o)
	if err != nil {
		return nil, errors.Join(err, unlock())
	}
	db.process, db.unlock = process, unlock
	return db, nil
}

// OpenOn is Open on another file system, such as a simulated one. The caller answers for the lock
// and for the directory's identity.
func OpenOn(fs vfs.FS, dir string, process uuid.UUID, o Options) (*DB, error) {
	db, err := openOn(fs, dir, o)
	if err == nil {
		db.process = process
	}
	return db, err
}

func openOn(fs vfs.FS, dir string, o Options) (*DB, error) {
	memory := max(cmp.Or(o.MemoryBytes, defaultMemory), minMemory)
	blocks, filters, deferred := memory/9, memory/16, memory/16
	d, err := openDisk(fs, dir, blocks, cmp.Or(o.Logger, slog.New(slog.DiscardHandler)))
	if err != nil {
		return nil, err
	}
	db := OpenMemory()
	db.disk, db.filters.limit, db.deferred.limit = d, filters, deferred
	// Those three are on Go's heap, where the collector sets as much again aside for garbage.
	db.rows.size = memory - 2*(blocks+filters+deferred)
	if db.stored, db.meta, err = d.catalog(); err != nil {
		_ = d.close() // it has nothing to add to err
		return nil, err
	}
	for _, h := range db.stored {
		db.last = max(db.last, h.number)
	}
	return db, nil
}

// OpenMemory returns a DB that keeps every partition in memory and starts no goroutine.
func OpenMemory() *DB {
	return &DB{process: uuid.New(), parts: map[ID]*Partition{}, meta: map[string][]byte{}}
}

// ProcessID identifies the directory. It stays the same until [Destroy].
func (db *DB) ProcessID() uuid.UUID { return db.process }

// Err returns the disk failure or damage that has stopped the DB, if any. Background work can
// find one at any time.
func (db *DB) Err() error {
	if db.disk == nil {
		return nil
	}
	return db.disk.failure()
}

// Meta returns what SetMeta stored under name, or nil.
func (db *DB) Meta(name string) ([]byte, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.closed {
		return nil, ErrClosed
	}
	return bytes.Clone(db.meta[name]), nil
}

// SetMeta stores a small value that belongs to no partition.
func (db *DB) SetMeta(name string, value []byte) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.closed {
		return ErrClosed
	}
	if db.disk != nil {
		if err := db.disk.setMeta(name, value); err != nil {
			return err
		}
	}
	db.meta[name] = append([]byte{}, value...)
	return nil
}

// Partition returns the partition with the given ID, the same object each time. One in memory
// starts empty, and replaces whatever the disk holds under its ID.
func (db *DB) Partition(id ID, inMemory bool) (*Partition, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.closed {
		return nil, ErrClosed
	}
	inMemory = inMemory || db.disk == nil
	if p := db.parts[id]; p != nil {
		if p.InMemory() != inMemory {
			return nil, fmt.Errorf("%v is wanted both in memory and on disk; give the two stores different names", id)
		}
		return p, nil
	}
	p, v := &Partition{db: db, id: id}, &view{}
	var err error
	switch h, stored := db.stored[id]; {
	case inMemory:
		err = db.dropStored(id)
	case stored:
		p.number, v.written, v.checkpoint, v.hasCheckpoint = h.number, h.commits, h.checkpoint, true
		v.last, err = db.disk.lastKey(h.number)
	default:
		db.last++
		p.number = db.last
	}
	if err != nil {
		return nil, fmt.Errorf("opening %v: %w", id, err)
	}
	if !inMemory {
		p.filter = &filter{budget: &db.filters, partial: v.last != nil}
		p.rows.cache = &db.rows
	}
	p.point = p.newCursor()
	p.view.Store(v)
	delete(db.stored, id)
	db.parts[id] = p
	return p, nil
}

// List returns the checkpoint of every partition that has one, in memory or on disk.
func (db *DB) List() (map[ID]Checkpoint, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.closed {
		return nil, ErrClosed
	}
	list := make(map[ID]Checkpoint, len(db.stored)+len(db.parts))
	for id, h := range db.stored {
		list[id] = h.checkpoint
	}
	for id, p := range db.parts {
		if c, ok := p.Checkpoint(); ok {
			list[id] = c
		}
	}
	return list, nil
}

// Drop removes a partition's data and checkpoint. The partition must have no owner.
func (db *DB) Drop(id ID) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.closed {
		return ErrClosed
	}
	if p := db.parts[id]; p != nil {
		return p.Wipe()
	}
	return db.dropStored(id)
}

func (db *DB) dropStored(id ID) error {
	h, ok := db.stored[id]
	if !ok {
		return nil
	}
	if err := db.disk.wipe(h.number); err != nil {
		return err
	}
	delete(db.stored, id)
	return nil
}

// Abandon makes the commits that wait for a compaction, now or later, fail with [ErrClosed]. Unlike
// Close, it may be called while partitions are in use.
func (db *DB) Abandon() {
	if db.disk != nil {
		db.disk.stopCompacting()
	}
}

// Close makes all commits durable and unlocks the directory. It waits for commits that are writing.
// Those held back for a compaction, and open snapshots on disk, fail with [ErrClosed]. It returns the
// error that stopped the DB, if any.
func (db *DB) Close() error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.closed {
		return nil
	}
	db.closed = true
	if db.disk == nil {
		return nil
	}
	db.disk.stopCompacting()
	db.committing.Wait()
	db.writeDeferred()
	err := errors.Join(db.disk.close(), db.rows.close())
	if db.unlock != nil {
		err = errors.Join(err, db.unlock())
	}
	return err
}
