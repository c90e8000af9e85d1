package produce

import (
	"math/bits"
	"sync"
)

// Blocks are reused in sizes that are powers of two, up to that of a default broker's largest batch.
const smallestBlock, largestBlock = 1 << 6, 1 << 20

var blockPools [bits.UintSize]sync.Pool

// block is memory for one batch.
type block struct{ bytes []byte }

// newBlock returns an empty block with room for size bytes.
func newBlock(size int) *block {
	if size > largestBlock {
		return &block{make([]byte, 0, size)}
	}
	class := bits.Len(uint(max(size, smallestBlock) - 1))
	if b, ok := blockPools[class].Get().(*block); ok {
		return b
	}
	return &block{make([]byte, 0, 1<<class)}
}

// blockOf returns a copy of data.
func blockOf(data []byte) *block {
	b := newBlock(len(data))
	b.bytes = append(b.bytes, data...)
	return b
}

// grow replaces the block with one that has room for size more bytes, and is twice as large if limit allows.
func (b *block) grow(size, limit int) *block {
	larger := newBlock(max(len(b.bytes)+size, min(2*cap(b.bytes), limit)))
	larger.bytes = append(larger.bytes, b.bytes...)
	b.free()
	return larger
}

// free gives the block up for reuse. It may be nil.
func (b *block) free() {
	if b != nil && cap(b.bytes) <= largestBlock {
		b.bytes = b.bytes[:0]
		blockPools[bits.Len(uint(cap(b.bytes)-1))].Put(b)
	}
}
