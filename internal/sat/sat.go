// Package sat is arithmetic on sizes, which are never negative. Every result stops at [Max],
// so one comparison at the end of a calculation finds any overflow within it.
package sat

import (
	"math"
	"math/bits"
)

// Max is the size that stands for 8 EiB or more.
const Max = math.MaxInt64

// Sum adds sizes.
func Sum(sizes ...int64) (sum int64) {
	for _, size := range sizes {
		sum += min(size, Max-sum)
	}
	return sum
}

// Mul multiplies two sizes.
func Mul(a, b int64) int64 {
	high, low := bits.Mul64(uint64(a), uint64(b))
	if high != 0 || low > Max {
		return Max
	}
	return int64(low)
}

// Percent returns a share of a size, which may be over 100. It ignores the size's last two digits.
func Percent(size, percent int64) int64 { return Mul(size/100, percent) }

// RoundUp rounds a size up to a multiple of the unit.
func RoundUp(size, unit int64) int64 { return Sum(size, (unit-size%unit)%unit) }

// GCD returns the greatest common divisor of two sizes. That of a size and 0 is the size.
func GCD(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
