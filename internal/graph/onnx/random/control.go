package random

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx/onnxtest"
)

// controlSteps is a function because its steps lead back to it.
func controlSteps() []step { return []step{branch, branch, loop, loop, while, scan, throughSequence} }

// body returns a builder for a graph inside b's, which may read all that b has made so far.
func (b *builder) body() *builder {
	return &builder{Rand: b.Rand, count: b.count, depth: b.depth + 1, pool: slices.Clone(b.pool)}
}

// input declares a body's input, and returns its name. Floats have no stated shape, and the rest are scalars.
func (b *builder) input(t graph.DType) string {
	name := b.name()
	if t.IsFloat() {
		b.parts = append(b.parts, onnxtest.ShapelessInput(name, t))
	} else {
		b.parts = append(b.parts, onnxtest.Input(name, t))
	}
	return name
}

// finish returns the body with the given outputs. Each is copied, since runtimes want them made in the body.
func (b *builder) finish(outputs ...string) onnxtest.Subgraph {
	for _, name := range outputs {
		output := onnxtest.Output(b.node("Identity", name))
		b.parts = append(b.parts, output)
	}
	return onnxtest.Graph(b.parts...)
}

// disturb adds some steps to a body, and returns a tensor of x's shape that needs their result.
func (b *builder) disturb(x tensor) string {
	b.pool = append(b.pool, x)
	b.grow(1 + b.IntN(3))
	sum := b.node("ReduceSum", b.pool[len(b.pool)-1].name, "keepdims", 0)
	return b.node("Add", list(x.name, b.node("Sin", sum)))
}

// branch chooses by data or by a size, between results of x's shape or between lists of any length.
func branch(b *builder, x tensor) tensor {
	condition := b.flag(x)
	if b.IntN(3) == 0 {
		condition = b.node("Less", list(b.size(x, b.axis(x)), b.int(4)))
	}
	alike := b.IntN(2) == 0
	arm := func() onnxtest.Subgraph {
		body := b.body()
		if alike {
			return body.finish(pick(b, body.disturb(x), x.name))
		}
		body.grow(1 + b.IntN(3))
		return body.finish(ravel(body, body.pool[len(body.pool)-1]).name)
	}
	y := tensor{b.node("If", condition, "then_branch", arm(), "else_branch", arm()), x.shape}
	if !alike {
		y.shape = []int64{b.unknown()}
	}
	return y
}

// loop carries x, which may grow, and stacks a tensor from each iteration. Data or its size may stop it early.
func loop(b *builder, x tensor) tensor {
	count := pick(b, b.int(1+b.Int64N(3)), b.node("Min", list(b.size(x, 0), b.int(3))))
	body := b.body()
	body.input(graph.Int64)
	again := body.input(graph.Bool)
	carried := tensor{body.input(graph.Float32), x.shape}
	var next string
	if b.IntN(2) == 0 {
		axis := b.axis(x)
		carried.shape = x.with(axis, b.unknown())
		next = body.node("Concat", list(body.disturb(carried), x.name), "axis", axis)
		carried.shape = x.with(axis, b.unknown())
	} else {
		next = body.disturb(carried)
	}
	switch b.IntN(4) {
	case 0:
		again = body.flag(tensor{name: next})
	case 1:
		again = body.node("Less", list(body.node("Size", next), body.int(x.weight()*5/2)))
	}
	first := pick(b, "_", b.flag(x), b.node("Less", list(b.int(0), b.int(1))))
	last := tensor{b.name(), carried.shape}
	stack := tensor{b.name(), append([]int64{b.unknown()}, x.shape...)}
	steps := body.finish(again, next, body.node("Neg", x.name))
	node := onnxtest.Node("Loop", list(count, first, x.name), list(last.name, stack.name), "body", steps)
	b.parts = append(b.parts, node)
	return pick(b, last, last, stack)
}

// while has no trip count. It counts up to one of x's sizes, or down from it, and stacks x.
func while(b *builder, x tensor) tensor {
	size := b.size(x, b.axis(x))
	start := b.int(b.Int64N(3))
	end := size
	stride := 1 + b.Int64N(2)
	compare := pick(b, "Less", "LessOrEqual")
	if b.IntN(2) == 0 {
		start, end, stride = end, start, -stride
		compare = pick(b, "Greater", "GreaterOrEqual")
	}
	body := b.body()
	body.input(graph.Int64)
	body.input(graph.Bool)
	counter := body.input(graph.Int64)
	next := body.node("Add", list(counter, body.int(stride)))
	again := body.node(compare, list(pick(b, counter, next), end))
	inputs := list("_", b.node(compare, list(start, end)), start)
	y := tensor{b.name(), append([]int64{b.unknown()}, x.shape...)}
	steps := body.finish(again, next, body.disturb(x))
	b.parts = append(b.parts, onnxtest.Node("Loop", inputs, list(b.name(), y.name), "body", steps))
	return y
}

func scan(b *builder, x tensor) tensor {
	if len(x.shape) < 2 {
		return unary(b, x)
	}
	body := b.body()
	row := tensor{body.input(graph.Float32), x.shape[1:]}
	return tensor{b.node("Scan", x.name, "num_scan_inputs", 1, "body", body.finish(body.disturb(row))), x.shape}
}

// throughSequence takes x apart along an axis, adds it as one more item, and joins the items again.
func throughSequence(b *builder, x tensor) tensor {
	axis := b.axis(x)
	items := b.node("SplitToSequence", pick(b, x.name, list(x.name, b.int(2))), "axis", axis)
	name := b.node("ConcatFromSequence", b.node("SequenceInsert", list(items, x.name)), "axis", axis)
	return tensor{name, x.with(axis, b.derive(2*x.shape[axis], x.shape[axis]))}
}
