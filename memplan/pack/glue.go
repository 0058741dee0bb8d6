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

// glued returns a smaller problem, in which items that make up a rectangle are one item,
// and a function that turns its offsets into offsets for p.
//
// Good plans mostly keep such items together, but a wrong joint can lose every solution.
// So each call leaves some seams open: a few at random, and those short enough to match by chance.
func (p *problem) glued(rng *rand.Rand) (*problem, func([]int64) []int64) {
	skip := 0.1 * math.Pow(rng.Float64(), 2)
	minWidth, minSize := 1+int(15*rng.Float64()), int64(0.04*rng.Float64()*float64(p.peak))

	items := slices.Clone(p.items)
	waiting := make(map[seam]int32, seamKinds*len(items))
	var joints []joint
	for _, i := range rng.Perm(len(items)) {
		it := &items[i]
		if it.fixed != movable || it.align != 0 {
			continue
		}
		for kind := int32(0); kind < seamKinds; kind++ {
			want := it.seam(kind)
			want.kind = mate[kind]
			j, ok := waiting[want]
			short := kind == sameLife && it.width() < minWidth || kind != sameLife && it.size < minSize
			if !ok || items[j].size == 0 || short || rng.Float64() < skip {
				continue
			}
			joints = append(joints, joint{j, int32(i), it.absorb(&items[j])})
			kind = -1 // the larger item has new seams
		}
		for kind := range int32(seamKinds) {
			waiting[it.seam(kind)] = int32(i)
		}
	}

	regions := make([]Region, len(items))
	for i, it := range items {
		regions[i] = Region{int(it.lo), int(it.hi), it.size - it.pad, max(it.align, p.grain), it.fixed != movable, it.fixed}
	}
	coarse := newProblem(regions)
	return coarse, func(found []int64) []int64 {
		offsets := coarse.plan(regions, found).Offsets
		for _, j := range slices.Backward(joints) {
			offsets[j.item] = offsets[j.host] + j.rise
		}
		return offsets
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
