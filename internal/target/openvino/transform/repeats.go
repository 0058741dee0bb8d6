package transform

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/graph/pass"
)

// mergeRepeats makes the readers of a node read an earlier one that computes the same.
func mergeRepeats(u *Unit) error {
	repeats := pass.Repeats{MaxElements: 1, May: func(first, n *graph.Node) bool {
		same, out := pass.Result(first), pass.Result(n)
		return out != nil && isRepeatable(n) && same.Type == out.Type && pass.SameShape(same, out)
	}}
	repeats.Merge(u.Unit)
	return nil
}

// isRepeatable reports whether n's operator, inputs and attributes say all that its result depends on.
// They do not for a fused node, nor for the outline of an operator that was taken apart.
func isRepeatable(n *graph.Node) bool {
	return ops.Lookup(n.Op).Infer != nil && len(n.Parts) == 0 && n.Attrs[attrOutline] == nil
}
