package tflm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

var errOtherEntry = errors.New("TFLite Micro runs only a model's first subgraph, so a plan must be for that one; " +
	"leave out --entry, or export this signature as a model of its own")

// Three models take part in making a copy. The original is the file as it is, which sets the arenas to beat.
// The candidates are the orders of its operators that are worth planning, one of which may be p's.
// The copy is read back from the bytes that will be written, and gives the verdict and all the figures.

// PlanFile adds an offline plan, and any new order of the operators, to a copy of the model. With each library that
// the firmware may have, the copy is safe, and it needs no larger an arena than an original that is safe too.
func (p *interpreter) PlanFile(ctx context.Context, file []byte, o target.PlanOptions) (*target.PlannedFile, error) {
	share, err := p.sharingFor(o)
	if err != nil {
		return nil, err
	}
	original, err := p.inFileOrder(ctx)
	if err != nil {
		return nil, err
	}
	if reason := original.whyNoCopy(); reason != "" {
		return nil, &target.NoCopyError{Reason: reason}
	}

	// Search, unless the file's plan has to stay.
	search, err := newPlanSearch(original, o)
	if err != nil {
		return nil, err
	}
	var orders []*candidate
	if !original.keepPlan {
		if orders, err = search.orders(ctx, p, share, p.Reorder); err != nil {
			return nil, err
		}
	}
	if err := search.run(ctx, orders); err != nil {
		return nil, err
	}

	// Write the winner, or else what the file had. A wrong plan corrupts results in silence, so check the very bytes.
	plan := tflite.Plan{Offsets: original.Model.Offsets, Record: p.record(original.recordedSharing())}
	if search.winner != nil {
		plan = tflite.Plan{Offsets: search.offsets, Orders: search.winner.OperatorOrders(), Record: p.record(share)}
	}
	planned, err := plan.AddTo(file)
	if err != nil {
		return nil, err
	}
	copied, verdict, err := p.readBack(ctx, planned)
	if err != nil {
		return nil, err
	}

	summary, err := search.summarize(ctx, orders, copied, verdict)
	if err != nil {
		return nil, err
	}
	summary.Notes = append(p.describeOrder(search.winner), search.describe(original, share)...)
	if o.RAM != nil && !search.isMet() {
		summary.Notes = append(summary.Notes, search.offerNaming()...)
		summary.Notes = append(summary.Notes, p.offerOverlaps(ctx, original, share)...)
	}
	write := func(w io.Writer) error {
		_, err := w.Write(planned)
		return err
	}
	outdated := []string{p.planNote, p.KeepOrder}
	return &target.PlannedFile{Summary: summary, Unchanged: search.winner == nil, Outdated: outdated, Write: write}, nil
}

// sharingFor returns what a new plan may share: what is asked for, or what the model's own has, if that is more.
func (p *interpreter) sharingFor(o target.PlanOptions) (sharing, error) {
	switch {
	case p.Model.EntrySubgraph != 0:
		return apart, errOtherEntry
	case o.Overlap && p.Given[kernelsSetting] == "":
		return apart, fmt.Errorf("an overlapped plan is safe only with the kernels that it was made for; "+
			"name the firmware's with --set %s=NAME, which is %s",
			kernelsSetting, target.Or(p.Runtime.Setting(kernelsSetting).Values()))
	case o.Overlap:
		return overlapping, nil
	case o.InPlace:
		return max(inPlace, p.ownSharing()), nil
	}
	return p.ownSharing(), nil
}

// whyNoCopy returns, as a sentence, a fault of the model that no plan can mend, or "".
func (p *interpreter) whyNoCopy() string {
	decodeFault, _ := p.checkDecodes()
	switch {
	case p.Rejected != "":
		return p.Rejected
	case decodeFault != "":
		return "The order of the operators is unsafe: " + decodeFault + ". Compress the original model again."
	case p.UnsafePlan && p.hasWorkspace():
		return "A custom operator relies on the file's plan, which is unsafe: " + p.planFault + "."
	}
	return ""
}

// compileModel compiles another model, or this one again, with p's options. It goes on even when time has run out.
func (p *interpreter) compileModel(ctx context.Context, m *graph.Model) (*interpreter, error) {
	program, err := target.CompileInOrder(context.WithoutCancel(ctx), m, p.Options, nil)
	if err != nil {
		return nil, err
	}
	return program.Lowered.(*interpreter), nil
}

// inFileOrder returns the model as its file has it.
func (p *interpreter) inFileOrder(ctx context.Context) (*interpreter, error) {
	if !p.Reordered() {
		return p, nil
	}
	return p.compileModel(ctx, p.Model)
}

// orders returns the orders of the operators that are worth planning. The first is the file's own, which wins a tie.
// Without reorder, it searches for none, and the only other is the one that p was compiled in.
func (s *planSearch) orders(ctx context.Context, p *interpreter, share sharing, reorder bool) ([]*candidate, error) {
	original := s.original[0]
	// A program serves as it is if the new plan will have the same variables in the head: those that are placeholders.
	draft := original.draft(share)
	isMoved := func(v *graph.Value) bool {
		_, was := original.Model.Offsets[v.Key]
		_, will := draft.Offsets[v.Key]
		return v.Kind == graph.State && was != will
	}
	movesVariables := slices.ContainsFunc(original.Values, isMoved)

	programs := slices.Compact([]*interpreter{original, p})
	if movesVariables {
		drafted, err := p.compileModel(ctx, draft)
		if err != nil {
			return nil, err
		}
		programs = []*interpreter{drafted}
	}
	if reorder && (movesVariables || share != p.recordedSharing() || p.KeepOrder != "") {
		// What a node can share changes which order has the lowest peak. An error means that time has run out.
		if shared, err := target.Compile(ctx, draft, p.Options); err == nil && shared.Reordered() {
			programs = append(programs, shared.Lowered.(*interpreter))
		}
	}

	var orders []*candidate
	for _, program := range programs {
		orders = append(orders, newCandidate(program.layoutFor(share, true), s.libraries))
	}
	return orders, nil
}

// readBack opens a copy as a user would, and refuses it unless it passes the whole of Verify.
func (p *interpreter) readBack(ctx context.Context, file []byte) (*interpreter, *stats.Verdict, error) {
	model, err := tflite.Read(file)
	if err != nil {
		return nil, nil, fmt.Errorf("the copy cannot be read back, which is a bug in memstat: %w", err)
	}
	copied, err := p.compileModel(ctx, model)
	if err != nil {
		return nil, nil, err
	}
	verdict, err := copied.Verify(ctx, pack.NoCapacity)
	if err != nil {
		return nil, nil, err
	}
	if !verdict.Valid {
		return nil, nil, &target.NoCopyError{Reason: "The copy failed its own check: " + verdict.Fault + "."}
	}
	return copied, verdict, nil
}
