package transform

import (
	"iter"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// Attention is the operator of a fused attention block.
const Attention = op.ScaledDotProductAttention

// fuseAttention finds softmax(Q·K + mask)·V, whose scores the plugin never holds whole.
// Its kernel also takes in the transpositions of Q, V and the result, but not of K.
func fuseAttention(u *Unit) error {
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		switch {
		case pass.Is(n, Attention) && len(n.Parts) == 0 && pass.Result(n) != nil:
			u.fuseHeads([]*graph.Node{n}, n.Input(0), n.Input(2))
		case pass.Is(n, op.Softmax):
			mix := u.Reader(n)
			if !pass.Is(mix, op.MatMul) || pass.Result(mix) == nil || mix.Input(0) != pass.Result(n) || pass.IsConstant(mix.Input(1)) || len(pass.Result(n).Shape) < 3 {
				return
			}
			if nodes := u.scores(n.Input(0), maxPattern/2); nodes != nil {
				u.fuseHeads(append(nodes, n, mix), nodes[0].Input(0), mix.Input(1))
			}
		}
	})
	return nil
}

// scores returns the product of two activations and the elementwise nodes that lead from it to v.
func (u *Unit) scores(v *graph.Value, depth int) []*graph.Node {
	n := u.Feeder(v)
	if pass.Is(n, op.MatMul) && !pass.IsConstant(n.Input(1)) {
		return []*graph.Node{n}
	}
	if depth > 0 && elementwise(n) && len(n.Inputs) <= 3 {
		for _, in := range n.Inputs {
			if nodes := u.scores(in, depth-1); nodes != nil {
				return append(nodes, n)
			}
		}
	}
	return nil
}

func (u *Unit) fuseHeads(nodes []*graph.Node, q, v *graph.Value) {
	if t := u.Reader(nodes[len(nodes)-1]); u.swapsHeads(t) {
		nodes = append(nodes, t)
	}
	var first *graph.Value
	for _, in := range []*graph.Value{v, q} {
		if first = in; u.swapsHeads(u.Feeder(in)) {
			nodes, first = append(nodes, in.Producer), in.Producer.Input(0)
		}
	}
	if len(nodes) > 1 {
		if fused := u.Fuse(graph.Node{Op: Attention, Type: "Attention"}, u.InOrder(nodes)...); fused != nil {
			toFront(fused.Inputs, first)
		}
	}
}

func (u *Unit) swapsHeads(n *graph.Node) bool { return u.Transposes(n, 0, 2, 1, 3) }

// fuseKVCache finds attention whose keys and values are state, reordered by beam and extended by each call.
// The plugin then appends to the state in place, and shares heads without repeating them.
func fuseKVCache(u *Unit) error {
	found := false
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		if k, v := extendedState(n, 1), extendedState(n, 2); k != nil && v != nil {
			n.Inputs[1], n.Inputs[2], found = k, v, true
		}
	})
	if !found {
		return nil
	}
	assigns := map[*graph.Value]*graph.Node{}
	for n := range u.Graph.AllNodes() {
		if pass.Is(n, op.Assign) {
			assigns[n.Input(0)] = n
		}
		if beams := pass.Producer(n.Input(0)); pass.Is(n, op.Shape) && pass.Is(beams, op.Gather) && beams.Input(0).Kind == graph.State {
			n.Inputs[0] = beams.Input(0) // there are as many beams before as after
		}
	}
	if err := u.DropDeadNodes(); err != nil {
		return err
	}
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		var nodes []*graph.Node
		for _, i := range []int{1, 2} {
			if v := extendedState(n, i); v != nil && assigns[v] != nil {
				nodes = append(nodes, v.Producer.Input(0).Producer, v.Producer, assigns[v])
			}
		}
		if len(nodes) == 6 && n.Input(1) != n.Input(2) {
			u.Fuse(graph.Node{Op: Attention, Type: "AttentionWithKVCache"}, append(nodes, n)...)
		}
	})
	return nil
}

// extendedState returns the value concat(gather(state), new) of which input i of an attention node is a repetition.
func extendedState(n *graph.Node, i int) *graph.Value {
	if !pass.Is(n, Attention) || pass.Result(n) == nil {
		return nil
	}
	v := n.Input(i)
	for range maxPattern {
		from := pass.Producer(v)
		switch {
		case pass.IsView(from) || pass.Is(from, op.Expand):
			v = from.Input(0)
		case pass.Is(from, op.Mul) && pass.Is(pass.Producer(from.Input(1)), op.Expand): // a repetition spelt as a product with ones
			v = from.Input(0)
		case pass.Is(from, op.Concat) && len(v.Shape) == 4:
			if beams := pass.Producer(from.Input(0)); pass.Is(beams, op.Gather) && beams.Input(0).Kind == graph.State {
				return v
			}
			return nil
		default:
			return nil
		}
	}
	return nil
}

// AppendsTo visits the assignments of state that a fused attention node makes by appending to it.
func AppendsTo(n *graph.Node) iter.Seq[*graph.Node] {
	return func(yield func(*graph.Node) bool) {
		for _, part := range n.Parts {
			if pass.Is(part, op.Assign) && !yield(part) {
				return
			}
		}
	}
}
