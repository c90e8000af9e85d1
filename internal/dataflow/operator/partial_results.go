package operator

import (
	"unsafe"

	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// partialResults fold records into a partial result for each key, in memory that counts as the task's cache.
// Their owner takes them out at each flush.
type partialResults struct {
	op     *task.Op
	values *task.RefCoder
	fold   Fold
	index  keyList
	// list is by the index's numbers. Entries past its end keep their variables for later use.
	list          []partial
	bytes, writes int64
	draft         Ref
}

// partialKeyBytes is a key's share of the index, beside its own bytes.
const partialKeyBytes = 32

type partial struct {
	value Ref
	// time is the latest of its records', origin is the last of them, and write says when that came.
	time   int64
	origin task.Bookmark
	write  int64
}

func newPartialResults(op *task.Op, values *task.RefCoder, fold Fold) partialResults {
	return partialResults{op: op, values: values, fold: fold, draft: values.New()}
}

// add folds a record into the partial of key, and reports whether it could.
func (c *partialResults) add(key []byte, k, v Ref, time int64) (ok bool) {
	i, found := c.index.find(key)
	switch {
	case !found:
		i, ok = c.begin(k, v, key)
	case c.values.Immutable:
		value := c.list[i].value
		ok = c.op.Try(func() error { return c.fold(k, v, value, true) })
	default:
		ok = c.grow(k, v, c.list[i].value)
	}
	if ok {
		p := &c.list[i]
		c.writes++
		p.time, p.write = max(p.time, time), c.writes
		c.op.Mark(&p.origin)
	}
	return ok
}

// begin makes a key's partial, and returns its number.
func (c *partialResults) begin(k, v Ref, key []byte) (int, bool) {
	c.values.Clear(c.draft)
	// A first value is the record's own, which other operators may see too.
	if !c.try(k, v, c.draft, false) || (!c.values.Immutable && !c.clone(c.draft, c.draft)) {
		return 0, false
	}
	c.op.Touch() // A timer's records move no offset.
	i := c.index.add(key)
	if i == len(c.list) {
		c.list = append(c.list, partial{value: c.values.New()})
	}
	c.values.Copy(c.list[i].value, c.draft)
	size := 2*int(unsafe.Sizeof(partial{})) + int(c.values.Reflect.Size()) + partialKeyBytes + len(key)
	if !c.values.Flat {
		size += c.op.InputSize()
	}
	c.charge(int64(size))
	return i, true
}

// grow folds into a value that can be changed in place.
func (c *partialResults) grow(k, v, value Ref) (ok bool) {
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

func (c *partialResults) try(k, v, value Ref, found bool) bool {
	return c.op.Try(func() error { return c.fold(k, v, value, found) })
}

// clone makes a copy that shares no memory with the original.
func (c *partialResults) clone(to, from Ref) bool {
	data, ok := c.values.Bytes(from)
	return ok && c.values.Stored(data, to)
}

func (c *partialResults) charge(n int64) {
	c.bytes += n
	c.op.Charge(n)
}

// held returns the partials, by their keys' numbers.
func (c *partialResults) held() []partial { return c.list[:len(c.index.ends)] }

// reset drops the partials, and reports whether there were any.
func (c *partialResults) reset() bool {
	held := c.held()
	for i, p := range held {
		c.values.Clear(p.value)
		held[i] = partial{value: p.value}
	}
	c.index.reset()
	c.charge(-c.bytes)
	return len(held) > 0
}

// Shrink implements task.Cache. The flush before it has left nothing to free.
func (c *partialResults) Shrink() {}
