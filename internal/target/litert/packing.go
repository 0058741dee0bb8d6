package litert

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// The tiles of XNNPACK's kernels for AVX-512. Other processors have narrower ones, and so pad less.
const (
	floatColumns     = 32 // output channels in a tile of a float product
	narrowColumns    = 16 // the same, for a layer that has no more, and for 8-bit products
	quantisedDepth   = 8  // input channels in a tile of an 8-bit product
	productRows      = 7  // output pixels in a tile
	depthwiseColumns = 16
)

const pointerBytes = 8

func padTo(e dim.Expr, tile int64) dim.Expr { return e.CeilDiv(dim.Of(tile)).Times(tile) }

// packedWeights returns the size of the copy that XNNPACK makes of a node's filter and bias, in its kernel's layout.
func packedWeights(n *graph.Node) dim.Expr {
	filter := n.Input(1)
	if !isStored(filter) && !isUnpacked(filter) {
		return dim.Zero
	}
	switch n.Type {
	case "DEPTHWISE_CONV_2D":
		taps, direct := depthwiseTaps(n)
		if !direct { // each channel is then a product of its own
			return packedProduct(filter, dim.One, taps, dim.One).Mul(axis(n.Input(0), -1))
		}
		return padTo(axis(filter, -1), depthwiseColumns).Mul(packedChannel(filter, taps))
	case "CONV_2D", "TRANSPOSE_CONV", "Convolution2DTransposeBias":
		return packedProduct(filter, axis(filter, 0), window(n), axis(filter, -1))
	case "FULLY_CONNECTED":
		return packedProduct(filter, axis(filter, 0), dim.One, axis(filter, -1))
	case "BATCH_MATMUL":
		return packedProduct(filter, axis(output(n), -1), dim.One, axis(n.Input(0), -1)).Mul(matrices(filter))
	}
	return dim.Zero
}

func packedProduct(filter *graph.Value, channels, taps, depth dim.Expr) dim.Expr {
	columns := int64(narrowColumns)
	if !isFloat(filter) {
		depth = padTo(depth, quantisedDepth)
	} else if dim.Less(dim.Of(narrowColumns), channels) {
		columns = floatColumns
	}
	return padTo(channels, columns).Mul(packedChannel(filter, taps.Mul(depth)))
}

// packedChannel returns the size of one output channel: its weights, its bias and, if it is quantised, its scale.
func packedChannel(filter *graph.Value, weights dim.Expr) dim.Expr {
	if isFloat(filter) {
		return weights.Plus(1).Times(wordBytes)
	}
	return packedBytes(filter.Type, weights).Plus(2 * wordBytes)
}

// depthwiseTaps returns the window of the depthwise kernel that runs a node, and reports whether there is one.
func depthwiseTaps(n *graph.Node) (dim.Expr, bool) {
	oneForOne := dim.Equal(axis(n.Input(0), -1), axis(output(n), -1))
	for _, taps := range []int64{3, 4, 9, 25} {
		if oneForOne && !dim.Less(dim.Of(taps), window(n)) {
			return dim.Of(taps), true
		}
	}
	return window(n), false
}

// pointerTable returns the size of a node's indirection buffer, which points at the input pixels of each output pixel.
func pointerTable(n *graph.Node) dim.Expr {
	y := output(n)
	pixels := axis(y, 1).Mul(axis(y, 2))
	switch n.Type {
	case "CONV_2D":
		if !isPointwise(n) {
			return padTo(pixels, productRows).Mul(window(n)).Times(pointerBytes)
		}
	case "DEPTHWISE_CONV_2D":
		if _, direct := depthwiseTaps(n); direct {
			return slidingTable(n, axis(n.Input(1), 1), axis(n.Input(1), 2))
		}
		return padTo(pixels, productRows).Mul(window(n)).Times(pointerBytes)
	case "MAX_POOL_2D":
		if size := graph.Attr[[]int64](n, "kernel_shape", nil); len(size) == 2 {
			return slidingTable(n, dim.Of(max(size[0], 0)), dim.Of(max(size[1], 0)))
		}
	case "TRANSPOSE_CONV", "Convolution2DTransposeBias":
		return pixels.Mul(window(n)).Times(pointerBytes)
	case "RESIZE_BILINEAR":
		const corners, weights = 4, 2
		return pixels.Times(corners*pointerBytes + weights*wordBytes)
	}
	return dim.Zero
}

// slidingTable is pointerTable for the kernels in which neighbouring windows of a row share their columns.
func slidingTable(n *graph.Node, height, width dim.Expr) dim.Expr {
	step := width
	strides := graph.Attr[[]int64](n, "strides", nil)
	if len(strides) == 2 && allOnes(graph.Attr[[]int64](n, "dilations", nil)) {
		step = dim.Min(dim.Of(max(strides[1], 0)), width)
	}
	y := output(n)
	columns := dim.Max(axis(y, 2).Plus(-1), dim.Zero).Mul(step).Add(width)
	return axis(y, 1).Mul(columns).Mul(height).Times(pointerBytes)
}

// unpackedCopy returns the size of the copy of a weight that the delegate keeps for a node that unpacks it.
// It keeps none of float16 weights that only convolutions and dense layers read, as it widens those while packing.
func unpackedCopy(n *graph.Node, readers []*graph.Node) dim.Expr {
	weight := output(n)
	if !isUnpacked(weight) {
		return dim.Zero
	}
	if n.Type == "DENSIFY" || n.Input(0).Type != graph.Float16 {
		return bytesOf(weight)
	}
	for _, reader := range readers {
		packs := reader.Type == "CONV_2D" || reader.Type == "DEPTHWISE_CONV_2D" || reader.Type == "FULLY_CONNECTED"
		if !packs || reader.Input(0) == weight {
			return bytesOf(weight)
		}
	}
	return dim.Zero
}
