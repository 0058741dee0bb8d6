// Package pack gives offsets in one arena to regions of fixed size, so that
// regions alive at the same time share no byte.
//
// [LargestFirst] and [TFLiteMicro] plan as two runtimes do. [Solve] searches for
// the smallest plan, and [Best] is its quick, repeatable form. [LowerBound] says
// what no plan can beat, and [Verify] checks a plan from any source.
// [Gaps] and [Overlaps] do the same for regions that do not need all their bytes all the time.
package pack

import (
	"fmt"
	"math"
)

// A Region needs Size bytes over the steps [Start, End).
type Region struct {
	Start, End int
	Size       int64
	Align      int64 // the offset must be a multiple of Align; 0 means 1
	Fixed      bool  // the region must lie at Offset
	Offset     int64
}

// A Plan places regions in an arena.
type Plan struct {
	Offsets []int64 // one for each region, in the order given
	Size    int64   // the highest offset plus size
	Bound   int64   // the most bytes alive at one step
	Status  Status
}

// Status tells what has been proved about a plan.
type Status int

const (
	Unproved   Status = iota // a smaller plan may exist
	Optimal                  // no smaller plan exists
	Infeasible               // no plan fits the capacity, this one included
)

func (s Status) String() string {
	switch s {
	case Optimal:
		return "optimal"
	case Infeasible:
		return "infeasible"
	}
	return "unproved"
}

// A Rule is a way to make a plan. It gives the same plan for the same regions.
type Rule func([]Region) (Plan, error)

// NoCapacity is the capacity of an arena that may be of any size.
const NoCapacity int64 = math.MaxInt64

// A RegionError reports a region that cannot be planned.
type RegionError struct {
	Index  int
	Reason string
}

func (e *RegionError) Error() string { return fmt.Sprintf("region %d: %s", e.Index, e.Reason) }

// Check returns a [*RegionError] for the first region that is malformed, or at
// which the regions laid end to end would pass the range of int64.
func Check(regions []Region) error {
	room, reserved := int64(math.MaxInt64), int64(0)
	take := func(n int64) bool {
		room -= n
		return room >= 0
	}
	for i, r := range regions {
		var reason string
		switch {
		case r.End <= r.Start:
			const rule = "the end is exclusive and must be after the start"
			reason = fmt.Sprintf("lifetime [%d, %d) is empty: %s", r.Start, r.End, rule)
		case r.Size < 0:
			reason = fmt.Sprintf("size %d is negative", r.Size)
		case r.Align < 0:
			reason = fmt.Sprintf("alignment %d is negative", r.Align)
		case r.Fixed && r.Offset < 0:
			reason = fmt.Sprintf("offset %d is negative", r.Offset)
		case r.Fixed && r.Align > 1 && r.Offset%r.Align != 0:
			reason = fmt.Sprintf("offset %d is not a multiple of its alignment %d", r.Offset, r.Align)
		case !take(r.Size), !take(max(r.Align-1, 0)), r.Fixed && !take(max(r.Offset-reserved, 0)):
			reason = "the sizes up to here add up to more than 2^63-1 bytes"
		}
		if reason != "" {
			return &RegionError{i, reason}
		}
		if r.Fixed {
			reserved = max(reserved, r.Offset)
		}
	}
	return nil
}

// A Peak is the most bytes alive at one step, and the first step that has them.
type Peak struct {
	Bytes int64
	Step  int
}

// LowerBound returns the peak of regions that pass [Check]. No plan is smaller.
func LowerBound(regions []Region) Peak {
	var peak Peak
	var live int64
	sweep(regions, func(i int32) {
		live += regions[i].Size
		if live > peak.Bytes {
			peak = Peak{live, regions[i].Start}
		}
	}, func(i int32) {
		live -= regions[i].Size
	})
	return peak
}

// sweep reports the birth and death of each region that has bytes, in the order of time.
func sweep(regions []Region, born, died func(i int32)) {
	ids := make([]int32, 0, len(regions))
	for i, r := range regions {
		if r.Size > 0 && r.Start < r.End {
			ids = append(ids, int32(i))
		}
	}
	births := sortedBy(ids, func(i int32) int64 { return int64(regions[i].Start) })
	for _, i := range sortedBy(ids, func(i int32) int64 { return int64(regions[i].End) }) {
		for ; len(births) > 0 && regions[births[0]].Start < regions[i].End; births = births[1:] {
			born(births[0])
		}
		died(i)
	}
}
