package ops

import (
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// as applies the rule of another operator to some of the node's inputs, with further attributes.
// Quantized and fused operators get their shapes so.
func (c *Context) as(op graph.Op, attrs graph.Attrs, inputs ...*graph.Value) {
	n := graph.Node{Op: op, Attrs: c.Node.Attrs, Inputs: inputs, Outputs: c.Node.Outputs}
	if attrs != nil {
		n.Attrs = graph.Attrs{}
		maps.Copy(n.Attrs, c.Node.Attrs)
		maps.Copy(n.Attrs, attrs)
	}
	rules[op].Infer(&Context{Node: &n, inf: c.inf})
	c.Node.ReadsValues = c.Node.ReadsValues || n.ReadsValues
}

// like returns a rule that applies another operator's to the listed inputs, which may be absent.
func like(op graph.Op, attrs graph.Attrs, inputs ...int) func(*Context) {
	return func(c *Context) {
		picked := make([]*graph.Value, len(inputs))
		for i, at := range inputs {
			picked[i] = c.Node.Input(at)
		}
		c.as(op, attrs, picked...)
	}
}

// typed returns a rule whose first output has another element type.
func typed(rule func(*Context), t func(*Context) graph.DType) func(*Context) {
	return func(c *Context) {
		rule(c)
		if len(c.Node.Outputs) > 0 && c.Node.Outputs[0] != nil {
			c.Node.Outputs[0].Type = t(c)
		}
	}
}

func always(t graph.DType) func(*Context) graph.DType {
	return func(*Context) graph.DType { return t }
}

// ofInput is the type of input i, or def if that is absent.
func ofInput(i int, def graph.DType) func(*Context) graph.DType {
	return func(c *Context) graph.DType { return c.typeOr(i, def) }
}

func (c *Context) typeOr(i int, def graph.DType) graph.DType {
	if c.Has(i) {
		return c.Type(i)
	}
	return def
}

// reshaped returns a stand-in for input i with another shape, for [Context.as].
func (c *Context) reshaped(i int, shape dim.Shape) *graph.Value {
	v := *c.input(i)
	v.Shape = shape
	return &v
}

// withLast returns s, which has an axis, with its last size replaced.
func withLast(s dim.Shape, size dim.Expr) dim.Shape { return s.With(len(s)-1, size) }

// withAxis returns s with one more axis at its end.
func withAxis(s dim.Shape, size dim.Expr) dim.Shape { return append(slices.Clip(s), size) }

// lastSize returns the size of the last axis of input i.
func (c *Context) lastSize(i int) dim.Expr {
	s := c.AtLeast(i, 1)
	return s[len(s)-1]
}
