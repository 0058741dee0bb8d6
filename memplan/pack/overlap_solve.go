package pack

import (
	"context"
	"math"
	"slices"
)

// Solve is [Solve] under these permissions. Its plan is never larger than that of [Best] without them,
// and [Optimal] means that no smaller plan exists under them.
func (pairs Overlaps) Solve(ctx context.Context, regions []Region, opt Options) (Plan, error) {
	if len(pairs) == 0 {
		return Solve(ctx, regions, opt)
	}
	s, err := newOverlapSolver(regions, pairs, opt)
	if err != nil {
		return Plan{}, err
	}
	s.search(ctx, quickOverlapWork)
	// Once the pairs in place are joined, what is left of a problem without leads is the plain solver's kind.
	hasLeads := slices.ContainsFunc(pairs, func(pair Overlap) bool { return !pair.InPlace })
	if !s.settled() && (!hasLeads || s.order == nil) {
		s.tryJoined(func(joined []Region) (Plan, error) {
			return Solve(ctx, joined, Options{Capacity: opt.Capacity, Threads: opt.Threads})
		})
	}
	s.search(ctx, math.MaxInt64)
	return s.result(), nil
}

// Best is the [Rule] that gives [Overlaps.Solve] one thread and a fixed amount of work.
func (pairs Overlaps) Best(regions []Region) (Plan, error) {
	if len(pairs) == 0 {
		return Best(regions)
	}
	s, err := newOverlapSolver(regions, pairs, Options{})
	if err != nil {
		return Plan{}, err
	}
	s.search(context.Background(), quickOverlapWork)
	return s.result(), nil
}

const (
	// quickOverlapWork is the work of Best, in arcs and literals visited: a few tens of milliseconds.
	quickOverlapWork = 3_000_000
	// The first round of probes may meet firstProbeConflicts each, and every round twice as many as the last.
	// A probe keeps a clause for each conflict, so mostProbeConflicts limits its memory.
	firstProbeConflicts = 200
	mostProbeConflicts  = 100_000
)

// An overlapSolver holds the best plan so far, and what has been proved.
type overlapSolver struct {
	regions []Region
	pairs   Overlaps
	opt     Options

	best  Plan
	lower int64 // no plan is smaller
	grain int64 // the size of a plan with no needless gap is a multiple of this

	order     *orderSearch // nil until it is needed, and for a problem that is too large for it
	conflicts int          // the limit of each probe in the next round
}

// newOverlapSolver checks the problem, and starts from the best of three quick plans.
func newOverlapSolver(regions []Region, pairs Overlaps, opt Options) (*overlapSolver, error) {
	if err := pairs.Check(regions); err != nil {
		return nil, err
	}
	regions, err := opt.align(regions)
	if err != nil {
		return nil, err
	}
	// This rule lets fixed regions collide, which leaves it to the pairs to say whether they may.
	greedy, err := TFLiteMicro(regions)
	if err != nil {
		return nil, err
	}
	if err := pairs.Verify(regions, greedy.Offsets, NoCapacity); err != nil {
		return nil, err
	}
	s := new(startOverlapSolver(regions, opt, pairs.LowerBound(regions).Bytes))
	s.pairs = pairs
	for _, pair := range pairs {
		s.grain = gcd(s.grain, pair.Lead)
	}
	s.offer(greedy.Offsets)
	if !s.settled() && slices.ContainsFunc(pairs, func(pair Overlap) bool { return pair.Lead == 0 }) {
		s.tryJoined(Best)
	}
	if !s.settled() && LowerBound(regions).Bytes < s.best.Size {
		if apart, err := Best(regions); err == nil { // it fails if fixed regions overlap
			s.offer(apart.Offsets)
		}
	}
	return s, nil
}

// startOverlapSolver returns a solver that has no plan yet.
func startOverlapSolver(regions []Region, opt Options, bound int64) overlapSolver {
	s := overlapSolver{regions: regions, opt: opt, lower: bound, conflicts: firstProbeConflicts}
	s.best = Plan{Size: math.MaxInt64, Bound: bound}
	for _, r := range regions {
		s.grain = gcd(s.grain, r.Size)
		if r.Align > 1 {
			s.grain = gcd(s.grain, r.Align)
		}
		if r.Fixed {
			s.grain = gcd(s.grain, r.Offset)
			s.lower = max(s.lower, r.Offset+r.Size)
		}
	}
	return s
}

func (s *overlapSolver) sizeOf(offsets []int64) int64 {
	var size int64
	for i, r := range s.regions {
		size = max(size, offsets[i]+r.Size)
	}
	return size
}

// offer takes the offsets of a valid plan, if it is the smallest so far.
func (s *overlapSolver) offer(offsets []int64) {
	size := s.sizeOf(offsets)
	if size >= s.best.Size && s.best.Offsets != nil {
		return
	}
	s.best.Offsets, s.best.Size = offsets, size
	if s.opt.Progress != nil {
		s.opt.Progress(size, s.lower)
	}
}

// settled reports whether the best plan is optimal, or the capacity is met or out of reach.
func (s *overlapSolver) settled() bool {
	if capacity := s.opt.Capacity; capacity != nil {
		return s.best.Size <= *capacity || s.lower > *capacity
	}
	return s.best.Size <= s.lower
}

func (s *overlapSolver) result() Plan {
	plan := s.best
	switch {
	case s.opt.Capacity != nil && s.lower > *s.opt.Capacity:
		plan.Status = Infeasible
	case plan.Size <= s.lower:
		plan.Status = Optimal
	}
	return plan
}

// tryJoined makes one region of each chain of regions that may have the same offset, and plans those by a rule.
func (s *overlapSolver) tryJoined(rule Rule) {
	inputs := make([][]int, len(s.regions))
	for _, pair := range s.pairs {
		if pair.Lead == 0 {
			inputs[pair.Output] = append(inputs[pair.Output], pair.Input)
		}
	}
	type chain struct {
		last      int // the region that joined last
		othersEnd int // the step by which all the others have died
	}
	var chains []chain
	var joined []Region
	chainOf := slices.Repeat([]int{-1}, len(s.regions))
	for _, i := range regionsByLifetime(s.regions) {
		r := s.regions[i]
		// Of the regions in a chain, r may overlap only the last.
		canFollow := func(input int) bool {
			c, before := chainOf[input], s.regions[input]
			return c >= 0 && chains[c].last == input && chains[c].othersEnd <= r.Start &&
				!r.Fixed && !before.Fixed && r.Align == before.Align && r.Start < before.End
		}
		k := slices.IndexFunc(inputs[i], canFollow)
		if k < 0 {
			chainOf[i] = len(chains)
			chains = append(chains, chain{last: i, othersEnd: math.MinInt})
			joined = append(joined, r)
			continue
		}
		c := chainOf[inputs[i][k]]
		chainOf[i] = c
		chains[c] = chain{last: i, othersEnd: joined[c].End}
		joined[c].End = max(joined[c].End, r.End)
		joined[c].Size = max(joined[c].Size, r.Size)
	}
	plan, err := rule(joined)
	if err != nil {
		return // fixed regions overlap, which only the search over orders can allow
	}
	offsets := make([]int64, len(s.regions))
	for i, c := range chainOf {
		offsets[i] = plan.Offsets[c]
	}
	s.offer(offsets)
}

func regionsByLifetime(regions []Region) []int {
	order := make([]int, len(regions))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int { return compareLifetimes(regions, i, j) })
	return order
}

// search probes capacities in rounds, until the answer is settled or the time or the work runs out.
// A round bisects between the bound and the best plan, and takes a probe that gives up for a failure.
func (s *overlapSolver) search(ctx context.Context, work int64) {
	if s.settled() {
		return
	}
	if s.order == nil {
		s.order = newOrderSearch(s.regions, s.pairs, s.best.Offsets)
		if s.order == nil {
			return
		}
	}
	s.order.work = work
	goOn := func() bool { return !s.settled() && s.order.work > 0 && ctx.Err() == nil }
	for goOn() {
		if s.opt.Capacity != nil {
			s.probe(ctx, *s.opt.Capacity/s.grain*s.grain)
		}
		for low := s.lower; low < s.best.Size && goOn(); {
			capacity := low + (s.best.Size-low)/s.grain/2*s.grain
			if !s.probe(ctx, capacity) {
				low = capacity + s.grain
			}
		}
		s.conflicts = min(2*s.conflicts, mostProbeConflicts)
	}
}

// probe looks for a plan within a capacity that is a multiple of the grain, and reports whether it found one.
func (s *overlapSolver) probe(ctx context.Context, capacity int64) bool {
	offsets, refuted := s.order.run(ctx, capacity, s.conflicts)
	if refuted {
		s.lower = max(s.lower, capacity+s.grain)
	}
	if offsets != nil {
		s.offer(offsets)
	}
	return offsets != nil
}
