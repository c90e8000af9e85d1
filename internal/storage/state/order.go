package state

import (
	"bytes"
	"slices"
)

const (
	leafSize = 256
	bulkSize = 64 // fewer new entries than this are inserted one by one
)

// order lists a layer's entries by key. It is a B+ tree of height two, which suffices for what
// fits in memory, and takes either single entries or a whole sorted run cheaply.
type order struct {
	leaves [][]ref // none is empty
	free   [][]ref
	count  int
	recent int // the leaf of the last insert: neighbouring keys tend to come together
}

// place is a position in an order. Past the last entry it is {len(leaves), 0}.
type place struct{ leaf, index int }

func (o *order) reset() {
	o.free = append(o.free, o.leaves...)
	o.leaves, o.count = o.leaves[:0], 0
}

func (o *order) newLeaf() []ref {
	if last := len(o.free) - 1; last >= 0 {
		leaf := o.free[last]
		o.free = o.free[:last]
		return leaf[:0]
	}
	return make([]ref, 0, leafSize)
}

func (o *order) at(p place) ref { return o.leaves[p.leaf][p.index] }

// seek returns the place of the first entry that is not below key.
func (o *order) seek(l *layer, key []byte) place {
	endsBelow := func(i int) bool {
		leaf := o.leaves[i]
		return bytes.Compare(l.key(leaf[len(leaf)-1]), key) < 0
	}
	lo, hi := 0, len(o.leaves)
	if r := o.recent; r < hi {
		switch {
		case endsBelow(r):
			lo = r + 1
		case r == 0 || endsBelow(r-1):
			lo, hi = r, r
		default:
			hi = r - 1
		}
	}
	for lo < hi {
		if mid := (lo + hi) / 2; endsBelow(mid) {
			lo = mid + 1
		} else {
			hi = mid
		}
	}
	if lo == len(o.leaves) {
		return place{leaf: lo}
	}
	leaf := o.leaves[lo]
	i, j := 0, len(leaf)-1
	for i < j {
		if mid := (i + j) / 2; bytes.Compare(l.key(leaf[mid]), key) < 0 {
			i = mid + 1
		} else {
			j = mid
		}
	}
	return place{lo, i}
}

func (o *order) next(p place) place {
	if p.index+1 < len(o.leaves[p.leaf]) {
		return place{p.leaf, p.index + 1}
	}
	return place{leaf: p.leaf + 1}
}

// prev steps to leaf -1 from the first entry.
func (o *order) prev(p place) place {
	switch {
	case p.index > 0:
		return place{p.leaf, p.index - 1}
	case p.leaf == 0:
		return place{leaf: -1}
	}
	return place{p.leaf - 1, len(o.leaves[p.leaf-1]) - 1}
}

// add takes in entries whose keys it does not hold yet, and may overwrite the slice.
func (o *order) add(l *layer, refs []ref) {
	if len(refs) < bulkSize || len(refs) < o.count/2 {
		for _, r := range refs {
			o.insert(l, r)
		}
		return
	}
	for _, leaf := range o.leaves {
		refs = append(refs, leaf...)
	}
	o.reset()
	sortRefs(l, refs)
	for run := range slices.Chunk(refs, leafSize) {
		o.leaves = append(o.leaves, append(o.newLeaf(), run...))
	}
	o.count = len(refs)
}

func (o *order) insert(l *layer, r ref) {
	o.count++
	p := o.seek(l, l.key(r))
	if p.leaf == len(o.leaves) {
		if p.leaf == 0 || len(o.leaves[p.leaf-1]) == leafSize {
			o.leaves = append(o.leaves, o.newLeaf())
		}
		p.leaf = len(o.leaves) - 1
		p.index = len(o.leaves[p.leaf])
	}
	if leaf := o.leaves[p.leaf]; len(leaf) == leafSize {
		const half = leafSize / 2
		o.leaves[p.leaf] = leaf[:half]
		o.leaves = slices.Insert(o.leaves, p.leaf+1, append(o.newLeaf(), leaf[half:]...))
		if p.index > half {
			p = place{p.leaf + 1, p.index - half}
		}
	}
	o.leaves[p.leaf] = slices.Insert(o.leaves[p.leaf], p.index, r)
	o.recent = p.leaf
}

// remove takes out the entries within s, and reports each.
func (o *order) remove(l *layer, s span, removed func(ref)) {
	for p := o.seek(l, s.from); p.leaf < len(o.leaves); p.index = 0 {
		leaf, end := o.leaves[p.leaf], p.index
		for ; end < len(leaf) && below(l.key(leaf[end]), s.to); end++ {
			removed(leaf[end])
		}
		o.count -= end - p.index
		if rest := slices.Delete(leaf, p.index, end); len(rest) > 0 {
			o.leaves[p.leaf] = rest
			p.leaf++
		} else {
			o.free = append(o.free, rest)
			o.leaves = slices.Delete(o.leaves, p.leaf, p.leaf+1)
		}
		if end < len(leaf) {
			return
		}
	}
}
