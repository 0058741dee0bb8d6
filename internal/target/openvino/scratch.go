package openvino

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/target/openvino/transform"
)

// blockRows is how many rows of a matrix the plugin's kernels take at a time.
const blockRows = 32

// scratchModels estimates, in elements, the temporary space of each operator's kernel on one thread.
var scratchModels = map[graph.Op]func(in, out *graph.Value, n *graph.Node) dim.Expr{
	op.Conv: windowScratch, op.ConvTranspose: windowScratch,
	op.MatMul: productScratch, op.Gemm: productScratch, op.MSMatMulNBits: productScratch,
	transform.Attention: scoresScratch, op.Attention: scoresScratch, op.MSAttention: scoresScratch,
	op.MSMultiHeadAttention: scoresScratch, op.MSGroupQueryAttention: scoresScratch,
	op.LSTM: gatesScratch(4), op.LSTMSequence: gatesScratch(4), op.GRU: gatesScratch(3), op.GRUSequence: gatesScratch(3),
	op.RNN: gatesScratch(1), op.RNNSequence: gatesScratch(1),
}

// largestScratch returns the size of the one scratchpad that all of g's kernels share.
func largestScratch(g *graph.Graph) dim.Expr {
	largest, seen := dim.Zero, map[dim.Expr]bool{dim.Zero: true}
	for n := range g.AllNodes() {
		if size := scratchOf(n); !seen[size] {
			largest, seen[size] = dim.Max(largest, size), true
		}
	}
	return largest
}

// scratchOf estimates the bytes that n asks of the scratchpad. Kernels accumulate in 32 bits, whatever their operands.
func scratchOf(n *graph.Node) dim.Expr {
	model := scratchModels[n.Op]
	if model == nil || n.Constant() || n.Input(0) == nil || len(n.Outputs) == 0 || n.Outputs[0] == nil {
		return dim.Zero
	}
	return model(n.Inputs[0], n.Outputs[0], n).Times(4)
}

// fromEnd returns the length of an axis counted from the last, or 1 if v lacks it.
func fromEnd(v *graph.Value, axis int) dim.Expr {
	if v == nil || axis >= len(v.Shape) {
		return dim.One
	}
	return v.Shape[len(v.Shape)-1-axis]
}

// windowScratch is the input rows under a window of 3, and one row of sums.
func windowScratch(in, out *graph.Value, _ *graph.Node) dim.Expr {
	row := func(v *graph.Value) dim.Expr { return fromEnd(v, 0).Mul(fromEnd(v, max(len(v.Shape)-2, 1))) }
	return row(in).Times(3).Add(row(out))
}

// productScratch is a block of rows of the left operand and, unless it was repacked beforehand, one matrix of the right.
func productScratch(in, out *graph.Value, n *graph.Node) dim.Expr {
	size := fromEnd(in, 0).Times(blockRows)
	if transform.Packed(n) == nil {
		size = size.Add(fromEnd(in, 0).Mul(fromEnd(out, 0)))
	}
	return size
}

// scoresScratch is a block of rows of one head's scores. The keys are taken to be as many as the longest axis of any operand.
func scoresScratch(_, _ *graph.Value, n *graph.Node) dim.Expr {
	keys := dim.One
	for _, v := range n.Inputs {
		if v != nil && v.Kind != graph.Constant {
			keys = dim.Max(keys, dim.Max(fromEnd(v, 1), fromEnd(v, 2)))
		}
	}
	return keys.Times(blockRows)
}

// gatesScratch is every gate at every time step.
func gatesScratch(gates int64) func(in, out *graph.Value, n *graph.Node) dim.Expr {
	return func(_, out *graph.Value, _ *graph.Node) dim.Expr { return out.Shape.Elements().Times(gates) }
}
