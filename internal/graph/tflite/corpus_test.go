package tflite

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/kernel"
	"github.com/memstat/memstat/internal/graph/ops"
)

func mustRead(t *testing.T, data []byte) *graph.Model {
	t.Helper()
	m, err := Read(data)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// infer returns every tensor by key, with the inputs at the given shapes.
func infer(m *graph.Model, inputs map[string][]int64) (map[string]corpus.Tensor, error) {
	o := ops.Options{Kernels: kernel.Builtin, StoredShapes: m.Format.StoresShapes()}
	for _, key := range slices.Sorted(maps.Keys(inputs)) {
		o.Shapes = append(o.Shapes, ops.ShapeOverride{Tensor: key, Shape: inputs[key]})
	}
	inferred, err := ops.Infer(m, o)
	if err != nil {
		return nil, err
	}
	tensors, binding := map[string]corpus.Tensor{}, inferred.Env.Binding()
	for _, v := range inferred.Graph.Values() {
		tensors[v.Key] = corpus.Tensor{DType: v.Type.String(), Shape: binding.Sizes(v.Shape), Bytes: binding.Range(v.Bytes()).Hi, Kind: v.Kind.String()}
	}
	return tensors, graph.Check(inferred.Graph)
}

func checkTensors(t *testing.T, m *graph.Model, run corpus.Run, options ...cmp.Option) {
	t.Helper()
	got, err := infer(m, run.Inputs)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(run.Tensors, got, append(options, cmpopts.EquateEmpty())...); diff != "" {
		t.Errorf("at %v (-want +got):\n%s", run.Inputs, diff)
	}
}

func TestCorpus(t *testing.T) {
	for _, name := range corpus.Glob(t, "tflite/*.tflite") {
		t.Run(name, func(t *testing.T) {
			m, truth := mustRead(t, corpus.Read(t, name)), corpus.ReadTruth(t, name)
			if m.SourceNodes != truth.Nodes || m.StoredBytes != truth.WeightBytes {
				t.Errorf("%d nodes and %d bytes of weights, want %d and %d", m.SourceNodes, m.StoredBytes, truth.Nodes, truth.WeightBytes)
			}
			for _, run := range truth.Runs {
				checkTensors(t, m, run)
			}
			m.Format = "" // which stores no shapes, so now the rules must find the same shapes
			for _, run := range truth.Runs {
				checkTensors(t, m, run, cmpopts.IgnoreFields(corpus.Tensor{}, "DType", "Bytes"))
			}
		})
	}
}

func TestCutShort(t *testing.T) {
	for _, name := range []string{"tflite/hello_world_int8.tflite", "tflite/rnn_while.tflite"} {
		data := corpus.Read(t, name)
		for n := 8; n < len(data)-32; n += 7 {
			if _, err := Read(data[:n]); err == nil || !strings.Contains(err.Error(), "truncated") {
				t.Fatalf("%s cut to %d of %d bytes: %v", name, n, len(data), err)
			}
		}
	}
}
