package operator

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// paneBuffer stands before the cache of hopping windows. It folds a record once, into the partial of its
// key's pane, and merges each pane into its windows before anything reads or flushes them.
type paneBuffer struct {
	partialResults
	w     *windowWriter
	merge Fold
	order []int32
}

// usesPanes reports whether panes give what folding into each window does, for less. A mutable partial
// would have to be copied for each window, and a failure that shows only in a merge could not be skipped.
func usesPanes(w *windowWriter, input WindowInput) bool {
	values := w.rows.Values
	return input.Merge != nil && w.shape.Overlaps() && w.rows.Cached() &&
		values.Immutable && !values.Optional && (input.Blind || !w.op.MaySkip())
}

func newPaneBuffer(w *windowWriter, merge Fold) *paneBuffer {
	b := &paneBuffer{partialResults: newPartialResults(w.op, w.rows.Values, w.fold), w: w, merge: merge}
	w.rows.Drain = func() { b.Flush() }
	w.op.AddCache(w.op.Node, b)
	return b
}

// addHopping lists a pane under the key of its first open window, and the start of its last.
func (b *paneBuffer) addHopping(v Ref, t int64) bool {
	w := b.w
	first, last, open := w.openHops(t)
	if !open {
		return false
	}
	if !w.blind {
		w.setWindow(w.hops.pane)
	}
	w.key = binary.BigEndian.AppendUint64(w.keyOf(first, 0), uint64(last))
	if b.add(w.key, w.typed, v, t) {
		w.wrote(first)
		w.wrote(last)
	}
	return true
}

// Deferred implements task.Deferrer. At worst, no two panes share a window.
func (b *paneBuffer) Deferred() (all, fresh int64) {
	return b.bytes * (b.w.shape.Size / b.w.shape.Advance), b.bytes
}

// Flush implements task.Cache. It goes in the order of the last writes, which the cache's results keep.
func (b *paneBuffer) Flush() bool {
	w, held := b.w, b.held()
	if len(held) == 0 {
		return false
	}
	b.order = b.order[:0]
	for i := range held {
		b.order = append(b.order, int32(i))
	}
	slices.SortFunc(b.order, func(i, j int32) int { return cmp.Compare(held[i].write, held[j].write) })
	for _, i := range b.order {
		p, id := &held[i], b.index.key(int(i))
		key := id[:len(id)-8]
		if !w.blind && !w.rows.Keys.Stored(key, w.typed) {
			break
		}
		w.key, w.inner = append(w.key[:0], key...), len(key)-w.shape.KeyBytes()
		w.hops.moveTo(w.shape, p.time)
		w.op.Combined(p.origin, func() { w.foldHops(b.merge, p.value, p.time, w.shape.Position(key)) })
	}
	return b.reset()
}
