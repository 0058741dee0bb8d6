package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

func init() {
	define(Rule{Infer: makeStrings}, "StringConcat", "StringNormalizer", "StringSplit")
	define(Rule{Infer: predicate}, "RegexFullMatch")
	define(Rule{Infer: countNGrams}, "TfIdfVectorizer")
	define(Rule{Infer: decodeImage}, "ImageDecoder")
}

// makeStrings gives only the type, which is refused with the reason.
func makeStrings(c *Context) { c.Set(0, graph.String) }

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
