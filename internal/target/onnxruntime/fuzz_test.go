package onnxruntime_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/onnxruntime"
)

// FuzzRewiredModels changes a few nodes of the test models, so that the passes meet near misses of their patterns.
// Inference may refuse the result. If it does not, every pass must leave a sound graph.
func FuzzRewiredModels(f *testing.F) {
	var files [][]byte
	for _, model := range []func(*network){convolutions, encoder, decoder, control, half, staticInt8, dynamicInt8} {
		files = append(files, build(model))
	}
	for seed := range uint64(150) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		m := onnxtest.Read(t, files[random.IntN(len(files))])
		for range 1 + random.IntN(3) {
			rewire(m.Graph, random)
		}
		sizes := ops.Options{Dims: map[string]int64{}, Static: random.IntN(2) == 0}
		for _, name := range ops.DimNames(m.Graph) {
			sizes.Dims[name] = 2
		}
		o := target.Options{Runtime: onnxruntime.Runtime, Sizes: sizes, Debug: &debugcaps.Config{}}
		if _, err := target.Compile(t.Context(), m, o); err != nil {
			return
		}
		o.CheckPasses = true
		p, err := target.Compile(t.Context(), m, o)
		must(t, err)
		served, err := p.Lowered.Serve(t.Context(), target.Request{Binding: p.Env.Binding()})
		must(t, err)
		if ram := process.RAMOf(served.Bill, 1); !slices.IsSorted([]int64{1, ram.AnonymousBytes, ram.Bytes, ram.LimitBytes}) {
			t.Errorf("the RAM is out of order: %+v", ram)
		}
	})
}

// rewire makes one change to a node, and keeps the graph in order.
func rewire(g *graph.Graph, random *rand.Rand) {
	at := 1 + random.IntN(len(g.Nodes)-1)
	n, earlier := g.Nodes[at], g.Nodes[max(at-1-random.IntN(4), 0)]
	if n.Bodies != nil || earlier.Bodies != nil || len(n.Inputs) == 0 {
		return
	}
	input := random.IntN(len(n.Inputs))
	switch random.IntN(7) {
	case 0:
		n.Op, n.Type, n.Attrs = earlier.Op, earlier.Type, earlier.Attrs
	case 1:
		n.Inputs[input] = earlier.Outputs[0]
	case 2:
		n.Inputs[input] = nil
	case 3:
		n.Inputs = n.Inputs[:input]
	case 4:
		slices.Reverse(n.Inputs)
	case 5:
		n.Inputs = append(n.Inputs, earlier.Outputs[0])
	default:
		g.Outputs = append(g.Outputs, n.Outputs[0])
	}
}
