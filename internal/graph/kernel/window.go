package kernel

import (
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
)

func init() { define(ops.Kernels{"MaxPool": maxPool, "AveragePool": averagePool}) }

// A grid is how a window slides, by spatial axis: at stop i, its tap t reads
// element i*stride + t*dilation - before of the image.
type grid struct{ kernel, stride, dilation, before, image, stops []int64 }

func gridOf(c *ops.Context) (g grid) {
	only(c, "layout", "NCHW")
	for _, w := range ops.WindowOf(c) {
		g.kernel = append(g.kernel, w.Kernel)
		g.stride = append(g.stride, w.Stride)
		g.dilation = append(g.dilation, w.Dilation)
		g.before = append(g.before, exact(w.Before))
		g.image = append(g.image, exact(w.In))
		g.stops = append(g.stops, exact(w.Out))
	}
	return g
}

// within returns the run [first, end) of i < n for which 0 <= i*step + offset < size.
func within(n, step, offset, size int64) (first, end int64) {
	first = min(max(floorDiv.ints(step-1-offset, step), 0), n)
	return first, min(max(floorDiv.ints(size-1-offset, step)+1, first), n)
}

// taps visits each tap with the stops at which it falls inside the image. These form a shape,
// whose first axis is so many planes, and which has a view of the image and one of the stops.
func (g grid) taps(planes int64, visit func(tap int, shape []int64, image, stops view)) {
	index := make([]int64, len(g.kernel))
	for tap, more := 0, true; more; tap, more = tap+1, advance(index, g.kernel) {
		shape := []int64{planes}
		image := dense(slices.Concat(shape, g.image))
		stops := dense(slices.Concat(shape, g.stops))
		for axis, t := range index {
			offset := t*g.dilation[axis] - g.before[axis]
			first, end := within(g.stops[axis], g.stride[axis], offset, g.image[axis])
			shape = append(shape, end-first)
			stops.start += int(first) * stops.strides[axis+1]
			image.start += int(first*g.stride[axis]+offset) * image.strides[axis+1]
			image.strides[axis+1] *= int(g.stride[axis])
		}
		visit(tap, shape, image, stops)
	}
}

// pool starts each output at a value, and then visits it with each element in its window.
func pool(c *ops.Context, start float64, visit func(to, from int)) grid {
	x := numbers(c, 0)
	g := gridOf(c)
	out := numeric(c, output(c, slices.Concat(x.Shape[:2], g.stops)...))
	transform(out, out, func(float64) float64 { return start })
	g.taps(x.Shape[0]*x.Shape[1], func(_ int, shape []int64, image, stops view) {
		each(shape, []view{stops, image}, func(at []int) { visit(at[0], at[1]) })
	})
	return g
}

func maxPool(c *ops.Context) {
	x := input(c, 0)
	out := c.Out[0]
	indices := graph.Tensor{}
	if len(c.Out) > 1 && c.Out[1].Data != nil {
		supports(c, !c.Flag("storage_order", false), "indices in column-major order are not implemented")
		indices = numeric(c, shaped(c, c.Out[1], out.Shape...))
		clear(indices.Data)
	}
	pool(c, saturated(x.Type, math.Inf(-1)), func(to, from int) {
		if v := x.Float(from); v > out.Float(to) {
			out.SetFloat(to, v)
			if indices.Data != nil {
				indices.SetInt(to, int64(from))
			}
		}
	})
}

func averagePool(c *ops.Context) {
	x := input(c, 0)
	out := c.Out[0]
	supports(c, x.Type.IsFloat(), "cannot average %v", x.Type)
	g := pool(c, 0, func(to, from int) { out.SetFloat(to, out.Float(to)+x.Float(from)) })
	if c.Flag("count_include_pad", false) {
		for axis := range g.image {
			g.image[axis] += g.before[axis] + padAfter(c, g, axis)
			g.before[axis] = 0
		}
	}
	index := make([]int64, len(g.stops))
	for i := range out.Len() {
		count := 1.0
		for axis, stop := range index {
			first, end := within(g.kernel[axis], g.dilation[axis], stop*g.stride[axis]-g.before[axis], g.image[axis])
			count *= float64(end - first)
		}
		out.SetFloat(i, out.Float(i)/count)
		advance(index, g.stops)
	}
}

// padAfter returns the padding at the end of an axis, or for automatic padding, enough for every window.
func padAfter(c *ops.Context, g grid, axis int) int64 {
	switch pads := c.Ints("pads"); only(c, "auto_pad", "NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER") {
	case "SAME_UPPER", "SAME_LOWER":
		return g.kernel[axis] * g.dilation[axis]
	case "NOTSET", "":
		if len(pads) > 0 {
			return pads[len(g.kernel)+axis]
		}
	}
	return 0
}
