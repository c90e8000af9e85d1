package state

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/edsrzf/mmap-go"
)

// A shard is an index and then a ring of rows. The index has buckets of one cache line, whose
// slots are 0, or a tag from the row's hash above the row's place in the ring. A row is three
// uvarints (owner, key length, value length), the key and the value.
const (
	shardBytes  = 1 << placeBits
	placeBits   = 20
	indexBytes  = shardBytes / 8
	bucketBytes = 64
	slotBytes   = 4
	// maxRowBytes keeps one row from pushing out many.
	maxRowBytes = 16 << 10
)

// rowCache keeps single rows of all partitions, at about ten bytes beyond their own. For scattered
// reads it holds far more useful rows than Pebble's cache of whole blocks would.
//
// Its memory is mapped outside Go's heap, where the collector would set as much again aside for
// garbage, and is resident only once used. No slice of it is handed out.
type rowCache struct {
	size   int64
	owners atomic.Uint64
	used   atomic.Int64

	mu     sync.RWMutex // for mapping and unmapping
	memory mmap.MMap
	shards []shard // set before the first owner is handed out
	closed bool
}

// shard evicts its rows in the order in which they came.
type shard struct {
	mu          sync.Mutex
	index, ring []byte // nil once closed
	// The next row goes to head. The rows of the ring's previous lap lie in [tail, end).
	head, tail, end int
	reached         int // the most of the ring that has been used
}

// newOwner returns a name under which there are no rows, or 0 if there is no cache. An owner
// discards its rows by taking a new name.
func (c *rowCache) newOwner() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	count := int(c.size / shardBytes)
	if c.closed || count <= 0 {
		return 0
	}
	if c.shards == nil {
		memory, err := mmap.MapRegion(nil, count*shardBytes, mmap.COPY, mmap.ANON, 0)
		if err != nil {
			return 0 // reads go to the disk instead
		}
		c.memory, c.shards = memory, make([]shard, count)
		// The indexes lie together, since all of them are soon in use, and the rings only in time.
		indexes, rings := memory[:count*indexBytes], memory[count*indexBytes:]
		const ringBytes = shardBytes - indexBytes
		for i := range c.shards {
			c.shards[i].index, c.shards[i].ring = indexes[i*indexBytes:][:indexBytes], rings[i*ringBytes:][:ringBytes]
		}
		c.used.Store(int64(len(indexes)))
	}
	return c.owners.Add(1)
}

func (c *rowCache) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for i := range c.shards {
		s := &c.shards[i]
		s.mu.Lock()
		s.index, s.ring = nil, nil
		s.mu.Unlock()
	}
	if c.used.Store(0); c.memory == nil {
		return nil
	}
	return c.memory.Unmap()
}

// rowID names a row, and says where it belongs.
type rowID struct {
	owner uint64
	key   []byte
	hash  uint64 // of both
}

func newRowID(owner uint64, key []byte, keyHash uint64) rowID {
	return rowID{owner, key, keyHash ^ owner*0x9e3779b97f4a7c15}
}

// tag is never 0, and leaves the bits of a place clear.
func (id rowID) tag() uint32 { return max(uint32(id.hash)>>placeBits, 1) << placeBits }

func (c *rowCache) shardOf(id rowID) *shard {
	i, _ := bits.Mul64(id.hash, uint64(len(c.shards)))
	return &c.shards[i]
}

func (s *shard) bucket(id rowID) []byte {
	return s.index[id.hash%(indexBytes/bucketBytes)*bucketBytes:][:bucketBytes]
}

// prefetch touches the rows' buckets in a loop so tight that their cache misses overlap. It takes no
// shard's lock, since what it reads does not matter.
//
//go:noinline
func (c *rowCache) prefetch(ids []rowID) (sum byte) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.closed {
		return 0
	}
	for _, id := range ids {
		sum += c.shardOf(id).bucket(id)[0]
	}
	return sum
}

// get appends a row's value to dst.
func (c *rowCache) get(id rowID, dst []byte) ([]byte, bool) {
	s := c.shardOf(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	slot, value := s.find(id)
	return append(dst, value...), slot != nil
}

// forget removes a row, if it is there.
func (c *rowCache) forget(id rowID) {
	s := c.shardOf(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	slot, _ := s.find(id)
	clear(slot)
}

// put replaces a row. One that is too large is forgotten.
func (c *rowCache) put(id rowID, value []byte) {
	s := c.shardOf(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	slot, old := s.find(id)
	if slot != nil && len(old) == len(value) {
		copy(old, value)
		return
	}
	if clear(slot); s.ring == nil || len(id.key)+len(value) > maxRowBytes {
		return
	}
	var buf [3 * binary.MaxVarintLen64]byte
	header := binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(buf[:0], id.owner), uint64(len(id.key))), uint64(len(value)))
	place := s.makeRoom(len(header) + len(id.key) + len(value))
	row := s.ring[place:]
	row = row[copy(row, header):]
	copy(row[copy(row, id.key):], value)
	binary.LittleEndian.PutUint32(s.vacancy(id), id.tag()|uint32(place))
	if s.head > s.reached {
		const step = 32 << 10 // so that the shared count is rarely touched
		c.used.Add(step)
		s.reached += step
	}
}

// find returns a row's slot and value, or nils.
func (s *shard) find(id rowID) (slot, value []byte) {
	if s.index == nil {
		return nil, nil
	}
	tag := id.tag()
	for b := s.bucket(id); len(b) > 0; b = b[slotBytes:] {
		if place := binary.LittleEndian.Uint32(b) ^ tag; place < shardBytes {
			if owner, key, value, _ := s.row(int(place)); owner == id.owner && bytes.Equal(key, id.key) {
				return b[:slotBytes], value
			}
		}
	}
	return nil, nil
}

// vacancy returns a free slot in the row's bucket, or else that of the oldest row there.
func (s *shard) vacancy(id rowID) (slot []byte) {
	soonest := shardBytes
	for b := s.bucket(id); len(b) > 0; b = b[slotBytes:] {
		held := binary.LittleEndian.Uint32(b)
		if held == 0 {
			return b
		}
		if ahead := (int(held) - s.head) & (shardBytes - 1); ahead < soonest {
			soonest, slot = ahead, b
		}
	}
	return slot
}

func (s *shard) row(place int) (owner uint64, key, value []byte, end int) {
	var fields [3]uint64
	for i := range fields {
		v, n := binary.Uvarint(s.ring[place:])
		fields[i], place = v, place+n
	}
	middle := place + int(fields[1])
	end = middle + int(fields[2])
	return fields[0], s.ring[place:middle], s.ring[middle:end], end
}

// makeRoom returns the place of n bytes that no slot points into.
func (s *shard) makeRoom(n int) (place int) {
	if s.head+n > len(s.ring) {
		s.evictBefore(s.end)
		s.head, s.tail, s.end = 0, 0, s.head
	}
	place, s.head = s.head, s.head+n
	s.evictBefore(s.head)
	return place
}

func (s *shard) evictBefore(limit int) {
	for s.tail < min(limit, s.end) {
		owner, key, _, next := s.row(s.tail)
		id := newRowID(owner, key, hashKey(key))
		held := id.tag() | uint32(s.tail)
		for b := s.bucket(id); len(b) > 0; b = b[slotBytes:] {
			if binary.LittleEndian.Uint32(b) == held {
				clear(b[:slotBytes])
				break
			}
		}
		s.tail = next
	}
}
