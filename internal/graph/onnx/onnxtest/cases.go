package onnxtest

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"testing"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx"
)

// Case is one of ONNX's per-operator tests.
type Case struct {
	Name  string
	Model *graph.Model
	// Inputs and Outputs follow the graph's. Strings have no Data, and
	// a sequence or optional is a Tensor of type graph.Sequence and nothing more.
	Inputs, Outputs []graph.Tensor
}

// NodeCases reads every case of the corpus, in order of name.
func NodeCases(t testing.TB) []Case {
	t.Helper()
	files := map[string][]byte{}
	archive := tar.NewReader(bytes.NewReader(corpus.Read(t, "onnx/node-tests.tar.gz")))
	for {
		header, err := archive.Next()
		if err == io.EOF {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		if files[header.Name], err = io.ReadAll(archive); err != nil {
			t.Fatal(err)
		}
	}
	var cases []Case
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if dir, file := path.Split(name); file == "model.onnx" {
			m := Read(t, files[name])
			tensors := func(side string, values []*graph.Value) (list []graph.Tensor) {
				for i, v := range values {
					list = append(list, tensorFor(v, files[fmt.Sprintf("%stest_data_set_0/%s_%d.pb", dir, side, i)]))
				}
				return list
			}
			inputs := tensors("input", m.Graph.Inputs)
			outputs := tensors("output", m.Graph.Outputs)
			cases = append(cases, Case{path.Base(dir), m, inputs, outputs})
		}
	}
	return cases
}

// tensorFor reads the file that holds a value, if that is a TensorProto.
func tensorFor(declared *graph.Value, data []byte) graph.Tensor {
	v, err := onnx.ReadTensor(data)
	if err != nil || declared.Sequence || declared.Type == graph.Sequence {
		return graph.Tensor{Type: graph.Sequence}
	}
	x, err := v.Load()
	if err != nil && x.Type != graph.String {
		return graph.Tensor{Type: graph.Sequence}
	}
	return x
}

// Read translates a model that must be sound.
func Read(t testing.TB, data []byte) *graph.Model {
	t.Helper()
	m, err := onnx.Read(data, "")
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// DropDeclared removes what the file states about the outputs of nodes, so that inference gets no help.
func DropDeclared(m *graph.Model) {
	for n := range m.Graph.AllNodes() {
		for _, v := range n.Outputs {
			if v != nil && v.Weight == nil {
				v.Type = graph.Undefined
				v.Declared = nil
			}
		}
	}
}
