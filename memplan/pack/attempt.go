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
	a.rng = rand.New(rand.NewPCG(uint64(a.number), uint64(P[49])))
	a.layouts = slices.Clone(a.layouts)
	var stuck int64
	for _, k := range sortedBy(indices(len(a.parts)), func(k int32) int64 { return -a.layouts[k].top }) {
		if a.layouts[k].top <= max(stuck, a.goal()) {
			return
		}
		if round, greedy := a.parts[k].schedule(a.number); greedy {
			a.keep(k, a.greedy(a.parts[k], round))
		} else {
			a.search(k, round)
		}
		stuck = max(stuck, a.layouts[k].top)
	}
}

// goal returns the size at which there is no more to do.
func (a *attempt) goal() int64 { return max(a.lower, a.capacity) }

// schedule says whether attempt n is greedy or a search, and how many of its kind came before.
// A search costs about the square of what a greedy plan does, so large problems get more of those.
func (p *problem) schedule(n int) (round int, greedy bool) {
	opening := len(openings) + len(p.items)/4000
	period := 2 + len(p.items)/4000
	if n < opening {
		return n, true
	}
	n -= opening
	if len(p.items) < 1000 {
		return n, false
	}
	return n/period + min(n%period, 1)*(opening+n), n%period > 0
}

func (a *attempt) greedy(p part, round int) []int64 {
	m := &a.meter
	if round == 0 {
		m = unmetered() // there must be some plan
	}
	order := p.greedyOrder(round, a.rng)
	if len(p.fixed) > 0 || round == 2 {
		return p.firstFit(order, m)
	}
	return p.skyline(order, m)
}

// search makes a few runs of the exact search on part k, each with a new taste.
func (a *attempt) search(k int32, round int) {
	p := a.parts[k]
	coarse, refine := p.problem, slices.Clone[[]int64]
	if p.plain && a.rng.Float64() < P[13] {
		coarse, refine = p.glued(a.rng, 1-P[14]*math.Pow(a.rng.Float64(), 2))
		a.work += 300 * int64(len(p.items))
	}
	s := newSearch(coarse, &a.meter)
	lower := a.lower // for the coarse problem
	for range int(P[16]) {
		if a.layouts[k].top <= max(lower, a.goal()) || !a.spend(30*int64(len(coarse.items))) {
			return
		}
		aim := a.aim(lower, a.layouts[k].top)
		switch s.run(aim-p.base, coarse.drawTaste(a.rng), int(P[3])*luby(round+1)) {
		case solved:
			a.keep(k, refine(s.offsets))
		case refuted:
			lower = aim + a.step
			if len(coarse.items) == len(p.items) {
				a.lower, a.improved = lower, true
			}
			if a.capacity != minimise && lower > a.capacity {
				return
			}
		}
	}
}

// aim picks a capacity from lower up to just under top: often the goal, else a step down that is usually small.
func (a *attempt) aim(lower, top int64) int64 {
	aim := max(lower, a.capacity)
	if unpadded := roundUp(lower, a.grain); a.capacity == minimise && unpadded < top {
		aim = unpadded
	}
	if a.rng.Float64() < P[27] && (a.capacity == minimise || a.rng.IntN(4) == 0) {
		aim = max(aim, top-1-int64(float64(top-aim)*math.Pow(a.rng.Float64(), P[28])))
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
