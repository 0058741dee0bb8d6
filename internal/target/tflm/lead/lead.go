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
)

// A Permit lets an output share bytes with an input that nothing reads afterwards.
type Permit struct {
	InPlace bool  // the two must have the same offset
	Lead    int64 // otherwise, the output must start at least so many bytes below the input
}

// A rule gives the permit for the input at one position of a node, whose tensor is x. The output is y.
type rule func(n *graph.Node, position int, x, y tensor) (Permit, bool)

// rules has the kernels whose source shows the order of their reads and writes.
var rules = map[string]rule{
	// micro/kernels/reshape.cc copies nothing if the addresses are equal. squeeze.cc and expand_dims.cc
	// then copy each byte onto itself.
	"RESHAPE": view, "SQUEEZE": view, "EXPAND_DIMS": view,

	// Each is one loop that reads element i and then writes element i, in the file of its name under reference/
	// or reference/integer_ops/. Those that broadcast do so through RunBinaryOp in reference/broadcast_loop.h.
	"ADD": twoInputs, "SUB": twoInputs, "MUL": twoInputs, "DIV": twoInputs, "PRELU": twoInputs,
	"LEAKY_RELU": unary, "HARD_SWISH": unary, "LOGISTIC": unary, "TANH": unary, "ELU": unary, "EXP": unary,
	"NEG": unary, "FLOOR": unary, "CEIL": unary, "ROUND": unary, "QUANTIZE": unary, "DEQUANTIZE": unary,
	// The same, in reference/maximum_minimum.h and reference/binary_function.h.
	"MAXIMUM": twoInputs, "MINIMUM": twoInputs,
	"SQUARED_DIFFERENCE": twoInputs, "FLOOR_DIV": twoInputs, "FLOOR_MOD": twoInputs,
	// The same, in micro/kernels/activations_common.cc, activations.h and elementwise.cc.
	"RELU": unary, "RELU6": unary, "ABS": unary, "SIN": unary, "COS": unary,
	"LOG": unary, "SQRT": unary, "RSQRT": unary, "SQUARE": unary,

	// The outer loops are over batch, out_y and out_x in reference/conv.h, depthwiseconv_float.h and pooling.h,
	// and in reference/integer_ops/conv.h, depthwise_conv.h and pooling.h.
	"CONV_2D": convolution, "DEPTHWISE_CONV_2D": convolution,
	"AVERAGE_POOL_2D": pool, "MAX_POOL_2D": pool, "L2_POOL_2D": pool,
	// So they are in reference/resize_bilinear.h and resize_nearest_neighbor.h.
	"RESIZE_BILINEAR": resize, "RESIZE_NEAREST_NEIGHBOR": resize,

	"FULLY_CONNECTED": fullyConnected,
	"SOFTMAX":         softmax,
	"PAD":             pad, "PADV2": pad,
	"CONCATENATION": concatenation,
	"SLICE":         slice, "STRIDED_SLICE": slice,
}

// Of returns the permit for a node's only output and one of its inputs, at the shapes that the file stores.
// It reports false if they must lie apart.
func Of(n *graph.Node, input *graph.Value) (Permit, bool) {
	rule := rules[n.Type]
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
		permit, ok := rule(n, position, x, y)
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
	for _, axis := range v.Declared {
		if axis.Size < 1 || axis.Size > math.MaxInt32/bytes {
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
