package transform

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/kernel"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/graph/pass"
	"github.com/memstat/memstat/trace"
)

const f32 = graph.Float32

// unitOf infers a model at batch=2, if it has that dimension.
func unitOf(t testing.TB, m *graph.Model, o pass.Options) *Unit {
	t.Helper()
	sizes := ops.Options{Kernels: kernel.Builtin}
	if slices.Contains(ops.DimNames(m.Graph), "batch") {
		sizes.Dims = map[string]int64{"batch": 2}
	}
	in, err := ops.Infer(m, sizes)
	if err != nil {
		t.Fatal(err)
	}
	if o.Builtin == nil {
		o.Library, o.Builtin = kernel.Library, kernel.Builtin
	}
	o.Debug, o.Check = &debugcaps.Config{}, true
	return &Unit{Unit: pass.New(in, o)}
}

func compile(t testing.TB, o pass.Options, parts ...Part) *Unit {
	t.Helper()
	u := unitOf(t, Read(t, Model(18, parts...)), o)
	if err := u.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	return u
}

// outline prints a graph as its operators, with the parts of each fused node in brackets and bodies in braces.
func outline(nodes []*graph.Node) string {
	var words []string
	for _, n := range nodes {
		word := string(n.Op)
		if len(n.Parts) > 0 && n.Op != "Reorder" {
			word += "[" + outline(n.Parts) + "]"
		}
		for _, b := range n.Bodies {
			word += "{" + outline(b.Nodes) + "}"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func (u *Unit) value(name string) *graph.Value {
	values := u.Graph.Values()
	return values[slices.IndexFunc(values, func(v *graph.Value) bool { return v.Name == name })]
}

func TestOrdering(t *testing.T) {
	for _, o := range ordering {
		if first, then := slices.Index(Names(), o.first), slices.Index(Names(), o.then); first < 0 || then < first {
			t.Errorf("%s must run before %s: %s", o.first, o.then, o.why)
		}
	}
}

func chain() []Part {
	return []Part{Input("x", f32, 4), Node("Relu", "x", "a"), Node("Tanh", "a", "y"), Output("y")}
}

func TestDisable(t *testing.T) {
	var seen, disabled []string
	u := compile(t, pass.Options{Disable: []string{"fuse-elementwise"}, After: func(r pass.Outcome) {
		if seen = append(seen, r.Name); r.Disabled {
			disabled = append(disabled, r.Name)
		}
	}}, chain()...)
	if got := outline(u.Graph.Nodes); got != "Relu Tanh" || !slices.Equal(seen, Names()) ||
		!slices.Equal(disabled, []string{"fuse-elementwise"}) {
		t.Errorf("got %s after %v, of which %v were disabled", got, seen, disabled)
	}
}

func TestNeedsDebugConfig(t *testing.T) {
	u := unitOf(t, Read(t, Model(18, chain()...)), pass.Options{})
	if u.Debug = nil; !errors.Is(u.Run(t.Context()), debugcaps.ErrNotSet) {
		t.Error("a unit with no configuration ran")
	}
}

func TestCheckNamesThePass(t *testing.T) {
	u := unitOf(t, Read(t, Model(18, chain()...)), pass.Options{})
	slices.Reverse(u.Graph.Nodes)
	if err := u.Run(t.Context()); err == nil || !strings.HasPrefix(err.Error(), "pass fold-constants: ") {
		t.Errorf("a broken graph gives %v", err)
	}
}

func TestTracesPassesThatRun(t *testing.T) {
	var out bytes.Buffer
	if err := trace.Start(&out); err != nil {
		t.Fatal(err)
	}
	compile(t, pass.Options{Disable: []string{"fuse-rope"}}, chain()...)
	if err := trace.Stop(); err != nil {
		t.Fatal(err)
	}
	for _, name := range append(Names(), common, "SortTopologically") {
		if traced := strings.Contains(out.String(), `"`+name+`"`); traced == (name == "fuse-rope") {
			t.Errorf("%s traced: %v", name, traced)
		}
	}
}

func TestFoldingFallsBack(t *testing.T) {
	works := func(c *ops.Context) { c.Out[0].SetFloat(0, 7) }
	fails := func(c *ops.Context) { c.Failf("broken") }
	unchanged := func(c *ops.Context) { c.Failf("%w", errors.ErrUnsupported) }
	empty := func(c *ops.Context) { c.Out = nil }
	type outcome struct {
		Graph, Err       string
		Library, Builtin int
	}
	const broken = `pass fold-constants: Neg node "k": `
	for name, tt := range map[string]struct {
		library, builtin ops.Kernel
		attrs            []any
		want             outcome
	}{
		"the library goes first":   {works, fails, nil, outcome{Graph: "Add", Library: 1}},
		"then the built-in kernel": {fails, works, nil, outcome{Graph: "Add", Builtin: 1}},
		"no library kernel":        {nil, works, nil, outcome{Graph: "Add", Builtin: 1}},
		"no kernel":                {nil, nil, nil, outcome{Graph: "Neg Add"}},
		"only a failing library":   {fails, nil, nil, outcome{Graph: "Neg Add"}},
		"no change":                {fails, unchanged, nil, outcome{Graph: "Neg Add", Builtin: 1}},
		"marked not to fold":       {works, works, []any{"no_fold", 1}, outcome{Graph: "Neg Add"}},
		"a failure":                {fails, fails, nil, outcome{Err: broken + "broken", Builtin: 1}},
		"no output":                {empty, works, nil, outcome{Err: broken + "its kernel gave no output", Library: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			m := Read(t, Model(18, Input("x", f32, 4), Float("c", 1), Node("Neg", "c", "k", tt.attrs...),
				Node("Add", "x k", "y"), Output("y")))
			u := unitOf(t, m, pass.Options{Library: ops.Kernels{"Neg": tt.library},
				Builtin: ops.Kernels{"Neg": tt.builtin}})
			var got outcome
			if err := u.Run(t.Context()); err != nil {
				got.Err = err.Error()
			} else {
				got.Graph = outline(u.Graph.Nodes)
			}
			got.Library, got.Builtin = u.LibraryFolds["Neg"].Calls, u.BuiltinFolds["Neg"].Calls
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Fatalf("(-want +got):\n%s", diff)
			}
			if got.Graph == "Add" {
				if x, err := u.value("k").Load(); err != nil || x.Float(0) != 7 {
					t.Errorf("the constant holds %v, %v; want the kernel's 7", x, err)
				}
			}
		})
	}
}

func TestWeightsFoldBySize(t *testing.T) {
	m := Read(t, Model(18, Input("x", f32, 1000), Zeros("w", f32, 1000), Node("Neg", "w", "k"),
		Node("Add", "x k", "y"), Output("y")))
	for _, v := range m.Graph.Values() {
		if v.Weight != nil {
			v.Weight.Load = func() ([]byte, error) { t.Error("folding read a weight"); return nil, nil }
		}
	}
	u := unitOf(t, m, pass.Options{})
	if err := u.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	if k := u.value("k"); outline(u.Graph.Nodes) != "Add" || k.Kind != graph.Constant || k.Weight != nil ||
		!pass.Is(k.Producer, "Neg") {
		t.Errorf("got %s, with the constant %+v", outline(u.Graph.Nodes), k)
	}
}

func TestPrecision(t *testing.T) {
	model := []Part{Input("i", graph.Int64, 3), Input("x", graph.Float16, 3), Ints("most", 1<<63-1),
		Node("Min", "i most", "j"), Node("Gather", "x j", "g"), Node("Softmax", "g", "y"), Output("y j")}
	for precision, want := range map[graph.DType]struct {
		graph string
		inner graph.DType
	}{
		graph.Undefined: {"Cast Cast Min Gather Softmax Cast Cast", f32},
		graph.Float16:   {"Cast Min Gather Softmax Cast", graph.Float16},
		graph.BFloat16:  {"Cast Cast Min Gather Softmax Cast Cast", graph.BFloat16},
	} {
		u := unitOf(t, Read(t, Model(18, model...)), pass.Options{})
		u.Precision = precision
		if err := u.Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		var got []graph.DType
		for _, name := range []string{"i", "x", "j/int32", "g", "y", "j"} {
			got = append(got, u.value(name).Type)
		}
		types := []graph.DType{graph.Int64, graph.Float16, graph.Int32, want.inner, graph.Float16, graph.Int64}
		if outline(u.Graph.Nodes) != want.graph || !slices.Equal(got, types) {
			t.Errorf("at %v: %s with types %v, want %s with %v", precision, outline(u.Graph.Nodes), got, want.graph,
				types)
		}
		if x, err := u.value("most/int32").Load(); err != nil || x.Int(0) != 1<<31-1 {
			t.Errorf("the largest int64 became %v, %v", x, err)
		}
	}
}
