package ops

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// The rarer operators that onnxruntime runs on a CPU: old trials, text generation, and the parts of single models.
func init() {
	define(Rule{Infer: crop}, "Crop")
	define(Rule{Infer: sameAsInput, Storage: MayOverwrite}, "Scale")
	define(Rule{Infer: like("LSTM", nil, 0, 1, 2)}, "ms.AttnLSTM")
	define(Rule{Infer: uniqueInOrder}, "ms.Unique")
	define(Rule{Infer: convTransposeWithPads}, "ms.ConvTransposeWithDynamicPads")
	define(Rule{Infer: warpingPath}, "ms.DynamicTimeWarping")
	define(Rule{Infer: wordEmbedding}, "ms.WordConvEmbedding")

	define(Rule{Infer: matMulInteger16}, "ms.MatMulInteger16")
	define(Rule{Infer: matMulByShape}, "ms.MatMulFpQ4")
	define(Rule{Infer: like("MatMul", nil, 0, 1)}, "ms.SparseToDenseMatMul")
	define(Rule{Infer: gatherPacked}, "ms.GatherPacked")

	define(Rule{Infer: sameAsInput}, "ms.BranchwiseRMSNorm", "ms.HyperConnectionPostMix")
	define(Rule{Infer: mixStreams}, "ms.HyperConnectionPreMix")
	define(Rule{Infer: twiceAsInput}, "ms.EngramGate")
	define(Rule{Infer: routeToGroups}, "ms.MoEGroupRouter")
	define(Rule{Infer: hashNGrams}, "ms.NGramHashMapping")
	define(Rule{Infer: hashPackedNGrams}, "ms.VarlenNGramHashMapping")

	define(Rule{Infer: beamSearch}, "ms.BeamSearch", "ms.WhisperBeamSearch")
	define(Rule{Infer: greedySearch, Varies: true}, "ms.GreedySearch", "ms.Sampling")
	define(Rule{Infer: mergeTokens}, "ms.BifurcationDetector")
}

// crop cuts an image to the size in scale, or else takes off the left, top, right and bottom borders.
func crop(c *Context) {
	s := c.Exactly(0, 4)
	if size := c.Ints("scale"); len(size) == 2 {
		c.Like(s[0], s[1], dim.Of(size[0]), dim.Of(size[1]))
		return
	}
	border := dim.ShapeOf(c.Ints("border")...)
	c.Need(len(border) == 4, "it needs four borders")
	c.Like(s[0], s[1], s[2].Sub(border[1]).Sub(border[3]), s[3].Sub(border[0]).Sub(border[2]))
}

// uniqueInOrder gives the distinct elements of a list, the place of each element among them, and their counts.
func uniqueInOrder(c *Context) {
	length := c.Exactly(0, 1)[0]
	found := c.Between(dim.Min(dim.One, length), length)
	c.Like(found)
	c.Set(1, graph.Int64, length)
	c.Set(2, graph.Int64, found)
}

func convTransposeWithPads(c *Context) {
	c.as("ConvTranspose", graph.Attrs{"pads": c.Known("", 2)}, c.input(0), c.input(1))
}

// warpingPath gives the coordinates of a path from one corner of a matrix to the other.
func warpingPath(c *Context) {
	s := c.Ranked(0, 2, 3)
	rows, columns := s[len(s)-2], s[len(s)-1]
	c.Set(0, graph.Int32, dim.Of(2), c.Between(dim.Max(rows, columns), rows.Add(columns).Plus(-1)))
}

// wordEmbedding gives each word a number for each filter.
func wordEmbedding(c *Context) { c.Set(0, c.Type(1), c.AtLeast(0, 2)[0], c.AtLeast(1, 1)[0]) }

func matMulInteger16(c *Context) {
	t := graph.Int32
	if c.Type(0) == graph.Uint16 && c.Type(1) == graph.Uint16 {
		t = graph.Uint32
	}
	c.Set(0, t, matMulShape(c, 0, 1)...)
}

// matMulByShape multiplies by a blob of weights, whose shape is the contents of input 2.
func matMulByShape(c *Context) { c.as("MatMul", nil, c.input(0), c.reshaped(1, c.sizes("", 2))) }

func gatherPacked(c *Context) {
	c.Set(0, c.TypeAttr("output_dtype", graph.BFloat16), withAxis(c.Shape(1), c.Count("K"))...)
}

// mixStreams sums streams that are [..., streams, hidden] or, if an attribute counts them, [..., streams × hidden].
func mixStreams(c *Context) {
	if streams := c.Int("num_branches", 0); streams > 0 {
		c.Like(withLast(c.AtLeast(0, 1), c.whole(c.lastSize(0), dim.Of(streams)))...)
		return
	}
	s := c.AtLeast(0, 2)
	c.Like(withLast(s[:len(s)-1], c.lastSize(0))...)
}

// routeToGroups scores every expert, of which input 1 has one bias each, for every token.
func routeToGroups(c *Context) {
	s := c.AtLeast(0, 1)
	scores := dim.Shape{s[:len(s)-1].Elements(), c.lastSize(1)}
	c.Like(scores...)
	c.Set(1, graph.Float32, scores...)
	c.Set(2, graph.Float32, scores...)
}

// hashIDs gives each token a hash for each head of each length of n-gram, and returns how many past tokens it keeps.
func hashIDs(c *Context) (history dim.Expr) {
	history = c.Count("max_ngram_size").Plus(-1)
	c.Like(withAxis(c.Shape(0), history.Mul(c.Count("n_head_per_ngram")))...)
	return history
}

func hashNGrams(c *Context) {
	history := hashIDs(c)
	c.Set(1, c.Type(0), c.Exactly(0, 2)[0], history)
}

func hashPackedNGrams(c *Context) {
	history := hashIDs(c)
	batch := packedBatch(c, 3)
	c.Set(1, c.Type(0), batch, history)
	c.Set(2, graph.Int32, batch, history)
	c.Set(3, c.Type(0), batch, updateCapacity(c), history)
}

// generatedLength returns the length of a search's sequences. It is nearly always an input, whose contents are data.
func generatedLength(c *Context) dim.Expr { return c.count("", 1) }

// vocabulary returns the number of tokens that a search chooses from, which may be left to its decoder.
func vocabulary(c *Context) dim.Expr {
	if n := c.Int("vocab_size", -1); n > 0 {
		return dim.Of(n)
	}
	return c.UpTo(dim.Of(dim.Inf))
}

func beamSearch(c *Context) {
	prompt := c.AtLeast(0, 2)
	batch := prompt[0]
	length := generatedLength(c)
	beams, returned := c.count("", 3), c.count("", 4)
	scores := c.typeOr(5, graph.Float32)
	c.Set(0, graph.Int32, batch, returned, length)
	c.Set(1, scores, batch, returned)
	c.Set(2, scores, c.UpTo(length), batch, beams, vocabulary(c))
	c.Set(4, scores, batch)
}

func greedySearch(c *Context) {
	batch := c.Exactly(0, 2)[0]
	c.Set(0, graph.Int32, batch, generatedLength(c))
	c.Set(1, graph.Float32, batch, vocabulary(c))
}

// mergeTokens appends to the tokens in input 1 those predicted in input 3 that hold, and one more.
func mergeTokens(c *Context) {
	length := c.Exactly(1, 1)[0]
	if c.Has(3) {
		length = length.Add(c.Between(dim.One, c.Exactly(3, 1)[0]))
	}
	c.Like(length)
	c.Set(1, c.Type(0), c.Shape(2)...)
}
