package pass

import (
	"slices"
	"strconv"

	"github.com/memstat/memstat/internal/graph"
)

// anyLayout holds the operators that keep the layout of their first variable input, as elementwise ones do.
var anyLayout = []graph.Op{
	"MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool", "Concat", "Split", "Slice", "StridedSlice", "Pad", "Resize",
	"Cast", "LRN", "DepthToSpace", "SpaceToDepth", "ShuffleChannels", "InstanceNormalization", "GroupNormalization",
	"ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin",
}

// insertReorders adds the copies between layouts. The plugin's convolutions keep the channels
// last, most nodes around them follow, and the rest need the model's own order.
// A reorder is given as a plain copy, since only its memory matters here.
func insertReorders(u *Unit) error {
	l := layouts{u, map[*graph.Value]bool{}}
	u.rewrite(forwards, func(n *graph.Node) {
		if is(n, "Shape", "Size") {
			return
		}
		last := l.wantsChannelsLast(n)
		nodes := append(l.reorderInputs(n, last), n)
		for i, v := range n.Outputs {
			if last && hasLayout(v) {
				if u.uses[v.ID].result {
					nodes = append(nodes, reorder(v, u.detach(n, i, "channels-last", v.Type)))
				}
				l.channelsLast[n.Outputs[i]] = true
			}
		}
		if last && is(n, "Concat", "Split") {
			setAttr(n, "interleaved", int64(1))
		}
		if len(nodes) > 1 {
			u.replace(n, nodes...)
		}
	})
	u.rewrite(forwards, u.mergeReorder)
	return nil
}

// mergeReorder joins a reorder with a reshape and a transposition that turn an image into a sequence of tokens,
// or back. For the plugin the three then move no bytes; here they count as one copy.
func (u *Unit) mergeReorder(last *graph.Node) {
	reshape := u.feeder(last.Input(0))
	if !view(reshape) {
		return
	}
	first := u.feeder(reshape.Input(0))
	if is(first, "Reorder") && u.transposes(last, 0, 2, 1) || u.transposes(first, 0, 2, 1) && is(last, "Reorder") {
		u.fuse(graph.Node{Op: "Reorder", Type: "Reorder"}, first, reshape, last)
	}
}

type layouts struct {
	*Unit
	channelsLast map[*graph.Value]bool
}

func (l layouts) wantsChannelsLast(n *graph.Node) bool {
	if is(n, "Conv", "ConvTranspose") {
		return graph.Attr(n, "layout", "") != "NHWC" // which the model's own order would already be
	}
	i := slices.IndexFunc(n.Inputs, hasLayout)
	if i < 0 || !l.channelsLast[n.Inputs[i]] || len(n.Outputs) == 0 || n.Outputs[0] == nil {
		return false
	}
	rank := len(n.Inputs[i].Shape)
	return len(n.Outputs[0].Shape) == rank && (elementwise(n) || is(n, anyLayout...) || normalisesPlanes(n) || is(n, "Transpose") && rank > 3)
}

// normalisesPlanes reports whether n is an instance norm as OpenVINO spells it.
func normalisesPlanes(n *graph.Node) bool {
	if !is(n, "MeanVarianceNormalization") || len(n.Parts) > 0 || n.Input(0) == nil {
		return false
	}
	axes := int64(len(graph.Attr[[]int64](n, "axes", nil)))
	if v := n.Input(1); v != nil {
		axes, _ = v.Shape.Elements().Const()
	}
	return axes > 1 && axes == int64(len(n.Input(0).Shape)-2)
}

// reorderInputs returns the copies that n needs, and makes n read them.
func (l layouts) reorderInputs(n *graph.Node, last bool) (nodes []*graph.Node) {
	for _, v := range n.Inputs {
		if hasLayout(v) && l.channelsLast[v] != last && l.uses[v.ID].alias == nil {
			copied := l.like(v, "reordered"+strconv.Itoa(len(l.Made)), v.Type)
			nodes, l.uses[v.ID].alias, l.channelsLast[copied] = append(nodes, reorder(copied, v)), copied, last
		}
	}
	l.resolveInputs(n)
	for _, made := range nodes {
		l.uses[made.Inputs[0].ID].alias = nil // each reader has its own
	}
	return nodes
}

// hasLayout reports whether putting v's channels last would move any bytes.
func hasLayout(v *graph.Value) bool {
	return v != nil && !constant(v) && len(v.Shape) >= 3 && longAxes(v.Shape[1:2]) > 0 && longAxes(v.Shape[2:]) > 0
}

func reorder(to, from *graph.Value) *graph.Node {
	part := apply("Identity", nil, to, from)
	n := apply("Reorder", nil, to, from)
	n.Parts = []*graph.Node{part}
	return n
}
