package ops

import (
	"fmt"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// maxWork limits the arithmetic that is done for the sake of shapes, in operations. The kernels take about half a
// second for so many, and real models need a few thousand.
const maxWork = 1 << 24

// workPerElement says how many operations one element of the first output takes, for the kernels that need many.
var workPerElement map[graph.Op]func(*Context) dim.Expr

// The functions read contents, and so lead back to the table, which therefore cannot be a literal.
func init() {
	workPerElement = map[graph.Op]func(*Context) dim.Expr{
		"Conv":          workOfFilter,
		"ConvTranspose": func(c *Context) dim.Expr { return c.Shape(1).Elements() },
		"Einsum":        workOfEinsum,
		"Gemm":          workOfProduct,
		"MatMul":        workOfProduct,
		"LRN":           func(c *Context) dim.Expr { return c.Count("size") },
		"AveragePool":   workOfWindow,
		"MaxPool":       workOfWindow,
		"Resize":        workOfResize,

		"Attention":                 workOfAttention,
		"ScaledDotProductAttention": workOfAttention,
	}
}

// chargeWork counts the work of computing the node's output v, and fails before any is done if it is too much.
func (c *Context) chargeWork(v *graph.Value) {
	each := dim.One
	if work := workPerElement[c.Node.Op]; work != nil {
		each = work(c)
	} else if rules[c.Node.Op].Storage == MayOverwrite {
		each = dim.Of(int64(len(c.Node.Inputs)))
	}
	total := v.Shape.Elements().Mul(each).Plus(c.inf.work).Peek().Hi
	if total > maxWork {
		const refusal = "computing %q for a shape takes more than %d operations, which is the limit"
		panic(failure{unsupported{fmt.Errorf(refusal, v.Name, maxWork)}})
	}
	c.inf.work = total
}

func workOfFilter(c *Context) dim.Expr {
	return c.Shape(1).Elements().Div(dim.Max(filterOf(c, 1).out, dim.One))
}

func workOfWindow(c *Context) dim.Expr { return c.Sizes("kernel_shape", graph.None).Elements() }

func workOfProduct(c *Context) dim.Expr {
	if s := c.Shape(0); c.Flag("transA", false) && len(s) > 1 {
		return s[len(s)-2]
	}
	return c.lastSize(0)
}

// workOfEinsum multiplies all the inputs at each place along the summed axes.
func workOfEinsum(c *Context) dim.Expr {
	inputs, output, axes := EinsumLabels(c)
	for _, label := range output {
		delete(axes, label)
	}
	work := dim.Of(int64(len(inputs)))
	for _, labels := range inputs {
		for _, label := range labels {
			work = work.Mul(axes[label].Elements())
			delete(axes, label)
		}
	}
	return work
}

// workOfResize blends up to four neighbours along each axis that changes.
func workOfResize(c *Context) dim.Expr {
	work := dim.One
	if c.Text("mode", "nearest") == "nearest" {
		return work
	}
	for _, size := range c.Shape(0) {
		work = work.Mul(dim.Min(size, dim.Of(4)))
	}
	return work
}

// workOfAttention errs high, with every key for every element.
func workOfAttention(c *Context) dim.Expr {
	work := c.Shape(1).Elements()
	if c.Has(4) {
		work = work.Add(c.Shape(4).Elements())
	}
	return work
}

// MultiplyAdds returns the multiply-accumulates of an inferred convolution or product, and 0 for any other node.
func MultiplyAdds(n *graph.Node) (total dim.Expr) {
	if n.Output(0) == nil {
		return dim.Zero
	}
	results := n.Outputs[0].Shape.Elements()
	_ = (&Context{Node: n}).Do(func(c *Context) { // a malformed node does no work
		switch n.Op {
		case "Conv", "ConvInteger", "ms.FusedConv":
			total = results.Mul(workOfFilter(c))
		case "QLinearConv":
			total = results.Mul(c.AtLeast(3, 1)[1:].Elements())
		case "ConvTranspose":
			total = c.Shape(0).Elements().Mul(workOfFilter(c))
		case "Dense":
			total = results.Mul(c.lastSize(1))
		case "Einsum":
			total = results.Mul(workOfEinsum(c)).Div(dim.Of(2))
		case "Gemm", "MatMul", "MatMulInteger", "QLinearMatMul",
			"ms.FusedGemm", "ms.FusedMatMul", "ms.MatMulIntegerToFloat", "ms.MatMulNBits", "ms.MatMulBnb4":
			total = results.Mul(workOfProduct(c))
		}
	})
	return total
}
