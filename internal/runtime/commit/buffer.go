package commit

import (
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
)

// A buffer's blocks double in size, so that a quiet task holds little.
const firstBlock, fullBlock = 1 << 10, 64 << 10

var fullBlocks = sync.Pool{New: func() any { return new([fullBlock]byte) }}

// Buffers makes the buffers of one instance, which share a limit.
type Buffers struct {
	// MemoryBytes is how much they may hold together. Commits normally keep them below it; what one
	// record sends beyond it goes to a temporary file in Dir.
	MemoryBytes int64
	Dir         string
	used        atomic.Int64
}

// New returns an empty buffer.
func (b *Buffers) New() *Buffer { return &Buffer{shared: b} }

// Buffer holds a task's output until its commit, in a compact form. One goroutine uses it at a time.
type Buffer struct {
	shared *Buffers
	spill  spillFile // has the oldest blocks, if any
	blocks [][]byte
	topics []string
	index  map[string]uint32 // into topics
	recent [2]uint32         // the last record's topic and origin
	bytes  int64
}

// Bytes is the room that the records it was given have taken.
func (b *Buffer) Bytes() int64 {
	if b == nil {
		return 0
	}
	return b.bytes
}

// recordOverhead is the most that a record takes besides its key, value and headers, and
// headerOverhead likewise for a header.
const (
	recordOverhead = 7*binary.MaxVarintLen32 + 2*binary.MaxVarintLen64
	headerOverhead = 2 * binary.MaxVarintLen32
)

// Add copies records in.
func (b *Buffer) Add(records []record.Outgoing) error {
	for i := range records {
		r := &records[i]
		size := recordOverhead + len(r.Key) + len(r.Value)
		for _, h := range r.Headers {
			size += headerOverhead + len(h.Key) + len(h.Value)
		}
		if n := len(b.blocks); n == 0 || cap(b.blocks[n-1])-len(b.blocks[n-1]) < size {
			if err := b.grow(size); err != nil {
				return err
			}
		}
		last := &b.blocks[len(b.blocks)-1]
		before := len(*last)
		*last = b.encode(*last, r)
		b.bytes += int64(len(*last) - before)
	}
	return nil
}

// grow starts a block with room for size bytes.
func (b *Buffer) grow(size int) error {
	if n := len(b.blocks); n > 0 {
		b.bytes += int64(cap(b.blocks[n-1]) - len(b.blocks[n-1]))
	}
	if b.bytes >= fullBlock && b.shared.used.Load() > b.shared.MemoryBytes {
		if err := b.spill.write(b.shared.Dir, b.blocks); err != nil {
			return err
		}
		b.freeBlocks()
	}
	var block []byte
	if size = max(size, int(min(b.bytes+firstBlock, fullBlock))); size > fullBlock/2 && size <= fullBlock {
		block = fullBlocks.Get().(*[fullBlock]byte)[:0]
	} else {
		block = make([]byte, 0, size)
	}
	b.blocks = append(b.blocks, block)
	b.shared.used.Add(int64(cap(block)))
	return nil
}

func (b *Buffer) encode(dst []byte, r *record.Outgoing) []byte {
	dst = binary.AppendUvarint(dst, b.topicNumber(r.Topic, &b.recent[0]))
	dst = binary.AppendVarint(dst, int64(r.Partition))
	dst = binary.LittleEndian.AppendUint64(dst, uint64(r.Time))
	dst = binary.AppendUvarint(dst, b.topicNumber(r.Origin.Topic, &b.recent[1]))
	dst = binary.AppendVarint(dst, int64(r.Origin.Partition))
	dst = binary.AppendVarint(dst, r.Origin.Offset)
	dst = appendNullable(appendNullable(dst, r.Key), r.Value)
	dst = binary.AppendUvarint(dst, uint64(len(r.Headers)))
	for _, h := range r.Headers {
		dst = append(binary.AppendUvarint(dst, uint64(len(h.Key)+1)), h.Key...)
		dst = appendNullable(dst, h.Value)
	}
	return dst
}

func appendNullable(dst, value []byte) []byte {
	if value == nil {
		return append(dst, 0)
	}
	return append(binary.AppendUvarint(dst, uint64(len(value)+1)), value...)
}

func (b *Buffer) topicNumber(name string, recent *uint32) uint64 {
	if int(*recent) >= len(b.topics) || b.topics[*recent] != name {
		n, known := b.index[name]
		if !known {
			if b.index == nil {
				b.index = map[string]uint32{}
			}
			n, b.topics = uint32(len(b.topics)), append(b.topics, name)
			b.index[name] = n
		}
		*recent = n
	}
	return uint64(*recent)
}

// drain hands on the records in order, a few at a time, and frees their memory as it goes.
func (b *Buffer) drain(send func([]record.Outgoing) error) error {
	defer b.Release()
	scratch := scratches.Get().(*[sendRecords]record.Outgoing)
	defer scratches.Put(scratch)
	d := decoder{topics: b.topics}
	sendBlock := func(block []byte) (err error) {
		for d.rest = block; err == nil && len(d.rest) > 0; {
			n := 0
			for d.headers = d.headers[:0]; n < sendRecords && len(d.rest) > 0; n++ {
				d.next(&scratch[n])
			}
			err = send(scratch[:n])
			clear(scratch[:n])
		}
		return err
	}
	if err := b.spill.read(sendBlock); err != nil {
		return err
	}
	for len(b.blocks) > 0 {
		if err := sendBlock(b.blocks[0]); err != nil {
			return err
		}
		b.free(b.blocks[0])
		b.blocks[0], b.blocks = nil, b.blocks[1:]
	}
	return nil
}

// Release drops what the buffer still holds. It may be repeated.
func (b *Buffer) Release() {
	if b != nil {
		b.freeBlocks()
		b.spill.close()
	}
}

func (b *Buffer) freeBlocks() {
	for _, block := range b.blocks {
		b.free(block)
	}
	b.blocks = slices.Delete(b.blocks, 0, len(b.blocks))
}

func (b *Buffer) free(block []byte) {
	if b.shared.used.Add(-int64(cap(block))); cap(block) == fullBlock {
		fullBlocks.Put((*[fullBlock]byte)(block[:fullBlock]))
	}
}

// decoder reads what encode wrote. The records point into the block.
type decoder struct {
	rest    []byte
	topics  []string
	headers []serde.Header
	keys    []string // of the last headers, which the next record's mostly repeat
}

func (d *decoder) next(r *record.Outgoing) {
	r.Topic, r.Partition = d.topics[d.unsigned()], int32(d.signed())
	r.Time, d.rest = int64(binary.LittleEndian.Uint64(d.rest)), d.rest[8:]
	r.Origin.Topic, r.Origin.Partition, r.Origin.Offset = d.topics[d.unsigned()], int32(d.signed()), d.signed()
	r.Key, r.Value = d.nullable(), d.nullable()
	first := len(d.headers)
	for i := range int(d.unsigned()) {
		if i == len(d.keys) {
			d.keys = append(d.keys, "")
		}
		if key := d.nullable(); d.keys[i] != string(key) {
			d.keys[i] = string(key)
		}
		d.headers = append(d.headers, serde.Header{Key: d.keys[i], Value: d.nullable()})
		r.Headers = d.headers[first:]
	}
}

func (d *decoder) unsigned() uint64 {
	value, n := binary.Uvarint(d.rest)
	d.rest = d.rest[n:]
	return value
}

func (d *decoder) signed() int64 {
	value, n := binary.Varint(d.rest)
	d.rest = d.rest[n:]
	return value
}

func (d *decoder) nullable() (value []byte) {
	if n := d.unsigned(); n > 0 {
		value, d.rest = d.rest[:n-1:n-1], d.rest[n-1:]
	}
	return value
}
