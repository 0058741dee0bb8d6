package pack

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
)

// A localSearch lowers the plan of a crowded part step by step. It sets a ceiling a little under the plan,
// ejects what does not fit, and has [ejector]s put it back.
//
// It works in rounds. Each cuts time into windows, in which ejectors run side by side while the items
// that cross a cut stay where they are. Nothing in a round depends on which thread runs it, or when.
type localSearch struct {
	*problem
	rng         *rand.Rand
	threads     int
	windowCount int

	complete  []int64 // the last plan that left no item out
	partial   []int64 // the plan under the present ceiling
	ceiling   int64
	penalties []float32 // for each item, how hard it has been to place

	failures int     // steps in a row that were given up
	share    float64 // how much of the way down to the goal the next ceiling goes
}

// These were tuned on crowded lists: judge a change by BenchmarkCrowded.
const (
	// The share grows after a step that took one round, and shrinks after any other.
	leastShare = 0.05
	mostShare  = 0.2
	// penaltyKept is how much of what was learnt under one ceiling counts under the next.
	penaltyKept = 0.8

	windowItems     = 2500
	windowLifetimes = 8
	// An ejector does runWork in a round, or in a large window runToSetUp times the work of setting it up.
	runWork    = 6_000_000
	runToSetUp = 10
)

func newLocalSearch(p *problem, offsets []int64, seed uint64, threads int) *localSearch {
	return &localSearch{
		problem:     p,
		rng:         rand.New(rand.NewPCG(1, 1+seed)),
		threads:     threads,
		windowCount: p.windowCount(),
		complete:    offsets,
		penalties:   slices.Repeat([]float32{1}, len(p.items)),
		share:       mostShare,
	}
}

// windowCount returns into how many windows to cut time. The items that cross
// a cut cannot move, so a window must be several times as long as most lifetimes.
func (p *problem) windowCount() int {
	var area, moment float64
	for _, it := range p.items {
		width := float64(it.width())
		area += float64(it.size) * width
		moment += float64(it.size) * width * width
	}
	usualWidth := moment / area
	most := int(float64(p.sections) / (windowLifetimes * usualWidth))
	wanted := max(len(p.items)/windowItems, 2)
	return max(min(wanted, most), 1)
}

// lower makes one step down towards a goal, and reports whether it has a smaller complete plan.
// It gives up when the meter runs out, or once it has spent its patience. The next step is then smaller.
func (l *localSearch) lower(goal int64, m *meter, patience int64) bool {
	if !l.setCeiling(goal, m) {
		return false
	}
	rounds := 0
	for start := m.work; slices.Contains(l.partial, unplaced); rounds++ {
		if !m.spend(0) || m.work-start > patience {
			l.share /= 2
			l.failures++
			return false
		}
		l.round(m)
	}
	order := sortedBy(indices(len(l.items)), func(i int32) int64 { return l.partial[i] })
	l.complete = l.dropped(order, m)
	l.failures = 0
	if rounds <= 1 {
		l.share = min(2*l.share, mostShare)
	} else {
		l.share = max(l.share/2, min(leastShare, 2*l.share))
	}
	return true
}

// setCeiling starts the next step down. It reports false if there is none to make, or the meter runs out.
func (l *localSearch) setCeiling(goal int64, m *meter) bool {
	goal = roundUp(goal, l.grain) // a stacking keeps even padding under its ceiling
	top := l.top(l.complete)
	if top <= goal {
		return false
	}
	l.ceiling = top - 1 - int64(l.share*float64(top-1-goal))
	s := newStacking(l.problem, l.complete, l.ceiling, m)
	if !s.ejectExcess() {
		return false
	}
	l.partial = s.offsets(l.plain)
	for i, penalty := range l.penalties {
		l.penalties[i] = 1 + (penalty-1)*penaltyKept
	}
	return true
}

// A windowRun is one ejector's work in a round.
type windowRun struct {
	stretch
	seed  uint64
	meter meter

	ids       []int32 // the items that meet the window
	offsets   []int64 // and for each of them, the result
	penalties []float32
	left      float64 // the typical weight of those that are still unplaced
}

// round runs an ejector in each window that has unplaced items. If there is only one such window,
// two try it, which keeps a second core busy.
func (l *localSearch) round(m *meter) {
	windows := l.windows()
	alone := len(windows) == 1
	if alone {
		windows = append(windows, windows[0])
	}
	runs := make([]windowRun, len(windows))
	for k, window := range windows {
		limit := (m.limit - m.work) / int64(len(windows))
		runs[k] = windowRun{stretch: window, seed: l.rng.Uint64(), meter: meter{ctx: m.ctx, limit: limit}}
	}
	inParallel(len(runs), l.threads, func(k int) { l.runWindow(&runs[k]) })
	for _, run := range runs {
		m.work += run.meter.work
	}

	if alone {
		runs = []windowRun{slices.MinFunc(runs, func(a, b windowRun) int { return cmp.Compare(a.left, b.left) })}
	}
	for _, run := range runs {
		for k, i := range run.ids {
			if l.items[i].within(run.stretch) {
				l.partial[i] = run.offsets[k]
				l.penalties[i] = run.penalties[k]
			}
		}
	}
}

// windows cuts time into stretches with about as many items each, and returns those that have unplaced items.
// The cuts are elsewhere in each round, and never go through an unplaced item.
func (l *localSearch) windows() (windows []stretch) {
	length := len(l.items) / l.windowCount
	nextCut := length/2 + l.rng.IntN(length)
	if l.windowCount == 1 {
		nextCut = len(l.items)
	}
	var window stretch // its end is that of the unplaced items so far, or 0 if there are none
	for i, it := range l.items {
		due := i >= nextCut && len(l.items)-i >= length/2
		possible := int(l.first[it.lo]) == i && it.lo >= window.hi
		if due && possible {
			if window.hi > 0 {
				windows = append(windows, stretch{window.lo, it.lo})
			}
			window = stretch{lo: it.lo}
			nextCut = i + length
		}
		if l.partial[i] == unplaced {
			window.hi = max(window.hi, it.hi)
		}
	}
	if window.hi > 0 {
		windows = append(windows, stretch{window.lo, l.sections})
	}
	return windows
}

// runWindow fills in the results of a run. It changes nothing in l.
func (l *localSearch) runWindow(run *windowRun) {
	p := &problem{sections: run.hi - run.lo}
	for i := range l.first[run.hi] {
		it := l.items[i]
		if !it.meets(run.stretch) {
			continue
		}
		if !it.within(run.stretch) {
			it.fixed = l.partial[i]
		}
		it.stretch = stretch{max(it.lo, run.lo) - run.lo, min(it.hi, run.hi) - run.lo}
		p.items = append(p.items, it)
		run.ids = append(run.ids, i)
		run.offsets = append(run.offsets, l.partial[i])
		run.penalties = append(run.penalties, l.penalties[i])
	}
	s := newStacking(p.summed(), run.offsets, l.ceiling, &run.meter)
	run.meter.limit = min(run.meter.limit, max(runWork, runToSetUp*run.meter.work))
	run.left = s.unplacedWeight()
	newEjector(s, run.penalties, rand.New(rand.NewPCG(run.seed, 0))).run()
	// A run that ends further from a plan is undone, or its disorder would spread. Its penalties still count.
	if left := s.unplacedWeight(); left <= run.left {
		run.left = left
		run.offsets = s.offsets(l.plain)
	}
}

// inParallel calls do with 0, 1, ..., n-1, on at most so many threads.
func inParallel(n, threads int, do func(int)) {
	var next atomic.Int64
	work := func() {
		for k := int(next.Add(1)) - 1; k < n; k = int(next.Add(1)) - 1 {
			do(k)
		}
	}
	var helpers sync.WaitGroup
	for range min(n, threads) - 1 {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
}

// dropped returns the plan in which each item, in order, falls onto those before it.
// A fixed item stays at its offset, so the order must have room for it there.
func (p *problem) dropped(order []int32, m *meter) []int64 {
	offsets := make([]int64, len(p.items))
	heights := make([]int64, p.sections)
	for _, i := range order {
		it := &p.items[i]
		under := heights[it.lo:it.hi]
		offsets[i] = it.lowest(slices.Max(under))
		for t := range under {
			under[t] = offsets[i] + it.size
		}
		m.work += int64(10 + len(under))
	}
	return offsets
}
