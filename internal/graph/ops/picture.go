package ops

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// The operators here work on images in ways that ONNX lacks.
func init() {
	define(Rule{Infer: adaptivePool}, "AdaptiveAveragePool", "AdaptiveMaxPool")
	define(Rule{Infer: imagePatches}, "ImagePatches")
	define(Rule{Infer: yuvToRGB}, "YUVToRGB")
}

func adaptivePool(c *Context) {
	x := imageOf(c, 0)
	x.spatial = c.sizes("", 1)
	c.Like(x.shape(c)...)
	c.Set(1, c.TypeAttr("index_type", graph.Int64), x.shape(c)...)
}

func imagePatches(c *Context) {
	x := imageOf(c, 0)
	x.channels = x.channels.Mul(c.Sizes("kernel_shape", graph.None).Elements())
	x.spatial = outputSizes(WindowOf(c))
	c.Like(x.shape(c)...)
}

// yuvToRGB takes a 4:2:0 image with its channels last, as separate planes or with the colours below the luma.
func yuvToRGB(c *Context) {
	s := c.Exactly(0, 4).With(3, dim.Of(3))
	if !c.Has(1) {
		s[1] = s[1].Times(2).Div(dim.Of(3))
	}
	c.Like(s...)
}
