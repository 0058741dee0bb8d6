package pack

import (
	"cmp"
	"iter"
	"slices"
)

// Verify is [Verify], except that two regions may share bytes in a way that one of the pairs allows.
// It uses none of the planners' code.
func (pairs Overlaps) Verify(regions []Region, offsets []int64, capacity int64) error {
	if len(pairs) == 0 {
		return Verify(regions, offsets, capacity)
	}
	if err := pairs.Check(regions); err != nil {
		return err
	}
	if err := verifyEach(regions, offsets, capacity); err != nil {
		return err
	}
	for collision := range pairs.Collisions(regions, offsets) {
		return collision
	}
	return nil
}

// Collisions yields each two regions that share bytes while both are alive, unless a pair allows that, in the order
// of time. The regions must pass [Overlaps.Check], and each must have an offset that is not negative.
func (pairs Overlaps) Collisions(regions []Region, offsets []int64) iter.Seq[*Violation] {
	allowed := map[[2]int]bool{}
	for _, pair := range pairs {
		distance := offsets[pair.Input] - offsets[pair.Output]
		if distance == 0 && pair.InPlace || distance >= pair.Lead && !pair.InPlace {
			allowed[[2]int{min(pair.Input, pair.Output), max(pair.Input, pair.Output)}] = true
		}
	}
	return func(yield func(*Violation) bool) { findForbiddenOverlaps(regions, offsets, allowed, yield) }
}

// findForbiddenOverlaps lets the regions in by start, and holds each against all live ones that have bytes of its own.
func findForbiddenOverlaps(regions []Region, offsets []int64, allowed map[[2]int]bool, yield func(*Violation) bool) {
	var byOffset []int
	for i, r := range regions {
		if r.Size > 0 {
			byOffset = append(byOffset, i)
		}
	}
	slices.SortStableFunc(byOffset, func(a, b int) int { return cmp.Compare(offsets[a], offsets[b]) })
	ranks := make([]int, len(regions))
	for rank, i := range byOffset {
		ranks[i] = rank
	}
	births, deaths := slices.Clone(byOffset), slices.Clone(byOffset)
	slices.SortStableFunc(births, func(a, b int) int { return cmp.Compare(regions[a].Start, regions[b].Start) })
	slices.SortStableFunc(deaths, func(a, b int) int { return cmp.Compare(regions[a].End, regions[b].End) })

	live := newTopTree(len(byOffset))
	for _, i := range births {
		step := regions[i].Start
		for ; regions[deaths[0]].End <= step; deaths = deaths[1:] {
			live.set(ranks[deaths[0]], 0)
		}
		bottom, top := offsets[i], offsets[i]+regions[i].Size
		for rank := live.next(0, bottom); rank >= 0 && offsets[byOffset[rank]] < top; rank = live.next(rank+1, bottom) {
			both := [2]int{min(i, byOffset[rank]), max(i, byOffset[rank])}
			if !allowed[both] && !yield(&Violation{Fault: Collision, Index: both[0], Other: both[1], Step: step}) {
				return
			}
		}
		live.set(ranks[i], top)
	}
}

// A topTree is a heap-shaped tree whose leaves are regions in the order of their offsets, and at least one spare.
// Each node holds the highest offset plus size among the live regions below it.
type topTree []int64

func newTopTree(regions int) topTree {
	leaves := 1
	for leaves <= regions {
		leaves *= 2
	}
	return make(topTree, 2*leaves)
}

func (t topTree) set(rank int, top int64) {
	n := len(t)/2 + rank
	t[n] = top
	for n /= 2; n > 0; n /= 2 {
		t[n] = max(t[2*n], t[2*n+1])
	}
}

// next returns the first rank, from this one on, of a live region that reaches above an offset, or -1.
func (t topTree) next(rank int, offset int64) int {
	n := len(t)/2 + rank
	for t[n] <= offset {
		for n%2 == 1 {
			n /= 2
		}
		if n == 0 {
			return -1
		}
		n++
	}
	for n < len(t)/2 {
		n *= 2
		if t[n] <= offset {
			n++
		}
	}
	return n - len(t)/2
}
