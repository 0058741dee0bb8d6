package ops

import (
	"math/bits"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

func init() {
	define(Rule{Infer: quantize, Storage: MayOverwrite}, "QuantizeLinear")
	define(Rule{Infer: dequantize, Storage: MayOverwrite}, "DequantizeLinear")
	define(Rule{Infer: dynamicQuantize}, "DynamicQuantizeLinear")
	define(Rule{Infer: typed(like("Conv", nil, 0, 1), always(graph.Int32))}, "ConvInteger")
	define(Rule{Infer: typed(like("MatMul", nil, 0, 1), always(graph.Int32))}, "MatMulInteger")
	define(Rule{Infer: typed(like("Conv", nil, 0, 3), ofInput(7, graph.Uint8))}, "QLinearConv")
	define(Rule{Infer: typed(like("MatMul", nil, 0, 3), ofInput(7, graph.Uint8))}, "QLinearMatMul")
	define(Rule{Infer: dequantizePacked}, "DequantizePacked")
	define(Rule{Infer: packCodes}, "Pack")
	define(Rule{Infer: unpackCodes}, "Unpack")
}

func quantize(c *Context) {
	c.Set(0, c.TypeAttr("output_dtype", c.typeOr(2, graph.Uint8)), c.Shape(0)...)
}

func dequantize(c *Context) {
	c.Set(0, c.TypeAttr("output_dtype", c.typeOr(1, graph.Float32)), c.Shape(0)...)
}

func dynamicQuantize(c *Context) {
	c.Set(0, graph.Uint8, c.Shape(0)...)
	c.Set(1, graph.Float32)
	c.Set(2, graph.Uint8)
}

func dequantizePacked(c *Context) {
	c.Set(0, c.TypeAttr("output_dtype", graph.Float32), c.sizes("shape", graph.None)...)
}

// packCodes fills words with codes of some bits each, or with groups of digits in some radix.
func packCodes(c *Context) {
	s := c.Shape(0)
	t := c.TypeAttr("output_type", graph.Uint8)
	axis := c.Axis(c.Int("axis", -1), len(s))
	c.Need(t == graph.Uint8 || t == graph.Uint32, "it cannot pack into %v", t)
	var used dim.Expr
	if radix := c.Int("radix", 0); radix < 2 {
		used = s[axis].Mul(c.Count("bits"))
	} else {
		group := c.Count("group_size")
		combinations := dim.One
		for range min(c.Int("group_size", 0), 63) {
			combinations = combinations.Times(radix)
		}
		used = s[axis].CeilDiv(group).Times(int64(bits.Len64(uint64(combinations.Peek().Hi - 1))))
	}
	c.Set(0, t, s.With(axis, used.CeilDiv(dim.Of(t.Bits())))...)
}

func unpackCodes(c *Context) {
	s := c.Shape(0)
	c.Set(0, graph.Uint8, s.With(c.Axis(c.Int("axis", -1), len(s)), c.count("", 1))...)
}
