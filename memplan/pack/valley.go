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
		if seen++; s.plateaus[t].choice < v.choice {
			v, lo = s.plateaus[t], t
		}
	}
	s.meter.work += int64(seen)
	return v, lo
}

// survey rates the plateau that starts at lo.
func (s *search) survey(lo int32) plateau {
	h, hi := s.height[lo], lo+1
	for s.crossing[hi] > 0 && s.height[hi] == h {
		hi++
	}
	v := plateau{end: hi, choice: noMove}
	wall := min(s.walls(stretch{lo, hi}))
	if wall < h {
		return v
	}
	inside := s.inside(stretch{lo, hi})
	if len(inside) == 0 && wall == unbounded {
		return v
	}

	// A section whose floor stays bare wastes at least the height of a wall or of another item.
	waste, overlooked := wall-h, false
	for _, i := range inside {
		switch it := &s.items[i]; {
		case s.banned[i] == h:
			overlooked = overlooked || it.fixed == movable && it.lowest(h)+it.size <= wall
		case it.fixed > h:
			waste, v.choice, v.section = min(waste, it.fixed-h, it.size), lastResort, it.lo
		default:
			s.delta[it.lo]++
			s.delta[it.hi]--
			waste, v.choice, v.section = min(waste, it.size), lastResort, it.lo
		}
	}
	var count int64
	waste += s.reserved(h + waste)
	for t := lo; t < hi; t++ {
		count += s.delta[t]
		choice := float32(count)
		switch mayWaste := s.slack[t] >= waste; {
		case mayWaste && count == 0:
			continue
		case mayWaste:
			choice += 1 + s.perSlack*float32(s.slack[t])
		case count == 0:
			choice = deadEnd * (1 + s.trouble[t])
		case count == 1:
			choice = 0
		}
		if weight := 1 + s.trouble[t]; choice < v.choice*weight {
			v.choice, v.section = choice/weight, t
		}
	}
	clear(s.delta[lo : hi+1])
	switch {
	case v.choice < 0, v.choice == noMove && (overlooked || wall == unbounded):
		v.choice = deadEnd // a plan that wastes room for an overlooked item has a better twin
	case v.choice == noMove:
		v.choice = mustLift
	}
	return v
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
	out, n := s.found, 0
	mask := ^uint64(0) << (from & 63)
	for w := from >> 6; w<<6 < to; w++ {
		if to-w<<6 < 64 {
			mask &= 1<<(to&63) - 1
		}
		for word := s.unplaced[w] & mask; word != 0; word &= word - 1 {
			i := w<<6 + int32(bits.TrailingZeros64(word))
			if out[n] = i; s.items[i].hi <= x.hi {
				n++
			}
		}
		mask = ^uint64(0)
	}
	s.meter.work += int64(2*n + x.width() + 10)
	return out[:n]
}

// unfillableBasin looks at the basins that the new wall x has closed on each side. Up to its
// rim a basin can hold only the items within it, and what they leave empty must come out of the slack.
func (s *search) unfillableBasin(x stretch) (why stretch, found bool) {
	top := s.height[x.lo]
	for _, side := range [...]struct{ from, step, inner int32 }{{x.lo - 1, -1, 1}, {x.hi, 1, 0}} {
		highest, reach := int64(-1), int64(unbounded)
		for t := side.from; s.crossing[t+side.inner] > 0 && s.height[t] < top; t += side.step {
			highest, reach = max(highest, s.height[t]), min(reach, s.height[t]+s.slack[t])
			rim := top
			if s.crossing[t+1-side.inner] > 0 {
				rim = min(top, s.height[t+side.step])
			}
			if rim <= highest {
				continue
			}
			if rim += s.reserved(rim); rim <= reach {
				continue
			}
			if basin := (stretch{min(t, side.from), max(t, side.from) + 1}); !s.fills(basin, rim) {
				return s.withWalls(basin), true
			}
		}
	}
	return x, false
}

func (s *search) fills(basin stretch, rim int64) bool {
	for _, i := range s.inside(basin) {
		it := &s.items[i]
		s.delta[it.lo] += it.size
		s.delta[it.hi] -= it.size
	}
	bytes, reach := int64(0), rim
	for t := basin.lo; t < basin.hi; t++ {
		bytes += s.delta[t]
		reach = min(reach, s.height[t]+s.slack[t]+bytes)
	}
	clear(s.delta[basin.lo : basin.hi+1])
	return reach == rim
}
