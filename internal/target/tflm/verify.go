package tflm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/tflm/walk"
	"github.com/memstat/memstat/memplan/lifetimes"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// Verify checks the offline plan, together with whatever it leaves to the runtime. Two live tensors may share bytes
// only as far as the file's record allows, or, in a file with none, if the caller names the kernels.
func (p *interpreter) Verify(_ context.Context, capacity int64) (*stats.Verdict, error) {
	if p.Model.Offsets == nil {
		return nil, target.ErrNoPlan
	}
	if p.Model.EntrySubgraph != 0 {
		return nil, errOtherEntry
	}
	plan, err := p.runtimePlan()
	if err != nil {
		return nil, err
	}
	share := p.recordedSharing()
	if share == apart && p.Given[kernelsSetting] != "" {
		share = overlapping
	}
	fault, err := p.findFault(plan.Offsets, share, capacity)
	if err != nil {
		return nil, err
	}
	decodeFault, decodeNote := p.checkDecodes()
	fault = cmp.Or(fault, decodeFault)
	if fault == "" && plan.Size > capacity {
		fault = fmt.Sprintf("the arena takes %d bytes, beyond the capacity", plan.Size)
	}

	verdict := &stats.Verdict{Valid: fault == "", Fault: fault, Regions: len(p.requests), ArenaBytes: plan.Size}
	verdict.LowerBoundBytes = p.Peak()
	if capacity != pack.NoCapacity {
		verdict.Budget = stats.NewBudget(capacity, plan.Size)
	}
	if verdict.Valid && len(p.Overlaps) > 0 && share != apart {
		const format = "Wherever an output overlaps an input, the reads and writes of the %s kernels were followed. " +
			"The verdict does not hold for other kernels."
		verdict.Notes = append(verdict.Notes, fmt.Sprintf(format, p.build.library.name))
	}
	for _, note := range []string{decodeNote, p.workspaceNote()} {
		if note != "" {
			verdict.Notes = append(verdict.Notes, note)
		}
	}
	return verdict, nil
}

// findFault returns what is wrong with offsets for the requests, or "".
// It takes nothing from package lead: it lets two requests overlap only once it has walked their kernel.
func (p *interpreter) findFault(offsets []int64, share sharing, capacity int64) (string, error) {
	list := &lifetimes.List{}
	inside := p.insideWorkspace()
	for i, r := range p.requests {
		// Only the tensors' own bytes may not collide; the arena is of the rounded sizes.
		region := pack.Region{Start: r.Start, End: r.End, Fixed: true, Offset: offsets[i]}
		if !inside[i] {
			region.Size = p.Env.Binding().Range(r.Size).Hi
		}
		list.IDs = append(list.IDs, p.requestName(i))
		list.Regions = append(list.Regions, region)
	}
	var walked pack.Overlaps
	var walker walk.Walker
	for _, h := range p.handovers() {
		in, out := list.Regions[h.input], list.Regions[h.output]
		distance := in.Offset - out.Offset
		shareBytes := min(in.Size, out.Size) > 0 && distance < out.Size && -distance < in.Size
		allowed := share == overlapping || share == inPlace && distance == 0 && in.Size == out.Size
		if !shareBytes || !allowed {
			continue
		}
		err := walk.ErrUnknown
		if ahead, known := p.build.order(h.node); known {
			err = walker.Check(h.node, p.tensorOf(h.input), distance, ahead)
		}
		if errors.Is(err, walk.ErrTooLong) {
			return "", fmt.Errorf("%w; plan the model without --overlap or --in-place", err)
		}
		if err != nil {
			return fmt.Sprintf("%s writes buffer %q over buffer %q, and with the %s kernels %v",
				h.node.Type, list.IDs[h.output], list.IDs[h.input], p.build.library.name, err), nil
		}
		walked = append(walked, asTheyLie(list.Regions, h.input, h.output))
	}
	err := walked.Verify(list.Regions, offsets, capacity)
	if _, invalid := errors.AsType[*pack.Violation](err); invalid {
		return list.Explain(err).Error(), nil
	}
	return "", list.Explain(err)
}

// requestName returns a tensor's key and name, or the name of some scratch.
func (p *interpreter) requestName(i int) string {
	if p.requests[i].Members == nil {
		return p.requests[i].Name
	}
	v := p.tensorOf(i)
	if key := graph.Original(v.Key); key != v.Name {
		return key + " " + v.Name
	}
	return v.Name
}

// insideWorkspace marks the requests of the custom operators that are handed a tensor which
// nothing writes, where they overlap. Only the operator's compiler knows if that is safe.
func (p *interpreter) insideWorkspace() []bool {
	entangled := map[*graph.Value]bool{}
	for _, r := range p.requests {
		for _, m := range r.Members {
			entangled[m.Value] = r.Entangled
		}
	}
	isWorkspace := func(v *graph.Value) bool { return entangled[v] && v.Kind == graph.Unused }
	owned := map[*graph.Value]bool{}
	for n := range p.Graph.AllNodes() {
		if n.Op == "" && slices.ContainsFunc(n.Inputs, isWorkspace) {
			for _, v := range slices.Concat(n.Inputs, n.Outputs) {
				owned[v] = entangled[v]
			}
		}
	}
	inside := make([]bool, len(p.requests))
	for i, r := range p.requests {
		inside[i] = r.Members != nil && owned[p.tensorOf(i)]
	}
	return inside
}

func (p *interpreter) workspaceNote() string {
	const mostNamed = 8
	var names []string
	for i, inside := range p.insideWorkspace() {
		if inside {
			names = append(names, strconv.Quote(p.requestName(i)))
		}
	}
	if names == nil {
		return ""
	}
	const format = "%d tensors overlap in a custom operator's workspace, as Vela plans them; " +
		"that is taken to be on purpose: %s."
	return fmt.Sprintf(format, len(names), strings.Join(names[:min(len(names), mostNamed)], ", "))
}
