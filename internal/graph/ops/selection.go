package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
)

// These operators choose elements by their values, so most can only bound their outputs.
func init() {
	define(Rule{Infer: topK}, "TopK")
	define(Rule{Infer: nonZero, Fold: nonZeroIndices}, "NonZero")
	define(Rule{Infer: compress}, "Compress")
	define(Rule{Infer: unique}, "Unique")
	define(Rule{Infer: nonMaxSuppression}, "NonMaxSuppression")
}

// maxSettled is the most elements that are computed only to replace a bound.
const maxSettled = 1 << 16

// settled returns the contents of input i if constants and sizes give them.
func (c *Context) settled(i int) (x graph.Tensor, ok bool) {
	if v := c.input(i); !c.inf.facts[v.ID].fromData && atMost(v.Shape.Elements(), dim.Of(maxSettled)) {
		_ = c.Do(func(*Context) { x, ok = c.contents(v).concrete() }) // what cannot be computed keeps its bound
	}
	return x, ok
}

// nonZeros returns the positions of the elements that are not 0.
func nonZeros(x graph.Tensor) []int64 {
	var at []int64
	for i := range x.Len() {
		if x.Float(i) != 0 {
			at = append(at, int64(i))
		}
	}
	return at
}

// countNonZero returns how many elements of input i are not 0, or a bound.
func (c *Context) countNonZero(i int) dim.Expr {
	all := c.Shape(i).Elements()
	// Old exporters count from 0 to n as NonZero of n ones, where n may be symbolic.
	if p := c.input(i).Producer; p != nil && p.Op == op.ConstantOfShape {
		if fill := graph.Attr[*graph.Value](p, "value", nil); fill != nil && fill.Type.Numeric() {
			if x, err := fill.Load(); err == nil && len(nonZeros(x)) == 1 {
				return all
			}
		}
	}
	if x, ok := c.settled(i); ok {
		return c.derived(int64(len(nonZeros(x))))
	}
	return c.UpTo(all)
}

func topK(c *Context) {
	s := c.Shape(0)
	axis := c.Axis(c.Int("axis", -1), len(s))
	s = s.With(axis, clamp(c.Size("k", 1), dim.Zero, s[axis]))
	c.Like(s...)
	c.Set(1, c.TypeAttr("index_type", graph.Int64), s...)
}

// nonZero treats a scalar as a list of one, as runtimes do.
func nonZero(c *Context) {
	c.Set(0, c.TypeAttr("dtype", graph.Int64), dim.Of(int64(max(len(c.Shape(0)), 1))), c.countNonZero(0))
}

func nonZeroIndices(c *Context) []dim.Expr {
	x, ok := c.settled(0)
	if !ok || len(x.Shape) == 0 {
		return nil
	}
	at := nonZeros(x)
	indices := make([]dim.Expr, len(x.Shape)*len(at))
	for i, position := range at {
		for axis, size := range slices.Backward(x.Shape) {
			indices[axis*len(at)+i], position = c.derived(position%size), position/size
		}
	}
	return indices
}

// alongAxis returns the shape of input 0 and the axis that an argument names. Without one, the input is flattened.
func alongAxis(c *Context, input int) (dim.Shape, int) {
	s := c.Shape(0)
	if !c.HasArg("axis", input) {
		return dim.Shape{s.Elements()}, 0
	}
	return s, c.Axis(c.KnownInt("axis", input, 0), len(s))
}

func compress(c *Context) {
	s, axis := alongAxis(c, graph.None)
	kept := c.countNonZero(1)
	if !atMost(c.Shape(1).Elements(), s[axis]) { // the rest of the condition is ignored
		kept = c.UpTo(dim.Min(kept, s[axis]))
	}
	c.Like(s.With(axis, kept)...)
}

func unique(c *Context) {
	s, axis := alongAxis(c, 1)
	found := c.Between(dim.Min(dim.One, s[axis]), s[axis])
	index := c.TypeAttr("index_type", graph.Int64)
	c.Like(s.With(axis, found)...)
	c.Set(1, index, found)
	c.Set(2, index, s[axis])
	c.Set(3, c.TypeAttr("count_type", graph.Int64), found)
}

func nonMaxSuppression(c *Context) {
	scores := c.Exactly(1, 3)
	most := dim.Zero
	if c.Has(2) {
		most = clamp(c.Size("", 2), dim.Zero, scores[2])
	}
	c.Set(0, graph.Int64, c.UpTo(scores[0].Mul(scores[1]).Mul(most)), dim.Of(3))
}
