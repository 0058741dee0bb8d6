package onnxruntime_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/recorded"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/onnxruntime"
	"github.com/memstat/memstat/stats"
)

// program compiles a file, and checks its graph after every pass.
func program(t *testing.T, file []byte, line string) *target.Program {
	t.Helper()
	o := parseCase(t, "model "+line).options
	p, err := target.Compile(t.Context(), Read(t, file), target.Options{
		Runtime: onnxruntime.Runtime, Given: o.Settings, Sizes: ops.Options{Dims: o.Dims},
		Debug: &debugcaps.Config{}, CheckPasses: true,
	})
	must(t, err)
	return p
}

func TestNodesRunDepthFirstFromTheLast(t *testing.T) {
	p := program(t, Model(17, Input("x", f32, 4),
		Node("Neg", "x", "a"), Node("Abs", "x", "b"), Node("Exp", "a", "c"), Node("Add", "c b", "d"),
		Node("Sin", "x", "unread"), Output("d")), "--set optimization=none")
	var order []string
	for _, n := range p.Steps {
		order = append(order, n.Label())
	}
	if diff := cmp.Diff([]string{"unread", "a", "c", "b", "d"}, order); diff != "" {
		t.Errorf("order (-want +got):\n%s", diff)
	}
}

func TestBuffersAreSharedByWeakShapes(t *testing.T) {
	chain := []Part{Node("Neg", "in", "a"), Node("Neg", "a", "b"), Node("Neg", "b", "c"), Node("Neg", "c", "y")}
	for name, tt := range map[string]struct {
		parts []Part
		want  []string // the buffers that hold several tensors
	}{
		"a freed buffer is reused": {append([]Part{Node("Identity", "x", "in")}, chain...), []string{"x in", "a c"}},
		"a computed shape matches nothing": {
			append([]Part{Node("Shape", "x", "s"), Node("Reshape", "x s", "in")}, chain...), []string{"x in"},
		},
		"unless the file declares it": {
			append([]Part{Node("Shape", "x", "s"), Node("Reshape", "x s", "in"), Info("in", f32, "n", 4)}, chain...),
			[]string{"x in", "a c"},
		},
		"equal bytes are not enough": {
			[]Part{Node("Neg", "x", "a"), Node("Transpose", "a", "b"), Node("Neg", "b", "c"), Node("Neg", "c", "y")},
			nil,
		},
		"an activation overwrites, but never an input": {
			[]Part{Node("Relu", "x", "a"), Node("Softmax", "a", "b"), Node("Neg", "b", "y")}, []string{"a b"},
		},
		"nor a buffer that a view still needs": {
			[]Part{Node("Neg", "x", "a"), Node("Identity", "a", "v"), Node("Relu", "a", "b"), Node("Add", "v b", "y")},
			[]string{"a v"},
		},
		"an output is never a view": {[]Part{Node("Neg", "x", "a"), Node("Flatten", "a", "y")}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			file := Model(17, append(tt.parts, Input("x", f32, "n", 4), Output("y"))...)
			var got []string
			for _, r := range program(t, file, "--dim n=4 --set optimization=none").Regions {
				var names []string
				for _, m := range r.Members {
					names = append(names, m.Value.Name)
				}
				if len(names) > 1 {
					got = append(got, join(names...))
				}
			}
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Errorf("shared buffers (-want +got):\n%s", diff)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	unary := func(opset int64, operator string, t graph.DType) []byte {
		return Model(opset, Input("x", t, 4), Node(operator, "x", "y"), TypedOutput("y", t, 4))
	}
	for name, tt := range map[string]struct {
		file     []byte
		settings string
		want     string // in the reason; "" if it loads
	}{
		"a type with no kernel":    {file: unary(17, "Erf", graph.Float64), want: `Erf node "y" on float64`},
		"float16 is widened":       {file: unary(17, "Erf", graph.Float16)},
		"a function is expanded":   {file: unary(18, "Mish", f32)},
		"a type that came later":   {file: unary(13, "Relu", graph.Int32), want: "on int32"},
		"and once it has come":     {file: unary(14, "Relu", graph.Int32)},
		"too old an operator":      {file: unary(5, "Relu", f32), want: "in operator set 5"},
		"too new an operator set":  {file: unary(29, "Relu", f32), want: "operator set 29"},
		"an operator for GPUs":     {file: unary(17, "com.microsoft.BiasSoftmax", f32), want: "another provider"},
		"a custom operator":        {file: unary(17, "org.example.Twist", f32), want: `Twist node "y"`},
		"one with a standard name": {file: unary(17, "org.example.Relu", f32), want: "custom library"},
		"an attribute that is misspelt": {
			file: Model(17, Input("x", f32, 4), Node("Elu", "x", "y", "alfa", 2.0), Output("y")), want: `"alfa"`,
		},
		"shrinking what is not used": {unary(17, "Relu", f32), "--set arena=off --set shrink=on", "shrink"},
	} {
		t.Run(name, func(t *testing.T) {
			got := program(t, tt.file, tt.settings).Rejected
			if (got == "") != (tt.want == "") || !strings.Contains(got, tt.want) {
				t.Errorf("the reason is %q, want %q in it", got, tt.want)
			}
		})
	}
}

func TestUnmodelledScratchIsNamed(t *testing.T) {
	p := program(t, Model(17, Input("x", f32, 4, 4), Node("Relu", "x", "a"), Node("Det", "a", "y"), Output("y")), "")
	if diff := cmp.Diff([]string{"There is no model of the scratch of Det, so none is counted."}, p.Notes); diff != "" {
		t.Errorf("notes (-want +got):\n%s", diff)
	}
}

func TestNarrowerVectorsPadLess(t *testing.T) {
	file := Model(17, Input("x", f32, 1, 3, 64, 64), Zeros("w", f32, 24, 3, 1, 1),
		Node("Conv", "x w", "y"), Output("y"))
	for setting, channels := range map[string]int64{"vector=512": 32, "vector=256": 24} {
		r := parseCase(t, "model --set "+setting).report(t, write(t, file))
		if got, want := record(r, "MemoryPattern"), channels*64*64*4; got != want {
			t.Errorf("%s: the block is %d, want %d", setting, got, want)
		}
	}
}

func TestFurtherCallersAddTheSame(t *testing.T) {
	path := write(t, build(encoder))
	ram := func(callers string) int64 {
		return parseCase(t, "model --dim batch=1 --dim seq=128 --streams "+callers).report(t, path).RAM.Bytes
	}
	if first, second := ram("32")-ram("16"), ram("48")-ram("32"); first <= 0 || !recorded.Within(second, first, 0.01) {
		t.Errorf("16 more callers add %d, and the next 16 add %d", first, second)
	}
}

func TestSharedCacheIsHeldOnce(t *testing.T) {
	const cacheBytes = 6 * 2 * 2 * 4095 * 64 * 4
	path := write(t, build(decoder))
	c := parseCase(t, "model --dim seq=1 --dim past=4095 --dim total=4096")
	apart := c.report(t, path).RAM.Bytes
	c.options.SharedKV = true
	if saved := apart - c.report(t, path).RAM.Bytes; !recorded.Within(saved, cacheBytes, 0.1) {
		t.Errorf("binding the cache saves %d, want about %d", saved, cacheBytes)
	}
}

// Whatever the passes do, no buffer is spoilt while it is needed, and the graph is sound after each.
func TestDryRuns(t *testing.T) {
	dry := slices.Values([]memstat.Request{{Dry: true}})
	for _, name := range []string{
		"convolutions", "encoder", "decoder", "recurrent", "control", "half", "static_int8", "dynamic_int8", "classifier",
	} {
		file := build(models[name])
		sizes := ""
		for _, dim := range ops.DimNames(Read(t, file).Graph) {
			sizes += " --dim " + dim + "=2"
		}
		for _, level := range []string{"all", "basic", "none"} {
			if name == "half" && level != "all" { // which would hold 256 MiB
				continue
			}
			line := sizes + " --set optimization=" + level
			program(t, file, line)
			if _, err := parseCase(t, name+line).compile(t, write(t, file)).Run(t.Context(), dry, nil); err != nil {
				t.Errorf("%s%s: %v", name, line, err)
			}
		}
	}
}

func TestEngineComputesNothing(t *testing.T) {
	file := Model(17, Input("x", f32, 4), Node("Relu", "x", "y"), Output("y"))
	compiled := parseCase(t, "model").compile(t, write(t, file))
	_, err := compiled.Run(t.Context(), slices.Values([]memstat.Request{{}}), nil)
	if _, missing := errors.AsType[*memstat.MissingError](err); !missing {
		t.Errorf("a run that is not dry gave %v, want a MissingError", err)
	}
}

// Tuning reuses a session for some settings. That must give what a fresh one does.
func TestRetuningEqualsCompiling(t *testing.T) {
	const sizes = "--dim seq=1 --dim past=15 --dim total=16"
	file := build(decoder)
	usual := program(t, file, sizes)
	retuner := usual.Lowered.(target.Retuner)
	serve := func(lowered target.Lowered, p *target.Program) stats.RAM {
		served, err := lowered.Serve(t.Context(), target.Request{Binding: p.Env.Binding()})
		must(t, err)
		return process.RAMOf(served.Bill, 1)
	}
	for _, settings := range []string{
		"pattern=off", "prepack=off", "weights=embedded", "optimization=extended", "arena=off --set shrink=on",
	} {
		fresh := program(t, file, sizes+" --set "+settings)
		retuned, ok := retuner.Retune(fresh.Settings)
		needsCompiling := settings == "prepack=off" // the scratch of MatMulNBits follows it
		if ok == needsCompiling || ok && (retuned == nil) != (fresh.Rejected != "") {
			t.Errorf("%s: retuned %v, %v; rejected %q", settings, retuned, ok, fresh.Rejected)
		}
		if retuned == nil {
			continue
		}
		if diff := cmp.Diff(serve(fresh.Lowered, fresh), serve(retuned, usual)); diff != "" || fresh.Rejected != "" {
			t.Errorf("%s: rejected %q; RAM (-compiled +retuned):\n%s", settings, fresh.Rejected, diff)
		}
	}
}

// BenchmarkBERT measures from opening the file.
func BenchmarkBERT(b *testing.B) {
	path := corpus.Path(b, "onnx/bert_base.onnx")
	c := parseCase(b, "model --dim batch=1 --dim seq=128")
	b.Run("report", func(b *testing.B) {
		for b.Loop() {
			_, err := c.compile(b, path).Report()
			must(b, err)
		}
	})
	b.Run("tune", func(b *testing.B) {
		for b.Loop() {
			m, err := memstat.Open(path)
			must(b, err)
			_, err = m.Tune(b.Context(), c.options)
			must(b, err)
			must(b, m.Close())
		}
	})
}

// BenchmarkChain shows that time is linear in the number of nodes.
func BenchmarkChain(b *testing.B) {
	for _, length := range []int{10_000, 100_000} {
		path := write(b, build(func(n *network) { chain(n, length) }))
		b.Run(strconv.Itoa(length), func(b *testing.B) {
			for b.Loop() {
				parseCase(b, "model --dim batch=1").report(b, path)
			}
		})
	}
}
