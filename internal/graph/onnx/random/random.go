// Package random builds valid ONNX models from a seed, with views, sizes that depend on data, and control flow.
// Fuzzing a file's bytes never reaches such graphs. It tracks shapes by itself, so that it can check inference.
package random

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx/onnxtest"
)

// The sizes of the inputs' named dimensions, for which a model is valid.
const (
	N = 3
	H = 5
)

// Dims returns N and H by their names in the model.
func Dims() map[string]int64 { return map[string]int64{"n": N, "h": H} }

const (
	opset       = 18
	maxDepth    = 2    // of bodies within bodies
	maxRank     = 5    // of a tensor that steps go on from
	maxElements = 2000 // likewise
	someSize    = 12   // what a size that depends on data counts as, towards maxElements
)

// A tensor holds float32. A negative size depends on data, and is equal wherever it appears.
type tensor struct {
	name  string
	shape []int64
}

// builder writes one graph: the model's own, or a body.
type builder struct {
	*rand.Rand
	count *int64 // of the names and the unknown sizes in the whole model
	depth int
	parts []onnxtest.Part
	pool  []tensor // what a step may read, that of outer graphs included
}

// Model returns the file for a seed.
func Model(seed uint64) []byte {
	b := &builder{Rand: rand.New(rand.NewPCG(seed, 0)), count: new(int64)}
	for _, name := range []string{"x0", "x1"} {
		b.parts = append(b.parts, onnxtest.Input(name, graph.Float32, "n", "h", 4))
		b.pool = append(b.pool, tensor{name, []int64{N, H, 4}})
	}
	b.grow(5 + b.IntN(20))
	for i, x := range b.pool {
		if i == len(b.pool)-1 || b.IntN(5) == 0 {
			b.parts = append(b.parts, onnxtest.Output(x.name))
		}
	}
	return onnxtest.Model(opset, b.parts...)
}

// grow adds so many steps, each on a tensor that is more likely to be a late one.
func (b *builder) grow(count int) {
	for count > 0 {
		x := b.pool[max(b.IntN(len(b.pool)), b.IntN(len(b.pool)))]
		steps := pick(b, fixedSteps, fixedSteps, viewSteps, dataSteps)
		if b.depth < maxDepth && b.IntN(7) == 0 {
			steps = controlSteps()
		}
		y := pick(b, steps...)(b, x)
		count--
		if len(y.shape) > 0 && len(y.shape) <= maxRank && y.weight() <= maxElements {
			b.pool = append(b.pool, y)
		}
	}
}

func (x tensor) weight() int64 {
	elements := int64(1)
	for _, size := range x.shape {
		if size < 0 {
			size = someSize
		}
		elements *= size
	}
	return elements
}

// with returns x's shape with one size replaced.
func (x tensor) with(axis int, size int64) []int64 {
	shape := slices.Clone(x.shape)
	shape[axis] = size
	return shape
}

func pick[T any](b *builder, options ...T) T { return options[b.IntN(len(options))] }

func (b *builder) axis(x tensor) int { return b.IntN(len(x.shape)) }

// unknown returns a new size that depends on data.
func (b *builder) unknown() int64 {
	*b.count++
	return -*b.count
}

// derive returns a size worked out from others, or a new unknown if one of those is unknown.
func (b *builder) derive(size int64, from ...int64) int64 {
	if slices.ContainsFunc(from, func(n int64) bool { return n < 0 }) {
		return b.unknown()
	}
	return size
}

func (b *builder) product(sizes []int64) int64 {
	return b.derive(tensor{shape: sizes}.weight(), sizes...)
}

func (b *builder) name() string {
	*b.count++
	return fmt.Sprint("t", *b.count)
}

// node adds a node of one output, and returns that output's name.
func (b *builder) node(op, inputs string, attrs ...any) string {
	name := b.name()
	b.parts = append(b.parts, onnxtest.Node(op, inputs, name, attrs...))
	return name
}

func list(names ...string) string { return strings.Join(names, " ") }

func (b *builder) ints(values ...int64) string {
	name := b.name()
	b.parts = append(b.parts, onnxtest.Ints(name, values...))
	return name
}

func (b *builder) int(value int64) string {
	name := b.name()
	b.parts = append(b.parts, onnxtest.Int(name, value))
	return name
}

// weights adds an initializer of small numbers of either sign.
func (b *builder) weights(shape ...int64) string {
	x := graph.NewTensor(graph.Float32, shape...)
	for i := range x.Len() {
		x.SetFloat(i, b.Float64()-0.5)
	}
	name := b.name()
	b.parts = append(b.parts, onnxtest.Weight(name, x))
	return name
}

// like returns some tensor of x's shape, which may be x.
func (b *builder) like(x tensor) tensor {
	differs := func(y tensor) bool { return !slices.Equal(x.shape, y.shape) }
	return pick(b, append(slices.DeleteFunc(slices.Clone(b.pool), differs), x)...)
}

// size adds the nodes that give the size of one of x's axes, as a scalar.
func (b *builder) size(x tensor, axis int) string {
	return b.node("Gather", list(b.node("Shape", x.name), b.int(int64(axis))))
}

// flag adds the nodes that give a condition that depends on the data in x.
func (b *builder) flag(x tensor) string {
	return b.node("Greater", list(b.node("ReduceSum", x.name, "keepdims", 0), b.weights()))
}
