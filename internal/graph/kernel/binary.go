package kernel

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
)

// An arithmetic is one operation on two numbers. Floats are widened first, which
// for the four basic operations rounds just as the narrow type would.
type arithmetic struct {
	floats  func(a, b float64) float64 // nil if it takes only integers
	ints    func(a, b int64) int64
	divides bool // an integer b may not be 0
}

var (
	add      = arithmetic{floats: plus[float64], ints: plus[int64]}
	subtract = arithmetic{floats: minus[float64], ints: minus[int64]}
	multiply = arithmetic{floats: times[float64], ints: times[int64]}
	greatest = arithmetic{floats: larger[float64], ints: larger[int64]}
	least    = arithmetic{floats: smaller[float64], ints: smaller[int64]}

	divide    = arithmetic{floats: over[float64], ints: over[int64], divides: true}
	remainder = arithmetic{floats: math.Mod, ints: func(a, b int64) int64 { return a % b }, divides: true}
	floorMod  = arithmetic{floats: floatModulo, ints: modulo, divides: true}
	floorDiv  = arithmetic{
		floats:  func(a, b float64) float64 { return math.Floor(a / b) },
		ints:    func(a, b int64) int64 { return (a - modulo(a, b)) / b },
		divides: true,
	}
)

type number interface{ int64 | float64 }

func plus[T number](a, b T) T    { return a + b }
func minus[T number](a, b T) T   { return a - b }
func times[T number](a, b T) T   { return a * b }
func over[T number](a, b T) T    { return a / b }
func larger[T number](a, b T) T  { return max(a, b) }
func smaller[T number](a, b T) T { return min(a, b) }

func init() {
	bitwise := func(f func(a, b int64) int64) ops.Kernel { return arithmetic{ints: f}.run }
	define(ops.Kernels{
		"Add": add.run, "Sum": add.run, "Sub": subtract.run,
		"Mul": multiply.run, "Div": divide.run, "FloorDiv": floorDiv.run,
		"Max": greatest.run, "Min": least.run, "Mean": mean, "Mod": mod, "BitShift": bitShift, "Clip": clip,
		"Pow":   arithmetic{floats: power, ints: intPower}.run,
		"PRelu": prelu,
		"SquaredDifference": arithmetic{
			floats: func(a, b float64) float64 { return (a - b) * (a - b) },
			ints:   func(a, b int64) int64 { return (a - b) * (a - b) },
		}.run,

		"Equal": comparison(0, 1, 0, 0), "NotEqual": comparison(1, 0, 1, 1),
		"Less": comparison(1, 0, 0, 0), "LessOrEqual": comparison(1, 1, 0, 0),
		"Greater": comparison(0, 0, 1, 0), "GreaterOrEqual": comparison(0, 1, 1, 0),

		"And":        bitwise(func(a, b int64) int64 { return truth(a != 0 && b != 0) }),
		"Or":         bitwise(func(a, b int64) int64 { return truth(a != 0 || b != 0) }),
		"Xor":        bitwise(func(a, b int64) int64 { return truth((a != 0) != (b != 0)) }),
		"BitwiseAnd": bitwise(func(a, b int64) int64 { return a & b }),
		"BitwiseOr":  bitwise(func(a, b int64) int64 { return a | b }),
		"BitwiseXor": bitwise(func(a, b int64) int64 { return a ^ b }),
	})
}

// operands returns the view of an output, then those of the inputs broadcast to it.
func operands(c *ops.Context, out graph.Tensor, in ...graph.Tensor) []view {
	views := []view{dense(out.Shape)}
	for _, x := range in {
		views = append(views, broadcast(c, x.Shape, out.Shape))
	}
	return views
}

// run applies f to all inputs from left to right. An element is written only after
// all its operands are read, so the output may overwrite any input.
func (f arithmetic) run(c *ops.Context) {
	for i := range max(len(c.In), 1) {
		numbers(c, i)
	}
	in := c.In
	out := numeric(c, c.Out[0])
	views := operands(c, out, in...)
	switch {
	case f.ints != nil && !slices.ContainsFunc(in, func(x graph.Tensor) bool { return x.Type.IsFloat() }):
		each(out.Shape, views, func(at []int) {
			n := in[0].Int(at[1])
			for k, x := range in[1:] {
				b := x.Int(at[k+2])
				if b == 0 && f.divides {
					c.Failf("an integer is divided by zero")
				}
				n = f.ints(n, b)
			}
			out.SetInt(at[0], n)
		})
	case f.floats == nil:
		c.Failf("the operands must be integers")
	case len(in) == 2 && in[0].Type == graph.Float32 && in[1].Type == graph.Float32 && out.Type == graph.Float32:
		a, b := singles(in[0].Data), singles(in[1].Data)
		rows(out.Shape, views, func(n int, at, step []int) {
			for i := range n {
				singles(out.Data).set(at[0]+i, f.floats(a.get(at[1]+i*step[1]), b.get(at[2]+i*step[2])))
			}
		})
	default:
		each(out.Shape, views, func(at []int) {
			v := in[0].Float(at[1])
			for k, x := range in[1:] {
				v = f.floats(v, x.Float(at[k+2]))
			}
			out.SetFloat(at[0], v)
		})
	}
}

// singles is float32 data at any alignment.
type singles []byte

func (s singles) get(i int) float64 {
	return float64(math.Float32frombits(binary.LittleEndian.Uint32(s[4*i:])))
}

func (s singles) set(i int, f float64) {
	binary.LittleEndian.PutUint32(s[4*i:], math.Float32bits(float32(f)))
}

// comparison returns the kernel with the given results for a < b, a = b, a > b and for a NaN.
func comparison(less, equal, greater, unordered int64) ops.Kernel {
	pick := func(isLess, isEqual, isGreater bool) int64 {
		switch {
		case isLess:
			return less
		case isEqual:
			return equal
		case isGreater:
			return greater
		}
		return unordered
	}
	return arithmetic{
		floats: func(a, b float64) float64 { return float64(pick(a < b, a == b, a > b)) },
		ints:   func(a, b int64) int64 { return pick(a < b, a == b, a > b) },
	}.run
}

func prelu(c *ops.Context) {
	x, slope := input(c, 0), input(c, 1)
	if c.Flag("per_channel", false) && len(slope.Shape) == 1 && len(x.Shape) > 1 && x.Shape[1] == slope.Shape[0] {
		slope = perChannel(c, 1, x.Shape)
	}
	apply(c, arithmetic{floats: leak[float64], ints: leak[int64]}, c.Out[0], x, slope)
}

func mean(c *ops.Context) {
	add.run(c)
	transform(c.Out[0], c.Out[0], func(x float64) float64 { return x / float64(len(c.In)) })
}

func mod(c *ops.Context) {
	if c.Flag("fmod", false) {
		remainder.run(c)
	} else {
		floorMod.run(c)
	}
}

func bitShift(c *ops.Context) {
	shift := func(a, b int64) int64 { return a << uint64(b) }
	if only(c, "direction", "LEFT", "RIGHT") == "RIGHT" {
		shift = func(a, b int64) int64 { return a >> uint64(b) }
	}
	arithmetic{ints: shift}.run(c)
}

func clip(c *ops.Context) {
	lo, hi := scalar(c, "min", 1, math.Inf(-1)), scalar(c, "max", 2, math.Inf(1))
	intLo, intHi := graph.Truncate(math.Ceil(lo)), graph.Truncate(math.Floor(hi))
	function{
		func(x float64) float64 { return min(max(x, lo), hi) },
		func(x int64) int64 { return min(max(x, intLo), intHi) },
	}.run(c)
}

func truth(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// modulo returns the remainder that has the sign of b.
func modulo(a, b int64) int64 {
	r := a % b
	if r != 0 && (r < 0) != (b < 0) {
		r += b
	}
	return r
}

func floatModulo(a, b float64) float64 {
	r := math.Mod(a, b)
	if r != 0 && (r < 0) != (b < 0) {
		r += b
	}
	return math.Copysign(r, b)
}

func leak[T int64 | float64](x, slope T) T {
	if x < 0 {
		return x * slope
	}
	return x
}

func power(a, b float64) float64 {
	if b == 2 {
		return a * a
	}
	return math.Pow(a, b)
}

func intPower(a, b int64) int64 {
	if b < 0 {
		return graph.Truncate(math.Pow(float64(a), float64(b)))
	}
	n := int64(1)
	for ; b > 0; a, b = a*a, b/2 {
		if b%2 == 1 {
			n *= a
		}
	}
	return n
}
