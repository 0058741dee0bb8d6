package pass

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// dropNoOps removes the nodes that change nothing, makes views of those that only change
// a shape, and joins views that follow one another.
func dropNoOps(u *Unit) error {
	u.rewrite(forwards, func(n *graph.Node) {
		u.dropUnreadOutput(n)
		in, out := n.Input(0), result(n)
		if in == nil || out == nil || constant(in) || in.Type != out.Type || !u.keepsBytes(n, in, out) {
			return
		}
		if before := u.feeder(in); view(before) && out.Shape.Static() && !constant(before.Input(0)) && before.Input(0).Type == in.Type {
			in = before.Input(0) // which leaves the view before unread
			*n = graph.Node{Name: n.Name, Op: "Reshape", Type: "Reshape", Inputs: []*graph.Value{in}, Outputs: n.Outputs}
		}
		if sameShape(in, out) && !u.uses[out.ID].output {
			u.uses[out.ID].alias = in
			u.replace(n)
		} else if !view(n) {
			u.fuse(graph.Node{Op: "Reshape", Type: "Reshape"}, n)
		}
	})
	return nil
}

// dropUnreadOutput removes the optional outputs that the plugin leaves out when nothing reads them.
// It has no pooling that rounds up as PyTorch does and gives no indices.
func (u *Unit) dropUnreadOutput(n *graph.Node) {
	if is(n, "Dropout", "LayerNormalization", "RMSNormalization", "ms.SkipLayerNormalization", "ms.SkipSimplifiedLayerNormalization") ||
		is(n, "MaxPool") && graph.Attr(n, "ceil_mode", int64(0)) == 0 {
		for i, v := range n.Outputs {
			if i > 0 && v != nil && u.uses[v.ID].count == 0 {
				n.Outputs[i] = nil
			}
		}
	}
}

// keepsBytes reports whether out has the very bytes of in, at all sizes.
func (u *Unit) keepsBytes(n *graph.Node, in, out *graph.Value) bool {
	switch n.Op {
	case "Cast", "CastLike":
		return true
	case "Concat":
		return len(n.Inputs) == 1
	case "Expand", "Tile", "Split":
		return in.Shape.Elements() == out.Shape.Elements()
	case "Slice":
		steps, known := u.ints(n, "steps", 4)
		return sameShape(in, out) && known && !slices.ContainsFunc(steps, func(step int64) bool { return step != 1 })
	case "Transpose":
		perm, known := u.ints(n, "perm", 1)
		return longAxes(in.Shape) <= 1 || known && keepsOrder(perm, in.Shape)
	}
	return view(n)
}

// keepsOrder reports whether a transposition moves only axes of length 1.
func keepsOrder(perm []int64, s dim.Shape) bool {
	outside := func(axis int64) bool { return axis < 0 || axis >= int64(len(s)) }
	if len(perm) != len(s) || slices.ContainsFunc(perm, outside) {
		return false
	}
	return slices.IsSorted(slices.DeleteFunc(slices.Clone(perm), func(axis int64) bool { return s[axis] == dim.One }))
}

// dropDeadNodes removes the nodes that no output and no state depends on.
func dropDeadNodes(u *Unit) error {
	sweep(u.Graph, make([]bool, u.NumValues))
	return nil
}

// sweep reports whether g touches state, in which case it must run whatever is read of it.
func sweep(g *graph.Graph, live []bool) (effects bool) {
	mark := func(values []*graph.Value) {
		for v := range present(values) {
			live[v.ID] = true
		}
	}
	mark(g.Outputs)
	for i, n := range slices.Backward(g.Nodes) {
		acts := len(n.Outputs) == 0 || is(n, graph.Call) || TouchesState(n)
		for _, b := range n.Bodies {
			acts = sweep(&b.Graph, live) || acts
		}
		if acts || slices.ContainsFunc(n.Outputs, func(v *graph.Value) bool { return v != nil && live[v.ID] }) {
			mark(n.Inputs)
			effects = effects || acts
		} else {
			g.Nodes[i] = nil
		}
	}
	g.Nodes = slices.DeleteFunc(g.Nodes, func(n *graph.Node) bool { return n == nil })
	return effects
}

// TouchesState reports whether n reads or assigns a variable.
func TouchesState(n *graph.Node) bool {
	return slices.ContainsFunc(parts(n), func(part *graph.Node) bool { return is(part, "ReadValue", "Assign") })
}
