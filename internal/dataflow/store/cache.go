package store

import (
	"bytes"
	"unsafe"

	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// cache keeps recent rows and holds their changes until a flush.
//
// A value of an immutable type stays decoded. Any other could be changed by whoever is handed it,
// so it is kept as bytes and decoded for each reader. The exception is an aggregate between two
// flushes, which only its aggregator sees: it stays decoded, so that a growing slice costs one
// encoding for each commit rather than one for each record.
type cache[K, V any] struct {
	rows      *Rows[K, V]
	entries   cacheIndex[V]
	immutable bool
	// Dirty entries, in the order of their last write.
	first, last *entry[V]
	bytes       int64
	key         []byte // never nil, which would log an empty key as null
}

type entry[V any] struct {
	key        []byte // in shortKey if it fits
	row        Row[V]
	data       []byte // if not nil, it stands for row.Value
	origin     task.Bookmark
	prev, next *entry[V]
	follower   *entry[V] // see Rows.LoadAfter
	size       int64     // charged for the value
	dirty      bool
	reused     bool // since the last Shrink
	gone       bool // from the cache
	shortKey   [29]byte
}

// indexOverhead is an entry's share of the index, at its usual load.
const indexOverhead = 32

// entry returns the key's entry. A new one says nothing yet about what is stored.
func (c *cache[K, V]) entry(key []byte) *entry[V] {
	if e := c.entries.get(key); e != nil {
		e.reused = true
		return e
	}
	return c.add(key)
}

func (c *cache[K, V]) add(key []byte) *entry[V] {
	e := new(entry[V])
	c.entries.add(e, key)
	c.charge(e.fixedSize())
	return e
}

func (e *entry[V]) fixedSize() int64 {
	size := int64(unsafe.Sizeof(*e)) + indexOverhead
	if len(e.key) > len(e.shortKey) {
		size += int64(len(e.key))
	}
	return size
}

// load returns the key's entry, reading it from the partition if need be.
func (c *cache[K, V]) load(key []byte) *entry[V] {
	if e := c.entries.get(key); e != nil {
		e.reused = true
		return e
	}
	r, e := c.rows, c.add(key)
	data, time, found := r.Format.Get(r.Part, key, layout.Latest)
	if !r.op.Check(r.Part.Err()) || !found {
		return e
	}
	e.row.Time, e.row.Found = time, true
	if c.immutable {
		e.row.Value, e.row.Found = r.Values.Stored(data)
	} else {
		e.data = append([]byte{}, data...)
	}
	c.resize(e, len(data))
	return e
}

func (c *cache[K, V]) read(e *entry[V], owner bool) Row[V] {
	row := e.row
	if c.immutable || !row.Found || (owner && e.data == nil) {
		return row
	}
	data := e.data
	if data == nil {
		if data, row.Found = c.mustEncode(row); !row.Found {
			return Row[V]{}
		}
	}
	row.Value, row.Found = c.rows.Values.Stored(data)
	return row
}

func (c *cache[K, V]) write(e *entry[V], row Row[V], owner bool) bool {
	r := c.rows
	row.Found = row.Found && !r.Values.IsNull(row.Value)
	switch {
	case !row.Found:
		e.row, e.data = Row[V]{Time: row.Time}, nil
		c.resize(e, 0)
	case c.immutable:
		e.row = row
		if !r.Values.Flat() {
			c.resize(e, c.estimate(e, owner))
		}
	case owner && !r.op.MaySkip():
		// If a failed aggregator could be skipped, it might leave this value half changed.
		e.row, e.data = row, nil
		c.resize(e, c.estimate(e, owner))
	default:
		data, ok := r.encode(row)
		if !ok {
			if !e.dirty {
				c.remove(e) // It may be new, and would then hide the stored row.
			}
			return false
		}
		e.row, e.data = Row[V]{Time: row.Time, Found: true}, append(e.data[:0], data...)
		if e.data == nil {
			e.data = []byte{}
		}
		c.resize(e, cap(e.data))
	}
	r.op.Mark(&e.origin)
	r.op.Touch()
	if row.Found {
		r.oldestCached = min(r.oldestCached, row.Time)
	}
	if c.last != e {
		c.unlink(e)
		e.dirty, e.prev = true, c.last
		if c.last == nil {
			c.first = e
		} else {
			c.last.next = e
		}
		c.last = e
	}
	return true
}

// estimate guesses the size of a value that has not been encoded: that of the input record, or
// for an aggregate that can grow, of all the records since it was last measured.
func (c *cache[K, V]) estimate(e *entry[V], aggregate bool) int {
	if aggregate && !c.immutable {
		return int(e.size) + c.rows.op.InputSize()
	}
	return max(int(e.size), c.rows.op.InputSize())
}

// Flush implements task.Cache.
func (c *cache[K, V]) Flush() bool {
	flushed := c.first != nil
	for c.first != nil && c.rows.op.Err() == nil {
		e := c.first
		c.unlink(e)
		origin := e.origin
		e.origin = task.Bookmark{}
		c.rows.op.Within(origin, func() { c.flush(e) })
	}
	return flushed
}

func (c *cache[K, V]) flush(e *entry[V]) {
	r, row, data, ok := c.rows, e.row, e.data, true
	if data != nil && r.next != nil {
		row.Value, ok = r.Values.Stored(data)
	} else if data == nil && row.Found {
		if data, ok = c.mustEncode(row); ok && !c.immutable {
			e.row, e.data = Row[V]{Time: row.Time, Found: true}, bytes.Clone(data)
		}
		c.resize(e, len(data))
	}
	if !ok {
		return
	}
	c.key = append(c.key[:0], e.key...)
	var old Row[V]
	if r.sendOld {
		old = r.stored(c.key, layout.Latest)
	} else if data == nil {
		_, _, old.Found = r.Format.Get(r.Part, c.key, layout.Latest)
	}
	if !r.op.Check(r.Part.Err()) || (data == nil && !old.Found) {
		return // Nobody has heard of the row that this would delete.
	}
	old.Found = old.Found && r.sendOld
	// A window that expired while it waited here is not stored, but its result is still due.
	if r.write(c.key, data, row.Time); r.next != nil && r.op.Err() == nil {
		if k, ok := r.Keys.Stored(c.key); ok {
			r.forward(k, row, data, old)
		}
	}
}

// mustEncode encodes a cached value. The update that made it cannot be taken back, so a failure
// stops the task.
func (c *cache[K, V]) mustEncode(row Row[V]) ([]byte, bool) {
	op := c.rows.op
	data, err := c.rows.Values.TryBytes(row.Value)
	if err != nil {
		op.Fail(&task.RecordError{Position: op.Position(), Operator: op.Name, Stage: task.Producing, Err: err})
	}
	return data, err == nil
}

// Shrink implements task.Cache. It drops the entries that were used only once first.
func (c *cache[K, V]) Shrink() {
	room := c.bytes / 2
	c.entries.retain(func(e *entry[V]) bool {
		if size := e.fixedSize() + e.size; e.dirty || (e.reused && size <= room) {
			e.reused, room = false, room-size
			return true
		}
		c.release(e)
		return false
	})
}

func (c *cache[K, V]) forget(key []byte) {
	if e := c.entries.get(key); e != nil {
		c.remove(e)
	}
}

func (c *cache[K, V]) remove(e *entry[V]) {
	c.unlink(e)
	c.entries.remove(e)
	c.release(e)
}

// release gives back the memory of a clean entry that is leaving the index.
func (c *cache[K, V]) release(e *entry[V]) {
	c.charge(-e.fixedSize() - e.size)
	*e = entry[V]{gone: true}
}

func (c *cache[K, V]) unlink(e *entry[V]) {
	if !e.dirty {
		return
	}
	if e.prev == nil {
		c.first = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		c.last = e.prev
	} else {
		e.next.prev = e.prev
	}
	e.dirty, e.prev, e.next = false, nil, nil
}

func (c *cache[K, V]) resize(e *entry[V], size int) {
	c.charge(int64(size) - e.size)
	e.size = int64(size)
}

func (c *cache[K, V]) charge(n int64) {
	c.bytes += n
	c.rows.op.Charge(n)
}
