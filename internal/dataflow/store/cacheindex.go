package store

import (
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

const minIndexSlots = 16

var indexSeed = maphash.MakeSeed()

func indexHash(key []byte) uint32 { return uint32(maphash.Bytes(indexSeed, key)) }

// cacheIndex finds a cache's entries by key, with linear probing. A lookup touches one slot and
// the entry, where a map with string keys misses the processor's cache four times or more.
type cacheIndex struct {
	slots []indexSlot // a power of two, at most three quarters full
	count int
}

type indexSlot struct {
	entry *entry
	hash  uint32
}

func (x *cacheIndex) get(key []byte) *entry {
	if x.count == 0 {
		return nil
	}
	hash, mask := indexHash(key), uint32(len(x.slots)-1)
	for i := hash & mask; ; i = (i + 1) & mask {
		if s := x.slots[i]; s.entry == nil || (s.hash == hash && string(s.entry.key) == string(key)) {
			return s.entry
		}
	}
}

// add gives e a copy of a key that no entry has, and lists it.
func (x *cacheIndex) add(e *entry, key []byte) {
	if x.count++; x.count*4 > len(x.slots)*3 {
		x.rebuild(x.slots)
	}
	e.key = append(e.shortKey[:0], key...)
	x.place(indexSlot{e, indexHash(key)})
}

func (x *cacheIndex) place(s indexSlot) {
	mask := uint32(len(x.slots) - 1)
	i := s.hash & mask
	for x.slots[i].entry != nil {
		i = (i + 1) & mask
	}
	x.slots[i] = s
}

func (x *cacheIndex) rebuild(from []indexSlot) {
	x.slots = make([]indexSlot, max(minIndexSlots, 1<<bits.Len(uint(x.count+x.count/2))))
	for _, s := range from {
		if s.entry != nil {
			x.place(s)
		}
	}
}

// remove takes out a listed entry, and moves up those that had to probe past it.
func (x *cacheIndex) remove(e *entry) {
	mask := uint32(len(x.slots) - 1)
	hole := indexHash(e.key) & mask
	for ; x.slots[hole].entry != e; hole = (hole + 1) & mask {
		if x.slots[hole].entry == nil {
			panic("store: a cache entry was removed twice")
		}
	}
	for i := (hole + 1) & mask; x.slots[i].entry != nil; i = (i + 1) & mask {
		if (i-x.slots[i].hash)&mask >= (i-hole)&mask {
			x.slots[hole], hole = x.slots[i], i
		}
	}
	x.slots[hole] = indexSlot{}
	x.count--
}

// retain takes out the entries that keep refuses. It asks in a scattered order, since keeping the
// first so many in the order of their slots would crowd one end of the table.
func (x *cacheIndex) retain(keep func(*entry) bool) {
	const stride = 0x9e3779b1 // odd, so it comes to every slot
	before, mask, i := x.count, uint32(len(x.slots)-1), rand.Uint32()
	for range x.slots {
		i += stride
		if s := &x.slots[i&mask]; s.entry != nil && !keep(s.entry) {
			s.entry = nil
			x.count--
		}
	}
	if x.count < before {
		x.rebuild(x.slots)
	}
}
