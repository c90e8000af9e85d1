package state

import (
	"math/bits"
	"slices"
)

const (
	blockShift = 13 // bits of a ref that hold the offset, in units of four bytes
	blockBytes = 4 << blockShift
	largeBytes = blockBytes / 4 // anything larger gets a block of its own
	firstBytes = 1 << 10        // blocks double in size, so that a quiet partition holds little
	// maxPendingBytes keeps every ref of an arena within 32 bits, with room to spare.
	maxPendingBytes = 2 << 30
)

// ref is a place in an arena. It holds no pointer, so indexes cost the garbage collector nothing.
type ref uint32

// arena hands out bytes that never move, and takes them all back at once.
type arena struct {
	blocks  [][]byte
	free    [][]byte // the next is last
	current int      // the block being filled
	left    int      // its unused bytes
	size    int64
}

func align(n int) int { return (n + 3) &^ 3 }

// alloc returns n bytes of any content, and never nil.
func (a *arena) alloc(n int) (ref, []byte) {
	if n > largeBytes {
		b := make([]byte, align(n))
		a.blocks = append(a.blocks, b)
		a.size += int64(n)
		return ref(len(a.blocks)-1) << blockShift, b[:n:n]
	}
	if align(n) >= a.left {
		a.nextBlock(n)
	}
	block := a.blocks[a.current]
	offset := len(block) - a.left
	a.left -= align(n)
	a.size += int64(align(n))
	return ref(a.current<<blockShift | offset>>2), block[offset : offset+n : offset+n]
}

// nextBlock starts a block with room for more than n bytes.
func (a *arena) nextBlock(n int) {
	a.size += int64(a.left)
	var block []byte
	if last := len(a.free) - 1; last >= 0 {
		block, a.free = a.free[last], a.free[:last]
	}
	if len(block) <= align(n) {
		size := firstBytes
		for size < blockBytes && (int64(size) < a.size || size <= align(n)) {
			size *= 2
		}
		block = make([]byte, size)
	}
	a.current, a.left, a.blocks = len(a.blocks), len(block), append(a.blocks, block)
}

// at returns the bytes from r to the end of its block.
func (a *arena) at(r ref) []byte { return a.blocks[r>>blockShift][r&(1<<blockShift-1)<<2:] }

// clone copies b, and keeps nil and empty apart.
func (a *arena) clone(b []byte) []byte {
	if b == nil {
		return nil
	}
	_, dst := a.alloc(len(b))
	copy(dst, b)
	return dst
}

// reset keeps for reuse as many blocks as were just in use.
func (a *arena) reset() {
	clear(a.free[:cap(a.free)])
	a.free = a.free[:0]
	for _, b := range slices.Backward(a.blocks) {
		if len(b) <= blockBytes && bits.OnesCount(uint(len(b))) == 1 {
			a.free = append(a.free, b)
		}
	}
	clear(a.blocks)
	a.blocks, a.left, a.size = a.blocks[:0], 0, 0
}
