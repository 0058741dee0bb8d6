package pack

import "math"

// A search decides whether a problem fits a capacity. It builds a plan from the bottom up:
// in some valley of the skyline, an item either lies on the floor or is banned from it, and a
// valley where all are banned is lifted to its lower wall.
//
// It looks only for plans in which no item could move down, and if any plan fits, one of
// those does. Each failure comes with the sections that caused it, so that the search can
// jump back over decisions made elsewhere.
type search struct {
	*problem
	techniques
	meter     *meter
	heuristic heuristic
	capacity  int64
	perSlack  float32 // how much choice a byte of slack is worth
	reserve   float32 // the share of the room above a height that may not be wasted below it
	patience  int     // failures left until the search gives up

	// For each section.
	height    []int64   // all below is placed or wasted
	slack     []int64   // how much more may be wasted
	crossing  []int32   // unplaced items alive both here and in the section before
	conflicts []float32 // recent failures, which draw the search here; they outlast a run
	plateaus  []plateau // valid where a plateau starts
	delta     []int64   // scratch, all zero between uses

	// For each item.
	unplaced []uint64 // bit set
	offsets  []int64
	banned   []int64 // the height of the floor that it may not lie on
	hints    []int64 // an offset to prefer
	found    []int32 // scratch

	placed   []int32     // in the order of placing
	worth    float64     // of the placed items
	furthest partialPlan // the failure with the most worth
	trail    []ban       // the bans to restore on the way back
}

type ban struct {
	item   int32
	height int64
}

type outcome int

const (
	refuted outcome = iota
	solved
	gaveUp
)

// These were tuned on generated problems: judge a change by BenchmarkCut.
const (
	// slackChoices is how many candidates a section with the whole arena to spare is counted as having.
	slackChoices = 30
	// conflictDecay is how much of a section's conflicts is left after a restart.
	conflictDecay = 0.9

	// Changes to an item's priority.
	hintBonus        = 5    // it lay here in the plan that is being repaired
	alignmentPenalty = 3    // its alignment wastes the gap beneath it
	fixedPenalty     = 1000 // it is fixed above the floor and wastes all the room beneath it, so it goes last
)

func newSearch(p *problem, m *meter, set techniques) *search {
	items := len(p.items)
	sections := p.sections + 1
	return &search{
		problem:    p,
		techniques: set,
		meter:      m,

		height:    make([]int64, sections),
		slack:     make([]int64, sections),
		crossing:  make([]int32, sections),
		conflicts: make([]float32, sections),
		plateaus:  make([]plateau, sections),
		delta:     make([]int64, sections),

		unplaced: make([]uint64, items/64+1),
		offsets:  make([]int64, items),
		banned:   make([]int64, items),
		hints:    make([]int64, items),
		found:    make([]int32, items),
	}
}

// reset empties the plan. It reports false if the loads alone pass the capacity.
// The given share of the slack at the peak is held back, and released evenly on the way up.
func (s *search) reset(capacity int64, h heuristic, heldBack float32) bool {
	ceiling := roundUp(capacity, s.grain)
	s.capacity = capacity
	s.heuristic = h
	s.trail = s.trail[:0]
	s.placed = s.placed[:0]
	s.worth = 0
	s.furthest.worth = -1
	s.perSlack = slackChoices / float32(ceiling)
	s.reserve = heldBack * float32(ceiling-s.peak) / float32(ceiling)
	clear(s.height)
	clear(s.crossing)
	clear(s.plateaus)
	for i, it := range s.items {
		s.unplaced[i/64] |= 1 << (i % 64)
		s.banned[i] = -1
		s.hints[i] = -1
		s.crossing[it.lo+1]++
		s.crossing[it.hi]--
	}
	for t := range s.sections {
		s.crossing[t+1] += s.crossing[t]
		s.slack[t] = ceiling - s.load[t]
		s.conflicts[t] *= conflictDecay
	}
	return s.peak <= ceiling
}

// run tries to complete the plan within so many failures.
// It refutes only if it has ruled out every plan, and otherwise gives up.
func (s *search) run(patience int) outcome {
	s.patience = patience
	exhaustive := len(s.placed) == 0 && s.reserve == 0
	result, _ := s.descend()
	if result == refuted && !exhaustive {
		return gaveUp
	}
	return result
}

// reserved returns how much slack is held back for what will lie above a height.
func (s *search) reserved(height int64) int64 {
	return int64(s.reserve * float32(max(s.capacity-height, 0)))
}

// descend completes the plan. When it refutes, it restores the state and says which sections are to blame.
func (s *search) descend() (outcome, stretch) {
	v, lo := s.tightestValley()
	valley := stretch{lo, v.end}
	switch {
	case v.choice == noMove:
		return solved, valley
	case !s.meter.spend(50):
		return gaveUp, valley
	case v.choice == deadEnd:
		return s.fail(s.withWalls(valley))
	case v.choice == mustLift:
		return s.tryLifting(valley)
	}
	i := s.choose(valley, v.section)
	life := s.items[i].stretch
	result, why := s.tryPlacing(i)
	if result != refuted || !why.meets(life) {
		return result, why // if the failure lies elsewhere, a ban cannot mend it: jump back
	}
	result, whyElse := s.tryBanning(i)
	if whyElse.meets(life) {
		whyElse = whyElse.join(why).join(life)
	}
	return result, whyElse
}

// fail records a dead end in the sections why. It gives up if that was one too many.
func (s *search) fail(why stretch) (outcome, stretch) {
	if s.worth > s.furthest.worth {
		s.record(&s.furthest, why)
	}
	s.patience--
	if s.patience < 0 {
		return gaveUp, why
	}
	share := 1 / float32(why.width())
	for t := why.lo; t < why.hi; t++ {
		s.conflicts[t] += share
	}
	return refuted, why
}

// choose returns the most promising item to lay on the valley's floor over section.
func (s *search) choose(valley stretch, section int32) (best int32) {
	h := s.height[section]
	left, right := s.walls(valley)
	most := float32(math.Inf(-1))
	for _, i := range s.inside(valley) {
		it := &s.items[i]
		if it.lo > section {
			break
		}
		if it.hi <= section || s.banned[i] == h {
			continue
		}
		at := it.lowest(h)
		score := s.heuristic.priority[i]
		if it.lo == valley.lo {
			score += s.heuristic.against(left, at+it.size)
		}
		if it.hi == valley.hi {
			score += s.heuristic.against(right, at+it.size)
		}
		if s.hints[i] == at {
			score += hintBonus
		}
		switch {
		case it.fixed == h:
			return i
		case it.fixed != movable:
			score -= fixedPenalty
		case at > h:
			score -= alignmentPenalty
		}
		if score > most {
			best, most = i, score
		}
	}
	return best
}

// tryPlacing lays item i on the floor of its valley.
func (s *search) tryPlacing(i int32) (result outcome, why stretch) {
	it := &s.items[i]
	h := s.height[it.lo]
	mark := len(s.trail)
	at := it.lowest(h)
	if !s.plain && !s.admits(i, at, 0) {
		return refuted, it.stretch
	}
	s.offsets[i] = at
	s.toggle(i, -1)
	s.level(it.stretch, at+it.size, at-h)
	// Items of one lifetime can swap places, so one that failed under this item fails on it.
	for j := s.first[it.lo]; s.plain && j < s.first[it.lo+1]; j++ {
		if s.banned[j] == h && s.items[j].hi == it.hi {
			s.ban(j, at+it.size)
		}
	}
	if basin, found := s.unfillableBasin(it.stretch); found {
		result, why = s.fail(basin)
	} else {
		result, why = s.descend()
	}
	if result == refuted {
		s.unban(mark)
		s.toggle(i, +1)
		s.level(it.stretch, h, h-at)
	}
	return result, why
}

// tryBanning keeps item i, and any just like it, off the floor.
func (s *search) tryBanning(i int32) (outcome, stretch) {
	it := &s.items[i]
	mark := len(s.trail)
	for j := s.first[it.lo]; j < s.first[it.lo+1]; j++ {
		if s.items[j] == *it {
			s.ban(j, s.height[it.lo])
		}
	}
	s.forget(it.stretch)
	result, why := s.descend()
	if result == refuted {
		s.unban(mark)
		s.forget(it.stretch)
	}
	return result, why
}

// tryLifting wastes the valley up to its lower wall.
func (s *search) tryLifting(valley stretch) (outcome, stretch) {
	h := s.height[valley.lo]
	wall := min(s.walls(valley))
	mark := len(s.trail)
	if s.buries(valley, wall, -1) {
		return s.fail(s.withWalls(valley))
	}
	for _, i := range s.inside(valley) {
		s.ban(i, wall) // it would rest on nothing
	}
	s.level(valley, wall, wall-h)
	result, why := s.descend()
	if result == refuted {
		s.unban(mark)
		s.level(valley, h, h-wall)
		if why.meets(valley) {
			why = why.join(s.withWalls(valley))
		}
	}
	return result, why
}

// admits reports whether item i can lie at an offset that may be above the floor.
func (s *search) admits(i int32, at, reserved int64) bool {
	it := &s.items[i]
	for t := it.lo; t < it.hi; t++ {
		if waste := at - s.height[t]; waste > 0 && waste+reserved > s.slack[t] {
			return false
		}
	}
	return at+it.size-it.pad <= s.capacity && !s.buries(it.stretch, at+it.size, i)
}

// buries reports whether raising x to a height would cover the offset of an unplaced fixed item other than except.
func (s *search) buries(x stretch, height int64, except int32) bool {
	s.meter.work += int64(len(s.fixed))
	for _, i := range s.fixed {
		it := &s.items[i]
		if it.fixed < height && it.meets(x) && i != except && s.isUnplaced(i) {
			return true
		}
	}
	return false
}

func (s *search) isUnplaced(i int32) bool { return s.unplaced[i>>6]>>(i&63)&1 == 1 }

// toggle takes item i out of the unplaced ones (change -1), or puts it back (+1).
func (s *search) toggle(i, change int32) {
	s.unplaced[i>>6] ^= 1 << (i & 63)
	s.worth -= float64(change) * s.items[i].worth()
	if change < 0 {
		s.placed = append(s.placed, i)
	} else {
		s.placed = s.placed[:len(s.placed)-1]
	}
	crossing := s.crossing[s.items[i].lo+1 : s.items[i].hi]
	for t := range crossing {
		crossing[t] += change
	}
}

// level sets the height of x, at the cost of some of its slack.
func (s *search) level(x stretch, height, waste int64) {
	for t := x.lo; t < x.hi; t++ {
		s.height[t] = height
		s.slack[t] -= waste
	}
	s.meter.work += int64(x.width())
	s.forget(x)
}

func (s *search) ban(i int32, height int64) {
	s.trail = append(s.trail, ban{i, s.banned[i]})
	s.banned[i] = height
}

func (s *search) unban(mark int) {
	for k := len(s.trail) - 1; k >= mark; k-- {
		s.banned[s.trail[k].item] = s.trail[k].height
	}
	s.trail = s.trail[:mark]
}
