package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph/dim"
)

func init() {
	define(Rule{Infer: concat, Moves: everyInput}, "Concat")
	define(Rule{Infer: split, Moves: []int{0}}, "Split")
	define(Rule{Infer: slice, Moves: []int{0}}, "Slice")
	define(Rule{Infer: pad, Moves: []int{0, 2}}, "Pad")
	define(Rule{Infer: gather, Moves: []int{0}}, "Gather")
	define(Rule{Infer: func(c *Context) { c.Like(c.Shape(1)...) }, Moves: []int{0}}, "GatherElements")
	define(Rule{Infer: gatherND, Moves: []int{0}}, "GatherND")
	define(Rule{Infer: sameAsInput}, "ScatterND", "ScatterElements", "TensorScatter")
	define(Rule{Infer: sameAsInput}, "Trilu", "CumSum", "CumProd", "ReverseSequence")
}

func concat(c *Context) {
	out := slices.Clone(c.AtLeast(0, 1))
	axis := c.Axis(c.Int("axis", 0), len(out))
	for i := 1; i < len(c.Node.Inputs); i++ {
		for at, e := range c.Exactly(i, len(out)) {
			if at == axis {
				out[at] = out[at].Add(e)
			} else {
				out[at] = c.Same(out[at], e)
			}
		}
	}
	c.Like(out...)
}

// SplitAxis returns the axis that a Split node cuts.
func SplitAxis(c *Context) int { return c.Axis(c.KnownInt("axis", 2, 0), len(c.Shape(0))) }

// split cuts into the given lengths, of which one may be -1, or else into equal parts with a shorter last one.
func split(c *Context) {
	s := c.Shape(0)
	axis := SplitAxis(c)
	parts := len(c.Node.Outputs)
	c.Need(parts > 0, "it has no outputs")
	lengths := slices.Repeat(dim.Shape{s[axis].CeilDiv(dim.Of(int64(parts)))}, parts)
	free := parts - 1
	if c.HasArg("split", 1) {
		lengths = slices.Clone(c.Sizes("split", 1))
		c.Need(len(lengths) == parts, "it has %d lengths for %d outputs", len(lengths), parts)
		free = slices.IndexFunc(lengths, func(e dim.Expr) bool { return dim.Equal(e, dim.Of(-1)) })
	}
	rest := s[axis]
	for i, length := range lengths {
		if i != free {
			rest = rest.Sub(length)
		}
	}
	if free >= 0 {
		lengths[free] = rest
	} else if !dim.MayEqual(rest, dim.Zero) {
		c.Failf("the lengths %v do not add up to %v", lengths, s[axis])
	}
	for i, length := range lengths {
		if !length.Exact() {
			length = clamp(length, dim.Zero, s[axis])
		}
		c.Set(i, c.Type(0), s.With(axis, length)...)
	}
}

// SliceRange is the part of one axis that a slice takes.
type SliceRange struct {
	Start, Len dim.Expr
	Step       int64
}

// SliceRanges returns what a Slice node takes of each axis.
func SliceRanges(c *Context) []SliceRange {
	s := c.Shape(0)
	ranges := make([]SliceRange, len(s))
	for i, size := range s {
		ranges[i] = SliceRange{Len: size, Step: 1}
	}
	starts, ends := c.Sizes("starts", 1), c.Sizes("ends", 2)
	axes, steps := c.Known("axes", 3), c.Known("steps", 4)
	suits := func(list []int64) bool { return list == nil || len(list) == len(starts) }
	c.Need(len(ends) == len(starts) && suits(axes) && suits(steps), "its starts, ends, axes and steps differ in length")
	for i := range starts {
		at := c.Axis(item(axes, i, int64(i)), len(s))
		ranges[at] = c.sliceRange(s[at], starts[i], ends[i], item(steps, i, 1))
	}
	return ranges
}

// item returns list[i], or def if the list is too short.
func item[T any](list []T, i int, def T) T {
	if i < len(list) {
		return list[i]
	}
	return def
}

// sliceRange applies Python's rules for start:end:step to an axis.
func (c *Context) sliceRange(size, start, end dim.Expr, step int64) SliceRange {
	index := func(i, lo, hi dim.Expr) dim.Expr {
		switch {
		case dim.Less(i, dim.Zero):
			i = i.Add(size)
		case !atLeast(i, dim.Zero):
			return c.Between(lo, hi)
		}
		return clamp(i, lo, hi)
	}
	if step > 0 {
		start, end = index(start, dim.Zero, size), index(end, dim.Zero, size)
	} else {
		last := size.Plus(-1)
		start = index(start, dim.Min(dim.Zero, last), last)
		end = index(end, dim.Of(-1), last)
	}
	return SliceRange{start, c.steps(start, end, step), step}
}

func slice(c *Context) {
	var out dim.Shape
	for _, r := range SliceRanges(c) {
		out = append(out, r.Len)
	}
	c.Like(out...)
}

// Pads returns what a Pad node adds before and after each axis.
func Pads(c *Context) (before, after dim.Shape) {
	rank := len(c.Shape(0))
	pads := c.Sizes("pads", 1)
	axes := c.Known("axes", 3)
	if c.Has(4) { // the pads after the axes are an input of their own
		pads = slices.Concat(pads, c.Sizes("", 4))
	}
	count := rank
	if axes != nil {
		count = len(axes)
	}
	c.Need(len(pads) == 2*count, "it has %d pads for %d axes", len(pads), count)
	before, after = make(dim.Shape, rank), make(dim.Shape, rank)
	for i := range count {
		at := c.Axis(item(axes, i, int64(i)), rank)
		before[at], after[at] = pads[i], pads[count+i]
		if c.Flag("paired", false) {
			before[at], after[at] = pads[2*i], pads[2*i+1]
		}
	}
	return before, after
}

func pad(c *Context) {
	before, after := Pads(c)
	out := slices.Clone(c.Shape(0))
	for i := range out {
		out[i] = out[i].Add(before[i]).Add(after[i])
	}
	c.Like(out...)
}

// GatherAxis returns the axis that a Gather node indexes.
func GatherAxis(c *Context) int { return c.Axis(c.KnownInt("axis", 2, 0), len(c.Shape(0))) }

func gather(c *Context) {
	data := c.Shape(0)
	indices := c.Shape(1)
	axis := GatherAxis(c)
	batch := c.Int("batch_dims", 0)
	if batch < 0 {
		batch += int64(len(indices))
	}
	c.Need(batch >= 0 && batch <= int64(min(axis, len(indices))), "batch_dims is out of range")
	c.Like(slices.Concat(data[:axis], indices[batch:], data[axis+1:])...)
}

func gatherND(c *Context) {
	data := c.Shape(0)
	indices := c.AtLeast(1, 1)
	batch := c.Int("batch_dims", 0)
	depth, ok := indices[len(indices)-1].Int()
	c.Need(ok && batch >= 0 && batch <= int64(len(data))-depth, "its indices reach past the data's %d axes", len(data))
	out := slices.Concat(indices[:len(indices)-1], data[batch+depth:])
	if c.Flag("merge_batch", false) && batch > 1 && batch < int64(len(indices)) {
		out = slices.Concat(dim.Shape{out[:batch].Elements()}, out[batch:])
	}
	c.Like(out...)
}
