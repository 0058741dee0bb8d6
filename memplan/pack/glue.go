package pack

import (
	"math"
	"math/rand/v2"
	"slices"
)

// A face is a side of an item. Two items with matching faces can be joined into a rectangle.
type face struct {
	kind int32
	at   int32 // a section
	key  int64 // the size, or for sameLife the other end
}

const (
	sameLife = iota // one lies on the other
	atStart         // one takes over the bytes of another of its size
	atEnd
	faceKinds
)

// mate gives the kind of face that each kind joins.
var mate = [faceKinds]int32{sameLife, atEnd, atStart}

func (it *item) face(kind int32) face {
	switch kind {
	case sameLife:
		return face{kind, it.lo, int64(it.hi)}
	case atStart:
		return face{kind, it.lo, it.size}
	}
	return face{kind, it.hi, it.size}
}

// A joint holds an item at some height above the offset of the one that absorbed it.
type joint struct {
	item, host int32
	rise       int64
}

// A gluer joins pairs of items that make up a rectangle. An item that has been absorbed has no size.
//
// Good plans mostly keep such items together, but a wrong joint can lose every solution.
// So it leaves some faces open: a few at random, and those short enough to match by chance.
type gluer struct {
	items  []item
	joints []joint

	meter    *meter
	rng      *rand.Rand
	skip     float64
	minWidth int
	minSize  int64
}

// The ranges from which a gluer is drawn. They were tuned on generated problems: judge a change by BenchmarkCut.
const (
	maxGlueRounds = 10
	mostSkip      = 0.1  // the share of joints left out at random
	mostMinWidth  = 15   // in sections
	mostMinSize   = 0.04 // as a share of the peak
)

// glued returns a smaller problem, and a function that turns its offsets into offsets for p.
func (p *problem) glued(rng *rand.Rand, m *meter) (*problem, func([]int64) []int64) {
	g := &gluer{items: slices.Clone(p.items), meter: m, rng: rng}
	g.skip = mostSkip * math.Pow(rng.Float64(), 2)
	g.minWidth = 1 + int(mostMinWidth*rng.Float64())
	g.minSize = int64(mostMinSize * rng.Float64() * float64(p.peak))
	for range maxGlueRounds {
		before := len(g.joints)
		g.joinPairs()
		if len(g.joints) == before || !m.spend(0) {
			break
		}
	}

	regions := make([]Region, len(g.items))
	for i, it := range g.items {
		regions[i] = Region{
			Start:  int(it.lo),
			End:    int(it.hi),
			Size:   it.size - it.pad,
			Align:  max(it.align, p.grain),
			Fixed:  it.fixed != movable,
			Offset: it.fixed,
		}
	}
	coarse := newProblem(regions)
	return coarse, func(found []int64) []int64 {
		offsets := coarse.plan(regions, found).Offsets
		for _, j := range slices.Backward(g.joints) {
			offsets[j.item] = offsets[j.host] + j.rise
		}
		return offsets
	}
}

// loose returns the items that may be joined, in a random order.
func (g *gluer) loose() (ids []int32) {
	for i, it := range g.items {
		if it.size > 0 && it.fixed == movable && it.align == 0 {
			ids = append(ids, int32(i))
		}
	}
	g.meter.work += 200 * int64(len(ids))
	g.rng.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	return ids
}

func (g *gluer) joinPairs() {
	loose := g.loose()
	waiting := make(map[face]int32, faceKinds*len(loose))
	for _, i := range loose {
		it := &g.items[i]
		for kind := int32(0); kind < faceKinds; kind++ {
			want := it.face(kind)
			want.kind = mate[kind]
			j, ok := waiting[want]
			short := kind == sameLife && it.width() < g.minWidth || kind != sameLife && it.size < g.minSize
			if !ok || g.items[j].size == 0 || short || g.rng.Float64() < g.skip {
				continue
			}
			g.joints = append(g.joints, joint{j, i, it.absorb(&g.items[j])})
			kind = -1 // the larger item has new faces
		}
		for kind := range int32(faceKinds) {
			waiting[it.face(kind)] = i
		}
	}
}

// absorb grows the item by another, which it empties. It returns how far up the other lies.
func (it *item) absorb(other *item) (rise int64) {
	if it.stretch == other.stretch {
		rise = it.size
		it.size += other.size
		it.pad = other.pad
	} else {
		it.stretch = it.join(other.stretch)
		it.pad = min(it.pad, other.pad)
	}
	other.size, other.pad = 0, 0
	return rise
}
