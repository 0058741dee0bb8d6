package openvino

import (
	"cmp"
	"slices"

	"github.com/memstat/memstat/memplan/pack"
)

// unitBytes is what the static manager counts in.
const unitBytes = 32

// planArena plans as the plugin's static manager does. That is [pack.LargestFirst], except
// that the plugin's sort is not stable, and leaves regions of one size in an order of its own.
func planArena(regions []pack.Region) (pack.Plan, error) {
	if len(regions) <= insertionSortLength {
		return pack.LargestFirst(regions)
	}
	order := make([]int, len(regions))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int {
		a, b := &regions[i], &regions[j]
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End))
	})
	introsort(order, func(i, j int) bool { return regions[i].Size > regions[j].Size })

	// TFLite Micro's rule places regions in the same way, and breaks ties by the order given, last first.
	slices.Reverse(order)
	ordered := make([]pack.Region, len(regions))
	for at, i := range order {
		ordered[at] = regions[i]
	}
	plan, err := pack.TFLiteMicro(ordered)
	if err != nil {
		return pack.LargestFirst(regions) // for an error that numbers the regions as they were given
	}
	offsets := make([]int64, len(regions))
	for at, i := range order {
		offsets[i] = plan.Offsets[at]
	}
	plan.Offsets = offsets
	return plan, nil
}
