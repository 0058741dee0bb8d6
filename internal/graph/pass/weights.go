package pass

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
)

// packedInputs lists the inputs that the plugin repacks for each operator's kernel, if they are constant.
var packedInputs = map[graph.Op][]int{
	"Conv": {1}, "ConvTranspose": {1}, "MatMul": {1}, "Gemm": {1},
	"ConvInteger": {1}, "MatMulInteger": {1}, "QLinearConv": {3}, "QLinearMatMul": {3},
	"RNN": {1, 2}, "GRU": {1, 2}, "LSTM": {1, 2},
	"RNNCell": {2, 3}, "GRUCell": {2, 3}, "LSTMCell": {3, 4},
	"RNNSequence": {3, 4}, "GRUSequence": {3, 4}, "LSTMSequence": {4, 5},
	"ms.MatMulNBits": {1, 2, 3}, "ms.FusedMatMul": {1}, "ms.FusedGemm": {1}, "ms.FusedConv": {1}, "ms.QGemm": {3},
	"ms.Attention": {1}, "ms.DynamicQuantizeMatMul": {1}, "ms.MatMulIntegerToFloat": {1},
}

// Packed returns the constants among n's inputs that the plugin repacks for its kernel.
func Packed(n *graph.Node) []*graph.Value {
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
		for constant(v) && v.Producer != nil && !slices.Contains(n.Inputs, v) {
			v = largest(v.Producer.Inputs) // decompression is fused
		}
		if constant(v) && (!is(n, "MatMul") || longAxes(v.Shape[:max(len(v.Shape)-2, 0)]) == 0 || v != own.Input(i)) {
			packed = append(packed, v)
		}
	}
	return packed
}

// largest returns the first of the values with the most elements.
func largest(values []*graph.Value) *graph.Value {
	var best *graph.Value
	for v := range present(values) {
		if best == nil || v.Shape.Elements().Peek().Hi > best.Shape.Elements().Peek().Hi {
			best = v
		}
	}
	return best
}

// Viewed returns the constant whose very bytes v has.
func Viewed(v *graph.Value) *graph.Value { return through(v, view) }

// PackedFrom returns the constant that the plugin repacks to get v: it transposes and decompresses as it goes.
func PackedFrom(v *graph.Value) *graph.Value {
	return through(v, func(n *graph.Node) bool { return view(n) || is(n, "Transpose") || decompresses(n) })
}

func decompresses(n *graph.Node) bool {
	return is(n, "Cast") && graph.Attr(n, "decompression", int64(0)) != 0
}

// through follows a constant back through the folded nodes that accept allows.
func through(v *graph.Value, accept func(*graph.Node) bool) *graph.Value {
	for range maxPattern {
		if !constant(v) || !accept(v.Producer) || !constant(v.Producer.Input(0)) {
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
	for constant(v) && len(nodes) < maxDecompression {
		if narrow(v) {
			slices.Reverse(nodes)
			return nodes
		}
		n := v.Producer
		if !view(n) && !is(n, "Cast", "Sub", "Mul", "Transpose", "DequantizeLinear") || !allConstant(n.Inputs) {
			break
		}
		nodes, v = append(nodes, n), largest(n.Inputs)
	}
	return nil
}

// fuseDecompression leaves weights compressed where the plugin's kernels can widen them as they go.
func fuseDecompression(u *Unit) error {
	fused := false
	u.rewrite(forwards, func(n *graph.Node) {
		var nodes []*graph.Node
		switch {
		case is(n, "Gather") && result(n) != nil:
			if nodes = decompression(n.Input(0)); nodes == nil {
				u.gatherBeforeCast(n)
			}
		case is(n, "MatMul", "Gemm"), is(n, "Conv", "ConvTranspose") && dequantizes(producer(n.Input(0))):
			nodes = decompression(n.Input(1))
		}
		if len(nodes) > 0 && len(n.Parts) == 0 {
			fused = true
			if f := u.fuse(*n, append(nodes, n)...); f != nil && !is(n, "Gather") {
				toFront(f.Inputs, n.Input(0))
			}
		}
	})
	if !fused {
		return nil
	}
	return dropDeadNodes(u) // the constant nodes that had no kernel to fold them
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
	table, out := through(n.Input(0), decompresses), result(n)
	if table != n.Input(0) {
		rows := u.like(out, "rows", table.Type)
		gather := repeat(n, rows, table)
		u.uses[rows.ID].count = 1
		u.replace(n, u.fuse(*n, gather, cast(out, rows)))
	}
}
