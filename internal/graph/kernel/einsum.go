package kernel

import (
	"slices"

	"github.com/memstat/memstat/internal/graph/ops"
)

func init() { define(ops.Kernels{"Einsum": einsum}) }

// einsum walks all the labels' axes at once, the output's first, with a view of each input.
func einsum(c *ops.Context) {
	terms, result, sizes := ops.EinsumLabels(c)
	labels := slices.Clone(result)
	for _, label := range slices.Concat(terms...) {
		if !slices.Contains(labels, label) {
			labels = append(labels, label)
		}
	}
	var shape []int64
	first := map[rune]int{}
	kept := 0
	for i, label := range labels {
		axes, _ := sizes[label].Ints()
		first[label] = len(shape)
		shape = append(shape, axes...)
		if i < len(result) {
			kept = len(shape)
		}
	}
	out := numeric(c, output(c, shape[:kept]...))
	views := make([]view, len(terms))
	for i, term := range terms {
		x := numbers(c, i)
		axis := 0
		own := dense(x.Shape).strides
		views[i].strides = make([]int, len(shape))
		for _, label := range term {
			width := 1
			if label == ops.Ellipsis {
				width += len(x.Shape) - len(term)
			}
			for at := first[label] + len(sizes[label]) - width; width > 0; at, axis, width = at+1, axis+1, width-1 {
				views[i].strides[at] += own[axis] * int(truth(x.Shape[axis] > 1))
			}
		}
	}
	clear(out.Data)
	n := product(shape[kept:])
	seen := 0
	sum := 0.0
	each(shape, views, func(at []int) {
		term := 1.0
		for i, x := range c.In {
			term *= x.Float(at[i])
		}
		sum = sum + term
		seen = seen + 1
		if seen%n == 0 {
			out.SetFloat(seen/n-1, sum)
			sum = 0
		}
	})
}
