package ops

import (
	"math"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
)

// Exporters often scale a size as a real number and round it again. Such a number never
// falls as the size grows, so it can stay symbolic, and keep its bound if data decides it.

// curve is a real number as a function of one size. A nil f is the size itself.
type curve struct {
	size dim.Expr
	f    func(float64) float64
}

// then returns the curve with one more step.
func (r curve) then(step func(float64) float64) curve {
	if r.f == nil {
		return curve{r.size, step}
	}
	return curve{r.size, func(x float64) float64 { return step(r.f(x)) }}
}

// whole returns the number rounded towards zero.
func (r curve) whole() dim.Expr {
	if r.f == nil {
		return r.size
	}
	return r.size.Map(func(n int64) int64 {
		if n == dim.Inf || n == -dim.Inf {
			return n
		}
		return graph.Truncate(r.f(float64(n)))
	})
}

// rising holds the operators that never fall as their first operand grows, given a positive second one.
var rising = map[graph.Op]func(x, k float64) float64{
	"Add":   func(x, k float64) float64 { return x + k },
	"Sub":   func(x, k float64) float64 { return x - k },
	"Mul":   func(x, k float64) float64 { return x * k },
	"Div":   func(x, k float64) float64 { return x / k },
	"Min":   math.Min,
	"Max":   math.Max,
	"Ceil":  func(x, _ float64) float64 { return math.Ceil(x) },
	"Floor": func(x, _ float64) float64 { return math.Floor(x) },
	"Cast":  func(x, _ float64) float64 { return x },
}

// maxCurveSteps is far more than exporters use.
const maxCurveSteps = 16

// curves follows the elements of v back to integers, or returns nil.
func (c *Context) curves(v *graph.Value, steps int) []curve {
	if v != nil && v.Type.IsInteger() {
		var all []curve
		for _, size := range c.contents(v).exprs {
			all = append(all, curve{size: size})
		}
		return all
	}
	if v == nil || v.Producer == nil || steps == 0 || v.Type != graph.Float32 && v.Type != graph.Float64 {
		return nil
	}
	p := v.Producer
	from := p.Input(0)
	other := p.Input(1)
	step := rising[p.Op]
	switch {
	case from == nil || v != p.Outputs[0]:
		return nil
	case rules[p.Op].Storage == View, (p.Op == op.Cast || p.Op == op.CastLike) && from.Type.IsInteger():
		return c.curves(from, steps-1)
	case other != nil && from.Kind == graph.Constant && p.Op != op.Sub && p.Op != op.Div:
		from, other = other, from
	}
	byConstant := len(p.Inputs) <= 2 && (other == nil || other.Kind == graph.Constant)
	if step == nil || !byConstant || from.Shape.Elements() != v.Shape.Elements() {
		return nil
	}
	return c.applyStep(c.curves(from, steps-1), step, other, v.Type == graph.Float32)
}

// applyStep takes each curve one step on, with its element of a constant operand, if there is one.
func (c *Context) applyStep(all []curve, step func(x, k float64) float64, operand *graph.Value, single bool) []curve {
	for i := range all {
		k := 1.0
		if operand != nil {
			x, ok := c.contents(operand).concrete()
			if !ok || x.Len() != 1 && x.Len() != len(all) {
				return nil
			}
			k = x.Float(i % x.Len())
		}
		if !(k > 0) || math.IsInf(k, 0) {
			return nil
		}
		all[i] = all[i].then(func(x float64) float64 {
			if single {
				return float64(float32(step(x, k)))
			}
			return step(x, k)
		})
	}
	return all
}

// foldCast converts integers, and real numbers that come from sizes.
func foldCast(c *Context) []dim.Expr {
	if !c.Type(0).IsInteger() && (c.Node.Outputs[0].Type == graph.Bool || c.input(0).Kind == graph.Constant) {
		return nil
	}
	var sizes []dim.Expr
	for _, r := range c.curves(c.input(0), maxCurveSteps) {
		size, ok := convert(c, []dim.Expr{r.whole()})
		if !ok {
			return nil
		}
		sizes = append(sizes, size)
	}
	return sizes
}

// realSteps counts the numbers of a Range whose arguments are real. If its result is integers, they are cut first.
func realSteps(c *Context, result graph.DType) dim.Expr {
	cut := func(x float64) float64 { return x }
	if result.IsInteger() {
		cut = math.Trunc
	}
	start := cut(c.Real("", 0))
	delta := 1.0
	if c.Has(2) {
		delta = cut(c.Real("", 2))
	}
	c.Need(delta != 0, "the step is 0")
	count := func(limit float64) float64 { return max(0, math.Ceil((cut(limit)-start)/delta)) }
	if c.inf != nil && delta > 0 && c.input(1).Kind != graph.Constant {
		switch limit := c.curves(c.input(1), maxCurveSteps); {
		case len(limit) == 1 && limit[0].f == nil && start == 0 && delta == 1:
			return clamp(limit[0].size, dim.Zero, dim.Of(dim.Inf))
		case len(limit) == 1:
			return dim.Max(limit[0].then(count).whole(), dim.Zero)
		}
	}
	return c.derived(graph.Truncate(count(c.Real("", 1))))
}
