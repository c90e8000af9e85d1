package store

import "github.com/freshet-go/freshet/internal/storage/layout"

// Evict drops the cache's entries whose keys match, unless they have unwritten changes.
func (r *Store) Evict(match func(key []byte) bool) {
	c := r.cache
	if c == nil {
		return
	}
	c.entries.retain(func(e *entry) bool {
		if e.dirty || !match(e.key) {
			return true
		}
		c.release(e)
		return false
	})
}

// Rename gives a slot from Load another key of the same length, which must have no row, and leaves
// no trace of the first. It reports false, and does nothing, unless the row is only in the cache.
// Save must follow.
func (r *Store) Rename(s *Slot, from, to []byte) bool {
	c := r.cache
	if c == nil || c.entries.get(to) != nil {
		return false
	}
	if _, _, stored := r.Format.Get(r.Part, from, layout.Latest); stored || !r.op.Check(r.Part.Err()) {
		return false
	}
	c.entries.remove(s.entry)
	c.entries.add(s.entry, to)
	return true
}

// LoadAfter is Load for a caller that always reads the same key after the one that it has just
// loaded into s. The cache remembers that, and so saves the search.
func (r *Store) LoadAfter(s *Slot, key []byte) {
	previous := s.entry
	if previous == nil || previous.gone {
		r.Load(s, key)
		return
	}
	if previous.follower == nil || previous.follower.gone {
		previous.follower = r.cache.load(key)
	}
	previous.follower.reused = true
	r.cache.lend(previous.follower, s)
}

// Written returns a row as the partition has it, but from the cache if that has it unchanged. The
// bytes are valid until the store is next used.
func (r *Store) Written(key []byte) (data []byte, time int64, found bool) {
	var e *entry
	if r.cache != nil {
		e = r.cache.entries.get(key)
	}
	switch {
	case e == nil || e.dirty || !e.found:
		return r.Format.Get(r.Part, key, layout.Latest)
	case e.data != nil:
		return e.data, e.time, true
	}
	data, found = r.cache.mustEncode(e.value)
	return data, e.time, found
}
