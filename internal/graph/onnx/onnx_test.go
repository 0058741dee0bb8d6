package onnx_test

import (
	"encoding/csv"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/exercise"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/kernel"
	"github.com/memstat/memstat/internal/graph/onnx"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/ops"
)

var x = Input("x", graph.Float32, 2, 3)

// listing prints each node, those of bodies included, as "outputs = Op inputs attributes".
func listing(g *graph.Graph) (lines []string) {
	keys := func(values []*graph.Value) string {
		var list []string
		for _, v := range values {
			list = append(list, "_")
			if v != nil {
				list[len(list)-1] = v.Key
			}
		}
		return strings.Join(list, " ")
	}
	for n := range g.AllNodes() {
		line := fmt.Sprintf("%s = %s %s", keys(n.Outputs), n.Op, keys(n.Inputs))
		if len(n.Attrs) > 0 {
			line += strings.Replace(fmt.Sprint(n.Attrs), "map", " ", 1)
		}
		lines = append(lines, line)
	}
	return lines
}

var translations = map[string]struct {
	model []byte
	want  []string
}{
	"old softmax": {Model(11, x, Node("Softmax", "x", "y")), []string{"y = Softmax x [axis:1 flatten:1]"}},
	"new softmax": {Model(13, x, Node("ai.onnx.Softmax", "x", "y")), []string{"y = Softmax x"}},
	"upsample": {Model(9, x, Floats("k", 1, 2), Node("Upsample", "x k", "y")),
		[]string{"y = Resize x _ k [coordinate_transformation_mode:asymmetric nearest_mode:floor]"}},
	"domains": {Model(17, x,
		Node("com.microsoft.Gelu", "x", "a"),
		Node("com.microsoft.FastGelu", "a", "b"),
		Node("mine.Relu", "b", "c"),
		Node("While", "c", "d")),
		[]string{"a = Gelu x", "b = ms.FastGelu a", "c =  b", "d =  c"}},
	"a body reads what comes later": {Model(17, x, Input("flag", graph.Bool),
		Node("If", "flag", "y",
			"else_branch", Graph(Node("Abs", "late", "r"), Output("r")),
			"then_branch", Graph(Node("Neg", "x", "r"), Output("r"))),
		Node("Relu", "x", "late")),
		[]string{"late = Relu x", "y = If flag", "r#2 = Neg x", "r = Abs late"}},
	"attributes of a call, and defaults": {slices.Concat(
		Model(17, x, Node("my.F", "x", "a", "slope", 0.5), Node("my.F", "a", "b", "along", 0)),
		Function("my.F", "in limit", "out", []Part{
			Node("Elu", "in", "t", "alpha", Ref("slope")),
			Node("Clip", "t limit", "u"),
			Node("Softmax", "u", "out", "axis", Ref("along")),
		}, "slope", 2.0)),
		[]string{
			"a/t = Elu x [alpha:0.5]", "a/u = Clip a/t _", "a = Softmax a/u",
			"b/t = Elu a [alpha:2]", "b/u = Clip b/t _", "b = Softmax b/u [axis:0]",
		}},
	"overloads, nested calls and unused results": {slices.Concat(
		Model(17, x, Node("my.F:outer", "x", "_ y same")),
		Function("my.F:outer", "in", "t out in", []Part{Node("my.F", "in", "t"), Node("Abs", "t", "out")}),
		Function("my.F", "in", "out", []Part{Node("Neg", "in", "out")})),
		[]string{"y/t = Neg x", "y = Abs y/t", "same = Identity x"}},
	"a function for a known operator": {slices.Concat(
		Model(17, x, Node("com.microsoft.QuickGelu", "x", "y")),
		Function("com.microsoft.QuickGelu", "in", "out", []Part{Node("Neg", "in", "out")})),
		[]string{"y = ms.QuickGelu x"}},
}

func TestTranslation(t *testing.T) {
	for name, tt := range translations {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(tt.want, listing(Read(t, tt.model).Graph)); diff != "" {
				t.Errorf("nodes (-want +got):\n%s", diff)
			}
		})
	}
}

// doubling returns a model whose one call expands to 2^depth nodes.
func doubling(depth int) []byte {
	model := Model(17, x, Node("my.F0", "x", "y"))
	model = append(model, Function(fmt.Sprint("my.F", depth), "in", "out", []Part{Node("Neg", "in", "out")})...)
	for i := range depth {
		next := fmt.Sprint("my.F", i+1)
		twice := []Part{Node(next, "in", "t"), Node(next, "t", "out")}
		model = append(model, Function(fmt.Sprint("my.F", i), "in", "out", twice)...)
	}
	return model
}

func nestedIfs(depth int) Part {
	if depth == 0 {
		return Node("Neg", "x", "y")
	}
	inner := Graph(nestedIfs(depth-1), Output("y"))
	return Node("If", "x", "y", "then_branch", inner, "else_branch", Graph(Output("x")))
}

var recursive = Function("my.F1", "in", "out", []Part{Node("my.F0", "in", "out")})

var refusals = map[string][]byte{
	"empty":                       nil,
	"damaged":                     {8, 7, 0x0f},
	`reads "ghost"`:               Model(17, Node("Neg", "ghost", "y")),
	`gives the output "ghost"`:    Model(17, x, Output("ghost")),
	`"y" is defined twice`:        Model(17, x, Node("Neg", "x", "y"), Node("Abs", "x", "y")),
	"cycle":                       Model(17, Node("Neg", "y", "y")),
	"has no else_branch":          Model(17, x, Node("If", "x", "y", "then_branch", Graph(Output("x")))),
	"does not fit its body":       Model(17, x, Node("Loop", "_ _ x", "y", "body", Graph(Output("x")))),
	"must have one value":         Model(17, Node("Constant", "", "y")),
	"makes element type 99":       Model(17, x, Node("Cast", "x", "y", "to", 99)),
	`"w" has element type 99`:     Model(17, Weight("w", graph.Tensor{}, Numbers(2, 99))),
	`"w" has a negative size`:     Model(17, External("w", "f", 0, graph.Int8, -1)),
	`"w" overflows`:               Model(17, External("w", "f", 0, graph.Int8, 1<<32, 1<<32)),
	"more than 64 dimensions":     Model(17, External("w", "f", 0, graph.Int8, make([]int64, 65)...)),
	"more than 300000 nodes":      doubling(60),
	"nested more than 100 deep":   Model(17, x, nestedIfs(101)),
	`function "F0" calls itself`:  append(doubling(1), recursive...),
	`never writes its output "o"`: append(doubling(1), Function("my.F1", "in", "o", nil)...),
}

func TestRefusals(t *testing.T) {
	for want, model := range refusals {
		if _, err := onnx.Read(model, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Read = %v, want %q", err, want)
		}
	}
}

func TestEveryCutIsCalledTruncated(t *testing.T) {
	model := Model(17, x, Zeros("w", graph.Float32, 3, 40), Node("MatMul", "x w", "y"), Output("y"))
	for n := 2; n < len(model); n++ {
		_, err := onnx.Read(model[:n], "")
		if !strings.Contains(fmt.Sprint(err), "truncated") || !onnx.Sniff(model[:n]) {
			t.Errorf("at %d bytes: Read = %v, Sniff = %v", n, err, onnx.Sniff(model[:n]))
		}
	}
}

func TestSniffRefusesOtherFiles(t *testing.T) {
	tensors := []string{"\x08\x03\x08\x04\x10\x01", "\x08\x03\x10\x01"}
	for _, data := range append(tensors, "", "id,lower,upper,size\n", "<?xml", "\x1c\x00\x00\x00TFL3") {
		if onnx.Sniff([]byte(data)) {
			t.Errorf("Sniff(%q) = true", data)
		}
	}
}

func TestInputsAndWeights(t *testing.T) {
	m := Read(t, Model(17,
		Input("x", graph.Float32, "batch", -1, "?", 0),
		Input("w", graph.Int64, 2),
		Ints("w", 1, 2),
		Zeros("spare", graph.Int4, 3),
		Node("Constant", "", "c", "value_floats", []float64{1, 2}),
		Node("Add", "w w", "y"),
		Info("y", graph.Int64, 2),
		Output("y")))
	g := m.Graph
	want := []graph.Axis{{Size: -1, Name: "batch"}, {Size: -1}, {Size: -1}, {}}
	if len(g.Inputs) != 1 || !slices.Equal(g.Inputs[0].Declared, want) {
		t.Errorf("%d inputs, the first %v; want one, %v", len(g.Inputs), g.Inputs[0].Declared, want)
	}
	if len(g.Others) != 1 || g.Others[0].Name != "spare" || m.StoredBytes != 16+2 {
		t.Errorf("others are %v and weights take %d bytes; want spare, and 18", g.Others, m.StoredBytes)
	}
	if y := g.Outputs[0]; y.Type != graph.Int64 || !slices.Equal(y.Declared, graph.Fixed(2)) {
		t.Errorf("y is declared as %v%v", y.Type, y.Declared)
	}
}

func TestUnknownOperatorWithASubgraph(t *testing.T) {
	decoder := Graph(Node("Neg", "x", "r"), Output("r"))
	m := Read(t, Model(17, x, Node("com.microsoft.BeamSearch", "", "y", "decoder", decoder)))
	if reads := m.Graph.Nodes[0].Reads(); len(reads) != 1 || reads[0].Name != "x" {
		t.Errorf("it reads %v, want x", reads)
	}
	if len(m.Notes) != 1 || !strings.Contains(m.Notes[0], "BeamSearch") {
		t.Errorf("notes are %q, want one that names the operator", m.Notes)
	}
}

func TestEveryOperatorHasARule(t *testing.T) {
	for _, domain := range onnx.Domains() {
		for name, op := range onnx.Operators(domain) {
			if ops.Lookup(op).Infer == nil {
				t.Errorf("%s %s becomes %s, which has no rule", domain, name, op)
			}
		}
	}
}

// TestAwkwardFiles checks which are refused, and how. The root package checks the peaks.
func TestAwkwardFiles(t *testing.T) {
	rows, err := csv.NewReader(strings.NewReader(string(corpus.Read(t, "awkward/expected.csv")))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range rows {
		name, outcome, flags, words := row[0], row[1], row[2], row[3]
		path := corpus.Path(t, "awkward/"+name)
		data, err := os.ReadFile(path)
		if err != nil || flags != "" || !onnx.Sniff(data) {
			continue
		}
		m, err := onnx.Read(data, path)
		if err == nil {
			_, err = ops.Infer(m, ops.Options{Kernels: kernel.Builtin})
		}
		missing := func(word string) bool { return !strings.Contains(fmt.Sprint(err), word) }
		if (err == nil) != (outcome == "ok") || err != nil && slices.ContainsFunc(strings.Fields(words), missing) {
			t.Errorf("%s: %v, want %s %s", name, err, outcome, words)
		}
	}
}

func FuzzRead(f *testing.F) {
	add := func(model []byte) {
		f.Add(model, uint8(0))
		f.Add(model, uint8(len(model)))
	}
	for _, tt := range translations {
		add(tt.model)
	}
	for _, tt := range storage {
		add(Model(17, tt.part, Node("ConstantOfShape", "w", "y")))
	}
	step := Graph(
		Input("a", graph.Float32), Input("b", graph.Bool), Input("c", graph.Float32),
		Node("Concat", "c x", "d", "axis", 0),
		Output("b d"))
	add(Model(17, x, Int("n", 3), Node("Loop", "n _ x", "y", "body", step)))
	add(Model(8, x, Node("Scan", "_ x x x", "y z", "num_scan_inputs", 1, "body", step)))
	add(Model(17, Input("x", graph.Float32, "n", 6), Ints("k", 1, 0),
		Node("Shape", "x", "s"),
		Node("Gather", "s k", "t"),
		Node("Reshape", "x t", "y")))
	add(Model(17, x,
		Node("ai.onnx.ml.LinearClassifier", "x", "label p", "classlabels_strings", []string{"a", "b"}),
		Node("ai.onnx.ml.ZipMap", "p", "y", "classlabels_strings", []string{"a", "b"})))
	add(doubling(3))
	if os.Getenv("MEMSTAT_CORPUS") != "" {
		for _, name := range corpus.Glob(f, "awkward/*.onnx") {
			if model := corpus.Read(f, name); len(model) < 8<<10 {
				add(model)
			}
		}
	}
	folder := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte, choice uint8) {
		exercise.File(t, exercise.Write(t, folder, "model.onnx", data), choice)
	})
}

func BenchmarkRead(b *testing.B) {
	data := corpus.Read(b, "onnx/llama_135m_kv.onnx")
	b.ReportAllocs()
	for b.Loop() {
		Read(b, data)
	}
}

// Protobuf merges the parts of a message that is written more than once, at any level.
func TestRepeatedMessagesAreMerged(t *testing.T) {
	axis := func(size int64) Part { return Message(2, Message(1, Numbers(1, size))) }
	typed := Message(2, Message(1, Numbers(1, int64(graph.Float32)), axis(2)))
	input := Message(11, Message(1, "x"), typed, Message(2, Message(1, axis(3))))
	more := Message(7, Node("Relu", "x", "y"), Output("y"))
	g := Read(t, slices.Concat(Model(17, input), more)).Graph
	if len(g.Inputs) != 1 || len(g.Nodes) != 1 || len(g.Outputs) != 1 {
		t.Fatalf("%d inputs, %d nodes and %d outputs; want one of each", len(g.Inputs), len(g.Nodes), len(g.Outputs))
	}
	if v := g.Inputs[0]; v.Type != graph.Float32 || !slices.Equal(v.Declared, graph.Fixed(2, 3)) {
		t.Errorf("x is %v%v, want float32[2,3]", v.Type, v.Declared)
	}
}

func TestWeightsInAttributes(t *testing.T) {
	trees := []any{"nodes_nodeids", []int64{0, 1}, "nodes_values", []float64{0}, "nodes_modes", []string{"LEAF"}}
	labels := []any{"keys_strings", []string{"cat", "mouse"}, "values_tensor", graph.NewTensor(graph.Float64, 2)}
	for name, tt := range map[string]struct {
		node Part
		want int64
	}{
		"trees":               {Node("ai.onnx.ml.TreeEnsembleRegressor", "x", "y", trees...), 2*8 + 4},
		"labels":              {Node("ai.onnx.ml.LabelEncoder", "x", "y", labels...), 3 + 5 + 2*8},
		"a custom vocabulary": {Node("mine.Split", "x", "y", "words", strings.Repeat("a", 2000)), 2000},
		"a custom option":     {Node("mine.Split", "x", "y", "mode", "fast"), 0},
		"options":             {Node("Transpose", "x", "y", "perm", []int64{1, 0}), 0},
	} {
		if m := Read(t, Model(17, x, tt.node)); m.AttributeBytes != tt.want || m.StoredBytes != tt.want {
			t.Errorf("%s: %d bytes in attributes, %d stored, want %d", name, m.AttributeBytes, m.StoredBytes, tt.want)
		}
	}
}
