package tflm

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// An order says whether a library's kernel makes its output in the order of the reference kernel, and by how many
// bytes its writes may run ahead of that one's. Package lead starts from the reference kernel's loops.
type order func(operands) (ahead int64, known bool)

// order tells how the build's kernel for a node goes.
func (b build) order(n *graph.Node) (ahead int64, known bool) {
	o := b.operands(n)
	switch b.library.name {
	case referenceLibrary.name:
		return 0, true
	case cmsisDSP.name:
		return cmsisOrder(o, dspConvolution, anyDepthwise)
	case cmsisMVE.name:
		return cmsisOrder(o, mveConvolution, mveDepthwise)
	case espLibrary.name: // its own kernels are assembly that was not run
		return 0, isCounting(o) || !o.Is(replacedByESP...)
	}
	return 0, false
}

// anyOrder is for firmware whose library is not known. It allows only the kernels that every one leaves as they are:
// the libraries that can be named, and the ports to Xtensa, ARC and CEVA in tflite-micro's micro/kernels.
func anyOrder(o operands) (ahead int64, known bool) {
	if o.Is(tflite.Quantize) { // the ports keep the reference loop only between int8 and uint8
		return 0, o.In(0).Type == graph.Uint8 || o.Out(0).Type == graph.Uint8
	}
	return 0, isCounting(o) || !o.Is(replacedByESP...) && !o.Is(replacedByOthers...)
}

// The operators that have a lead, and for which some library has a kernel of its own.
// Xtensa's RESHAPE is not among them, since it too does nothing in place.
var (
	replacedByESP = []tflite.Op{
		tflite.Add, tflite.Mul, tflite.Conv2D, tflite.DepthwiseConv2D, tflite.FullyConnected,
		tflite.AveragePool2D, tflite.MaxPool2D, tflite.Softmax,
	}
	replacedByOthers = []tflite.Op{
		tflite.Maximum, tflite.Minimum, tflite.Pad, tflite.PadV2,
		tflite.Sub, tflite.Dequantize, tflite.LeakyRelu, tflite.Logistic, tflite.StridedSlice,
	}
)

// isCounting reports whether a node is a sum of int32, such as a loop's counter. Each library has the reference loop for it.
func isCounting(o operands) bool { return o.Is(tflite.Add) && o.In(0).Type == graph.Int32 }

// cmsisOrder covers the operators in tflite-micro's micro/kernels/cmsis_nn; the others keep their reference kernels.
// The functions that it names are in the files of their names, at commit 99f736a6 of CMSIS-NN.
func cmsisOrder(o operands, convolution, depthwise order) (ahead int64, known bool) {
	isFloat, isInt8 := o.In(0).Type == graph.Float32, o.In(0).Type == graph.Int8
	switch o.Operator() {
	case tflite.Conv2D, tflite.DepthwiseConv2D:
		if !isInt8 || o.In(1).Type != graph.Int8 {
			return 0, isFloat
		}
		if o.Is(tflite.Conv2D) {
			return convolution(o)
		}
		return depthwise(o)
	case tflite.Add, tflite.Mul, tflite.AveragePool2D, tflite.MaxPool2D:
		// arm_elementwise_add_s8 and arm_elementwise_mul_s8 load a few elements, and store the same few.
		// arm_avgpool_s8 and arm_max_pool_s8 go pixel by pixel.
		return 0, isFloat || isInt8 || isCounting(o)
	case tflite.Pad, tflite.PadV2:
		if isInt8 && len(o.In(0).Declared) == 4 { // arm_pad_s8 goes in order, but copies up to a row at once
			return o.In(0).Size(2) * o.In(0).Size(3), true
		}
		return 0, isFloat
	case tflite.FullyConnected, tflite.Softmax:
		return 0, isFloat
	case tflite.Maximum, tflite.Minimum:
		return 0, false
	}
	return 0, true
}

// dspConvolution: arm_convolve_s8 copies each pixel's window to scratch, in order, before it writes that pixel.
// But it starts again for each group, and a 1x1 filter goes to arm_nn_mat_mult_nt_t_s8,
// which without MVE crosses the whole image for every two channels.
func dspConvolution(o operands) (ahead int64, known bool) {
	c := convolutionOf(o)
	return 0, c.filterDepth == c.inChannels && !c.isSquare(1)
}

// anyDepthwise: without MVE, arm_depthwise_conv_3x3_s8, arm_depthwise_conv_s8_opt and arm_depthwise_conv_s8
// all go pixel by pixel.
func anyDepthwise(operands) (ahead int64, known bool) { return 0, true }

func mveConvolution(o operands) (ahead int64, known bool) {
	c := convolutionOf(o)
	ahead, known = mveUngrouped(c)
	return ahead, known && c.filterDepth == c.inChannels
}

// mveUngrouped: with MVE, arm_nn_mat_mult_nt_t_s8 makes four pixels at a time, and for a 1x1 filter it reads them
// straight from the input. arm_convolve_1_x_n_s8 takes its own way through a single row, which is left apart.
func mveUngrouped(c convolution) (ahead int64, known bool) {
	const pixelsAtOnce = 4
	if c.isSquare(1) {
		ahead = (pixelsAtOnce - 1) * c.outChannels
	}
	return ahead, c.height.in > 1 || c.height.filter > 1
}

// mveDepthwise: arm_depthwise_conv_wrapper_s8 runs a single channel as a convolution,
// and arm_depthwise_conv_s8_opt crosses the whole image for each block of CH_IN_BLOCK_MVE channels.
func mveDepthwise(o operands) (ahead int64, known bool) {
	const channelsInBlock = 124
	c := convolutionOf(o)
	if c.inChannels == 1 {
		return mveUngrouped(c)
	}
	return 0, c.inChannels <= channelsInBlock
}
