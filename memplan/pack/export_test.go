package pack

import (
	"context"
	"slices"
)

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

// RegionsFrom makes up to 40 regions of a fuzzer's bytes, five for each.
func RegionsFrom(data []byte) (regions []Region) {
	wide := func(x byte) int64 { return int64(x&31) << (x >> 5 * 8) }
	for b := range slices.Chunk(data[:min(len(data)/5, 40)*5], 5) {
		r := Region{Start: int(b[0]), Size: wide(b[2]), Align: wide(b[3]), Fixed: b[4]%8 == 7}
		r.End = r.Start + 1 + int(b[1])
		r.Offset = wide(b[4]/8) * max(r.Align, 1)
		regions = append(regions, r)
	}
	return regions
}
