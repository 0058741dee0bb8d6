package openvino

import (
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
	"github.com/memstat/memstat/internal/target"
)

// The plugin must know every tensor's rank when it compiles. Inference here knows more, as it has the sizes:
// a Squeeze with no axes of [batch, 1, 4] has rank 2 at a batch of 2, but to OpenVINO it has rank 1 or 2.

const fixShapes = "or reshape the model to fixed sizes before compiling it"

// shapeInputs gives, for each operator whose rank is the length of an input, that input.
var shapeInputs = map[graph.Op]int{op.Reshape: 1, op.Expand: 1, op.Tile: 1, op.ConstantOfShape: 0}

// dynamicRank says, in a phrase, where a rank that OpenVINO cannot know first arises. It is empty if none does.
func dynamicRank(p *target.Program) string {
	for _, v := range p.Graph.Inputs {
		if v.Declared == nil && !p.Sizes.Static {
			return fmt.Sprintf("input %q has no shape. Give it one in the file, %s", v.Name, fixShapes)
		}
	}
	var needed map[*graph.Value]bool
	for n := range p.Graph.AllNodes() {
		why := whyRankVaries(p, n)
		if why == "" {
			continue
		}
		// The plugin never sees a node that no output depends on.
		if needed == nil {
			needed = map[*graph.Value]bool{}
			markNeeded(p.Graph, needed)
		}
		if isNeeded(n, needed) {
			return fmt.Sprintf("%v %s", n, why)
		}
	}
	return ""
}

// whyRankVaries says what leaves the rank of n's result open, although those of its inputs are known.
func whyRankVaries(p *target.Program, n *graph.Node) string {
	if i, takesShape := shapeInputs[n.Op]; takesShape && n.Input(i) != nil && !n.Inputs[i].Shape.Static() {
		return "takes a shape of no fixed length. Fix that length, " + fixShapes
	}
	switch {
	case n.Op == op.Squeeze && !namesAxes(n) && n.Input(0) != nil && !n.Inputs[0].Shape.Static():
		return "drops every axis that happens to be 1. Name its axes, " + fixShapes
	case n.Op == op.Unsqueeze && varies(p, n.Input(1)):
		return "takes axes that are not constant. Make them so"
	case n.Op == graph.If && varies(p, n.Input(0)) && branchesDifferInRank(n):
		return "has branches of different ranks, as a merged decoder and PyTorch's squeeze of a free axis do. " +
			"Export the model without that branch"
	}
	return ""
}

// varies reports whether the contents of v depend on data or on a free size, so that OpenVINO cannot fold it.
func varies(p *target.Program, v *graph.Value) bool {
	seen := map[*graph.Value]bool{nil: true}
	for pending := []*graph.Value{v}; len(pending) > 0; pending = pending[1:] {
		v := pending[0]
		if seen[v] || v.Kind == graph.Constant {
			continue
		}
		seen[v] = true
		if _, settled := p.Settled(v); !settled {
			return true
		}
		// Inference settles a comparison by its present answer, so look behind it, as far as the sizes that it picks.
		if n := v.Producer; n != nil && !pass.Is(n, op.Shape, op.Size, op.Gather, op.Slice) {
			pending = append(pending, n.Inputs...)
		}
	}
	return false
}

func namesAxes(n *graph.Node) bool {
	if axes := n.Input(1); axes != nil {
		return axes.Shape.Elements().Peek().Hi > 0
	}
	return len(graph.Attr[[]int64](n, "axes", nil)) > 0
}

func branchesDifferInRank(n *graph.Node) bool {
	for i := range n.Outputs {
		then, knowsThen := yieldedRank(n.Bodies[0], i)
		otherwise, knowsOtherwise := yieldedRank(n.Bodies[1], i)
		scalarAndVector := then+otherwise == 1 // OpenVINO makes both a vector
		if knowsThen && knowsOtherwise && then != otherwise && !scalarAndVector {
			return true
		}
	}
	return false
}

// yieldedRank returns the rank of a branch's i'th result, if it is known.
func yieldedRank(b *graph.Body, i int) (int, bool) {
	if i >= len(b.Yields) {
		return 0, false
	}
	v := b.Outputs[b.Yields[i].From]
	if v.Weight != nil && v.Weight.Bytes == 0 {
		return 0, true // OpenVINO's reader makes a scalar of any empty constant
	}
	if !b.Skipped {
		return len(v.Shape), true
	}
	// A branch that these sizes rule out has no shapes. Follow its result back to a value outside it.
	added := 0
	for v != nil && slices.Contains(b.Nodes, v.Producer) {
		n := v.Producer
		switch {
		case v.Declared != nil:
			return len(v.Declared) + added, true
		case pass.Is(n, op.Squeeze) && countAxes(n) > 0:
			added -= countAxes(n)
		case pass.Is(n, op.Unsqueeze) && countAxes(n) > 0:
			added += countAxes(n)
		case !pass.Is(n, op.Identity, op.Cast):
			return 0, false
		}
		v = n.Input(0)
	}
	if v == nil || v.Shape == nil {
		return 0, false
	}
	return len(v.Shape) + added, true
}

// countAxes returns how many axes the file names for a node that was not inferred, or 0 if it does not say.
func countAxes(n *graph.Node) int {
	if axes := n.Input(1); axes != nil && axes.Weight != nil && len(axes.Declared) == 1 {
		return int(axes.Declared[0].Size)
	}
	return len(graph.Attr[[]int64](n, "axes", nil))
}

// markNeeded marks the values on which g's outputs or state depend.
func markNeeded(g *graph.Graph, needed map[*graph.Value]bool) {
	for _, v := range g.Outputs {
		needed[v] = true
	}
	for _, n := range slices.Backward(g.Nodes) {
		if !isNeeded(n, needed) {
			continue
		}
		for _, v := range n.Inputs {
			needed[v] = true
		}
		for _, b := range n.Bodies {
			markNeeded(&b.Graph, needed)
		}
	}
}

func isNeeded(n *graph.Node, needed map[*graph.Value]bool) bool {
	return n.Op == op.Assign || slices.ContainsFunc(n.Outputs, func(v *graph.Value) bool { return v != nil && needed[v] })
}
