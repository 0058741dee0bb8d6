package executorch

import "math/rand/v2"

// A piece is the bytes [lo, hi) of a memory, and who holds them.
type piece struct {
	lo, hi int64
	holder int
	step   int // at which they were last written
}

// ranges is a set of disjoint pieces. It is a treap ordered by address, so each change takes logarithmic time.
type ranges struct{ root *treap }

type treap struct {
	piece
	priority    uint64 // random; it shapes the tree, and never a result
	left, right *treap
}

// put adds a piece that overlaps no other. An empty one is dropped.
func (r *ranges) put(p piece) {
	if p.lo < p.hi {
		below, above := r.root.split(func(t *treap) bool { return t.lo < p.lo })
		r.root = join(join(below, &treap{piece: p, priority: rand.Uint64()}), above)
	}
}

// take removes and returns, in order, the pieces that have any byte in [lo, hi).
func (r *ranges) take(lo, hi int64) []piece {
	if lo >= hi {
		return nil
	}
	below, rest := r.root.split(func(t *treap) bool { return t.hi <= lo })
	taken, above := rest.split(func(t *treap) bool { return t.lo < hi })
	r.root = join(below, above)
	return taken.appendTo(nil)
}

// cut is like take, but leaves the parts of pieces that lie outside [lo, hi).
func (r *ranges) cut(lo, hi int64) []piece {
	pieces := r.take(lo, hi)
	for i, p := range pieces {
		r.put(piece{p.lo, lo, p.holder, p.step})
		r.put(piece{hi, p.hi, p.holder, p.step})
		pieces[i].lo = max(p.lo, lo)
		pieces[i].hi = min(p.hi, hi)
	}
	return pieces
}

// split divides a tree into the pieces for which isBelow holds, which must be the first ones, and the rest.
func (t *treap) split(isBelow func(*treap) bool) (below, above *treap) {
	if t == nil {
		return nil, nil
	}
	if isBelow(t) {
		t.right, above = t.right.split(isBelow)
		return t, above
	}
	below, t.left = t.left.split(isBelow)
	return below, t
}

func join(below, above *treap) *treap {
	switch {
	case below == nil:
		return above
	case above == nil:
		return below
	case below.priority > above.priority:
		below.right = join(below.right, above)
		return below
	}
	above.left = join(below, above.left)
	return above
}

func (t *treap) appendTo(pieces []piece) []piece {
	if t == nil {
		return pieces
	}
	return t.right.appendTo(append(t.left.appendTo(pieces), t.piece))
}
