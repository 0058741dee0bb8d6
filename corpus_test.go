package memstat_test

import (
	"encoding/csv"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/stats"
)

// table returns the rows of a corpus CSV, without its header.
func table(t testing.TB, name string) [][]string {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(string(corpus.Read(t, name)))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return rows[1:]
}

// saved writes a file into a folder of its own, and returns its path.
func saved(t testing.TB, name string, data []byte) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(file, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return file
}

func open(t testing.TB, path string) *memstat.Model {
	t.Helper()
	m, err := memstat.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { m.Close() })
	return m
}

func compile(t testing.TB, m *memstat.Model, o memstat.Options) *memstat.Compiled {
	t.Helper()
	if o.Debug == nil {
		o.Debug = &debugcaps.Config{}
	}
	c, err := m.Compile(o)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func report(t testing.TB, c *memstat.Compiled) *stats.Report {
	t.Helper()
	r, err := c.Report()
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// optionsFor gives a recorded run's sizes: by name for ONNX, whose files keep the names, and else as whole shapes.
func optionsFor(model string, run corpus.Run, target string) memstat.Options {
	o := memstat.Options{Target: target, Managers: true}
	if path.Ext(model) == ".onnx" {
		o.Dims = run.Dims
		return o
	}
	for name, sizes := range run.Inputs {
		o.Shapes = append(o.Shapes, memstat.Shape{Tensor: name, Sizes: sizes})
	}
	for key, tensor := range run.Tensors {
		if tensor.Kind == "variable" && path.Ext(model) != ".tflite" {
			o.Shapes = append(o.Shapes, memstat.Shape{Tensor: key, Sizes: tensor.Shape})
		}
	}
	return o
}

// forEachRun calls test with every recorded run of every corpus model.
func forEachRun(t *testing.T, test func(t *testing.T, name string, m *memstat.Model, truth corpus.Truth, run corpus.Run)) {
	for _, row := range table(t, "models.csv") {
		t.Run(row[0], func(t *testing.T) {
			t.Parallel()
			m, truth := open(t, corpus.File(t, row[0])), corpus.ReadTruth(t, row[0])
			for _, run := range truth.Runs {
				test(t, row[0], m, truth, run)
			}
		})
	}
}

func TestPlainMatchesTruth(t *testing.T) {
	forEachRun(t, func(t *testing.T, name string, m *memstat.Model, truth corpus.Truth, run corpus.Run) {
		r := report(t, compile(t, m, optionsFor(name, run, "plain")))
		if r.Nodes.Source != truth.Nodes || r.Weights.StoredBytes != truth.WeightBytes {
			t.Errorf("%d nodes and %d bytes of weights, want %d and %d", r.Nodes.Source, r.Weights.StoredBytes, truth.Nodes, truth.WeightBytes)
		}
		got := map[string]stats.Tensor{}
		for _, tensor := range r.Tensors {
			got[tensor.ID] = tensor
		}
		for key, want := range run.Tensors {
			g := got[key]
			switch {
			case want.Kind != "input" && want.Kind != "activation":
			case want.DataDependent && g.DType == want.DType && len(g.Shape) == len(want.Shape) && g.Bytes >= want.Bytes:
			case g.DType != want.DType || g.Bytes != want.Bytes || !cmp.Equal(g.Shape, want.Shape, cmpopts.EquateEmpty()) || !g.Exact:
				t.Fatalf("at %v, tensor %s is %+v, want %+v", run.Dims, key, g, want)
			}
		}
		// Bodies take steps of their own, which the truth does not count.
		mayExceed := r.Activations.Accuracy == stats.UpperBound || hasBodies(r)
		if peak := r.Activations.LowerBoundBytes; peak < run.PeakLiveBytes || peak > run.PeakLiveBytes && !mayExceed {
			t.Errorf("at %v the peak is %d, want %d", run.Dims, peak, run.PeakLiveBytes)
		}
	})
}

func hasBodies(r *stats.Report) bool {
	for _, step := range r.Steps {
		if op := strings.ToLower(step.Op); op == "if" || op == "loop" || op == "while" || op == "call_once" {
			return true
		}
	}
	return false
}

func TestBestPlanNearsTheBound(t *testing.T) {
	forEachRun(t, func(t *testing.T, name string, m *memstat.Model, _ corpus.Truth, run corpus.Run) {
		a := report(t, compile(t, m, optionsFor(name, run, ""))).Activations
		if a.BestBytes < a.LowerBoundBytes || a.BestBytes > a.RuntimeBytes || a.BestBytes-a.LowerBoundBytes > a.LowerBoundBytes/1000 {
			t.Errorf("at %v: %+v, want bound <= best <= runtime, and best within 0.1%% of the bound", run.Dims, *a)
		}
	})
}

func TestBindEqualsCompile(t *testing.T) {
	for _, name := range corpus.Glob(t, "onnx/*.onnx") {
		runs := corpus.ReadTruth(t, name).Runs
		if len(runs) < 2 {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := open(t, corpus.Path(t, name))
			c := compile(t, m, memstat.Options{Dims: runs[0].Dims})
			for _, run := range runs[1:] {
				if err := c.Bind(run.Dims); err != nil {
					t.Fatal(err)
				}
				want, got := report(t, compile(t, m, memstat.Options{Dims: run.Dims})), report(t, c)
				if !reflect.DeepEqual(want, got) { // cmp is slow on reports this large
					t.Errorf("at %v (-compiled +bound):\n%.2000s", run.Dims, cmp.Diff(want, got))
				}
			}
		})
	}
}
