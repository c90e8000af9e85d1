package layout

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/tidwall/btree"
)

const (
	minRingSize = 16
	// maxMisses is how many refs a search may pass over before their chain is sorted.
	maxMisses = 32
	// sortedRefBytes is a ref's share of a tree whose nodes are half full.
	sortedRefBytes = 2 * int64(unsafe.Sizeof(joinRef{}))
)

// A link is a place plus one, or one of these.
const (
	toSorted = -1 // the chain's older refs are in the tree
	isSorted = -2 // the ref itself is
)

// joinRef says where one of a join's records is.
type joinRef struct {
	hash         uint64
	time, number int64
	previous     int64 // a link to the last ref before it in its bucket
}

func (a joinRef) less(b joinRef) bool {
	if a.hash != b.hash {
		return a.hash < b.hash
	}
	return a.time < b.time || (a.time == b.time && a.number < b.number)
}

// joinRing is a queue of refs that can be searched by hash. Places only ever grow, and a bucket's
// chain ends at the first place that has left the queue, so leaving costs nothing. A chain is in the
// order of arrival, so a busy key's is moved to a tree, which can be searched by time.
type joinRing struct {
	refs       []joinRef // by place, modulo its length, which is a power of two
	buckets    []int64   // a link to the newest ref
	head, tail int64
	sorted     *btree.BTreeG[joinRef] // nil until a chain is sorted
}

func (r *joinRing) len() int { return int(r.tail - r.head) }

func (r *joinRing) bytes() int64 {
	n := int64(len(r.refs)) * int64(unsafe.Sizeof(joinRef{})+8)
	if r.sorted != nil {
		n += int64(r.sorted.Len()) * sortedRefBytes
	}
	return n
}

func (r *joinRing) at(place int64) *joinRef { return &r.refs[place&int64(len(r.refs)-1)] }

func (r *joinRing) oldest() joinRef { return *r.at(r.head) }

func (r *joinRing) pop() {
	if ref := r.at(r.head); ref.previous == isSorted {
		r.sorted.Delete(*ref)
	}
	r.head++
}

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

// find appends up to limit refs with that hash and a time in [from, to], in no order.
func (r *joinRing) find(dst []joinRef, hash uint64, from, to int64, limit int) []joinRef {
	if r.len() == 0 {
		return dst
	}
	bucket := &r.buckets[hash&uint64(len(r.buckets)-1)]
	next, misses := *bucket, 0
	for next > r.head && limit > 0 {
		ref := r.at(next - 1)
		if ref.hash == hash && from <= ref.time && ref.time <= to {
			dst, limit = append(dst, *ref), limit-1
		} else {
			misses++
		}
		next = ref.previous
	}
	if next == toSorted && limit > 0 {
		r.sorted.Ascend(joinRef{hash: hash, time: from, number: math.MinInt64}, func(ref joinRef) bool {
			if ref.hash != hash || ref.time > to {
				return false
			}
			dst, limit = append(dst, ref), limit-1
			return limit > 0
		})
	}
	if misses > maxMisses {
		r.sort(bucket)
	}
	return dst
}

// sort moves a bucket's chain to the tree.
func (r *joinRing) sort(bucket *int64) {
	if r.sorted == nil {
		r.sorted = btree.NewBTreeGOptions(joinRef.less, btree.Options{NoLocks: true})
	}
	for next := *bucket; next > r.head; {
		ref := r.at(next - 1)
		next, ref.previous = ref.previous, isSorted
		r.sorted.Set(*ref)
	}
	*bucket = toSorted
}
