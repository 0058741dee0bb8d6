// Package graph describes a network in code, for memstat.FromGraph, with no model file.
//
// Operators, attributes and element types are ONNX's. Nothing is checked here:
// FromGraph gives a bad graph the error that it would give the same ONNX file.
package graph

// A Graph is a network. Its methods append to its lists, and return the name of the tensor that they add.
type Graph struct {
	Name      string
	Opset     int // the version of ONNX's operators; 0 means the newest
	Inputs    []Tensor
	Constants []Tensor
	Nodes     []Node
	Outputs   []string // names of tensors
}

// A Tensor is an input or a constant.
type Tensor struct {
	Name  string
	DType string // as in reports: "float32", "int64", "bool"
	// Shape holds an int or int64 for each size. In an input, a string names a dimension.
	Shape []any
	// Ints or Floats are the elements of an int64 or float32 constant that some shape depends on. Others need none.
	Ints   []int64
	Floats []float32
}

// A Node applies an operator. The name "" stands for an optional input or output that is absent.
type Node struct {
	Op      string // such as "Conv", or "com.microsoft.Attention" in another domain
	Inputs  []string
	Outputs []string
	Attrs   Attrs
}

// Attrs holds a node's attributes: each an int, int64, float64 or string, or a slice of one of those.
type Attrs map[string]any

// Input adds an input. Each size is an int, or the name of a dimension.
func (g *Graph) Input(name, dtype string, shape ...any) string {
	g.Inputs = append(g.Inputs, Tensor{Name: name, DType: dtype, Shape: shape})
	return name
}

// Constant adds a weight by its size alone.
func (g *Graph) Constant(name, dtype string, shape ...int) string {
	t := Tensor{Name: name, DType: dtype}
	for _, size := range shape {
		t.Shape = append(t.Shape, size)
	}
	g.Constants = append(g.Constants, t)
	return name
}

// Ints adds a constant list of integers, such as the shape that a Reshape reads.
func (g *Graph) Ints(name string, values ...int) string {
	t := Tensor{Name: name, DType: "int64", Shape: []any{len(values)}}
	for _, value := range values {
		t.Ints = append(t.Ints, int64(value))
	}
	g.Constants = append(g.Constants, t)
	return name
}

// Node adds a node with one output, and attributes that may be nil. Append to Nodes for several outputs.
func (g *Graph) Node(op, output string, attrs Attrs, inputs ...string) string {
	g.Nodes = append(g.Nodes, Node{Op: op, Inputs: inputs, Outputs: []string{output}, Attrs: attrs})
	return output
}

// Output makes tensors outputs of the graph.
func (g *Graph) Output(names ...string) { g.Outputs = append(g.Outputs, names...) }
