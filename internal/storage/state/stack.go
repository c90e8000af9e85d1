package state

import (
	"bytes"
	"iter"
	"slices"
	"sort"
)

// stack is layers that no longer change, newest first. Any goroutine may read it.
type stack []*layer

// push returns a new stack with l on top, or s itself if l is nil.
func (s stack) push(l *layer) stack {
	if l == nil {
		return s
	}
	return append(stack{l}, s...)
}

func (s stack) bytes() (n int64) {
	for _, l := range s {
		n += l.bytes()
	}
	return n
}

// get is that of the newest layer that has the last word on key.
func (s stack) get(key []byte, hash uint64) (value []byte, ok, decided bool) {
	for _, l := range s {
		if value, ok, decided = l.get(key, hash); decided {
			break
		}
	}
	return value, ok, decided
}

// spans returns the ranges that any layer has deleted.
func (s stack) spans() (all spans) {
	for _, l := range s {
		for _, gone := range l.spans {
			all = all.add(gone)
		}
	}
	return all
}

func (s stack) covers(key []byte) bool {
	return slices.ContainsFunc(s, func(l *layer) bool { return len(l.spans) > 0 && l.spans.covering(key) != nil })
}

// entries yields each key from a bound on, in order, with its newest value, which is nil for a tombstone.
// It leaves out those that a newer layer's span has deleted, so all are newer than all spans.
func (s stack) entries(from []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		var queue mergeQueue
		for age, l := range s {
			l.sort()
			queue.add(mergeHead{layer: l, age: age, place: l.order.seek(l, from)})
		}
		var last []byte
		for len(queue) > 0 {
			h := queue[len(queue)-1]
			queue = queue[:len(queue)-1]
			if (last == nil || !bytes.Equal(h.key, last)) && !s[:h.age].covers(h.key) {
				value, _ := h.layer.value(h.layer.order.at(h.place))
				if !yield(h.key, value) {
					return
				}
			}
			last, h.place = h.key, h.layer.order.next(h.place)
			queue.add(h)
		}
	}
}

// firstFrom returns the first key of entries, or nil.
func (s stack) firstFrom(from []byte) []byte {
	for key := range s.entries(from) {
		return key
	}
	return nil
}

// mergeHead is where a merge is in one layer of a stack.
type mergeHead struct {
	layer *layer
	age   int
	place place
	key   []byte
}

// mergeQueue has the next head last: that of the least key, and of the newest layer among equals.
type mergeQueue []mergeHead

// add drops a head that is past its layer's end.
func (q *mergeQueue) add(h mergeHead) {
	leaves := h.layer.order.leaves
	if h.place.leaf == len(leaves) {
		return
	}
	if h.place.index == 0 {
		h.layer.prefetch(leaves[h.place.leaf])
	}
	h.key = h.layer.key(h.layer.order.at(h.place))
	heads := *q
	i := sort.Search(len(heads), func(i int) bool {
		order := bytes.Compare(heads[i].key, h.key)
		return order < 0 || order == 0 && heads[i].age < h.age
	})
	*q = slices.Insert(heads, i, h)
}
