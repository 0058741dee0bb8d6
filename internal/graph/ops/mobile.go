package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// The operators of mobile runtimes that ONNX cannot say in one node.
// Their outputs have the types that the file declares.
func init() {
	// These stand for whole families, of which only the shape is known.
	define(Rule{Infer: shaped(func(c *Context) dim.Shape { return c.Shape(0) })}, "SameShape")
	define(Rule{Infer: shaped(givenShape)}, "GivenShape")
	define(Rule{Infer: shaped(givenShape), Varies: true}, "RandomOfShape")

	define(Rule{Infer: shaped(dense)}, "Dense")
	define(Rule{Infer: shaped(svdf), Varies: true}, "SVDF")
	define(Rule{Infer: recurrentLayer, Varies: true}, "RecurrentLayer")
	define(Rule{Infer: shaped(stacked), Moves: everyInput}, "Stack")
	define(Rule{Infer: unstack, Moves: []int{0}}, "Unstack")
	define(Rule{Infer: shaped(sliceBySize), Fold: sliceList}, "SliceBySize")
	define(Rule{Infer: shaped(func(*Context) dim.Shape { return nil }), Fold: rankOf}, "Rank")
	define(Rule{Infer: shaped(broadcastRank), Fold: broadcastShapes}, "BroadcastShapes")
	define(Rule{Infer: shaped(reinterpret)}, "Reinterpret")
	define(Rule{Infer: shaped(diagonal)}, "Diagonal")
	define(Rule{Infer: shaped(realFFT2D)}, "RealFFT2D")
	define(Rule{Infer: shaped(segmentReduce)}, "SegmentReduce")
	define(Rule{Infer: shaped(argWhere)}, "ArgWhere")
	define(Rule{Infer: shaped(sampleClasses), Varies: true}, "SampleClasses")
	define(Rule{Infer: paddedNonMaxSuppression}, "PaddedNonMaxSuppression")
	define(Rule{Infer: detectionPostProcess}, "DetectionPostProcess")
}

// declaredType returns the type that the file gives output i.
func (c *Context) declaredType(i int) graph.DType {
	c.Need(i < len(c.Node.Outputs) && c.Node.Outputs[i] != nil, "output %d is missing", i)
	return c.Node.Outputs[i].Type
}

func (c *Context) setShape(i int, shape ...dim.Expr) { c.Set(i, c.declaredType(i), shape...) }

// shaped makes a rule of a function that gives the shape of the only output.
func shaped(shape func(*Context) dim.Shape) func(*Context) {
	return func(c *Context) { c.setShape(0, shape(c)...) }
}

func givenShape(c *Context) dim.Shape { return c.sizes("", 0) }

// dense multiplies by weights of shape [units, depth]. Without keepdims, the input is taken as rows of that depth.
func dense(c *Context) dim.Shape {
	x := c.Shape(0)
	weights := c.Exactly(1, 2)
	if c.Flag("keepdims", false) {
		last := len(c.AtLeast(0, 1)) - 1
		c.Same(x[last], weights[1])
		return x.With(last, weights[0])
	}
	total := x.Elements()
	depth := weights[1]
	rows := c.Div(total, depth)
	c.Need(dim.MayEqual(rows.Mul(depth), total), "%v elements do not make rows of %v", total, depth)
	return dim.Shape{rows, weights[0]}
}

// needState checks a layer's state, which the runtime does not resize with the batch.
func (c *Context) needState(i int, batch, each dim.Expr) {
	if state := c.input(i); !dim.MayEqual(state.Shape.Elements(), batch.Mul(each)) {
		const clash = "a batch of %v needs its state %q to have the shape %v; give it that shape too"
		c.Failf(clash, batch, state.Name, dim.Shape{batch, each})
	}
}

func svdf(c *Context) dim.Shape {
	batch, timeWeights := c.Exactly(0, 2)[0], c.Exactly(2, 2)
	c.needState(4, batch, timeWeights.Elements())
	return dim.Shape{batch, timeWeights[0].Div(c.Count("rank"))}
}

// recurrentLayer is an RNN or LSTM whose state is among its inputs. The attribute directions holds two
// inputs for each direction: recurrent weights whose last axis is the output's, and the hidden state.
func recurrentLayer(c *Context) {
	x := c.Ranked(0, 2, 3)
	batch := x[0]
	last := len(x) - 1
	if len(x) == 3 && c.Flag("time_major", true) {
		batch = x[1]
	}
	merged := dim.Zero
	for i, inputs := 0, c.Ints("directions"); 2*i+1 < len(inputs); i++ {
		units := c.Exactly(int(inputs[2*i]), 2)[1]
		c.needState(int(inputs[2*i+1]), batch, units)
		merged = merged.Add(units)
		if c.Flag("merge", false) {
			c.setShape(0, x.With(last, merged)...)
		} else {
			c.setShape(i, x.With(last, units)...)
		}
	}
}

func stacked(c *Context) dim.Shape {
	each := slices.Clone(c.Shape(0))
	for i := range c.Node.Inputs {
		for axis, e := range c.Exactly(i, len(each)) {
			each[axis] = c.Same(each[axis], e)
		}
	}
	return slices.Insert(each, c.Axis(c.Int("axis", 0), len(each)+1), dim.Of(int64(len(c.Node.Inputs))))
}

func unstack(c *Context) {
	s := c.Shape(0)
	axis := c.Axis(c.Int("axis", 0), len(s))
	c.Same(s[axis], dim.Of(int64(len(c.Node.Outputs))))
	for i := range c.Node.Outputs {
		c.setShape(i, slices.Concat(s[:axis], s[axis+1:])...)
	}
}

// sliceBySize takes starts and sizes, where a size of -1 reaches to the end.
func sliceBySize(c *Context) dim.Shape {
	s := c.Shape(0)
	starts := c.sizes("", 1)
	sizes := slices.Clone(c.Sizes("", 2))
	c.Need(len(starts) == len(s) && len(sizes) == len(s), "it needs a start and a size for each of %d axes", len(s))
	for i, size := range sizes {
		switch {
		case !size.Exact():
			sizes[i] = c.UpTo(s[i])
		case dim.Equal(size, dim.Of(-1)):
			sizes[i] = s[i].Sub(dim.Min(starts[i], s[i]))
		case dim.Less(s[i], starts[i].Add(size)):
			c.Failf("axis %d has size %v, too small for %v elements from %v", i, s[i], size, starts[i])
		}
	}
	return sizes
}

// sliceList folds a slice of a list, such as a shape.
func sliceList(c *Context) []dim.Expr {
	if len(c.Shape(0)) != 1 || len(c.Node.Outputs[0].Shape) != 1 || !c.Type(0).IsInteger() {
		return nil
	}
	list := c.Sizes("", 0)
	start, known := c.Size("", 1).Int()
	n, _ := c.Node.Outputs[0].Shape[0].Int()
	if !known || start < 0 || start > int64(len(list))-n {
		return nil
	}
	return list[start : start+n]
}

func rankOf(c *Context) []dim.Expr { return dim.ShapeOf(int64(len(c.Shape(0)))) }

func broadcastRank(c *Context) dim.Shape {
	return dim.Shape{dim.Max(c.Exactly(0, 1)[0], c.Exactly(1, 1)[0])}
}

func broadcastShapes(c *Context) []dim.Expr { return c.Broadcast(c.sizes("", 0), c.sizes("", 1)) }

// reinterpret keeps the bytes: a narrower type adds a last axis, and a wider one takes it away.
func reinterpret(c *Context) dim.Shape {
	s := c.Shape(0)
	from := c.Type(0).Bits()
	to := c.declaredType(0).Bits()
	c.Need(min(from, to) > 0, "its types have no fixed width")
	switch {
	case from > to:
		return append(slices.Clone(s), dim.Of(from/to))
	case from < to:
		return s[:len(c.AtLeast(0, 1))-1]
	}
	return s
}

func diagonal(c *Context) dim.Shape {
	s := c.AtLeast(0, 1)
	return append(slices.Clone(s), s[len(s)-1])
}

func realFFT2D(c *Context) dim.Shape {
	s := c.AtLeast(0, 2)
	lengths := c.sizes("", 1)
	c.Need(len(lengths) == 2, "it needs two lengths")
	return slices.Concat(s[:len(s)-2], dim.Shape{lengths[0], lengths[1].Div(dim.Of(2)).Plus(1)})
}

// segmentReduce takes data, the segment of each of its leading elements, and the number of segments.
func segmentReduce(c *Context) dim.Shape {
	leading := len(c.Shape(1))
	return slices.Concat(dim.Shape{dim.Max(c.Size("", 2), dim.Zero)}, c.AtLeast(0, leading)[leading:])
}

func argWhere(c *Context) dim.Shape {
	return dim.Shape{c.UpTo(c.Shape(0).Elements()), dim.Of(int64(len(c.Shape(0))))}
}

func sampleClasses(c *Context) dim.Shape {
	return dim.Shape{c.Exactly(0, 2)[0], dim.Max(c.Size("", 1), dim.Zero)}
}

// paddedNonMaxSuppression gives lists of the length in input 2, and last the number of their valid entries.
func paddedNonMaxSuppression(c *Context) {
	last := len(c.Node.Outputs) - 1
	for i := range last {
		c.setShape(i, dim.Max(c.Size("", 2), dim.Zero))
	}
	c.setShape(max(last, 0))
}

// detectionPostProcess gives an SSD's boxes, classes, scores and their number.
func detectionPostProcess(c *Context) {
	batch := c.Exactly(0, 3)[0]
	n := c.Count("max_detections").Mul(c.Count("max_classes_per_detection"))
	c.setShape(0, batch, n, dim.Of(4))
	c.setShape(1, batch, n)
	c.setShape(2, batch, n)
	c.setShape(3, dim.One)
}
