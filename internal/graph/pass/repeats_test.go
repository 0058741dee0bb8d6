package pass_test

import (
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/graph"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/graph/pass"
)

func TestRepeats(t *testing.T) {
	branch := func(out string) Subgraph {
		return Graph(Node("Neg", "x", out+"1"), Node("Abs", out+"1", out), Output(out))
	}
	for name, tt := range map[string]struct {
		parts []Part // they compute a and b from x
		want  string // the outputs of the nodes that stay
	}{
		"twins":         {[]Part{Node("Neg", "x", "a"), Node("Neg", "x", "b")}, "a y"},
		"a whole chain": {[]Part{Node("Neg", "x", "p"), Node("Neg", "x", "q"), Node("Abs", "p", "a"), Node("Abs", "q", "b")}, "p a y"},
		"the predicate": {[]Part{Node("Exp", "x", "a"), Node("Exp", "x", "b")}, "a b y"},
		"an output":     {[]Part{Node("Neg", "x", "a"), Node("Neg", "x", "b"), Output("b")}, "a b y"},
		"random numbers": {
			[]Part{Node("RandomUniformLike", "x", "a"), Node("RandomUniformLike", "x", "b")}, "a b y",
		},
		"other attributes": {
			[]Part{Node("Elu", "x", "a", "alpha", 1.0), Node("Elu", "x", "b", "alpha", 2.0)}, "a b y",
		},
		"equal small constants": {
			[]Part{Float("j", 2), Float("k", 2), Node("Mul", "x j", "a"), Node("Mul", "x k", "b")}, "a y",
		},
		"unequal ones": {
			[]Part{Float("j", 2), Float("k", 3), Node("Mul", "x j", "a"), Node("Mul", "x k", "b")}, "a b y",
		},
		"equal large ones": {
			[]Part{Floats("j", 1, 2), Floats("k", 1, 2), Node("Mul", "x j", "a"), Node("Mul", "x k", "b")}, "a b y",
		},
		"other graphs": {
			[]Part{
				Input("c", graph.Bool), Node("Neg", "x", "a"),
				Node("If", "c", "b", "then_branch", branch("t"), "else_branch", branch("e")),
			},
			"a b t1 t e1 e y",
		},
	} {
		t.Run(name, func(t *testing.T) {
			file := Model(17, append(tt.parts, Input("x", graph.Float32, 2), Node("Add", "a b", "y"), Output("y"))...)
			in, err := ops.Infer(Read(t, file), ops.Options{})
			if err != nil {
				t.Fatal(err)
			}
			repeats := pass.Repeats{MaxElements: 1, May: func(_, n *graph.Node) bool { return n.Op != op.Exp }}
			repeats.Merge(pass.New(in, pass.Options{}))

			var kept []string
			for n := range in.Graph.AllNodes() {
				kept = append(kept, n.Outputs[0].Name)
			}
			if got := strings.Join(kept, " "); got != tt.want {
				t.Errorf("the nodes are %q, want %q", got, tt.want)
			}
			if err := graph.Check(in.Graph); err != nil {
				t.Error(err)
			}
		})
	}
}
