package optimize

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
)

// A shapeRule returns what ONNX's inference makes of one output, or nil.
type shapeRule func(site) weakShape

// shapeRules covers the operators of most models. [guessFromRealShapes] serves the others.
var shapeRules = map[graph.Op]shapeRule{}

func init() {
	define := func(rule shapeRule, operators ...graph.Op) {
		for _, name := range operators {
			shapeRules[name] = rule
		}
	}
	define(likeInput,
		op.Abs, op.BatchNormalization, op.Cast, op.Ceil, op.Celu, op.Clip, op.Cos, op.CumSum, op.DequantizeLinear,
		op.Dropout, op.DynamicQuantizeLinear, op.Elu, op.Erf, op.Exp, op.Floor, op.Gelu, op.GroupNormalization,
		op.HardSigmoid, op.Identity, op.InstanceNormalization, op.IsInf, op.IsNaN, op.LRN, op.LayerNormalization,
		op.LeakyRelu, op.Log, op.LogSoftmax, op.LpNormalization, op.Neg, op.Not, op.PRelu, op.QuantizeLinear,
		op.RMSNormalization, op.Reciprocal, op.Relu, op.RotaryEmbedding, op.Round, op.ScatterElements, op.ScatterND,
		op.Selu, op.Sigmoid, op.Sign, op.Sin, op.Softmax, op.Softplus, op.Softsign, op.Sqrt, op.Tanh, op.Trilu,
		op.MSBiasGelu, op.MSFastGelu, op.MSQuickGelu, op.MSRotaryEmbedding, op.MSSkipLayerNormalization,
		op.MSSkipSimplifiedLayerNormalization)
	define(broadcast,
		op.Add, op.And, op.BitShift, op.BitwiseAnd, op.BitwiseOr, op.BitwiseXor, op.Div, op.Equal, op.Greater,
		op.GreaterOrEqual, op.Less, op.LessOrEqual, op.Max, op.Mean, op.Min, op.Mod, op.Mul, op.Or, op.Pow, op.Sub,
		op.Sum, op.Where, op.Xor)
	define(matMul,
		op.Gemm, op.MatMul, op.MatMulInteger, op.MSDynamicQuantizeMatMul, op.MSFusedGemm, op.MSFusedMatMul,
		op.MSMatMulIntegerToFloat)
	define(window,
		op.AveragePool, op.Conv, op.ConvInteger, op.ConvTranspose, op.LpPool, op.MaxPool, op.QLinearConv,
		op.MSFusedConv, op.NCHWcConv, op.NCHWcUpsample)
	define(reduce,
		op.ReduceL1, op.ReduceL2, op.ReduceLogSum, op.ReduceLogSumExp, op.ReduceMax, op.ReduceMean, op.ReduceMin,
		op.ReduceProd, op.ReduceSum, op.ReduceSumSquare)
	define(projection, op.MSAttention, op.MSGroupQueryAttention, op.MSMatMulNBits, op.MSMultiHeadAttention)
	define(globalPool, op.GlobalAveragePool, op.GlobalLpPool, op.GlobalMaxPool)
	define(reorder, op.NCHWcReorderInput, op.NCHWcReorderOutput)
	define(scaled, op.Resize, op.Tile)
	define(concat, op.Concat)
	define(constantOfShape, op.ConstantOfShape)
	define(expand, op.Expand)
	define(flatten, op.Flatten)
	define(gather, op.Gather)
	define(func(s site) weakShape { return s.in(1) }, op.GatherElements)
	define(pad, op.Pad)
	define(numberRange, op.Range)
	define(reshape, op.Reshape)
	define(shapeLength, op.Shape, op.Size)
	define(slice, op.Slice)
	define(split, op.Split)
	define(squeeze, op.Squeeze)
	define(transpose, op.Transpose)
	define(unsqueeze, op.Unsqueeze)
	define(branches, graph.If)
	define(func(site) weakShape { return nil }, graph.Loop) // a carried tensor may change its shape
}

// likeInput is for an output that has the shape of input 0. Beside it there may be statistics, which have not.
func likeInput(s site) weakShape {
	if in := s.node.Input(0); s.index > 0 && (in == nil || !slices.Equal(in.Shape, s.out.Shape)) {
		return guessFromRealShapes(s)
	}
	return s.in(0)
}

func broadcast(s site) weakShape {
	if !s.ranked(len(s.node.Inputs)) {
		return nil
	}
	shapes := make([]weakShape, len(s.node.Inputs))
	for i := range shapes {
		shapes[i] = s.in(i)
	}
	return s.each(func(i int) axis { return broadcastAxis(i-len(s.out.Shape), shapes...) })
}

// broadcastAxis joins one axis of several shapes, counted from their ends. A number other than 1 settles it.
// Failing that it is the one name that they have, and it is unknown if they have two.
func broadcastAxis(fromEnd int, shapes ...weakShape) axis {
	one := axis{size: 1}
	result := one
	for _, s := range shapes {
		if len(s)+fromEnd < 0 {
			continue
		}
		switch a := s.at(fromEnd); {
		case a == one:
		case a.isNumber():
			return a
		case result == one:
			result = a
		case result != a:
			result = unknown
		}
	}
	return result
}

func matMul(s site) weakShape {
	if !s.ranked(2) {
		return nil
	}
	flag := func(name string) bool { return graph.Attr(s.node, name, int64(0)) != 0 }
	a, b := s.in(0), s.in(1)
	if len(a) < 2 || len(b) < 2 || flag("transBatchA") || flag("transBatchB") {
		return guessFromRealShapes(s)
	}
	return s.each(func(i int) axis {
		switch fromEnd := i - len(s.out.Shape); {
		case fromEnd == -2 && flag("transA"):
			return a.at(-1)
		case fromEnd == -2:
			return a.at(-2)
		case fromEnd == -1 && flag("transB"):
			return b.at(-2)
		case fromEnd == -1:
			return b.at(-1)
		default:
			return broadcastAxis(fromEnd, a, b)
		}
	})
}

// projection is for operators whose first output is input 0 with rows of another, fixed length.
func projection(s site) weakShape {
	in := s.in(0)
	if s.index > 0 || len(in) != len(s.out.Shape) {
		return guessFromRealShapes(s)
	}
	return s.each(func(i int) axis {
		if i == len(in)-1 {
			return fixedAxis(s.out, i)
		}
		return in[i]
	})
}

// window is for convolutions and pools. A named height or width is lost, even if the padding keeps it.
func window(s site) weakShape {
	in := s.in(0)
	if in == nil {
		return nil
	}
	filter := s.in(1)
	if s.node.Op == op.QLinearConv {
		filter = s.in(3)
	}
	if s.node.Input(1) != nil && filter == nil {
		return nil
	}
	return s.each(func(i int) axis {
		switch {
		case i == 1 && filter != nil:
			return s.computed(i, filter...)
		case i <= 1:
			return in.at(i)
		}
		return s.computed(i, in.at(i))
	})
}

func globalPool(s site) weakShape {
	if !s.ranked(1) {
		return nil
	}
	return s.each(func(i int) axis {
		if i <= 1 {
			return s.in(0).at(i)
		}
		return axis{size: 1}
	})
}

// reorder is for the copies into and out of the blocked layout, which pad or trim the channels.
func reorder(s site) weakShape {
	in := s.in(0)
	if len(in) != imageRank || len(s.out.Shape) != imageRank {
		return nil
	}
	order := []int64{0, 1, 2, 3}
	channelsAt := 1
	if graph.Attr(s.node, "channels_last", int64(0)) != 0 {
		order = toChannelsFirst
		if s.node.Op == op.NCHWcReorderOutput {
			order = toChannelsLast
			channelsAt = imageRank - 1
		}
	}
	return s.each(func(i int) axis {
		if i == channelsAt {
			return s.computed(i, in[order[i]])
		}
		return in[order[i]]
	})
}

// scaled is for operators that multiply each axis. No name survives, even where the factor is 1.
func scaled(s site) weakShape {
	switch {
	case !s.ranked(1):
		return nil
	case !s.constantFrom(1):
		return s.rankOnly()
	case s.node.Input(3) != nil: // the sizes themselves
		return fixedShape(s.out)
	}
	return s.each(func(i int) axis { return s.computed(i, s.in(0).at(i)) })
}

func reduce(s site) weakShape {
	in := s.in(0)
	axes, known := s.ints(s.node, "axes", 1)
	if in == nil || !known {
		return nil
	}
	if len(axes) == 0 && graph.Attr(s.node, "noop_with_empty_axes", int64(0)) != 0 {
		return in
	}
	out := weakShape{}
	for i, a := range in {
		if len(axes) > 0 && !hasAxis(axes, i, len(in)) {
			out = append(out, a)
		} else if graph.Attr(s.node, "keepdims", int64(1)) != 0 {
			out = append(out, axis{size: 1})
		}
	}
	return out
}

func concat(s site) weakShape {
	if !s.ranked(len(s.node.Inputs)) {
		return nil
	}
	if len(s.node.Inputs) == 1 {
		return s.in(0)
	}
	joined := s.axisAttr(0, len(s.out.Shape))
	return s.each(func(i int) axis {
		result := unknown
		for input := range s.node.Inputs {
			a := s.in(input).at(i)
			if i == joined && !a.isNumber() {
				return unknown
			}
			result = result.merged(a)
		}
		if i == joined {
			return fixedAxis(s.out, i)
		}
		return result
	})
}

// givenShape returns the sizes that an input holds. If it is computed, at most their number is known.
func (s site) givenShape(input int) weakShape {
	if sizes, ok := s.ints(s.node, "shape", input); ok {
		return shapeOf(len(sizes), func(i int) axis { return axis{size: max(sizes[i], -1)} })
	}
	if length := s.in(input); len(length) == 1 && length.numbers() && length[0].size <= graph.MaxRank {
		return slices.Repeat(weakShape{unknown}, int(length[0].size))
	}
	return nil
}

func constantOfShape(s site) weakShape { return s.givenShape(0) }

func expand(s site) weakShape {
	in, given := s.in(0), s.givenShape(1)
	if in == nil || given == nil {
		return nil
	}
	return s.each(func(i int) axis { return broadcastAxis(i-len(s.out.Shape), in, given) })
}

// reshape keeps a name only where a 0 copies it. A -1 is worked out if every other axis is a number or is copied.
func reshape(s site) weakShape {
	sizes, constant := s.ints(s.node, "shape", 1)
	if !constant || len(sizes) != len(s.out.Shape) {
		return s.givenShape(1)
	}
	in := s.in(0)
	copied := func(i int) bool {
		return i < len(sizes) && sizes[i] == 0 && graph.Attr(s.node, "allowzero", int64(0)) == 0
	}
	restKnown := in != nil
	for i, a := range in {
		restKnown = restKnown && (a.isNumber() || copied(i))
	}
	return s.each(func(i int) axis {
		switch {
		case copied(i):
			return in.at(i)
		case sizes[i] >= 0:
			return axis{size: sizes[i]}
		case restKnown:
			return fixedAxis(s.out, i)
		}
		return unknown
	})
}

func flatten(s site) weakShape {
	in := s.in(0)
	if in == nil || len(s.out.Shape) != 2 {
		return nil
	}
	cut := min(max(s.axisAttr(1, len(in)), 0), len(in))
	halves := []weakShape{in[:cut], in[cut:]}
	return s.each(func(i int) axis {
		long := slices.DeleteFunc(slices.Clone(halves[i]), func(a axis) bool { return a.size == 1 })
		if len(long) == 1 {
			return long[0]
		}
		return s.computed(i, long...)
	})
}

func gather(s site) weakShape {
	data, indices := s.in(0), s.in(1)
	at := s.axisAttr(0, len(data))
	if !s.ranked(2) || at < 0 || at >= len(data) {
		return nil
	}
	return append(weakShape{}, slices.Concat(data[:at], indices, data[at+1:])...)
}

func pad(s site) weakShape {
	if !s.ranked(1) {
		return nil
	}
	if _, constant := s.ints(s.node, "pads", 1); !constant {
		return s.rankOnly()
	}
	real := s.node.Inputs[0].Shape
	return s.each(func(i int) axis {
		if i < len(real) && real[i] == s.out.Shape[i] {
			return s.in(0).at(i)
		}
		return s.computed(i, s.in(0).at(i))
	})
}

func numberRange(s site) weakShape {
	if s.constantFrom(0) {
		return fixedShape(s.out)
	}
	return s.rankOnly()
}

func shapeLength(s site) weakShape {
	if s.ranked(1) {
		return fixedShape(s.out)
	}
	return s.rankOnly()
}

// slice forgets the name of any axis that it lists, and every axis if its bounds are computed.
func slice(s site) weakShape {
	in := s.in(0)
	if in == nil {
		return nil
	}
	starts, _ := s.ints(s.node, "starts", 1)
	axes, known := s.ints(s.node, "axes", 3)
	if !known || !s.constantFrom(1) {
		return s.rankOnly()
	}
	return s.each(func(i int) axis {
		if hasAxis(axes, i, len(in)) || axes == nil && i < len(starts) {
			return s.computed(i, in.at(i))
		}
		return in.at(i)
	})
}

func split(s site) weakShape {
	in := s.in(0)
	if in == nil || !s.constantFrom(1) {
		return nil
	}
	cut := s.axisAttr(0, len(in))
	return s.each(func(i int) axis {
		if i == cut {
			return s.computed(i, in.at(i))
		}
		return in.at(i)
	})
}

func squeeze(s site) weakShape {
	in := s.in(0)
	axes, known := s.ints(s.node, "axes", 1)
	if in == nil || !known || len(axes) == 0 && !in.numbers() {
		return nil
	}
	out := weakShape{}
	for i, a := range in {
		if dropped := hasAxis(axes, i, len(in)) || len(axes) == 0 && a.size == 1; !dropped {
			out = append(out, a)
		}
	}
	return out
}

func unsqueeze(s site) weakShape {
	in := s.in(0)
	axes, known := s.ints(s.node, "axes", 1)
	if in == nil || !known {
		return nil
	}
	taken := 0
	return s.each(func(i int) axis {
		if hasAxis(axes, i, len(s.out.Shape)) {
			return axis{size: 1}
		}
		taken++
		return in.at(taken - 1)
	})
}

func transpose(s site) weakShape {
	in, perm := s.in(0), permutation(s.node)
	if in == nil {
		return nil
	}
	return shapeOf(len(perm), func(i int) axis { return in.at(int(perm[i])) })
}

// branches keeps what both branches of an If agree on.
func branches(s site) weakShape {
	var shapes []weakShape
	for _, b := range s.node.Bodies {
		if s.index >= len(b.Outputs) || len(s.shape(b.Outputs[s.index])) != len(s.out.Shape) {
			return nil
		}
		shapes = append(shapes, s.shape(b.Outputs[s.index]))
	}
	if len(shapes) != 2 || shapes[0] == nil || shapes[1] == nil {
		return nil
	}
	return s.each(func(i int) axis {
		if shapes[0][i] != shapes[1][i] {
			return unknown
		}
		return shapes[0][i]
	})
}
