package litert

import (
	"cmp"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/target/xnnpack"
)

// A delegated operator is one that XNNPACK takes. Inputs are numbered as package tflite orders them.
type delegated struct {
	kind      xnnpack.Kind
	quantized bool  // it takes 8-bit tensors as well as floats
	constants []int // the inputs that must be constant, if they are present
	also      func(tflite.Node) bool
}

// when returns the operator with a further condition.
func (d delegated) when(also func(tflite.Node) bool) delegated {
	d.also = also
	return d
}

// weighted is an operator whose inputs but the first must be constant.
func weighted(kind xnnpack.Kind) delegated {
	return delegated{kind: kind, quantized: true, constants: []int{1, 2, 3}}
}

var (
	floatUnary      = delegated{kind: xnnpack.Unary}
	floatClamp      = delegated{kind: xnnpack.Clamp}
	floatBinary     = delegated{kind: xnnpack.Binary}
	quantizedUnary  = delegated{kind: xnnpack.Unary, quantized: true}
	quantizedBinary = delegated{kind: xnnpack.Binary, quantized: true, also: hasUsableScales}
	converting      = delegated{kind: xnnpack.Convert, quantized: true}
	moving          = weighted(xnnpack.Other)
)

// The custom operators that LiteRT runs only through the delegate. The first three are MediaPipe's.
const (
	transposeConvBias tflite.Op = "Convolution2DTransposeBias"
	maxPoolWithArgmax tflite.Op = "MaxPoolingWithArgmax2D"
	maxUnpool         tflite.Op = "MaxUnpooling2D"
	attention         tflite.Op = "odml.scaled_dot_product_attention"
)

// delegates holds the operators that the delegate of LiteRT 2.4 takes.
var delegates = map[tflite.Op]delegated{
	tflite.Abs: floatUnary, tflite.Ceil: floatUnary, tflite.Cos: floatUnary, tflite.Exp: floatUnary,
	tflite.Floor: floatUnary, tflite.Gelu: floatUnary, tflite.HardSwish: floatUnary, tflite.Log: floatUnary,
	tflite.Neg: floatUnary, tflite.Round: floatUnary, tflite.Rsqrt: floatUnary, tflite.Sin: floatUnary,
	tflite.Sqrt: floatUnary, tflite.Relu: floatClamp, tflite.Relu6: floatClamp, tflite.ReluN1To1: floatClamp,
	tflite.LeakyRelu: quantizedUnary, tflite.Logistic: quantizedUnary, tflite.Tanh: quantizedUnary,
	tflite.Div: floatBinary, tflite.Maximum: floatBinary, tflite.Minimum: floatBinary, tflite.SquaredDifference: floatBinary,
	tflite.Add: quantizedBinary, tflite.Sub: quantizedBinary, tflite.Mul: quantizedBinary,

	tflite.Elu:        quantizedUnary.when(func(n tflite.Node) bool { return n.In(0).Type != graph.Uint8 }),
	tflite.Square:     {kind: xnnpack.Square},
	tflite.Softmax:    {kind: xnnpack.Softmax, also: func(n tflite.Node) bool { return graph.Attr(n.Node, "beta", 1.0) == 1 }},
	tflite.PRelu:      {kind: xnnpack.Binary, constants: []int{1}},
	tflite.Quantize:   converting.when(canRequantize),
	tflite.Dequantize: converting.when(func(n tflite.Node) bool { return isQuantized(n.In(0)) }),

	tflite.Conv2D:          weighted(xnnpack.Convolution).when(canConvolve),
	tflite.DepthwiseConv2D: weighted(xnnpack.Depthwise).when(canConvolve),
	tflite.TransposeConv:   weighted(xnnpack.Deconvolution).when(hasWholeBytes),
	tflite.FullyConnected:  {kind: xnnpack.FullyConnected, quantized: true, also: hasUsableWeights},
	tflite.BatchMatMul:     {kind: xnnpack.BatchMatMul, quantized: true, also: canMultiply},
	tflite.AveragePool2D:   {kind: xnnpack.AveragePool, also: skipsNoPixel},
	tflite.MaxPool2D:       {kind: xnnpack.MaxPool, quantized: true, also: skipsNoPixel},
	tflite.ResizeBilinear:  weighted(xnnpack.Resize),

	tflite.Mean:      weighted(xnnpack.Reduce).when(hasInt32List),
	tflite.Sum:       weighted(xnnpack.Reduce).when(hasInt32List),
	tflite.ReduceMax: moving.when(hasInt32List),
	tflite.ReduceMin: moving.when(hasInt32List),

	tflite.Reshape:       weighted(xnnpack.Reshape).when(canReshape),
	tflite.Pad:           weighted(xnnpack.Pad).when(hasInt32List),
	tflite.Concatenation: {quantized: true, also: canConcatenate},
	tflite.Split:         moving.when(func(n tflite.Node) bool { return between(2, len(n.Outputs), 4) }),
	tflite.Slice:         moving,
	tflite.StridedSlice:  moving.when(isPlainSlice),
	tflite.Transpose:     moving,
	tflite.DepthToSpace:  moving,
	tflite.SpaceToDepth:  moving,

	transposeConvBias: {kind: xnnpack.Deconvolution, constants: []int{1, 2}},
	maxPoolWithArgmax: {kind: xnnpack.MaxPool},
	maxUnpool:         {kind: xnnpack.Unpool},
	attention:         {},
}

// maxDelegatedRank is the most dimensions that a tensor has in XNNPACK.
const maxDelegatedRank = 6

func between[T cmp.Ordered](low, x, high T) bool { return low <= x && x <= high }

// isQuantized reports whether t has 8 bits and one scale. The delegate takes no other integers as data, and so no int16.
func isQuantized(t tflite.Tensor) bool {
	return (t.Type == graph.Int8 || t.Type == graph.Uint8) && t.Scales == 1
}

// isStatic reports whether the delegate knows a tensor's contents while the model loads.
func isStatic(t tflite.Tensor) bool { return t.Stored() || isUnpacked(t) }

// hasUsableScales reports whether the scales of a quantized sum or product are close enough for the kernel's multipliers.
func hasUsableScales(n tflite.Node) bool {
	a, b, y := n.In(0), n.In(1), n.Out(0)
	switch {
	case isFloat(y):
		return true
	case n.Is(tflite.Mul):
		return between(1.0/65536, a.Scale*b.Scale/y.Scale, 256)
	}
	return between(1.0/1024, a.Scale/y.Scale, 256) && between(1.0/1024, b.Scale/y.Scale, 256)
}

func canRequantize(n tflite.Node) bool {
	x, y := n.In(0), n.Out(0)
	return isFloat(x) || x.Type == y.Type && between(1.0/256, x.Scale/y.Scale, 128)
}

func hasWholeBytes(n tflite.Node) bool { return n.In(1).Type.Bits() >= 8 }

func canConvolve(n tflite.Node) bool {
	return n.In(2).Present() && hasWholeBytes(n) && !(n.Is(tflite.DepthwiseConv2D) && isHybrid(n, 1))
}

// hasUsableWeights reports whether a dense layer's weights are floats, which may change, or else constant. None may be sparse.
func hasUsableWeights(n tflite.Node) bool {
	w := n.In(1)
	isSymmetric := n.In(0).Type != graph.Int8 || w.ZeroPoint == 0
	return !w.Sparse && (isFloat(w) || isStatic(w) && isSymmetric)
}

// canMultiply reports whether a product's right operand is symmetric, as the 8-bit kernels need.
// That of attention's scores seldom is.
func canMultiply(n tflite.Node) bool {
	return hasWholeBytes(n) && (n.In(0).Type != graph.Int8 || n.In(1).ZeroPoint == 0)
}

func skipsNoPixel(n tflite.Node) bool {
	return !slices.ContainsFunc(n.Windows(), func(w tflite.Window) bool { return w.Stride > w.Taps })
}

// canConcatenate reports whether there are few enough inputs, and none of uint8 that needs rescaling.
func canConcatenate(n tflite.Node) bool {
	y := n.Out(0)
	differs := func(v *graph.Value) bool { return !tflite.TensorOf(v).QuantizedLike(y) }
	return between(2, len(n.Inputs), 5) && !(y.Type == graph.Uint8 && slices.ContainsFunc(n.Inputs, differs))
}

func hasInt32List(n tflite.Node) bool { return n.In(1).Type == graph.Int32 }

// canReshape reports whether a reshape keeps its scale, and asks for another shape than [-1].
func canReshape(n tflite.Node) bool {
	shape, _ := n.In(1).Ints()
	return !slices.Equal(shape, []int64{-1}) && (isFloat(n.Out(0)) || n.In(0).QuantizedLike(n.Out(0)))
}

// isPlainSlice reports whether a strided slice keeps its rank, names each axis and skips no element.
func isPlainSlice(n tflite.Node) bool {
	if n.Flag("ellipsis_mask") || n.Flag("new_axis_mask") || n.Flag("shrink_axis_mask") {
		return false
	}
	strides, _ := n.In(3).Ints()
	return len(strides) == n.In(0).Rank() && !slices.ContainsFunc(strides, func(stride int64) bool { return stride != 1 })
}

// isUnpacked reports whether t is a stored weight that was densified or widened,
// which the delegate does once, while loading.
func isUnpacked(t tflite.Tensor) bool {
	switch n := tflite.View(t.Producer); {
	case n.Is(tflite.Densify):
		return n.In(0).Stored()
	case n.Is(tflite.Dequantize):
		source := n.In(0)
		constant := source.Stored() || tflite.View(source.Producer).Is(tflite.Densify)
		return constant && t.Type == graph.Float32 && (source.Type == graph.Float16 || source.Type == graph.Int8)
	}
	return false
}

// takes reports whether the delegate takes a node that does more than unpack a weight.
func takes(n tflite.Node) bool {
	switch n.Operator() {
	case tflite.ReadVariable:
		return isFloat(n.Out(0)) || isQuantized(n.Out(0))
	case tflite.AssignVariable:
		return isFloat(n.In(1)) || isQuantized(n.In(1))
	}
	d, listed := delegates[n.Operator()]
	if !listed {
		return false
	}
	for _, t := range []tflite.Tensor{n.In(0), n.Out(0)} {
		hasType := isFloat(t) || d.quantized && isQuantized(t)
		if !hasType || t.Rank() > maxDelegatedRank || dim.Equal(t.Elements(), dim.Zero) {
			return false
		}
	}
	for _, i := range d.constants {
		if t := n.In(i); t.Present() && !isStatic(t) {
			return false
		}
	}
	return d.also == nil || d.also(n)
}

// takenNodes returns the nodes of g that the delegate takes. One that
// unpacks a weight or makes a variable's handle stays behind if any of its readers does.
func takenNodes(g *graph.Graph) map[*graph.Node]bool {
	taken := make(map[*graph.Node]bool, len(g.Nodes))
	leftBehind := map[*graph.Value]bool{}
	for _, node := range slices.Backward(g.Nodes) {
		if n := tflite.View(node); isUnpacked(n.Out(0)) || n.Is(tflite.VarHandle) {
			taken[node] = !leftBehind[n.Output(0)]
		} else {
			taken[node] = takes(n)
		}
		if !taken[node] {
			for _, v := range node.Inputs {
				leftBehind[v] = true
			}
		}
	}
	return taken
}
