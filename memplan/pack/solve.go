package pack

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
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
	return solve(ctx, regions, opt, unbounded)
}

// Best is the [Rule] that gives [Solve] one thread and a fixed amount of work:
// a few tens of milliseconds, or on a large input enough for a few greedy plans.
func Best(regions []Region) (Plan, error) {
	return solve(context.Background(), regions, Options{Threads: 1}, 6_000_000+200*int64(len(regions)))
}

// A solver holds what all attempts at one problem share.
type solver struct {
	parts    []part
	capacity int64 // or minimise
	grain    int64
	step     int64 // sizes of plans differ by multiples of this
}

const minimise = -1

func solve(ctx context.Context, regions []Region, opt Options, work int64) (Plan, error) {
	regions, err := opt.apply(regions)
	if err != nil {
		return Plan{}, err
	}
	p := newProblem(regions)
	offsets := make([]int64, len(p.items))
	s := &solver{parts: p.split(offsets), capacity: minimise, grain: p.grain, step: p.step()}
	if opt.Capacity != nil {
		s.capacity = *opt.Capacity
	}
	best := standing{slices.Repeat([]layout{{top: unbounded}}, len(s.parts)), p.bound()}
	p.items = nil // the parts have their own
	best = s.improve(ctx, best, opt, work, len(offsets))
	for k, part := range s.parts {
		for i, at := range best.layouts[k].offsets {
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

// apply checks the options and the regions, and returns the regions as opt.Align leaves them.
func (opt Options) apply(regions []Region) ([]Region, error) {
	switch {
	case opt.Align < 0:
		return nil, fmt.Errorf("alignment %d is negative", opt.Align)
	case opt.Threads < 0:
		return nil, fmt.Errorf("thread count %d is negative", opt.Threads)
	case opt.Capacity != nil && *opt.Capacity < 0:
		return nil, fmt.Errorf("capacity %d is negative", *opt.Capacity)
	case opt.Align <= 1:
		return regions, checkPlannable(regions)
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
		r.Size, r.Align = roundUp(r.Size, opt.Align), factor*opt.Align
	}
	return regions, checkPlannable(regions)
}

// maxItemsInFlight limits the threads on huge problems, where each needs much memory.
const maxItemsInFlight = 2_000_000

// improve makes attempts 0, 1, 2, ... until the standing is final, or time or work runs out.
func (s *solver) improve(ctx context.Context, best standing, opt Options, work int64, items int) standing {
	threads := min(cmp.Or(opt.Threads, runtime.GOMAXPROCS(0)), runtime.GOMAXPROCS(0), 1+maxItemsInFlight/(items+1))
	for number := 0; ; {
		var a *attempt
		if threads == 1 || number == 0 {
			a = &attempt{solver: s, standing: best, meter: meter{ctx: ctx, limit: work}, number: number}
			a.run()
			work -= a.work
		} else {
			a = s.race(ctx, best, number, threads)
		}
		if opt.Progress != nil && (number == 0 || a.size() < best.size()) {
			opt.Progress(a.size(), a.lower)
		}
		best, number = a.standing, a.number+1
		tooSmall := s.capacity != minimise && best.lower > s.capacity
		if tooSmall || best.size() <= a.goal() || work <= 0 || ctx.Err() != nil {
			return best
		}
	}
}

// race runs attempts from number up on several threads. It returns the one with the lowest
// number that improves on best: the very one that a single thread would have come to.
func (s *solver) race(ctx context.Context, best standing, number, threads int) *attempt {
	var (
		mu      sync.Mutex
		workers sync.WaitGroup
		winner  *attempt
		running = map[int]context.CancelFunc{}
	)
	// next settles the attempt that a worker has finished, if any, and hands it another.
	next := func(done *attempt) *attempt {
		mu.Lock()
		defer mu.Unlock()
		if done != nil && done.improved && (winner == nil || done.number < winner.number) {
			winner = done
		}
		for n, cancel := range running {
			if done != nil && n == done.number || winner != nil && n > winner.number {
				cancel()
				delete(running, n)
			}
		}
		if winner != nil || ctx.Err() != nil {
			return nil
		}
		a := &attempt{solver: s, standing: best, meter: meter{limit: unbounded}, number: number}
		a.ctx, running[number] = context.WithCancel(ctx)
		number++
		return a
	}
	for range threads {
		workers.Go(func() {
			for a := next(nil); a != nil; a = next(a) {
				a.run()
			}
		})
	}
	workers.Wait()
	return cmp.Or(winner, &attempt{solver: s, standing: best})
}
