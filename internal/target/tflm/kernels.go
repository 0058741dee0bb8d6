package tflm

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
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
var referenceKernels = map[tflite.Op]kernel{
	tflite.Conv2D:          {options: 28, data: structure{72, 56}, scratch: unpackedFilter, keeps: perChannel(0)},
	tflite.DepthwiseConv2D: {options: 28, data: structure{72, 56}, scratch: unpackedFilter, keeps: perChannel(3)},
	tflite.TransposeConv:   {options: 20, data: structure{80, 72}, scratch: transposeConvScratch, keeps: perChannel(0)},
	tflite.FullyConnected:  {options: 16, data: structure{64, 48}, scratch: unpackedFilter, keeps: denseChannels},
	tflite.BatchMatMul:     {options: 3, data: structure{32, 16}, keeps: transposedOperands},
	tflite.SVDF:            {options: 12, data: always(36), scratch: svdfScratch},
	tflite.Softmax:         {options: 4, data: structure{80, 56}, keeps: softmaxTables},
	tflite.AddN:            {data: always(40), scratch: addNScratch},
	tflite.MirrorPad:       {options: 4, data: always(20), scratch: mirrorPadScratch},
	tflite.Mean:            {options: 1, data: always(44), scratch: sumScratch},
	tflite.Sum:             {options: 1, data: always(44), scratch: sumScratch},
	tflite.ReduceMax:       {options: 1, data: always(44), scratch: reduceScratch},
	tflite.ReduceMin:       {options: 1, data: always(44), scratch: reduceScratch},
	tflite.ReduceAll:       {options: 1, data: always(44), scratch: reduceScratch},
	tflite.Gather:          {options: 8, keeps: outputDims},
	tflite.GatherND:        {keeps: outputDims},
	tflite.EmbeddingLookup: {data: structure{16, 8}, keeps: outputDims},
	tflite.DepthToSpace:    {options: 4, keeps: outputDims},
	tflite.SpaceToDepth:    {options: 4, keeps: outputDims},
	tflite.L2Pool2D:        {options: 40, keeps: outputDims},

	tflite.UnidirectionalSequenceLSTM: {options: 16, data: always(688), scratch: lstmScratch},

	tflite.Add:             {options: 8, data: always(60)},
	tflite.Sub:             {options: 8, data: always(52)},
	tflite.Mul:             {options: 4, data: always(36)},
	tflite.Div:             {options: 4, data: always(28)},
	tflite.AveragePool2D:   {options: 40, data: always(32)},
	tflite.MaxPool2D:       {options: 40, data: always(32)},
	tflite.Concatenation:   {options: 8, data: structure{40, 24}},
	tflite.StridedSlice:    {options: 24, data: always(84)},
	tflite.CumSum:          {options: 2, data: always(36)},
	tflite.L2Normalization: {options: 4, data: always(4)},
	tflite.LeakyRelu:       {options: 4, data: always(24)},
	tflite.VarHandle:       {options: 16, data: always(4)},
	tflite.CallOnce:        {options: 4, data: always(8)},
	tflite.If:              {options: 8, data: always(8)},
	tflite.While:           {options: 8, data: always(8)},

	tflite.Relu: {data: always(28)}, tflite.Relu6: {data: always(8)}, tflite.PRelu: {data: always(28)},
	tflite.Elu:       {data: always(256)},
	tflite.HardSwish: {data: always(20)}, tflite.Logistic: {data: always(16)}, tflite.Tanh: {data: always(16)},
	tflite.LogSoftmax: {data: always(40)}, tflite.Abs: {data: always(28)}, tflite.Rsqrt: {data: always(28)},
	tflite.Quantize: {data: always(32)}, tflite.Dequantize: {data: always(32)}, tflite.SquaredDifference: {data: always(112)},
	tflite.Pad: {data: always(56)}, tflite.PadV2: {data: always(56)}, tflite.SpaceToBatchND: {data: always(4)},
	tflite.SelectV2: {data: always(1)}, tflite.Equal: {data: always(32)}, tflite.NotEqual: {data: always(32)},
	tflite.Less: {data: always(32)}, tflite.LessEqual: {data: always(32)},
	tflite.Greater: {data: always(32)}, tflite.GreaterEqual: {data: always(32)},

	tflite.Reshape: {options: 36}, tflite.Squeeze: {options: 36}, tflite.Pack: {options: 8}, tflite.Unpack: {options: 8},
	tflite.Split: {options: 4}, tflite.SplitV: {options: 4}, tflite.Shape: {options: 4}, tflite.Cast: {options: 8},
	tflite.ArgMax: {options: 4}, tflite.ArgMin: {options: 4},
	tflite.ResizeBilinear: {options: 2}, tflite.ResizeNearestNeighbor: {options: 2},

	tflite.AssignVariable: {}, tflite.ReadVariable: {}, tflite.BatchToSpaceND: {}, tflite.BroadcastArgs: {},
	tflite.BroadcastTo: {}, tflite.Ceil: {}, tflite.Cos: {}, tflite.DynamicUpdateSlice: {},
	tflite.Exp: {}, tflite.ExpandDims: {}, tflite.Fill: {}, tflite.Floor: {},
	tflite.FloorDiv: {}, tflite.FloorMod: {}, tflite.Log: {}, tflite.LogicalAnd: {},
	tflite.LogicalNot: {}, tflite.LogicalOr: {}, tflite.Maximum: {}, tflite.Minimum: {},
	tflite.Neg: {}, tflite.ReverseV2: {}, tflite.Round: {}, tflite.Sin: {},
	tflite.Slice: {}, tflite.Sqrt: {}, tflite.Square: {}, tflite.Transpose: {},
	tflite.ZerosLike: {},

	tflite.DetectionPostProcess: {data: always(112), scratch: detectionScratch},
	tflite.Decode:               {keeps: decoders},
	tflite.CircularBuffer:       {data: always(8)},
	tflite.EthosU:               {}, // its driver's two small tables depend on the board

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
	if o.In(1).Type != graph.Int4 {
		return nil
	}
	return sizes{o.In(1).Elements()}
}

// transposeConvScratch is an accumulator for each output, and with 16 bits perhaps a widened bias.
func transposeConvScratch(o operands) sizes {
	outputs := o.Out(0).Elements()
	switch {
	case o.In(0).Type == graph.Int8:
		return sizes{outputs.Times(wordBytes)}
	case o.In(0).Type != graph.Int16:
		return nil
	case o.In(2).Type == graph.Int16:
		return sizes{outputs.Times(8), o.In(2).Elements().Times(8)}
	}
	return sizes{outputs.Times(8)}
}

// svdfScratch is a sum for each filter of each batch and, if it is quantized, one for each unit.
func svdfScratch(o operands) sizes {
	filters := o.In(0).Dim(0).Mul(o.In(1).Dim(0)).Times(wordBytes)
	if o.In(0).Type != graph.Int8 {
		return sizes{filters}
	}
	units := filters.Div(dim.Max(o.count("rank"), dim.One))
	return sizes{filters, units}
}

// lstmScratch is four buffers like the cell state.
func lstmScratch(o operands) sizes {
	cell := microBytes(o.In(lstmCellState).Value)
	return sizes{cell, cell, cell, cell}
}

func addNScratch(o operands) sizes { return sizes{o.pointers(len(o.Inputs))} }

// mirrorPadScratch is the strides of the output, and those of the input.
func mirrorPadScratch(o operands) sizes { return sizes{intsFor(o.In(0)), intsFor(o.In(0))} }

// reduceScratch is an index into the input, and the list of axes.
func reduceScratch(o operands) sizes {
	return sizes{intsFor(o.In(0)), o.In(1).Elements().Times(wordBytes)}
}

// sumScratch adds an accumulator for each quantized output.
func sumScratch(o operands) sizes {
	if !o.quantized() {
		return reduceScratch(o)
	}
	accumulators := o.Out(0).Elements().Times(wordBytes)
	return append(sizes{accumulators}, reduceScratch(o)...)
}

// detectionScratch follows the kernel's Prepare, and names each buffer as that does.
func detectionScratch(o operands) sizes {
	const corners = 4
	boxes := o.In(0).Dim(1)
	detections := o.count("max_detections")
	classScores := o.In(1).Dim(1).Mul(o.In(1).Dim(2))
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
		perBox.Mul(dim.Max(o.count("num_classes"), detections)), // buffer
		perBox.Mul(dim.Min(boxes, detections)),                  // selected
	}
}

// rfftScratch is one frame.
func rfftScratch(o operands) sizes {
	return sizes{o.count("fft_length").Times(elementBytes(o.In(0).Type))}
}

// perChannel keeps a multiplier and a shift for each index of one axis of the filter, even for floats.
func perChannel(axis int) demand {
	return func(o operands) sizes {
		list := o.In(1).Dim(axis).Times(wordBytes)
		return sizes{list, list}
	}
}

func denseChannels(o operands) sizes {
	if o.In(1).Scales <= 1 {
		return nil
	}
	return perChannel(0)(o)
}

// transposedOperands is a whole copy of each operand that is not in the order that the kernel wants.
func transposedOperands(o operands) sizes {
	const quantization = 28
	kept := outputDims(o)
	if o.quantized() {
		kept = append(kept, dim.Of(quantization))
	}
	for i, isCopied := range []bool{o.Flag("transA"), !o.Flag("transB")} {
		if isCopied {
			header := dim.Of(o.pointer.sizeOf(evalTensor))
			kept = append(kept, header, dimsBytes(o.In(i)), microBytes(o.In(i).Value))
		}
	}
	return kept
}

// softmaxTables is the two look-up tables of the 16-bit kernel.
func softmaxTables(o operands) sizes {
	const table = 513 * 2
	if o.In(0).Type != graph.Int16 {
		return nil
	}
	return dim.ShapeOf(table, table)
}

// dimsBytes returns the size of a shape, with its length in front.
func dimsBytes(t tflite.Tensor) dim.Expr { return intsFor(t).Plus(wordBytes) }

// outputDims is a writable copy of the output's shape.
func outputDims(o operands) sizes { return sizes{dimsBytes(o.Out(0))} }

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
	perPoint := 5 * max(elementBytes(o.In(0).Type)/2, 1)
	return sizes{o.count("fft_length").Times(perPoint).Plus(header)}
}

// rings keeps a circular buffer, which stores each int16 twice, for each row of the input.
func rings(capacity func(operands) dim.Expr) demand {
	const header, perSample = 40, 4
	return func(o operands) sizes {
		rows := o.In(0).Elements().Div(dim.Max(o.In(0).Dim(-1), dim.One))
		ring := capacity(o).Times(perSample).Plus(header + microAlign).Add(o.pointers(2))
		return sizes{ring.Mul(rows).Plus(microAlign)}
	}
}

func framerCapacity(o operands) dim.Expr { return o.count("frame_size").Add(o.count("frame_step")) }

func delayCapacity(o operands) dim.Expr { return o.In(0).Dim(-1).Add(o.count("delay_length")) }

func stackerCapacity(o operands) dim.Expr {
	frames := o.count("stacker_left_context").Add(o.count("stacker_right_context")).Plus(1)
	return frames.Mul(o.count("num_channels"))
}

// overlapFrames keeps one frame for each matrix of frames in the input.
func overlapFrames(o operands) sizes {
	matrices := o.In(0).Elements().Div(dim.Max(o.In(0).Dim(-1).Mul(o.In(0).Dim(-2)), dim.One))
	frame := o.In(0).Dim(-1).Times(elementBytes(o.In(0).Type))
	return sizes{frame.Plus(microAlign).Add(o.pointers(1)).Mul(matrices)}
}

// channelState keeps a number of the given width for each channel of a filter bank, and one more.
func channelState(width int64) demand {
	return func(o operands) sizes { return sizes{o.count("num_channels").Plus(1).Times(width)} }
}
