package state

// A partition starts to use the row cache once this many of its reads, and one for every
// writesPerRead writes, have had to fetch a row from the disk. Until then it would only pay for it.
const (
	cacheAfterReads = 256
	writesPerRead   = 16
)

// cachedRows is a partition's part of the row cache. It follows every write, committed or not, so
// a rollback or a deleted range must reset it. It belongs to the owner.
type cachedRows struct {
	cache         *rowCache
	owner         uint64 // 0 while the cache is not in use
	reads, writes int    // lately
	value         []byte
}

func (c *cachedRows) get(key []byte, hash uint64) (value []byte, ok bool) {
	if c.owner == 0 {
		return nil, false
	}
	c.value, ok = c.cache.get(newRowID(c.owner, key, hash), c.value[:0])
	return c.value[:len(c.value):len(c.value)], ok
}

// fetched notes a row that was read from the disk.
func (c *cachedRows) fetched(key []byte, hash uint64, value []byte) {
	if c.owner != 0 {
		c.cache.put(newRowID(c.owner, key, hash), value)
	} else if c.reads++; c.reads >= cacheAfterReads && c.cache != nil {
		*c = cachedRows{cache: c.cache, owner: c.cache.newOwner(), value: []byte{}}
	}
}

func (c *cachedRows) written(key []byte, hash uint64, value []byte) {
	if c.owner != 0 {
		c.cache.put(newRowID(c.owner, key, hash), value)
	} else if c.writes++; c.writes >= cacheAfterReads*writesPerRead {
		c.reads, c.writes = 0, 0
	}
}

func (c *cachedRows) deleted(key []byte, hash uint64) {
	if c.owner != 0 {
		c.cache.forget(newRowID(c.owner, key, hash))
	}
}

func (c *cachedRows) reset() { *c = cachedRows{cache: c.cache} }
