package transform

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// Heads describes the work of a stateless attention node.
type Heads struct {
	Count         dim.Expr // over the whole batch
	Queries, Keys dim.Expr
	Size          dim.Expr // of one head's query
}

// HeadsOf returns the heads of n, if it is attention that runs in the plugin's generated kernel.
func HeadsOf(n *graph.Node) (Heads, bool) {
	if n.Type == cacheAttentionType {
		return Heads{}, false
	}
	for _, part := range pass.Parts(n) {
		q, k := part.Input(0), part.Input(1)
		if q == nil || k == nil || len(q.Shape) < 3 || len(k.Shape) < 3 || output(part, 0) == nil {
			continue
		}
		switch {
		case part.Op == op.MatMul && n.Type == attentionType: // the one that makes the scores comes first
			return headsWith(q.Shape, fromEnd(part.Outputs[0].Shape, 0)), true
		case part.Op == op.MSGroupQueryAttention && part.Attrs[attrOutline] != nil: // with the keys transposed
			return headsWith(q.Shape, fromEnd(k.Shape, 0)), true
		case part.Op == op.ScaledDotProductAttention:
			return headsWith(q.Shape, fromEnd(k.Shape, 1)), true
		case pass.Is(part, op.Attention, op.MSAttention, op.MSMultiHeadAttention):
			return headsWith(splitHeads(part, q.Shape), fromEnd(k.Shape, 1)), true
		}
	}
	return Heads{}, false
}

// headsWith describes queries that have their tokens and features on the last two axes.
func headsWith(queries dim.Shape, keys dim.Expr) Heads {
	count := queries[:len(queries)-2].Elements()
	return Heads{Count: count, Queries: fromEnd(queries, 1), Keys: keys, Size: fromEnd(queries, 0)}
}

// splitHeads gives the heads of queries an axis, if they lie side by side in the last.
func splitHeads(n *graph.Node, queries dim.Shape) dim.Shape {
	count := max(graph.Attr(n, "num_heads", int64(0)), graph.Attr(n, "q_num_heads", int64(0)))
	if len(queries) != 3 || count <= 0 {
		return queries
	}
	return dim.Shape{queries[0], dim.Of(count), queries[1], queries[2].Div(dim.Of(count))}
}

// fromEnd returns the length of an axis counted from the last, or 1 if the shape lacks it.
func fromEnd(s dim.Shape, axis int) dim.Expr {
	if axis >= len(s) {
		return dim.One
	}
	return s[len(s)-1-axis]
}
