package memplan

import (
	"bytes"

	"github.com/memstat/memstat/memplan/pack"
)

// A repackManager keeps regions of unknown size in one growable arena. Resizes
// only note what is wanted; a commit packs the arena anew if they do not fit.
// Live data is moved then, so no lifetime has to be extended.
type repackManager struct {
	members
	arena    Block
	slots    []slot
	outgrown bool // some slot wants more than it has
}

// A slot is a window that can ask for more.
type slot struct {
	window
	manager *repackManager
	want    int64
}

func (s *slot) Resize(n int64) (bool, error) {
	if err := checkSize(n); err != nil {
		return false, err
	}
	s.want = n
	if n > s.size {
		s.manager.outgrown = true
	}
	return n > s.size, nil
}

func (s *slot) Free() { s.offset, s.size, s.want = 0, 0, 0 }

func (m *repackManager) solve(_ []int, assign func(*entry, Block)) error {
	m.arena = m.Allocator.block(AnyNode)
	m.slots = make([]slot, len(m.entries))
	for i, e := range m.entries {
		m.slots[i] = slot{window: window{arena: m.arena}, manager: m}
		assign(e, &m.slots[i])
	}
	return nil
}

func (m *repackManager) release() {
	m.freeEach()
	m.arena.Free()
	m.outgrown = false
}

func (m *repackManager) commit(step int) error {
	if !m.outgrown {
		return nil
	}
	regions, plan, err := m.plan()
	if err != nil {
		return err
	}
	// Old and new places overlap, and a block that grows loses its contents.
	live := make([][]byte, len(m.slots))
	for i, e := range m.entries {
		if e.Start < step && step < e.End {
			live[i] = bytes.Clone(m.slots[i].Bytes())
		}
	}
	if _, err := m.arena.Resize(plan.Size); err != nil {
		return err
	}
	for i := range m.slots {
		s := &m.slots[i]
		s.offset, s.size = plan.Offsets[i], regions[i].Size
		copy(s.Bytes(), live[i])
	}
	m.outgrown = false
	return nil
}

// plan lets every slot keep the room it has if the arena can hold that, so that
// shapes which take turns settle on one plan. If not, slots get just what they
// want: the arena grows only for sizes that are needed together.
func (m *repackManager) plan() ([]pack.Region, pack.Plan, error) {
	roomy, err := m.packable(func(i int) int64 { return max(m.slots[i].want, m.slots[i].size) })
	if err == nil && pack.Check(roomy) == nil && pack.LowerBound(roomy).Bytes <= m.arena.Size() {
		if plan, err := m.place(m.Repack, roomy); err == nil && plan.Size <= m.arena.Size() {
			return roomy, plan, nil
		}
	}
	tight, err := m.packable(func(i int) int64 { return m.slots[i].want })
	if err != nil {
		return nil, pack.Plan{}, err
	}
	plan, err := m.place(m.Repack, tight)
	return tight, plan, err
}
