package store

import "github.com/freshet-go/freshet/internal/storage/layout"

// Evict drops the cache's entries whose keys match, unless they have unwritten changes.
func (r *Rows[K, V]) Evict(match func(key []byte) bool) {
	c := r.cache
	if c == nil {
		return
	}
	c.entries.retain(func(e *entry[V]) bool {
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
func (r *Rows[K, V]) Rename(s Slot[V], from, to []byte) bool {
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

// LoadAfter is Load into s, for a caller that always reads the same key after the one that s holds,
// if any. The cache remembers that, and so saves the search.
func (r *Rows[K, V]) LoadAfter(s *Slot[V], key []byte) {
	previous := s.entry
	if previous == nil || previous.gone {
		*s = r.Load(key)
		return
	}
	if previous.follower == nil || previous.follower.gone {
		previous.follower = r.cache.load(key)
	}
	s.entry = previous.follower
	s.entry.reused = true
	s.Row = r.cache.read(s.entry, true)
}
