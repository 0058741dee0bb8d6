package transform

import (
	"slices"
	"strconv"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// anyLayout holds the operators that keep the layout of their first variable input.
var anyLayout = []graph.Op{
	op.MaxPool, op.AveragePool, op.GlobalAveragePool, op.GlobalMaxPool,
	op.Concat, op.Split, op.Slice, op.StridedSlice, op.Pad, op.Resize, op.Cast,
	op.DepthToSpace, op.SpaceToDepth, op.ShuffleChannels,
	op.LRN, op.InstanceNormalization, op.GroupNormalization,
	op.ReduceMean, op.ReduceSum, op.ReduceMax, op.ReduceMin,
}

// attrInterleaved marks a Concat or Split that has the channels last, so that its pieces do not lie end to end.
const attrInterleaved = "interleaved"

// insertReorders adds the copies between layouts. The plugin's convolutions keep the channels
// last, most nodes around them follow, and the rest need the model's own order.
// A reorder is given as a plain copy, since only its memory matters here.
func insertReorders(u *Unit) error {
	l := layouts{Unit: u, channelsLast: map[*graph.Value]bool{}, reordered: map[*graph.Value]*graph.Value{}}
	u.Rewrite(pass.Forwards, l.node)
	u.Rewrite(pass.Forwards, u.mergeReorder)
	return nil
}

// layouts holds which of the two layouts each value has.
type layouts struct {
	*Unit
	channelsLast map[*graph.Value]bool
	reordered    map[*graph.Value]*graph.Value // a value's copy in the other layout, which its readers share
}

func (l layouts) node(n *graph.Node) {
	if pass.Is(n, op.Shape, op.Size) {
		return
	}
	last := l.wantsChannelsLast(n)
	nodes := append(l.reorderInputs(n, last), n)
	for i, v := range n.Outputs {
		if !last || !hasLayout(v) {
			continue
		}
		if l.Use(v).Result { // the caller gets the model's own order
			nodes = append(nodes, reorder(v, l.Detach(n, i, "channels-last", v.Type)))
		}
		l.channelsLast[n.Outputs[i]] = true
	}
	if last && pass.Is(n, op.Concat, op.Split) {
		pass.SetAttr(n, attrInterleaved, int64(1))
	}
	if len(nodes) > 1 {
		l.Replace(n, nodes...)
	}
}

func (l layouts) wantsChannelsLast(n *graph.Node) bool {
	if pass.Is(n, op.Conv, op.ConvTranspose) {
		return graph.Attr(n, "layout", "") != "NHWC" // which the model's own order would already be
	}
	leader := n.Input(slices.IndexFunc(n.Inputs, hasLayout))
	if elementwise(n) { // it spares the largest operand a copy
		leader = largest(slices.DeleteFunc(slices.Clone(n.Inputs), func(v *graph.Value) bool { return !hasLayout(v) }))
	}
	out := output(n, 0)
	if leader == nil || !l.channelsLast[leader] || out == nil || len(out.Shape) != len(leader.Shape) {
		return false
	}
	if n.Op == op.Transpose {
		return len(out.Shape) > 3
	}
	return elementwise(n) || pass.Is(n, anyLayout...) || normalisesPlanes(n)
}

// normalisesPlanes reports whether n is an instance norm as OpenVINO spells it.
func normalisesPlanes(n *graph.Node) bool {
	if n.Op != op.MeanVarianceNormalization || len(n.Parts) > 0 || n.Input(0) == nil {
		return false
	}
	axes := int64(len(graph.Attr[[]int64](n, "axes", nil)))
	if v := n.Input(1); v != nil {
		axes, _ = v.Shape.Elements().Const()
	}
	return axes > 1 && axes == int64(len(n.Input(0).Shape)-2)
}

// reorderInputs returns the copies that n needs and that no node before it did, and makes n read its copies.
func (l layouts) reorderInputs(n *graph.Node, last bool) (nodes []*graph.Node) {
	var replaced []*graph.Value
	for _, v := range n.Inputs {
		if !hasLayout(v) || l.channelsLast[v] == last || l.Use(v).Alias != nil {
			continue
		}
		copied := l.reordered[v]
		if copied == nil {
			copied = l.Like(v, "reordered"+strconv.Itoa(l.NumValues), v.Type)
			l.channelsLast[copied] = last
			nodes = append(nodes, reorder(copied, v))
		}
		if l.flat { // a copy in one body is out of the others' sight
			l.reordered[v] = copied
		}
		l.Use(v).Alias = copied
		replaced = append(replaced, v)
	}
	l.ResolveInputs(n)
	for _, v := range replaced {
		l.Use(v).Alias = nil // other readers may want it as it is
	}
	return nodes
}

// hasLayout reports whether putting v's channels last takes a copy.
// The plugin sees that it would move no bytes only if the shape is fixed.
func hasLayout(v *graph.Value) bool {
	if v == nil || pass.IsConstant(v) || len(v.Shape) < 3 {
		return false
	}
	return !v.Shape.Static() || v.Shape[1] != dim.One && pass.LongAxes(v.Shape[2:]) > 0
}

func reorder(to, from *graph.Value) *graph.Node {
	part := pass.Apply(op.Identity, nil, to, from)
	n := pass.Apply(op.Reorder, nil, to, from)
	n.Parts = []*graph.Node{part}
	return n
}

// mergeReorder joins a reorder with a transposition, and any reshape between them, that turn an image of fixed
// shape into a sequence of tokens, or back. For the plugin they then move no bytes.
func (u *Unit) mergeReorder(last *graph.Node) {
	if !pass.Is(last, op.Reorder, op.Transpose) || pass.Result(last) == nil || !last.Outputs[0].Shape.Static() {
		return
	}
	nodes := []*graph.Node{u.Feeder(last.Input(0)), last}
	if pass.IsView(nodes[0]) {
		nodes = slices.Insert(nodes, 0, u.Feeder(nodes[0].Inputs[0]))
	}
	first := nodes[0]
	toTokens := pass.Is(first, op.Reorder) && u.Transposes(last, 0, 2, 1)
	toImage := u.Transposes(first, 0, 2, 1) && last.Op == op.Reorder
	if toTokens || toImage {
		u.Fuse(graph.Node{Op: op.Reorder, Type: string(op.Reorder)}, nodes...)
	}
}

// movesNoBytes reports whether n is a reorder that was joined with the transposition that undoes it.
func movesNoBytes(n *graph.Node) bool { return n.Op == op.Reorder && len(n.Parts) > 1 }
