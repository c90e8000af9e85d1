package operator

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// maxLeaf bounds what an insertion moves.
const maxLeaf = 128

// windowSpan is a window that has a row.
type windowSpan struct {
	position int64
	// extra is a session's start, or the time of a sliding window's latest record.
	extra int64
}

func compareSpans(a, b windowSpan) int {
	return cmp.Or(cmp.Compare(a.position, b.position), cmp.Compare(a.extra, b.extra))
}

// spanList is a set of spans, in the store's order. Most keys have few, which take one slice.
type spanList struct {
	// The leaves are those of earlier, and then last. Only an empty list has an empty one.
	earlier [][]windowSpan
	last    []windowSpan
}

func (l *spanList) leaf(n int) *[]windowSpan {
	if n == len(l.earlier) {
		return &l.last
	}
	return &l.earlier[n]
}

// seek returns the leaf and the index of the first span that is not before s, or else the end of the last leaf.
func (l *spanList) seek(s windowSpan) (n, i int) {
	if n = len(l.earlier); n > 0 && compareSpans(l.last[0], s) >= 0 {
		n = sort.Search(n, func(n int) bool { return compareSpans(l.earlier[n][len(l.earlier[n])-1], s) >= 0 })
	}
	leaf := *l.leaf(n)
	for end := len(leaf); i < end; {
		if mid := (i + end) / 2; leaf[mid].position < s.position || (leaf[mid].position == s.position && leaf[mid].extra < s.extra) {
			i = mid + 1
		} else {
			end = mid
		}
	}
	return n, i
}

// notBefore returns the first span that is not before s.
func (l *spanList) notBefore(s windowSpan) (windowSpan, bool) {
	if n, i := l.seek(s); i < len(*l.leaf(n)) {
		return (*l.leaf(n))[i], true
	}
	return windowSpan{}, false
}

// from returns the first span at or past a position.
func (l *spanList) from(position int64) (windowSpan, bool) {
	return l.notBefore(windowSpan{position, math.MinInt64})
}

// after returns the span that follows s.
func (l *spanList) after(s windowSpan) (windowSpan, bool) {
	if s.extra == math.MaxInt64 {
		return windowSpan{}, false
	}
	return l.notBefore(windowSpan{s.position, s.extra + 1})
}

// before returns the last span below a position.
func (l *spanList) before(position int64) (windowSpan, bool) {
	switch n, i := l.seek(windowSpan{position, math.MinInt64}); {
	case i > 0:
		return (*l.leaf(n))[i-1], true
	case n > 0:
		return l.earlier[n-1][len(l.earlier[n-1])-1], true
	}
	return windowSpan{}, false
}

func (l *spanList) has(s windowSpan) bool {
	found, ok := l.notBefore(s)
	return ok && found == s
}

// add reports whether s is new.
func (l *spanList) add(s windowSpan) bool {
	n, i := l.seek(s)
	leaf := l.leaf(n)
	if i < len(*leaf) && (*leaf)[i] == s {
		return false
	}
	if *leaf = slices.Insert(*leaf, i, s); len(*leaf) > maxLeaf {
		lower := slices.Clone((*leaf)[:maxLeaf/2])
		*leaf = slices.Clone((*leaf)[maxLeaf/2:])
		l.earlier = slices.Insert(l.earlier, n, lower)
	}
	return true
}

// set is add for a list with one span at each position, and replaces the one that is there.
func (l *spanList) set(s windowSpan) bool {
	n, i := l.seek(windowSpan{s.position, math.MinInt64})
	if leaf := *l.leaf(n); i < len(leaf) && leaf[i].position == s.position {
		leaf[i] = s
		return false
	}
	return l.add(s)
}

// remove reports whether s was there.
func (l *spanList) remove(s windowSpan) bool {
	n, i := l.seek(s)
	leaf := l.leaf(n)
	if i == len(*leaf) || (*leaf)[i] != s {
		return false
	}
	if *leaf = slices.Delete(*leaf, i, i+1); len(*leaf) == 0 && len(l.earlier) > 0 {
		if n == len(l.earlier) {
			n, l.last = n-1, l.earlier[n-1]
		}
		l.earlier = slices.Delete(l.earlier, n, n+1)
	}
	return true
}

// trim removes the spans below a position, and counts them.
func (l *spanList) trim(position int64) (removed int) {
	n, i := l.seek(windowSpan{position, math.MinInt64})
	for _, leaf := range l.earlier[:n] {
		removed += len(leaf)
	}
	*l.leaf(n) = slices.Delete(*l.leaf(n), 0, i)
	l.earlier = slices.Delete(l.earlier, 0, n)
	return removed + i
}
