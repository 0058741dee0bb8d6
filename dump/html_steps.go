package dump

import (
	"slices"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/stats"
)

// highestDrawnStep is the highest step that is drawn to scale. A script's numbers have 53 bits,
// and a chart needs some of them for the pixels within a step. A list of timestamps goes far beyond it.
const highestDrawnStep int64 = 1 << 40

// A stepAxis lists the steps that a chart has, evenly spaced. It is nil if the chart has them all.
//
//	steps   10^18   10^18+4   10^18+5   10^18+900
//	places  0       1         2         3
type stepAxis []int

func stepAxisOf(r *stats.Report) (axis stepAxis) {
	if !slices.ContainsFunc(r.Regions, func(g stats.Region) bool { return int64(g.End) > highestDrawnStep }) {
		return nil
	}
	for _, g := range r.Regions {
		axis = append(axis, g.Start, g.End-1, g.End) // so the last step stays next to the end
	}
	for _, gap := range r.Gaps {
		axis = append(axis, gap.Start, gap.End)
	}
	for step := range r.Steps { // which then keep their numbers
		axis = append(axis, step)
	}
	if r.Peak != nil {
		axis = append(axis, r.Peak.Step)
	}
	slices.Sort(axis)
	return slices.Compact(axis)
}

// place returns where a step is drawn. No step, which is -1, stays so.
func (a stepAxis) place(step int) int {
	if a == nil || step < 0 {
		return step
	}
	at, _ := slices.BinarySearch(a, step)
	return at
}

// names spells the step at each place.
func (a stepAxis) names() (names []string) {
	for _, step := range a {
		names = append(names, bytesize.Commas(step))
	}
	return names
}
