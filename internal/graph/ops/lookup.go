package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// The operators here look up, replace and generate elements in ways that ONNX lacks.
func init() {
	define(Rule{Infer: sameAsInput, Moves: []int{0, 2}}, "ScatterUpdate")
	define(Rule{Infer: sameAsInput}, "GatherTree", "Inverse", "Reverse", "Roll", "ShuffleChannels", "SliceScatter")
	define(Rule{Infer: func(c *Context) { c.Like(c.sizes("", 1)...) }}, "BroadcastInDim")
	define(Rule{Infer: positionsOf(0)}, "Bucketize")
	define(Rule{Infer: positionsOf(1)}, "SearchSorted")
	define(Rule{Infer: eye}, "Eye")
	define(Rule{Infer: expertMatMul}, "ExpertMatMul")
	define(Rule{Infer: embeddingBag}, "EmbeddingBag")
	define(Rule{Infer: segmentRows}, "SegmentMax", "SegmentSumOfRows")
	define(Rule{Infer: sparseFillEmptyRows}, "SparseFillEmptyRows")
}

// positionsOf returns the rule that gives an index for each element of an input.
func positionsOf(input int) func(*Context) {
	return func(c *Context) { c.Set(0, c.TypeAttr("dtype", graph.Int64), c.Shape(input)...) }
}

func eye(c *Context) {
	var batch dim.Shape
	if c.Has(3) {
		batch = c.sizes("", 3)
	}
	c.Set(0, c.TypeAttr("dtype", graph.Float32), slices.Concat(batch, c.sizes("", 0), c.sizes("", 1))...)
}

// expertMatMul multiplies each group of rows by its own matrix, from a stack of [groups, columns, depth].
func expertMatMul(c *Context) { c.Like(withLast(c.Ranked(0, 2, 3), c.Exactly(1, 3)[1])...) }

// embeddingBag gives one row of the table for each row of the input that the attribute bags names.
func embeddingBag(c *Context) {
	c.Like(c.AtLeast(0, 1).With(0, c.AtLeast(int(c.Int("bags", 1)), 1)[0])...)
}

// segmentRows gives as many rows as input 2 says or, without it, as the segment ids in input 1 reach.
func segmentRows(c *Context) {
	rows := dim.Zero
	if c.Has(2) {
		rows = dim.Max(rows, c.Size("", 2))
	} else if ids := c.Sizes("", 1); len(ids) > 0 {
		rows = dim.Max(rows, ids[len(ids)-1].Plus(1)) // they are sorted
	}
	c.Like(c.AtLeast(0, 1).With(0, rows)...)
}

func sparseFillEmptyRows(c *Context) {
	entries := c.Exactly(0, 1)[0]
	dense := c.sizes("", 1)
	c.Need(len(dense) == 2, "it is for matrices")
	n := c.Between(entries, entries.Add(dense[0]))
	c.Set(0, c.Type(2), n, dim.Of(2))
	c.Set(1, c.Type(0), n)
	c.Set(2, graph.Bool, dense[0])
}
