// Package graph is the one form that every model file is translated into.
//
// A reader fills in a [Model] with what the file states. Compiling works on a clone
// of its graph: package ops gives each value its type and shape, and package pass rewrites it.
package graph

import (
	"cmp"
	"fmt"

	"github.com/memstat/memstat/internal/graph/dim"
)

// Limits that every reader keeps to. They are far above what real models use.
const (
	MaxNodes   = 1 << 20 // in all graphs, after functions are expanded
	MaxNesting = 100     // of bodies within bodies, and of functions within functions
	MaxRank    = 64
)

// Format is a kind of model file.
type Format string

// The formats.
const (
	ONNX      Format = "onnx"
	TFLite    Format = "tflite"
	PTE       Format = "executorch"
	IR        Format = "openvino"
	ExecGraph Format = "openvino-exec"
	Lifetimes Format = "lifetimes" // a list of buffers, with no graph
)

// StoresShapes reports whether such a file states the shape of every tensor, so that a runtime need infer none.
func (f Format) StoresShapes() bool { return f == TFLite || f == PTE || f == ExecGraph }

// Model is a model file as it was read. Nothing changes it afterwards.
type Model struct {
	Format      Format
	Name        string
	Graph       *Graph
	SourceNodes int      // top-level nodes as the file counts them
	StoredBytes int64    // weights as the file stores them
	Files       []string // the other files that hold its weights, which may be missing
	Notes       []string // what a report should say about the file

	IRVersion int64 // of an ONNX file, or of a TFLite file's schema
	Opset     int64 // the version of ONNX's default operator set

	// StrayAttribute describes, in a clause, the first attribute in an ONNX file that its operator does not have.
	// Some runtimes refuse such a file.
	StrayAttribute string

	// AttributeBytes are the weights that lie in nodes' attributes or options, and so are no value's.
	AttributeBytes int64

	EntrySubgraph int // which of a TFLite file's subgraphs Graph is

	// ConstantBytes are the weights in ONNX's Constant nodes, which StoredBytes leaves out.
	ConstantBytes int64
	// RuntimeOptions are the settings that an IR asks its runtime for, such as KV_CACHE_PRECISION.
	RuntimeOptions map[string]string

	// OtherEntries are the signatures that a caller may run besides Graph. It is empty if an entry was named.
	OtherEntries []Entry

	Uncalled []*Graph         // subgraphs that Graph never runs; their values are in Graph.Others
	Offsets  map[string]int64 // the file's own plan, by value key; nil if it has none
	Record   PlanRecord

	// Native is the reader's own account of a file that says more than a graph can, for its runtime's target.
	Native any
}

// An Entry is a name by which a caller runs one of [Model.Uncalled].
type Entry struct {
	Name  string
	Graph *Graph
}

// A PlanRecord is what a file says that its plan relies on. The zero value is a plan that holds for any kernels.
type PlanRecord struct {
	Kernels string `json:"kernels,omitzero"` // the kernel library that it was made for, if not for any
	Sharing string `json:"sharing,omitzero"` // "apart", or "in-place" or "overlap" if live tensors may share bytes
}

// Graph is a list of nodes, each after the nodes whose outputs it reads.
type Graph struct {
	Name            string
	Nodes           []*Node
	Inputs, Outputs []*Value
	// Others are the values that no node need mention but that the file lists, such as
	// unused weights, and every value of kind State.
	Others []*Value
}

// Op names an operator of the one vocabulary that all formats share. It is ONNX's,
// at the newest version, with additions for what ONNX cannot say in one node.
type Op string

// Node is one application of an operator.
type Node struct {
	Name    string
	Op      Op     // empty if the vocabulary has no equivalent
	Type    string // the operator as the file spells it
	Domain  string // of an ONNX operator; "" is the default one
	Attrs   Attrs
	Inputs  []*Value // nil where an optional input is absent
	Outputs []*Value // likewise
	Bodies  []*Body

	// Record numbers, from 1, the nodes of an ONNX file that was opened to be rewritten. It is 0 for a new node.
	Record int
	// ReadsValues is set by inference if the outputs' shapes need the contents of an input that is not constant.
	ReadsValues bool
	// Parts are the source nodes that a pass fused into this one, in an order that computes it.
	Parts []*Node
	// Entry and Exit are the first and last step that a target gives the node. They differ if it has bodies.
	Entry, Exit int
}

// Attrs holds int64, float64 and string values, slices of them, and tensors as *Value.
type Attrs map[string]any

// Attr returns an attribute of n, or def if it has none of that name and type.
func Attr[T any](n *Node, name string, def T) T {
	if v, ok := n.Attrs[name].(T); ok {
		return v
	}
	return def
}

// Input returns the i'th input, or nil if it is absent.
func (n *Node) Input(i int) *Value {
	if i < 0 || i >= len(n.Inputs) {
		return nil
	}
	return n.Inputs[i]
}

// Output returns the i'th output, or nil if it is absent.
func (n *Node) Output(i int) *Value {
	if i < 0 || i >= len(n.Outputs) {
		return nil
	}
	return n.Outputs[i]
}

// Constant reports whether n only computes constants.
func (n *Node) Constant() bool {
	for _, v := range n.Outputs {
		if v != nil && v.Kind != Constant {
			return false
		}
	}
	return len(n.Outputs) > 0
}

// Label returns the node's name or, since names are optional, its first output's.
func (n *Node) Label() string {
	for _, v := range n.Outputs {
		if n.Name == "" && v != nil {
			return v.Name
		}
	}
	return n.Name
}

// String describes the node for a message.
func (n *Node) String() string {
	return fmt.Sprintf("%s node %q", cmp.Or(n.Type, string(n.Op)), n.Label())
}

// Kind says where a value's contents come from.
type Kind uint8

// The kinds of value. Readers mark State; inference sets the rest.
const (
	Activation Kind = iota // computed from an input or from state, by data or by shape
	Input
	Constant // stored, or computed from constants alone
	State    // kept between calls
	Unused   // has no contents and no producer, or is only a placeholder
)

func (k Kind) String() string {
	return [...]string{"activation", "input", "constant", "variable", "other"}[k]
}

// Value is a tensor.
type Value struct {
	ID       int    // dense within a clone, bodies included
	Key      string // unique in the file: the name in ONNX, subgraph:index in TFLite, layer:port in IR
	Name     string
	Kind     Kind
	Type     DType     // as declared, then as inferred
	Declared []Axis    // the shape the file states; nil if it states none, empty for a scalar
	Shape    dim.Shape // set by inference; never changed in place
	Producer *Node
	Weight   *Weight // the stored contents, if any
	Quantization

	// Estimated is set by inference if the size rests on an assumption, such as the length of a string.
	Estimated bool
	// Sequence marks a value that the file declares as a sequence. Its first axis counts the items.
	Sequence bool
	// Sparse marks a constant of which the file stores only some elements.
	Sparse bool
	// AsInput is what the file declares of an input for which this constant is only the default, or nil.
	AsInput *Value
}

// Quantization is what a file says of the real numbers that a tensor's integers stand for.
type Quantization struct {
	Scales, ZeroPoints int     // how many of each it has: none, one, or one for each index of an axis
	ScaleAxis          int     // that axis
	Scale              float32 // the first
	ZeroPoint          int64   // likewise
}

// Bytes returns the size of the value's contents.
func (v *Value) Bytes() dim.Expr { return v.Type.Bytes(v.Shape.Elements()) }

// BytesAt returns the most bytes that the value takes at some sizes. Unlike Bytes, it adds nothing to the Env.
func (v *Value) BytesAt(b dim.Binding) int64 {
	return v.Type.Bytes(dim.Of(b.Elements(v.Shape))).Peek().Hi
}

// ExactAt reports whether the value has one known size, whatever the data.
func (v *Value) ExactAt(b dim.Binding) bool { return !v.Estimated && b.Exact(v.Shape) }

// Axis is one dimension as a file states it.
type Axis struct {
	Size int64  // -1 if the file gives none
	Name string // a name, or a formula of names
	Free bool   // Size is only a default

	// Min and Max limit an axis that has no size. A Max of 0 is no limit.
	Min, Max int64
	// Assumed marks the length of a sequence or a map, which no file gives.
	Assumed bool
}

// Fixed returns the declaration of a shape; a negative size is a dimension with no value.
func Fixed(sizes ...int64) []Axis {
	axes := make([]Axis, len(sizes))
	for i, n := range sizes {
		axes[i].Size = max(n, -1)
	}
	return axes
}

// Weight is stored data. Values that share storage share one Weight.
type Weight struct {
	Bytes int64
	// External says that the data lies outside the model proper: in a file of its own, or after a TFLite flatbuffer.
	External bool
	// Overridable says that an ONNX model also lists the weight as an input, so that a caller may replace it.
	Overridable bool
	// Depth is how many bodies lie around the graph that lists an ONNX initializer.
	Depth int
	// Load returns the packed little-endian elements, which must not be changed.
	// Analysis calls it only for the few constants that give a shape.
	Load func() ([]byte, error)
}
