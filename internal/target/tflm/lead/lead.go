// Package lead says how far below its input the output of one of TFLite Micro's reference kernels must start,
// so that the kernel overwrites only what it has finished reading.
//
// Each rule cites the loop that it rests on. Paths are under tensorflow/lite at commit 90b983c2 of tflite-micro,
// and reference/ stands for kernels/internal/reference/. Package walk checks the results, and shares no code with this.
package lead

import (
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// A Permit lets an output share bytes with an input that nothing reads afterwards.
type Permit struct {
	InPlace bool  // the two must have the same offset
	Lead    int64 // otherwise, the output must start at least so many bytes below the input
}

// A rule gives the permit for the input at one position of a node, whose tensor is x. The output is y.
type rule func(n node, position int, x, y tensor) (Permit, bool)

// A node is an operator, and the loop whose body it is in, or nil.
type node struct {
	*graph.Node
	loop *Loop
}

// rules has the kernels whose source shows the order of their reads and writes.
var rules = map[tflite.Op]rule{
	// micro/kernels/reshape.cc copies nothing if the addresses are equal. squeeze.cc and expand_dims.cc
	// then copy each byte onto itself.
	tflite.Reshape: view, tflite.Squeeze: view, tflite.ExpandDims: view,

	// Each is one loop that reads element i and then writes element i, in the file of its name under reference/
	// or reference/integer_ops/. Those that broadcast do so through RunBinaryOp in reference/broadcast_loop.h.
	tflite.Add: twoInputs, tflite.Sub: twoInputs, tflite.Mul: twoInputs, tflite.Div: twoInputs, tflite.PRelu: twoInputs,
	tflite.LeakyRelu: unary, tflite.HardSwish: unary, tflite.Logistic: unary, tflite.Tanh: unary,
	tflite.Elu: unary, tflite.Exp: unary, tflite.Neg: unary, tflite.Floor: unary, tflite.Ceil: unary,
	tflite.Round: unary, tflite.Quantize: unary, tflite.Dequantize: unary,
	// The same, in reference/maximum_minimum.h and reference/binary_function.h.
	tflite.Maximum: twoInputs, tflite.Minimum: twoInputs,
	tflite.SquaredDifference: twoInputs, tflite.FloorDiv: twoInputs, tflite.FloorMod: twoInputs,
	// The same, in micro/kernels/activations_common.cc, activations.h and elementwise.cc.
	tflite.Relu: unary, tflite.Relu6: unary, tflite.Abs: unary, tflite.Sin: unary, tflite.Cos: unary,
	tflite.Log: unary, tflite.Sqrt: unary, tflite.Rsqrt: unary, tflite.Square: unary,

	// The outer loops are over batch, out_y and out_x in reference/conv.h, depthwiseconv_float.h and pooling.h,
	// and in reference/integer_ops/conv.h, depthwise_conv.h and pooling.h.
	tflite.Conv2D: convolution, tflite.DepthwiseConv2D: convolution,
	tflite.AveragePool2D: pool, tflite.MaxPool2D: pool, tflite.L2Pool2D: pool,
	// So they are in reference/resize_bilinear.h and resize_nearest_neighbor.h.
	tflite.ResizeBilinear: resize, tflite.ResizeNearestNeighbor: resize,

	tflite.FullyConnected: fullyConnected,
	tflite.Softmax:        softmax,
	tflite.Pad:            pad, tflite.PadV2: pad,
	tflite.Concatenation: concatenation,
	tflite.Slice:         slice, tflite.StridedSlice: slice,
	tflite.Gather: gather,
	// micro/kernels/dynamic_update_slice.cc copies the operand only if the addresses differ.
	tflite.DynamicUpdateSlice: view,
}

// Of returns the permit for a node's only output and one of its inputs, at the shapes that the file stores.
// It reports false if they must lie apart. loop is the one whose body has the node, or nil.
func Of(n *graph.Node, input *graph.Value, loop *Loop) (Permit, bool) {
	rule := rules[tflite.View(n).Operator()]
	if rule == nil || len(n.Outputs) != 1 || !slices.Contains(n.Inputs, input) {
		return Permit{}, false
	}
	x, y := stored(input), stored(n.Outputs[0])
	// A compiler may reorder the accesses to two arrays of different types, unless one is of bytes.
	if x.bytes() == 0 || y.bytes() == 0 || input.Type != n.Outputs[0].Type && min(x.width, y.width) > 1 {
		return Permit{}, false
	}
	var strictest Permit
	for position, v := range n.Inputs {
		if v != input {
			continue
		}
		permit, ok := rule(node{n, loop}, position, x, y)
		if !ok {
			return Permit{}, false
		}
		strictest = Permit{InPlace: permit.InPlace, Lead: max(strictest.Lead, permit.Lead)}
	}
	return strictest, strictest.Lead < y.bytes()
}

// A tensor is a stored shape and the bytes of one element. The zero value stands for one that no rule can use.
type tensor struct {
	shape []int64
	width int64
}

// stored returns a value's tensor, if it has whole bytes, and is neither empty nor too large for an offline plan.
func stored(v *graph.Value) tensor {
	if v == nil || v.Declared == nil || v.Type.Bits() < 8 {
		return tensor{}
	}
	t := tensor{width: v.Type.Bits() / 8}
	bytes := t.width
	for i, axis := range v.Declared {
		isResized := v.Shape != nil && (len(v.Shape) != len(v.Declared) || v.Shape[i] != dim.Of(axis.Size))
		if isResized || axis.Size < 1 || axis.Size > math.MaxInt32/bytes {
			return tensor{}
		}
		bytes *= axis.Size
		t.shape = append(t.shape, axis.Size)
	}
	return t
}

func (t tensor) bytes() int64 { return t.bytesFrom(0) }

// bytesFrom returns the size of a block that has all of an axis and of those after it.
func (t tensor) bytesFrom(axis int) int64 {
	bytes := t.width
	for _, size := range t.shape[axis:] {
		bytes *= size
	}
	return bytes
}

func (t tensor) elements() int64 { return t.bytes() / t.width }

// rowLength returns the size of the last axis.
func (t tensor) rowLength() int64 {
	if len(t.shape) == 0 {
		return 1
	}
	return t.shape[len(t.shape)-1]
}
