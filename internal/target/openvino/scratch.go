package openvino

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
	"github.com/memstat/memstat/internal/target/openvino/transform"
)

// The figures here were read from the plugin's own scratchpad, on one thread with AVX-512.
const (
	convolutionScratch = 8216    // whatever its size
	productScratch     = 768     // of a product of two activations
	stridedScratch     = 20632   // of a transposed convolution with strides, beside a copy of one image
	scoreRows          = 32      // attention works out this many rows of scores at a time
	vectorLength       = 16      // the rows of a repacked matrix are padded to a multiple of this
	columnBlock        = 64      // and its columns to a multiple of this
	cacheBytes         = 1 << 20 // of the processor's second level
	floatBytes         = 4       // kernels accumulate in 32 bits, whatever their operands
)

// largestScratch returns the size of the one scratchpad that all of g's kernels share.
func largestScratch(g *graph.Graph) dim.Expr {
	largest := dim.Zero
	seen := map[dim.Expr]bool{dim.Zero: true}
	for n := range g.AllNodes() {
		if size := scratchOf(n); !seen[size] {
			seen[size] = true
			largest = dim.Max(largest, size)
		}
	}
	return largest
}

// scratchOf estimates the bytes that n asks of the scratchpad.
func scratchOf(n *graph.Node) dim.Expr {
	if n.Constant() || n.Input(0) == nil || len(n.Outputs) == 0 || n.Outputs[0] == nil {
		return dim.Zero
	}
	switch {
	case n.Op == op.Conv:
		return dim.Of(convolutionScratch)
	case n.Op == op.ConvTranspose:
		return transposedScratch(n)
	case n.Op == op.MatMul && transform.Packed(n) == nil:
		return dim.Of(productScratch)
	case transform.IsRecurrent(n):
		return recurrentScratch(n)
	}
	if heads, ok := transform.HeadsOf(n); ok {
		return attentionScratch(heads)
	}
	return dim.Zero
}

func transposedScratch(n *graph.Node) dim.Expr {
	in := n.Inputs[0].Shape
	strides := graph.Attr[[]int64](n, "strides", nil)
	strided := slices.ContainsFunc(strides, func(stride int64) bool { return stride > 1 })
	if !strided || len(in) == 0 {
		return dim.Of(convolutionScratch)
	}
	return in[1:].Elements().Times(floatBytes).Plus(stridedScratch)
}

// attentionScratch is a block of rows of scores, and the keys and values repacked. If one head's
// operands fit the processor's cache, the kernel repacks a head at a time; otherwise all of them first.
func attentionScratch(h transform.Heads) dim.Expr {
	keys := h.Size.RoundUp(vectorLength).Mul(h.Keys.RoundUp(columnBlock))
	values := h.Keys.RoundUp(vectorLength).Mul(h.Size.RoundUp(columnBlock))

	operands := h.Queries.Add(h.Keys.Times(2)).Mul(h.Size).Times(floatBytes)
	overflows := dim.Min(operands.Div(dim.Of(cacheBytes)), dim.One) // 0 or 1
	heads := dim.Max(h.Count.Mul(overflows), dim.One)

	scores := dim.Min(h.Queries, dim.Of(scoreRows)).Mul(h.Keys)
	return keys.Add(values).Mul(heads).Add(scores).Times(floatBytes)
}

// recurrentScratch is the layer's input and output at every step. An LSTM adds its cell state
// and its gates, which it works out for all steps at once if the batch is 1.
func recurrentScratch(n *graph.Node) dim.Expr {
	in, out := n.Inputs[0].Shape, n.Outputs[0].Shape
	if len(in) != 3 || len(out) == 0 {
		return dim.Zero
	}
	batch, steps, hidden := in[0], in[1].Plus(1), out[len(out)-1]
	size := dim.Max(in[2], hidden).Plus(vectorLength).Times(2).Mul(steps)
	if pass.Is(n, op.LSTM, op.LSTMSequence) {
		gates := hidden.Times(4).Plus(vectorLength)
		single := dim.One.Div(dim.Max(batch, dim.One)) // 1 for a batch of 1, else 0
		size = size.Add(hidden.Times(2).Mul(steps)).Add(gates.Mul(dim.Max(steps.Mul(single), dim.One)))
	}
	return size.Mul(batch).Times(floatBytes)
}
