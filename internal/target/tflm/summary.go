package tflm

import (
	"context"
	"slices"

	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// summarize returns the figures of the copy, and what has been proved about the orders that were searched.
func (s *planSearch) summarize(
	ctx context.Context, orders []*candidate, copied *interpreter, verdict *stats.Verdict,
) (*stats.Plan, error) {
	before, err := s.original[0].runtimePlan()
	if err != nil {
		return nil, err
	}
	found := pack.Plan{Size: verdict.ArenaBytes, Bound: verdict.LowerBoundBytes}
	least, mayFit := found.Size, s.isMet() // a plan that has to stay is the only one
	if orders != nil {
		own := s.winner
		if own == nil {
			own = orders[0]
		}
		found.Bound, least, mayFit = min(own.bounds[0], found.Size), own.least, slices.ContainsFunc(orders, s.mayFit)
	}
	switch hasGoal := s.Capacity != nil || s.RAM != nil; {
	case hasGoal && !mayFit:
		found.Status = pack.Infeasible
	case found.Size <= least:
		found.Status = pack.Optimal
	}

	summary := target.SummarizePlan(verdict.Regions, found, s.Options)
	summary.RuntimeBytes = before.Size
	summary.Accuracy = copied.Accuracy.Activations
	held := target.Held{Activations: stats.Figure{Bytes: found.Size, Accuracy: summary.Accuracy}}
	usage, err := copied.Serve(ctx, target.Request{Binding: copied.Env.Binding(), Streams: 1, Held: held})
	summary.RAM = new(process.RAMOf(usage.Bill, 1))
	return summary, err
}

// describeOrder says how the copy's order differs from the one that p was compiled in.
func (p *interpreter) describeOrder(winner *candidate) []string {
	switch reordered := winner != nil && winner.Reordered(); {
	case p.Reordered() && !reordered:
		return []string{"No plan for the new order beat the model's own order, so the file keeps that."}
	case reordered && winner.interpreter != p:
		return []string{"The copy's nodes are in the order that suits its overlaps."}
	}
	return nil
}

// describe returns the notes on a finished search.
func (s *planSearch) describe(original *interpreter, share sharing) []string {
	withKernels := "with the " + original.build.library.name + " kernels"
	if !original.isLibraryKnown() {
		withKernels = "with every kernel library"
	}
	switch {
	case original.keepPlan:
		return []string{"The copy keeps the file's offline plan, which knows more than the graph shows."}
	case s.winner == nil && original.Model.Offsets != nil:
		return []string{"Nothing is saved: no plan that holds " + withKernels + " beat the file's own, so the copy keeps that."}
	case s.winner == nil:
		return []string{"Nothing is saved: no plan that holds " + withKernels + " beat the runtime's own, so the copy has no plan."}
	}

	var notes []string
	switch shares := len(s.winner.pairs) > 0 || s.winner.isJoined(); {
	case !original.isLibraryKnown():
		notes = append(notes, "The plan is safe with any kernel library, and makes the arena larger with none.")
	case shares:
		notes = append(notes, "Outputs may overwrite inputs, so run the copy only "+withKernels+
			": with others it may compute wrong results, and report no error.")
	case share != apart:
		notes = append(notes, "All tensors stay apart: "+withKernels+", no node of this model is known to be safe otherwise.")
	}
	if original.UnsafePlan {
		notes = []string{"The file's own plan is not safe, so the copy has one that is safe " + withKernels + ", whatever its size."}
	}
	return append(notes, "Plan last: a tool that rewrites the model afterwards, as Vela does, keeps offsets that no longer hold.")
}
