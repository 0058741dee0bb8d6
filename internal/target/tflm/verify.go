package tflm

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/lifetimes"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// Verify checks the offline plan, together with whatever it leaves to the runtime.
func (p *interpreter) Verify(_ context.Context, capacity int64) (*stats.Verdict, error) {
	if p.Model.Offsets == nil {
		return nil, target.ErrNoPlan
	}
	plan, err := p.runtimePlan()
	if err != nil {
		return nil, err
	}
	list, shared := &lifetimes.List{}, []string{}
	inside := insideWorkspace(p)
	for i, r := range p.requests {
		name := r.Name
		if r.Members != nil {
			name = graph.Original(r.Members[0].Value.Key)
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
	verdict, err := target.VerifyList(list, capacity)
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
func insideWorkspace(p *interpreter) []bool {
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
	inside := make([]bool, len(p.requests))
	for i, r := range p.requests {
		inside[i] = r.Members != nil && owned[r.Members[0].Value]
	}
	return inside
}
