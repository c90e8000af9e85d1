// Package store gives a task rows of a user's types, and a cache of them, over the formats of
// package layout.
//
// The cache holds decoded values and encodes them at a commit. A value that holds a slice, map or pointer
// stays decoded only while its aggregator alone can see it; every other reader gets a copy.
package store

import (
	"fmt"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Row is a key's value and timestamp, if Found.
type Row[V any] struct {
	Value V
	Time  int64
	Found bool
}

// Change is what flows out of a table. Old is filled in only if an operator downstream asked.
type Change[V any] struct {
	New, Old       V
	HasNew, HasOld bool
	// Stale marks an update of a versioned table that is older than the key's latest.
	Stale bool
}

// Types are those of a store's keys and values.
type Types struct {
	Key, Value codec.Serde
	// Entries are for the values. They may be nil if the store has no cache.
	Entries Entries
}

// Store is one task's view of a store, with its cache. Failures go to the task.
type Store struct {
	Part         *state.Partition
	Format       layout.Format
	Keys, Values *task.RefCoder
	// Indexed says that its table keeps an account of the rows, which another writer would upset.
	Indexed bool
	// Drain, if set, saves what its table holds back. Get, Put and a flush call it first. It needs a cache.
	Drain func()

	op      *task.Op
	spec    *layout.Spec
	cache   *cache // nil if off
	next    task.Sink[task.Ref, Change[task.Ref]]
	sendOld bool
	// Variables for the change that is passed on.
	key, latest, old task.Ref
	// oldestCached is at most the time of each row that is only in the cache. An expirer resets it.
	oldestCached int64
}

// Open returns the task's one view of the store.
func Open(op *task.Op, spec *layout.Spec, types Types) *Store {
	return task.Shared(op.Task, "store "+spec.Name, func() *Store {
		own, topic := op.NewOp(spec.Node, "store "+spec.Name), spec.Changelog(op.ApplicationID)
		r := &Store{
			Part: op.Stores[spec.Name], Format: spec.NewFormat(), op: own, spec: spec,
			Keys: task.NewRefCoder(own, types.Key, topic, true), Values: task.NewRefCoder(own, types.Value, topic, false),
		}
		r.Keys.Check, r.Values.Check = types.Key.CheckUnexported(), types.Value.CheckUnexported()
		r.key, r.latest, r.old = r.Keys.New(), r.Values.New(), r.Values.New()
		layout.ExpireBy(r.Format, func() *int64 { return op.StoreWatermark(spec.Name, nil) })
		op.BeforeSeal[spec.Name] = spec.BeforeSeal(r.Format, r.Part, op.AdditionalRetention)
		if op.CacheBytes > 0 && !spec.NoCache {
			r.cache = newCache(r, types.Entries)
			op.AddCache(spec.Node, r.cache)
		}
		if spec.TTL > 0 {
			r.startExpiry()
		}
		return r
	})
}

// Forward sends each change to next: at once, or with a cache, the last for each key at a flush.
func (r *Store) Forward(next task.Sink[task.Ref, Change[task.Ref]], sendOld bool) {
	if r.next, r.sendOld = next, sendOld; r.cache != nil {
		r.op.Buffers(r.spec.Node)
	}
}

// Cached reports whether writes are held in a cache.
func (r *Store) Cached() bool { return r.cache != nil }

// Get reads a row's value into a variable, as the caller's own. Unless it is found, the variable
// may hold anything.
func (r *Store) Get(key []byte, asOf int64, into task.Ref) (time int64, found bool) {
	var e *entry
	if r.cache != nil {
		r.drain()
		e = r.cache.load(key)
	}
	if e != nil && (!e.dirty || asOf != layout.Forwarded) {
		time, found = e.time, r.cache.read(e, into)
	} else {
		time, found = r.stored(key, asOf, into)
	}
	if r.spec.TTL > 0 && asOf < layout.Forwarded && time+r.spec.TTL <= asOf {
		return 0, false // It is kept only for readers that are further behind.
	}
	return time, found
}

// Put writes a row, or deletes it if it is not Found. The value stays the caller's. It reports
// false if the value could not be encoded. k is the key that is passed on, if there is no cache.
func (r *Store) Put(k task.Ref, key []byte, row Row[task.Ref]) bool {
	if r.cache != nil {
		r.drain()
		return r.cache.write(r.cache.entry(key), row, false, false)
	}
	var data []byte
	var ok, existed bool
	if row.Found {
		if data, ok = r.Values.Bytes(row.Value); !ok {
			return false
		}
	}
	if r.sendOld {
		_, existed = r.stored(key, layout.Latest, r.old)
	}
	if r.write(key, data, row.Time) && r.next != nil {
		r.forward(k, row.Value, row.Time, data != nil, existed)
	}
	return true
}

// Delete is Put for a row that is not found.
func (r *Store) Delete(k task.Ref, key []byte, time int64) {
	r.Put(k, key, Row[task.Ref]{Value: r.Values.Zero, Time: time})
}

// KeepForReplay is for a store whose rows have the times of the task's input, and are looked up by time.
// If it is ahead of the commit, it then keeps what the repeated input will look for.
func (r *Store) KeepForReplay() { r.op.StoreReaches(r.spec.Name, layout.LatestTime(r.Format, r.Part)) }

// Outlived reports whether a row of that time has expired for the writer of a later record, though
// it is still there. That is so if it is kept only for the task's other inputs, or for readers that
// are further behind. Records that race each other say nothing of what is yet to come.
func (r *Store) Outlived(rowTime, now int64) bool {
	return r.spec.TTL > 0 && now-rowTime >= r.spec.TTL && !r.op.Races(r.spec.Node)
}

// Scan flushes the cache, and reads each row in a range into k and v before it yields the row's
// time. It ends early if the task fails.
func (r *Store) Scan(q layout.Range, k, v task.Ref, yield func(time int64) bool) {
	r.Flush()
	for e := range r.Format.Scan(r.Part, q) {
		if found := r.Keys.Stored(e.Key, k) && r.Values.Row(e.Value, v); (found && !yield(e.Time)) || (!found && r.op.Err() != nil) {
			return
		}
	}
	r.op.Check(r.Part.Err())
}

// Flush writes the cache's changes to the partition and forwards them.
func (r *Store) Flush() {
	if r.cache != nil {
		r.cache.Flush()
	}
}

func (r *Store) drain() {
	if r.Drain != nil {
		r.Drain()
	}
}

func (r *Store) stored(key []byte, asOf int64, into task.Ref) (time int64, found bool) {
	data, time, found := r.Format.Get(r.Part, key, asOf)
	if !r.op.Check(r.Part.Err()) || !found {
		return 0, false
	}
	return time, r.Values.Row(data, into)
}

// forward passes a change on. Its old value, if it has one, is in r.old.
func (r *Store) forward(k, value task.Ref, time int64, hasNew, hasOld bool) {
	versions, versioned := r.Format.(*layout.Versions)
	c := Change[task.Ref]{New: value, HasNew: hasNew, Old: r.Values.Zero, HasOld: hasOld, Stale: versioned && versions.Stale}
	if hasOld {
		c.Old = r.old
	}
	r.next(k, c, task.Meta{Time: time})
}

func (r *Store) write(key, data []byte, time int64) bool {
	if size := len(key) + len(data); size > r.op.MaxRecordBytes && !r.spec.NoChangelog && r.spec.SourceTopic == "" {
		r.op.Fail(&task.RecordError{Position: r.op.Position(), Operator: r.op.Name, Stage: task.Producing, Err: fmt.Errorf(
			"an entry of %d bytes is over the changelog's limit of %d, and cannot be skipped: keep less for one key, or raise max.request.size and the topic's max.message.bytes",
			size, r.op.MaxRecordBytes)})
	}
	if r.op.Err() != nil {
		return false
	}
	r.op.Touch()
	stored := r.Format.Put(r.Part, key, data, time)
	if _, versioned := r.Format.(*layout.Versions); versioned && !stored {
		r.op.Drop(task.Late)
	}
	return stored
}
