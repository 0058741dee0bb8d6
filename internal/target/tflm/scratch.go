package tflm

import (
	"cmp"
	"maps"
	"slices"

	"github.com/memstat/memstat/memplan/pack"
)

// A plan that suits one library may leave no gap for another's scratch, which then goes on top of the tensors.
// That does no harm at a step whose tensors all lie low. So a plan for several libraries keeps the first one's head,
// and has a roof at each step, as high as the others' scratch allows:
//
//	 the other's head ┌──────────────────────────┐
//	 the first's head │ - - - - - │ scratch │ - -│
//	                  │  tensor   └─────────┘◀──── the roof
//	                0 └──────────────────────────┘

// suitOtherLibraries offers plans that also leave room for the other libraries' scratch,
// given the head that the first library can reach.
func (s *planSearch) suitOtherLibraries(c *candidate, head int64) error {
	if len(c.firmwares) == 1 || s.Align > microAlign {
		return nil
	}
	try := func(problem []pack.Region) error {
		plan, err := c.pairs.Best(problem)
		if err == nil {
			s.offer(c, plan.Offsets)
		}
		return err
	}

	// Aim for each library's own bound. That is often out of reach, which takes longer to find than a report may.
	if !s.forAdvice && !s.needsNoMore(c, head, c.bounds) {
		if err := try(c.withRoofs(head, c.bounds)); err != nil {
			return err
		}
	}
	// Keep the first library's head, and let each other need as much as it does now.
	if s.needsNoMore(c, head, nil) {
		return nil
	}
	limits := s.headsWithinCeilings(c)
	if err := try(c.withRoofs(head, limits)); err != nil || s.forAdvice || s.needsNoMore(c, head, nil) {
		return err
	}
	// Give up some of that head: as much as room for any scratch takes, or half of what there was to save.
	halfway := max((head+limits[0])/2/microAlign*microAlign, head)
	return cmp.Or(try(c.withAnyScratch()), try(c.withRoofs(halfway, limits)))
}

// needsNoMore reports whether the best plan so far is as good as one for c that gave the first library this head,
// and each other library its own from a list. With no list, the others do not count.
func (s *planSearch) needsNoMore(c *candidate, head int64, others []int64) bool {
	if s.arenas == nil {
		return false
	}
	if order := cmp.Compare(s.arenas[0].used, c.firmwares[0].arenaFor(head).used); order != 0 {
		return order < 0
	}
	for i := 1; i < len(others); i++ {
		if s.arenas[i].used > c.firmwares[i].arenaFor(others[i]).used {
			return false
		}
	}
	return true
}

// headsWithinCeilings returns, by library, the largest head that a plan for c may have.
func (s *planSearch) headsWithinCeilings(c *candidate) []int64 {
	heads := slices.Clone(c.bounds)
	for i, ceiling := range s.ceilings {
		heads[i] = max(ceiling.used-c.firmwares[i].arenaFor(0).used, 0)
	}
	return heads
}

// withRoofs returns the first library's problem, with fixed regions that reach from each step's roof up to head.
// A plan no larger than head then lets each library's scratch fit below that library's own limit.
func (c *candidate) withRoofs(head int64, limits []int64) []pack.Region {
	roofs := map[int]int64{} // by step
	for i, problem := range c.problems[1:] {
		for _, scratch := range c.poolScratch(problem)[len(c.buffers):] {
			roof := max(max(limits[1+i], head)-scratch.Size, 0) / microAlign * microAlign
			if lowest, known := roofs[scratch.Start]; roof < head && (!known || roof < lowest) {
				roofs[scratch.Start] = roof
			}
		}
	}
	// At a step with a roof, the first library's own scratch may go above it.
	regions := slices.Clone(c.problems[0][:len(c.buffers)])
	for _, scratch := range c.poolScratch(c.problems[0])[len(c.buffers):] {
		if roof, known := roofs[scratch.Start]; known {
			roofs[scratch.Start] = min(roof, max(head-scratch.Size, 0))
		} else {
			regions = append(regions, scratch)
		}
	}
	for _, step := range slices.Sorted(maps.Keys(roofs)) {
		regions = append(regions, pack.Region{Start: step, End: step + 1, Size: head - roofs[step], Fixed: true, Offset: roofs[step]})
	}
	return regions
}

// withAnyScratch returns the problem in which each operator has the largest scratch that any library gives it.
func (c *candidate) withAnyScratch() []pack.Region {
	largest := map[int]pack.Region{} // by step
	for _, problem := range c.problems {
		for _, scratch := range c.poolScratch(problem)[len(c.buffers):] {
			if scratch.Size > largest[scratch.Start].Size {
				largest[scratch.Start] = scratch
			}
		}
	}
	regions := slices.Clone(c.problems[0][:len(c.buffers)])
	for _, step := range slices.Sorted(maps.Keys(largest)) {
		regions = append(regions, largest[step])
	}
	return regions
}

// poolScratch makes one region of each operator's scratch buffers, which follow the buffers of a problem.
// In a gap of that size, the greedy planner cannot fail to fit them.
func (c *candidate) poolScratch(problem []pack.Region) []pack.Region {
	pooled := slices.Clone(problem[:len(c.buffers)])
	for i, r := range problem[len(c.buffers):] {
		if last := len(pooled) - 1; i > 0 && pooled[last].Start == r.Start && pooled[last].End == r.End {
			pooled[last].Size += r.Size
		} else {
			pooled = append(pooled, r)
		}
	}
	return pooled
}
