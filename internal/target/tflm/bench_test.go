package tflm

import (
	"testing"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph/tflite"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/internal/target"
)

// BenchmarkCompile checks and lowers 100 quantized convolutions, for every library.
func BenchmarkCompile(b *testing.B) {
	x := i8.of(1, 8, 8, 8)
	tensors := []tt.Tensor{x, i8.constant(8, 3, 3, 8), i8.bias(8)}
	var layers []tt.Operator
	for input := int32(0); len(layers) < 100; input = int32(len(tensors) - 1) {
		layers = append(layers, tt.Op(tt.Conv2D, input, 1, 2, int32(len(tensors))))
		tensors = append(tensors, x)
	}
	m, err := tflite.Read(tt.File(tt.Graph(tensors, layers...)))
	for err == nil && b.Loop() {
		_, err = target.Compile(b.Context(), m, target.Options{Runtime: Runtime, Debug: &debugcaps.Config{}})
	}
	if err != nil {
		b.Fatal(err)
	}
}
