package transform

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/graph/pass"
)

// program returns nodes written as "Op inputs > outputs; ...".
func program(text string) []Part {
	var parts []Part
	for line := range strings.SplitSeq(text, ";") {
		op, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		inputs, outputs, _ := strings.Cut(rest, ">")
		attrs := map[string][]any{
			"Heads": {"perm", []int64{0, 2, 1, 3}}, "Keys": {"perm", []int64{0, 2, 3, 1}},
			"Tokens": {"perm", []int64{0, 2, 1}}, "Flip": {"perm", []int64{1, 0}},
			"Planes": {"axes", []int64{2, 3}},
			"Concat": {"axis", -1}, "Stack": {"axis", 0}, "Channels": {"axis", 1},
			"Split": {"axis", 0, "num_outputs", 2}, "Cast": {"to", int(f32)},
		}[op]
		op = strings.NewReplacer("Heads", "Transpose", "Keys", "Transpose", "Tokens", "Transpose", "Flip", "Transpose",
			"Planes", "MeanVarianceNormalization", "Stack", "Concat", "Channels", "Concat").Replace(op)
		parts = append(parts, Node(op, inputs, outputs, attrs...))
	}
	return parts
}

// build returns a model that may use any of a stock of inputs and constants. Its output is y.
func build(text string, more ...Part) []Part {
	return slices.Concat([]Part{
		Input("x", f32, 1, 4, 6, 8), Input("x2", f32, 1, 4, 6, 8), Input("m", f32, 6, 8), Input("m2", f32, 6, 8),
		Input("d", f32, "batch", 8),
		Zeros("w", f32, 4, 4, 1, 1), Zeros("bias", f32, 4, 1, 1), Zeros("b4", f32, 4), Zeros("fc", f32, 8, 8),
		Zeros("gain", f32, 8), Zeros("table", f32, 6, 8),
		Zeros("w8", graph.Int8, 4, 4, 1, 1), Zeros("fc4", graph.Int4, 8, 8), Zeros("zero", graph.Uint8),
		Float("c", 2), Float("one", 1),
		Input("keep", graph.Bool, 6, 8),
		Ints("last", -1), Ints("0", 0), Ints("1", 1), Ints("4", 4), Ints("8", 8), Ints("same", 6, 8),
		Ints("flat", 48), Ints("planes", 1, 4, 48), Output("y"),
	}, program(text), more)
}

const norm = "Pow v c > p; ReduceMean p last > var; Add var c > e; Sqrt e > s; Div v s > n; Mul n gain > y"

var rewrites = map[string]struct{ model, want string }{
	"no-ops and dead nodes": {"Identity m > a; Cast a > b; Reshape b same > r; Dropout r > e mask; " +
		"Softmax e > y; Tanh m > dead", "Softmax"},
	"an output stays": {"Identity m > y", "Identity"},
	"reversing is no no-op": {"Neg 8 > far; Sub far 1 > end; Slice m last end last last > a; Softmax a > y",
		"Slice Softmax"},
	"a fixed dimension folds": {"Shape d > s; Gather s 1 > n; Concat n last > to; Reshape d to > y", "Reshape"},
	"a free one does not": {"Shape d > s; Gather s 0 > n; Concat last n > to; Reshape d to > y",
		"Shape Gather Concat Reshape"},
	"views in a row": {"Reshape m flat > a; Unsqueeze a 0 > b; Softmax b > y", "Reshape Softmax"},
	"there and back": {"Reshape m flat > a; Reshape a same > b; Softmax b > y", "Softmax"},
	"an image as tokens": {"Conv x w > a; Reshape a planes > b; Tokens b > t; Softmax t > y",
		"Reorder Conv Reorder Softmax"},
	"an instance norm": {"Conv x w > a; Planes a > b; Conv b w > y",
		"Reorder Conv MeanVarianceNormalization Conv Reorder"},
	"transposing unit axes": {"ReduceMax m 0 > r; Transpose r > y", "ReduceMax Reshape[Transpose]"},

	"bias, norm and activation": {"Conv x w > a; Add a bias > b; BatchNormalization b b4 b4 b4 b4 > n; Relu n > y",
		"Reorder Conv[Conv Add BatchNormalization Relu] Reorder"},
	"the first convolution takes the sum": {"Conv x2 w > b; Conv x w > a; Add a b > s; Relu s > y",
		"Reorder Reorder Conv Conv[Conv Add Relu] Reorder"},
	"a result needed twice":  {"MatMul m fc > a; Relu a > r; Concat a r > y", "MatMul Relu Concat"},
	"a product takes no sum": {"MatMul m fc > a; Add a gain > b; Add b m2 > y", "MatMul[MatMul Add] Add"},
	"GELU": {"MatMul m fc > a; Div a c > h; Erf h > e; Add e c > f; Mul a f > g; " +
		"Mul g c > y", "MatMul[MatMul Div Erf Add Mul Mul]"},
	"a tree of elementwise nodes": {"Tanh m > a; Exp m2 > b; Sub a b > s; Abs s > y",
		"Elementwise[Tanh Exp Sub Abs]"},

	"RMS norm": {"Identity m > v;" + norm, "RMSNormalization[Pow ReduceMean Add Sqrt Div Mul]"},
	"layer norm": {"ReduceMean m last > mean; Sub m mean > v;" + norm,
		"MeanVarianceNormalization[ReduceMean Sub Pow ReduceMean Add Sqrt Div] Mul"},
	"rotary embedding": {"Slice m 0 4 last > lo; Slice m 4 8 last > hi; Neg hi > n; Concat n lo > r; " +
		"Mul m table > a; Mul r table > b; Add a b > y",
		"RotaryEmbedding[Slice Slice Neg Concat Mul Mul Add]"},
	"attention": {"Heads x > q; Keys x2 > k; Heads x2 > v; MatMul q k > s; Div s c > t; Softmax t > p; " +
		"MatMul p v > o; Heads o > y",
		"Div Transpose ScaledDotProductAttention[Transpose MatMul Softmax Transpose MatMul Transpose]"},
	"attention whose weights are wanted": {"Heads x > q; Keys x2 > k; MatMul q k > s; Softmax s > p; " +
		"MatMul p q > o; Concat o p > y",
		"Transpose Transpose MatMul Softmax MatMul Concat"},

	"a layer norm comes apart": {"LayerNormalization m gain gain > y",
		"MeanVarianceNormalization Elementwise[Mul Add]"},
	"further, with four axes": {"LayerNormalization x gain gain > y", "ReduceMean Sub RMSNormalization Add"},
	"a broadcast to a computed shape": {"Shape d > s; Tanh d > a; ReduceMax a 0 > r; Expand r s > y",
		"Tanh ReduceMax Shape Expand Mul"},
	"a triangle of free size": {"Trilu d > y",
		"Shape Gather Range Reshape Gather Range Reshape GreaterOrEqual Where"},
	"a shape that a constant can say": {"Shape d > s; Gather s 0 > n; Concat n 4 last > to; Reshape d to > y",
		"Reshape"},
	"a transposed convolution only scales and shifts": {"ConvTranspose x w > a; Add a bias > b; Relu b > y",
		"Reorder ConvTranspose[ConvTranspose Add] Relu Reorder"},
	"a repeated node":                 {"Where keep m m2 > a; Where keep m m2 > e; Concat a e > y", "Where Concat"},
	"a product with one":              {"Softmax m > a; Mul a one > r; Softmax r > y", "Softmax Softmax"},
	"two transpositions":              {"Heads x > a; Keys a > e; Softmax e > y", "Transpose Softmax"},
	"a product transposes for itself": {"Flip m2 > t; MatMul m t > y", "MatMul"},
	"a function moves up to its product": {"MatMul m fc > a; Reshape a flat > r; Relu r > y",
		"MatMul[MatMul Relu] Reshape"},
	"but not past a second reader": {"Flip m > t; Reshape t flat > r; Relu r > a; Reshape t flat > e; Concat a e > y",
		"Transpose Reshape Relu Reshape Concat"},
	"slices that cover an axis": {"Slice m 4 8 last > hi; Slice m 0 4 last > lo; Sub hi lo > y", "Split Sub"},
	"slices that leave a gap":   {"Slice m 4 8 last > hi; Slice m 0 1 last > lo; Sub hi lo > y", "Slice Slice Sub"},
	"free shapes make chains, not trees": {"Tanh d > a; Exp d > e; Sub a e > s; Abs s > y",
		"Exp Elementwise[Tanh Sub Abs]"},

	"compressed weights": {"DequantizeLinear fc4 c > k; MatMul m k > y", "MatMul[DequantizeLinear MatMul]"},
	"quantised convolution": {"QuantizeLinear x c zero > q; DequantizeLinear q c zero > f; " +
		"DequantizeLinear w8 c > k; Conv f k > a;" +
		"QuantizeLinear a c zero > r; DequantizeLinear r c zero > g; Flatten g > h; Softmax h > y",
		"QuantizeLinear Reorder Conv[DequantizeLinear DequantizeLinear Conv QuantizeLinear] " +
			"Reorder Flatten DequantizeLinear Softmax"},
}

func TestRewrites(t *testing.T) {
	for name, tt := range rewrites {
		t.Run(name, func(t *testing.T) {
			if got := outline(compile(t, pass.Options{}, build(tt.model)...).Graph.Nodes); got != tt.want {
				t.Errorf("got  %s\nwant %s", got, tt.want)
			}
		})
	}
}

func TestRewritesInBodies(t *testing.T) {
	branch := func(text, output string) Subgraph { return Graph(append(program(text), Output(output))...) }
	u := compile(t, pass.Options{}, build("Tanh m > a; Identity a > b", Input("go", graph.Bool),
		Node("If", "go", "y", "then_branch", branch("Exp b > e; Abs e > t", "t"), "else_branch",
			branch("Neg c > k; Mul m k > f", "f")))...)
	if got, want := outline(u.Graph.Nodes), "Tanh If{Elementwise[Exp Abs]}{Mul}"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if place := u.Place(u.value("t")); place.Base.Name != "t" {
		t.Errorf("a body overwrites %q, which is not its own", place.Base.Name)
	}
}

func TestStorage(t *testing.T) {
	for name, tt := range map[string]struct {
		model, base string
		offset      int64
		why         string
	}{
		"view":              {"Reshape m flat > v; Softmax v > y", "m", 0, "view"},
		"overwrite":         {"Softmax m > a; Relu a > v; Softmax v > y", "a", 0, "overwrites"},
		"not an input":      {"Relu m > v; Softmax v > y", "v", 0, "caller"},
		"not a live tensor": {"Softmax m > a; Relu a > v; MatMul a fc > p; Concat v p > y", "v", 0, "needed later"},
		"not queries that are values too": {"Tanh m > a; Unsqueeze a 0 > q; Flip m2 > t; Exp t > k; " +
			"MatMul q k > s; Softmax s > p; MatMul p q > v; Tanh v > y", "v", 0, "twice"},
		"a softmax": {"MatMul m fc > a; Softmax a > v; MatMul v fc > y", "a", 0, "overwrites"},
		"tokens of an image": {"Conv x w > a; Reshape a planes > r; Tokens r > v; Tanh v > t; Concat v t > y", "a",
			0, "same bytes"},
		"not a broadcast": {"ReduceMax m last > a; Softmax a > s; Add s m2 > v; Softmax v > y", "v", 0,
			"another shape"},
		"not a dynamic tensor": {"Softmax d > a; Relu a > v; Softmax v > y", "v", 0, "fixed shapes"},
		"sum": {"Conv x w > a; Conv a w > b; Conv b w > e; Add e a > v; Conv v w > y", "a", 0,
			"added in place"},
		"not a live addend": {"Conv x w > a; Conv a w > b; Conv b w > e; Add e a > v; Channels v a > y", "v", 0,
			"needed later"},
		"not the kernel's own": {"Conv x w > a; Conv a w > e; Add e a > v; Conv v w > y", "v", 0, ""},
		"concatenation": {"Softmax m > a; Softmax m2 > v; Stack a v > s; Softmax s > y", "s", 192,
			"concatenation"},
		"nested": {"Softmax m > a; Softmax m2 > v; Softmax v > b; Stack a v > s; Stack b s > t; " +
			"Softmax t > y", "t", 384, "concatenation"},
		"not twice":       {"Softmax m > a; Stack a a > v; Softmax v > y", "v", 0, "already lies"},
		"not interleaved": {"Softmax m > a; Softmax m2 > b; Concat a b > v; Softmax v > y", "v", 0, "interleaved"},
		"not channels last": {"Conv x w > a; Conv x2 w > b; Channels a b > v; Flatten v > y", "v", 0,
			"channels last"},
		"split": {"Softmax m > a; Split a > h v; Concat h v > y", "a", 96, "piece"},
	} {
		t.Run(name, func(t *testing.T) {
			u := compile(t, pass.Options{}, build(tt.model)...)
			got := u.Place(u.value("v"))
			if got.Base.Name != tt.base || got.Offset.Peek().Hi != tt.offset || !strings.Contains(got.Why, tt.why) {
				t.Errorf("v lies in %s at %v (%s), want %s at %d (%s)", got.Base.Name, got.Offset, got.Why, tt.base,
					tt.offset, tt.why)
			}
		})
	}
}

// FuzzOddNodes damages the models of the other tests.
// Where a file's stored shapes are trusted, no rule has checked its nodes.
func FuzzOddNodes(f *testing.F) {
	for seed := range uint64(300) {
		f.Add(seed)
	}
	models := slices.Sorted(maps.Keys(rewrites))
	operators := strings.Fields("Add Mul Sub Div Conv MatMul Gather Concat Split Slice " +
		"Reshape Transpose Cast Softmax ReduceMean MaxPool " +
		"FakeQuantize DequantizeLinear ReadValue Assign Shape Expand Where Trilu LogSoftmax LayerNormalization " +
		"LSTM LSTMSequence MatMulInteger Attention ms.Attention ms.GroupQueryAttention ms.EmbedLayerNormalization " +
		"ms.SkipLayerNormalization GatherND " + string(op.ScaledDotProductAttention))
	f.Fuzz(func(t *testing.T, seed uint64) {
		r := rand.New(rand.NewPCG(seed, 0))
		m := Read(t, Model(18, build(rewrites[models[r.IntN(len(models))]].model)...))
		m.Graph = unitOf(t, m, pass.Options{}).Graph
		for _, v := range m.Graph.Values() {
			v.Declared = graph.Fixed()
			for _, e := range v.Shape {
				v.Declared = append(v.Declared, graph.Axis{Size: e.Peek().Hi})
			}
		}
		for range 1 + r.IntN(3) {
			switch n := m.Graph.Nodes[r.IntN(len(m.Graph.Nodes))]; r.IntN(5) {
			case 0:
				n.Op, n.Attrs = graph.Op(operators[r.IntN(len(operators))]),
					graph.Attrs{"levels": int64(256), "perm": []int64{0, 9}}
			case 1:
				n.Inputs = n.Inputs[:r.IntN(len(n.Inputs)+1)]
			case 2:
				n.Inputs = slices.Insert(n.Inputs, r.IntN(len(n.Inputs)+1), nil)
			case 3:
				n.Outputs = slices.Insert(n.Outputs, r.IntN(2), nil)
			case 4:
				if v := n.Outputs[0]; v != nil {
					v.Declared = v.Declared[:r.IntN(len(v.Declared)+1)]
				}
			}
		}
		if in, err := ops.Infer(m, ops.Options{StoredShapes: true}); err == nil {
			u := &Unit{Unit: pass.New(in, pass.Options{Debug: &debugcaps.Config{}, Check: true})}
			if err := u.Run(t.Context()); err != nil {
				t.Error(err)
			}
		}
	})
}

// Each operator of the two tables is named here in text, so that a wrong or missing row shows.
func TestOperatorsThatKeepTheChannelsLast(t *testing.T) {
	for _, name := range strings.Fields(`MaxPool AveragePool GlobalAveragePool GlobalMaxPool Concat Split Slice
		StridedSlice Pad Resize Cast DepthToSpace SpaceToDepth ShuffleChannels LRN InstanceNormalization
		GroupNormalization ReduceMean ReduceSum ReduceMax ReduceMin`) {
		u := unitOf(t, Read(t, Model(18, build("Conv x w > a; Hardmax a > e; Conv e w > y")...)), pass.Options{})
		u.value("e").Producer.Op = graph.Op(name)
		if err := insertReorders(u); err != nil {
			t.Fatal(err)
		}
		if got, want := outline(u.Graph.Nodes), "Reorder Conv "+name+" Conv Reorder"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestKernelsThatApplyFunctions(t *testing.T) {
	for _, name := range strings.Fields(`Conv MatMul Gemm ms.MatMulNBits ms.FusedMatMul Resize
		ReduceMean ReduceSum ReduceMax GlobalAveragePool InstanceNormalization`) {
		u := unitOf(t, Read(t, Model(18, build("MatMul m fc > a; Relu a > y")...)), pass.Options{})
		u.value("a").Producer.Op = graph.Op(name)
		if err := fusePostOps(u); err != nil {
			t.Fatal(err)
		}
		if got, want := outline(u.Graph.Nodes), name+"["+name+" Relu]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for _, name := range strings.Fields("AveragePool MaxPool MeanVarianceNormalization") {
		u := unitOf(t, Read(t, Model(18, build("Hardmax m > a; QuantizeLinear a c zero > y")...)), pass.Options{})
		u.value("a").Producer.Op = graph.Op(name)
		if err := fusePostOps(u); err != nil {
			t.Fatal(err)
		}
		if got, want := outline(u.Graph.Nodes), name+"["+name+" QuantizeLinear]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
