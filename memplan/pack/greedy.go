package pack

// LargestFirst plans as OpenVINO's static memory manager does: it takes regions
// by falling size, ties by start and then by end, and gives each the lowest
// offset that is free. Fixed regions that collide are a [*Violation].
func LargestFirst(regions []Region) (Plan, error) {
	if err := Check(regions); err != nil {
		return Plan{}, err
	}
	if err := findFixedCollision(regions); err != nil {
		return Plan{}, err
	}
	ids := sortedBy(indices(len(regions)), func(i int32) int64 { return int64(regions[i].End) })
	return bySize(regions, sortedBy(ids, func(i int32) int64 { return int64(regions[i].Start) })), nil
}

// TFLiteMicro plans as TFLite Micro's GreedyMemoryPlanner does. It differs from
// [LargestFirst] in that ties go to the region given last, and fixed regions
// may collide, as those of an offline plan may on purpose.
func TFLiteMicro(regions []Region) (Plan, error) {
	if err := Check(regions); err != nil {
		return Plan{}, err
	}
	return bySize(regions, sortedBy(indices(len(regions)), func(i int32) int64 { return -int64(i) })), nil
}

func bySize(regions []Region, ties []int32) Plan {
	p := newProblem(regions)
	rank := make([]int64, len(regions))
	for k, i := range sortedBy(ties, func(i int32) int64 { return -regions[i].Size }) {
		rank[i] = int64(k)
	}
	order := sortedBy(indices(len(p.items)), func(i int32) int64 { return rank[p.origin[i]] })
	return p.plan(regions, p.firstFit(order, unmetered()))
}

// findFixedCollision returns the earliest collision of two fixed regions.
func findFixedCollision(regions []Region) error {
	var fixed []int
	for i, r := range regions {
		if r.Fixed {
			fixed = append(fixed, i)
		}
	}
	return findCollision(regions, fixed, func(i int) int64 { return regions[i].Offset })
}
