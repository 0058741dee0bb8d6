package pack

import (
	"iter"
	"slices"
)

// A pinwheel is the smallest rectangle of items that no straight cut divides.
//
//	height ┌──────┬────────────────┐
//	       │      │      top       │
//	  high │ left ├────────┬───────┤
//	       │      │ centre │       │
//	   low ├──────┴────────┤ right │
//	       │    bottom     │       │
//	       └───────────────┴───────┘
//	       lo   early     late     hi
type pinwheel struct {
	lo, early, late, hi int32
	low, high, height   int64
}

// A piece is the place of one item in a pinwheel.
type piece struct {
	stretch
	size, rise int64
}

func (w pinwheel) valid() bool {
	return w.lo < w.early && w.early < w.late && w.late < w.hi && 0 < w.low && w.low < w.high && w.high < w.height
}

func (w pinwheel) pieces() [5]piece {
	return [5]piece{
		{stretch{w.lo, w.late}, w.low, 0},
		{stretch{w.late, w.hi}, w.high, 0},
		{stretch{w.early, w.hi}, w.height - w.high, w.high},
		{stretch{w.lo, w.early}, w.height - w.low, w.low},
		{stretch{w.early, w.late}, w.high - w.low, w.low},
	}
}

// edges lists, for each section, some of the items that start there and that end there.
type edges struct{ starting, ending [][]*item }

// maxAtEdge keeps the search for pinwheels linear where many items start or end together.
const maxAtEdge = 16

// joinPinwheels joins whole pinwheels and, if holes are allowed, those that lack one piece.
func (g *gluer) joinPinwheels(holes bool) {
	e := edges{make([][]*item, len(g.slack)+1), make([][]*item, len(g.slack)+1)}
	list := func(at *[]*item, it *item) {
		if len(*at) < maxAtEdge {
			*at = append(*at, it)
		}
	}
	loose, byShape := g.loose(), map[piece]int32{}
	for _, i := range loose {
		it := &g.items[i]
		list(&e.starting[it.lo], it)
		list(&e.ending[it.hi], it)
		byShape[piece{stretch: it.stretch, size: it.size}] = i
	}
	for _, i := range loose {
		for w := range e.around(g.items[i], holes) {
			if g.meter.work += 10; w.valid() && g.joinPinwheel(w, byShape, holes) {
				break
			}
		}
	}
}

// around guesses the pinwheels in which an item is the bottom or the top. Any three arms
// settle one, so a single choice of three finds all that are whole.
func (e edges) around(it item, holes bool) iter.Seq[pinwheel] {
	return func(yield func(pinwheel) bool) {
		for _, right := range e.starting[it.hi] {
			for _, top := range e.ending[right.hi] {
				if !yield(pinwheel{it.lo, top.lo, it.hi, right.hi, it.size, right.size, right.size + top.size}) {
					return
				}
			}
		}
		if !holes {
			return
		}
		for _, right := range e.starting[it.hi] {
			for _, left := range e.starting[it.lo] {
				if !yield(pinwheel{it.lo, left.hi, it.hi, right.hi, it.size, right.size, it.size + left.size}) {
					return
				}
			}
		}
		for _, left := range e.ending[it.lo] {
			for _, bottom := range e.starting[left.lo] {
				height := bottom.size + left.size
				if !yield(pinwheel{left.lo, it.lo, bottom.hi, it.hi, bottom.size, height - it.size, height}) {
					return
				}
			}
			for _, right := range e.ending[it.hi] {
				height := right.size + it.size
				if !yield(pinwheel{left.lo, it.lo, right.lo, it.hi, height - left.size, right.size, height}) {
					return
				}
			}
		}
	}
}

// joinPinwheel makes one item of w, if its pieces are there.
func (g *gluer) joinPinwheel(w pinwheel, byShape map[piece]int32, holeAllowed bool) bool {
	var hole piece
	found := make([]joint, 0, 5)
	for _, p := range w.pieces() {
		i, ok := byShape[piece{stretch: p.stretch, size: p.size}]
		switch {
		case ok && g.items[i].size == p.size: // else it has been joined since
			found = append(found, joint{item: i, rise: p.rise})
		case holeAllowed && slices.Min(g.slack[p.lo:p.hi]) >= p.size:
			hole, holeAllowed = p, false
		default:
			return false
		}
	}
	if g.rng.Float64() < g.skip {
		return false
	}
	for t := hole.lo; t < hole.hi; t++ {
		g.slack[t] -= hole.size
	}
	host := found[0].item // the bottom or the right, so it does not rise
	for _, j := range found[1:] {
		j.host, g.items[j.item] = host, item{stretch: g.items[j.item].stretch, fixed: movable}
		g.joints = append(g.joints, j)
	}
	g.items[host] = item{stretch: stretch{w.lo, w.hi}, size: w.height, fixed: movable}
	return true
}
