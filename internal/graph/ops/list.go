package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// An ONNX sequence that the graph builds is sized as one tensor: its items stacked along a new
// first axis. If they differ in shape it is flat, and facts.items lists them. An optional is its element.
func init() {
	define(Rule{Infer: func(c *Context) { c.Set(0, c.TypeAttr("dtype", graph.Float32), noItems...) }}, "SequenceEmpty")
	define(Rule{Infer: constructSequence}, "SequenceConstruct")
	define(Rule{Infer: splitToSequence}, "SplitToSequence")
	define(Rule{Infer: insertItem}, "SequenceInsert")
	define(Rule{Infer: eraseItem}, "SequenceErase")
	define(Rule{Infer: itemAt}, "SequenceAt")
	define(Rule{Infer: concatItems}, "ConcatFromSequence")
	define(Rule{Infer: sizeOf, Fold: foldLength}, "SequenceLength")
	define(Rule{Infer: optional}, "Optional")
	define(Rule{Infer: sameAsInput, Storage: View}, "OptionalGetElement")
	define(Rule{Infer: func(c *Context) { c.Set(0, graph.Bool) }}, "OptionalHasElement")
}

// maxItems is the most items that are followed one by one. More share a bound.
const maxItems = 1024

// noItems is the shape of an empty sequence or optional, whose items have no rank yet.
var noItems = dim.Shape{dim.Zero}

// keepSequences are the operators that hand a sequence on as it is.
var keepSequences = []graph.Op{"Identity", "Optional", "OptionalGetElement"}

func allAlike(items []dim.Shape) bool {
	return !slices.ContainsFunc(items, func(s dim.Shape) bool { return !slices.Equal(s, items[0]) })
}

func foldLength(c *Context) []dim.Expr { return []dim.Expr{c.sequenceLength()} }

// items returns the shapes in v if it is a sequence in which they differ.
func (c *Context) items(v *graph.Value) []dim.Shape {
	for {
		switch f, p := c.inf.facts[v.ID], v.Producer; {
		case f.items != nil || len(v.Shape) != 1:
			return f.items
		case f.copyOf != nil:
			v = f.copyOf
		case p != nil && p.Input(0) != nil && slices.Contains(keepSequences, p.Op):
			v = p.Inputs[0]
		default:
			return nil
		}
	}
}

// stacked returns v's shape. That of a flat sequence becomes its length and a bound on its items.
func (c *Context) stacked(v *graph.Value) dim.Shape {
	if items := c.items(v); items != nil {
		return c.stack(items)
	}
	return v.Shape
}

func (c *Context) stack(items []dim.Shape) dim.Shape {
	item := items[0]
	for _, s := range items[1:] {
		item = c.eitherShape(item, s)
	}
	return slices.Concat(dim.ShapeOf(int64(len(items))), item)
}

// eitherShape returns a shape that is a or b, as the data decides.
func (c *Context) eitherShape(a, b dim.Shape) dim.Shape {
	c.Need(len(a) == len(b), "%w: it may be %v or %v", errNoSize, a, b)
	shape := make(dim.Shape, len(a))
	for axis := range shape {
		shape[axis] = c.either(a[axis], b[axis])
	}
	return shape
}

// sequence returns the stacked shape of input 0.
func (c *Context) sequence() dim.Shape {
	c.AtLeast(0, 1)
	return c.stacked(c.input(0))
}

func (c *Context) sequenceLength() dim.Expr {
	if items := c.items(c.input(0)); items != nil {
		return dim.Of(int64(len(items)))
	}
	return c.AtLeast(0, 1)[0]
}

// listed returns a copy of the items of input 0, if their number is small and constant.
func (c *Context) listed() ([]dim.Shape, bool) {
	if items := c.items(c.input(0)); items != nil {
		return slices.Clone(items), true
	}
	s := c.AtLeast(0, 1)
	n, ok := s[0].Const()
	if !ok || n > maxItems {
		return nil, false
	}
	return slices.Repeat([]dim.Shape{s[1:]}, int(n)), true
}

// position returns the index that input i gives in a list, or def. It reports false if data decides.
func (c *Context) position(i, length, def int) (int, bool) {
	if !c.Has(i) {
		return def, def >= 0
	}
	at, ok := c.Size("", i).Int()
	if at < 0 {
		at += int64(length)
	}
	c.Need(!ok || at >= 0 && at <= int64(def), "position %d is outside a sequence of %d", at, length)
	return int(at), ok
}

func (c *Context) setItems(t graph.DType, items []dim.Shape) {
	switch {
	case len(items) == 0:
		c.Set(0, t, noItems...)
	case len(items) > maxItems || allAlike(items):
		c.Set(0, t, c.stack(items)...)
	case len(c.Node.Outputs) > 0 && c.Node.Outputs[0] != nil:
		total := dim.Zero
		for _, s := range items {
			total = total.Add(s.Elements())
		}
		c.Set(0, t, total)
		c.inf.facts[c.Node.Outputs[0].ID].items = items
	}
}

func constructSequence(c *Context) {
	items := make([]dim.Shape, len(c.Node.Inputs))
	for i := range items {
		items[i] = c.Shape(i)
	}
	c.setItems(c.Type(0), items)
}

// splitToSequence cuts into listed lengths, or into pieces of one length with a shorter last one.
func splitToSequence(c *Context) {
	s := c.Shape(0)
	axis := c.Axis(c.Int("axis", 0), len(s))
	if !c.Has(1) {
		piece := &graph.Slicing{Axis: axis}
		if c.Flag("keepdims", true) {
			piece.Part = 1
		}
		c.Like(slices.Concat(s[axis:axis+1], c.piece(s, piece))...)
		return
	}
	lengths := c.Sizes("", 1)
	if len(c.Shape(1)) == 0 {
		part := lengths[0]
		c.Need(dim.Less(dim.Zero, part), "%w: the length of its pieces is %v", errNoSize, part)
		count := s[axis].CeilDiv(part)
		if dim.Equal(count.Mul(part), s[axis]) {
			c.Like(slices.Concat(dim.Shape{count}, s.With(axis, part))...)
			return
		}
		n, ok := count.Int()
		if !ok || n > maxItems {
			c.Like(slices.Concat(dim.Shape{count}, s.With(axis, c.UpTo(part)))...)
			return
		}
		lengths = append(slices.Repeat(lengths, int(n-1)), s[axis].Sub(part.Times(n-1)))
	}
	items := make([]dim.Shape, len(lengths))
	for i, length := range lengths {
		items[i] = s.With(axis, clamp(length, dim.Zero, s[axis]))
	}
	c.setItems(c.Type(0), items)
}

func insertItem(c *Context) {
	if items, ok := c.listed(); ok {
		if at, ok := c.position(2, len(items), len(items)); ok {
			c.setItems(c.Type(1), slices.Insert(items, at, c.Shape(1)))
			return
		}
	}
	s := c.sequence()
	item := c.Shape(1)
	if s[0] != dim.Zero {
		item = c.eitherShape(s[1:], item)
	}
	c.Set(0, c.Type(1), slices.Concat(dim.Shape{s[0].Plus(1)}, item)...)
}

func eraseItem(c *Context) {
	if items, ok := c.listed(); ok {
		if at, ok := c.position(1, len(items), len(items)-1); ok {
			c.setItems(c.Type(0), slices.Delete(items, at, at+1))
			return
		}
	}
	s := c.sequence()
	c.Like(s.With(0, dim.Max(s[0].Plus(-1), dim.Zero))...)
}

func itemAt(c *Context) {
	if items := c.items(c.input(0)); items != nil {
		if at, ok := c.position(1, len(items), len(items)-1); ok {
			c.Like(items[at]...)
			return
		}
	}
	c.Like(c.sequence()[1:]...)
}

func concatItems(c *Context) {
	s := c.sequence()
	if c.Flag("new_axis", false) {
		c.Like(slices.Insert(slices.Clone(s[1:]), c.Axis(c.Int("axis", 0), len(s)), s[0])...)
		return
	}
	axis := c.Axis(c.Int("axis", 0), len(s)-1)
	total := s[1+axis].Mul(s[0])
	if items := c.items(c.input(0)); items != nil {
		total = dim.Zero
		for _, item := range items {
			total = total.Add(item[axis])
		}
	}
	c.Like(s[1:].With(axis, total)...)
}

func optional(c *Context) {
	if c.Has(0) {
		sameAsInput(c)
	} else {
		c.Set(0, graph.Float32, noItems...)
	}
}
