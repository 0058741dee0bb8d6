// Package xnnpack predicts the memory that the XNNPACK library takes for a graph, whichever runtime delegates to it.
//
// The library first fuses some nodes into their neighbours. For each node that is left it makes an operator, which keeps
// a copy of its weights in its kernel's layout, and often a table of pointers to its input's pixels. The tensors between
// the operators share one block, the workspace. In
//
//	x ─▶ Pad ─▶ a ─▶ Convolution ─▶ b ─▶ Clamp ─▶ c ─▶ Unary ─▶ d ─▶ FullyConnected ─▶ y
//
// the convolution pads and clamps by itself, so a and b do not exist, and d overwrites c. The workspace is one buffer.
//
// Layouts are those of the kernels for AVX-512 with VNNI. Other processors have narrower tiles, and so pad less.
package xnnpack

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// A Value is a tensor. One that is neither Static nor External lies in the workspace.
type Value struct {
	Shape    dim.Shape
	Type     graph.DType
	Static   bool  // its contents are known when the runtime is created
	External bool  // it is an input or an output of the graph, in the caller's memory
	Dynamic  bool  // it is quantized while the graph runs, with a scale for each row
	Block    int64 // how many weights share a scale, if that is fewer than a channel's
}

// A Kind is a class of nodes that use memory alike.
type Kind uint8

// The kinds of node.
const (
	Other Kind = iota // it needs only its results, as a concatenation or a slice does

	Unary
	Binary
	Clamp
	Square  // of a tensor, or its product with itself
	Convert // to another type
	Copy
	Reshape
	Softmax

	Pad
	SwapAxes // a transpose of the last two axes alone
	Reduce   // a sum or a mean

	Convolution    // its filter is [outputs, height, width, inputs of a group]
	Depthwise      // its filter is [1, height, width, outputs]
	Deconvolution  // its filter is as a Convolution's
	FullyConnected // its weights are [outputs, inputs]
	BatchMatMul    // its right operand is [..., inputs, outputs]

	MaxPool
	AveragePool
	Unpool
	Resize
)

// A Node is one operation. Images are [batch, height, width, channels].
// Operands are not checked against their Kind, so any may be nil, absent or misshapen.
type Node struct {
	Kind    Kind
	Inputs  []*Value // the data, then any filter and bias
	Outputs []*Value

	Window           [2]int64 // the height and width of a pooling; a filter's come from its shape
	Stride, Dilation [2]int64 // 0 stands for 1
	Groups           int64    // of a Convolution or a Deconvolution; 0 stands for 1
	Transposed       bool     // the last two axes of a FullyConnected's or a BatchMatMul's weights are swapped
	Foldable         bool     // a Pad adds only zeros, and only to the height and width of an image
	SamePadding      bool     // it works out its own padding, as TensorFlow's do, and so takes no Pad's
}

// OperatorBytes is the size of the library's records of one node and its result. It is fitted to LiteRT's resident memory.
const OperatorBytes = 2_500

// A Runtime is what the library holds to run one graph.
type Runtime struct {
	Operators []Operator // one for each node; that of a node that was fused away is empty
	Buffers   []Buffer   // the contents of the workspace
}

// An Operator is what a node keeps outside the workspace.
type Operator struct {
	Packed      dim.Expr // the copy of its static weights and bias
	Indirection dim.Expr // its pointers to pixels, and its weights for interpolating or averaging them
}

// A Buffer is bytes of the workspace, which are needed while the nodes [Start, End) run.
type Buffer struct {
	Start, End int
	Size       dim.Expr
	// Values holds the tensor that it is made for, and then each that overwrites the one before.
	// It is empty for the scratch space of node Start.
	Values []*Value
}

// Create returns the runtime of a graph, whose nodes are in an order in which they can run. It does not change them.
func Create(nodes []Node) *Runtime {
	g := newSubgraph(nodes)
	g.fuse()
	r := &Runtime{Operators: make([]Operator, len(nodes)), Buffers: g.buffers()}
	for i, n := range g.nodes {
		if !n.fused {
			r.Operators[i] = Operator{Packed: n.packedWeights(), Indirection: n.indirection()}
		}
	}
	return r
}

// Packed returns the size of all the operators' weights.
func (r *Runtime) Packed() (sum dim.Expr) {
	for _, o := range r.Operators {
		sum = sum.Add(o.Packed)
	}
	return sum
}

// Indirection returns the size of all the operators' tables.
func (r *Runtime) Indirection() (sum dim.Expr) {
	for _, o := range r.Operators {
		sum = sum.Add(o.Indirection)
	}
	return sum
}

// operand returns one of the values, or an empty tensor if it is absent.
func operand(values []*Value, i int) *Value {
	if i >= len(values) || values[i] == nil {
		return &Value{Shape: dim.Shape{dim.Zero}}
	}
	return values[i]
}

func (n *Node) data() *Value    { return operand(n.Inputs, 0) }
func (n *Node) weights() *Value { return operand(n.Inputs, 1) }
func (n *Node) result() *Value  { return operand(n.Outputs, 0) }

// axis returns one size of a tensor, or 1 if it lacks that axis. A negative axis counts from the end.
func (v *Value) axis(i int) dim.Expr { return v.Shape.Along(i) }

// leading returns the product of all sizes but the last few.
func (v *Value) leading(but int) dim.Expr { return v.Shape[:max(len(v.Shape)-but, 0)].Elements() }

func (v *Value) isFloat() bool { return v.Type == graph.Float32 || v.Type == graph.Float16 }

func (v *Value) bytes() dim.Expr {
	if v.Type.Bits() <= 0 {
		return dim.Zero
	}
	return v.Type.Bytes(v.Shape.Elements())
}
