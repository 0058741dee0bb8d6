package transform

import (
	"cmp"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// permutationOf returns the order of axes of a Transpose, or nil if n is none or its order is not known.
func (u *Unit) permutationOf(n *graph.Node) []int64 {
	if !pass.Is(n, op.Transpose) || pass.Result(n) == nil || len(n.Parts) > 0 {
		return nil
	}
	perm, _ := u.Ints(n, "perm", 1)
	for i, axis := range slices.Sorted(slices.Values(perm)) {
		if axis != int64(i) {
			return nil
		}
	}
	if len(perm) != len(n.Inputs[0].Shape) {
		return nil
	}
	return perm
}

// joinTransposes makes one of two transpositions in a row, lets a matrix
// product swap its operands' last axes itself, and takes shapes from before a transposition.
func joinTransposes(u *Unit) error {
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		switch n.Op {
		case op.MatMul:
			if !pass.IsConstant(n.Inputs[1]) { // the kernel for a product with weights cannot
				u.absorbTranspose(n, 0, "transA")
			}
			u.absorbTranspose(n, 1, "transB")
		case op.Shape:
			u.shapeBeforeTranspose(n)
		case op.Transpose:
			u.joinWithTransposeBefore(n)
		}
	})
	return nil
}

func (u *Unit) joinWithTransposeBefore(n *graph.Node) {
	second := u.permutationOf(n)
	before := u.Feeder(n.Inputs[0])
	first := u.permutationOf(before)
	if second == nil || len(first) != len(second) {
		return
	}
	n.Inputs = []*graph.Value{before.Inputs[0]}
	n.Attrs = graph.Attrs{"perm": pass.Compose(first, second)}
}

// shapeBeforeTranspose takes the shape of a transposed tensor from the tensor before, in another order.
func (u *Unit) shapeBeforeTranspose(n *graph.Node) {
	before := pass.Producer(n.Input(0))
	perm := u.permutationOf(before)
	out := pass.Result(n)
	if perm == nil || out == nil {
		return
	}
	u.Use(n.Inputs[0]).Count--
	u.Use(before.Inputs[0]).Count++

	b := u.build(n)
	shape := b.ShapeOf(before.Inputs[0])
	shape.Type = out.Type
	b.Into(out, op.Gather, nil, shape, b.List(reported(n, perm)))
	b.Commit()
}

func (u *Unit) absorbTranspose(n *graph.Node, input int, attribute string) {
	before := pass.Producer(n.Inputs[input])
	perm := u.permutationOf(before)
	rank := len(perm)
	swapsLastTwo := rank >= 2 && perm[rank-1] == int64(rank-2) && perm[rank-2] == int64(rank-1)
	if !swapsLastTwo || !slices.IsSorted(perm[:rank-2]) {
		return
	}
	n.Inputs[input] = before.Inputs[0]
	u.Use(before.Inputs[0]).Count++
	pass.SetAttr(n, attribute, 1-graph.Attr(n, attribute, int64(0)))
}

// scaleKeys moves the scaling of attention's scores to its keys,
// and gives these the buffer that they are transposed to.
func scaleKeys(u *Unit) error {
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		switch {
		case pass.Is(n, op.Mul, op.Div):
			u.scaleBeforeProduct(n)
		case pass.Is(n, op.ScaledDotProductAttention, op.Attention, op.MSMultiHeadAttention) && len(n.Parts) == 0:
			u.prepareKeys(n)
		}
	})
	return nil
}

// scaleBeforeProduct turns (a·b)·scalar into a·(b·scalar), where b is no constant.
func (u *Unit) scaleBeforeProduct(scale *graph.Node) {
	product := u.Feeder(pass.Operand(scale))
	if !pass.Is(product, op.MatMul) || len(product.Parts) > 0 || !isHoistable(scale) {
		return
	}
	left, right, scores := product.Inputs[0], product.Inputs[1], product.Outputs[0]
	dividesByScores := scale.Op == op.Div && scale.Inputs[0] != scores
	if pass.IsConstant(right) || dividesByScores || !right.Type.IsFloat() || !canTake(scale, right) {
		return
	}
	b := u.build(scale)
	scaled := b.applyTo(scale, right)
	b.Shaped(scores.Shape, op.MatMul, product.Attrs, left, scaled)
	b.FinishAs(scale.Outputs[0])
	u.Replace(product)
	b.Commit()
}

// prepareKeys adds the nodes that come before the plugin's attention kernel when an attention
// operator is taken apart. The operator still scales and transposes for itself, so they change no number.
func (u *Unit) prepareKeys(n *graph.Node) {
	keys := n.Input(1)
	if output(n, 0) == nil || keys == nil || pass.IsConstant(keys) || !keys.Type.IsFloat() {
		return
	}
	b := u.build(n)
	prepared := b.Alike(op.Mul, nil, keys, b.Number(keys.Type, 0, 1))
	if !pass.Is(u.Feeder(keys), op.Transpose) { // which would be joined with this one
		prepared = b.copy(prepared)
	}
	n.Inputs[1] = prepared
	u.Replace(n, append(b.Nodes, n)...)
}

// hoistElementwise moves a function of one value above the nodes that only rearrange that value,
// where a convolution or a matrix product may be able to apply it.
func hoistElementwise(u *Unit) error {
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		if !isHoistable(n) {
			return
		}
		var movers []*graph.Node
		top := pass.Operand(n)
		for len(movers) < maxPattern {
			mover := pass.Producer(top)
			if !rearranges(mover) {
				break
			}
			if u.Feeder(top) == nil || !canTake(n, mover.Inputs[0]) { // it moves all the way, or not at all
				return
			}
			movers = append(movers, mover)
			top = mover.Inputs[0]
		}
		if movers == nil {
			return
		}

		b := u.build(n)
		v := b.applyTo(n, top)
		for _, mover := range slices.Backward(movers) {
			moved := b.Value("moved", v.Type, mover.Outputs[0].Shape)
			u.Use(v).Count = 1
			if len(mover.Parts) > 0 { // a view that stands for a node which moved no bytes
				b.Into(moved, op.Reshape, nil, v)
			} else {
				b.Nodes = append(b.Nodes, pass.Repeat(mover, moved, v))
			}
			u.Replace(mover)
			v = moved
		}
		b.FinishAs(n.Outputs[0])
		b.Commit()
	})
	return nil
}

// isHoistable reports whether n is a function of one value and of scalars, which keeps the type and shape.
func isHoistable(n *graph.Node) bool {
	if !scalarFunction(n) || pass.Is(n, op.FakeQuantize, op.BatchNormalization, op.PRelu) {
		return false
	}
	in, out := pass.Operand(n), n.Outputs[0]
	return in != nil && in.Type == out.Type && pass.SameShape(in, out)
}

// canTake reports whether n would keep v's shape too: none of its scalars has more axes.
func canTake(n *graph.Node, v *graph.Value) bool {
	adds := func(in *graph.Value) bool { return pass.IsConstant(in) && len(in.Shape) > len(v.Shape) }
	return !slices.ContainsFunc(n.Inputs, adds)
}

// rearranges reports whether n only reorders or repeats the elements of an activation.
func rearranges(n *graph.Node) bool {
	if !pass.IsView(n) && !pass.Is(n, op.Transpose, op.Expand, op.DepthToSpace, op.ShuffleChannels) {
		return false
	}
	in := n.Input(0)
	if in == nil || pass.IsConstant(in) || in.Type != n.Outputs[0].Type {
		return false
	}
	return len(n.Parts) == 0 || pass.IsView(n)
}

// applyTo adds a node that does to v what n does to its operand, and returns the result.
func (b *builder) applyTo(n *graph.Node, v *graph.Value) *graph.Value {
	renamed := map[*graph.Value]*graph.Value{pass.Operand(n): v}
	again := func(old *graph.Node, out *graph.Value) *graph.Node {
		made := *old
		made.Inputs = slices.Clone(old.Inputs)
		for i, in := range made.Inputs {
			made.Inputs[i] = cmp.Or(renamed[in], in)
		}
		made.Outputs = []*graph.Value{out}
		out.Producer = &made
		return &made
	}

	var parts []*graph.Node
	var out *graph.Value
	for _, part := range pass.Parts(n) {
		old := part.Outputs[0]
		out = b.Value("early", old.Type, v.Shape)
		parts = append(parts, again(part, out))
		renamed[old] = out
	}
	made := parts[0]
	if len(n.Parts) > 0 {
		made = again(n, out)
		made.Parts = parts
	}
	b.Nodes = append(b.Nodes, made)
	return out
}
