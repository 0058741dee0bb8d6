package optimize

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// foldIntoConvolutions folds into a Conv the padding before it, and the batch normalisation, scale or bias after it.
func (o *Optimizer) foldIntoConvolutions() {
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		if pass.Is(n, op.Conv, op.MaxPool, op.AveragePool) {
			o.absorbPadding(n)
			return
		}
		conv := o.Feeder(n.Input(0))
		if !pass.Is(conv, op.Conv) || !constantsAfterFirst(conv) || !constantsAfterFirst(n) || pass.Result(n) == nil {
			return
		}
		scales := pass.Is(n, op.BatchNormalization, op.Mul)
		if n.Op != op.BatchNormalization && !(pass.Is(n, op.Mul, op.Add) && perChannel(n.Inputs[1], n.Inputs[0])) {
			return
		}
		filter := conv.Inputs[1]
		if len(filter.Shape) == 0 || len(conv.Parts) > maxParts {
			return
		}
		if scales {
			filter = o.Like(filter, "scaled for "+n.Label(), filter.Type)
		}
		bias := o.Like(filter, "bias for "+n.Label(), filter.Type)
		bias.Shape = filter.Shape[:1]
		o.absorb(conv, n, conv.Inputs[0], filter, bias)
	})
}

// absorbPadding lets a window do the padding of a Pad that only it reads.
func (o *Optimizer) absorbPadding(n *graph.Node) {
	padding := o.Feeder(n.Input(0))
	if !pass.Is(padding, op.Pad) || graph.Attr(padding, "mode", "constant") != "constant" || padding.Input(3) != nil {
		return
	}
	pads, known := o.ints(padding, "pads", 1)
	rank := len(n.Inputs[0].Shape)
	if !known || rank < 3 || len(pads) != 2*rank || slices.Min(pads) < 0 {
		return
	}
	onlySpatial := all(pads[:2], 0) && all(pads[rank:rank+2], 0)
	withZeros := padding.Input(2) == nil || isNumber(padding.Inputs[2], 0)
	if onlySpatial && withZeros && graph.Attr(n, "auto_pad", "NOTSET") == "NOTSET" {
		n.Inputs[0] = padding.Inputs[0]
		o.changed = true
	}
}

func constantsAfterFirst(n *graph.Node) bool {
	return len(n.Inputs) > 1 && !slices.ContainsFunc(n.Inputs[1:], func(v *graph.Value) bool {
		return v != nil && !pass.IsInitializer(v)
	})
}

// perChannel reports whether a constant has one element for each channel of an image, and broadcasts along the rest.
func perChannel(constant, image *graph.Value) bool {
	at := 1 - (len(image.Shape) - len(constant.Shape)) // the constant's axis that meets the channels
	if !pass.IsInitializer(constant) || len(image.Shape) <= 2 || at < 0 || at > 1 {
		return false
	}
	return constant.Shape[at] == image.Shape[1] && constant.Shape.Elements() == image.Shape[1]
}

// The activations that a Conv or a Gemm can apply to its own output.
var (
	convActivations = []graph.Op{op.Clip, op.HardSigmoid, op.LeakyRelu, op.Relu, op.Sigmoid, op.Tanh}
	gemmActivations = []graph.Op{
		op.Elu, op.HardSigmoid, op.LeakyRelu, op.Relu, op.Selu, op.Sigmoid, op.Softplus, op.Softsign, op.Tanh,
		op.ThresholdedRelu,
	}
)

// fuseActivations makes FusedConv and FusedGemm nodes.
func (o *Optimizer) fuseActivations() {
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		before := o.Feeder(n.Input(0))
		if before == nil || n.Inputs[0].Type != graph.Float32 || len(n.Inputs) > 1 && !constantsAfterFirst(n) {
			return
		}
		var fused *graph.Node
		if before.Op == op.Conv && pass.Is(n, convActivations...) {
			fused = o.fuse(op.MSFusedConv, before.Attrs, before.Inputs, before, n)
		} else if before.Op == op.Gemm && pass.Is(n, gemmActivations...) {
			fused = o.fuse(op.MSFusedGemm, before.Attrs, before.Inputs, before, n)
		}
		if fused != nil {
			pass.SetAttr(fused, "activation", string(n.Op))
		}
	})
}
