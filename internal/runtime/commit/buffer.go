package commit

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/freshet-go/freshet/internal/base/record"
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
	encoder
	bytes int64
}

// Bytes is the room that the records it was given have taken.
func (b *Buffer) Bytes() int64 {
	if b == nil {
		return 0
	}
	return b.bytes
}

// Add copies records in.
func (b *Buffer) Add(records []record.Outgoing) error {
	for i := range records {
		r := &records[i]
		size := encodedSize(r)
		if n := len(b.blocks); n == 0 || cap(b.blocks[n-1])-len(b.blocks[n-1]) < size {
			if err := b.grow(size); err != nil {
				return err
			}
		}
		last := &b.blocks[len(b.blocks)-1]
		*last = (*last)[:len(*last)+size]
		b.encode((*last)[len(*last)-size:], r)
		b.bytes += int64(size)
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

// drain hands on the records in order, a few at a time, and frees their memory as it goes.
func (b *Buffer) drain(send func([]record.Outgoing) error) error {
	defer b.Release()
	scratch := scratches.Get().(*[sendRecords]record.Outgoing)
	defer scratches.Put(scratch)
	used := 0
	defer func() { clear(scratch[:used]) }()
	d := decoder{routes: b.routes}
	sendBlock := func(block []byte) (err error) {
		for d.rest = block; err == nil && len(d.rest) > 0; {
			n := 0
			for d.headers = d.headers[:0]; n < sendRecords && len(d.rest) > 0; n++ {
				d.next(&scratch[n])
			}
			err, used = send(scratch[:n]), max(used, n)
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
