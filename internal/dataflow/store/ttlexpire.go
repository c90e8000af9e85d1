package store

import (
	"math"

	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

const (
	// ttlBatch bounds the keys that are read from the index at once.
	ttlBatch = 1024
	// ttlCrowd is more rows than the calls in flight make due, unless time jumps.
	ttlCrowd = 8192
)

// expirer deletes a store's rows when they are a time to live behind event time. Each delete is an
// ordinary write, and so reaches the changelog and the operators downstream.
type expirer struct {
	rows      *Store
	format    *layout.Expiring
	release   *task.Release
	watermark *int64
	// idle is the time that quiet input has led to, until all that it made due is deleted.
	idle int64
	// taken has the keys that the index gave for the time takenAt, and that are yet to be deleted.
	taken   [][]byte
	takenAt int64
	// sparse is a time by which few rows were found to be due.
	sparse int64
}

func (r *Store) startExpiry() {
	e := &expirer{rows: r, format: r.Format.(*layout.Expiring), idle: -1, sparse: -1}
	r.oldestCached = math.MaxInt64
	e.release = r.op.AddExpirer(r.spec.Node, e)
	e.watermark = r.op.StoreWatermark(r.spec.Name, e.release.Run)
	r.op.AddCache(r.spec.Node, e)
	r.op.OnAdvance(e.advance)
}

// Expire implements task.Expirer.
func (e *expirer) Expire(next func() bool) {
	r := e.rows
	eventTime := min(max(r.op.ExpiryTime(r.spec.Node), e.idle), *e.watermark)
	cutoff := eventTime - r.spec.TTL
	for eventTime >= 0 && r.op.Check(r.Part.Err()) {
		switch {
		case len(e.taken) > 0:
			if !next() {
				return
			}
			key := e.taken[0]
			e.taken = e.taken[1:]
			e.delete(key, e.takenAt)
		case r.oldestCached <= cutoff:
			// Only then are those rows in the index. It counts, as it may make rows due downstream.
			if !next() {
				return
			}
			e.flushCache()
		case e.format.Due(cutoff):
			e.taken, e.takenAt = e.format.Take(r.Part, cutoff, ttlBatch), cutoff
		default:
			if e.taken = nil; eventTime >= e.idle {
				e.idle = -1
			}
			return
		}
	}
}

// Crowded implements task.Expirer.
func (e *expirer) Crowded(eventTime int64) bool {
	if eventTime = min(eventTime, *e.watermark); eventTime <= e.sparse {
		return false
	}
	crowded := e.format.HasDue(e.rows.Part, eventTime-e.rows.spec.TTL, ttlCrowd)
	if !crowded {
		e.sparse = eventTime
	}
	return crowded
}

func (e *expirer) flushCache() {
	e.rows.oldestCached = math.MaxInt64
	e.rows.Flush()
}

// delete spares a row that has been written again, as the index may not know yet.
func (e *expirer) delete(key []byte, cutoff int64) {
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
	if r.cache == nil && r.next != nil && !r.Keys.Stored(key, r.key) {
		return
	}
	r.Delete(r.key, key, time+r.spec.TTL)
}

// Flush implements task.Cache, so that a row that was written already expired is never committed.
func (e *expirer) Flush() (some bool) {
	if e.flushCache(); e.release.Paused() {
		return false
	}
	e.rows.op.Within(task.Bookmark{}, func() {
		e.Expire(func() bool { some = true; return e.release.Next() })
	})
	return some
}

// Shrink implements task.Cache.
func (*expirer) Shrink() {}

// advance follows an idle task's clock. The end of a bounded run closes windows, but expires nothing.
func (e *expirer) advance(eventTime int64) {
	if eventTime >= task.EndOfTime {
		return
	}
	e.idle = max(e.idle, eventTime)
	e.release.Run()
}
