package layout

import (
	"math/bits"
	"unsafe"
)

const minRingSize = 16

// joinRef says where one of a join's records is.
type joinRef struct {
	hash         uint64
	time, number int64
	previous     int64 // the place of the last ref before it in its bucket, plus one
}

// joinRing is a queue of refs that can be searched by hash. Places only ever grow, and a bucket's
// chain ends at the first place that has left the queue, so leaving costs nothing.
type joinRing struct {
	refs       []joinRef // by place, modulo its length, which is a power of two
	buckets    []int64   // the place of the newest ref, plus one
	head, tail int64
}

func (r *joinRing) len() int { return int(r.tail - r.head) }

func (r *joinRing) bytes() int64 { return int64(len(r.refs)) * int64(unsafe.Sizeof(joinRef{})+8) }

func (r *joinRing) at(place int64) *joinRef { return &r.refs[place&int64(len(r.refs)-1)] }

func (r *joinRing) oldest() joinRef { return *r.at(r.head) }

func (r *joinRing) pop() { r.head++ }

func (r *joinRing) push(ref joinRef) {
	if r.len() == len(r.refs) {
		r.resize(max(minRingSize, 2*len(r.refs)))
	}
	bucket := &r.buckets[ref.hash&uint64(len(r.buckets)-1)]
	ref.previous = *bucket
	*r.at(r.tail) = ref
	r.tail++
	*bucket = r.tail
}

// fit frees the memory that the queue has outgrown.
func (r *joinRing) fit() {
	if size := max(minRingSize, 1<<bits.Len(uint(r.len()))); size < len(r.refs) {
		r.resize(size)
	}
}

func (r *joinRing) resize(size int) {
	old := *r
	*r = joinRing{refs: make([]joinRef, size), buckets: make([]int64, size)}
	for place := old.head; place < old.tail; place++ {
		r.push(*old.at(place))
	}
}

// find appends the refs with that hash and a time in [from, to], newest first.
func (r *joinRing) find(dst []joinRef, hash uint64, from, to int64) []joinRef {
	if r.len() == 0 {
		return dst
	}
	for next := r.buckets[hash&uint64(len(r.buckets)-1)]; next > r.head; {
		ref := r.at(next - 1)
		if ref.hash == hash && from <= ref.time && ref.time <= to {
			dst = append(dst, *ref)
		}
		next = ref.previous
	}
	return dst
}
