package nearest

import (
	"maps"
	"slices"
)

// A Group is some of a model's sizes that are moved together, as the height and width of an image may have to be.
type Group struct {
	members []int // indices of sizes
	try     func(sizes []int64) error
}

const (
	// maxGroups is how many groups are moved before the search gives up.
	maxGroups = 12
	// largestCount is the largest size that is more likely a batch or a number of channels than a length.
	largestCount = 4
)

// Groups returns the groups that are worth moving among sizes that a model has refused, the likeliest first.
func Groups(sizes []int64, refusal error, try func(sizes []int64) error) (groups []Group) {
	var all, lengths []int
	equal := map[int64][]int{}
	for i, size := range sizes {
		all = append(all, i)
		equal[size] = append(equal[size], i)
		if size > largestCount {
			lengths = append(lengths, i)
		}
	}

	// Equal sizes most often belong together. Large ones are likelier to be wrong than small ones,
	// and those that clash likelier than the rest. Only then is each tried alone, from the last.
	var clash, others, alone [][]int
	suspects := clashing(refusal)
	for _, size := range slices.Backward(slices.Sorted(maps.Keys(equal))) {
		set := equal[size]
		if slices.Contains(suspects, size) {
			clash = append(clash, set)
		} else {
			others = append(others, set)
		}
		for i := len(set) - 1; i >= 0 && len(set) > 1; i-- {
			alone = append(alone, set[i:i+1])
		}
	}
	sets := slices.Concat(clash, others, alone)

	// Of several sizes of 1, the first is most often the batch, which is seldom what is wrong.
	if ones := equal[1]; len(ones) > 1 {
		at := slices.IndexFunc(sets, func(set []int) bool { return set[0] == ones[0] })
		sets = slices.Insert(sets, at, ones[1:])
	}

	// The last resorts are all the lengths together, and everything.
	sets = append(sets[:min(len(sets), maxGroups)], lengths, all)
	for i, set := range sets {
		again := slices.ContainsFunc(sets[:i], func(earlier []int) bool { return slices.Equal(earlier, set) })
		if len(set) > 0 && !again {
			groups = append(groups, Group{set, try})
		}
	}
	return groups
}

// with returns a copy of the sizes in which every member has one value.
func (g Group) with(sizes []int64, value int64) []int64 {
	sizes = slices.Clone(sizes)
	for _, i := range g.members {
		sizes[i] = value
	}
	return sizes
}

// trial tries one value for every member, beside the other sizes.
func (g Group) trial(sizes []int64) Trial {
	return func(value int64) error { return g.try(g.with(sizes, value)) }
}

// span returns the least and the greatest of the members.
func (g Group) span(sizes []int64) (least, greatest int64) {
	least = sizes[g.members[0]]
	for _, i := range g.members {
		least = min(least, sizes[i])
		greatest = max(greatest, sizes[i])
	}
	return least, greatest
}

// A Direction is [Above] or [Below].
type Direction func(size int64, refusal error, try Trial) (int64, bool)

// Move returns the nearest sizes that work when the group moves in one direction, or nil if it finds none.
func (g Group) Move(sizes []int64, search Direction) []int64 {
	// First find one value that serves for all the members.
	least, greatest := g.span(sizes)
	try := g.trial(sizes)
	common := greatest
	if refusal := try(common); refusal != nil {
		if !dependsOnSize(common, refusal, try) {
			return nil
		}
		var found bool
		if common, found = search(common, refusal, try); !found {
			return nil
		}
	}
	moved := g.with(sizes, common)
	if least == greatest {
		return moved
	}

	// Members that differed each go back as near to their own value as the model allows.
	for _, i := range g.members {
		one := Group{[]int{i}, g.try}
		if nearer := one.Move(one.with(moved, sizes[i]), search); nearer != nil {
			moved = nearer
		}
	}
	return moved
}

// dependsOnSize reports whether a refusal changes at quite other sizes. One that does not is about something else.
func dependsOnSize(size int64, refusal error, try Trial) bool {
	samples := []int64{size/2 + 1, min(size, 1<<20)*2 + 64, 1 << 16}
	return slices.ContainsFunc(samples, func(sample int64) bool {
		other := try(sample)
		return other == nil || !slices.Equal(clashing(other), clashing(refusal))
	})
}

// Round goes on from sizes that work, up for a sign of +1 or down for -1, to a multiple that ends a run of them,
// as 256 ends 253 to 256. The model was made for that one. It returns nil if there is none.
func (g Group) Round(sizes []int64, sign int64) []int64 {
	least, size := g.span(sizes)
	if least != size || size%8 == 0 {
		return nil
	}
	try := g.trial(sizes)
	for _, step := range []int64{8, 16, 32, 64} {
		multiple := size / step * step
		if sign > 0 && multiple < size {
			multiple += step
		}
		if multiple > 0 && try(multiple+sign) != nil && try(multiple) == nil {
			return g.with(sizes, multiple)
		}
	}
	return nil
}

// IsLargest reports whether the model takes no size above that of the group's first member.
func (g Group) IsLargest(sizes []int64) bool {
	try, next := g.trial(sizes), sizes[g.members[0]]+1
	refusal := try(next)
	if refusal == nil {
		return false
	}
	_, found := Above(next, refusal, try)
	return !found
}
