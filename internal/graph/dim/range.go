package dim

import (
	"math"
	"math/bits"

	"github.com/memstat/memstat/internal/sat"
)

// Inf stands for any value too large for 64 bits, or for no bound at all.
// Arithmetic stops at ±Inf and stays there, so it never wraps.
const Inf = math.MaxInt64

// Range is the values an expression can take, both ends included.
// The ends differ only if it depends on data.
type Range struct{ Lo, Hi int64 }

// Exact reports whether r is a single value.
func (r Range) Exact() bool { return r.Lo == r.Hi }

// corners applies an operation that is monotonic in each operand.
func corners(a, b Range, op func(int64, int64) int64) Range {
	w := op(a.Lo, b.Lo)
	if a.Exact() && b.Exact() {
		return Range{w, w}
	}
	x, y, z := op(a.Lo, b.Hi), op(a.Hi, b.Lo), op(a.Hi, b.Hi)
	return Range{min(w, x, y, z), max(w, x, y, z)}
}

func divideRanges(a, b Range) Range {
	switch {
	case b.Lo == 0: // a run that divides by 0 fails, so it need not be covered
		b = Range{1, max(b.Hi, 1)}
	case b.Lo < 0 && b.Hi >= 0:
		b = Range{-1, 1}
	}
	return corners(a, b, floorDiv)
}

func infinite(n int64) bool { return n == Inf || n == -Inf }

func add(a, b int64) int64 {
	switch {
	case infinite(a):
		return a
	case infinite(b):
		return b
	case b > 0 && a > Inf-b:
		return Inf
	case b < 0 && a < -Inf-b:
		return -Inf
	}
	return a + b
}

func mul(a, b int64) int64 {
	hi, lo := bits.Mul64(magnitude(a), magnitude(b))
	if hi != 0 || lo > Inf {
		lo = Inf
	}
	if (a < 0) != (b < 0) {
		return -int64(lo)
	}
	return int64(lo)
}

func floorDiv(a, b int64) int64 {
	switch {
	case b == 0:
		return mul(a, Inf)
	case infinite(a):
		return mul(a, b)
	case a%b != 0 && (a < 0) != (b < 0):
		return a/b - 1
	}
	return a / b
}

func magnitude(n int64) uint64 { return uint64(max(n, -n)) }

// gcd returns a factor common to a and b; an infinite value has none but 1.
func gcd(a, b int64) int64 {
	if infinite(a) || infinite(b) {
		return 1
	}
	return sat.GCD(max(a, -a), max(b, -b))
}
