package memstat

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/lifetimes"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// TFLitePlan is a TFLite model with an offline plan inside.
type TFLitePlan struct {
	Summary *stats.Plan // BestBytes is what TFLite Micro will need with the plan, kernel scratch included
	file    []byte
}

// WriteTFLite writes the model.
func (p *TFLitePlan) WriteTFLite(w io.Writer) error {
	_, err := w.Write(p.file)
	return err
}

// PlanTFLite is [Compiled.Plan] for a plan that TFLite Micro can follow. It adds the plan, and any new order
// of the operators, to a copy of the model. The copy never needs a larger arena than the original.
func (c *Compiled) PlanTFLite(ctx context.Context, o pack.Options) (*TFLitePlan, error) {
	switch {
	case c.model.format() != graph.TFLite:
		return nil, errors.New("only a TFLite model can hold its plan; write this one's to a CSV file")
	case c.how.Target.Name != "tflm":
		return nil, errors.New("a plan inside a model is for TFLite Micro; use the tflm target, or write a CSV file")
	case len(c.options.Shapes) > 0 || c.options.SharedKV:
		return nil, errors.New("a plan inside a model must be for the tensors as the file has them; give no shapes and share no cache, or write a CSV file")
	}
	original, err := c.model.asStored()
	if err != nil {
		return nil, err
	}
	own, err := original.RuntimePlan()
	if err != nil {
		return nil, err
	}
	program := c.program
	found, err := program.OfflinePlan(ctx, o)
	if err != nil {
		return nil, err
	}
	header := c.header()
	if found.Size > own.Size { // a new order with a lower peak may still pack worse
		header.Notes = append(header.Notes, "No plan for the new order beat the model as it is, so the file keeps its order.")
		program, found = original, pack.Plan{Offsets: own.Offsets, Size: own.Size, Bound: own.Bound}
	}
	file, err := tflite.WithPlan(c.model.file.Data, program.TensorOffsets(found), program.OperatorOrders())
	if err != nil {
		return nil, err
	}
	summary := planSummary(header, len(program.Regions), found, o)
	summary.RuntimeBytes = own.Size
	return &TFLitePlan{summary, file}, nil
}

// asStored compiles a TFLite model as TFLite Micro would find it.
func (m *Model) asStored() (*target.Program, error) {
	micro, err := target.Lookup("tflm", graph.TFLite)
	if err != nil {
		return nil, err
	}
	return target.Compile(m.graph, target.Options{Target: micro, Debug: &debugcaps.Config{}})
}

// verifyTFLite checks the offline plan, together with whatever it leaves to the runtime.
func (m *Model) verifyTFLite(capacity int64) (*stats.Verdict, error) {
	p, err := m.asStored()
	if err != nil {
		return nil, err
	}
	plan, err := p.RuntimePlan()
	if err != nil {
		return nil, err
	}
	list, shared := &lifetimes.List{}, []string{}
	inside := insideWorkspace(p)
	for i, r := range p.Requests {
		name := r.Name
		if r.Members != nil {
			name = tflite.Original(r.Members[0].Value.Key)
		}
		if r.Label() != name {
			name += " " + r.Label()
		}
		if inside[i] {
			shared = append(shared, fmt.Sprintf("%q", name))
		}
		// Only the tensors' own bytes may not collide; the arena is of the rounded sizes.
		region := pack.Region{Start: r.Start, End: r.End, Size: p.Env.Binding().Range(r.Size).Hi, Fixed: true, Offset: plan.Offsets[i]}
		if inside[i] {
			region.Size = 0
		}
		list.IDs, list.Regions = append(list.IDs, name), append(list.Regions, region)
	}
	verdict, err := m.verify(list, capacity)
	if err != nil {
		return nil, err
	}
	verdict.ArenaBytes, verdict.LowerBoundBytes = plan.Size, plan.Bound
	if b := verdict.Budget; b != nil {
		if b.ExcessBytes = max(plan.Size-capacity, 0); verdict.Valid && b.ExcessBytes > 0 {
			verdict.Valid, verdict.Fault = false, fmt.Sprintf("the arena takes %d bytes, beyond the capacity", plan.Size)
		}
	}
	if len(shared) > 0 {
		verdict.Notes = append(verdict.Notes, fmt.Sprintf("%d tensors overlap in a custom operator's workspace, as Vela plans them; that is taken to be on purpose: %s.",
			len(shared), strings.Join(shared[:min(len(shared), 8)], ", ")))
	}
	return verdict, nil
}

// insideWorkspace marks the requests of the custom operators that are handed a tensor which
// nothing writes, where they overlap. Only the operator's compiler knows if that is safe.
func insideWorkspace(p *target.Program) []bool {
	overlapped, owned := map[*graph.Value]bool{}, map[*graph.Value]bool{}
	for _, r := range p.Regions {
		for _, m := range r.Members {
			overlapped[m.Value] = m.Why != "" // under tflm there is no other reason to share
		}
	}
	for n := range p.Graph.AllNodes() {
		if n.Op == "" && slices.ContainsFunc(n.Inputs, func(v *graph.Value) bool { return overlapped[v] && v.Kind == graph.Unused }) {
			for _, v := range slices.Concat(n.Inputs, n.Outputs) {
				owned[v] = overlapped[v]
			}
		}
	}
	inside := make([]bool, len(p.Requests))
	for i, r := range p.Requests {
		inside[i] = r.Members != nil && owned[r.Members[0].Value]
	}
	return inside
}
