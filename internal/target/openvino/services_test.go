package openvino

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
)

// A service is a generated model and its requests, in which one part of the RAM outweighs the margin.
type service struct {
	model    func() []Part
	dims     []string
	requests [][]int64
	settings map[string]string
	streams  int
	part     string  // that dominates, or "" if the service shows that a setting removes it
	slack    float64 // an error that is known, beyond the usual tolerance
}

// services are those whose memory testdata/services.csv holds.
var services = map[string]service{
	"embedded":    {model: lookup, dims: []string{"n"}, requests: twice(8), part: partLoading},
	"expanded":    {model: quantizedLookup, dims: []string{"n"}, requests: twice(8), part: partLoading, slack: 0.1},
	"repacked":    {model: layers(6, 2048, "Identity"), dims: []string{"b", "n"}, requests: twice(1, 8), part: partRepacked},
	"nodes":       {model: layers(1500, 8, "Relu"), dims: []string{"b", "n"}, requests: twice(1, 8), part: partOwn},
	"activations": {model: lineReader, dims: []string{"n"}, requests: twice(12_000), part: partActivations},
	"loops":       {model: loops, dims: []string{"n"}, requests: twice(16), part: partActivations},
	"streams":     {model: lineReader, dims: []string{"n"}, requests: slices.Repeat(twice(6000), 4), streams: 2, part: partActivations},

	"kernels":    {model: lineReader, dims: []string{"n"}, requests: from(400, 100), part: partKernels},
	"vocoder":    {model: vocoder, dims: []string{"n"}, requests: from(30_040, 30_001), part: partKernels},
	"caches_off": {model: lineReader, dims: []string{"n"}, requests: from(400, 100), settings: caches("off")},
	"products":   {model: layers(2, 64, "Tanh"), dims: []string{"b", "n"}, requests: rows(from(400, 1)), part: partKernels},
	"layouts": {
		model: layers(12, 1024, "Relu"), dims: []string{"b", "n"},
		requests: [][]int64{{8, 100}, {1, 8}, {8, 1}, {1, 1}}, part: partLayouts,
	},

	"unfused":          {model: attention(false), dims: []string{"n"}, requests: twice(1500), settings: caches("off"), part: partActivations},
	"unfused_operator": {model: attention(true), dims: []string{"n"}, requests: twice(1500), settings: caches("off"), part: partActivations, slack: 0.2},
	"causal":           {model: causal("n"), dims: []string{"n"}, requests: twice(5000), part: partActivations},
	"causal_fixed":     {model: causal(4000), dims: []string{"n"}, requests: twice(1), part: partMasks},
	"latest":           {model: attention(false), dims: []string{"n"}, requests: from(1500, 1400), settings: caches("latest")},

	"holes":  {model: decoder, dims: []string{"n"}, requests: from(1, 300), part: partHoles, slack: 0.3},
	"warmup": {model: decoder, dims: []string{"n"}, requests: from(1, 300), settings: map[string]string{"warmup": "largest"}},
	"mapped": {model: decoder, dims: []string{"n"}, requests: from(1, 300), settings: map[string]string{"malloc": "mmap"}},
}

func caches(value string) map[string]string { return map[string]string{cachesSetting: value} }

func twice(sizes ...int64) [][]int64 { return [][]int64{sizes, sizes} }

// from returns a request for each size from the first to the last, rising or falling.
func from(first, last int64) (requests [][]int64) {
	for size := min(first, last); size <= max(first, last); size++ {
		requests = append(requests, []int64{size})
	}
	if first > last {
		slices.Reverse(requests)
	}
	return requests
}

// rows gives each request a batch of 1.
func rows(requests [][]int64) [][]int64 {
	for i, request := range requests {
		requests[i] = append([]int64{1}, request...)
	}
	return requests
}

// absent returns weights in a file of their own, which the recorder makes up.
func absent(name string, t graph.DType, shape ...int64) Part {
	const externalData, dataLocation = 13, 14 // fields of a TensorProto
	entry := func(key, value string) Part { return Message(externalData, Message(1, key), Message(2, value)) }
	length := t.Bytes(dim.ShapeOf(shape...).Elements()).String()
	return Weight(name, graph.Tensor{Type: t, Shape: shape},
		entry("location", name+".bin"), entry("length", length), Numbers(dataLocation, 1))
}

// lookup reads rows of a table of 96 MiB that is inside the file.
func lookup() []Part {
	return []Part{
		Input("x", graph.Int64, "n"), Zeros("table", graph.Float32, 24<<10, 1024), Node("Gather", "table x", "y"), Output("y"),
	}
}

// quantizedLookup reads rows of a table of 24 MiB in 8 bits with a scale for each, and quantizes them again for a product.
func quantizedLookup() []Part {
	return []Part{
		Input("x", graph.Int64, "n"), Float("scale", 0.1), Zeros("zero", graph.Int8),
		absent("table", graph.Int8, 24<<10, 1024), absent("w", graph.Int8, 1024, 64),
		absent("scales", graph.Float32, 24<<10), Node("DequantizeLinear", "table scales", "wide", "axis", 0),
		Node("Gather", "wide x", "rows"), Node("Tanh", "rows", "t"),
		Node("QuantizeLinear", "t scale zero", "q"), Node("DequantizeLinear", "q scale zero", "d"),
		Node("DequantizeLinear", "w scale zero", "dw"), Node("MatMul", "d dw", "y"), Output("y"),
	}
}

// layers returns equal dense layers, each with a function after it.
func layers(count int, features int64, function string) func() []Part {
	return func() []Part {
		parts := []Part{Input("v0", graph.Float32, "b", "n", int(features)), Output("v" + strconv.Itoa(count))}
		for i := range count {
			w, product := fmt.Sprint("w", i), fmt.Sprint("p", i)
			parts = append(parts, absent(w, graph.Float32, features, features),
				Node("MatMul", fmt.Sprint("v", i, " ", w), product), Node(function, product, fmt.Sprint("v", i+1)))
		}
		return parts
	}
}

// lineReader has three different convolutions over a line of text of any width.
func lineReader() []Part {
	same := []int64{1, 1, 1, 1}
	return []Part{
		Input("x", graph.Float32, 1, 3, 32, "n"), absent("w1", graph.Float32, 32, 3, 3, 3), absent("w2", graph.Float32, 48, 32, 3, 3), absent("w3", graph.Float32, 8, 48, 3, 3),
		Node("Conv", "x w1", "a", "pads", same), Node("Relu", "a", "b"), Node("Conv", "b w2", "c", "pads", same),
		Node("Relu", "c", "d"), Node("Conv", "d w3", "y", "pads", same), Output("y"),
	}
}

// attention returns two layers of masked attention with eight heads, as an operator or spelt out.
func attention(asOperator bool) func() []Part {
	return func() []Part {
		parts := []Part{Input("v0", graph.Float32, 1, 8, "n", 32), Input("mask", graph.Float32, 1, 1, 1, "n"), Output("v2")}
		for i := range 2 {
			name := func(role string) string { return fmt.Sprint(role, i) }
			v, next := name("v"), fmt.Sprint("v", i+1)
			if asOperator {
				parts = append(parts, Node("Attention", v+" "+v+" "+v+" mask", next))
				continue
			}
			parts = append(parts,
				Node("Transpose", v, name("k"), "perm", []int64{0, 1, 3, 2}), Node("MatMul", v+" "+name("k"), name("s")),
				Node("Add", name("s")+" mask", name("m")), Node("Softmax", name("m"), name("p")), Node("MatMul", name("p")+" "+v, next))
		}
		return parts
	}
}

// causal returns three layers of causal attention over so many tokens, beside an input of free size.
func causal(tokens any) func() []Part {
	return func() []Part {
		parts := []Part{
			Input("v0", graph.Float32, 1, 2, tokens, 32), Input("x", graph.Float32, "n"), Node("Relu", "x", "y"), Output("v3 y"),
		}
		for i := range 3 {
			parts = append(parts, Node("Attention", strings.Repeat(fmt.Sprint(" v", i), 3), fmt.Sprint("v", i+1), "is_causal", 1))
		}
		return parts
	}
}

// loops are four in a row. Each reads the rows of the last one's result from outside its body, and stacks its own.
func loops() []Part {
	parts := []Part{
		Input("v0", graph.Float32, "n", 1<<18), Output("y"), Int("zero", 0), Node("Shape", "v0", "shape"),
		Node("Gather", "shape zero", "rows"), Node("Cast", "one", "true", "to", int(graph.Bool)), Int("one", 1),
	}
	for i := range 4 {
		name := func(role string) string { return fmt.Sprint(role, i) }
		body := Graph(Input(name("i"), graph.Int64), Input(name("go"), graph.Bool), Node("Identity", name("go"), name("on")),
			Node("Gather", name("v")+" "+name("i"), name("row")), Node("Tanh", name("row"), name("t")),
			Output(name("on")+" "+name("t")))
		parts = append(parts, Node("Loop", "rows true", fmt.Sprint("v", i+1), "body", body))
	}
	return append(parts, Node("ReduceMax", "v4", "y"))
}

// vocoder has dilated convolutions over a long signal.
func vocoder() []Part {
	return []Part{
		Input("x", graph.Float32, 1, 32, "n"), absent("w", graph.Float32, 32, 32, 7),
		Node("Conv", "x w", "a", "dilations", []int64{3}, "pads", []int64{9, 9}),
		Node("Conv", "a w", "y", "dilations", []int64{12}, "pads", []int64{36, 36}), Output("y"),
	}
}

// decoder appends a token to each of eight pasts, and multiplies by what results.
func decoder() []Part {
	parts := []Part{Input("token", graph.Float32, 1, 8, 1, 64)}
	for i := range 8 {
		past, present, scores := fmt.Sprint("past", i), fmt.Sprint("present", i), fmt.Sprint("scores", i)
		parts = append(parts,
			Input(past, graph.Float32, 1, 8, "n", 64), Node("Concat", past+" token", present, "axis", 2),
			Node("Transpose", present, "t"+present, "perm", []int64{0, 1, 3, 2}), Node("MatMul", "token t"+present, scores),
			Output(present+" "+scores))
	}
	return parts
}
