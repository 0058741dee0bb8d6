package onnxruntime

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
)

const (
	floatBytes = 4
	// tileBytes is what one thread of a tiled kernel works in.
	tileBytes = 64 << 10
	// attentionTileBytes is the same for the attention kernels that never hold all the scores.
	attentionTileBytes = 256 << 10
)

// A scratchRule returns the temporary buffers of a node's kernel, in bytes. It may use [ops.Context] to fail
// on a node that is malformed.
type scratchRule func(c *ops.Context, o options) []dim.Expr

var scratchRules = map[graph.Op]scratchRule{
	op.Conv:                    convScratch,
	op.MSFusedConv:             convScratch,
	op.ConvInteger:             integerConvScratch(1),
	op.QLinearConv:             integerConvScratch(3),
	op.MSQLinearConv:           integerConvScratch(3),
	op.ConvTranspose:           convTransposeScratch,
	op.Attention:               attentionScratch,
	op.MSAttention:             projectedAttentionScratch,
	op.MSQAttention:            projectedAttentionScratch,
	op.MSMultiHeadAttention:    multiHeadAttentionScratch,
	op.MSGroupQueryAttention:   groupQueryAttentionScratch,
	op.MSMatMulNBits:           matMulNBitsScratch,
	op.MSDynamicQuantizeMatMul: func(c *ops.Context, _ options) []dim.Expr { return sizes(c.Shape(0).Elements()) },
	op.LSTM:                    recurrentScratch(4),
	op.MSDynamicQuantizeLSTM:   recurrentScratch(4),
	op.GRU:                     recurrentScratch(3),
	op.RNN:                     recurrentScratch(1),
	op.MSBiasGelu:              outputs(1),
	op.MSFastGelu:              fastGeluScratch,
	op.Softmax:                 softmaxScratch,
	op.LogSoftmax:              softmaxScratch,
	op.Where:                   whereScratch,
	op.LRN:                     responseNormScratch,
	op.ScatterND:               scatterScratch,
	op.GroupNormalization:      outputs(2), // it has no kernel; this is what the nodes of its definition hold
	op.Einsum:                  einsumScratch,
	op.MLSVMClassifier:         supportVectorScratch,
	op.MLSVMRegressor:          supportVectorScratch,
	graph.Loop:                 loopScratch,
}

// withoutScratch are the operators whose kernels take nothing that grows with their tensors,
// beside the views and the elementwise ones.
var withoutScratch = []graph.Op{
	op.ArgMax, op.ArgMin, op.AveragePool, op.BatchNormalization, op.Concat, op.ConstantOfShape, op.CumSum,
	op.DepthToSpace, op.DequantizeLinear, op.DynamicQuantizeLinear, op.Expand, op.Gather, op.GatherElements,
	op.GatherND, op.Gemm, op.GlobalAveragePool, op.GlobalMaxPool, op.InstanceNormalization, op.LayerNormalization,
	op.MatMul, op.MatMulInteger, op.MaxPool, op.Pad, op.QuantizeLinear, op.RMSNormalization, op.Range, op.ReduceL1,
	op.ReduceL2, op.ReduceMax, op.ReduceMean, op.ReduceMin, op.ReduceProd, op.ReduceSum, op.ReduceSumSquare, op.Resize,
	op.RotaryEmbedding, op.ScatterElements, op.Shape, op.Size, op.Slice, op.SpaceToDepth, op.Split, op.Tile,
	op.Transpose, op.Trilu, graph.If,
	op.MSEmbedLayerNormalization, op.MSFusedGemm, op.MSFusedMatMul, op.MSGatherBlockQuantized,
	op.MSMatMulIntegerToFloat, op.MSQLinearConcat, op.MSRotaryEmbedding, op.MSSkipLayerNormalization,
	op.MSSkipSimplifiedLayerNormalization,
	op.NCHWcConv, op.NCHWcReorderInput, op.NCHWcReorderOutput, op.NCHWcUpsample,
}

// scratchOf returns the temporary buffers of n's kernel, and whether they are known.
func scratchOf(n *graph.Node, o options) (buffers []dim.Expr, known bool) {
	rule := scratchRules[n.Op]
	if rule == nil {
		return nil, ops.Lookup(n.Op).Storage != ops.Fresh || slices.Contains(withoutScratch, n.Op)
	}
	if len(n.Outputs) == 0 {
		return nil, false
	}
	err := (&ops.Context{Node: n}).Do(func(c *ops.Context) { buffers = rule(c, o) })
	return buffers, err == nil
}

// scratchSource returns the kind of request by which n's kernel takes its scratch.
func scratchSource(n *graph.Node, o options) int {
	switch {
	case n.Op == op.ScatterND:
		return vectorRequest
	case n.Op == op.MSMatMulNBits && dequantizesWhole(n, o):
		return alignedRequest
	}
	return scratchRequest
}

func sizes(bytes ...dim.Expr) []dim.Expr { return bytes }

// floats returns the bytes of so many float32 elements.
func floats(factors ...dim.Expr) dim.Expr { return dim.Shape(factors).Elements().Times(floatBytes) }

// result returns the node's first output, which must have at least so many axes.
func result(c *ops.Context, rank int) *graph.Value {
	out := c.Node.Outputs[0]
	c.Need(out != nil && len(out.Shape) >= rank, "its output has too few axes")
	return out
}

// outputs is the rule of a kernel that holds so many more copies of its output.
func outputs(copies int) scratchRule {
	return func(c *ops.Context, _ options) []dim.Expr { return slices.Repeat(sizes(result(c, 0).Bytes()), copies) }
}

// columns describes a convolution as a matrix product: one group's filters by the patches at its output positions.
type columns struct {
	filters, patch, positions dim.Expr
	pointwise                 bool // the patches are the input itself
}

func columnsOf(c *ops.Context, filterInput int) columns {
	filter, out := c.AtLeast(filterInput, 3), result(c, 3).Shape
	return columns{
		filters:   c.Div(filter[0], dim.Of(c.Int("group", 1))),
		patch:     filter[1:].Elements(),
		positions: out[2:].Elements(),
		pointwise: filter[2:].Elements() == dim.One && slices.Equal(c.AtLeast(0, 3)[2:], out[2:]),
	}
}

// convScratch follows MlasConvPrepare. It expands all the patches of one image only if there are more filters.
func convScratch(c *ops.Context, o options) []dim.Expr {
	switch conv := columnsOf(c, 1); {
	case conv.pointwise:
		return nil
	case dim.Less(conv.positions, conv.filters):
		return sizes(floats(conv.positions, conv.patch))
	}
	return sizes(dim.Of(tileBytes * o.threads))
}

// integerConvScratch is one image's patches in bytes and, if the result is quantised again, its 32-bit sums.
func integerConvScratch(filterInput int) scratchRule {
	return func(c *ops.Context, _ options) []dim.Expr {
		conv := columnsOf(c, filterInput)
		var buffers []dim.Expr
		if c.Node.Op != op.ConvInteger {
			buffers = append(buffers, floats(result(c, 3).Shape[1:]...))
		}
		if !conv.pointwise {
			buffers = append(buffers, conv.positions.Mul(conv.patch))
		}
		return buffers
	}
}

func convTransposeScratch(c *ops.Context, _ options) []dim.Expr {
	return sizes(floats(c.AtLeast(1, 3)[1:].Elements(), c.AtLeast(0, 3)[2:].Elements()))
}

// tokens returns how many a query, key or cache has, whether its heads have an axis before that or not.
func tokens(s dim.Shape) dim.Expr { return s[len(s)-2] }

// totalTokens returns the length of the keys in one input together with the cache in another.
func totalTokens(c *ops.Context, keys, cache int) dim.Expr {
	total := tokens(c.AtLeast(keys, 3))
	if c.Has(cache) {
		total = total.Add(tokens(c.AtLeast(cache, 3)))
	}
	return total
}

func attentionScratch(c *ops.Context, _ options) []dim.Expr {
	query, total := c.AtLeast(0, 3), totalTokens(c, 1, 4)
	heads := query[1]
	if len(query) == 3 {
		heads = c.Count("q_num_heads")
	}
	buffers := sizes(floats(query[0], heads, tokens(query), total))
	if c.Has(3) && c.Type(3) == graph.Bool {
		return append(buffers, floats(c.Shape(3)...))
	}
	if c.Flag("is_causal", false) {
		return append(buffers, floats(tokens(query), total))
	}
	return buffers
}

// projectedAttentionScratch is Q, K and V, the scores, and the heads' results before they are joined.
func projectedAttentionScratch(c *ops.Context, _ options) []dim.Expr {
	x := c.Exactly(0, 3)
	cache := 4
	if c.Node.Op == op.MSQAttention {
		cache = 8
	}
	return sizes(
		floats(x[0], x[1], c.Exactly(1, 2)[1]),
		floats(x[0], c.Count("num_heads"), x[1], totalTokens(c, 0, cache)),
		result(c, 0).Bytes())
}

// projections returns copies of the query, key and value that are the node's first inputs, or packed in the first.
func projections(c *ops.Context) []dim.Expr {
	var copies []dim.Expr
	for i := range 3 {
		if c.Has(i) {
			copies = append(copies, floats(c.Shape(i)...))
		}
	}
	return copies
}

// multiHeadAttentionScratch holds all the scores only with a mask, a bias or a cache.
func multiHeadAttentionScratch(c *ops.Context, o options) []dim.Expr {
	const mask, bias, cache = 4, 5, 6
	if !c.Has(mask) && !c.Has(bias) && !c.Has(cache) && !c.Flag("unidirectional", false) {
		return append(projections(c), dim.Of(attentionTileBytes*o.threads))
	}
	query := c.AtLeast(0, 3)
	keys := 0
	if c.Has(1) {
		keys = 1
	}
	scores := floats(query[0], c.Count("num_heads"), query[1], totalTokens(c, keys, cache))
	return append(projections(c), scores, result(c, 0).Bytes())
}

// groupQueryAttentionScratch holds all the scores only if they are capped, or the tensors are not float32.
func groupQueryAttentionScratch(c *ops.Context, o options) []dim.Expr {
	buffers := projections(c)
	if c.Flag("do_rotary", false) {
		buffers = append(buffers, projections(c)...)
	}
	if c.Float("softcap", 0) == 0 && c.Type(0) == graph.Float32 {
		return append(buffers, dim.Of(attentionTileBytes*o.threads))
	}
	query := c.AtLeast(0, 3)
	return append(buffers, floats(query[0], c.Count("num_heads"), query[1], totalTokens(c, 0, 3)))
}

const (
	// int8Accuracy is the accuracy_level at which MatMulNBits quantises its activations too.
	int8Accuracy     = 4
	defaultBlockSize = 32
	// blockFactorBytes are the two floats that it then keeps for each block of either operand.
	blockFactorBytes = 2 * floatBytes
)

// dequantizesWhole reports whether a MatMulNBits makes floats of its whole weight in every run.
func dequantizesWhole(n *graph.Node, o options) bool {
	hasPackedKernel := graph.Attr(n, "bits", int64(4)) == 4 || graph.Attr(n, "accuracy_level", int64(0)) == int8Accuracy
	return !o.prepack || !hasPackedKernel
}

func matMulNBitsScratch(c *ops.Context, o options) []dim.Expr {
	a, out := c.AtLeast(0, 1), result(c, 1).Shape
	var buffers []dim.Expr
	if c.Type(0) != graph.Float32 {
		buffers = append(buffers, floats(a...), floats(out...))
	}
	switch {
	case dequantizesWhole(c.Node, o):
		return append(buffers, floats(a[len(a)-1], out[len(out)-1]))
	case c.Int("accuracy_level", 0) == int8Accuracy:
		blocks := c.Div(a.Elements(), dim.Of(c.Int("block_size", defaultBlockSize)))
		return append(buffers, a.Elements().Add(blocks.Times(blockFactorBytes)))
	}
	return buffers
}

// recurrentScratch holds the gates of every step, for each direction. A reverse direction copies its input and output.
func recurrentScratch(gates int64) scratchRule {
	return func(c *ops.Context, _ options) []dim.Expr {
		x, hidden := c.Exactly(0, 3), c.Count("hidden_size")
		steps := x[0].Mul(x[1])
		buffers := sizes(floats(steps, hidden).Times(gates))
		direction := c.Text("direction", "forward")
		if direction == "bidirectional" {
			buffers = append(buffers, buffers[0])
		}
		if direction != "forward" {
			buffers = append(buffers, floats(steps, x[2]), floats(steps, hidden))
		}
		return buffers
	}
}

func fastGeluScratch(c *ops.Context, o options) []dim.Expr {
	if c.Has(1) {
		return outputs(1)(c, o)
	}
	return nil
}

// softmaxScratch is a transposed input and output, unless the axis is the last or the later ones are flattened.
func softmaxScratch(c *ops.Context, o options) []dim.Expr {
	rank := len(c.AtLeast(0, 1))
	if c.Axis(c.Int("axis", -1), rank) == rank-1 || c.Flag("flatten", false) {
		return nil
	}
	return outputs(2)(c, o)
}

// whereScratch is each branch, broadcast with the condition.
func whereScratch(c *ops.Context, _ options) []dim.Expr {
	selected := func(branch int) dim.Expr {
		return c.Type(branch).Bytes(c.Broadcast(c.Shape(0), c.Shape(branch)).Elements())
	}
	c.Need(c.Type(1).Bits() > 0, "its elements have no fixed size")
	return sizes(selected(1), selected(2))
}

// responseNormScratch is the scales, and the squares of one image with its channels padded.
func responseNormScratch(c *ops.Context, _ options) []dim.Expr {
	x := c.AtLeast(0, 3)
	return sizes(floats(x...), floats(x[1].Add(c.Count("size")).Plus(-1), x[2:].Elements()))
}

// scatterScratch is an offset for each slice that is updated.
func scatterScratch(c *ops.Context, _ options) []dim.Expr {
	indices := c.AtLeast(1, 1)
	return sizes(graph.Int64.Bytes(indices[:len(indices)-1].Elements()))
}

// einsumScratch is a transposed copy of each operand, and the product before it is transposed in turn.
func einsumScratch(c *ops.Context, _ options) []dim.Expr {
	return append(projections(c), result(c, 0).Bytes())
}

// supportVectorScratch is the kernel function of each row with each support vector.
func supportVectorScratch(c *ops.Context, _ options) []dim.Expr {
	x := c.AtLeast(0, 1)
	vectors := c.Div(dim.Of(ops.TableLen(c.Node, "support_vectors")), x[len(x)-1])
	return sizes(floats(x[:len(x)-1].Elements(), vectors))
}

// loopPieces stands for the number of iterations. It is enough for the pieces to fill small regions, as real ones do.
const loopPieces = 8

// loopScratch is the pieces of each stacked output, which are all kept until they are joined.
func loopScratch(c *ops.Context, _ options) []dim.Expr {
	var buffers []dim.Expr
	for _, body := range c.Node.Bodies {
		for i, yield := range body.Yields {
			if yield.Stack != nil && i < len(c.Node.Outputs) && c.Node.Outputs[i] != nil {
				piece := c.Node.Outputs[i].Bytes().CeilDiv(dim.Of(loopPieces))
				buffers = append(buffers, slices.Repeat(sizes(piece), loopPieces)...)
			}
		}
	}
	return buffers
}
