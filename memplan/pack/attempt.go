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
}

func unmetered() *meter { return &meter{ctx: context.Background(), limit: unbounded} }

// spend records work, and reports whether more may follow.
func (m *meter) spend(work int64) bool {
	m.work += work
	return m.work <= m.limit && m.ctx.Err() == nil
}

// A layout is a plan for one part.
type layout struct {
	offsets []int64
	top     int64 // with the part's base
}

// A standing is what is known of a problem so far. Its slices are replaced, never changed.
type standing struct {
	layouts []layout // for each part, the best
	lower   int64    // no plan is smaller
}

func (s standing) size() int64 {
	size := s.lower
	for _, l := range s.layouts {
		size = max(size, l.top)
	}
	return size
}

// An attempt is one try at a better standing. Its result depends only on its
// number and on the standing that it starts from, which makes [Solve] repeatable.
type attempt struct {
	*solver
	standing
	meter
	number   int
	rng      *rand.Rand
	improved bool
}

// run works on the parts from the highest down, for as long as that lowers the plan.
func (a *attempt) run() {
	a.rng = rand.New(rand.NewPCG(uint64(a.number), 0))
	a.layouts = slices.Clone(a.layouts)
	var stuck int64
	for _, k := range sortedBy(indices(len(a.parts)), func(k int32) int64 { return -a.layouts[k].top }) {
		if a.number > 0 && a.layouts[k].top <= max(stuck, a.goal()) {
			return
		}
		a.workOn(k)
		stuck = max(stuck, a.layouts[k].top)
	}
}

// goal returns the size at which there is no more to do.
func (a *attempt) goal() int64 { return max(a.lower, a.capacity) }

// workOn does to part k what is due at this attempt: a few greedy plans, and from then on searches.
// A search costs far more than a greedy plan on a large part, so those keep getting greedy plans too.
func (a *attempt) workOn(k int32) {
	p := a.parts[k]
	period := 1 + len(p.items)/5000
	switch n := a.number - len(openings) - period; {
	case a.number == 0:
		a.keep(k, p.greedy(p.greedyOrder(0, a.rng), unmetered())) // there must be some plan
	case n == -1:
		a.keep(k, p.firstFit(p.sortedBy(func(it *item) int64 { return -it.size }), &a.meter))
	case n >= 0 && n%period == 0 && len(p.items) <= maxSearchItems:
		a.search(k, n/period)
	case a.spend(100 * int64(len(p.items))):
		a.keep(k, p.greedy(p.greedyOrder(a.number, a.rng), &a.meter))
	}
}

// maxSearchItems is the size past which one run of the search would take many minutes.
const maxSearchItems = 200_000

func (p *problem) greedy(order []int32, m *meter) []int64 {
	if len(p.fixed) > 0 {
		return p.firstFit(order, m)
	}
	return p.skyline(order, m)
}

// search works on part k with the exact search. It starts from the best plan, from a glued problem, or from nothing.
//
// The odds and weights in this package were tuned on generated problems: judge a change by BenchmarkCut.
func (a *attempt) search(k int32, round int) {
	p := a.parts[k]
	coarse, refine := p.problem, slices.Clone[[]int64]
	var last []int64                                                  // a complete plan for the coarse problem
	if a.rng.Float64() < min(0.2+float64(len(p.items))/50_000, 0.8) { // the larger, the more a fresh start costs
		last = a.layouts[k].offsets
	} else if a.rng.Float64() < 0.8 {
		coarse, refine = p.glued(a.rng, &a.meter)
	}
	s := newSearch(coarse, &a.meter)
	lower := a.lower // for the coarse problem
	for tries := 2; tries > 0 && a.layouts[k].top > max(lower, a.goal()) && a.spend(0); {
		aim := a.aim(lower, a.layouts[k].top)
		switch s.fit(aim-p.base, last, a.rng, luby(round+1)) {
		case solved:
			a.keep(k, refine(s.offsets))
			last = slices.Clone(s.offsets)
		case refuted:
			lower = aim + a.step
			if len(coarse.items) == len(p.items) {
				a.lower, a.improved = lower, true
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
	if a.rng.Float64() < 0.5 && (a.capacity == minimise || a.rng.IntN(4) == 0) {
		aim = max(aim, top-1-int64(float64(top-aim)*math.Pow(a.rng.Float64(), 2)))
	}
	return aim - aim%a.step
}

func (a *attempt) keep(k int32, offsets []int64) {
	if offsets == nil {
		return
	}
	if top := a.parts[k].base + a.parts[k].top(offsets); top < a.layouts[k].top || a.layouts[k].offsets == nil {
		a.layouts[k], a.improved = layout{offsets, top}, true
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
