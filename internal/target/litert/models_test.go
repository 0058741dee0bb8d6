package litert_test

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/memstat/memstat/internal/graph/tflite"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
)

// The real figures of the models in this file are in testdata/built.csv.

// In each of these, one rule sets the size of an arena.
var rules = map[string]func(b *builder){
	"in_place": func(b *builder) {
		x := b.each(tflite.Tanh, b.input(8, 100))
		y := b.each(tflite.Mul, b.each(tflite.Add, x, b.weights(tt.Float32, 100)), b.weights(tt.Float32, 100))
		b.output(b.dense(b.each(tflite.Softmax, y), tt.Float32, 3))
	},
	"view_read_twice": func(b *builder) {
		x := b.each(tflite.Tanh, b.input(8, 100))
		sum := b.each(tflite.Add, b.reshape(x, 800), b.weights(tt.Float32, 800))
		b.output(b.each(tflite.Sub, b.reshape(sum, 8, 100), x))
	},
	"unread_result": func(b *builder) {
		x := b.input(1, 500)
		b.each(tflite.Tanh, x)
		b.output(b.dense(b.each(tflite.Relu, b.each(tflite.Tanh, x)), tt.Float32, 7))
	},
	"update_slice": func(b *builder) {
		cache := b.each(tflite.Tanh, b.input(40, 16))
		b.output(b.reduce(tflite.Sum, b.each(tflite.DynamicUpdateSlice, cache, b.input(1, 16), b.ints(3, 0)), 0))
	},
	"conv": func(b *builder) {
		b.output(b.conv(b.conv(b.input(2, 30, 20, 3), tt.Float32, 3, 1, 10), tt.Float32, 1, 2, 20))
	},
	"conv_float16": func(b *builder) {
		b.output(b.conv(b.depthwise(b.input(1, 16, 16, 24), tt.Float16, 5, 2), tt.Float16, 3, 1, 40))
	},
	"conv_hybrid": func(b *builder) { b.output(b.conv(b.input(2, 12, 12, 6), tt.Int8, 3, 1, 10)) },
	"conv_hybrid_per_channel": func(b *builder) {
		b.output(b.convWith(b.input(2, 12, 12, 6), b.perChannel(b.weights(tt.Int8, 10, 3, 3, 6), 0), 1, same))
	},
	"depthwise_hybrid": func(b *builder) { b.output(b.depthwise(b.input(3, 12, 12, 6), tt.Int8, 3, 1)) },
	"conv_3d":          func(b *builder) { b.output(b.conv3D(b.input(1, 4, 6, 6, 3), 5)) },
	"conv_transposed":  func(b *builder) { b.output(b.transposedConv(b.input(1, 12, 12, 8), tt.Float32, 5, b.ints)) },
	"rnn_hybrid": func(b *builder) {
		weights, recurrent := b.weights(tt.Int8, 30, 12), b.weights(tt.Int8, 30, 30)
		b.output(b.op(tflite.RNN, tt.Table{}, []int32{2, 30}, b.input(2, 12), weights, recurrent, b.weights(tt.Float32, 30), b.state(2, 30)))
	},
	"slice_to_end": func(b *builder) {
		x := b.each(tflite.Tanh, b.input(10, 50))
		b.output(b.each(tflite.Tanh, b.op(tflite.Slice, nil, []int32{8, 50}, x, b.ints(2, 0), b.ints(-1, 50))))
	},
	"slice_late": func(b *builder) {
		b.output(b.each(tflite.Tanh, b.op(tflite.Slice, nil, []int32{8, 50}, b.input(10, 50), b.late(2, 0), b.ints(8, 50))))
	},
	"fft": func(b *builder) {
		const complex64Type = 8
		b.output(b.as(complex64Type, b.op(tflite.RFFT2D, nil, []int32{3, 16, 33}, b.input(3, 16, 64), b.ints(16, 64))))
	},
	"dense_hybrid": func(b *builder) { b.output(b.dense(b.input(5, 9, 70), tt.Int8, 33)) },
	"matmul": func(b *builder) {
		scores := b.matMul(b.input(2, 30, 16), b.input(2, 16, 50))
		b.output(b.matMul(scores, b.weights(tt.Float32, 50, 9)))
	},
	"matmul_hybrid": func(b *builder) { b.output(b.matMul(b.input(3, 30, 16), b.weights(tt.Int8, 16, 20))) },
	"add_n": func(b *builder) {
		x := b.input(300)
		b.output(b.each(tflite.AddN, x, x, b.each(tflite.Tanh, x), x, x))
	},
	"mean":         func(b *builder) { b.output(b.reduce(tflite.Mean, b.input(3, 2, 200), 1)) },
	"reduce_max":   func(b *builder) { b.output(b.reduce(tflite.ReduceMax, b.input(3, 2, 200), 1)) },
	"svdf":         func(b *builder) { b.output(b.svdf(b.input(2, 40), tt.Float32, 50, 8)) },
	"svdf_hybrid":  func(b *builder) { b.output(b.svdf(b.input(2, 40), tt.Int8, 50, 8)) },
	"lstm":         func(b *builder) { b.output(b.lstm(b.input(2, 5, 12), tt.Float32, 30, false)) },
	"lstm_coupled": func(b *builder) { b.output(b.lstm(b.input(2, 5, 12), tt.Float32, 30, true)) },
	"lstm_hybrid":  func(b *builder) { b.output(b.lstm(b.input(2, 5, 12), tt.Int8, 30, false)) },
	"folded": func(b *builder) {
		x := b.input(6, 50)
		shape := b.op(tflite.Shape, tt.Table{0: int8(tt.Int32)}, []int32{2}, x)
		b.Tensors[shape].Type = tt.Int32
		tiled := b.op(tflite.Tile, nil, []int32{300}, b.weights(tt.Float32, 100), b.ints(3))
		b.output(b.each(tflite.Add, x, b.op(tflite.Reshape, nil, []int32{6, 50}, tiled, shape)))
	},
	"fused_padding": func(b *builder) {
		x := b.conv(b.input(1, 40, 40, 3), tt.Float32, 1, 1, 32)
		y := b.convWith(b.pad(b.each(tflite.Relu, x)), b.weights(tt.Float32, 8, 3, 3, 32), 2, valid)
		b.output(b.each(tflite.Relu, y))
	},
	"three_partitions": func(b *builder) {
		x := b.input(1, 32, 32, 4)
		for _, channels := range []int32{16, 48, 8} {
			x = b.each(tflite.L2Normalization, b.conv(b.conv(x, tt.Float32, 3, 1, channels), tt.Float32, 1, 1, 12))
		}
		b.output(x)
	},
	"float16_partitions": func(b *builder) {
		early, late := b.weights(tt.Float16, 32, 3, 3, 4), b.weights(tt.Float16, 64, 3, 3, 32)
		x := b.each(tflite.L2Normalization, b.convWith(b.input(1, 16, 16, 4), early, 1, same))
		b.output(b.convWith(x, late, 1, same))
	},
	"resize": func(b *builder) {
		pool := tt.Table{1: int32(2), 2: int32(2), 3: int32(2), 4: int32(2)}
		x := b.op(tflite.MaxPool2D, pool, []int32{1, 32, 32, 4}, b.input(1, 64, 64, 4))
		b.output(b.op(tflite.ResizeBilinear, tt.Table{}, []int32{1, 96, 96, 4}, x, b.ints(96, 96)))
	},
}

// Each of these is an operator that the delegate leaves to LiteRT, for a reason other than its name.
// It stands between two that the delegate takes, so the arena shows whose it is.
var declined = map[string]func(b *builder, x int32) int32{
	"expand_dims": func(b *builder, x int32) int32 {
		return b.op(tflite.ExpandDims, nil, []int32{1, 1, 10, 10, 5}, x, b.ints(0))
	},
	"flatten": func(b *builder, x int32) int32 { return b.op(tflite.Reshape, nil, []int32{500}, x, b.ints(-1)) },
	"concat_of_6": func(b *builder, x int32) int32 {
		return b.op(tflite.Concatenation, tt.Table{0: int32(3)}, []int32{1, 10, 10, 30}, x, x, x, x, x, x)
	},
	"split_in_5": func(b *builder, x int32) int32 {
		first := b.op(tflite.Split, tt.Table{0: int32(5)}, []int32{1, 10, 10, 1}, b.ints(3), x)
		for range 4 {
			b.output(b.more(tt.Floats(1, 10, 10, 1)))
		}
		return first
	},
	"pool_that_skips": func(b *builder, x int32) int32 {
		return b.op(tflite.AveragePool2D, tt.Table{1: int32(5), 2: int32(5), 3: int32(2), 4: int32(2)}, []int32{1, 2, 2, 5}, x)
	},
	"softmax_with_beta": func(b *builder, x int32) int32 {
		return b.op(tflite.Softmax, tt.Table{0: int32(math.Float32bits(2))}, b.shape(x), x)
	},
}

// Each of these has scales that a builtin kernel checks. Some load, and some only with the delegate.
var scaled = map[string]func(b *builder){
	"softmax_255":      ranged(tflite.Softmax, tt.Int8, 1.0/255, -128),
	"softmax_near_256": ranged(tflite.Softmax, tt.Int8, 1.0/256.1, -128),
	"softmax_int16":    ranged(tflite.Softmax, tt.Int16, 1.0/256, 0),
	"logistic_255":     ranged(tflite.Logistic, tt.Int8, 1.0/255, -128),
	"logistic_256":     ranged(tflite.Logistic, tt.Int8, 1.0/256, -128),
	"tanh_int16":       ranged(tflite.Tanh, tt.Int16, 1.0/4096, 0),
	"log_softmax":      ranged(tflite.LogSoftmax, tt.Int8, 1.0/16, 0),
	"l2_norm":          ranged(tflite.L2Normalization, tt.Int8, 1.0/127, 0),
	"relu_int16":       ranged(tflite.Relu, tt.Int16, 0.5, 3),
	"concat_rescaled": func(b *builder) {
		x := b.inputOf(quantized(tt.Int8, 1, 2, 2, 2))
		b.output(b.concat(x, x))
		b.Tensors[b.Outputs[0]].ZeroPoint = 1
	},
	"max_rescaled": func(b *builder) {
		b.output(b.reduce(tflite.ReduceMax, b.inputOf(quantized(tt.Int8, 2, 8)), 1))
		b.Tensors[b.Outputs[0]].ZeroPoint = 1
	},
	"bias_rescaled": func(b *builder) {
		x := b.inputOf(quantized(tt.Int8, 1, 8))
		bias := b.bias(x, 4)
		b.Tensors[bias].Scales = []float32{0.3}
		b.output(b.op(tflite.FullyConnected, tt.Table{}, []int32{1, 4}, x, b.weights(tt.Int8, 4, 8), bias))
	},
	"filter_offset": func(b *builder) {
		filter := b.weights(tt.Int8, 4, 3, 3, 2)
		b.Tensors[filter].ZeroPoint = 1
		b.output(b.convWith(b.inputOf(quantized(tt.Int8, 1, 4, 4, 2)), filter, 1, same))
	},
	"relu6_faded": func(b *builder) {
		b.output(b.conv(b.inputOf(quantized(tt.Int16, 1, 4, 4, 2)), tt.Int8, 3, 1, 4))
		b.Operators[0].Options[3] = int8(tflite.FusedRelu6)
		b.Tensors[b.Outputs[0]].Scales = []float32{1e-10}
	},
}

func ranged(o tflite.Op, dtype int8, scale float32, zeroPoint int64) func(*builder) {
	return func(b *builder) {
		y := b.each(o, b.inputOf(quantized(dtype, 1, 8)))
		b.Tensors[y].Scales, b.Tensors[y].ZeroPoint = []float32{scale}, zeroPoint
		b.output(y)
	}
}

// In each of these, one charge is much of the RAM, with the delegate or without.
var charges = map[string]func(b *builder){
	"packed_float":   denseStack(tt.Floats(4, 768), tt.Float32),
	"packed_float16": denseStack(tt.Floats(4, 768), tt.Float16),
	"packed_hybrid":  denseStack(tt.Floats(4, 1536), tt.Int8),
	"packed_int4":    denseStack(tt.Floats(4, 2048), tt.Int4),
	"packed_int8":    denseStack(quantized(tt.Int8, 4, 1536), tt.Int8),
	"workspace": func(b *builder) {
		b.output(b.reduce(tflite.Mean, b.conv(b.input(1, 256, 256, 2), tt.Float32, 1, 1, 96), 1))
	},
	"workspace_outgrown": func(b *builder) {
		x := b.input(1, 256, 256, 2)
		for _, channels := range []int32{150, 160} {
			x = b.each(tflite.L2Normalization, b.conv(b.conv(x, tt.Float32, 1, 1, channels), tt.Float32, 1, 1, 2))
		}
		b.output(x)
	},
	"pointers": func(b *builder) { b.output(b.conv(b.input(1, 256, 256, 1), tt.Float32, 7, 1, 2)) },
	"pointers_resize": func(b *builder) {
		b.output(b.op(tflite.ResizeBilinear, tt.Table{}, []int32{1, 700, 700, 1}, b.input(1, 8, 8, 1), b.ints(700, 700)))
	},
	"heap_average":         pooling(tflite.AveragePool2D, same, 1),
	"heap_average_strided": pooling(tflite.AveragePool2D, same, 2),
	"heap_average_valid":   pooling(tflite.AveragePool2D, valid, 1),
	"heap_l2_pool":         pooling(tflite.L2Pool2D, same, 1),
	"heap_softmax":         func(b *builder) { b.output(b.each(tflite.Softmax, b.input(1<<21, 1))) },
	"heap_top_k": func(b *builder) {
		const k = 1 << 20
		b.output(b.op(tflite.TopKV2, nil, []int32{k}, b.inputOf(quantized(tt.Int8, k)), b.add(scalar(k))))
		b.output(b.more(tt.Tensor{Type: tt.Int32, Shape: []int32{k}}))
	},
	"heap_transpose": func(b *builder) {
		b.input(1) // by which the recorder knows the arena
		y := b.transpose(b.weights(tt.Int4, 2048, 2048), 1, 0)
		b.Tensors[y] = quantized(tt.Int4, 2048, 2048)
		b.output(y)
	},
	"heap_quantize":        converting(tflite.Quantize, tt.Float32, tt.Int4),
	"heap_cast_to_int4":    converting(tflite.Cast, tt.Float32, tt.Int4),
	"heap_cast_from_int4":  converting(tflite.Cast, tt.Int4, tt.Int8),
	"heap_cast_to_float":   converting(tflite.Cast, tt.Int4, tt.Float32),
	"heap_dequantize_int4": converting(tflite.Dequantize, tt.Int4, tt.Float32),
	"heap_dequantize_int8": converting(tflite.Dequantize, tt.Int8, tt.Float32),
	"heap_dequantize_half": converting(tflite.Dequantize, tt.Float16, tt.Float32),
	"objects": func(b *builder) {
		x := b.input(1, 8)
		for range 3000 {
			x = b.dense(x, tt.Float32, 8)
		}
		b.output(x)
	},
	"product_int8": func(b *builder) { b.output(b.conv(b.inputOf(quantized(tt.Int8, 1, 200, 200, 32)), tt.Int8, 3, 1, 8)) },
	"product_3d":   func(b *builder) { b.output(b.conv3D(b.input(1, 8, 48, 48, 12), 4)) },
	"im2col_int16": func(b *builder) { b.output(b.conv(b.inputOf(quantized(tt.Int16, 1, 96, 96, 32)), tt.Int8, 5, 1, 2)) },
	"im2col_groups": func(b *builder) {
		b.output(b.convWith(b.input(1, 96, 96, 32), b.weights(tt.Float32, 2, 5, 5, 16), 1, same))
	},
	"col2im": func(b *builder) { b.output(b.transposedConv(b.input(1, 128, 128, 2), tt.Float32, 24, b.ints)) },
	"col2im_int8": func(b *builder) {
		b.output(b.transposedConv(b.inputOf(quantized(tt.Int8, 1, 128, 128, 2)), tt.Int8, 24, b.ints))
	},
	"col2im_int16": func(b *builder) {
		b.output(b.transposedConv(b.inputOf(quantized(tt.Int16, 1, 128, 128, 2)), tt.Int8, 24, b.ints))
	},
	"col2im_3d": func(b *builder) {
		shape, strides := []int32{1, 16, 64, 64, 16}, tt.Table{1: int32(2), 2: int32(2), 3: int32(2)}
		filter := b.weights(tt.Float32, 3, 3, 3, 16, 2)
		b.output(b.op(tflite.Conv3DTranspose, strides, shape, b.ints(shape...), filter, b.input(1, 8, 32, 32, 2)))
	},
	"attention":        func(b *builder) { b.output(b.attend(b.input(768, 64), tt.Float32, 4)) },
	"attention_hybrid": func(b *builder) { b.output(b.attend(b.attend(b.input(512, 256), tt.Int8, 4), tt.Int8, 4)) },
	"attention_custom": func(b *builder) {
		operand := func() int32 { return b.input(1, 768, 4, 16) }
		b.output(b.each(tflite.Op("CUSTOM"), operand(), operand(), operand(), b.input(1, 1, 768, 768)))
		b.Operators[0].Name, b.Operators[0].CustomOptions = "odml.scaled_dot_product_attention", []byte{0, 0, 1, 0, 0, 0x24, 1}
	},
	"signatures": func(b *builder) {
		b.signatures = []string{"decode", "prefill"}
		denseStack(tt.Floats(1, 64), tt.Float32)(b)
		b.subgraph(denseStack(tt.Floats(2048, 512), tt.Float32))
	},
}

// In these too, but a size in each is known only while it runs, or memory comes and goes. No arena is exact.
var dynamicCharges = map[string]func(b *builder){
	"heap_multinomial": func(b *builder) {
		b.output(b.as(tt.Int64, b.op(tflite.Multinomial, nil, []int32{1, 4}, b.input(1, 1<<20), b.add(scalar(4)))))
	},
	"arena_outgrown": func(b *builder) {
		x := b.each(tflite.L2Normalization, b.each(tflite.L2Normalization, b.input(1024, 1024)))
		x = b.op(tflite.Reshape, nil, []int32{2048, 512}, x, b.late(2048, 512))
		x = b.op(tflite.Slice, nil, []int32{1280, 512}, x, b.ints(0, 0), b.ints(1280, 512))
		b.output(b.op(tflite.Tile, nil, []int32{2560, 512}, x, b.ints(2, 1)))
	},
	"late_results": func(b *builder) {
		x := b.input(1, 64, 64, 32)
		b.output(b.transposedConv(b.transposedConv(x, tt.Float32, 32, b.late), tt.Float32, 16, b.late))
	},
	"late_output": func(b *builder) {
		b.output(b.op(tflite.Reshape, nil, []int32{2048, 1024}, b.each(tflite.Tanh, b.input(1024, 2048)), b.late(2048, 1024)))
	},
	"variable": func(b *builder) { b.output(b.reduce(tflite.Sum, b.variable(b.input(2048, 1024)), 0)) },
	"loop": func(b *builder) {
		b.output(b.loop(b.input(1024, 1024), func(b *builder, x int32) int32 {
			return b.each(tflite.L2Normalization, b.each(tflite.Tanh, x))
		}))
	},
	"loop_late": func(b *builder) {
		b.output(b.loop(b.input(1024, 1024), func(b *builder, x int32) int32 {
			return b.each(tflite.Tanh, b.op(tflite.Tile, nil, b.shape(x), x, b.late(1, 1)))
		}))
	},
}

func scalar(value int32) tt.Tensor {
	t := tt.Ints(value)
	t.Shape = nil
	return t
}

// pooling slides a window of 2 by 2 over a large image with one channel.
func pooling(o tflite.Op, padding int8, stride int32) func(*builder) {
	return func(b *builder) {
		x := b.input(1, 1500, 1500, 1)
		options := tt.Table{0: padding, 1: stride, 2: stride, 3: int32(2), 4: int32(2)}
		b.output(b.op(o, options, b.windowed(x, 2, stride, 1, padding), x))
	}
}

// converting gives a large tensor another type.
func converting(o tflite.Op, from, to int8) func(*builder) {
	tensor := func(dtype int8) tt.Tensor {
		if dtype == tt.Float32 || dtype == tt.Float16 {
			return tt.Tensor{Type: dtype, Shape: []int32{2048, 2048}}
		}
		return quantized(dtype, 2048, 2048)
	}
	return func(b *builder) {
		var x int32
		if from == tt.Int4 { // which Python cannot pass in
			b.input(1) // by which the recorder knows the arena
			x = b.weights(from, 2048, 2048)
		} else {
			x = b.inputOf(tensor(from))
		}
		y := b.op(o, nil, nil, x)
		b.Tensors[y] = tensor(to)
		b.output(y)
	}
}

func denseStack(input tt.Tensor, weights int8) func(*builder) {
	return func(b *builder) {
		x := b.inputOf(input)
		for range 4 {
			x = b.dense(x, weights, input.Shape[1])
		}
		b.output(x)
	}
}

var randomGraphs = flag.Int("random", 24, "how many random graphs to build")

// randomGraph adds operators that each read recent tensors, so that sharing, gaps and partitions all occur.
func randomGraph(b *builder, seed uint64) {
	r := rand.New(rand.NewPCG(seed, 1))
	images := []int32{b.input(1, 12, 12, 4)}
	pick := func() int32 { return images[max(0, len(images)-1-r.IntN(4))] }
	// partner returns a random image that has the shape of x.
	partner := func(x int32) int32 {
		alike := slices.DeleteFunc(
			slices.Clone(images),
			func(y int32) bool { return !slices.Equal(b.shape(x), b.shape(y)) },
		)
		return alike[r.IntN(len(alike))]
	}
	for range 10 + r.IntN(30) {
		x := pick()
		shape := b.shape(x)
		var y int32
		switch r.IntN(10) {
		case 0, 1:
			y = b.conv(x, tt.Float32, 1+2*r.Int32N(2), 1, 2+2*r.Int32N(8))
		case 2:
			y = b.depthwise(x, tt.Float32, 3, 1)
		case 3, 4:
			y = b.each([]tflite.Op{tflite.Add, tflite.Sub, tflite.Mul, tflite.Div}[r.IntN(4)], x, partner(x))
		case 5:
			y = b.each([]tflite.Op{tflite.Relu, tflite.Tanh, tflite.Softmax, tflite.L2Normalization}[r.IntN(4)], x)
		case 6:
			y = b.reshape(b.reshape(x, count(shape)), shape...)
		case 7:
			y = b.concat(x, pick())
		case 8:
			y = b.each(tflite.Mul, x, b.reduce(tflite.Mean, x, 1))
		default:
			if y = x; shape[3]%2 == 0 {
				x, y = b.split(x)
				images = append(images, x)
			}
		}
		images = append(images, y)
	}
	// What nothing reads is an output, as in a converted model.
	read := map[int32]bool{}
	for _, o := range b.Operators {
		for _, x := range o.Inputs {
			read[x] = true
		}
	}
	for _, x := range images {
		if !read[x] {
			read[x] = true
			b.output(x)
		}
	}
}

// models returns the builder of each file, by the file's name without its extension.
func models() map[string]func(*builder) {
	all := maps.Clone(rules)
	maps.Copy(all, charges)
	maps.Copy(all, dynamicCharges)
	for name, build := range scaled {
		all["scales_"+name] = build
	}
	for name, middle := range declined {
		all[name] = func(b *builder) { b.output(b.each(tflite.Tanh, middle(b, b.each(tflite.Tanh, b.input(1, 10, 10, 5))))) }
	}
	for seed := range *randomGraphs {
		all[fmt.Sprintf("random_%02d", seed)] = func(b *builder) { randomGraph(b, uint64(seed)) }
	}
	return all
}

func fileOf(build func(*builder)) []byte {
	var b builder
	build(&b)
	return b.file()
}

var modelFolder = flag.String("models", "", "write the models to this folder, for tools/oracle/record_litert.py")

func TestMain(m *testing.M) {
	flag.Parse()
	if *modelFolder == "" {
		os.Exit(m.Run())
	}
	for name, build := range models() {
		if err := os.WriteFile(filepath.Join(*modelFolder, name+".tflite"), fileOf(build), 0o644); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
}
