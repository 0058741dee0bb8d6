package optimize

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// quantizedKernels gives the operator that does the work of DequantizeLinear, an operator, and QuantizeLinear.
// One that only moves elements does it itself.
var quantizedKernels = map[graph.Op]graph.Op{
	op.Add:               op.MSQLinearAdd,
	op.AveragePool:       op.MSQLinearAveragePool,
	op.Concat:            op.MSQLinearConcat,
	op.Conv:              op.QLinearConv,
	op.Gemm:              op.MSQGemm,
	op.GlobalAveragePool: op.MSQLinearGlobalAveragePool,
	op.LeakyRelu:         op.MSQLinearLeakyRelu,
	op.MatMul:            op.QLinearMatMul,
	op.Mul:               op.MSQLinearMul,
	op.Sigmoid:           op.MSQLinearSigmoid,
	op.Softmax:           op.MSQLinearSoftmax,

	op.Expand: op.Expand, op.Flatten: op.Flatten, op.Gather: op.Gather, op.MaxPool: op.MaxPool, op.Reshape: op.Reshape,
	op.Resize: op.Resize, op.Slice: op.Slice, op.Squeeze: op.Squeeze, op.Tile: op.Tile, op.Transpose: op.Transpose,
	op.Unsqueeze: op.Unsqueeze,
}

// fuseQuantizedGroups replaces an operator between DequantizeLinear and QuantizeLinear nodes by an integer kernel.
// On x86-64 these take only unsigned activations. A signed tensor is made unsigned if it has just one reader.
func (o *Optimizer) fuseQuantizedGroups() {
	unsigned := func(v *graph.Value) bool {
		return v.Type == graph.Uint8 || v.Type == graph.Int8 && (pass.IsInitializer(v) || o.Use(v).Count == 1)
	}
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		middle := o.Feeder(n.Input(0))
		if n.Op != op.QuantizeLinear || middle == nil || quantizedKernels[middle.Op] == "" {
			return
		}
		kernel := quantizedKernels[middle.Op]
		moves := kernel == middle.Op
		var nodes []*graph.Node
		var inputs []*graph.Value
		for i, v := range middle.Inputs {
			if v == nil || moves && i > 0 {
				inputs = append(inputs, v)
				continue
			}
			source := o.Feeder(v)
			if !pass.Is(source, op.DequantizeLinear) {
				return
			}
			nodes = append(nodes, source)
			stored := source.Inputs[0]
			switch isBias := i == 2 && pass.Is(middle, op.Conv, op.Gemm); {
			case moves && stored.Type == n.Outputs[0].Type, isBias:
				inputs = append(inputs, stored)
			case !moves && unsigned(stored) && unsigned(n.Outputs[0]):
				inputs = append(inputs, stored, source.Input(1), source.Input(2))
			default:
				return
			}
		}
		o.fuse(kernel, middle.Attrs, inputs, append(nodes, middle, n)...)
	})
}

// fuseIntegerProducts makes one kernel of a product of integers and its way back to floats.
func (o *Optimizer) fuseIntegerProducts() {
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		switch n.Op {
		case op.Mul:
			o.fuseScaledProduct(n)
		case op.MatMul:
			o.fuseDequantizedWeights(n)
		case op.Add:
			o.fuseProductBias(n)
		}
	})
}

// fuseScaledProduct finds Cast(MatMulInteger(a, b)) · (a's scale · b's scale), as dynamic quantization writes it.
// If this product alone needs a, its kernel quantizes a too.
func (o *Optimizer) fuseScaledProduct(n *graph.Node) {
	for _, pair := range pass.Operands(n) {
		m := &pass.Match{Nodes: []*graph.Node{n}}
		product := m.Through(m.Unary(pair[0], op.Cast), op.MatMulInteger)
		scales := m.Through(pair[1], op.Mul)
		if m.Failed || product.Input(0) == nil {
			continue
		}
		a, b := product.Inputs[0], product.Input(1)
		if quantizer := a.Producer; pass.Is(quantizer, op.DynamicQuantizeLinear) && quantizer.Outputs[0] == a {
			nodes := slices.Concat([]*graph.Node{quantizer}, o.InOrder(m.Nodes))
			inputs := []*graph.Value{quantizer.Input(0), b, pass.Other(scales, pass.Operand(scales)), product.Input(3)}
			if pass.Operand(scales) != nil && o.fuse(op.MSDynamicQuantizeMatMul, nil, inputs, nodes...) != nil {
				return
			}
		}
		o.fuseMatch(m, op.MSMatMulIntegerToFloat, a, b, scales.Inputs[0], scales.Inputs[1],
			product.Input(2), product.Input(3))
		return
	}
}

// fuseDequantizedWeights lets a MatMul read a quantized matrix as it is stored.
func (o *Optimizer) fuseDequantizedWeights(n *graph.Node) {
	source := o.Feeder(n.Inputs[1])
	if !pass.Is(source, op.DequantizeLinear) {
		return
	}
	stored := source.Inputs[0]
	if !pass.IsInitializer(stored) || len(stored.Shape) != 2 || !stored.Type.IsInteger() || stored.Type.Bits() > 8 {
		return
	}
	if other := o.Feeder(n.Inputs[0]); pass.Is(other, op.DequantizeLinear) && other.Inputs[0].Type.Bits() == 8 {
		inputs := []*graph.Value{
			other.Inputs[0], stored, other.Input(1), source.Input(1), other.Input(2), source.Input(2),
		}
		o.fuse(op.MSMatMulIntegerToFloat, nil, inputs, other, source, n)
		return
	}
	attrs := graph.Attrs{"accuracy_level": int64(4), "bits": stored.Type.Bits()}
	inputs := []*graph.Value{n.Inputs[0], o.Like(stored, "blocks", stored.Type), source.Input(1), source.Input(2)}
	o.fuse(op.MSMatMulNBits, attrs, inputs, source, n)
}

// biasInputs gives the input at which a quantized product takes a bias.
var biasInputs = map[graph.Op]int{op.MSDynamicQuantizeMatMul: 4, op.MSMatMulIntegerToFloat: 6, op.MSMatMulNBits: 5}

func (o *Optimizer) fuseProductBias(n *graph.Node) {
	x := pass.Operand(n)
	product := o.Feeder(x)
	if product == nil || biasInputs[product.Op] == 0 || product.Input(biasInputs[product.Op]) != nil {
		return
	}
	if bias := pass.Other(n, x); pass.IsInitializer(bias) && len(bias.Shape) == 1 && pass.SameShape(x, n.Outputs[0]) {
		inputs := make([]*graph.Value, biasInputs[product.Op])
		copy(inputs, product.Inputs)
		o.absorb(product, n, append(inputs, bias)...)
	}
}
