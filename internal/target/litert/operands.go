package litert

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// A file's stored shapes are not checked against its operators, so every function
// here takes an absent or misshapen operand.

func output(n *graph.Node) *graph.Value {
	if len(n.Outputs) == 0 {
		return nil
	}
	return n.Outputs[0]
}

func typeOf(v *graph.Value) graph.DType {
	if v == nil {
		return graph.Undefined
	}
	return v.Type
}

func shapeOf(v *graph.Value) dim.Shape {
	if v == nil {
		return dim.Shape{dim.Zero}
	}
	return v.Shape
}

func elements(v *graph.Value) dim.Expr { return shapeOf(v).Elements() }

// axis returns one size of a tensor, or 1 if it lacks that axis. A negative axis counts from the end.
func axis(v *graph.Value, i int) dim.Expr { return shapeOf(v).Along(i) }

// bytesOf returns a tensor's size in LiteRT, where a handle to a variable is an int32.
func bytesOf(v *graph.Value) dim.Expr {
	switch typeOf(v) {
	case graph.Undefined:
		return dim.Zero
	case graph.Resource:
		return dim.Of(wordBytes)
	}
	return dim.Max(v.Bytes(), dim.Zero)
}

// packedBytes returns the size of some elements, or 0 for a type that has no fixed size.
func packedBytes(t graph.DType, count dim.Expr) dim.Expr {
	if t.Bits() <= 0 {
		return dim.Zero
	}
	return t.Bytes(count)
}

func isStored(v *graph.Value) bool { return v != nil && v.Weight != nil }

// isSparse reports whether the file stores fewer elements of a constant than its shape has.
func isSparse(v *graph.Value) bool {
	return isStored(v) && dim.Less(dim.Of(v.Weight.Bytes), bytesOf(v))
}

func allOnes(numbers []int64) bool {
	return !slices.ContainsFunc(numbers, func(n int64) bool { return n != 1 })
}

// window returns how many pixels the filter of a convolution covers.
func window(n *graph.Node) dim.Expr {
	filter := n.Input(1)
	if n.Type == "CONV_3D" {
		return axis(filter, 0).Mul(axis(filter, 1)).Mul(axis(filter, 2))
	}
	return axis(filter, 1).Mul(axis(filter, 2))
}

// isPointwise reports whether a convolution is a plain product of matrices.
func isPointwise(n *graph.Node) bool {
	return dim.Equal(window(n), dim.One) && allOnes(graph.Attr[[]int64](n, "strides", nil))
}
