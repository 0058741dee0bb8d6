package kernel

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
)

func init() {
	define(ops.Kernels{
		"Gather": gather, "GatherElements": gatherElements, "GatherND": gatherND,
		"ScatterElements": scatterElements, "ScatterND": scatterND, "ScatterUpdate": scatterUpdate,
	})
}

// place checks an index into an axis of n elements; a negative one counts from the end.
func place(c *ops.Context, index, n int64) int {
	if index < -n || index >= n {
		c.Failf("index %d is out of range for an axis of %d", index, n)
	}
	return int(modulo(index, n))
}

// batchDims returns the number of leading axes that data and indices share.
func batchDims(c *ops.Context, x, indices graph.Tensor) int {
	b := c.Int("batch_dims", 0)
	if b < 0 {
		b += int64(len(indices.Shape))
	}
	c.Need(b >= 0 && b <= int64(min(len(x.Shape), len(indices.Shape))) && slices.Equal(x.Shape[:b], indices.Shape[:b]),
		"%v and %v do not share %d batch dimensions", x.Shape, indices.Shape, b)
	return int(b)
}

func gather(c *ops.Context) {
	x := input(c, 0)
	indices := numbers(c, 1)
	axis := ops.GatherAxis(c)
	b := batchDims(c, x, indices)
	c.Need(b <= axis, "axis %d is a batch dimension", axis)
	m := newMover(c, output(c, slices.Concat(x.Shape[:axis], indices.Shape[b:], x.Shape[axis+1:])...), x)
	outer, n, inner := around(x.Shape, axis)
	perBatch, picks := product(x.Shape[b:axis]), product(indices.Shape[b:])
	for o := range outer {
		for i := range picks {
			m.run((o*picks+i)*inner, (o*n+place(c, indices.Int(o/perBatch*picks+i), int64(n)))*inner, inner)
		}
	}
}

// elements visits each index i of input 1, with the element of input 0 that it picks along the axis.
func elements(c *ops.Context, visit func(i, picked int)) {
	x := input(c, 0)
	indices := numbers(c, 1)
	axis := c.Axis(c.KnownInt("axis", 3, 0), len(c.Exactly(1, len(x.Shape))))
	for i, size := range indices.Shape {
		c.Need(i == axis || size <= x.Shape[i], "indices %v reach outside %v", indices.Shape, x.Shape)
	}
	across := dense(x.Shape)
	stride := across.strides[axis]
	across.strides[axis] = 0
	each(indices.Shape, []view{dense(indices.Shape), across}, func(at []int) {
		visit(at[0], at[1]+stride*place(c, indices.Int(at[0]), x.Shape[axis]))
	})
}

func gatherElements(c *ops.Context) {
	m := newMover(c, output(c, input(c, 1).Shape...), input(c, 0))
	elements(c, func(i, picked int) { m.run(i, picked, 1) })
}

func scatterElements(c *ops.Context) {
	update := updater(c, shaped(c, input(c, 2), input(c, 1).Shape...))
	elements(c, func(i, picked int) { update(picked, i, 1) })
}

// tuples visits each row of input 1, with the run of n elements that it picks in input 0.
// The runs, laid end to end from i, must make up the tensor packed.
func tuples(c *ops.Context, packed graph.Tensor, visit func(i, picked, n int)) {
	x := input(c, 0)
	indices := numbers(c, 1)
	b := batchDims(c, x, indices)
	last := len(c.AtLeast(1, 1)) - 1
	fits := b <= last && indices.Shape[last] <= int64(len(x.Shape)-b)
	c.Need(fits, "indices %v do not fit %v", indices.Shape, x.Shape)
	depth := int(indices.Shape[last])
	shaped(c, packed, slices.Concat(indices.Shape[:last], x.Shape[b+depth:])...)
	perBatch, n := product(indices.Shape[b:last]), product(x.Shape[b+depth:])
	for row := range product(indices.Shape[:last]) {
		picked := row / perBatch
		for k, size := range x.Shape[b : b+depth] {
			picked = picked*int(size) + place(c, indices.Int(row*depth+k), size)
		}
		visit(row*n, picked*n, n)
	}
}

func gatherND(c *ops.Context) { tuples(c, c.Out[0], newMover(c, c.Out[0], input(c, 0)).run) }

func scatterND(c *ops.Context) {
	update := updater(c, input(c, 2))
	tuples(c, c.In[2], func(i, picked, n int) { update(picked, i, n) })
}

// scatterUpdate is the inverse of gather: it replaces whole slices along the axis that input 3 gives.
func scatterUpdate(c *ops.Context) {
	x := input(c, 0)
	indices := numbers(c, 1)
	outer, n, inner := around(x.Shape, c.Axis(c.KnownInt("", 3, 0), len(x.Shape)))
	picks := indices.Len()
	update := updater(c, counted(c, input(c, 2), outer*picks*inner))
	for i := range outer * picks {
		update((i/picks*n+place(c, indices.Int(i%picks), int64(n)))*inner, i*inner, inner)
	}
}

// updater copies input 0 to the output, and returns the function that merges a run of updates into it.
func updater(c *ops.Context, updates graph.Tensor) func(to, from, n int) {
	out := output(c, input(c, 0).Shape...)
	identity(c)
	m := newMover(c, out, updates)
	reduction := only(c, "reduction", "none", "add", "mul", "max", "min")
	if reduction == "none" {
		return m.run
	}
	numeric(c, out)
	f := map[string]arithmetic{"add": add, "mul": multiply, "max": greatest, "min": least}[reduction]
	return func(to, from, n int) {
		for i := range n {
			if out.Type.IsInteger() {
				out.SetInt(to+i, f.ints(out.Int(to+i), updates.Int(from+i)))
			} else {
				out.SetFloat(to+i, f.floats(out.Float(to+i), updates.Float(from+i)))
			}
		}
	}
}
