package pack

import "math/rand/v2"

// A joint holds one item at a given height above the offset of another.
type joint struct {
	item, to int32
	rise     int64
}

// A seam is where two items can be joined into a rectangle: a lifetime
// that they share, or a size and a time at which one ends and the other starts.
type seam struct {
	side int32
	at   int32
	size int64
}

const (
	sameLife = iota
	atStart
	atEnd
)

func (it *item) seam(side int32) seam {
	switch side {
	case atStart:
		return seam{side, it.lo, it.size}
	case atEnd:
		return seam{side, it.hi, it.size}
	}
	return seam{side, it.lo, int64(it.hi)}
}

// glued returns a smaller problem in which items that form a rectangle together are one item,
// and a function that turns its offsets into offsets for p. Each joint is made with the given chance.
// Good plans mostly keep such items together, but not always: gluing can lose every solution.
func (p *problem) glued(rng *rand.Rand, chance float64) (*problem, func([]int64) []int64) {
	items := append([]item(nil), p.items...)
	waiting := make(map[seam]int32, 3*len(items))
	var joints []joint
	for _, k := range rng.Perm(len(items)) {
		i, it := int32(k), &items[k]
		for side := int32(0); side < 3; side++ {
			want := it.seam(side)
			want.side = [...]int32{sameLife, atEnd, atStart}[side]
			j, ok := waiting[want]
			if !ok || items[j].size == 0 || rng.Float64() >= chance {
				continue
			}
			if side == sameLife {
				joints = append(joints, joint{j, i, it.size})
				it.size += items[j].size
			} else {
				joints = append(joints, joint{j, i, 0})
				it.stretch = it.join(items[j].stretch)
			}
			items[j].size, side = 0, -1 // the larger item has new seams
		}
		for side := range int32(3) {
			waiting[it.seam(side)] = i
		}
	}
	regions := make([]Region, len(items))
	for i, it := range items {
		regions[i] = Region{Start: int(it.lo), End: int(it.hi), Size: it.size}
	}
	q := newProblem(regions)
	return q, func(coarse []int64) []int64 {
		offsets := q.plan(regions, coarse).Offsets
		for k := len(joints) - 1; k >= 0; k-- {
			offsets[joints[k].item] = offsets[joints[k].to] + joints[k].rise
		}
		return offsets
	}
}
