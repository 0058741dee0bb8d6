// Decoder writes the model of the browser tests. It has a KV cache, two free dimensions that matter,
// and regions that have passed from one tensor to another by the time of the peak.
package main

import (
	"log"
	"os"

	"github.com/memstat/memstat/internal/graph"
	ot "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: decoder FILE")
	}
	model := ot.Model(17,
		ot.Input("tokens", graph.Float32, "batch", "seq", 16),
		ot.Input("past_key_values.0.key", graph.Float32, "batch", "past", 16),
		ot.Zeros("square", graph.Float32, 16, 16),
		ot.Zeros("up", graph.Float32, 16, 64),
		ot.Zeros("down", graph.Float32, 64, 16),
		ot.Ints("axis", 1),

		// The present outlives its view.
		ot.Node("MatMul", "tokens square", "/model/layers.2/attention/key"),
		ot.Node("Concat", "past_key_values.0.key /model/layers.2/attention/key", "present.0.key", "axis", 1),
		ot.Node("Unsqueeze", "present.0.key axis", "/model/layers.2/attention/view"),
		ot.Node("ReduceMax", "/model/layers.2/attention/view", "/model/layers.2/attention/most",
			"axes", []int64{2}, "keepdims", 0),

		// Each of these may take the place of the one before, and the last is kept across the peak.
		ot.Node("Add", "tokens /model/layers.2/attention/most", "/model/layers.2/attention/sum"),
		ot.Node("Softmax", "/model/layers.2/attention/sum", "/model/layers.2/attention/softmax"),
		ot.Node("Relu", "/model/layers.2/attention/softmax", "/model/layers.2/attention/kept"),

		ot.Node("MatMul", "/model/layers.2/attention/kept up", "/model/layers.10/mlp/wide"),
		ot.Node("Relu", "/model/layers.10/mlp/wide", "/model/layers.10/mlp/active"),
		ot.Node("MatMul", "/model/layers.10/mlp/active down", "/model/layers.10/mlp/narrow"),
		ot.Node("Mul", "/model/layers.10/mlp/narrow /model/layers.2/attention/kept", "logits"),
		ot.Output("logits present.0.key"))
	if err := os.WriteFile(os.Args[1], model, 0o644); err != nil {
		log.Fatal(err)
	}
}
