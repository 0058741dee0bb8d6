package onnxruntime

import (
	"slices"
	"sort"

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
	topAddress          = 1 << 62
)

// An allocator is where a session's runs get their memory: its arena, or else the C library.
type allocator interface {
	// allocate returns size bytes or more, of which the caller writes only the first so many.
	allocate(size, written int64) span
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

// glibc maps a request by itself from a threshold up, and unmaps it when it is freed. Each time it does that it raises
// the threshold to that size, unless the program has set one.
const (
	highestThreshold = 32 * mib
	firstThreshold   = 128 << 10
)

// An arena follows onnxruntime's BFCArena: best fit with coalescing, in regions that double in size.
type arena struct {
	regions []span // by address; each is what it asks of the C library at one time
	// touched is the memory that requests have written, by address. Regions are not cleared, so the rest is not resident.
	touched  []span
	chunks   freeList
	nextSize int64
	resident footprint
	first    span // the region that shrinking leaves

	// Of two free chunks of one size, the arena takes the one at the lower address. The heap grows upwards, but
	// Linux maps each block below the last. So a new large region is preferred to an old one that is already resident.
	heapTop, lowestMapped int64
	mapFrom               int64 // glibc's threshold
}

func newArena(mapFrom int64) *arena {
	return &arena{nextSize: firstRegionBytes, lowestMapped: topAddress, mapFrom: mapFrom}
}

func (a *arena) allocate(size, written int64) span {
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

	if fresh := a.touch(span{chunk.start, written}); fresh > 0 {
		a.count(fresh, a.regions[after(a.regions, chunk.start)].size)
	}
	return chunk
}

// touch notes that some memory is written, and returns how much of it was not resident.
func (a *arena) touch(s span) (fresh int64) {
	if s.size == 0 {
		return 0
	}
	// The spans that s meets or adjoins become one with it.
	first := after(a.touched, s.start-1)
	start, end, old := s.start, s.end(), int64(0)
	last := first
	for ; last < len(a.touched) && a.touched[last].start <= s.end(); last++ {
		start = min(start, a.touched[last].start)
		end = max(end, a.touched[last].end())
		old += a.touched[last].size
	}
	a.touched = slices.Replace(a.touched, first, last, span{start, end - start})
	return end - start - old
}

// extend adds a region that holds size bytes, and returns it.
func (a *arena) extend(size int64) span {
	sufficed := a.nextSize >= size
	for a.nextSize < size {
		a.nextSize *= 2
	}
	region := span{size: a.nextSize}
	if sufficed {
		a.nextSize = min(2*a.nextSize, maxDoubledBytes)
	}

	if region.size >= a.mapFrom {
		a.lowestMapped -= region.size + gapBetweenAddresses
		region.start = a.lowestMapped
	} else {
		region.start = a.heapTop
		a.heapTop += region.size + gapBetweenAddresses
	}
	if len(a.regions) == 0 {
		a.first = region
	}
	a.regions = slices.Insert(a.regions, after(a.regions, region.start), region)
	a.count(region.size/bytesPerTableByte, region.size/bytesPerTableByte)
	return region
}

// count notes bytes that became resident, or ceased to be, within a request of the given size to the C library.
func (a *arena) count(bytes, request int64) {
	if request >= a.mapFrom {
		a.resident.mapped += bytes
	} else {
		a.resident.heaped += bytes
	}
}

// after returns the index of the first of some sorted spans that ends after an address.
func after(spans []span, address int64) int {
	return sort.Search(len(spans), func(i int) bool { return spans[i].end() > address })
}

func (a *arena) free(chunk span) { a.chunks.add(chunk) }

func (a *arena) footprint() footprint { return a.resident }

func (a *arena) clone() allocator {
	clone := *a
	clone.regions = slices.Clone(a.regions)
	clone.touched = slices.Clone(a.touched)
	clone.chunks = a.chunks.clone()
	return &clone
}

// shrink gives back each region that holds nothing, except the first that the arena ever took.
func (a *arena) shrink() {
	a.regions = slices.DeleteFunc(a.regions, func(r span) bool {
		if chunk, isFree := a.chunks.startingAt(r.start); r == a.first || !isFree || chunk != r {
			return false
		}
		a.chunks.remove(r)
		first, last := after(a.touched, r.start), after(a.touched, r.end())
		for _, s := range a.touched[first:last] {
			a.count(-s.size, r.size)
		}
		a.touched = slices.Delete(a.touched, first, last)
		a.count(-r.size/bytesPerTableByte, r.size/bytesPerTableByte)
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
