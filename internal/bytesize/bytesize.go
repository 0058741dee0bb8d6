// Package bytesize reads and writes sizes for people, such as "256KiB".
package bytesize

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

var units = map[string]int64{
	"": 1, "b": 1, "byte": 1, "bytes": 1,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "pb": 1e15,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40, "pib": 1 << 50,
	"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40, "pi": 1 << 50,
}

var size = regexp.MustCompile(`^(\d{1,40}(?:\.\d{1,40})?|\.\d{1,40}) *([a-zA-Z]*)$`)

// Parse reads a number of bytes with an optional unit: "4096", "256KiB", "1.5 GB".
// A fraction of a byte is dropped. A bare K or M is refused, as people mean either base by it.
func Parse(text string) (int64, error) {
	m := size.FindStringSubmatch(strings.TrimSpace(text))
	if m == nil {
		return 0, fmt.Errorf("%q is not a size: write bytes or a number with a unit, such as 4096, 256KiB or 1.5GB", text)
	}
	number, name := m[1], strings.ToLower(m[2])
	unit, ok := units[name]
	if !ok {
		if _, ambiguous := units[name+"ib"]; ambiguous {
			return 0, fmt.Errorf("%q is ambiguous: write %s%siB (powers of 1024) or %[2]s%[3]sB (powers of 1000)", text, number, strings.ToUpper(name))
		}
		return 0, fmt.Errorf("%q has an unknown unit: use B, KiB, MiB, GiB, TiB, KB, MB, GB or TB", text)
	}
	r, _ := new(big.Rat).SetString(number)
	if unit == 1 && strings.Contains(number, ".") {
		return 0, fmt.Errorf("%q is not a whole number of bytes: add a unit, such as %sMiB", text, number)
	}
	n := new(big.Int).Mul(r.Num(), big.NewInt(unit))
	if !n.Quo(n, r.Denom()).IsInt64() {
		return 0, fmt.Errorf("%q is too large: the limit is 8 EiB", text)
	}
	return n.Int64(), nil
}

// Integer is a type that holds a size or a count.
type Integer interface{ int | int64 | uint64 }

// Format writes n in the largest binary unit that it fills, such as "10.39 MiB".
func Format[T Integer](n T) string {
	power := 0
	for scale := math.Abs(float64(n)); scale >= 1024; scale /= 1024 {
		power++
	}
	if power == 0 {
		return fmt.Sprintf("%d B", n)
	}
	return fmt.Sprintf("%.2f %ciB", float64(n)/math.Pow(1024, float64(power)), " KMGTPE"[power])
}

// Commas writes n in groups of three digits, such as "1,048,576".
func Commas[T Integer](n T) string {
	s := fmt.Sprint(n)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// Full writes n both ways, such as "1.00 MiB (1,048,576 bytes)".
func Full(n int64) string {
	if -1024 < n && n < 1024 {
		return Count(n, "byte")
	}
	return fmt.Sprintf("%s (%s bytes)", Format(n), Commas(n))
}

// Count writes n and a noun that takes an s in the plural, such as "1,024 regions".
func Count[T Integer](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Commas(n) + " " + noun
}

// Percent writes part as a share of whole, such as "12.5%". It is empty if whole is 0.
func Percent(part, whole int64) string {
	if whole == 0 {
		return ""
	}
	return strconv.FormatFloat(100*float64(part)/float64(whole), 'f', 1, 64) + "%"
}
