package pack

import (
	"context"
	"math/rand/v2"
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

	restarts  int   // of local searches
	restartAt int64 // the work done before the last
}

// These were tuned on crowded lists and on graphs: judge a change by BenchmarkCrowded and BenchmarkAblation.
const (
	// A part is crowded if it has at least crowdedItems, and either its mean load is crowdedLoad of its
	// peak or its greedy plans are crowdedExcess above the bound. The exact search does better on the rest.
	crowdedItems  = 500
	crowdedLoad   = 0.85
	crowdedExcess = 0.08

	// The local search does not start on a plan that is within leastLocalExcess of the bound.
	leastLocalExcess = 0.01
	// mostLocalCells limits a part's lifetimes together, in sections, and so the local search to about 100 MB.
	mostLocalCells = 4_000_000

	// The local search may spend on one step as much as all since it started, and at least leastPatience.
	leastPatience = 100_000_000
	// After so many failed steps in a row, it starts again from another plan.
	mostFailures = 2
	// The attempts' turn is a multiple of that patience. Unless the part is crowded, they also start a second ahead.
	usualAttemptShare   = 2
	crowdedAttemptShare = 0.1
	headStart           = 400_000_000

	// The sweeps by barycentres share sweepWork among the parts, and get sweepWorkPerCell more for each cell.
	sweepWork        = 40_000_000
	sweepWorkPerCell = 10
)

// run improves the incumbent until it is final, or time or work runs out.
func (s *schedule) run() {
	s.race(1, unbounded)
	if !s.goOn() {
		return
	}
	for end := s.parts[s.highestPart()].firstSearch(); s.goOn() && s.number < end; {
		s.race(end, unbounded)
	}
	if !s.goOn() {
		return
	}

	s.locals = make([]*localSearch, len(s.parts))
	crowded := false
	for k, plan := range s.best.plans {
		crowded = crowded || plan.top > s.goal() && s.crowded(k)
	}
	if !crowded {
		s.attemptFor(headStart)
	}
	// The local search goes on for as long as it gains, and then the attempts have a turn.
	for s.goOn() {
		s.reviewLocalSearch()
		patience := max(leastPatience, s.work-s.restartAt)
		s.lowerLocally(patience)
		share := float64(usualAttemptShare)
		if crowded && s.goOn() && s.suitsLocalSearch(s.highestPart()) {
			share = crowdedAttemptShare
		}
		s.attemptFor(int64(share * float64(patience)))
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

// excess returns by what share the plan of part k is above the size that no plan can beat.
func (s *schedule) excess(k int) float64 {
	return float64(s.best.plans[k].top-s.best.lower) / float64(s.best.lower)
}

// crowded reports whether the local search should go first on part k.
func (s *schedule) crowded(k int) bool {
	p := s.parts[k]
	var sum float64
	for _, load := range p.load {
		sum += float64(load)
	}
	full := sum >= crowdedLoad*float64(p.peak)*float64(p.sections)
	return len(p.items) >= crowdedItems && (full || s.excess(k) >= crowdedExcess)
}

func (s *schedule) suitsLocalSearch(k int) bool {
	if s.locals[k] != nil {
		return true
	}
	p := s.parts[k]
	fits := len(p.items) <= maxSearchItems && p.cells() <= mostLocalCells
	return fits && s.excess(k) > leastLocalExcess && s.uses(useLocalSearch)
}

// reviewLocalSearch decides where the local search of the highest part goes on from, after a failed step.
// Its long-lived items hardly move, so where they lie badly, only a new start helps.
func (s *schedule) reviewLocalSearch() {
	k := s.highestPart()
	local := s.locals[k]
	if local == nil {
		return
	}
	p, best := s.parts[k], s.best.plans[k]
	behind := best.top < p.base+p.top(local.complete)
	switch {
	case local.failures >= mostFailures, behind && s.restarts > 0:
		s.restarts++
		s.restartAt = s.work
		rng := rand.New(rand.NewPCG(uint64(s.restarts), 4))
		if start := p.greedy(p.greedyOrder(len(firstRules), rng), &s.meter); start != nil {
			s.locals[k] = s.startLocalSearch(k, start)
		}
	case behind:
		local.complete = best.offsets // the attempts have done better
	}
}

// lowerLocally makes steps of the local search on whichever part is highest, until one fails or does not suit.
func (s *schedule) lowerLocally(patience int64) {
	for stepped := true; stepped && s.goOn(); {
		k := s.highestPart()
		if !s.suitsLocalSearch(k) {
			return
		}
		p := s.parts[k]
		if s.locals[k] == nil {
			s.locals[k] = s.startLocalSearch(k, s.best.plans[k].offsets)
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

// startLocalSearch starts on part k from a plan, or from one by barycentres if that is lower on average.
func (s *schedule) startLocalSearch(k int, start []int64) *localSearch {
	p := s.parts[k]
	if len(p.fixed) == 0 && s.uses(useBarycentres) {
		events := p.events(func(i int32) Region { return s.regions[s.origin[p.origin[i]]] })
		work := sweepWork*int64(len(p.items))/int64(len(s.origin)) + sweepWorkPerCell*p.cells()
		m := meter{ctx: s.ctx, limit: min(work, (s.limit-s.work)/2)}
		start = p.byBarycentres(events, start, uint64(s.restarts), &m)
		s.work += m.work
	}
	return newLocalSearch(p.problem, start, uint64(s.restarts), s.threads)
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
