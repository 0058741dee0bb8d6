package pack

import "slices"

// A side is one of the two directions in the arena.
type side int

const (
	below side = iota
	above
)

var bothSides = [...]side{below, above}

func (s side) opposite() side { return 1 - s }

// A stacking is a plan that says only which item lies on which, under a ceiling. That leaves each item a range
// of offsets: from where it lies when all are pushed down, to where it lies when all are pushed up.
// Items can be taken out and put in, and the ranges follow.
type stacking struct {
	items   []item
	first   []int32 // as in problem
	ceiling int64
	meter   *meter

	// The last node stands for the floor and the ceiling. It lives in every section.
	nodes []stackNode
	outer int32

	// links holds, for each node and each of its sections, the next node on that side.
	links [2][]int32
	// touching lists, for each item, the items that its links name.
	touching [2][][]int32
	// stale lists the items whose reach from that side may have changed.
	stale [2][]int32
}

// A stackNode is the state of one item.
//
// When all items are pushed to a side, it rests on support and extends to reach. Seen from below these
// are heights. Seen from above they are heights negated, so that one piece of code serves both sides.
type stackNode struct {
	reach, support [2]int64
	size           int64
	row            int32 // plus a section, its index in links
	end            int32 // the section after its last
	placed, queued bool
	plain          bool // neither fixed nor aligned
}

// lowestTop returns how far down the item's top can be pushed.
func (n *stackNode) lowestTop() int64 { return n.reach[below] }

// highestOffset returns how far up the item can be pushed.
func (n *stackNode) highestOffset() int64 { return -n.reach[above] }

func (n *stackNode) lowestOffset() int64 { return n.lowestTop() - n.size }

// unplaced is the offset of an item that a partial plan leaves out.
const unplaced = -1

// usualTouching is how many items on one side an item has room to list before the list must move.
const usualTouching = 4

// newStacking stacks the items in the order of their offsets, which may be unplaced.
func newStacking(p *problem, offsets []int64, ceiling int64, m *meter) *stacking {
	count := len(p.items)
	s := &stacking{items: p.items, first: p.first, ceiling: ceiling, meter: m, outer: int32(count)}
	s.nodes = make([]stackNode, count+1)
	var cells int32
	for i, it := range p.items {
		plain := it.fixed == movable && it.align == 0
		s.nodes[i] = stackNode{size: it.size, row: cells - it.lo, end: it.hi, plain: plain}
		cells += it.hi - it.lo
	}
	s.nodes[s.outer] = stackNode{reach: [2]int64{0, -ceiling}, row: cells, end: p.sections}
	cells += p.sections
	for _, side := range bothSides {
		s.links[side] = slices.Repeat([]int32{s.outer}, int(cells))
		s.touching[side] = make([][]int32, count)
		room := make([]int32, usualTouching*count)
		for i := range count {
			s.touching[side][i] = room[usualTouching*i:][:0:usualTouching]
		}
	}

	order := sortedBy(indices(count), func(i int32) int64 { return offsets[i] })
	order = slices.DeleteFunc(order, func(i int32) bool { return offsets[i] == unplaced })
	for _, i := range order {
		s.nodes[i].placed = true
		for t := p.items[i].lo; t < p.items[i].hi; t++ {
			s.join(*s.link(below, s.outer, t), i, t)
			s.join(i, s.outer, t)
		}
	}
	for _, side := range bothSides {
		for _, i := range order {
			s.listTouching(side, i)
			s.rest(side, i)
		}
		slices.Reverse(order)
	}
	m.work += int64(2*int(cells) + 50*count)
	return s
}

func (s *stacking) link(side side, i, section int32) *int32 {
	return &s.links[side][s.nodes[i].row+section]
}

// join lays upper directly on lower in one section.
func (s *stacking) join(lower, upper, section int32) {
	*s.link(above, lower, section) = upper
	*s.link(below, upper, section) = lower
}

func (s *stacking) listTouching(side side, i int32) {
	row, life := s.nodes[i].row, s.items[i].stretch
	list := s.touching[side][i][:0]
	last := s.outer
	for _, j := range s.links[side][row+life.lo : row+life.hi] {
		if j != last && j != s.outer {
			list = append(list, j)
			last = j
		}
	}
	s.touching[side][i] = list
	s.meter.work += int64(life.width() / 2)
}

// rest works out where item i comes to rest when all are pushed to a side.
func (s *stacking) rest(side side, i int32) {
	support := s.nodes[s.outer].reach[side]
	for _, j := range s.touching[side][i] {
		support = max(support, s.nodes[j].reach[side])
	}
	n := &s.nodes[i]
	n.support[side] = support
	switch {
	case n.plain:
		n.reach[side] = support + n.size
	case side == below:
		n.reach[side] = s.items[i].lowest(support) + n.size
	default:
		n.reach[side] = -s.items[i].highest(-support)
	}
}

// remove takes item i out. The ranges are stale until settle is called.
func (s *stacking) remove(i int32) {
	s.nodes[i].placed = false
	for t := s.items[i].lo; t < s.items[i].hi; t++ {
		s.join(*s.link(below, i, t), *s.link(above, i, t), t)
	}
	s.disturb(i)
}

// insert puts item i in, over the items for which goesUnder holds, and settles the ranges.
// If goesUnder holds for an item, it must hold for all that lie beneath that one.
func (s *stacking) insert(i int32, goesUnder func(*stackNode) bool) {
	lower, upper := s.outer, s.outer
	for t := s.items[i].lo; t < s.items[i].hi; t++ {
		// The place in this section is near the place in the last, so the walk starts from an item that is left.
		if s.nodes[lower].end <= t {
			lower = s.outer
		}
		if lower == s.outer && upper != s.outer && s.nodes[upper].end > t {
			for lower = *s.link(below, upper, t); lower != s.outer && !goesUnder(&s.nodes[lower]); {
				upper, lower = lower, *s.link(below, lower, t)
			}
		} else {
			known := upper
			for upper = *s.link(above, lower, t); upper != known && upper != s.outer && goesUnder(&s.nodes[upper]); {
				lower, upper = upper, *s.link(above, upper, t)
			}
		}
		s.join(lower, i, t)
		s.join(i, upper, t)
	}
	s.nodes[i].placed = true
	for _, side := range bothSides {
		s.listTouching(side, i)
		s.rest(side, i)
	}
	s.disturb(i)
	s.settle()
}

// disturb notes that the items that touch item i have gained or lost it.
func (s *stacking) disturb(i int32) {
	s.meter.work += int64(3 * s.items[i].width())
	for _, side := range bothSides {
		facing := side.opposite()
		for _, j := range s.touching[side][i] {
			s.listTouching(facing, j)
			s.stale[facing] = append(s.stale[facing], j)
		}
	}
}

// settle brings the ranges up to date. A change spreads only as far as it moves items.
func (s *stacking) settle() {
	for _, side := range bothSides {
		queue := s.stale[side]
		for next := 0; next < len(queue); next++ {
			i := queue[next]
			n := &s.nodes[i]
			n.queued = false
			if !n.placed {
				continue
			}
			was := n.reach[side]
			s.rest(side, i)
			if n.reach[side] == was {
				continue
			}
			for _, j := range s.touching[side.opposite()][i] {
				other := &s.nodes[j]
				pushed := n.reach[side] > other.support[side]
				released := was == other.support[side]
				if (pushed || released) && !other.queued {
					other.queued = true
					queue = append(queue, j)
				}
			}
		}
		s.meter.work += int64(8 * len(queue))
		s.stale[side] = queue[:0]
	}
}

// appendRivals appends the placed items that are alive together with item i.
func (s *stacking) appendRivals(rivals []int32, i int32) []int32 {
	life := s.items[i].stretch
	for j := *s.link(above, s.outer, life.lo); j != s.outer; j = *s.link(above, j, life.lo) {
		rivals = append(rivals, j)
	}
	for j := s.first[life.lo+1]; j < s.first[life.hi]; j++ {
		if s.nodes[j].placed {
			rivals = append(rivals, j)
		}
	}
	return rivals
}

// offsets returns the plan with every item pushed down or, if centred, in the middle of its range.
// Aligned items cannot be centred.
func (s *stacking) offsets(centred bool) []int64 {
	offsets := make([]int64, len(s.items))
	for i := range offsets {
		switch n := &s.nodes[i]; {
		case !n.placed:
			offsets[i] = unplaced
		case centred:
			offsets[i] = n.lowestOffset() + (n.highestOffset()-n.lowestOffset())/2
		default:
			offsets[i] = n.lowestOffset()
		}
	}
	return offsets
}
