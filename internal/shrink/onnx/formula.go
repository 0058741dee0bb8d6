package onnx

import (
	"strconv"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
)

// The operator sets in which what the new nodes need arrived.
const (
	opsetRange      = 11 // the least that a rewrite takes
	opsetIntegerMin = 12
	opsetAxesInput  = 13
	opsetAllowZero  = 14
)

// A builder adds nodes to the top graph or to a loop's body. Sizes are expressions until a node needs one.
// The top graph then computes it, once, from the shapes of the inputs.
type builder struct {
	*rewrite
	top    *builder // itself, for the top graph
	prefix string
	count  int

	nodes   []*graph.Node
	weights []*graph.Value // that it stores
	numbers map[dim.Expr]*graph.Value
	lists   map[string]*graph.Value
	shapes  map[*graph.Value]*graph.Value
	ranges  map[dim.Expr]*graph.Value
}

func (w *rewrite) newBuilder(top *builder, prefix string) *builder {
	b := &builder{
		rewrite: w, top: top, prefix: prefix, numbers: map[dim.Expr]*graph.Value{}, lists: map[string]*graph.Value{},
		shapes: map[*graph.Value]*graph.Value{}, ranges: map[dim.Expr]*graph.Value{},
	}
	if top == nil {
		b.top = b
	}
	return b
}

// value returns a new tensor, whose name ends in a word.
func (b *builder) value(word string, t graph.DType) *graph.Value {
	b.count++
	name := b.prefix + strconv.Itoa(b.count) + "/" + word
	return &graph.Value{Key: name, Name: name, Type: t}
}

// into adds a node that writes a given tensor.
func (b *builder) into(out *graph.Value, operator graph.Op, attrs graph.Attrs, inputs ...*graph.Value) *graph.Value {
	n := &graph.Node{Op: operator, Type: string(operator), Attrs: attrs, Inputs: inputs, Outputs: []*graph.Value{out}}
	b.nodes = append(b.nodes, n)
	return out
}

// with adds a node whose result has the type of its first input.
func (b *builder) with(operator graph.Op, attrs graph.Attrs, inputs ...*graph.Value) *graph.Value {
	return b.into(b.value(string(operator), inputs[0].Type), operator, attrs, inputs...)
}

func (b *builder) apply(operator graph.Op, inputs ...*graph.Value) *graph.Value {
	return b.with(operator, nil, inputs...)
}

func (b *builder) store(word string, x graph.Tensor) *graph.Value {
	v := graph.Stored(b.value(word, x.Type).Name, x)
	b.weights = append(b.weights, v)
	return v
}

// ints returns a constant list.
func (b *builder) ints(list ...int64) *graph.Value {
	x := graph.NewTensor(graph.Int64, int64(len(list)))
	for i, n := range list {
		x.SetInt(i, n)
	}
	if b.lists[string(x.Data)] == nil {
		b.lists[string(x.Data)] = b.store("list", x)
	}
	return b.lists[string(x.Data)]
}

// fixed returns e's value if it is the same at all sizes.
func fixed(e dim.Expr) (int64, bool) { return e.Peek().Hi, e.Peek().Exact() }

// number returns a scalar that holds e.
func (b *builder) number(e dim.Expr) *graph.Value {
	n, constant := fixed(e)
	if !constant && b != b.top {
		return b.top.number(e)
	}
	if b.numbers[e] != nil {
		return b.numbers[e]
	}
	var v *graph.Value
	switch times, term := e.Factor(); {
	case constant:
		x := graph.NewTensor(graph.Int64)
		x.SetInt(0, n)
		v = b.store("number", x)
	case times != 1:
		v = b.apply(op.Mul, b.number(term), b.number(dim.Of(times)))
	default:
		v = b.term(term)
	}
	b.numbers[e] = v
	return v
}

// term reads a size from its origin, or computes it from its operands.
func (b *builder) term(e dim.Expr) *graph.Value {
	if from, ok := b.origins[e]; ok {
		if b.shapes[from.value] == nil {
			b.shapes[from.value] = b.into(b.value("Shape", graph.Int64), op.Shape, nil, from.value)
		}
		size := b.apply(op.Gather, b.shapes[from.value], b.number(dim.Of(int64(from.axis))))
		if from.times != 1 {
			size = b.apply(op.Div, size, b.number(dim.Of(from.times)))
		}
		return size
	}
	operation, operands := e.Operands()
	if operation == dim.Opaque {
		b.err = errNoFormula
		return b.number(dim.Zero)
	}
	v := b.number(operands[0])
	for _, next := range operands[1:] {
		switch operation {
		case dim.Sum:
			v = b.apply(op.Add, v, b.number(next))
		case dim.Product:
			v = b.apply(op.Mul, v, b.number(next))
		case dim.Quotient:
			v = b.quotient(operands[0], next, b.Truncates(e))
		case dim.Least:
			v = b.least(v, b.number(next))
		case dim.Greatest:
			v = b.greatest(v, b.number(next))
		case dim.Stretched:
			v = b.where(op.Equal, v, b.number(dim.One), b.number(next), v)
		}
	}
	return v
}

// quotient rounds down, or else towards zero as ONNX's Div does. The size of an empty tensor may divide by 0, and is 0.
func (b *builder) quotient(above, below dim.Expr, truncates bool) *graph.Value {
	dividend, divisor := b.number(above), b.number(below)
	if r := below.Peek(); r.Lo <= 0 && r.Hi >= 0 {
		divisor = b.where(op.Equal, divisor, b.number(dim.Zero), b.number(dim.One), divisor)
	}
	if !truncates && min(above.Peek().Lo, below.Peek().Lo) < 0 {
		dividend = b.apply(op.Sub, dividend, b.apply(op.Mod, dividend, divisor))
	}
	return b.apply(op.Div, dividend, divisor)
}

// where returns one of two integers, by a comparison of two others.
func (b *builder) where(comparison graph.Op, x, y, then, otherwise *graph.Value) *graph.Value {
	holds := b.into(b.value(string(comparison), graph.Bool), comparison, nil, x, y)
	return b.into(b.value("Where", graph.Int64), op.Where, nil, holds, then, otherwise)
}

func (b *builder) least(x, y *graph.Value) *graph.Value {
	if b.source.Opset < opsetIntegerMin {
		return b.where(op.Less, x, y, x, y)
	}
	return b.apply(op.Min, x, y)
}

func (b *builder) greatest(x, y *graph.Value) *graph.Value {
	if b.source.Opset < opsetIntegerMin {
		return b.where(op.Less, x, y, y, x)
	}
	return b.apply(op.Max, x, y)
}

// list returns a vector of sizes.
func (b *builder) list(sizes ...dim.Expr) *graph.Value {
	var constants []int64
	for _, e := range sizes {
		if n, ok := fixed(e); ok {
			constants = append(constants, n)
		}
	}
	if len(constants) == len(sizes) {
		return b.ints(constants...)
	}
	top := b.top
	var key string
	items := make([]*graph.Value, len(sizes))
	for i, e := range sizes {
		items[i] = top.item(e)
		key += "," + items[i].Key
	}
	if top.lists[key] == nil {
		top.lists[key] = top.with(op.Concat, graph.Attrs{"axis": int64(0)}, items...)
	}
	return top.lists[key]
}

// item returns a vector that holds one size.
func (b *builder) item(e dim.Expr) *graph.Value {
	if n, ok := fixed(e); ok {
		return b.ints(n)
	}
	v := b.number(e)
	if b.lists[v.Key] == nil {
		b.lists[v.Key] = b.alongAxis(op.Unsqueeze, v, 0)
	}
	return b.lists[v.Key]
}

// alongAxis adds a Squeeze or an Unsqueeze.
func (b *builder) alongAxis(operator graph.Op, v *graph.Value, axis int) *graph.Value {
	if b.source.Opset < opsetAxesInput {
		return b.with(operator, graph.Attrs{"axes": []int64{int64(axis)}}, v)
	}
	return b.apply(operator, v, b.ints(int64(axis)))
}

// upTo returns the numbers from 0 to n, which is left out.
func (b *builder) upTo(n dim.Expr) *graph.Value {
	top := b.top
	if top.ranges[n] == nil {
		top.ranges[n] = top.apply(op.Range, top.number(dim.Zero), top.number(n), top.number(dim.One))
	}
	return top.ranges[n]
}

// times multiplies a tensor of integers by a size.
func (b *builder) times(v *graph.Value, e dim.Expr) *graph.Value {
	if e == dim.One {
		return v
	}
	return b.apply(op.Mul, v, b.number(e))
}
