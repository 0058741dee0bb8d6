// Example writes the model that the README runs: a small image classifier in the
// style of MobileNetV2, with a free batch dimension and seeded random weights.
package main

import (
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx/onnxtest"
)

//go:generate go run . ../../../../testdata/example.onnx

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: example FILE")
	}
	if err := os.WriteFile(os.Args[1], model(), 0o644); err != nil {
		log.Fatal(err)
	}
}

// blocks lists the inverted residual blocks.
var blocks = []struct{ hidden, out, stride int64 }{{48, 16, 2}, {64, 16, 1}, {64, 24, 2}, {96, 24, 1}, {96, 32, 2}}

func model() []byte {
	b := &builder{random: rand.NewPCG(1, 2)}
	b.add(onnxtest.Input("image", graph.Float32, "batch", 3, 128, 128))
	x := b.node("Relu", b.conv("stem", "image", 3, 16, 3, 2, 1), "stem/relu")
	channels := int64(16)
	for i, block := range blocks {
		name := fmt.Sprint("block", i+1)
		y := b.conv(name+"/expand", x, channels, block.hidden, 1, 1, 1)
		y = b.node("Relu", y, y+"/relu")
		y = b.conv(name+"/depthwise", y, block.hidden, block.hidden, 3, block.stride, block.hidden)
		y = b.node("Relu", y, y+"/relu")
		y = b.conv(name+"/project", y, block.hidden, block.out, 1, 1, 1)
		if block.stride == 1 {
			y = b.node("Add", x+" "+y, name+"/add")
		}
		x = y
		channels = block.out
	}
	x = b.node("Relu", b.conv("head", x, channels, 96, 1, 1, 1), "head/relu")
	x = b.node("Flatten", b.node("GlobalAveragePool", x, "pool"), "features")
	x = b.node("Gemm", x+" "+b.weights("classifier", 96, 10, 96), "logits", "transB", 1)
	b.add(onnxtest.TypedOutput(b.node("Softmax", x, "probabilities"), graph.Float32, "batch", 10))
	return onnxtest.Model(17, b.parts...)
}

type builder struct {
	parts  []onnxtest.Part
	random *rand.PCG
}

func (b *builder) add(p onnxtest.Part) { b.parts = append(b.parts, p) }

func (b *builder) node(op, inputs, output string, attrs ...any) string {
	b.add(onnxtest.Node(op, inputs, output, attrs...))
	return output
}

func (b *builder) conv(name, x string, in, out, kernel, stride, groups int64) string {
	pad := kernel / 2
	return b.node("Conv", x+" "+b.weights(name, in/groups*kernel*kernel, out, in/groups, kernel, kernel), name,
		"kernel_shape", []int64{kernel, kernel},
		"strides", []int64{stride, stride},
		"pads", []int64{pad, pad, pad, pad},
		"group", int(groups))
}

// weights adds a layer's weight and bias, scaled so that activations keep their size, and returns their names.
func (b *builder) weights(layer string, fanIn int64, shape ...int64) string {
	b.fill(layer+".weight", math.Sqrt(4/float64(fanIn)), shape...)
	b.fill(layer+".bias", 0.1, shape[0])
	return layer + ".weight " + layer + ".bias"
}

func (b *builder) fill(name string, limit float64, shape ...int64) {
	x := graph.NewTensor(graph.Float32, shape...)
	for i := range x.Len() {
		x.SetFloat(i, float64(int16(b.random.Uint64()))/(1<<15)*limit)
	}
	b.add(onnxtest.Weight(name, x))
}
