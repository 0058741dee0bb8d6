package ops

import (
	"math/bits"
	"slices"

	"github.com/memstat/memstat/internal/graph/dim"
)

func init() {
	define(Rule{Infer: stridedSlice, Moves: []int{0}}, "StridedSlice")
	define(Rule{Infer: spaceToBatch}, "SpaceToBatch")
	define(Rule{Infer: batchToSpace}, "BatchToSpace")
}

// StridedRanges returns what a StridedSlice node takes of each axis, and the shape that it gives them.
// Entry i of its inputs begin, end and strides is one index of a NumPy subscript, and bit i of each mask says
// of what kind. With the attribute offset, an end counts from its begin.
func StridedRanges(c *Context) (ranges []SliceRange, out dim.Shape) {
	s := c.Shape(0)
	begin := c.Sizes("", 1)
	end := c.Sizes("", 2)
	strides := c.Known("", 3)
	c.Need(len(begin) == len(end) && len(begin) < 64, "it has %d begins and %d ends", len(begin), len(end))
	marked := func(mask string, i int) bool { return c.Int(mask, 0)>>i&1 != 0 }
	takeWhole := func(leave int) {
		for len(ranges) < len(s)-leave {
			size := s[len(ranges)]
			ranges = append(ranges, SliceRange{Len: size, Step: 1})
			out = append(out, size)
		}
	}
	for i, from := range begin {
		if marked("ellipsis_mask", i) {
			later := uint64(1)<<len(begin) - uint64(2)<<i
			takeWhole(bits.OnesCount64(later &^ uint64(c.Int("new_axis_mask", 0))))
			continue
		} else if marked("new_axis_mask", i) {
			out = append(out, dim.One)
			continue
		}
		c.Need(len(ranges) < len(s), "it has more indices than the %d axes of its input", len(s))
		size := s[len(ranges)]
		to := end[i]
		step := item(strides, i, 1)
		if c.Flag("offset", false) {
			to = to.Add(from)
		}
		first, last := dim.Zero, size
		if step < 0 {
			first = size
			last = size.Times(-1).Plus(-1)
		}
		if marked("begin_mask", i) {
			from = first
		}
		if marked("end_mask", i) {
			to = last
		}
		r := c.sliceRange(size, from, to, step)
		if marked("shrink_axis_mask", i) {
			inRange := dim.Less(r.Start, size) || !r.Start.Exact()
			c.Need(inRange, "index %v is out of range for an axis of %v", from, size)
			c.Need(!dim.Equal(size, dim.Zero), "an empty axis has no element to pick")
			r.Len = dim.One
		} else {
			out = append(out, r.Len)
		}
		ranges = append(ranges, r)
	}
	takeWhole(0)
	return ranges, out
}

func stridedSlice(c *Context) {
	_, out := StridedRanges(c)
	c.Like(out...)
}

// batchBlocks returns, for the axes after the batch, the block and the sum of the two margins. These come either
// as one input of pairs for those axes, or as two inputs that, like the blocks then, begin with the batch axis.
func batchBlocks(c *Context) (blocks, margins dim.Shape) {
	blocks, before := c.Sizes("", 1), c.Sizes("", 2)
	if c.Has(3) {
		after := c.Sizes("", 3)
		alike := len(before) == len(blocks) && len(after) == len(blocks)
		c.Need(alike && len(blocks) > 0, "its blocks and margins differ in length")
		for i := range blocks {
			margins = append(margins, before[i].Add(after[i]))
		}
		blocks = blocks[1:]
		margins = margins[1:]
	} else {
		c.Need(len(before) == 2*len(blocks), "it has %d margins for %d blocks", len(before), len(blocks))
		for pair := range slices.Chunk(before, 2) {
			margins = append(margins, pair[0].Add(pair[1]))
		}
	}
	c.AtLeast(0, len(blocks)+1)
	return blocks, margins
}

func spaceToBatch(c *Context) {
	blocks, pads := batchBlocks(c)
	out := slices.Clone(c.Shape(0))
	for i, block := range blocks {
		out[0] = out[0].Mul(block)
		out[i+1] = c.Div(out[i+1].Add(pads[i]), block)
	}
	c.Like(out...)
}

func batchToSpace(c *Context) {
	blocks, crops := batchBlocks(c)
	out := slices.Clone(c.Shape(0))
	for i, block := range blocks {
		out[0] = c.Div(out[0], block)
		out[i+1] = out[i+1].Mul(block).Sub(crops[i])
	}
	c.Like(out...)
}
