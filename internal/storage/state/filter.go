package state

import (
	"bytes"
	"math/bits"
	"slices"
	"sync/atomic"
)

const (
	filterBlockBytes = 32
	keysPerBlock     = 20 // about 13 bits a key, for 0.4% false positives
	minSegmentBytes  = 4 << 10
	// The false positives of all segments add up, so small ones that will stay are filled only half.
	smallSegmentBytes = 64 << 10
	learnAfter        = 1024 // fruitless disk reads before the filter starts to learn old keys
	learnStep         = 512  // old keys learnt at each fruitless read after that
)

// budget is memory that all partitions of a DB share.
type budget struct {
	limit int64
	used  atomic.Int64
}

// take grants up to n bytes, and at most a quarter of what is left, so that latecomers get some.
func (b *budget) take(n int64) int64 {
	n = max(min(n, (b.limit-b.used.Load())/4), 0) &^ (filterBlockBytes - 1)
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
	// The hashes of the latest keys wait here, and then enter the last segment together, so that
	// their cache misses overlap.
	waiting [32]uint64
	waiters int
}

// segment is a Bloom filter that keeps all bits of a key in one block, for one cache miss a lookup.
type segment struct {
	blocks      []filterBlock
	room        int    // keys until it counts as full
	first, last []byte // bounds of its keys
	epoch       int64  // of its latest key
}

type filterBlock struct{ a, b, c, d uint64 }

// bitsOf returns the bits that a key sets in its block: two in each word.
func bitsOf(hash uint64) filterBlock {
	h := hash * 0x9e3779b97f4a7c15 // apart from the bits that choose the block
	return filterBlock{1<<(h>>16&63) | 1<<(h>>22&63), 1<<(h>>28&63) | 1<<(h>>34&63), 1<<(h>>40&63) | 1<<(h>>46&63), 1<<(h>>52&63) | 1<<(h>>58)}
}

// lacks is 0 if x has all the bits of y, and else 1.
func (x *filterBlock) lacks(y filterBlock) int {
	return int(min(y.a&^x.a|y.b&^x.b|y.c&^x.c|y.d&^x.d, 1))
}

func (s *segment) block(hash uint64) *filterBlock {
	i, _ := bits.Mul64(hash, uint64(len(s.blocks)))
	return &s.blocks[i]
}

func (s *segment) bytes() int64 { return filterBlockBytes * int64(len(s.blocks)) }

func (f *filter) knows(key []byte) bool { return !f.partial || bytes.Compare(key, f.frontier) < 0 }

func (f *filter) mayHold(key []byte, hash uint64) bool {
	wanted, lacking := bitsOf(hash), 1
	for _, s := range f.segments {
		lacking &= s.block(hash).lacks(wanted) // no branch, so that the cache misses overlap
	}
	return lacking == 0 || slices.Contains(f.waiting[:f.waiters], hash) || !f.knows(key)
}

// settle sets the bits of the waiting keys.
func (f *filter) settle() {
	for _, hash := range f.waiting[:f.waiters] {
		s := f.segments[len(f.segments)-1]
		x, y := s.block(hash), bitsOf(hash)
		s.room -= x.lacks(y)
		*x = filterBlock{x.a | y.a, x.b | y.b, x.c | y.c, x.d | y.d}
	}
	f.waiters = 0
}

func (f *filter) add(key []byte, hash uint64) {
	if f.waiters == len(f.waiting) {
		f.settle()
	}
	if n := len(f.segments); n == 0 || (f.waiters == 0 && f.segments[n-1].room <= 0) {
		f.grow(key)
	}
	f.waiting[f.waiters] = hash
	f.waiters++
	s := f.segments[len(f.segments)-1]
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
	n := f.budget.take(max(want, minSegmentBytes))
	if len(f.segments) == 0 && n < 64 {
		f.budget.used.Add(64 - n)
		n = 64
	}
	if n < held/8 {
		// A small segment would soon be full and then pass everything. Overfill the last instead.
		f.budget.used.Add(-n)
		last := f.segments[len(f.segments)-1]
		last.room = len(last.blocks) * keysPerBlock / 5
		return
	}
	s := &segment{blocks: make([]filterBlock, n/filterBlockBytes), first: bytes.Clone(key), last: bytes.Clone(key)}
	if s.room = len(s.blocks) * keysPerBlock; n <= smallSegmentBytes && !f.expiring {
		s.room /= 2
	}
	f.segments = append(f.segments, s)
}

func (f *filter) bytes() (n int64) {
	for _, s := range f.segments {
		n += s.bytes()
	}
	return n
}

// expire forgets the segments whose keys all fell to ranges that were deleted in the given epoch.
func (f *filter) expire(gone spans, epoch int64) {
	f.settle()
	f.segments = slices.DeleteFunc(f.segments, func(s *segment) bool {
		cover := gone.covering(s.first)
		if s.epoch >= epoch || cover == nil || !below(s.last, cover.to) {
			return false
		}
		f.budget.used.Add(-s.bytes())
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
