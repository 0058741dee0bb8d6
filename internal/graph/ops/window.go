package ops

import (
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
)

func init() {
	define(Rule{Infer: conv}, "Conv")
	define(Rule{Infer: convTranspose}, "ConvTranspose")
	define(Rule{Infer: pool}, "AveragePool", "LpPool", "MaxPool")
	define(Rule{Infer: globalPool}, "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool")
}

// image is a shape taken apart. The attribute layout="NHWC" puts the channels last, at any rank.
type image struct {
	batch, channels dim.Expr
	spatial         dim.Shape
}

func channelsLast(c *Context) bool { return c.Text("layout", "") == "NHWC" }

func imageOf(c *Context, input int) image {
	s := c.AtLeast(input, 3)
	if channelsLast(c) {
		return image{s[0], s[len(s)-1], s[1 : len(s)-1]}
	}
	return image{s[0], s[1], s[2:]}
}

func (m image) shape(c *Context) dim.Shape {
	if channelsLast(c) {
		return slices.Concat(dim.Shape{m.batch}, m.spatial, dim.Shape{m.channels})
	}
	return slices.Concat(dim.Shape{m.batch, m.channels}, m.spatial)
}

// Window is how a convolution or a pool moves along one spatial axis.
type Window struct {
	Kernel, Stride, Dilation int64
	In, Out                  dim.Expr
	Before                   dim.Expr // the padding ahead of the first element
}

// extent is the length that the kernel covers.
func (w Window) extent() dim.Expr { return dim.Of(w.Kernel - 1).Times(w.Dilation).Plus(1) }

// WindowOf returns the windows of a Conv, ConvTranspose or pooling node.
func WindowOf(c *Context) []Window {
	switch c.Node.Op {
	case op.Conv:
		return windows(c, filterOf(c, 1).spatial, slide)
	case op.ConvTranspose:
		return windows(c, filterOf(c, 1).spatial, spread)
	}
	return windows(c, c.Sizes("kernel_shape", graph.None), slide)
}

// windows reads the attributes of each spatial axis of input 0; size then finds its output and padding.
func windows(c *Context, kernel dim.Shape, size func(c *Context, axis int, w *Window, after dim.Expr)) []Window {
	spatial := imageOf(c, 0).spatial
	pads := c.Ints("pads")
	sizes, ok := kernel.Ints()
	if !ok || len(sizes) != len(spatial) || len(pads) != 0 && len(pads) != 2*len(spatial) {
		c.Failf("the kernel %v or the pads %v do not suit %d spatial axes", kernel, pads, len(spatial))
	}
	if c.Text("auto_pad", "") == "VALID" {
		pads = nil
	}
	all := make([]Window, len(spatial))
	for i, in := range spatial {
		w := Window{
			Kernel:   sizes[i],
			Stride:   item(c.Ints("strides"), i, 1),
			Dilation: item(c.Ints("dilations"), i, 1),
			In:       in,
			Before:   dim.Of(item(pads, i, 0)),
		}
		c.Need(min(w.Kernel, w.Stride, w.Dilation) > 0, "its kernel, strides and dilations must be positive")
		size(c, i, &w, dim.Of(item(pads, len(spatial)+i, 0)))
		all[i] = w
	}
	return all
}

func samePadding(c *Context) bool { return strings.HasPrefix(c.Text("auto_pad", ""), "SAME") }

// half returns the share of a total padding that goes first.
func half(total dim.Expr, oddFirst bool) dim.Expr {
	if oddFirst {
		total = total.Plus(1)
	}
	return total.Div(dim.Of(2))
}

func slide(c *Context, axis int, w *Window, after dim.Expr) {
	stride := dim.Of(w.Stride)
	if samePadding(c) {
		w.Out = w.In.CeilDiv(stride)
		total := dim.Max(w.Out.Plus(-1).Mul(stride).Add(w.extent()).Sub(w.In), dim.Zero)
		w.Before = half(total, c.Text("auto_pad", "") == "SAME_LOWER")
		if c.Flag("keep_last_window", false) { // OpenVINO rounds up even here, which adds a window if the stride skips
			w.Out = w.In.Add(total).Sub(w.extent()).CeilDiv(stride).Plus(1)
		}
		return
	}
	room := w.In.Add(w.Before).Add(after).Sub(w.extent())
	if c.anySize() {
		_, quotient := room.Div(stride).Factor()
		c.inf.truncated[quotient] = true
	}
	w.Out = room.Div(stride).Plus(1)
	if c.Flag("ceil_mode", false) {
		w.Out = room.CeilDiv(stride).Plus(1)
		if !c.Flag("keep_last_window", false) { // a window may not start in the trailing padding
			w.Out = dim.Min(w.Out, w.In.Add(w.Before).CeilDiv(stride))
		}
	}
	if dim.Less(w.Out, dim.One) && !dim.Equal(w.In, dim.Zero) {
		c.Failf("spatial axis %d has size %v, too small for a window of %v; use a larger input", axis, w.In, w.extent())
	}
}

// spread is slide for a transposed convolution. An output size may be given, last in output_shape or input 3.
func spread(c *Context, axis int, w *Window, after dim.Expr) {
	full := w.In.Plus(-1).Times(w.Stride).Add(w.extent()).Plus(item(c.Ints("output_padding"), axis, 0))
	switch {
	case c.HasArg("output_shape", 3):
		given := c.sizes("output_shape", 3)
		rank := len(c.Shape(0))
		if len(given) == rank && channelsLast(c) {
			given = given[:rank-1]
		}
		c.Need(len(given) >= rank-2, "output_shape is too short")
		w.Out = given[len(given)-(rank-2)+axis]
	case samePadding(c):
		w.Out = w.In.Times(w.Stride)
	default:
		w.Out = full.Sub(w.Before).Sub(after)
		return
	}
	w.Before = half(dim.Max(full.Sub(w.Out), dim.Zero), c.Text("auto_pad", "") != "SAME_UPPER")
}

func outputSizes(windows []Window) dim.Shape {
	sizes := make(dim.Shape, len(windows))
	for i, w := range windows {
		sizes[i] = w.Out
	}
	return sizes
}

// filter is a convolution's weights taken apart, with the channels of all groups counted.
// In a transposed convolution's usual layout, out and in change places.
type filter struct {
	out, in dim.Expr
	spatial dim.Shape
}

// filterOf reads input i in the order that the attribute kernel_layout names, where HW is all spatial axes.
func filterOf(c *Context, i int) filter {
	s := c.AtLeast(i, 3)
	last := len(s) - 1
	groups := c.Int("group", 1)
	switch layout := c.Text("kernel_layout", "OIHW"); layout {
	case "OIHW":
		return filter{s[0], s[1].Times(groups), s[2:]}
	case "GOIHW":
		return filter{s[0].Mul(s[1]), s[0].Mul(s[2]), s[3:]}
	case "OHWI":
		return filter{s[0], s[last], s[1:last]}
	case "IHWO":
		return filter{s[last], s[0], s[1:last]}
	case "HWIO":
		return filter{s[last], s[last-1], s[:last-1]}
	default:
		c.Failf("unknown kernel layout %q", layout)
		return filter{}
	}
}

// convShape returns the output shape of convolving input 0 with the weights in input i.
func convShape(c *Context, i int) dim.Shape {
	x := imageOf(c, 0)
	f := filterOf(c, i)
	if !channelsLast(c) && !dim.MayEqual(x.channels, f.in) { // channels-last formats leave the groups implicit
		c.Failf("the input has %v channels, but the weights are for %v", x.channels, f.in)
	}
	return image{x.batch, f.out, outputSizes(windows(c, f.spatial, slide))}.shape(c)
}

func conv(c *Context) { c.Like(convShape(c, 1)...) }

func convTranspose(c *Context) {
	c.Like(image{imageOf(c, 0).batch, filterOf(c, 1).in, outputSizes(WindowOf(c))}.shape(c)...)
}

func pool(c *Context) {
	x := imageOf(c, 0)
	x.spatial = outputSizes(WindowOf(c))
	c.Like(x.shape(c)...)
	c.Set(1, c.TypeAttr("index_type", graph.Int64), x.shape(c)...)
}

func globalPool(c *Context) {
	x := imageOf(c, 0)
	x.spatial = slices.Repeat(dim.Shape{dim.One}, len(x.spatial))
	c.Like(x.shape(c)...)
}
