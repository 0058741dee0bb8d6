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
	pooling     = all(nhwc, padding, numbers("strides", 2, 1), numbers("kernel_shape", 4, 3))
	reducing    = all(flag("keepdims", 0), set("noop_with_empty_axes", int64(1)))
	paired      = set("paired", int64(1))
	resizing    = all(inputs(0, gap, gap, 1), set("axes", []int64{1, 2}))
	// The output shape comes first in the file, and last in the vocabulary.
	transposing = inputs(2, 1, 3, 0)
	steps3D     = all(numbers("strides", 1, 3, 2), numbers("dilations", 5, 7, 6))
)

// sliding is what all convolutions share, given the order of the filter's axes.
func sliding(layout string) step { return all(nhwc, padding, set("kernel_layout", layout)) }

// builtins translates what has an equivalent. The rest keep the file's shapes.
// Numbers are slots of the operator's options table, or indices of its inputs.
var builtins = map[string]equivalent{
	"CONV_2D":           as("Conv", sliding("OHWI"), numbers("strides", 2, 1), numbers("dilations", 5, 4)),
	"DEPTHWISE_CONV_2D": as("Conv", sliding("IHWO"), numbers("strides", 2, 1), numbers("dilations", 6, 5)),
	"CONV_3D":           as("Conv", sliding("HWIO"), steps3D),
	"TRANSPOSE_CONV":    as("ConvTranspose", transposing, sliding("IHWO"), numbers("strides", 2, 1)),
	"CONV_3D_TRANSPOSE": as("ConvTranspose", transposing, sliding("HWIO"), steps3D),
	"AVERAGE_POOL_2D":   as("AveragePool", pooling),
	"MAX_POOL_2D":       as("MaxPool", pooling),
	"L2_POOL_2D":        as("LpPool", pooling),
	"FULLY_CONNECTED":   as("Dense", flag("keepdims", 2)),
	"BATCH_MATMUL":      as("MatMul", flag("transA", 0), flag("transB", 1)),

	"SVDF":                         as("SVDF", number("rank", 0)),
	"RNN":                          as("RecurrentLayer", directions(2, 4)),
	"LSTM":                         as("RecurrentLayer", directions(8, 18), fullLSTM),
	"UNIDIRECTIONAL_SEQUENCE_RNN":  as("RecurrentLayer", directions(2, 4), flag("time_major", 0)),
	"UNIDIRECTIONAL_SEQUENCE_LSTM": as("RecurrentLayer", directions(8, 18), flag("time_major", 3)),
	"BIDIRECTIONAL_SEQUENCE_RNN": as("RecurrentLayer", directions(2, 4, 6, 8),
		flag("time_major", 0), flag("merge", 2)),
	"BIDIRECTIONAL_SEQUENCE_LSTM": as("RecurrentLayer", directions(8, 35, 25, 37),
		flagOr("time_major", 4, 1), flag("merge", 3)),

	"ADD": as("Add", unlessActivated), "SUB": as("Sub", unlessActivated), "MUL": as("Mul", unlessActivated),
	"DIV": as("Div", unlessActivated), "ADD_N": as("Sum"), "MAXIMUM": as("Max"), "MINIMUM": as("Min"),
	"POW": as("Pow"), "FLOOR_DIV": as("FloorDiv"), "FLOOR_MOD": as("Mod"), "ABS": as("Abs"), "NEG": as("Neg"),
	"SIGN": as("Sign"), "CEIL": as("Ceil"), "FLOOR": as("Floor"), "ROUND": as("Round"), "EXP": as("Exp"),
	"LOG": as("Log"), "SQRT": as("Sqrt"), "SIN": as("Sin"), "COS": as("Cos"), "TANH": as("Tanh"),
	"LOGISTIC": as("Sigmoid"), "RELU": as("Relu"), "ELU": as("Elu"), "GELU": as("Gelu"),
	"HARD_SWISH": as("HardSwish"), "RELU6": as("Clip", clip(0, 6)), "RELU_0_TO_1": as("Clip", clip(0, 1)),
	"RELU_N1_TO_1": as("Clip", clip(-1, 1)), "LEAKY_RELU": as("LeakyRelu"), "PRELU": as("PRelu"),
	"SOFTMAX": as("Softmax"), "LOG_SOFTMAX": as("LogSoftmax"), "EQUAL": as("Equal"),
	"NOT_EQUAL": as("NotEqual"), "LESS": as("Less"), "LESS_EQUAL": as("LessOrEqual"), "GREATER": as("Greater"),
	"GREATER_EQUAL": as("GreaterOrEqual"), "SELECT": as("Where", selectRows), "SELECT_V2": as("Where"),
	"LOGICAL_AND": as("And"), "LOGICAL_OR": as("Or"), "LOGICAL_NOT": as("Not"), "BITWISE_XOR": as("BitwiseXor"),
	"CAST": as("Cast", outputType("to")), "BITCAST": as("Reinterpret"),

	"RSQRT": elementwise, "SQUARE": elementwise, "SQUARED_DIFFERENCE": elementwise, "ATAN2": elementwise,
	"RIGHT_SHIFT": elementwise, "QUANTIZE": elementwise, "DEQUANTIZE": elementwise, "FAKE_QUANT": elementwise,
	"BUCKETIZE": elementwise, "REAL": elementwise, "IMAG": elementwise, "COMPLEX_ABS": elementwise,
	"ZEROS_LIKE": elementwise, "L2_NORMALIZATION": sameShape, "LOCAL_RESPONSE_NORMALIZATION": sameShape,
	"REVERSE_V2": sameShape, "REVERSE_SEQUENCE": sameShape, "MATRIX_SET_DIAG": sameShape,
	"DYNAMIC_UPDATE_SLICE": sameShape, "DENSIFY": sameShape,
	"HASHTABLE_FIND": as("SameShape", inputs(1, 0, 2)),

	"MEAN": as("ReduceMean", reducing), "SUM": as("ReduceSum", reducing), "REDUCE_PROD": as("ReduceProd", reducing),
	"REDUCE_MAX": as("ReduceMax", reducing), "REDUCE_ANY": as("ReduceMax", reducing),
	"REDUCE_MIN": as("ReduceMin", reducing), "REDUCE_ALL": as("ReduceMin", reducing),
	"ARG_MAX": as("ArgMax", set("keepdims", int64(0)), outputType("dtype")),
	"ARG_MIN": as("ArgMin", set("keepdims", int64(0)), outputType("dtype")),
	"CUMSUM":  as("CumSum", flag("exclusive", 0), flag("reverse", 1)),
	"TOPK_V2": as("TopK"),

	"SHAPE":          as("Shape", outputType("dtype")),
	"RANK":           as("Rank"),
	"RANGE":          as("Range"),
	"BROADCAST_ARGS": as("BroadcastShapes"),
	"RESHAPE":        as("Reshape", set("allowzero", int64(1)), newShape),
	"SQUEEZE":        as("Squeeze", list("axes", 0)),
	"EXPAND_DIMS":    as("Unsqueeze"),
	"TRANSPOSE":      as("Transpose"),
	"BROADCAST_TO":   as("Expand"),
	"FILL":           as("Expand", inputs(1, 0)),
	"TILE":           as("Tile"),
	"CONCATENATION":  as("Concat", number("axis", 0), flag("fused_activation", 1)),
	"PACK":           as("Stack", number("axis", 1)),
	"UNPACK":         as("Unstack", number("axis", 1)),
	"SPLIT":          as("Split", inputs(1, gap, 0)),
	"SPLIT_V":        as("Split"),
	"SLICE":          as("SliceBySize"),
	"STRIDED_SLICE": as("StridedSlice", number("begin_mask", 0), number("end_mask", 1), number("ellipsis_mask", 2),
		number("new_axis_mask", 3), number("shrink_axis_mask", 4), flag("offset", 5)),
	"PAD":              as("Pad", paired),
	"PADV2":            as("Pad", paired),
	"MIRROR_PAD":       as("Pad", paired, set("mode", "reflect")),
	"GATHER":           as("Gather", number("axis", 0), number("batch_dims", 1)),
	"EMBEDDING_LOOKUP": as("Gather", inputs(1, 0)),
	"GATHER_ND":        as("GatherND"),
	"ONE_HOT":          as("OneHot", number("axis", 0)),
	"MATRIX_DIAG":      as("Diagonal"),
	"RFFT2D":           as("RealFFT2D"),

	"RESIZE_BILINEAR":         as("Resize", resizing, set("mode", "linear"), sampling(2, 3)),
	"RESIZE_NEAREST_NEIGHBOR": as("Resize", resizing, sampling(0, 1)),
	"DEPTH_TO_SPACE":          as("DepthToSpace", nhwc, number("blocksize", 0)),
	"SPACE_TO_DEPTH":          as("SpaceToDepth", nhwc, number("blocksize", 0)),
	"BATCH_TO_SPACE_ND":       as("BatchToSpace"),
	"SPACE_TO_BATCH_ND":       as("SpaceToBatch"),

	"SCATTER_ND":             as("GivenShape", inputs(2, 0, 1)),
	"SPARSE_TO_DENSE":        as("GivenShape", inputs(1, 0, 2, 3)),
	"RANDOM_UNIFORM":         as("RandomOfShape"),
	"RANDOM_STANDARD_NORMAL": as("RandomOfShape"),
	"MULTINOMIAL":            as("SampleClasses"),
	"UNSORTED_SEGMENT_SUM":   as("SegmentReduce"), "UNSORTED_SEGMENT_PROD": as("SegmentReduce"),
	"UNSORTED_SEGMENT_MAX": as("SegmentReduce"), "UNSORTED_SEGMENT_MIN": as("SegmentReduce"),
	"WHERE":                  as("ArgWhere"),
	"UNIQUE":                 as("Unique", inverseIndices),
	"NON_MAX_SUPPRESSION_V4": as("PaddedNonMaxSuppression"),
	"NON_MAX_SUPPRESSION_V5": as("PaddedNonMaxSuppression"),

	"VAR_HANDLE": as("", variableName),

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
	builtins["IF"] = as(graph.If, body(0, 1), body(1, 1))
	builtins["WHILE"] = as(graph.While, body(0, 0), body(1, 0), carry)
	builtins["STABLEHLO_WHILE"] = builtins["WHILE"]
	builtins["CALL_ONCE"] = as(graph.Call, body(0, 0))
	builtins["STABLEHLO_COMPOSITE"] = as(graph.Call, body(1, 0))
}

var customs = map[string]equivalent{"TFLite_Detection_PostProcess": as("DetectionPostProcess")}

// Operators returns the operator that each builtin or custom one with a shape rule usually becomes.
func Operators() map[string]graph.Op {
	all := map[string]graph.Op{}
	for _, table := range []map[string]equivalent{builtins, customs} {
		for name, e := range table {
			all[name] = e.op
		}
	}
	return all
}
