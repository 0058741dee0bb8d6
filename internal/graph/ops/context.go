package ops

import (
	"fmt"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// Context is one node as a rule or a kernel sees it, so that both can share the code
// that interprets attributes. Its methods check what they are asked: a missing input,
// a wrong rank or an axis out of range ends the rule with an error that names the node.
type Context struct {
	Node *graph.Node

	// For a kernel: the node's inputs and outputs, with the zero Tensor where one is absent,
	// and its temporary space. Scratch's result is valid until it is called again.
	In, Out []graph.Tensor
	Scratch func(bytes int) []byte

	inf *inference // for a rule
}

// failure carries an error from Failf up to Do, as the standard parsers do; no other panic is caught.
type failure struct{ err error }

// Failf ends the rule or kernel with an error.
func (c *Context) Failf(format string, args ...any) {
	panic(failure{&ruleError{fmt.Errorf(format, args...), args}})
}

// Need fails unless ok.
func (c *Context) Need(ok bool, format string, args ...any) {
	if !ok {
		c.Failf(format, args...)
	}
}

// Do calls a rule or kernel and returns its failure, if any.
func (c *Context) Do(f func(*Context)) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.err
		default:
			panic(r)
		}
	}()
	f(c)
	return nil
}

// Has reports whether input i is present.
func (c *Context) Has(i int) bool { return c.Node.Input(i) != nil }

func (c *Context) input(i int) *graph.Value {
	v := c.Node.Input(i)
	if v == nil {
		c.Failf("input %d is missing", i)
	}
	return v
}

// Type returns the element type of input i.
func (c *Context) Type(i int) graph.DType {
	if v := c.input(i); c.In == nil {
		return v.Type
	}
	return c.In[i].Type
}

// Shape returns the shape of input i, which must not be changed.
func (c *Context) Shape(i int) dim.Shape {
	if v := c.input(i); c.In == nil {
		return v.Shape
	}
	return dim.ShapeOf(c.In[i].Shape...)
}

// Ranked returns the shape of input i, which must have from least to most dimensions.
func (c *Context) Ranked(i, least, most int) dim.Shape {
	s := c.Shape(i)
	if len(s) < least {
		c.Failf("input %d has shape %v, but needs at least %d dimensions", i, s, least)
	} else if len(s) > most {
		c.Failf("input %d has shape %v, but may have at most %d dimensions", i, s, most)
	}
	return s
}

// AtLeast returns the shape of input i, which must have rank or more dimensions.
func (c *Context) AtLeast(i, rank int) dim.Shape { return c.Ranked(i, rank, graph.MaxRank) }

// Exactly returns the shape of input i, which must have that many dimensions.
func (c *Context) Exactly(i, rank int) dim.Shape { return c.Ranked(i, rank, rank) }

// Axis checks an axis of a tensor of the given rank; a negative one counts from the end.
func (c *Context) Axis(axis int64, rank int) int {
	if axis < -int64(rank) || axis >= int64(rank) {
		c.Failf("axis %d is out of range for %d dimensions", axis, rank)
	}
	return (int(axis) + rank) % rank
}

// AxisSet checks a list of axes and marks them.
func (c *Context) AxisSet(axes []int64, rank int) []bool {
	set := make([]bool, rank)
	for _, a := range axes {
		set[c.Axis(a, rank)] = true
	}
	return set
}

// Set gives output i its type and shape. It does nothing if the node has no such output.
func (c *Context) Set(i int, t graph.DType, shape ...dim.Expr) {
	if i < len(c.Node.Outputs) && c.Node.Outputs[i] != nil {
		v := c.Node.Outputs[i]
		if v.Shape = shape; !c.inf.storedShapes { // else the file's type holds, as in a quantized model
			v.Type = t
		}
		c.inf.facts[v.ID].shaped = true
	}
}

// Like gives output 0 the type of input 0, and a shape.
func (c *Context) Like(shape ...dim.Expr) { c.Set(0, c.Type(0), shape...) }

// Between returns a size that depends on data.
func (c *Context) Between(lo, hi dim.Expr) dim.Expr { return c.inf.env.Between(lo, hi) }

// UpTo returns a size that depends on data and may be 0.
func (c *Context) UpTo(hi dim.Expr) dim.Expr { return c.Between(dim.Zero, hi) }

// anySize reports whether the rule works for [InferAnySize], which needs sizes that are equal, not bounds that are tight.
func (c *Context) anySize() bool { return c.inf != nil && c.inf.anySize }

// Same returns the size of two dimensions that must agree.
func (c *Context) Same(a, b dim.Expr) dim.Expr {
	switch {
	case dim.Equal(a, b):
		return dim.Simpler(a, b)
	case !dim.MayEqual(a, b):
		c.Failf("sizes %v and %v must be equal", a, b)
	case a.Exact():
		return a
	case b.Exact():
		return b
	case c.anySize():
		return dim.Simpler(a, b)
	}
	return dim.Min(a, b)
}

// Broadcast returns the shape that the given ones broadcast to, by NumPy's rule.
func (c *Context) Broadcast(shapes ...dim.Shape) dim.Shape {
	var out dim.Shape
	for _, s := range shapes {
		if len(s) > len(out) {
			out, s = s, out
		}
		for i, b := range s {
			at := len(out) - len(s) + i
			if size := c.broadcastSize(out[at], b); size != out[at] {
				out = out.With(at, size)
			}
		}
	}
	return out
}

func (c *Context) broadcastSize(a, b dim.Expr) dim.Expr {
	switch {
	case a == b || b == dim.One:
		return a
	case a == dim.One:
		return b
	case dim.Equal(a, b):
		return dim.Simpler(a, b)
	case !dim.MayEqual(a, dim.One) && dim.MayEqual(b, dim.One) && a.Exact(), dim.Equal(b, dim.One):
		return a
	case !dim.MayEqual(b, dim.One) && dim.MayEqual(a, dim.One) && b.Exact(), dim.Equal(a, dim.One):
		return b
	case a.Exact() || b.Exact():
		return c.Same(a, b)
	case c.anySize():
		return dim.Broadcast(a, b)
	}
	return c.either(a, b)
}

// Div returns a / b rounded down, for a divisor that must be positive.
func (c *Context) Div(a, b dim.Expr) dim.Expr {
	if dim.Less(b, dim.One) {
		c.Failf("cannot divide a size of %v by %v", a, b)
	}
	return a.Div(b)
}
