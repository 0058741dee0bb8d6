package pack

import "slices"

type span struct{ lo, hi int64 }

type spans []span

func (s spans) after(x int64) int {
	lo, hi := 0, len(s)
	for lo < hi {
		if m := (lo + hi) / 2; s[m].hi > x {
			hi = m
		} else {
			lo = m + 1
		}
	}
	return lo
}

func (s *spans) add(x span) {
	i := s.after(x.lo - 1)
	j := i
	for ; j < len(*s) && (*s)[j].lo <= x.hi; j++ {
		x = span{min(x.lo, (*s)[j].lo), max(x.hi, (*s)[j].hi)}
	}
	*s = slices.Replace(*s, i, j, x)
}

// A space records which bytes are taken in which sections.
type space struct {
	sections      int32
	whole, within []spans
	lists         []spans
}

func newSpace(n int) *space {
	return &space{sections: int32(n), whole: make([]spans, 2*n), within: make([]spans, 2*n)}
}

func (s *space) walk(it item, node, lo, hi int32, visit func(node int32, covered bool)) {
	if it.hi <= lo || hi <= it.lo {
		return
	}
	covered := it.lo <= lo && hi <= it.hi
	visit(node, covered)
	if !covered {
		mid := (lo + hi) / 2
		s.walk(it, node+1, lo, mid, visit)
		s.walk(it, node+2*(mid-lo), mid, hi, visit)
	}
}

func (s *space) take(it item, at int64) {
	s.walk(it, 0, 0, s.sections, func(node int32, covered bool) {
		s.within[node].add(span{at, at + it.size})
		if covered {
			s.whole[node].add(span{at, at + it.size})
		}
	})
}

func (s *space) lowest(it item) int64 {
	s.lists = s.lists[:0]
	s.walk(it, 0, 0, s.sections, func(node int32, covered bool) {
		if covered {
			s.lists = append(s.lists, s.within[node])
		} else if len(s.whole[node]) > 0 {
			s.lists = append(s.lists, s.whole[node])
		}
	})
	at := int64(0)
	for moved := true; moved; {
		moved = false
		for k, list := range s.lists {
			for ; len(list) > 0 && list[0].lo < at+it.size; list = list[1:] {
				if list[0].hi > at {
					at, moved = roundUp(list[0].hi, it.align), true
				}
			}
			s.lists[k] = list
		}
	}
	return at
}
func (p *problem) firstFit(order []int32, m *meter) []int64 {
	offsets := make([]int64, len(p.items))
	space := newSpace(int(p.sections))
	for _, i := range p.fixed {
		offsets[i] = p.items[i].fixed
		space.take(p.items[i], offsets[i])
	}
	for _, i := range order {
		if !m.spend(200) {
			return nil
		}
		if it := p.items[i]; it.fixed == movable {
			offsets[i] = space.lowest(it)
			space.take(it, offsets[i])
		}
	}
	return offsets
}
