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
type cache struct {
	rows      *Store
	entries   cacheIndex
	newEntry  Entries
	immutable bool
	// Dirty entries, in the order of their last write.
	first, last *entry
	bytes       int64
	// The size of the dirty entries, and of those that were not reused when they became so.
	dirtyBytes, freshBytes int64
	entrySize              int64
	key                    []byte // never nil, which would log an empty key as null
}

type entry struct {
	key        []byte   // in shortKey if it fits
	value      task.Ref // zero if the row is not found, or is in data
	time       int64
	data       []byte // if not nil, it stands for value
	origin     task.Bookmark
	prev, next *entry
	follower   *entry // see Store.LoadAfter
	size       int64  // charged for the value
	found      bool
	dirty      bool
	reused     bool // since the last Shrink
	gone       bool // from the cache
	shortKey   [28]byte
}

// Entries allocates a cache's entries, each in one piece with its value.
type Entries func() (*entry, task.Ref)

// EntriesOf returns the Entries for values of type V.
func EntriesOf[V any]() Entries {
	return func() (*entry, task.Ref) {
		both := new(struct {
			head  entry
			value V
		})
		return &both.head, &both.value
	}
}

func newCache(rows *Store, entries Entries) *cache {
	size := unsafe.Sizeof(entry{}) + rows.Values.Reflect.Size() + indexOverhead
	return &cache{rows: rows, newEntry: entries, immutable: rows.Values.Immutable, entrySize: int64(size), key: []byte{}}
}

// indexOverhead is an entry's share of the index, at its usual load.
const indexOverhead = 32

// entry returns the key's entry. A new one says nothing yet about what is stored.
func (c *cache) entry(key []byte) *entry {
	if e := c.entries.get(key); e != nil {
		e.reused = true
		return e
	}
	return c.add(key)
}

func (c *cache) add(key []byte) *entry {
	e, value := c.newEntry()
	e.value = value
	c.entries.add(e, key)
	c.charge(c.fixedSize(e))
	return e
}

func (c *cache) fixedSize(e *entry) int64 {
	if len(e.key) > len(e.shortKey) {
		return c.entrySize + int64(len(e.key))
	}
	return c.entrySize
}

// load returns the key's entry, reading it from the partition if need be.
func (c *cache) load(key []byte) *entry {
	if e := c.entries.get(key); e != nil {
		e.reused = true
		return e
	}
	r, e := c.rows, c.add(key)
	data, time, found := r.Format.Get(r.Part, key, layout.Latest)
	if !r.op.Check(r.Part.Err()) || !found {
		return e
	}
	e.time, e.found = time, true
	if c.immutable {
		e.found = r.Values.Row(data, e.value)
	} else {
		e.data = append([]byte{}, data...)
	}
	c.resize(e, len(data))
	return e
}

// read copies a row's value, if it has one, into a variable that then shares no memory with it.
func (c *cache) read(e *entry, into task.Ref) (found bool) {
	if !e.found {
		return false
	}
	if c.immutable {
		c.rows.Values.Copy(into, e.value)
		return true
	}
	data := e.data
	if data == nil {
		if data, found = c.mustEncode(e.value); !found {
			return false
		}
	}
	return c.rows.Values.Row(data, into)
}

// lend hands a row to its aggregator: the entry's own variable, if no failure can spoil that.
func (c *cache) lend(e *entry, s *Slot) {
	s.entry, s.Time, s.Found = e, e.time, e.found
	if s.lent = c.immutable || (e.data == nil && !c.rows.op.MaySkip()); s.lent {
		s.Value = e.value
	} else if s.Value = s.own; !c.read(e, s.own) {
		c.rows.Clear(s)
	}
}

// write keeps a row. owner says that the caller gives its value up, and lent that this is in place.
func (c *cache) write(e *entry, row Row[task.Ref], owner, lent bool) bool {
	r := c.rows
	row.Found = row.Found && !r.Values.IsNull(row.Value)
	switch {
	case !row.Found:
		r.Values.Clear(e.value)
		e.data = nil
		c.resize(e, 0)
	// If a failed aggregator could be skipped, it might leave a mutable value half changed.
	case c.immutable || (owner && !r.op.MaySkip()):
		if !lent {
			r.Values.Copy(e.value, row.Value)
		}
		if !r.Values.Flat {
			e.data = nil
			c.resize(e, c.estimate(e, owner))
		}
	default:
		data, ok := r.Values.Bytes(row.Value)
		if !ok {
			if !e.dirty {
				c.remove(e) // It may be new, and would then hide the stored row.
			}
			return false
		}
		r.Values.Clear(e.value)
		if e.data = append(e.data[:0], data...); e.data == nil {
			e.data = []byte{}
		}
		c.resize(e, cap(e.data))
	}
	e.time, e.found = row.Time, row.Found
	r.op.Mark(&e.origin)
	r.op.Touch()
	if row.Found {
		r.oldestCached = min(r.oldestCached, row.Time)
	}
	if c.last != e {
		if !e.dirty {
			c.noteDirty(e)
		}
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

func (c *cache) noteDirty(e *entry) {
	size := c.fixedSize(e) + e.size
	if c.dirtyBytes += size; !e.reused {
		c.freshBytes += size
	}
}

// Deferred implements task.Deferrer.
func (c *cache) Deferred() (all, fresh int64) { return c.dirtyBytes, c.freshBytes }

// estimate guesses the size of a value that has not been encoded: that of the input record, or
// for an aggregate that can grow, of all the records since it was last measured.
func (c *cache) estimate(e *entry, aggregate bool) int {
	if aggregate && !c.immutable {
		return int(e.size) + c.rows.op.InputSize()
	}
	return max(int(e.size), c.rows.op.InputSize())
}

// Flush implements task.Cache.
func (c *cache) Flush() bool {
	c.rows.drain()
	flushed := c.first != nil
	for c.first != nil && c.rows.op.Err() == nil {
		e := c.first
		c.unlink(e)
		origin := e.origin
		e.origin = task.Bookmark{}
		c.rows.op.Within(origin, func() { c.flush(e) })
	}
	c.dirtyBytes, c.freshBytes = 0, 0
	return flushed
}

func (c *cache) flush(e *entry) {
	r, value, time, data, ok := c.rows, e.value, e.time, e.data, true
	if data != nil && r.next != nil {
		value, ok = r.latest, r.Values.Stored(data, r.latest)
	} else if data == nil && e.found {
		if data, ok = c.mustEncode(value); ok && !c.immutable {
			r.Values.Copy(r.latest, value)
			r.Values.Clear(value)
			value, e.data = r.latest, bytes.Clone(data)
		}
		c.resize(e, len(data))
	}
	if !ok {
		return
	}
	c.key = append(c.key[:0], e.key...)
	var existed bool
	if r.sendOld {
		_, existed = r.stored(c.key, layout.Latest, r.old)
	} else if data == nil {
		_, _, existed = r.Format.Get(r.Part, c.key, layout.Latest)
	}
	if !r.op.Check(r.Part.Err()) || (data == nil && !existed) {
		return // Nobody has heard of the row that this would delete.
	}
	// A window that expired while it waited here is not stored, but its result is still due.
	if r.write(c.key, data, time); r.next != nil && r.op.Err() == nil && r.Keys.Stored(c.key, r.key) {
		r.forward(r.key, value, time, data != nil, existed && r.sendOld)
	}
}

// mustEncode encodes a cached value. The update that made it cannot be taken back, so a failure
// stops the task.
func (c *cache) mustEncode(value task.Ref) ([]byte, bool) {
	op := c.rows.op
	data, err := c.rows.Values.TryBytes(value)
	if err != nil {
		op.Fail(&task.RecordError{Position: op.Position(), Operator: op.Name, Stage: task.Producing, Err: err})
	}
	return data, err == nil
}

// Shrink implements task.Cache. It drops the entries that were used only once first.
func (c *cache) Shrink() {
	room := c.bytes / 2
	c.entries.retain(func(e *entry) bool {
		if size := c.fixedSize(e) + e.size; e.dirty || (e.reused && size <= room) {
			e.reused, room = false, room-size
			return true
		}
		c.release(e)
		return false
	})
}

func (c *cache) remove(e *entry) {
	c.unlink(e)
	c.entries.remove(e)
	c.release(e)
}

// release gives back the memory of a clean entry that is leaving the index.
func (c *cache) release(e *entry) {
	c.charge(-c.fixedSize(e) - e.size)
	if !c.rows.Values.Flat {
		c.rows.Values.Clear(e.value) // Another entry may still have this one as its follower.
	}
	*e = entry{gone: true}
}

func (c *cache) unlink(e *entry) {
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

func (c *cache) resize(e *entry, size int) {
	change := int64(size) - e.size
	if c.charge(change); e.dirty {
		c.dirtyBytes += change
	}
	e.size = int64(size)
}

func (c *cache) charge(n int64) {
	c.bytes += n
	c.rows.op.Charge(n)
}
