package pack

import (
	"context"
	"math/rand/v2"
	"slices"
)

// Solve is [Solve] for regions with these gaps. Of any two regions, it keeps the same one
// lower at every step at which both need memory, as MiniMalloc's validator demands.
func (gaps Gaps) Solve(ctx context.Context, regions []Region, opt Options) (Plan, error) {
	if len(gaps) == 0 {
		return Solve(ctx, regions, opt)
	}
	s, err := newGapSolver(ctx, regions, gaps, opt)
	if err != nil {
		return Plan{}, err
	}
	work := quickWork(len(regions))
	s.start(work)
	if s.order == nil && ctx.Err() == nil {
		// The problem is large. While the plain solver can still do better, it makes the best use of the time.
		s.ignoreGaps(Options{Capacity: opt.Capacity, Threads: opt.Threads}, unbounded)
	}
	for !s.settled() && ctx.Err() == nil {
		work = min(2*work, mostGapRoundWork)
		s.round(work)
	}
	return s.result(), nil
}

// mostGapRoundWork only keeps the doubling from overflowing.
const mostGapRoundWork = 1 << 50

// Best is the [Rule] that gives [Gaps.Solve] a fixed amount of work.
func (gaps Gaps) Best(regions []Region) (Plan, error) {
	if len(gaps) == 0 {
		return Best(regions)
	}
	s, err := newGapSolver(context.Background(), regions, gaps, Options{})
	if err != nil {
		return Plan{}, err
	}
	s.start(quickWork(len(regions)))
	return s.result(), nil
}

// A gapSolver has three methods: the plain solver, which ignores the gaps; first fit, which
// takes them into account; and where the problem is small enough, the exact [orderSearch].
//
// It cuts each region into slabs, the rectangles of steps and bytes that the region really needs.
// A region of 8 bytes over steps [0, 6), which needs only its upper half during [2, 4), has three:
//
//	bytes 4..8   A A B B C C
//	bytes 0..4   A A . . C C     another region may lie in the dots
//
// The slabs of a region move together, so a plan is still one offset for each region.
type gapSolver struct {
	overlapSolver // keeps the best plan and the bound, and runs the exact search
	ctx           context.Context
	rng           *rand.Rand

	// First fit places slabs. Those of region i are from firstSlab[i] up to firstSlab[i+1].
	slabs     *problem
	windows   []span  // by item: its bytes, from its region's offset
	itemOf    []int32 // by slab
	firstSlab []int

	precedences []precedence // what the exact search chooses among; nil if there are too many
	// incomplete says that the search leaves some valid plans out, so that it proves nothing.
	incomplete bool
	bound      int64 // what is known without a search
}

// newGapSolver checks the problem and sets it up. It places nothing.
func newGapSolver(ctx context.Context, regions []Region, gaps Gaps, opt Options) (*gapSolver, error) {
	if err := gaps.Check(regions); err != nil {
		return nil, err
	}
	regions, err := opt.align(regions)
	if err != nil {
		return nil, err
	}
	gaps = gaps.Aligned(opt.Align)
	fixedOffset := func(i int) (int64, bool) { return regions[i].Offset, regions[i].Fixed }
	if err := gaps.findCollision(regions, fixedOffset); err != nil {
		return nil, err
	}
	slabs, owners := gaps.slabs(regions)
	s := &gapSolver{ctx: ctx, rng: rand.New(rand.NewPCG(3, 3))}

	// No plan is below the slabs that are live at one step, nor below a whole region.
	s.overlapSolver = startOverlapSolver(regions, opt, LowerBound(slabs).Bytes)
	for _, r := range regions {
		s.lower = max(s.lower, r.Size)
	}
	s.bound = s.lower

	// A region may rest on the edge of any slab, so the sizes worth trying are as fine as those edges.
	for _, slab := range slabs {
		s.grain = gcd(gcd(s.grain, slab.Offset), slab.Size)
	}

	// The search rejects a cycle of precedences that alignments raise, although one with a negative distance may hold.
	s.precedences = gapPrecedences(regions, slabs, owners)
	aligned := slices.ContainsFunc(regions, func(r Region) bool { return r.Align > 1 })
	s.incomplete = aligned && slices.ContainsFunc(s.precedences, func(p precedence) bool { return p.distance < 0 })

	s.indexSlabs(slabs, owners)
	return s, nil
}

// indexSlabs sets up first fit. The slabs are in the order of their owners, and it may widen them.
func (s *gapSolver) indexSlabs(slabs []Region, owners []int) {
	// Count each region's slabs. The running sum of the counts is where each region's slabs start.
	s.firstSlab = make([]int, len(s.regions)+1)
	for _, owner := range owners {
		s.firstSlab[owner+1]++
	}
	for i := range s.regions {
		s.firstSlab[i+1] += s.firstSlab[i]
		if widenToShareAByte(slabs[s.firstSlab[i]:s.firstSlab[i+1]]) {
			s.incomplete = true // it does not look for plans in which two regions change places
		}
	}

	// The problem has its items in an order of its own, so note where each slab went.
	s.slabs = newProblem(slabs)
	s.itemOf = make([]int32, len(slabs))
	for i, k := range s.slabs.origin {
		s.itemOf[k] = int32(i)
		s.windows = append(s.windows, span{slabs[k].Offset, slabs[k].Offset + slabs[k].Size})
	}
}

// start makes a first plan, largest region first, seeds the exact search with it, and runs one round.
func (s *gapSolver) start(work int64) {
	bySize := sortedBy(indices(len(s.regions)), func(i int32) int64 { return -s.regions[i].Size })
	s.offer(s.firstFit(bySize, s.graceMeter()))
	if s.precedences != nil && !s.settled() {
		s.order = orderSearchOver(s.regions, s.precedences, s.best.Offsets)
	}
	s.round(work)
}

// widenToShareAByte makes some byte lie in all the slabs of one region, and reports whether it had to widen any.
// Two such regions cannot change places: the one with the lower shared byte is always the lower.
func widenToShareAByte(slabs []Region) (widened bool) {
	var shared int64
	for _, slab := range slabs {
		shared = max(shared, slab.Offset)
	}
	for k, slab := range slabs {
		if slab.Offset+slab.Size <= shared {
			slabs[k].Size = shared + 1 - slab.Offset
			widened = true
		}
	}
	return widened
}

// mostSlabPairs is how many slabs may meet, in pairs, for the exact search to be set up.
const mostSlabPairs = 100_000

// gapPrecedences returns both orders of every two regions whose slabs meet, or nil if there are too many.
// The distance of each is the least that keeps every slab of one region under those of the other that it meets.
func gapPrecedences(regions, slabs []Region, owners []int) []precedence {
	precedences := []precedence{}
	places := map[[2]int]int{} // in precedences, of each pair's first order
	var live []int
	pairs := 0
	for _, k := range regionsByLifetime(slabs) {
		live = slices.DeleteFunc(live, func(other int) bool { return slabs[other].End <= slabs[k].Start })
		pairs += len(live)
		if pairs > mostSlabPairs {
			return nil
		}
		for _, other := range live {
			a, b := min(k, other), max(k, other)
			i, j := owners[a], owners[b]
			if regions[i].Fixed && regions[j].Fixed {
				continue
			}
			under := precedence{int32(i), int32(j), slabs[a].Offset + slabs[a].Size - slabs[b].Offset}
			over := precedence{int32(j), int32(i), slabs[b].Offset + slabs[b].Size - slabs[a].Offset}
			if at, ok := places[[2]int{i, j}]; ok {
				precedences[at].distance = max(precedences[at].distance, under.distance)
				precedences[at+1].distance = max(precedences[at+1].distance, over.distance)
			} else {
				places[[2]int{i, j}] = len(precedences)
				precedences = append(precedences, under, over)
			}
		}
		live = append(live, k)
	}
	return precedences
}

// round gives each method about so much work.
func (s *gapSolver) round(work int64) {
	s.ignoreGaps(Options{Threads: 1}, work)
	s.reorder(&meter{ctx: s.ctx, limit: work})
	if s.order != nil {
		s.search(s.ctx, work)
	}
}

// ignoreGaps runs the plain solver, if that could help, and then lets the regions of its plan fall into the gaps.
func (s *gapSolver) ignoreGaps(opt Options, work int64) {
	if s.settled() || LowerBound(s.regions).Bytes >= s.best.Size {
		return
	}
	whole, err := solve(s.ctx, s.regions, opt, work, allTechniques)
	if err != nil {
		return // fixed regions lie in each other's gaps
	}
	s.offer(whole.Offsets)
	s.offer(s.firstFit(byOffset(whole.Offsets), s.graceMeter()))
}

// graceMeter returns a meter that runs out only some time after the deadline.
func (s *gapSolver) graceMeter() *meter {
	return &meter{ctx: s.ctx, limit: unbounded, grace: firstPlanGrace}
}

func byOffset(offsets []int64) []int32 {
	return sortedBy(indices(len(offsets)), func(i int32) int64 { return offsets[i] })
}

// reorder repeats first fit in the order of a plan's offsets, but with the regions
// at its top moved to random earlier places. It goes on from any plan that is no larger.
func (s *gapSolver) reorder(m *meter) {
	offsets := s.best.Offsets
	for !s.settled() && m.spend(0) {
		keys := slices.Clone(offsets)
		for i, r := range s.regions {
			if offsets[i]+r.Size == s.best.Size {
				keys[i] = s.rng.Int64N(offsets[i] + 1)
			}
		}
		next := s.firstFit(byOffset(keys), m)
		if s.sizeOf(next) <= s.best.Size {
			offsets = next
			s.offer(next)
		}
	}
}

// firstFit places the fixed regions, and then gives each of the others, in order, the lowest offset
// at which its slabs are free. If m runs out, it stacks those that are left on top.
func (s *gapSolver) firstFit(order []int32, m *meter) []int64 {
	var fixed, others []int32
	var top int64
	offsets := make([]int64, len(s.regions))
	for _, i := range order {
		if r := s.regions[i]; r.Fixed {
			fixed = append(fixed, i)
			offsets[i] = r.Offset
			top = max(top, r.Offset+r.Size)
		} else {
			others = append(others, i)
		}
	}
	free := newSpace(s.slabs)
	for _, i := range slices.Concat(fixed, others) {
		r := s.regions[i]
		own := s.itemOf[s.firstSlab[i]:s.firstSlab[i+1]]
		inTime := m.spend(firstFitWork * int64(1+len(own)))
		switch {
		case r.Fixed:
		case inTime:
			free.cursors = free.cursors[:0]
			for _, k := range own {
				free.gather(free.root(), s.slabs.items[k].stretch, s.windows[k])
			}
			offsets[i] = free.lowest(r.Align)
		default:
			offsets[i] = roundUp(top, r.Align)
		}
		top = max(top, offsets[i]+r.Size)
		if !inTime {
			continue
		}
		for _, k := range own {
			bytes := span{offsets[i] + s.windows[k].lo, offsets[i] + s.windows[k].hi}
			free.take(free.root(), s.slabs.items[k].stretch, bytes)
		}
	}
	return offsets
}

// result drops the search's proof if it has left some valid plans out.
func (s *gapSolver) result() Plan {
	if s.incomplete {
		s.lower = s.bound
	}
	return s.overlapSolver.result()
}
