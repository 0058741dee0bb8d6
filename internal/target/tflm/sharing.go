package tflm

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target/tflm/lead"
	"github.com/memstat/memstat/memplan/pack"
)

// A sharing is how far a plan lets live tensors take the same bytes. Each includes those before it.
type sharing int

const (
	apart sharing = iota
	// inPlace puts an output at its input's very offset, and gives a loop's carried value one offset.
	// In a loop over rows, it also takes the leads that hold with any kernels.
	inPlace
	overlapping // an output may start a lead below its input
)

// sharingNames are as a file's record spells them.
var sharingNames = []string{apart: "apart", inPlace: "in-place", overlapping: "overlap"}

// recordedSharing returns what the file's plan was allowed. A name from a later release allows nothing.
func (p *interpreter) recordedSharing() sharing {
	return sharing(max(slices.Index(sharingNames, p.Model.Record.Sharing), 0))
}

// ownSharing returns the least that any plan for the model is allowed. A loop over rows saves nothing unless
// its values share bytes, so a model that has one needs no record to ask for that.
func (p *interpreter) ownSharing() sharing {
	if len(p.placeholders) > 0 {
		return max(p.recordedSharing(), inPlace)
	}
	return p.recordedSharing()
}

// recordedKernels returns the library that a file's plan was made for, or "" if it names none that is known.
func recordedKernels(m *graph.Model) string {
	if slices.ContainsFunc(libraries, func(l *library) bool { return l.name == m.Record.Kernels }) {
		return m.Record.Kernels
	}
	return ""
}

// record returns what a copy must say of a plan with this sharing. A plan for any library names none.
func (p *interpreter) record(s sharing) graph.PlanRecord {
	record := graph.PlanRecord{Sharing: sharingNames[s]}
	if p.isLibraryKnown() {
		record.Kernels = p.build.library.name
	}
	return record
}

// tensorOf returns the tensor of a request that is not scratch.
func (p *interpreter) tensorOf(request int) *graph.Value { return p.requests[request].Members[0].Value }

func hasStoredShape(v *graph.Value) bool {
	return slices.EqualFunc(v.Shape, v.Declared, func(e dim.Expr, a graph.Axis) bool { return e == dim.Of(a.Size) })
}

// results returns the outputs of the model and of its subgraphs, which someone reads after their last node.
func (p *interpreter) results() map[*graph.Value]bool {
	results := map[*graph.Value]bool{}
	mark := func(g *graph.Graph) {
		for _, v := range g.Outputs {
			results[v] = true
		}
	}
	mark(p.Graph)
	for n := range p.Graph.AllNodes() {
		for _, b := range n.Bodies {
			mark(&b.Graph)
		}
	}
	return results
}

// mostOperands is the most inputs of any kernel whose order is known. CONCATENATION takes so many.
const mostOperands = 10

// permitHandovers adds a pair for each node whose output may take the bytes of an input that it is the last to read.
func (l *layout) permitHandovers() {
	results := l.results()
	for n := range l.Graph.AllNodes() {
		if len(n.Outputs) != 1 || len(n.Inputs) > mostOperands {
			continue
		}
		output, ok := l.bufferFor(n.Outputs[0])
		if !ok || l.buffers[output].start != n.Entry {
			continue
		}
		for position, x := range n.Inputs {
			input, ok := l.bufferFor(x)
			isLastReader := ok && l.buffers[input].end == n.Exit+1 && !results[x] && !l.carried[x]
			if !isLastReader || slices.Index(n.Inputs, x) != position {
				continue
			}
			if permit, ok := l.permit(n, x); ok {
				l.pairs = append(l.pairs, pack.Overlap{Input: input, Output: output, InPlace: permit.InPlace, Lead: permit.Lead})
			}
		}
	}
}

// permit returns how a node's output may lie over an input, with this sharing and the kernels that the firmware may have.
func (l *layout) permit(n *graph.Node, x *graph.Value) (lead.Permit, bool) {
	loop := l.rowLoopOf[n]
	permit, ok := lead.Of(n, x, loop)
	if !ok {
		return lead.Permit{}, false
	}
	ahead, known := anyOrder(l.build.operands(n))
	switch {
	case l.isLibraryKnown() && (permit.InPlace || l.share == overlapping):
		ahead, known = l.build.order(n)
	case !permit.InPlace && l.share != overlapping && loop == nil:
		known = false
	}
	permit.Lead = sat.RoundUp(permit.Lead+ahead, microAlign)
	return permit, known
}
