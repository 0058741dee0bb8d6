package pack

import "slices"

// firstFit places the fixed items, and then gives each of the others, in order,
// the lowest offset that is free. It returns nil if m runs out.
func (p *problem) firstFit(order []int32, m *meter) []int64 {
	offsets, left := p.fitSome(order, m)
	if len(left) > 0 {
		return nil
	}
	return offsets
}

// fitSome is firstFit until m runs out. It also returns the items that it has left unplaced, in order.
func (p *problem) fitSome(order []int32, m *meter) (offsets []int64, left []int32) {
	offsets = make([]int64, len(p.items))
	for i, it := range p.items {
		offsets[i] = unplaced
		if it.fixed != movable {
			offsets[i] = it.fixed
		}
	}
	left = slices.DeleteFunc(slices.Clone(order), func(i int32) bool { return offsets[i] != unplaced })
	s := newSpace(p)
	// From the bottom up, each is added at the end of its sets.
	for _, i := range sortedBy(p.fixed, func(i int32) int64 { return offsets[i] }) {
		if !m.spend(firstFitWork) {
			return offsets, left
		}
		s.take(s.root(), p.items[i].stretch, span{offsets[i], offsets[i] + p.items[i].size})
	}
	for ; len(left) > 0 && m.spend(firstFitWork); left = left[1:] {
		i := left[0]
		it := &p.items[i]
		s.cursors = s.cursors[:0]
		s.gather(s.root(), it.stretch, span{0, it.size})
		offsets[i] = s.lowest(it.align)
		s.take(s.root(), it.stretch, span{offsets[i], offsets[i] + it.size})
	}
	return offsets, left
}

// firstFitWork is the usual cost of placing one item.
const firstFitWork = 400

// A space records which bytes are taken when. It is a segment tree over the sections,
// so the bytes taken during any lifetime are the union of a few sets.
//
// In a plain segment tree the items alive at one time are scattered over many nodes,
// in sets too ragged to merge. So each item is carried down to nodes of at most block
// sections, where its bytes meet those of its neighbours in the arena.
type space struct {
	sections, block int32
	longest         int      // no lifetime covers a wider node
	ever            []spans  // by node: taken in any of its sections
	always          []spans  // by node within a block: taken in all of them, and not listed further up
	cursors         []cursor // scratch
}

type node struct {
	stretch
	index int32
}

// Smaller blocks merge more bytes, but a long item must be added to each.
const (
	mostBlocks = 32
	leastBlock = 256
)

func newSpace(p *problem) *space {
	s := &space{
		sections: p.sections,
		block:    max(p.sections/mostBlocks, leastBlock),
		ever:     make([]spans, 2*p.sections),
		always:   make([]spans, 2*p.sections),
	}
	for _, it := range p.items {
		s.longest = max(s.longest, it.width())
	}
	return s
}

func (s *space) root() node { return node{stretch{0, s.sections}, 0} }

func (n node) halves() [2]node {
	mid := n.lo + (n.hi-n.lo)/2
	return [2]node{{stretch{n.lo, mid}, n.index + 1}, {stretch{mid, n.hi}, n.index + 2*(mid-n.lo)}}
}

func (s *space) take(n node, life stretch, bytes span) {
	if n.width() <= s.longest {
		s.ever[n.index].add(bytes)
	}
	if n.within(life) && n.hi-n.lo <= s.block {
		if n.width() > 1 {
			s.always[n.index].add(bytes)
		}
		return
	}
	for _, half := range n.halves() {
		if half.meets(life) {
			s.take(half, life, bytes)
		}
	}
}

// gather adds a cursor for each set that must leave a window of an item free during a stretch.
func (s *space) gather(n node, life stretch, window span) {
	if n.within(life) {
		s.addCursor(s.ever[n.index], window)
		return
	}
	s.addCursor(s.always[n.index], window)
	for _, half := range n.halves() {
		if half.meets(life) {
			s.gather(half, life, window)
		}
	}
}

func (s *space) addCursor(set spans, window span) {
	if len(set) > 0 {
		s.cursors = append(s.cursors, cursor{rest: set[0].spans, later: set[1:], window: window})
	}
}

// lowest returns the first multiple of align at which every cursor finds its window free.
func (s *space) lowest(align int64) (at int64) {
	for k := 0; k < len(s.cursors); k++ {
		was := at
		at = s.cursors[k].advance(at, align)
		if at > was && k > 0 {
			// A set that was in the way is likely to be so again: it moves towards the front.
			s.cursors[k], s.cursors[k/2] = s.cursors[k/2], s.cursors[k]
			k = -1
		}
	}
	return at
}
