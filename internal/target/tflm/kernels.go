package tflm

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// A microKernel is what one of TFLite Micro's reference kernels asks of the arena, on a 64-bit host.
type microKernel struct {
	options int64 // the size of its parsed options
	data    int64 // the size of its own structure
	// scratch gives the buffers that it needs while it runs, and keeps those that it holds for ever, in order of request.
	scratch, keeps func(operands) sizes
}

type sizes = []dim.Expr

const pointerBytes = 8

// unknownKernel stands in for an operator that is not in the table.
var unknownKernel = microKernel{options: 16, data: 96}

// microKernels is by the name that a TFLite file gives. Inputs are in the vocabulary's order.
var microKernels = map[string]microKernel{
	"CONV_2D":                      {28, 72, unpackedFilter, perChannel(0)},
	"DEPTHWISE_CONV_2D":            {28, 72, unpackedFilter, perChannel(3)},
	"TRANSPOSE_CONV":               {20, 80, transposeConvScratch, perChannel(0)},
	"FULLY_CONNECTED":              {16, 64, unpackedFilter, denseChannels},
	"BATCH_MATMUL":                 {3, 32, nil, transposedOperands},
	"SVDF":                         {12, 36, svdfScratch, nil},
	"UNIDIRECTIONAL_SEQUENCE_LSTM": {16, 688, lstmScratch, nil},
	"SOFTMAX":                      {4, 80, nil, softmaxTables},
	"ADD_N":                        {0, 40, addNScratch, nil},
	"MIRROR_PAD":                   {4, 20, mirrorPadScratch, nil},
	"MEAN":                         {1, 44, sumScratch, nil},
	"SUM":                          {1, 44, sumScratch, nil},
	"REDUCE_MAX":                   {1, 44, reduceScratch, nil},
	"REDUCE_MIN":                   {1, 44, reduceScratch, nil},
	"REDUCE_ALL":                   {1, 44, reduceScratch, nil},
	"GATHER":                       {8, 0, nil, outputDims},
	"GATHER_ND":                    {0, 0, nil, outputDims},
	"EMBEDDING_LOOKUP":             {0, 16, nil, outputDims},
	"DEPTH_TO_SPACE":               {4, 0, nil, outputDims},
	"SPACE_TO_DEPTH":               {4, 0, nil, outputDims},
	"L2_POOL_2D":                   {40, 0, nil, outputDims},

	"ADD": {options: 8, data: 60}, "SUB": {options: 8, data: 52}, "MUL": {options: 4, data: 36}, "DIV": {options: 4, data: 28},
	"AVERAGE_POOL_2D": {options: 40, data: 32}, "MAX_POOL_2D": {options: 40, data: 32}, "CONCATENATION": {options: 8, data: 40},
	"STRIDED_SLICE": {options: 24, data: 84}, "CUMSUM": {options: 2, data: 36}, "L2_NORMALIZATION": {options: 4, data: 4},
	"LEAKY_RELU": {options: 4, data: 24}, "VAR_HANDLE": {options: 16, data: 4}, "CALL_ONCE": {options: 4, data: 8},
	"IF": {options: 8, data: 8}, "WHILE": {options: 8, data: 8},

	"RELU": {data: 28}, "RELU6": {data: 8}, "PRELU": {data: 28}, "ELU": {data: 256}, "HARD_SWISH": {data: 20}, "LOGISTIC": {data: 16},
	"TANH": {data: 16}, "LOG_SOFTMAX": {data: 40}, "ABS": {data: 28}, "RSQRT": {data: 28}, "SQUARED_DIFFERENCE": {data: 112},
	"QUANTIZE": {data: 32}, "DEQUANTIZE": {data: 32}, "PAD": {data: 56}, "PADV2": {data: 56}, "SPACE_TO_BATCH_ND": {data: 4},
	"SELECT_V2": {data: 1}, "EQUAL": {data: 32}, "NOT_EQUAL": {data: 32}, "LESS": {data: 32}, "LESS_EQUAL": {data: 32},
	"GREATER": {data: 32}, "GREATER_EQUAL": {data: 32},

	"RESHAPE": {options: 36}, "SQUEEZE": {options: 36}, "PACK": {options: 8}, "UNPACK": {options: 8}, "SPLIT": {options: 4},
	"SPLIT_V": {options: 4}, "SHAPE": {options: 4}, "CAST": {options: 8}, "ARG_MAX": {options: 4}, "ARG_MIN": {options: 4},
	"RESIZE_BILINEAR": {options: 2}, "RESIZE_NEAREST_NEIGHBOR": {options: 2},

	"ASSIGN_VARIABLE": {}, "READ_VARIABLE": {}, "BATCH_TO_SPACE_ND": {}, "BROADCAST_ARGS": {}, "BROADCAST_TO": {}, "CEIL": {}, "COS": {},
	"DYNAMIC_UPDATE_SLICE": {}, "EXP": {}, "EXPAND_DIMS": {}, "FILL": {}, "FLOOR": {}, "FLOOR_DIV": {}, "FLOOR_MOD": {}, "LOG": {},
	"LOGICAL_AND": {}, "LOGICAL_NOT": {}, "LOGICAL_OR": {}, "MAXIMUM": {}, "MINIMUM": {}, "NEG": {}, "REVERSE_V2": {}, "ROUND": {},
	"SIN": {}, "SLICE": {}, "SQRT": {}, "SQUARE": {}, "TRANSPOSE": {}, "ZEROS_LIKE": {},

	"TFLite_Detection_PostProcess":        {0, 112, detectionScratch, nil},
	"CIRCULAR_BUFFER":                     {data: 8},
	"ethos-u":                             {}, // its driver's two small tables depend on the board
	"SignalRfft":                          {0, 48, rfftScratch, fftTables},
	"SignalIrfft":                         {0, 48, nil, fftTables},
	"SignalFramer":                        {0, 48, nil, rings(func(o operands) dim.Expr { return o.attr("frame_size").Add(o.attr("frame_step")) })},
	"SignalDelay":                         {0, 32, nil, rings(func(o operands) dim.Expr { return o.size(0, -1).Add(o.attr("delay_length")) })},
	"SignalStacker":                       {0, 64, nil, rings(stackerCapacity)},
	"SignalOverlapAdd":                    {0, 32, nil, overlapFrames},
	"SignalFilterBank":                    {0, 64, nil, channelState(8)},
	"SignalFilterBankSpectralSubtraction": {0, 64, nil, channelState(4)},
	"SignalWindow":                        {data: 16}, "SignalEnergy": {data: 16}, "SignalPCAN": {data: 16}, "SignalFilterBankLog": {data: 16},
	"SignalFftAutoScale": {}, "SignalFilterBankSquareRoot": {},
}

// operands reads a node without failing: what is missing is a scalar, and the runtime would refuse the model.
type operands struct{ *graph.Node }

func (o operands) in(i int) *graph.Value {
	if v := o.Input(i); v != nil {
		return v
	}
	return &graph.Value{}
}

func (o operands) out() *graph.Value { return operands{&graph.Node{Inputs: o.Outputs}}.in(0) }

func (o operands) elements(i int) dim.Expr { return shapeOf(o.in(i)).Elements() }

// size returns one dimension of input i; a negative axis counts from the end.
func (o operands) size(i, axis int) dim.Expr {
	s := shapeOf(o.in(i))
	if axis < 0 {
		axis += len(s)
	}
	if axis < 0 || axis >= len(s) {
		return dim.One
	}
	return s[axis]
}

func (o operands) attr(name string) dim.Expr {
	return dim.Of(max(graph.Attr(o.Node, name, int64(0)), 0))
}

func (o operands) quantised() bool { return o.in(0).Type == graph.Int8 || o.in(0).Type == graph.Int16 }

// shapeOf returns the inferred shape or, in a subgraph that nothing calls, the declared one.
func shapeOf(v *graph.Value) dim.Shape {
	s := v.Shape
	for i := 0; v.Shape == nil && i < len(v.Declared); i++ {
		s = append(s, dim.Of(max(v.Declared[i].Size, 0)))
	}
	return s
}

// intsFor returns the size of an int for each axis.
func intsFor(v *graph.Value) dim.Expr { return dim.Of(4 * int64(len(shapeOf(v)))) }

func unpackedFilter(o operands) sizes {
	if o.in(1).Type != graph.Int4 {
		return nil
	}
	return sizes{o.elements(1)}
}

// transposeConvScratch is an accumulator for each output, and with 16 bits perhaps a widened bias.
func transposeConvScratch(o operands) sizes {
	outputs := shapeOf(o.out()).Elements()
	switch {
	case o.in(0).Type == graph.Int8:
		return sizes{outputs.Times(4)}
	case o.in(0).Type != graph.Int16:
		return nil
	case o.in(2).Type == graph.Int16:
		return sizes{outputs.Times(8), o.elements(2).Times(8)}
	}
	return sizes{outputs.Times(8)}
}

func svdfScratch(o operands) sizes {
	filters := o.size(0, 0).Mul(o.size(1, 0)).Times(4)
	if o.in(0).Type != graph.Int8 {
		return sizes{filters}
	}
	return sizes{filters, filters.Div(dim.Max(o.attr("rank"), dim.One))}
}

// lstmScratch is four buffers like the cell state.
func lstmScratch(o operands) sizes {
	const cellState = 19
	cell := microBytes(o.in(cellState))
	return sizes{cell, cell, cell, cell}
}

func addNScratch(o operands) sizes { return sizes{dim.Of(pointerBytes * int64(len(o.Inputs)))} }

func mirrorPadScratch(o operands) sizes { return sizes{intsFor(o.in(0)), intsFor(o.in(0))} }

// reduceScratch is an index into the input, and the list of axes.
func reduceScratch(o operands) sizes { return sizes{intsFor(o.in(0)), o.elements(1).Times(4)} }

func sumScratch(o operands) sizes {
	if !o.quantised() {
		return reduceScratch(o)
	}
	return append(sizes{shapeOf(o.out()).Elements().Times(4)}, reduceScratch(o)...)
}

func detectionScratch(o operands) sizes {
	boxes, most := o.size(0, 1), o.attr("max_detections")
	list := boxes.Times(4)
	return sizes{
		boxes, list.Times(4), o.size(1, 1).Mul(o.size(1, 2)).Times(4), list, list, list.Mul(most), list.Mul(most), list, list.Mul(most),
		list.Mul(dim.Max(o.attr("num_classes"), most)), list.Mul(dim.Min(boxes, most)),
	}
}

func rfftScratch(o operands) sizes {
	return sizes{o.attr("fft_length").Times(max(o.in(0).Type.Bits()/8, 1))}
}

// perChannel keeps a multiplier and a shift for each index of one axis of the filter, even for floats.
func perChannel(axis int) func(operands) sizes {
	return func(o operands) sizes { return sizes{o.size(1, axis).Times(4), o.size(1, axis).Times(4)} }
}

func denseChannels(o operands) sizes {
	if o.in(1).Scales <= 1 {
		return nil
	}
	return perChannel(0)(o)
}

// transposedOperands is a whole copy of each operand that is not in the order that the kernel wants.
func transposedOperands(o operands) sizes {
	const quantisation = 28
	kept := outputDims(o)
	if o.quantised() {
		kept = append(kept, dim.Of(quantisation))
	}
	for i, copied := range []bool{o.attr("transA") != dim.Zero, o.attr("transB") == dim.Zero} {
		if copied {
			kept = append(kept, dim.Of(evalTensorBytes), intsFor(o.in(i)).Plus(4), microBytes(o.in(i)))
		}
	}
	return kept
}

func softmaxTables(o operands) sizes {
	const table = 513 * 2
	if o.in(0).Type != graph.Int16 {
		return nil
	}
	return dim.ShapeOf(table, table)
}

// outputDims is a writable copy of the output's shape.
func outputDims(o operands) sizes { return sizes{intsFor(o.out()).Plus(4)} }

// fftTables is kissfft's state: 5/4 of a complex number for each point.
func fftTables(o operands) sizes {
	const header = 304
	return sizes{o.attr("fft_length").Times(5 * max(o.in(0).Type.Bits()/16, 1)).Plus(header)}
}

// rings keeps a circular buffer, which stores each int16 twice, for each row of the input.
func rings(capacity func(operands) dim.Expr) func(operands) sizes {
	const header = 40 + 2*pointerBytes + microAlign
	return func(o operands) sizes {
		rows := o.elements(0).Div(dim.Max(o.size(0, -1), dim.One))
		return sizes{capacity(o).Times(4).Plus(header).Mul(rows).Plus(microAlign)}
	}
}

func stackerCapacity(o operands) dim.Expr {
	return o.attr("stacker_left_context").Add(o.attr("stacker_right_context")).Plus(1).Mul(o.attr("num_channels"))
}

// overlapFrames keeps one frame for each matrix of frames in the input.
func overlapFrames(o operands) sizes {
	rows := o.elements(0).Div(dim.Max(o.size(0, -1).Mul(o.size(0, -2)), dim.One))
	return sizes{o.size(0, -1).Times(max(o.in(0).Type.Bits()/8, 1)).Plus(pointerBytes + microAlign).Mul(rows)}
}

func channelState(width int64) func(operands) sizes {
	return func(o operands) sizes { return sizes{o.attr("num_channels").Plus(1).Times(width)} }
}
