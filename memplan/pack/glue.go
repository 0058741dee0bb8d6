package pack

import (
	"math"
	"math/rand/v2"
	"slices"
)

// A seam is where two items could be joined into a rectangle.
type seam struct {
	kind int32
	at   int32 // a section
	key  int64 // the size, or for sameLife the other end
}

const (
	sameLife = iota // one lies on the other
	atStart         // one takes over the bytes of another of its size
	atEnd
	seamKinds
)

// mate gives the kind of seam that each kind joins.
var mate = [seamKinds]int32{sameLife, atEnd, atStart}

func (it *item) seam(kind int32) seam {
	return [seamKinds]seam{{sameLife, it.lo, int64(it.hi)}, {atStart, it.lo, it.size}, {atEnd, it.hi, it.size}}[kind]
}

// A joint holds an item at some height above the offset of the one that absorbed it.
type joint struct {
	item, host int32
	rise       int64
}

// A gluer joins items that make up a rectangle. An item that has been absorbed has no size.
//
// Good plans mostly keep such items together, but a wrong joint can lose every solution.
// So it leaves some seams open: a few at random, and those short enough to match by chance.
type gluer struct {
	items  []item
	joints []joint
	slack  []int64 // for each section, the bytes that joints may still leave empty

	meter    *meter
	rng      *rand.Rand
	skip     float64
	minWidth int
	minSize  int64
}

const maxGlueRounds = 10

// glued returns a smaller problem, and a function that turns its offsets into offsets for p.
func (p *problem) glued(rng *rand.Rand, m *meter) (*problem, func([]int64) []int64) {
	g := &gluer{items: slices.Clone(p.items), meter: m, rng: rng, skip: 0.1 * math.Pow(rng.Float64(), 2),
		minWidth: 1 + int(15*rng.Float64()), minSize: int64(0.04 * rng.Float64() * float64(p.peak))}
	for _, load := range p.load {
		g.slack = append(g.slack, p.peak-load)
	}
	holes := rng.Float64() < 0.7
	for range maxGlueRounds {
		before := len(g.joints)
		g.joinPinwheels(false)
		eager := holes && rng.IntN(2) == 0 // a hole is weak evidence, but a pair may take a pinwheel's piece
		if eager {
			g.joinPinwheels(true)
		}
		if g.joinPairs(); holes && !eager && len(g.joints) == before {
			g.joinPinwheels(true)
		}
		if len(g.joints) == before || !m.spend(0) {
			break
		}
	}

	regions := make([]Region, len(g.items))
	for i, it := range g.items {
		regions[i] = Region{int(it.lo), int(it.hi), it.size - it.pad, max(it.align, p.grain), it.fixed != movable, it.fixed}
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
	waiting := make(map[seam]int32, seamKinds*len(loose))
	for _, i := range loose {
		it := &g.items[i]
		for kind := int32(0); kind < seamKinds; kind++ {
			want := it.seam(kind)
			want.kind = mate[kind]
			j, ok := waiting[want]
			short := kind == sameLife && it.width() < g.minWidth || kind != sameLife && it.size < g.minSize
			if !ok || g.items[j].size == 0 || short || g.rng.Float64() < g.skip {
				continue
			}
			g.joints = append(g.joints, joint{j, i, it.absorb(&g.items[j])})
			kind = -1 // the larger item has new seams
		}
		for kind := range int32(seamKinds) {
			waiting[it.seam(kind)] = i
		}
	}
}

// absorb grows the item by another, which it empties. It returns how far up the other lies.
func (it *item) absorb(other *item) (rise int64) {
	if it.stretch == other.stretch {
		rise, it.size, it.pad = it.size, it.size+other.size, other.pad
	} else {
		it.stretch, it.pad = it.join(other.stretch), min(it.pad, other.pad)
	}
	other.size, other.pad = 0, 0
	return rise
}
