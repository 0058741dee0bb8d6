package xnnpack

import (
	"slices"

	"github.com/memstat/memstat/internal/graph/dim"
)

// A subgraph is a copy of the caller's nodes, which fusions rewrite.
type subgraph struct {
	nodes    []node
	producer map[*Value]*node
	readers  map[*Value]int // how many nodes read a value, however often each does
}

type node struct {
	Node
	fused     bool // into a neighbour, or dropped since nothing reads it
	dense     bool // it is a Convolution that is defined as a FullyConnected
	quantizes bool // it is a product that quantizes its float input by itself
}

func newSubgraph(nodes []Node) *subgraph {
	g := &subgraph{
		nodes:    make([]node, len(nodes)),
		producer: make(map[*Value]*node, len(nodes)),
		readers:  make(map[*Value]int, len(nodes)),
	}
	for i := range nodes {
		n := &g.nodes[i]
		n.Node = nodes[i]
		n.Inputs, n.Outputs = slices.Clone(n.Inputs), slices.Clone(n.Outputs)
		n.dense = n.Kind == Convolution && n.Groups <= 1 && n.isPointwise()
		g.countReads(n, 1)
		for _, v := range n.Outputs {
			g.producer[v] = n
		}
	}
	return g
}

// isPointwise reports whether each pixel of a convolution's result depends only on the same pixel of its input.
func (n *Node) isPointwise() bool {
	x, y := n.data(), n.result()
	unpadded := dim.Equal(x.axis(1), y.axis(1)) && dim.Equal(x.axis(2), y.axis(2))
	return dim.Equal(n.taps(), dim.One) && max(n.Stride[0], n.Stride[1]) <= 1 && unpadded
}

// maxOperands is how many inputs are told apart when readers are counted. Only a concatenation has more.
const maxOperands = 3

func (g *subgraph) countReads(n *node, change int) {
	for i, v := range n.Inputs {
		if !slices.Contains(n.Inputs[:min(i, maxOperands)], v) {
			g.readers[v] += change
		}
	}
}

// isPrivate reports whether v is in the workspace, and just one node reads it.
func (g *subgraph) isPrivate(v *Value) bool {
	return v != nil && !v.External && g.producer[v] != nil && g.readers[v] == 1
}

func (g *subgraph) remove(n *node) {
	n.fused = true
	g.countReads(n, -1)
}

// fuse applies those of the library's rewrites that change what is in the workspace.
func (g *subgraph) fuse() {
	for i := range g.nodes {
		n := &g.nodes[i]
		if len(n.Outputs) != 1 {
			continue
		}
		// A product can read its right operand either way round.
		if from := g.producer[n.weights()]; n.isProduct() && g.isPrivate(n.weights()) && from.Kind == SwapAxes {
			n.Transposed = !n.Transposed
			g.bypass(n, 1)
		}
		x := n.data()
		from := g.producer[x]
		switch {
		case from == nil:
		case n.isProduct() && from.Kind == Convert && x.Dynamic:
			n.quantizes = true
			g.bypass(n, 0)
		case n.Kind == Reduce && from.Kind == Square && x.isFloat():
			g.bypass(n, 0)
		case !g.isPrivate(x):
		case n.Kind == Copy, n.Kind == Clamp && slices.Contains(clamping, from.Kind):
			// The node before writes this one's result in place of its own.
			from.Outputs[slices.Index(from.Outputs, x)] = n.Outputs[0]
			g.producer[n.Outputs[0]] = from
			g.remove(n)
		case n.Kind == Reshape && from.Kind == Reshape, from.Kind == Copy, from.Kind == Pad && from.Foldable && n.takesPadding():
			g.bypass(n, 0)
		}
	}

	// Going backwards, a node is dropped before those that only it kept alive.
	isNeeded := func(v *Value) bool { return v != nil && (v.External || g.readers[v] > 0) }
	for i := len(g.nodes) - 1; i >= 0; i-- {
		if n := &g.nodes[i]; !n.fused && !slices.ContainsFunc(n.Outputs, isNeeded) {
			g.remove(n)
		}
	}
}

// bypass makes n read, in place of one input, what that input is made from. The node between goes if it is left unread.
func (g *subgraph) bypass(n *node, input int) {
	skipped := n.Inputs[input]
	from := g.producer[skipped]
	g.countReads(n, -1)
	n.Inputs[input] = from.data()
	g.countReads(n, 1)
	if g.readers[skipped] == 0 && !skipped.External && !from.fused && len(from.Outputs) == 1 {
		g.remove(from)
	}
}

// clamping lists the nodes whose kernels can limit their results.
var clamping = []Kind{Clamp, Convolution, Depthwise, Deconvolution, FullyConnected, AveragePool, MaxPool}

// isProduct reports whether n multiplies matrices that lie in memory as they are, with no table of pointers.
func (n *node) isProduct() bool { return n.Kind == FullyConnected || n.Kind == BatchMatMul || n.dense }

func (n *node) takesPadding() bool {
	return (n.Kind == Convolution || n.Kind == Depthwise) && !n.dense && !n.SamePadding
}
