package transform

import (
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// A builder collects the nodes that take the place of one node of the model.
type builder struct {
	*Unit
	source *graph.Node
	named  *graph.Value // new values are named after it
	nodes  []*graph.Node
}

// build returns a builder for n, which must have an output.
func (u *Unit) build(n *graph.Node) *builder {
	first := slices.IndexFunc(n.Outputs, func(v *graph.Value) bool { return v != nil })
	return &builder{Unit: u, source: n, named: n.Outputs[first]}
}

// value returns a new activation.
func (b *builder) value(role string, t graph.DType, shape dim.Shape) *graph.Value {
	v := b.Like(b.named, role+strconv.Itoa(b.NumValues), t)
	v.Shape = shape
	return v
}

// into adds a node that computes out.
func (b *builder) into(out *graph.Value, operator graph.Op, attrs graph.Attrs, inputs ...*graph.Value) *graph.Value {
	b.nodes = append(b.nodes, pass.Apply(operator, attrs, out, inputs...))
	return out
}

// shaped adds a node whose result has the type of its first input, and the given shape.
func (b *builder) shaped(shape dim.Shape, operator graph.Op, attrs graph.Attrs, inputs ...*graph.Value) *graph.Value {
	out := b.value(strings.ToLower(string(operator)), inputs[0].Type, shape)
	return b.into(out, operator, attrs, inputs...)
}

// alike adds a node whose result has the type and shape of its first input.
func (b *builder) alike(operator graph.Op, attrs graph.Attrs, inputs ...*graph.Value) *graph.Value {
	return b.shaped(inputs[0].Shape, operator, attrs, inputs...)
}

// cast adds a conversion.
func (b *builder) cast(v *graph.Value, t graph.DType) *graph.Value {
	out := b.value(t.String(), t, v.Shape)
	b.nodes = append(b.nodes, pass.Cast(out, v))
	return out
}

// reshape adds a view.
func (b *builder) reshape(v *graph.Value, shape ...dim.Expr) *graph.Value {
	return b.shaped(shape, op.Reshape, nil, v)
}

// transpose adds a permutation of axes.
func (b *builder) transpose(v *graph.Value, perm ...int64) *graph.Value {
	shape := make(dim.Shape, len(perm))
	for i, from := range perm {
		shape[i] = v.Shape[from]
	}
	return b.shaped(shape, op.Transpose, graph.Attrs{"perm": perm}, v)
}

// split adds a node that cuts v along an axis into pieces of the given lengths.
func (b *builder) split(v *graph.Value, axis int, lengths ...dim.Expr) []*graph.Value {
	n := &graph.Node{Op: op.Split, Type: string(op.Split), Attrs: graph.Attrs{"axis": int64(axis)}}
	n.Inputs = []*graph.Value{v}
	for _, length := range lengths {
		piece := b.value("piece", v.Type, v.Shape.With(axis, length))
		piece.Producer = n
		n.Outputs = append(n.Outputs, piece)
	}
	b.nodes = append(b.nodes, n)
	return n.Outputs
}

// copy adds a node that only moves v to another buffer, and that no later pass removes.
func (b *builder) copy(v *graph.Value) *graph.Value {
	out := b.value("copy", v.Type, v.Shape)
	b.nodes = append(b.nodes, reorder(out, v))
	return out
}

// attrOutline marks a node that [builder.outline] made.
const attrOutline = "outline"

// outline adds a node that stands for some of the source's work without saying how it is done.
// It has the source's operator, so an engine that has no kernel for that refuses the model as it did before.
func (b *builder) outline(out *graph.Value, inputs ...*graph.Value) *graph.Value {
	b.into(out, b.source.Op, b.source.Attrs, inputs...)
	out.Producer.Type = b.source.Type
	pass.SetAttr(out.Producer, attrOutline, int64(1))
	return out
}

// sized marks v's producer as one that takes its result's shape from the contents of a tensor.
func (b *builder) sized(v *graph.Value) *graph.Value {
	v.Producer.ReadsValues = true
	return v
}

// number returns a new constant that holds one whole number, with as many axes of length 1 as rank says.
func (b *builder) number(t graph.DType, rank int, n int64) *graph.Value {
	v := b.value("constant", t, slices.Repeat(dim.Shape{dim.One}, rank))
	x := pass.Blank(v)
	x.SetInt(0, n)
	pass.Store(v, x)
	return v
}

// list returns a new constant that holds a list of whole numbers.
func (b *builder) list(numbers []int64) *graph.Value {
	v := b.value("constant", graph.Int32, dim.ShapeOf(int64(len(numbers))))
	x := pass.Blank(v)
	for i, n := range numbers {
		x.SetInt(i, n)
	}
	pass.Store(v, x)
	return v
}

// shapeOf adds a node that gives the shape of v.
func (b *builder) shapeOf(v *graph.Value) *graph.Value {
	return b.into(b.value("shape", graph.Int64, dim.ShapeOf(int64(len(v.Shape)))), op.Shape, nil, v)
}

// folded returns a new constant that the operator computes from constants while the model is compiled.
func (b *builder) folded(shape dim.Shape, operator graph.Op, inputs ...*graph.Value) *graph.Value {
	v := b.value("folded", inputs[0].Type, shape)
	v.Kind = graph.Constant
	pass.Apply(operator, nil, v, inputs...)
	return v
}

// finishAs makes the last node compute out, in place of its result, which must be the last value that was made.
func (b *builder) finishAs(out *graph.Value) {
	last := b.nodes[len(b.nodes)-1]
	b.Made = b.Made[:len(b.Made)-1]
	last.Outputs[0] = out
	if len(last.Parts) > 0 {
		last.Parts[len(last.Parts)-1].Outputs[0] = out
	}
	last.Name = b.source.Label()
	out.Producer = last
}

// replace puts the nodes in the source's place.
func (b *builder) replace() { b.Replace(b.source, b.nodes...) }
