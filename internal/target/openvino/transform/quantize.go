package transform

import (
	"slices"
	"strconv"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// lowerQuantization keeps quantised activations in 8 bits. It moves each dequantisation
// down to the nodes that compute, and gives each of them a copy to fuse.
func lowerQuantization(u *Unit) error {
	dequantized := map[*graph.Value]*graph.Node{} // the node to repeat for each reader of a value
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		in, out := n.Input(0), pass.Result(n)
		switch d := dequantized[in]; {
		case d != nil && out != nil && pass.Is(n, movers...) && perTensor(d) && !u.Use(out).Output:
			moved := u.Like(out, "quantized", d.Inputs[0].Type)
			move := pass.Repeat(n, moved, d.Inputs[0])
			dequantized[out] = pass.Repeat(d, out, moved)
			u.Replace(n, move, out.Producer)
			return
		case pass.Is(n, op.DequantizeLinear) && out != nil && pass.Operand(n) == in:
			dequantized[out] = n
			return
		}
		var nodes []*graph.Node
		for i, v := range n.Inputs {
			if d := dequantized[v]; d != nil {
				n.Inputs[i] = u.Like(v, "copy"+strconv.Itoa(len(u.Made)), v.Type)
				nodes = append(nodes, pass.Repeat(d, n.Inputs[i], d.Inputs[0]))
			}
		}
		if fitsAByte(n) {
			nodes = append(nodes, u.splitFakeQuantize(n)...)
			dequantized[out] = out.Producer
			u.Replace(n, nodes...)
		} else if nodes != nil {
			u.Replace(n, append(nodes, n)...)
		}
	})
	if len(dequantized) == 0 {
		return nil
	}
	return u.DropDeadNodes()
}

// movers are the operators that only choose among their input's elements, whatever its scale.
var movers = []graph.Op{
	op.Reshape, op.Flatten, op.Squeeze, op.Unsqueeze,
	op.MaxPool, op.Transpose, op.Slice, op.DepthToSpace, op.SpaceToDepth,
}

// perTensor reports whether a dequantisation has one scale for all elements.
func perTensor(n *graph.Node) bool { return constantAxes(n) == 0 }

// fitsAByte reports whether n is a FakeQuantize of an activation, by constants, to levels that 8 bits can number.
func fitsAByte(n *graph.Node) bool {
	if n.Op != op.FakeQuantize || len(n.Inputs) != 5 || pass.Result(n) == nil || pass.Operand(n) != n.Inputs[0] {
		return false
	}
	levels := graph.Attr(n, "levels", int64(0))
	return levels > 2 && levels <= 256
}

// splitFakeQuantize returns two nodes that do n's work with the level's number between them.
func (u *Unit) splitFakeQuantize(n *graph.Node) []*graph.Node {
	in, out := n.Inputs[0], n.Outputs[0]
	b := u.build(n)
	first := b.Number(in.Type, 0, 0)
	last := b.Number(in.Type, 0, graph.Attr(n, "levels", int64(0))-1)
	level := u.Like(out, "quantized", graph.Uint8)

	quantize := pass.Repeat(n, level, in)
	quantize.Inputs[3], quantize.Inputs[4] = first, last // its output range
	dequantize := pass.Repeat(n, out, level)
	dequantize.Inputs[1], dequantize.Inputs[2] = first, last // its input range
	return []*graph.Node{quantize, dequantize}
}

// QuantizesActivations reports whether g does, so that the plugin runs its passes for low precision.
func QuantizesActivations(g *graph.Graph) bool {
	for n := range g.AllNodes() {
		if !n.Constant() && slices.ContainsFunc(pass.Parts(n), quantizes) {
			return true
		}
	}
	return false
}

func narrow(v *graph.Value) bool { return v != nil && v.Type.Bits() <= 8 && v.Type != graph.Bool }

func quantizes(n *graph.Node) bool {
	return pass.Is(n, op.QuantizeLinear, op.FakeQuantize) && narrow(pass.Result(n))
}

func dequantizes(n *graph.Node) bool {
	return pass.Is(n, op.DequantizeLinear, op.FakeQuantize) && narrow(n.Input(0))
}
