package tflm

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// A kernel is what the code for one operator asks of the arena.
type kernel struct {
	options int64     // the size of its parsed options
	data    structure // its own state
	scratch demand    // the buffers that it needs only while it runs
	keeps   demand    // the buffers that it holds for ever, in the tail
}

// A demand gives the sizes of buffers, in the order in which a kernel asks for them.
type demand func(operands) sizes

type sizes = []dim.Expr

// unknownKernel stands in for an operator that has no kernel.
var unknownKernel = kernel{options: 16, data: always(96)}

// referenceKernels holds every operator that TFLite Micro has, by the name that a TFLite file gives it.
var referenceKernels = map[string]kernel{
	"CONV_2D":           {options: 28, data: structure{72, 56}, scratch: unpackedFilter, keeps: perChannel(0)},
	"DEPTHWISE_CONV_2D": {options: 28, data: structure{72, 56}, scratch: unpackedFilter, keeps: perChannel(3)},
	"TRANSPOSE_CONV":    {options: 20, data: structure{80, 72}, scratch: transposeConvScratch, keeps: perChannel(0)},
	"FULLY_CONNECTED":   {options: 16, data: structure{64, 48}, scratch: unpackedFilter, keeps: denseChannels},
	"BATCH_MATMUL":      {options: 3, data: structure{32, 16}, keeps: transposedOperands},
	"SVDF":              {options: 12, data: always(36), scratch: svdfScratch},
	"SOFTMAX":           {options: 4, data: structure{80, 56}, keeps: softmaxTables},
	"ADD_N":             {data: always(40), scratch: addNScratch},
	"MIRROR_PAD":        {options: 4, data: always(20), scratch: mirrorPadScratch},
	"MEAN":              {options: 1, data: always(44), scratch: sumScratch},
	"SUM":               {options: 1, data: always(44), scratch: sumScratch},
	"REDUCE_MAX":        {options: 1, data: always(44), scratch: reduceScratch},
	"REDUCE_MIN":        {options: 1, data: always(44), scratch: reduceScratch},
	"REDUCE_ALL":        {options: 1, data: always(44), scratch: reduceScratch},
	"GATHER":            {options: 8, keeps: outputDims},
	"GATHER_ND":         {keeps: outputDims},
	"EMBEDDING_LOOKUP":  {data: structure{16, 8}, keeps: outputDims},
	"DEPTH_TO_SPACE":    {options: 4, keeps: outputDims},
	"SPACE_TO_DEPTH":    {options: 4, keeps: outputDims},
	"L2_POOL_2D":        {options: 40, keeps: outputDims},

	"UNIDIRECTIONAL_SEQUENCE_LSTM": {options: 16, data: always(688), scratch: lstmScratch},

	"ADD":              {options: 8, data: always(60)},
	"SUB":              {options: 8, data: always(52)},
	"MUL":              {options: 4, data: always(36)},
	"DIV":              {options: 4, data: always(28)},
	"AVERAGE_POOL_2D":  {options: 40, data: always(32)},
	"MAX_POOL_2D":      {options: 40, data: always(32)},
	"CONCATENATION":    {options: 8, data: structure{40, 24}},
	"STRIDED_SLICE":    {options: 24, data: always(84)},
	"CUMSUM":           {options: 2, data: always(36)},
	"L2_NORMALIZATION": {options: 4, data: always(4)},
	"LEAKY_RELU":       {options: 4, data: always(24)},
	"VAR_HANDLE":       {options: 16, data: always(4)},
	"CALL_ONCE":        {options: 4, data: always(8)},
	"IF":               {options: 8, data: always(8)},
	"WHILE":            {options: 8, data: always(8)},

	"RELU": {data: always(28)}, "RELU6": {data: always(8)}, "PRELU": {data: always(28)}, "ELU": {data: always(256)},
	"HARD_SWISH": {data: always(20)}, "LOGISTIC": {data: always(16)}, "TANH": {data: always(16)},
	"LOG_SOFTMAX": {data: always(40)}, "ABS": {data: always(28)}, "RSQRT": {data: always(28)},
	"QUANTIZE": {data: always(32)}, "DEQUANTIZE": {data: always(32)}, "SQUARED_DIFFERENCE": {data: always(112)},
	"PAD": {data: always(56)}, "PADV2": {data: always(56)}, "SPACE_TO_BATCH_ND": {data: always(4)},
	"SELECT_V2": {data: always(1)}, "EQUAL": {data: always(32)}, "NOT_EQUAL": {data: always(32)},
	"LESS": {data: always(32)}, "LESS_EQUAL": {data: always(32)},
	"GREATER": {data: always(32)}, "GREATER_EQUAL": {data: always(32)},

	"RESHAPE": {options: 36}, "SQUEEZE": {options: 36}, "PACK": {options: 8}, "UNPACK": {options: 8},
	"SPLIT": {options: 4}, "SPLIT_V": {options: 4}, "SHAPE": {options: 4}, "CAST": {options: 8},
	"ARG_MAX": {options: 4}, "ARG_MIN": {options: 4},
	"RESIZE_BILINEAR": {options: 2}, "RESIZE_NEAREST_NEIGHBOR": {options: 2},

	"ASSIGN_VARIABLE": {}, "READ_VARIABLE": {}, "BATCH_TO_SPACE_ND": {}, "BROADCAST_ARGS": {}, "BROADCAST_TO": {},
	"CEIL": {}, "COS": {}, "DYNAMIC_UPDATE_SLICE": {}, "EXP": {}, "EXPAND_DIMS": {}, "FILL": {}, "FLOOR": {},
	"FLOOR_DIV": {}, "FLOOR_MOD": {}, "LOG": {}, "LOGICAL_AND": {}, "LOGICAL_NOT": {}, "LOGICAL_OR": {},
	"MAXIMUM": {}, "MINIMUM": {}, "NEG": {}, "REVERSE_V2": {}, "ROUND": {}, "SIN": {}, "SLICE": {}, "SQRT": {},
	"SQUARE": {}, "TRANSPOSE": {}, "ZEROS_LIKE": {},

	"TFLite_Detection_PostProcess": {data: always(112), scratch: detectionScratch},
	"TFLM_DECODE":                  {keeps: decoders},
	"CIRCULAR_BUFFER":              {data: always(8)},
	"ethos-u":                      {}, // its driver's two small tables depend on the board

	"SignalRfft":       {data: structure{48, 32}, scratch: rfftScratch, keeps: fftTables},
	"SignalIrfft":      {data: always(48), keeps: fftTables},
	"SignalFramer":     {data: always(48), keeps: rings(framerCapacity)},
	"SignalDelay":      {data: always(32), keeps: rings(delayCapacity)},
	"SignalStacker":    {data: always(64), keeps: rings(stackerCapacity)},
	"SignalOverlapAdd": {data: always(32), keeps: overlapFrames},
	"SignalFilterBank": {data: structure{64, 36}, keeps: channelState(8)},
	"SignalWindow":     {data: always(16)},
	"SignalEnergy":     {data: always(16)},
	"SignalPCAN":       {data: always(16)},

	"SignalFilterBankSpectralSubtraction": {data: structure{64, 44}, keeps: channelState(4)},
	"SignalFilterBankLog":                 {data: always(16)},
	"SignalFilterBankSquareRoot":          {},
	"SignalFftAutoScale":                  {},
}

// unpackedFilter is a filter of four bits, widened to eight.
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
		return sizes{outputs.Times(wordBytes)}
	case o.in(0).Type != graph.Int16:
		return nil
	case o.in(2).Type == graph.Int16:
		return sizes{outputs.Times(8), o.elements(2).Times(8)}
	}
	return sizes{outputs.Times(8)}
}

// svdfScratch is a sum for each filter of each batch and, if it is quantised, one for each unit.
func svdfScratch(o operands) sizes {
	filters := o.size(0, 0).Mul(o.size(1, 0)).Times(wordBytes)
	if o.in(0).Type != graph.Int8 {
		return sizes{filters}
	}
	units := filters.Div(dim.Max(o.attr("rank"), dim.One))
	return sizes{filters, units}
}

// lstmCellState is the input that holds an LSTM's cell state.
const lstmCellState = 19

// lstmScratch is four buffers like the cell state.
func lstmScratch(o operands) sizes {
	cell := microBytes(o.in(lstmCellState))
	return sizes{cell, cell, cell, cell}
}

func addNScratch(o operands) sizes { return sizes{o.pointers(len(o.Inputs))} }

// mirrorPadScratch is the strides of the output, and those of the input.
func mirrorPadScratch(o operands) sizes { return sizes{intsFor(o.in(0)), intsFor(o.in(0))} }

// reduceScratch is an index into the input, and the list of axes.
func reduceScratch(o operands) sizes { return sizes{intsFor(o.in(0)), o.elements(1).Times(wordBytes)} }

// sumScratch adds an accumulator for each quantised output.
func sumScratch(o operands) sizes {
	if !o.quantised() {
		return reduceScratch(o)
	}
	accumulators := shapeOf(o.out()).Elements().Times(wordBytes)
	return append(sizes{accumulators}, reduceScratch(o)...)
}

// detectionScratch follows the kernel's Prepare, and names each buffer as that does.
func detectionScratch(o operands) sizes {
	const corners = 4
	boxes := o.size(0, 1)
	detections := o.attr("max_detections")
	classScores := o.size(1, 1).Mul(o.size(1, 2))
	perBox := boxes.Times(wordBytes)
	perDetection := perBox.Mul(detections)
	return sizes{
		boxes,                        // active_candidate
		perBox.Times(corners),        // decoded_boxes
		classScores.Times(wordBytes), // scores
		perBox,                       // score_buffer
		perBox,                       // keep_scores
		perDetection,                 // scores_after_regular_non_max_suppression
		perDetection,                 // sorted_values
		perBox,                       // keep_indices
		perDetection,                 // sorted_indices
		perBox.Mul(dim.Max(o.attr("num_classes"), detections)), // buffer
		perBox.Mul(dim.Min(boxes, detections)),                 // selected
	}
}

// rfftScratch is one frame.
func rfftScratch(o operands) sizes { return sizes{o.attr("fft_length").Times(elementBytes(o.in(0)))} }

// perChannel keeps a multiplier and a shift for each index of one axis of the filter, even for floats.
func perChannel(axis int) demand {
	return func(o operands) sizes {
		list := o.size(1, axis).Times(wordBytes)
		return sizes{list, list}
	}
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
	for i, isCopied := range []bool{o.has("transA"), !o.has("transB")} {
		if isCopied {
			header := dim.Of(o.pointer.sizeOf(evalTensor))
			kept = append(kept, header, dimsBytes(o.in(i)), microBytes(o.in(i)))
		}
	}
	return kept
}

// softmaxTables is the two look-up tables of the 16-bit kernel.
func softmaxTables(o operands) sizes {
	const table = 513 * 2
	if o.in(0).Type != graph.Int16 {
		return nil
	}
	return dim.ShapeOf(table, table)
}

// dimsBytes returns the size of a shape, with its length in front.
func dimsBytes(v *graph.Value) dim.Expr { return intsFor(v).Plus(wordBytes) }

// outputDims is a writable copy of the output's shape.
func outputDims(o operands) sizes { return sizes{dimsBytes(o.out())} }

// decoders is a list with a decoder for each output. Each is taken to be the largest kind, which
// restores pruned weights and may keep a zero point for each channel.
func decoders(o operands) sizes {
	decoder := dim.Of(o.pointer.sizeOf(structure{80, 40}))
	kept := sizes{o.pointers(len(o.Outputs))}
	for _, v := range o.Outputs {
		kept = append(kept, decoder)
		if v != nil && v.Scales > 1 {
			kept = append(kept, dim.Of(int64(v.Scales)))
		}
	}
	return kept
}

// fftTables is kissfft's state: 5/4 of a complex number for each point.
func fftTables(o operands) sizes {
	const header = 304
	perPoint := 5 * max(elementBytes(o.in(0))/2, 1)
	return sizes{o.attr("fft_length").Times(perPoint).Plus(header)}
}

// rings keeps a circular buffer, which stores each int16 twice, for each row of the input.
func rings(capacity func(operands) dim.Expr) demand {
	const header, perSample = 40, 4
	return func(o operands) sizes {
		rows := o.elements(0).Div(dim.Max(o.size(0, -1), dim.One))
		ring := capacity(o).Times(perSample).Plus(header + microAlign).Add(o.pointers(2))
		return sizes{ring.Mul(rows).Plus(microAlign)}
	}
}

func framerCapacity(o operands) dim.Expr { return o.attr("frame_size").Add(o.attr("frame_step")) }

func delayCapacity(o operands) dim.Expr { return o.size(0, -1).Add(o.attr("delay_length")) }

func stackerCapacity(o operands) dim.Expr {
	frames := o.attr("stacker_left_context").Add(o.attr("stacker_right_context")).Plus(1)
	return frames.Mul(o.attr("num_channels"))
}

// overlapFrames keeps one frame for each matrix of frames in the input.
func overlapFrames(o operands) sizes {
	matrices := o.elements(0).Div(dim.Max(o.size(0, -1).Mul(o.size(0, -2)), dim.One))
	frame := o.size(0, -1).Times(elementBytes(o.in(0)))
	return sizes{frame.Plus(microAlign).Add(o.pointers(1)).Mul(matrices)}
}

// channelState keeps a number of the given width for each channel of a filter bank, and one more.
func channelState(width int64) demand {
	return func(o operands) sizes { return sizes{o.attr("num_channels").Plus(1).Times(width)} }
}
