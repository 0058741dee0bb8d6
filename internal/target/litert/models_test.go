package litert_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
)

// builders holds the models whose real figures are in testdata/built.csv. In each, one rule sets the peak.
var builders = map[string]func(b *builder){
	"in_place": func(b *builder) {
		x := b.each(opTanh, b.input(8, 100))
		y := b.each(opMul, b.each(opAdd, x, b.weights(tt.Float32, 100)), b.weights(tt.Float32, 100))
		b.output(b.dense(b.each(opSoftmax, y), tt.Float32, 3))
	},
	"view_read_twice": func(b *builder) {
		x := b.each(opTanh, b.input(8, 100))
		sum := b.each(opAdd, b.reshape(x, 800), b.weights(tt.Float32, 800))
		b.output(b.each(opSub, b.reshape(sum, 8, 100), x))
	},
	"unread_result": func(b *builder) {
		x := b.input(1, 500)
		b.each(opTanh, x)
		b.output(b.dense(b.each(opRelu, b.each(opTanh, x)), tt.Float32, 7))
	},
	"update_slice": func(b *builder) {
		cache := b.each(opTanh, b.input(40, 16))
		b.output(b.reduce(opSum, b.each(opUpdateSlice, cache, b.input(1, 16), b.ints(3, 0)), 0))
	},
	"conv": func(b *builder) {
		b.output(b.conv(b.conv(b.input(2, 30, 20, 3), tt.Float32, 3, 1, 10), tt.Float32, 1, 2, 20))
	},
	"conv_float16": func(b *builder) {
		b.output(b.conv(b.depthwise(b.input(1, 16, 16, 24), float16Type, 5, 2), float16Type, 3, 1, 40))
	},
	"conv_hybrid": func(b *builder) { b.output(b.conv(b.input(2, 12, 12, 6), tt.Int8, 3, 1, 10)) },
	"conv_hybrid_per_channel": func(b *builder) {
		b.output(b.convWith(b.input(2, 12, 12, 6), b.perChannel(b.weights(tt.Int8, 10, 3, 3, 6), 0), 1, same))
	},
	"depthwise_hybrid": func(b *builder) { b.output(b.depthwise(b.input(3, 12, 12, 6), tt.Int8, 3, 1)) },
	"conv_3d": func(b *builder) {
		strides := tt.Table{1: int32(1), 2: int32(1), 3: int32(1)}
		b.output(
			b.op(
				opConv3D,
				strides,
				[]int32{1, 4, 6, 6, 5},
				b.input(1, 4, 6, 6, 3),
				b.weights(tt.Float32, 2, 3, 3, 3, 5),
			),
		)
	},
	"conv_transposed": func(b *builder) {
		shape := []int32{1, 24, 24, 5}
		filter := b.weights(tt.Float32, 5, 3, 3, 8)
		b.output(
			b.op(
				opTransposeConv,
				tt.Table{1: int32(2), 2: int32(2)},
				shape,
				b.ints(shape...),
				filter,
				b.input(1, 12, 12, 8),
			),
		)
	},
	"dense_hybrid": func(b *builder) { b.output(b.dense(b.input(5, 9, 70), tt.Int8, 33)) },
	"matmul": func(b *builder) {
		scores := b.matMul(b.input(2, 30, 16), b.input(2, 16, 50))
		b.output(b.matMul(scores, b.weights(tt.Float32, 50, 9)))
	},
	"matmul_hybrid": func(b *builder) { b.output(b.matMul(b.input(3, 30, 16), b.weights(tt.Int8, 16, 20))) },
	"add_n": func(b *builder) {
		x := b.input(300)
		b.output(b.each(opAddN, x, x, b.each(opTanh, x), x, x))
	},
	"mean":         func(b *builder) { b.output(b.reduce(opMean, b.input(3, 2, 200), 1)) },
	"reduce_max":   func(b *builder) { b.output(b.reduce(opReduceMax, b.input(3, 2, 200), 1)) },
	"svdf":         func(b *builder) { b.output(b.svdf(b.input(2, 40), tt.Float32, 50, 8)) },
	"svdf_hybrid":  func(b *builder) { b.output(b.svdf(b.input(2, 40), tt.Int8, 50, 8)) },
	"lstm":         func(b *builder) { b.output(b.lstm(b.input(2, 5, 12), tt.Float32, 30, false)) },
	"lstm_coupled": func(b *builder) { b.output(b.lstm(b.input(2, 5, 12), tt.Float32, 30, true)) },
	"lstm_hybrid":  func(b *builder) { b.output(b.lstm(b.input(2, 5, 12), tt.Int8, 30, false)) },
	"folded": func(b *builder) {
		x := b.input(6, 50)
		shape := b.op(opShape, tt.Table{0: int8(tt.Int32)}, []int32{2}, x)
		b.Tensors[shape].Type = tt.Int32
		tiled := b.op(opTile, nil, []int32{300}, b.weights(tt.Float32, 100), b.ints(3))
		b.output(b.each(opAdd, x, b.op(opReshape, nil, []int32{6, 50}, tiled, shape)))
	},
	"fused_padding": func(b *builder) {
		x := b.conv(b.input(1, 40, 40, 3), tt.Float32, 1, 1, 32)
		y := b.convWith(b.pad(b.each(opRelu, x)), b.weights(tt.Float32, 8, 3, 3, 32), 2, valid)
		b.output(b.each(opRelu, y))
	},
	"three_partitions": func(b *builder) {
		x := b.input(1, 32, 32, 4)
		for _, channels := range []int32{16, 48, 8} {
			x = b.each(opL2Norm, b.conv(b.conv(x, tt.Float32, 3, 1, channels), tt.Float32, 1, 1, 12))
		}
		b.output(x)
	},
	"float16_partitions": func(b *builder) {
		early, late := b.weights(float16Type, 32, 3, 3, 4), b.weights(float16Type, 64, 3, 3, 32)
		x := b.each(opL2Norm, b.convWith(b.input(1, 16, 16, 4), early, 1, same))
		b.output(b.convWith(x, late, 1, same))
	},
	"resize": func(b *builder) {
		pool := tt.Table{1: int32(2), 2: int32(2), 3: int32(2), 4: int32(2)}
		x := b.op(opMaxPool, pool, []int32{1, 32, 32, 4}, b.input(1, 64, 64, 4))
		b.output(b.op(opResize, tt.Table{}, []int32{1, 96, 96, 4}, x, b.ints(96, 96)))
	},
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
			y = b.each([]operator{opAdd, opSub, opMul, opDiv}[r.IntN(4)], x, partner(x))
		case 5:
			y = b.each([]operator{opRelu, opTanh, opSoftmax, opL2Norm}[r.IntN(4)], x)
		case 6:
			y = b.reshape(b.reshape(x, count(shape)), shape...)
		case 7:
			y = b.concat(x, pick())
		case 8:
			y = b.each(opMul, x, b.reduce(opMean, x, 1))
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

// models returns the files by name.
func models() map[string][]byte {
	files := map[string][]byte{}
	for name, build := range builders {
		var b builder
		build(&b)
		files[name+".tflite"] = tt.File(b.Subgraph)
	}
	for seed := range *randomGraphs {
		var b builder
		randomGraph(&b, uint64(seed))
		files[fmt.Sprintf("random_%02d.tflite", seed)] = tt.File(b.Subgraph)
	}
	return files
}

var modelFolder = flag.String("models", "", "write the models to this folder, for tools/oracle/record_litert.py")

func TestMain(m *testing.M) {
	flag.Parse()
	if *modelFolder == "" {
		os.Exit(m.Run())
	}
	for name, data := range models() {
		if err := os.WriteFile(filepath.Join(*modelFolder, name), data, 0o644); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
}
