package transform

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// dropNoOps removes the nodes that change nothing, makes views of those that only change
// a shape, and joins views that follow one another.
func dropNoOps(u *Unit) error {
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		u.dropUnreadOutput(n)
		in, out := n.Input(0), pass.Result(n)
		if in == nil || out == nil || pass.IsConstant(in) || in.Type != out.Type || !u.keepsBytes(n, in, out) {
			return
		}
		if before := u.Feeder(in); pass.IsView(before) && out.Shape.Static() && !pass.IsConstant(before.Input(0)) && before.Input(0).Type == in.Type {
			in = before.Input(0) // which leaves the view before unread
			*n = graph.Node{Name: n.Name, Op: op.Reshape, Type: "Reshape", Inputs: []*graph.Value{in}, Outputs: n.Outputs}
		}
		if pass.SameShape(in, out) && !u.Use(out).Output {
			u.Use(out).Alias = in
			u.Replace(n)
		} else if !pass.IsView(n) {
			u.Fuse(graph.Node{Op: op.Reshape, Type: "Reshape"}, n)
		}
	})
	return nil
}

// dropUnreadOutput removes the optional outputs that the plugin leaves out when nothing reads them.
// It has no pooling that rounds up as PyTorch does and gives no indices.
func (u *Unit) dropUnreadOutput(n *graph.Node) {
	if pass.Is(n, op.Dropout, op.LayerNormalization, op.RMSNormalization, op.MSSkipLayerNormalization, op.MSSkipSimplifiedLayerNormalization) ||
		pass.Is(n, op.MaxPool) && graph.Attr(n, "ceil_mode", int64(0)) == 0 {
		for i, v := range n.Outputs {
			if i > 0 && v != nil && u.Use(v).Count == 0 {
				n.Outputs[i] = nil
			}
		}
	}
}

// keepsBytes reports whether out has the very bytes of in, at all sizes.
func (u *Unit) keepsBytes(n *graph.Node, in, out *graph.Value) bool {
	switch n.Op {
	case op.Cast, op.CastLike:
		return true
	case op.Concat:
		return len(n.Inputs) == 1
	case op.Expand, op.Tile, op.Split:
		return in.Shape.Elements() == out.Shape.Elements()
	case op.Slice:
		steps, known := u.Ints(n, "steps", 4)
		return pass.SameShape(in, out) && known && !slices.ContainsFunc(steps, func(step int64) bool { return step != 1 })
	case op.Transpose:
		perm, known := u.Ints(n, "perm", 1)
		return pass.LongAxes(in.Shape) <= 1 || known && keepsOrder(perm, in.Shape)
	}
	return pass.IsView(n)
}

// keepsOrder reports whether a transposition moves only axes of length 1.
func keepsOrder(perm []int64, s dim.Shape) bool {
	outside := func(axis int64) bool { return axis < 0 || axis >= int64(len(s)) }
	if len(perm) != len(s) || slices.ContainsFunc(perm, outside) {
		return false
	}
	return slices.IsSorted(slices.DeleteFunc(slices.Clone(perm), func(axis int64) bool { return s[axis] == dim.One }))
}
