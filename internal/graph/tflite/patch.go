package tflite

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
)

// A Subgraph is a list of operators that is to be written. As a patch, it takes the place of a file's first subgraph.
//
// The reader drops much that a writer would need, such as the scales of each channel. So a patch does not describe
// what the file already has. It points to it, and says what differs. To run a convolution on three rows:
//
//	x, y := Kept(n.Inputs[0]).Like(1, 3, 96, 8), Kept(n.Outputs[0]).Like(1, 1, 96, 16)
//	conv := KeptOperator(n)
//	conv.Inputs[0], conv.Outputs[0] = x, y
type Subgraph struct {
	Name            string
	Inputs, Outputs []*Operand
	Operators       []*Operator
}

// An Operand is a tensor of a patch. One that is used in several subgraphs is a tensor of its own in each.
type Operand struct {
	// Source is the tensor of the file's first subgraph whose name and quantization it has, or nil.
	Source *graph.Value
	// IsKept says that it is that very tensor, so that the fields below only describe it.
	IsKept bool

	Type     graph.DType
	Shape    []int64
	Data     []byte // the contents of a new constant
	Variable bool
}

// Kept returns a tensor of the file's first subgraph, as it is, or nil for an absent one.
func Kept(v *graph.Value) *Operand {
	if v == nil {
		return nil
	}
	shape := make([]int64, len(v.Declared))
	for i, axis := range v.Declared {
		shape[i] = axis.Size
	}
	return &Operand{Source: v, IsKept: true, Type: v.Type, Shape: shape}
}

// Like returns a new tensor with the type and the quantization of o.
func (o *Operand) Like(shape ...int64) *Operand {
	return &Operand{Source: o.Source, Type: o.Type, Shape: shape}
}

// Int32s returns a new constant list.
func Int32s(values ...int64) *Operand {
	data := make([]byte, 0, 4*len(values))
	for _, v := range values {
		data = le.AppendUint32(data, uint32(v))
	}
	return &Operand{Type: graph.Int32, Shape: []int64{int64(len(values))}, Data: data}
}

// Stored reports whether the tensor is a constant.
func (o *Operand) Stored() bool { return o.Data != nil || o.IsKept && o.Source.Weight != nil }

// Elements returns the number of elements.
func (o *Operand) Elements() int64 {
	n := int64(1)
	for _, size := range o.Shape {
		n *= size
	}
	return n
}

// An Operator is an operator of a patch: one of the file's, perhaps with other operands, or a new one.
type Operator struct {
	Op Op
	// Source is the operator of the file's first subgraph whose version and options it has, or nil.
	Source *graph.Node
	// The operands are in the order of the source's, as [Node] gives it, or else in the schema's.
	Inputs, Outputs []*Operand

	Sliding *Sliding    // other options for a convolution or a pool
	Axis    int64       // of a new CONCATENATION or GATHER
	Bodies  []*Subgraph // the condition and the body of a new WHILE
}

// Sliding holds the options of a convolution or a pool that a patch can change.
type Sliding struct {
	Same      bool  // the padding is SAME, not VALID
	RowStride int64 // along the height
}

// KeptOperator returns an operator of the file's first subgraph, as it is.
func KeptOperator(n *graph.Node) *Operator {
	o := &Operator{Op: View(n).Operator(), Source: n}
	for _, v := range n.Inputs {
		o.Inputs = append(o.Inputs, Kept(v))
	}
	for _, v := range n.Outputs {
		o.Outputs = append(o.Outputs, Kept(v))
	}
	return o
}

// Clone returns a copy whose operands can be changed.
func (o *Operator) Clone() *Operator {
	c := *o
	c.Inputs, c.Outputs = slices.Clone(o.Inputs), slices.Clone(o.Outputs)
	return &c
}
