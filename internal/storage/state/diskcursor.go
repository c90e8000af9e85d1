package state

import (
	"maps"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// diskCursor is the cursor of a partition on disk. It keeps its Pebble iterator between reads,
// since opening one costs several times a seek. An iterator holds on to memtables and files, so
// commits close the idle ones; that is why there is a lock, and why results are copies.
type diskCursor struct {
	disk   *disk
	number uint32

	mu       sync.Mutex
	iter     *pebble.Iterator
	version  uint64 // of the view that iter was opened for
	scanning bool
	pinned   bool // iter is a snapshot's, and cannot be replaced
	reverse  bool
	failure  error

	seek, limit, result []byte
}

func (d *disk) newCursor(number uint32) *diskCursor { return &diskCursor{disk: d, number: number} }

// openCursors lists the cursors that have an iterator. If final, no more can open one.
func (d *disk) openCursors(final bool) []*diskCursor {
	d.cursorsMu.Lock()
	defer d.cursorsMu.Unlock()
	list := slices.Collect(maps.Keys(d.cursors))
	if final {
		d.cursors = nil
	}
	return list
}

func (d *disk) releaseIdleCursors() {
	for _, c := range d.openCursors(false) {
		c.mu.Lock()
		if !c.scanning && !c.pinned {
			c.release()
		}
		c.mu.Unlock()
	}
}

// open makes the iterator, as a copy of like if that is not nil.
func (c *diskCursor) open(like *pebble.Iterator) {
	d := c.disk
	d.cursorsMu.Lock()
	closing := d.cursors == nil
	if !closing {
		d.cursors[c] = struct{}{} // from here on, closing the disk waits for c.mu
	}
	d.cursorsMu.Unlock()
	if closing {
		c.failure = ErrClosed
		return
	}
	if c.failure = d.fs.failure(); c.failure != nil {
		return
	}
	var err error
	if like != nil {
		c.iter, err = like.Clone(pebble.CloneOptions{})
	} else {
		c.iter, err = d.db.NewIter(&pebble.IterOptions{
			LowerBound: dataKey(nil, c.number, nil), UpperBound: dataLimit(nil, c.number, nil),
		})
	}
	c.check(err)
	// A commit that failed meanwhile may show in the iterator, though it is not on the disk.
	if c.failure == nil {
		c.failure = d.fs.failure()
	}
}

func (c *diskCursor) check(err error) {
	if err != nil && c.failure == nil {
		c.failure = c.disk.fs.failRead(err)
	}
}

func (c *diskCursor) release() {
	defer func() {
		c.disk.cursorsMu.Lock()
		delete(c.disk.cursors, c)
		c.disk.cursorsMu.Unlock()
	}()
	defer c.disk.catch(&c.failure)
	if iter := c.iter; iter != nil {
		c.iter = nil
		c.check(iter.Close())
	}
}

// ready reports whether there is an iterator that is recent enough for v.
func (c *diskCursor) ready(v *view) bool {
	if c.failure == nil && !c.pinned && !c.scanning && (c.iter == nil || c.version != v.version) {
		c.release()
		c.version = v.version
		c.open(nil)
	}
	return c.failure == nil
}

// pin fixes what c sees for good: what like sees, or the present if like is nil.
func (c *diskCursor) pin(like *diskCursor) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.disk.catch(&c.failure)
	c.pinned = true
	if like == nil {
		c.open(nil)
		return
	}
	like.mu.Lock()
	defer like.mu.Unlock()
	if c.failure = like.failure; c.failure == nil {
		c.open(like.iter)
	}
}

func (c *diskCursor) get(v *view, key []byte) (value []byte, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.disk.catch(&c.failure)
	if !c.ready(v) {
		return nil, false
	}
	c.seek = dataKey(c.seek[:0], c.number, key)
	_, value, ok = c.current(c.iter.SeekPrefixGE(c.seek)) // a key's prefix is all of it
	return value, ok
}

func (c *diskCursor) start(v *view, from, to []byte, reverse bool) (key, value []byte, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.disk.catch(&c.failure)
	if !c.ready(v) {
		return nil, nil, false
	}
	c.scanning, c.reverse = true, reverse
	// A limit is cheaper than new bounds, and still keeps Pebble from walking over far tombstones.
	if reverse {
		c.seek, c.limit = dataLimit(c.seek[:0], c.number, to), dataKey(c.limit[:0], c.number, from)
		return c.limited(c.iter.SeekLTWithLimit(c.seek, c.limit))
	}
	c.seek, c.limit = dataKey(c.seek[:0], c.number, from), dataLimit(c.limit[:0], c.number, to)
	return c.limited(c.iter.SeekGEWithLimit(c.seek, c.limit))
}

func (c *diskCursor) step() (key, value []byte, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.disk.catch(&c.failure)
	if c.failure != nil {
		return nil, nil, false
	}
	if c.reverse {
		return c.limited(c.iter.PrevWithLimit(c.limit))
	}
	return c.limited(c.iter.NextWithLimit(c.limit))
}

// limited enforces the limit, which Pebble takes only as a hint.
func (c *diskCursor) limited(state pebble.IterValidityState) (key, value []byte, ok bool) {
	return c.current(state == pebble.IterValid && below(c.iter.Key(), c.limit) != c.reverse)
}

func (c *diskCursor) current(valid bool) (key, value []byte, ok bool) {
	if !valid {
		c.check(c.iter.Error())
		return nil, nil, false
	}
	value, err := c.iter.ValueAndErr()
	if err != nil {
		c.check(err)
		return nil, nil, false
	}
	key = c.iter.Key()
	c.result = append(append(c.result[:0], key...), value...)
	return c.result[prefixBytes:len(key):len(key)], slices.Clip(c.result[len(key):]), true
}

func (c *diskCursor) finish() {
	c.mu.Lock()
	c.scanning = false
	c.mu.Unlock()
}

func (c *diskCursor) err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failure
}

func (c *diskCursor) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.release()
	if c.failure == nil {
		c.failure = ErrClosed
	}
}
