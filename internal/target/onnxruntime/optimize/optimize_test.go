package optimize

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph"
	compute "github.com/memstat/memstat/internal/graph/kernel"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/graph/pass"
)

var modelFolder = flag.String("models", "", "write the graphs to this folder, to see what onnxruntime makes of them")

const f32 = graph.Float32

func TestOrdering(t *testing.T) {
	for _, o := range ordering {
		if first, then := slices.Index(Names(), o.first), slices.Index(Names(), o.then); first < 0 || then < first {
			t.Errorf("%s must run before %s: %s", o.first, o.then, o.why)
		}
	}
}

// optimized returns the operators of a file after the passes of a level, in the order of a run.
func optimized(t *testing.T, file []byte, level Level) string {
	t.Helper()
	m := Read(t, file)
	dims := map[string]int64{}
	for _, name := range ops.DimNames(m.Graph) {
		dims[name] = 2
	}
	in, err := ops.Infer(m, ops.Options{Dims: dims, Kernels: compute.Builtin})
	if err != nil {
		t.Fatal(err)
	}
	u := pass.New(in, pass.Options{Debug: &debugcaps.Config{}, Check: true})
	if err := New(u, Options{Level: level, Opset: m.Opset, BlockChannels: 16}).Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	var operators []string
	for _, n := range in.Graph.Nodes {
		operators = append(operators, n.Type)
	}
	return strings.Join(operators, " ")
}

// The inputs and weights that the graphs share.
var (
	image  = Input("x", f32, "batch", 32, 8, 8)
	rows   = Input("x", f32, "batch", "seq", 64)
	filter = Zeros("w", f32, 32, 32, 1, 1)
	matrix = Zeros("w", f32, 64, 64)
	vector = Zeros("k", f32, 64)
)

// between puts nodes that compute b from a between two convolutions.
func between(parts ...Part) []Part {
	return slices.Concat([]Part{image, filter, Node("Conv", "x w", "a")}, parts, []Part{Node("Conv", "b w", "y")})
}

// gelu spells out the GELU of g, with erf.
func gelu(parts ...Part) []Part {
	return append(parts, Float("root", 1.4142135381698608), Float("one", 1), Float("half", 0.5),
		Node("Div", "g root", "d"), Node("Erf", "d", "e"), Node("Add", "e one", "gate"),
		Node("Mul", "g gate", "p"), Node("Mul", "p half", "y"))
}

// normalize spells out n = d / √(mean(d²) + ε) · k.
func normalize(parts ...Part) []Part {
	return append(parts, vector, Float("two", 2), Float("epsilon", 1e-5),
		Node("Pow", "d two", "squares"), Node("ReduceMean", "squares last", "variance"),
		Node("Add", "variance epsilon", "padded"), Node("Sqrt", "padded", "deviation"),
		Node("Div", "d deviation", "plain"), Node("Mul", "plain k", "n"), Ints("last", -1))
}

// residual is the layer normalization of the sum of two inputs.
func residual(dims ...any) []Part {
	return []Part{
		Input("x", f32, dims...), Input("skip", f32, dims...), vector,
		Node("Add", "x skip", "s"), Node("LayerNormalization", "s k k", "n"), Node("Neg", "n", "y"),
	}
}

// Each graph computes y. After it come the operators that onnxruntime 1.32.0 saved at the basic level and at its
// default, in the order of a run.
var graphs = map[string]struct {
	before     []Part
	basic, all string
}{
	"hard swish joins a convolution": {
		between(Node("HardSwish", "a", "b")),
		"Conv HardSigmoid Mul Conv", "ReorderInput Conv Conv ReorderOutput",
	},
	"softplus leaves the layout": {
		between(Node("Softplus", "a", "b")),
		"Conv Softplus Conv", "ReorderInput Conv ReorderOutput Softplus ReorderInput Conv ReorderOutput",
	},
	"padding joins a convolution": {
		between(Node("Relu", "a", "r"), Ints("p", 0, 0, 1, 1, 0, 0, 1, 1), Node("Pad", "r p", "b")),
		"Conv Relu Conv", "ReorderInput Conv Conv ReorderOutput",
	},
	"a linear resize stays blocked": {
		between(Floats("s", 1, 1, 2, 2), Node("Resize", "a _ s", "b", "mode", "linear")),
		"Conv Resize Conv", "ReorderInput Conv Upsample Conv ReorderOutput",
	},
	"a normalization joins a convolution": {
		between(Zeros("k", f32, 32), Node("BatchNormalization", "a k k k k", "b")),
		"Conv Conv", "ReorderInput Conv Conv ReorderOutput",
	},
	"or else becomes one": {
		between(Node("Relu", "a", "r"), Zeros("k", f32, 32), Node("BatchNormalization", "r k k k k", "b")),
		"Conv Relu BatchNormalization Conv", "ReorderInput Conv Conv Conv ReorderOutput",
	},
	"nodes that change nothing go": {
		[]Part{
			rows, Float("one", 1), Node("Neg", "x", "a"), Node("Identity", "a", "b"), Node("Mul", "b one", "c"),
			Node("Cast", "c", "d", "to", f32), Node("Exp", "d", "y"),
		},
		"Neg Exp", "Neg Exp",
	},
	"equal chains are merged": {
		[]Part{
			rows, Node("Neg", "x", "a"), Node("Exp", "a", "b"), Node("Neg", "x", "c"), Node("Exp", "c", "d"),
			Node("Add", "b d", "y"),
		},
		"Neg Exp Add", "Neg Exp Add",
	},
	"a computed shape becomes a constant": {
		[]Part{
			rows, Int("first", 0), Ints("axis", 0), Ints("rest", -1), Node("Shape", "x", "s"),
			Node("Gather", "s first", "n"), Node("Unsqueeze", "n axis", "u"), Node("Concat", "u rest", "c", "axis", 0),
			Node("Reshape", "x c", "y"),
		},
		"Reshape", "Reshape",
	},
	"transposes cancel": {
		[]Part{
			Input("x", f32, "batch", 8, 8, 3), Zeros("w", f32, 16, 3, 1, 1), Zeros("v", f32, 16, 16, 1, 1),
			Node("Transpose", "x", "a", "perm", []int64{0, 3, 1, 2}), Node("Conv", "a w", "b"),
			Node("Transpose", "b", "c", "perm", []int64{0, 2, 3, 1}), Node("Relu", "c", "d"),
			Node("Transpose", "d", "e", "perm", []int64{0, 3, 1, 2}), Node("Conv", "e v", "y"),
		},
		"Transpose Conv Relu Conv", "Transpose Conv Conv ReorderOutput",
	},
	"a reciprocal becomes a quotient": {
		[]Part{
			rows, Float("one", 1), Node("Exp", "x", "e"), Node("Div", "one e", "r"), Node("Mul", "r x", "m"),
			Node("Neg", "m", "y"),
		},
		"Exp Div Neg", "Exp Div Neg",
	},
	"a fixed product is flattened": {
		[]Part{Input("x", f32, 2, 5, 64), matrix, vector, Node("MatMul", "x w", "a"), Node("Add", "a k", "y")},
		"Reshape Gemm Reshape", "Reshape Gemm Reshape",
	},
	"a Gemm takes its activation": {
		[]Part{
			Input("x", f32, "batch", 64), matrix, vector,
			Node("MatMul", "x w", "a"), Node("Add", "a k", "b"), Node("Relu", "b", "y"),
		},
		"Gemm Relu", "FusedGemm",
	},
	"a product transposes and scales": {
		[]Part{
			rows, Float("scale", 8), Node("Transpose", "x", "t", "perm", []int64{0, 2, 1}),
			Node("MatMul", "x t", "m"), Node("Div", "m scale", "s"), Node("Softmax", "s", "y"),
		},
		"Transpose MatMul Div Softmax", "FusedMatMul Softmax",
	},
	"a GELU":             {gelu(rows, Node("Neg", "x", "g")), "Neg Gelu", "Neg Gelu"},
	"a GELU with a bias": {gelu(rows, vector, Node("Add", "x k", "g")), "Add Gelu", "BiasGelu"},
	"a swish": {
		[]Part{rows, Node("Sigmoid", "x", "s"), Node("Mul", "x s", "y")},
		"Sigmoid Mul", "QuickGelu",
	},
	"a layer normalization": {
		normalize(rows, Node("ReduceMean", "x last", "mean"), Node("Sub", "x mean", "d"), Node("Add", "n k", "y")),
		"LayerNormalization", "LayerNormalization",
	},
	"an RMS normalization": {
		normalize(Input("d", f32, "batch", "seq", 64), Node("Neg", "n", "y")),
		"Pow ReduceMean Add Sqrt Div Mul Neg", "SimplifiedLayerNormalization Neg",
	},
	"a residual sum of three axes": {
		residual("batch", "seq", 64),
		"Add LayerNormalization Neg", "SkipLayerNormalization Neg",
	},
	"a residual sum of four axes": {
		residual("batch", "seq", 2, 64),
		"Add LayerNormalization Neg", "Add LayerNormalization Neg",
	},
	"a sum that is read again is not fused": {
		[]Part{
			rows, matrix, vector, Node("MatMul", "x w", "m"), Node("Add", "m k", "a"), Node("Add", "a x", "s"),
			Node("LayerNormalization", "s k k", "n"), Node("Add", "n s", "y"),
		},
		"MatMul Add Add LayerNormalization Add", "MatMul Add Add LayerNormalization Add",
	},
	"float16 computes between casts": {
		[]Part{Input("x", graph.Float16, "batch", 64), Node("Erf", "x", "a"), Node("Erf", "a", "y")},
		"Cast Erf Erf Cast", "Cast Erf Erf Cast",
	},
	"a quantized matrix is read as it is": {
		[]Part{
			rows, Zeros("w", graph.Int8, 64, 64), Float("s", 2), Zeros("z", graph.Int8),
			Node("DequantizeLinear", "w s z", "d"), Node("MatMul", "x d", "y"),
		},
		"DequantizeLinear MatMul", "MatMulNBits",
	},
	"a quantized group is one kernel": {
		[]Part{
			Input("x", graph.Uint8, "batch", 64), Float("s", 2), Zeros("z", graph.Uint8),
			Node("DequantizeLinear", "x s z", "d"), Node("Sigmoid", "d", "e"), Node("QuantizeLinear", "e s z", "y"),
		},
		"DequantizeLinear Sigmoid QuantizeLinear", "QLinearSigmoid",
	},
	"a product quantizes its own input": {
		[]Part{
			rows, vector, Zeros("w", graph.Int8, 64, 64), Float("s", 2), Zeros("z", graph.Int8),
			Node("DynamicQuantizeLinear", "x", "q scale zero"), Node("MatMulInteger", "q w zero z", "sums"),
			Node("Cast", "sums", "c", "to", f32), Node("Mul", "scale s", "both"), Node("Mul", "c both", "m"),
			Node("Add", "m k", "y"),
		},
		"DynamicQuantizeLinear Mul MatMulInteger Cast Mul Add", "DynamicQuantizeMatMul",
	},
}

func TestGraphs(t *testing.T) {
	for name, tt := range graphs {
		t.Run(name, func(t *testing.T) {
			file := Model(20, append(tt.before, Output("y"))...)
			if *modelFolder != "" {
				if err := os.WriteFile(filepath.Join(*modelFolder, name+".onnx"), file, 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if got := optimized(t, file, Basic); got != tt.basic {
				t.Errorf("the basic level gives %q, want %q", got, tt.basic)
			}
			if got := optimized(t, file, All); got != tt.all {
				t.Errorf("all the levels give %q, want %q", got, tt.all)
			}
		})
	}
}
