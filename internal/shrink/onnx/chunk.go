package onnx

import (
	"maps"
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
)

// A trip reads every weight of its region again, and starts every kernel again. These least sizes of a chunk
// kept the speed of transformers and image networks on onnxruntime, with one thread and with two.
const (
	matrixUses      = 128       // of each element of a matrix that is read whole: so many tokens, or query rows
	filterUses      = 32        // of each element of a convolution's filter: one image of the usual size
	leastPieceBytes = 256 << 10 // of the largest tensor
)

// length returns how many rows r's exits have at the user's sizes.
func (m *model) length(r *region) int64 { return m.size(r.exits[0], r.exitCut().axis) }

// units returns what r's chunk is counted out of.
func (m *model) units(r *region) int64 { return ceilDiv(m.length(r), max(r.exitCut().step, 1)) }

// leastChunk returns the smallest chunk that keeps the speed. In a strip it is no less than the halo.
func (m *model) leastChunk(r *region) int64 {
	var work, wanted float64
	for _, n := range r.nodes {
		work += m.work(n)
		if ops.MultiplyAdds(n) == dim.Zero {
			continue
		}
		perElement := 1.0 // weights, where they are packed
		if n.Op == op.MSMatMulNBits {
			perElement = 8 / float64(max(graph.Attr(n, "bits", int64(4)), 1))
		}
		for i, read := range r.members[n].inputs {
			if v := n.Inputs[i]; v != nil && read.cut == whole && isFilter(n, i) {
				wanted += filterUses * m.elements(v)
			} else if v != nil && read.cut == whole {
				wanted += matrixUses * m.elements(v) * perElement
			}
		}
	}
	share := max(wanted/max(work, 1), leastPieceBytes/float64(max(m.largest(r), 1)))
	chunk := int64(math.Round(min(share, 1) * float64(m.units(r))))
	if r.strips != nil {
		chunk = max(chunk, r.strips.above+r.strips.below)
	}
	return max(chunk, 1)
}

// workPerCopiedByte keeps copying to about a tenth of a loop's time.
const workPerCopiedByte = 10

// mostCopyingTrips returns how many trips r may take on a runtime that copies all that it reads in each.
func (m *model) mostCopyingTrips(r *region) int64 {
	var work, copied float64
	for _, n := range r.nodes {
		work += m.work(n)
	}
	counted := map[*graph.Value]bool{}
	r.outside(func(v *graph.Value) {
		if v.Kind != graph.Constant && !counted[v] {
			counted[v] = true
			copied += float64(m.bytes(v))
		}
	})
	return max(graph.Truncate(work/workPerCopiedByte/max(copied, 1)), 1)
}

func (m *model) elements(v *graph.Value) float64 {
	n := 1.0
	for _, size := range m.measures[v.Key].sizes {
		n *= float64(size)
	}
	return n
}

// isFilter reports whether input i of n is one of a convolution's weights.
func isFilter(n *graph.Node, i int) bool {
	switch n.Op {
	case op.Conv, op.ConvInteger, op.ConvTranspose, op.QLinearConv, op.MSFusedConv:
		return i > 0
	}
	return false
}

// trips returns how often r's loop runs at the user's sizes.
func (m *model) trips(r *region) int64 { return max(ceilDiv(m.units(r), r.chunk), 1) }

// share returns how much of each tensor one trip computes, at the user's sizes.
func (m *model) share(r *region) float64 {
	length := max(m.length(r), 1)
	rows := ceilDiv(length, m.trips(r))
	if r.strips != nil {
		slack, _ := r.slack(dim.Of(length)).Const()
		rows = length - slack*r.exitCut().step
	}
	return float64(rows) / float64(length)
}

// passes returns how often r's loop computes each row, on average: halos and the last trip repeat some.
func (m *model) passes(r *region) float64 { return float64(m.trips(r)) * m.share(r) }

// maxRepeated is the share of its rows that a loop without halos may compute twice, to make its trips equal.
const maxRepeated = 0.03

// setChunk gives r a chunk near the given one. For rows it is no larger, and repeats at most a share of them.
// For strips it is no smaller, and the halos add at most a share to the work, unless that leaves one strip.
func (m *model) setChunk(r *region, chunk int64, repeated, halos float64) {
	units := m.units(r)
	trips := max(ceilDiv(units, max(chunk, 1)), 1)
	for {
		r.chunk = max(ceilDiv(units, trips), 1)
		switch {
		case r.strips == nil && r.chunk > 1 && m.passes(r) > 1+repeated:
			trips = ceilDiv(units, r.chunk-1)
		case r.strips != nil && trips > 1 && m.passes(r) > 1+halos:
			trips -= max(trips/16, 1)
		default:
			return
		}
	}
}

// workWith returns the work of one run with some loops. A node counts once for each loop that it is in,
// and once more if its results are still needed whole.
func (m *model) workWith(regions []*region) (total float64) {
	replaced := map[*graph.Node]bool{}
	for _, r := range regions {
		for _, v := range r.exits {
			replaced[v.Producer] = true
		}
		passes := m.passes(r)
		for _, n := range r.nodes {
			total += m.work(n) * passes
		}
	}
	needed := maps.Clone(m.outputs)
	for _, r := range regions {
		r.outside(func(v *graph.Value) { needed[v] = true })
	}
	for _, n := range slices.Backward(m.nodes) {
		if replaced[n] || m.readsOnlyShape(n) || !slices.ContainsFunc(n.Outputs, func(v *graph.Value) bool { return needed[v] }) {
			continue
		}
		total += m.work(n)
		for _, v := range n.Reads() {
			needed[v] = true
		}
	}
	return total
}
