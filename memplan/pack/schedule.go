package pack

import (
	"context"
	"slices"
	"sync"
)

// A schedule decides what the solver does next. It goes by counted work and
// never by time, so any number of threads comes to the same plans in the same order.
type schedule struct {
	*solver
	meter
	threads  int
	progress func(size, bound int64)

	best   incumbent
	number int            // of the next attempt
	locals []*localSearch // for each part; nil until it has had a turn
}

const (
	// A plan is crowded if it is more than 1/crowdedExcess above the bound. Greedy plans of real graphs seldom are.
	crowdedExcess = 100
	// mostLocalCells limits a part's lifetimes together, in sections, and so the local search to about 100 MB.
	mostLocalCells = 4_000_000

	// The exact search often solves a part of under smallItems outright. There it has
	// a head start of about a second, and afterwards more of the work than the local search.
	smallItems     = 500
	smallHeadStart = 400_000_000
	// The work of the attempts' turn, as a multiple of the local search's patience.
	smallAttemptShare = 2
	largeAttemptShare = 0.125
	// The local search may spend on one step half of all the work so far, and at least leastPatience.
	leastPatience = 100_000_000

	// The sweeps by barycentres get sweepWork, and sweepWorkPerCell more for each section of each lifetime.
	sweepWork        = 40_000_000
	sweepWorkPerCell = 10
)

// run improves the incumbent until it is final, or time or work runs out.
func (s *schedule) run() {
	s.locals = make([]*localSearch, len(s.parts))
	s.race(1, unbounded)
	if s.goOn() {
		s.open()
	}
	// The local search goes on for as long as it gains, and then the attempts have a turn.
	for s.goOn() {
		patience := max(leastPatience, s.work/2)
		s.lowerLocally(patience)
		if !s.goOn() {
			return
		}
		share := float64(smallAttemptShare)
		if k := s.highestPart(); len(s.parts[k].items) >= smallItems && s.crowded(k) {
			share = largeAttemptShare
		}
		s.attemptFor(int64(share * float64(patience)))
	}
}

// open makes the attempts that come before any local search.
func (s *schedule) open() {
	p := s.parts[s.highestPart()]
	if len(p.items) < smallItems {
		s.attemptFor(smallHeadStart)
		return
	}
	for s.goOn() && s.number < p.firstSearch() {
		s.race(p.firstSearch(), unbounded)
	}
}

// attemptFor makes attempts until they have done so much work.
func (s *schedule) attemptFor(work int64) {
	for end := s.work + work; s.goOn() && s.work < end; {
		s.race(noLastAttempt, end-s.work)
	}
}

// highestPart returns the part that sets the size of a plan that is above the bound.
func (s *schedule) highestPart() int {
	size := s.best.size()
	return slices.IndexFunc(s.best.plans, func(plan partPlan) bool { return plan.top == size })
}

// goOn reports whether a better plan is wanted, and there is time and work left to look for one.
func (s *schedule) goOn() bool {
	tooSmall := s.capacity != minimise && s.best.lower > s.capacity
	return !tooSmall && s.best.size() > s.goal() && s.work < s.limit && s.ctx.Err() == nil
}

func (s *schedule) goal() int64 { return max(s.best.lower, s.capacity) }

// accept makes next the incumbent.
func (s *schedule) accept(next incumbent) {
	if s.progress != nil && (s.number == 0 || next.size() < s.best.size()) {
		s.progress(next.size(), next.lower)
	}
	s.best = next
}

// crowded reports whether part k is work for the local search.
func (s *schedule) crowded(k int) bool {
	if s.locals[k] != nil {
		return true
	}
	p := s.parts[k]
	fits := len(p.items) <= maxSearchItems && p.cells() <= mostLocalCells
	excess := s.best.plans[k].top - s.best.lower
	return fits && excess > s.best.lower/crowdedExcess && s.uses(useLocalSearch)
}

// lowerLocally makes steps of the local search on whichever part is highest, until one is not crowded or a step fails.
func (s *schedule) lowerLocally(patience int64) {
	for k, local := range s.locals {
		if plan := s.best.plans[k]; local != nil && plan.top < s.parts[k].base+local.top(local.complete) {
			local.complete = plan.offsets // the attempts have done better
		}
	}
	for stepped := true; stepped && s.goOn(); {
		k := s.highestPart()
		if !s.crowded(k) {
			return
		}
		p := s.parts[k]
		if s.locals[k] == nil {
			s.locals[k] = newLocalSearch(p.problem, s.startFor(k), s.threads)
		} else {
			stepped = s.locals[k].lower(s.goal()-p.base, &s.meter, patience)
		}
		offsets := s.locals[k].complete
		if top := p.base + p.top(offsets); top < s.best.plans[k].top {
			next := incumbent{slices.Clone(s.best.plans), s.best.lower}
			next.plans[k] = partPlan{offsets, top}
			s.accept(next)
		}
	}
}

// startFor returns the plan from which the local search starts on part k: the
// best so far, or one by barycentres if that is lower on average.
func (s *schedule) startFor(k int) []int64 {
	p := s.parts[k]
	start := s.best.plans[k].offsets
	if len(p.fixed) > 0 || !s.uses(useBarycentres) {
		return start
	}
	events := p.events(func(i int32) Region { return s.regions[s.origin[p.origin[i]]] })
	m := meter{ctx: s.ctx, limit: min(sweepWork+sweepWorkPerCell*p.cells(), (s.limit-s.work)/2)}
	start = p.byBarycentres(events, start, &m)
	s.work += m.work
	return start
}

const noLastAttempt = 1<<31 - 1

// race runs attempts on all threads, until one improves on the incumbent, or they have used up a budget of
// work, or the next has the number end. It takes their results in the order of their numbers,
// and so stops at the very attempt at which a single thread would.
func (s *schedule) race(end int, budget int64) {
	var (
		mu       sync.Mutex
		next     = s.number // to hand out
		settled  = s.number // the attempts before this one are counted
		start    = s.work
		result   = s.best
		finished = map[int]*attempt{}
		running  = map[int]context.CancelFunc{}
	)
	// No attempt takes much longer than all before it, so that one slow search cannot starve the local search.
	attemptLimit := max(budget, s.work/4)
	endAfter := func(a *attempt) {
		end = min(end, a.number+1)
		for number, cancel := range running {
			if number >= end {
				cancel()
			}
		}
	}
	take := func() *attempt {
		mu.Lock()
		defer mu.Unlock()
		if next >= end || next > 0 && s.ctx.Err() != nil {
			return nil
		}
		a := &attempt{solver: s.solver, incumbent: s.best, number: next}
		a.limit = attemptLimit
		if s.limit != unbounded { // then there is one thread, so s.work is repeatable here
			a.limit = min(attemptLimit, s.limit-s.work)
		}
		a.ctx, running[next] = context.WithCancel(s.ctx)
		next++
		return a
	}
	finish := func(a *attempt) {
		mu.Lock()
		defer mu.Unlock()
		running[a.number]()
		delete(running, a.number)
		finished[a.number] = a
		if a.improved {
			endAfter(a)
		}
		for ; settled < end && finished[settled] != nil; settled++ {
			done := finished[settled]
			delete(finished, settled)
			result = done.incumbent
			s.work += done.work
			if s.work-start >= budget || s.work >= s.limit {
				endAfter(done)
			}
		}
	}
	inParallel(s.threads, s.threads, func(int) {
		for a := take(); a != nil; a = take() {
			a.run()
			finish(a)
		}
	})
	s.accept(result)
	s.number = settled
}
