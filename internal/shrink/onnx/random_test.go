package onnx

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/kernel"
	"github.com/memstat/memstat/internal/graph/onnx"
	x "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/shrink"
)

// Random graphs are made at the first sizes, where the batch equals the channels and a slice of 30 rows takes them all.
// They are compared at every size at which the original runs. tools/oracle/shrink_onnx.py has the same list.
var randomSizes = []dims{
	{"n": 4, "h": 24, "w": 6}, {"n": 7, "h": 37, "w": 6}, {"n": 1, "h": 46, "w": 5}, {"n": 3, "h": 3, "w": 3}, {"n": 0, "h": 24, "w": 6},
}

// A composer adds random steps to a graph, and keeps those that are valid.
type composer struct {
	*rand.Rand
	opset  int64
	parts  []x.Part
	values []tensor // of floats, the newest last
	names  int
	text   []string
}

type tensor struct {
	name  string
	shape []int64
}

func (c *composer) name() string { c.names++; return fmt.Sprint("v", c.names) }

func (c *composer) node(op, inputs string, attrs ...any) string {
	out := c.name()
	c.parts = append(c.parts, x.Node(op, inputs, out, attrs...))
	c.text = append(c.text, fmt.Sprint(out, " = ", op, " ", inputs, " ", attrs))
	return out
}

func (c *composer) ints(values ...int64) string {
	name := c.name()
	c.parts = append(c.parts, x.Ints(name, values...))
	c.text = append(c.text, fmt.Sprint(name, " = ", values))
	return name
}

func (c *composer) scalar(value int64) string {
	name := c.name()
	c.parts = append(c.parts, x.Int(name, value))
	return name
}

func (c *composer) weight(shape ...int64) string {
	w := graph.NewTensor(graph.Float32, shape...)
	for i := range w.Len() {
		w.SetFloat(i, c.Float64()-0.4)
	}
	name := c.name()
	c.parts = append(c.parts, x.Weight(name, w))
	return name
}

// withAxes adds a node whose axes became an input in some operator set.
func (c *composer) withAxes(op, input string, since, axis int64, attrs ...any) string {
	if c.opset < since {
		return c.node(op, input, append(attrs, "axes", []int64{axis})...)
	}
	return c.node(op, input+" "+c.ints(axis), attrs...)
}

// sizes returns a list of one of a tensor's sizes.
func (c *composer) size(a tensor, axis int) string {
	return c.node("Gather", c.node("Shape", a.name)+" "+c.ints(int64(axis)))
}

func (c *composer) list(items ...string) string {
	return c.node("Concat", strings.Join(items, " "), "axis", 0)
}

func pick[T any](c *composer, from ...T) T { return from[c.IntN(len(from))] }

// window returns the attributes of a convolution or pool with this kernel.
func (c *composer) window(k int64, dilates bool) []any {
	attrs := []any{"kernel_shape", []int64{k, 1}, "strides", []int64{pick[int64](c, 1, 1, 2, 3), 1}}
	if c.IntN(4) == 0 {
		return append(attrs, "auto_pad", pick(c, "SAME_UPPER", "SAME_LOWER"))
	}
	if dilates && c.IntN(4) == 0 {
		attrs = append(attrs, "dilations", []int64{2, 1})
	}
	return append(attrs, "pads", []int64{c.Int64N(k), 0, c.Int64N(k), 0})
}

// A step makes a tensor from a, and perhaps b. The axis is one of a's.
type step func(c *composer, a, b tensor, axis int) string

// imageSteps mostly pass strips.
var imageSteps = []step{
	func(c *composer, a, _ tensor, _ int) string {
		return c.node(pick(c, "Relu", "Tanh", "Sigmoid"), a.name)
	},
	func(c *composer, a, b tensor, _ int) string {
		return c.node(pick(c, "Add", "Mul", "Sub"), a.name+" "+b.name)
	},
	func(c *composer, a, b tensor, _ int) string { return c.node("Concat", a.name+" "+b.name, "axis", 1) },
	func(c *composer, a, _ tensor, _ int) string {
		k := 1 + c.Int64N(4)
		return c.node("Conv", a.name+" "+c.weight(pick[int64](c, 2, 4, 8), a.along(1), k, 1), c.window(k, true)...)
	},
	func(c *composer, a, _ tensor, _ int) string {
		return c.node("Conv", a.name+" "+c.weight(4, a.along(1), 3, 3)+" "+c.weight(4), "pads", []int64{1, 1, 1, 1})
	},
	func(c *composer, a, _ tensor, _ int) string {
		return c.node(pick(c, "MaxPool", "AveragePool"), a.name, append(c.window(2+c.Int64N(2), false), "ceil_mode", c.IntN(2))...)
	},
	func(c *composer, a, _ tensor, _ int) string {
		k := 2 + c.Int64N(3)
		return c.node("ConvTranspose", a.name+" "+c.weight(a.along(1), 4, k, 1), "strides", []int64{2, 1},
			"pads", []int64{c.Int64N(2), 0, c.Int64N(2), 0}, "output_padding", []int64{c.Int64N(2), 0})
	},
	func(c *composer, a, _ tensor, _ int) string {
		scales, region := c.name(), c.name()
		c.parts = append(c.parts, x.Floats(scales, 1, 1, pick(c, 2, 2, 4, 1.5, 0.5), 1), x.Floats(region))
		return c.node("Resize", a.name+" "+region+" "+scales, "mode", pick(c, "nearest", "linear", "cubic"),
			"coordinate_transformation_mode", pick(c, "half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"))
	},
	func(c *composer, a, b tensor, _ int) string { // to another tensor's height, as a feature pyramid does
		empty := c.name()
		c.parts = append(c.parts, x.Floats(empty))
		height := pick(c, c.size(b, 2), c.node("Mul", c.size(a, 2)+" "+c.ints(2)))
		return c.node("Resize", strings.Join([]string{a.name, empty, empty, c.list(c.size(a, 0), c.size(a, 1), height, c.size(a, 3))}, " "))
	},
	func(c *composer, a, _ tensor, _ int) string {
		return c.node("Pad", a.name+" "+c.ints(0, 0, c.Int64N(3), 0, 0, 0, c.Int64N(3), 0), "mode", pick(c, "constant", "constant", "edge"))
	},
	func(c *composer, a, _ tensor, _ int) string { // a level of a U-Net
		down := c.node("MaxPool", a.name, "kernel_shape", []int64{2, 1}, "strides", []int64{2, 1})
		up := tensor{name: c.node("ConvTranspose", down+" "+c.weight(a.along(1), 2, 2, 1), "strides", []int64{2, 1})}
		lack := c.node("Sub", c.size(a, 2)+" "+c.size(up, 2))
		half := c.node("Div", lack+" "+c.ints(2))
		pads := c.list(c.ints(0, 0), half, c.ints(0, 0, 0), c.node("Sub", lack+" "+half), c.ints(0))
		return c.node("Concat", a.name+" "+c.node("Pad", up.name+" "+pads), "axis", 1)
	},
	func(c *composer, a, _ tensor, _ int) string {
		return c.node("Mul", a.name+" "+c.node("GlobalAveragePool", a.name))
	},
	func(c *composer, a, _ tensor, _ int) string {
		return c.node("InstanceNormalization", a.name+" "+c.weight(a.along(1))+" "+c.weight(a.along(1)), "epsilon", 0.1)
	},
}

// axisSteps pass some axes, and must block others.
var axisSteps = []step{
	imageSteps[0], imageSteps[1],
	func(c *composer, a, _ tensor, axis int) string { return c.node("Softmax", a.name, "axis", axis) },
	func(c *composer, a, _ tensor, axis int) string {
		return c.node("Sub", a.name+" "+c.withAxes("ReduceMean", a.name, 18, int64(axis)))
	},
	func(c *composer, a, _ tensor, axis int) string {
		return c.withAxes("ReduceSum", a.name, 13, int64(axis), "keepdims", c.IntN(2))
	},
	func(c *composer, a, _ tensor, axis int) string {
		return c.node("CumSum", a.name+" "+c.scalar(int64(axis)))
	},
	func(c *composer, a, _ tensor, axis int) string {
		return c.node("LayerNormalization", a.name+" "+c.weight(a.along(-1)), "axis", pick(c, -1, axis), "epsilon", 0.1)
	},
	func(c *composer, a, _ tensor, _ int) string {
		var order []int64
		for _, axis := range c.Perm(len(a.shape)) {
			order = append(order, int64(axis))
		}
		return c.node("Transpose", a.name, "perm", order)
	},
	func(c *composer, a, _ tensor, _ int) string {
		return c.node("MatMul", a.name+" "+c.weight(a.along(-1), 4))
	},
	func(c *composer, a, b tensor, _ int) string { // attention
		order := []int64{0, 1, 2, 3, 4, 5}[:len(b.shape)]
		slices.Reverse(order[max(len(order)-2, 0):])
		scores := c.node("MatMul", a.name+" "+c.node("Transpose", b.name, "perm", order))
		return c.node("MatMul", c.node("Softmax", scores, "axis", len(a.shape)-1)+" "+b.name)
	},
	func(c *composer, a, b tensor, axis int) string {
		return c.node("Concat", a.name+" "+b.name, "axis", axis)
	},
	func(c *composer, a, _ tensor, axis int) string {
		r := pick(c, [3]int64{0, math.MaxInt64, 1}, [3]int64{0, 30, 1}, [3]int64{0, 5, 1}, [3]int64{1, math.MaxInt64, 1},
			[3]int64{-1, math.MinInt64, -1}, [3]int64{0, 1, 1}, [3]int64{-4, math.MaxInt64, 1})
		return c.node("Slice", strings.Join([]string{a.name, c.ints(r[0]), c.ints(r[1]), c.ints(int64(axis)), c.ints(r[2])}, " "))
	},
	func(c *composer, a, _ tensor, axis int) string {
		return c.node("Gather", a.name+" "+pick(c, c.scalar(0), c.ints(1, 0, 1)), "axis", axis)
	},
	func(c *composer, a, _ tensor, axis int) string { return c.node("Flatten", a.name, "axis", axis) },
	func(c *composer, a, _ tensor, axis int) string {
		return c.withAxes("Unsqueeze", a.name, 13, int64(axis))
	},
	func(c *composer, a, _ tensor, _ int) string { return c.node("Squeeze", a.name) },
	func(c *composer, a, _ tensor, _ int) string { return c.node("Trilu", a.name) },
	func(c *composer, a, b tensor, _ int) string {
		return c.node("Reshape", a.name+" "+c.node("Shape", b.name))
	},
	func(c *composer, a, b tensor, _ int) string {
		return c.node("Expand", a.name+" "+c.node("Shape", b.name))
	},
	func(c *composer, a, _ tensor, _ int) string { // rows for a Gemm, and back
		rows := c.node("Reshape", a.name+" "+c.ints(-1, a.along(-1)))
		product := c.node("Gemm", rows+" "+c.weight(a.along(-1), a.along(-1))+" "+c.weight(a.along(-1)))
		return c.node("Reshape", product+" "+c.node("Shape", a.name))
	},
	func(c *composer, a, _ tensor, _ int) string { // the same sizes in another order, which mixes the rows
		var sizes []string
		for _, axis := range c.Perm(len(a.shape)) {
			sizes = append(sizes, c.size(a, axis))
		}
		return c.node("Reshape", a.name+" "+c.list(sizes...))
	},
	func(c *composer, a, _ tensor, axis int) string { // a length that is used as a value
		return c.node("Div", a.name+" "+c.node("Cast", c.size(a, axis), "to", graph.Float32))
	},
	func(c *composer, a, _ tensor, axis int) string { // positions
		length := c.node("Gather", c.node("Shape", a.name)+" "+c.scalar(int64(axis)))
		places := c.node("Cast", c.node("Range", c.scalar(0)+" "+length+" "+c.scalar(1)), "to", graph.Float32)
		shape := slices.Repeat([]int64{1}, len(a.shape)-axis)
		shape[0] = -1
		return c.node("Add", a.name+" "+c.node("Reshape", c.node("Sin", places)+" "+c.ints(shape...)))
	},
	func(c *composer, a, _ tensor, axis int) string {
		repeats := slices.Repeat([]int64{1}, len(a.shape))
		repeats[axis] = 2
		return c.node("Tile", a.name+" "+c.ints(repeats...))
	},
	func(c *composer, a, _ tensor, axis int) string { // a branch that only long inputs take, and that changes a length
		short, long := c.name(), c.name()
		return c.node("If", c.node("Less", c.size(a, axis)+" "+c.ints(a.shape[axis]+1)),
			"then_branch", x.Graph(x.Node("Neg", a.name, short), x.TypedOutput(short, graph.Float32, freeAxes(a)...)),
			"else_branch", x.Graph(x.Node("Concat", a.name+" "+a.name, long, "axis", axis), x.TypedOutput(long, graph.Float32, freeAxes(a)...)))
	},
	func(c *composer, a, _ tensor, axis int) string { // a[:, :n] = tanh(a[:, :n]), which may leave rows out, or reverse them
		end := pick(c, c.size(a, axis), c.size(a, axis), c.ints(30))
		updates := c.node("Tanh", c.node("Slice", strings.Join([]string{a.name, c.ints(0), end, c.ints(int64(axis))}, " ")))
		var sizes, coordinates []string
		for i := range axis + 1 {
			sizes = append(sizes, c.size(tensor{name: updates}, i))
		}
		for i := range axis + 1 {
			places := c.node("Range", c.scalar(0)+" "+c.node("Gather", sizes[i]+" "+c.scalar(0))+" "+c.scalar(1))
			if c.IntN(6) == 0 {
				places = c.node("Slice", strings.Join([]string{places, c.ints(-1), c.ints(math.MinInt64), c.ints(0), c.ints(-1)}, " "))
			}
			shape := slices.Repeat([]int64{1}, axis+1-i)
			shape[0] = -1
			grid := c.node("Expand", c.node("Reshape", places+" "+c.ints(shape...))+" "+c.list(sizes...))
			coordinates = append(coordinates, c.withAxes("Unsqueeze", grid, 13, -1))
		}
		return c.node("ScatterND", a.name+" "+c.node("Concat", strings.Join(coordinates, " "), "axis", -1)+" "+updates)
	},
}

func freeAxes(a tensor) []any { return slices.Repeat([]any{""}, len(a.shape)) }

func (a tensor) along(axis int) int64 { return a.shape[(axis+len(a.shape))%len(a.shape)] }

// since gives the operator set that brought each of the newer operators.
var since = map[string]int64{"LayerNormalization": 17, "Trilu": 14}

// add tries one step.
func (c *composer) add(steps []step) {
	recent := func() tensor { return c.values[len(c.values)-1-c.IntN(1+c.IntN(len(c.values)))] }
	a := c.values[len(c.values)-1]
	if c.IntN(5) == 0 {
		a = recent()
	}
	parts, text := len(c.parts), len(c.text)
	out := pick(c, steps...)(c, a, recent(), c.IntN(len(a.shape)))
	m, err := onnx.Read(x.Model(c.opset, append(slices.Clip(c.parts), x.Output(out))...), "")
	var inferred *ops.Inferred
	if err == nil {
		inferred, err = ops.Infer(m, ops.Options{Dims: randomSizes[0], Kernels: kernel.Builtin})
	}
	if err == nil && !slices.ContainsFunc(m.Graph.Nodes, func(n *graph.Node) bool { return since[n.Type] > c.opset }) {
		shape, _ := inferred.Graph.Outputs[0].Shape.Ints()
		if size := (graph.Tensor{Shape: shape}).Len(); size > 1 && size < 20_000 && len(shape) <= 5 {
			c.values = append(c.values, tensor{out, shape})
			return
		}
	}
	c.parts, c.text = c.parts[:parts], c.text[:text]
}

// randomModel returns a file, and its nodes as text. Its second input has a batch of its own, which may be 1 for all.
func randomModel(seed uint64) ([]byte, string) {
	c := &composer{Rand: rand.New(rand.NewPCG(seed, 0))}
	c.opset = pick[int64](c, 11, 13, 14, 17, 18)
	c.parts = []x.Part{x.Input("x", graph.Float32, "n", 4, "h", "w"), x.Input("y", graph.Float32, pick[any](c, "n", 1), 1, "h", 1)}
	c.values = []tensor{{"y", []int64{4, 1, 24, 1}}, {"x", []int64{4, 4, 24, 6}}}
	steps := pick(c, imageSteps, axisSteps, slices.Concat(imageSteps, axisSteps))
	for length := 6 + c.IntN(7); len(c.values) < length; {
		c.add(steps)
	}
	outputs := []tensor{c.values[len(c.values)-1]}
	if c.IntN(3) == 0 {
		outputs = append(outputs, c.values[2+c.IntN(len(c.values)-3)])
	}
	for _, out := range outputs {
		c.parts = append(c.parts, x.TypedOutput(out.name, graph.Float32, freeAxes(out)...))
	}
	return x.Model(c.opset, c.parts...), strings.Join(c.text, "\n")
}

// forcedCopies returns a random model, and copies of it with loops.
func forcedCopies(t *testing.T, seed uint64) (original []byte, copies [][]byte, text string) {
	original, text = randomModel(seed)
	job, err := newJob(t.Context(), original, "", "plain", randomSizes[0], shrink.Options{})
	must(t, err)
	s, err := newSearch(t.Context(), job)
	must(t, err)
	for _, regions := range forcedPlans(s, rand.New(rand.NewPCG(seed, 1)), 2) {
		copies = append(copies, fileOf(t, s, regions))
	}
	return original, copies, text
}

func FuzzCopiesGiveTheSameResults(f *testing.F) {
	for seed := range uint64(60) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		original, copies, text := forcedCopies(t, seed)
		for _, sizes := range randomSizes {
			want, err := run(t.Context(), original, "", sizes)
			if err != nil {
				continue
			}
			for i, file := range copies {
				got, err := run(t.Context(), file, "", sizes)
				if err != nil {
					t.Fatalf("copy %d at %v: %v\n%s", i, sizes, err, text)
				}
				if why := difference(want, got); why != "" {
					t.Fatalf("copy %d at %v: %s\n%s", i, sizes, why, text)
				}
			}
		}
	})
}

var (
	writeTo     = flag.String("write", "", "write models and their copies to this folder, for tools/oracle/shrink_onnx.py")
	randomCount = flag.Uint64("graphs", 500, "how many random graphs -write writes")
)

// writeCase writes a model and its copies for the oracle.
func writeCase(t *testing.T, name string, original []byte, copies [][]byte) {
	folder := filepath.Join(*writeTo, name)
	must(t, os.MkdirAll(folder, 0o777))
	must(t, os.WriteFile(filepath.Join(folder, "original.onnx"), original, 0o666))
	for i, file := range copies {
		must(t, os.WriteFile(filepath.Join(folder, fmt.Sprintf("copy%d.onnx", i)), file, 0o666))
	}
}

func TestWriteRandomGraphs(t *testing.T) {
	if *writeTo == "" {
		t.Skip("give -write DIR")
	}
	for seed := range *randomCount {
		original, copies, _ := forcedCopies(t, seed)
		writeCase(t, fmt.Sprintf("random%04d", seed), original, copies)
	}
}
