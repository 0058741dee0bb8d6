package onnxruntime

import (
	"cmp"
	"slices"

	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
)

// alignment is what the memory pattern and the arena round every size up to.
const alignment = 256

// memoryPattern is the [pack.Rule] of onnxruntime's MemPatternPlanner, which places buffers in the order in which
// a run allocates them: by their first step, and within a step as they are given.
//
// A buffer goes at the start of the smallest gap that holds it. If there is none, it goes directly after the
// last live buffer, and the block grows.
func memoryPattern(regions []pack.Region) (pack.Plan, error) {
	if err := target.CheckUnfixed(regions); err != nil {
		return pack.Plan{}, err
	}
	plan := pack.Plan{Offsets: make([]int64, len(regions)), Bound: pack.LowerBound(regions).Bytes}
	gaps := newFreeList()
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
	if plan.Size == plan.Bound {
		plan.Status = pack.Optimal
	}
	return plan, nil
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
