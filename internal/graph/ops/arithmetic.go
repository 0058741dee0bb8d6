package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// A scalarFold computes one element from one element of each input, or reports that it cannot.
type scalarFold func(c *Context, x []dim.Expr) (dim.Expr, bool)

var arithmetic = map[graph.Op]scalarFold{
	"Add":      chain(dim.Expr.Add),
	"Sum":      chain(dim.Expr.Add),
	"Sub":      chain(dim.Expr.Sub),
	"Mul":      chain(dim.Expr.Mul),
	"Min":      chain(dim.Min),
	"Max":      chain(dim.Max),
	"And":      chain(dim.Min),
	"Or":       chain(dim.Max),
	"Neg":      unary(func(a dim.Expr) dim.Expr { return a.Times(-1) }),
	"Abs":      unary(func(a dim.Expr) dim.Expr { return dim.Max(a, a.Times(-1)) }),
	"Not":      unary(dim.One.Sub),
	"Div":      func(_ *Context, x []dim.Expr) (dim.Expr, bool) { return divide(x, false) },
	"FloorDiv": func(_ *Context, x []dim.Expr) (dim.Expr, bool) { return divide(x, true) },
	"Mod":      remainder,
}

var comparisons = map[graph.Op]scalarFold{
	"Equal":          decide(dim.Equal, differ),
	"NotEqual":       decide(differ, dim.Equal),
	"Less":           decide(dim.Less, atLeast),
	"GreaterOrEqual": decide(atLeast, dim.Less),
	"Greater":        decide(greater, atMost),
	"LessOrEqual":    decide(atMost, greater),
}

func differ(a, b dim.Expr) bool  { return !dim.MayEqual(a, b) }
func greater(a, b dim.Expr) bool { return dim.Less(b, a) }
func atMost(a, b dim.Expr) bool  { return dim.Less(a.Sub(b), dim.One) }
func atLeast(a, b dim.Expr) bool { return atMost(b, a) }

// each applies a scalar fold to integer inputs, broadcast to the output's shape.
func each(f scalarFold) func(*Context) []dim.Expr {
	return func(c *Context) []dim.Expr {
		inputs := make([]contents, len(c.Node.Inputs))
		for i := range inputs {
			if !c.Type(i).IsInteger() {
				return nil
			}
		}
		for i := range inputs {
			inputs[i] = c.contents(c.input(i))
		}
		shape, _ := c.Node.Outputs[0].Shape.Ints()
		out := make([]dim.Expr, graph.Tensor{Shape: shape}.Len())
		x := make([]dim.Expr, len(inputs))
		for at := range out {
			for i, in := range inputs {
				from := broadcastIndex(at, shape, in.Shape)
				if from >= len(in.exprs) {
					return nil
				}
				x[i] = in.exprs[from]
			}
			var ok bool
			if out[at], ok = f(c, x); !ok {
				return nil
			}
			if c.anySize() {
				out[at].Narrowed()
			}
		}
		return out
	}
}

// broadcastIndex returns the element of an input that broadcasts to element at of the output.
func broadcastIndex(at int, out, in []int64) int {
	index, stride := 0, 1
	for back := 1; back <= min(len(in), len(out)); back++ {
		size := int(in[len(in)-back])
		if size != 1 {
			index += at % int(out[len(out)-back]) * stride
		}
		at = at / int(out[len(out)-back])
		stride = stride * size
	}
	return index
}

func keep(_ *Context, x []dim.Expr) (dim.Expr, bool) { return x[0], true }

func unary(f func(dim.Expr) dim.Expr) scalarFold {
	return func(_ *Context, x []dim.Expr) (dim.Expr, bool) { return f(x[0]), true }
}

func chain(f func(a, b dim.Expr) dim.Expr) scalarFold {
	return func(_ *Context, x []dim.Expr) (dim.Expr, bool) {
		result := x[0]
		for _, next := range x[1:] {
			result = f(result, next)
		}
		return result, true
	}
}

// decide gives 1 if yes holds, 0 if no holds, and otherwise leaves it to the data.
func decide(yes, no func(a, b dim.Expr) bool) scalarFold {
	return func(c *Context, x []dim.Expr) (dim.Expr, bool) {
		switch {
		case len(x) != 2:
			return dim.Zero, false
		case yes(x[0], x[1]):
			return dim.One, true
		case no(x[0], x[1]):
			return dim.Zero, true
		}
		return c.UpTo(dim.One), true
	}
}

// divide rounds down, or else towards zero.
func divide(x []dim.Expr, down bool) (dim.Expr, bool) {
	switch {
	case len(x) != 2 || dim.Equal(x[1], dim.Zero):
		return dim.Zero, false
	case down || atLeast(x[0].Mul(x[1]), dim.Zero):
		return x[0].Div(x[1]), true
	case atMost(x[0].Mul(x[1]), dim.Zero):
		return x[0].Times(-1).Div(x[1]).Times(-1), true
	}
	return dim.Zero, false
}

func remainder(c *Context, x []dim.Expr) (dim.Expr, bool) {
	q, ok := divide(x, !c.Flag("fmod", false))
	if !ok {
		return dim.Zero, false
	}
	return x[0].Sub(q.Mul(x[1])), true
}

func choose(c *Context, x []dim.Expr) (dim.Expr, bool) {
	switch {
	case len(x) != 3:
		return dim.Zero, false
	case dim.Equal(x[0], dim.Zero):
		return x[2], true
	case differ(x[0], dim.Zero):
		return x[1], true
	}
	return c.either(x[1], x[2]), true
}

// either returns a size that is a or b, as the data decides.
func (c *Context) either(a, b dim.Expr) dim.Expr {
	if dim.Equal(a, b) {
		return dim.Simpler(a, b)
	}
	return c.Between(dim.Min(a, b), dim.Max(a, b))
}

// convert casts between integer types. A value that is sure to wrap is left to the kernel.
func convert(c *Context, x []dim.Expr) (dim.Expr, bool) {
	to := c.Node.Outputs[0].Type
	if to == graph.Bool {
		return comparisons["NotEqual"](c, []dim.Expr{x[0], dim.Zero})
	}
	if to.Bits() == 64 {
		return x[0], true
	}
	limit := dim.Of(1 << (to.Bits() - 1))
	unsigned := slices.Contains([]graph.DType{graph.Uint8, graph.Uint16, graph.Uint32}, to)
	return x[0], !atLeast(x[0], limit) && !dim.Less(x[0], limit.Times(-1)) && !(unsigned && dim.Less(x[0], dim.Zero))
}

// foldClip gives bounds even to integers that are data.
func foldClip(c *Context) []dim.Expr {
	if len(c.Node.Attrs) > 0 { // limits that are real numbers are left to the kernel
		return nil
	}
	limits := dim.ShapeOf(-dim.Inf, dim.Inf)
	for i := range limits {
		if c.Has(1 + i) {
			limits[i] = c.Size("", 1+i)
		}
	}
	var clipped []dim.Expr
	for _, e := range c.Sizes("", 0) {
		clipped = append(clipped, dim.Min(dim.Max(e, limits[0]), limits[1]))
	}
	return clipped
}
