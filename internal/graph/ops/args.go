package ops

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

func attr[T any](c *Context, name string, def T) T {
	found, ok := c.Node.Attrs[name]
	if !ok {
		return def
	}
	v, ok := found.(T)
	if !ok {
		c.Failf("attribute %q has the wrong type", name)
	}
	return v
}

// Int returns an integer attribute, or def.
func (c *Context) Int(name string, def int64) int64 { return attr(c, name, def) }

// Flag returns an integer attribute as true or false, or def.
func (c *Context) Flag(name string, def bool) bool {
	if _, ok := c.Node.Attrs[name]; !ok {
		return def
	}
	return c.Int(name, 0) != 0
}

// Float returns a real attribute, or def.
func (c *Context) Float(name string, def float64) float64 { return attr(c, name, def) }

// Text returns a string attribute, or def.
func (c *Context) Text(name, def string) string { return attr(c, name, def) }

// Ints returns an attribute that is a list of integers, or nil.
func (c *Context) Ints(name string) []int64 { return attr[[]int64](c, name, nil) }

// Count returns an integer attribute that must be present and positive.
func (c *Context) Count(name string) dim.Expr {
	n := c.Int(name, 0)
	if n <= 0 {
		c.Failf("attribute %q must be given and positive", name)
	}
	return dim.Of(n)
}

// TypeAttr returns the element type that an attribute names by number, or def if it is absent or 0.
func (c *Context) TypeAttr(name string, def graph.DType) graph.DType {
	if n := c.Int(name, 0); n != 0 {
		return graph.DTypeOf(n)
	}
	return def
}

// An argument is something that one format or version gives as an attribute and another
// as an input. The methods below take the attribute if there is one, and else input i.
// Pass "" for an argument that is always an input.

// HasArg reports whether an argument is given.
func (c *Context) HasArg(name string, i int) bool {
	_, ok := c.Node.Attrs[name]
	return ok || c.Has(i)
}

// Sizes returns an integer argument, which must not be changed. An element that
// depends on data is a range, perhaps with no bounds.
func (c *Context) Sizes(name string, i int) dim.Shape {
	switch a := c.Node.Attrs[name].(type) {
	case int64:
		return dim.ShapeOf(a)
	case []int64:
		return dim.ShapeOf(a...)
	}
	if v := c.input(i); c.In == nil {
		return c.contents(v).sizes(c.inf.env)
	}
	return contents{Tensor: c.numeric(i)}.sizes(nil)
}

// Size returns an integer argument of one element.
func (c *Context) Size(name string, i int) dim.Expr {
	sizes := c.Sizes(name, i)
	if len(sizes) != 1 {
		c.Failf("input %d has %d elements, but needs one", i, len(sizes))
	}
	return sizes[0]
}

// Known returns an integer argument that may not depend on data, such as a list of axes.
// It is nil if the argument is not given.
func (c *Context) Known(name string, i int) []int64 {
	if !c.HasArg(name, i) {
		return nil
	}
	known, ok := c.Sizes(name, i).Ints()
	if !ok {
		c.failOnData(i)
	}
	return known
}

// KnownInt is Known for an argument of one element.
func (c *Context) KnownInt(name string, i int, def int64) int64 {
	if !c.HasArg(name, i) {
		return def
	}
	n, ok := c.Size(name, i).Int()
	if !ok {
		c.failOnData(i)
	}
	return n
}

// Reals returns a real argument, which may not depend on data.
func (c *Context) Reals(name string, i int) []float64 {
	switch a := c.Node.Attrs[name].(type) {
	case float64:
		return []float64{a}
	case []float64:
		return a
	}
	var x graph.Tensor
	if v := c.input(i); c.In != nil {
		x = c.numeric(i)
	} else if known, ok := c.contents(v).concrete(); ok {
		x = known
	} else {
		c.failOnData(i)
	}
	reals := make([]float64, x.Len())
	for j := range reals {
		reals[j] = x.Float(j)
	}
	return reals
}

// Real is Reals for an argument of one element.
func (c *Context) Real(name string, i int) float64 {
	reals := c.Reals(name, i)
	if len(reals) != 1 {
		c.Failf("input %d has %d elements, but needs one", i, len(reals))
	}
	return reals[0]
}

func (c *Context) numeric(i int) graph.Tensor {
	if !c.In[i].Type.Numeric() {
		c.Failf("cannot compute with input %d, of type %v", i, c.In[i].Type)
	}
	return c.In[i]
}

func (c *Context) failOnData(i int) {
	c.Failf("%w: the contents of %q are not known before the model runs", errNoSize, c.input(i).Name)
}
