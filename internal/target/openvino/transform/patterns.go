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

// upstream follows v back through nodes that accept allows, that feed nothing else and that have one
// variable input. It appends them to nodes, and returns the value at which it stopped.
func (u *Unit) upstream(nodes []*graph.Node, v *graph.Value, accept func(*graph.Node) bool) ([]*graph.Node, *graph.Value) {
	for range maxPattern {
		n := u.Feeder(v)
		if n == nil || !accept(n) || pass.Operand(n) == nil {
			break
		}
		nodes, v = append(nodes, n), pass.Operand(n)
	}
	return nodes, v
}

// fuseNorms finds x / sqrt(mean(x²) + ε). It is a layer norm if x is centred, and else an RMS norm, which takes its gain along.
func fuseNorms(u *Unit) error {
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		if !pass.Is(n, op.Div, op.Mul) || len(n.Inputs) != 2 || pass.Result(n) == nil {
			return
		}
		for _, x := range n.Inputs {
			nodes, variance := u.upstream([]*graph.Node{n}, pass.Other(n, x), elementwise)
			mean := u.Feeder(variance)
			if !pass.Is(mean, op.ReduceMean) {
				continue
			}
			if square := u.Feeder(mean.Input(0)); pass.Is(square, op.Pow, op.Mul) && pass.Operand(square) == x {
				u.fuseNorm(u.InOrder(append(nodes, mean, square)), x)
				return
			}
		}
	})
	return nil
}

func (u *Unit) fuseNorm(nodes []*graph.Node, x *graph.Value) {
	if centre := pass.Producer(x); pass.Is(centre, op.Sub) {
		mean := u.Feeder(centre.Input(1))
		as := graph.Node{Op: op.MeanVarianceNormalization, Type: "MVN"}
		if pass.Is(mean, op.ReduceMean) && mean.Input(0) == centre.Input(0) && u.Fuse(as, append([]*graph.Node{mean, centre}, nodes...)...) != nil {
			return
		}
	}
	if gain := u.Reader(nodes[len(nodes)-1]); pass.Is(gain, op.Mul) && pass.Operand(gain) != nil && pass.Result(gain) != nil {
		nodes = append(nodes, gain)
	}
	u.Fuse(graph.Node{Op: op.RMSNormalization, Type: "RMS"}, nodes...)
}

// fuseActivations finds the functions of one value that exporters spell out, such as GELU, Swish and Mish:
// elementwise nodes with scalar constants that fan out from the value and meet again in a product.
func fuseActivations(u *Unit) error {
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		if !pass.Is(n, op.Mul) || !scalarFunction(n) || pass.Operand(n) != nil {
			return
		}
		var nodes []*graph.Node
		for open := []*graph.Value{pass.Result(n)}; len(nodes) < maxPattern; {
			latest := slices.MaxFunc(open, func(a, b *graph.Value) int { return u.Use(a).At - u.Use(b).At })
			next := pass.Producer(latest)
			if !scalarFunction(next) {
				return
			}
			nodes, open = append(nodes, next), slices.DeleteFunc(open, func(v *graph.Value) bool { return v == latest })
			for v := range pass.Present(next.Inputs) {
				if !pass.IsConstant(v) && !slices.Contains(open, v) {
					open = append(open, v)
				}
			}
			if len(open) <= 1 {
				u.Fuse(graph.Node{Op: op.Elementwise, Type: "Eltwise"}, u.InOrder(nodes)...)
				return
			}
		}
	})
	return nil
}

func scalarFunction(n *graph.Node) bool {
	return elementwise(n) && !slices.ContainsFunc(n.Inputs, func(v *graph.Value) bool { return pass.IsConstant(v) && pass.LongAxes(v.Shape) > 0 })
}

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
			as, nodes := graph.Node{Op: op.RotaryEmbedding, Type: "RoPE"}, u.InOrder(append(nodes, a, b, n))
			if t := pass.Producer(x); !pass.Is(t, op.Transpose) || u.Fuse(as, append([]*graph.Node{t}, nodes...)...) == nil {
				u.Fuse(as, nodes...)
			}
			return
		}
	})
	return nil
}

// rotation matches v = concat(-x₂, x₁), and returns its nodes and x.
func (u *Unit) rotation(v *graph.Value) (nodes []*graph.Node, x *graph.Value) {
	concat := u.Feeder(v)
	if !pass.Is(concat, op.Concat) || len(concat.Inputs) != 2 {
		return nil, nil
	}
	nodes = append(nodes, concat)
	for _, half := range concat.Inputs {
		nodes, half = u.upstream(nodes, half, elementwise)
		cut := half.Producer
		if half.Kind != graph.Activation || !pass.Is(cut, op.Slice, op.StridedSlice, op.Split) || cut.Outputs[0] == nil || x != nil && x != cut.Input(0) {
			return nil, nil
		}
		nodes, x = append(nodes, cut), cut.Input(0)
	}
	return nodes, x
}
