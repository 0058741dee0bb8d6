package litert

import (
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// temporaries gathers what one kernel takes besides its results: tensors in the arenas, and blocks of the heap.
type temporaries struct {
	tflite.Node
	held    *held
	threads int64
	places  []place // by value ID

	requests []request
	guessed  bool // the kernel asks for more than requests has
}

// A request is one temporary tensor, in the arena or the persistent one.
type request struct {
	what      string
	place     place
	size      dim.Expr
	untouched bool // the kernel that runs in the end has no use for it
}

func (t *temporaries) add(what string, where place, size dim.Expr) {
	t.requests = append(t.requests, request{what: what, place: where, size: size})
}

func (t *temporaries) addWords(what string, where place, count dim.Expr) {
	t.add(what, where, count.Times(wordBytes))
}

// addIfUsed adds a tensor that the kernel asks for in any case, but may never touch.
func (t *temporaries) addIfUsed(used bool, what string, size dim.Expr) {
	t.requests = append(t.requests, request{what: what, place: inArena, size: size, untouched: !used})
}

// keep counts a block of the heap that the kernel never frees.
func (t *temporaries) keep(size dim.Expr) { t.held.temporaries = t.held.temporaries.Add(size) }

// borrow counts a block of the heap that the kernel frees before it returns.
func (t *temporaries) borrow(size dim.Expr) { t.held.borrowed = dim.Max(t.held.borrowed, size) }

// guess widens the limit for a kernel whose temporaries are not modelled, but are at most a few copies of its operands.
func (t *temporaries) guess() {
	const bytesForAnElement = 16 // two doubles
	t.guessed = true
	var size dim.Expr
	for _, v := range slices.Concat(t.Inputs, t.Outputs) {
		if operand := tflite.TensorOf(v); operand.Stored() {
			size = size.Plus(operand.Weight.Bytes)
		} else {
			size = size.Add(operand.Elements().Times(bytesForAnElement))
		}
	}
	t.held.guessed = t.held.guessed.Add(size)
}

// giveUp is for a kernel whose memory has no known bound.
func (t *temporaries) giveUp() {
	t.guessed = true
	t.held.uncounted("the memory of the operator " + t.Type)
}

// Quantized products are ruy's, which first copies both operands into its tiles. So is that of CONV_3D.
const (
	ruyWidth = 16
	ruyDepth = 4
)

// multiply counts the buffers in which a kernel multiplies so many vectors by the weights of so many units.
func (t *temporaries) multiply(vectors, units, depth dim.Expr) {
	x, weights := t.In(0), t.In(1)
	if !dim.Less(dim.One, vectors) { // one vector is multiplied where it lies
		return
	}
	if isFloat(weights) && !t.Is(tflite.Conv3D) { // Eigen lays out blocks of its operands
		t.borrow(dim.Min(bytesOf(weights.Value).Times(2), dim.Of(maxBlockingBytes)))
		return
	}
	width := max(x.Type.Bits()/8, 1)
	if isHybrid(t.Node, 1) {
		width = 1
	}
	packed := func(count dim.Expr, width int64) dim.Expr {
		return count.RoundUp(ruyWidth).Mul(depth.RoundUp(ruyDepth).Times(width).Plus(wordBytes)) // each with its sum
	}
	t.held.products = append(t.held.products, packed(vectors, width).Add(packed(units, max(weights.Type.Bits()/8, 1))))
}

// widenWeights counts the copy in which a kernel gives a byte to each weight that has less.
func (t *temporaries) widenWeights() {
	if weights := t.In(1); weights.Type.Bits() < 8 {
		t.borrow(weights.Elements())
	}
}

// hasWideSums reports whether an int16 kernel sums in 64 bits. Only the reference kernel does, and it works in place.
func (t *temporaries) hasWideSums() bool {
	return t.In(0).Type == graph.Int16 && t.In(2).Type != graph.Int32
}

func convolve(t *temporaries) {
	x, filter, y := t.In(0), t.In(1), t.Out(0)
	hybrid, apart := isHybrid(t.Node, 1), groups(t.Node)
	t.widenWeights()

	// With several threads, Eigen convolves floats from a transposed copy of a filter that does not change.
	// Each thread unfolds its own patches of the image.
	steadyFilter := filter.Present() && t.places[filter.ID] != inArena && t.places[filter.ID] != onHeap
	if t.threads > 1 && x.Type == graph.Float32 && !hybrid && !isDilated(t.Node) && steadyFilter {
		t.held.threaded++
		t.add("transposed filter", persistent, bytesOf(filter.Value))
		patches := dim.Min(rows(y).Mul(patch(t.Node)).Times(wordBytes), dim.Of(threadBlockingBytes*t.threads))
		t.borrow(dim.Min(bytesOf(filter.Value).Times(2), dim.Of(maxBlockingBytes)).Add(patches))
		return
	}
	t.unfoldPatches(apart == 1 && !t.hasWideSums())
	if !hybrid {
		return
	}
	t.add("quantized input", inArena, x.Elements())
	t.addWords("scales", inArena, rows(x).Times(apart))
	t.addWords("accumulators", inArena, y.Elements())
	if filter.Scales > 1 {
		t.addWords("offsets", inArena, rows(x).Times(apart))
		t.addWords("row sums", persistent, filter.Dim(0))
	}
}

func convolve3D(t *temporaries) { t.unfoldPatches(true) }

// unfoldPatches asks for the im2col matrix, which has a row of all that the filter covers for each output pixel.
// A convolution is then one product, unless it falls back to the reference kernel.
func (t *temporaries) unfoldPatches(optimized bool) {
	x, y := t.In(0), t.Out(0)
	if optimized {
		t.multiply(rows(y), y.Dim(-1), patch(t.Node))
	}
	slides := func(w tflite.Window) bool { return w.Taps != 1 || w.Stride != 1 || w.Dilation != 1 }
	if !slices.ContainsFunc(t.Windows(), slides) {
		return
	}
	element := x.Type
	if isHybrid(t.Node, 1) {
		element = graph.Int8
	}
	t.addIfUsed(optimized, "im2col", packedBytes(element, rows(y).Mul(patch(t.Node))))
}

func convolveDepthwise(t *temporaries) {
	t.widenWeights()
	if x := t.In(0); isHybrid(t.Node, 1) {
		t.add("quantized input", inArena, x.Elements())
		t.addWords("scales", inArena, x.Dim(0))
		t.addWords("offsets", inArena, x.Dim(0))
	}
}

func convolveTransposed(t *temporaries) {
	x, filter, y := t.In(0), t.In(1), t.Out(0)
	t.keep(bytesOf(filter.Value)) // transposed
	switch {
	case isHybrid(t.Node, 1):
		t.add("quantized input", inArena, x.Elements())
		t.addWords("scales", inArena, rows(x))
		t.addWords("offsets", inArena, rows(x))
	case t.hasWideSums():
		t.keep(graph.Int64.Bytes(y.Elements()))
	default:
		// One product gives a whole patch for each input pixel, and col2im adds those up.
		t.keep(pixels(x).Mul(rows(filter)).Times(wordBytes))
		t.multiply(pixels(x), rows(filter), filter.Dim(-1))
		if !isFloat(x) {
			t.keep(y.Elements().Times(wordBytes))
		}
	}
}

func convolveTransposed3D(t *temporaries) {
	if x, filter := t.In(0), t.In(1); !isDilated(t.Node) {
		t.keep(pixels(x).Mul(rows(filter)).Times(wordBytes)) // col2im
		t.multiply(pixels(x), rows(filter), filter.Dim(-1))
	}
}

func fullyConnect(t *temporaries) {
	x, weights, y := t.In(0), t.In(1), t.Out(0)
	hybrid := isHybrid(t.Node, 1)
	if hybrid && weights.Type == graph.Int4 { // its own kernel keeps a copy in its tiles
		t.keep(bytesOf(weights.Value))
	} else {
		t.widenWeights()
	}
	if !hybrid { // a hybrid layer has kernels of its own, which pack nothing
		if wideSums := t.hasWideSums() && t.In(2).Present(); !wideSums {
			t.multiply(rows(y), weights.Dim(0), weights.Dim(-1))
		}
		return
	}
	t.add("quantized input", inArena, x.Elements())
	t.addWords("scales", inArena, rows(y))
	t.addWords("accumulators", inArena, y.Elements())
	t.addWords("offsets", inArena, rows(y))
	if weights.Type != graph.Int4 {
		t.addWords("row sums", persistent, weights.Dim(0))
	}
	// Narrower weights are padded to the tiles of their kernel, and sparse ones get a ledger. Neither comes to much.
	t.guessed = weights.Type.Bits() < 8 || weights.Sparse
}

// multiplyMatrices asks for room to transpose both operands, although it wants only the right one transposed.
func multiplyMatrices(t *temporaries) {
	a, b, y := t.In(0), t.In(1), t.Out(0)
	height, width := y.Dim(-2), y.Dim(-1)
	t.addIfUsed(t.Flag("transA"), "transposed left operand", bytesOf(a.Value))
	if b.Stored() {
		t.add("transposed right operand", persistent, bytesOf(b.Value))
	} else {
		t.addIfUsed(!t.Flag("transB"), "transposed right operand", bytesOf(b.Value))
	}
	if !isHybrid(t.Node, 1) {
		return
	}
	t.add("quantized input", inArena, a.Elements())
	t.addWords("scales", inArena, matrices(a).Mul(height))
	t.addWords("accumulators", inArena, height.Mul(width))
	t.addWords("offsets", inArena, matrices(a).Mul(height))
	t.addWords("row sums", persistent, matrices(b).Mul(width))
}

func addMany(t *temporaries) {
	threads := min(max(int64(len(t.Inputs))/2, 1), t.threads)
	t.add("partial sums", inArena, bytesOf(t.In(0).Value).Times(threads))
}

func reduce(t *temporaries) {
	x, axes := t.In(0), t.In(1)
	rank := dim.Of(int64(x.Rank()))
	t.addWords("index", inArena, rank)
	t.addWords("axes", inArena, axes.Elements())
	if x.Present() && t.places[x.ID].knownEarly() {
		t.addWords("sizes", inArena, rank)
	}
}

// accumulate is reduce for the operators that keep a sum or product for each result.
func accumulate(t *temporaries) {
	reduce(t)
	count := t.Out(0).Elements()
	if x := t.In(0).Type; x == graph.Int32 || x == graph.Int64 {
		t.add("accumulators", inArena, graph.Int64.Bytes(count))
	} else {
		t.addWords("accumulators", inArena, count)
	}
}

// transform asks for the tables of a real FFT, and for one of its slices in doubles.
func transform(t *temporaries) {
	lengths, _ := t.In(1).Ints()
	if len(lengths) != 2 || min(lengths[0], lengths[1]) < 1 || t.In(1).Type != graph.Int32 {
		t.guess()
		return
	}
	height, width := lengths[0], lengths[1]
	longest := max(height, width/2)
	t.addWords("bit reversal", inArena, dim.Of(2+int64(math.Sqrt(float64(longest)))))
	t.add("sines and cosines", inArena, graph.Float64.Bytes(dim.Of(longest/2+width/4)))
	t.add("rows", inArena, graph.Int64.Bytes(dim.Of(height)))
	t.add("slice", inArena, graph.Float64.Bytes(dim.Of(height).Times(width+2)))
}

func decodeBoxes(t *temporaries) {
	const corners = 4
	boxes, scores := t.In(0), t.In(1)
	t.addWords("decoded boxes", inArena, boxes.Dim(1).Times(corners))
	t.addWords("scores", inArena, scores.Dim(1).Mul(scores.Dim(2)))
	t.borrow(scores.Elements().Times(wordBytes)) // the classes of each box, sorted
	t.guessed = true                             // no recorded test vouches for these
}
