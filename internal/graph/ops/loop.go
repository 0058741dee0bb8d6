package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

func loop(c *Context) {
	b := c.body(0)
	most := dim.Of(dim.Inf)
	if c.Has(0) {
		if count := c.Size("", 0); !dim.Less(count, dim.Zero) { // a negative count means no limit
			most = dim.Max(count, dim.Zero)
		}
	}
	for _, f := range b.Feeds {
		if f.Slice != nil {
			whole := c.Shape(f.From)
			most = dim.Min(most, whole[c.Axis(int64(f.Slice.Axis), len(whole))].Div(dim.Of(max(f.Slice.Part, 1))))
		}
	}
	c.iterate(b, most)
	if !most.Bounded() || c.mayStopEarly(b) {
		most = c.UpTo(most)
	}
	c.collect(b, most)
}

func while(c *Context) {
	condition, b := c.body(0), c.body(1)
	c.iterate(b, dim.Of(dim.Inf))
	c.feed(condition)
	for i, v := range condition.Inputs {
		if i < len(b.Inputs) && !c.inf.model.StoredShapes {
			v.Shape = b.Inputs[i].Shape
		}
		c.inf.facts[v.ID].copyOf, c.inf.facts[v.ID].fromData = nil, true
	}
	c.infer(condition)
	c.collect(b, c.UpTo(dim.Of(dim.Inf)))
}

// mayStopEarly reports whether a Loop's condition can be false.
func (c *Context) mayStopEarly(b *graph.Body) bool {
	if c.Has(1) && !differ(c.truth(c.input(1)), dim.Zero) {
		return true
	}
	if b.Again == graph.None {
		return false
	}
	again := b.Outputs[b.Again]
	for again.Producer != nil && again.Producer.Op == "Identity" {
		again = again.Producer.Inputs[0]
	}
	if i := slices.Index(b.Inputs, again); i >= 0 && b.Feeds[i].Next == b.Again && (b.Feeds[i].From == 1 || b.Feeds[i].From == graph.None) {
		return false // it only hands the first condition on
	}
	return !differ(c.truth(again), dim.Zero)
}

// growth is an axis of a carried value that an iteration changes.
type growth struct {
	input, axis int
	first, next dim.Expr
}

// iterate infers a loop's body with shapes that cover every iteration. A carried size may
// settle after the first one, or grow by a fixed amount; anything else has to be given.
func (c *Context) iterate(b *graph.Body, most dim.Expr) {
	run := func(widen func()) {
		c.feed(b)
		for i, v := range b.Inputs {
			if b.Feeds[i].Counter && v.Shape.Elements() == dim.One && v.Type.IsInteger() {
				x := c.blank(v)
				x.exprs = dim.Shape{c.UpTo(dim.Max(most.Plus(-1), dim.Zero))}
				c.inf.facts[v.ID].contents = &x
			}
			if given, ok := c.inf.overrides[v]; ok {
				v.Shape = nil
				for _, size := range given {
					v.Shape = append(v.Shape, c.UpTo(dim.Of(size)))
				}
			}
		}
		widen()
		c.infer(b)
	}
	run(func() {})
	changes := c.changes(b)
	for _, linear := range []bool{false, true} {
		if len(changes) == 0 || linear && !most.Bounded() {
			break
		}
		limit := func(g growth) dim.Expr {
			if linear {
				return g.first.Add(dim.Max(g.next.Sub(g.first), dim.Zero).Mul(dim.Max(most.Plus(-1), dim.Zero)))
			}
			return dim.Max(g.first, g.next)
		}
		run(func() {
			for _, g := range changes {
				b.Inputs[g.input].Shape = b.Inputs[g.input].Shape.With(g.axis, c.UpTo(limit(g)))
			}
		})
		escapes := func(now growth) bool {
			i := slices.IndexFunc(changes, func(g growth) bool { return g.input == now.input && g.axis == now.axis })
			return i < 0 || !atMost(now.next, limit(changes[i])) && !(linear && atMost(now.next.Sub(now.first), changes[i].next.Sub(changes[i].first)))
		}
		if !slices.ContainsFunc(c.changes(b), escapes) {
			return
		}
	}
	if len(changes) > 0 {
		c.failUnsettled(b.Inputs[changes[0].input])
	}
}

func (c *Context) failUnsettled(v *graph.Value) {
	panic(failure{&UnknownShapeError{Tensor: v.Name, Reason: "it changes from one iteration to the next, with no upper bound"}})
}

// changes compares each carried value with what the body makes of it.
func (c *Context) changes(b *graph.Body) []growth {
	var found []growth
	for i, f := range b.Feeds {
		v := b.Inputs[i]
		if _, given := c.inf.overrides[v]; given || f.Next == graph.None || c.inf.model.StoredShapes && !c.inf.facts[v.ID].resized {
			continue
		}
		next := b.Outputs[f.Next].Shape
		if len(next) != len(v.Shape) {
			if next.Elements() != dim.One || v.Shape.Elements() != dim.One {
				c.failUnsettled(v)
			}
			continue
		}
		for axis, e := range v.Shape {
			if !dim.Equal(e, next[axis]) {
				found = append(found, growth{i, axis, e, next[axis]})
			}
		}
	}
	return found
}

// collect gives a loop its outputs.
func (c *Context) collect(b *graph.Body, trips dim.Expr) {
	for i, out := range c.Node.Outputs {
		v := c.yielded(b, i)
		shape := v.Shape
		switch y := b.Yields[i]; {
		case y.Stack == nil: // after no iteration at all, it is the first value
			if at := slices.IndexFunc(b.Feeds, func(f graph.Feed) bool { return f.Next == y.From }); at >= 0 && len(shape) == len(b.Inputs[at].Shape) {
				for axis, e := range b.Inputs[at].Shape {
					shape = shape.With(axis, c.either(shape[axis], e))
				}
			}
		case y.Stack.Part == 0:
			shape = slices.Insert(slices.Clone(shape), c.Axis(int64(y.Stack.Axis), len(shape)+1), trips)
		default:
			axis := c.Axis(int64(y.Stack.Axis), len(shape))
			shape = shape.With(axis, shape[axis].Mul(trips))
		}
		if c.Set(i, v.Type, shape...); out != nil {
			c.inf.facts[out.ID].fromData = true
		}
	}
}
