package pass

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
)

// Is reports whether n exists and applies one of the operators.
func Is(n *graph.Node, operators ...graph.Op) bool {
	return n != nil && slices.Contains(operators, n.Op)
}

// IsConstant reports whether v exists and is a constant.
func IsConstant(v *graph.Value) bool { return v != nil && v.Kind == graph.Constant }

// Result returns n's output, if it has just one.
func Result(n *graph.Node) *graph.Value {
	present := func(v *graph.Value) bool { return v != nil }
	if n == nil || len(n.Outputs) == 0 || slices.ContainsFunc(n.Outputs[1:], present) {
		return nil
	}
	return n.Outputs[0]
}

// Producer returns the node whose only output is the activation v, or nil.
func Producer(v *graph.Value) *graph.Node {
	if v == nil || v.Kind != graph.Activation || Result(v.Producer) != v {
		return nil
	}
	return v.Producer
}

// Parts returns the source nodes that n stands for.
func Parts(n *graph.Node) []*graph.Node {
	if len(n.Parts) > 0 {
		return n.Parts
	}
	return []*graph.Node{n}
}

// IsView reports whether n's result is the very bytes of its first input.
func IsView(n *graph.Node) bool {
	return n != nil && n.Input(0) != nil && n.Output(0) != nil && ops.Lookup(n.Op).Storage == ops.View
}

// Operand returns n's one input that is not constant, or nil if it has none or several.
func Operand(n *graph.Node) *graph.Value {
	var found *graph.Value
	for v := range Present(n.Inputs) {
		if !IsConstant(v) && v != found {
			if found != nil {
				return nil
			}
			found = v
		}
	}
	return found
}

// Other returns the input of a binary node that is not v.
func Other(n *graph.Node, v *graph.Value) *graph.Value {
	if n.Input(0) == v {
		return n.Input(1)
	}
	return n.Input(0)
}

// SameShape reports whether two values have one shape at all sizes.
func SameShape(a, b *graph.Value) bool { return slices.Equal(a.Shape, b.Shape) }

// LongAxes counts the axes that are not always of length 1.
func LongAxes(s dim.Shape) int {
	count := 0
	for _, e := range s {
		if e != dim.One {
			count++
		}
	}
	return count
}

// Ints returns an integer argument that is an attribute or input i, if it is the same at all sizes.
// An absent argument is nil.
func (u *Unit) Ints(n *graph.Node, name string, i int) ([]int64, bool) {
	if list, ok := n.Attrs[name].([]int64); ok || n.Input(i) == nil {
		return list, true
	}
	return u.Settled(n.Input(i))
}

// Transposes reports whether n is the given permutation of axes.
func (u *Unit) Transposes(n *graph.Node, want ...int64) bool {
	if !Is(n, op.Transpose) || Result(n) == nil {
		return false
	}
	perm, _ := u.Ints(n, "perm", 1)
	return slices.Equal(perm, want)
}

// leastInputs holds, for the operators that patterns take apart, how many inputs come before any optional one.
var leastInputs = map[graph.Op]int{
	op.Add: 2, op.Sub: 2, op.Mul: 2, op.Div: 2, op.Sum: 1, op.Cast: 1, op.Concat: 1, op.Gather: 2,
	op.Conv: 2, op.ConvTranspose: 2, op.MatMul: 2, op.Gemm: 2, op.ScaledDotProductAttention: 3,
	op.FakeQuantize: 5, op.QuantizeLinear: 1, op.DequantizeLinear: 1,
	op.Transpose: 1, op.Slice: 1, op.StridedSlice: 1, op.Split: 1, op.Assign: 1,
}

// wellFormed reports whether patterns can rely on n's operands being there.
// Inference does not check that where it takes a file's stored shapes.
func wellFormed(n *graph.Node) bool {
	least := leastInputs[n.Op]
	if Is(n, op.Concat, op.Sum) {
		least = max(least, len(n.Inputs))
	}
	if least == 0 {
		return true
	}
	hasInputs := len(n.Inputs) >= least && !slices.Contains(n.Inputs[:least], nil)
	hasOutput := n.Output(0) != nil
	return hasInputs && (hasOutput || n.Op == op.Assign)
}
