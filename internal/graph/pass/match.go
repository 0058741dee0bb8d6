package pass

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/ops"
)

// is reports whether n exists and applies one of the operators.
func is(n *graph.Node, op ...graph.Op) bool { return n != nil && slices.Contains(op, n.Op) }

func constant(v *graph.Value) bool { return v != nil && v.Kind == graph.Constant }

// result returns n's output, if it has just one.
func result(n *graph.Node) *graph.Value {
	if n == nil || len(n.Outputs) == 0 || slices.ContainsFunc(n.Outputs[1:], func(v *graph.Value) bool { return v != nil }) {
		return nil
	}
	return n.Outputs[0]
}

// producer returns the node whose only output is the activation v, or nil.
func producer(v *graph.Value) *graph.Node {
	if v == nil || v.Kind != graph.Activation || result(v.Producer) != v {
		return nil
	}
	return v.Producer
}

// parts returns the source nodes that n stands for.
func parts(n *graph.Node) []*graph.Node {
	if len(n.Parts) > 0 {
		return n.Parts
	}
	return []*graph.Node{n}
}

// elementwise reports whether the plugin computes n one element at a time. Conversions are nodes of their own.
func elementwise(n *graph.Node) bool {
	return result(n) != nil && n.Input(0) != nil && !is(n, "Cast", "CastLike") && ops.Lookup(n.Op).Storage == ops.MayOverwrite
}

func view(n *graph.Node) bool {
	return n != nil && n.Input(0) != nil && len(n.Outputs) > 0 && n.Outputs[0] != nil && ops.Lookup(n.Op).Storage == ops.View
}

// operand returns n's one input that is not constant, or nil if it has none or several.
func operand(n *graph.Node) *graph.Value {
	var found *graph.Value
	for v := range present(n.Inputs) {
		if !constant(v) && v != found {
			if found != nil {
				return nil
			}
			found = v
		}
	}
	return found
}

// other returns the input of a binary node that is not v.
func other(n *graph.Node, v *graph.Value) *graph.Value {
	if n.Input(0) == v {
		return n.Input(1)
	}
	return n.Input(0)
}

// sameShape reports whether two values have one shape at all sizes.
func sameShape(a, b *graph.Value) bool { return slices.Equal(a.Shape, b.Shape) }

// longAxes counts the axes that are not always of length 1.
func longAxes(s dim.Shape) int {
	count := 0
	for _, e := range s {
		if e != dim.One {
			count++
		}
	}
	return count
}

// ints returns an integer argument that is an attribute or input i, if it is the same at all sizes.
// An absent argument is nil.
func (u *Unit) ints(n *graph.Node, name string, i int) ([]int64, bool) {
	if list, ok := n.Attrs[name].([]int64); ok || n.Input(i) == nil {
		return list, true
	}
	return u.Settled(n.Input(i))
}

// transposes reports whether n is the given permutation of axes.
func (u *Unit) transposes(n *graph.Node, want ...int64) bool {
	if !is(n, "Transpose") || result(n) == nil {
		return false
	}
	perm, _ := u.ints(n, "perm", 1)
	return slices.Equal(perm, want)
}

// leastInputs holds, for the operators that patterns take apart, how many inputs come before any optional one.
var leastInputs = map[graph.Op]int{
	"Add": 2, "Sub": 2, "Mul": 2, "Div": 2, "Sum": 1, "Cast": 1, "Concat": 1, "Gather": 2, "Conv": 2, "ConvTranspose": 2, "MatMul": 2, "Gemm": 2,
	"FakeQuantize": 5, "QuantizeLinear": 1, "DequantizeLinear": 1, "Transpose": 1, "Slice": 1, "StridedSlice": 1, "Split": 1, "Assign": 1, Attention: 3,
}

// wellFormed reports whether patterns can rely on n's operands being there.
// Inference does not check that where it takes a file's stored shapes.
func wellFormed(n *graph.Node) bool {
	least := leastInputs[n.Op]
	if is(n, "Concat", "Sum") {
		least = max(least, len(n.Inputs))
	}
	return least == 0 || len(n.Inputs) >= least && !slices.Contains(n.Inputs[:least], nil) && (n.Op == "Assign" || len(n.Outputs) > 0 && n.Outputs[0] != nil)
}
