package executorch

import (
	"cmp"
	"slices"
	"sort"

	pte "github.com/memstat/memstat/internal/graph/executorch"
)

// A byteRange is the bytes [lo, hi) of a memory.
type byteRange struct{ lo, hi int64 }

func bytesOf(r *pte.Region) byteRange { return byteRange{r.Offset, r.Offset + r.Size} }

// A byteSet is some bytes of a memory.
type byteSet []byteRange

// merged returns the set as ranges that are in order and apart, as overlaps needs them.
func (s byteSet) merged() (apart byteSet) {
	slices.SortFunc(s, func(a, b byteRange) int { return cmp.Compare(a.lo, b.lo) })
	for _, r := range s {
		if last := len(apart) - 1; last >= 0 && r.lo <= apart[last].hi {
			apart[last].hi = max(apart[last].hi, r.hi)
		} else if r.lo < r.hi {
			apart = append(apart, r)
		}
	}
	return apart
}

func (s byteSet) overlaps(r byteRange) bool {
	i := sort.Search(len(s), func(i int) bool { return s[i].hi > r.lo })
	return r.lo < r.hi && i < len(s) && s[i].lo < r.hi
}

// markAlone marks the regions of a memory whose bytes no other ever has.
func markAlone(regions []*pte.Region, alone map[*pte.Region]bool) {
	regions = slices.DeleteFunc(slices.Clone(regions), func(r *pte.Region) bool { return r.Size == 0 })
	slices.SortFunc(regions, func(a, b *pte.Region) int { return cmp.Compare(a.Offset, b.Offset) })
	var reach int64 // of the regions so far
	for i, r := range regions {
		end := r.Offset + r.Size
		alone[r] = reach <= r.Offset && (i == len(regions)-1 || end <= regions[i+1].Offset)
		reach = max(reach, end)
	}
}
