package task

import (
	"slices"
	"sort"
)

// Cache is anything that holds back writes or output until the next commit at the latest.
// It is only called between records.
type Cache interface {
	// Flush writes and forwards what is held, and reports whether there was anything.
	Flush() bool
	// Shrink, called after Flush, frees at least half of the memory charged to the task.
	Shrink()
}

// pinOverhead stands for a record's framing, which a Bookmark also keeps alive.
const pinOverhead = 64

type caches struct {
	list         []Cache
	nodes        []int
	bytes, limit int64
	// While a Bookmark refers to fetched memory, all input counts as pending.
	pinning bool
	pinned  int64
	// shrinking is set during a flush that only makes room.
	shrinking bool
	forecast  forecast
}

// AddCache registers c. Caches are flushed in the order of their nodes, upstream first.
func (t *Task) AddCache(node int, c Cache) {
	i := sort.SearchInts(t.caches.nodes, node+1)
	t.caches.list = slices.Insert(t.caches.list, i, c)
	t.caches.nodes = slices.Insert(t.caches.nodes, i, node)
	if d, ok := c.(Deferrer); ok {
		t.caches.forecast.deferrers = append(t.caches.forecast.deferrers, d)
	}
}

// Charge adds to the memory that the task's caches hold; a negative number gives some back.
func (op *Op) Charge(bytes int64) {
	if op.caches.bytes += bytes; op.caches.bytes > op.caches.limit && bytes > 0 {
		op.checkGrowth(op.Name)
	}
}

// SetCacheLimit changes the task's share of the instance's cache.
func (t *Task) SetCacheLimit(bytes int64) { t.caches.limit = bytes }

func (t *Task) flushCaches() {
	if deferred, _ := t.caches.forecast.pending(); deferred > 0 {
		before := t.storeBytes()
		defer func() { t.caches.forecast.learn(deferred, t.storeBytes()-before) }()
	}
	// A processor can write to a store that comes before it, so one pass may not be enough.
	for again := true; again && t.err == nil; {
		again = false
		for _, c := range t.caches.list {
			t.growth.from = unlimited
			again = c.Flush() || again
		}
	}
	t.caches.pinning, t.caches.pinned = false, 0
}

func (t *Task) flushNode(node int) {
	defer func(from int64) { t.growth.from = from }(t.growth.from)
	for i := sort.SearchInts(t.caches.nodes, node); i < len(t.caches.nodes) && t.caches.nodes[i] == node && t.err == nil; i++ {
		t.growth.from = unlimited
		t.caches.list[i].Flush()
	}
}

// flushAll flushes the caches, and lets the watermarks pass them. If a release keeps those back, it is
// done again afterwards.
func (t *Task) flushAll() {
	t.releases.flushDue = false
	if t.flushCaches(); t.flow.lags || t.flow.relays {
		t.flow.unflushed = true
		t.propagate(true)
		t.flushCaches()
	}
	t.releases.flushDue = t.Releasing()
	t.flow.unflushed, t.flow.tablesMoved = false, false
}

// shrinkCaches is left to the next step or flush after an interrupt, as it runs callbacks.
func (t *Task) shrinkCaches() {
	if t.Interrupt.Load() {
		return
	}
	t.allow(t.releases.batch, false)
	t.caches.shrinking = true
	t.flushCaches()
	t.caches.shrinking, t.growth.from = false, unlimited
	for _, c := range t.caches.list {
		c.Shrink()
	}
}
