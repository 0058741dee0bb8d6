package transform

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// The plugin takes an attention operator with no state apart, and then fuses the products and the softmax again.
// Two things may stay outside that kernel, and both grow with the queries times the keys: the mask that stands
// for causality, and the scores themselves if it cannot fuse.

// A Temporary is a tensor between the pieces of an operator.
type Temporary struct {
	Role  string
	Bytes dim.Expr
}

// AttentionTemporaries returns the large tensors that each run of an attention operator makes.
func (u *Unit) AttentionTemporaries(n *graph.Node) (made []Temporary) {
	a, ok := attentionIn(n)
	if !ok || u.Compiled || hasFixedInputs(n) {
		return nil
	}
	if a.causal {
		mask := a.element.Bytes(a.pairs)
		made = append(made, Temporary{"causal test", a.pairs}, Temporary{"causal mask", mask})
		if a.Op == op.ScaledDotProductAttention { // which selects from a broadcast minus infinity
			made = append(made, Temporary{"mask's fill", mask})
		}
	}
	if u.Uncached {
		scores := a.element.Bytes(a.heads.Mul(a.pairs))
		made = append(made, Temporary{"scores", scores}, Temporary{"weights", scores})
		if a.causal || len(a.Inputs) > maskInput {
			made = append(made, Temporary{"masked scores", scores})
		}
	}
	return made
}

// FoldedMask returns the bytes of the constant that the causal mask of an attention operator becomes at fixed shapes.
func FoldedMask(n *graph.Node) dim.Expr {
	if a, ok := attentionIn(n); ok && a.causal && hasFixedInputs(n) {
		return a.element.Bytes(a.pairs)
	}
	return dim.Zero
}

// maskInput is the first input of an attention operator after its queries, keys and values.
const maskInput = 3

// An attentionOperator is one that the model has as a single node.
type attentionOperator struct {
	*graph.Node
	element      graph.DType
	heads, pairs dim.Expr // over the whole batch; of a query and a key
	causal       bool
}

// attentionIn returns the attention operator that is n or a part of it.
func attentionIn(n *graph.Node) (attentionOperator, bool) {
	h, ok := HeadsOf(n)
	if !ok {
		return attentionOperator{}, false
	}
	for _, part := range pass.Parts(n) {
		if !pass.Is(part, AttentionOperators...) {
			continue
		}
		if present := output(part, 1); present != nil { // the keys of the past too
			h.Keys = dim.Max(h.Keys, fromEnd(present.Shape, 1))
		}
		causal := graph.Attr(part, "is_causal", int64(0)) != 0 || graph.Attr(part, "unidirectional", int64(0)) != 0
		return attentionOperator{part, part.Outputs[0].Type, h.Count, h.Queries.Mul(h.Keys), causal}, true
	}
	return attentionOperator{}, false
}

// AttentionOperators are those that the plugin reads.
var AttentionOperators = []graph.Op{
	op.ScaledDotProductAttention, op.Attention, op.MSAttention, op.MSMultiHeadAttention, op.MSGroupQueryAttention,
}

func hasFixedInputs(n *graph.Node) bool {
	return !slices.ContainsFunc(n.Inputs, func(v *graph.Value) bool { return v != nil && !v.Shape.Static() })
}
