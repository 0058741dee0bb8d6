package pack

import "context"

// Techniques names what BenchmarkAblation can leave out.
var Techniques = []struct {
	Name string
	Set  techniques
}{
	{"nothing", 0},
	{"glue", useGlue},
	{"repair", useRepair},
	{"basins", useBasins},
	{"exact_search", useExactSearch},
	{"greedy_orders", useGreedyOrders},
	{"largest_first", useLargestFirst},
	{"local_search", useLocalSearch},
	{"barycentres", useBarycentres},
}

// SolveWithin is Solve on one thread, with a limit on its counted work in place of one on time.
func SolveWithin(work int64, regions []Region, opt Options, without techniques) (Plan, error) {
	opt.Threads = 1
	return solve(context.Background(), regions, opt, work, allTechniques&^without)
}
