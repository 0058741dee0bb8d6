package pack

import (
	"cmp"
	"fmt"
	"slices"
)

// An Overlap lets two regions share bytes while both are alive, as the output of a kernel
// may take the place of input that the kernel has read. They may still lie apart.
type Overlap struct {
	Input, Output int // indices of regions
	// Lead is how far below Input the Output must start: offset(Output) + Lead <= offset(Input).
	Lead int64
	// InPlace asks instead that both have the same offset. Lead must then be zero.
	InPlace bool
}

// Overlaps are the pairs that may share bytes in a list of regions. A permission holds for its two regions alone:
// that a may overlap b, and b may overlap c, says nothing of a and c.
//
// Its methods are the package's functions of the same names under these permissions.
// With no pairs, they give what those functions give.
type Overlaps []Overlap

// Check returns the error of [Check], or one for the first pair that is malformed.
func (pairs Overlaps) Check(regions []Region) error {
	if err := Check(regions); err != nil {
		return err
	}
	for i, pair := range pairs {
		switch {
		case min(pair.Input, pair.Output) < 0 || max(pair.Input, pair.Output) >= len(regions):
			return fmt.Errorf("overlap %d: it names regions %d and %d, of %d", i, pair.Input, pair.Output, len(regions))
		case pair.Input == pair.Output:
			return fmt.Errorf("overlap %d: region %d is both its input and its output", i, pair.Input)
		case pair.Lead < 0:
			return fmt.Errorf("overlap %d: lead %d is negative", i, pair.Lead)
		case pair.InPlace && pair.Lead != 0:
			return fmt.Errorf("overlap %d: it is in place, and so cannot have a lead of %d", i, pair.Lead)
		}
	}
	return nil
}

// Among returns the pairs for a list that has only the regions with these indices, which must ascend.
func (pairs Overlaps) Among(indices []int) Overlaps {
	var kept Overlaps
	for _, pair := range pairs {
		input, hasInput := slices.BinarySearch(indices, pair.Input)
		output, hasOutput := slices.BinarySearch(indices, pair.Output)
		if hasInput && hasOutput {
			pair.Input, pair.Output = input, output
			kept = append(kept, pair)
		}
	}
	return kept
}

// LowerBound returns the peak of regions that pass [Overlaps.Check], when every pair shares all that it may.
// No plan is smaller. Leads add up along a chain of pairs, so the smallest plan is often somewhat larger.
func (pairs Overlaps) LowerBound(regions []Region) Peak {
	if len(pairs) == 0 {
		return LowerBound(regions)
	}
	// A region counts for its size, less what it may share with older regions that are still alive.
	// So it becomes several pieces, which start as those regions die.
	older := make([][]Region, len(regions))
	for _, pair := range pairs {
		shared := min(regions[pair.Input].Size, max(regions[pair.Output].Size-pair.Lead, 0))
		first, second := pair.Input, pair.Output
		if compareLifetimes(regions, first, second) > 0 {
			first, second = second, first
		}
		older[second] = append(older[second], Region{End: regions[first].End, Size: shared})
	}
	var pieces []Region
	for i, r := range regions {
		slices.SortFunc(older[i], func(a, b Region) int { return cmp.Compare(b.End, a.End) })
		for _, partner := range older[i] {
			piece := Region{Start: max(partner.End, r.Start), End: r.End, Size: min(partner.Size, r.Size)}
			r.Size -= piece.Size
			if piece.Start < piece.End {
				pieces = append(pieces, piece)
			}
		}
		pieces = append(pieces, r)
	}
	return LowerBound(pieces)
}

// compareLifetimes orders regions by start, then by end, then by index.
func compareLifetimes(regions []Region, i, j int) int {
	return cmp.Or(cmp.Compare(regions[i].Start, regions[j].Start), cmp.Compare(regions[i].End, regions[j].End), i-j)
}
