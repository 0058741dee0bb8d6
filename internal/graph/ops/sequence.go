package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

func init() {
	define(Rule{Infer: recurrentCell}, "GRUCell", "LSTMCell", "RNNCell")
	define(Rule{Infer: recurrentSequence}, "GRUSequence", "LSTMSequence", "RNNSequence")
	define(Rule{Infer: scaledDotProductAttention}, "ScaledDotProductAttention")
	define(Rule{Infer: ctcDecode}, "CTCGreedyDecoder")
	define(Rule{Infer: ctcDecodeWithLengths}, "CTCGreedyDecoderWithLengths")
	define(Rule{Infer: func(c *Context) { c.Like(c.Exactly(0, 3)[0]) }}, "CTCLoss")
	define(Rule{Infer: multiAxisDFT}, "MultiAxisDFT")
	define(Rule{Infer: realSTFT}, "RealSTFT")
	define(Rule{Infer: inverseSTFT}, "InverseSTFT")
}

// recurrentCell takes one step: the new states are like the hidden state, input 1.
func recurrentCell(c *Context) {
	x, h := c.Exactly(0, 2), c.Exactly(1, 2)
	for i := range c.Node.Outputs {
		c.Set(i, c.Type(0), c.Same(x[0], h[0]), h[1])
	}
}

// recurrentSequence takes [batch, steps, inputs] and states of [batch, directions, hidden].
func recurrentSequence(c *Context) {
	x, h := c.Exactly(0, 3), c.Exactly(1, 3)
	batch := c.Same(x[0], h[0])
	c.Like(batch, h[1], x[1], h[2])
	c.Set(1, c.Type(0), batch, h[1], h[2])
	c.Set(2, c.Type(0), batch, h[1], h[2])
}

// scaledDotProductAttention is PyTorch's: all axes before the last two broadcast.
func scaledDotProductAttention(c *Context) {
	q, k, v := c.AtLeast(0, 2), c.AtLeast(1, 2), c.AtLeast(2, 2)
	c.Same(q[len(q)-1], k[len(k)-1])
	keys := c.Same(k[len(k)-2], v[len(v)-2])
	scores := slices.Concat(c.Broadcast(q[:len(q)-2], k[:len(k)-2], v[:len(v)-2]), dim.Shape{q[len(q)-2], keys})
	if c.Has(3) && !c.Flag("is_causal", false) {
		scores = c.Broadcast(scores, c.Shape(3))
	}
	c.Like(scores.With(len(scores)-1, v[len(v)-1])...)
}

func ctcDecode(c *Context) {
	logits := c.Exactly(0, 3)
	c.Like(logits[1], logits[0], dim.One, dim.One)
}

func ctcDecodeWithLengths(c *Context) {
	logits := c.Exactly(0, 3)
	c.Set(0, c.TypeAttr("index_type", graph.Int32), logits[0], logits[1])
	c.Set(1, c.TypeAttr("count_type", graph.Int32), logits[0])
}

// multiAxisDFT transforms the axes of input 1, cut or padded to the sizes of input 2 other than -1.
// Complex numbers are a last axis of 2. With the attribute real, the signal has none, and half its spectrum is kept.
func multiAxisDFT(c *Context) {
	isReal, inverse := c.Flag("real", false), c.Flag("inverse", false)
	out := slices.Clone(c.AtLeast(0, 1))
	if !isReal || inverse {
		out = out[:len(out)-1]
	}
	axes := c.Known("", 1)
	sizes := dim.Shape(nil)
	if c.Has(2) {
		sizes = c.Sizes("", 2)
	}
	for i, a := range axes {
		axis := c.Axis(a, len(out))
		halved := isReal && i == len(axes)-1
		if size := item(sizes, i, dim.Of(-1)); !dim.Less(size, dim.Zero) {
			out[axis] = size
		} else if halved && inverse {
			out[axis] = out[axis].Plus(-1).Times(2)
		}
		if halved && !inverse {
			out[axis] = out[axis].Div(dim.Of(2)).Plus(1)
		}
	}
	if !isReal || !inverse {
		out = append(out, dim.Of(2))
	}
	c.Like(out...)
}

// realSTFT takes a signal with or without a batch, a window, and the frames' size and step.
func realSTFT(c *Context) {
	signal := c.Ranked(0, 1, 2)
	size := c.Size("", 2)
	last := len(signal) - 1
	spectrum := dim.Shape{c.Div(signal[last].Sub(size), c.Size("", 3)).Plus(1), size.Div(dim.Of(2)).Plus(1)}
	if c.Flag("transpose_frames", false) {
		slices.Reverse(spectrum)
	}
	c.Like(slices.Concat(signal[:last], spectrum, dim.ShapeOf(2))...)
}

func inverseSTFT(c *Context) {
	spectrum := c.Ranked(0, 3, 4)
	size := c.Size("", 2)
	length := spectrum[len(spectrum)-2].Plus(-1).Mul(c.Size("", 3)).Add(size)
	if c.Has(4) {
		length = c.Size("", 4)
	} else if c.Flag("center", false) {
		length = length.Sub(size.Div(dim.Of(2)).Times(2))
	}
	c.Like(slices.Concat(spectrum[:len(spectrum)-3], dim.Shape{length})...)
}
