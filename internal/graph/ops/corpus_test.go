package ops_test

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/kernel"
	"github.com/memstat/memstat/internal/graph/onnx"
	"github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/ops"
)

// compare reports whether a value is exactly as a run found it. It is an error if the run is outside its bounds.
func compare(b dim.Binding, v *graph.Value, dtype string, shape []int64) (exact bool, err error) {
	ranges := make([]dim.Range, len(v.Shape))
	holds := v.Type.String() == dtype && len(shape) == len(ranges)
	exact = true
	for i, e := range v.Shape {
		ranges[i] = b.Range(e)
		holds = holds && ranges[i].Lo <= shape[i] && shape[i] <= ranges[i].Hi
		exact = exact && ranges[i].Exact()
	}
	if !holds {
		return false, fmt.Errorf("%q from %v is %v%v, want %s%v", v.Name, v.Producer, v.Type, ranges, dtype, shape)
	}
	return exact, nil
}

// matchRun compares every tensor of a recorded run.
func matchRun(t *testing.T, inferred *ops.Inferred, b dim.Binding, run corpus.Run) {
	t.Helper()
	found := 0
	for _, v := range inferred.Graph.Values() {
		want, ok := run.Tensors[v.Key]
		if !ok {
			continue
		}
		found++
		switch exact, err := compare(b, v, want.DType, want.Shape); {
		case err != nil:
			t.Fatal(err)
		case v.Kind.String() != want.Kind:
			t.Fatalf("%q is of kind %v, want %s", v.Name, v.Kind, want.Kind)
		case !exact && !want.DataDependent:
			t.Fatalf("%q from %v is only bounded, by %v; want %v", v.Name, v.Producer, v.Shape, want.Shape)
		case exact && b.Range(v.Bytes()).Hi != want.Bytes:
			t.Fatalf("%q has %v bytes, want %d", v.Name, b.Range(v.Bytes()), want.Bytes)
		}
	}
	if found != len(run.Tensors) {
		t.Errorf("the graph has %d of the run's %d tensors", found, len(run.Tensors))
	}
}

func readCorpusModel(t testing.TB, name string) *graph.Model {
	t.Helper()
	m, err := onnx.Read(corpus.Read(t, name), corpus.Path(t, name))
	if err != nil {
		t.Fatal(err)
	}
	onnxtest.DropDeclared(m)
	return m
}

func mustInfer(t testing.TB, m *graph.Model, o ops.Options) *ops.Inferred {
	t.Helper()
	o.Kernels = kernel.Builtin
	inferred, err := ops.Infer(m, o)
	if err != nil {
		t.Fatal(err)
	}
	return inferred
}

// The recorded run keeps every box until the last step, so it comes close to the bounds.
func TestDetectorBoundsAreTight(t *testing.T) {
	const name = "onnx/ssdlite_nms.onnx"
	run := corpus.ReadTruth(t, name).Runs[0]
	var bound, actual int64
	for _, v := range mustInfer(t, readCorpusModel(t, name), ops.Options{}).Graph.Values() {
		if want := run.Tensors[v.Key]; want.DataDependent {
			bound = bound + v.Bytes().Peek().Hi
			actual = actual + want.Bytes
		}
	}
	if actual == 0 || bound > actual+actual/10 {
		t.Errorf("the bounds add up to %d bytes, where the run needs %d", bound, actual)
	}
}

func TestONNXCorpus(t *testing.T) {
	for _, name := range corpus.Glob(t, "onnx/*.onnx") {
		t.Run(path.Base(name), func(t *testing.T) {
			m := readCorpusModel(t, name)
			truth := corpus.ReadTruth(t, name)
			if m.SourceNodes != truth.Nodes {
				t.Errorf("%d nodes, want %d", m.SourceNodes, truth.Nodes)
			}
			if m.StoredBytes != truth.WeightBytes {
				t.Errorf("%d bytes of weights, want %d", m.StoredBytes, truth.WeightBytes)
			}
			for _, run := range truth.Runs {
				static := mustInfer(t, m, ops.Options{Dims: run.Dims, Static: true})
				matchRun(t, static, static.Env.Binding(), run)
				symbolic := mustInfer(t, m, ops.Options{Dims: run.Dims})
				if err := graph.Check(symbolic.Graph); err != nil {
					t.Error(err)
				}
				for _, other := range truth.Runs {
					if b, ok := symbolic.Env.Bind(other.Dims); ok {
						matchRun(t, symbolic, b, other)
					} else {
						t.Errorf("inferred at %v, it refuses %v", run.Dims, other.Dims)
					}
				}
			}
		})
	}
}

// inferCase infers one of ONNX's cases with its inputs as data, or as constants.
func inferCase(c onnxtest.Case, constants bool) (*ops.Inferred, error) {
	m := *c.Model
	m.Graph, _ = m.Graph.Clone()
	onnxtest.DropDeclared(&m)
	for i, v := range m.Graph.Inputs {
		if x := c.Inputs[i]; x.Type.Bits() > 0 && constants {
			*v = *graph.Stored(v.Name, x)
		} else if x.Type != graph.Sequence {
			v.Declared = graph.Fixed(x.Shape...)
		}
	}
	m.Graph.Inputs = slices.DeleteFunc(m.Graph.Inputs, func(v *graph.Value) bool { return v.Weight != nil })
	return ops.Infer(&m, ops.Options{Kernels: kernel.Builtin})
}

// unsized matches the cases that may be refused: they take sequences whose items have no stated sizes,
// or wrong ones as in the two loops, or they decode images or use operators for training.
var unsized = regexp.MustCompile(`no value|ImageDecoder node|^test_(loop1[36]_seq|adagrad|adam|(nesterov_)?momentum)`)

func TestONNXNodeCases(t *testing.T) {
	got := map[string]int{}
	for _, c := range onnxtest.NodeCases(t) {
		// With its inputs as data a case may have no size, but may never have a wrong one.
		if inferred, err := inferCase(c, false); err == nil {
			matchCase(t, c, inferred)
		}
		switch inferred, err := inferCase(c, true); {
		case err != nil:
			got["refused"]++
			if !unsized.MatchString(c.Name + ": " + err.Error()) {
				t.Errorf("%s: %v", c.Name, err)
			}
		case matchCase(t, c, inferred):
			got["exact"]++
		default:
			got["bounded"]++
		}
	}
	if diff := cmp.Diff(nodeCaseCounts, got); diff != "" {
		t.Errorf("cases (-documented +got):\n%s", diff)
	}
}

// nodeCaseCounts are the figures in docs/operators.md.
var nodeCaseCounts = map[string]int{"exact": 1608, "bounded": 26, "refused": 33}

// matchCase compares the outputs that are tensors, and reports whether all are exact.
func matchCase(t *testing.T, c onnxtest.Case, inferred *ops.Inferred) bool {
	t.Helper()
	all := true
	for i, v := range inferred.Graph.Outputs {
		if want := c.Outputs[i]; want.Type != graph.Sequence {
			exact, err := compare(inferred.Env.Binding(), v, want.Type.String(), want.Shape)
			all = all && exact
			if err != nil {
				t.Errorf("%s: %v", c.Name, err)
			}
		}
	}
	return all
}
