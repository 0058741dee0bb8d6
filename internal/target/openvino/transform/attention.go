package transform

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// The plugin's names for its two kinds of attention node.
const (
	attentionType      = "Attention"
	cacheAttentionType = "AttentionWithKVCache"
)

// fuseAttention finds softmax(Q·K + mask)·V, whose scores the plugin never holds whole.
// Its kernel also takes in the transpositions of Q, V and the result, but not of K.
func fuseAttention(u *Unit) error {
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		switch {
		case pass.Result(n) == nil || len(n.Parts) > 0:
		case n.Op == op.ScaledDotProductAttention:
			u.fuseHeads(nil, n, n.Inputs[0], n.Inputs[2])
		case n.Op == op.Softmax:
			u.fuseAround(n)
		}
	})
	return nil
}

// maxScoreNodes bounds the elementwise nodes on either side of attention's softmax.
const maxScoreNodes = 6

func (u *Unit) fuseAround(softmax *graph.Node) {
	nodes := u.scores(softmax.Input(0), maxScoreNodes)
	if nodes == nil || len(softmax.Outputs[0].Shape) < 3 {
		return
	}
	last := softmax
	for range maxScoreNodes {
		nodes = append(nodes, last)
		next := u.Reader(last)
		if pass.Is(next, op.MatMul) && pass.Result(next) != nil && next.Inputs[0] == last.Outputs[0] {
			if graph.Attr(next, "transA", int64(0)) == 0 && graph.Attr(next, "transB", int64(0)) == 0 {
				u.fuseHeads(nodes, next, nodes[0].Inputs[0], next.Inputs[1])
			}
			return
		}
		if !elementwise(next) {
			return
		}
		last = next
	}
}

// scores returns the product of two activations and the elementwise nodes that lead from it to v.
func (u *Unit) scores(v *graph.Value, depth int) []*graph.Node {
	n := u.Feeder(v)
	if pass.Is(n, op.MatMul) && !pass.IsConstant(n.Input(1)) {
		return []*graph.Node{n}
	}
	if depth == 0 || !elementwise(n) || len(n.Inputs) > 3 {
		return nil
	}
	for _, in := range n.Inputs {
		if nodes := u.scores(in, depth-1); nodes != nil {
			return append(nodes, n)
		}
	}
	return nil
}

// fuseHeads fuses the nodes that make the weights, the one that mixes the values by them, and the
// transpositions around these. The result reads the queries, the keys, any masks, and the values, in that order.
func (u *Unit) fuseHeads(weights []*graph.Node, mix *graph.Node, q, v *graph.Value) {
	if pass.IsConstant(v) || u.Uncached && !hasFixedInputs(mix) {
		return
	}
	var nodes []*graph.Node
	if t := u.Feeder(q); u.swapsHeads(t) {
		nodes = append(nodes, t)
	}
	nodes = append(nodes, weights...)
	valueSource := v
	if t := u.Feeder(v); u.swapsHeads(t) {
		nodes = append(nodes, t)
		valueSource = t.Inputs[0]
	}
	nodes = append(nodes, mix)
	if t := u.Reader(mix); u.swapsHeads(t) {
		nodes = append(nodes, t)
	}
	if len(nodes) == 1 {
		return
	}
	fused := u.Fuse(graph.Node{Op: op.ScaledDotProductAttention, Type: attentionType}, nodes...)
	if fused != nil {
		toBack(fused.Inputs[1:], valueSource)
		if timesRead(fused.Inputs[0], fused.Parts) > 1 {
			pass.SetAttr(fused, attrRereads, int64(1))
		}
	}
}

func timesRead(v *graph.Value, nodes []*graph.Node) (count int) {
	for _, n := range nodes {
		for _, in := range n.Inputs {
			if in == v {
				count++
			}
		}
	}
	return count
}

// isStatelessAttention reports whether n is attention that runs in the plugin's generated kernel, and has one result.
func isStatelessAttention(n *graph.Node) bool {
	if n.Type == cacheAttentionType || pass.Result(n) == nil {
		return false
	}
	return pass.Is(n, op.ScaledDotProductAttention, op.Attention, op.MSAttention, op.MSMultiHeadAttention)
}

func (u *Unit) swapsHeads(n *graph.Node) bool { return u.Transposes(n, 0, 2, 1, 3) }

// toBack moves v to the end of values.
func toBack(values []*graph.Value, v *graph.Value) {
	if i := slices.Index(values, v); i >= 0 {
		copy(values[i:], values[i+1:])
		values[len(values)-1] = v
	}
}
