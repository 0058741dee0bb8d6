package pass

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
)

// A pattern is matched by its form alone. A fused node computes its parts whatever
// their constants, so a loose match can misjudge the plugin but never change a result.

// maxPattern bounds the nodes that a search for a pattern follows.
const maxPattern = 12

// upstream follows v back through nodes that accept allows, that feed nothing else and that have one
// variable input. It appends them to nodes, and returns the value at which it stopped.
func (u *Unit) upstream(nodes []*graph.Node, v *graph.Value, accept func(*graph.Node) bool) ([]*graph.Node, *graph.Value) {
	for range maxPattern {
		n := u.feeder(v)
		if n == nil || !accept(n) || operand(n) == nil {
			break
		}
		nodes, v = append(nodes, n), operand(n)
	}
	return nodes, v
}

// fuseNorms finds x / sqrt(mean(x²) + ε). It is a layer norm if x is centred, and else an RMS norm, which takes its gain along.
func fuseNorms(u *Unit) error {
	u.rewrite(forwards, func(n *graph.Node) {
		if !is(n, "Div", "Mul") || len(n.Inputs) != 2 || result(n) == nil {
			return
		}
		for _, x := range n.Inputs {
			nodes, variance := u.upstream([]*graph.Node{n}, other(n, x), elementwise)
			mean := u.feeder(variance)
			if !is(mean, "ReduceMean") {
				continue
			}
			if square := u.feeder(mean.Input(0)); is(square, "Pow", "Mul") && operand(square) == x {
				u.fuseNorm(u.inOrder(append(nodes, mean, square)), x)
				return
			}
		}
	})
	return nil
}

func (u *Unit) fuseNorm(nodes []*graph.Node, x *graph.Value) {
	if centre := producer(x); is(centre, "Sub") {
		mean := u.feeder(centre.Input(1))
		as := graph.Node{Op: "MeanVarianceNormalization", Type: "MVN"}
		if is(mean, "ReduceMean") && mean.Input(0) == centre.Input(0) && u.fuse(as, append([]*graph.Node{mean, centre}, nodes...)...) != nil {
			return
		}
	}
	if gain := u.reader(nodes[len(nodes)-1]); is(gain, "Mul") && operand(gain) != nil && result(gain) != nil {
		nodes = append(nodes, gain)
	}
	u.fuse(graph.Node{Op: "RMSNormalization", Type: "RMS"}, nodes...)
}

// fuseActivations finds the functions of one value that exporters spell out, such as GELU, Swish and Mish:
// elementwise nodes with scalar constants that fan out from the value and meet again in a product.
func fuseActivations(u *Unit) error {
	u.rewrite(forwards, func(n *graph.Node) {
		if !is(n, "Mul") || !scalarFunction(n) || operand(n) != nil {
			return
		}
		var nodes []*graph.Node
		for open := []*graph.Value{result(n)}; len(nodes) < maxPattern; {
			latest := slices.MaxFunc(open, func(a, b *graph.Value) int { return u.uses[a.ID].at - u.uses[b.ID].at })
			next := producer(latest)
			if !scalarFunction(next) {
				return
			}
			nodes, open = append(nodes, next), slices.DeleteFunc(open, func(v *graph.Value) bool { return v == latest })
			for v := range present(next.Inputs) {
				if !constant(v) && !slices.Contains(open, v) {
					open = append(open, v)
				}
			}
			if len(open) <= 1 {
				u.fuse(graph.Node{Op: "Elementwise", Type: "Eltwise"}, u.inOrder(nodes)...)
				return
			}
		}
	})
	return nil
}

func scalarFunction(n *graph.Node) bool {
	return elementwise(n) && !slices.ContainsFunc(n.Inputs, func(v *graph.Value) bool { return constant(v) && longAxes(v.Shape) > 0 })
}

// fuseRoPE finds the rotary embedding x·cos + concat(-x₂, x₁)·sin, with the transposition that makes x.
func fuseRoPE(u *Unit) error {
	u.rewrite(forwards, func(n *graph.Node) {
		if !is(n, "Add") || result(n) == nil {
			return
		}
		a, b := u.feeder(n.Input(0)), u.feeder(n.Input(1))
		if !is(a, "Mul") || !is(b, "Mul") {
			return
		}
		for _, v := range slices.Concat(a.Inputs, b.Inputs) {
			nodes, x := u.rotation(v)
			if x == nil || !slices.Contains(a.Inputs, x) && !slices.Contains(b.Inputs, x) {
				continue
			}
			as, nodes := graph.Node{Op: "RotaryEmbedding", Type: "RoPE"}, u.inOrder(append(nodes, a, b, n))
			if t := producer(x); !is(t, "Transpose") || u.fuse(as, append([]*graph.Node{t}, nodes...)...) == nil {
				u.fuse(as, nodes...)
			}
			return
		}
	})
	return nil
}

// rotation matches v = concat(-x₂, x₁), and returns its nodes and x.
func (u *Unit) rotation(v *graph.Value) (nodes []*graph.Node, x *graph.Value) {
	concat := u.feeder(v)
	if !is(concat, "Concat") || len(concat.Inputs) != 2 {
		return nil, nil
	}
	nodes = append(nodes, concat)
	for _, half := range concat.Inputs {
		nodes, half = u.upstream(nodes, half, elementwise)
		cut := half.Producer
		if half.Kind != graph.Activation || !is(cut, "Slice", "StridedSlice", "Split") || cut.Outputs[0] == nil || x != nil && x != cut.Input(0) {
			return nil, nil
		}
		nodes, x = append(nodes, cut), cut.Input(0)
	}
	return nodes, x
}
