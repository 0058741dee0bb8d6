package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
)

func init() {
	define(Rule{Infer: reduce}, "ReduceL1", "ReduceL2", "ReduceMean", "ReduceSumSquare")
	define(Rule{Infer: reduce}, "ReduceLogSum", "ReduceLogSumExp")
	define(Rule{Infer: reduce, Fold: reduceAll(dim.Expr.Add)}, "ReduceSum")
	define(Rule{Infer: reduce, Fold: reduceAll(dim.Expr.Mul)}, "ReduceProd")
	define(Rule{Infer: reduce, Fold: reduceAll(dim.Min)}, "ReduceMin")
	define(Rule{Infer: reduce, Fold: reduceAll(dim.Max)}, "ReduceMax")
	define(Rule{Infer: argReduce}, "ArgMax", "ArgMin")
	define(Rule{Infer: sameAsInput}, "Softmax", "LogSoftmax", "Hardmax")
}

// ReduceAxes marks the axes that a reduction, ArgMax or ArgMin node removes.
func ReduceAxes(c *Context) []bool {
	rank := len(c.Shape(0))
	if c.Node.Op == op.ArgMax || c.Node.Op == op.ArgMin {
		return c.AxisSet([]int64{c.KnownInt("axis", 1, 0)}, rank)
	}
	axes := c.Known("axes", 1)
	if len(axes) == 0 && !c.Flag("noop_with_empty_axes", false) {
		return slices.Repeat([]bool{true}, rank)
	}
	return c.AxisSet(axes, rank)
}

func reducedShape(c *Context) dim.Shape {
	var out dim.Shape
	for i, reduced := range ReduceAxes(c) {
		if !reduced {
			out = append(out, c.Shape(0)[i])
		} else if c.Flag("keepdims", true) {
			out = append(out, dim.One)
		}
	}
	return out
}

func reduce(c *Context) { c.Like(reducedShape(c)...) }

func argReduce(c *Context) { c.Set(0, c.TypeAttr("dtype", graph.Int64), reducedShape(c)...) }

// reduceAll folds a reduction to one element, the only kind that shape arithmetic uses.
func reduceAll(f func(a, b dim.Expr) dim.Expr) func(*Context) []dim.Expr {
	return func(c *Context) []dim.Expr {
		if !c.Type(0).IsInteger() || c.Node.Outputs[0].Shape.Elements() != dim.One {
			return nil
		}
		x := c.Sizes("", 0)
		if len(x) == 0 {
			return nil
		}
		result, _ := chain(f)(c, x)
		return []dim.Expr{result}
	}
}
