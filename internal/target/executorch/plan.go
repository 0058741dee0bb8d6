package executorch

import (
	"context"
	"fmt"
	"math"

	pte "github.com/memstat/memstat/internal/graph/executorch"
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

// fits reports whether no memory is larger than the file has it.
func (l *layout) fits() bool {
	for i, plan := range l.plans {
		if plan.Size > l.Arenas[i].Size {
			return false
		}
	}
	return true
}

// storedLayout returns the method's order and plans as the file has them.
func (m *method) storedLayout() *layout {
	l := &layout{schedule: m.asStored()}
	for _, a := range m.Arenas {
		plan := pack.Plan{Size: a.Size}
		for _, r := range a.Regions {
			plan.Offsets = append(plan.Offsets, r.Offset)
		}
		l.plans = append(l.plans, memoryPlan{Plan: plan})
	}
	return l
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
		if s.reordered() {
			plan.Size = math.MaxInt64 // the stored offsets do not hold in another order
		}
		found, err := p.pairs.Best(p.regions)
		if err != nil {
			return nil, fmt.Errorf("method %q, memory %d: %w", s.Name, s.Arenas[i].ID, err)
		}
		l.offer(i, found)
	}
	return l, nil
}

// offer gives a memory the solver's plan, if that makes it smaller.
func (l *layout) offer(arena int, found pack.Plan) {
	plan := &l.plans[arena]
	if size := l.sizeFor(&l.Arenas[arena], found.Size); size < plan.Size {
		plan.Size = size
		plan.Offsets = found.Offsets
		plan.moved = true
	}
	plan.Bound = min(l.sizeFor(&l.Arenas[arena], found.Bound), plan.Size)
	if found.Status == pack.Optimal || plan.Size == plan.Bound {
		plan.Status = pack.Optimal
	}
}

// sizeFor returns the size of a memory whose regions reach so far. It must also hold the tensors that nothing uses.
func (m *method) sizeFor(a *pte.Arena, extent int64) int64 {
	for _, t := range a.Unused {
		extent = max(extent, pte.RoundUp(t.Bytes, a.Align))
	}
	return extent + m.padding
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
		if l.fits() && l.size() < best.size() {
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
