package onnx

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/engine"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/numa"
	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/shrink"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/all"
	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/stats"
)

type dims = map[string]int64

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// compile reads a file, and compiles it at those of the sizes that it has.
func compile(ctx context.Context, file []byte, path, runtime string, sizes dims) (*target.Program, error) {
	m, err := onnx.Read(file, path)
	if err != nil {
		return nil, err
	}
	how, err := all.Lookup(runtime)
	if err != nil {
		return nil, err
	}
	given := dims{}
	for _, name := range ops.DimNames(m.Graph) {
		if size, ok := sizes[name]; ok {
			given[name] = size
		}
	}
	return target.Compile(ctx, m, target.Options{Runtime: how, Sizes: ops.Options{Dims: given}, Debug: &debugcaps.Config{}})
}

func ramOf(ctx context.Context, p *target.Program) (stats.RAM, error) {
	return report.RAM(ctx, p, 1, target.Traffic{})
}

func newJob(ctx context.Context, file []byte, path, runtime string, sizes dims, o shrink.Options) (*shrink.Job, error) {
	p, err := compile(ctx, file, path, runtime, sizes)
	if err != nil {
		return nil, err
	}
	job := &shrink.Job{
		Options: o, File: file, Original: bytes.NewReader(file), Path: path, Output: path + ".small.onnx", Program: p, Measure: ramOf,
	}
	job.Before, err = ramOf(ctx, p)
	return job, err
}

// fileOf returns a model with some loops, with its weights embedded.
func fileOf(t testing.TB, s *search, regions []*region) []byte {
	t.Helper()
	w, err := s.model.withLoops(regions)
	must(t, err)
	patched, err := s.source.Apply(onnx.Patch{Graph: w.graph, Declared: w.declared})
	must(t, err)
	var file bytes.Buffer
	must(t, patched.Write(&file, s.Original))
	return file.Bytes()
}

// forcedPlans returns plans whether or not they pay: the batch loop, a few single regions that reach back as far as
// the rules allow, and the search's own plans with the smallest chunks.
func forcedPlans(s *search, chance *rand.Rand, singles int) (plans [][]*region) {
	m := s.model
	b := batcher{model: m, threshold: math.MaxInt64}
	var batch []*region
	for nodes := m.nodes; len(nodes) > 0; {
		var r *region
		if r, nodes = b.last(nodes); len(r.exits) > 0 {
			batch = append(batch, r)
		}
	}
	plans = append(plans, batch)

	var found []*region
	l := localizer{model: m, divisor: 1, wanted: m.outputs}
	for _, n := range m.nodes[max(len(m.nodes)-40, 0):] {
		if len(n.Outputs) > 1 || n.Outputs[0] == nil || l.glued(n.Outputs[0]) {
			continue
		}
		for axis := range n.Outputs[0].Shape {
			for _, step := range []int64{0, commonStep} {
				if r := l.grow(n, cutOf(n.Outputs[0], axis, step)); r != nil && m.length(r) > 1 {
					found = append(found, r)
				}
			}
		}
	}
	// Large regions and strips have more that can go wrong.
	chance.Shuffle(len(found), func(i, j int) { found[i], found[j] = found[j], found[i] })
	interest := func(r *region) int {
		if r.strips != nil {
			return 2 * len(r.nodes)
		}
		return len(r.nodes)
	}
	slices.SortStableFunc(found, func(a, b *region) int { return interest(b) - interest(a) })
	for _, r := range found[:min(len(found), singles)] {
		plans = append(plans, []*region{r})
	}
	if thresholds := m.thresholds(); len(thresholds) > 0 {
		plans = append(plans, m.localRegions(thresholds[chance.IntN(min(len(thresholds), 3))], math.MaxInt32, chance.IntN(2) == 0))
	}

	plans = slices.DeleteFunc(plans, func(regions []*region) bool { return len(regions) == 0 })
	for _, r := range slices.Concat(plans...) {
		r.chunk = max(1+chance.Int64N(3), m.units(r)/8)
		r.even = chance.IntN(4) == 0
	}
	return plans
}

// run returns what the reference engine computes of a file, from the same random inputs each time.
func run(ctx context.Context, file []byte, path string, sizes dims) (outputs []graph.Tensor, err error) {
	p, err := compile(ctx, file, path, "plain", sizes)
	if err != nil {
		return nil, err
	}
	e, err := engine.New(engine.Options{
		Streams: 1, Topology: numa.Topology{{0}}, Allocator: memplan.Heap, Backends: engine.Backends, Debug: p.Debug,
	})
	if err != nil {
		return nil, err
	}
	defer e.Close()
	request := func(yield func(engine.Request, error) bool) {
		yield(engine.Request{Program: p, Binding: p.Env.Binding(), Seed: 1}, nil)
	}
	err = e.Run(ctx, request, func(r engine.Response) error {
		for _, x := range r.Outputs {
			outputs = append(outputs, graph.Tensor{Type: x.Type, Shape: x.Shape, Data: bytes.Clone(x.Data)})
		}
		return nil
	})
	return outputs, err
}

// difference describes the first way in which a copy's outputs differ from the original's, or is "".
func difference(want, got []graph.Tensor) string {
	for i, w := range want {
		if g := got[i]; w.Type != g.Type || !slices.Equal(w.Shape, g.Shape) {
			return fmt.Sprintf("output %d is %v%v, want %v%v", i, g.Type, g.Shape, w.Type, w.Shape)
		}
		for at := range w.Len() {
			a, b := w.Float(at), got[i].Float(at)
			if a != b && !(math.IsNaN(a) && math.IsNaN(b)) && !(math.Abs(a-b) <= 1e-4*max(1, math.Abs(a))) {
				return fmt.Sprintf("element %d of output %d, of shape %v, is %v, want %v", at, i, w.Shape, b, a)
			}
		}
	}
	return ""
}
