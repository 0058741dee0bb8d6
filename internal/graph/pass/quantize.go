package pass

import (
	"slices"
	"strconv"

	"github.com/memstat/memstat/internal/graph"
)

// lowerQuantization keeps quantised activations in 8 bits. It moves each dequantisation
// down to the nodes that compute, and gives each of them a copy to fuse.
func lowerQuantization(u *Unit) error {
	dequantized := map[*graph.Value]*graph.Node{} // the node to repeat for each reader of a value
	u.rewrite(forwards, func(n *graph.Node) {
		in, out := n.Input(0), result(n)
		switch d := dequantized[in]; {
		case d != nil && out != nil && is(n, movers...) && perTensor(d) && !u.uses[out.ID].output:
			moved := u.like(out, "quantized", d.Inputs[0].Type)
			move := repeat(n, moved, d.Inputs[0])
			dequantized[out] = repeat(d, out, moved)
			u.replace(n, move, out.Producer)
			return
		case is(n, "DequantizeLinear") && out != nil && operand(n) == in:
			dequantized[out] = n
			return
		}
		var nodes []*graph.Node
		for i, v := range n.Inputs {
			if d := dequantized[v]; d != nil {
				n.Inputs[i] = u.like(v, "copy"+strconv.Itoa(len(u.Made)), v.Type)
				nodes = append(nodes, repeat(d, n.Inputs[i], d.Inputs[0]))
			}
		}
		if levels := graph.Attr(n, "levels", int64(0)); is(n, "FakeQuantize") && levels > 2 && levels <= 256 && len(n.Inputs) == 5 && out != nil && operand(n) == n.Inputs[0] {
			nodes = append(nodes, u.splitFakeQuantize(n, levels)...)
			dequantized[out] = out.Producer
			u.replace(n, nodes...)
		} else if nodes != nil {
			u.replace(n, append(nodes, n)...)
		}
	})
	if len(dequantized) == 0 {
		return nil
	}
	return dropDeadNodes(u)
}

// movers are the operators that only choose among their input's elements, whatever its scale.
var movers = []graph.Op{"MaxPool", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "DepthToSpace", "SpaceToDepth"}

func perTensor(n *graph.Node) bool {
	return !slices.ContainsFunc(n.Inputs[1:], func(v *graph.Value) bool { return v != nil && longAxes(v.Shape) > 0 })
}

// splitFakeQuantize returns two nodes that do n's work with the level's number between them.
func (u *Unit) splitFakeQuantize(n *graph.Node, levels int64) []*graph.Node {
	in, out := n.Inputs[0], n.Outputs[0]
	number := func(suffix string, value int64) *graph.Value {
		v := u.like(out, suffix, in.Type)
		v.Shape = nil
		x := blank(v)
		x.SetInt(0, value)
		store(v, x)
		return v
	}
	level, first, last := u.like(out, "quantized", graph.Uint8), number("first", 0), number("last", levels-1)
	quantize := repeat(n, level, in)
	dequantize := repeat(n, out, level)
	quantize.Inputs[3], quantize.Inputs[4] = first, last
	dequantize.Inputs[1], dequantize.Inputs[2] = first, last
	return []*graph.Node{quantize, dequantize}
}

func narrow(v *graph.Value) bool { return v != nil && v.Type.Bits() <= 8 && v.Type != graph.Bool }

func quantizes(n *graph.Node) bool {
	return is(n, "QuantizeLinear", "FakeQuantize") && narrow(result(n))
}

func dequantizes(n *graph.Node) bool {
	return is(n, "DequantizeLinear", "FakeQuantize") && narrow(n.Input(0))
}
