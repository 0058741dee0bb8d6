package walk

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// libraries holds the kernels that each library puts in place of the reference ones, by the library's name
// in the settings.
var libraries = map[string]map[tflite.Op]*replacement{
	"reference":    {},
	"cmsis-nn":     cmsis(dspConvolution, slide),
	"cmsis-nn-mve": cmsis(heliumConvolution, heliumDepthwise),
	// The files of micro/kernels/esp_nn in esp-tflite-micro. A sum of int32 calls the reference loop.
	"esp-nn": {
		tflite.Add:    {reference: []graph.DType{graph.Int32}},
		tflite.Conv2D: {}, tflite.DepthwiseConv2D: {}, tflite.FullyConnected: {}, tflite.Mul: {},
		tflite.AveragePool2D: {}, tflite.MaxPool2D: {}, tflite.Softmax: {},
	},
}

// A replacement is a library's own kernel for an operator. Its order is not known for any other type than these.
type replacement struct {
	reference []graph.DType // the types that it hands to the reference loops
	int8      *kernel       // its loops for int8, if they are known
}

// kernelFor returns the loops that run for a node under a library, or nil if they are not known.
func kernelFor(n *graph.Node, library string) *kernel {
	replacements, known := libraries[library]
	if !known || n.Input(0) == nil {
		return nil
	}
	own := replacements[operator(n)]
	switch dtype := n.Input(0).Type; {
	case own == nil, slices.Contains(own.reference, dtype):
		return referenceKernels[operator(n)]
	case dtype == graph.Int8:
		return own.int8
	}
	return nil
}

// cmsis returns the kernels of micro/kernels/cmsis_nn. The functions that are named below are in
// the files of their names, at commit 99f736a6 of CMSIS-NN.
func cmsis(convolution, depthwise func(*run) bool) map[tflite.Op]*replacement {
	floats := []graph.DType{graph.Float32}
	withInt8Filter := func(walk func(*run) bool) *kernel { // int4 filters have routines of their own
		return &kernel{1, func(r *run) bool { return isImage(r.Input(1)) && r.Input(1).Type == graph.Int8 && walk(r) }}
	}
	return map[tflite.Op]*replacement{
		tflite.Conv2D:          {floats, withInt8Filter(convolution)},
		tflite.DepthwiseConv2D: {floats, withInt8Filter(depthwise)},
		// arm_elementwise_add_s8 and arm_elementwise_mul_s8 load a few elements before they store the same few,
		// so they read each no later than the reference loop does.
		tflite.Add: {[]graph.DType{graph.Float32, graph.Int32}, twoInputs},
		tflite.Mul: {floats, twoInputs},
		// arm_avgpool_s8 and arm_max_pool_s8 finish one pixel before the next.
		tflite.AveragePool2D: {floats, &kernel{1, slide}},
		tflite.MaxPool2D:     {floats, &kernel{1, slide}},
		tflite.Pad:           {floats, &kernel{1, cmsisPad}},
		tflite.PadV2:         {floats, &kernel{1, cmsisPad}},

		tflite.FullyConnected: {reference: floats},
		tflite.Softmax:        {reference: floats},
		tflite.Maximum:        {},
		tflite.Minimum:        {},
	}
}

// cmsisPad follows arm_pad_s8, which copies a row at once, or a pixel if the channels are padded too.
func cmsisPad(r *run) bool {
	if !isImage(r.watched) || !isImage(r.output) {
		return false
	}
	in := dims(r.watched)
	if in[3] != dims(r.output)[3] {
		return padInPieces(r, in[3])
	}
	return padInPieces(r, in[2]*in[3])
}

// A route is the function to which arm_convolve_wrapper_s8 hands a convolution.
type route int

const (
	general   route = iota // arm_convolve_s8
	pointwise              // arm_convolve_1x1_s8_fast, or with strides arm_convolve_1x1_s8
	oneRow                 // arm_convolve_1_x_n_s8
)

// routeOf follows arm_nn_is_convolve_1x1 and arm_nn_is_convolve_1_x_n, for a convolution in one group.
func routeOf(r *run) route {
	in, filter := dims(r.watched), filterOf(r.Node)
	strides := graph.Attr(r.Node, "strides", []int64{1, 1})
	dilations := graph.Attr(r.Node, "dilations", []int64{1, 1})
	switch {
	case filter[0] == 1 && filter[1] == 1 && dilations[0] == 1 && dilations[1] == 1:
		return pointwise
	case in[1] == 1 && filter[0] == 1 && dilations[1] == 1 && strides[1]*in[3]%4 == 0:
		return oneRow
	}
	return general
}

// wholeOutput is the grouping of a kernel that crosses all the pixels more than once.
func wholeOutput(r *run) grouping {
	pixels := product(dims(r.output)[:3])
	return grouping{pixels, pixels}
}

// pointwiseSpan returns the pixels of one call of arm_nn_mat_mult_nt_t_s8: all of them, or with strides a row.
func pointwiseSpan(r *run) int64 {
	if slices.Max(graph.Attr(r.Node, "strides", []int64{1})) > 1 {
		return dims(r.output)[2]
	}
	return wholeOutput(r).span
}

// isWindowed reports whether the node's operands and options are those of a convolution.
func isWindowed(r *run) bool {
	_, ok := windowSampling(r.Node, r.watched, r.output)
	return ok
}

func isGrouped(r *run) bool { return dims(r.Input(1))[3] != dims(r.watched)[3] }

// dspConvolution is the library without Helium, with or without the DSP instructions.
func dspConvolution(r *run) bool {
	switch {
	case !isWindowed(r):
		return false
	case isGrouped(r): // arm_convolve_s8 starts again for each group
		return slideInGroups(r, wholeOutput(r))
	case routeOf(r) == pointwise: // arm_nn_mat_mult_nt_t_s8 crosses its pixels for every two channels
		return slideInGroups(r, grouping{pointwiseSpan(r), pointwiseSpan(r)})
	}
	// arm_convolve_s8, which also gets the single rows, copies a pixel's window to scratch before it writes that pixel.
	return slide(r)
}

func heliumConvolution(r *run) bool {
	switch {
	case !isWindowed(r):
		return false
	case isGrouped(r):
		return slideInGroups(r, wholeOutput(r))
	}
	return heliumUngrouped(r)
}

func heliumUngrouped(r *run) bool {
	switch routeOf(r) {
	case pointwise: // arm_nn_mat_mult_nt_t_s8 makes four pixels together, straight from the input
		return slideInGroups(r, grouping{pointwiseSpan(r), 4})
	case oneRow:
		return false
	}
	return slide(r)
}

// heliumDepthwise follows arm_depthwise_conv_wrapper_s8.
func heliumDepthwise(r *run) bool {
	const channelsInBlock = 124 // CH_IN_BLOCK_MVE
	if !isWindowed(r) {
		return false
	}
	switch channels := dims(r.watched)[3]; {
	case channels == 1: // it may run as a convolution, which is the stricter
		return heliumUngrouped(r)
	case channels > channelsInBlock: // arm_depthwise_conv_s8_opt crosses the image for each block
		return slideInGroups(r, wholeOutput(r))
	}
	return slide(r)
}
