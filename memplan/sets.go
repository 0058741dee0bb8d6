package memplan

import (
	"cmp"
	"container/heap"
	"slices"
	"sort"
)

// A setsManager shares growable blocks among regions of unknown size. The
// regions of one set never live at the same time.
type setsManager struct {
	members
	blocks []Block // by set
	set    []int   // by entry
	ends   []int   // by entry, extended past sync points
}

// solve takes the regions in time order, and puts each in the oldest free set.
func (m *setsManager) solve(syncPoints []int, assign func(*entry, Block)) error {
	n := len(m.entries)
	m.set, m.ends = make([]int, n), make([]int, n)
	for i, e := range m.entries {
		m.ends[i] = extendedEnd(e.Region, syncPoints)
	}
	last := horizon(n, func(i int) (int, int) { return m.entries[i].Start, m.ends[i] })
	byEnd := func(i, j int) int { return cmp.Compare(min(m.ends[i], last), min(m.ends[j], last)) }
	byStart := func(i, j int) int { return cmp.Or(cmp.Compare(m.entries[i].Start, m.entries[j].Start), byEnd(i, j)) }

	var free minHeap
	ending := order(n, byEnd)
	for _, i := range order(n, byStart) {
		for ; m.ends[ending[0]] <= m.entries[i].Start; ending = ending[1:] {
			heap.Push(&free, m.set[ending[0]])
		}
		if free.Len() == 0 {
			heap.Push(&free, len(m.blocks))
			m.blocks = append(m.blocks, m.Allocator.block(AnyNode))
		}
		m.set[i] = heap.Pop(&free).(int)
		assign(m.entries[i], m.blocks[m.set[i]])
	}
	return nil
}

func (m *setsManager) release() { m.freeEach() }

// extendedEnd keeps a region that lives past a sync point until the next one
// after its last use. All blocks of a section are resized before it runs, so a
// later region of the same set would otherwise throw away data still to be read.
func extendedEnd(r Region, syncPoints []int) int {
	before, _ := slices.BinarySearch(syncPoints, r.Start)
	next, _ := slices.BinarySearch(syncPoints, r.End-1)
	switch {
	case before == next || r.End == Forever:
		return r.End
	case next == len(syncPoints) || syncPoints[next] == Forever:
		return Forever
	}
	return syncPoints[next] + 1
}

// order returns 0 to n-1 sorted by compare, with ties ascending.
func order(n int, compare func(i, j int) int) []int {
	indices := make([]int, n)
	for i := range indices {
		indices[i] = i
	}
	slices.SortFunc(indices, func(i, j int) int { return cmp.Or(compare(i, j), i-j) })
	return indices
}

type minHeap struct{ sort.IntSlice }

func (h *minHeap) Push(x any) { h.IntSlice = append(h.IntSlice, x.(int)) }

func (h *minHeap) Pop() any {
	n := h.Len() - 1
	x := h.IntSlice[n]
	h.IntSlice = h.IntSlice[:n]
	return x
}
