package tflm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/memplan/pack"
)

// Compressed weights are unpacked by a DECODE operator just before their reader. If the firmware has given the
// interpreter memory for that (SetDecompressionMemory), each DECODE puts its outputs at the start of it, as far as they
// fit, and they leave the arena (micro/kernels/decode.cc). The file does not say how much there is, if any.

func isDecoded(v *graph.Value) bool { return v != nil && v.Producer != nil && v.Producer.Transient() }

// decompressionSizes returns the sizes of that memory at which more of the decoded tensors fit, the largest first.
// It is empty for a model with none.
func (p *interpreter) decompressionSizes() []int64 {
	var sizes []int64
	for n := range p.Graph.AllNodes() {
		if !n.Transient() {
			continue
		}
		var sum int64
		for _, v := range n.Outputs {
			if v != nil {
				sum = sat.Sum(sum, p.alignedBytes(v))
				sizes = append(sizes, p.alignedBytes(v), sum)
			}
		}
	}
	slices.Sort(sizes)
	slices.Reverse(sizes)
	return slices.Compact(sizes)
}

func (p *interpreter) alignedBytes(v *graph.Value) int64 {
	return sat.RoundUp(p.Env.Binding().Range(microBytes(v)).Hi, microAlign)
}

// withDecompression returns a copy of the requests in which those that so much memory would take have no bytes.
func (p *interpreter) withDecompression(requests []pack.Region, memory int64) []pack.Region {
	outside := map[*graph.Value]bool{}
	for n := range p.Graph.AllNodes() {
		room := memory
		for _, v := range n.Outputs {
			if isDecoded(v) && p.alignedBytes(v) <= room {
				room -= p.alignedBytes(v)
				outside[v] = true
			}
		}
	}
	requests = slices.Clone(requests)
	for i, r := range p.requests {
		if r.Members != nil && outside[p.tensorOf(i)] {
			requests[i] = pack.Region{Start: r.Start, End: r.End}
		}
	}
	return requests
}

// checkDecodes looks for a decoded tensor that a later DECODE would overwrite in that memory before it is read.
// That is a fault of the order, unless the same node reads what both decode: then no order would do, and it is a note.
func (p *interpreter) checkDecodes() (fault, note string) {
	var latest *graph.Node
	for n := range p.Graph.AllNodes() {
		for _, v := range n.Inputs {
			if !isDecoded(v) || v.Producer == latest || latest == nil {
				continue
			}
			clash := fmt.Sprintf("with separate decompression memory, %v overwrites tensor %q before %v reads it",
				latest, v.Name, n)
			if !slices.ContainsFunc(n.Inputs, func(w *graph.Value) bool { return w != nil && w.Producer == latest }) {
				return clash, ""
			}
			note = cmp.Or(note, "The model must decode into the arena: "+clash+".")
		}
		if n.Transient() {
			latest = n
		}
	}
	return "", note
}
