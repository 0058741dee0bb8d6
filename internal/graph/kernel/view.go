package kernel

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
)

// A view finds elements in a tensor: index (i, j, ...) is at start + i*strides[0] + j*strides[1] + ...
// Slices, transposes and broadcasts are all views.
type view struct {
	start   int
	strides []int
}

// dense returns the view of a whole tensor.
func dense(shape []int64) view {
	v := view{strides: make([]int, len(shape))}
	stride := 1
	for i, size := range slices.Backward(shape) {
		v.strides[i] = stride
		stride *= int(size)
	}
	return v
}

// broadcast returns the view that repeats a tensor of one shape to fill another.
func broadcast(c *ops.Context, from, to []int64) view {
	own := dense(from)
	v := view{strides: make([]int, len(to))}
	for i, size := range from {
		if at := len(to) - len(from) + i; at >= 0 && size == to[at] {
			v.strides[at] = own.strides[i]
		} else if size != 1 {
			c.Failf("cannot broadcast %v to %v", from, to)
		}
	}
	return v
}

// permuted returns a list in a new order.
func permuted[T any](list []T, order []int) []T {
	out := make([]T, len(order))
	for i, from := range order {
		out[i] = list[from]
	}
	return out
}

// rows visits a shape in order, in runs as long as the views allow. A run has n
// elements, which in view k begin at at[k] and lie step[k] apart.
func rows(shape []int64, views []view, visit func(n int, at, step []int)) {
	if slices.Contains(shape, 0) {
		return
	}
	at, step := make([]int, len(views)), make([]int, len(views))
	n := 1
	outer := len(shape)
	for ; outer > 0; outer-- {
		size := int(shape[outer-1])
		joins := true
		for k, v := range views {
			if n == 1 {
				step[k] = v.strides[outer-1]
			}
			joins = joins && v.strides[outer-1] == n*step[k]
		}
		if !joins && size > 1 {
			break
		}
		n *= size
	}
	index := make([]int64, outer)
	for more := true; more; more = advance(index, shape) {
		for k, v := range views {
			at[k] = v.start
			for axis, i := range index {
				at[k] += int(i) * v.strides[axis]
			}
		}
		visit(n, at, step)
	}
}

// each visits every element of a shape in order, with its place in each view.
func each(shape []int64, views []view, visit func(at []int)) {
	rows(shape, views, func(n int, at, step []int) {
		for range n {
			visit(at)
			for k := range at {
				at[k] += step[k]
			}
		}
	})
}

// advance moves to the next index of a shape. After the last it returns to the first, and reports false.
func advance(index, shape []int64) bool {
	for axis := len(index) - 1; axis >= 0; axis-- {
		index[axis]++
		if index[axis] < shape[axis] {
			return true
		}
		index[axis] = 0
	}
	return false
}

// A mover copies elements between two tensors of one type, whatever the type.
type mover struct {
	to, from []byte
	width    int
}

func newMover(c *ops.Context, to, from graph.Tensor) mover {
	c.Need(to.Type == from.Type, "cannot move %v elements into a %v tensor", from.Type, to.Type)
	supports(c, to.Type.Bits() > 0 && to.Type.Bits()%8 == 0, "cannot move single %v elements", to.Type)
	return mover{to.Data, from.Data, int(to.Type.Bits() / 8)}
}

// run copies n consecutive elements.
func (m mover) run(to, from, n int) {
	copy(m.to[to*m.width:(to+n)*m.width], m.from[from*m.width:])
}

// views copies the elements of a shape from one view to another.
func (m mover) views(shape []int64, to, from view) {
	rows(shape, []view{to, from}, func(n int, at, step []int) {
		if step[0] == 1 && step[1] == 1 {
			m.run(at[0], at[1], n)
			return
		}
		for i := range n {
			m.run(at[0]+i*step[0], at[1]+i*step[1], 1)
		}
	})
}

// fill repeats x to fill out.
func fill(c *ops.Context, out, x graph.Tensor) {
	newMover(c, out, x).views(out.Shape, dense(out.Shape), broadcast(c, x.Shape, out.Shape))
}
