package onnx_test

import (
	"strings"
	"testing"

	built "github.com/memstat/memstat/graph"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
)

func TestStrayAttributes(t *testing.T) {
	const stray = `MaxPool has no attribute "stride"`
	for _, tt := range []struct {
		opset    int64
		op, name string
		isStray  bool
	}{
		{17, "MaxPool", "stride", true},
		{17, "MaxPool", "strides", false},
		{17, "MaxPool", "__private", false},
		{99, "MaxPool", "stride", false},
		{17, "my.MaxPool", "stride", false},
	} {
		m := Read(t, Model(tt.opset, Input("x", graph.Float32, 1, 1, 4), Node(tt.op, "x", "y", tt.name, []int64{2}), Output("y")))
		node := built.Node{Op: tt.op, Attrs: map[string]any{tt.name: []int{2}}}
		_, err := onnx.Encode(&built.Graph{Opset: int(tt.opset), Nodes: []built.Node{node}})
		if strings.Contains(m.StrayAttribute, stray) != tt.isStray || (err != nil && strings.Contains(err.Error(), stray)) != tt.isStray {
			t.Errorf("%+v: a file gives %q, and a built graph %v", tt, m.StrayAttribute, err)
		}
	}
}

func TestONNXsOwnCasesHaveNoStrayAttribute(t *testing.T) {
	for _, c := range NodeCases(t) {
		if c.Model.StrayAttribute != "" {
			t.Errorf("%s: %s", c.Name, c.Model.StrayAttribute)
		}
	}
}
