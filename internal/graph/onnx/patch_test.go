package onnx_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
)

// rewritten returns a file that was opened and written again with no change.
func rewritten(file []byte) (*onnx.Source, []byte, error) {
	source, err := onnx.Open(file, "")
	if err != nil {
		return nil, nil, err
	}
	patched, err := source.Apply(onnx.Patch{Graph: source.Graph})
	if err != nil {
		return nil, nil, err
	}
	var copied bytes.Buffer
	err = patched.Write(&copied, bytes.NewReader(file))
	return source, copied.Bytes(), err
}

// outline spells out a graph's inputs, outputs and nodes, but for Constant nodes, which may become initializers.
func outline(g *graph.Graph) (lines []string) {
	spell := func(values []*graph.Value) (words []string) {
		for _, v := range values {
			if v == nil {
				words = append(words, "_")
			} else if words = append(words, v.Key); v.Weight != nil {
				words = append(words, fmt.Sprint(v.Type, v.Declared, v.Weight.Bytes, v.Weight.Overridable))
			}
		}
		return words
	}
	for _, n := range g.Nodes {
		if n.Op != "Constant" {
			lines = append(lines, fmt.Sprint(n.Domain, n.Type, len(n.Attrs), len(n.Bodies), spell(n.Inputs), spell(n.Outputs)))
		}
	}
	return append(lines, fmt.Sprint(spell(g.Inputs), spell(g.Outputs)))
}

var (
	metadata = Message(14, Message(1, "author"), Message(2, "somebody"))
	future   = Numbers(24, 7) // a field that memstat does not know
	scale    = Function("my.Scale", "a", "b", []Part{Node("LeakyRelu", "a", "inner", "alpha", Ref("by")), Node("Neg", "inner", "b")}, "by", 0.5)
	choose   = Function("my.Choose", "a c", "b", []Part{Node("If", "c", "b",
		"then_branch", Graph(Node("Relu", "a", "t"), Output("t")), "else_branch", Graph(Node("Neg", "a", "e"), Output("e")))})

	varied = slices.Concat(Model(17,
		Input("x", graph.Float32, "n", 2048), Input("flag", graph.Bool), Input("bias", graph.Float32, 1), Floats("bias", 3),
		Node("Constant", "", "large", "value", graph.NewTensor(graph.Float32, 2048)), Zeros("unread", graph.Int8, 3),
		Node("my.Scale", "x", "scaled", "by", 0.25), Node("my.Choose", "scaled flag", "chosen"), Node("Sum", "chosen large bias", "y"),
		Info("scaled", graph.Float32, "n", 2048), TypedOutput("y", graph.Float32, "n", 2048),
	), metadata, future, scale, choose)
)

func TestACopyKeepsWhatThePatchLeaves(t *testing.T) {
	_, copied, err := rewritten(varied)
	if err != nil {
		t.Fatal(err)
	}
	for i, part := range [][]byte{metadata, future, scale, choose, Info("scaled", graph.Float32, "n", 2048)} {
		if !bytes.Contains(copied, part) {
			t.Errorf("part %d is not in the copy", i)
		}
	}
	g := Read(t, copied).Graph
	if diff := cmp.Diff(outline(Read(t, varied).Graph), outline(g)); diff != "" {
		t.Errorf("(-original +copy):\n%s", diff)
	}
	if alpha := g.Nodes[0].Attrs["alpha"]; alpha != 0.25 || len(g.Others) != 1 {
		t.Errorf("the function's attribute is %v, and %d weights are unread; want 0.25 and 1", alpha, len(g.Others))
	}
}

func FuzzApply(f *testing.F) {
	f.Add([]byte(varied))
	f.Add(Model(13, Input("x", graph.Float32, 2), External("w", "w.bin", 0, graph.Float32, 2), Node("Add", "x w", "y"), Output("y")))
	f.Fuzz(func(t *testing.T, file []byte) {
		source, copied, err := rewritten(file)
		if err != nil {
			return
		}
		again, err := onnx.Open(copied, "")
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(outline(source.Graph), outline(again.Graph)); diff != "" {
			t.Errorf("(-original +copy):\n%s", diff)
		}
	})
}
