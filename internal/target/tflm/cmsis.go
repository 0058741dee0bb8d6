package tflm

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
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
		name:  c.name,
		title: c.title,
		kernels: map[string]kernel{
			"CONV_2D": {data: structure{80, 60}, scratch: c.convScratch, keeps: ifQuantised(perChannel(0))},
			"DEPTHWISE_CONV_2D": {data: structure{80, 60}, scratch: c.depthwiseScratch,
				keeps: ifQuantised(perChannel(3))},
			"TRANSPOSE_CONV":  {data: structure{88, 76}, scratch: c.transposeScratch, keeps: perChannel(0)},
			"FULLY_CONNECTED": {data: structure{96, 72}, scratch: c.denseScratch, keeps: c.denseKeeps},
			"BATCH_MATMUL":    {data: structure{56, 36}, scratch: c.matMulScratch, keeps: transposedOperands},
			"SVDF":            {data: structure{48, 40}, scratch: svdfScratch, keeps: c.svdfKeeps},
			"AVERAGE_POOL_2D": {data: always(36), scratch: c.poolScratch},
			"MAX_POOL_2D":     {data: always(36)},
			"SOFTMAX":         {data: structure{88, 64}, keeps: softmaxTables},

			"UNIDIRECTIONAL_SEQUENCE_LSTM": {data: structure{1008, 912}, scratch: cmsisLSTMScratch,
				keeps: cmsisLSTMKeeps},
		},
		checks: map[string][]check{
			"BATCH_MATMUL":    {rankUpTo(4)},
			"FULLY_CONNECTED": {perChannelOnlyForInt8},
		},
	}
}

func ifQuantised(r demand) demand {
	return func(o operands) sizes {
		if !o.quantised() {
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
	switch o.in(0).Type {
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
		return roundedUp(column, 16).Times(4)
	}
	return roundedUp(column, 4).Times(2 * 2)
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
		return roundedUp(column, 8).Times(4 * 2)
	}
	return column.Times(2 * 2)
}

// depthwiseScratch is arm_depthwise_conv_wrapper_s8_get_buffer_size, and its twin for four bits.
func (c cmsis) depthwiseScratch(o operands) sizes {
	if o.in(0).Type != graph.Int8 {
		return nil
	}
	v := convolutionOf(o)
	isPacked := o.in(1).Type == graph.Int4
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
	if o.in(0).Type != graph.Int8 {
		return transposeConvScratch(o)
	}
	const efficientChannels = 16
	v := convolutionOf(o)
	if v.height.stride <= 2 && v.width.stride <= 2 && v.inChannels > efficientChannels {
		return sizes{c.columns8(v), o.elements(1)}
	}
	// The library takes the vertical stride here too.
	columns := (v.width.in-1)*v.width.stride + max(v.width.filter, v.height.stride)
	rows := max(v.height.filter, v.height.stride)
	return sizes{product(rows, max(columns, 0), v.outChannels, wordBytes), dim.Zero}
}

// isDense8 reports whether a fully connected layer has activations and weights of eight bits.
func isDense8(o operands) bool { return o.in(0).Type == graph.Int8 && o.in(1).Type != graph.Int4 }

// runsAsConvolution reports whether a layer of eight bits goes to the routine for 1×1 convolutions.
func runsAsConvolution(o operands) bool {
	return len(shapeOf(o.out())) > 2 && fixedSize(o.in(1), -1)%4 == 0
}

// kernelSums is arm_fully_connected_s8_get_buffer_size: with MVE, the sum of the weights of each output.
func (c cmsis) kernelSums(o operands) sizes {
	if !c.hasMVE {
		return nil
	}
	return unlessEmpty(sizeAlong(o.out(), -1).Times(wordBytes))
}

// hasStoredWeights reports whether the sums can be computed once.
func hasStoredWeights(o operands) bool {
	return o.in(1).Weight != nil && (o.Input(2) == nil || o.in(2).Weight != nil)
}

func (c cmsis) denseScratch(o operands) sizes {
	switch {
	case !isDense8(o):
		return nil
	case runsAsConvolution(o) && o.in(1).Scales <= 1:
		// The routine wants a multiplier and a shift for each channel.
		return sizes{sizeAlong(o.out(), -1).Times(2 * wordBytes)}
	case runsAsConvolution(o) || hasStoredWeights(o):
		return nil
	}
	return c.kernelSums(o)
}

func (c cmsis) denseKeeps(o operands) sizes {
	if isDense8(o) && !runsAsConvolution(o) && hasStoredWeights(o) {
		return append(denseChannels(o), c.kernelSums(o)...)
	}
	return denseChannels(o)
}

func (c cmsis) matMulScratch(o operands) sizes {
	if o.in(0).Type != graph.Int8 {
		return nil
	}
	return c.kernelSums(o)
}

// svdfKeeps is arm_svdf_s8_get_buffer_size: with MVE, the sum of each filter's weights.
func (c cmsis) svdfKeeps(o operands) sizes {
	if !c.hasMVE || o.in(0).Type != graph.Int8 {
		return nil
	}
	return sizes{o.size(1, 0).Times(wordBytes)}
}

// poolScratch is arm_avgpool_s8_get_buffer_size, and its twin for 16 bits: without MVE, a sum for each channel.
func (c cmsis) poolScratch(o operands) sizes {
	if c.hasMVE || !o.quantised() {
		return nil
	}
	return sizes{o.size(0, 3).Times(wordBytes)}
}

func cmsisLSTMScratch(o operands) sizes {
	if !o.quantised() {
		return lstmScratch(o)
	}
	return lstmScratch(o)[:3]
}

// cmsisLSTMKeeps is the sums of the eight matrices' rows, as wide as a bias.
func cmsisLSTMKeeps(o operands) sizes {
	if !o.quantised() {
		return nil
	}
	sums := o.size(lstmCellState, -1).Times(wordBytes * elementBytes(o.in(0)))
	return slices.Repeat(sizes{sums}, 8)
}

func perChannelOnlyForInt8(o operands) string {
	if o.quantised() && o.in(1).Scales > 1 && !isDense8(o) {
		return "has a scale for each channel, which CMSIS-NN takes only with activations and weights of eight bits"
	}
	return ""
}
