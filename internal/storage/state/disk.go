package state

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// disk is the Pebble database.
type disk struct {
	fs      *guardFS
	db      *pebble.DB
	options *pebble.Options
	log     *slog.Logger
	loads   atomic.Uint64 // numbers the files that wait to be ingested

	grown      atomic.Bool // whether level 0 needs another look
	flattening atomic.Bool // whether flattener has a goroutine
	flattener  sync.WaitGroup

	closing      context.Context // done once close is called, which may then wait for life
	beginClosing context.CancelFunc

	life   sync.RWMutex // held to read by all that use db, except cursors
	closed bool

	cursorsMu sync.Mutex
	cursors   map[*diskCursor]struct{} // those with an open iterator; nil once closing
}

func openDisk(fs vfs.FS, dir string, memory int64, log *slog.Logger) (*disk, error) {
	d := &disk{fs: newGuardFS(fs, dir), log: log, cursors: map[*diskCursor]struct{}{}}
	if err := fs.MkdirAll(dir, 0o700); err != nil {
		return nil, unusable(dir, err)
	}
	names, err := fs.List(dir)
	if err != nil {
		return nil, unusable(dir, err)
	}
	for _, name := range names {
		if name == damagedName {
			return nil, fmt.Errorf("%w in %q: an earlier run found that out", ErrDamaged, dir)
		}
		if strings.HasPrefix(name, loadPrefix) {
			if err := fs.Remove(fs.PathJoin(dir, name)); err != nil {
				return nil, unusable(dir, err)
			}
		}
	}
	d.options = d.pebbleOptions(memory)
	d.closing, d.beginClosing = context.WithCancel(context.Background())
	d.grown.Store(true) // by the last run
	err = d.use(func() (err error) {
		d.db, err = pebble.Open(dir, d.options)
		return err
	})
	if err != nil {
		if d.db != nil {
			_ = d.close() // it returns err again
		}
		return nil, err
	}
	return d, nil
}

// use runs f unless the database is closed or has failed. An error or panic in f fails it.
func (d *disk) use(f func() error) (err error) {
	// Only close takes the write lock, and it holds that until a running compaction has ended.
	if !d.life.TryRLock() {
		return ErrClosed
	}
	defer d.life.RUnlock()
	if d.closed {
		return ErrClosed
	}
	if err := d.fs.failure(); err != nil {
		return err
	}
	defer d.catch(&err)
	if err := f(); err != nil {
		return d.fs.failRead(err)
	}
	return d.fs.failure()
}

func (d *disk) failure() error { return d.fs.failure() }

func (d *disk) cursor(number uint32) cursor { return d.newCursor(number) }

// catch, when deferred, turns a panic of Pebble's over bad bytes into an error.
func (d *disk) catch(err *error) {
	if r := recover(); r != nil {
		*err = d.fs.failRead(fmt.Errorf("pebble: %v", r))
	}
}

// catalog reads the headers and meta values, and checks that no commit is missing.
func (d *disk) catalog() (map[ID]header, map[string][]byte, error) {
	headers, meta, tallies := map[ID]header{}, map[string][]byte{}, map[uint32]uint64{}
	read := func(key, value []byte) error {
		if len(key) <= prefixBytes {
			return errBadCatalog
		}
		switch kind, rest := key[prefixBytes], key[prefixBytes+1:]; {
		case kind == kindMeta:
			meta[string(rest)] = append([]byte{}, value...)
		case kind == kindTally && len(rest) == 4 && len(value) == 8:
			tallies[binary.BigEndian.Uint32(rest)] = binary.BigEndian.Uint64(value)
		case kind == kindHeader && len(rest) == 4:
			h, err := decodeHeader(binary.BigEndian.Uint32(rest), value)
			if _, twice := headers[h.id]; err != nil || twice {
				return errBadCatalog
			}
			headers[h.id] = h
		default:
			return errBadCatalog
		}
		return nil
	}
	err := d.use(func() error {
		it, err := d.db.NewIter(&pebble.IterOptions{UpperBound: dataKey(nil, 1, nil)})
		if err != nil {
			return err
		}
		for ok := it.First(); ok && err == nil; ok = it.Next() {
			err = read(it.Key(), it.Value())
		}
		if err := errors.Join(err, it.Close()); err != nil {
			return err
		}
		for _, h := range headers {
			if tallies[h.number] != h.commits {
				return fmt.Errorf("%v has %d commits where it should have %d", h.id, tallies[h.number], h.commits)
			}
		}
		return nil
	})
	return headers, meta, err
}

// lastKey returns a partition's greatest key, or nil if it has none.
func (d *disk) lastKey(number uint32) ([]byte, error) {
	c := d.newCursor(number)
	defer c.close()
	if key, _, ok := c.start(&view{}, nil, nil, true); ok {
		return bytes.Clone(key), nil
	}
	return nil, c.err()
}

func (d *disk) setMeta(name string, value []byte) error {
	return d.use(func() error { return d.db.Set(metaKey(name), value, pebble.Sync) })
}

func (d *disk) wipe(number uint32) error {
	defer d.releaseIdleCursors()
	return d.use(func() error {
		b := d.db.NewBatch()
		return errors.Join(
			b.DeleteRange(dataKey(nil, number, nil), dataLimit(nil, number, nil), nil),
			b.Delete(catalogKey(kindHeader, number), nil),
			b.Delete(catalogKey(kindTally, number), nil),
			b.Commit(pebble.Sync),
			b.Close(),
		)
	})
}

// measure adds the disk's figures to stats. A database that is closed or has failed adds none.
func (d *disk) measure(stats *Stats, numbers map[ID]uint32) {
	_ = d.use(func() error {
		m := d.db.Metrics()
		stats.DiskBytes = int64(m.DiskSpaceUsage())
		stats.MemoryBytes += m.BlockCache.Size + int64(m.MemTable.Size+m.MemTable.ZombieSize)
		for id, number := range numbers {
			n, err := d.db.EstimateDiskUsage(dataKey(nil, number, nil), dataLimit(nil, number, nil))
			if err != nil {
				return err
			}
			stats.Partitions[id] = int64(n)
		}
		return nil
	})
}

func (d *disk) close() (err error) {
	d.stopCompacting()
	defer d.flattener.Wait()
	d.life.Lock()
	defer d.life.Unlock()
	d.closed = true
	defer d.catch(&err)
	for _, c := range d.openCursors(true) {
		c.close()
	}
	err = d.db.Close()
	if failure := d.fs.failure(); failure != nil {
		return failure
	}
	return err
}
