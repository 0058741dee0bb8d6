package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

func init() {
	define(Rule{Infer: func(c *Context) { c.Like(matMulShape(c, 0, 1)...) }}, "MatMul")
	define(Rule{Infer: gemm}, "Gemm")
	define(Rule{Infer: groupedMatMul}, "GroupedMatMul")
	define(Rule{Infer: func(c *Context) { s := c.AtLeast(0, 2); c.Like(s[:len(s)-2]...) }}, "Det")
}

// matMulShape multiplies inputs i and j by NumPy's rule. The attributes transA and transB swap their last two axes.
func matMulShape(c *Context, i, j int) dim.Shape {
	// side returns an operand's batch axes, its free axis (none for a vector) and the axis that is summed.
	side := func(input int, sumLast bool) (batch, free dim.Shape, summed dim.Expr) {
		s := c.Ranked(input, 1, graph.MaxRank)
		switch n := len(s); {
		case n == 1:
			return nil, nil, s[0]
		case sumLast:
			return s[:n-2], s[n-2 : n-1], s[n-1]
		default:
			return s[:n-2], s[n-1:], s[n-2]
		}
	}
	batchA, rows, depthA := side(i, !c.Flag("transA", false))
	batchB, columns, depthB := side(j, c.Flag("transB", false))
	c.Same(depthA, depthB)
	return slices.Concat(c.Broadcast(batchA, batchB), rows, columns)
}

func gemm(c *Context) {
	c.Exactly(1, 2)
	c.Like(matMulShape(c, 0, 1)...)
}

// groupedMatMul multiplies each row by each of the matrices that input 2 selects for it.
func groupedMatMul(c *Context) {
	c.Exactly(0, 2)
	c.Exactly(1, 3)
	product := matMulShape(c, 0, 1)
	c.Like(product[1], c.Exactly(2, 2)[1], product[2])
}
