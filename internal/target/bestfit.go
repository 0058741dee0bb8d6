package target

import (
	"cmp"
	"errors"
	"slices"

	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/memplan/pack"
)

// maxGapsSeen is how many gaps [BestFit] looks at in all. It takes about a second, and real models need under a million.
const maxGapsSeen = 100_000_000

var errTooManyGaps = errors.New(
	"so many tensors are alive together that following this target's planner would take too long; use the plain target")

// BestFit is the planner of LiteRT's arenas and of XNNPACK's workspace. It sorts the regions, stably, and gives each in
// turn the tightest gap among those placed that are alive with it, or else the first offset above them all.
// Offsets are multiples of align.
func BestFit(regions []pack.Region, align int64, compare func(a, b pack.Region) int) (pack.Plan, error) {
	if err := CheckUnfixed(regions); err != nil {
		return pack.Plan{}, err
	}
	order := make([]int, len(regions))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return compare(regions[a], regions[b]) })

	plan := pack.Plan{Offsets: make([]int64, len(regions)), Bound: pack.LowerBound(regions).Bytes}
	placed := newOccupancy(regions, align)
	for _, i := range order {
		r := regions[i]
		if r.Size == 0 {
			continue
		}
		offset := tightestGap(placed.during(r), r.Size, align)
		if placed.gapsSeen > maxGapsSeen {
			return pack.Plan{}, errTooManyGaps
		}
		placed.add(r, extent{offset, sat.Sum(offset, r.Size)})
		plan.Offsets[i] = offset
		plan.Size = max(plan.Size, sat.Sum(offset, r.Size))
	}
	return plan, nil
}

// An extent is the bytes from low up to high.
type extent struct{ low, high int64 }

// tightestGap returns the offset of the smallest gap that holds size bytes, or else the first above all that is taken.
func tightestGap(taken []extent, size, align int64) int64 {
	var best, bestWidth, top int64
	for _, e := range taken {
		// As in LiteRT, a gap is measured from its aligned start, but remembered by its whole width.
		width := e.low - sat.RoundUp(top, align)
		if width >= size && (bestWidth == 0 || width < bestWidth) {
			best = sat.RoundUp(top, align)
			bestWidth = e.low - top
		}
		top = e.high
	}
	if bestWidth == 0 {
		return sat.RoundUp(top, align)
	}
	return best
}

// An occupancy knows which bytes are taken during any lifetime. It is a segment tree over time, whose nodes hold
// sorted extents. Extents with no gap between them are merged, so ten thousand tensors in a stack cost as much as one.
type occupancy struct {
	align int64
	// starts holds the steps at which regions start, one for each leaf. Lifetimes that meet do so at one of them.
	starts []int
	// These are by node, and the root is 1. A lifetime is split into the fewest nodes that cover it.
	throughout [][]extent // of the regions that have the node as one of those
	within     [][]extent // of the regions that have it, or one below it

	found, spare []extent // reused by each query
	gapsSeen     int
}

func newOccupancy(regions []pack.Region, align int64) *occupancy {
	starts := make([]int, len(regions))
	for i, r := range regions {
		starts[i] = r.Start
	}
	slices.Sort(starts)
	starts = slices.Compact(starts)
	nodes := 4 * len(starts)
	return &occupancy{align: align, starts: starts, throughout: make([][]extent, nodes), within: make([][]extent, nodes)}
}

// walk visits the fewest nodes that cover r's lifetime, for which covered is true, and all the nodes above them.
func (o *occupancy) walk(r pack.Region, visit func(node int, covered bool)) {
	from, _ := slices.BinarySearch(o.starts, r.Start)
	to, _ := slices.BinarySearch(o.starts, r.End)
	var descend func(node, first, end int)
	descend = func(node, first, end int) {
		if end <= from || to <= first {
			return
		}
		covered := from <= first && end <= to
		visit(node, covered)
		if !covered {
			middle := (first + end) / 2
			descend(2*node, first, middle)
			descend(2*node+1, middle, end)
		}
	}
	descend(1, 0, len(o.starts))
}

func (o *occupancy) add(r pack.Region, e extent) {
	o.walk(r, func(node int, covered bool) {
		o.within[node] = o.insert(o.within[node], e)
		if covered {
			o.throughout[node] = o.insert(o.throughout[node], e)
		}
	})
}

// during returns what is taken at any step of r's lifetime. The result lasts until the next call.
func (o *occupancy) during(r pack.Region) []extent {
	o.found = o.found[:0]
	o.walk(r, func(node int, covered bool) {
		more := o.throughout[node]
		if covered {
			more = o.within[node]
		}
		if len(more) > 0 {
			o.found, o.spare = o.merge(o.spare[:0], o.found, more), o.found
			o.gapsSeen += len(o.found)
		}
	})
	return o.found
}

// insert adds e to sorted extents, in place of all those that it touches.
func (o *occupancy) insert(extents []extent, e extent) []extent {
	first, _ := slices.BinarySearchFunc(extents, e.low, func(other extent, low int64) int {
		return cmp.Compare(sat.RoundUp(other.high, o.align), low)
	})
	end := first
	for ; end < len(extents) && extents[end].low <= sat.RoundUp(e.high, o.align); end++ {
		e = extent{min(e.low, extents[end].low), max(e.high, extents[end].high)}
	}
	return slices.Replace(extents, first, end, e)
}

// merge appends the union of two lists of sorted extents to an empty one.
func (o *occupancy) merge(union, a, b []extent) []extent {
	for len(a)+len(b) > 0 {
		if len(a) == 0 || len(b) > 0 && b[0].low < a[0].low {
			a, b = b, a
		}
		next := a[0]
		a = a[1:]
		// Extents start at multiples of align, so one that starts less than that above another leaves no gap.
		if last := len(union) - 1; last >= 0 && next.low-union[last].high < o.align {
			union[last].high = max(union[last].high, next.high)
		} else {
			union = append(union, next)
		}
	}
	return union
}
