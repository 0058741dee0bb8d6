package tflite

import (
	"iter"
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// A Node is a view of a node as a TFLite kernel sees it. Nothing holds a file's operands to its operators,
// so no method fails: an operand that is missing is an absent [Tensor].
//
// Inputs are in the vocabulary's order, which is the file's but for these:
//
//	TRANSPOSE_CONV, CONV_3D_TRANSPOSE    input, filter, bias, output shape
//	RESIZE_*                             input, none, none, size
//	SPLIT                                input, none, axis
//	FILL, EMBEDDING_LOOKUP               the two are swapped: the value or the table comes first
//
// and the few others that [builtins] lists.
type Node struct{ *graph.Node }

// View returns the view of n.
func View(n *graph.Node) Node { return Node{n} }

// Operator returns the node's operator.
func (n Node) Operator() Op { return Op(n.Type) }

// Is reports whether the node's operator is one of ops. A nil node, such as the producer of an input, is none.
func (n Node) Is(ops ...Op) bool { return n.Node != nil && slices.Contains(ops, n.Operator()) }

// IsCustom reports whether the operator is no builtin, whatever its name.
func (n Node) IsCustom() bool { return n.Flag(CustomAttr) }

// Version returns the version of the operator that the node needs.
func (n Node) Version() int64 { return graph.Attr(n.Node, versionAttr, int64(1)) }

// In returns an input.
func (n Node) In(i int) Tensor { return TensorOf(n.Input(i)) }

// Out returns an output.
func (n Node) Out(i int) Tensor { return TensorOf(n.Output(i)) }

// Tensors yields the inputs that are present, and then the outputs.
func (n Node) Tensors() iter.Seq[Tensor] {
	return func(yield func(Tensor) bool) {
		for _, values := range [][]*graph.Value{n.Inputs, n.Outputs} {
			for _, v := range values {
				if v != nil && !yield(Tensor{v}) {
					return
				}
			}
		}
	}
}

// Int returns an option, by the name that [builtins] gives it, or 0.
func (n Node) Int(option string) int64 { return graph.Attr(n.Node, option, int64(0)) }

// Flag reports whether an option is set.
func (n Node) Flag(option string) bool { return n.Int(option) != 0 }

// An Activation is a function that an operator applies to its own result.
type Activation int64

// The activations, as the schema numbers them.
const (
	NoActivation Activation = iota
	FusedRelu
	FusedReluN1To1
	FusedRelu6
	FusedTanh
	FusedSignBit
)

// Activation returns the node's fused activation.
func (n Node) Activation() Activation { return Activation(n.Int(activationAttr)) }

// A Tensor is a view of an operand. An absent one reads as a scalar of no type.
type Tensor struct{ *graph.Value }

var absent = &graph.Value{}

// TensorOf returns the view of v, which may be nil.
func TensorOf(v *graph.Value) Tensor {
	if v == nil {
		return Tensor{absent}
	}
	return Tensor{v}
}

// Present reports whether the node has this operand.
func (t Tensor) Present() bool { return t.Value != absent }

// Stored reports whether the file holds the tensor's contents.
func (t Tensor) Stored() bool { return t.Weight != nil }

// Dims returns the inferred shape or, where there is none, the stored one.
func (t Tensor) Dims() dim.Shape {
	if t.Shape != nil {
		return t.Shape
	}
	dims := make(dim.Shape, len(t.Declared))
	for axis := range dims {
		dims[axis] = t.Dim(axis)
	}
	return dims
}

// Rank returns the number of dimensions.
func (t Tensor) Rank() int {
	if t.Shape != nil {
		return len(t.Shape)
	}
	return len(t.Declared)
}

// Elements returns the number of elements.
func (t Tensor) Elements() dim.Expr {
	count := dim.One
	for axis := range t.Rank() {
		count = count.Mul(t.Dim(axis))
	}
	return count
}

// Dim returns one dimension, or 1 if there is no such axis. A negative axis counts from the end.
func (t Tensor) Dim(axis int) dim.Expr {
	if t.Shape != nil {
		return t.Shape.Along(axis)
	}
	if axis < 0 {
		axis += len(t.Declared)
	}
	if axis < 0 || axis >= len(t.Declared) {
		return dim.One
	}
	return dim.Of(max(t.Declared[axis].Size, 0))
}

// Size is [Tensor.Dim] as a kernel's int holds it. A program that asks serves only the bindings that agree.
func (t Tensor) Size(axis int) int64 {
	n, _ := t.Dim(axis).Most().Int()
	return min(n, math.MaxInt32)
}

// Sizes returns the [Tensor.Size] of each axis.
func (t Tensor) Sizes() []int64 {
	sizes := make([]int64, t.Rank())
	for axis := range sizes {
		sizes[axis] = t.Size(axis)
	}
	return sizes
}

// mostInts limits what Ints reads: far more than any shape, paddings or list of splits.
const mostInts = 1 << 16

// Ints returns the contents of a stored tensor of int32 or int64, such as a shape or paddings.
// It reads the file, as [graph.Weight.Load] does.
func (t Tensor) Ints() (values []int64, ok bool) {
	count := t.Elements().Peek().Hi
	if !t.Stored() || t.Type != graph.Int32 && t.Type != graph.Int64 || count > mostInts {
		return nil, false
	}
	width := t.Type.Bits() / 8
	data, err := t.Weight.Load()
	if err != nil || int64(len(data)) < count*width {
		return nil, false
	}
	f := newFile(data)
	values = make([]int64, count)
	for i := range values {
		values[i] = f.Signed(int64(i)*width, width)
	}
	return values, true
}

// QuantizedLike reports whether two tensors have the same first scale and zero point.
func (t Tensor) QuantizedLike(other Tensor) bool {
	return t.Scale == other.Scale && t.ZeroPoint == other.ZeroPoint
}
