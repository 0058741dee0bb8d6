package transform

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// packedInputs lists the inputs that the plugin repacks for each operator's kernel, if they are constant.
var packedInputs = map[graph.Op][]int{
	op.Conv: {1}, op.ConvTranspose: {1}, op.MatMul: {1}, op.Gemm: {1},
	op.ConvInteger: {1}, op.MatMulInteger: {1}, op.QLinearConv: {3}, op.QLinearMatMul: {3},
	op.RNNCell: {2, 3}, op.GRUCell: {2, 3}, op.LSTMCell: {3, 4},
	op.MSMatMulNBits: {1, 2, 3}, op.MSFusedMatMul: {1}, op.MSFusedGemm: {1}, op.MSFusedConv: {1}, op.MSQGemm: {3},
	op.MSAttention: {1}, op.MSDynamicQuantizeMatMul: {1}, op.MSMatMulIntegerToFloat: {1},
}

// Packed returns the constants among n's inputs that the plugin repacks for its kernel.
func Packed(n *graph.Node) []*graph.Value {
	if IsRecurrent(n) {
		return recurrentWeights(n)
	}
	if packedInputs[n.Op] == nil {
		return nil
	}
	own := n
	if i := slices.IndexFunc(n.Parts, func(part *graph.Node) bool { return part.Op == n.Op }); i >= 0 {
		own = n.Parts[i]
	}
	var packed []*graph.Value
	for _, i := range packedInputs[n.Op] {
		v := own.Input(i)
		for pass.IsConstant(v) && v.Producer != nil && !slices.Contains(n.Inputs, v) {
			v = largest(v.Producer.Inputs) // decompression is fused
		}
		if !pass.IsConstant(v) {
			continue
		}
		// A product with a stack of matrices reads them as they are, unless they are compressed.
		stacked := n.Op == op.MatMul && pass.LongAxes(v.Shape[:max(len(v.Shape)-2, 0)]) > 0
		if !stacked || v != own.Input(i) {
			packed = append(packed, v)
		}
	}
	return packed
}

// largest returns the first of the values with the most elements.
func largest(values []*graph.Value) *graph.Value {
	var best *graph.Value
	for v := range pass.Present(values) {
		if best == nil || v.Shape.Elements().Peek().Hi > best.Shape.Elements().Peek().Hi {
			best = v
		}
	}
	return best
}

// Viewed returns the constant whose very bytes v has.
func Viewed(v *graph.Value) *graph.Value { return through(v, pass.IsView) }

// PackedFrom returns the constant that the plugin repacks to get v: it transposes and decompresses as it goes.
func PackedFrom(v *graph.Value) *graph.Value {
	return through(v, func(n *graph.Node) bool {
		return pass.IsView(n) || pass.Is(n, op.Transpose) || decompresses(n)
	})
}

func decompresses(n *graph.Node) bool {
	return pass.Is(n, op.Cast) && graph.Attr(n, "decompression", int64(0)) != 0
}

// through follows a constant back through the folded nodes that accept allows.
func through(v *graph.Value, accept nodeTest) *graph.Value {
	for range maxPattern {
		if !pass.IsConstant(v) || !accept(v.Producer) || !pass.IsConstant(v.Producer.Input(0)) {
			break
		}
		v = v.Producer.Input(0)
	}
	return v
}

// maxDecompression bounds the nodes between compressed weights and their reader.
const maxDecompression = 8

// decompression returns the folded nodes that widen weights of 8 bits or fewer into v, in order.
func decompression(v *graph.Value) []*graph.Node {
	var nodes []*graph.Node
	for pass.IsConstant(v) && len(nodes) < maxDecompression {
		if narrow(v) {
			slices.Reverse(nodes)
			return nodes
		}
		n := v.Producer
		widens := pass.IsView(n) || pass.Is(n, op.Cast, op.Sub, op.Mul, op.Transpose, op.DequantizeLinear)
		if !widens || !pass.AllConstant(n.Inputs) {
			break
		}
		nodes = append(nodes, n)
		v = largest(n.Inputs)
	}
	return nil
}

// fuseDecompression leaves weights compressed where the plugin's kernels can widen them as they go.
func fuseDecompression(u *Unit) error {
	fused := false
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		var nodes []*graph.Node
		switch {
		case pass.Is(n, op.Gather) && pass.Result(n) != nil:
			nodes = decompression(n.Input(0))
			if nodes == nil {
				u.gatherBeforeCast(n)
			}
		case pass.Is(n, op.MatMul, op.Gemm):
			nodes = decompression(n.Input(1))
		case pass.Is(n, op.Conv, op.ConvTranspose) && dequantizes(pass.Producer(n.Input(0))):
			nodes = decompression(n.Input(1))
		}
		if len(nodes) > 0 && len(n.Parts) == 0 {
			fused = true
			if f := u.Fuse(*n, append(nodes, n)...); f != nil && !pass.Is(n, op.Gather) {
				toFront(f.Inputs, n.Input(0))
			}
		}
	})
	if !fused {
		return nil
	}
	return u.DropDeadNodes() // the constant nodes that had no kernel to fold them
}

// TableScaledByRow returns the table of 8 bits or fewer, with a scale for each row, that n looks rows up in, or nil.
// The plugin can apply any other scale after the look-up.
func TableScaledByRow(n *graph.Node) *graph.Value {
	if n.Op != op.Gather || len(n.Parts) == 0 {
		return nil
	}
	table := largest(n.Parts[0].Inputs)
	if !pass.IsConstant(table) || !narrow(table) {
		return nil
	}
	rows := table.Shape.Along(0)
	byRow := func(v *graph.Value) bool { return pass.IsConstant(v) && v.Type.IsFloat() && v.Shape.Along(0) == rows }
	if !slices.ContainsFunc(n.Inputs, byRow) {
		return nil
	}
	return table
}

// toFront moves v to the start of values.
func toFront(values []*graph.Value, v *graph.Value) {
	if i := slices.Index(values, v); i > 0 {
		copy(values[1:], values[:i])
		values[0] = v
	}
}

// gatherBeforeCast converts the rows that are looked up in a table, and not the whole of it.
func (u *Unit) gatherBeforeCast(n *graph.Node) {
	table := through(n.Input(0), decompresses)
	if table != n.Input(0) {
		out := pass.Result(n)
		rows := u.Like(out, "rows", table.Type)
		gather := pass.Repeat(n, rows, table)
		u.Use(rows).Count = 1
		u.Replace(n, u.Fuse(*n, gather, pass.Cast(out, rows)))
	}
}
