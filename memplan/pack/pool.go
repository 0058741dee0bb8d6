package pack

import "math"

// A pool finds the first item of an order that lies within a stretch. It is a heap-shaped tree whose leaves are
// the items along a Z curve through starts and ends, so that those under one node are alike in both.
type pool struct {
	order []int32
	leaf  []int32 // of each item
	first []int32 // for each section and the end, the first leaf that can hold an item that starts there or later
	nodes []poolNode
}

// A poolNode holds the lowest rank, the latest start and the earliest end among the items left below it.
type poolNode struct {
	rank int32
	stretch
}

const noRank = math.MaxInt32

var emptyNode = poolNode{noRank, stretch{-1, math.MaxInt32}}

// zCurve interleaves the bits of two sections. It grows with each of them.
func zCurve(a, b int32) int64 { return spread(a)<<1 | spread(b) }

func spread(n int32) int64 {
	x := int64(n)
	x = (x | x<<16) & 0x0000ffff0000ffff
	x = (x | x<<8) & 0x00ff00ff00ff00ff
	x = (x | x<<4) & 0x0f0f0f0f0f0f0f0f
	x = (x | x<<2) & 0x3333333333333333
	return (x | x<<1) & 0x5555555555555555
}

func newPool(p *problem, order []int32) *pool {
	t := &pool{
		order: order,
		leaf:  make([]int32, len(p.items)),
		first: make([]int32, 0, p.sections+1),
		nodes: make([]poolNode, 2*len(order)),
	}
	place := func(it *item) int64 { return zCurve(it.lo, it.hi-1) }
	ids := indices(len(p.items))
	if len(order) < len(ids) {
		ids = order
	}
	for leaf, i := range sortedBy(ids, func(i int32) int64 { return place(&p.items[i]) }) {
		for s := int32(len(t.first)); zCurve(s, s) <= place(&p.items[i]); s++ {
			t.first = append(t.first, int32(leaf))
		}
		t.leaf[i] = int32(leaf)
	}
	for len(t.first) < cap(t.first) {
		t.first = append(t.first, int32(len(order)))
	}
	for rank, i := range order {
		t.nodes[len(order)+int(t.leaf[i])] = poolNode{int32(rank), p.items[i].stretch}
	}
	for n := len(order) - 1; n > 0; n-- {
		t.update(n)
	}
	return t
}

func (t *pool) update(n int) (changed bool) {
	was := t.nodes[n]
	a, b := t.nodes[2*n], t.nodes[2*n+1]
	t.nodes[n] = poolNode{min(a.rank, b.rank), stretch{max(a.lo, b.lo), min(a.hi, b.hi)}}
	return t.nodes[n] != was
}

func (t *pool) takeFirstWithin(x stretch) (item int32, ok bool) {
	rank := int32(noRank)
	leaves := len(t.order)
	for l, r := leaves+int(t.first[x.lo]), leaves+int(t.first[x.hi]); l < r; l, r = (l+1)/2, r/2 {
		if l%2 == 1 {
			rank = t.lowestRank(l, x, rank)
		}
		if r%2 == 1 {
			rank = t.lowestRank(r-1, x, rank)
		}
	}
	if rank == noRank {
		return 0, false
	}
	n := leaves + int(t.leaf[t.order[rank]])
	t.nodes[n] = emptyNode
	for n /= 2; n > 0 && t.update(n); n /= 2 {
	}
	return t.order[rank], true
}

// lowestRank returns the lowest rank under node n of an item within x, if it beats best.
func (t *pool) lowestRank(n int, x stretch, best int32) int32 {
	node := t.nodes[n]
	switch {
	case node.rank >= best || node.lo < x.lo || node.hi > x.hi:
		return best
	case n >= len(t.order):
		return node.rank
	}
	// The child with the lower rank goes first, since its answer may rule out the other.
	first, second := 2*n, 2*n+1
	if t.nodes[first].rank != node.rank {
		first, second = second, first
	}
	best = t.lowestRank(first, x, best)
	return t.lowestRank(second, x, best)
}
