package tflite

import "github.com/memstat/memstat/internal/graph"

// An equivalent is an operator of the vocabulary, and the steps that put a node in its form.
type equivalent struct {
	op    graph.Op
	steps []step
}

func as(op graph.Op, steps ...step) equivalent { return equivalent{op, steps} }

var (
	elementwise = as("Elementwise")
	sameShape   = as("SameShape")
	nhwc        = set("layout", "NHWC")
	pooling     = all(nhwc, padding, numbers("strides", 2, 1), numbers("kernel_shape", 4, 3), activation(5))
	reducing    = all(flag("keepdims", 0), set("noop_with_empty_axes", int64(1)))
	paired      = set("paired", int64(1))
	resizing    = all(inputs(0, gap, gap, 1), set("axes", []int64{1, 2}))
	// The output shape comes first in the file, and last in the vocabulary.
	transposing = inputs(2, 1, 3, 0)
	steps3D     = all(numbers("strides", 1, 3, 2), numbers("dilations", 5, 7, 6), activation(4))
)

// sliding is what all convolutions share, given the order of the filter's axes.
func sliding(layout string) step { return all(nhwc, padding, set("kernel_layout", layout)) }

// builtins translates what has an equivalent. The rest keep the file's shapes.
// Numbers are slots of the operator's options table, or indices of its inputs.
var builtins = map[Op]equivalent{
	Conv2D: as("Conv", sliding("OHWI"), numbers("strides", 2, 1), numbers("dilations", 5, 4), activation(3)),
	DepthwiseConv2D: as("Conv", sliding("IHWO"), numbers("strides", 2, 1), numbers("dilations", 6, 5),
		number("depth_multiplier", 3), activation(4)),
	Conv3D:          as("Conv", sliding("HWIO"), steps3D),
	TransposeConv:   as("ConvTranspose", transposing, sliding("IHWO"), numbers("strides", 2, 1), activation(3)),
	Conv3DTranspose: as("ConvTranspose", transposing, sliding("HWIO"), steps3D),
	AveragePool2D:   as("AveragePool", pooling),
	MaxPool2D:       as("MaxPool", pooling),
	L2Pool2D:        as("LpPool", pooling),
	FullyConnected:  as("Dense", flag("keepdims", 2), activation(0)),
	BatchMatMul:     as("MatMul", flag("transA", 0), flag("transB", 1)),

	SVDF:                       as("SVDF", number("rank", 0), activation(1)),
	RNN:                        as("RecurrentLayer", directions(2, 4)),
	LSTM:                       as("RecurrentLayer", directions(8, 18), fullLSTM),
	UnidirectionalSequenceRNN:  as("RecurrentLayer", directions(2, 4), flag("time_major", 0)),
	UnidirectionalSequenceLSTM: as("RecurrentLayer", directions(8, 18), flag("time_major", 3), activation(0)),
	BidirectionalSequenceRNN: as("RecurrentLayer", directions(2, 4, 6, 8),
		flag("time_major", 0), flag("merge", 2)),
	BidirectionalSequenceLSTM: as("RecurrentLayer", directions(8, 35, 25, 37),
		flagOr("time_major", 4, 1), flag("merge", 3)),

	Add: as("Add", unlessActivated), Sub: as("Sub", unlessActivated), Mul: as("Mul", unlessActivated),
	Div: as("Div", unlessActivated), AddN: as("Sum"), Maximum: as("Max"), Minimum: as("Min"),
	Pow: as("Pow"), FloorDiv: as("FloorDiv"), FloorMod: as("Mod"), Abs: as("Abs"), Neg: as("Neg"),
	Sign: as("Sign"), Ceil: as("Ceil"), Floor: as("Floor"), Round: as("Round"), Exp: as("Exp"),
	Log: as("Log"), Sqrt: as("Sqrt"), Sin: as("Sin"), Cos: as("Cos"), Tanh: as("Tanh"),
	Logistic: as("Sigmoid"), Relu: as("Relu"), Elu: as("Elu"), Gelu: as("Gelu"),
	HardSwish: as("HardSwish"), Relu6: as("Clip", clip(0, 6)), Relu0To1: as("Clip", clip(0, 1)),
	ReluN1To1: as("Clip", clip(-1, 1)), LeakyRelu: as("LeakyRelu"), PRelu: as("PRelu"),
	Softmax: as("Softmax", fraction("beta", 0)), LogSoftmax: as("LogSoftmax"), Equal: as("Equal"),
	NotEqual: as("NotEqual"), Less: as("Less"), LessEqual: as("LessOrEqual"), Greater: as("Greater"),
	GreaterEqual: as("GreaterOrEqual"), Select: as("Where", selectRows), SelectV2: as("Where"),
	LogicalAnd: as("And"), LogicalOr: as("Or"), LogicalNot: as("Not"), BitwiseXor: as("BitwiseXor"),
	Cast: as("Cast", outputType("to")), Bitcast: as("Reinterpret"),

	Rsqrt: elementwise, Square: elementwise, SquaredDifference: elementwise, Atan2: elementwise,
	RightShift: elementwise, Quantize: elementwise, Dequantize: elementwise, FakeQuant: elementwise,
	Bucketize: elementwise, Real: elementwise, Imag: elementwise, ComplexAbs: elementwise,
	ZerosLike: elementwise, L2Normalization: as(sameShape.op, activation(0)), LocalResponseNormalization: sameShape,
	ReverseV2: sameShape, ReverseSequence: sameShape, MatrixSetDiag: sameShape,
	DynamicUpdateSlice: sameShape, Densify: sameShape,
	HashtableFind: as("SameShape", inputs(1, 0, 2)),

	Mean: as("ReduceMean", reducing), Sum: as("ReduceSum", reducing), ReduceProd: as("ReduceProd", reducing),
	ReduceMax: as("ReduceMax", reducing), ReduceAny: as("ReduceMax", reducing),
	ReduceMin: as("ReduceMin", reducing), ReduceAll: as("ReduceMin", reducing),
	ArgMax: as("ArgMax", set("keepdims", int64(0)), outputType("dtype")),
	ArgMin: as("ArgMin", set("keepdims", int64(0)), outputType("dtype")),
	CumSum: as("CumSum", flag("exclusive", 0), flag("reverse", 1)),
	TopKV2: as("TopK"),

	Shape:         as("Shape", outputType("dtype")),
	Rank:          as("Rank"),
	Range:         as("Range"),
	BroadcastArgs: as("BroadcastShapes"),
	Reshape:       as("Reshape", set("allowzero", int64(1)), newShape),
	Squeeze:       as("Squeeze", list("axes", 0)),
	ExpandDims:    as("Unsqueeze"),
	Transpose:     as("Transpose"),
	BroadcastTo:   as("Expand"),
	Fill:          as("Expand", inputs(1, 0)),
	Tile:          as("Tile"),
	Concatenation: as("Concat", number("axis", 0), activation(1)),
	Pack:          as("Stack", number("axis", 1)),
	Unpack:        as("Unstack", number("axis", 1)),
	Split:         as("Split", inputs(1, gap, 0)),
	SplitV:        as("Split"),
	Slice:         as("SliceBySize"),
	StridedSlice: as("StridedSlice", number("begin_mask", 0), number("end_mask", 1), number("ellipsis_mask", 2),
		number("new_axis_mask", 3), number("shrink_axis_mask", 4), flag("offset", 5)),
	Pad:             as("Pad", paired),
	PadV2:           as("Pad", paired),
	MirrorPad:       as("Pad", paired, set("mode", "reflect")),
	Gather:          as("Gather", number("axis", 0), number("batch_dims", 1)),
	EmbeddingLookup: as("Gather", inputs(1, 0)),
	GatherND:        as("GatherND"),
	OneHot:          as("OneHot", number("axis", 0)),
	MatrixDiag:      as("Diagonal"),
	RFFT2D:          as("RealFFT2D"),

	ResizeBilinear:        as("Resize", resizing, set("mode", "linear"), sampling(2, 3)),
	ResizeNearestNeighbor: as("Resize", resizing, sampling(0, 1)),
	DepthToSpace:          as("DepthToSpace", nhwc, number("blocksize", 0)),
	SpaceToDepth:          as("SpaceToDepth", nhwc, number("blocksize", 0)),
	BatchToSpaceND:        as("BatchToSpace"),
	SpaceToBatchND:        as("SpaceToBatch"),

	ScatterND:            as("GivenShape", inputs(2, 0, 1)),
	SparseToDense:        as("GivenShape", inputs(1, 0, 2, 3)),
	RandomUniform:        as("RandomOfShape"),
	RandomStandardNormal: as("RandomOfShape"),
	Multinomial:          as("SampleClasses"),
	UnsortedSegmentSum:   as("SegmentReduce"), UnsortedSegmentProd: as("SegmentReduce"),
	UnsortedSegmentMax: as("SegmentReduce"), UnsortedSegmentMin: as("SegmentReduce"),
	Where:               as("ArgWhere"),
	Unique:              as("Unique", inverseIndices),
	NonMaxSuppressionV4: as("PaddedNonMaxSuppression"),
	NonMaxSuppressionV5: as("PaddedNonMaxSuppression"),

	VarHandle: as("", variableName),

	"STABLEHLO_ABS": as("Abs"), "STABLEHLO_ADD": as("Add"), "STABLEHLO_SUBTRACT": as("Sub"),
	"STABLEHLO_MULTIPLY": as("Mul"), "STABLEHLO_DIVIDE": as("Div"), "STABLEHLO_MAXIMUM": as("Max"),
	"STABLEHLO_MINIMUM": as("Min"), "STABLEHLO_NEGATE": as("Neg"), "STABLEHLO_POWER": as("Pow"),
	"STABLEHLO_FLOOR": as("Floor"), "STABLEHLO_EXPONENTIAL": as("Exp"), "STABLEHLO_LOG": as("Log"),
	"STABLEHLO_COSINE": as("Cos"), "STABLEHLO_TANH": as("Tanh"), "STABLEHLO_LOGISTIC": as("Sigmoid"),
	"STABLEHLO_SELECT": as("Where"), "STABLEHLO_CONVERT": as("Cast", outputType("to")),
	"STABLEHLO_DYNAMIC_UPDATE_SLICE": sameShape, "STABLEHLO_AND": elementwise, "STABLEHLO_OR": elementwise,
	"STABLEHLO_CLAMP": elementwise, "STABLEHLO_COMPARE": elementwise, "STABLEHLO_REMAINDER": elementwise,
	"STABLEHLO_RSQRT": elementwise, "STABLEHLO_CBRT": elementwise, "STABLEHLO_SHIFT_LEFT": elementwise,
}

// The operators with bodies read subgraphs, whose operators are looked up in builtins.
func init() {
	builtins[If] = as(graph.If, body(0, 1), body(1, 1))
	builtins[While] = as(graph.While, body(0, 0), body(1, 0), carry)
	builtins[StableHLOWhile] = builtins[While]
	builtins[CallOnce] = as(graph.Call, body(0, 0))
	builtins[StableHLOComposite] = as(graph.Call, body(1, 0))
}

var customs = map[Op]equivalent{DetectionPostProcess: as("DetectionPostProcess")}

// Operators returns the operator that each builtin or custom one with a shape rule usually becomes.
func Operators() map[string]graph.Op {
	all := map[string]graph.Op{}
	for _, table := range []map[Op]equivalent{builtins, customs} {
		for name, e := range table {
			all[string(name)] = e.op
		}
	}
	return all
}
