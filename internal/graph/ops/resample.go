package ops

import (
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

func init() {
	define(Rule{Infer: resize}, "Resize")
	define(Rule{Infer: centerCropPad}, "CenterCropPad")
	define(Rule{Infer: depthToSpace, Moves: []int{0}}, "DepthToSpace")
	define(Rule{Infer: spaceToDepth, Moves: []int{0}}, "SpaceToDepth")
	define(Rule{Infer: col2Im}, "Col2Im")
	define(Rule{Infer: maxUnpool}, "MaxUnpool")
	define(Rule{Infer: like("Conv", nil, 0, 1)}, "DeformConv")
	define(Rule{Infer: affineGrid}, "AffineGrid")
	define(Rule{Infer: gridSample}, "GridSample")
	define(Rule{Infer: roiAlign}, "RoiAlign")
	define(Rule{Infer: func(c *Context) { poolRegions(c, c.sizes("pooled_shape", graph.None)) }}, "MaxRoiPool")
}

// axesOf checks the argument "axes", which is every axis if it is not given.
func (c *Context) axesOf(input, rank int) []int {
	given := c.Known("axes", input)
	if len(given) == 0 {
		given = make([]int64, rank)
		for i := range given {
			given[i] = int64(i)
		}
	}
	axes := make([]int, len(given))
	for i, a := range given {
		axes[i] = c.Axis(a, rank)
	}
	return axes
}

// resize takes sizes or else scales. IR adds its axes as input 4, and pads that come first.
func resize(c *Context) {
	out := slices.Clone(c.Shape(0))
	for i := range out {
		out[i] = out[i].Plus(item(c.Ints("pads_begin"), i, 0)).Plus(item(c.Ints("pads_end"), i, 0))
	}
	axes := c.axesOf(4, len(out))
	if c.HasArg("sizes", 3) && !(c.Has(3) && c.Shape(3).Elements() == dim.Zero) {
		sizes := c.sizes("sizes", 3)
		c.Need(len(sizes) == len(axes), "it has %d sizes for %d axes", len(sizes), len(axes))
		c.Like(fitSizes(c, out, axes, sizes)...)
		return
	}
	scales := c.Reals("scales", 2)
	c.Need(len(scales) == len(axes), "it has %d scales for %d axes", len(scales), len(axes))
	for i, axis := range axes {
		c.Need(scales[i] > 0, "its scales must be positive")
		out[axis] = scaled(out[axis], scales[i], c.Float("scale_margin", 0))
		if n, ok := out[axis].Const(); ok && scales[i] != 1 {
			out[axis] = c.derived(n)
		}
	}
	c.Like(out...)
}

// scaled multiplies a size and rounds down. Runtimes do so in single precision.
func scaled(size dim.Expr, scale, margin float64) dim.Expr {
	const exact = 1 << 10 // a whole number of these parts needs no rounding
	if parts := scale * exact; parts == math.Trunc(parts) {
		return size.Times(graph.Truncate(parts)).Div(dim.Of(exact))
	}
	return size.Map(func(n int64) int64 {
		if n == dim.Inf {
			return n
		}
		return graph.Truncate(float64(float32(n) * float32(scale+margin)))
	})
}

// fitSizes gives the axes their sizes or, to keep the aspect ratio, scales all as one of them.
func fitSizes(c *Context, s dim.Shape, axes []int, sizes dim.Shape) dim.Shape {
	policy := c.Text("keep_aspect_ratio_policy", "stretch")
	out := slices.Clone(s)
	extreme := map[string]func(a, b dim.Expr) dim.Expr{"not_larger": dim.Min, "not_smaller": dim.Max}[policy]
	for i, axis := range axes {
		out[axis] = sizes[i]
		for j, other := range axes {
			if extreme != nil && j != i { // rounded to nearest
				out[axis] = extreme(out[axis], c.Div(s[axis].Mul(sizes[j]).Times(2).Add(s[other]), s[other].Times(2)))
			}
		}
	}
	return out
}

func centerCropPad(c *Context) {
	s := c.Shape(0)
	sizes := c.sizes("", 1)
	axes := c.axesOf(graph.None, len(s))
	c.Need(len(sizes) == len(axes), "it has %d sizes for %d axes", len(sizes), len(axes))
	c.Like(fitSizes(c, s, axes, sizes)...)
}

// whole returns a / b, which must leave nothing over.
func (c *Context) whole(a, b dim.Expr) dim.Expr {
	q := c.Div(a, b)
	if !dim.MayEqual(q.Mul(b), a) {
		c.Failf("a size of %v is not a multiple of %v", a, b)
	}
	return q
}

func depthToSpace(c *Context) { moveBlocks(c, c.whole, dim.Expr.Mul) }
func spaceToDepth(c *Context) { moveBlocks(c, dim.Expr.Mul, c.whole) }

// moveBlocks trades channels for space, by the block size along each spatial axis.
func moveBlocks(c *Context, channels, space func(size, block dim.Expr) dim.Expr) {
	x := imageOf(c, 0)
	block := c.Count("blocksize")
	for i, size := range x.spatial {
		x.channels = channels(x.channels, block)
		x.spatial = x.spatial.With(i, space(size, block))
	}
	c.Like(x.shape(c)...)
}

// col2Im's input has a batch axis, except perhaps in IR.
func col2Im(c *Context) {
	s := c.Ranked(0, 2, 3)
	channels := c.whole(s[len(s)-2], c.sizes("", 2).Elements())
	c.Like(slices.Concat(s[:len(s)-2], dim.Shape{channels}, c.sizes("", 1))...)
}

func maxUnpool(c *Context) {
	if c.Has(2) {
		c.Like(c.sizes("", 2)...)
		return
	}
	x := imageOf(c, 0)
	x.spatial = outputSizes(windows(c, c.Sizes("kernel_shape", graph.None), spread))
	c.Like(x.shape(c)...)
}

func affineGrid(c *Context) {
	size := c.sizes("", 1)
	c.Need(len(size) > 2, "it needs the sizes of an image")
	c.Like(slices.Concat(c.Exactly(0, 3)[:1], size[2:], dim.ShapeOf(int64(len(size)-2)))...)
}

func gridSample(c *Context) {
	x := c.AtLeast(0, 3)
	grid := c.Exactly(1, len(x))
	c.Like(slices.Concat(x[:2], grid[1:len(grid)-1])...)
}

func roiAlign(c *Context) {
	poolRegions(c, dim.ShapeOf(c.Int("output_height", 1), c.Int("output_width", 1)))
}

// poolRegions gives each region of input 1 the channels of input 0, at one size.
func poolRegions(c *Context, size dim.Shape) {
	c.Like(slices.Concat(c.AtLeast(1, 1)[:1], c.AtLeast(0, 3)[1:2], size)...)
}
