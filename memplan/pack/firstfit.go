package pack

import "slices"

// firstFit places the fixed items, and then gives each of the others, in order,
// the lowest offset that is free. It returns nil if m runs out.
func (p *problem) firstFit(order []int32, m *meter) []int64 {
	offsets := make([]int64, len(p.items))
	s := newSpace(p)
	for _, i := range p.fixed {
		it := &p.items[i]
		offsets[i] = it.fixed
		s.take(s.root(), it.stretch, span{it.fixed, it.fixed + it.size})
	}
	for _, i := range order {
		if !m.spend(400) {
			return nil
		}
		if it := &p.items[i]; it.fixed == movable {
			offsets[i] = s.lowest(it)
			s.take(s.root(), it.stretch, span{offsets[i], offsets[i] + it.size})
		}
	}
	return offsets
}

// A space records which bytes are taken when. It is a segment tree over the sections,
// so the bytes taken during any lifetime are the union of a few sets.
//
// In a plain segment tree the items alive at one time are scattered over many nodes,
// in sets too ragged to merge. So each item is carried down to nodes of at most block
// sections, where its bytes meet those of its neighbours in the arena.
type space struct {
	sections, block int32
	longest         int     // no lifetime covers a wider node
	ever            []spans // by node: taken in any of its sections
	always          []spans // by node within a block: taken in all of them, and not listed further up
	sets            []spans // scratch
}

type node struct {
	stretch
	index int32
}

func newSpace(p *problem) *space {
	s := &space{sections: p.sections, block: max(p.sections/32, 256), ever: make([]spans, 2*p.sections), always: make([]spans, 2*p.sections)}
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

func (n node) within(life stretch) bool { return life.lo <= n.lo && n.hi <= life.hi }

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

func (s *space) gather(n node, life stretch) {
	if n.within(life) {
		s.sets = append(s.sets, s.ever[n.index])
		return
	}
	if set := s.always[n.index]; len(set) > 0 {
		s.sets = append(s.sets, set)
	}
	for _, half := range n.halves() {
		if half.meets(life) {
			s.gather(half, life)
		}
	}
}

// lowest returns the first offset at which the item finds a gap in every set.
func (s *space) lowest(it *item) (at int64) {
	s.sets = s.sets[:0]
	s.gather(s.root(), it.stretch)
	for k := 0; k < len(s.sets); k++ {
		set, was := s.sets[k], at
		if len(set) > 0 && set[0].hi <= at {
			set = set[set.above(at):]
		}
		for ; len(set) > 0 && set[0].lo < at+it.size; set = set[1:] {
			at = max(at, roundUp(set[0].hi, it.align))
		}
		s.sets[k] = set
		if at > was && k > 0 {
			// A set that was in the way is likely to be so again: it moves to the front.
			s.sets[k], s.sets[k/2] = s.sets[k/2], set
			k = -1
		}
	}
	return at
}

// A span is the bytes [lo, hi).
type span struct{ lo, hi int64 }

// spans are in order, and do not touch.
type spans []span

// above returns the index of the first span that ends above x.
func (s spans) above(x int64) int {
	lo, hi := 0, len(s)
	for lo < hi {
		if mid := (lo + hi) >> 1; s[mid].hi > x {
			hi = mid
		} else {
			lo = mid + 1
		}
	}
	return lo
}

func (s *spans) add(x span) {
	set := *s
	i := set.above(x.lo - 1)
	j := i
	for ; j < len(set) && set[j].lo <= x.hi; j++ {
		x = span{min(x.lo, set[j].lo), max(x.hi, set[j].hi)}
	}
	if j == i+1 {
		set[i] = x
	} else {
		*s = slices.Replace(set, i, j, x)
	}
}
