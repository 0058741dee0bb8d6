package pack

import "slices"

// A stretch is the sections [lo, hi). The planners count time in sections: the
// largest sets of regions that are alive together, in order.
type stretch struct{ lo, hi int32 }

func (a stretch) meets(b stretch) bool   { return a.lo < b.hi && b.lo < a.hi }
func (a stretch) join(b stretch) stretch { return stretch{min(a.lo, b.lo), max(a.hi, b.hi)} }
func (a stretch) within(b stretch) bool  { return b.lo <= a.lo && a.hi <= b.hi }
func (a stretch) width() int             { return int(a.hi - a.lo) }

// An item is a region as the planners see it.
type item struct {
	stretch
	size  int64
	pad   int64 // how much of size is rounding, and so may lie beyond the capacity
	align int64 // 0 if any sum of sizes will do
	fixed int64 // the offset, or movable
}

const movable = -1

// lowest returns the first offset from floor up that suits the item, or its fixed offset.
func (it *item) lowest(floor int64) int64 {
	if it.fixed != movable {
		return it.fixed
	}
	return roundUp(floor, it.align)
}

// highest returns the last offset that suits the item and keeps it under a ceiling, or its fixed offset.
// If there is none, it returns a negative number.
func (it *item) highest(ceiling int64) int64 {
	if it.fixed != movable {
		return it.fixed
	}
	at := ceiling - it.size
	if it.align == 0 || at < 0 {
		return at
	}
	return at - at%it.align
}

// A problem is a set of items, in the order of their first sections.
type problem struct {
	items    []item
	origin   []int32 // each item's index in what the problem was made from
	sections int32
	grain    int64 // divides every size and offset

	first []int32 // for each section and the end, the first item that starts there or later
	load  []int64 // for each section, the bytes alive
	peak  int64   // the highest load
	fixed []int32 // the items that cannot move
	plain bool    // no item is fixed, aligned or padded
}

// newProblem leaves out the empty regions. Where all alignments have a common
// factor, it rounds sizes up to it: no plan can use those bytes, and the loads become sharper.
func newProblem(regions []Region) *problem {
	p := &problem{items: make([]item, 0, len(regions)), origin: make([]int32, 0, len(regions))}
	for _, r := range regions {
		p.grain = gcd(p.grain, max(r.Align, 1))
	}
	index := make([]int32, len(regions))
	growing := false // a section ends at the first death after a birth
	sweep(regions, func(i int32) {
		r := regions[i]
		it := item{stretch: stretch{lo: p.sections}, size: roundUp(r.Size, p.grain), fixed: movable}
		it.pad = it.size - r.Size
		if r.Align > p.grain {
			it.align = r.Align
		}
		if r.Fixed {
			it.fixed = r.Offset
		}
		index[i] = int32(len(p.items))
		p.items = append(p.items, it)
		p.origin = append(p.origin, i)
		growing = true
	}, func(i int32) {
		if growing {
			p.sections++
		}
		p.items[index[i]].hi = p.sections
		growing = false
	})
	return p.summed()
}

// summed fills in the fields that follow from the items.
func (p *problem) summed() *problem {
	p.first = make([]int32, p.sections+1)
	p.load = make([]int64, p.sections+1)
	p.plain = true
	for i, it := range p.items {
		p.first[it.lo+1]++
		p.load[it.lo] += it.size
		p.load[it.hi] -= it.size
		if it.fixed != movable {
			p.fixed = append(p.fixed, int32(i))
		}
		p.plain = p.plain && it.fixed == movable && it.align == 0 && it.pad == 0
	}
	for s := range p.sections {
		p.first[s+1] += p.first[s]
		p.load[s+1] += p.load[s]
	}
	p.peak = slices.Max(p.load)
	return p
}

// top returns the size of the arena that offsets need.
func (p *problem) top(offsets []int64) int64 {
	var top int64
	for i, it := range p.items {
		top = max(top, offsets[i]+it.size-it.pad)
	}
	return top
}

// cells returns the sum of the items' widths. A cell is one section of one item.
func (p *problem) cells() int64 {
	var cells int64
	for _, it := range p.items {
		cells += int64(it.width())
	}
	return cells
}

// bound returns a size that no plan can beat. Of the padding in a section,
// only that of the topmost item can be saved.
func (p *problem) bound() int64 {
	if p.plain {
		return p.peak
	}
	var bound int64
	for _, i := range p.fixed {
		bound = max(bound, p.items[i].fixed+p.items[i].size-p.items[i].pad)
	}
	next := indices(int(p.sections) + 1) // skips the sections that have met their largest pad
	for _, i := range p.sortedBy(func(it *item) int64 { return -it.pad }) {
		it := &p.items[i]
		for s := it.lo; s < it.hi; {
			if next[s] == s {
				bound = max(bound, p.load[s]-it.pad)
			}
			following := max(next[s], s+1)
			next[s] = max(next[s], it.hi)
			s = following
		}
	}
	return bound
}

// step returns a number that divides the size of any plan without needless gaps.
func (p *problem) step() int64 {
	var step int64
	for _, it := range p.items {
		for _, n := range [...]int64{it.size, it.pad, it.align, max(it.fixed, 0)} {
			step = gcd(n, step)
		}
	}
	return max(step, 1)
}

func (p *problem) sortedBy(key func(*item) int64) []int32 {
	return sortedBy(indices(len(p.items)), func(i int32) int64 { return key(&p.items[i]) })
}

// plan turns the offsets of items into a plan for the regions that p was made from.
func (p *problem) plan(regions []Region, offsets []int64) Plan {
	plan := Plan{Offsets: make([]int64, len(regions)), Bound: p.peak}
	if !p.plain {
		plan.Bound = LowerBound(regions).Bytes
	}
	for i, at := range offsets {
		plan.Offsets[p.origin[i]] = at
	}
	for i, r := range regions {
		if r.Fixed {
			plan.Offsets[i] = r.Offset
		}
		plan.Size = max(plan.Size, plan.Offsets[i]+r.Size)
	}
	if plan.Size == plan.Bound {
		plan.Status = Optimal
	}
	return plan
}

func roundUp(n, align int64) int64 {
	if align <= 1 || n%align == 0 {
		return n
	}
	return n - n%align + align
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
