package kernel

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
)

// A matrix lies in a tensor, with element (i, j) at start + i*down + j*across. One of the two steps is 1.
type matrix struct {
	graph.Tensor
	start, down, across int
}

// A multiplier sets the m×n matrix out to the product of an m×k and a k×n matrix.
// It is all that the two backends differ in.
type multiplier func(m, n, k int, a, b, out matrix)

func (mul multiplier) kernels() ops.Kernels {
	return ops.Kernels{
		"MatMul":                    mul.matMul,
		"Gemm":                      mul.gemm,
		"Conv":                      mul.conv,
		"ConvTranspose":             mul.convTranspose,
		"Attention":                 mul.attention,
		"ScaledDotProductAttention": mul.scaledAttention,
	}
}

func init() { define(multiplier(loops).kernels()) }

func loops(m, n, k int, a, b, out matrix) {
	integers := a.Type.IsInteger() && b.Type.IsInteger()
	for i := range m {
		for j := range n {
			from := a.start + i*a.down
			by := b.start + j*b.across
			to := out.start + i*out.down + j
			if integers {
				out.SetInt(to, dot(k, a.Int, from, a.across, b.Int, by, b.down))
			} else {
				out.SetFloat(to, dot(k, a.Float, from, a.across, b.Float, by, b.down))
			}
		}
	}
}

func dot[T int64 | float64](n int, a func(int) T, i, stepA int, b func(int) T, j, stepB int) (sum T) {
	for l := range n {
		sum += a(i+l*stepA) * b(j+l*stepB)
	}
	return sum
}

// A factor is an operand of MatMul or Gemm: a batch of matrices.
type factor struct {
	matrix
	batch         []int64
	height, width int
}

// factorOf reads input 0 or 1. A vector is a row on the left, and a column on the right.
func factorOf(c *ops.Context, i int, transposed string) factor {
	x := numbers(c, i)
	rank := len(c.AtLeast(i, 1))
	if n := int(x.Shape[0]); rank == 1 && i == 0 {
		return factor{matrix{x, 0, n, 1}, nil, 1, n}
	} else if rank == 1 {
		return factor{matrix{x, 0, 1, 1}, nil, n, 1}
	}
	height, width := int(x.Shape[rank-2]), int(x.Shape[rank-1])
	if c.Flag(transposed, false) {
		return factor{matrix{x, 0, 1, width}, x.Shape[:rank-2], width, height}
	}
	return factor{matrix{x, 0, width, 1}, x.Shape[:rank-2], height, width}
}

func (mul multiplier) matMul(c *ops.Context) {
	supports(c, len(c.In) <= 2 || c.Node.Op == op.Gemm, "a bias is not implemented")
	a := factorOf(c, 0, "transA")
	b := factorOf(c, 1, "transB")
	out := numeric(c, c.Out[0])
	m := a.height
	n := b.width
	k := a.width
	rank := max(len(a.batch), len(b.batch))
	c.Need(k == b.height && rank <= len(out.Shape), "cannot multiply %v by %v to give %v", a.Shape, b.Shape, out.Shape)
	batch := out.Shape[:rank]
	counted(c, out, product(slices.Concat(batch, []int64{int64(m), int64(n)})))
	each(batch, []view{dense(batch), broadcast(c, a.batch, batch), broadcast(c, b.batch, batch)}, func(at []int) {
		a.start, b.start = at[1]*m*k, at[2]*k*n
		mul(m, n, k, a.matrix, b.matrix, matrix{out, at[0] * m * n, n, 1})
	})
}

func (mul multiplier) gemm(c *ops.Context) {
	mul.matMul(c)
	out := c.Out[0]
	alpha := c.Float("alpha", 1)
	beta := c.Float("beta", 1)
	if alpha != 1 {
		transform(out, out, func(x float64) float64 { return alpha * x })
	}
	if c.Has(2) {
		apply(c, arithmetic{floats: func(x, bias float64) float64 { return x + beta*bias }}, out, out, c.In[2])
	}
}

// apply runs an arithmetic on operands of the kernel's own choosing.
func apply(c *ops.Context, f arithmetic, out graph.Tensor, in ...graph.Tensor) {
	f.run(&ops.Context{Node: c.Node, In: in, Out: []graph.Tensor{out}})
}
