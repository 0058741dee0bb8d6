package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

func init() {
	define(Rule{Infer: random, Varies: true}, "RandomNormal", "RandomUniform")
	define(Rule{Infer: shapedLikeInput, Varies: true}, "Bernoulli", "RandomNormalLike", "RandomUniformLike")
	define(Rule{Infer: multinomial, Varies: true}, "Multinomial")
	define(Rule{Infer: shapedLikeInput}, "EyeLike")
	define(Rule{Infer: oneHot}, "OneHot")
}

func random(c *Context) { c.Set(0, c.TypeAttr("dtype", graph.Float32), c.sizes("shape", 0)...) }

func shapedLikeInput(c *Context) { c.Set(0, c.TypeAttr("dtype", c.Type(0)), c.Shape(0)...) }

func multinomial(c *Context) {
	samples := dim.One
	if c.HasArg("sample_size", 1) {
		samples = c.count("sample_size", 1)
	}
	c.Set(0, c.TypeAttr("dtype", graph.Int32), withLast(c.AtLeast(0, 1), samples)...)
}

func oneHot(c *Context) {
	s := c.Shape(0)
	c.Set(0, c.Type(2), slices.Insert(slices.Clone(s), c.Axis(c.Int("axis", -1), len(s)+1), c.count("", 1))...)
}
