package state

import (
	"bytes"
	"math/bits"
	"slices"
	"sync/atomic"
)

const (
	keysPerWord    = 5    // about 13 bits a key, for under 1% false positives
	minFilterWords = 512  // 4 KiB
	learnAfter     = 1024 // fruitless disk reads before the filter starts to learn old keys
	learnStep      = 512  // old keys learnt at each fruitless read after that
)

// budget is the memory that all filters of a DB share.
type budget struct {
	limit int64
	used  atomic.Int64
}

// take grants up to n bytes, and at most a quarter of what is left, so that latecomers get some.
func (b *budget) take(n int64) int64 {
	n = max(min(n, (b.limit-b.used.Load())/4), 0) &^ 7
	b.used.Add(n)
	return n
}

// filter knows, mostly, which keys a partition does not hold, and so spares the disk reads for
// new keys. It is a chain of Bloom filters that grows with the partition and shrinks as ranges
// expire. Once its budget is spent it only gets less selective. It belongs to the owner.
type filter struct {
	budget   *budget
	segments []*segment
	epoch    int64 // counts seals
	expiring bool  // whether the partition deletes ranges
	// A partition that was opened with data has keys that the filter never saw. It learns them in
	// order, a few at a time; until it has them all, it knows nothing from frontier on.
	partial  bool
	frontier []byte
	misses   int
}

// segment is a Bloom filter that keeps all bits of a key in one word, for one cache miss a lookup.
type segment struct {
	words       []uint64
	room        int    // keys until it counts as full
	first, last []byte // bounds of its keys
	epoch       int64  // of its latest key
}

func (s *segment) locate(hash uint64) (word *uint64, mask uint64) {
	i, _ := bits.Mul64(hash, uint64(len(s.words)))
	return &s.words[i], 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63) | 1<<(hash>>18&63) | 1<<(hash>>24&63)
}

func (f *filter) knows(key []byte) bool { return !f.partial || bytes.Compare(key, f.frontier) < 0 }

func (f *filter) mayHold(key []byte, hash uint64) bool {
	for _, s := range f.segments {
		if word, mask := s.locate(hash); *word&mask == mask {
			return true
		}
	}
	return !f.knows(key)
}

func (f *filter) add(key []byte, hash uint64) {
	if n := len(f.segments); n == 0 || f.segments[n-1].room <= 0 {
		f.grow(key)
	}
	s := f.segments[len(f.segments)-1]
	if word, mask := s.locate(hash); *word&mask != mask {
		*word |= mask
		s.room--
	}
	s.epoch = f.epoch
	if bytes.Compare(key, s.last) > 0 {
		s.last = append(s.last[:0], key...)
	} else if bytes.Compare(key, s.first) < 0 {
		s.first = append(s.first[:0], key...)
	}
}

func (f *filter) grow(key []byte) {
	held := f.bytes()
	want := 3 * held
	if f.expiring {
		want = held / 2 // a chain that loses its old segments must settle at some size
	}
	n := f.budget.take(max(want, 8*minFilterWords))
	if len(f.segments) == 0 && n < 64 {
		f.budget.used.Add(64 - n)
		n = 64
	}
	if n < held/8 {
		// A small segment would soon be full and then pass everything. Overfill the last instead.
		f.budget.used.Add(-n)
		last := f.segments[len(f.segments)-1]
		last.room = len(last.words)
		return
	}
	f.segments = append(f.segments, &segment{
		words: make([]uint64, n/8), room: int(n/8) * keysPerWord, first: bytes.Clone(key), last: bytes.Clone(key),
	})
}

func (f *filter) bytes() (n int64) {
	for _, s := range f.segments {
		n += 8 * int64(len(s.words))
	}
	return n
}

// expire forgets the segments whose keys all fell to ranges that were deleted in the given epoch.
func (f *filter) expire(gone spans, epoch int64) {
	f.segments = slices.DeleteFunc(f.segments, func(s *segment) bool {
		cover := gone.covering(s.first)
		if s.epoch >= epoch || cover == nil || !below(s.last, cover.to) {
			return false
		}
		f.budget.used.Add(-8 * int64(len(s.words)))
		return true
	})
}

// missed notes a disk read that found nothing, and pays towards avoiding the next ones.
func (f *filter) missed(c cursor, v *view) error {
	if !f.partial {
		return nil
	}
	if f.misses++; f.misses < learnAfter {
		return nil
	}
	defer c.finish()
	key, _, ok := c.start(v, f.frontier, nil, false)
	for n := 0; ok && n < learnStep; n++ {
		f.add(key, hashKey(key))
		key, _, ok = c.step()
	}
	if err := c.err(); err != nil {
		return err
	}
	f.partial, f.frontier = ok, append(f.frontier[:0], key...)
	return nil
}

// reset makes f the filter of an empty partition.
func (f *filter) reset() {
	f.budget.used.Add(-f.bytes())
	*f = filter{budget: f.budget}
}
