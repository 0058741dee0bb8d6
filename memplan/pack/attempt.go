package pack

import (
	"context"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
)

// A meter counts work, in units of about one step of an inner loop. Unlike time, work is repeatable.
type meter struct {
	ctx         context.Context
	work, limit int64
	grace       int64 // the work that may be done even after ctx has ended
}

func unmetered() *meter { return &meter{ctx: context.Background(), limit: unbounded} }

// spend records work, and reports whether more may follow.
func (m *meter) spend(work int64) bool {
	m.work += work
	return m.work <= m.limit && (m.work < m.grace || m.ctx.Err() == nil)
}

// A partPlan is a plan for one part.
type partPlan struct {
	offsets []int64
	top     int64 // with the part's base
}

// An incumbent is the best that is known of a problem so far. Its slices are replaced, never changed.
type incumbent struct {
	plans []partPlan // for each part, the best
	lower int64      // no plan is smaller
}

func (best incumbent) size() int64 {
	size := best.lower
	for _, plan := range best.plans {
		size = max(size, plan.top)
	}
	return size
}

// An attempt is one try at a better incumbent. Its result depends only on its
// number and on the incumbent that it starts from, which makes [Solve] repeatable.
type attempt struct {
	*solver
	incumbent
	meter
	number   int
	rng      *rand.Rand
	improved bool
}

// run works on the parts from the highest down, for as long as that lowers the plan.
func (a *attempt) run() {
	a.rng = rand.New(rand.NewPCG(uint64(a.number), 0))
	a.plans = slices.Clone(a.plans)
	var stuck int64 // the highest top that this attempt has left
	for _, k := range sortedBy(indices(len(a.parts)), func(k int32) int64 { return -a.plans[k].top }) {
		if a.number > 0 && a.plans[k].top <= max(stuck, a.goal()) {
			return
		}
		a.workOn(k)
		stuck = max(stuck, a.plans[k].top)
	}
}

// goal returns the size at which there is no more to do.
func (a *attempt) goal() int64 { return max(a.lower, a.capacity) }

const (
	// maxSearchItems is the size past which one run of the search would take many minutes.
	maxSearchItems = 200_000
	// A search costs far more than a greedy plan on a large part. So between
	// two searches, a part gets one greedy plan for each itemsPerGreedyPlan items.
	itemsPerGreedyPlan = 5000
)

// searchPeriod returns how many attempts there are from one search of p to the next.
func (p *problem) searchPeriod() int { return 1 + len(p.items)/itemsPerGreedyPlan }

// firstSearch returns the number of the first attempt that searches p. Those before it make greedy plans.
func (p *problem) firstSearch() int { return len(firstRules) + p.searchPeriod() }

// workOn does to part k what is due at this attempt: a few greedy plans, and from then on searches.
func (a *attempt) workOn(k int32) {
	p := a.parts[k]
	since := a.number - p.firstSearch()
	searchDue := since >= 0 && since%p.searchPeriod() == 0
	switch {
	case a.number == 0:
		a.keep(k, p.firstPlan(p.greedyOrder(0, a.rng), &a.meter))
	case since == -1 && a.uses(useLargestFirst):
		a.keep(k, p.firstFit(p.sortedBy(func(it *item) int64 { return -it.size }), &a.meter))
	case searchDue && len(p.items) <= maxSearchItems && a.uses(useExactSearch):
		a.search(k, since/p.searchPeriod())
	case a.spend(100*int64(len(p.items))) && a.uses(useGreedyOrders):
		a.keep(k, p.greedy(p.greedyOrder(a.number, a.rng), &a.meter))
	}
}

func (p *problem) greedy(order []int32, m *meter) []int64 {
	if len(p.fixed) > 0 {
		return p.firstFit(order, m)
	}
	return p.skyline(order, m)
}

// firstPlanGrace is the work, some tens of milliseconds, that the first plan may take past a deadline.
const firstPlanGrace = 10_000_000

// firstPlan is like greedy, but there must be some plan, so it ignores the limit on work. Fitting items
// around fixed ones can be slow. If time runs out, those that are left go on top, as a skyline.
func (p *problem) firstPlan(order []int32, m *meter) []int64 {
	if len(p.fixed) == 0 {
		return p.skyline(order, unmetered())
	}
	offsets, left := p.fitSome(order, &meter{ctx: m.ctx, limit: unbounded, grace: firstPlanGrace})
	if len(left) == 0 {
		return offsets
	}
	var top int64
	for i, at := range offsets {
		if at != unplaced {
			top = max(top, at+p.items[i].size)
		}
	}
	for i, at := range p.skylineFrom(top, left, unmetered()) {
		if offsets[i] == unplaced {
			offsets[i] = at
		}
	}
	return offsets
}

// The odds of each way to start a search, and of each aim. They were tuned on
// generated problems: judge a change by BenchmarkCut.
const (
	// The larger a part, the more a fresh start costs, so the likelier a search is to start from its best plan.
	leastWarmStartOdds = 0.2
	mostWarmStartOdds  = 0.8
	warmStartItems     = 50_000 // so many items add 1 to the odds

	glueOdds     = 0.8 // that a fresh start is on a glued problem
	stepDownOdds = 0.5 // that a search aims above the goal

	searchTries = 2 // how often an attempt may give up
)

// search works on part k with the exact search. It starts from the best plan, from a glued problem, or from nothing.
func (a *attempt) search(k int32, round int) {
	p := a.parts[k]
	coarse := p.problem
	refine := slices.Clone[[]int64] // turns offsets for coarse into offsets for p
	var last []int64                // a complete plan for coarse
	warmStartOdds := min(leastWarmStartOdds+float64(len(p.items))/warmStartItems, mostWarmStartOdds)
	if a.rng.Float64() < warmStartOdds {
		last = a.plans[k].offsets
	} else if a.rng.Float64() < glueOdds && a.uses(useGlue) {
		coarse, refine = p.glued(a.rng, &a.meter)
	}

	s := newSearch(coarse, &a.meter, a.techniques)
	lower := a.lower // for coarse
	for tries := searchTries; tries > 0 && a.plans[k].top > max(lower, a.goal()) && a.spend(0); {
		aim := a.aim(lower, a.plans[k].top)
		switch s.fit(aim-p.base, last, a.rng, luby(round+1)) {
		case solved:
			a.keep(k, refine(s.offsets))
			last = slices.Clone(s.offsets)
		case refuted:
			lower = aim + a.step
			if len(coarse.items) == len(p.items) { // nothing is glued, so this holds for p too
				a.lower = lower
				a.improved = true
			}
			if a.capacity != minimise && lower > a.capacity {
				return
			}
		case gaveUp:
			tries--
		}
	}
}

// aim picks a capacity from lower up to just under top: often the goal, else a step down that is usually small.
func (a *attempt) aim(lower, top int64) int64 {
	aim := max(lower, a.capacity)
	if unpadded := roundUp(lower, a.grain); a.capacity == minimise && unpadded < top {
		aim = unpadded
	}
	// With a capacity to meet, a plan above it is of less use, so a step down is a quarter as likely.
	if a.rng.Float64() < stepDownOdds && (a.capacity == minimise || a.rng.IntN(4) == 0) {
		share := math.Pow(a.rng.Float64(), 2)
		aim = max(aim, top-1-int64(float64(top-aim)*share))
	}
	return aim - aim%a.step
}

// keep takes offsets, which may be nil, as the plan of part k if they are the best so far.
func (a *attempt) keep(k int32, offsets []int64) {
	if offsets == nil {
		return
	}
	top := a.parts[k].base + a.parts[k].top(offsets)
	if top < a.plans[k].top || a.plans[k].offsets == nil {
		a.plans[k] = partPlan{offsets, top}
		a.improved = true
	}
}

// luby returns the nth term of 1, 1, 2, 1, 1, 2, 4, ...: restarts of these lengths
// are nearly as good as those of the best length, and in the end one is long enough for a proof.
func luby(n int) int {
	for n&(n+1) != 0 {
		n -= 1<<(bits.Len(uint(n))-1) - 1
	}
	return (n + 1) / 2
}
