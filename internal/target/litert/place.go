package litert

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
)

// alignment is that of every offset in LiteRT's arenas, and in XNNPACK's workspace on x86-64.
const alignment = 64

// maxPairs is how many pairs of regions may be alive together. The runtime compares every such
// pair, so following it takes as long.
const maxPairs = 30_000_000

var errTooManyPairs = fmt.Errorf("more than %d pairs of tensors are alive together, "+
	"which is too many to follow LiteRT's planner; use --target plain", maxPairs)

func roundUp(n int64) int64 { return sat.RoundUp(n, alignment) }

// arenaRequest returns what an arena asks of the heap when its highest tensor ends at top.
func arenaRequest(top int64) int64 { return roundUp(top + alignment - 1) }

// overread is what XNNPACK adds to its workspace, as its kernels may read past the end of a tensor.
const overread = 32

func workspaceRequest(top int64) int64 { return top + overread }

var (
	arenaRule     = padded(placeInArena, arenaRequest)
	workspaceRule = padded(placeInWorkspace, workspaceRequest)
)

// padded returns the rule whose plans have the size that is asked of the heap.
func padded(rule pack.Rule, request func(top int64) int64) pack.Rule {
	return func(regions []pack.Region) (pack.Plan, error) {
		plan, err := rule(regions)
		if plan.Size > 0 {
			plan.Size = request(plan.Size)
		}
		return plan, err
	}
}

// placeInArena is the rule of LiteRT's ArenaPlanner. The regions come in order of their tensors' indices. Those
// that are never released and live from step 0 go first. The rest go largest first, and then the one born earlier.
func placeInArena(regions []pack.Region) (pack.Plan, error) {
	last := 0
	for _, r := range regions {
		last = max(last, r.End)
	}
	lifelong := func(r pack.Region) bool { return r.Start == 0 && r.End == last }
	return placeInOrder(regions, func(a, b pack.Region) int {
		switch {
		case lifelong(a) && lifelong(b):
			return 0
		case lifelong(a):
			return -1
		case lifelong(b):
			return 1
		}
		return cmp.Or(cmp.Compare(b.Size, a.Size), cmp.Compare(a.Start, b.Start))
	})
}

// placeInWorkspace is the rule of XNNPACK's memory planner: largest first, and then in the order given.
func placeInWorkspace(regions []pack.Region) (pack.Plan, error) {
	return placeInOrder(regions, func(a, b pack.Region) int { return cmp.Compare(b.Size, a.Size) })
}

// A span is the bytes from low up to high.
type span struct{ low, high int64 }

// placeInOrder gives each region in turn the tightest gap among those placed that are alive with it.
func placeInOrder(regions []pack.Region, compare func(a, b pack.Region) int) (pack.Plan, error) {
	if err := target.CheckUnfixed(regions); err != nil {
		return pack.Plan{}, err
	}
	plan := pack.Plan{Offsets: make([]int64, len(regions)), Bound: pack.LowerBound(regions).Bytes}
	placed := newLifetimeIndex(regions)
	pairs := 0
	var taken []span
	for _, i := range sortedIndices(regions, compare) {
		r := regions[i]
		if r.Size == 0 {
			continue
		}
		taken = taken[:0]
		placed.meeting(r, func(other int) {
			taken = append(taken, span{plan.Offsets[other], plan.Offsets[other] + regions[other].Size})
		})
		if pairs += len(taken); pairs > maxPairs {
			return pack.Plan{}, errTooManyPairs
		}
		plan.Offsets[i] = tightestGap(taken, r.Size)
		plan.Size = max(plan.Size, plan.Offsets[i]+r.Size)
		placed.add(i)
	}
	return plan, nil
}

func sortedIndices(regions []pack.Region, compare func(a, b pack.Region) int) []int {
	order := make([]int, len(regions))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return compare(regions[a], regions[b]) })
	return order
}

// tightestGap returns the offset of the smallest gap that holds size bytes, or else the first above all that is taken.
func tightestGap(taken []span, size int64) int64 {
	slices.SortFunc(taken, func(a, b span) int { return cmp.Compare(a.low, b.low) })
	var best, bestWidth, top int64
	for _, s := range taken {
		// As in LiteRT, a gap is measured from its aligned start, but remembered by its whole width.
		width := s.low - roundUp(top)
		if width >= size && (bestWidth == 0 || width < bestWidth) {
			best = roundUp(top)
			bestWidth = s.low - top
		}
		top = max(top, s.high)
	}
	if bestWidth == 0 {
		return roundUp(top)
	}
	return best
}

// A lifetimeIndex finds the regions added so far that are alive with another. It is
// a binary tree over the regions in order of start, whose nodes hold the latest end below them.
type lifetimeIndex struct {
	regions []pack.Region
	byStart []int // the region at each leaf
	leafOf  []int // by region
	leaves  int   // a power of two
	ends    []int // by node; the root is 1
}

func newLifetimeIndex(regions []pack.Region) *lifetimeIndex {
	x := &lifetimeIndex{regions: regions, leafOf: make([]int, len(regions)), leaves: 1}
	x.byStart = sortedIndices(regions, func(a, b pack.Region) int { return cmp.Compare(a.Start, b.Start) })
	for leaf, i := range x.byStart {
		x.leafOf[i] = leaf
	}
	for x.leaves < len(regions) {
		x.leaves *= 2
	}
	x.ends = make([]int, 2*x.leaves)
	return x
}

func (x *lifetimeIndex) add(i int) {
	for node := x.leaves + x.leafOf[i]; node > 0; node /= 2 {
		x.ends[node] = max(x.ends[node], x.regions[i].End)
	}
}

func (x *lifetimeIndex) meeting(r pack.Region, visit func(i int)) {
	var descend func(node, first, width int)
	descend = func(node, first, width int) {
		switch {
		case x.ends[node] <= r.Start || x.regions[x.byStart[first]].Start >= r.End:
		case width == 1:
			visit(x.byStart[first])
		default:
			descend(2*node, first, width/2)
			descend(2*node+1, first+width/2, width/2)
		}
	}
	descend(1, 0, x.leaves)
}
