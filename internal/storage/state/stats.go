package state

import (
	"maps"
)

// Stats says how large a DB is.
type Stats struct {
	DiskBytes int64
	// MemoryBytes counts Pebble's cache and memtables, the key filters, the row cache, deferred commits and
	// in-memory partitions.
	MemoryBytes int64
	// Partitions has the approximate committed bytes of each partition with a checkpoint. On disk
	// it lacks the last few megabytes of commits, and drops only as deletions are compacted.
	Partitions map[ID]int64
}

// Stats measures the DB. It may read from the disk, so it is for monitoring and not for hot paths.
func (db *DB) Stats() Stats {
	stats := Stats{MemoryBytes: db.filters.used.Load() + db.rows.used.Load() + db.deferred.used.Load(), Partitions: map[ID]int64{}}
	numbers := map[ID]uint32{}
	db.mu.Lock()
	for id, h := range db.stored {
		numbers[id] = h.number
	}
	parts := maps.Clone(db.parts)
	db.mu.Unlock()
	for id, p := range parts {
		switch v := p.view.Load(); {
		case !v.hasCheckpoint:
		case p.InMemory():
			stats.Partitions[id] = v.treeBytes
			stats.MemoryBytes += v.treeBytes
		default:
			numbers[id] = p.number
		}
	}
	if db.disk != nil {
		db.disk.measure(&stats, numbers)
	}
	return stats
}
