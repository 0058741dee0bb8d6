package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// The operators that onnxruntime's optimiser, quantizer and model builder add, apart from attention.
func init() {
	nhwc := graph.Attrs{"layout": "NHWC", "kernel_layout": "OHWI"}

	define(Rule{Infer: sameAsInput, Storage: MayOverwrite},
		"ms.BiasAdd", "ms.BiasGelu", "ms.FastGelu", "ms.QuickGelu", "ms.ScaledSiLU")
	define(Rule{Infer: sameAsInput, Storage: MayOverwrite}, "ms.QLinearLeakyRelu", "ms.QLinearSigmoid")
	define(Rule{Infer: sameAsInput},
		"ms.BiasSoftmax", "ms.QLinearSoftmax", "ms.GatedAdd", "ms.GatedRMSNorm", "ms.GroupNorm", "ms.Inverse")
	define(Rule{Infer: sameAsInput}, "ms.MoE", "ms.QMoE")
	define(Rule{Infer: func(c *Context) { c.Like(c.Shape(1)...) }}, "ms.NGramRepeatBlock")
	// These were in the default domain on trial, and old image models still have them.
	define(Rule{Infer: sameAsInput, Storage: MayOverwrite}, "Affine", "ImageScaler", "ParametricSoftplus", "ScaledTanh")
	define(Rule{Infer: like("Dropout", nil, 0)}, "ms.BiasDropout")
	define(Rule{Infer: broadcast}, "ms.ComplexMul", "ms.ComplexMulConj")
	define(Rule{Infer: gated}, "ms.BiasSplitGelu")
	define(Rule{Infer: gatedByEither}, "ms.SwiGLU")
	define(Rule{Infer: skipLayerNorm}, "ms.SkipLayerNormalization", "ms.SkipSimplifiedLayerNormalization")
	define(Rule{Infer: twiceAsInput}, "ms.SkipGroupNorm", "ms.LinearAttentionGate")
	define(Rule{Infer: embedLayerNorm}, "ms.EmbedLayerNormalization")
	define(Rule{Infer: typed(embedLayerNorm, always(graph.Float32))}, "ms.QEmbedLayerNormalization")
	define(Rule{Infer: like("Gather", nil, 0, 1)}, "ms.TorchEmbedding")
	define(Rule{Infer: gatherBlockQuantized}, "ms.GatherBlockQuantized")
	define(Rule{Infer: like("LSTM", nil, 0)}, "ms.DynamicQuantizeLSTM")

	define(Rule{Infer: like("MatMul", nil, 0, 1)}, "ms.DynamicQuantizeMatMul", "ms.GemmFastGelu")
	define(Rule{Infer: typed(like("MatMul", nil, 0, 1), ofInput(2, graph.Float32))}, "ms.MatMulIntegerToFloat")
	define(Rule{Infer: fusedMatMul}, "ms.FusedMatMul", "ms.FusedMatMulActivation", "ms.TransposeMatMul")
	define(Rule{Infer: packedMatMul}, "ms.MatMulNBits", "ms.MatMulBnb4")
	define(Rule{Infer: func(c *Context) { c.Like(withLast(c.AtLeast(0, 1), c.Exactly(1, 2)[0])...) }},
		"ms.MatMulBlockQuantizedFp4Weight", "ms.MatMulBlockQuantizedFp8Weight")
	define(Rule{Infer: packedProjections("N")}, "ms.MatMulNBitsMlp")
	define(Rule{Infer: packedProjections("Nq", "Nkv", "Nkv")}, "ms.MatMulNBitsQkv")
	define(Rule{Infer: gemm}, "ms.FusedGemm")
	define(Rule{Infer: typed(gemm, dtypeOrFloat)}, "ms.GemmFloat8")
	define(Rule{Infer: typed(like("Gemm", nil, 0, 3), ofInput(8, graph.Float32))}, "ms.QGemm")
	define(Rule{Infer: like("Gemm", graph.Attrs{"transB": int64(1)}, 0, 1)}, "ms.CDist")

	define(Rule{Infer: like("Conv", nil, 0, 1)}, "ms.FusedConv")
	define(Rule{Infer: like("Conv", nhwc, 0, 1)}, "ms.NhwcConv", "ms.NhwcFusedConv")
	define(Rule{Infer: like("MaxPool", nhwc, 0)}, "ms.NhwcMaxPool")
	define(Rule{Infer: like("MaxPool", nil, 0)}, "ms.MaxpoolWithMask")
	define(Rule{Infer: func(c *Context) { poolRegions(c, c.sizes("", 3)) }}, "ms.CropAndResize")
	define(Rule{Infer: unfold}, "ms.UnfoldTensor")

	define(Rule{Infer: like("Add", nil, 0, 3), Storage: MayOverwrite}, "ms.QLinearAdd", "ms.QLinearMul")
	define(Rule{Infer: like("Where", nil, 0, 1, 4)}, "ms.QLinearWhere")
	define(Rule{Infer: like("ReduceMean", nil, 0)}, "ms.QLinearReduceMean")
	define(Rule{Infer: typed(inEitherLayout("Conv", 0, 3), ofInput(7, graph.Uint8))}, "ms.QLinearConv")
	define(Rule{Infer: inEitherLayout("AveragePool", 0)}, "ms.QLinearAveragePool")
	define(Rule{Infer: inEitherLayout("GlobalAveragePool", 0)}, "ms.QLinearGlobalAveragePool")
	define(Rule{Infer: quantizedConcat}, "ms.QLinearConcat")

	define(Rule{Infer: toBlocks}, "ms.nchwc.ReorderInput")
	define(Rule{Infer: fromBlocks}, "ms.nchwc.ReorderOutput")
	define(Rule{Infer: like("Conv", nil, 0, 1)}, "ms.nchwc.Conv")
	define(Rule{Infer: upsampleBlocks}, "ms.nchwc.Upsample")
}

func dtypeOrFloat(c *Context) graph.DType { return c.TypeAttr("dtype", graph.Float32) }

func upsampleBlocks(c *Context) { c.as("Tile", graph.Attrs{"repeats": c.Ints("scales")}, c.input(0)) }

// inEitherLayout is like for an operator with the attribute channels_last.
func inEitherLayout(op graph.Op, inputs ...int) func(*Context) {
	return func(c *Context) {
		var attrs graph.Attrs
		if c.Flag("channels_last", false) {
			attrs = graph.Attrs{"layout": "NHWC"}
		}
		like(op, attrs, inputs...)(c)
	}
}

// gated multiplies one half of the last axis by the other.
func gated(c *Context) { c.Like(withLast(c.AtLeast(0, 1), c.whole(c.lastSize(0), dim.Of(2)))...) }

// gatedByEither takes the two halves apart or together.
func gatedByEither(c *Context) {
	if c.Has(1) {
		sameAsInput(c)
	} else {
		gated(c)
	}
}

func twiceAsInput(c *Context) {
	sameAsInput(c)
	c.Set(1, c.Type(0), c.Shape(0)...)
}

// skipLayerNorm's last output is the sum that it normalises.
func skipLayerNorm(c *Context) {
	layerNorm(c)
	c.Set(3, c.Type(0), c.Shape(0)...)
}

func embedLayerNorm(c *Context) {
	ids := c.Exactly(0, 2)
	c.Set(0, c.Type(2), ids[0], ids[1], c.lastSize(2))
	c.Set(1, graph.Int32, ids[0])
	c.Set(2, c.Type(2), ids[0], ids[1], c.lastSize(2))
}

// gatherBlockQuantized unpacks the elements if they are stored several to a byte.
func gatherBlockQuantized(c *Context) {
	data := c.AtLeast(0, 1)
	if c.Type(0) == graph.Uint8 {
		data = withLast(data, c.Div(c.lastSize(0).Times(8), dim.Of(c.Int("bits", 4))))
	}
	axis := c.Axis(c.Int("gather_axis", 0), len(data))
	c.Set(0, c.Type(2), slices.Concat(data[:axis], c.Shape(1), data[axis+1:])...)
}

// fusedMatMul may also find an operand's rows on its first axis, ahead of the batch.
func fusedMatMul(c *Context) {
	operand := func(i int, flag string) *graph.Value {
		if !c.Flag(flag, false) {
			return c.input(i)
		}
		s := c.AtLeast(i, 3)
		return c.reshaped(i, slices.Concat(s[1:len(s)-1], s[:1], s[len(s)-1:]))
	}
	c.as("MatMul", nil, operand(0, "transBatchA"), operand(1, "transBatchB"))
}

// packedMatMul multiplies by weights of K rows and N columns that are stored as a blob.
func packedMatMul(c *Context) {
	in, out := c.Count("K"), c.Count("N")
	if !c.Flag("transB", true) {
		in, out = out, in
	}
	c.Same(c.lastSize(0), in)
	c.Like(withLast(c.Shape(0), out)...)
}

// packedProjections gives an output of each named width, and then the sum that was normalised first.
func packedProjections(widths ...string) func(*Context) {
	return func(c *Context) {
		x := c.AtLeast(0, 1)
		for i, name := range widths {
			c.Set(i, c.Type(0), withLast(x, c.Count(name))...)
		}
		c.Set(len(widths), c.Type(0), x...)
	}
}

func unfold(c *Context) {
	s := c.Shape(0)
	size := c.Count("size")
	axis := c.Axis(c.Int("dim", -1), len(s))
	c.Like(append(s.With(axis, c.Div(s[axis].Sub(size), dim.Of(c.Int("step", 1))).Plus(1)), size)...)
}

// quantizedConcat has the output's scale and zero point first, and then each tensor with its own.
func quantizedConcat(c *Context) {
	var tensors []*graph.Value
	for i := 2; i < len(c.Node.Inputs); i += 3 {
		tensors = append(tensors, c.input(i))
	}
	c.as("Concat", nil, tensors...)
}

// toBlocks pads the channels to a whole number of vectors, which hold 4 to 16 by the processor.
func toBlocks(c *Context) {
	s := c.Exactly(0, 4)
	if c.Flag("channels_last", false) {
		s = dim.Shape{s[0], s[3], s[1], s[2]}
	}
	c.Like(s.With(1, c.either(s[1].RoundUp(4), s[1].RoundUp(16)))...)
}

func fromBlocks(c *Context) {
	s := c.Exactly(0, 4).With(1, c.Count("channels"))
	if c.Flag("channels_last", false) {
		s = dim.Shape{s[0], s[2], s[3], s[1]}
	}
	c.Like(s...)
}
