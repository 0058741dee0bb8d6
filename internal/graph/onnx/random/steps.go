package random

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx/onnxtest"
)

// A step adds the nodes that make a tensor from x. One that does not suit x falls back on another.
type step func(b *builder, x tensor) tensor

var (
	fixedSteps = []step{unary, unary, binary, binary, centre, transpose, concat, split, slice, pad, matMul, convolve}
	viewSteps  = []step{identity, flatten, unsqueeze, squeeze, ravel, reshapeToRows, reshapeBackwards}
	dataSteps  = []step{compress, compress, nonZero, unique, sliceByData, topByData, squeezeAll, throughStrings}
)

func unary(b *builder, x tensor) tensor {
	return tensor{b.node(pick(b, "Relu", "Neg", "Tanh", "Sin", "Softmax"), x.name), x.shape}
}

func binary(b *builder, x tensor) tensor {
	return tensor{b.node(pick(b, "Add", "Sub", "Mul", "Max"), list(x.name, b.like(x).name)), x.shape}
}

// centre broadcasts a sum over one axis back onto x.
func centre(b *builder, x tensor) tensor {
	sum := b.node("ReduceSum", list(x.name, b.ints(int64(b.axis(x)))))
	return tensor{b.node("Sub", pick(b, list(x.name, sum), list(sum, x.name))), x.shape}
}

func transpose(b *builder, x tensor) tensor {
	var order, shape []int64
	for _, axis := range b.Perm(len(x.shape)) {
		order = append(order, int64(axis))
		shape = append(shape, x.shape[axis])
	}
	return tensor{b.node("Transpose", x.name, "perm", order), shape}
}

func concat(b *builder, x tensor) tensor {
	axis := b.axis(x)
	name := b.node("Concat", list(x.name, b.like(x).name), "axis", axis)
	return tensor{name, x.with(axis, b.derive(2*x.shape[axis], x.shape[axis]))}
}

func split(b *builder, x tensor) tensor {
	axis := b.axis(x)
	size := x.shape[axis]
	if size < 2 {
		return unary(b, x)
	}
	cut := 1 + b.Int64N(size-1)
	first := tensor{b.name(), x.with(axis, cut)}
	second := tensor{b.name(), x.with(axis, size-cut)}
	inputs := list(x.name, b.ints(cut, size-cut))
	b.parts = append(b.parts, onnxtest.Node("Split", inputs, list(first.name, second.name), "axis", axis))
	b.pool = append(b.pool, first)
	return second
}

// slice takes every element or every other, from one end of an axis or from its second element.
func slice(b *builder, x tensor) tensor {
	const far = 9999
	axis := b.axis(x)
	size := x.shape[axis]
	skip := b.Int64N(2)
	stride := 1 + b.Int64N(2)
	if size == 1 {
		skip = 0
	}
	length := b.derive((size-skip+stride-1)/stride, size)
	start := skip
	end := int64(far)
	if b.IntN(2) == 0 {
		start = -1 - skip
		end = -far
		stride = -stride
	}
	inputs := list(x.name, b.ints(start), b.ints(end), b.ints(int64(axis)), b.ints(stride))
	return tensor{b.node("Slice", inputs), x.with(axis, length)}
}

func pad(b *builder, x tensor) tensor {
	axis := b.axis(x)
	before, after := b.Int64N(3), b.Int64N(3)
	name := b.node("Pad", list(x.name, b.ints(before, after), "_", b.ints(int64(axis))))
	return tensor{name, x.with(axis, b.derive(x.shape[axis]+before+after, x.shape[axis]))}
}

// matMul may add a bias and an activation, which runtimes fuse.
func matMul(b *builder, x tensor) tensor {
	last := len(x.shape) - 1
	if x.shape[last] < 0 {
		return unary(b, x)
	}
	width := 1 + b.Int64N(8)
	name := b.node("MatMul", list(x.name, b.weights(x.shape[last], width)))
	if b.IntN(2) == 0 {
		name = b.node("Relu", b.node("Add", list(name, b.weights(width))))
	}
	return tensor{name, x.with(last, width)}
}

// convolve keeps the spatial sizes, and may add its input back as a residual block does.
func convolve(b *builder, x tensor) tensor {
	spatial := len(x.shape) - 2
	if spatial < 1 || spatial > 2 || slices.Min(x.shape[1:]) < 0 {
		return unary(b, x)
	}
	channels := pick(b, x.shape[1], 8)
	filter := b.weights(append([]int64{channels, x.shape[1]}, slices.Repeat([]int64{3}, spatial)...)...)
	y := tensor{b.node("Conv", list(x.name, filter), "pads", slices.Repeat([]int64{1}, 2*spatial)), x.with(1, channels)}
	if channels == x.shape[1] {
		y.name = b.node("Relu", b.node("Add", list(y.name, b.like(x).name)))
	}
	return y
}

func identity(b *builder, x tensor) tensor {
	return tensor{b.node(pick(b, "Identity", "Dropout"), x.name), x.shape}
}

func flatten(b *builder, x tensor) tensor {
	axis := b.axis(x)
	shape := []int64{b.product(x.shape[:axis]), b.product(x.shape[axis:])}
	return tensor{b.node("Flatten", x.name, "axis", axis), shape}
}

func unsqueeze(b *builder, x tensor) tensor {
	axis := b.IntN(len(x.shape) + 1)
	return tensor{b.node("Unsqueeze", list(x.name, b.ints(int64(axis)))), slices.Insert(slices.Clone(x.shape), axis, 1)}
}

func squeeze(b *builder, x tensor) tensor {
	axis := slices.Index(x.shape, 1)
	if axis < 0 {
		return unsqueeze(b, x)
	}
	shape := slices.Concat(x.shape[:axis], x.shape[axis+1:])
	return tensor{b.node("Squeeze", list(x.name, b.ints(int64(axis)))), shape}
}

func ravel(b *builder, x tensor) tensor {
	return tensor{b.node("Reshape", list(x.name, b.ints(-1))), []int64{b.product(x.shape)}}
}

// reshapeToRows makes a matrix with as many rows as one axis is long, and leaves the columns to the runtime.
func reshapeToRows(b *builder, x tensor) tensor {
	axis := b.axis(x)
	rows := b.node("Shape", x.name, "start", axis, "end", axis+1)
	sizes := b.node("Concat", list(rows, b.ints(-1)), "axis", 0)
	return tensor{b.node("Reshape", list(x.name, sizes)), []int64{x.shape[axis], b.product(x.with(axis, 1))}}
}

func reshapeBackwards(b *builder, x tensor) tensor {
	var order, shape []int64
	for axis, size := range slices.Backward(x.shape) {
		order = append(order, int64(axis))
		shape = append(shape, size)
	}
	sizes := b.node("Gather", list(b.node("Shape", x.name), b.ints(order...)))
	return tensor{b.node("Reshape", list(x.name, sizes), "allowzero", 1), shape}
}

// mask adds the nodes that give a condition for each place along an axis.
func (b *builder) mask(x tensor, axis int) string {
	var others []int64
	for i := range x.shape {
		if i != axis {
			others = append(others, int64(i))
		}
	}
	sums := x.name
	if others != nil {
		sums = b.node("ReduceSum", list(x.name, b.ints(others...)), "keepdims", 0)
	}
	return b.node("Greater", list(sums, b.weights()))
}

// chosen adds the nodes that count the true places in a mask, as a list of one.
func (b *builder) chosen(mask string) string {
	return b.node("Shape", b.node("NonZero", mask), "start", 1)
}

func compress(b *builder, x tensor) tensor {
	axis := b.axis(x)
	return tensor{b.node("Compress", list(x.name, b.mask(x, axis)), "axis", axis), x.with(axis, b.unknown())}
}

// nonZero gathers by the indices of a mask, as boolean indexing is exported.
func nonZero(b *builder, x tensor) tensor {
	axis := b.axis(x)
	indices := b.node("Squeeze", list(b.node("NonZero", b.mask(x, axis)), b.ints(0)))
	return tensor{b.node("Gather", list(x.name, indices), "axis", axis), x.with(axis, b.unknown())}
}

func unique(b *builder, x tensor) tensor {
	return tensor{b.node("Unique", b.node("Round", x.name)), []int64{b.unknown()}}
}

// sliceByData goes up to a count that data decides, or down to it from the end.
func sliceByData(b *builder, x tensor) tensor {
	axis := b.axis(x)
	start, stride := int64(0), int64(1)
	if b.IntN(2) == 0 {
		start, stride = -1, -1
	}
	inputs := list(x.name, b.ints(start), b.chosen(b.mask(x, axis)), b.ints(int64(axis)), b.ints(stride))
	return tensor{b.node("Slice", inputs), x.with(axis, b.unknown())}
}

func topByData(b *builder, x tensor) tensor {
	axis := b.axis(x)
	y := tensor{b.name(), x.with(axis, b.unknown())}
	inputs := list(x.name, b.chosen(b.mask(x, axis)))
	b.parts = append(b.parts, onnxtest.Node("TopK", inputs, list(y.name, b.name()), "axis", axis))
	return y
}

// squeezeAll gives the shape of a tensor whose rank may depend on data.
func squeezeAll(b *builder, x tensor) tensor {
	shape := b.node("Shape", b.node("Squeeze", x.name))
	return tensor{b.node("Cast", shape, "to", graph.Float32), []int64{b.unknown()}}
}

func throughStrings(b *builder, x tensor) tensor {
	text := b.node("Identity", b.node("Cast", x.name, "to", graph.String))
	return tensor{b.node("Cast", text, "to", graph.Float32), x.shape}
}
