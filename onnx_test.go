package memstat_test

import (
	"fmt"
	"testing"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx/onnxtest"
)

// writeChain writes a model of nodes in a row. Each has a square weight of the given width, if that is not 0.
func writeChain(b *testing.B, nodes int, width int64) string {
	parts := []onnxtest.Part{onnxtest.Input("t0", graph.Float32, 1, 1024), onnxtest.Output(fmt.Sprint("t", nodes))}
	for i := range nodes {
		op, inputs := "Neg", fmt.Sprint("t", i)
		if width > 0 {
			op, inputs = "MatMul", fmt.Sprint(inputs, " w", i)
			parts = append(parts, onnxtest.Zeros(fmt.Sprint("w", i), graph.Float32, width, width))
		}
		parts = append(parts, onnxtest.Node(op, inputs, fmt.Sprint("t", i+1)))
	}
	return saved(b, "chain.onnx", onnxtest.Model(17, parts...))
}

// benchmarkReport measures the whole way from a file to its report.
func benchmarkReport(b *testing.B, path string, dims map[string]int64) {
	for _, target := range []string{"plain", "openvino"} {
		b.Run(target, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				m, err := memstat.Open(path)
				if err != nil {
					b.Fatal(err)
				}
				c, err := m.Compile(memstat.Options{Target: target, Dims: dims, Debug: &debugcaps.Config{}})
				if err == nil {
					_, err = c.Report()
				}
				if err != nil || c.Close() != nil || m.Close() != nil {
					b.Fatal("no report: ", err)
				}
			}
		})
	}
}

func BenchmarkONNX(b *testing.B) {
	b.Run("weights_400MiB", func(b *testing.B) { benchmarkReport(b, writeChain(b, 100, 1024), nil) })
	b.Run("chain_10k", func(b *testing.B) { benchmarkReport(b, writeChain(b, 10_000, 0), nil) })
	b.Run("chain_100k", func(b *testing.B) { benchmarkReport(b, writeChain(b, 100_000, 0), nil) })
	b.Run("llama_135m_kv", func(b *testing.B) {
		benchmarkReport(b, corpus.Path(b, "onnx/llama_135m_kv.onnx"), map[string]int64{"batch": 1, "seq": 1, "past_seq": 127, "total_seq": 128})
	})
}
