package store

import (
	"math"

	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// ttlBatch bounds the keys that are read from the index at once.
const ttlBatch = 1024

// expirer deletes a store's rows when they are a time to live behind event time. Each delete is an
// ordinary write, and so reaches the changelog and the operators downstream.
type expirer[K, V any] struct {
	rows      *Rows[K, V]
	format    *layout.Expiring
	watermark *int64
	// idle is the time that quiet input has led to, until all that it made due is deleted.
	idle int64
	// behind is set while Step has a backlog to work off, which a commit must not wait for.
	behind bool
}

func (r *Rows[K, V]) startExpiry() {
	e := &expirer[K, V]{rows: r, format: r.Format.(*layout.Expiring), idle: -1, behind: true}
	r.oldestCached = math.MaxInt64
	e.watermark = r.op.StoreWatermark(r.spec.Name, func() { e.begin(r.op.StreamTimeAt(r.spec.Node)) })
	r.op.AddExpirer(r.spec.Node, e)
	r.op.AddCache(r.spec.Node, e)
	r.op.OnAdvance(e.advance)
}

// Expire implements task.Expirer.
func (e *expirer[K, V]) Expire(eventTime int64, limit int) int {
	r := e.rows
	if eventTime = min(max(eventTime, e.idle), *e.watermark); eventTime < 0 || r.op.Err() != nil {
		return 0
	}
	cutoff := eventTime - r.spec.TTL
	if r.oldestCached <= cutoff {
		// Only then are those rows in the index. It counts, as it may make rows due downstream.
		e.flushCache()
		return 1
	}
	keys := e.format.Take(r.Part, cutoff, min(limit, ttlBatch))
	for _, key := range keys {
		e.delete(key, cutoff)
	}
	r.op.Check(r.Part.Err())
	if e.behind = e.format.Due(cutoff); !e.behind && eventTime >= e.idle {
		e.idle = -1
	}
	return len(keys)
}

func (e *expirer[K, V]) flushCache() {
	e.rows.oldestCached = math.MaxInt64
	e.rows.Flush()
}

// delete spares a row that has been written again, as the index may not know yet.
func (e *expirer[K, V]) delete(key []byte, cutoff int64) {
	r := e.rows
	if r.cache != nil {
		if cached := r.cache.entries.get(key); cached != nil && cached.dirty {
			return
		}
	}
	_, time, found := e.format.Get(r.Part, key, layout.Latest)
	if !found || time > cutoff {
		return
	}
	var k K
	if r.cache == nil && r.next != nil {
		if k, found = r.Keys.Stored(key); !found {
			return
		}
	}
	r.Put(k, key, Row[V]{Time: time + r.spec.TTL})
}

// Flush implements task.Cache, so that a row that was written already expired is never committed.
func (e *expirer[K, V]) Flush() (some bool) {
	if e.flushCache(); e.behind {
		return false
	}
	e.rows.op.Within(task.Bookmark{}, func() {
		for e.Expire(e.rows.op.StreamTimeAt(e.rows.spec.Node), ttlBatch) > 0 {
			some = true
		}
	})
	return some
}

// Shrink implements task.Cache.
func (*expirer[K, V]) Shrink() {}

// advance follows an idle task's clock. The end of a bounded run closes windows, but expires nothing.
func (e *expirer[K, V]) advance(eventTime int64) {
	if eventTime >= task.EndOfTime {
		return
	}
	e.idle = max(e.idle, eventTime)
	e.begin(e.idle)
}

// begin expires the first of the rows that a jump in time has made due, and leaves the rest to Step.
func (e *expirer[K, V]) begin(eventTime int64) {
	r := e.rows
	if r.oldestCached <= min(eventTime, *e.watermark)-r.spec.TTL {
		e.flushCache()
	}
	if e.Expire(eventTime, ttlBatch); e.behind {
		r.op.ExpireLater()
	}
}
