package litert_test

import (
	"encoding/binary"
	"slices"

	"github.com/memstat/memstat/internal/graph/tflite"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
)

// optionTypes gives the number of each operator's options in the schema's union, which the real interpreter goes by.
var optionTypes = map[tflite.Op]int8{
	tflite.Conv2D: 1, tflite.DepthwiseConv2D: 2, tflite.MaxPool2D: 5, tflite.AveragePool2D: 5, tflite.L2Pool2D: 5,
	tflite.SVDF: 6, tflite.RNN: 7,
	tflite.FullyConnected: 8, tflite.Softmax: 9, tflite.Concatenation: 10, tflite.Add: 11, tflite.L2Normalization: 12,
	tflite.ResizeBilinear: 15, tflite.Mul: 21, tflite.Mean: 27, tflite.Sum: 27, tflite.ReduceMax: 27, tflite.Sub: 28,
	tflite.Div: 29, tflite.Split: 35, tflite.TransposeConv: 49, tflite.Shape: 55, tflite.Pack: 59,
	tflite.UnidirectionalSequenceLSTM: 71, tflite.Unique: 80, tflite.While: 93, tflite.BatchMatMul: 101,
	tflite.Conv3D: 106, tflite.Conv3DTranspose: 106, tflite.VarHandle: 111,
}

const absent = -1

// The paddings of a window.
const (
	same int8 = iota
	valid
)

// A builder makes a subgraph that the real interpreter can run. Tensors are known by their indices.
type builder struct {
	tt.Subgraph
	others     []tt.Subgraph
	signatures []string
}

func (b *builder) file() []byte {
	return tt.Model{Subgraphs: append([]tt.Subgraph{b.Subgraph}, b.others...), Signatures: b.signatures}.Bytes()
}

// subgraph adds another subgraph to the file, and returns its index.
func (b *builder) subgraph(build func(*builder)) int32 {
	var other builder
	build(&other)
	b.others = append(b.others, other.Subgraph)
	return int32(len(b.others))
}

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

// weights adds a constant of zeros. One of 8 bits or fewer has one scale.
func (b *builder) weights(dtype int8, shape ...int32) int32 {
	bits := map[int8]int32{tt.Float32: 32, tt.Int32: 32, tt.Int64: 64, tt.Float16: 16, tt.Int8: 8, tt.Int4: 4}[dtype]
	t := tt.Tensor{Shape: shape, Type: dtype, Data: make([]byte, count(shape)*bits/8)}
	if bits <= 8 {
		t.Scales = []float32{0.5}
	}
	if dtype == tt.Float16 {
		return b.op(tflite.Dequantize, nil, shape, b.add(t))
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

// quantized returns an activation of int8 or int16.
func quantized(dtype int8, shape ...int32) tt.Tensor {
	return tt.Tensor{Shape: shape, Type: dtype, Scales: []float32{0.5}}
}

// as gives the result of an operator another type.
func (b *builder) as(dtype int8, y int32) int32 {
	b.Tensors[y].Type, b.Tensors[y].Scales = dtype, nil
	return y
}

// more gives the latest operator another result.
func (b *builder) more(t tt.Tensor) int32 {
	last := &b.Operators[len(b.Operators)-1]
	last.Outputs = append(last.Outputs, b.add(t))
	return last.Outputs[len(last.Outputs)-1]
}

// late returns a list that is known only once the graph runs, as the shapes are that Keras computes from a free batch.
func (b *builder) late(values ...int32) int32 {
	scalars := make([]int32, len(values))
	for i, value := range values {
		scalars[i] = b.ints(value)
		b.Tensors[scalars[i]].Shape = nil
	}
	size := int32(len(values))
	return b.as(tt.Int32, b.op(tflite.Pack, tt.Table{0: size}, []int32{size}, scalars...))
}

// op adds an operator with one result, which is a float unless the first input is a quantized activation.
func (b *builder) op(o tflite.Op, options tt.Table, shape []int32, inputs ...int32) int32 {
	result := tt.Floats(shape...)
	if len(inputs) > 0 && b.Tensors[inputs[0]].Scales != nil && b.Tensors[inputs[0]].Data == nil {
		result = quantized(b.Tensors[inputs[0]].Type, shape...)
	}
	y := b.add(result)
	b.Operators = append(b.Operators, tt.Operator{
		Code: o.Code(), OptionsType: optionTypes[o], Options: options, Inputs: inputs, Outputs: []int32{y},
	})
	return y
}

// each adds an operator whose result has the shape of its first input.
func (b *builder) each(o tflite.Op, inputs ...int32) int32 {
	options := tt.Table{}
	if o == tflite.Softmax {
		options[0] = int32(0x3f800000) // a beta of 1.0
	}
	return b.op(o, options, b.shape(inputs[0]), inputs...)
}

func (b *builder) reshape(x int32, shape ...int32) int32 {
	return b.op(tflite.Reshape, nil, shape, x, b.ints(shape...))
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
	return b.op(tflite.Conv2D, options, b.windowed(x, size, stride, channels, padding), x, filter, b.bias(x, channels))
}

// bias adds one of the type that the converter gives it for an input.
func (b *builder) bias(x, channels int32) int32 {
	dtype := map[int8]int8{tt.Float32: tt.Float32, tt.Int8: tt.Int32, tt.Int16: tt.Int64}[b.Tensors[x].Type]
	bias := b.weights(dtype, channels)
	if dtype != tt.Float32 {
		b.Tensors[bias].Scales = []float32{0.25}
	}
	return bias
}

// transposedConv doubles an image's size. The list of sizes is made by ints or late.
func (b *builder) transposedConv(x int32, dtype int8, channels int32, list func(...int32) int32) int32 {
	in := b.shape(x)
	shape := []int32{in[0], 2 * in[1], 2 * in[2], channels}
	y := b.op(tflite.TransposeConv, tt.Table{1: int32(2), 2: int32(2)}, shape, list(shape...), b.weights(dtype, channels, 3, 3, in[3]), x)
	b.Tensors[y].Type, b.Tensors[y].Scales = b.Tensors[x].Type, b.Tensors[x].Scales
	return y
}

func (b *builder) conv3D(x, channels int32) int32 {
	shape := b.shape(x)
	filter := b.weights(tt.Float32, 2, 3, 3, shape[4], channels)
	shape[4] = channels
	return b.op(tflite.Conv3D, tt.Table{1: int32(1), 2: int32(1), 3: int32(1)}, shape, x, filter)
}

func (b *builder) transpose(x int32, order ...int32) int32 {
	shape := b.shape(x)
	for i, axis := range order {
		shape[i] = b.shape(x)[axis]
	}
	return b.op(tflite.Transpose, nil, shape, x, b.ints(order...))
}

// attend is a transformer's attention to [length, width], with weights of some type.
func (b *builder) attend(x int32, dtype int8, heads int32) int32 {
	length, width := b.shape(x)[0], b.shape(x)[1]
	project := func() int32 {
		return b.transpose(b.reshape(b.dense(x, dtype, width), length, heads, width/heads), 1, 0, 2)
	}
	scores := b.each(tflite.Softmax, b.matMul(project(), b.transpose(project(), 0, 2, 1)))
	mixed := b.reshape(b.transpose(b.matMul(scores, project()), 1, 0, 2), length, width)
	return b.each(tflite.Add, x, b.dense(mixed, dtype, width))
}

// variable assigns x to a resource variable, and reads it back.
func (b *builder) variable(x int32) int32 {
	handle := b.as(tt.Resource, b.op(tflite.VarHandle, tt.Table{0: "", 1: "state"}, nil))
	b.Operators = append(b.Operators, tt.Operator{Code: tflite.AssignVariable.Code(), Inputs: []int32{handle, x}})
	return b.op(tflite.ReadVariable, nil, b.shape(x), handle)
}

// loop runs a body on x three times.
func (b *builder) loop(x int32, body func(b *builder, x int32) int32) int32 {
	counter, shape := tt.Tensor{Shape: []int32{1}, Type: tt.Int32}, b.shape(x)
	condition := b.subgraph(func(b *builder) {
		b.output(b.as(tt.Bool, b.each(tflite.Less, b.inputOf(counter), b.ints(3))))
		b.input(shape...)
	})
	step := b.subgraph(func(b *builder) {
		b.output(b.as(tt.Int32, b.each(tflite.Add, b.inputOf(counter), b.ints(1))), body(b, b.input(shape...)))
	})
	b.as(tt.Int32, b.op(tflite.While, tt.Table{0: condition, 1: step}, []int32{1}, b.ints(0), x))
	return b.more(tt.Floats(shape...))
}

func (b *builder) depthwise(x int32, dtype int8, size, stride int32) int32 {
	channels := b.shape(x)[3]
	filter := b.weights(dtype, 1, size, size, channels)
	if dtype == tt.Int8 {
		b.perChannel(filter, 3)
	}
	options := tt.Table{1: stride, 2: stride, 3: int32(1)}
	return b.op(tflite.DepthwiseConv2D, options, b.windowed(x, size, stride, channels, same), x, filter, b.weights(tt.Float32, channels))
}

func (b *builder) dense(x int32, dtype int8, units int32) int32 {
	in := b.shape(x)
	depth := in[len(in)-1]
	return b.op(tflite.FullyConnected, tt.Table{}, []int32{count(in) / depth, units}, x, b.weights(dtype, units, depth), absent)
}

func (b *builder) matMul(x, y int32) int32 {
	shape, right := b.shape(x), b.shape(y)
	shape[len(shape)-1] = right[len(right)-1]
	return b.op(tflite.BatchMatMul, tt.Table{}, shape, x, y)
}

// reduce keeps the axis, with a size of 1.
func (b *builder) reduce(o tflite.Op, x, axis int32) int32 {
	shape := b.shape(x)
	shape[axis] = 1
	return b.op(o, tt.Table{0: true}, shape, x, b.ints(axis))
}

// pad adds a pixel on each side of an image.
func (b *builder) pad(x int32) int32 {
	amounts, _ := binary.Append(nil, binary.LittleEndian, []int32{0, 0, 1, 1, 1, 1, 0, 0})
	in := b.shape(x)
	table := b.add(tt.Tensor{Shape: []int32{4, 2}, Type: tt.Int32, Data: amounts})
	return b.op(tflite.Pad, nil, []int32{in[0], in[1] + 2, in[2] + 2, in[3]}, x, table)
}

// concat joins two images' channels.
func (b *builder) concat(x, y int32) int32 {
	shape := b.shape(x)
	shape[3] += b.shape(y)[3]
	return b.op(tflite.Concatenation, tt.Table{0: int32(3)}, shape, x, y)
}

// split halves an image's channels.
func (b *builder) split(x int32) (int32, int32) {
	shape := b.shape(x)
	shape[3] /= 2
	first := b.op(tflite.Split, tt.Table{0: int32(2)}, shape, b.ints(3), x)
	return first, b.more(tt.Floats(shape...))
}

func (b *builder) svdf(x int32, dtype int8, filters, memory int32) int32 {
	batch, depth := b.shape(x)[0], b.shape(x)[1]
	features, times := b.weights(dtype, filters, depth), b.weights(dtype, filters, memory)
	return b.op(tflite.SVDF, tt.Table{0: int32(1)}, []int32{batch, filters}, x, features, times, absent, b.state(batch, filters*memory))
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
	return b.op(tflite.UnidirectionalSequenceLSTM, tt.Table{0: tanh}, []int32{in[0], in[1], cells}, inputs...)
}
