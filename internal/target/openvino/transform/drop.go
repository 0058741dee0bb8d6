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
		dropEmptyPieces(n)
		dropNeutralOperand(n)
		in, out := n.Input(0), pass.Result(n)
		if in == nil || out == nil || pass.IsConstant(in) || in.Type != out.Type || !u.keepsBytes(n, in, out) {
			return
		}
		if n.ReadsValues && !out.Shape.Static() { // the plugin cannot tell that the computed shape is the same
			return
		}
		if viewed := u.viewedBy(in); viewed != nil && out.Shape.Static() {
			in = viewed // which leaves the view before unread
			*n = graph.Node{Name: n.Name, Op: op.Reshape, Type: string(op.Reshape), Outputs: n.Outputs}
			n.Inputs = []*graph.Value{in}
		}
		if pass.SameShape(in, out) && !u.Use(out).Output {
			u.Use(out).Alias = in
			u.Replace(n)
		} else if !pass.IsView(n) {
			u.Fuse(graph.Node{Op: op.Reshape, Type: string(op.Reshape)}, n)
		}
	})
	return nil
}

// viewedBy returns the activation of which v is a view for one reader, or nil.
func (u *Unit) viewedBy(v *graph.Value) *graph.Value {
	before := u.Feeder(v)
	if !pass.IsView(before) || pass.IsConstant(before.Inputs[0]) || before.Inputs[0].Type != v.Type {
		return nil
	}
	return before.Inputs[0]
}

// dropEmptyPieces removes from a concatenation the pieces that are empty at all sizes, such as a cache with no past.
func dropEmptyPieces(n *graph.Node) {
	empty := func(v *graph.Value) bool { return slices.Contains(v.Shape, dim.Zero) }
	if n.Op == op.Concat && len(n.Parts) == 0 && !empty(n.Outputs[0]) {
		n.Inputs = slices.DeleteFunc(n.Inputs, empty)
	}
}

// neutral holds the second operand with which each operator changes nothing.
var neutral = map[graph.Op]float64{op.Mul: 1, op.Div: 1, op.Add: 0, op.Sub: 0}

// dropNeutralOperand turns a product with the scalar 1, or the like, into an Identity.
func dropNeutralOperand(n *graph.Node) {
	want, ok := neutral[n.Op]
	if !ok || len(n.Parts) > 0 || !pass.SameShape(n.Inputs[0], n.Outputs[0]) {
		return
	}
	if x, ok := pass.Contents(n.Inputs[1], 1); ok && x.Len() == 1 && x.Float(0) == want {
		*n = graph.Node{Name: n.Name, Op: op.Identity, Type: n.Type, Inputs: n.Inputs[:1], Outputs: n.Outputs}
	}
}

// withOptionalOutputs holds the operators whose outputs after the first the plugin computes only if they are read.
var withOptionalOutputs = []graph.Op{
	op.Dropout, op.LayerNormalization, op.RMSNormalization,
	op.MSSkipLayerNormalization, op.MSSkipSimplifiedLayerNormalization,
}

// dropUnreadOutput removes the optional outputs that the plugin leaves out when nothing reads them.
// It has no pooling that rounds up as PyTorch does and gives no indices.
func (u *Unit) dropUnreadOutput(n *graph.Node) {
	roundsDown := n.Op == op.MaxPool && graph.Attr(n, "ceil_mode", int64(0)) == 0
	if !roundsDown && !pass.Is(n, withOptionalOutputs...) {
		return
	}
	for i, v := range n.Outputs {
		if i > 0 && v != nil && u.Use(v).Count == 0 {
			n.Outputs[i] = nil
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
		return pass.SameShape(in, out) && known && allOnes(steps)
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
	long := slices.DeleteFunc(slices.Clone(perm), func(axis int64) bool { return s[axis] == dim.One })
	return slices.IsSorted(long)
}
