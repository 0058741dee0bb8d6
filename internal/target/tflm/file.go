package tflm

import (
	"context"
	"io"

	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
)

// PlanFile adds an offline plan, and any new order of the operators, to a copy of the model.
// The copy never needs a larger arena than the original.
func (p *interpreter) PlanFile(ctx context.Context, file []byte, o target.PlanOptions) (*target.PlannedFile, error) {
	original, err := p.asStored(context.WithoutCancel(ctx))
	if err != nil {
		return nil, err
	}
	own, err := original.runtimePlan()
	if err != nil {
		return nil, err
	}
	found, err := p.offlinePlan(ctx, o.Options)
	if err != nil {
		return nil, err
	}
	var notes []string
	if found.Size > own.Size { // a new order with a lower peak may still pack worse
		notes = append(notes, "No plan for the new order beat the model as it is, so the file keeps its order.")
		p = original
		found = pack.Plan{Offsets: own.Offsets, Size: own.Size, Bound: own.Bound}
	}
	planned, err := tflite.WithPlan(file, p.tensorOffsets(found), p.OperatorOrders())
	if err != nil {
		return nil, err
	}
	summary := target.SummarizePlan(len(p.Regions), found, o.Options)
	summary.RuntimeBytes = own.Size
	summary.Notes = notes
	write := func(w io.Writer) error {
		_, err := w.Write(planned)
		return err
	}
	return &target.PlannedFile{Summary: summary, Write: write}, nil
}

// asStored returns the model in the file's own order.
func (p *interpreter) asStored(ctx context.Context) (*interpreter, error) {
	if !p.Reordered() {
		return p, nil
	}
	stored, err := target.CompileInOrder(ctx, p.Model, p.Options, nil)
	if err != nil {
		return nil, err
	}
	return stored.Lowered.(*interpreter), nil
}
