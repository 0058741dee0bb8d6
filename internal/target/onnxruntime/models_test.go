package onnxruntime_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/graph"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
)

var modelFolder = flag.String("models", "", "write the test models to this folder, to record onnxruntime on them")

// models are small graphs, each with some of what the target models. Their weights are in a file
// that is never written; the recorder makes them up.
var models = map[string]func(*network){
	"convolutions": convolutions,
	"encoder":      encoder,
	"decoder":      decoder,
	"recurrent":    recurrent,
	"control":      control,
	"half":         half,
	"static_int8":  staticInt8,
	"dynamic_int8": dynamicInt8,
	"regressor":    func(n *network) { forest(n, 60, 0) },
	"classifier":   func(n *network) { forest(n, 30, 8) },
	"machine":      supportVectors,
	"labels":       labels,

	// In each of these, one charge is most of the RAM.
	"matrices":      func(n *network) { products(n, "x", 12, 1024) },
	"one_matrix":    func(n *network) { products(n, "x", 1, 4096) },
	"filters":       func(n *network) { pointwise(n, 12, 1024) },
	"large_filters": func(n *network) { pointwise(n, 2, 3072) },
	"addend":        addend,
	"long_chain":    func(n *network) { chain(n, 20_000) },
	"wide_input":    wideInput,
	"inside_loop":   func(n *network) { looped(n, 1, true) },
	"around_loop":   func(n *network) { looped(n, 1, false) },
	"around_loops":  func(n *network) { looped(n, 2, false) },
}

func TestWriteModels(t *testing.T) {
	if *modelFolder == "" {
		t.Skip("give -models to write the models")
	}
	for name := range models {
		must(t, os.WriteFile(filepath.Join(*modelFolder, name+".onnx"), build(models[name]), 0o644))
	}
}

const f32 = graph.Float32

// A network collects the parts of a model, and names its tensors.
type network struct {
	parts  []Part
	names  int
	offset int64 // of the next weight in its file
}

func build(model func(*network)) []byte {
	n := &network{}
	model(n)
	imports := func(domain string, version int64) []byte { return Message(8, Message(1, domain), Numbers(2, version)) }
	return slices.Concat(Model(17, n.parts...), imports("com.microsoft", 1), imports("ai.onnx.ml", 2))
}

func write(t testing.TB, file []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.onnx")
	must(t, os.WriteFile(path, file, 0o644))
	return path
}

func (n *network) add(parts ...Part) { n.parts = append(n.parts, parts...) }

func (n *network) name() string {
	n.names++
	return "t" + strconv.Itoa(n.names)
}

// op adds a node, and returns its output.
func (n *network) op(operator, inputs string, attrs ...any) string {
	out := n.name()
	n.add(Node(operator, inputs, out, attrs...))
	return out
}

func (n *network) weight(t graph.DType, shape ...int64) string {
	const pageBytes = 4096
	name := n.name()
	x := graph.Tensor{Type: t, Shape: shape}
	entry := func(key string, value any) Part { return Message(13, Message(1, key), Message(2, fmt.Sprint(value))) }
	isExternal := Numbers(14, 1)
	place := slices.Concat(entry("location", "weights.data"), entry("offset", n.offset), entry("length", x.Bytes()))
	n.add(Weight(name, x, place, isExternal))
	n.offset += (x.Bytes() + pageBytes - 1) / pageBytes * pageBytes
	return name
}

func (n *network) number(value float64) string {
	name := n.name()
	n.add(Float(name, value))
	return name
}

func (n *network) ints(values ...int64) string {
	name := n.name()
	n.add(Ints(name, values...))
	return name
}

func (n *network) zero(t graph.DType) string {
	name := n.name()
	n.add(Zeros(name, t))
	return name
}

func join(names ...string) string { return strings.Join(names, " ") }

func (n *network) conv(x string, in, out, kernel, groups int64) string {
	filter := n.weight(f32, out, in/groups, kernel, kernel)
	return n.op("Conv", join(x, filter), "pads", slices.Repeat([]int64{kernel / 2}, 4), "group", int(groups))
}

func (n *network) batchNorm(x string, channels int64) string {
	for range 4 {
		x = join(x, n.weight(f32, channels))
	}
	return n.op("BatchNormalization", x)
}

func (n *network) linear(x string, in, out int64) string {
	return n.op("Add", join(n.op("MatMul", join(x, n.weight(f32, in, out))), n.weight(f32, out)))
}

// convolutions has residual sums, channels that do not fill a block, and operators that leave the blocked layout.
func convolutions(n *network) {
	n.add(Input("x", f32, "batch", 3, 96, 96))
	x := n.op("Relu", n.batchNorm(n.conv("x", 3, 24, 3, 1), 24))
	wide := n.op("HardSwish", n.conv(x, 24, 96, 1, 1))
	wide = n.op("Relu", n.conv(wide, 96, 96, 3, 96))
	x = n.op("Relu", n.op("Add", join(n.conv(wide, 96, 24, 1, 1), x)))
	x = n.op("MaxPool", n.conv(x, 24, 64, 3, 1), "kernel_shape", []int64{2, 2}, "strides", []int64{2, 2})
	gate := n.op("Sigmoid", n.conv(n.op("GlobalAveragePool", x), 64, 64, 1, 1))
	x = n.op("Concat", join(n.op("Mul", join(x, gate)), n.op("LRN", x, "size", 5)), "axis", 1)
	x = n.op("ConvTranspose", join(x, n.weight(f32, 128, 32, 2, 2)), "strides", []int64{2, 2})
	x = n.op("MaxPool", x, "kernel_shape", []int64{12, 12}, "strides", []int64{12, 12})
	x = n.op("Relu", n.conv(n.op("Relu", n.conv(x, 32, 512, 3, 1)), 512, 1024, 3, 1))
	n.add(Output(n.op("Softmax", n.linear(n.op("Flatten", n.op("GlobalAveragePool", x)), 1024, 1000))))
}

// encoder spells out its norms and its GELU, and computes the shapes of its heads, as older exporters do.
func encoder(n *network) {
	const width, heads = 384, 6
	n.add(Input("ids", graph.Int64, "batch", "seq"), Input("mask", graph.Int64, "batch", "seq"))
	n.add(Int("first", 0), Int("second", 1))
	reshape := func(x string, tail ...int64) string {
		size := func(axis string) string {
			return n.op("Unsqueeze", join(n.op("Gather", join(n.op("Shape", x), axis)), n.ints(0)))
		}
		return n.op("Reshape", join(x, n.op("Concat", join(size("first"), size("second"), n.ints(tail...)), "axis", 0)))
	}
	split := func(x string, perm ...int64) string {
		return n.op("Transpose", reshape(n.linear(x, width, width), heads, width/heads), "perm", perm)
	}
	norm := func(x string) string {
		centred := n.op("Sub", join(x, n.op("ReduceMean", x, "axes", []int64{-1})))
		variance := n.op("ReduceMean", n.op("Pow", join(centred, n.number(2))), "axes", []int64{-1})
		plain := n.op("Div", join(centred, n.op("Sqrt", n.op("Add", join(variance, n.number(1e-5))))))
		return n.op("Add", join(n.op("Mul", join(plain, n.weight(f32, width))), n.weight(f32, width)))
	}

	bias := n.op("Cast", n.op("Unsqueeze", join("mask", n.ints(1, 2))), "to", f32)
	x := n.op("Gather", join(n.weight(f32, 8000, width), "ids"))
	for range 4 {
		scores := n.op("Div", join(n.op("MatMul", join(split(x, 0, 2, 1, 3), split(x, 0, 2, 3, 1))), n.number(8)))
		mixed := n.op("MatMul", join(n.op("Softmax", n.op("Add", join(scores, bias))), split(x, 0, 2, 1, 3)))
		joined := reshape(n.op("Transpose", mixed, "perm", []int64{0, 2, 1, 3}), width)
		x = norm(n.op("Add", join(n.linear(joined, width, width), x)))

		hidden := n.linear(x, width, 4*width)
		gate := n.op("Add", join(n.op("Erf", n.op("Div", join(hidden, n.number(1.4142135381698608)))), n.number(1)))
		hidden = n.op("Mul", join(n.op("Mul", join(hidden, gate)), n.number(0.5)))
		x = norm(n.op("Add", join(n.linear(hidden, 4*width, width), x)))
	}
	n.add(Output(x))
}

// decoder has onnxruntime's own operators: weights of four bits, and attention with a cache.
func decoder(n *network) {
	const width, heads, cached, size, block = 512, 8, 2, 64, 32
	n.add(Input("x", f32, 1, "seq", width), Input("mask", graph.Int64, 1, "total"), Int("second", 1))
	total := n.op("Cast", n.op("Gather", join(n.op("Shape", "mask"), "second")), "to", graph.Int32)
	last := n.op("Sub", join(n.op("ReduceSum", join("mask", n.ints(1)), "keepdims", 0), n.ints(1)))
	last = n.op("Cast", last, "to", graph.Int32)
	product := func(x string, in, out int64) string {
		stored := join(n.weight(graph.Uint8, out, in/block, block/2), n.weight(f32, out*in/block))
		return n.op("com.microsoft.MatMulNBits", join(x, stored),
			"K", int(in), "N", int(out), "bits", 4, "block_size", block, "accuracy_level", 4)
	}
	x := "x"
	for layer := range 6 {
		var pasts, presents string
		for _, kind := range []string{"key", "value"} {
			past, present := fmt.Sprintf("past.%d.%s", layer, kind), fmt.Sprintf("present.%d.%s", layer, kind)
			n.add(Input(past, f32, 1, cached, "past", size), Output(present))
			pasts, presents = join(pasts, past), join(presents, present)
		}
		mixed := n.name()
		inputs := join(product(x, width, (heads+2*cached)*size), "_ _", pasts, last, total)
		n.add(Node("com.microsoft.GroupQueryAttention", inputs, join(mixed, presents),
			"num_heads", heads, "kv_num_heads", cached))
		x = n.op("Add", join(x, product(mixed, width, width)))
		gate := product(x, width, 8*width)
		x = n.op("Add", join(x, product(n.op("Mul", join(gate, n.op("Sigmoid", gate))), 8*width, width)))
	}
	n.add(Output(x))
}

func recurrent(n *network) {
	const width = 256
	n.add(Input("x", f32, "seq", "batch", width))
	both := join("x", n.weight(f32, 2, 4*width, width), n.weight(f32, 2, 4*width, width))
	x := n.op("LSTM", both, "hidden_size", width, "direction", "bidirectional")
	x = n.op("ReduceMax", x, "axes", []int64{1}, "keepdims", 0)
	x = n.op("GRU", join(x, n.weight(f32, 1, 3*width, width), n.weight(f32, 1, 3*width, width)), "hidden_size", width)
	n.add(Output(n.op("Neg", n.op("Softmax", x, "axis", 0))))
}

// control has a loop that stacks its results, and a branch that depends on the data.
func control(n *network) {
	const width = 1024
	n.add(Input("x", f32, "batch", width), Int("steps", 8))
	matrix := n.weight(f32, width, width)
	body := Graph(
		Input("i", graph.Int64), Input("go", graph.Bool), Input("state", f32, "batch", width),
		Node("Identity", "go", "again"),
		Node("MatMul", "state "+matrix, "product"),
		Node("Add", "product start", "sum"),
		Node("Tanh", "sum", "next"),
		Node("Neg", "next", "piece"),
		Output("again next piece"))
	n.add(Node("Relu", "x", "start"), Node("Loop", "steps _ start", "end pieces", "body", body))
	branch := func(operator string) Subgraph {
		return Graph(Node(operator, "end", "a"+operator), Node("Exp", "a"+operator, "b"+operator), Output("b"+operator))
	}
	positive := n.op("Greater", join(n.op("ReduceMean", "pieces", "keepdims", 0), n.number(0)))
	n.add(Output(n.op("Sin", n.op("If", positive, "then_branch", branch("Abs"), "else_branch", branch("Neg")))))
}

// half is 128 MiB of float16 matrices, for which the provider has no kernel.
func half(n *network) {
	const width = 2048
	x := "x"
	n.add(Input(x, graph.Float16, "batch", width))
	for range 16 {
		x = n.op("MatMul", join(x, n.weight(graph.Float16, width, width)))
	}
	n.add(Output(x))
}

// staticInt8 has its operators between QuantizeLinear and DequantizeLinear nodes.
func staticInt8(n *network) {
	const channels = 64
	n.add(Input("x", f32, "batch", channels, 56, 56))
	scaling := join(n.number(0.1), n.zero(graph.Uint8))
	round := func(x string) string {
		return n.op("DequantizeLinear", join(n.op("QuantizeLinear", join(x, scaling)), scaling))
	}
	x := round("x")
	for range 3 {
		stored := join(n.weight(graph.Int8, channels, channels, 3, 3), n.number(0.01), n.zero(graph.Int8))
		y := round(n.op("Conv", join(x, n.op("DequantizeLinear", stored)), "pads", []int64{1, 1, 1, 1}))
		x = round(n.op("Add", join(x, y)))
	}
	n.add(Output(x))
}

// dynamicInt8 quantises the input of each product as it runs.
func dynamicInt8(n *network) {
	const width = 1536
	x := "x"
	n.add(Input(x, f32, "batch", width))
	for range 6 {
		bytes, scale, zero := n.name(), n.name(), n.name()
		n.add(Node("DynamicQuantizeLinear", x, join(bytes, scale, zero)))
		sums := n.op("MatMulInteger", join(bytes, n.weight(graph.Int8, width, width), zero, n.zero(graph.Int8)))
		x = n.op("Mul", join(n.op("Cast", sums, "to", f32), n.op("Mul", join(scale, n.number(0.001)))))
		x = n.op("Relu", n.op("Add", join(x, n.weight(f32, width))))
	}
	n.add(Output(x))
}

// forest is full trees of 512 leaves. With no classes it is a regressor.
func forest(n *network, trees, classes int64) {
	const leaves, features = 512, 20
	var tree, id, feature, left, right, leafTree, leafID, class []int64
	var modes []string
	for t := range trees {
		for i := range int64(2*leaves - 1) {
			tree, id, feature = append(tree, t), append(id, i), append(feature, i%features)
			if i < leaves-1 {
				modes, left, right = append(modes, "BRANCH_LEQ"), append(left, 2*i+1), append(right, 2*i+2)
				continue
			}
			modes, left, right = append(modes, "LEAF"), append(left, 0), append(right, 0)
			for c := range max(classes, 1) {
				leafTree, leafID, class = append(leafTree, t), append(leafID, i), append(class, c)
			}
		}
	}
	halves := func(count int) []float64 { return slices.Repeat([]float64{0.5}, count) }
	attrs := func(leaf string, more ...any) []any {
		return append(more,
			"nodes_treeids", tree, "nodes_nodeids", id, "nodes_featureids", feature, "nodes_modes", modes,
			"nodes_truenodeids", left, "nodes_falsenodeids", right, "nodes_values", halves(len(id)),
			"nodes_hitrates", halves(len(id)), "nodes_missing_value_tracks_true", make([]int64, len(id)),
			leaf+"_treeids", leafTree, leaf+"_nodeids", leafID, leaf+"_ids", class, leaf+"_weights", halves(len(class)))
	}
	n.add(Input("x", f32, "batch", features))
	if classes == 0 {
		n.add(Node("ai.onnx.ml.TreeEnsembleRegressor", "x", "y", attrs("target", "n_targets", 1)...), Output("y"))
		return
	}
	classifier := attrs("class", "classlabels_int64s", class[:classes])
	n.add(Node("ai.onnx.ml.TreeEnsembleClassifier", "x", "label y", classifier...), Output("label y"))
}

func supportVectors(n *network) {
	const vectors, features = 4000, 250
	n.add(Input("x", f32, "batch", features))
	n.add(Output(n.op("ai.onnx.ml.SVMRegressor", "x", "kernel_type", "RBF", "n_supports", vectors,
		"kernel_params", []float64{1, 0, 3}, "rho", []float64{0},
		"coefficients", make([]float64, vectors), "support_vectors", make([]float64, vectors*features))))
}

func labels(n *network) {
	var numbers []int64
	var words []string
	for i := range int64(50_000) {
		numbers, words = append(numbers, i), append(words, fmt.Sprint("word", i))
	}
	n.add(Input("x", graph.Int64, "batch"))
	n.add(Output(n.op("ai.onnx.ml.LabelEncoder", "x", "keys_int64s", numbers, "values_strings", words)))
}

// products multiplies an input by some square matrices, which the kernels pack.
func products(n *network, x string, count int, width int64) {
	n.add(Input(x, f32, "batch", int(width)))
	for range count {
		x = n.op("MatMul", join(x, n.weight(f32, width, width)))
	}
	n.add(Output(x))
}

// pointwise has filters that the optimizer puts in the blocked layout.
func pointwise(n *network, count int, channels int64) {
	x := "x"
	n.add(Input(x, f32, "batch", int(channels), 2, 2))
	for range count {
		x = n.conv(x, channels, channels, 1, 1)
	}
	n.add(Output(x))
}

// addend has weights that are read where they lie.
func addend(n *network) {
	const length = 1 << 19
	x := "x"
	n.add(Input(x, f32, "batch", length))
	for range 32 {
		x = n.op("Add", join(x, n.weight(f32, length)))
	}
	n.add(Output(x))
}

func chain(n *network, length int) {
	x := "x"
	n.add(Input(x, f32, "batch", 64))
	for i := range length {
		x = n.op([]string{"Relu", "Neg", "Sigmoid", "Identity"}[i%4], x)
	}
	n.add(Output(x))
}

func wideInput(n *network) {
	n.add(Input("x", f32, "batch", 1<<20), Output(n.op("ReduceMax", "x")))
}

// looped has products within some loops. Their matrices are in the innermost body, or else in the top graph.
func looped(n *network, loops int, inside bool) {
	const width = 3072
	carry := func(n *network, x string) {
		n.add(Input(x+"i", graph.Int64), Input(x+"go", graph.Bool), Input(x, f32, "batch", width))
		n.add(Output(n.op("Identity", x+"go")))
	}
	body := &network{names: 100}
	holder := n
	if inside {
		holder = body
	}
	x := "carried"
	carry(body, x)
	for range 2 {
		x = body.op("MatMul", join(x, holder.weight(f32, width, width)))
	}
	body.add(Output(x))
	for i := 1; i < loops; i++ {
		outer := &network{names: 100 * (i + 1)}
		x = fmt.Sprint("carried", i)
		carry(outer, x)
		outer.add(Output(outer.op("Loop", join("twice _", x), "body", Graph(body.parts...))))
		body = outer
	}
	n.add(Input("x", f32, "batch", width), Int("twice", 2))
	n.add(Output(n.op("Loop", "twice _ x", "body", Graph(body.parts...))))
}
