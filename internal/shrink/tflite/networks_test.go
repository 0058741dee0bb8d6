package tflite

import (
	"math"
	"math/rand/v2"
	"slices"

	lite "github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/graph/tflite/tflitetest"
)

// A builder grows a network by one layer at a time. A tensor is its index.
type builder struct {
	tflitetest.Subgraph
	*rand.Rand
	element int8
	images  []int32
}

const same, valid = int8(0), int8(1)

func newBuilder(seed uint64, element int8) *builder {
	return &builder{Rand: rand.New(rand.NewPCG(seed, 0)), element: element}
}

func (b *builder) between(least, most int32) int32 { return least + b.Int32N(most-least+1) }

func (b *builder) oneOf(choices ...int32) int32 { return choices[b.IntN(len(choices))] }

func (b *builder) shape(x int32) []int32 { return slices.Clone(b.Tensors[x].Shape) }

func (b *builder) tensor(t tflitetest.Tensor) int32 {
	b.Tensors = append(b.Tensors, t)
	return int32(len(b.Tensors) - 1)
}

// image adds an activation with a zero point of its own.
func (b *builder) image(shape ...int32) int32 {
	t := tflitetest.Tensor{Shape: shape, Type: b.element}
	if b.element != tflitetest.Float32 {
		t.Scales = []float32{1}
	}
	if b.element == tflitetest.Int8 {
		t.ZeroPoint = int64(b.between(-20, 20))
	}
	return b.tensor(t)
}

// like adds an activation that is quantized as x is.
func (b *builder) like(x int32, shape ...int32) int32 {
	t := b.Tensors[x]
	t.Shape = shape
	return b.tensor(t)
}

func (b *builder) input(shape ...int32) int32 {
	b.Inputs = append(b.Inputs, b.image(shape...))
	return b.Inputs[len(b.Inputs)-1]
}

func (b *builder) constant(element int8, shape ...int32) int32 {
	t := tflitetest.Tensor{Shape: shape, Type: element, Scales: []float32{1}}
	for range shape[0] * shape[1] * shape[2] * shape[3] {
		switch value := b.between(-3, 3); element {
		case tflitetest.Float32:
			t.Data, t.Scales = le.AppendUint32(t.Data, math.Float32bits(float32(value))), nil
		case tflitetest.Int16:
			t.Data = le.AppendUint16(t.Data, uint16(value))
		default:
			t.Data = append(t.Data, byte(value))
		}
	}
	return b.tensor(t)
}

func (b *builder) filter(shape ...int32) int32 {
	if b.element == tflitetest.Float32 {
		return b.constant(b.element, shape...)
	}
	return b.constant(tflitetest.Int8, shape...)
}

func (b *builder) ints(values ...int32) int32 { return b.tensor(tflitetest.Ints(values...)) }

// add adds an operator, whose output is given last.
func (b *builder) add(op lite.Op, options tflitetest.Table, tensors ...int32) int32 {
	b.Operators = append(b.Operators, tflitetest.Op(op.Code(), tensors...).With(options))
	return tensors[len(tensors)-1]
}

// A window is the options of a convolution or a pool, the height before the width.
type window struct {
	padding                int8
	taps, stride, dilation [2]int32
}

func square(padding int8, taps, stride int32) window {
	return window{padding, [2]int32{taps, taps}, [2]int32{stride, stride}, [2]int32{1, 1}}
}

func (b *builder) window(x, mostDilation int32) window {
	w := window{padding: int8(b.oneOf(0, 0, 1))}
	for i, size := range b.shape(x)[1:3] {
		w.taps[i], w.stride[i] = b.oneOf(1, 2, 3, 3, 3, 4, 5), b.oneOf(1, 1, 1, 1, 2, 2, 3)
		w.dilation[i] = min(b.oneOf(1, 1, 1, 2, 3), mostDilation)
		if w.padding == valid {
			w.taps[i] = min(w.taps[i], (size-1)/w.dilation[i]+1)
		}
	}
	return w
}

func (w window) output(in []int32, channels int32) []int32 {
	out := []int32{1, 0, 0, channels}
	for i, size := range in[1:3] {
		out[1+i] = (size - int32(w.padding)*(w.taps[i]-1)*w.dilation[i] + w.stride[i] - 1) / w.stride[i]
	}
	return out
}

func (b *builder) conv(x int32, w window, channels int32) int32 {
	options := tflitetest.Table{0: w.padding, 1: w.stride[1], 2: w.stride[0], 4: w.dilation[1], 5: w.dilation[0]}
	filter := b.filter(channels, w.taps[0], w.taps[1], b.shape(x)[3])
	return b.add(lite.Conv2D, options, x, filter, b.image(w.output(b.shape(x), channels)...))
}

func (b *builder) depthwise(x int32, w window) int32 {
	options := tflitetest.Table{0: w.padding, 1: w.stride[1], 2: w.stride[0], 3: int32(1), 5: w.dilation[1], 6: w.dilation[0]}
	channels := b.shape(x)[3]
	filter := b.filter(1, w.taps[0], w.taps[1], channels)
	return b.add(lite.DepthwiseConv2D, options, x, filter, b.image(w.output(b.shape(x), channels)...))
}

func (b *builder) pool(op lite.Op, x int32, w window) int32 {
	options := tflitetest.Table{0: w.padding, 1: w.stride[1], 2: w.stride[0], 3: w.taps[1], 4: w.taps[0]}
	return b.add(op, options, x, b.like(x, w.output(b.shape(x), b.shape(x)[3])...))
}

// pad adds so much above, below, left and right.
func (b *builder) pad(x int32, amounts ...int32) int32 {
	list := b.ints(slices.Concat([]int32{0, 0}, amounts, []int32{0, 0})...)
	b.Tensors[list].Shape = []int32{4, 2}
	s := b.shape(x)
	return b.add(lite.Pad, nil, x, list, b.like(x, 1, s[1]+amounts[0]+amounts[1], s[2]+amounts[2]+amounts[3], s[3]))
}

func (b *builder) sum(x, other int32) int32 {
	return b.add(lite.Add, nil, x, other, b.image(b.shape(x)...))
}

func (b *builder) transposed(x int32) int32 {
	s, stride, padding := b.shape(x), b.oneOf(1, 2, 2, 3), int8(b.oneOf(0, 1))
	taps, channels := stride+b.between(0, 2), b.between(1, 3)
	overhang := int32(padding) * (taps - stride)
	out := []int32{1, s[1]*stride + overhang, s[2]*stride + overhang, channels}
	options := tflitetest.Table{0: padding, 1: stride, 2: stride}
	return b.add(lite.TransposeConv, options, b.ints(out...), b.filter(channels, taps, taps, s[3]), x, b.image(out...))
}

func (b *builder) resize(x int32) int32 {
	s := b.shape(x)
	s[1], s[2] = s[1]*b.oneOf(1, 2, 2, 3, 4), b.between(2, 6)
	if b.element == tflitetest.Int8 && b.IntN(2) == 0 {
		return b.add(lite.ResizeBilinear, tflitetest.Table{3: b.IntN(2) == 0}, x, b.ints(s[1:3]...), b.like(x, s...))
	}
	return b.add(lite.ResizeNearestNeighbor, nil, x, b.ints(s[1:3]...), b.like(x, s...))
}

// globalPool makes one pixel of an image, in any of the ways that converters do.
func (b *builder) globalPool(x int32) int32 {
	s := b.shape(x)
	kinds := []lite.Op{lite.Mean, lite.AveragePool2D, lite.MaxPool2D, lite.ReduceMax}
	if b.element == tflitetest.Int16 {
		kinds = kinds[:3]
	}
	op, keepsAxes := kinds[b.IntN(len(kinds))], b.IntN(2) == 0
	switch {
	case op == lite.AveragePool2D || op == lite.MaxPool2D:
		whole := [2]int32{s[1], s[2]}
		return b.pool(op, x, window{int8(b.oneOf(0, 1)), whole, whole, [2]int32{1, 1}})
	case keepsAxes:
		return b.add(op, tflitetest.Table{0: true}, x, b.ints(1, 2), b.like(x, 1, 1, 1, s[3]))
	}
	return b.add(op, nil, x, b.ints(1, 2), b.like(x, 1, s[3]))
}

// layer adds a random layer, or a few, after x.
func (b *builder) layer(x int32) int32 {
	s := b.shape(x)
	isSmall := s[1] <= 16 && s[2] <= 8
	switch kind := b.IntN(16); {
	case kind == 0:
		return b.pool(lite.MaxPool2D, x, b.window(x, 1))
	case kind == 1:
		return b.pool(lite.AveragePool2D, x, b.window(x, 1))
	case kind == 2:
		return b.add(lite.Relu, nil, x, b.like(x, s...))
	case kind == 3:
		x = b.pad(x, b.between(0, 1), b.between(0, 2), b.between(0, 1), b.between(1, 2))
		return b.depthwise(x, square(valid, min(3, slices.Min(b.shape(x)[1:3])), b.between(1, 2)))
	case kind == 4: // a residual block
		return b.sum(x, b.conv(b.depthwise(b.conv(x, square(same, 1, 1), 6), square(same, b.between(2, 5), 1)), square(same, 1, 1), s[3]))
	case kind == 5: // a join with any earlier image of this shape, perhaps itself
		alike := slices.DeleteFunc(slices.Clone(b.images), func(other int32) bool { return !slices.Equal(b.shape(other), s) })
		return b.sum(x, b.oneOf(alike...))
	case kind == 6:
		return b.sum(x, b.constant(b.element, 1, b.oneOf(1, s[1]), 1, s[3]))
	case kind == 7:
		return b.sum(x, b.add(lite.Mean, tflitetest.Table{0: true}, x, b.ints(1, 2), b.image(1, 1, 1, s[3])))
	case kind == 8:
		other := b.pool(lite.MaxPool2D, x, square(same, 3, 1))
		return b.add(lite.Concatenation, tflitetest.Table{0: int32(3)}, x, other, b.like(x, 1, s[1], s[2], 2*s[3]))
	case kind == 9:
		size := []int32{1, s[1], s[2], (s[3] + 1) / 2}
		return b.add(lite.Slice, nil, x, b.ints(0, 0, 0, s[3]/2), b.ints(size...), b.like(x, size...))
	case kind == 10 && isSmall:
		return b.transposed(x)
	case kind == 11 && isSmall:
		return b.resize(x)
	case kind < 13:
		return b.depthwise(x, b.window(x, 3))
	}
	return b.conv(x, b.window(x, 3), b.between(1, 4))
}

// randomNetwork returns a file of one type, with layers of every kind on images of about the given size.
func randomNetwork(seed uint64, rows, columns int32) []byte {
	b := newBuilder(seed, []int8{tflitetest.Int8, tflitetest.Float32, tflitetest.Int16}[seed%3])
	shape := []int32{1, b.between(rows/2, rows), b.between(columns/2, columns), b.between(1, 3)}
	for range b.oneOf(1, 1, 2) {
		b.images = append(b.images, b.input(shape...))
	}
	for range b.between(2, 6) {
		x := b.images[len(b.images)-1]
		if b.IntN(5) == 0 {
			x = b.oneOf(b.images...)
		}
		b.images = append(b.images, b.layer(x))
	}
	if b.IntN(3) == 0 {
		b.images = append(b.images, b.globalPool(b.images[len(b.images)-1]))
	}
	// Whatever nothing reads is an output, and so is the odd image that is read.
	for _, x := range b.images[len(b.Inputs):] {
		isRead := slices.ContainsFunc(b.Operators, func(o tflitetest.Operator) bool { return slices.Contains(o.Inputs, x) })
		if !isRead || b.IntN(8) == 0 {
			b.Outputs = append(b.Outputs, x)
		}
	}
	return tflitetest.File(b.Subgraph)
}
