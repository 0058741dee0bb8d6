package openvino

import (
	stdcmp "cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/op"
	ir "github.com/memstat/memstat/internal/graph/openvino"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/openvino/transform"
	"github.com/memstat/memstat/memplan/pack"
)

func forOpenVINO(t testing.TB, m *graph.Model, o target.Options) *target.Program {
	t.Helper()
	o.Runtime = Runtime
	_, isTest := t.(*testing.T)
	o.CheckPasses = isTest
	o.Debug = &debugcaps.Config{}
	p, err := target.Compile(t.Context(), m, o)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func atBatch(n int64) target.Options {
	return target.Options{Sizes: ops.Options{Dims: map[string]int64{"batch": n}}}
}

// spans prints each region as the plugin would: with its kind, and its last step included.
func spans(p *target.Program) map[string]string {
	all := map[string]string{}
	for _, r := range p.Regions {
		text := fmt.Sprintf("%s %d..%d", []string{"variable", "input", "output", "io"}[r.Kind], r.Start, r.End-1)
		if r.Unmanaged {
			text += " apart"
		} else if r.Dynamic {
			text += " dynamic"
		}
		all[r.Label()] = text
	}
	return all
}

func TestOpenVINORegions(t *testing.T) {
	const f32 = graph.Float32
	body := func(parts ...Part) Subgraph { return Graph(parts...) }
	for name, tt := range map[string]struct {
		model   []Part
		options target.Options
		want    map[string]string
		sync    []int
	}{
		"depth first by port, with a step for each input, constant and output": {
			model: []Part{Input("x", f32, 4, 4), Input("z", f32, 4, 4), Zeros("w", f32, 4, 4),
				Node("Softmax", "x", "a"), Node("MatMul", "z w", "b"), Node("MatMul", "b a", "y"), Output("y")},
			want: map[string]string{"z": "input 0..2", "b": "variable 2..5", "x": "input 3..4", "a": "variable 4..5",
				"y": "output 5..6"},
		},
		"a view from an input to an output, and a port that nobody reads": {
			model: []Part{Input("x", f32, 4, 4), Ints("k", 1), Node("Flatten", "x", "y", "axis", 0),
				Node("TopK", "x k", "top at"), Output("y top")},
			want: map[string]string{"x": "io 0..4", "top": "output 4..5", "at": "output 4..6"},
		},
		"dynamic shapes": {
			model: []Part{Input("x", f32, "batch", "batch"), Node("Shape", "x", "s"), Node("Softmax", "x", "a"),
				Node("Flatten", "a", "f", "axis", 0),
				Node("Reshape", "f s", "r"), Node("Softmax", "r", "y"), Output("y")},
			options: atBatch(2),
			want: map[string]string{"x": "input 0..3 dynamic", "a": "variable 1..5 dynamic", "s": "variable 3..4",
				"y": "output 5..6 apart"},
			sync: []int{4},
		},
		"the request copies an output that has a view": {
			model: []Part{Input("x", f32, "batch", 4), Node("Softmax", "x", "y"), Node("Flatten", "y", "f", "axis", 0),
				Node("Softmax", "f", "z"), Output("y z")},
			options: atBatch(2),
			want: map[string]string{"x": "input 0..1 dynamic", "y": "output 1..4 dynamic",
				"y (the request's copy)": "output 2..2 apart", "z": "output 4..5 apart"},
		},
		"the second branch starts on the last index of the first": {
			model: []Part{Input("go", graph.Bool), Input("x", f32, 4), Node("Softmax", "x", "a"), Output("y"),
				Node("If", "go", "y",
					"then_branch", body(Node("Softmax", "a", "b"), Node("Hardmax", "b", "t"), Output("t")),
					"else_branch", body(Node("Softmax", "a", "e"), Output("e")))},
			want: map[string]string{"go": "input 0..3", "x": "input 1..2", "a": "variable 2..5", "b": "variable 3..4",
				"t": "output 4..6", "e": "output 5..6", "y": "output 6..7", "a (a body's copy)": "variable 3..6 apart"},
		},
		"what a loop reads and writes outlives its body": {
			model: []Part{Input("n", graph.Int32), Input("x", f32, 4), Node("Softmax", "x", "a"), Output("y"),
				Node("Loop", "n _ a", "y", "body",
					body(Input("i", graph.Int64), Input("go", graph.Bool), Input("h", f32, 4),
						Node("Softmax", "h", "next"), Output("go next")))},
			want: map[string]string{"n": "input 0..8", "x": "input 1..2", "a": "variable 2..8", "i": "input 3..8",
				"go": "io 3..8", "h": "input 3..8",
				"next": "output 6..8", "y": "output 3..9"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := forOpenVINO(t, Read(t, Model(18, tt.model...)), tt.options)
			if diff := cmp.Diff(tt.want, spans(p)); diff != "" || !slices.Equal(p.SyncPoints, tt.sync) {
				t.Errorf("sync points %v, want %v; regions (-want +got):\n%s", p.SyncPoints, tt.sync, diff)
			}
		})
	}
}

func cachedBytes(p *target.Program) (total int64) {
	for _, c := range p.Cached {
		total += c.Size.Peek().Hi
	}
	return total
}

func TestOpenVINOWeights(t *testing.T) {
	const f32, f16, n = graph.Float32, graph.Float16, 64 * 64
	x, y := Input("x", f32, 1, 64), Output("y")
	compressed := Node("Cast", "h", "w", "to", int(f32), "decompression", 1)
	for name, tt := range map[string]struct {
		model           []Part
		precision       graph.DType
		inPlace, cached int64
	}{
		"read where it lies": {[]Part{x, y, Zeros("w", f32, 64, 64), Node("Add", "x w", "y")}, 0, 4 * n, 0},
		"folded": {[]Part{x, y, Zeros("v", f32, 64, 64), Node("Neg", "v", "w"),
			Node("Add", "x w", "y")}, 0, 0, 4 * n},
		"repacked once": {[]Part{x, y, Zeros("w", f32, 64, 64), Node("MatMul", "x w", "a"),
			Node("MatMul", "a w", "y")}, 0, 0, 4 * n},
		"narrowed as it is repacked": {[]Part{x, y, Zeros("w", f32, 64, 64), Node("MatMul", "x w", "y")},
			graph.BFloat16, 0, 2 * n},
		"widened as it is repacked": {[]Part{x, y, Zeros("h", f16, 64, 64), compressed, Node("MatMul", "x w", "y")},
			0, 0, 4 * n},
		"widened, then repacked": {[]Part{Input("x", f16, 1, 64), y, Zeros("w", f16, 64, 64),
			Node("MatMul", "x w", "y")}, 0, 4 * n, 4 * n},
		"a table stays compressed": {[]Part{Input("i", graph.Int32, 2), y, Zeros("h", f16, 64, 64), compressed,
			Node("Gather", "w i", "y")}, 0, 2 * n, 0},
		"int4 stays int4": {[]Part{x, y, Zeros("q", graph.Int4, 64, 64), Float("s", 1),
			Node("DequantizeLinear", "q s", "w"), Node("MatMul", "x w", "y")}, 0, 4, n / 2},
		"integers are held three times": {[]Part{Input("x", graph.Uint8, 1, 64), y, Zeros("w", graph.Int8, 64, 64),
			Node("MatMulInteger", "x w", "y")}, 0, 4 * n, 8 * n},
		"tied to a table": {[]Part{Input("i", graph.Int32, 2), y, Zeros("w", f32, 64, 64), Node("Gather", "w i", "a"),
			Node("Transpose", "w", "t"),
			Node("MatMul", "a t", "y")}, 0, 4 * n, 4 * n},
	} {
		t.Run(name, func(t *testing.T) {
			p := forOpenVINO(t, Read(t, Model(21, tt.model...)), target.Options{Precision: tt.precision})
			if inPlace, cached := p.InPlace.Peek().Hi, cachedBytes(p); inPlace != tt.inPlace || cached != tt.cached {
				t.Errorf("%d bytes in place and %d cached, want %d and %d", inPlace, cached, tt.inPlace, tt.cached)
			}
		})
	}
}

// stateful returns attention over keys and values of 2 heads, 10 tokens and 8 features, to which a call adds one token.
func stateful(reorderBeams bool) *graph.Model {
	g := &graph.Graph{}
	value := func(name string, t graph.DType, sizes ...int64) *graph.Value {
		return &graph.Value{Key: name, Name: name, Type: t, Declared: graph.Fixed(sizes...)}
	}
	node := func(op graph.Op, attrs graph.Attrs, out *graph.Value, inputs ...*graph.Value) *graph.Value {
		g.Nodes = append(g.Nodes, &graph.Node{Op: op, Attrs: attrs, Inputs: inputs, Outputs: []*graph.Value{out}})
		return out
	}
	x, beams := value("x", graph.Float32, 1, 2, 1, 8), value("beams", graph.Int32, 1)
	cache := func(name string) *graph.Value {
		variable := graph.Attrs{"variable": name}
		past := node("ReadValue", variable, &graph.Value{Name: name, Kind: graph.State, Type: graph.Float32,
			Declared: graph.Fixed(1, 2, 10, 8)})
		if g.Others = append(g.Others, past); reorderBeams {
			past = node("Gather", nil, value(name+".beams", 0), past, beams)
		}
		present := node("Concat", graph.Attrs{"axis": int64(2)}, value(name+".present", 0), past, x)
		node("Assign", variable, &graph.Value{Kind: graph.Unused}, present)
		return present
	}
	g.Inputs, g.Outputs = []*graph.Value{x, beams},
		[]*graph.Value{node(op.ScaledDotProductAttention, nil, value("y", 0), x, cache("past.key"),
			cache("past.value"))}
	return &graph.Model{Format: graph.IR, Graph: g}
}

func TestOpenVINOState(t *testing.T) {
	for name, tt := range map[string]struct {
		fused, shared bool
		want          int64
	}{
		"one buffer is read and another written": {false, false, 2 * (10 + 11) * 2 * 8 * 4},
		"or one is shared":                       {false, true, 2 * 11 * 2 * 8 * 4},
		"attention appends in 8 bits, with room": {true, false, 2 * 22 * 2 * (8 + 8)},
		"or with none":                           {true, true, 2 * 11 * 2 * (8 + 8)},
	} {
		p := forOpenVINO(t, stateful(tt.fused), target.Options{SharedKV: tt.shared})
		holdsCache := func(r target.Region) bool { return strings.HasPrefix(r.Label(), "past.") }
		inArena := slices.ContainsFunc(p.Regions, holdsCache)
		if p.State != dim.Of(tt.want) || inArena {
			t.Errorf("%s: %v bytes of state, want %d; regions %v", name, p.State, tt.want, spans(p))
		}
	}
}

func TestOpenVINOCachePrecision(t *testing.T) {
	const elements = 2 * 22 * 2 * 8 // keys and values, with room for as many again
	for _, tt := range []struct {
		stated, given string
		want          int64
	}{
		{"", "", 2 * elements}, // a scale and a zero point for each 8
		{"f16", "", 2 * elements},
		{"f32", "", 4 * elements},
		{"f16", "f32", 4 * elements},
	} {
		m := stateful(true)
		m.RuntimeOptions = map[string]string{"KV_CACHE_PRECISION": tt.stated}
		var options target.Options
		if tt.given != "" {
			options.Given = map[string]string{kvPrecision: tt.given}
		}
		p := forOpenVINO(t, m, options)
		if p.State != dim.Of(tt.want) || p.Settings[kvPrecision] != stdcmp.Or(tt.given, tt.stated, "u8") {
			t.Errorf("%+v: %v bytes of state with %v", tt, p.State, p.Settings)
		}
	}
}

func TestOpenVINOHoldsTheScoresOfACallWithAPast(t *testing.T) {
	p := forOpenVINO(t, stateful(true), target.Options{})
	i := slices.IndexFunc(p.Regions, func(r target.Region) bool { return r.Name == scoresName })
	const want = 2 * 1 * 16 * 4 // heads, new tokens, and all 11 rounded up to a vector
	if i < 0 || p.Regions[i].Size != dim.Of(want) {
		t.Errorf("want %d bytes of scores among %v", want, spans(p))
	}
}

func TestOpenVINOKeepsAnLLMsWeightsNarrow(t *testing.T) {
	m := stateful(true)
	g, half := m.Graph, graph.Stored("half", graph.NewTensor(graph.Float16, 8, 64))
	wide, logits := &graph.Value{Name: "wide"}, &graph.Value{Name: "logits"}
	g.Nodes = append(g.Nodes,
		&graph.Node{Op: "Cast", Attrs: graph.Attrs{"to": int64(graph.Float32), "decompression": int64(1)},
			Inputs: []*graph.Value{half}, Outputs: []*graph.Value{wide}},
		&graph.Node{Op: "MatMul", Inputs: []*graph.Value{g.Outputs[0], wide}, Outputs: []*graph.Value{logits}})
	g.Outputs[0] = logits
	if got := cachedBytes(forOpenVINO(t, m, target.Options{})); got != 8*64*2 {
		t.Errorf("%d bytes are cached, want the weights in float16", got)
	}
}

func peakOf(regions []target.Region) int64 {
	var sized []pack.Region
	for _, r := range regions {
		sized = append(sized, pack.Region{Start: r.Start, End: r.End, Size: r.Size.Peek().Hi})
	}
	return pack.LowerBound(sized).Bytes
}

func readIR(t testing.TB, name string) *graph.Model {
	t.Helper()
	path := corpus.File(t, name)
	m, err := ir.Read(corpus.Read(t, name), strings.TrimSuffix(path, ".xml")+".bin")
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestOpenVINOMatchesExecutionGraphs(t *testing.T) {
	for _, name := range corpus.Glob(t, "openvino/*.exec.xml.gz") {
		t.Run(name, func(t *testing.T) {
			source := strings.Replace(name, ".exec", "", 1)
			run, sizes := corpus.ReadTruth(t, source).Runs[0], ops.Options{Static: true}
			for input, shape := range run.Inputs {
				sizes.Shapes = append(sizes.Shapes, ops.ShapeOverride{Tensor: input, Shape: shape})
			}
			ours, real := forOpenVINO(t, readIR(t, source), target.Options{Sizes: sizes}),
				forOpenVINO(t, readIR(t, name), target.Options{})
			if real.CompiledNodes() != run.Runtime.OVExecNodes {
				t.Errorf("the execution graph has %d nodes, want %d", real.CompiledNodes(), run.Runtime.OVExecNodes)
			}
			within := func(what string, got, want int64, share float64) {
				if math.Abs(float64(got-want)) > share*float64(want) {
					t.Errorf("%d %s, want within %.0f%% of %d", got, what, 100*share, want)
				}
			}
			within("nodes", int64(ours.CompiledNodes()), int64(real.CompiledNodes()), 0.25)
			within("live bytes", peakOf(ours.Regions), peakOf(real.Regions), 0.15)
			within("cached bytes", cachedBytes(ours), cachedBytes(real), 0.02)
		})
	}
}

// Measuring must change nothing, and no pass may depend on another having run.
func TestOpenVINOPassesStandAlone(t *testing.T) {
	for _, name := range []string{"tiny_llama", "tiny_bert", "resnet18_qdq_int8", "gated_rnn_loop_if"} {
		name = "onnx/" + name + ".onnx"
		m, o := Read(t, corpus.Read(t, name)),
			target.Options{Sizes: ops.Options{Dims: corpus.ReadTruth(t, name).Runs[0].Dims}}
		want := forOpenVINO(t, m, o)
		o.MeasurePasses = true
		measured := forOpenVINO(t, m, o)
		last := measured.Passes.Rows[len(transform.Names())]
		if !cmp.Equal(spans(want), spans(measured)) || last.Nodes != want.CompiledNodes() ||
			peakOf(last.Regions) != peakOf(want.Regions) {
			t.Errorf("%s: measuring the passes changed the program", name)
		}
		for _, disabled := range transform.Names() {
			o.MeasurePasses, o.DisablePasses = false, []string{disabled}
			forOpenVINO(t, m, o)
		}
	}
}

func BenchmarkOpenVINOChain(b *testing.B) {
	for name, operators := range map[string][]string{"fused": {"Relu"}, "unfused": {"Relu", "Softmax"}} {
		for _, length := range []int{10_000, 100_000} {
			parts := []Part{Input("v0", graph.Float32, 64), Output("v" + strconv.Itoa(length))}
			for i := range length {
				parts = append(parts, Node(operators[i%len(operators)], "v"+strconv.Itoa(i), "v"+strconv.Itoa(i+1)))
			}
			m := Read(b, Model(18, parts...))
			b.Run(fmt.Sprintf("%s/%d", name, length), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					forOpenVINO(b, m, target.Options{})
				}
			})
		}
	}
}
