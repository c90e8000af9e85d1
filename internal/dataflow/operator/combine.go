package operator

import (
	"unsafe"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// Combine folds each key's records into one partial result, and forwards those when the task's
// caches are flushed, which is at every commit at the latest. So it needs no store.
func Combine[K, V, A any](op *task.Op, keys *task.Coder[K], values *task.Coder[A], fold Fold[K, V, A], next task.Sink[K, A]) task.Sink[K, V] {
	c := &combiner[K, V, A]{op: op, keys: keys, fold: fold, next: next, nulls: NullsOf[A]()}
	if !codec.Immutable[A]() {
		c.values = values
	}
	op.AddCache(op.Node, c)
	op.Buffers(op.Node)
	return c.add
}

type combiner[K, V, A any] struct {
	op       *task.Op
	keys     *task.Coder[K]
	values   *task.Coder[A] // set if a value must be copied to be kept
	nulls    Nulls[A]
	fold     Fold[K, V, A]
	next     task.Sink[K, A]
	index    keyList
	partials []partial[A]
	bytes    int64
}

// combineKeyBytes is a key's share of the index, beside its own bytes.
const combineKeyBytes = 32

type partial[A any] struct {
	value  A
	time   int64
	origin task.Bookmark
}

func (c *combiner[K, V, A]) add(k K, v V, m task.Meta) {
	if DropsNull(c.op, m) {
		return
	}
	key, ok := c.keys.Bytes(k)
	if !ok {
		return
	}
	var value A
	i, found := c.index.find(key)
	if found {
		value = c.partials[i].value
	}
	if found && c.op.MaySkip() {
		value, ok = c.own(value) // A fold that fails and is skipped must leave the partial whole.
	}
	if !ok || !c.op.Try(func() (err error) { value, err = c.fold(k, v, value, found); return err }) {
		return
	}
	if !found {
		// A first value is the record's own, which other operators may see too.
		if value, ok = c.own(value); !ok {
			return
		}
		c.op.Touch() // A timer's records move no offset.
		i, c.partials = c.index.add(key), append(c.partials, partial[A]{})
		c.charge(2*int64(unsafe.Sizeof(c.partials[i])) + combineKeyBytes + int64(len(key)+c.op.InputSize()))
	} else if c.values != nil {
		c.charge(int64(c.op.InputSize()))
	}
	p := &c.partials[i]
	p.value, p.time = value, max(p.time, m.Time)
	c.op.Mark(&p.origin)
}

// own returns a copy of v that shares no memory with it.
func (c *combiner[K, V, A]) own(v A) (A, bool) {
	if c.values == nil {
		return v, true
	}
	data, ok := c.values.Bytes(v)
	if !ok {
		return v, false
	}
	return c.values.Stored(data)
}

func (c *combiner[K, V, A]) charge(n int64) {
	c.bytes += n
	c.op.Charge(n)
}

// Flush implements task.Cache.
func (c *combiner[K, V, A]) Flush() bool {
	held := len(c.partials) > 0
	for i, p := range c.partials {
		if k, ok := c.keys.Stored(c.index.key(i)); ok {
			c.op.Combined(p.origin, func() { c.next(k, p.value, task.Meta{Time: p.time, NullValue: c.nulls.Is(p.value)}) })
		}
	}
	c.index.reset()
	clear(c.partials)
	c.partials = c.partials[:0]
	c.charge(-c.bytes)
	return held
}

// Shrink implements task.Cache. Flush has left nothing to free.
func (c *combiner[K, V, A]) Shrink() {}
