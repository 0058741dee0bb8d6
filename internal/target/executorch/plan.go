package executorch

import (
	"context"
	"fmt"
	"math"
	"slices"

	pte "github.com/memstat/memstat/internal/graph/executorch"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/memplan/pack"
)

// A layout is a schedule with a plan for each memory.
type layout struct {
	*schedule
	plans []memoryPlan // by arena
}

// A memoryPlan is the size of a memory, and the offsets of its regions.
type memoryPlan struct {
	pack.Plan // its size and bound include the padding
	problem
	moved bool // the offsets are not the stored ones
}

// inPlace counts the results that a new plan puts in the bytes of an input.
func (p *memoryPlan) inPlace() (count int) {
	for _, pair := range p.pairs {
		if p.moved && p.Offsets[pair.Input] == p.Offsets[pair.Output] {
			count++
		}
	}
	return count
}

func (l *layout) size() (total int64) {
	for _, plan := range l.plans {
		total += plan.Size
	}
	return total
}

// improves reports whether a layout is smaller than another, and has no memory that is larger.
func (l *layout) improves(other *layout) bool {
	for i, plan := range l.plans {
		if plan.Size > other.plans[i].Size {
			return false
		}
	}
	return l.size() < other.size()
}

// storedLayout returns the method's order and plans as the file has them.
func (m *method) storedLayout() *layout {
	l := &layout{schedule: m.asStored()}
	for i, a := range m.Arenas {
		l.plans = append(l.plans, memoryPlan{Plan: pack.Plan{Size: a.Size, Offsets: m.storedOffsets(i)}})
	}
	return l
}

func (m *method) storedOffsets(arena int) (offsets []int64) {
	for _, r := range m.Arenas[arena].Regions {
		offsets = append(offsets, r.Offset)
	}
	return offsets
}

// plan finds a plan for each memory of a schedule, quickly and repeatably.
func (s *schedule) plan(align int64, inPlace bool) (*layout, error) {
	l := s.storedLayout()
	l.schedule = s
	for i, p := range s.problems(align, inPlace) {
		plan := &l.plans[i]
		plan.problem = p
		if s.pinned[i] != "" {
			plan.Bound = plan.Size
			plan.Status = pack.Optimal
			continue
		}
		if s.reordered() || s.misaligned(i, align) != "" {
			plan.Size = math.MaxInt64 // the stored offsets will not do, however small they are
		}
		found, err := plan.pairs.Best(plan.regions)
		if err == nil && !l.offer(i, found) {
			l.holdFeedback(i)
			found, err = plan.pairs.Best(plan.regions)
			if err == nil {
				l.offer(i, found)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("method %q, memory %d: %w", s.Name, s.Arenas[i].ID, err)
		}
	}
	return l, nil
}

// offer gives a memory the solver's plan, if that makes it smaller.
// It reports false, and does nothing, if the plan has an input on an output that may be fed back.
func (l *layout) offer(arena int, found pack.Plan) bool {
	a, plan := &l.Arenas[arena], &l.plans[arena]
	found = plan.completed(found)
	inputs := l.inputsAt(arena, found.Offsets)
	for i, r := range a.Regions {
		if l.duties[r].fedBack && inputs.spoil(byteRange{found.Offsets[i], found.Offsets[i] + r.Size}) {
			return false
		}
	}
	if size := l.sizeFor(a, found.Size); size < plan.Size {
		plan.Size = size
		plan.Offsets = found.Offsets
		plan.moved = true
	}
	plan.Bound = min(l.sizeFor(a, found.Bound), plan.Size)
	if found.Status == pack.Optimal || plan.Size == plan.Bound {
		plan.Status = pack.Optimal
	}
	return true
}

// holdFeedback makes the outputs that may be fed back live from the start, which keeps them clear of the inputs.
// That can cost their whole size, so it is done only where the solver would not keep them clear by itself.
func (l *layout) holdFeedback(arena int) {
	regions, p := l.Arenas[arena].Regions, &l.plans[arena].problem
	for i, r := range regions {
		if l.duties[r].fedBack {
			p.regions[i].Start = 0
		}
	}
	p.pairs = slices.DeleteFunc(p.pairs, func(pair pack.Overlap) bool { return l.duties[regions[pair.Output]].fedBack })
}

// alignmentCosts reports whether a memory's regions take more for their alignment than they would at the default.
func (l *layout) alignmentCosts(arena int) bool {
	rounded := l.plans[arena].regions
	tight := slices.Clone(rounded)
	for i, r := range l.Arenas[arena].Regions {
		tight[i].Size = min(tight[i].Size, sat.RoundUp(r.Size, pte.DefaultAlign))
	}
	return pack.LowerBound(tight).Bytes < pack.LowerBound(rounded).Bytes
}

// sizeFor returns the size of a memory whose regions reach so far. It must also hold the tensors that nothing uses.
func (m *method) sizeFor(a *pte.Arena, extent int64) int64 {
	for _, t := range a.Unused {
		extent = max(extent, t.Bytes)
	}
	return sat.RoundUp(extent, m.aligns[a.ID-1]) + m.padding
}

// bestOrder returns the quick plan of the order that needs the least memory, and makes no memory larger.
func (m *method) bestOrder(ctx context.Context, align int64, inPlace bool) (*layout, error) {
	best, err := m.asStored().plan(align, inPlace)
	if err != nil {
		return nil, err
	}
	for _, s := range m.otherOrders(ctx, inPlace) {
		if !s.reordered() {
			continue
		}
		l, err := s.plan(align, inPlace)
		if err != nil {
			return nil, err
		}
		if l.improves(best) {
			best = l
		}
	}
	return best, nil
}

// apply makes the changes that give a copy of the file this layout.
func (l *layout) apply(c *pte.Copy) {
	if l.reordered() {
		c.Reorder(&l.Chains[0], l.order)
	}
	for i, plan := range l.plans {
		if !plan.moved {
			continue
		}
		a := &l.Arenas[i]
		c.Resize(a.Memory, plan.Size)
		for j, r := range a.Regions {
			for _, t := range r.Tensors {
				c.Move(t, plan.Offsets[j]+t.Offset-r.Offset)
			}
		}
		for _, t := range a.Unused {
			if t.Offset+t.Bytes > plan.Size {
				c.Move(t, 0)
			}
		}
	}
}
