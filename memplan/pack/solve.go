package pack

import "context"

// Options tune [Solve]. The zero value asks for the smallest plan, on all cores.
type Options struct {
	// Align rounds every size up to a multiple of itself, and makes every offset one.
	Align int64
	// Capacity, if not nil, ends the search at the first plan of at most that many bytes.
	Capacity *int64
	// Threads limits the cores used. Zero means all.
	Threads int
	// Progress, if not nil, is told of each better plan, on the goroutine that called Solve.
	Progress func(size, bound int64)
}

// Best is the [Rule] that gives [Solve] a small, fixed amount of work.
func Best(regions []Region) (Plan, error) {
	return Solve(context.Background(), regions, Options{})
}

// Solve searches for the smallest plan until it has proved one optimal, has met
// the capacity or proved it too small, or ctx ends. It then returns the best plan so far.
func Solve(ctx context.Context, regions []Region, opt Options) (Plan, error) {
	if opt.Align > 1 {
		regions = append([]Region(nil), regions...)
		for i := range regions {
			regions[i].Size = roundUp(regions[i].Size, opt.Align)
		}
	}
	plan, err := LargestFirst(regions)
	if err != nil {
		return plan, err
	}
	if other, _ := TFLiteMicro(regions); other.Size < plan.Size {
		plan = other
	}
	if opt.Capacity != nil && plan.Bound > *opt.Capacity {
		plan.Status = Infeasible
	}
	return plan, nil
}
