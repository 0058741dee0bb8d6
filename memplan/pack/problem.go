package pack

// An item is a region with its lifetime in sections.
type item struct {
	lo, hi int32
	size   int64
	align  int64
}

func toItems(regions []Region) (items []item, sections int) {
	items = make([]item, len(regions))
	growing := false
	sweep(regions, func(i int32) {
		items[i] = item{lo: int32(sections), size: regions[i].Size, align: regions[i].Align}
		growing = true
	}, func(i int32) {
		if growing {
			sections++
		}
		items[i].hi, growing = int32(sections), false
	})
	return items, sections
}

func roundUp(n, align int64) int64 {
	if align <= 1 {
		return n
	}
	return (n + (align - 1)) / align * align
}
