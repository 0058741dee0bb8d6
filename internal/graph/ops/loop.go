package ops

import (
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

func loop(c *Context) {
	b := c.body(0)
	count := dim.Of(dim.Inf)
	if c.Has(0) {
		if given := c.Size("", 0); !dim.Less(given, dim.Zero) { // a negative count means no limit
			count = dim.Max(given, dim.Zero)
		}
	}
	for _, f := range b.Feeds {
		if f.Slice != nil {
			count = dim.Min(count, c.pieces(c.stacked(c.input(f.From)), f.Slice))
		}
	}
	c.runBody(b, count, nil)
	trips := c.trips(b, count)
	steady := c.widen(b, trips)
	c.collect(b, trips, steady)
}

// trips returns how often a Loop runs its body, which has been inferred, if its count and slices allow so many.
func (c *Context) trips(b *graph.Body, count dim.Expr) dim.Expr {
	trips := count
	if b.Again != graph.None {
		trips = dim.Min(count, newLoopBody(c, b).trips(b.Outputs[b.Again], false, maxConditionDepth))
	}
	// With a count alone, ONNX's specification ignores the body's condition, and onnxruntime obeys it.
	countAlone := c.inf.model.Format == graph.ONNX && !c.Has(1) && count.Bounded()
	switch {
	case !trips.Bounded(), c.Has(1) && !differ(c.truth(c.input(1)), dim.Zero):
		return c.UpTo(trips)
	case countAlone && !dim.Equal(trips, count):
		return c.Between(trips, count)
	}
	return trips
}

// pieces returns how many iterations a sliced input lasts.
func (c *Context) pieces(whole dim.Shape, s *graph.Slicing) dim.Expr {
	length := whole[c.Axis(int64(s.Axis), len(whole))]
	if s.Span != nil {
		var ends [2]dim.Expr
		for i, at := range s.Span {
			ends[i] = dim.Of(int64(at))
			if at < 0 {
				ends[i] = ends[i].Add(length)
			}
		}
		length = dim.Min(length, dim.Max(ends[1].Sub(ends[0]), ends[0].Sub(ends[1])).Plus(1))
	}
	return length.Div(dim.Of(max(s.Part, 1)))
}

// while is a loop whose condition is a body of its own, which runs before each iteration.
func while(c *Context) {
	condition, b := c.body(0), c.body(1)
	trips := c.UpTo(dim.Of(dim.Inf))
	c.runBody(b, trips, nil)
	grows := len(c.changes(b)) > 0
	c.inferCondition(condition, b)
	if !grows {
		c.collect(b, trips, nil)
		return
	}
	trips = c.whileTrips(condition, b)
	steady := c.widen(b, trips)
	c.inferCondition(condition, b)
	// A condition that looks at a growing shape may hold for longer than the first iteration showed.
	if dim.Less(trips.Most(), c.whileTrips(condition, b).Most()) {
		trips = c.UpTo(dim.Of(dim.Inf))
		c.runBody(b, trips, nil)
		steady = c.widen(b, trips)
	}
	c.collect(b, trips, steady)
}

// inferCondition infers a While's condition for whatever the inputs of its body b may hold.
func (c *Context) inferCondition(condition, b *graph.Body) {
	c.feed(condition)
	for i, v := range condition.Inputs {
		known := &c.inf.facts[v.ID]
		if i < len(b.Inputs) && !c.inf.keepsStoredShape(v, known.resized) {
			v.Shape = c.carriedShape(b, i)
		}
		known.copyOf = nil
		known.fromData = true
	}
	c.infer(condition)
}

// carriedShape returns a shape that covers a body's input both before and after any iteration.
func (c *Context) carriedShape(b *graph.Body, input int) dim.Shape {
	before := b.Inputs[input].Shape
	if next := b.Feeds[input].Next; next != graph.None && len(b.Outputs[next].Shape) == len(before) {
		return c.eitherShape(before, b.Outputs[next].Shape)
	}
	return before
}

// whileTrips returns how often a While runs its body, which is once less than it runs its condition.
func (c *Context) whileTrips(condition, b *graph.Body) dim.Expr {
	c.Need(len(condition.Outputs) > 0, "its condition has no output")
	test := newLoopBody(c, condition)
	test.update = newLoopBody(c, b)
	runs := test.trips(condition.Outputs[0], false, maxConditionDepth)
	if !runs.Bounded() {
		return c.UpTo(dim.Of(dim.Inf))
	}
	return runs.Plus(-1)
}

// growth is an axis of a carried value that an iteration changes.
type growth struct {
	input, axis int
	first, next dim.Expr
}

func (g growth) step() dim.Expr { return g.next.Sub(g.first) }

// limit returns the most that the axis holds at the start of any of so many iterations,
// if it settles after the first or else if it grows by a step in each.
func (g growth) limit(linear bool, most dim.Expr) dim.Expr {
	if !linear {
		return dim.Max(g.first, g.next).Most()
	}
	return g.first.Add(dim.Max(g.step(), dim.Zero).Mul(dim.Max(most.Plus(-1), dim.Zero))).Most()
}

// widen infers a loop's body again, if need be, with shapes that cover every iteration. The body has been inferred
// for the first. It returns the axes that grow by a fixed step.
//
// It guesses and checks. Say a carried cache has 5 rows, and comes back with 6, in a loop of at most 10 iterations.
// The first guess is that it settles: given up to 6 rows, the body would have to return at most 6. It returns 7.
// The second is that it grows by a step: given up to 5 + 9 rows, it must return at most 1 more than it got.
// It does, so by induction that shape covers every iteration. If neither guess holds, the user has to give the shape.
func (c *Context) widen(b *graph.Body, most dim.Expr) []growth {
	start, changes := c.firstChanges(b)
	if len(changes) == 0 {
		return nil
	}
	for _, linear := range []bool{false, true} {
		// Growth has no bound without one on the iterations. And a loop within a loop is inferred many times,
		// so once it is known to grow, it skips the guess that it settles.
		if linear && !most.Bounded() || !linear && c.inf.growing[b] {
			continue
		}

		// Give each axis that changes all the sizes that the guess allows it.
		shapes := maps.Clone(start)
		c.feed(b)
		for _, g := range changes {
			if shapes[g.input] == nil {
				shapes[g.input] = b.Inputs[g.input].Shape
			}
			shapes[g.input] = shapes[g.input].With(g.axis, c.UpTo(g.limit(linear, most)))
		}

		// The guess holds if what the body then returns keeps within it.
		c.runBody(b, most, shapes)
		if steady, ok := covered(changes, c.changes(b), linear, most); ok {
			c.inf.growing[b] = linear
			return steady
		}
	}
	c.failUnsettled(b.Inputs[changes[0].input])
	return nil
}

// firstChanges returns the axes that the first iteration changes. It also returns, by input, a starting shape for each
// sequence that starts empty, and so takes its rank from the items that the body adds.
func (c *Context) firstChanges(b *graph.Body) (start map[int]dim.Shape, changes []growth) {
	start = map[int]dim.Shape{}
	for i, f := range b.Feeds {
		if f.Next != graph.None && slices.Equal(b.Inputs[i].Shape, noItems) {
			if next := c.stacked(b.Outputs[f.Next]); len(next) > 1 {
				start[i] = next.With(0, dim.Zero)
				b.Inputs[i].Shape = start[i]
			}
		}
	}
	changes = c.changes(b)

	// A size of such an item that depends on data may be another in the next iteration, though none was seen to change.
	for i := range b.Feeds {
		for axis, e := range start[i] {
			if axis > 0 && !e.Exact() {
				changes = append(changes, growth{i, axis, e, e})
			}
		}
	}
	return start, changes
}

// covered reports whether a body that is given the widened shapes keeps within what they assume.
func covered(assumed, found []growth, linear bool, most dim.Expr) (steady []growth, ok bool) {
	for _, now := range found {
		i := slices.IndexFunc(assumed, func(g growth) bool { return g.input == now.input && g.axis == now.axis })
		if i < 0 {
			return nil, false
		}
		switch g := assumed[i]; {
		case linear && dim.Equal(now.step(), g.step()) && atLeast(g.step(), dim.Zero):
			steady = append(steady, g)
		case linear && atMost(now.step().Most(), g.step().Most()):
		case !atMost(now.next.Most(), g.limit(linear, most)):
			return nil, false
		}
	}
	return steady, true
}

// runBody infers one iteration, with the given shapes for some of the inputs.
func (c *Context) runBody(b *graph.Body, most dim.Expr, shapes map[int]dim.Shape) {
	c.feed(b)
	outer := c.inf.counters
	defer func() { c.inf.counters = outer }()
	for i, v := range b.Inputs {
		if b.Feeds[i].Counter && v.Shape.Elements() == dim.One && v.Type.IsInteger() {
			x := c.blank(v)
			x.exprs = dim.Shape{c.UpTo(dim.Max(most.Plus(-1), dim.Zero))}
			c.inf.facts[v.ID].contents = &x
			c.inf.counters = append(c.inf.counters, x.exprs[0])
		}
		if given, ok := c.inf.overrides[v]; ok {
			v.Shape = nil
			for _, size := range given {
				v.Shape = append(v.Shape, c.UpTo(dim.Of(size)))
			}
		} else if s, ok := shapes[i]; ok {
			v.Shape = s
		}
	}
	c.infer(b)
}

func (c *Context) failUnsettled(v *graph.Value) {
	const reason = "it changes from one iteration to the next, with no upper bound"
	panic(failure{&UnknownShapeError{Tensor: v.Name, Reason: reason}})
}

// changes compares each carried value with what the body makes of it.
func (c *Context) changes(b *graph.Body) []growth {
	var found []growth
	for i, f := range b.Feeds {
		v := b.Inputs[i]
		_, given := c.inf.overrides[v]
		if given || f.Next == graph.None || c.inf.keepsStoredShape(v, c.inf.facts[v.ID].resized) {
			continue
		}
		next := c.stacked(b.Outputs[f.Next])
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
func (c *Context) collect(b *graph.Body, trips dim.Expr, steady []growth) {
	for i, out := range c.Node.Outputs {
		v := c.yielded(b, i)
		shape := c.stacked(v)
		switch y := b.Yields[i]; {
		case y.Stack == nil:
			shape = c.lastShape(b, y.From, trips, steady)
		case y.Stack.Part == 0:
			axis := c.Axis(int64(y.Stack.Axis), len(shape)+1)
			shape = slices.Insert(slices.Clone(shape), axis, trips)
		default:
			axis := c.Axis(int64(y.Stack.Axis), len(shape))
			shape = shape.With(axis, shape[axis].Mul(trips))
		}
		c.Set(i, v.Type, shape...)
		if out != nil {
			c.inf.facts[out.ID].fromData = true
			c.inf.facts[out.ID].doubts |= c.inf.facts[v.ID].doubts
		}
	}
}

// lastShape returns the shape of a body's output when the loop ends. If that is carried,
// it may also be the first value, which is the result of no iteration at all.
func (c *Context) lastShape(b *graph.Body, output int, trips dim.Expr, steady []growth) dim.Shape {
	shape := c.stacked(b.Outputs[output])
	input := slices.IndexFunc(b.Feeds, func(f graph.Feed) bool { return f.Next == output })
	if input < 0 || len(shape) != len(b.Inputs[input].Shape) {
		return shape
	}
	last := shape
	shape = c.eitherShape(shape, b.Inputs[input].Shape)
	for axis, size := range last {
		if total, ok := c.totalGrowth(b, input, axis, size, trips); ok {
			shape[axis] = total
		}
	}
	for _, g := range steady {
		if g.input == input {
			shape[g.axis] = g.first.Add(g.step().Mul(trips))
		}
	}
	return shape
}

// totalGrowth returns the final size of a carried axis to which each trip adds an amount that follows from the counter,
// as when chunks are joined and the last is short. The body returns the axis with the given size.
func (c *Context) totalGrowth(b *graph.Body, input, axis int, returned, trips dim.Expr) (dim.Expr, bool) {
	at := slices.IndexFunc(b.Feeds, func(f graph.Feed) bool { return f.Counter })
	first := c.Node.Input(b.Feeds[input].From)
	if at < 0 || first == nil || len(first.Shape) != len(b.Inputs[input].Shape) || c.items(first) != nil {
		return dim.Zero, false
	}
	counter := c.inf.facts[b.Inputs[at].ID].contents
	if counter == nil || len(counter.exprs) != 1 {
		return dim.Zero, false
	}
	added, ok := returned.Sub(b.Inputs[input].Shape[axis]).Total(counter.exprs[0])
	everyTripRuns := ok && dim.Equal(trips, counter.exprs[0].Most().Plus(1))
	return first.Shape[axis].Add(added), everyTripRuns
}
