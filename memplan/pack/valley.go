package pack

import (
	"math"
	"math/bits"
)

// A plateau is a run of sections of equal height that unplaced items tie together.
// One that is lower than its neighbours is a valley: only there does the search act.
type plateau struct {
	end     int32   // 0 if the plateau has not been surveyed since it last changed
	section int32   // the section with the least choice
	choice  float32 // how much choice that is, or one of the constants below
}

const (
	deadEnd    = -2  // the valley cannot be filled
	mustLift   = -1  // nothing can lie on the valley's floor
	lastResort = 1e9 // only items that waste room can go there
	noMove     = math.MaxFloat32
)

const unbounded = math.MaxInt64

// tightestValley returns the valley that leaves the least choice, and where it starts.
func (s *search) tightestValley() (v plateau, lo int32) {
	v.choice = noMove
	seen := 0
	for t := int32(0); t < s.sections && v.choice != deadEnd; t = s.plateaus[t].end {
		if s.plateaus[t].end == 0 {
			s.plateaus[t] = s.survey(t)
		}
		seen++
		if s.plateaus[t].choice < v.choice {
			v, lo = s.plateaus[t], t
		}
	}
	s.meter.work += int64(seen)
	return v, lo
}

// survey rates the plateau that starts at lo.
func (s *search) survey(lo int32) plateau {
	floor := s.height[lo]
	x := stretch{lo, lo + 1}
	for s.crossing[x.hi] > 0 && s.height[x.hi] == floor {
		x.hi++
	}
	v := plateau{end: x.hi, choice: noMove}
	wall := min(s.walls(x))
	if wall < floor {
		return v // not a valley
	}
	inside := s.inside(x)
	if len(inside) == 0 && wall == unbounded {
		return v // finished
	}

	// A section whose floor stays bare wastes at least the height of a wall or of another item.
	waste := wall - floor
	overlooked := false // a banned item would fit in the room that lifting the valley wastes
	for _, i := range inside {
		it := &s.items[i]
		if s.banned[i] == floor {
			overlooked = overlooked || it.fixed == movable && it.lowest(floor)+it.size <= wall
			continue
		}
		v.choice = lastResort
		v.section = it.lo
		waste = min(waste, it.size)
		if it.fixed > floor {
			waste = min(waste, it.fixed-floor)
		} else {
			s.delta[it.lo]++
			s.delta[it.hi]--
		}
	}
	s.findLeastChoice(&v, x, waste+s.reserved(floor+waste))

	switch {
	case v.choice < 0:
		v.choice = deadEnd
	case v.choice != noMove: // some item can go there
	case overlooked || wall == unbounded:
		v.choice = deadEnd // a plan that wastes room for an overlooked item has a better twin
	default:
		v.choice = mustLift
	}
	return v
}

// findLeastChoice points v at the section of x with the fewest ways to go on, if that beats its choice so far.
// Delta holds the changes in the number of candidates, and is cleared. A bare floor wastes at least waste bytes.
func (s *search) findLeastChoice(v *plateau, x stretch, waste int64) {
	var candidates int64
	for t := x.lo; t < x.hi; t++ {
		candidates += s.delta[t]
		weight := 1 + s.conflicts[t]
		choice := float32(candidates)
		switch mayStayBare := s.slack[t] >= waste; {
		case mayStayBare && candidates == 0:
			continue
		case mayStayBare:
			choice += 1 + s.perSlack*float32(s.slack[t])
		case candidates == 0:
			choice = deadEnd * weight
		case candidates == 1:
			choice = 0 // a forced move
		}
		if choice < v.choice*weight {
			v.choice = choice / weight
			v.section = t
		}
	}
	clear(s.delta[x.lo : x.hi+1])
}

// forget drops the surveys that a change within x spoils.
func (s *search) forget(x stretch) {
	lo := max(x.lo-1, 0)
	for s.crossing[lo] > 0 && s.height[lo-1] == s.height[lo] {
		lo--
	}
	clear(s.plateaus[lo : x.hi+1])
}

// walls returns the heights on both sides of x. A side that no unplaced item crosses is unbounded.
func (s *search) walls(x stretch) (left, right int64) {
	left, right = unbounded, unbounded
	if s.crossing[x.lo] > 0 {
		left = s.height[x.lo-1]
	}
	if s.crossing[x.hi] > 0 {
		right = s.height[x.hi]
	}
	return left, right
}

// withWalls returns the sections on which a judgement of x depends.
func (s *search) withWalls(x stretch) stretch {
	return stretch{x.lo - min(s.crossing[x.lo], 1), x.hi + min(s.crossing[x.hi], 1)}
}

// inside returns the unplaced items that lie wholly within x. The next call overwrites them.
func (s *search) inside(x stretch) []int32 {
	from, to := s.first[x.lo], s.first[x.hi]
	out := s.found
	n := 0
	mask := ^uint64(0) << (from & 63) // the bits of this word that are items from from up to to
	for w := from >> 6; w<<6 < to; w++ {
		if to-w<<6 < 64 {
			mask &= 1<<(to&63) - 1
		}
		for word := s.unplaced[w] & mask; word != 0; word &= word - 1 {
			i := w<<6 + int32(bits.TrailingZeros64(word))
			out[n] = i // kept only if n moves on, which spares a branch
			if s.items[i].hi <= x.hi {
				n++
			}
		}
		mask = ^uint64(0)
	}
	s.meter.work += int64(2*n + x.width() + 10)
	return out[:n]
}

// unfillableBasin looks for a dead end beside the new wall x.
//
// A basin is a run of sections, of any heights, that are all lower than the sections at its two ends. The
// lower of those is its rim. Up to the rim it can hold only the items within it, and what they leave
// empty must come out of the slack.
func (s *search) unfillableBasin(x stretch) (why stretch, found bool) {
	if !s.uses(useBasins) {
		return x, false
	}
	top := s.height[x.lo]
	// On the way from x, section t is entered over the boundary t+entry, and left over t+exit.
	for _, way := range [...]struct{ from, step, entry, exit int32 }{
		{from: x.lo - 1, step: -1, entry: 1},
		{from: x.hi, step: 1, exit: 1},
	} {
		highest := int64(-1)
		mayWasteTo := int64(unbounded)
		for t := way.from; s.crossing[t+way.entry] > 0 && s.height[t] < top; t += way.step {
			highest = max(highest, s.height[t])
			mayWasteTo = min(mayWasteTo, s.height[t]+s.slack[t])
			rim := top
			if s.crossing[t+way.exit] > 0 {
				rim = min(top, s.height[t+way.step])
			}
			if rim <= highest {
				continue // no basin ends here
			}
			rim += s.reserved(rim)
			basin := stretch{min(t, way.from), max(t, way.from) + 1}
			if rim > mayWasteTo && !s.fills(basin, rim) {
				return s.withWalls(basin), true
			}
		}
	}
	return x, false
}

// fills reports whether the items within a basin and its slack together reach the rim in every section.
func (s *search) fills(basin stretch, rim int64) bool {
	for _, i := range s.inside(basin) {
		it := &s.items[i]
		s.delta[it.lo] += it.size
		s.delta[it.hi] -= it.size
	}
	var bytes int64
	reach := rim
	for t := basin.lo; t < basin.hi; t++ {
		bytes += s.delta[t]
		reach = min(reach, s.height[t]+s.slack[t]+bytes)
	}
	clear(s.delta[basin.lo : basin.hi+1])
	return reach == rim
}
