package onnxruntime

import (
	"cmp"
	"slices"

	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
)

// alignment is what the memory pattern and the arena round every size up to.
const alignment = 256

// A pattern is what the first run at some key recorded.
type pattern struct {
	blocks []int64 // by graph
	sizes  []int64 // by request; a buffer of another size is allocated separately, and its place is wasted
}

// record returns the pattern of a run whose requests have these sizes.
func (plan *runPlan) record(sizes []int64) *pattern {
	recorded := &pattern{sizes: sizes}
	for _, g := range plan.graphs {
		regions := make([]pack.Region, len(g.buffers))
		for i, index := range g.buffers {
			r := plan.requests[index]
			regions[i] = pack.Region{Start: r.start, End: r.end, Size: sizes[index]}
		}
		recorded.blocks = append(recorded.blocks, place(regions).Size)
	}
	return recorded
}

// holds reports whether a buffer has its place in the pattern, which may be nil.
func (p *pattern) holds(index int, size int64) bool {
	return p != nil && index < len(p.sizes) && p.sizes[index] == size
}

// block returns the size of a graph's block in the pattern, which may be nil.
func (p *pattern) block(graph int) int64 {
	if p == nil || graph >= len(p.blocks) {
		return 0
	}
	return p.blocks[graph]
}

// writtenOf returns the most of a graph's block that a run writes. That is little if the pattern is another size's.
func (plan *runPlan) writtenOf(p *pattern, graph int, sizes []int64) int64 {
	block := p.block(graph)
	if block == 0 {
		return 0
	}
	var held int64
	for _, index := range plan.graphs[graph].buffers {
		if p.holds(index, sizes[index]) {
			held += sizes[index]
		}
	}
	return min(held, block)
}

// largestBlock returns the largest of the blocks in the pattern, which may be nil.
func (p *pattern) largestBlock() int64 {
	if p == nil {
		return 0
	}
	return slices.Max(p.blocks)
}

// patternEntryBytes is what a pattern takes for each buffer. mallinfo2 showed from 40 to 61.
const patternEntryBytes = 64

// patternBytes returns what the session's patterns take, if the top graph and each body have so many keys.
func (plan *runPlan) patternBytes(topKeys, bodyKeys int64) int64 {
	entries := sat.Mul(int64(len(plan.graphs[0].buffers)), topKeys)
	for _, g := range plan.graphs[1:] {
		entries = sat.Sum(entries, sat.Mul(int64(len(g.buffers)), bodyKeys))
	}
	return sat.Mul(entries, patternEntryBytes)
}

// memoryPattern is the [pack.Rule] of onnxruntime's MemPatternPlanner, which places buffers in the order in which
// a run allocates them: by their first step, and within a step as they are given.
//
// A buffer goes at the start of the smallest gap that holds it. If there is none, it goes directly after the
// last live buffer, and the block grows.
func memoryPattern(regions []pack.Region) (pack.Plan, error) {
	if err := target.CheckUnfixed(regions); err != nil {
		return pack.Plan{}, err
	}
	plan := place(regions)
	plan.Bound = pack.LowerBound(regions).Bytes
	if plan.Size == plan.Bound {
		plan.Status = pack.Optimal
	}
	return plan, nil
}

// place returns the offsets and the size of a [memoryPattern].
func place(regions []pack.Region) pack.Plan {
	plan := pack.Plan{Offsets: make([]int64, len(regions))}
	var gaps freeList
	toFree := sortedIndices(len(regions), func(i int) int { return regions[i].End })
	for _, i := range sortedIndices(len(regions), func(i int) int { return regions[i].Start }) {
		r := regions[i]
		for len(toFree) > 0 && regions[toFree[0]].End <= r.Start {
			if dead := regions[toFree[0]]; dead.Start < dead.End {
				gaps.add(span{plan.Offsets[toFree[0]], dead.Size})
			}
			toFree = toFree[1:]
		}
		if r.Size == 0 || r.Start == r.End {
			continue
		}
		gap, fits := gaps.take(r.Size)
		if !fits {
			gap = gaps.grow(plan.Size, r.Size)
			plan.Size = gap.end()
		}
		plan.Offsets[i] = gap.start
		gaps.add(span{gap.start + r.Size, gap.size - r.Size})
	}
	return plan
}

// sortedIndices returns the numbers below n by rising key, and in their own order on a tie.
func sortedIndices(n int, key func(int) int) []int {
	indices := make([]int, n)
	for i := range indices {
		indices[i] = i
	}
	slices.SortFunc(indices, func(a, b int) int { return cmp.Or(cmp.Compare(key(a), key(b)), cmp.Compare(a, b)) })
	return indices
}
