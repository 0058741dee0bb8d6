package onnx

import (
	"context"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx"
	"github.com/memstat/memstat/internal/shrink"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// A tensor is worth a word of advice if it is so large, and such a part of the RAM. Its neighbours and the runtime's
// copies of them then take several times as much.
const (
	adviceBytes = 4 << 20
	advicePart  = 16
)

// Advise offers to shrink a program's model if the rules allow a loop that hides its largest tensor.
// It writes and judges no copy, and does next to nothing unless the tensors are what takes the RAM.
func Advise(ctx context.Context, p *target.Program, ram stats.RAM) []target.Advice {
	binding, holds := p.Env.Bind(p.Sizes.Dims)
	if !holds || p.Rejected != "" || p.Model.Opset < opsetRange {
		return nil
	}
	worthHiding := func(v *graph.Value) bool {
		return v.Kind == graph.Activation && v.BytesAt(binding) >= max(adviceBytes, ram.Bytes/advicePart)
	}
	// The runtime may have fused the largest tensors away, so look at what it holds.
	if !slices.ContainsFunc(p.Regions, func(r target.Region) bool { return len(r.Members) > 0 && worthHiding(r.Members[0].Value) }) {
		return nil
	}
	m, err := analyze(ctx, &onnx.Source{Model: p.Model}, p.Model.Graph, p.Sizes)
	if err != nil {
		return nil
	}
	m.measure(p.Values, binding)
	largest := m.largestOf(m.nodes)
	if largest == nil {
		return nil
	}
	if m.mayKeepLast(largest) {
		text := fmt.Sprintf("The logits of all tokens take %s. If you need only the next token, a copy can leave out the rest",
			bytesize.Format(m.bytes(largest)))
		return []target.Advice{{Text: text, Verb: "shrink", Output: ".onnx", Flags: []string{"--last-logits"}}}
	}

	job := &shrink.Job{Options: shrink.Options{MaxExtraWork: shrink.DefaultMaxExtraWork}, Program: p}
	s := &search{Job: job, model: m, work: max(m.workWith(nil), 1)}
	thresholds := m.thresholds()
	if len(thresholds) == 0 {
		return nil
	}
	hides := func(regions []*region, threshold int64) bool {
		return slices.ContainsFunc(s.fit(regions, threshold, 1), func(r *region) bool {
			return m.largest(r) == m.bytes(largest) && s.likelyPays(r)
		})
	}
	// Of the search's plans, these two take the least time to find.
	if top := thresholds[0]; !hides(m.batchRegions(top, 0, false), 0) && !hides(m.localRegions(top, 1, false), top) {
		return nil
	}
	text := fmt.Sprintf("A copy can compute tensors of up to %s piece by piece, with the same results and in less RAM",
		bytesize.Format(m.bytes(largest)))
	return []target.Advice{{Text: text, Verb: "shrink", Output: ".onnx"}}
}

// likelyPays reports whether a loop is of a kind that nearly always lowers the limit. Where each loop holds copies
// of what it reads, those over query rows mostly do not.
func (s *search) likelyPays(r *region) bool {
	return !s.Program.Runtime.CopiesCaptured || r.strips != nil || s.model.isBatch(r.exitCut().length)
}
