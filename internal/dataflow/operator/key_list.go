package operator

import "hash/maphash"

var keyListSeed = maphash.MakeSeed()

// keyList numbers distinct keys from 0. It keeps them side by side and holds no pointers, so a
// lookup seldom misses the processor's cache, and a new key allocates nothing.
type keyList struct {
	bytes []byte
	ends  []int
	slots []keyListSlot // linear probing; a power of two, at most half full
}

type keyListSlot struct {
	hash   uint32
	number uint32 // plus one; 0 if the slot is free
}

func (l *keyList) key(i int) []byte {
	start := 0
	if i > 0 {
		start = l.ends[i-1]
	}
	return l.bytes[start:l.ends[i]]
}

func (l *keyList) find(key []byte) (int, bool) {
	if len(l.ends) == 0 {
		return 0, false
	}
	hash, mask := uint32(maphash.Bytes(keyListSeed, key)), uint32(len(l.slots)-1)
	for i := hash & mask; l.slots[i].number != 0; i = (i + 1) & mask {
		if s := l.slots[i]; s.hash == hash && string(l.key(int(s.number-1))) == string(key) {
			return int(s.number - 1), true
		}
	}
	return 0, false
}

// add copies a key that is not listed, and returns its number.
func (l *keyList) add(key []byte) int {
	if l.bytes == nil {
		l.bytes = make([]byte, 0, 256) // An empty key must not read as null.
	}
	l.bytes = append(l.bytes, key...)
	l.ends = append(l.ends, len(l.bytes))
	if old := l.slots; 2*len(l.ends) > len(old) {
		l.slots = make([]keyListSlot, max(16, 2*len(old)))
		for _, s := range old {
			if s.number != 0 {
				l.place(s)
			}
		}
	}
	l.place(keyListSlot{uint32(maphash.Bytes(keyListSeed, key)), uint32(len(l.ends))})
	return len(l.ends) - 1
}

func (l *keyList) place(s keyListSlot) {
	mask := uint32(len(l.slots) - 1)
	i := s.hash & mask
	for l.slots[i].number != 0 {
		i = (i + 1) & mask
	}
	l.slots[i] = s
}

func (l *keyList) reset() {
	if len(l.ends) > 0 {
		clear(l.slots)
	}
	l.bytes, l.ends = l.bytes[:0], l.ends[:0]
}
