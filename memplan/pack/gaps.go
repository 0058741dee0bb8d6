package pack

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// A Gap is the steps [Start, End) of a region's lifetime in which it needs only a window of its bytes, or none.
// The region keeps its offset throughout, and all of it must lie within the arena.
type Gap struct {
	Region     int // an index of the regions
	Start, End int
	// The window is the bytes [Offset, Offset+Size) of the region. With a Size of zero it needs no memory.
	Offset, Size int64
}

// Gaps are the gaps in a list of regions, in any order. Those of one region may not share a step.
//
// Its methods are the package's functions of the same names for regions with these gaps.
// With no gaps, they give what those functions give.
type Gaps []Gap

// Check returns the error of [Check], or one for the first gap that is malformed.
// That is a [*RegionError] unless the gap names no region.
func (gaps Gaps) Check(regions []Region) error {
	if err := Check(regions); err != nil {
		return err
	}
	last := Gap{Region: -1}
	for _, gap := range gaps.sorted() {
		if gap.Region < 0 || gap.Region >= len(regions) {
			return fmt.Errorf("a gap names region %d, of %d", gap.Region, len(regions))
		}
		var reason string
		switch r := regions[gap.Region]; {
		case gap.End <= gap.Start:
			reason = "is empty: its end must be after its start"
		case gap.Start < r.Start || gap.End > r.End:
			reason = fmt.Sprintf("is not within the lifetime [%d, %d)", r.Start, r.End)
		case gap.Region == last.Region && gap.Start < last.End:
			reason = fmt.Sprintf("shares steps with the gap [%d, %d)", last.Start, last.End)
		case gap.Offset < 0 || gap.Size < 0 || gap.Size > r.Size-gap.Offset:
			reason = fmt.Sprintf("has a window of %d bytes at %d, which is not within the %d bytes",
				gap.Size, gap.Offset, r.Size)
		}
		if reason != "" {
			return &RegionError{gap.Region, fmt.Sprintf("the gap [%d, %d) %s", gap.Start, gap.End, reason)}
		}
		last = gap
	}
	return nil
}

// sorted returns the gaps by region, and then by start.
func (gaps Gaps) sorted() Gaps {
	return slices.SortedFunc(slices.Values(gaps), func(a, b Gap) int {
		return cmp.Or(cmp.Compare(a.Region, b.Region), cmp.Compare(a.Start, b.Start))
	})
}

// Aligned returns the gaps for regions whose sizes are rounded up to a multiple
// of align: each window is widened to whole multiples of it.
func (gaps Gaps) Aligned(align int64) Gaps {
	aligned := slices.Clone(gaps)
	for i, gap := range gaps {
		if gap.Size > 0 && align > 1 {
			aligned[i].Offset -= gap.Offset % align
			aligned[i].Size = roundUp(gap.Offset+gap.Size, align) - aligned[i].Offset
		}
	}
	return aligned
}

// LowerBound returns the peak of regions that pass [Gaps.Check]. No plan is smaller.
func (gaps Gaps) LowerBound(regions []Region) Peak {
	if len(gaps) == 0 {
		return LowerBound(regions)
	}
	slabs, _ := gaps.slabs(regions)
	return LowerBound(slabs)
}

// Verify is [Verify], except that a region does not hold the bytes that its gaps give up.
func (gaps Gaps) Verify(regions []Region, offsets []int64, capacity int64) error {
	if len(gaps) == 0 {
		return Verify(regions, offsets, capacity)
	}
	if err := gaps.Check(regions); err != nil {
		return err
	}
	if err := verifyEach(regions, offsets, capacity); err != nil {
		return err
	}
	return gaps.findCollision(regions, func(i int) (int64, bool) { return offsets[i], true })
}

// findCollision returns the earliest collision among the regions that have an offset.
func (gaps Gaps) findCollision(regions []Region, offset func(region int) (int64, bool)) error {
	slabs, owners := gaps.slabs(regions)
	var placed []int
	for k, owner := range owners {
		if at, ok := offset(owner); ok {
			slabs[k].Offset += at
			placed = append(placed, k)
		}
	}
	err := findCollision(slabs, placed, func(k int) int64 { return slabs[k].Offset })
	if v, ok := errors.AsType[*Violation](err); ok {
		v.Index, v.Other = owners[v.Index], owners[v.Other]
	}
	return err
}

// slabs cuts regions at their gaps into slabs: the rectangles of steps and bytes that they need. A slab's
// Offset counts from its owner's. The slabs are in the order of their owners, and none is empty.
func (gaps Gaps) slabs(regions []Region) (slabs []Region, owners []int) {
	rest := gaps.sorted()
	for i, r := range regions {
		add := func(slab Region) {
			if slab.Start < slab.End && slab.Size > 0 {
				slabs = append(slabs, slab)
				owners = append(owners, i)
			}
		}
		step := r.Start
		for ; len(rest) > 0 && rest[0].Region == i; rest = rest[1:] {
			gap := rest[0]
			add(Region{Start: step, End: gap.Start, Size: r.Size})
			add(Region{Start: gap.Start, End: gap.End, Size: gap.Size, Offset: gap.Offset})
			step = gap.End
		}
		add(Region{Start: step, End: r.End, Size: r.Size})
	}
	return slabs, owners
}
