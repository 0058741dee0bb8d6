package kernel

import (
	"math"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
)

// A function is one operation on one number.
type function struct {
	floats func(float64) float64
	ints   func(int64) int64 // nil if integers can go through floats
}

func same[T any](x T) T { return x }

var functions = map[graph.Op]function{
	"Cast":     {same[float64], same[int64]},
	"CastLike": {same[float64], same[int64]},
	"Abs":      {math.Abs, func(x int64) int64 { return max(x, -x) }},
	"Neg":      {func(x float64) float64 { return -x }, func(x int64) int64 { return -x }},
	"Relu":     {func(x float64) float64 { return max(x, 0) }, func(x int64) int64 { return max(x, 0) }},
	"Floor":    {math.Floor, same[int64]},
	"Ceil":     {math.Ceil, same[int64]},

	"BitwiseNot": {ints: func(x int64) int64 { return ^x }},

	"Sqrt": {floats: math.Sqrt}, "Exp": {floats: math.Exp}, "Log": {floats: math.Log}, "Erf": {floats: math.Erf},
	"Sin": {floats: math.Sin}, "Cos": {floats: math.Cos}, "Tan": {floats: math.Tan},
	"Asin": {floats: math.Asin}, "Acos": {floats: math.Acos}, "Atan": {floats: math.Atan},
	"Sinh": {floats: math.Sinh}, "Cosh": {floats: math.Cosh}, "Tanh": {floats: math.Tanh},
	"Asinh": {floats: math.Asinh}, "Acosh": {floats: math.Acosh}, "Atanh": {floats: math.Atanh},
	"Sigmoid": {floats: sigmoid}, "Softplus": {floats: softplus},

	"Not":        {floats: func(x float64) float64 { return float64(truth(x == 0)) }},
	"IsNaN":      {floats: func(x float64) float64 { return float64(truth(math.IsNaN(x))) }},
	"Sign":       {floats: func(x float64) float64 { return float64(truth(x > 0) - truth(x < 0)) }},
	"Reciprocal": {floats: func(x float64) float64 { return 1 / x }},
	"Softsign":   {floats: func(x float64) float64 { return x / (1 + math.Abs(x)) }},
	"Mish":       {floats: func(x float64) float64 { return x * math.Tanh(softplus(x)) }},
	"HardSwish":  {floats: func(x float64) float64 { return x * min(max(x/6+0.5, 0), 1) }},
}

// activations are the functions that have attributes.
var activations = map[graph.Op]func(c *ops.Context) func(float64) float64{
	"LeakyRelu": func(c *ops.Context) func(float64) float64 {
		alpha := c.Float("alpha", 0.01)
		return func(x float64) float64 { return leak(x, alpha) }
	},
	"HardSigmoid": func(c *ops.Context) func(float64) float64 {
		alpha, beta := scalar(c, "alpha", 1, 0.2), scalar(c, "beta", 2, 0.5)
		return func(x float64) float64 { return min(max(alpha*x+beta, 0), 1) }
	},
	"Elu": func(c *ops.Context) func(float64) float64 { return exponential(c.Float("alpha", 1), 1) },
	"Selu": func(c *ops.Context) func(float64) float64 {
		return exponential(scalar(c, "alpha", 1, 1.6732631921768188), scalar(c, "gamma", 2, 1.0507010221481323))
	},
	"Swish": func(c *ops.Context) func(float64) float64 {
		alpha := scalar(c, "alpha", 1, 1)
		return func(x float64) float64 { return x * sigmoid(alpha*x) }
	},
	"Gelu": func(c *ops.Context) func(float64) float64 {
		if only(c, "approximate", "none", "tanh") == "tanh" {
			return func(x float64) float64 { return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) }
		}
		return func(x float64) float64 { return x / 2 * (1 + math.Erf(x/math.Sqrt2)) }
	},
	"Round": func(c *ops.Context) func(float64) float64 {
		modes := map[string]func(float64) float64{"half_to_even": math.RoundToEven, "half_away_from_zero": math.Round}
		return option(c, "mode", "half_to_even", modes)
	},
	"IsInf": func(c *ops.Context) func(float64) float64 {
		up, down := c.Flag("detect_positive", true), c.Flag("detect_negative", true)
		return func(x float64) float64 { return float64(truth(up && math.IsInf(x, 1) || down && math.IsInf(x, -1))) }
	},
}

func init() {
	for op, f := range functions {
		Builtin[op] = guarded(f.run)
	}
	for op, choose := range activations {
		Builtin[op] = guarded(func(c *ops.Context) { function{floats: choose(c)}.run(c) })
	}
}

func (f function) run(c *ops.Context) {
	x := numbers(c, 0)
	out := numeric(c, counted(c, c.Out[0], x.Len()))
	if f.ints == nil || !x.Type.IsInteger() {
		c.Need(f.floats != nil, "the operand must be an integer")
		transform(out, x, f.floats)
		return
	}
	for i := range x.Len() {
		out.SetInt(i, f.ints(x.Int(i)))
	}
}

func transform(out, x graph.Tensor, f func(float64) float64) {
	if x.Type == graph.Float32 && out.Type == graph.Float32 {
		for i := range x.Len() {
			singles(out.Data).set(i, f(singles(x.Data).get(i)))
		}
		return
	}
	for i := range x.Len() {
		out.SetFloat(i, f(x.Float(i)))
	}
}

func sigmoid(x float64) float64  { return 1 / (1 + math.Exp(-x)) }
func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

func exponential(alpha, gamma float64) func(float64) float64 {
	return func(x float64) float64 { return gamma * (max(x, 0) + alpha*math.Expm1(min(x, 0))) }
}
