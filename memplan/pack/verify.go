package pack

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// A Fault is a way in which a plan can be wrong.
type Fault int

const (
	Collision    Fault = iota + 1 // two regions alive together share a byte
	Negative                      // an offset is below zero
	Misaligned                    // an offset is not a multiple of the region's alignment
	Moved                         // a fixed region is not at its offset
	OverCapacity                  // a region ends beyond the capacity
)

func (f Fault) String() string {
	return map[Fault]string{
		Collision:    "shares bytes with another region",
		Negative:     "has a negative offset",
		Misaligned:   "is not at a multiple of its alignment",
		Moved:        "is not at its fixed offset",
		OverCapacity: "ends beyond the capacity",
	}[f]
}

// A Violation is the reason why a plan is not valid.
type Violation struct {
	Fault Fault
	Index int // the region at fault
	Other int // in a Collision, the second region; Index < Other
	Step  int // in a Collision, the first step at which both are alive
}

func (v *Violation) Error() string {
	if v.Fault == Collision {
		return fmt.Sprintf("regions %d and %d share bytes at step %d", v.Index, v.Other, v.Step)
	}
	return fmt.Sprintf("region %d %v", v.Index, v.Fault)
}

// Verify checks that offsets are a valid plan for regions within capacity, which
// may be [NoCapacity]. It returns a [*Violation] if they are not, and a
// [*RegionError] if the regions are malformed. It uses none of the planners' code.
func Verify(regions []Region, offsets []int64, capacity int64) error {
	if err := verifyEach(regions, offsets, capacity); err != nil {
		return err
	}
	all := make([]int, len(regions))
	for i := range all {
		all[i] = i
	}
	return findCollision(regions, all, func(i int) int64 { return offsets[i] })
}

// verifyEach checks all but collisions.
func verifyEach(regions []Region, offsets []int64, capacity int64) error {
	if len(offsets) != len(regions) {
		return fmt.Errorf("the plan has %d offsets for %d regions", len(offsets), len(regions))
	}
	if err := Check(regions); err != nil {
		return err
	}
	for i, r := range regions {
		switch at := offsets[i]; {
		case at < 0:
			return &Violation{Fault: Negative, Index: i}
		case r.Fixed && at != r.Offset:
			return &Violation{Fault: Moved, Index: i}
		case r.Align > 1 && at%r.Align != 0:
			return &Violation{Fault: Misaligned, Index: i}
		case at > capacity || r.Size > capacity-at:
			return &Violation{Fault: OverCapacity, Index: i}
		}
	}
	return nil
}

// findCollision returns the earliest collision among the regions ids, which it reorders.
// It lets them in by start. Until the first collision the live ones are disjoint,
// so a newcomer need only be held against its live neighbours in the arena.
func findCollision(regions []Region, ids []int, offset func(int) int64) error {
	ids = slices.DeleteFunc(ids, func(i int) bool { return regions[i].Size == 0 })
	slices.SortFunc(ids, func(a, b int) int { return cmp.Or(cmp.Compare(offset(a), offset(b)), a-b) })
	type birth struct{ step, rank int }
	births := make([]birth, len(ids))
	for rank, i := range ids {
		births[rank] = birth{regions[i].Start, rank}
	}
	slices.SortFunc(births, func(a, b birth) int { return cmp.Or(cmp.Compare(a.step, b.step), a.rank-b.rank) })

	ends := newEndTree(len(ids))
	for _, b := range births {
		i := ids[b.rank]
		for _, side := range [...]int{lowerChild, upperChild} {
			rank, ok := ends.neighbour(b.rank, side, b.step)
			if !ok {
				continue
			}
			if j := ids[rank]; offset(i) < offset(j)+regions[j].Size && offset(j) < offset(i)+regions[i].Size {
				return &Violation{Collision, min(i, j), max(i, j), b.step}
			}
		}
		ends.set(b.rank, regions[i].End)
	}
	return nil
}

// An endTree is a heap-shaped tree whose leaves are regions in the order of
// their offsets. Each node holds the latest end among the regions let in below it.
type endTree []int

func newEndTree(n int) endTree {
	leaves := 1
	for leaves < n {
		leaves *= 2
	}
	return slices.Repeat(endTree{math.MinInt}, 2*leaves)
}

func (t endTree) set(rank, end int) {
	for n := len(t)/2 + rank; n > 0 && t[n] < end; n /= 2 {
		t[n] = end
	}
}

// A child's place under its parent in an endTree, which is the lowest bit of its index.
const (
	lowerChild = 0
	upperChild = 1
)

// neighbour finds the nearest region that is alive at step, on one side of rank: that of lowerChild or upperChild.
func (t endTree) neighbour(rank, side, step int) (int, bool) {
	leaves := len(t) / 2
	alive := func(n int) bool { return t[n] > step }
	sibling := func(n int) int { return n ^ 1 }

	// Climb until the sibling lies on that side and holds a live region.
	n := leaves + rank
	for n > 1 && (sibling(n)%2 != side || !alive(sibling(n))) {
		n /= 2
	}
	if n == 1 {
		return 0, false
	}
	// Go down from the sibling, by the child nearer to rank wherever that holds one.
	n = sibling(n)
	for n < leaves {
		farther := 2*n + side
		n = sibling(farther)
		if !alive(n) {
			n = farther
		}
	}
	return n - leaves, true
}
