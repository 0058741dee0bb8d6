package pack

// A ledge is a level piece of the skyline, kept at the index of its first section.
type ledge struct {
	height     int64
	prev, next int32 // where its neighbours start
}

// skyline plans from the bottom up. Into a valley it puts the first item of order that lies wholly
// within it; if there is none, it lifts the valley to its lower wall. It never looks at pairs of items,
// so it stays fast however many overlap. No item may be fixed. It returns nil if m runs out.
func (p *problem) skyline(order []int32, m *meter) []int64 {
	offsets := make([]int64, len(p.items))
	unplaced := newPool(p, order)

	// Both ends meet at one ledge that stands for the outer walls.
	sky := make([]ledge, p.sections+1)
	outside := p.sections
	sky[0], sky[outside] = ledge{0, outside, outside}, ledge{height: unbounded}
	cut := func(l, at int32) {
		if next := sky[l].next; l < at && at < next {
			sky[at], sky[l].next, sky[next].prev = ledge{sky[l].height, l, next}, at, at
		}
	}
	mergeNext := func(l int32) {
		if next := sky[l].next; l != outside && next != outside && sky[next].height == sky[l].height {
			sky[l].next, sky[sky[next].next].prev = sky[next].next, l
		}
	}
	// raise returns a ledge from which walking right and down leads to a valley.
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
		i, ok := unplaced.takeFirstWithin(stretch{l, valley.next})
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
