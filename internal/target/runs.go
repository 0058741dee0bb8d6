package target

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/reorder"
)

// runsOf cuts a graph's nodes into the runs that must stay together in any order, as lists of indices.
// A run goes from a node whose outputs are transient to the last node that reads one. Any other node is a run alone.
func runsOf(g *graph.Graph) [][]int {
	isTransient := func(v *graph.Value) bool { return v != nil && v.Producer != nil && v.Producer.Transient() }
	lastReader := map[*graph.Node]int{}
	for i, n := range g.Nodes {
		for _, v := range n.Reads() {
			if isTransient(v) {
				lastReader[v.Producer] = i
			}
		}
	}
	var runs [][]int
	end := -1                                        // of the present run
	if slices.ContainsFunc(g.Outputs, isTransient) { // that node must stay last, so nothing moves
		runs, end = append(runs, nil), len(g.Nodes)
	}
	for i, n := range g.Nodes {
		if i > end {
			runs = append(runs, nil)
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], i)
		end = max(end, i, lastReader[n])
	}
	return runs
}

// searchRuns returns the best order that it finds for a problem's nodes in which each run stays whole.
func searchRuns(p *reorder.Problem, runs [][]int, work int) []int {
	if len(runs) == len(p.Nodes) {
		return reorder.Search(p, work).Order
	}
	runOf := make([]int, len(p.Nodes))
	for run, nodes := range runs {
		for _, n := range nodes {
			runOf[n] = run
		}
	}
	inRuns := func(nodes []int) []int { return slices.Compact(slices.Sorted(slices.Values(permuted(runOf, nodes)))) }

	joined := &reorder.Problem{Nodes: make([]reorder.Node, len(runs))}
	for _, b := range p.Buffers {
		b.Users = inRuns(b.Users)
		joined.Buffers = append(joined.Buffers, b)
	}
	// A run holds all its buffers at once; its extra bytes make that up to the most that one of its nodes holds.
	byNode, byRun := p.Profile(p.Given()), joined.Profile(joined.Given())
	for run, nodes := range runs {
		var after []int
		for _, n := range nodes {
			after = append(after, p.Nodes[n].After...)
		}
		joined.Nodes[run].After = slices.DeleteFunc(inRuns(after), func(other int) bool { return other == run })
		joined.Nodes[run].Extra = slices.Max(permuted(byNode, nodes)) - byRun[run]
	}
	return slices.Concat(permuted(runs, reorder.Search(joined, work).Order)...)
}
