package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

func init() {
	define(Rule{Infer: broadcast}, "StringConcat")
	define(Rule{Infer: normalizeStrings}, "StringNormalizer")
	define(Rule{Infer: splitStrings}, "StringSplit")
	define(Rule{Infer: tokenize}, "ms.Tokenizer")
	define(Rule{Infer: hash}, "ms.MurmurHash3")
	define(Rule{Infer: predicate}, "RegexFullMatch")
	define(Rule{Infer: countNGrams}, "TfIdfVectorizer")
	define(Rule{Infer: decodeImage}, "ImageDecoder")
}

// normalizeStrings drops stop words. If none is left, it gives one empty string.
func normalizeStrings(c *Context) {
	words := c.lastSize(0)
	if TableLen(c.Node, "stopwords") > 0 {
		words = c.Between(dim.One, dim.Max(words, dim.One))
	}
	c.Like(withLast(c.Shape(0), words)...)
}

// splitStrings gives the pieces of each string, padded to the most that any has, and their number.
func splitStrings(c *Context) {
	if splits := c.Int("maxsplit", -1); splits >= 0 {
		c.Like(withAxis(c.Shape(0), c.UpTo(dim.Of(splits).Plus(1)))...)
	} else {
		c.Like(withAxis(c.Shape(0), c.assume(assumedTokens))...)
	}
	c.Set(1, graph.Int64, c.Shape(0)...)
}

func tokenize(c *Context) { c.Like(withAxis(c.Ranked(0, 1, 2), c.assume(assumedTokens))...) }

func hash(c *Context) {
	t := graph.Int32
	if c.Flag("positive", true) {
		t = graph.Uint32
	}
	c.Set(0, t, c.Shape(0)...)
}

func countNGrams(c *Context) {
	indices := c.Ints("ngram_indexes")
	c.Need(len(indices) > 0, "it has no n-grams")
	c.Set(0, graph.Float32, withLast(c.AtLeast(0, 1), dim.Of(slices.Max(indices)).Plus(1))...)
}

func decodeImage(c *Context) {
	channels := dim.Of(3)
	if c.Text("pixel_format", "") == "Grayscale" {
		channels = dim.One
	}
	c.Set(0, graph.Uint8, c.UpTo(dim.Of(dim.Inf)), c.UpTo(dim.Of(dim.Inf)), channels)
}
