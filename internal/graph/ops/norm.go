package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

func init() {
	define(Rule{Infer: sameAsInput}, "GroupNormalization", "InstanceNormalization", "MeanVarianceNormalization")
	define(Rule{Infer: sameAsInput}, "LRN", "LpNormalization", "LogCumSumExp")
	define(Rule{Infer: batchNorm, Storage: MayOverwrite}, "BatchNormalization")
	define(Rule{Infer: layerNorm}, "LayerNormalization")
	define(Rule{Infer: rmsNorm}, "RMSNormalization")
	define(Rule{Infer: loss}, "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
}

// batchNorm also gives, in training, the statistics of each channel.
func batchNorm(c *Context) {
	sameAsInput(c)
	for i := 1; i < len(c.Node.Outputs); i++ {
		c.Set(i, c.Type(3), c.Shape(3)...)
	}
}

// setStatistics gives the outputs from 1 to last the shape of a mean over the normalised axes.
func setStatistics(c *Context, last int) {
	s := c.Shape(0)
	axis := c.Axis(c.Int("axis", -1), len(s))
	for i := 1; i <= min(last, len(c.Node.Outputs)-1); i++ {
		ones := slices.Repeat(dim.Shape{dim.One}, len(s)-axis)
		c.Set(i, c.TypeAttr("stash_type", graph.Float32), slices.Concat(s[:axis], ones)...)
	}
}

func layerNorm(c *Context) {
	sameAsInput(c)
	setStatistics(c, 2)
}

// rmsNorm's result has the type of its scale.
func rmsNorm(c *Context) {
	c.Set(0, c.typeOr(1, c.Type(0)), c.Shape(0)...)
	setStatistics(c, 1)
}

func loss(c *Context) {
	var shape dim.Shape // a scalar, once reduced
	if c.Text("reduction", "mean") == "none" {
		shape = c.Shape(1)
	}
	c.Like(shape...)
	c.Set(1, c.Type(0), c.Shape(0)...)
}
