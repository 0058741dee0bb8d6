package xnnpack

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// A tile is the block of a matrix product that a kernel computes at once. Operands are padded to whole tiles: with
// 32 columns and a depth of 2, the weights of 10 outputs by 5 inputs are stored as 32 by 6, with 32 biases.
type tile struct {
	rows    int64 // pixels
	columns int64 // output channels
	depth   int64 // input channels
}

var (
	floatTile       = tile{rows: 7, columns: 32, depth: 1}
	denseTile       = tile{rows: 5, columns: 32, depth: 2} // for float32 products with no table of pointers
	narrowTile      = tile{rows: 10, columns: 16, depth: 2}
	quantizedTile   = tile{rows: 7, columns: 16, depth: 8}
	dynamicTile     = tile{rows: 10, columns: 16, depth: 8}
	dynamicDense    = tile{rows: 5, columns: 64, depth: 4}
	subByteTile     = tile{rows: 8, columns: 16, depth: 16}
	floatDepthwise  = depthwiseKernels{channels: 16, taps: []int64{3, 4, 9, 25}}
	narrowDepthwise = depthwiseKernels{channels: 32, taps: []int64{3, 9, 25}} // for types of under 32 bits
)

// depthwiseKernels are those for one type. Each covers a window of up to so many taps.
type depthwiseKernels struct {
	channels int64
	taps     []int64
}

const (
	wordBytes       = 4 // of a float32 or an int32
	pointerBytes    = 8
	blockScaleBytes = 2
)

// isDynamic reports whether n's input is quantized while the graph runs.
func (n *node) isDynamic() bool { return n.quantizes || n.data().Dynamic }

// tile returns that of the kernel which multiplies by n's weights, for so many output channels.
func (n *node) tile(outputs dim.Expr) tile {
	switch bits := n.weights().Type.Bits(); {
	case bits < 8:
		return subByteTile
	case n.isDynamic() && n.isProduct():
		return dynamicDense
	case n.isDynamic():
		return dynamicTile
	case !n.data().isFloat():
		return quantizedTile
	case !n.isProduct() || !n.weights().isFloat() || n.data().Type != graph.Float32:
		return floatTile
	case n.Kind != BatchMatMul && prefersNarrowTile(outputs):
		return narrowTile
	}
	return denseTile
}

// prefersNarrowTile reports whether a dense layer is narrower than a tile,
// or would spend over 1% on padding that the narrow tile partly saves.
func prefersNarrowTile(outputs dim.Expr) bool {
	wide, narrow := outputs.RoundUp(denseTile.columns), outputs.RoundUp(narrowTile.columns)
	wasteful := dim.Less(narrow, wide) && dim.Less(outputs, wide.Sub(outputs).Times(100))
	return wasteful || dim.Less(outputs, dim.Of(denseTile.columns))
}

// taps returns how many pixels the filter of a convolution covers.
func (n *Node) taps() dim.Expr { return n.weights().axis(1).Mul(n.weights().axis(2)) }

// packedWeights returns the size of the copy that an operator keeps of its weights, if they are static.
func (n *node) packedWeights() dim.Expr {
	if !n.weights().Static {
		return dim.Zero
	}
	return n.packedSize()
}

// packedSize returns the size of n's weights and bias in its kernel's layout, or 0 if it multiplies by none.
func (n *node) packedSize() dim.Expr {
	w := n.weights()
	switch n.Kind {
	case Convolution, Depthwise, Deconvolution:
		if channels, taps, direct := n.depthwiseKernel(); direct {
			return n.result().axis(-1).RoundUp(channels).Mul(n.packedChannel(dim.Of(taps)))
		}
		groups, inputs, outputs := n.groups()
		biases := n.packedMatrix(outputs, dim.Zero, inputs).Mul(n.subconvolutions().Plus(-1))
		return n.packedMatrix(outputs, n.taps(), inputs).Add(biases).Mul(groups)
	case FullyConnected, BatchMatMul:
		inputs, outputs := w.axis(-1), w.axis(-2)
		if n.Transposed != (n.Kind == BatchMatMul) {
			inputs, outputs = outputs, inputs
		}
		return n.packedMatrix(outputs, dim.One, inputs).Mul(w.leading(2))
	}
	return dim.Zero
}

// groups returns how many groups a convolution has, and the input and output channels of each.
func (n *node) groups() (groups, inputs, outputs dim.Expr) {
	w := n.weights()
	if n.Kind == Depthwise {
		groups = dim.Max(n.data().axis(-1), dim.One)
		return groups, dim.One, w.axis(-1).Div(groups)
	}
	groups = dim.Of(max(n.Groups, 1))
	return groups, w.axis(-1), w.axis(0).Div(groups)
}

// subconvolutions returns into how many parts a strided deconvolution is split, or 1. Each part makes the output pixels
// of one phase of the stride, from only the taps that reach them, and has a bias of its own.
func (n *node) subconvolutions() dim.Expr {
	down, across := dim.Of(max(n.Stride[0], 1)), dim.Of(max(n.Stride[1], 1))
	covers := !dim.Less(n.weights().axis(1), down) && !dim.Less(n.weights().axis(2), across)
	if n.Kind != Deconvolution || !covers || max(n.Dilation[0], n.Dilation[1]) > 1 {
		return dim.One
	}
	return down.Mul(across)
}

// depthwiseKernel returns the tile of the kernel that runs a convolution of each channel by itself.
// If there is none, each group is a matrix product, however small.
func (n *node) depthwiseKernel() (channels, taps int64, ok bool) {
	_, inputs, outputs := n.groups()
	if n.Kind == Deconvolution || n.dense || n.isDynamic() || !dim.Equal(inputs, dim.One) || !dim.Equal(outputs, dim.One) {
		return 0, 0, false
	}
	kernels := narrowDepthwise
	if n.data().Type == graph.Float32 {
		kernels = floatDepthwise
	}
	for _, taps := range kernels.taps {
		if !dim.Less(dim.Of(taps), n.taps()) {
			return kernels.channels, taps, true
		}
	}
	return 0, 0, false
}

func (n *node) packedMatrix(outputs, taps, inputs dim.Expr) dim.Expr {
	t := n.tile(outputs)
	return outputs.RoundUp(t.columns).Mul(n.packedChannel(taps.Mul(inputs.RoundUp(t.depth))))
}

// packedChannel returns the size of one output channel that has so many weights.
func (n *node) packedChannel(count dim.Expr) dim.Expr {
	w := n.weights()
	switch {
	case w.Type.Bits() <= 0:
		return dim.Zero
	case w.isFloat() && n.data().Type == graph.Float16:
		return graph.Float16.Bytes(count.Plus(1)) // with a bias
	case w.isFloat():
		return count.Plus(1).Times(wordBytes) // float16 weights are widened
	}
	size := w.Type.Bytes(count).Plus(2 * wordBytes) // with a bias and a scale
	switch {
	case w.Block > 0: // the sum of the weights takes the place of the one scale
		return size.Add(count.CeilDiv(dim.Of(w.Block)).Times(blockScaleBytes))
	case n.isDynamic(): // the sum of the weights corrects for the input's zero point
		return size.Plus(wordBytes)
	}
	return size
}

// indirection returns the size of the table that points at the input pixels of each output pixel.
// All images of a batch share one.
func (n *node) indirection() dim.Expr {
	y := n.result()
	pixels := y.axis(1).Mul(y.axis(2))
	height, width := dim.Of(max(n.Window[0], 0)), dim.Of(max(n.Window[1], 0))
	switch n.Kind {
	case Convolution, Depthwise, Deconvolution:
		if n.dense {
			return dim.Zero
		}
		if _, _, direct := n.depthwiseKernel(); direct {
			return n.slidingRow(n.weights().axis(1), n.weights().axis(2)).Mul(y.axis(1))
		}
		return pixels.RoundUp(n.tile(y.axis(-1)).rows).Mul(n.taps()).CeilDiv(n.subconvolutions()).Times(pointerBytes)
	case MaxPool:
		return n.slidingRow(height, width).Mul(y.axis(1))
	case AveragePool: // the rows that reach no padding share one
		pointers := n.slidingRow(height, width).Mul(dim.Min(y.axis(1), height))
		if n.isPadded() { // each pixel has its own divisor
			return pointers.Add(pixels.Times(wordBytes))
		}
		return pointers
	case Unpool:
		return y.leading(1).Times(pointerBytes)
	case Resize:
		const corners, fractions = 4, 2
		return pixels.Times(corners*pointerBytes + fractions*wordBytes)
	}
	return dim.Zero
}

// isPadded reports whether a pooling's windows may reach beyond its input.
func (n *node) isPadded() bool {
	overhangs := func(axis int) bool {
		reach := n.result().axis(1 + axis).Plus(-1).Times(max(n.Stride[axis], 1)).Plus(n.Window[axis])
		return dim.Less(n.data().axis(1+axis), reach)
	}
	return n.SamePadding || overhangs(0) || overhangs(1)
}

// slidingRow returns the size of the pointers for one row of a result, in which neighbouring windows share their columns.
func (n *node) slidingRow(height, width dim.Expr) dim.Expr {
	step := width
	if n.Dilation[1] <= 1 {
		step = dim.Min(dim.Of(max(n.Stride[1], 1)), width)
	}
	columns := dim.Max(n.result().axis(2).Plus(-1), dim.Zero).Mul(step).Add(width)
	return columns.Mul(height).Times(pointerBytes)
}
