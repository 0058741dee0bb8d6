package pass

import (
	"slices"
	"strconv"

	"github.com/memstat/memstat/internal/graph"
)

// anyLayout holds the operators that keep the layout of their first variable input, as elementwise ones do.
var anyLayout = []graph.Op{
	"MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool", "Concat", "Split", "Slice", "StridedSlice", "Pad", "Resize",
	"Transpose", "Cast", "LRN", "DepthToSpace", "SpaceToDepth", "ShuffleChannels", "InstanceNormalization", "GroupNormalization",
	"ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin",
}

// insertReorders adds the copies between layouts. The plugin's convolutions keep the channels
// last, most nodes around them follow, and the rest need the model's own order.
// A reorder is given as a plain copy, since only its memory matters here.
func insertReorders(u *Unit) error {
	channelsLast := map[*graph.Value]bool{}
	copies := 0
	u.rewrite(forwards, func(n *graph.Node) {
		last := is(n, "Conv", "ConvTranspose")
		if !last && len(channelsLast) == 0 || is(n, "Shape", "Size") {
			return
		}
		if i := slices.IndexFunc(n.Inputs, hasLayout); !last && i >= 0 && channelsLast[n.Inputs[i]] {
			last = (elementwise(n) || is(n, anyLayout...)) && len(n.Outputs) > 0 && n.Outputs[0] != nil && len(n.Outputs[0].Shape) == len(n.Inputs[i].Shape)
		}
		var nodes []*graph.Node
		for _, v := range n.Inputs {
			if hasLayout(v) && channelsLast[v] != last {
				copies++
				nodes = append(nodes, reorder(u.like(v, "reordered"+strconv.Itoa(copies), v.Type), v))
				substitute(n, v, result(nodes[len(nodes)-1]))
				channelsLast[result(nodes[len(nodes)-1])] = last
			}
		}
		nodes = append(nodes, n)
		for _, v := range n.Outputs {
			if last && hasLayout(v) {
				if u.uses[v.ID].result {
					inner := u.detach(n, v, "channels-last", v.Type)
					nodes, v = append(nodes, reorder(v, inner)), inner
				}
				channelsLast[v] = true
			}
		}
		if last && is(n, "Concat", "Split") {
			setAttr(n, "interleaved", int64(1))
		}
		if len(nodes) > 1 {
			u.replace(n, nodes...)
		}
	})
	return nil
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

// substitute makes n read another value in place of old.
func substitute(n *graph.Node, old, with *graph.Value) {
	for _, reader := range append([]*graph.Node{n}, n.Parts...) {
		for i, v := range reader.Inputs {
			if v == old {
				reader.Inputs[i] = with
			}
		}
	}
}
