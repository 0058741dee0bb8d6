package memplan

import (
	"fmt"
	"math"
	"unsafe"
)

// A Block is memory that grows on demand. It starts empty.
type Block interface {
	// Bytes returns all of the memory, or nil if the block only counts. Ask again
	// after any resize or commit: other regions may share the block.
	Bytes() []byte
	// Size returns the capacity in bytes.
	Size() int64
	// Resize makes room for n bytes. If the block is large enough, nothing happens.
	// Otherwise it changes to new memory of exactly n bytes, and its contents are lost.
	Resize(n int64) (changed bool, err error)
	// Attach drops the block's memory for a buffer of the caller's, even a smaller
	// one. The block uses it until it is freed or outgrows it.
	Attach(buffer []byte) error
	// Free drops the memory. The block can be resized again.
	Free()
}

// An Allocator makes an empty block for a NUMA node, or for [AnyNode].
type Allocator func(node int) Block

// AnyNode is the node of a block that may lie anywhere.
const AnyNode = -1

// Alignment is the alignment in bytes of a [Heap] block's memory.
const Alignment = 64

// maxHeapBlock is more than any tensor needs, and less than makes Go panic.
const maxHeapBlock = min(1<<40, math.MaxInt-Alignment)

// Heap is the [Allocator] of real memory from Go's heap, up to 1 TiB a block.
// It ignores the node.
func Heap(node int) Block { return new(heapBlock) }

type heapBlock struct{ data []byte }

func (b *heapBlock) Bytes() []byte { return b.data }
func (b *heapBlock) Size() int64   { return int64(len(b.data)) }
func (b *heapBlock) Free()         { b.data = nil }

func (b *heapBlock) Attach(buffer []byte) error {
	b.data = buffer
	return nil
}

func (b *heapBlock) Resize(n int64) (bool, error) {
	if n <= b.Size() {
		return false, checkSize(n)
	}
	if n > maxHeapBlock {
		return false, fmt.Errorf("cannot allocate %d bytes: the limit for one block is %d", n, int64(maxHeapBlock))
	}
	b.data = nil // a collection that the allocation sets off may take the old memory
	raw := make([]byte, n+Alignment-1)
	skip := int64(-uintptr(unsafe.Pointer(&raw[0])) % Alignment)
	b.data = raw[skip : skip+n : skip+n]
	return true, nil
}

// Counting is the [Allocator] of blocks that keep their size but hold no memory.
func Counting(node int) Block { return new(countingBlock) }

type countingBlock struct{ size int64 }

func (b *countingBlock) Bytes() []byte { return nil }
func (b *countingBlock) Size() int64   { return b.size }
func (b *countingBlock) Free()         { b.size = 0 }

func (b *countingBlock) Attach(buffer []byte) error {
	b.size = int64(len(buffer))
	return nil
}

func (b *countingBlock) Resize(n int64) (bool, error) {
	if n <= b.size {
		return false, checkSize(n)
	}
	b.size = n
	return true, nil
}

func checkSize(n int64) error {
	if n < 0 {
		return fmt.Errorf("size %d is negative", n)
	}
	return nil
}

// A proxy stands between one region and a block that it shares, and remembers
// the most that this region asked for.
type proxy struct {
	Block
	highWater int64
}

func (p *proxy) Resize(n int64) (bool, error) {
	changed, err := p.Block.Resize(n)
	if err == nil {
		p.highWater = max(p.highWater, n)
	}
	return changed, err
}

func (p *proxy) Attach(buffer []byte) error {
	err := p.Block.Attach(buffer)
	if err == nil {
		p.highWater = max(p.highWater, int64(len(buffer)))
	}
	return err
}

func (p *proxy) Free() {
	p.Block.Free()
	p.highWater = 0
}

// NewScratchpads returns a stream's scratchpads, indexed by NUMA node: at least
// one. A scratchpad is the temporary space of whichever kernel is running, so
// its size is the largest request so far. A nil allocator means [Heap].
func NewScratchpads(nodes int, allocator Allocator) []Block {
	pads := make([]Block, max(nodes, 1))
	for node := range pads {
		pads[node] = allocator.block(node)
	}
	return pads
}

func (a Allocator) block(node int) Block {
	if a == nil {
		return Heap(node)
	}
	return a(node)
}
