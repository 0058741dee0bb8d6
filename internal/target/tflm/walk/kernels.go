package walk

import (
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// A kernel is the loops of one operator. Its walk reports false for operands that it cannot follow.
type kernel struct {
	dataInputs int // the walk covers the reads of so many inputs, from the first
	walk       func(*run) bool
}

var (
	unary     = &kernel{1, elementByElement}
	twoInputs = &kernel{2, elementByElement}
)

// referenceKernels are those of tflite-micro's micro/kernels.
var referenceKernels = map[tflite.Op]*kernel{
	tflite.Reshape: {1, copyWhole}, tflite.Squeeze: {1, copyWhole}, tflite.ExpandDims: {1, copyWhole},

	tflite.Abs: unary, tflite.Ceil: unary, tflite.Cos: unary, tflite.Dequantize: unary, tflite.Elu: unary,
	tflite.Exp: unary, tflite.Floor: unary, tflite.HardSwish: unary, tflite.LeakyRelu: unary, tflite.Log: unary,
	tflite.Logistic: unary, tflite.Neg: unary, tflite.Quantize: unary, tflite.Relu: unary, tflite.Relu6: unary,
	tflite.Round: unary, tflite.Rsqrt: unary, tflite.Sin: unary, tflite.Sqrt: unary, tflite.Square: unary,
	tflite.Tanh: unary,

	tflite.Add: twoInputs, tflite.Div: twoInputs, tflite.FloorDiv: twoInputs, tflite.FloorMod: twoInputs,
	tflite.Maximum: twoInputs, tflite.Minimum: twoInputs, tflite.Mul: twoInputs, tflite.PRelu: twoInputs,
	tflite.SquaredDifference: twoInputs, tflite.Sub: twoInputs,

	tflite.Conv2D: {1, slide}, tflite.DepthwiseConv2D: {1, slide},
	tflite.AveragePool2D: {1, slide}, tflite.MaxPool2D: {1, slide}, tflite.L2Pool2D: {1, slide},
	tflite.ResizeBilinear: {1, resize}, tflite.ResizeNearestNeighbor: {1, resize},

	tflite.FullyConnected: {1, fullyConnected},
	tflite.Softmax:        {1, softmax},
	tflite.Pad:            {1, pad}, tflite.PadV2: {1, pad},
	tflite.Concatenation:      {math.MaxInt, concatenate},
	tflite.Slice:              {1, slice},
	tflite.StridedSlice:       {1, stridedSlice},
	tflite.Gather:             {1, gather},
	tflite.DynamicUpdateSlice: {1, copyWhole}, // and then it writes the update, which is another input
}

// copyWhole is one memcpy, which changes nothing if both its ends are the same.
func copyWhole(r *run) bool {
	count := product(dims(r.watched))
	if r.distance != 0 {
		r.write(0, count)
		r.read(r.watched, 0, count)
	}
	return count == product(dims(r.output)) && width(r.watched) == width(r.output)
}

// elementByElement reads an element of each input, and then writes one. It reads a broadcast input again and again.
func elementByElement(r *run) bool {
	in, out := dims(r.watched), dims(r.output)
	rank := max(len(in), len(out))
	in = append(slices.Repeat([]int64{1}, rank-len(in)), in...)
	out = append(slices.Repeat([]int64{1}, rank-len(out)), out...)
	for axis, size := range in {
		if size != out[axis] && size != 1 {
			return false
		}
	}
	if !r.expect(2, product(out)) {
		return true
	}
	index := make([]int64, rank)
	for at := range product(out) {
		var from int64
		for axis, size := range in {
			from = from*size + min(index[axis], size-1)
		}
		r.read(r.watched, from, 1)
		r.write(at, 1)
		advance(index, out)
	}
	return true
}

func fullyConnected(r *run) bool {
	weights := r.Input(1)
	return weights != nil && len(weights.Declared) == 2 && rowAfterRow(r, weights.Declared[1].Size)
}

func softmax(r *run) bool {
	in := dims(r.watched)
	return len(in) > 0 && slices.Equal(in, dims(r.output)) && rowAfterRow(r, in[len(in)-1])
}

// rowAfterRow makes each row of the output from the next so many elements of the input.
func rowAfterRow(r *run, inputRow int64) bool {
	out := dims(r.output)
	if len(out) == 0 || inputRow < 1 {
		return false
	}
	rows, outputRow := product(out[:len(out)-1]), out[len(out)-1]
	if r.expect(2, rows) {
		for row := range rows {
			r.write(row*outputRow, outputRow)
			r.read(r.watched, row*inputRow, inputRow)
		}
	}
	return true
}

func pad(r *run) bool { return padInPieces(r, 1) }

// padInPieces fills the output in order. It copies the input in pieces of so many elements.
func padInPieces(r *run, piece int64) bool {
	out := dims(r.output)
	paddings, ok := r.int32s(1, 2*len(out))
	if !ok || !r.expect(2, product(out)) {
		return ok
	}
	index := make([]int64, len(out))
	var next int64
	for at := range product(out) {
		inside := true
		for axis, i := range index {
			inside = inside && i >= int64(paddings[2*axis]) && i < out[axis]-int64(paddings[2*axis+1])
		}
		if inside && piece > 1 && next%piece == 0 { // a memcpy
			r.write(at, piece)
		}
		if inside {
			r.read(r.watched, next, 1)
			next++
		}
		r.write(at, 1)
		advance(index, out)
	}
	return true
}

func concatenate(r *run) bool {
	out := dims(r.output)
	axis, ok := axisOf(r.Node, len(out))
	otherRank := func(v *graph.Value) bool { return len(v.Declared) != len(out) }
	if !ok || slices.ContainsFunc(r.Inputs, otherRank) {
		return false
	}
	outer, inner := product(out[:axis]), product(out[axis+1:])
	if !r.expect(2, outer, int64(len(r.Inputs))) {
		return true
	}
	var at int64
	for k := range outer {
		for _, v := range r.Inputs {
			count := v.Declared[axis].Size * inner
			r.write(at, count)
			r.read(v, k*count, count)
			at += count
		}
	}
	return true
}

// A stride is the positions that a slice takes on one axis.
type stride struct{ start, step, count int64 }

func slice(r *run) bool {
	in := dims(r.watched)
	begin, hasBegin := r.int32s(1, len(in))
	size, hasSize := r.int32s(2, len(in))
	if !hasBegin || !hasSize {
		return false
	}
	axes := make([]stride, len(in))
	for i := range axes {
		axes[i] = stride{start: int64(begin[i]), step: 1, count: int64(size[i])}
		if size[i] == -1 {
			axes[i].count = in[i] - axes[i].start
		}
	}
	return copyStrides(r, axes)
}

func stridedSlice(r *run) bool {
	axes := stridesOf(r.Node)
	return axes != nil && copyStrides(r, axes)
}

// stridesOf returns what a STRIDED_SLICE takes on each axis, or nil if that is not known.
// It follows kernels/internal/strided_slice_logic.h. TFLite Micro heeds only these three masks.
func stridesOf(n *graph.Node) []stride {
	in := dims(n.Inputs[0])
	begin, end, steps := storedInts(n.Input(1)), storedInts(n.Input(2)), storedInts(n.Input(3))
	if len(begin) != len(in) || len(end) != len(in) || len(steps) != len(in) || slices.Contains(steps, 0) {
		return nil
	}
	axes := make([]stride, len(in))
	for i, size := range in {
		masked := func(mask string) bool { return graph.Attr(n, mask, int64(0))>>i&1 != 0 }
		step := int64(steps[i])
		least, most := int64(0), size
		start, stop := least, most
		if step < 0 {
			least, most = -1, size-1
			start, stop = most, least
		}
		position := func(given int32) int64 {
			at := int64(given)
			if at < 0 {
				at += size
			}
			return min(max(at, least), most)
		}
		if !masked("begin_mask") {
			start = position(begin[i])
		}
		if masked("shrink_axis_mask") {
			stop = start + 1
		} else if !masked("end_mask") {
			stop = position(end[i])
		}
		axes[i] = stride{start, step, int64(math.Ceil(float64(stop-start) / float64(step)))}
	}
	return axes
}

// copyStrides fills the output in order from the given positions, with one memcpy for each row that is contiguous.
func copyStrides(r *run, axes []stride) bool {
	in := dims(r.watched)
	counts := make([]int64, len(axes))
	for i, axis := range axes {
		if axis.count < 1 || axis.count > in[i] {
			return false
		}
		counts[i] = axis.count
	}
	length := int64(1)
	if last := len(axes) - 1; last >= 0 && axes[last].step == 1 {
		length, counts[last] = counts[last], 1
	}
	if !r.expect(2, product(counts)) {
		return true
	}
	index := make([]int64, len(axes))
	for piece := range product(counts) {
		var from int64
		for i, axis := range axes {
			from = from*in[i] + axis.start + index[i]*axis.step
		}
		r.write(piece*length, length)
		r.read(r.watched, from, length)
		advance(index, counts)
	}
	return true
}

// gather makes one memcpy for each index, in the order of the output.
func gather(r *run) bool {
	in := dims(r.watched)
	axis, ok := axisOf(r.Node, len(in))
	if !ok || !walkable(r.Input(indexInput)) || graph.Attr(r.Node, "batch_dims", int64(0)) != 0 {
		return false
	}
	indices, ok := r.int32s(indexInput, int(product(dims(r.Input(indexInput)))))
	outer, inner := product(in[:axis]), product(in[axis+1:])
	if !ok || !r.expect(2, outer, int64(len(indices))) {
		return ok
	}
	var at int64
	for block := range outer {
		for _, index := range indices {
			r.write(at, inner)
			r.read(r.watched, (block*in[axis]+int64(index))*inner, inner)
			at += inner
		}
	}
	return true
}

// axisOf returns the axis in a node's options, counted from the front.
func axisOf(n *graph.Node, rank int) (int, bool) {
	axis := int(graph.Attr(n, "axis", int64(0)))
	if axis < 0 {
		axis += rank
	}
	return axis, axis >= 0 && axis < rank
}
