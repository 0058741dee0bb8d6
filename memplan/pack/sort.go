package pack

import (
	"cmp"
	"math"
	"slices"
)

// indices returns 0, 1, ..., n-1.
func indices(n int) []int32 {
	ids := make([]int32, n)
	for i := range ids {
		ids[i] = int32(i)
	}
	return ids
}

// sortedBy returns a copy of ids in rising order of key. Ties keep their order.
// It is a radix sort, because sorting is most of the work on easy inputs.
func sortedBy(ids []int32, key func(int32) int64) []int32 {
	type entry struct {
		key uint64
		id  int32
	}
	from := make([]entry, len(ids))
	var varying uint64
	sorted := true
	for i, id := range ids {
		from[i] = entry{uint64(key(id)) ^ (math.MaxInt64 + 1), id}
		varying |= from[i].key ^ from[0].key
		sorted = sorted && from[max(i-1, 0)].key <= from[i].key
	}
	if sorted {
		return slices.Clone(ids)
	}
	if len(ids) < 64 {
		slices.SortStableFunc(from, func(a, b entry) int { return cmp.Compare(a.key, b.key) })
		varying = 0
	}
	to := make([]entry, len(ids))
	for shift := 0; varying>>shift != 0; shift += 8 {
		if uint8(varying>>shift) == 0 {
			continue
		}
		var next [257]int32
		for _, e := range from {
			next[int(uint8(e.key>>shift))+1]++
		}
		for d := range 256 {
			next[d+1] += next[d]
		}
		for _, e := range from {
			d := uint8(e.key >> shift)
			to[next[d]] = e
			next[d]++
		}
		from, to = to, from
	}
	out := make([]int32, len(ids))
	for i, e := range from {
		out[i] = e.id
	}
	return out
}
