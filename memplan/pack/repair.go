package pack

import (
	"math"
	"math/rand/v2"
	"slices"
)

// A partialPlan is a plan for some of the items, saved where a search failed.
type partialPlan struct {
	placed  []int32 // each after those beneath it
	offsets []int64
	worth   float64
	why     stretch // where it failed
	height  int64   // and how high up
}

// worth says how much is gained by placing the item. Long items are the hardest to fit in late.
func (it *item) worth() float64 {
	width := float64(it.width())
	return math.Sqrt(float64(it.size)) * width * width
}

func (s *search) record(d *partialPlan, why stretch) {
	d.placed = append(d.placed[:0], s.placed...)
	d.offsets = append(d.offsets[:0], s.offsets...)
	d.worth = s.worth
	d.why = why
	d.height = slices.Min(s.height[why.lo:why.hi])
	s.meter.work += int64(len(s.items) / 4)
}

// These were tuned on generated problems: judge a change by BenchmarkCut.
const (
	firstPatience  = 50 // failures allowed to the first run, for each unit of effort
	repairPatience = 30 // and to each repair
	staleRepairs   = 12 // repairs in a row that may get no further

	// Most searches hold back about all of the slack at first, so that some is left for the last items.
	holdBackOdds  = 0.8
	leastHeldBack = 0.7
	heldBackRange = 0.4

	// A repair tears down up to this share of the sections, or of mostTornFrom, on each side of a failure.
	tornShare    = 0.3
	mostTornFrom = 1000
	// The higher this is, the likelier the tear is to stop just under the failure.
	shallowness = 1.3
)

// fit looks for a plan within capacity, starting from a larger plan if there is one.
//
// A search that gets stuck has mostly gone wrong in one place, long ago, and done well
// elsewhere. So fit tears the plan down around the failure, keeps the rest, and searches
// again with a new heuristic, for as long as that gets further. Effort scales its patience.
func (s *search) fit(capacity int64, larger []int64, rng *rand.Rand, effort int) outcome {
	var heldBack float32 // with none, the first run can prove that there is no plan
	if rng.Float64() < holdBackOdds {
		heldBack = float32(leastHeldBack + heldBackRange*rng.Float64())
	}
	best := partialPlan{worth: -1}
	patience := firstPatience * effort
	if larger != nil {
		best = s.asPartial(larger, rng.IntN(2) == 0)
	}
	for stale := 0; stale <= int(staleRepairs*math.Sqrt(float64(effort))); stale++ {
		if !s.reset(capacity, s.drawHeuristic(rng), heldBack) {
			return refuted
		}
		if !s.rebuild(&best, rng) {
			return gaveUp
		}
		result := s.run(patience)
		if result != gaveUp || !s.meter.spend(40*int64(len(s.items))) || !s.uses(useRepair) {
			return result
		}
		if s.furthest.worth > best.worth {
			stale = 0
		}
		if s.furthest.worth >= best.worth {
			best, s.furthest = s.furthest, best
		}
		patience = repairPatience
	}
	return gaveUp
}

// asPartial returns a complete plan as a partial one, upside down if wanted.
func (p *problem) asPartial(offsets []int64, flip bool) partialPlan {
	d := partialPlan{offsets: slices.Clone(offsets), worth: -1}
	if top := p.top(offsets); flip && p.plain {
		for i, it := range p.items {
			d.offsets[i] = top - offsets[i] - it.size
		}
	}
	d.placed = sortedBy(indices(len(offsets)), func(i int32) int64 { return d.offsets[i] })
	return d
}

// rebuild places the items of d again, but for those in a random box around its failure, those
// that no longer fit, and all that lay on either. These last keep their old offsets as hints.
// It reports false if the meter runs out.
func (s *search) rebuild(d *partialPlan, rng *rand.Rand) bool {
	var box stretch
	if d.why.width() > 0 {
		reach := func() int32 { return int32(tornShare * rng.Float64() * float64(min(s.sections, mostTornFrom))) }
		centre := d.why.lo + rng.Int32N(d.why.hi-d.why.lo)
		box = stretch{centre - reach(), centre + 1 + reach()}
	}
	bottom := int64(float64(d.height) * (1 - math.Pow(rng.Float64(), shallowness)))
	torn := make([]bool, s.sections)
	for _, i := range d.placed {
		it := &s.items[i]
		if !s.meter.spend(int64(3 * it.width())) {
			return false
		}
		if !it.meets(box) || d.offsets[i]+it.size <= bottom {
			if !slices.Contains(torn[it.lo:it.hi], true) && s.drop(i) {
				continue
			}
			s.hints[i] = d.offsets[i]
		}
		for t := it.lo; t < it.hi; t++ {
			torn[t] = true
		}
	}
	return true
}

// drop lets item i fall onto the skyline, if it fits there.
func (s *search) drop(i int32) bool {
	it := &s.items[i]
	at := it.lowest(slices.Max(s.height[it.lo:it.hi]))
	if !s.admits(i, at, s.reserved(at)) {
		return false
	}
	for t := it.lo; t < it.hi; t++ {
		s.slack[t] -= at - s.height[t]
		s.height[t] = at + it.size
	}
	s.offsets[i] = at
	s.toggle(i, -1)
	return true
}
