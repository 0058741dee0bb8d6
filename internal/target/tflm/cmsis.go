package tflm

import (
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// cmsis is CMSIS-NN for one of Arm's instruction sets, as TFLite Micro's kernels/cmsis_nn calls it. It is taken to be
// built with GCC and KERNELS_OPTIMIZED_FOR_SPEED, the default. Each method names the library's size function.
type cmsis struct {
	name   string
	hasMVE bool
	title  string
}

var (
	cmsisDSP = cmsis{name: "cmsis-nn", title: "CMSIS-NN for DSP instructions, as on the Cortex-M4, M7 and M33"}
	cmsisMVE = cmsis{name: "cmsis-nn-mve", title: "CMSIS-NN for Helium, as on the Cortex-M55 and M85", hasMVE: true}
)

func (c cmsis) library() *library {
	return &library{
		name:   c.name,
		title:  c.title,
		aborts: assertsLateScratch,
		kernels: map[tflite.Op]kernel{
			tflite.Conv2D: {data: structure{80, 60}, scratch: c.convScratch, keeps: ifQuantized(perChannel(0))},
			tflite.DepthwiseConv2D: {data: structure{80, 60}, scratch: c.depthwiseScratch,
				keeps: ifQuantized(perChannel(3))},
			tflite.TransposeConv:  {data: structure{88, 76}, scratch: c.transposeScratch, keeps: perChannel(0)},
			tflite.FullyConnected: {data: structure{96, 72}, scratch: c.denseScratch, keeps: c.denseKeeps},
			tflite.BatchMatMul:    {data: structure{56, 36}, scratch: c.matMulScratch, keeps: transposedOperands},
			tflite.SVDF:           {data: structure{48, 40}, scratch: svdfScratch, keeps: c.svdfKeeps},
			tflite.AveragePool2D:  {data: always(36), scratch: c.poolScratch},
			tflite.MaxPool2D:      {data: always(36)},
			tflite.Softmax:        {data: structure{88, 64}, keeps: softmaxTables},

			tflite.UnidirectionalSequenceLSTM: {data: structure{1008, 912}, scratch: cmsisLSTMScratch,
				keeps: cmsisLSTMKeeps},
		},
		checks: map[tflite.Op][]check{
			tflite.Add:            {symmetric16},
			tflite.BatchMatMul:    {rank(2, 4)},
			tflite.FullyConnected: {perChannelOnlyForInt8, givesMatrices},
			tflite.Maximum:        {rank(0, 4)},
			tflite.Minimum:        {rank(0, 4)},
			tflite.SVDF:           {ifType(tI8, storedAt(svdfFeatures))},
			tflite.Transpose:      {ifType(tI8, rank(0, 4))},

			tflite.UnidirectionalSequenceLSTM: {storedAt(1, 2, 3, 4, 5, 6, 7, 8, 12, 13, 14, 15)},
		},
	}
}

func ifQuantized(r demand) demand {
	return func(o operands) sizes {
		if !o.quantized() {
			return nil
		}
		return r(o)
	}
}

// unlessEmpty is the request that a kernel makes if a size function asks for anything.
func unlessEmpty(size dim.Expr) sizes {
	if size == dim.Zero {
		return nil
	}
	return sizes{size}
}

func (c cmsis) convScratch(o operands) sizes {
	switch o.In(0).Type {
	case graph.Int8:
		return unlessEmpty(c.convolve8(convolutionOf(o)))
	case graph.Int16:
		return unlessEmpty(c.convolve16(convolutionOf(o)))
	}
	return nil
}

// convolve8 is arm_convolve_wrapper_s8_get_buffer_size, which also sizes the scratch for filters of four bits.
func (c cmsis) convolve8(v convolution) dim.Expr {
	isUngrouped := v.inChannels == v.filterDepth
	if isUngrouped && v.isSquare(1) && !v.isPadded() && !v.isDilated() {
		return dim.Zero
	}
	isRow := v.height.in == 1 && v.height.filter == 1 && v.width.dilation == 1
	if c.hasMVE && isUngrouped && isRow && v.width.stride*v.inChannels%4 == 0 {
		return c.convolveRow(v)
	}
	return c.columns8(v)
}

// columns8 is arm_convolve_s8_get_buffer_size: four columns of the input as bytes with MVE, and else two as int16.
func (c cmsis) columns8(v convolution) dim.Expr {
	column := product(v.taps(), v.inChannels)
	if c.hasMVE {
		return column.RoundUp(16).Times(4)
	}
	return column.RoundUp(4).Times(2 * 2)
}

// convolveRow is arm_convolve_1_x_n_s8_get_buffer_size_mve: a padded copy of the longer end of the row.
func (c cmsis) convolveRow(v convolution) dim.Expr {
	w := v.width
	uneven := ((w.out-1)*w.stride + w.filter - w.in) % 2 // -1 if the row's last pixel is left over
	outputsIn := func(pad int64) int64 {
		if pad == 0 {
			return 0
		}
		return max((pad+w.stride-1)/w.stride, 1)
	}
	left, right := outputsIn(w.pad), outputsIn(w.pad+uneven)
	if left+right > w.out {
		return c.columns8(v)
	}
	rightPad := w.pad
	if uneven != 0 {
		rightPad = right
	}
	return product(max(w.filter+w.pad, w.filter-1+rightPad), v.inChannels)
}

// convolve16 is arm_convolve_wrapper_s16_get_buffer_size: four columns with MVE, and else two.
func (c cmsis) convolve16(v convolution) dim.Expr {
	column := product(v.taps(), v.inChannels)
	if c.hasMVE {
		return column.RoundUp(8).Times(4 * 2)
	}
	return column.Times(2 * 2)
}

// depthwiseScratch is arm_depthwise_conv_wrapper_s8_get_buffer_size, and its twin for four bits.
func (c cmsis) depthwiseScratch(o operands) sizes {
	if o.In(0).Type != graph.Int8 {
		return nil
	}
	v := convolutionOf(o)
	isPacked := o.In(1).Type == graph.Int4
	switch {
	case c.hasMVE && !isPacked && v.inChannels == 1 && v.outChannels > 1:
		// It runs as an ordinary convolution, with a transposed copy of the filter.
		// The kernel leaves the stride unset, on which the choice for a single row depends, so this takes the larger.
		size := product(v.taps(), v.outChannels)
		if !v.isSquare(1) || v.isDilated() {
			size = size.Add(c.columns8(v))
		}
		return sizes{size}
	case v.inChannels != v.outChannels || v.batch != 1 || v.isDilated():
		return nil
	case c.hasMVE:
		const channelsInBlock = 124
		return unlessEmpty(product(4, channelsInBlock, v.taps()))
	case !isPacked && v.isSquare(3) && v.height.pad <= 1 && v.width.pad <= 1:
		return nil
	}
	return unlessEmpty(product(v.taps(), v.inChannels, 2))
}

// transposeScratch is arm_transpose_conv_s8_get_buffer_size, and then the reversed filter, even if that is empty.
func (c cmsis) transposeScratch(o operands) sizes {
	if o.In(0).Type != graph.Int8 {
		return transposeConvScratch(o)
	}
	const efficientChannels = 16
	v := convolutionOf(o)
	if v.height.stride <= 2 && v.width.stride <= 2 && v.inChannels > efficientChannels {
		return sizes{c.columns8(v), o.In(1).Elements()}
	}
	// The library takes the vertical stride here too.
	columns := (v.width.in-1)*v.width.stride + max(v.width.filter, v.height.stride)
	rows := max(v.height.filter, v.height.stride)
	return sizes{product(rows, max(columns, 0), v.outChannels, wordBytes), dim.Zero}
}

// isDense8 reports whether a fully connected layer has activations and weights of eight bits.
func isDense8(o operands) bool { return o.In(0).Type == graph.Int8 && o.In(1).Type != graph.Int4 }

// runsAsConvolution reports whether a layer of eight bits goes to the routine for 1×1 convolutions.
func runsAsConvolution(o operands) bool {
	return o.Out(0).Rank() > 2 && o.In(1).Size(-1)%4 == 0
}

// kernelSums is arm_fully_connected_s8_get_buffer_size: with MVE, the sum of the weights of each output.
func (c cmsis) kernelSums(o operands) sizes {
	if !c.hasMVE {
		return nil
	}
	return unlessEmpty(o.Out(0).Dim(-1).Times(wordBytes))
}

// hasStoredWeights reports whether the sums can be computed once.
func hasStoredWeights(o operands) bool {
	return o.In(1).Stored() && (o.Input(2) == nil || o.In(2).Stored())
}

func (c cmsis) denseScratch(o operands) sizes {
	switch {
	case !isDense8(o):
		return nil
	case runsAsConvolution(o) && o.In(1).Scales <= 1:
		// The routine wants a multiplier and a shift for each channel.
		return sizes{o.Out(0).Dim(-1).Times(2 * wordBytes)}
	case runsAsConvolution(o) || hasStoredWeights(o):
		return nil
	}
	return c.kernelSums(o)
}

// assertsLateScratch follows a slip in kernels/cmsis_nn/fully_connected.cc. A layer that runs as a convolution
// asserts that the index of its scratch is at least 4, although any would do.
func assertsLateScratch(o operands, scratch int) bool {
	const leastIndex = 4
	return scratch < leastIndex && o.Is(tflite.FullyConnected) && runsAsConvolution(o)
}

func (c cmsis) denseKeeps(o operands) sizes {
	if isDense8(o) && !runsAsConvolution(o) && hasStoredWeights(o) {
		return append(denseChannels(o), c.kernelSums(o)...)
	}
	return denseChannels(o)
}

func (c cmsis) matMulScratch(o operands) sizes {
	if o.In(0).Type != graph.Int8 {
		return nil
	}
	return c.kernelSums(o)
}

// svdfKeeps is arm_svdf_s8_get_buffer_size: with MVE, the sum of each filter's weights.
func (c cmsis) svdfKeeps(o operands) sizes {
	if !c.hasMVE || o.In(0).Type != graph.Int8 {
		return nil
	}
	return sizes{o.In(1).Dim(0).Times(wordBytes)}
}

// poolScratch is arm_avgpool_s8_get_buffer_size, and its twin for 16 bits: without MVE, a sum for each channel.
func (c cmsis) poolScratch(o operands) sizes {
	if c.hasMVE || !o.quantized() {
		return nil
	}
	return sizes{o.In(0).Dim(3).Times(wordBytes)}
}

func cmsisLSTMScratch(o operands) sizes {
	if !o.quantized() {
		return lstmScratch(o)
	}
	return lstmScratch(o)[:3]
}

// cmsisLSTMKeeps is the sums of the eight matrices' rows, as wide as a bias.
func cmsisLSTMKeeps(o operands) sizes {
	if !o.quantized() {
		return nil
	}
	sums := o.In(lstmCellState).Dim(-1).Times(wordBytes * elementBytes(o.In(0).Type))
	return slices.Repeat(sizes{sums}, 8)
}

func perChannelOnlyForInt8(o operands) string {
	if o.quantized() && o.In(1).Scales > 1 && !isDense8(o) {
		return "has a scale for each channel, which CMSIS-NN takes only with activations and weights of eight bits"
	}
	return ""
}

func givesMatrices(o operands) string {
	if rank := o.Out(0).Rank(); rank < 2 || rank > 4 {
		return fmt.Sprintf("has an output of %d dimensions, but CMSIS-NN takes 2 to 4", rank)
	}
	return ""
}
