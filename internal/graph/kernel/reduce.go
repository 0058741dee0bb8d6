package kernel

import (
	"cmp"
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
)

// A reduction maps each element, combines the results, and finishes with their number n.
type reduction struct {
	arithmetic
	empty   float64 // what no elements combine to
	prepare function
	finish  func(total, n float64) float64
}

var (
	square  = function{func(x float64) float64 { return x * x }, func(x int64) int64 { return x * x }}
	average = reduction{arithmetic: add, finish: func(total, n float64) float64 { return total / n }}
	largest = reduction{arithmetic: greatest, empty: math.Inf(-1)}
)

func init() {
	logAddExp := func(a, b float64) float64 {
		if a == b { // infinities too
			return a + math.Ln2
		}
		return max(a, b) + math.Log1p(math.Exp(-math.Abs(a-b)))
	}
	define(ops.Kernels{
		"ReduceMean": average.run, "ReduceMax": largest.run,
		"GlobalAveragePool": average.pool, "GlobalMaxPool": largest.pool,
		"ReduceSum":       reduction{arithmetic: add}.run,
		"ReduceProd":      reduction{arithmetic: multiply, empty: 1}.run,
		"ReduceMin":       reduction{arithmetic: least, empty: math.Inf(1)}.run,
		"ReduceL1":        reduction{arithmetic: add, prepare: functions["Abs"]}.run,
		"ReduceSumSquare": reduction{arithmetic: add, prepare: square}.run,
		"ReduceL2":        reduction{arithmetic: add, prepare: square, finish: ofTotal(math.Sqrt)}.run,
		"ReduceLogSum":    reduction{arithmetic: add, finish: ofTotal(math.Log)}.run,
		"ReduceLogSumExp": reduction{arithmetic: arithmetic{floats: logAddExp}, empty: math.Inf(-1)}.run,
		"ArgMax":          extreme(1), "ArgMin": extreme(-1), "TopK": topK, "CumSum": cumSum,
	})
}

// ofTotal returns a reduction's last step that ignores the number of elements.
func ofTotal(f func(float64) float64) func(total, n float64) float64 {
	return func(total, _ float64) float64 { return f(total) }
}

func (r reduction) run(c *ops.Context) { r.over(c, c.Out[0], numbers(c, 0), ops.ReduceAxes(c)) }

func (r reduction) pool(c *ops.Context) {
	only(c, "layout", "NCHW")
	reduced := make([]bool, len(c.AtLeast(0, 2)))
	for i := range reduced {
		reduced[i] = i >= 2
	}
	r.over(c, c.Out[0], numbers(c, 0), reduced)
}

// over reads the input with the reduced axes last, so that each output's elements come together.
func (r reduction) over(c *ops.Context, out, x graph.Tensor, reduced []bool) {
	var kept, gone []int
	for axis, isReduced := range reduced {
		if isReduced {
			gone = append(gone, axis)
		} else {
			kept = append(kept, axis)
		}
	}
	numeric(c, counted(c, out, product(permuted(x.Shape, kept))))
	n := product(permuted(x.Shape, gone))
	if r.prepare.floats == nil {
		r.prepare = functions["Cast"]
	}
	exact := x.Type.IsInteger() && r.ints != nil && r.finish == nil
	if r.finish == nil {
		r.finish = func(total, _ float64) float64 { return total }
	}
	if n == 0 {
		transform(out, out, func(float64) float64 { return saturated(out.Type, r.finish(r.empty, 0)) })
	}
	order := append(kept, gone...)
	seen := 0
	total := r.empty
	count := graph.Truncate(r.empty)
	each(permuted(x.Shape, order), []view{{strides: permuted(dense(x.Shape).strides, order)}}, func(at []int) {
		if exact {
			count = r.ints(count, r.prepare.ints(x.Int(at[0])))
		} else {
			total = r.floats(total, r.prepare.floats(x.Float(at[0])))
		}
		seen++
		if seen%n != 0 {
			return
		}
		if exact {
			out.SetInt(seen/n-1, count)
		} else {
			out.SetFloat(seen/n-1, r.finish(total, float64(n)))
		}
		total = r.empty
		count = graph.Truncate(r.empty)
	})
}

// saturated returns the nearest number to f that an integer type holds; for a float type, f.
func saturated(t graph.DType, f float64) float64 {
	span := math.Ldexp(1, int(t.Bits()))
	switch t {
	case graph.Bool:
		return min(max(f, 0), 1)
	case graph.Uint8, graph.Uint16, graph.Uint32, graph.Uint64:
		return min(max(f, 0), span-1)
	case graph.Int8, graph.Int16, graph.Int32, graph.Int64:
		return min(max(f, -span/2), span/2-1)
	}
	return f
}

// lines visits each line of elements along an axis: number i has n of them, step apart from start.
func lines(shape []int64, axis int, visit func(i, start, n, step int)) {
	outer, n, inner := around(shape, axis)
	for i := range outer * inner {
		visit(i, i/inner*n*inner+i%inner, n, inner)
	}
}

func extreme(sign float64) ops.Kernel {
	return func(c *ops.Context) {
		x := numbers(c, 0)
		last := c.Flag("select_last_index", false)
		axis := c.Axis(c.KnownInt("axis", 1, 0), len(x.Shape))
		c.Need(x.Shape[axis] > 0, "the axis is empty")
		out := numeric(c, counted(c, c.Out[0], x.Len()/int(x.Shape[axis])))
		lines(x.Shape, axis, func(i, start, n, step int) {
			best := 0
			for j := range n {
				if a, b := sign*x.Float(start+j*step), sign*x.Float(start+best*step); a > b || last && a == b {
					best = j
				}
			}
			out.SetInt(i, int64(best))
		})
	}
}

// topK sorts its results by value, and among equals by index.
func topK(c *ops.Context) {
	x := numbers(c, 0)
	sign := 2*int(truth(c.Flag("largest", true))) - 1
	axis := c.Axis(c.Int("axis", -1), len(x.Shape))
	shape := slices.Clone(x.Shape)
	shape[axis] = min(c.KnownInt("k", 1, 0), shape[axis])
	values := newMover(c, output(c, shape...), x)
	order := make([]int, x.Shape[axis])
	lines(x.Shape, axis, func(i, start, _, step int) {
		for j := range order {
			order[j] = j
		}
		value := func(j int) float64 { return x.Float(start + j*step) }
		slices.SortStableFunc(order, func(a, b int) int { return sign * cmp.Compare(value(b), value(a)) })
		for rank, j := range order[:shape[axis]] {
			to := (i/step*int(shape[axis])+rank)*step + i%step
			values.run(to, start+j*step, 1)
			if len(c.Out) > 1 && c.Out[1].Data != nil {
				numeric(c, shaped(c, c.Out[1], shape...)).SetInt(to, int64(j))
			}
		}
	})
}

func cumSum(c *ops.Context) {
	x := numbers(c, 0)
	out := numeric(c, output(c, x.Shape...))
	exclusive := c.Flag("exclusive", false)
	reverse := c.Flag("reverse", false)
	lines(x.Shape, c.Axis(c.KnownInt("axis", 1, 0), len(x.Shape)), func(_, start, n, step int) {
		if reverse {
			start = start + (n-1)*step
			step = -step
		}
		if x.Type.IsInteger() {
			accumulate(x.Int, out.SetInt, start, n, step, exclusive)
		} else {
			accumulate(x.Float, out.SetFloat, start, n, step, exclusive)
		}
	})
}

func accumulate[T int64 | float64](get func(int) T, set func(int, T), at, n, step int, exclusive bool) {
	var total T
	for ; n > 0; at, n = at+step, n-1 {
		before := total
		total += get(at)
		if exclusive {
			set(at, before)
		} else {
			set(at, total)
		}
	}
}
