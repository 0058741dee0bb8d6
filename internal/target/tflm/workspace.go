package tflm

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/memplan/pack"
)

// A workspace is a tensor that nothing writes, which a custom operator is handed to work in. Vela compiles layers
// into such an operator, for an Ethos-U. Its commands address their inputs and outputs as places in the workspace,
// so Vela also writes an offline plan that puts them there. Only the operator's compiler knows if such a plan is safe.

const ethosU tflite.Op = "ethos-u"

// The places of that operator's inputs.
const (
	ethosUWorkspace = 2 // after the commands and the weights
	ethosUOperands  = 4 // after a second workspace
)

func isWorkspace(v *graph.Value) bool { return v != nil && v.Kind == graph.Unused }

// hasWorkspace reports whether the file's plan overlaps a custom operator's workspace.
func (p *interpreter) hasWorkspace() bool {
	for n := range p.Graph.AllNodes() {
		if tflite.View(n).Is(ethosU) && p.Model.Offsets != nil {
			return true
		}
	}
	return slices.Contains(p.insideWorkspace(), true)
}

// insideWorkspace marks the requests for the operands of each custom operator whose workspace the plan overlaps.
func (p *interpreter) insideWorkspace() []bool {
	owned := map[*graph.Value]bool{}
	for n := range p.Graph.AllNodes() {
		if !tflite.View(n).IsCustom() || !slices.ContainsFunc(n.Inputs, isWorkspace) {
			continue
		}
		operands := slices.Concat(n.Inputs, n.Outputs)
		if workspace := n.Inputs[slices.IndexFunc(n.Inputs, isWorkspace)]; p.overlapsAny(workspace, operands) {
			for _, v := range operands {
				owned[v] = true
			}
		}
	}
	inside := make([]bool, len(p.requests))
	for i, r := range p.requests {
		inside[i] = r.Members != nil && owned[p.tensorOf(i)]
	}
	return inside
}

// placeOf returns the bytes that the file's plan gives a tensor, which are none if it does not place it.
func (p *interpreter) placeOf(v *graph.Value) pack.Region {
	if v == nil || v.Weight != nil {
		return pack.Region{}
	}
	offset, placed := p.Model.Offsets[graph.Original(v.Key)]
	if !placed {
		return pack.Region{}
	}
	return pack.Region{Fixed: true, Offset: offset, Size: p.Env.Binding().Range(microBytes(v)).Hi}
}

func (p *interpreter) overlapsAny(v *graph.Value, others []*graph.Value) bool {
	a := p.placeOf(v)
	return slices.ContainsFunc(others, func(other *graph.Value) bool {
		b := p.placeOf(other)
		return other != v && a.Offset-b.Offset < b.Size && b.Offset-a.Offset < a.Size && min(a.Size, b.Size) > 0
	})
}

// staleUnderVela returns the fault of a plan that Vela did not make for its own operator, or "".
// Vela keeps a plan that it finds in a model, although the tensors are then no longer those that were planned.
func (p *interpreter) staleUnderVela() string {
	for n := range p.Graph.AllNodes() {
		if !tflite.View(n).Is(ethosU) || len(n.Inputs) < ethosUOperands || p.Model.Offsets == nil {
			continue
		}
		workspace := p.placeOf(n.Inputs[ethosUWorkspace])
		for _, v := range slices.Concat(n.Inputs[ethosUOperands:], n.Outputs) {
			at := p.placeOf(v)
			isInside := at.Fixed && at.Offset >= workspace.Offset && at.Offset-workspace.Offset <= workspace.Size-at.Size
			if v != nil && v.Weight == nil && !isInside {
				return fmt.Sprintf("tensor %q lies outside the workspace of %v, so the model was planned before Vela "+
					"compiled it, and Vela kept the stale offsets; run Vela on the original model, and plan last", v.Name, n)
			}
		}
	}
	return ""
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
