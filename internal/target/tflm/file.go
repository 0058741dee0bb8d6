package tflm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sort"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
)

var errOtherEntry = errors.New("TFLite Micro runs only a model's first subgraph, so a plan must be for that one; " +
	"leave out --entry, or export this signature as a model of its own")

var errFailedCheck = errors.New("the plan failed its own check, which is a bug in memstat")

// PlanFile adds an offline plan, and any new order of the operators, to a copy of the model. The copy never
// needs a larger arena than the original, unless the original's plan is unsafe with the build's kernels.
func (p *interpreter) PlanFile(ctx context.Context, file []byte, o target.PlanOptions) (*target.PlannedFile, error) {
	share, err := p.sharingFor(o)
	if err != nil {
		return nil, err
	}
	orders, err := p.orders(ctx, share)
	if err != nil {
		return nil, err
	}
	stored := orders[len(orders)-1]
	options := o.Options
	if o.RAM != nil {
		head := stored.headWithin(*o.RAM)
		if o.Capacity == nil || head < *o.Capacity {
			options.Capacity = &head
		}
	}
	s, err := newPlanSearch(stored, options)
	if err == nil {
		err = s.run(ctx, orders)
	}
	if err != nil {
		return nil, err
	}
	best := s.best
	if s.changed && len(best.pairs) > 0 {
		// A wrong plan corrupts results in silence, so none is written that the verifier would not pass.
		if fault, err := best.findFault(s.plan.Offsets, share, pack.NoCapacity); err != nil || fault != "" {
			return nil, cmp.Or(err, fmt.Errorf("%w: %s", errFailedCheck, fault))
		}
	}
	plan := tflite.Plan{Offsets: s.offsets, Orders: best.OperatorOrders(), Record: best.record(share)}
	planned, err := plan.AddTo(file)
	if err != nil {
		return nil, err
	}

	summary := target.SummarizePlan(len(best.requests), s.result(orders, cmp.Or(o.Capacity, options.Capacity)), o.Options)
	summary.RuntimeBytes = s.headBefore
	summary.Accuracy = p.Accuracy.Activations
	summary.RAM = new(best.ram(best.Env.Binding(), s.plan.Size, summary.Accuracy))
	summary.Notes = p.describePlan(s, o)
	write := func(w io.Writer) error {
		_, err := w.Write(planned)
		return err
	}
	return &target.PlannedFile{Summary: summary, Write: write}, nil
}

// sharingFor returns what a new plan may share: what is asked for, or what the file's own was allowed, if that is more.
func (p *interpreter) sharingFor(o target.PlanOptions) (sharing, error) {
	switch {
	case p.Model.EntrySubgraph != 0:
		return apart, errOtherEntry
	case o.Overlap && p.Given[kernelsSetting] == "":
		return apart, fmt.Errorf("an overlapped plan is safe only with the kernels that it was made for; "+
			"name the firmware's with --set %s=NAME, which is %s",
			kernelsSetting, target.Or(p.Runtime.Setting(kernelsSetting).Values()))
	case p.keepPlan:
		return p.recordedSharing(), nil
	case o.Overlap:
		return overlapping, nil
	case o.InPlace:
		return max(inPlace, p.recordedSharing()), nil
	}
	return p.recordedSharing(), nil
}

// orders returns the orders of the operators that are worth planning. The last is the file's own.
func (p *interpreter) orders(ctx context.Context, share sharing) ([]*candidate, error) {
	var programs []*target.Program
	if p.Reorder && share != p.recordedSharing() {
		// What a node can share changes which order has the lowest peak.
		model := *p.Model
		model.Offsets, model.Record = nil, p.record(share)
		if shared, err := target.Compile(ctx, &model, p.Options); err == nil && shared.Reordered() {
			programs = append(programs, shared)
		} // or else time has run out
	}
	programs = append(programs, p.Program)
	if p.Reordered() {
		stored, err := target.CompileInOrder(context.WithoutCancel(ctx), p.Model, p.Options, nil)
		if err != nil {
			return nil, err
		}
		programs = append(programs, stored)
	}
	var orders []*candidate
	for _, program := range programs {
		orders = append(orders, program.Lowered.(*interpreter).candidate(share))
	}
	return orders, nil
}

// headWithin returns the largest head with which the arena to declare is within a limit, or 0 if none is.
func (p *interpreter) headWithin(limit int64) int64 {
	const largest = math.MaxInt32 / microAlign // an offline plan ends there
	units := sort.Search(largest, func(units int) bool {
		return p.arenaToDeclare(p.Env.Binding(), int64(units+1)*microAlign) > limit
	})
	return int64(units) * microAlign
}

// describePlan returns the notes on a finished search, for which p was compiled.
func (p *interpreter) describePlan(s *planSearch, o target.PlanOptions) []string {
	var notes []string
	kernels := p.build.library.name
	switch reordered := s.best.Reordered(); {
	case p.Reordered() && !reordered:
		notes = append(notes, "No plan for the new order beat the model's own order, so the file keeps that.")
	case reordered && s.best.interpreter != p:
		notes = append(notes, "The copy's nodes are in the order that suits its overlaps.")
	}
	switch {
	case s.stored.keepPlan:
		notes = append(notes, "The copy keeps the file's offline plan, which knows more than the graph shows.")
	case len(s.best.pairs) > 0:
		notes = append(notes, fmt.Sprintf("Outputs may overwrite inputs, so run the copy only with the %s kernels: "+
			"with others it may compute wrong results, and report no error.", kernels))
	case o.InPlace:
		notes = append(notes, fmt.Sprintf("All tensors stay apart: with the %s kernels, no node of this model "+
			"is known to be safe otherwise.", kernels))
	}
	tooLarge := o.RAM != nil && p.arenaToDeclare(p.Env.Binding(), s.plan.Size) > *o.RAM
	if tooLarge && !o.Overlap {
		if head, ok := s.best.quickHead(overlapping, s.plan.Size); ok {
			notes = append(notes, fmt.Sprintf("With --overlap --set kernels=%s, the arena to declare would be %s.",
				kernels, bytesize.Full(p.arenaToDeclare(p.Env.Binding(), head))))
		}
	}
	return notes
}
