package kernel

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
)

func init() { define(ops.Kernels{"Stack": stack, "Unstack": unstack}) }

func stack(c *ops.Context) {
	layers(c, c.Out[0], c.In, func(x graph.Tensor, within view) {
		newMover(c, c.Out[0], x).views(x.Shape, within, dense(x.Shape))
	})
}

func unstack(c *ops.Context) {
	layers(c, input(c, 0), c.Out, func(out graph.Tensor, within view) {
		newMover(c, out, c.In[0]).views(out.Shape, dense(out.Shape), within)
	})
}

// layers is pieces for parts that lack the axis.
func layers(c *ops.Context, whole graph.Tensor, parts []graph.Tensor, visit func(graph.Tensor, view)) {
	axis := c.Axis(c.Int("axis", 0), len(whole.Shape))
	parts = slices.Clone(parts)
	for i, x := range parts {
		c.Need(len(x.Shape) == len(whole.Shape)-1, "%v is not a layer of %v", x.Shape, whole.Shape)
		parts[i].Shape = slices.Insert(slices.Clone(x.Shape), axis, 1)
	}
	pieces(c, whole, parts, axis, visit)
}
