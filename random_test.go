package memstat_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/exercise"
	"github.com/memstat/memstat/internal/graph/onnx/random"
	"github.com/memstat/memstat/internal/target/all"
)

var graphs = flag.Uint64("graphs", 60, "how many random graphs to check")

// variants are the options that change a plan. Seeds take them in turn.
var variants = []memstat.Options{
	{},
	{Planner: "best"},
	{Static: true},
	{Reorder: true},
	{Static: true, Reorder: true, Planner: "best"},
}

func TestRandomGraphsRunDryOnEveryTarget(t *testing.T) {
	folder := t.TempDir()
	for seed := range *graphs {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { checkRandomGraph(t, folder, seed) })
	}
}

func FuzzRandomGraph(f *testing.F) {
	folder := f.TempDir()
	f.Add(uint64(1 << 32))
	f.Fuzz(func(t *testing.T, seed uint64) { checkRandomGraph(t, folder, seed) })
}

func checkRandomGraph(t *testing.T, folder string, seed uint64) {
	m, err := memstat.Open(exercise.Write(t, folder, "random.onnx", random.Model(seed)))
	if err != nil {
		t.Fatal(err)
	}
	defer m.Close()
	for _, name := range all.Names(nil) {
		o := variants[seed%uint64(len(variants))]
		o.Target = name
		o.Dims = random.Dims()
		o.Debug = &debugcaps.Config{}
		if err := runDry(t, m, o); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// runDry compiles a model, and checks that its figures are in order and that no tensor is overwritten early.
func runDry(t *testing.T, m *memstat.Model, o memstat.Options) error {
	c, err := m.Compile(o)
	if err != nil {
		return err
	}
	defer c.Close()
	r, err := c.Report()
	if err != nil {
		return err
	}
	a := r.Activations
	if !slices.IsSorted([]int64{0, a.LowerBoundBytes, a.BestBytes, a.RuntimeBytes, r.TotalBytes}) {
		return fmt.Errorf("%+v is out of order with a total of %d", *a, r.TotalBytes)
	}
	const mostBytes = 64 << 20 // bounds within loops can multiply beyond what a test should allocate
	if r.TotalBytes > mostBytes {
		return nil
	}
	_, err = c.Run(t.Context(), slices.Values([]memstat.Request{{Dry: true}}), nil)
	return err
}
