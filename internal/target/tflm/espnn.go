package tflm

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/sat"
)

// espLibrary is ESP-NN on the ESP32-S3, as esp-tflite-micro calls it. Each function names the library's own.
var espLibrary = &library{
	name:       "esp-nn",
	isEstimate: true,
	title:      "ESP-NN for the ESP32-S3",
	kernels: map[tflite.Op]kernel{
		tflite.Conv2D:          {data: structure{80, 60}, scratch: espScratch(espConv), keeps: perChannel(0)},
		tflite.DepthwiseConv2D: {data: structure{80, 60}, scratch: espScratch(espDepthwise), keeps: perChannel(3)},
		tflite.Softmax:         {data: structure{88, 64}, scratch: espSoftmaxScratch, keeps: softmaxTables},
	},
	checks: map[tflite.Op][]check{tflite.Conv2D: {ungrouped}, tflite.DepthwiseConv2D: {ifType(tI8, padsEvenly)}},
}

func ungrouped(o operands) string {
	if o.In(0).Type == graph.Int8 && o.In(0).Dim(3) != o.In(1).Dim(3) {
		return "is a grouped convolution, which ESP-NN lacks"
	}
	return ""
}

// padsEvenly is for esp_nn_depthwise_conv_s8_esp32s3, which has fast routines for a 3×3 filter that is padded before
// both axes or neither. Otherwise it makes its output in the scratch, where its size function has left no room.
func padsEvenly(o operands) string {
	c := convolutionOf(o)
	isFast := c.isSquare(3) && !c.isDilated() && c.inChannels == c.outChannels && c.inChannels%espVector == 0
	if isFast && c.height.pad != c.width.pad {
		return "is padded before only one axis, for which ESP-NN writes past its scratch"
	}
	return ""
}

// espVector is the size of the ESP32-S3's vector registers.
const espVector = 16

// espScratch asks for what the reference kernel does, and then for the library's buffer.
func espScratch(size func(convolution) dim.Expr) demand {
	return func(o operands) sizes {
		if o.In(0).Type != graph.Int8 {
			return nil
		}
		return append(unpackedFilter(o), size(convolutionOf(o)))
	}
}

// espSoftmaxScratch is a word for each index of axis 1, whichever axis is the last.
func espSoftmaxScratch(o operands) sizes {
	if o.In(0).Type != graph.Int8 || o.Out(0).Type != graph.Int8 {
		return nil
	}
	return unlessEmpty(o.In(0).Dim(1).Times(wordBytes))
}

// overhang returns how far ESP-NN reckons that the windows reach past the input.
func (e extent) overhang() int64 { return e.out*e.stride + e.filter - 1 - e.in }

// image returns the size of the input with so many more rows and columns, and so many channels.
func (c convolution) image(rows, columns, channels int64) dim.Expr {
	return product(max(c.height.in+rows, 0), max(c.width.in+columns, 0), channels)
}

// espConv is esp_nn_get_conv_scratch_size_esp32s3.
func espConv(c convolution) dim.Expr {
	const slack = 64 // for alignment
	row := c.width.filter * c.inChannels
	window := product(c.height.filter, row)
	switch {
	case c.isSquare(1) && !c.isPadded() && !c.isStrided():
		return espPointwise(c).Plus(slack)
	case row < espVector && !dim.Less(window, dim.Of(espVector)):
		// Short rows are gathered into one column, and each filter is copied beside it.
		columns := window.RoundUp(espVector).Times(c.outChannels + 1)
		return columns.Plus(c.outChannels*wordBytes + 2*espVector + slack)
	}
	filters := product(c.taps(), sat.RoundUp(c.inChannels, espVector), c.outChannels)
	alignedFilters := product(sat.RoundUp(row, espVector), c.height.filter, c.outChannels)
	size := filters.Add(alignedFilters).Plus(c.outChannels*wordBytes + slack)
	if c.isPadded() {
		size = size.Add(c.image(2*c.height.pad, 2*c.width.pad, c.inChannels))
	}
	below, right := max(c.height.overhang(), 0), max(c.width.overhang(), 0)
	if below > 0 || right > 0 {
		size = size.Add(c.image(below, right, c.inChannels))
	}
	return size
}

// espPointwise is the part for 1×1 filters, which works on eight channels of eight pixels at a time.
func espPointwise(c convolution) dim.Expr {
	const block = 8
	channels := sat.RoundUp(c.inChannels, block)
	size := product(channels, c.outChannels)
	if channels != c.inChannels {
		size = size.Add(c.image(0, 0, channels))
	}
	if c.height.in*c.width.in >= block {
		size = size.Plus(2 * block * channels)
	}
	return size
}

// espDepthwise is esp_nn_get_depthwise_conv_scratch_size_esp32s3.
func espDepthwise(c convolution) dim.Expr {
	const slack, mostWidened = 32, 48 << 10
	multiplier := c.outChannels / max(c.inChannels, 1)
	filter := product(c.taps(), c.outChannels)
	widened := filter.Add(c.image(0, 0, c.inChannels)).Times(2) // both, as int16
	inBlocks := multiplier == 1 && c.inChannels%8 == 0
	switch {
	case inBlocks && c.isSquare(3) && c.inChannels%espVector == 0:
		return filter.Add(espPaddedInput(c)).Plus(espVector)
	case inBlocks && c.isSquare(3) && c.inChannels > 8:
		return espPaddedChannels3x3(c)
	case inBlocks && !c.isSquare(3) && dim.Less(dim.Of(mostWidened), widened):
		strip := product(c.height.filter, c.width.in, c.inChannels)
		return filter.Add(strip).Times(2).Plus(slack)
	case inBlocks || multiplier%4 == 0:
		return widened.Plus(slack)
	case multiplier == 1 && c.inChannels > 3:
		return espPaddedChannels(c)
	}
	return dim.Of(slack)
}

// espPaddedInput is the copy of the input for a 3×3 filter: all of it, or three rows if it is large.
func espPaddedInput(c convolution) dim.Expr {
	const mostWhole = 40 << 10
	rows, columns := c.height.overhang(), c.width.overhang()
	if c.isPadded() {
		rows, columns = 2*c.height.pad, 2*c.width.pad
	}
	if rows == 0 && columns == 0 {
		return dim.Zero
	}
	whole := c.image(rows, columns, c.inChannels)
	if dim.Less(dim.Of(mostWhole), whole) {
		return product(c.height.filter, c.width.in+columns, c.inChannels)
	}
	return whole
}

// espPaddedChannels3x3 is the filter, the padded input and the output, each with whole vectors of channels.
func espPaddedChannels3x3(c convolution) dim.Expr {
	const slack = 64
	channels := sat.RoundUp(c.inChannels, espVector)
	rows := 2*c.height.pad + max(c.height.overhang(), 0)
	columns := 2*c.width.pad + max(c.width.overhang(), 0)
	output := product(c.height.out, c.width.out, channels)
	return c.image(rows, columns, channels).Add(output).Plus(c.taps()*channels + slack)
}

// espPaddedChannels is the filter and input as int16, the output, and three tables, with channels in eights.
func espPaddedChannels(c convolution) dim.Expr {
	channels := sat.RoundUp(c.inChannels, 8)
	widened := product(c.taps(), channels).Add(c.image(0, 0, channels)).Times(2)
	output := product(c.height.out, c.width.out, channels).RoundUp(espVector)
	return widened.Add(output).Plus(3*channels*wordBytes + espVector)
}
