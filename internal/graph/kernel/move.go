package kernel

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
)

func init() {
	define(ops.Kernels{
		"Identity": identity, "Reshape": identity, "Squeeze": identity, "Unsqueeze": identity, "Flatten": identity,
		"Dropout": dropout, "Expand": expand, "Tile": tile, "Transpose": transpose, "Slice": slice,
		"Concat": concat, "Split": split, "Pad": pad, "Where": where, "Trilu": trilu,
		"StridedSlice": stridedSlice, "DepthToSpace": depthToSpace, "SpaceToDepth": spaceToDepth,
	})
}

func identity(c *ops.Context) {
	x := input(c, 0)
	out := c.Out[0]
	sameBytes := x.Type == out.Type && len(x.Data) == len(out.Data)
	c.Need(sameBytes, "cannot view %v%v as %v%v", x.Type, x.Shape, out.Type, out.Shape)
	copy(out.Data, x.Data)
}

func dropout(c *ops.Context) {
	supports(c, c.KnownInt("", 2, 0) == 0 || c.Has(1) && c.Real("", 1) == 0, "training mode is not implemented")
	identity(c)
	if len(c.Out) > 1 && c.Out[1].Type.Numeric() {
		for i := range c.Out[1].Len() {
			c.Out[1].SetInt(i, 1)
		}
	}
}

func expand(c *ops.Context) { fill(c, c.Out[0], input(c, 0)) }

// tile gives each axis a second one before it, along which the input repeats.
func tile(c *ops.Context) {
	x := input(c, 0)
	out := c.Out[0]
	c.Need(len(x.Shape) <= len(out.Shape), "cannot tile %v to %v", x.Shape, out.Shape)
	var from, to []int64
	for i, size := range slices.Concat(slices.Repeat([]int64{1}, len(out.Shape)-len(x.Shape)), x.Shape) {
		c.Need(size > 0 && out.Shape[i]%size == 0, "cannot tile %v to %v", x.Shape, out.Shape)
		from, to = append(from, 1, size), append(to, out.Shape[i]/size, size)
	}
	x.Shape = from
	out.Shape = to
	fill(c, out, x)
}

func transpose(c *ops.Context) {
	x := input(c, 0)
	order := ops.Permutation(c)
	reorder(c, output(c, permuted(x.Shape, order)...), x, x.Shape, order)
}

// reorder reads x as having the given shape, and writes it with its axes in a new order.
func reorder(c *ops.Context, out, x graph.Tensor, shape []int64, order []int) {
	n := product(shape)
	to := permuted(shape, order)
	from := view{strides: permuted(dense(shape).strides, order)}
	newMover(c, counted(c, out, n), counted(c, x, n)).views(to, dense(to), from)
}

func depthToSpace(c *ops.Context) {
	s, b := blocks(c)
	if only(c, "mode", "DCR", "CRD") == "DCR" {
		reorder(c, c.Out[0], c.In[0], []int64{s[0], b, b, s[1] / b / b, s[2], s[3]}, []int{0, 3, 4, 1, 5, 2})
	} else {
		reorder(c, c.Out[0], c.In[0], []int64{s[0], s[1] / b / b, b, b, s[2], s[3]}, []int{0, 1, 4, 2, 5, 3})
	}
}

func spaceToDepth(c *ops.Context) {
	s, b := blocks(c)
	order := []int{0, 3, 5, 1, 2, 4}
	if only(c, "mode", "DCR", "CRD") == "CRD" {
		order = []int{0, 1, 3, 5, 2, 4}
	}
	reorder(c, c.Out[0], c.In[0], []int64{s[0], s[1], s[2] / b, b, s[3] / b, b}, order)
}

func blocks(c *ops.Context) (shape []int64, size int64) {
	only(c, "layout", "NCHW")
	c.Exactly(0, 4)
	return c.In[0].Shape, exact(c.Count("blocksize"))
}

func slice(c *ops.Context) { copyRanges(c, ops.SliceRanges(c)) }

func stridedSlice(c *ops.Context) {
	ranges, _ := ops.StridedRanges(c)
	copyRanges(c, ranges)
}

func copyRanges(c *ops.Context, ranges []ops.SliceRange) {
	x := input(c, 0)
	from := dense(x.Shape)
	shape := slices.Clone(x.Shape)
	for axis, r := range ranges {
		from.start += int(exact(r.Start)) * from.strides[axis]
		from.strides[axis] *= int(r.Step)
		shape[axis] = exact(r.Len)
	}
	newMover(c, counted(c, c.Out[0], product(shape)), x).views(shape, dense(shape), from)
}

func concat(c *ops.Context) {
	pieces(c, c.Out[0], c.In, c.Axis(c.Int("axis", 0), len(c.Out[0].Shape)), func(x graph.Tensor, within view) {
		newMover(c, c.Out[0], x).views(x.Shape, within, dense(x.Shape))
	})
}

func split(c *ops.Context) {
	pieces(c, input(c, 0), c.Out, ops.SplitAxis(c), func(out graph.Tensor, within view) {
		newMover(c, out, c.In[0]).views(out.Shape, dense(out.Shape), within)
	})
}

// pieces visits the tensors that make up a whole along an axis, each with its view of the whole.
func pieces(c *ops.Context, whole graph.Tensor, parts []graph.Tensor, axis int, visit func(graph.Tensor, view)) {
	within := dense(whole.Shape)
	shape := slices.Clone(whole.Shape)
	left := whole.Shape[axis]
	for _, x := range parts {
		if x.Len() == 0 {
			continue
		}
		c.Need(len(x.Shape) == len(shape) && x.Shape[axis] <= left, "%v is not a piece of %v", x.Shape, whole.Shape)
		shape[axis] = x.Shape[axis]
		visit(shaped(c, x, shape...), within)
		within.start += int(shape[axis]) * within.strides[axis]
		left -= shape[axis]
	}
	c.Need(left == 0, "the pieces do not fill %v", whole.Shape)
}

// padModes map a place outside an axis of n elements to the one that it copies.
var padModes = map[string]func(i, n int64) int64{
	"edge":      func(i, n int64) int64 { return min(max(i, 0), n-1) },
	"wrap":      modulo,
	"reflect":   func(i, n int64) int64 { i = modulo(i, max(2*n-2, 1)); return min(i, max(2*n-2-i, 0)) },
	"symmetric": func(i, n int64) int64 { i = modulo(i, 2*n); return min(i, 2*n-1-i) },
}

func pad(c *ops.Context) {
	x := input(c, 0)
	out := c.Out[0]
	before, _ := ops.Pads(c)
	c.Need(len(out.Shape) == len(x.Shape), "cannot pad %v to %v", x.Shape, out.Shape)
	mode := padModes[only(c, "mode", "constant", "edge", "wrap", "reflect", "symmetric")]
	if mode == nil {
		fill(c, out, padValue(c))
	}
	c.Need(mode == nil || len(x.Data) > 0, "an empty tensor has no edge to pad with")
	m := newMover(c, out, x)
	strides := dense(x.Shape).strides
	index := make([]int64, len(x.Shape))
	for to := range out.Len() {
		from, inside := 0, true
		for axis, i := range index {
			i -= exact(before[axis])
			if mode != nil {
				i = mode(i, x.Shape[axis])
			}
			from += int(i) * strides[axis]
			inside = inside && i >= 0 && i < x.Shape[axis]
		}
		if inside {
			m.run(to, from, 1)
		}
		advance(index, out.Shape)
	}
}

func padValue(c *ops.Context) graph.Tensor {
	if c.Has(2) && len(c.In[2].Data) > 0 {
		return counted(c, c.In[2], 1)
	}
	value := graph.NewTensor(c.Out[0].Type)
	if f := c.Float("value", 0); f != 0 {
		numeric(c, value).SetFloat(0, f)
	}
	return value
}

func where(c *ops.Context) {
	cond := numbers(c, 0)
	yes := input(c, 1)
	no := input(c, 2)
	out := c.Out[0]
	ifYes, ifNo := newMover(c, out, yes), newMover(c, out, no)
	each(out.Shape, operands(c, out, cond, yes, no), func(at []int) {
		if cond.Int(at[1]) != 0 {
			ifYes.run(at[0], at[2], 1)
		} else {
			ifNo.run(at[0], at[3], 1)
		}
	})
}

func trilu(c *ops.Context) {
	rank := len(c.AtLeast(0, 2))
	out := output(c, c.In[0].Shape...)
	height, width := out.Shape[rank-2], out.Shape[rank-1]
	k := min(max(c.KnownInt("", 1, 0), -height), width)
	upper := c.Flag("upper", true)
	m := newMover(c, out, c.In[0])
	copy(m.to, m.from)
	for r := range int64(out.Len()) / width {
		lo := r%height + k + 1
		hi := width
		if upper {
			lo, hi = 0, lo-1
		}
		place := func(column int64) int { return int(r*width+min(max(column, 0), width)) * m.width }
		clear(m.to[place(lo):place(hi)])
	}
}
