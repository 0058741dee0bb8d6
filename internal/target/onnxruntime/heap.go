package onnxruntime

// How glibc's heap is broken up. An aligned request leaves scraps on either side, which a thread's cache may keep
// for good; the holes around such a scrap never join. Which scraps stay differs from one program to the next,
// so these are fitted, to 38 processes of 19 models, and the limit has a wide margin.
const (
	keptScraps       = 16
	requestsPerScrap = 4
	minCountedBytes  = 128 << 10 // smaller requests find room among the scraps
)

// A heap stands for glibc's allocator, which serves every request when the arena is off.
// It maps a large request by itself, and unmaps it when it is freed. The others take the hole that fits best.
type heap struct {
	mapFrom int64 // its threshold
	mapped  int64
	holes   freeList
	top     int64

	counted      int   // requests that may have left a scrap
	largestFreed int64 // glibc gives the top of the heap back once twice this much is free there
}

func newHeap(mapFrom int64) *heap { return &heap{mapFrom: mapFrom} }

func (h *heap) allocate(size, _ int64) span {
	if size >= h.mapFrom {
		h.mapped += size
		return span{size: size}
	}
	// The room to align a request keeps it out of a hole of its own size.
	needed := size + alignment
	hole, ok := h.holes.take(needed)
	if !ok {
		hole = h.holes.grow(h.top, needed)
		h.top = hole.end()
	}
	taken := size
	if size >= minCountedBytes {
		if h.counted%requestsPerScrap == 0 && h.counted < keptScraps*requestsPerScrap {
			taken = needed
		}
		h.counted++
	}
	h.holes.add(span{hole.start + taken, hole.size - taken})
	return span{hole.start, size}
}

func (h *heap) free(s span) {
	if s.size >= h.mapFrom {
		h.mapped -= s.size
		return
	}
	h.holes.add(s)
	h.largestFreed = max(h.largestFreed, s.size)
	if last, ok := h.holes.endingAt(h.top); ok && last.size >= 2*h.largestFreed {
		h.holes.remove(last)
		h.top = last.start
	}
}

func (h *heap) footprint() footprint { return footprint{mapped: h.mapped, heaped: h.top} }

func (h *heap) clone() allocator {
	clone := *h
	clone.holes = h.holes.clone()
	return &clone
}
