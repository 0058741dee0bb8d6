package litert

import (
	"fmt"
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// A fixedRange is the one quantization that a kernel can give its result.
type fixedRange struct {
	scale     float64
	zeroPoint int64
}

var unitInt16 = fixedRange{1.0 / 32768, 0}

var fixedRanges = map[tflite.Op]map[graph.DType]fixedRange{
	tflite.Softmax:         {graph.Int8: {1.0 / 256, -128}, graph.Int16: unitInt16},
	tflite.Logistic:        {graph.Int8: {1.0 / 256, -128}, graph.Uint8: {1.0 / 256, 0}, graph.Int16: unitInt16},
	tflite.Tanh:            {graph.Int16: unitInt16},
	tflite.LogSoftmax:      {graph.Int8: {1.0 / 16, 127}, graph.Uint8: {1.0 / 16, 255}},
	tflite.L2Normalization: {graph.Int8: {1.0 / 128, 0}, graph.Uint8: {1.0 / 128, 128}},
}

// symmetricInt16 lists the kernels that take int16 only with a zero point of 0.
var symmetricInt16 = []tflite.Op{
	tflite.Add, tflite.Sub, tflite.Concatenation, tflite.Relu, tflite.LeakyRelu, tflite.Tanh, tflite.Logistic, tflite.Softmax,
	tflite.Conv2D, tflite.DepthwiseConv2D, tflite.TransposeConv, tflite.FullyConnected, tflite.BatchMatMul,
	tflite.Mean, tflite.Sum, tflite.ReduceProd, tflite.ReduceMax, tflite.ReduceMin,
}

// scaleFault says why the kernel that runs a node refuses the quantization of its operands, or returns "".
func scaleFault(n tflite.Node, delegated bool) string {
	x, weights, bias, y := n.In(0), n.In(1), n.In(2), n.Out(0)
	if y.Scales == 0 || x.Type != y.Type || !slices.Contains([]graph.DType{graph.Int8, graph.Uint8, graph.Int16}, y.Type) {
		return ""
	}

	// The delegate takes these nodes, and then fails as the builtin kernels do.
	const rescales = "its input and its result must have the same scale and zero point"
	differs := func(v *graph.Value) bool { return !tflite.TensorOf(v).QuantizedLike(y) }
	switch {
	case n.Is(tflite.Concatenation) && y.Type == graph.Int8 && slices.ContainsFunc(n.Inputs, differs):
		return rescales
	case n.Is(tflite.Conv2D) && x.Type != graph.Uint8 && weights.ZeroPoint != 0:
		return "its filter must have a zero point of 0"
	case delegated:
		return ""
	}

	scale := float64(y.Scale)
	if want, fixed := fixedRanges[n.Operator()][y.Type]; fixed {
		tolerance := 0.0
		if n.Is(tflite.Softmax, tflite.Tanh) {
			tolerance = 0.001
		}
		if y.ZeroPoint != want.zeroPoint || math.Abs(scale/want.scale-1) > tolerance {
			return fmt.Sprintf("its result must have the scale 1/%g and the zero point %d", 1/want.scale, want.zeroPoint)
		}
	}

	// A kernel with one multiplier adds the bias to its sums as it is.
	const biasTolerance = 0.02 // in steps of the result
	hasOneMultiplier := n.Is(tflite.FullyConnected) && weights.Scales == 1 ||
		n.Is(tflite.Conv2D, tflite.DepthwiseConv2D) && x.Type == graph.Uint8
	biasError := math.Abs(float64(x.Scale)*float64(weights.Scale)-float64(bias.Scale)) / scale

	switch {
	case n.Is(tflite.Pack) && slices.ContainsFunc(n.Inputs, differs), n.Is(tflite.ReduceMax, tflite.ReduceMin) && differs(x.Value):
		return rescales
	case hasOneMultiplier && bias.Present() && biasError > biasTolerance:
		return "the scale of its bias must be the product of those of its input and its weights"
	case y.Type == graph.Int16 && n.Is(symmetricInt16...) && (x.ZeroPoint != 0 || y.ZeroPoint != 0):
		return "int16 must have a zero point of 0"
	case n.Activation() == tflite.FusedRelu6 && 6/scale > math.MaxInt32:
		return "the scale of its result is too small to hold 6, as when calibration sees only zeros"
	}
	return ""
}
