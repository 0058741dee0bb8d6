package openvino

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/kernel"
	"github.com/memstat/memstat/internal/graph/ops"
)

func open(t testing.TB, path string) *graph.Model {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	m, err := Read(data, strings.TrimSuffix(path, ".xml")+".bin")
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// forgetShapes drops what the file says of computed tensors, so that only the rules can shape them.
func forgetShapes(m *graph.Model) {
	for _, v := range m.Graph.Values() {
		if v.Producer != nil && v.Kind != graph.State {
			v.Declared = nil
		}
	}
}

func tensorsOf(t *testing.T, m *graph.Model, o ops.Options) map[string]corpus.Tensor {
	t.Helper()
	o.Kernels = kernel.Builtin
	o.StoredShapes = m.Format.StoresShapes()
	inferred, err := ops.Infer(m, o)
	if err != nil {
		t.Fatal(err)
	}
	if err := graph.Check(inferred.Graph); err != nil {
		t.Error(err)
	}
	tensors := map[string]corpus.Tensor{}
	for _, v := range inferred.Graph.Values() {
		if !strings.Contains(v.Key, "/") {
			tensors[v.Key] = corpus.Tensor{
				DType: v.Type.String(),
				Shape: inferred.Env.Binding().Sizes(v.Shape),
				Bytes: v.Bytes().Peek().Hi,
				Kind:  v.Kind.String(),
			}
		}
	}
	return tensors
}

func TestCorpus(t *testing.T) {
	for _, name := range corpus.Glob(t, "openvino/*.bin.gz") {
		name = strings.Replace(name, ".bin", ".xml", 1)
		t.Run(filepath.Base(name), func(t *testing.T) {
			m := open(t, corpus.File(t, name))
			truth := corpus.ReadTruth(t, name)
			if m.SourceNodes != truth.Nodes {
				t.Errorf("%d nodes, want %d", m.SourceNodes, truth.Nodes)
			}
			if m.StoredBytes != truth.WeightBytes {
				t.Errorf("%d bytes of weights, want %d", m.StoredBytes, truth.WeightBytes)
			}
			forgetShapes(m)
			for _, run := range truth.Runs {
				var shapes []ops.ShapeOverride
				for input, shape := range run.Inputs {
					shapes = append(shapes, ops.ShapeOverride{Tensor: input, Shape: shape})
				}
				if past, stateful := run.Dims["past_seq"]; stateful {
					cache := []int64{run.Dims["batch"], 2, past, 8}
					shapes = append(shapes, ops.ShapeOverride{Tensor: "past_key_values.*", Shape: cache})
				}
				for _, static := range []bool{false, true} {
					got := tensorsOf(t, m, ops.Options{Shapes: shapes, Static: static})
					if diff := cmp.Diff(run.Tensors, got); diff != "" {
						t.Errorf("at %v (-want +got):\n%s", run.Dims, diff)
					}
				}
			}
		})
	}
}

func TestCorpusExecutionGraphs(t *testing.T) {
	for _, name := range corpus.Glob(t, "openvino/*.exec.xml.gz") {
		t.Run(filepath.Base(name), func(t *testing.T) {
			inferred, err := ops.Infer(open(t, corpus.File(t, name)), ops.Options{StoredShapes: true})
			if err != nil {
				t.Fatal(err)
			}
			nodes := 0
			last := int64(-1)
			for _, n := range inferred.Graph.Nodes {
				if n.Outputs[0].Kind == graph.Activation {
					nodes++
				}
				order := graph.Attr(n, "order", int64(-1))
				if order <= last {
					t.Errorf("%v runs at %d, but follows %d", n, order, last)
				}
				last = order
			}
			truth := corpus.ReadTruth(t, strings.Replace(name, ".exec", "", 1))
			if want := truth.Runs[0].Runtime.OVExecNodes; nodes != want {
				t.Errorf("%d nodes depend on an input, want %d", nodes, want)
			}
		})
	}
}

func TestAwkwardFiles(t *testing.T) {
	for name, tt := range map[string]struct {
		shapes []ops.ShapeOverride
		want   int64 // of the Concat's output
	}{
		"ir_without_bin.xml":   {want: 3 * 24 * 4},
		"ir_dynamic_batch.xml": {[]ops.ShapeOverride{{Tensor: "frames", Shape: []int64{5, 8}}}, 5 * 24 * 4},
	} {
		m := open(t, corpus.Path(t, "awkward/"+name))
		if got := tensorsOf(t, m, ops.Options{Shapes: tt.shapes})["2:3"].Bytes; got != tt.want {
			t.Errorf("%s: %d bytes, want %d", name, got, tt.want)
		}
	}
}

func BenchmarkBERT(b *testing.B) { benchmarkRead(b, corpus.Read(b, "openvino/bert_base_fp16.xml.gz")) }
