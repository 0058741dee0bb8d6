package ops

import (
	"cmp"
	"errors"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

func init() {
	define(Rule{Infer: branch}, graph.If)
	define(Rule{Infer: call, Varies: true}, graph.Call)
	define(Rule{Infer: loop}, graph.Loop)
	define(Rule{Infer: while}, graph.While)
}

// body returns one of the node's bodies, having checked the indices in it.
func (c *Context) body(i int) *graph.Body {
	c.Need(i < len(c.Node.Bodies), "body %d is missing", i)
	b := c.Node.Bodies[i]
	outside := func(output int) bool { return output < graph.None || output >= len(b.Outputs) }
	absent := slices.Contains(b.Inputs, nil) || slices.Contains(b.Outputs, nil)
	badFeed := slices.ContainsFunc(b.Feeds, func(f graph.Feed) bool { return outside(f.Next) })
	badYield := slices.ContainsFunc(b.Yields, func(y graph.Yield) bool { return y.From < 0 || outside(y.From) })
	bad := len(b.Feeds) != len(b.Inputs) || outside(b.Again) || absent || badFeed || badYield
	c.Need(!bad, "the inputs and outputs of body %d do not match the node's", i)
	b.Skipped = false
	return b
}

// feed gives a body's inputs the shapes of its first iteration.
func (c *Context) feed(b *graph.Body) {
	for i, f := range b.Feeds {
		v := b.Inputs[i]
		known := facts{shaped: true, fromData: true}
		v.Kind = graph.Input
		v.Shape, _ = c.inf.declared(v)
		if from := c.Node.Input(f.From); from != nil && !f.Counter {
			outer := c.inf.facts[from.ID]
			known.doubts = outer.doubts
			known.resized = outer.resized
			if !c.inf.keepsStoredShape(v, outer.resized) {
				v.Type, v.Shape = from.Type, c.piece(c.stacked(from), f.Slice)
			}
			if f.Next == graph.None && f.Slice == nil && c.items(from) == nil {
				known.copyOf = from
				known.fromData = outer.fromData
			}
		}
		if err := checkSize(v); err != nil {
			c.Failf("body input %q: %w", v.Name, err)
		}
		c.inf.facts[v.ID] = known
	}
}

// piece returns the shape that one iteration sees of a whole.
func (c *Context) piece(whole dim.Shape, s *graph.Slicing) dim.Shape {
	if s == nil {
		return whole
	}
	axis := c.Axis(int64(s.Axis), len(whole))
	if s.Part == 0 {
		return slices.Concat(whole[:axis], whole[axis+1:])
	}
	return whole.With(axis, dim.Of(s.Part))
}

func (c *Context) infer(b *graph.Body) {
	if err := c.inf.graph(&b.Graph); err != nil {
		panic(failure{err})
	}
}

// yielded returns the body output that gives the node's output i.
func (c *Context) yielded(b *graph.Body, i int) *graph.Value {
	c.Need(i < len(b.Yields), "a body gives %d outputs, but the node has %d", len(b.Yields), len(c.Node.Outputs))
	return b.Outputs[b.Yields[i].From]
}

// truth returns 1 or 0 for a condition that constants and sizes settle, and else a size that may be either.
func (c *Context) truth(v *graph.Value) dim.Expr {
	if !c.inf.facts[v.ID].fromData {
		if value, ok := c.scalar(v); ok {
			return value
		}
	}
	return c.UpTo(dim.One)
}

func call(c *Context) { c.takeBody(c.body(0)) }

// takeBody gives the node the outputs of the one body that runs.
func (c *Context) takeBody(b *graph.Body) {
	c.feed(b)
	c.infer(b)
	for i, out := range c.Node.Outputs {
		if v := c.yielded(b, i); out != nil {
			c.Set(i, v.Type, v.Shape...)
			known := &c.inf.facts[out.ID]
			known.copyOf = v
			known.fromData = c.inf.facts[v.ID].fromData
			known.doubts |= c.inf.facts[v.ID].doubts
		}
	}
}

func branch(c *Context) {
	c.Need(len(c.Node.Bodies) == 2, "it needs two branches")
	bodies := []*graph.Body{c.body(0), c.body(1)}
	condition := c.truth(c.input(0))
	if !c.inf.storedShapes { // such a runtime allocates both branches
		bodies[0].Skipped = dim.Equal(condition, dim.Zero)
		bodies[1].Skipped = differ(condition, dim.Zero)
	}
	var taken []*graph.Body
	var failed error
	for _, b := range bodies {
		if b.Skipped {
			continue
		}
		// A branch whose shapes clash at these sizes cannot be the one that runs. At other sizes it may be.
		err := c.Do(func(*Context) { c.takeBody(b) })
		_, unknown := errors.AsType[*UnknownShapeError](err)
		if _, limit := errors.AsType[unsupported](err); unknown || limit || err != nil && c.inf.anySize {
			panic(failure{err})
		} else if err != nil {
			failed = cmp.Or(failed, err)
			b.Skipped = true
		} else {
			taken = append(taken, b)
		}
	}
	switch {
	case len(taken) == 0:
		panic(failure{failed})
	case len(taken) == 2:
		c.mergeBranches(taken[0], taken[1])
	case failed != nil:
		c.inf.notef("One branch of %v cannot run at these sizes and is left out: %v.", c.Node, failed)
	}
}

func (c *Context) mergeBranches(then, otherwise *graph.Body) {
	for _, out := range c.Node.Outputs {
		if out != nil {
			known := &c.inf.facts[out.ID]
			known.copyOf = nil
			known.fromData = true
		}
	}
	for i := range c.Node.Outputs {
		a, b := c.yielded(then, i), c.yielded(otherwise, i)
		if slices.Equal(a.Shape, noItems) {
			a, b = b, a
		}
		first, second := c.stacked(a), c.stacked(b)
		if slices.Equal(second, noItems) && len(first) > 1 {
			second = first.With(0, dim.Zero)
		}
		if c.Flag("scalar_as_vector", false) && len(first)+len(second) == 1 {
			first = dim.Shape{first.Elements()}
			second = dim.Shape{second.Elements()}
		}
		c.Set(i, a.Type, c.eitherShape(first, second)...)
	}
}
