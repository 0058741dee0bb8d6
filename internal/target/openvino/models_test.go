package openvino_test

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
)

const f32 = graph.Float32

// spellings gives a word of [nodes] its operator and attributes.
var spellings = map[string][]any{
	"Conv3":     {"Conv", "pads", []int64{1, 1, 1, 1}},
	"Up":        {"ConvTranspose", "strides", []int64{2, 2}},
	"Max2":      {"MaxPool", "kernel_shape", []int64{2, 2}, "strides", []int64{2, 2}},
	"Mean2":     {"AveragePool", "kernel_shape", []int64{2, 2}, "strides", []int64{2, 2}},
	"Channels":  {"Concat", "axis", 1},
	"List":      {"Concat", "axis", 0},
	"Halves":    {"Split", "axis", 1, "num_outputs", 2},
	"Depth":     {"DepthToSpace", "blocksize", 2},
	"Space":     {"SpaceToDepth", "blocksize", 2},
	"Heads":     {"Transpose", "perm", []int64{0, 2, 1, 3}},
	"Keys":      {"Transpose", "perm", []int64{0, 2, 3, 1}},
	"Swap":      {"Transpose", "perm", []int64{0, 2, 1}},
	"Groups":    {"Transpose", "perm", []int64{0, 2, 1, 3, 4}},
	"Both":      {"LSTM", "hidden_size", 16, "direction", "bidirectional"},
	"Projected": {"com.microsoft.Attention", "num_heads", 4},
	"SkipNorm":  {"com.microsoft.SkipLayerNormalization", "epsilon", 1e-5},
}

// nodes returns the nodes of text, which has the form "Op inputs > outputs; ...".
func nodes(text string) (parts []Part) {
	for line := range strings.SplitSeq(text, ";") {
		word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		inputs, outputs, _ := strings.Cut(rest, ">")
		spelt := spellings[word]
		if spelt == nil {
			spelt = []any{word}
		}
		parts = append(parts, Node(spelt[0].(string), inputs, outputs, spelt[1:]...))
	}
	return parts
}

// stock returns the constants that any of the models may read. OpenVINO would drop a bias of zeros, so they are random.
func stock() []Part {
	r := rand.New(rand.NewPCG(1, 1))
	random := func(name string, t graph.DType, shape ...int64) Part {
		x := graph.NewTensor(t, shape...)
		for i := range x.Len() {
			x.SetFloat(i, 1+r.Float64())
		}
		return Weight(name, x)
	}
	return []Part{
		random("w", f32, 16, 16, 1, 1), random("w3", f32, 16, 16, 3, 3), random("w2", f32, 16, 16, 2, 2),
		random("from4", f32, 16, 4, 1, 1), random("from8", f32, 16, 8, 1, 1), random("from32", f32, 16, 32, 1, 1),
		random("from64", f32, 16, 64, 1, 1), random("bias", f32, 16), random("gain", f32, 16),
		random("fq", f32, 32, 32), random("fk", f32, 32, 32), random("fv", f32, 32, 32), random("fo", f32, 32, 32),
		random("wide", f32, 32, 96), random("narrow", f32, 96, 32), random("b96", f32, 96), random("b32", f32, 32),
		random("plane", f32, 1, 16, 12, 12), random("f16", f32, 16, 16),
		random("lw", f32, 2, 64, 32), random("lr", f32, 2, 64, 16),
		Float("c", 3), Floats("twice", 1, 1, 2, 2), Int("first", 0),
		Ints("0", 0), Ints("1", 1), Ints("2", 2), Ints("4", 4), Ints("8", 8), Ints("16", 16), Ints("planes", 2, 3),
		Ints("border", 0, 0, 0, 0, 0, 0, 2, 2), Ints("heads", 0, 0, 4, 8), Ints("joined", 0, 0, 32),
		Ints("flat", 0, 16, 144), Ints("grouped", -1, 2, 8, 12, 12), Ints("image", -1, 16, 12, 12),
	}
}

// images are models of an input x of 16 planes, 12 by 12.
var images = map[string]string{
	"residual": "Conv3 x w3 bias > a; Relu a > r; Conv3 r w3 > b; Conv3 b w3 > e; Add e r > s; Relu s > t; " +
		"Conv t w > y",
	"pools":  "Conv x w > a; Max2 a > p; Conv p w > b; Mean2 b > q; Conv q w > y",
	"dense":  "Conv x w > a; Conv3 a w3 > b; Channels a b > d; Relu d > r; Conv r from32 > e; Add e b > y",
	"halves": "Conv x w > a; Halves a > l h; Mul l h > m; Conv m from8 > y",
	"cropped": "Conv x w > a; Slice a 0 8 2 > s; Conv s w > b; Max2 b > p; Pad p border > q; Max2 q > r; " +
		"Conv r w > y",
	"resized":    "Conv x w > a; Resize a _ twice > r; Relu r > t; Up t w2 > u; Tanh u > v; Conv v w > y",
	"rearranged": "Conv x w > a; Depth a > d; Conv d from4 > b; Space b > s; Conv s from64 > y",
	"normalised": "Conv x w > a; InstanceNormalization a gain bias > n; Relu n > r; Conv r w > y",
	"reduced": "Conv x w > a; ReduceMean a planes > m; Tanh m > t; ReduceMax a planes > h; Tanh h > u; " +
		"ReduceSum a planes > s; Tanh s > v; Conv t w > ct; Conv u w > cu; Conv v w > cv; Channels ct cu cv > y",
	"excited": "Conv x w > a; GlobalAveragePool a > m; Conv m w > e; HardSigmoid e > g; Mul g a > s; Conv s w > y",
	"shuffled": "Conv x w > a; Reshape a grouped > g; Groups g > t; Reshape t image > s; " +
		"Slice s 0 8 1 > l; Slice s 8 16 1 > h; Conv h from8 > e; Channels l e > y",
	"patches": "Conv x w > a; Reshape a flat > f; Swap f > t; MatMul t f16 > y",
	"split_bias": "Conv x w bias > a; Relu a > r; Conv r w > b; Conv b w > e; Shape e > s; Gather s first > n; " +
		"Unsqueeze n 0 > l; List l 1 1 1 > to; Expand plane to > k; Channels e k > y",
}

const attention = "MatMul x fq > q; MatMul x fk > k; MatMul x fv > v; Reshape q heads > qh; Reshape k heads > kh; " +
	"Reshape v heads > vh; Heads qh > qt; Keys kh > kt; Heads vh > vt; MatMul qt kt > s; Div s c > d; Softmax d > p; "

// sequences are models of an input x of tokens with 32 features.
var sequences = map[string]string{
	"attention": attention + "MatMul p vt > o; Heads o > t; Reshape t joined > j; MatMul j fo > y",
	"guarded_attention": attention + "IsNaN p > bad; Where bad c p > w1; MatMul w1 vt > o; Heads o > t; " +
		"Reshape t joined > j; MatMul j fo > y",
	"feed_forward": "MatMul x fq > a; LayerNormalization a b32 b32 > n; MatMul n wide > h; Add h b96 > b; " +
		"Relu b > r; MatMul r narrow > o; Add o n > s; MatMul s fo > y",
	"computed_shape": "MatMul x fq > a; Shape a > s; Slice s 0 2 0 > lead; List lead 4 8 > to; Reshape a to > r; " +
		"Heads r > t; Softmax t > y",
	"repeated": "MatMul x fq > a; Unsqueeze a 1 > u; Shape x > s; Slice s 0 1 0 > n; Slice s 1 2 0 > l; " +
		"List n 4 l 1 > to; Expand u to > e; Softmax e > y",
	"log_softmax": "MatMul x wide > a; LogSoftmax a > l; MatMul l narrow > y",
	"recurrent":   "Swap x > t; Swap t > u; MatMul u fq > a; Both a lw lr > all; Softmax all > y",
	"fused_by_ort": "MatMul x fq > a; Projected a wide b96 > o; MatMul o fo > p; SkipNorm p a b32 b32 > n; " +
		"MatMul n fv > y",
}

// ownModels returns the files of the models whose memory testdata/recorded.csv holds, by name.
func ownModels() map[string][]byte {
	files := map[string][]byte{}
	add := func(texts map[string]string, input Part) {
		for name, text := range texts {
			files[name+".onnx"] = Model(18, slices.Concat([]Part{input, Output("y")}, stock(), nodes(text))...)
		}
	}
	add(images, Input("x", f32, "batch", 16, 12, 12))
	add(sequences, Input("x", f32, "batch", "seq", 32))
	return files
}
