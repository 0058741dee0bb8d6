package litert_test

import (
	"encoding/binary"
	"slices"

	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
)

// An operator is a builtin's number in the schema, and that of its options in their union.
type operator struct {
	code    int32
	options int8
}

var (
	opAdd, opSub, opMul, opDiv = operator{0, 11}, operator{41, 28}, operator{18, 21}, operator{42, 29}
	opRelu, opTanh, opSoftmax  = operator{19, 0}, operator{28, 0}, operator{25, 9}
	opConv, opDepthwise        = operator{3, 1}, operator{4, 2}
	opTransposeConv, opDense   = operator{67, 49}, operator{9, 8}
	opMaxPool, opL2Norm        = operator{17, 5}, operator{11, 12}
	opReshape, opConcat, opPad = operator{22, 0}, operator{2, 10}, operator{34, 0}
	opMean, opSum, opReduceMax = operator{40, 27}, operator{74, 27}, operator{82, 27}
	opSplit, opAddN, opMatMul  = operator{49, 35}, operator{106, 0}, operator{126, 101}
	opDequantize, opShape      = operator{6, 0}, operator{77, 55}
	opResize, opSVDF, opLSTM   = operator{23, 15}, operator{27, 6}, operator{44, 71}
	opUpdateSlice, opTile      = operator{151, 0}, operator{69, 0}
	opConv3D                   = operator{132, 106}
)

const (
	float16Type = 1
	absent      = -1
)

// The paddings of a window.
const (
	same int8 = iota
	valid
)

// A builder makes a subgraph that the real interpreter can run. Tensors are known by their indices.
type builder struct{ tt.Subgraph }

func (b *builder) add(t tt.Tensor) int32 {
	b.Tensors = append(b.Tensors, t)
	return int32(len(b.Tensors) - 1)
}

func (b *builder) input(shape ...int32) int32 { return b.inputOf(tt.Floats(shape...)) }

func (b *builder) inputOf(t tt.Tensor) int32 {
	b.Inputs = append(b.Inputs, b.add(t))
	return b.Inputs[len(b.Inputs)-1]
}

func (b *builder) output(tensors ...int32) { b.Outputs = append(b.Outputs, tensors...) }

func (b *builder) shape(x int32) []int32 { return slices.Clone(b.Tensors[x].Shape) }

func count(shape []int32) int32 {
	n := int32(1)
	for _, size := range shape {
		n *= size
	}
	return n
}

// weights adds a constant of zeros. An int8 one has one scale.
func (b *builder) weights(dtype int8, shape ...int32) int32 {
	width := map[int8]int32{tt.Float32: 4, tt.Int32: 4, float16Type: 2, tt.Int8: 1}[dtype]
	t := tt.Tensor{Shape: shape, Type: dtype, Data: make([]byte, count(shape)*width)}
	if dtype == tt.Int8 {
		t.Scales = []float32{0.5}
	}
	if dtype == float16Type {
		return b.op(opDequantize, nil, shape, b.add(t))
	}
	return b.add(t)
}

// perChannel gives each slice of a constant along an axis a scale of its own.
func (b *builder) perChannel(x, axis int32) int32 {
	t := &b.Tensors[x]
	t.Axis = axis
	t.Scales = nil
	for i := range t.Shape[axis] {
		t.Scales = append(t.Scales, 1/float32(i+1))
	}
	return x
}

func (b *builder) ints(values ...int32) int32 { return b.add(tt.Ints(values...)) }

func (b *builder) state(shape ...int32) int32 { return b.add(tt.Tensor{Shape: shape, Variable: true}) }

// op adds an operator with one float result.
func (b *builder) op(o operator, options tt.Table, shape []int32, inputs ...int32) int32 {
	y := b.add(tt.Floats(shape...))
	b.Operators = append(b.Operators, tt.Operator{
		Code: o.code, OptionsType: o.options, Options: options, Inputs: inputs, Outputs: []int32{y},
	})
	return y
}

// each adds an operator whose result has the shape of its first input.
func (b *builder) each(o operator, inputs ...int32) int32 {
	options := tt.Table{}
	if o == opSoftmax {
		options[0] = int32(0x3f800000) // a beta of 1.0
	}
	return b.op(o, options, b.shape(inputs[0]), inputs...)
}

func (b *builder) reshape(x int32, shape ...int32) int32 {
	return b.op(opReshape, nil, shape, x, b.ints(shape...))
}

// windowed returns the shape of an image after a square window has slid over it.
func (b *builder) windowed(x, size, stride, channels int32, padding int8) []int32 {
	in := b.shape(x)
	if padding == same {
		size = 1
	}
	return []int32{in[0], (in[1]-size)/stride + 1, (in[2]-size)/stride + 1, channels}
}

func (b *builder) conv(x int32, dtype int8, size, stride, channels int32) int32 {
	return b.convWith(x, b.weights(dtype, channels, size, size, b.shape(x)[3]), stride, same)
}

func (b *builder) convWith(x, filter, stride int32, padding int8) int32 {
	channels, size := b.shape(filter)[0], b.shape(filter)[1]
	options := tt.Table{0: padding, 1: stride, 2: stride}
	return b.op(
		opConv,
		options,
		b.windowed(x, size, stride, channels, padding),
		x,
		filter,
		b.weights(tt.Float32, channels),
	)
}

func (b *builder) depthwise(x int32, dtype int8, size, stride int32) int32 {
	channels := b.shape(x)[3]
	filter := b.weights(dtype, 1, size, size, channels)
	if dtype == tt.Int8 {
		b.perChannel(filter, 3)
	}
	options := tt.Table{1: stride, 2: stride, 3: int32(1)}
	return b.op(
		opDepthwise,
		options,
		b.windowed(x, size, stride, channels, same),
		x,
		filter,
		b.weights(tt.Float32, channels),
	)
}

func (b *builder) dense(x int32, dtype int8, units int32) int32 {
	in := b.shape(x)
	depth := in[len(in)-1]
	return b.op(opDense, tt.Table{}, []int32{count(in) / depth, units}, x, b.weights(dtype, units, depth), absent)
}

func (b *builder) matMul(x, y int32) int32 {
	shape, right := b.shape(x), b.shape(y)
	shape[len(shape)-1] = right[len(right)-1]
	return b.op(opMatMul, tt.Table{}, shape, x, y)
}

// reduce keeps the axis, with a size of 1.
func (b *builder) reduce(o operator, x, axis int32) int32 {
	shape := b.shape(x)
	shape[axis] = 1
	return b.op(o, tt.Table{0: true}, shape, x, b.ints(axis))
}

// pad adds a pixel on each side of an image.
func (b *builder) pad(x int32) int32 {
	amounts, _ := binary.Append(nil, binary.LittleEndian, []int32{0, 0, 1, 1, 1, 1, 0, 0})
	in := b.shape(x)
	table := b.add(tt.Tensor{Shape: []int32{4, 2}, Type: tt.Int32, Data: amounts})
	return b.op(opPad, nil, []int32{in[0], in[1] + 2, in[2] + 2, in[3]}, x, table)
}

// concat joins two images' channels.
func (b *builder) concat(x, y int32) int32 {
	shape := b.shape(x)
	shape[3] += b.shape(y)[3]
	return b.op(opConcat, tt.Table{0: int32(3)}, shape, x, y)
}

// split halves an image's channels.
func (b *builder) split(x int32) (int32, int32) {
	shape := b.shape(x)
	shape[3] /= 2
	first := b.op(opSplit, tt.Table{0: int32(2)}, shape, b.ints(3), x)
	second := b.add(tt.Floats(shape...))
	last := &b.Operators[len(b.Operators)-1]
	last.Outputs = append(last.Outputs, second)
	return first, second
}

func (b *builder) svdf(x int32, dtype int8, filters, memory int32) int32 {
	batch, depth := b.shape(x)[0], b.shape(x)[1]
	features, times := b.weights(dtype, filters, depth), b.weights(dtype, filters, memory)
	return b.op(
		opSVDF,
		tt.Table{0: int32(1)},
		[]int32{batch, filters},
		x,
		features,
		times,
		absent,
		b.state(batch, filters*memory),
	)
}

// lstm takes [batch, time, depth]. With coupled gates, it has no input gate.
func (b *builder) lstm(x int32, dtype int8, cells int32, coupled bool) int32 {
	in := b.shape(x)
	inputs := slices.Repeat([]int32{absent}, 20)
	inputs[0] = x
	for gate := range 4 {
		if gate > 0 || !coupled {
			inputs[1+gate] = b.weights(dtype, cells, in[2])
			inputs[5+gate] = b.weights(dtype, cells, cells)
			inputs[12+gate] = b.weights(tt.Float32, cells)
		}
	}
	inputs[18] = b.state(in[0], cells)
	inputs[19] = b.state(in[0], cells)
	const tanh = int8(4)
	return b.op(opLSTM, tt.Table{0: tanh}, []int32{in[0], in[1], cells}, inputs...)
}
