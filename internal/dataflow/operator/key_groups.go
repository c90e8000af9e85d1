package operator

import (
	"bytes"
	"iter"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

const (
	// A group's keys are listed once about listAfter have been deleted.
	listAfter = 64
	// maxLists bounds the lists, and maxListBytes each, in which a key takes listedKeyBytes beside its own.
	maxLists, maxListBytes, listedKeyBytes = 8, 32 << 10, 32
)

// keyGroups reads the keys of a store that share a prefix, such as a foreign key's subscriptions. A scan
// pays for each deleted key that it passes, so where keys come and go, those that are left are listed in memory.
type keyGroups struct {
	part *state.Partition
	// deleted counts, by a hash of the prefix.
	deleted [256]uint8
	lists   []*groupList // the last one used comes first
}

// groupList has, in order, all the store's keys that start with prefix and lie in [from, until).
type groupList struct {
	prefix, from, until []byte
	keys                [][]byte
	bytes               int
}

func (g *keyGroups) deletedUnder(prefix []byte) *uint8 {
	return &g.deleted[uint8(xxhash.Sum64(prefix))]
}

func (g *keyGroups) indexOf(prefix []byte) int {
	return slices.IndexFunc(g.lists, func(l *groupList) bool { return bytes.Equal(l.prefix, prefix) })
}

// changed follows the write or the deletion of a key that starts with prefix.
func (g *keyGroups) changed(prefix, key []byte, stored bool) {
	n := g.indexOf(prefix)
	if n < 0 {
		if !stored {
			count := g.deletedUnder(prefix)
			*count = min(*count+1, listAfter)
		}
		return
	}
	l := g.lists[n]
	switch i, listed := l.search(key); {
	case listed && !stored:
		l.keys, l.bytes = slices.Delete(l.keys, i, i+1), l.bytes-len(key)-listedKeyBytes
	case stored && !listed && bytes.Compare(key, l.from) >= 0 && before(key, l.until):
		l.insert(i, key)
	}
}

// before compares a key with an upper bound, where nil is none.
func before(key, bound []byte) bool { return bound == nil || bytes.Compare(key, bound) < 0 }

func (l *groupList) search(key []byte) (int, bool) {
	return slices.BinarySearchFunc(l.keys, key, bytes.Compare)
}

// insert makes room by ending the list sooner.
func (l *groupList) insert(i int, key []byte) {
	l.keys, l.bytes = slices.Insert(l.keys, i, bytes.Clone(key)), l.bytes+len(key)+listedKeyBytes
	for l.bytes > maxListBytes {
		last := len(l.keys) - 1
		l.until, l.keys = l.keys[last], l.keys[:last]
		l.bytes -= len(l.until) + listedKeyBytes
	}
}

// listOf returns the group's list, made to start at first or before it, or nil if the group needs none.
func (g *keyGroups) listOf(prefix, first []byte) *groupList {
	var l *groupList
	if n := g.indexOf(prefix); n >= 0 {
		l = g.lists[n]
		g.lists = slices.Delete(g.lists, n, n+1)
	} else if count := g.deletedUnder(prefix); *count == listAfter {
		l, *count = new(groupList), 0
	} else {
		return nil
	}
	g.lists = slices.Insert(g.lists[:min(len(g.lists), maxLists-1)], 0, l)
	if l.from == nil || (l.until != nil && bytes.Compare(first, l.until) > 0) {
		*l = groupList{prefix: bytes.Clone(prefix), from: bytes.Clone(first), until: bytes.Clone(first)}
	} else if bytes.Compare(first, l.from) < 0 {
		i := 0
		for key := range g.part.Scan(first, l.from, false) {
			if l.insert(i, key); i >= len(l.keys) {
				break
			}
			i++
		}
		l.from = bytes.Clone(first)
	}
	return l
}

// from yields a group's keys and their stored values, in order from first on. The loop must not write.
func (g *keyGroups) from(prefix, first []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, stored []byte) bool) {
		l, rest, end := g.listOf(prefix, first), first, layout.PrefixEnd(prefix)
		if l != nil {
			i, _ := l.search(first)
			for _, key := range l.keys[i:] {
				if stored, ok := g.part.Get(key); !ok || !yield(key, stored) {
					return
				}
			}
			if rest = l.until; bytes.Equal(rest, end) {
				return
			}
		}
		for key, stored := range g.part.Scan(rest, end, false) {
			if l != nil {
				n := len(l.keys)
				l.until = layout.Successor(key)
				if l.insert(n, key); len(l.keys) == n {
					l = nil // It is full.
				}
			}
			if !yield(key, stored) {
				return
			}
		}
		if l != nil {
			l.until = end
		}
	}
}
