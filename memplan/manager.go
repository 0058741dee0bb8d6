package memplan

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/memstat/memstat/memplan/pack"
)

// A manager finds memory for one class of regions.
type manager interface {
	insert(*entry)
	// solve gives every entry its block, by calling assign.
	solve(syncPoints []int, assign func(*entry, Block)) error
	release()
}

// An entry is a region that was inserted.
type entry struct {
	Region
	id    int
	block Block // as the runtime sees it; nil until solved
}

func (e *entry) String() string {
	if e.Name == "" {
		return fmt.Sprintf("region %d", e.id)
	}
	return fmt.Sprintf("region %q", e.Name)
}

// members is the part that all managers have in common.
type members struct {
	Options
	entries []*entry
}

func (m *members) insert(e *entry) { m.entries = append(m.entries, e) }

func (m *members) freeEach() {
	for _, e := range m.entries {
		e.block.Free()
	}
}

// packable describes the entries to a packing rule, with size(i) bytes for the
// i-th, rounded up to whole units.
func (m *members) packable(size func(i int) int64) ([]pack.Region, error) {
	last := horizon(len(m.entries), func(i int) (int, int) { return m.entries[i].Start, m.entries[i].End })
	regions, unit := make([]pack.Region, len(m.entries)), m.Unit
	for i, e := range m.entries {
		n, align := size(i), cmp.Or(e.Align, 1)
		if n > math.MaxInt64-(unit-1) || align > math.MaxInt64/unit {
			return nil, fmt.Errorf("%v: %d bytes, aligned to %d in units of %d, pass 2^63-1", e, n, align, unit)
		}
		if !e.Fixed {
			align *= unit / gcd(align, unit)
		}
		regions[i] = pack.Region{
			Start: e.Start, End: min(e.End, last), Size: (n + unit - 1) / unit * unit,
			Align: align, Fixed: e.Fixed, Offset: e.Offset,
		}
	}
	return regions, nil
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// place runs a packing rule, which may be the caller's own, on packable regions.
func (m *members) place(rule pack.Rule, regions []pack.Region) (pack.Plan, error) {
	if len(regions) == 0 {
		return pack.Plan{}, nil
	}
	plan, err := rule(regions)
	// The rule's errors count only this manager's regions.
	if e, ok := errors.AsType[*pack.RegionError](err); ok {
		return plan, fmt.Errorf("%v: %s", m.entries[e.Index], e.Reason)
	}
	if v, ok := errors.AsType[*pack.Violation](err); ok && v.Fault == pack.Collision {
		first, second := m.entries[v.Index], m.entries[v.Other]
		return plan, fmt.Errorf("%v and %v are fixed at offsets that collide at step %d", first, second, v.Step)
	}
	if err == nil && len(plan.Offsets) != len(regions) {
		err = fmt.Errorf("the packing rule gave %d offsets for %d regions", len(plan.Offsets), len(regions))
	}
	return plan, err
}
