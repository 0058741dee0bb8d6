package tflm

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target/tflm/lead"
	"github.com/memstat/memstat/memplan/pack"
)

// A sharing is how far a plan lets an output take the bytes of an input. Each includes those before it.
type sharing int

const (
	apart       sharing = iota
	inPlace             // at the input's very offset
	overlapping         // or starting a lead below it
)

// sharingNames are as a file's record spells them.
var sharingNames = []string{apart: "", inPlace: "in-place", overlapping: "overlap"}

// recordedSharing returns what the file's plan was allowed. A name from a later release allows nothing.
func (p *interpreter) recordedSharing() sharing {
	return sharing(max(slices.Index(sharingNames, p.Model.Record.Sharing), 0))
}

// recordedKernels returns the library that a file's plan was made for, or "" if it names none that is known.
func recordedKernels(m *graph.Model) string {
	if slices.ContainsFunc(libraries, func(l *library) bool { return l.name == m.Record.Kernels }) {
		return m.Record.Kernels
	}
	return ""
}

// record returns what a copy must say of a plan with this sharing.
func (p *interpreter) record(s sharing) graph.PlanRecord {
	if s == apart && p.build.library == referenceLibrary {
		return graph.PlanRecord{}
	}
	return graph.PlanRecord{Kernels: p.build.library.name, Sharing: sharingNames[s]}
}

// A handover is a node at which one request is read for the last time, and another is first written.
type handover struct {
	node          *graph.Node
	input, output int // indices of requests
}

// mostOperands is the most inputs of any kernel whose order is known. CONCATENATION takes so many.
const mostOperands = 10

// handovers lists the only places where two live requests could share bytes without harm.
func (p *interpreter) handovers() []handover {
	if p.Model.Format != graph.TFLite {
		return nil
	}
	// A tensor of a subgraph with several callers lives from the first call to the last, and so takes no part.
	requestOf := map[*graph.Value]int{}
	for i, r := range p.requests {
		if len(r.Members) != 1 {
			continue
		}
		if v := r.Members[0].Value; v.Kind != graph.State && v.Kind != graph.Unused && hasStoredShape(v) {
			requestOf[v] = i
		}
	}
	isResult := map[*graph.Value]bool{} // someone reads it after the last node
	markResults := func(g *graph.Graph) {
		for _, v := range g.Outputs {
			isResult[v] = true
		}
	}
	markResults(p.Graph)
	for n := range p.Graph.AllNodes() {
		for _, b := range n.Bodies {
			markResults(&b.Graph)
		}
	}

	var all []handover
	for n := range p.Graph.AllNodes() {
		if len(n.Outputs) != 1 || len(n.Inputs) > mostOperands {
			continue
		}
		output, ok := requestOf[n.Outputs[0]]
		if !ok || p.requests[output].Start != n.Entry {
			continue
		}
		for position, v := range n.Inputs {
			input, ok := requestOf[v]
			if ok && !isResult[v] && p.requests[input].End == n.Exit+1 && slices.Index(n.Inputs, v) == position {
				all = append(all, handover{n, input, output})
			}
		}
	}
	return all
}

func hasStoredShape(v *graph.Value) bool {
	return slices.EqualFunc(v.Shape, v.Declared, func(e dim.Expr, a graph.Axis) bool { return e == dim.Of(a.Size) })
}

// tensorOf returns the tensor of a request that is not scratch.
func (p *interpreter) tensorOf(request int) *graph.Value { return p.requests[request].Members[0].Value }

// permittedPairs returns the requests that a plan with this sharing may overlap, under the build's kernels.
func (p *interpreter) permittedPairs(s sharing) pack.Overlaps {
	if s == apart {
		return nil
	}
	var pairs pack.Overlaps
	left := p.leftToRuntime()
	for _, h := range p.handovers() {
		x, y := p.tensorOf(h.input), p.tensorOf(h.output)
		ahead, known := p.build.order(h.node)
		if !known || left[x.Key] || left[y.Key] {
			continue
		}
		if permit, ok := lead.Of(h.node, x); ok && (permit.InPlace || s == overlapping) {
			pair := pack.Overlap{Input: h.input, Output: h.output, InPlace: permit.InPlace}
			pair.Lead = sat.RoundUp(permit.Lead+ahead, microAlign)
			pairs = append(pairs, pair)
		}
	}
	return pairs
}
