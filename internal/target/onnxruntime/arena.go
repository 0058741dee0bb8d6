package onnxruntime

import (
	"cmp"
	"slices"

	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/stats"
)

const mib = 1 << 20

// The defaults of onnxruntime's BFCArena.
const (
	firstRegionBytes    = 1 * mib
	regrownRegionBytes  = 2 * mib    // the next region's size after the arena has been shrunk
	maxDoubledBytes     = 1024 * mib // regions stop doubling here, unless a request needs more
	maxWastedBytes      = 128 * mib  // a chunk that would waste this much is split, even if the request is most of it
	bytesPerTableByte   = 32         // each region has a table of 8 bytes for every 256, which is written at once
	gapBetweenAddresses = alignment  // keeps the chunks of different regions from being joined
)

// An allocator is where a session's runs get their memory: its arena, or else the C library.
type allocator interface {
	allocate(size int64) span
	free(span)
	// footprint returns what the allocator keeps resident now.
	footprint() footprint
	clone() allocator
}

// A footprint is resident memory, by where glibc finds it.
type footprint struct {
	mapped int64 // requests too large for the heap, which get fresh pages
	heaped int64 // the others, which can reuse what loading freed
}

func (f footprint) total() int64 { return f.mapped + f.heaped }

// maxHeapRequest is the highest that glibc raises its threshold for mapping a request on its own.
const maxHeapRequest = 32 * mib

// add counts bytes that became resident, or ceased to be, within a request of the given size.
func (f *footprint) add(bytes, request int64) {
	if request >= maxHeapRequest {
		f.mapped += bytes
	} else {
		f.heaped += bytes
	}
}

// An arena follows onnxruntime's BFCArena: best fit with coalescing, in regions that double in size.
type arena struct {
	regions  []arenaRegion // by address
	chunks   *freeList
	nextSize int64
	nextAt   int64
	resident footprint
}

// An arenaRegion is what the arena asks of the C library at one time.
type arenaRegion struct {
	span
	// touched is how far requests have reached. Regions are not cleared, so the rest is not resident.
	touched int64
}

func newArena() *arena { return &arena{chunks: newFreeList(), nextSize: firstRegionBytes} }

func (a *arena) allocate(size int64) span {
	if size == 0 {
		return span{}
	}
	size = sat.RoundUp(size, alignment)
	chunk, ok := a.chunks.take(size)
	if !ok {
		chunk = a.extend(size)
	}
	if spare := chunk.size - size; spare >= size || spare >= maxWastedBytes {
		chunk.size = size
		a.chunks.add(span{chunk.end(), spare})
	}

	region := a.regionOf(chunk)
	if reach := chunk.start + size - region.start; reach > region.touched {
		a.resident.add(reach-region.touched, region.size)
		region.touched = reach
	}
	return chunk
}

// extend adds a region that holds size bytes, and returns it.
func (a *arena) extend(size int64) span {
	sufficed := a.nextSize >= size
	for a.nextSize < size {
		a.nextSize *= 2
	}
	region := span{a.nextAt, a.nextSize}
	if sufficed {
		a.nextSize = min(2*a.nextSize, maxDoubledBytes)
	}
	a.nextAt = region.end() + gapBetweenAddresses
	a.regions = append(a.regions, arenaRegion{span: region})
	a.resident.add(region.size/bytesPerTableByte, region.size/bytesPerTableByte)
	return region
}

func (a *arena) regionOf(chunk span) *arenaRegion {
	i, _ := slices.BinarySearchFunc(a.regions, chunk.end(), func(r arenaRegion, end int64) int {
		return cmp.Compare(r.end(), end)
	})
	return &a.regions[i]
}

func (a *arena) free(chunk span) { a.chunks.add(chunk) }

func (a *arena) footprint() footprint { return a.resident }

func (a *arena) clone() allocator {
	clone := *a
	clone.regions = slices.Clone(a.regions)
	clone.chunks = a.chunks.clone()
	return &clone
}

// shrink gives back each region that holds nothing, except the first that the arena ever took.
func (a *arena) shrink() {
	a.regions = slices.DeleteFunc(a.regions, func(r arenaRegion) bool {
		if r.start == 0 || a.chunks.startingAt[r.start] != r.span {
			return false
		}
		a.chunks.remove(r.span)
		a.resident.add(-r.touched, r.size)
		a.resident.add(-r.size/bytesPerTableByte, r.size/bytesPerTableByte)
		return true
	})
	a.nextSize = regrownRegionBytes
}

// record describes the regions as they are now.
func (a *arena) record() stats.Manager {
	record := stats.Manager{Name: "BFCArena", Regions: uint64(len(a.regions)), UniqueBlocks: uint64(len(a.regions))}
	for _, r := range a.regions {
		record.TotalBytes += uint64(r.size)
		record.MaxRegionBytes = max(record.MaxRegionBytes, uint64(r.size))
	}
	return record
}
