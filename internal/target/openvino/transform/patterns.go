package transform

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// A pattern is matched by its form alone. A fused node computes its parts whatever
// their constants, so a loose match can misjudge the plugin but never change a result.

// maxPattern bounds the nodes that a search for a pattern follows.
const maxPattern = 12

// A nodeTest says whether a search goes on through a node.
type nodeTest func(*graph.Node) bool

// fuseNorms finds x / sqrt(mean(x²) + ε).
// It is a layer norm if x is centred, and else an RMS norm, which takes its gain along.
func fuseNorms(u *Unit) error {
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		if !pass.Is(n, op.Div, op.Mul) || len(n.Inputs) != 2 || pass.Result(n) == nil {
			return
		}
		for _, x := range n.Inputs {
			nodes, variance := u.Upstream(pass.Other(n, x), maxPattern, elementwise)
			mean := u.Feeder(variance)
			if !pass.Is(mean, op.ReduceMean) {
				continue
			}
			if square := u.Feeder(mean.Input(0)); pass.Is(square, op.Pow, op.Mul) && pass.Operand(square) == x {
				u.fuseNorm(u.InOrder(append(nodes, n, mean, square)), x)
				return
			}
		}
	})
	return nil
}

func (u *Unit) fuseNorm(nodes []*graph.Node, x *graph.Value) {
	if centring := u.centring(x); centring != nil {
		as := graph.Node{Op: op.MeanVarianceNormalization, Type: "MVN"}
		if u.Fuse(as, append(centring, nodes...)...) != nil {
			return
		}
	}
	gain := u.Reader(nodes[len(nodes)-1])
	if pass.Is(gain, op.Mul) && pass.Operand(gain) != nil && pass.Result(gain) != nil {
		nodes = append(nodes, gain)
	}
	u.Fuse(graph.Node{Op: op.RMSNormalization, Type: "RMS"}, nodes...)
}

// centring returns the two nodes that make x by taking a mean from a tensor, if the plugin's norm can take them in.
func (u *Unit) centring(x *graph.Value) []*graph.Node {
	centre := pass.Producer(x)
	if !pass.Is(centre, op.Sub) {
		return nil
	}
	mean := u.Feeder(centre.Input(1))
	if !pass.Is(mean, op.ReduceMean) || mean.Input(0) != centre.Input(0) {
		return nil
	}
	if axes, _ := u.Ints(mean, "axes", 1); len(axes) > 0 && len(x.Shape)-len(axes) > maxKeptAxes {
		return nil
	}
	return []*graph.Node{mean, centre}
}

// fuseActivations finds the functions of one value that exporters spell out, such as GELU, Swish and Mish:
// elementwise nodes with scalar constants that fan out from the value and meet again in a product.
func fuseActivations(u *Unit) error {
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		if n.Op == op.Mul && scalarFunction(n) && pass.Operand(n) == nil {
			u.fuseAsElementwise(u.functionEndingIn(n))
		}
	})
	return nil
}

// functionEndingIn returns, in order, the nodes that lead to n from the one value that they all depend on, or nil.
func (u *Unit) functionEndingIn(n *graph.Node) []*graph.Node {
	var nodes []*graph.Node
	open := []*graph.Value{pass.Result(n)} // what the nodes so far read
	for len(nodes) < maxPattern {
		latest := slices.MaxFunc(open, func(a, b *graph.Value) int { return u.Use(a).At - u.Use(b).At })
		next := pass.Producer(latest)
		if !scalarFunction(next) {
			return nil
		}
		nodes = append(nodes, next)
		open = slices.DeleteFunc(open, func(v *graph.Value) bool { return v == latest })
		for v := range pass.Present(next.Inputs) {
			if !pass.IsConstant(v) && !slices.Contains(open, v) {
				open = append(open, v)
			}
		}
		if len(open) <= 1 {
			return u.InOrder(nodes)
		}
	}
	return nil
}

// scalarFunction reports whether n is elementwise, and its constants are scalars.
func scalarFunction(n *graph.Node) bool { return elementwise(n) && constantAxes(n) == 0 }

// fuseRoPE finds the rotary embedding x·cos + concat(-x₂, x₁)·sin, with the transposition that makes x.
func fuseRoPE(u *Unit) error {
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		if !pass.Is(n, op.Add) || pass.Result(n) == nil {
			return
		}
		a, b := u.Feeder(n.Input(0)), u.Feeder(n.Input(1))
		if !pass.Is(a, op.Mul) || !pass.Is(b, op.Mul) {
			return
		}
		for _, v := range slices.Concat(a.Inputs, b.Inputs) {
			nodes, x := u.rotation(v)
			if x == nil || !slices.Contains(a.Inputs, x) && !slices.Contains(b.Inputs, x) {
				continue
			}
			u.fuseRotation(u.InOrder(append(nodes, a, b, n)), x)
			return
		}
	})
	return nil
}

// fuseRotation fuses the nodes that rotate x, with the transposition that makes x if nothing else needs that.
func (u *Unit) fuseRotation(nodes []*graph.Node, x *graph.Value) {
	as := graph.Node{Op: op.RotaryEmbedding, Type: "RoPE"}
	if partial := u.withUnrotatedRest(nodes, x); partial != nil && u.Fuse(as, partial...) != nil {
		return
	}
	if t := pass.Producer(x); pass.Is(t, op.Transpose) {
		if u.Fuse(as, append([]*graph.Node{t}, nodes...)...) != nil {
			return
		}
	}
	u.Fuse(as, nodes...)
}

// withUnrotatedRest adds to the nodes that rotate x those that cut it from a head, and that join the rest of the
// head to the result. It returns nil if x is no such part.
func (u *Unit) withUnrotatedRest(nodes []*graph.Node, x *graph.Value) []*graph.Node {
	first := pass.Producer(x)
	join := u.Reader(nodes[len(nodes)-1])
	if !pass.Is(first, op.Slice, op.StridedSlice) || !pass.Is(join, op.Concat) || len(join.Inputs) != 2 {
		return nil
	}
	rest := u.Feeder(join.Inputs[1])
	if !pass.Is(rest, op.Slice, op.StridedSlice) || rest.Inputs[0] != first.Inputs[0] {
		return nil
	}
	return slices.Concat([]*graph.Node{first}, nodes, []*graph.Node{rest, join})
}

// rotation matches v = concat(-x₂, x₁), and returns its nodes and x.
func (u *Unit) rotation(v *graph.Value) (nodes []*graph.Node, x *graph.Value) {
	concat := u.Feeder(v)
	if !pass.Is(concat, op.Concat) || len(concat.Inputs) != 2 {
		return nil, nil
	}
	nodes = append(nodes, concat)
	for _, half := range concat.Inputs {
		scaling, half := u.Upstream(half, maxPattern, elementwise)
		nodes = append(nodes, scaling...)
		cut := half.Producer
		isCut := half.Kind == graph.Activation && pass.Is(cut, op.Slice, op.StridedSlice, op.Split)
		if !isCut || x != nil && x != cut.Input(0) {
			return nil, nil
		}
		nodes = append(nodes, cut)
		x = cut.Input(0)
	}
	return nodes, x
}
