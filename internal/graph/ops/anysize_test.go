package ops_test

import (
	"testing"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/kernel"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/ops"
)

func TestInferAnySizeProvesOnlyWhatAlwaysHolds(t *testing.T) {
	const same, differs, unproved = "has x's length", "may have another length", "is not proved"
	either := func(then, otherwise Part) []Part {
		return []Part{
			Info("y", graph.Float32, "n"),
			Node("If", "flag", "y", "then_branch", Graph(then, Output("a")), "else_branch", Graph(otherwise, Output("b"))),
		}
	}
	for name, tt := range map[string]struct {
		nodes []Part
		want  string
	}{
		"a slice to the end":   {[]Part{Ints("end", 1<<31-1), Node("Slice", "x zero end", "y")}, same},
		"a slice to 512":       {[]Part{Ints("end", 512), Node("Slice", "x zero end", "y")}, differs},
		"a sum with the other": {[]Part{Node("Add", "x other", "y")}, differs},
		"a sum with a table that is cut to its length": {[]Part{
			Zeros("table", graph.Float32, 512), Node("Shape", "x", "s"), Node("Slice", "table zero s", "cut"), Node("Add", "cut x", "y"),
		}, same},
		"a squeeze of whatever is 1": {[]Part{Node("Squeeze", "x", "s"), Node("Relu", "s", "y")}, unproved},
		"what the file says after that": {
			[]Part{Node("Squeeze", "x", "s"), Node("Relu", "s", "r"), Node("Relu", "r", "y"), Info("y", graph.Float32, "n")}, unproved,
		},
		"branches that agree":           {either(Node("Relu", "x", "a"), Node("Neg", "x", "b")), same},
		"branches of two lengths":       {either(Node("Relu", "x", "a"), Node("Neg", "other", "b")), differs},
		"branches of two ranks":         {either(Node("Relu", "x", "a"), Node("Unsqueeze", "x zero", "b")), unproved},
		"an unknown operator":           {[]Part{Node("my.Op", "x", "y")}, unproved},
		"what the file says of one":     {[]Part{Node("my.Op", "x", "y"), Info("y", graph.Float32, "n")}, differs},
		"a shape that a caller may set": {[]Part{Ints("to", -1), Input("to", graph.Int64, 1), Node("Reshape", "x to", "y")}, differs},
	} {
		parts := append(tt.nodes, Input("x", graph.Float32, "n"), Input("other", graph.Float32, "m"), Input("flag", graph.Bool))
		parts = append(parts, Ints("zero", 0), Output("y"))
		sizes := ops.Options{Dims: map[string]int64{"n": 7, "m": 7}, Kernels: kernel.Builtin}
		inferred, err := ops.InferAnySize(t.Context(), Read(t, Model(17, parts...)), sizes)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		got := unproved
		if x, y := inferred.Graph.Inputs[0], inferred.Graph.Outputs[0]; inferred.Proved(y) && y.Shape[0] == x.Shape[0] {
			got = same
		} else if inferred.Proved(y) {
			got = differs
		}
		if got != tt.want {
			t.Errorf("%s %s, but it %s", name, tt.want, got)
		}
	}
}
