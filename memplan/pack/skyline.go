package pack

import (
	"math"
	"math/bits"
)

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

// A pool is a heap-shaped tree whose leaves are the items, and so are sorted by start.
type pool struct {
	first []int32
	order []int32
	nodes []poolNode
}

// A poolNode holds the lowest rank and the earliest end among the items left below it.
type poolNode struct{ rank, end int32 }

const noRank = math.MaxInt32

func newPool(p *problem, order []int32) *pool {
	t := &pool{p.first, order, make([]poolNode, 2<<bits.Len(uint(len(order))))}
	leaves := t.nodes[len(t.nodes)/2:]
	for i := range leaves {
		leaves[i] = poolNode{noRank, noRank}
	}
	for rank, i := range order {
		leaves[i] = poolNode{int32(rank), p.items[i].hi}
	}
	for n := len(leaves) - 1; n > 0; n-- {
		t.update(n)
	}
	return t
}

func (t *pool) update(n int) (changed bool) {
	was, a, b := t.nodes[n], t.nodes[2*n], t.nodes[2*n+1]
	t.nodes[n] = poolNode{min(a.rank, b.rank), min(a.end, b.end)}
	return t.nodes[n] != was
}

func (t *pool) takeFirstWithin(x stretch) (item int32, ok bool) {
	rank, leaves := int32(noRank), len(t.nodes)/2
	for l, r := leaves+int(t.first[x.lo]), leaves+int(t.first[x.hi]); l < r; l, r = (l+1)/2, r/2 {
		if l%2 == 1 {
			rank = t.lowestRank(l, x.hi, rank)
		}
		if r%2 == 1 {
			rank = t.lowestRank(r-1, x.hi, rank)
		}
	}
	if rank == noRank {
		return 0, false
	}
	n := leaves + int(t.order[rank])
	t.nodes[n] = poolNode{noRank, noRank}
	for n /= 2; n > 0 && t.update(n); n /= 2 {
	}
	return t.order[rank], true
}

// lowestRank returns the lowest rank under node n of an item that is over by end, if it beats best.
func (t *pool) lowestRank(n int, end, best int32) int32 {
	node := t.nodes[n]
	switch {
	case node.rank >= best || node.end > end:
		return best
	case n >= len(t.nodes)/2:
		return node.rank
	}
	if n *= 2; t.nodes[n].rank != node.rank {
		n++
	}
	return t.lowestRank(n^1, end, t.lowestRank(n, end, best))
}
