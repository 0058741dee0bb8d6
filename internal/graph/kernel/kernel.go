// Package kernel computes operators. The same kernels fold constants, supply the
// contents that shapes need, and run models. They are written to be plainly right, not fast.
//
// A kernel trusts nothing: it checks its operands, the shapes of its outputs included,
// and fails through its context. Data need not be aligned.
package kernel

import (
	"errors"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/ops"
)

// Builtin holds the kernels in plain Go. Each file adds its family.
var Builtin = ops.Kernels{}

// Library holds the kernels that multiply float32 matrices with gonum's BLAS.
var Library = ops.Kernels{}

func define(kernels ops.Kernels) {
	for op, k := range kernels {
		Builtin[op] = guarded(k)
	}
}

// guarded makes the checks that all kernels need, and skips one whose outputs are empty.
func guarded(k ops.Kernel) ops.Kernel {
	return func(c *ops.Context) {
		variant := c.Text("variant", "") // a reader's word that only the operator's shapes apply
		supports(c, variant == "", "%s is not implemented", variant)
		operands := c.Out
		if ReadsData(c.Node.Op) {
			operands = slices.Concat(c.In, c.Out)
		}
		for _, x := range operands {
			supports(c, x.Type == graph.Undefined || x.Type.Bits() >= 0, "cannot compute with %v", x.Type)
			if x.Type != graph.Undefined && x.Bytes() != int64(len(x.Data)) {
				c.Failf("%d bytes are not a %v%v", len(x.Data), x.Type, x.Shape)
			}
		}
		if slices.ContainsFunc(c.Out, func(x graph.Tensor) bool { return len(x.Data) > 0 }) {
			k(c)
		}
	}
}

// supports fails unless ok, with an error that is [errors.ErrUnsupported]: the node may be sound.
func supports(c *ops.Context, ok bool, format string, args ...any) {
	if !ok {
		c.Failf("%w", unsupported(fmt.Sprintf(format, args...)))
	}
}

type unsupported string

func (u unsupported) Error() string { return string(u) }
func (unsupported) Unwrap() error   { return errors.ErrUnsupported }

// ReadsData reports whether an operator's kernel needs more of its inputs than their shapes.
func ReadsData(op graph.Op) bool { return op != "Shape" && op != "Size" }

// input returns input i, which must be present.
func input(c *ops.Context, i int) graph.Tensor {
	c.Need(i < len(c.In) && c.In[i].Type != graph.Undefined, "input %d is missing", i)
	return c.In[i]
}

// numbers returns input i, whose elements must be numbers.
func numbers(c *ops.Context, i int) graph.Tensor {
	x := numeric(c, input(c, i))
	for j := 0; x.Type == graph.Uint64 && j < len(x.Data)/8; j++ {
		if x.Int(j) < 0 {
			supports(c, false, "cannot compute with a uint64 of 2^63 or more")
		}
	}
	return x
}

func numeric(c *ops.Context, x graph.Tensor) graph.Tensor {
	supports(c, x.Type.Numeric(), "cannot compute with %v", x.Type)
	return x
}

// output returns output 0, which must have the shape that the kernel is about to fill.
func output(c *ops.Context, shape ...int64) graph.Tensor {
	return shaped(c, c.Out[0], shape...)
}

func shaped(c *ops.Context, x graph.Tensor, shape ...int64) graph.Tensor {
	if x.Type == graph.Undefined || !slices.Equal(x.Shape, shape) {
		c.Failf("a tensor has shape %v, but must have %v", x.Shape, shape)
	}
	return x
}

// counted returns x, which must have n elements in any shape.
func counted(c *ops.Context, x graph.Tensor, n int) graph.Tensor {
	c.Need(x.Type != graph.Undefined && x.Len() == n, "a tensor has shape %v, but must have %d elements", x.Shape, n)
	return x
}

// only fails unless a string attribute is absent or has one of the given values, and returns it.
func only(c *ops.Context, name string, values ...string) string {
	value := c.Text(name, values[0])
	supports(c, slices.Contains(values, value), "%s=%q is not implemented", name, value)
	return value
}

// option returns the entry of a table that a string attribute names.
func option[T any](c *ops.Context, name, def string, table map[string]T) T {
	value := c.Text(name, def)
	entry, ok := table[value]
	supports(c, ok, "%s=%q is not implemented", name, value)
	return entry
}

// scalar returns an argument that is one number, or def.
func scalar(c *ops.Context, name string, i int, def float64) float64 {
	if !c.HasArg(name, i) {
		return def
	}
	return c.Real(name, i)
}

// exact returns the value of a size, which for a kernel is always a constant.
func exact(e dim.Expr) int64 { return e.Peek().Hi }

func product(sizes []int64) int { return graph.Tensor{Shape: sizes}.Len() }

// around returns the numbers of elements before, along and after an axis.
func around(shape []int64, axis int) (outer, n, inner int) {
	return product(shape[:axis]), int(shape[axis]), product(shape[axis+1:])
}
