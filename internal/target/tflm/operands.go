package tflm

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// operands reads a node without failing: what is missing is a scalar, and the runtime would refuse the model.
// Inputs are in the vocabulary's order, which is not always the file's.
type operands struct {
	*graph.Node
	pointer pointerWidth
}

func (o operands) in(i int) *graph.Value {
	if v := o.Input(i); v != nil {
		return v
	}
	return &graph.Value{}
}

func (o operands) out() *graph.Value {
	if len(o.Outputs) > 0 && o.Outputs[0] != nil {
		return o.Outputs[0]
	}
	return &graph.Value{}
}

func (o operands) elements(i int) dim.Expr { return shapeOf(o.in(i)).Elements() }

// size returns one dimension of input i.
func (o operands) size(i, axis int) dim.Expr { return sizeAlong(o.in(i), axis) }

// sizeAlong returns one dimension of v; a negative axis counts from the end.
func sizeAlong(v *graph.Value, axis int) dim.Expr { return shapeOf(v).Along(axis) }

func (o operands) attr(name string) dim.Expr {
	return dim.Of(max(graph.Attr(o.Node, name, int64(0)), 0))
}

func (o operands) has(attribute string) bool { return o.attr(attribute) != dim.Zero }

func (o operands) quantised() bool { return o.in(0).Type == graph.Int8 || o.in(0).Type == graph.Int16 }

// pointers returns the size of n pointers.
func (o operands) pointers(n int) dim.Expr { return dim.Of(int64(n) * o.pointer.bytes()) }

// shapeOf returns the inferred shape or, where there is none, the stored one.
func shapeOf(v *graph.Value) dim.Shape {
	s := v.Shape
	for i := 0; v.Shape == nil && i < len(v.Declared); i++ {
		s = append(s, dim.Of(max(v.Declared[i].Size, 0)))
	}
	return s
}

// wordBytes is the size of an int, an int32_t and a float.
const wordBytes = 4

// intsFor returns the size of an int for each axis.
func intsFor(v *graph.Value) dim.Expr { return dim.Of(wordBytes * int64(len(shapeOf(v)))) }

// elementBytes returns the size of one element in the arena, where no type is packed and a handle is an int32.
func elementBytes(v *graph.Value) int64 {
	if v.Type.Estimated() {
		return v.Type.Bytes(dim.One).Peek().Hi
	}
	if v.Type == graph.Resource {
		return wordBytes
	}
	return max(v.Type.Bits()/8, 1)
}

// microBytes returns a tensor's size in the arena.
func microBytes(v *graph.Value) dim.Expr { return shapeOf(v).Elements().Times(elementBytes(v)) }

func aligned(size dim.Expr) dim.Expr { return roundedUp(size, microAlign) }

func roundedUp(size dim.Expr, multiple int64) dim.Expr {
	return size.CeilDiv(dim.Of(multiple)).Times(multiple)
}

// product multiplies, and saturates where an int64 would wrap.
func product(factors ...int64) dim.Expr { return dim.ShapeOf(factors...).Elements() }
