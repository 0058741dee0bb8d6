package executorch

import (
	"slices"

	"github.com/memstat/memstat/internal/flat"
	"github.com/memstat/memstat/internal/graph"
)

// The header before an XNNPACK delegate's flatbuffer. Its magic lies where a flatbuffer has its identifier.
const (
	xnnMagic      = "XH00"
	xnnIdentifier = "XN01"

	xnnMagicAt       = 4
	xnnGraphAt       = 10
	xnnGraphSizeAt   = 14
	xnnWeightsAt     = 18
	xnnWeightsSizeAt = 22
)

// The slots of each table, as the backend's schema.fbs numbers them.
const (
	xnnGraphNodes     = 1
	xnnGraphValues    = 2
	xnnGraphConstants = 8

	xnnConstantSize = 1
	xnnConstantKey  = 2

	xnnValueType     = 0
	xnnValueSizes    = 2
	xnnValueData     = 3
	xnnValueArgument = 4
	xnnValueFlags    = 5
	xnnValueID       = 6

	xnnQuantizedTensor     = 0
	xnnQuantizedKind       = 1
	xnnQuantizedParameters = 2

	xnnChannelScales = 2
	xnnBlockSize     = 2
	xnnBlockScales   = 4
)

// Values of its unions and flags.
const (
	xnnPlainValue     = 1
	xnnQuantizedValue = 2

	xnnPerChannel = 1
	xnnPerTensor  = 2
	xnnPerToken   = 3
	xnnPerBlock   = 4

	xnnInputFlag      = 1
	xnnOutputFlag     = 2
	xnnTransposedFlag = 1

	xnnBiasInput = 2
	xnnNoValue   = 1<<32 - 1
)

// xnnTypes holds its XNNDatatype, without what each says of quantization.
var xnnTypes = map[int64]graph.DType{
	1:  graph.Float32,
	2:  graph.Float16,
	3:  graph.Int8,
	4:  graph.Uint8,
	5:  graph.Int32,
	6:  graph.Int8,
	7:  graph.Int32,
	8:  graph.Int4,
	9:  graph.Int8,
	10: graph.Int4,
	11: graph.Int8,
	12: graph.Int32,
	13: graph.Float32,
	14: graph.BFloat16,
}

// An xnnOperator says which slots of a node's table hold the ids of its operands, and how to read the rest.
type xnnOperator struct {
	name            string
	inputs, outputs []int
	options         func(*xnnReader, flat.Table, *XNNNode)
}

// xnnOperators is its XNodeUnion, in order.
var xnnOperators = []xnnOperator{
	{},
	xnnBinary("Add"),
	{"FullyConnected", []int{0, 1, 2}, []int{3}, readTransposed(4)},
	xnnUnary("Softmax"),
	xnnUnary("Sigmoid"),
	{"StaticTranspose", []int{2}, []int{3}, readPermutation},
	xnnUnary("Clamp"),
	xnnConvolution("Conv2d"),
	xnnBinary("Div"),
	{"StaticResizeBilinear2D", []int{2}, []int{3}, nil},
	{"StaticConstantPad", []int{3}, []int{4}, readPadding},
	{"AvgPooling2d", []int{10}, []int{11}, readWindow},
	xnnBinary("Minimum"),
	xnnConvolution("DepthwiseConv2d"),
	{"MaxPooling2d", []int{10}, []int{11}, readWindow},
	xnnBinary("Multiply"),
	xnnBinary("Subtract"),
	xnnUnary("Floor"),
	xnnUnary("Convert"),
	xnnUnary("GlobalAvgPooling2d"),
	{"StaticReshape", []int{2}, []int{3}, nil},
	{"ArgMaxPooling2d", []int{6}, []int{7, 8}, readTiling},
	xnnUnary("SquareRoot"),
	xnnUnary("Ceiling"),
	xnnUnary("Hardswish"),
	{"LeakyReLU", []int{1}, []int{2}, nil},
	xnnBinary("Maximum"),
	xnnUnary("Negate"),
	xnnUnary("Square"),
	{"ELU", []int{1}, []int{2}, nil},
	xnnUnary("Abs"),
	xnnBinary("PReLU"),
	{"Concatenate", []int{1, 2}, []int{5}, nil},
	{"Concatenate", []int{1, 2, 3}, []int{5}, nil},
	{"Concatenate", []int{1, 2, 3, 4}, []int{5}, nil},
	{"StaticSlice", []int{3}, []int{4}, nil},
	{}, // attention, which the runtime no longer has
	{"BatchMatrixMultiply", []int{0, 1}, []int{2}, readTransposed(3)},
	{"Concatenate", []int{1, 2, 3, 4, 7}, []int{5}, nil},
	xnnConvolution("ConvTranspose2d"),
	xnnUnary("ReciprocalSquareRoot"),
	xnnUnary("Log"),
	xnnUnary("Gelu"),
	xnnUnary("Tanh"),
	xnnUnary("Exp"),
	xnnUnary("Sin"),
	xnnUnary("Copy"),
	xnnUnary("Cos"),
	xnnUnary("ApproxGelu"),
}

func xnnUnary(name string) xnnOperator  { return xnnOperator{name, []int{0}, []int{1}, nil} }
func xnnBinary(name string) xnnOperator { return xnnOperator{name, []int{0, 1}, []int{2}, nil} }

func xnnConvolution(name string) xnnOperator {
	const groups = 12
	return xnnOperator{name, []int{15, 16, 17}, []int{18}, func(x *xnnReader, t flat.Table, n *XNNNode) {
		readWindow(x, t, n)
		n.Groups = unsigned(t, groups)
	}}
}

// Convolutions and poolings have these slots after four of padding. Each is a height, with the width after it.
const xnnWindow, xnnStride, xnnDilation = 4, 6, 8

func pairAt(t flat.Table, slot int) [2]int64 { return [2]int64{unsigned(t, slot), unsigned(t, slot+1)} }

func readWindow(_ *xnnReader, t flat.Table, n *XNNNode) {
	n.Window = pairAt(t, xnnWindow)
	n.Stride = pairAt(t, xnnStride)
	n.Dilation = pairAt(t, xnnDilation)
}

// readTiling is for a pooling whose windows lie side by side.
func readTiling(_ *xnnReader, t flat.Table, n *XNNNode) {
	n.Window = pairAt(t, xnnWindow)
	n.Stride = n.Window
}

func readTransposed(flags int) func(*xnnReader, flat.Table, *XNNNode) {
	return func(_ *xnnReader, t flat.Table, n *XNNNode) { n.Transposed = t.Int(flags)&xnnTransposedFlag != 0 }
}

func readPermutation(x *xnnReader, t flat.Table, n *XNNNode) {
	const permutation = 1
	order := x.axes(t, permutation)
	if rank := len(order); rank >= 2 {
		slices.Reverse(order[rank-2:])
		n.SwapsLastAxes = slices.IsSorted(order)
	}
}

func readPadding(x *xnnReader, t flat.Table, n *XNNNode) {
	const before, after, value = 0, 1, 2
	spatial := func(pads []int64) bool { return len(pads) == 4 && pads[0] == 0 && pads[3] == 0 }
	n.PadsImage = t.Int(value) == 0 && spatial(x.axes(t, before)) && spatial(x.axes(t, after))
}
