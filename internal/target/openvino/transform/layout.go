package transform

import (
	"slices"
	"strconv"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// anyLayout holds the operators that keep the layout of their first variable input, as elementwise ones do.
var anyLayout = []graph.Op{
	op.MaxPool, op.AveragePool, op.GlobalAveragePool, op.GlobalMaxPool, op.Concat, op.Split, op.Slice, op.StridedSlice, op.Pad, op.Resize,
	op.Cast, op.LRN, op.DepthToSpace, op.SpaceToDepth, op.ShuffleChannels, op.InstanceNormalization, op.GroupNormalization,
	op.ReduceMean, op.ReduceSum, op.ReduceMax, op.ReduceMin,
}

// insertReorders adds the copies between layouts. The plugin's convolutions keep the channels
// last, most nodes around them follow, and the rest need the model's own order.
// A reorder is given as a plain copy, since only its memory matters here.
func insertReorders(u *Unit) error {
	l := layouts{u, map[*graph.Value]bool{}}
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		if pass.Is(n, op.Shape, op.Size) {
			return
		}
		last := l.wantsChannelsLast(n)
		nodes := append(l.reorderInputs(n, last), n)
		for i, v := range n.Outputs {
			if last && hasLayout(v) {
				if u.Use(v).Result {
					nodes = append(nodes, reorder(v, u.Detach(n, i, "channels-last", v.Type)))
				}
				l.channelsLast[n.Outputs[i]] = true
			}
		}
		if last && pass.Is(n, op.Concat, op.Split) {
			pass.SetAttr(n, "interleaved", int64(1))
		}
		if len(nodes) > 1 {
			u.Replace(n, nodes...)
		}
	})
	u.Rewrite(pass.Forwards, u.mergeReorder)
	return nil
}

// mergeReorder joins a reorder with a reshape and a transposition that turn an image into a sequence of tokens,
// or back. For the plugin the three then move no bytes; here they count as one copy.
func (u *Unit) mergeReorder(last *graph.Node) {
	reshape := u.Feeder(last.Input(0))
	if !pass.IsView(reshape) {
		return
	}
	first := u.Feeder(reshape.Input(0))
	if pass.Is(first, op.Reorder) && u.Transposes(last, 0, 2, 1) || u.Transposes(first, 0, 2, 1) && pass.Is(last, op.Reorder) {
		u.Fuse(graph.Node{Op: op.Reorder, Type: "Reorder"}, first, reshape, last)
	}
}

type layouts struct {
	*Unit
	channelsLast map[*graph.Value]bool
}

func (l layouts) wantsChannelsLast(n *graph.Node) bool {
	if pass.Is(n, op.Conv, op.ConvTranspose) {
		return graph.Attr(n, "layout", "") != "NHWC" // which the model's own order would already be
	}
	i := slices.IndexFunc(n.Inputs, hasLayout)
	if i < 0 || !l.channelsLast[n.Inputs[i]] || len(n.Outputs) == 0 || n.Outputs[0] == nil {
		return false
	}
	rank := len(n.Inputs[i].Shape)
	return len(n.Outputs[0].Shape) == rank && (elementwise(n) || pass.Is(n, anyLayout...) || normalisesPlanes(n) || pass.Is(n, op.Transpose) && rank > 3)
}

// normalisesPlanes reports whether n is an instance norm as OpenVINO spells it.
func normalisesPlanes(n *graph.Node) bool {
	if !pass.Is(n, op.MeanVarianceNormalization) || len(n.Parts) > 0 || n.Input(0) == nil {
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
		if hasLayout(v) && l.channelsLast[v] != last && l.Use(v).Alias == nil {
			copied := l.Like(v, "reordered"+strconv.Itoa(len(l.Made)), v.Type)
			nodes, l.Use(v).Alias, l.channelsLast[copied] = append(nodes, reorder(copied, v)), copied, last
		}
	}
	l.ResolveInputs(n)
	for _, made := range nodes {
		l.Use(made.Inputs[0]).Alias = nil // each reader has its own
	}
	return nodes
}

// hasLayout reports whether putting v's channels last would move any bytes.
func hasLayout(v *graph.Value) bool {
	return v != nil && !pass.IsConstant(v) && len(v.Shape) >= 3 && pass.LongAxes(v.Shape[1:2]) > 0 && pass.LongAxes(v.Shape[2:]) > 0
}

func reorder(to, from *graph.Value) *graph.Node {
	part := pass.Apply(op.Identity, nil, to, from)
	n := pass.Apply(op.Reorder, nil, to, from)
	n.Parts = []*graph.Node{part}
	return n
}
