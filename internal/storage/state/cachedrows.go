package state

import "slices"

const (
	// A partition starts to use the row cache once this many of its reads, and one for every
	// writesPerRead writes, have had to fetch a committed row. Until then it would only pay for it.
	cacheAfterReads = 256
	writesPerRead   = 64
	// maxGoneSpans is how many separate deleted ranges are worth remembering. Expiry makes only a few.
	maxGoneSpans = 16
	// followBatch is how many rows have their buckets fetched from memory together.
	followBatch = 32
)

// cachedRows is a partition's part of the row cache. It takes in each set of writes as that is
// sealed, so it knows nothing of the open ones, and a rollback must reset it. It belongs to the owner.
type cachedRows struct {
	cache *rowCache
	owner uint64 // 0 while the cache is not in use
	// gone are the ranges deleted since then. The cache may have stale rows there, so they bypass it.
	gone          spans
	reads, writes int // lately, that passed the cache by
	value         []byte
}

func (c *cachedRows) covers(key []byte) bool {
	return c.owner != 0 && (len(c.gone) == 0 || c.gone.covering(key) == nil)
}

func (c *cachedRows) get(key []byte, hash uint64) (value []byte, ok bool) {
	if !c.covers(key) {
		return nil, false
	}
	c.value, ok = c.cache.get(newRowID(c.owner, key, hash), c.value[:0])
	return c.value[:len(c.value):len(c.value)], ok
}

// fetched notes a committed row that the cache lacked.
func (c *cachedRows) fetched(key []byte, hash uint64, value []byte) {
	if c.covers(key) {
		c.cache.put(newRowID(c.owner, key, hash), value)
	} else if c.reads++; c.reads >= cacheAfterReads && c.cache != nil {
		*c = cachedRows{cache: c.cache, owner: c.cache.newOwner(), value: []byte{}}
	}
}

// countWrite notes that there was a write.
func (c *cachedRows) countWrite() {
	if c.writes++; c.writes >= cacheAfterReads*writesPerRead {
		c.reads, c.writes = 0, 0
	}
}

// follow takes in a set of writes.
func (c *cachedRows) follow(l *layer) {
	if c.owner == 0 {
		return
	}
	for _, s := range l.spans {
		if c.gone = c.gone.add(s); len(c.gone) > maxGoneSpans {
			c.reset()
			return
		}
	}
	for _, leaf := range l.order.leaves {
		c.followEntries(l, leaf)
	}
	c.followEntries(l, l.unsorted)
}

func (c *cachedRows) followEntries(l *layer, refs []ref) {
	var ids [followBatch]rowID
	for batch := range slices.Chunk(refs, followBatch) {
		for i, r := range batch {
			key := l.key(r)
			ids[i] = newRowID(c.owner, key, hashKey(key))
		}
		c.cache.prefetch(ids[:len(batch)])
		for i, r := range batch {
			// An empty value is mostly an index's, which is only scanned.
			if value, _ := l.value(r); len(value) > 0 {
				c.cache.put(ids[i], value)
			} else {
				c.cache.forget(ids[i])
			}
		}
	}
}

func (c *cachedRows) reset() { *c = cachedRows{cache: c.cache} }
