package operator

import (
	"unsafe"

	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// Combine folds each key's records into one partial result, and forwards those when the task's
// caches are flushed, which is at every commit at the latest. So it needs no store.
func Combine(op *task.Op, keys, values *task.RefCoder, fold Fold, next RefSink) RefSink {
	c := &combiner{op: op, keys: keys, values: values, fold: fold, next: next, key: keys.New(), draft: values.New()}
	op.AddCache(op.Node, c)
	op.Buffers(op.Node)
	return c.add
}

type combiner struct {
	op           *task.Op
	keys, values *task.RefCoder
	fold         Fold
	next         RefSink
	index        keyList
	// partials are by the index's numbers. Those past its end keep their variables for later use.
	partials   []partial
	bytes      int64
	key, draft Ref
}

// combineKeyBytes is a key's share of the index, beside its own bytes.
const combineKeyBytes = 32

type partial struct {
	value  Ref
	time   int64
	origin task.Bookmark
}

func (c *combiner) add(k, v Ref, m task.Meta) {
	if DropsNull(c.op, m) {
		return
	}
	key, ok := c.keys.Bytes(k)
	if !ok {
		return
	}
	i, found := c.index.find(key)
	switch {
	case !found:
		i, ok = c.begin(k, v, key)
	case c.values.Immutable:
		value := c.partials[i].value
		ok = c.op.Try(func() error { return c.fold(k, v, value, true) })
	default:
		ok = c.grow(k, v, c.partials[i].value)
	}
	if ok {
		p := &c.partials[i]
		p.time = max(p.time, m.Time)
		c.op.Mark(&p.origin)
	}
}

// begin makes a key's partial, and returns its number.
func (c *combiner) begin(k, v Ref, key []byte) (int, bool) {
	c.values.Clear(c.draft)
	// A first value is the record's own, which other operators may see too.
	if !c.try(k, v, c.draft, false) || (!c.values.Immutable && !c.clone(c.draft, c.draft)) {
		return 0, false
	}
	c.op.Touch() // A timer's records move no offset.
	i := c.index.add(key)
	if i == len(c.partials) {
		c.partials = append(c.partials, partial{value: c.values.New()})
	}
	c.values.Copy(c.partials[i].value, c.draft)
	c.charge(2*int64(unsafe.Sizeof(partial{})) + int64(c.values.Reflect.Size()) + combineKeyBytes + int64(len(key)+c.op.InputSize()))
	return i, true
}

// grow folds into a value that can be changed in place.
func (c *combiner) grow(k, v, value Ref) (ok bool) {
	switch {
	case !c.op.MaySkip():
		ok = c.try(k, v, value, true)
	// A fold that fails and is skipped must leave the partial whole.
	case c.clone(c.draft, value) && c.try(k, v, c.draft, true):
		c.values.Copy(value, c.draft)
		ok = true
	}
	if ok {
		c.charge(int64(c.op.InputSize()))
	}
	return ok
}

func (c *combiner) try(k, v, value Ref, found bool) bool {
	return c.op.Try(func() error { return c.fold(k, v, value, found) })
}

// clone makes a copy that shares no memory with the original.
func (c *combiner) clone(to, from Ref) bool {
	data, ok := c.values.Bytes(from)
	return ok && c.values.Stored(data, to)
}

func (c *combiner) charge(n int64) {
	c.bytes += n
	c.op.Charge(n)
}

// Deferred implements task.Deferrer.
func (c *combiner) Deferred() (all, fresh int64) { return c.bytes, c.bytes }

// Flush implements task.Cache.
func (c *combiner) Flush() bool {
	held := len(c.index.ends)
	for i, p := range c.partials[:held] {
		if c.keys.Stored(c.index.key(i), c.key) {
			c.op.Combined(p.origin, func() { c.next(c.key, p.value, task.Meta{Time: p.time, NullValue: c.values.IsNull(p.value)}) })
		}
		c.values.Clear(p.value)
		c.partials[i] = partial{value: p.value}
	}
	c.index.reset()
	c.charge(-c.bytes)
	return held > 0
}

// Shrink implements task.Cache. Flush has left nothing to free.
func (c *combiner) Shrink() {}
