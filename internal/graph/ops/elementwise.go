package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

func init() {
	unary := Rule{Infer: sameAsInput, Storage: MayOverwrite}
	define(unary, "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh", "Tan", "Tanh")
	define(unary, "BitwiseNot", "Erf", "ErfInv", "Exp", "Expm1", "Log", "Log1p", "Reciprocal", "Sign", "Sqrt")
	define(unary, "Celu", "Elu", "Gelu", "LeakyRelu", "PRelu", "Relu", "Selu", "ThresholdedRelu")
	define(unary, "HardSigmoid", "HardSwish", "Mish", "Shrink", "Sigmoid", "Softplus", "Softsign", "Swish")
	define(Rule{Infer: sameAsInput, Storage: MayOverwrite, Fold: each(keep)}, "Ceil", "Floor", "Round")
	define(Rule{Infer: sameAsInput, Storage: MayOverwrite, Fold: foldClip}, "Clip")
	binary := Rule{Infer: broadcast, Storage: MayOverwrite}
	define(binary, "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Xor")
	define(binary, "GeGLU", "Mean", "Pow", "SquaredDifference", "SwiGLU")
	define(Rule{Infer: predicate, Storage: MayOverwrite}, "IsFinite", "IsInf", "IsNaN")
	define(Rule{Infer: where, Storage: MayOverwrite, Fold: each(choose)}, "Where")
	define(Rule{Infer: cast, Storage: MayOverwrite, Fold: foldCast}, "Cast")
	define(Rule{Infer: cast, Storage: MayOverwrite}, "BitCast")
	define(Rule{Infer: castLike, Storage: MayOverwrite, Fold: foldCast}, "CastLike")
	for op, f := range arithmetic {
		define(Rule{Infer: broadcast, Storage: MayOverwrite, Fold: each(f)}, op)
	}
	for op, f := range comparisons {
		define(Rule{Infer: predicate, Storage: MayOverwrite, Fold: each(f)}, op)
	}
}

func sameAsInput(c *Context) { c.Like(c.Shape(0)...) }

// broadcastAll returns the shape that all the inputs broadcast to.
func broadcastAll(c *Context) dim.Shape {
	shape := c.Shape(0)
	if c.Flag("broadcast", false) { // before operator set 7, only the second input was stretched
		return shape
	}
	for i := 1; i < len(c.Node.Inputs); i++ {
		if !slices.Equal(shape, c.Shape(i)) {
			shape = c.Broadcast(shape, c.Shape(i))
		}
	}
	return shape
}

func broadcast(c *Context) { c.Like(broadcastAll(c)...) }

func predicate(c *Context) { c.Set(0, graph.Bool, broadcastAll(c)...) }

func where(c *Context) { c.Set(0, c.Type(1), broadcastAll(c)...) }

func cast(c *Context) { c.Set(0, c.TypeAttr("to", graph.Undefined), c.Shape(0)...) }

func castLike(c *Context) { c.Set(0, c.Type(1), c.Shape(0)...) }
