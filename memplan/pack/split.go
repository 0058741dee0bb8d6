package pack

import "slices"

// A part is a problem that can be solved alone, and then set on a base.
type part struct {
	*problem
	base int64
}

// maxSplitDepth keeps splitting linear on deeply nested lifetimes.
const maxSplitDepth = 6

// split cuts p wherever no item crosses from one section to the next. Items that live
// throughout a part go to its bottom, which may let the rest be cut again. Their offsets
// are written to offsets. The origin of an item in a part is its index in p.
func (p *problem) split(offsets []int64) (parts []part) {
	var cut func(ids []int32, base int64, depth int)
	cut = func(ids []int32, base int64, depth int) {
		for len(ids) > 0 {
			whole, n := p.items[ids[0]].stretch, 1
			for ; n < len(ids) && p.items[ids[n]].lo < whole.hi; n++ {
				whole = whole.join(p.items[ids[n]].stretch)
			}
			top := base
			rest := slices.DeleteFunc(ids[:n], func(i int32) bool {
				if !p.plain || depth == maxSplitDepth || p.items[i].stretch != whole {
					return false
				}
				offsets[i] = top
				top += p.items[i].size
				return true
			})
			if len(rest) < n {
				cut(rest, top, depth+1)
			} else {
				parts = append(parts, part{p.subset(rest, whole), base})
			}
			ids = ids[n:]
		}
	}
	cut(indices(len(p.items)), 0, 0)
	return parts
}

// subset returns the problem of the items ids, which lie within whole.
func (p *problem) subset(ids []int32, whole stretch) *problem {
	if len(ids) == len(p.items) {
		same := *p
		same.origin = ids
		return &same
	}
	q := &problem{items: make([]item, len(ids)), origin: ids, sections: whole.hi - whole.lo, grain: p.grain}
	for k, i := range ids {
		q.items[k] = p.items[i]
		q.items[k].lo -= whole.lo
		q.items[k].hi -= whole.lo
	}
	return q.summed()
}
