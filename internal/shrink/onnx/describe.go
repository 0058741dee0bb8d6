package onnx

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/stats"
)

// describe says what some loops do. Those that are alike, as in the layers of a transformer, share a sentence.
func (m *model) describe(regions []*region) (sentences []string) {
	type group struct {
		how          string
		loops, nodes int
		largest      int64
	}
	var groups []*group
	for _, r := range slices.Backward(regions) {
		how := m.howItRuns(r)
		at := slices.IndexFunc(groups, func(g *group) bool { return g.how == how })
		if at < 0 {
			at = len(groups)
			groups = append(groups, &group{how: how})
		}
		g := groups[at]
		g.loops++
		g.nodes += len(r.nodes)
		g.largest = max(g.largest, m.largest(r))
	}
	for _, g := range groups {
		subject := fmt.Sprintf("%d loops run", g.loops)
		if g.loops == 1 {
			subject = "A loop runs"
		}
		const sentence = "%s %d nodes %s, so that tensors of up to %s never exist whole."
		sentences = append(sentences, fmt.Sprintf(sentence, subject, g.nodes, g.how, bytesize.Format(g.largest)))
	}
	return sentences
}

func (m *model) howItRuns(r *region) string {
	exit, length := r.exitCut(), m.length(r)
	if g := r.strips; g != nil {
		halo := max(g.above, g.below) * exit.step
		return fmt.Sprintf("in strips of %d out of %d rows, with a halo of %d", r.chunk*exit.step, length, halo)
	}
	kept := ceilDiv(length, m.trips(r))
	if m.isBatch(exit.length) {
		return fmt.Sprintf("on the batch of %d, %d at a time", length, kept)
	}
	return fmt.Sprintf("on %d rows, %d at a time", length, kept)
}

// cautions says how some loops change the results or the speed.
func (m *model) cautions(regions []*region) (notes []string) {
	if slices.ContainsFunc(regions, func(r *region) bool { return r.perItem }) {
		notes = append(notes, "Dynamic quantization now finds a scale for each item of the batch. "+
			"The results are those of running the original on one item at a time, and differ from those for a whole batch.")
	}
	slow := func(r *region) bool { return r.chunk < m.leastChunk(r)/2 }
	if slices.ContainsFunc(regions, slow) {
		notes = append(notes, "The chunks are so small that the copy may run much slower than its arithmetic suggests.")
	}
	return notes
}

// floor says what keeps a candidate's RAM from falling further or, for nil, why no loop helps.
func (s *search) floor(c *candidate) string {
	m := s.model
	ram, nodes := s.Before, m.nodes
	if c != nil {
		ram, nodes = c.RAM, c.rewrite.graph.Nodes
	}

	largest := m.largestOf(nodes)
	const negligible = 50 // a tensor under this part of the RAM is not what sets it
	if largest == nil || m.bytes(largest) < ram.Bytes/negligible {
		if len(ram.Parts) == 0 {
			return ""
		}
		part := slices.MaxFunc(ram.Parts, func(a, b stats.Figure) int { return cmp.Compare(a.Bytes, b.Bytes) })
		return fmt.Sprintf("No whole tensor is large. The largest part of the RAM is %s, at %s.", part.Name, bytesize.Format(part.Bytes))
	}
	return fmt.Sprintf("The largest whole tensor is %q, at %s. %s", largest.Name, bytesize.Format(m.bytes(largest)), s.whyWhole(largest))
}

// whyWhole says in a sentence why no loop hides v, with the option that would.
func (s *search) whyWhole(v *graph.Value) string {
	m := s.model
	neighbours := append([]*graph.Node{v.Producer}, m.readers[v]...)
	switch {
	case v.Producer == nil:
		return "It is an input."
	case len(v.Producer.Bodies) > 0 && v.Producer.Record != 0:
		return fmt.Sprintf("It comes from the subgraphs of %v, which are not rewritten.", v.Producer)
	case m.mayKeepLast(v) && !s.LastLogits:
		return "It is an output; if you need only the next token, --last-logits keeps one position of it."
	case m.outputs[v]:
		return "It is an output."
	case !s.Inexact && slices.ContainsFunc(m.nodes, quantizesDynamically) && m.size(m.Graph.Inputs[0], 0) > 1:
		return "Dynamic quantization takes each scale from a whole batch; --inexact takes it from each item, which changes the results."
	case !m.Proved(v):
		return "Its shape cannot be worked out for all sizes, so no loop is sure to be right."
	}
	for _, n := range neighbours {
		if !m.passesSomeAxis(n) {
			return fmt.Sprintf("%v cannot be shown to give the same results in pieces.", n)
		}
	}
	if s.tooCostly > 0 {
		return fmt.Sprintf("More loops would pass the cap on extra work; try --max-extra-work %.0f%%.", math.Ceil(s.tooCostly))
	}
	return "No further loop lowers the limit."
}

// passesSomeAxis reports whether n can run in pieces along any axis that is longer than 1.
func (m *model) passesSomeAxis(n *graph.Node) bool {
	v := n.Output(0)
	for axis := 0; v != nil && axis < len(v.Shape); axis++ {
		for _, step := range []int64{0, commonStep} {
			if _, ok := m.join(n, cutOf(v, axis, step)); ok && m.size(v, axis) > 1 {
				return true
			}
		}
	}
	return false
}

// largestOf returns the largest of the inputs and of what some nodes compute, or nil if there is none.
func (m *model) largestOf(nodes []*graph.Node) (largest *graph.Value) {
	consider := func(values []*graph.Value) {
		for _, v := range values {
			if v != nil && v.Kind != graph.Constant && (largest == nil || m.bytes(v) > m.bytes(largest)) {
				largest = v
			}
		}
	}
	consider(m.Graph.Inputs)
	for _, n := range nodes {
		consider(n.Outputs)
	}
	return largest
}
