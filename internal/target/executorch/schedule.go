package executorch

import (
	"slices"

	pte "github.com/memstat/memstat/internal/graph/executorch"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/memplan/pack"
)

// A schedule is a method with its instructions in some order.
type schedule struct {
	*method
	order []int // the stored index of the instruction at each step
	lives map[*pte.Region]pte.Span
}

// asStored returns the method in the order of the file.
func (m *method) asStored() *schedule {
	s := &schedule{method: m, order: make([]int, len(m.Instructions)), lives: map[*pte.Region]pte.Span{}}
	for i := range s.order {
		s.order[i] = i
	}
	for _, a := range m.Arenas {
		for _, r := range a.Regions {
			s.lives[r] = r.Span
			if m.lasts(r) {
				s.lives[r] = pte.Span{End: m.Steps}
			}
		}
	}
	return s
}

func (s *schedule) reordered() bool { return !slices.IsSorted(s.order) }

// A problem is one memory of a schedule, as the solver takes it. Its regions are in the order of the arena's.
type problem struct {
	regions []pack.Region
	pairs   pack.Overlaps

	// The solver knows no floors. But a region that has one lasts through the method, so nothing is lost by
	// putting it on top of the rest. Such regions have no size in the list above, and are given here by index.
	lifted []liftedRegion
	floor  int64
}

type liftedRegion struct {
	index       int
	size, align int64
}

// problems returns what a new plan must solve for each memory.
func (s *schedule) problems(align int64, inPlace bool) []problem {
	problems := make([]problem, len(s.Arenas))
	index := map[*pte.Region]int{}
	for i, a := range s.Arenas {
		p := &problems[i]
		for j, r := range a.Regions {
			index[r] = j
			region := pack.Region{Start: s.lives[r].Start, End: s.lives[r].End, Size: r.Size}
			if s.movable(i, r) {
				region.Align = alignmentOf(r, s.aligns[i], align)
				region.Size = sat.RoundUp(r.Size, region.Align)
			} else {
				region.Fixed = true
				region.Offset = r.Offset
			}
			if floor := s.duties[r].floor; floor > 0 && !region.Fixed {
				p.lifted = append(p.lifted, liftedRegion{j, region.Size, region.Align})
				p.floor = max(p.floor, floor)
				region.Size = 0
			}
			p.regions = append(p.regions, region)
		}
	}
	if inPlace {
		for _, pair := range s.inPlacePairs() {
			p := &problems[pair.output.Tensors[0].Memory-1]
			p.pairs = append(p.pairs, pack.Overlap{Input: index[pair.input], Output: index[pair.output], InPlace: true})
		}
	}
	return problems
}

func (m *method) movable(arena int, r *pte.Region) bool {
	return m.pinned[arena] == "" && !m.duties[r].anchored
}

// completed returns the solver's plan with the lifted regions on top.
func (p *problem) completed(plan pack.Plan) pack.Plan {
	for _, r := range p.lifted {
		plan.Offsets[r.index] = sat.RoundUp(max(plan.Size, p.floor), r.align)
		plan.Size = plan.Offsets[r.index] + r.size
		plan.Bound = sat.RoundUp(max(plan.Bound, p.floor), r.align) + r.size
	}
	return plan
}

// alignmentOf returns what a region's new offset must be a multiple of. A model that was exported with less than
// the default keeps to that, though no element may then be worse aligned than it was.
func alignmentOf(r *pte.Region, stored, wanted int64) int64 {
	if wanted > pte.DefaultAlign {
		return max(wanted, stored)
	}
	align := stored
	for _, t := range r.Tensors {
		if width := t.Type.Bits() / 8; r.Offset%width == 0 && r.Size%width == 0 {
			align = max(align, width)
		}
	}
	return align
}
