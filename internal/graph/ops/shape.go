package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

func init() {
	define(Rule{Infer: constant}, "Constant")
	define(Rule{Infer: constantOfShape}, "ConstantOfShape")
	define(Rule{Infer: shapeOf, Fold: foldShape}, "Shape")
	define(Rule{Infer: sizeOf, Fold: foldSize}, "Size")
	define(Rule{Infer: numberRange}, "Range")
	define(Rule{Infer: sameAsInput, Storage: View}, "Identity")
	define(Rule{Infer: dropout, Storage: View}, "Dropout")
	define(Rule{Infer: reshape, Storage: View}, "Reshape")
	define(Rule{Infer: flatten, Storage: View}, "Flatten")
	define(Rule{Infer: squeeze, Storage: View}, "Squeeze")
	define(Rule{Infer: unsqueeze, Storage: View}, "Unsqueeze")
	define(Rule{Infer: transpose, Moves: []int{0}}, "Transpose")
	define(Rule{Infer: expand, Moves: []int{0}}, "Expand")
	define(Rule{Infer: tile, Moves: []int{0}}, "Tile")
}

// constant passes on what the reader stored in the output.
func constant(c *Context) {
	c.Need(len(c.Node.Outputs) == 1 && c.Node.Outputs[0] != nil && c.Node.Outputs[0].Weight != nil, "it has no value")
	v := c.Node.Outputs[0]
	shape, ok := c.inf.declared(v)
	c.Need(ok, "its value has no shape")
	c.Set(0, v.Type, shape...)
}

// sizes returns an argument that holds sizes. Since none can be negative, those that depend on data start at 0.
func (c *Context) sizes(name string, i int) dim.Shape {
	s := c.Sizes(name, i)
	c.Need(len(s) <= graph.MaxRank, "it is given %d sizes; the limit is %d", len(s), graph.MaxRank)
	for axis, e := range s {
		if !e.Exact() {
			s = s.With(axis, dim.Max(e, dim.Zero))
		}
	}
	return s
}

// count is sizes for an argument of one element.
func (c *Context) count(name string, i int) dim.Expr {
	s := c.sizes(name, i)
	c.Need(len(s) == 1, "input %d has %d elements, but needs one", i, len(s))
	return s[0]
}

func constantOfShape(c *Context) {
	t := graph.Float32
	if v := attr[*graph.Value](c, "value", nil); v != nil {
		t = v.Type
	}
	c.Set(0, t, c.sizes("shape", 0)...)
}

// ShapeRange returns the dimensions that a Shape node reports.
func ShapeRange(c *Context) dim.Shape {
	s := c.Shape(0)
	rank := int64(len(s))
	bound := func(i int64) int64 {
		if i < 0 {
			i += rank
		}
		return min(max(i, 0), rank)
	}
	start, end := bound(c.Int("start", 0)), bound(c.Int("end", rank))
	return s[start:max(start, end)]
}

func shapeOf(c *Context) {
	c.Set(0, c.TypeAttr("dtype", graph.Int64), dim.Of(int64(len(ShapeRange(c)))))
}

// foldShape never returns nil, which would mean that it failed: a scalar has an empty list of sizes.
func foldShape(c *Context) []dim.Expr { return append([]dim.Expr{}, ShapeRange(c)...) }

func foldSize(c *Context) []dim.Expr { return []dim.Expr{c.Shape(0).Elements()} }

func sizeOf(c *Context) { c.Set(0, c.TypeAttr("dtype", graph.Int64)) }

func numberRange(c *Context) {
	t := c.TypeAttr("dtype", c.Type(0))
	if c.Type(0).IsInteger() && c.Type(1).IsInteger() && c.typeOr(2, graph.Int64).IsInteger() {
		c.Set(0, t, c.steps(c.Size("", 0), c.Size("", 1), c.KnownInt("", 2, 1)))
		return
	}
	c.Set(0, t, realSteps(c, t))
}

// steps counts the numbers from start up or down to end, which is left out.
func (c *Context) steps(start, end dim.Expr, step int64) dim.Expr {
	c.Need(step != 0, "the step is 0")
	span := end.Sub(start)
	stride := dim.Of(step)
	if step < 0 {
		span = span.Times(-1)
		stride = stride.Times(-1)
	}
	if stride == dim.Of(dim.Inf) {
		return clamp(span, dim.Zero, dim.One)
	}
	return c.byTrip(clamp(span, dim.Zero, dim.Of(dim.Inf)).CeilDiv(stride))
}

// byTrip narrows a size that follows from the counter of a loop around the node to what it is in some trip.
func (c *Context) byTrip(size dim.Expr) dim.Expr {
	if c.inf == nil || c.inf.anySize {
		return size
	}
	for _, counter := range slices.Backward(c.inf.counters) {
		if narrowed := size.Over(counter); narrowed != size {
			return narrowed
		}
	}
	return size
}

// clamp limits e to [lo, hi]. Where the present sizes decide, the result is one of the three.
func clamp(e, lo, hi dim.Expr) dim.Expr {
	if dim.Less(e, lo) {
		e = lo
	} else if !atLeast(e, lo) {
		e = dim.Max(e, lo)
	}
	switch {
	case hi == dim.Of(dim.Inf):
		return e
	case dim.Less(hi, e):
		return hi
	case atMost(e, hi):
		return e
	}
	return dim.Min(e, hi)
}

// derived returns a size worked out from the concrete contents of the node's inputs.
// It is a constant only if they are.
func (c *Context) derived(n int64) dim.Expr {
	for _, v := range c.Node.Inputs {
		if v == nil || c.inf == nil {
			continue
		}
		if x := c.inf.facts[v.ID].contents; x != nil && (x.derived || !x.exprs.Static()) {
			return c.inf.env.Derived(n)
		}
	}
	return dim.Of(n)
}

func dropout(c *Context) {
	sameAsInput(c)
	mask := graph.Bool
	if c.Flag("mask_like_input", false) {
		mask = c.Type(0)
	}
	c.Set(1, mask, c.Shape(0)...)
}

func reshape(c *Context) {
	in := c.Shape(0)
	out := slices.Clone(c.Sizes("shape", 1))
	c.Need(len(out) <= graph.MaxRank, "it is given %d sizes; the limit is %d", len(out), graph.MaxRank)
	copyZeros := !c.Flag("allowzero", false)
	free := graph.None
	for i, e := range out {
		switch {
		case !e.Exact() && c.anySize() && !atLeast(e, dim.Zero): // it may be -1
			out[i] = c.UpTo(dim.Of(dim.Inf))
		case !e.Exact():
			out[i] = dim.Max(e, dim.Zero)
		case dim.Less(e, dim.Zero):
			c.Need(free < 0 && dim.Equal(e, dim.Of(-1)), "the new shape may have one size of -1, and no other below 0")
			free = i
			out[i] = dim.One
		case copyZeros && i < len(in) && e != in[i] && dim.Equal(e, dim.Zero):
			out[i] = in[i]
		}
	}
	total := in.Elements()
	if free >= 0 {
		// A size that data makes 0 means to copy the input's. The free size then lets the tensor be empty.
		for i, e := range out[:min(len(out), len(in))] {
			if copyZeros && !e.Exact() && dim.MayEqual(e, dim.Zero) && in[i].Exact() && dim.Less(e, in[i]) {
				out[i] = c.UpTo(in[i])
			}
		}
		if known := out.Elements(); dim.Equal(known, dim.Zero) {
			out[free] = freeSizeOfEmpty(in, out)
		} else {
			out[free] = total.Div(known)
		}
	}
	if !dim.MayEqual(total, out.Elements()) {
		c.Failf("%v elements cannot take the shape %v", total, c.Sizes("shape", 1))
	}
	if !c.anySize() {
		out = out.Holding(total)
	}
	c.Like(out...)
}

// freeSizeOfEmpty settles -1 for a tensor with no elements as runtimes do, by leaving out the zeros.
func freeSizeOfEmpty(in, out dim.Shape) dim.Expr {
	nonzero := func(s dim.Shape) dim.Expr {
		return slices.DeleteFunc(slices.Clone(s), func(e dim.Expr) bool { return dim.Equal(e, dim.Zero) }).Elements()
	}
	return nonzero(in).Div(nonzero(out))
}

func flatten(c *Context) {
	s := c.Shape(0)
	axis := c.Int("axis", 1)
	if axis != int64(len(s)) {
		axis = int64(c.Axis(axis, len(s)))
	}
	c.Like(s[:axis].Elements(), s[axis:].Elements())
}

// squeeze drops the given axes, or else all of size 1. With the attribute lenient, a given axis that is longer stays.
func squeeze(c *Context) {
	s := c.Shape(0)
	axes := c.Known("axes", 1)
	named := c.AxisSet(axes, len(s))
	// Only an axis that is named, and strictly so, is sure to go whatever the data.
	strict := len(axes) > 0 && !c.Flag("lenient", false)
	var out dim.Shape
	for i, e := range s {
		candidate := named[i] || len(axes) == 0
		if !candidate || !dim.MayEqual(e, dim.One) {
			c.Need(!candidate || !strict, "axis %d has size %v, not 1", i, e)
			out = append(out, e)
		} else if len(axes) == 0 && !e.Exact() {
			c.doubt(unsureRank)
			out = append(out, e)
		}
	}
	c.Like(out...)
}

// unsqueeze adds axes of size 1. With the attribute lenient, an axis that is named twice is added once.
func unsqueeze(c *Context) {
	s := c.Shape(0)
	axes := c.Known("axes", 1)
	if c.Flag("lenient", false) {
		axes = slices.Compact(slices.Sorted(slices.Values(axes)))
	}
	out := make(dim.Shape, len(s)+len(axes))
	for i, added := range c.AxisSet(axes, len(out)) {
		if added {
			out[i] = dim.One
			continue
		}
		c.Need(len(s) > 0, "an axis is repeated")
		out[i], s = s[0], s[1:]
	}
	c.Like(out...)
}

// Permutation returns, for each axis of a Transpose node's output, the input's axis.
func Permutation(c *Context) []int {
	rank := len(c.Shape(0))
	given := c.Known("perm", 1)
	if len(given) != 0 && (len(given) != rank || slices.Contains(c.AxisSet(given, rank), false)) {
		c.Failf("%v is not an order of %d axes", given, rank)
	}
	perm := make([]int, rank)
	for i := range perm {
		perm[i] = rank - 1 - i
		if len(given) != 0 {
			perm[i] = c.Axis(given[i], rank)
		}
	}
	return perm
}

func transpose(c *Context) {
	s := c.Shape(0)
	out := make(dim.Shape, len(s))
	for i, from := range Permutation(c) {
		out[i] = s[from]
	}
	c.Like(out...)
}

func expand(c *Context) { c.Like(c.Broadcast(c.Shape(0), c.sizes("shape", 1))...) }

// tile pads the shorter of the shape and the repeats with ones. With the attribute lenient, a negative repeat is 0.
func tile(c *Context) {
	repeats := slices.Clone(c.sizes("repeats", 1))
	if c.Flag("lenient", false) {
		for i, e := range repeats {
			repeats[i] = dim.Max(e, dim.Zero)
		}
	}
	longer := c.Shape(0)
	shorter := repeats
	if len(shorter) > len(longer) {
		longer, shorter = shorter, longer
	}
	out := slices.Clone(longer)
	for i, e := range shorter {
		at := len(out) - len(shorter) + i
		out[at] = out[at].Mul(e)
	}
	c.Like(out...)
}
