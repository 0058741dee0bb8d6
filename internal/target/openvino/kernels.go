package openvino

import (
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
	"github.com/memstat/memstat/internal/target/openvino/transform"
)

// Some nodes generate machine code for each shape that they meet, and a stream's cache keeps it. A kernel's key is
// all that the code depends on: the node's operator, attributes, types and fused operators, which make its family,
// and its shapes. Equal layers have equal keys. So the twelve layers of BERT, at 100 shapes, keep 100 kernels for
// their feed-forward product, and not 1,200.

// A kind is a class of kernels that has a cache of its own.
type kind uint8

const (
	convolutionKind kind = iota
	denseKind
	productKind
	recurrentKind
	transposedKind
	attentionKind
	poolKind
	smallKind
	numKinds
)

// cacheCapacity is how many kernels of one kind a stream keeps: the default of CPU_RUNTIME_CACHE_CAPACITY.
const cacheCapacity = 5000

// The resident bytes of one kernel: the growth of a process that runs a graph of one node at many shapes.
const (
	convolutionBytes = 110 << 10
	pointwiseBytes   = 190 << 10 // a dense product that runs as a convolution
	denseBytes       = 200 << 10
	productBytes     = 740 << 10
	recurrentBytes   = 520 << 10
	transposedBytes  = 170 << 10
	attentionBytes   = 76 << 10
	poolBytes        = 60 << 10
	smallBytes       = 12 << 10

	columnBytes = 32       // more for each column of a convolution's result, in a table; a vocoder has 100,000
	tapBytes    = 36 << 10 // more for each column of a window that is dilated or wide, which is unrolled
	wideWindow  = 11
)

// What makes a kernel longer, in percent. Sizes that leave a remainder need each routine again for that tail.
const (
	longFunctionPercent = 150 // a fused function such as GELU
	quantizingPercent   = 180
	outputTailPercent   = 150 // a dense product's outputs are no multiple of columnBlock
	inputTailPercent    = 270 // its inputs are no multiple of vectorLength
)

// A kernel stands for the nodes that have one key at all sizes.
type kernel struct {
	family  int // kernels of one family share their code whenever their sizes are equal
	kind    kind
	bytes   int64
	sizes   dim.Shape // the dimensions of its varying inputs and its result
	columns dim.Expr  // that each take columnBytes more
	nodes   int64
	last    bool   // one of them writes an output of the model
	dense   *dense // if it is a product with weights
}

var (
	convolutions  = []graph.Op{op.Conv, op.ConvInteger, op.QLinearConv, op.MSFusedConv}
	smallKernels  = []graph.Op{op.Transpose, op.Reorder, op.Softmax, op.Resize, op.DepthToSpace, op.SpaceToDepth}
	longFunctions = []graph.Op{op.Gelu, op.Erf, op.Tanh, op.Sigmoid, op.Swish, op.Mish, op.Elu, op.Exp, op.Softplus}
	products      = []graph.Op{op.MatMul, op.Gemm, op.MatMulInteger, op.QLinearMatMul, op.MSFusedMatMul, op.Einsum}
)

// findKernels returns the kernels of g's nodes.
func findKernels(g *graph.Graph) (kernels []kernel) {
	outputs := map[*graph.Value]bool{}
	for _, v := range g.Outputs {
		outputs[v] = true
	}
	families := map[string]int{}
	// A key is numbered one size at a time: each prefix and its next size give the number of the longer prefix.
	type extension struct {
		prefix int
		size   dim.Expr
	}
	prefixes := map[extension]int{}
	byKey := map[int]int{} // an index in kernels
	for n := range g.AllNodes() {
		k, generates := kernelOf(n)
		if !generates {
			continue
		}
		name := familyOf(n)
		if families[name] == 0 {
			families[name] = len(families) + 1
		}
		k.family = families[name]

		k.last = outputs[n.Outputs[0]]
		key := -k.family
		for _, size := range k.sizes {
			if prefixes[extension{key, size}] == 0 {
				prefixes[extension{key, size}] = len(prefixes) + 1
			}
			key = prefixes[extension{key, size}]
		}
		if twin, ok := byKey[key]; ok {
			kernels[twin].nodes++
			kernels[twin].last = kernels[twin].last || k.last
			continue
		}
		byKey[key] = len(kernels)
		kernels = append(kernels, k)
	}
	return kernels
}

// kernelOf returns n's kernel, or false if its code serves all shapes, as that of norms and elementwise nodes does.
func kernelOf(n *graph.Node) (kernel, bool) {
	if n.Constant() || n.Input(0) == nil || n.Output(0) == nil {
		return kernel{}, false
	}
	k := kernel{nodes: 1}
	if heads, ok := transform.HeadsOf(n); ok { // it loops over the batch and the heads
		k.kind, k.bytes, k.sizes = attentionKind, attentionBytes, dim.Shape{heads.Queries, heads.Keys, heads.Size}
		return k, true
	}
	switch weights := transform.Packed(n); {
	case pass.Is(n, convolutions...):
		k.kind = convolutionKind
		k.bytes, k.columns = convolutionCost(n, weights)
	case n.Op == op.ConvTranspose:
		k.kind, k.bytes = transposedKind, transposedBytes
	case transform.IsRecurrent(n) || pass.Is(n, op.LSTMCell, op.GRUCell, op.RNNCell):
		k.kind, k.bytes = recurrentKind, recurrentBytes
	case weights != nil:
		k.kind, k.bytes, k.dense = denseKind, denseCost(n), denseOf(n, weights[0])
	case pass.Is(n, products...):
		k.kind, k.bytes = productKind, productBytes
	case pass.Is(n, op.MaxPool, op.AveragePool):
		k.kind, k.bytes = poolKind, poolBytes
	case pass.Is(n, smallKernels...):
		k.kind, k.bytes = smallKind, smallBytes
	default:
		return kernel{}, false
	}
	for v := range pass.Present(n.Inputs) {
		if !pass.IsConstant(v) {
			k.sizes = append(k.sizes, v.Shape...)
		}
	}
	k.sizes = append(k.sizes, n.Outputs[0].Shape...)
	return k, true
}

func isQuantized(v *graph.Value) bool { return v.Type.Bits() == 8 }

// withFunctions returns the cost of a kernel once n's fused functions are in it.
func withFunctions(n *graph.Node, bytes int64) int64 {
	if slices.ContainsFunc(n.Parts, func(part *graph.Node) bool { return pass.Is(part, longFunctions...) }) {
		return bytes * longFunctionPercent / 100
	}
	return bytes
}

func denseCost(n *graph.Node) int64 {
	bytes := withFunctions(n, denseBytes)
	if isQuantized(n.Outputs[0]) {
		bytes = bytes * quantizingPercent / 100
	}
	if outputs, _ := n.Outputs[0].Shape.Along(-1).Const(); outputs > columnBlock && outputs%columnBlock != 0 {
		bytes = bytes * outputTailPercent / 100
	}
	if inputs, _ := n.Inputs[0].Shape.Along(-1).Const(); inputs > vectorLength && inputs%vectorLength != 0 {
		bytes = bytes * inputTailPercent / 100
	}
	return bytes
}

func convolutionCost(n *graph.Node, weights []*graph.Value) (bytes int64, columns dim.Expr) {
	filter := n.Input(1)
	if weights != nil {
		filter = weights[0]
	}
	// A filter's last axes are the window, and the one before them the inputs of a group.
	result := n.Outputs[0].Shape
	if filter == nil {
		return convolutionBytes, dim.Zero
	}
	if n.Inputs[0].Shape.Along(1) != dim.One && filter.Shape.Along(1-len(result)) == dim.One {
		return convolutionBytes, dim.Zero // a depthwise kernel is one short loop
	}
	bytes = withFunctions(n, convolutionBytes)
	width, _ := filter.Shape.Along(-1).Const()
	if width == 1 {
		return bytes, dim.Zero
	}
	dilations := graph.Attr[[]int64](n, "dilations", nil)
	if dilated := len(dilations) > 0 && dilations[len(dilations)-1] > 1; dilated || width > wideWindow {
		bytes += min(width, mostTaps) * tapBytes
	}
	return bytes, result.Along(-1)
}

// familyOf describes all of n's key but for its sizes.
func familyOf(n *graph.Node) string {
	text := fmt.Append(nil, n.Op, n.Attrs, n.Inputs[0].Type, n.Outputs[0].Type)
	for _, v := range transform.Packed(n) {
		text = fmt.Append(text, v.Type, v.Shape)
	}
	for _, part := range n.Parts {
		text = append(text, part.Op...)
	}
	// A quantization that follows other functions has its scales compiled in, and no two layers share those.
	if isQuantized(n.Outputs[0]) && transform.PostOps(n) > 1 {
		text = fmt.Append(text, n.Outputs[0].ID)
	}
	return string(text)
}
