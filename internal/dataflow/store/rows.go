// Package store gives a task typed rows, and a cache of them, over the formats of package layout.
package store

import (
	"fmt"
	"iter"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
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

// Rows is one task's typed view of a store, with its cache. Failures go to the task.
type Rows[K, V any] struct {
	Part   *state.Partition
	Format layout.Format
	Keys   *task.Coder[K]
	Values *task.Coder[V]

	op      *task.Op
	spec    *layout.Spec
	cache   *cache[K, V] // nil if off
	next    task.Sink[K, Change[V]]
	sendOld bool
	// oldestCached is at most the time of each row that is only in the cache. An expirer resets it.
	oldestCached int64
}

// Open returns the task's one view of the store.
func Open[K, V any](op *task.Op, spec *layout.Spec, key serde.Serde[K], value serde.Serde[V]) *Rows[K, V] {
	return task.Shared(op.Task, "store "+spec.Name, func() *Rows[K, V] {
		own, topic := op.NewOp(spec.Node, "store "+spec.Name), spec.Changelog(op.ApplicationID)
		r := &Rows[K, V]{
			Part: op.Stores[spec.Name], Format: spec.NewFormat(), op: own, spec: spec,
			Keys: task.NewCoder(own, key, topic, true), Values: task.NewCoder(own, value, topic, false),
		}
		layout.ExpireBy(r.Format, func() *int64 { return op.StoreWatermark(spec.Name, nil) })
		if op.CacheBytes > 0 && !spec.NoCache {
			r.cache = &cache[K, V]{rows: r, key: []byte{}, immutable: codec.Immutable[V]()}
			op.AddCache(spec.Node, r.cache)
		}
		if spec.TTL > 0 {
			r.startExpiry()
		}
		return r
	})
}

// Forward sends each change to next: at once, or with a cache, the last for each key at a flush.
func (r *Rows[K, V]) Forward(next task.Sink[K, Change[V]], sendOld bool) {
	if r.next, r.sendOld = next, sendOld; r.cache != nil {
		r.op.Buffers(r.spec.Node)
	}
}

// Cached reports whether writes are held in a cache.
func (r *Rows[K, V]) Cached() bool { return r.cache != nil }

// Get reads a row. The value is the caller's own.
func (r *Rows[K, V]) Get(key []byte, asOf int64) Row[V] {
	row := r.get(key, asOf)
	if r.spec.TTL > 0 && asOf < layout.Forwarded && row.Time+r.spec.TTL <= asOf {
		return Row[V]{} // It is kept only for readers that are further behind.
	}
	return row
}

func (r *Rows[K, V]) get(key []byte, asOf int64) Row[V] {
	if r.cache != nil {
		if e := r.cache.load(key); !e.dirty || asOf != layout.Forwarded {
			return r.cache.read(e, false)
		}
	}
	return r.stored(key, asOf)
}

// Put writes a row, or deletes it if it is not Found. The value stays the caller's. It reports
// false if the value could not be encoded.
func (r *Rows[K, V]) Put(k K, key []byte, row Row[V]) bool {
	if r.cache != nil {
		return r.cache.write(r.cache.entry(key), row, false)
	}
	data, ok := r.encode(row)
	if ok {
		r.writeThrough(k, key, row, data)
	}
	return ok
}

// Slot is a row that was read in order to be replaced.
type Slot[V any] struct {
	Row[V]
	entry *entry[V]
}

// Load reads a row for an aggregate. The caller may change the value in place, and must then
// either Save it or report a failure to the error policy, keeping no reference to it.
func (r *Rows[K, V]) Load(key []byte) Slot[V] {
	if r.cache == nil {
		return Slot[V]{Row: r.stored(key, layout.Latest)}
	}
	e := r.cache.load(key)
	return Slot[V]{r.cache.read(e, true), e}
}

// Outlived reports whether a row of that time has expired for the writer of a later record, though
// it is still there. That is so if it is kept only for the task's other inputs, or for readers that
// are further behind. Records that race each other say nothing of what is yet to come.
func (r *Rows[K, V]) Outlived(rowTime, now int64) bool {
	return r.spec.TTL > 0 && now-rowTime >= r.spec.TTL && !r.op.Races(r.spec.Node)
}

// Save writes a slot from Load back, as Put does, but takes over its value.
func (r *Rows[K, V]) Save(k K, key []byte, s Slot[V]) {
	if s.entry == nil {
		r.Put(k, key, s.Row)
	} else {
		r.cache.write(s.entry, s.Row, true)
	}
}

// Scan flushes the cache, and yields the rows in a range. It ends early if the task fails.
func (r *Rows[K, V]) Scan(q layout.Range) iter.Seq2[K, Row[V]] {
	return func(yield func(K, Row[V]) bool) {
		r.Flush()
		for e := range r.Format.Scan(r.Part, q) {
			k, keyOK := r.Keys.Stored(e.Key)
			v, valueOK := r.Values.Stored(e.Value)
			if !keyOK || !valueOK || !yield(k, Row[V]{v, e.Time, true}) {
				return
			}
		}
		r.op.Check(r.Part.Err())
	}
}

// Flush writes the cache's changes to the partition and forwards them.
func (r *Rows[K, V]) Flush() {
	if r.cache != nil {
		r.cache.Flush()
	}
}

// Forget drops a key from the cache, unwritten changes included, for a caller that expires it.
func (r *Rows[K, V]) Forget(key []byte) {
	if r.cache != nil {
		r.cache.forget(key)
	}
}

func (r *Rows[K, V]) stored(key []byte, asOf int64) Row[V] {
	data, time, found := r.Format.Get(r.Part, key, asOf)
	if !r.op.Check(r.Part.Err()) || !found {
		return Row[V]{}
	}
	v, ok := r.Values.Stored(data)
	return Row[V]{v, time, ok}
}

// encode returns a row's bytes, nil for a delete. A failure goes to the error policy.
func (r *Rows[K, V]) encode(row Row[V]) ([]byte, bool) {
	if !row.Found {
		return nil, true
	}
	return r.Values.Bytes(row.Value)
}

func (r *Rows[K, V]) writeThrough(k K, key []byte, row Row[V], data []byte) {
	var old Row[V]
	if r.sendOld {
		old = r.stored(key, layout.Latest)
	}
	if r.write(key, data, row.Time) && r.next != nil {
		r.forward(k, row, data, old)
	}
}

func (r *Rows[K, V]) forward(k K, row Row[V], data []byte, old Row[V]) {
	versions, versioned := r.Format.(*layout.Versions)
	c := Change[V]{New: row.Value, HasNew: data != nil, Old: old.Value, HasOld: old.Found, Stale: versioned && versions.Stale}
	r.next(k, c, task.Meta{Time: row.Time})
}

func (r *Rows[K, V]) write(key, data []byte, time int64) bool {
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
