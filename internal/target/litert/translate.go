package litert

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/target/xnnpack"
)

// A translation is one partition as the delegate defines it for XNNPACK. An operator may become several nodes,
// with tensors between them that the file does not have: a hybrid dense layer is a Reshape, a Convert and a FullyConnected.
type translation struct {
	nodes   []xnnpack.Node
	sources []tflite.Node // the operator of each node
	values  map[*graph.Value]*xnnpack.Value
	tensors map[*xnnpack.Value]*graph.Value

	isInner func(*graph.Value) bool // the tensor lies in the workspace
	current tflite.Node
}

func translate(nodes []*graph.Node, isInner func(*graph.Value) bool) *translation {
	t := &translation{
		values:  make(map[*graph.Value]*xnnpack.Value, len(nodes)),
		tensors: make(map[*xnnpack.Value]*graph.Value, len(nodes)),
		isInner: isInner,
	}
	for _, node := range nodes {
		t.current = tflite.View(node)
		switch n := t.current; {
		case isUnpacked(n.Out(0)), n.Is(tflite.VarHandle):
		case n.Is(tflite.ReadVariable):
			t.add(xnnpack.Node{Kind: xnnpack.Copy, Inputs: t.list(n.Inputs), Outputs: t.list(n.Outputs)})
		case n.Is(tflite.AssignVariable):
			variable := []*xnnpack.Value{{External: true}}
			t.add(xnnpack.Node{Kind: xnnpack.Copy, Inputs: []*xnnpack.Value{t.value(n.In(1))}, Outputs: variable})
		case n.Is(attention):
			t.addAttention(n)
		default:
			t.addOperator(n)
		}
	}
	return t
}

func (t *translation) value(tensor tflite.Tensor) *xnnpack.Value {
	v := t.values[tensor.Value]
	if v == nil {
		v = &xnnpack.Value{Shape: tensor.Dims(), Type: tensor.Type, Static: isStatic(tensor)}
		v.External = !v.Static && !(tensor.Present() && t.isInner(tensor.Value))
		t.values[tensor.Value] = v
		t.tensors[v] = tensor.Value
	}
	return v
}

func (t *translation) list(values []*graph.Value) []*xnnpack.Value {
	list := make([]*xnnpack.Value, len(values))
	for i, v := range values {
		list[i] = t.value(tflite.TensorOf(v))
	}
	return list
}

func (t *translation) add(n xnnpack.Node) {
	t.nodes = append(t.nodes, n)
	t.sources = append(t.sources, t.current)
}

// step adds a node whose result only the same operator reads, and returns that result.
func (t *translation) step(kind xnnpack.Kind, shape dim.Shape, inputs ...*xnnpack.Value) *xnnpack.Value {
	result := &xnnpack.Value{Shape: shape, Type: inputs[0].Type}
	t.add(xnnpack.Node{Kind: kind, Inputs: inputs, Outputs: []*xnnpack.Value{result}})
	return result
}

func (t *translation) addOperator(n tflite.Node) {
	node := xnnpack.Node{Kind: delegates[n.Operator()].kind, Inputs: t.list(n.Inputs), Outputs: t.list(n.Outputs)}
	if windows := n.Windows(); len(windows) == 2 {
		for axis, w := range windows {
			node.Window[axis], node.Stride[axis], node.Dilation[axis] = w.Taps, w.Stride, w.Dilation
		}
		node.SamePadding = windows[0].Same
	}

	x := node.Inputs[0] // which the delegate takes no operator without
	switch n.Operator() {
	case tflite.Conv2D:
		node.Groups = groups(n)
	case tflite.FullyConnected:
		if !n.Flag("keepdims") {
			x = t.step(xnnpack.Reshape, dim.Shape{rows(n.Out(0)), n.In(1).Dim(-1)}, x)
		}
	case tflite.BatchMatMul:
		node.Transposed = n.Flag("transB")
		if n.Flag("transA") && len(x.Shape) >= 2 {
			rank := len(x.Shape)
			x = t.step(xnnpack.SwapAxes, x.Shape.With(rank-2, x.Shape[rank-1]).With(rank-1, x.Shape[rank-2]), x)
		}
	case tflite.Mul:
		if n.Input(0) == n.Input(1) && isFloat(n.In(0)) {
			node.Kind = xnnpack.Square
		}
	case tflite.Pad:
		pads, _ := n.In(1).Ints() // before and after each axis
		node.Foldable = len(pads) == 8 && pads[0] == 0 && pads[1] == 0 && pads[6] == 0 && pads[7] == 0
	case tflite.Transpose:
		if swapsLastAxes(n) {
			node.Kind = xnnpack.SwapAxes
		}
	case maxPoolWithArgmax: // its options are its own, but its windows tile the image
		for axis := range node.Window {
			node.Window[axis] = n.In(0).Size(1+axis) / max(n.Out(0).Size(1+axis), 1)
		}
		node.Stride = node.Window
	}
	if n.Is(tflite.Conv2D, tflite.TransposeConv, tflite.FullyConnected, tflite.BatchMatMul) && isHybrid(n, 1) {
		x = t.step(xnnpack.Convert, x.Shape, x)
		x.Type, x.Dynamic = graph.Int8, true
	}
	node.Inputs[0] = x
	t.add(node)
}

func swapsLastAxes(n tflite.Node) bool {
	order, _ := n.In(1).Ints()
	last := len(order) - 1
	return last >= 1 && slices.IsSorted(order[:last]) && order[last] == int64(last-1)
}

// addAttention writes out softmax(Q·K + mask)·V, whose operands are [batch, length, heads, size].
func (t *translation) addAttention(n tflite.Node) {
	byHead := func(x tflite.Tensor) dim.Shape { return dim.Shape{x.Dim(0), x.Dim(2), x.Dim(1), x.Dim(3)} }
	q, k, v := n.In(0), n.In(1), n.In(2)
	scaled := t.step(xnnpack.Binary, q.Dims(), t.value(q))
	queries := t.step(xnnpack.Other, byHead(q), scaled)
	keys := t.step(xnnpack.Other, byHead(k), t.value(k))

	square := byHead(q).With(3, k.Dim(1))
	scores := t.step(xnnpack.BatchMatMul, square, queries, keys)
	t.nodes[len(t.nodes)-1].Transposed = true
	scores = t.step(xnnpack.Binary, square, scores, t.value(n.In(3)))
	scores = t.step(xnnpack.Softmax, square, scores)

	values := t.step(xnnpack.Other, byHead(v), t.value(v))
	mixed := t.step(xnnpack.BatchMatMul, byHead(q), scores, values)
	t.add(xnnpack.Node{Inputs: []*xnnpack.Value{mixed}, Outputs: t.list(n.Outputs)})
}
