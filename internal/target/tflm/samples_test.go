package tflm

import (
	"encoding/binary"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/graph/tflite"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
)

// The samples are small models that a real interpreter can be given: each operator with each
// element type, windows of random sizes, and models with one flaw.

var sampleFolder = flag.String("samples", "", "write the sample models to this folder, to record them again")

func TestWriteSamples(t *testing.T) {
	if *sampleFolder == "" {
		t.Skip("no folder was given")
	}
	files := samples()
	for name, s := range probed() {
		for label, file := range probesOf(name, s) {
			files[name+"@"+label] = file
		}
	}
	for name, file := range files {
		if err := os.WriteFile(filepath.Join(*sampleFolder, name+".tflite"), file, 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func samples() map[string][]byte {
	all := map[string][]byte{}
	for name, e := range elements {
		for operator, s := range operatorSamples(e) {
			all[operator+"."+name] = s.file(operator)
		}
	}
	for operator, s := range specialSamples() {
		all[operator] = s.file(operator)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 160 {
		operator, s := randomWindow(random)
		all[fmt.Sprintf("%s.%d", operator, i)] = s.file(operator)
	}
	maps.Copy(all, wholeModels())
	delete(all, "CAST.to.bool") // only the newest releases run it
	return all
}

// An element is a tensor's type, with a quantization that most kernels accept.
type element struct {
	code  int8
	bytes int32
	scale float32
}

var (
	f32, f16      = element{tt.Float32, 4, 0}, element{tt.Float16, 2, 0}
	i8, u8, i4    = element{tt.Int8, 1, 1. / 128}, element{tt.Uint8, 1, 1. / 128}, element{tt.Int4, 1, 1. / 128}
	i16, i32, i64 = element{tt.Int16, 2, 1. / 32768}, element{tt.Int32, 4, 0}, element{tt.Int64, 8, 0}
	boolean       = element{tt.Bool, 1, 0}

	elements = map[string]element{
		"f32": f32, "f16": f16, "i8": i8, "u8": u8, "i16": i16, "i32": i32, "i64": i64, "bool": boolean,
	}
)

func (e element) of(shape ...int32) tt.Tensor {
	t := tt.Tensor{Type: e.code, Shape: shape}
	if e.scale != 0 {
		t.Scales = []float32{e.scale}
	}
	return t
}

// constant is full of bytes that are 1, so that it can be a divisor.
func (e element) constant(shape ...int32) tt.Tensor {
	t := e.of(shape...)
	size := e.bytes
	for _, n := range shape {
		size *= n
	}
	t.Data = slices.Repeat([]byte{1}, int(size))
	return t
}

func (e element) variable(shape ...int32) tt.Tensor {
	t := e.of(shape...)
	t.Variable = true
	return t
}

// weights and bias return the types that go with activations of type e.
func (e element) weights() element {
	if e == i16 {
		return i8
	}
	return e
}

func (e element) bias(channels int32) tt.Tensor {
	switch e {
	case i8, u8:
		return element{tt.Int32, 4, e.scale * e.scale}.constant(channels)
	case i16:
		wide := element{tt.Int64, 8, e.scale * i8.scale}.constant(channels)
		clear(wide.Data) // the accumulator has only 48 bits
		return wide
	}
	return e.constant(channels)
}

// requantized changes the quantization of an int8 tensor, where a kernel insists on its own.
func requantized(t tt.Tensor, scale float32, zero int64) tt.Tensor {
	if t.Type == tt.Int8 {
		t.Scales = []float32{scale}
		t.ZeroPoint = zero
	}
	return t
}

func perChannelScales(t tt.Tensor, axis int32) tt.Tensor {
	t.Scales = slices.Repeat(t.Scales, int(t.Shape[axis]))
	t.Axis = axis
	return t
}

func shaped(t tt.Tensor, shape ...int32) tt.Tensor {
	t.Shape = shape
	return t
}

func scalar(n int32) tt.Tensor { return shaped(tt.Ints(n)) }

// absent stands for an optional input that is left out.
var absent = tt.Tensor{Type: -1}

// A sample is a model of one operator.
type sample struct {
	tensors []tt.Tensor // the inputs, then the outputs
	outputs int
	tt.Operator
}

// op returns a sample whose last tensor is its output.
func op(tensors ...tt.Tensor) sample { return sample{tensors: tensors, outputs: 1} }

// with adds options, given their number in the schema's union and their fields in order.
func (s sample) with(union int8, fields ...any) sample {
	s.OptionsType = union
	s.Options = tt.Table{}
	for slot, field := range fields {
		switch v := field.(type) {
		case int:
			field = int32(v)
		case float64:
			field = int32(math.Float32bits(float32(v)))
		}
		s.Options[slot] = field
	}
	return s
}

func (s sample) giving(outputs int) sample {
	s.outputs = outputs
	return s
}

// file builds the model. The operator's name ends at the first dot.
func (s sample) file(name string) []byte {
	name, _, _ = strings.Cut(name, ".")
	o := s.Operator
	o.Code = tflite.Op(name).Code()
	if o.Code < 0 {
		o.Code = tt.Custom
		o.Name = name
	}
	var g tt.Subgraph
	for i, t := range s.tensors {
		index := int32(len(g.Tensors))
		switch {
		case t.Type == absent.Type:
			o.Inputs = append(o.Inputs, -1)
			continue
		case i >= len(s.tensors)-s.outputs:
			o.Outputs = append(o.Outputs, index)
		case t.Data == nil && !t.Variable:
			g.Inputs = append(g.Inputs, index)
			fallthrough
		default:
			o.Inputs = append(o.Inputs, index)
		}
		g.Tensors = append(g.Tensors, t)
	}
	g.Outputs = o.Outputs
	g.Operators = []tt.Operator{o}
	return tt.File(g)
}

// Values of options that take one byte.
const same, valid, linear, rectified, hyperbolic = int8(0), int8(1), int8(0), int8(1), int8(4)

func operatorSamples(e element) map[string]sample {
	x := e.of(1, 4, 4, 8)
	pooled := op(x, e.of(1, 2, 2, 8)).with(5, valid, 2, 2, 2, 2)
	reduced := op(x, tt.Ints(1, 2), e.of(1, 8)).with(27, false)
	probability := requantized(x, 1./256, -128)
	paddings := shaped(tt.Ints(0, 0, 1, 1, 1, 1, 0, 0), 4, 2)
	noCrops := shaped(tt.Ints(0, 0, 0, 0), 2, 2)
	filter := e.weights().constant(8, 3, 3, 8)
	all := map[string]sample{
		"ADD_N":                op(x, x, x, x, x, x),
		"ARG_MAX":              op(x, scalar(3), i32.of(1, 4, 4)).with(40, i32.code),
		"ARG_MIN":              op(x, scalar(3), i32.of(1, 4, 4)).with(57, i32.code),
		"AVERAGE_POOL_2D":      pooled,
		"BATCH_MATMUL":         op(e.of(2, 4, 8), e.of(2, 8, 6), e.of(2, 4, 6)).with(101, false, false),
		"BATCH_TO_SPACE_ND":    op(e.of(4, 2, 2, 8), tt.Ints(2, 2), noCrops, x),
		"BROADCAST_ARGS":       op(e.constant(2), e.constant(2), e.of(2)),
		"BROADCAST_TO":         op(e.of(8), tt.Ints(1, 4, 4, 8), x),
		"CAST":                 op(x, f32.of(1, 4, 4, 8)),
		"CAST.to":              op(f32.of(1, 4, 4, 8), x),
		"CONCATENATION":        op(x, x, e.of(1, 8, 4, 8)).with(10, 1),
		"CONV_2D":              op(x, filter, e.bias(8), x).with(1, same, 1, 1),
		"CUMSUM":               op(x, scalar(1), x).with(102, false),
		"DEPTHWISE_CONV_2D":    op(x, e.weights().constant(1, 2, 2, 8), e.bias(8), x).with(2, same, 1, 1, 1),
		"DEPTH_TO_SPACE":       op(x, e.of(1, 8, 8, 2)).with(94, 2),
		"DEQUANTIZE":           op(x, f32.of(1, 4, 4, 8)),
		"DYNAMIC_UPDATE_SLICE": op(x, e.of(1, 1, 4, 8), tt.Ints(0, 1, 0, 0), x),
		"EMBEDDING_LOOKUP":     op(tt.Ints(4, 0, 2), e.constant(5, 8), e.of(3, 8)),
		"EXPAND_DIMS":          op(e.of(4, 4, 8), scalar(0), x),
		"FILL":                 op(tt.Ints(1, 4, 4, 8), e.of(), x),
		"FULLY_CONNECTED": op(e.of(2, 16), e.weights().constant(20, 16), e.bias(20),
			e.of(2, 20)).with(8, linear),
		"GATHER":                  op(x, tt.Ints(0, 2), e.of(1, 2, 4, 8)).with(23, 1),
		"GATHER_ND":               op(x, shaped(tt.Ints(0, 1), 1, 2), e.of(1, 4, 8)),
		"L2_NORMALIZATION":        op(x, x).with(12, linear),
		"L2_POOL_2D":              pooled,
		"LEAKY_RELU":              op(x, x).with(75, .1),
		"LOGISTIC":                op(x, probability),
		"LOG_SOFTMAX":             op(x, requantized(x, 16./256, 127)),
		"MAX_POOL_2D":             pooled,
		"MIRROR_PAD":              op(x, paddings, e.of(1, 6, 6, 8)).with(77, int8(0)),
		"PACK":                    op(x, x, e.of(2, 1, 4, 4, 8)).with(59, 2, 0),
		"PAD":                     op(x, paddings, e.of(1, 6, 6, 8)),
		"PADV2":                   op(x, paddings, e.constant(), e.of(1, 6, 6, 8)),
		"PRELU":                   op(x, e.weights().constant(8), x),
		"QUANTIZE":                op(x, i8.of(1, 4, 4, 8)),
		"QUANTIZE.f32_to":         op(f32.of(1, 4, 4, 8), element{e.code, e.bytes, 1}.of(1, 4, 4, 8)),
		"QUANTIZE.i8_to":          op(i8.of(1, 4, 4, 8), element{e.code, e.bytes, 1}.of(1, 4, 4, 8)),
		"RESHAPE":                 op(x, tt.Ints(16, 8), e.of(16, 8)),
		"RESIZE_BILINEAR":         op(x, tt.Ints(8, 8), e.of(1, 8, 8, 8)).with(15),
		"RESIZE_NEAREST_NEIGHBOR": op(x, tt.Ints(8, 8), e.of(1, 8, 8, 8)).with(74),
		"REVERSE_V2":              op(x, tt.Ints(1), x),
		"SELECT_V2":               op(boolean.of(1, 4, 4, 8), x, x, x),
		"SHAPE":                   op(x, i32.of(4)).with(55, i32.code),
		"SLICE":                   op(x, tt.Ints(0, 0, 0, 0), tt.Ints(1, 2, 2, 8), e.of(1, 2, 2, 8)),
		"SOFTMAX":                 op(x, probability).with(9, 1.),
		"SPACE_TO_BATCH_ND":       op(x, tt.Ints(2, 2), noCrops, e.of(4, 2, 2, 8)),
		"SPACE_TO_DEPTH":          op(x, e.of(1, 2, 2, 32)).with(19, 2),
		"SPLIT":                   op(scalar(1), x, e.of(1, 2, 4, 8), e.of(1, 2, 4, 8)).with(35, 2).giving(2),
		"SPLIT_V": op(x, tt.Ints(1, 3), scalar(1), e.of(1, 1, 4, 8),
			e.of(1, 3, 4, 8)).with(79, 2).giving(2),
		"SQUEEZE":        op(x, e.of(4, 4, 8)).with(30, []int32{0}),
		"STRIDED_SLICE":  op(e.of(40), tt.Ints(0), tt.Ints(40), tt.Ints(2), e.of(20)).with(32),
		"SVDF":           svdfSample(e),
		"TRANSPOSE":      op(x, tt.Ints(0, 2, 1, 3), x),
		"TRANSPOSE_CONV": op(tt.Ints(1, 8, 8, 8), filter, x, e.bias(8), e.of(1, 8, 8, 8)).with(49, same, 2, 2),
		"UNPACK":         op(e.of(2, 8), e.of(8), e.of(8)).with(64, 2, 0).giving(2),

		"UNIDIRECTIONAL_SEQUENCE_LSTM": lstmSample(e),
	}
	for names, s := range map[string]sample{
		"ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOG LOGICAL_NOT NEG RELU RELU6 ROUND":        op(x, x),
		"SIN SQRT SQUARE TANH ZEROS_LIKE":                                                   op(x, x),
		"DIV FLOOR_DIV FLOOR_MOD LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM SQUARED_DIFFERENCE": op(x, e.constant(8), x),
		"ADD MUL SUB": op(x, x, x),
		"RSQRT":       op(e.constant(1, 4, 4, 8), x),
		"EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL": op(x, x, boolean.of(1, 4, 4, 8)),
		"MEAN REDUCE_ALL REDUCE_MAX REDUCE_MIN SUM":             reduced,
	} {
		for name := range strings.FieldsSeq(names) {
			all[name] = s
		}
	}
	return all
}

func svdfSample(e element) sample {
	const batch, inputs, units, rank, memory = 2, 8, 24, 2, 4
	state, bias := e, e
	if e == i8 {
		state = element{tt.Int16, 2, e.scale}
		bias = element{tt.Int32, 4, e.scale * e.scale}
	}
	return op(e.of(batch, inputs), e.constant(units*rank, inputs), state.constant(units*rank, memory),
		bias.constant(units), state.variable(batch, memory*units*rank), e.of(batch, units)).with(6, rank, rectified)
}

func lstmSample(e element) sample {
	const batch, steps, inputs, units = 2, 3, 8, 24
	cell := e
	if e.scale != 0 {
		cell = element{tt.Int16, 2, 1. / 2048}
	}
	times := func(n int, t tt.Tensor) []tt.Tensor { return slices.Repeat([]tt.Tensor{t}, n) }
	return op(slices.Concat(
		times(1, e.of(batch, steps, inputs)),
		times(4, e.weights().constant(units, inputs)),
		times(4, e.weights().constant(units, units)),
		times(3, absent), // peepholes
		times(4, e.bias(units)),
		times(2, absent), // a projection
		[]tt.Tensor{e.variable(batch, units), cell.variable(batch, units)},
		times(4, absent), // layer normalisation
		times(1, e.of(batch, steps, units)),
	)...).with(71, hyperbolic)
}

// specialSamples are the rarer forms of operators, and those with a flaw.
func specialSamples() map[string]sample {
	x, q := f32.of(1, 4, 4, 8), i8.of(1, 4, 4, 8)
	dense := func(x, weights, y tt.Tensor) sample { return op(x, weights, absent, y).with(8, linear, int8(0), true) }
	concat := func(n int32) sample {
		return op(append(slices.Repeat([]tt.Tensor{x}, int(n)), f32.of(n, 4, 4, 8))...).with(10, 0)
	}
	six := f32.of(1, 2, 1, 2, 1, 2)
	peepholes := lstmSample(f32)
	peepholes.tensors[9] = f32.constant(24)
	stray := op(x, x)
	stray.CustomOptions = []byte{}
	detection := op(f32.of(1, 60, 4), f32.of(1, 60, 4), f32.constant(60, 4),
		f32.of(1, 5, 4), f32.of(1, 5), f32.of(1, 5), f32.of(1)).giving(4)
	detection.CustomOptions = flexMap(map[string]any{
		"max_detections": 5, "max_classes_per_detection": 1, "num_classes": 3, "nms_score_threshold": .5,
		"nms_iou_threshold": .5, "y_scale": 10., "x_scale": 10., "h_scale": 5., "w_scale": 5.,
	})
	return map[string]sample{
		"ADD.broadcast":        op(x, f32.of(8), x),
		"ADD.rank6":            op(six, f32.of(2), six),
		"ADD.small_output":     op(x, x, f32.of(1, 1, 4, 8)),
		"ARG_MAX.to_i64":       op(x, scalar(3), i64.of(1, 4, 4)).with(40, i64.code),
		"BATCH_MATMUL.adjoint": op(i8.of(2, 8, 4), i8.of(2, 6, 8), i8.of(2, 4, 6)).with(101, true, true),
		"BATCH_MATMUL.hybrid":  op(f32.of(4, 8), i8.constant(8, 6), f32.of(4, 6)).with(101, false, false),
		"BATCH_MATMUL.rank5": op(i8.of(1, 1, 2, 4, 8), i8.of(8, 6),
			i8.of(1, 1, 2, 4, 6)).with(101, false, false),
		"CONCATENATION.10":          concat(10),
		"CONCATENATION.11":          concat(11),
		"CONCATENATION.activated":   concat(2).with(10, 0, rectified),
		"CONCATENATION.requantized": op(q, requantized(q, 1, 0), i8.of(2, 4, 4, 8)).with(10, 0),
		"CONV_2D.grouped":           op(q, i8.constant(8, 1, 1, 4), i8.bias(8), q).with(1, same, 1, 1),
		"CONV_2D.hybrid":            op(x, i8.constant(8, 1, 1, 8), f32.bias(8), x).with(1, same, 1, 1),
		"CONV_2D.i4":                op(q, i4.constant(8, 3, 3, 8), i8.bias(8), q).with(1, same, 1, 1),
		"CONV_2D.no_scales": op(q, element{tt.Int8, 1, 0}.constant(8, 1, 1, 8),
			i8.bias(8), q).with(1, same, 1, 1),
		"CONCATENATION.small_output": op(x, x, x).with(10, 0),
		"SQUEEZE.contradicted":       op(x, f32.of(1, 4, 8)).with(30, []int32{0}),
		"RELU.small_output":          op(x, f32.of(1, 8)),
		"PAD.contradicted":           op(f32.of(4), shaped(tt.Ints(1, 1), 1, 2), f32.of(5)),
		"STRIDED_SLICE.rank5": op(f32.of(1, 1, 1, 1, 4), tt.Ints(0, 0, 0, 0, 0), tt.Ints(1, 1, 1, 1, 2),
			tt.Ints(1, 1, 1, 1, 1), f32.of(1, 1, 1, 1, 2)).with(32),
		"DEPTHWISE_CONV_2D.hybrid":    op(x, i8.constant(1, 3, 3, 8), f32.bias(8), x).with(2, same, 1, 1, 1),
		"DEPTHWISE_CONV_2D.i4":        op(q, i4.constant(1, 3, 3, 8), i8.bias(8), q).with(2, same, 1, 1, 1),
		"FULLY_CONNECTED.hybrid":      dense(f32.of(1, 16), i8.constant(20, 16), f32.of(1, 20)),
		"FULLY_CONNECTED.i4":          dense(i8.of(1, 16), i4.constant(20, 16), i8.of(1, 20)),
		"FULLY_CONNECTED.per_channel": dense(i8.of(1, 16), perChannelScales(i8.constant(20, 16), 0), i8.of(1, 20)),
		"FULLY_CONNECTED.tokens":      dense(i8.of(1, 3, 16), i8.constant(20, 16), i8.of(1, 3, 20)),
		"FULLY_CONNECTED.odd_tokens":  dense(i8.of(1, 3, 15), i8.constant(20, 15), i8.of(1, 3, 20)),
		"FULLY_CONNECTED.i16_per_channel": dense(i16.of(1, 16), perChannelScales(i8.constant(20, 16), 0),
			i16.of(1, 20)),
		"GATHER.by_i64":            op(x, i64.of(2), f32.of(1, 2, 4, 8)).with(23, 1),
		"GELU":                     op(x, x),
		"PAD.computed":             op(f32.of(4), i32.of(1, 2), f32.of(6)),
		"RELU.stray_options":       stray,
		"RESHAPE.contradicted":     op(x, tt.Ints(-1, 8), f32.of(1, 8)),
		"RESIZE_BILINEAR.computed": op(x, i32.of(2), f32.of(1, 1, 1, 8)).with(15),
		"SHAPE.to_i64":             op(x, i64.of(4)).with(55, i64.code),
		"SOFTMAX.rows":             op(i8.of(1, 100), requantized(i8.of(1, 100), 1./256, -128)).with(9, 1.),
		"STRIDED_SLICE.computed":   op(f32.of(4), i32.of(1), tt.Ints(4), tt.Ints(1), f32.of(3)).with(32),
		"TRANSPOSE.rank6":          op(six, tt.Ints(0, 1, 2, 3, 4, 5), six),
		"TRANSPOSE_CONV.i16_bias": op(tt.Ints(1, 4, 4, 8), i8.constant(8, 1, 1, 8), i16.of(1, 4, 4, 8),
			i16.constant(8), i16.of(1, 4, 4, 8)).with(49, same, 1, 1),

		"TFLite_Detection_PostProcess":           detection,
		"UNIDIRECTIONAL_SEQUENCE_LSTM.peepholes": peepholes,
	}
}

// flexMap returns a FlexBuffers map of ints and floats, four bytes each.
func flexMap(fields map[string]any) []byte {
	const intType, floatType, mapType, fourBytes = 1 << 2, 3 << 2, 9 << 2, 2
	var data, types []byte
	word := func(n int) { data = binary.LittleEndian.AppendUint32(data, uint32(n)) }
	names := slices.Sorted(maps.Keys(fields))
	var starts []int
	for _, name := range names {
		starts = append(starts, len(data))
		data = append(append(data, name...), 0)
	}
	data = append(data, make([]byte, -len(data)&3)...)
	word(len(names))
	keys := len(data)
	for _, start := range starts {
		word(len(data) - start)
	}
	word(len(data) - keys)
	word(4)
	word(len(names))
	values := len(data)
	for _, name := range names {
		if f, ok := fields[name].(float64); ok {
			word(int(math.Float32bits(float32(f))))
			types = append(types, floatType|fourBytes)
		} else {
			word(fields[name].(int))
			types = append(types, intType|fourBytes)
		}
	}
	data = append(data, types...)
	return append(data, byte(len(data)-values), mapType|fourBytes, 1)
}

// randomWindow returns a quantized convolution, at sizes that reach each branch of the libraries' size functions.
func randomWindow(r *rand.Rand) (string, sample) {
	pick := func(choices ...int32) int32 { return choices[r.IntN(len(choices))] }
	e := []element{i8, i8, i8, i8, i8, i16}[r.IntN(6)]
	padding := int8(r.IntN(2))
	stride, dilation := pick(1, 1, 2, 3), pick(1, 1, 1, 1, 2)
	batch, channels := pick(1, 1, 1, 1, 1, 2), pick(1, 3, 4, 8, 12, 16, 24, 32)
	height, width := pick(9, 10, 44), pick(9, 12, 40)
	filterHeight := pick(1, 2, 3, 3, 3, 5)
	filterWidth := filterHeight
	if r.IntN(5) == 0 { // as a 1-D convolution is stored
		height, filterHeight = 1, 1
	}
	slide := func(size, filter int32) int32 {
		if padding == valid {
			size -= (filter - 1) * dilation
		}
		return (size + stride - 1) / stride
	}
	x := e.of(batch, height, width, channels)
	y := func(depth int32) tt.Tensor {
		return e.of(batch, slide(height, filterHeight), slide(width, filterWidth), depth)
	}
	depth := pick(2, 8, 10)
	filter := perChannelScales(i8.constant(depth, filterHeight, filterWidth, channels), 0)
	switch r.IntN(7) {
	case 0:
		larger := e.of(batch, height*stride, width*stride, depth)
		s := op(tt.Ints(larger.Shape...), filter, x, e.bias(depth), larger)
		return "TRANSPOSE_CONV", s.with(49, same, stride, stride)
	case 1, 2, 3:
		s := op(x, filter, e.bias(depth), y(depth))
		return "CONV_2D", s.with(1, padding, stride, stride, linear, dilation, dilation)
	}
	multiplier := pick(1, 1, 1, 1, 2, 4)
	depth = channels * multiplier
	s := op(x, perChannelScales(i8.constant(1, filterHeight, filterWidth, depth), 3), e.bias(depth), y(depth))
	return "DEPTHWISE_CONV_2D", s.with(2, padding, stride, stride, multiplier, linear, dilation, dilation)
}

// wholeModels have several operators or subgraphs.
func wholeModels() map[string][]byte {
	x := f32.of(1, 64)
	chain := []tt.Tensor{x}
	var links []tt.Operator
	for i := range int32(100) {
		chain = append(chain, x)
		links = append(links, tt.Op(tt.Relu, i, i+1))
	}
	unary := tt.Graph([]tt.Tensor{x, x}, tt.Op(tt.Relu, 0, 1))
	branch := tt.Op(tt.If, 1, 0, 2).With(tt.Table{0: int32(1), 1: int32(2)})
	branch.OptionsType = 92
	choice := tt.Graph([]tt.Tensor{x, boolean.constant(), x}, branch)
	handle := tt.Op(tt.VarHandle, 1).With(tt.Table{0: "", 1: "memory"})
	handle.OptionsType = 111
	assign := tt.Operator{Code: tt.AssignVariable, Inputs: []int32{1, 0}}
	return map[string][]byte{
		"chain":  tt.File(tt.Graph(chain, links...)),
		"branch": tt.File(choice, unary, unary),
		"resource": tt.File(tt.Graph([]tt.Tensor{x, {Type: tt.Resource}, x},
			handle, assign, tt.Op(tt.ReadVariable, 1, 2))),
		"uncalled_flaw": tt.File(unary, tt.Graph(unary.Tensors, tt.Op(tt.Tile, 0, 0, 1))),
		"unused_string": tt.File(tt.Graph([]tt.Tensor{x, {Type: tt.String}, x}, tt.Op(tt.Relu, 0, 2))),
	}
}
