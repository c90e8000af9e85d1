// Package budget divides memory.max.bytes, which bounds resident memory, among its users.
//
// Go's collector lets garbage grow to the size of the live heap, so each byte on the heap costs two.
package budget

// Reserved is what the cache and the producer's buffer, which have settings of their own, take of
// the budget. The cache counts once more, for the writes that a flush turns it into.
func Reserved(cache, buffer int64) int64 { return 3*cache + 2*buffer }

// Shares are the limits of everything else.
type Shares struct {
	// Disk is resident memory for Pebble, the key filters, the row cache and deferred commits. The rest are live bytes.
	Disk int64
	// Fetch bounds input that is not yet processed.
	Fetch int64
	// Pending bounds uncommitted writes, and output that waits for its transaction. A commit in flight
	// holds as much again.
	Pending int64
	// Write bounds what one record writes to stores. It is no part of the sum: few records come near it.
	// Any record may be the one that doubles a cache's index, so it leaves room for that.
	Write int64
	// Restoring tasks have no uncommitted writes and no cache, so these overlap with those.
	RestoreFetch, Restore, Global int64
}

// Split divides what [Reserved] leaves of a budget.
func Split(total, cache, buffer int64) Shares {
	rest := total - Reserved(cache, buffer)
	share := func(percent int64) int64 { return max(rest/100*percent, 64<<10) }
	// Disk + 2 * (Fetch + 2 * Pending) is the whole.
	return Shares{
		Disk: share(72), Fetch: share(4), Pending: share(5), Write: max(total/4, 3*cache, 16<<20),
		RestoreFetch: share(3), Restore: share(13), Global: share(4),
	}
}
