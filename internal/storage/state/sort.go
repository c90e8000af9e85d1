package state

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"
)

// sortItem carries eight bytes of an entry's key, so that sorting seldom touches the arena.
type sortItem struct {
	word uint64
	ref  ref
}

var sortScratch = sync.Pool{New: func() any { return new([]sortItem) }}

// sortRefs sorts entries with distinct keys. It is an in-place radix sort from the first byte on,
// which passes over the long common prefixes of window and join keys at no cost.
func sortRefs(l *layer, refs []ref) {
	scratch, _ := sortScratch.Get().(*[]sortItem)
	items := slices.Grow((*scratch)[:0], len(refs))[:len(refs)]
	for i, r := range refs {
		items[i].ref = r
	}
	sortFrom(l, items, commonPrefix(l, refs))
	for i := range items {
		refs[i] = items[i].ref
	}
	*scratch = items
	sortScratch.Put(scratch)
}

// commonPrefix returns how many bytes all the keys start with. Here they are read in the order of
// the arena, which costs far less than another round of the sort.
func commonPrefix(l *layer, refs []ref) int {
	if len(refs) == 0 {
		return 0
	}
	prefix := l.key(refs[0])
	for i := 1; i < len(refs) && len(prefix) > 0; i++ {
		if key := l.key(refs[i]); !bytes.HasPrefix(key, prefix) {
			n := 0
			for n < len(key) && key[n] == prefix[n] {
				n++
			}
			prefix = prefix[:n]
		}
	}
	return len(prefix)
}

// sortFrom sorts items whose keys, padded with zeros, agree in their first depth bytes.
func sortFrom(l *layer, items []sortItem, depth int) {
	const maxDepth = 256 // bounds the recursion
	longest := 0
	for i := range items {
		key := l.key(items[i].ref)
		longest = max(longest, len(key))
		if len(key) >= depth+8 {
			items[i].word = binary.BigEndian.Uint64(key[depth:])
			continue
		}
		var padded [8]byte
		copy(padded[:], key[min(depth, len(key)):])
		items[i].word = binary.BigEndian.Uint64(padded[:])
	}
	if longest <= depth || depth >= maxDepth {
		slices.SortFunc(items, func(a, b sortItem) int { return bytes.Compare(l.key(a.ref), l.key(b.ref)) })
		return
	}
	sortWords(items)
	for i := 0; i < len(items); {
		j := i + 1
		for j < len(items) && items[j].word == items[i].word {
			j++
		}
		if j-i > 1 {
			sortFrom(l, items[i:j], depth+8)
		}
		i = j
	}
}

func sortWords(items []sortItem) {
	if len(items) <= 40 {
		insertionSort(items)
		return
	}
	var differing uint64
	for i := range items {
		differing |= items[i].word ^ items[0].word
	}
	if differing == 0 {
		return
	}
	shift := uint(max(bits.Len64(differing)-8, 0))
	var next, end [256]int32
	for i := range items {
		end[byte(items[i].word>>shift)]++
	}
	var total int32
	for b, n := range &end {
		next[b] = total
		total += n
		end[b] = total
	}
	for b := range next {
		for ; next[b] < end[b]; next[b]++ {
			item := items[next[b]]
			for home := byte(item.word >> shift); int(home) != b; home = byte(item.word >> shift) {
				item, items[next[home]] = items[next[home]], item
				next[home]++
			}
			items[next[b]] = item
		}
	}
	var start int32
	for _, stop := range &end {
		if stop-start > 1 {
			sortWords(items[start:stop])
		}
		start = stop
	}
}

func insertionSort(items []sortItem) {
	for i := 1; i < len(items); i++ {
		item, j := items[i], i
		for ; j > 0 && items[j-1].word > item.word; j-- {
			items[j] = items[j-1]
		}
		items[j] = item
	}
}
