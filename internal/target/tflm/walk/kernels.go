package walk

import (
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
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

var kernels = map[string]*kernel{
	"RESHAPE": {1, copyWhole}, "SQUEEZE": {1, copyWhole}, "EXPAND_DIMS": {1, copyWhole},

	"ABS": unary, "CEIL": unary, "COS": unary, "DEQUANTIZE": unary, "ELU": unary, "EXP": unary, "FLOOR": unary,
	"HARD_SWISH": unary, "LEAKY_RELU": unary, "LOG": unary, "LOGISTIC": unary, "NEG": unary, "QUANTIZE": unary,
	"RELU": unary, "RELU6": unary, "ROUND": unary, "RSQRT": unary, "SIN": unary, "SQRT": unary, "SQUARE": unary,
	"TANH": unary,

	"ADD": twoInputs, "DIV": twoInputs, "FLOOR_DIV": twoInputs, "FLOOR_MOD": twoInputs, "MAXIMUM": twoInputs,
	"MINIMUM": twoInputs, "MUL": twoInputs, "PRELU": twoInputs, "SQUARED_DIFFERENCE": twoInputs, "SUB": twoInputs,

	"CONV_2D": {1, convolve}, "DEPTHWISE_CONV_2D": {1, convolve},
	"AVERAGE_POOL_2D": {1, pool}, "MAX_POOL_2D": {1, pool}, "L2_POOL_2D": {1, pool},
	"RESIZE_BILINEAR": {1, resizeBilinear}, "RESIZE_NEAREST_NEIGHBOR": {1, resizeNearest},

	"FULLY_CONNECTED": {1, fullyConnected},
	"SOFTMAX":         {1, softmax},
	"PAD":             {1, pad}, "PADV2": {1, pad},
	"CONCATENATION": {math.MaxInt, concatenate},
	"SLICE":         {1, slice},
	"STRIDED_SLICE": {1, stridedSlice},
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

func pad(r *run) bool {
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
	axis := int(graph.Attr(r.Node, "axis", int64(0)))
	if axis < 0 {
		axis += len(out)
	}
	otherRank := func(v *graph.Value) bool { return len(v.Declared) != len(out) }
	if axis < 0 || axis >= len(out) || slices.ContainsFunc(r.Inputs, otherRank) {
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
	return gather(r, axes)
}

// stridedSlice follows kernels/internal/strided_slice_logic.h. TFLite Micro heeds only these three masks.
func stridedSlice(r *run) bool {
	in := dims(r.watched)
	begin, hasBegin := r.int32s(1, len(in))
	end, hasEnd := r.int32s(2, len(in))
	steps, hasSteps := r.int32s(3, len(in))
	if !hasBegin || !hasEnd || !hasSteps || slices.Contains(steps, 0) {
		return false
	}
	axes := make([]stride, len(in))
	for i, size := range in {
		masked := func(mask string) bool { return graph.Attr(r.Node, mask, int64(0))>>i&1 != 0 }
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
	return gather(r, axes)
}

// gather fills the output in order from the given positions, with one memcpy for each row that is contiguous.
func gather(r *run, axes []stride) bool {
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
