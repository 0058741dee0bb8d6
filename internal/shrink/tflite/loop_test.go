package tflite

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	lite "github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/sat"
)

// Every stage must compute the same, whether or not a search would take it.
func TestEveryLoopComputesTheSame(t *testing.T) {
	looped := map[lite.Op]int{}
	for seed := range uint64(150) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			file := randomNetwork(seed, 18, 5)
			want := compute(t, file)
			n := newNetwork(&compile(t, file).Inferred)
			for _, s := range n.stages(t.Context(), mostLayers, sat.Max, func(int, int) bool { return true }) {
				patched, err := n.patch([]*loop{newLoop(s)}).ApplyTo(file)
				if err != nil {
					t.Fatal(err)
				}
				if !cmp.Equal(want, compute(t, patched), sameNumbers) {
					t.Fatalf("the loop over layers %d to %d gives other outputs", s.start, s.end-1)
				}
				for _, l := range n.layers[s.start:s.end] {
					looped[l.Op]++
				}
			}
		})
	}
	for _, op := range []lite.Op{
		lite.Conv2D, lite.DepthwiseConv2D, lite.TransposeConv, lite.MaxPool2D, lite.AveragePool2D, lite.Pad,
		lite.ResizeNearestNeighbor, lite.ResizeBilinear, lite.Add, lite.Relu, lite.Concatenation, lite.Slice,
		lite.Mean, lite.ReduceMax,
	} {
		if looped[op] < 10 {
			t.Errorf("%s was in only %d loops", op, looped[op])
		}
	}
}
