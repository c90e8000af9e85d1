package state

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"iter"
	"math"
	"math/bits"
	"sync"
)

// An entry in a layer's arena is three little-endian uint32s (key length, value length, the
// value's ref) and then the key. Its first value follows it directly.
const (
	entryHeader = 12
	// Two value lengths have special meanings.
	deleted = math.MaxUint32     // a tombstone
	cleared = math.MaxUint32 - 1 // under one of the layer's spans, and not in its order

	minSlots = 64
	// entryOverhead is an entry's share of the hash table, the order and the sort's scratch space.
	entryOverhead = 32
)

var hashSeed = maphash.MakeSeed()

func hashKey(key []byte) uint64 { return maphash.Bytes(hashSeed, key) }

// layer is a set of writes that hides whatever lies beneath it. Its entries are newer than its
// spans. Point reads use a hash table; keys are put in order only when something needs that.
type layer struct {
	arena arena
	slots []uint64 // open addressing: 32 bits of hash above the ref, or 0 if free
	count int
	spans spans
	scans int // running over this layer, which must not change under them; the owner's field

	orderMu  sync.Mutex // the owner and the committer may both want a sealed layer in order
	order    order
	unsorted []ref // entries that are not in order yet
}

func newLayer(expected int) *layer { return &layer{slots: make([]uint64, slotsFor(expected))} }

func slotsFor(entries int) int { return max(minSlots, 1<<bits.Len(uint(entries+entries/3))) }

func (l *layer) empty() bool { return l.count == 0 && len(l.spans) == 0 }

func (l *layer) bytes() int64 {
	return l.arena.size + int64(l.count+2*len(l.spans))*entryOverhead
}

func (l *layer) reset() {
	if want := slotsFor(l.count); len(l.slots) > 4*want {
		l.slots, l.unsorted, l.order = make([]uint64, want), nil, order{}
	} else {
		clear(l.slots)
	}
	l.arena.reset()
	l.order.reset()
	l.count, l.spans, l.unsorted = 0, nil, l.unsorted[:0]
}

// trim frees what only further writes would use. The layer must be in order.
func (l *layer) trim() {
	l.orderMu.Lock()
	defer l.orderMu.Unlock()
	l.arena.free, l.order.free, l.unsorted = nil, nil, nil
}

func (l *layer) key(r ref) []byte {
	e := l.arena.at(r)
	end := entryHeader + int(binary.LittleEndian.Uint32(e))
	return e[entryHeader:end:end]
}

// value is nil, and reports false, only for an entry that says that its key is gone.
func (l *layer) value(r ref) ([]byte, bool) {
	e := l.arena.at(r)
	n := binary.LittleEndian.Uint32(e[4:])
	if n >= cleared {
		return nil, false
	}
	return l.arena.at(ref(binary.LittleEndian.Uint32(e[8:])))[:n:n], true
}

// tag is never 0, which marks a free slot.
func tag(hash uint64) uint64 { return hash>>32 | 1<<31 }

// find returns the slot that holds key, or else the free one where it belongs.
func (l *layer) find(key []byte, hash uint64) *uint64 {
	t, mask := tag(hash), uint64(len(l.slots)-1)
	for i := t & mask; ; i = (i + 1) & mask {
		s := &l.slots[i]
		if *s == 0 || *s>>32 == t && bytes.Equal(l.key(ref(*s)), key) {
			return s
		}
	}
}

// get reports in decided whether this layer has the last word on key.
func (l *layer) get(key []byte, hash uint64) (value []byte, ok, decided bool) {
	if s := *l.find(key, hash); s != 0 {
		value, ok = l.value(ref(s))
		return value, ok, true
	}
	return nil, false, len(l.spans) > 0 && l.spans.covering(key) != nil
}

// set makes room for a value of n bytes, which the caller fills in. A negative n deletes the key.
func (l *layer) set(key []byte, hash uint64, n int) []byte {
	length := uint32(deleted)
	if n >= 0 {
		length = uint32(n)
	}
	n = max(n, 0)
	slot := l.find(key, hash)
	if *slot == 0 {
		return l.add(slot, key, hash, n, length)
	}
	r := ref(*slot)
	e := l.arena.at(r)
	old := binary.LittleEndian.Uint32(e[4:])
	binary.LittleEndian.PutUint32(e[4:], length)
	if old == cleared {
		l.unsorted = append(l.unsorted, r)
	}
	if n == 0 {
		return nil
	}
	if old < cleared && n <= align(int(old)) {
		return l.arena.at(ref(binary.LittleEndian.Uint32(e[8:])))[:n]
	}
	at, value := l.arena.alloc(n)
	binary.LittleEndian.PutUint32(e[8:], uint32(at))
	return value
}

func (l *layer) add(slot *uint64, key []byte, hash uint64, n int, length uint32) []byte {
	r, e := l.arena.alloc(entryHeader + len(key))
	at, value := l.arena.alloc(n)
	binary.LittleEndian.PutUint32(e, uint32(len(key)))
	binary.LittleEndian.PutUint32(e[4:], length)
	binary.LittleEndian.PutUint32(e[8:], uint32(at))
	copy(e[entryHeader:], key)
	*slot = tag(hash)<<32 | uint64(r)
	l.unsorted = append(l.unsorted, r)
	if l.count++; l.count*4 > len(l.slots)*3 {
		l.grow()
	}
	return value
}

func (l *layer) grow() {
	slots := make([]uint64, 2*len(l.slots))
	mask := uint64(len(slots) - 1)
	for _, s := range l.slots {
		if s == 0 {
			continue
		}
		i := s >> 32 & mask
		for slots[i] != 0 {
			i = (i + 1) & mask
		}
		slots[i] = s
	}
	l.slots = slots
}

// deleteRange takes ownership of the span's bounds.
func (l *layer) deleteRange(s span) {
	l.sort()
	l.order.remove(l, s, func(r ref) { binary.LittleEndian.PutUint32(l.arena.at(r)[4:], cleared) })
	l.spans = l.spans.add(s)
}

// sort brings the order up to date.
func (l *layer) sort() {
	l.orderMu.Lock()
	if len(l.unsorted) > 0 {
		l.order.add(l, l.unsorted)
		l.unsorted = l.unsorted[:0]
	}
	l.orderMu.Unlock()
}

// sorted visits the entries in key order.
func (l *layer) sorted() iter.Seq[ref] {
	return func(yield func(ref) bool) {
		l.sort()
		for _, leaf := range l.order.leaves {
			l.prefetch(leaf)
			for _, r := range leaf {
				if !yield(r) {
					return
				}
			}
		}
	}
}

// prefetch touches entries in a loop so tight that their cache misses overlap.
//
//go:noinline
func (l *layer) prefetch(refs []ref) (sum byte) { //nolint:unparam // Without a result, the loads would be optimised away.
	for _, r := range refs {
		e := l.arena.at(r)
		sum += e[0] + e[min(len(e)-1, 48)]
	}
	return sum
}

// lastKey returns the last of the entries' keys, or nil.
func (l *layer) lastKey() []byte {
	l.sort()
	leaves := l.order.leaves
	if len(leaves) == 0 {
		return nil
	}
	end := leaves[len(leaves)-1]
	return l.key(end[len(end)-1])
}

// absorb applies the writes of a newer layer.
func (l *layer) absorb(newer *layer) {
	for _, s := range newer.spans {
		l.deleteRange(s)
	}
	for r := range newer.sorted() {
		key := newer.key(r)
		if value, ok := newer.value(r); ok {
			copy(l.set(key, hashKey(key), len(value)), value)
		} else {
			l.set(key, hashKey(key), -1)
		}
	}
}
