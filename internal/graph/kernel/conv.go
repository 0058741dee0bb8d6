package kernel

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
)

// bandElements is how large a convolution lets its matrix of columns be, unless one row of stops needs more.
const bandElements = 1 << 18

// A convolution relates an image to its stops through weights [groups, filters, depth, taps],
// where a group has depth channels of the image and filters channels of the stops.
type convolution struct {
	grid
	weights                graph.Tensor
	groups, filters, depth int64
}

func convolutionOf(c *ops.Context) convolution {
	v := convolution{grid: gridOf(c), weights: numbers(c, 1), groups: c.Int("group", 1)}
	s := v.weights.Shape
	if only(c, "kernel_layout", "OIHW", "GOIHW") == "GOIHW" {
		v.groups, v.filters, v.depth = s[0], s[1], s[2]
	} else if v.groups > 0 {
		v.filters, v.depth = s[0]/v.groups, s[1]
	}
	c.Need(v.groups > 0 && product(slices.Concat([]int64{v.groups, v.filters, v.depth}, v.kernel)) == v.weights.Len(),
		"the weights %v do not suit %d groups", s, v.groups)
	supports(c, input(c, 0).Type.IsFloat(), "cannot convolve %v", c.In[0].Type)
	return v
}

// A band is some rows of the stops, for one group of one image. Its columns hold,
// for each channel and tap, the element of the image under that tap at each stop.
type band struct {
	weights, columns, stops matrix
	height, width           int // of columns
	// taps pairs the elements of columns with those of the image.
	taps func(visit func(shape []int64, columns, image view))
}

// bands checks the two tensors, and visits the bands that make up the work.
func (v convolution) bands(c *ops.Context, image, stops graph.Tensor, visit func(band)) {
	batch := c.In[0].Shape[0]
	shaped(c, numeric(c, image), slices.Concat([]int64{batch, v.groups * v.depth}, v.image)...)
	shaped(c, numeric(c, stops), slices.Concat([]int64{batch, v.groups * v.filters}, v.stops)...)
	taps, row, plane := product(v.kernel), product(v.stops[1:]), product(v.stops)
	height := int(v.depth) * taps
	rows := int64(max(bandElements/max(height*row, 1), 1))
	for group := range int(batch * v.groups) {
		for top := int64(0); top < v.stops[0]; top += rows {
			g := v.grid
			g.stops, g.before = slices.Clone(v.stops), slices.Clone(v.before)
			g.stops[0] = min(rows, v.stops[0]-top)
			g.before[0] = v.before[0] - top*v.stride[0]
			b := band{height: height, width: product(g.stops)}
			b.weights = matrix{v.weights, group % int(v.groups) * int(v.filters) * height, height, 1}
			b.stops = matrix{stops, group*int(v.filters)*plane + int(top)*row, plane, 1}
			b.columns = matrix{temporary(c, image.Type, int64(height), int64(b.width)), 0, b.width, 1}
			b.taps = func(visit func([]int64, view, view)) {
				g.taps(v.depth, func(tap int, shape []int64, image, columns view) {
					image.start += group * int(v.depth) * image.strides[0]
					columns.start += tap * b.width
					columns.strides[0] *= taps
					visit(shape, columns, image)
				})
			}
			visit(b)
		}
	}
}

// temporary returns a tensor in the scratch space.
func temporary(c *ops.Context, t graph.DType, shape ...int64) graph.Tensor {
	const limit = 1 << 32
	x := graph.Tensor{Type: t, Shape: shape}
	c.Need(x.Bytes() < limit, "it needs %d bytes of temporary space; the limit is %d", x.Bytes(), int64(limit))
	x.Data = c.Scratch(int(x.Bytes()))[:x.Bytes()]
	return x
}

func (mul multiplier) conv(c *ops.Context) {
	v := convolutionOf(c)
	v.bands(c, c.In[0], c.Out[0], func(b band) {
		clear(b.columns.Data)
		b.taps(newMover(c, b.columns.Tensor, c.In[0]).views)
		mul(int(v.filters), b.width, b.height, b.weights, b.columns, b.stops)
	})
	addBias(c)
}

// convTranspose runs a convolution backwards: its input is the stops, and its output the image.
func (mul multiplier) convTranspose(c *ops.Context) {
	v := convolutionOf(c)
	out := c.Out[0]
	v.image, v.stops = v.stops, v.image
	clear(out.Data)
	v.bands(c, out, c.In[0], func(b band) {
		b.weights.down, b.weights.across = b.weights.across, b.weights.down
		mul(b.height, b.width, int(v.filters), b.weights, b.stops, b.columns)
		b.taps(func(shape []int64, columns, image view) {
			each(shape, []view{image, columns}, func(at []int) {
				sum := out.Float(at[0]) + b.columns.Float(at[1])
				out.SetFloat(at[0], sum)
			})
		})
	})
	addBias(c)
}

func addBias(c *ops.Context) {
	if out := c.Out[0]; c.Has(2) {
		apply(c, add, out, out, perChannel(c, 2, out.Shape))
	}
}

// perChannel returns input i, a number for each channel, shaped to broadcast over an image.
func perChannel(c *ops.Context, i int, image []int64) graph.Tensor {
	x := counted(c, numbers(c, i), int(image[1]))
	x.Shape = slices.Repeat([]int64{1}, len(image))
	x.Shape[1] = image[1]
	return x
}
