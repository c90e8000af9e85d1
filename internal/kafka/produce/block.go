package produce

import (
	"math/bits"
	"sync"
)

// Blocks are reused in sizes that are powers of two, up to that of a default broker's largest batch.
const smallestBlock, largestBlock = 1 << 8, 1 << 20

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

// free gives the block up for reuse. It may be nil.
func (b *block) free() {
	if b != nil && cap(b.bytes) <= largestBlock {
		b.bytes = b.bytes[:0]
		blockPools[bits.Len(uint(cap(b.bytes)-1))].Put(b)
	}
}
