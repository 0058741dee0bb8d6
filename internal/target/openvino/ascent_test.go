package openvino

import (
	"cmp"
	"slices"
	"testing"

	"github.com/memstat/memstat/internal/graph"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/recorded"
)

// everyPair returns each request up to two sizes, sorted by a measure of them.
func everyPair(first, second int64, measure func(a, b int64) int64) (requests [][]int64) {
	for a := range first {
		for b := range second {
			requests = append(requests, []int64{a + 1, b + 1})
		}
	}
	slices.SortStableFunc(requests, func(x, y []int64) int { return cmp.Compare(measure(x[0], x[1]), measure(y[0], y[1])) })
	return requests
}

func product(a, b int64) int64 { return a * b }

func TestTheBoundOnHolesCoversTheSortedRequests(t *testing.T) {
	// through returns a model that computes x from its inputs, and then makes kernels for its shape.
	through := func(parts ...Part) func() []Part {
		return func() []Part {
			return append(parts, absent("w", graph.Float32, 8, 8, 3, 3), Node("Conv", "x w", "c", "pads", []int64{1, 1, 1, 1}),
				Node("Conv", "c w", "y", "pads", []int64{1, 1, 1, 1}, "strides", []int64{4, 4}), Output("y"))
		}
	}
	for name, tt := range map[string]struct {
		model    func() []Part
		requests [][]int64
	}{
		"tokens": {layers(3, 1024, "Relu"), everyPair(8, 128, product)},
		"pixels": {through(Input("x", graph.Float32, 16, 8, "b", "n")), everyPair(30, 50, product)},
		"a sum": {
			through(Input("old", graph.Float32, 1, 8, 64, "b"), Input("new", graph.Float32, 1, 8, 64, "n"),
				Node("Concat", "old new", "x", "axis", 3)),
			everyPair(100, 100, func(a, b int64) int64 { return a + b }),
		},
	} {
		s := service{model: tt.model, dims: []string{"b", "n"}, requests: tt.requests}.served(t)
		outgrown := partOf(s.ram(t, s.logged), partHoles) / usualHolePercent * 100
		need, bound := outgrown/100*loneHolePercent, allowanceOf(s.ram(t, s.any), partHoles)
		if bound < need || bound > 3*need {
			t.Errorf("%s: any order is allowed %d bytes, and the sorted one may leave %d", name, bound, need)
		}
	}
}

func TestHolesStopWhenTheCachesAreFull(t *testing.T) {
	holes := func(width int64) int64 {
		s := service{model: layers(2, 16, "Relu"), dims: []string{"b", "n"}, requests: [][]int64{{1, width}}}.served(t)
		return allowanceOf(s.ram(t, s.any), partHoles)
	}
	if short, long := holes(500), holes(1000); !recorded.Within(long, 4*short, 0.05) {
		t.Errorf("while kernels are added, twice the width takes the holes from %d to %d, want four times", short, long)
	}
	if short, long := holes(100_000), holes(200_000); !recorded.Within(long, 2*short, 0.05) {
		t.Errorf("with full caches, twice the width takes the holes from %d to %d, want twice", short, long)
	}
}

// The first two layers of BERT-base, which have the blocks of all twelve, served these requests on OpenVINO 2026.5.1.
// The holes are the free bytes of glibc's heap afterwards.
func TestCorpusHolesOfSortedRequests(t *testing.T) {
	m := readCorpus(t, "onnx/bert_base.onnx")
	var byLength [][]int64
	for length := range int64(256) {
		byLength = append(byLength, []int64{8, length + 1})
	}
	for name, tt := range map[string]struct {
		requests [][]int64
		holes    int64
	}{
		"by length": {byLength, 2032 << 20},
		"by tokens": {everyPair(8, 128, product), 3736 << 20},
	} {
		s := service{dims: []string{"batch", "seq"}, requests: tt.requests}.serve(t, m)
		logged := s.ram(t, s.logged)
		ofLog := partOf(logged, partHoles) + allowanceOf(logged, "error of the estimate")
		if ofMix := allowanceOf(s.ram(t, s.any), partHoles); min(ofLog, ofMix) < tt.holes {
			t.Errorf("%s: the log is allowed %d bytes and any mix %d, but the holes were %d", name, ofLog, ofMix, tt.holes)
		}
	}
}
