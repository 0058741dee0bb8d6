package kernel

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
)

func init() {
	define(ops.Kernels{"Constant": constant, "ConstantOfShape": constantOfShape, "Range": sequence})
	define(ops.Kernels{"Shape": shape, "Size": size})
}

// fillWith repeats a stored value to fill the output.
func fillWith(c *ops.Context, v *graph.Value) {
	c.Need(v != nil && v.Weight != nil, "it has no value")
	x, err := v.Load()
	c.Need(err == nil, "%w", err)
	if out := c.Out[0]; x.Type != out.Type { // a pass has changed the precision
		stored := numeric(c, x)
		x = numeric(c, graph.NewTensor(out.Type, x.Shape...))
		transform(x, stored, func(f float64) float64 { return saturated(out.Type, f) })
	}
	fill(c, c.Out[0], x)
}

func constant(c *ops.Context) { fillWith(c, c.Node.Outputs[0]) }

func constantOfShape(c *ops.Context) {
	if v := graph.Attr[*graph.Value](c.Node, "value", nil); v != nil {
		fillWith(c, v)
	} else {
		clear(c.Out[0].Data)
	}
}

func setInts(c *ops.Context, values ...int64) {
	out := numeric(c, counted(c, c.Out[0], len(values)))
	for i, n := range values {
		out.SetInt(i, n)
	}
}

func shape(c *ops.Context) {
	sizes, _ := ops.ShapeRange(c).Ints()
	setInts(c, sizes...)
}

func size(c *ops.Context) { setInts(c, int64(input(c, 0).Len())) }

func sequence(c *ops.Context) {
	start := counted(c, numbers(c, 0), 1)
	delta := graph.Tensor{Type: graph.Uint8, Data: []byte{1}}
	if c.Has(2) {
		delta = counted(c, numbers(c, 2), 1)
	}
	out := numeric(c, c.Out[0])
	for i := range out.Len() {
		if out.Type.IsInteger() {
			out.SetInt(i, start.Int(0)+int64(i)*delta.Int(0))
		} else {
			out.SetFloat(i, start.Float(0)+float64(i)*delta.Float(0))
		}
	}
}
