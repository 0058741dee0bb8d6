package pack

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
)

// Options tune [Solve]. The zero value asks for the smallest plan, on all cores.
type Options struct {
	// Align rounds every size up to a multiple of itself, and makes every offset one.
	Align int64
	// Capacity, if not nil, ends the search at the first plan of at most that many bytes.
	Capacity *int64
	// Threads limits the cores used. Zero means all.
	Threads int
	// Progress, if not nil, is told of each smaller plan, and of the size that none can
	// beat. It runs on the goroutine that called Solve.
	Progress func(size, bound int64)
}

// Solve searches for the smallest plan. It stops when it has proved one optimal, has met
// the capacity or proved it too small, or when ctx ends, and returns the best plan so far.
// A proof can take for ever, so give ctx a deadline. Even past it, Solve finishes one greedy plan.
//
// Unless ctx cuts it short, Solve gives the same plan on any number of threads.
// Its errors are those of [Check], and a [*Violation] for fixed regions that collide.
func Solve(ctx context.Context, regions []Region, opt Options) (Plan, error) {
	return solve(ctx, regions, opt, unbounded, allTechniques)
}

// Best is the [Rule] that gives [Solve] one thread and a fixed amount of work:
// a few tens of milliseconds, or on a large input enough for a few greedy plans.
func Best(regions []Region) (Plan, error) {
	return solve(context.Background(), regions, Options{Threads: 1}, quickWork(len(regions)), allTechniques)
}

func quickWork(regions int) int64 { return 6_000_000 + 200*int64(regions) }

// techniques is a set of the solver's methods. Only BenchmarkAblation leaves any out, to measure what each is worth.
type techniques uint

const (
	useGreedyOrders techniques = 1 << iota // beyond the first
	useLargestFirst
	useExactSearch
	useBasins
	useRepair
	useGlue
	useLocalSearch
	useBarycentres

	allTechniques techniques = 1<<iota - 1
)

func (set techniques) uses(one techniques) bool { return set&one != 0 }

// A solver holds what all attempts at one problem share.
type solver struct {
	techniques
	regions  []Region
	origin   []int32 // the region of each item of the whole problem
	parts    []part
	capacity int64 // or minimise
	grain    int64
	step     int64 // sizes of plans differ by multiples of this
}

const minimise = -1

// maxItemsInFlight limits the threads on huge problems, where each needs much memory.
const maxItemsInFlight = 2_000_000

// solve is [Solve] with a limit on its work. Unless that is unbounded, opt.Threads must be 1.
func solve(ctx context.Context, regions []Region, opt Options, work int64, set techniques) (Plan, error) {
	regions, err := opt.apply(regions)
	if err != nil {
		return Plan{}, err
	}
	p := newProblem(regions)
	offsets := make([]int64, len(p.items))
	s := &schedule{meter: meter{ctx: ctx, limit: work}, progress: opt.Progress}
	s.solver = &solver{
		techniques: set,
		regions:    regions,
		origin:     p.origin,
		parts:      p.split(offsets),
		capacity:   minimise,
		grain:      p.grain,
		step:       p.step(),
	}
	if opt.Capacity != nil {
		s.capacity = *opt.Capacity
	}
	cores := runtime.GOMAXPROCS(0)
	s.threads = min(cmp.Or(opt.Threads, cores), cores, 1+maxItemsInFlight/(len(offsets)+1))
	s.best = incumbent{slices.Repeat([]partPlan{{top: unbounded}}, len(s.parts)), p.bound()}
	p.items = nil // the parts have their own
	s.run()
	best := s.best
	for k, part := range s.parts {
		for i, at := range best.plans[k].offsets {
			offsets[part.origin[i]] = part.base + at
		}
	}

	plan := p.plan(regions, offsets)
	lower := best.lower
	if plan.Size > best.size() {
		lower = plan.Size // an empty region is fixed above all the others
	}
	switch {
	case opt.Capacity != nil && lower > s.capacity:
		plan.Status = Infeasible
	case plan.Size == lower:
		plan.Status = Optimal
	}
	return plan, nil
}

// apply is align, and also refuses fixed regions that collide.
func (opt Options) apply(regions []Region) ([]Region, error) {
	regions, err := opt.align(regions)
	if err != nil {
		return nil, err
	}
	return regions, findFixedCollision(regions)
}

// align checks the options and the regions, and returns the regions as opt.Align leaves them.
func (opt Options) align(regions []Region) ([]Region, error) {
	switch {
	case opt.Align < 0:
		return nil, fmt.Errorf("alignment %d is negative", opt.Align)
	case opt.Threads < 0:
		return nil, fmt.Errorf("thread count %d is negative", opt.Threads)
	case opt.Capacity != nil && *opt.Capacity < 0:
		return nil, fmt.Errorf("capacity %d is negative", *opt.Capacity)
	case opt.Align <= 1:
		return regions, Check(regions)
	}
	if err := Check(regions); err != nil {
		return nil, err
	}
	regions = slices.Clone(regions)
	for i := range regions {
		r := &regions[i]
		factor := max(r.Align, 1) / gcd(max(r.Align, 1), opt.Align)
		if factor > unbounded/opt.Align || r.Size > unbounded-opt.Align {
			return nil, &RegionError{i, fmt.Sprintf("aligned to %d, it passes 2^63-1 bytes", opt.Align)}
		}
		r.Size = roundUp(r.Size, opt.Align)
		r.Align = factor * opt.Align
	}
	return regions, Check(regions)
}
