package pass

import (
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
)

// A Builder collects the nodes that take the place of one node of the model.
type Builder struct {
	Source *graph.Node
	Nodes  []*graph.Node

	unit  *Unit
	named *graph.Value // new values are named after it
}

// Build returns a Builder for n, which must have an output.
func (u *Unit) Build(n *graph.Node) *Builder {
	first := slices.IndexFunc(n.Outputs, func(v *graph.Value) bool { return v != nil })
	return &Builder{unit: u, Source: n, named: n.Outputs[first]}
}

// Value returns a new activation.
func (b *Builder) Value(role string, t graph.DType, shape dim.Shape) *graph.Value {
	v := b.unit.Like(b.named, role+strconv.Itoa(b.unit.NumValues), t)
	v.Shape = shape
	return v
}

// Into adds a node that computes out.
func (b *Builder) Into(out *graph.Value, operator graph.Op, attrs graph.Attrs, inputs ...*graph.Value) *graph.Value {
	b.Nodes = append(b.Nodes, Apply(operator, attrs, out, inputs...))
	return out
}

// Shaped adds a node whose result has the type of its first input, and the given shape.
func (b *Builder) Shaped(shape dim.Shape, operator graph.Op, attrs graph.Attrs, inputs ...*graph.Value) *graph.Value {
	out := b.Value(strings.ToLower(string(operator)), inputs[0].Type, shape)
	return b.Into(out, operator, attrs, inputs...)
}

// Alike adds a node whose result has the type and shape of its first input.
func (b *Builder) Alike(operator graph.Op, attrs graph.Attrs, inputs ...*graph.Value) *graph.Value {
	return b.Shaped(inputs[0].Shape, operator, attrs, inputs...)
}

// Cast adds a conversion.
func (b *Builder) Cast(v *graph.Value, t graph.DType) *graph.Value {
	out := b.Value(t.String(), t, v.Shape)
	b.Nodes = append(b.Nodes, Cast(out, v))
	return out
}

// Reshape adds a view.
func (b *Builder) Reshape(v *graph.Value, shape ...dim.Expr) *graph.Value {
	return b.Shaped(shape, op.Reshape, nil, v)
}

// Transpose adds a permutation of axes.
func (b *Builder) Transpose(v *graph.Value, perm ...int64) *graph.Value {
	shape := make(dim.Shape, len(perm))
	for i, from := range perm {
		shape[i] = v.Shape[from]
	}
	return b.Shaped(shape, op.Transpose, graph.Attrs{"perm": perm}, v)
}

// Split adds a node that cuts v along an axis into pieces of the given lengths.
func (b *Builder) Split(v *graph.Value, axis int, lengths ...dim.Expr) []*graph.Value {
	n := &graph.Node{Op: op.Split, Type: string(op.Split), Attrs: graph.Attrs{"axis": int64(axis)}}
	n.Inputs = []*graph.Value{v}
	for _, length := range lengths {
		piece := b.Value("piece", v.Type, v.Shape.With(axis, length))
		piece.Producer = n
		n.Outputs = append(n.Outputs, piece)
	}
	b.Nodes = append(b.Nodes, n)
	return n.Outputs
}

// Sized marks v's producer as one that takes its result's shape from the contents of a tensor.
func (b *Builder) Sized(v *graph.Value) *graph.Value {
	v.Producer.ReadsValues = true
	return v
}

// Number returns a new constant that holds one whole number, with as many axes of length 1 as rank says.
func (b *Builder) Number(t graph.DType, rank int, n int64) *graph.Value {
	v := b.Value("constant", t, slices.Repeat(dim.Shape{dim.One}, rank))
	x := Blank(v)
	x.SetInt(0, n)
	Store(v, x)
	return v
}

// List returns a new constant that holds a list of whole numbers.
func (b *Builder) List(numbers []int64) *graph.Value {
	v := b.Value("constant", graph.Int32, dim.ShapeOf(int64(len(numbers))))
	x := Blank(v)
	for i, n := range numbers {
		x.SetInt(i, n)
	}
	Store(v, x)
	return v
}

// ShapeOf adds a node that gives the shape of v.
func (b *Builder) ShapeOf(v *graph.Value) *graph.Value {
	return b.Into(b.Value("shape", graph.Int64, dim.ShapeOf(int64(len(v.Shape)))), op.Shape, nil, v)
}

// Folded returns a new constant that the operator computes from constants while the model is compiled.
func (b *Builder) Folded(shape dim.Shape, operator graph.Op, inputs ...*graph.Value) *graph.Value {
	v := b.Value("folded", inputs[0].Type, shape)
	v.Kind = graph.Constant
	Apply(operator, nil, v, inputs...)
	return v
}

// FinishAs makes the last node compute out, in place of its result, which must be the last value that was made.
func (b *Builder) FinishAs(out *graph.Value) {
	last := b.Nodes[len(b.Nodes)-1]
	b.unit.Made = b.unit.Made[:len(b.unit.Made)-1]
	last.Outputs[0] = out
	if len(last.Parts) > 0 {
		last.Parts[len(last.Parts)-1].Outputs[0] = out
	}
	last.Name = b.Source.Label()
	out.Producer = last
}

// Commit puts the nodes in the source's place.
func (b *Builder) Commit() { b.unit.Replace(b.Source, b.Nodes...) }
