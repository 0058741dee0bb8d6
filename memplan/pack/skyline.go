package pack

// A segment is a level piece of the skyline, kept at the index of its first section.
type segment struct {
	height     int64
	prev, next int32 // where its neighbours start
}

// skyline plans from the bottom up. Into a valley it puts the first item of order that lies wholly
// within it; if there is none, it lifts the valley to its lower wall. It never looks at pairs of items,
// so it stays fast however many overlap. No item may be fixed. It returns nil if m runs out.
func (p *problem) skyline(order []int32, m *meter) []int64 { return p.skylineFrom(0, order, m) }

// skylineFrom is skyline on a floor of some height, and for only those items that order lists.
func (p *problem) skylineFrom(floor int64, order []int32, m *meter) []int64 {
	offsets := make([]int64, len(p.items))
	waiting := newPool(p, order)

	// Both ends meet at one segment that stands for the outer walls.
	sky := make([]segment, p.sections+1)
	outside := p.sections
	sky[0] = segment{floor, outside, outside}
	sky[outside] = segment{height: unbounded}
	cut := func(l, at int32) {
		if next := sky[l].next; l < at && at < next {
			sky[at] = segment{sky[l].height, l, next}
			sky[l].next = at
			sky[next].prev = at
		}
	}
	mergeNext := func(l int32) {
		if next := sky[l].next; l != outside && next != outside && sky[next].height == sky[l].height {
			after := sky[next].next
			sky[l].next = after
			sky[after].prev = l
		}
	}
	// raise returns a segment from which walking right and down leads to a valley.
	raise := func(l int32, height int64) int32 {
		sky[l].height = height
		mergeNext(l)
		if prev := sky[l].prev; prev != outside {
			mergeNext(prev)
			return prev
		}
		return l
	}

	for l, left := int32(0), len(order); left > 0; {
		if !m.spend(100) {
			return nil
		}
		for sky[sky[l].next].height < sky[l].height {
			l = sky[l].next
		}
		valley := sky[l]
		i, ok := waiting.takeFirstWithin(stretch{l, valley.next})
		if !ok {
			l = raise(l, min(sky[valley.prev].height, sky[valley.next].height))
			continue
		}
		it := &p.items[i]
		offsets[i] = it.lowest(valley.height)
		cut(l, it.hi)
		cut(l, it.lo)
		l = raise(it.lo, offsets[i]+it.size)
		left--
	}
	return offsets
}
