package pack

import (
	"math"
	"math/bits"
)

func (p *problem) skyline(order []int32, m *meter) []int64 {
	offsets := make([]int64, len(p.items))
	pool := newPool(p, order)
	// Ledges by first section: height, end; and start by end.
	height := make([]int64, p.sections+1)
	end, start := make([]int32, p.sections+1), make([]int32, p.sections+1)
	low := newMinTree(int(p.sections))
	put := func(lo, hi int32, h int64) {
		if lo > 0 && height[start[lo]] == h {
			low.set(lo, unbounded)
			lo = start[lo]
		}
		if hi < p.sections && height[hi] == h {
			low.set(hi, unbounded)
			hi = end[hi]
		}
		height[lo], end[lo], start[hi] = h, hi, lo
		low.set(lo, h)
	}
	put(0, p.sections, 0)
	for left := len(p.items); left > 0; {
		if !m.spend(150) {
			return nil
		}
		lo := low.first()
		hi, h := end[lo], height[lo]
		i := pool.take(lo, hi)
		if i < 0 {
			to := int64(unbounded)
			if lo > 0 {
				to = height[start[lo]]
			}
			if hi < p.sections {
				to = min(to, height[hi])
			}
			put(lo, hi, to)
			continue
		}
		it := &p.items[i]
		offsets[i] = it.lowest(h)
		left--
		if lo < it.lo {
			end[lo], start[it.lo] = it.lo, lo
		}
		if it.hi < hi {
			height[it.hi], end[it.hi], start[hi] = h, hi, it.hi
			low.set(it.hi, h)
		}
		put(it.lo, it.hi, offsets[i]+it.size)
	}
	return offsets
}

type minTree []int64

func newMinTree(n int) minTree {
	t := make(minTree, 2<<bits.Len(uint(n)))
	for i := range t {
		t[i] = unbounded
	}
	return t
}
func (t minTree) set(i int32, v int64) {
	for n := len(t)/2 + int(i); n > 0 && t[n] != v; n /= 2 {
		t[n] = v
		v = min(v, t[n^1])
	}
}
func (t minTree) first() int32 {
	n := 1
	for n < len(t)/2 {
		if n *= 2; t[n] != t[1] {
			n++
		}
	}
	return int32(n - len(t)/2)
}

type poolNode struct{ rank, hi int32 }
type pool struct {
	*problem
	order []int32
	nodes []poolNode
}

var taken = poolNode{math.MaxInt32, math.MaxInt32}

func newPool(p *problem, order []int32) *pool {
	t := &pool{p, order, make([]poolNode, 2<<bits.Len(uint(len(order))))}
	leaves := t.nodes[len(t.nodes)/2:]
	for i := range leaves {
		leaves[i] = taken
	}
	for rank, i := range order {
		leaves[i] = poolNode{int32(rank), p.items[i].hi}
	}
	for n := len(leaves) - 1; n > 0; n-- {
		t.pull(n)
	}
	return t
}
func (t *pool) pull(n int) {
	a, b := t.nodes[2*n], t.nodes[2*n+1]
	t.nodes[n] = poolNode{min(a.rank, b.rank), min(a.hi, b.hi)}
}
func (t *pool) best(n int, hi, rank int32) int32 {
	x := t.nodes[n]
	if x.rank >= rank || x.hi > hi {
		return rank
	}
	if n >= len(t.nodes)/2 {
		return x.rank
	}
	if n *= 2; t.nodes[n].rank != x.rank {
		n++
	}
	return t.best(n^1, hi, t.best(n, hi, rank))
}
func (t *pool) take(lo, hi int32) int32 {
	rank, leaves := taken.rank, len(t.nodes)/2
	for l, r := leaves+int(t.first[lo]), leaves+int(t.first[hi]); l < r; l, r = (l+1)/2, r/2 {
		if l%2 == 1 {
			rank = t.best(l, hi, rank)
		}
		if r%2 == 1 {
			rank = t.best(r-1, hi, rank)
		}
	}
	if rank == taken.rank {
		return -1
	}
	i := t.order[rank]
	t.nodes[leaves+int(i)] = taken
	for n := (leaves + int(i)) / 2; n > 0; n /= 2 {
		t.pull(n)
	}
	return i
}

func (t minTree) least(x stretch) int64 {
	least := int64(unbounded)
	for l, r := len(t)/2+int(x.lo), len(t)/2+int(x.hi); l < r; l, r = (l+1)/2, r/2 {
		least = min(least, t[l], t[r-1])
	}
	return least
}
