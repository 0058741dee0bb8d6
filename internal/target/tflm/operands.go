package tflm

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// operands is a node, as the kernels of one build see it.
type operands struct {
	tflite.Node
	pointer pointerWidth
}

func (b build) operands(n *graph.Node) operands { return operands{tflite.View(n), b.pointer} }

// count returns an option that counts something.
func (o operands) count(option string) dim.Expr { return dim.Of(max(o.Int(option), 0)) }

func (o operands) quantized() bool { return o.In(0).Type == graph.Int8 || o.In(0).Type == graph.Int16 }

// pointers returns the size of n pointers.
func (o operands) pointers(n int) dim.Expr { return dim.Of(int64(n) * o.pointer.bytes()) }

// wordBytes is the size of an int, an int32_t and a float.
const wordBytes = 4

// intsFor returns the size of an int for each axis.
func intsFor(t tflite.Tensor) dim.Expr { return dim.Of(wordBytes * int64(t.Rank())) }

// elementBytes returns the size of one element in the arena, where no type is packed and a handle is an int32.
func elementBytes(t graph.DType) int64 {
	if t.Estimated() {
		return t.Bytes(dim.One).Peek().Hi
	}
	if t == graph.Resource {
		return wordBytes
	}
	return max(t.Bits()/8, 1)
}

// microBytes returns a tensor's size in the arena.
func microBytes(v *graph.Value) dim.Expr {
	return tflite.TensorOf(v).Elements().Times(elementBytes(v.Type))
}

func aligned(size dim.Expr) dim.Expr { return size.RoundUp(microAlign) }

// product multiplies, and saturates where an int64 would wrap.
func product(factors ...int64) dim.Expr { return dim.ShapeOf(factors...).Elements() }
